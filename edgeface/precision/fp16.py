"""Puts FP16 into a graph's own types, for strongly typed TensorRT."""

from collections.abc import Set

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from edgeface.precision.graphs import set_nodes

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
# These make the type that their attributes name, whatever they are given.
_SELF_TYPED_OPS = frozenset({"Cast", "Constant", "ConstantOfShape", "Range"})


def to_fp16(model: ModelProto, float32_nodes: Set[str]) -> ModelProto:
    """Run every other node in FP16, with casts where the two meet. Inputs and outputs stay FP32."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    weights = {weight.name: weight for weight in graph.initializer}
    floats = {name for name, weight in weights.items() if weight.data_type == FLOAT} | {
        value.name
        for value in (*graph.input, *graph.value_info, *graph.output)
        if value.type.tensor_type.elem_type == FLOAT
    }
    # Each float tensor keeps its name in FP32, and may have a twin in FP16.
    made = {value.name for value in graph.input} | set(weights)
    nodes: list[NodeProto] = []

    def named(tensor: str, kind: int) -> str:
        return f"{tensor}.fp16" if kind == HALF else tensor

    def provide(tensor: str, kind: int) -> str:
        wanted = named(tensor, kind)
        if wanted not in made and tensor in weights:
            values = numpy_helper.to_array(weights[tensor]).astype(np.float16)
            graph.initializer.append(numpy_helper.from_array(values, wanted))
        elif wanted not in made:
            twin = named(tensor, FLOAT if kind == HALF else HALF)
            nodes.append(helper.make_node("Cast", [twin], [wanted], f"{wanted}/cast", to=kind))
        made.add(wanted)
        return wanted

    for node in graph.node:
        kind = FLOAT if node.name in float32_nodes or node.op_type in _SELF_TYPED_OPS else HALF
        for place, tensor in enumerate(node.input):
            is_scale_factor = node.op_type == "Resize" and place > 0
            if tensor in floats:
                node.input[place] = provide(tensor, FLOAT if is_scale_factor else kind)
        node.output[:] = [named(tensor, kind) if tensor in floats else tensor for tensor in node.output]
        made.update(node.output)
        nodes.append(node)
    for output in graph.output:
        provide(output.name, FLOAT)

    set_nodes(graph, nodes)
    used = {tensor for node in nodes for tensor in node.input}
    for unused in [weight for weight in graph.initializer if weight.name not in used]:
        graph.initializer.remove(unused)
    del graph.value_info[:]
    return model
