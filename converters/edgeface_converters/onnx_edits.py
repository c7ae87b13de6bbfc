"""Edits that bring other people's ONNX graphs to a pack's contract."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper, version_converter

from edgeface.precision.graphs import set_nodes
from edgeface_converters.export import OPSET

_IR_VERSION = 8  # the one that came with OPSET


def sides(value: onnx.ValueInfoProto) -> list[int]:
    """A tensor's shape, with 0 where it is free."""
    return [max(side.dim_value, 0) for side in value.type.tensor_type.shape.dim]


def to_float32(graph: GraphProto) -> None:
    attributes = [(node.op_type, attribute) for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for _, attribute in attributes)):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f4"), tensor.name))
    for op, attribute in attributes:
        if (op, attribute.name, attribute.i) == ("Cast", "to", TensorProto.FLOAT16):
            attribute.i = TensorProto.FLOAT
    graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT
    cut(graph, [output.name for output in graph.output])


def cut(graph: GraphProto, outputs: Sequence[str]) -> None:
    """End the graph at these float tensors, and drop all that they do not need, stated shapes included."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
            nodes.append(node)
    set_nodes(graph, reversed(nodes))
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in needed:
            del graph.initializer[place]
    del graph.output[:], graph.value_info[:]
    graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs)


def modernised(model: ModelProto, free_axes: Sequence[int]) -> ModelProto:
    """A copy at the pack's opset, with constants and batch norms folded and the input's axes freed."""
    model = version_converter.convert_version(model, OPSET)
    model.ir_version = _IR_VERSION
    outputs = [output.name for output in model.graph.output]
    cut(model.graph, outputs)
    batch = sides(model.graph.input[0])[0]
    for axis in free_axes:
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"side{axis}"
    _free_reshapes(model.graph, batch)
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    cut(model.graph, outputs)
    return model


def _free_reshapes(graph: GraphProto, batch: int) -> None:
    """An export for one batch size writes that size into its shapes. A 0 there copies the input's."""
    constants = {weight.name: weight for weight in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        if batch and node.op_type == "Reshape" and node.input[1] in constants:
            first, *rest = numpy_helper.to_array(constants[node.input[1]]).tolist()
            if first == batch:
                node.input[1] = f"{node.output[0]}.shape"
                graph.initializer.append(numpy_helper.from_array(np.array([0, *rest], "i8"), node.input[1]))
                del node.attribute[:]  # allowzero


def double_in_resizes(graph: GraphProto) -> None:
    """A feature pyramid doubles its maps, but exports often state the resulting size instead."""
    graph.initializer.append(numpy_helper.from_array(np.array([1, 1, 2, 2], "f4"), "twice"))
    for node in graph.node:
        if node.op_type == "Resize":
            node.input[1:] = ["", "twice"]
    cut(graph, [output.name for output in graph.output])


def joined(front: ModelProto, body: ModelProto, tail: ModelProto) -> ModelProto:
    """One graph from three, each of whose outputs are the next one's inputs, in order."""
    whole = ModelProto(ir_version=_IR_VERSION, opset_import=[helper.make_opsetid("", OPSET)])
    graph = whole.graph
    graph.name = "imported"
    graph.input.extend(front.graph.input)
    graph.output.extend(tail.graph.output)
    ends = [value.name for value in graph.input]
    for scope, part in [("input", front.graph), ("network", body.graph), ("output", tail.graph)]:
        kept = dict(zip((value.name for value in part.input), ends, strict=True)) | {"": ""}
        if scope == "output":
            kept |= {value.name: value.name for value in part.output}
        rename = _renamer(scope, kept)
        for weight in part.initializer:
            weight.name = rename(weight.name)
        for node in part.node:
            node.input[:], node.output[:] = list(map(rename, node.input)), list(map(rename, node.output))
        graph.initializer.extend(part.initializer)
        graph.node.extend(part.node)
        ends = [rename(value.name) for value in part.output]
    taken = {""}
    for number, node in enumerate(graph.node):
        while node.name in taken:
            node.name = f"{node.name or node.op_type}_{number}"
        taken.add(node.name)
    return whole


def _renamer(scope: str, kept: dict[str, str]) -> Callable[[str], str]:
    return lambda name: kept.get(name, f"{scope}/{name}")
