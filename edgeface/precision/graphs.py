"""Small operations on ONNX graphs."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from edgeface.pack import INPUT

WEIGHTED_OPS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})


def load(graph_file: bytes) -> ModelProto:
    """Read a pack's graph. Weights that were stored in FP16 to save space come back as FP32."""
    model = onnx.load_from_string(graph_file)
    graph = model.graph
    halves = {weight.name: weight for weight in graph.initializer if weight.data_type == TensorProto.FLOAT16}
    casts = [node for node in graph.node if node.op_type == "Cast" and node.input[0] in halves]
    for cast in casts:
        weight = halves[cast.input[0]]
        weight.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float32), cast.output[0])
        )
        graph.node.remove(cast)
    return model


def set_nodes(graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
    replacement = GraphProto(node=nodes)  # a copy, since the nodes may be the graph's own
    del graph.node[:]
    graph.node.extend(replacement.node)


def outside_network(graph: GraphProto) -> frozenset[str]:
    """The nodes that are not between two weighted layers: normalisation, box decoding and the L2 norm.

    FP16 would round their coordinates by whole pixels and overflow their sums of squares.
    """
    after: set[str] = set()
    for node in graph.node:
        if node.op_type in WEIGHTED_OPS or not after.isdisjoint(node.input):
            after.update(node.output)
    before: set[str] = set()
    outside = set()
    for node in reversed(graph.node):
        if node.op_type in WEIGHTED_OPS or not before.isdisjoint(node.output):
            before.update(node.input)
            if not after.isdisjoint(node.output):
                continue
        outside.add(node.name)
    return frozenset(outside)


def take_bytes(graph: GraphProto) -> None:
    """Make the graph take uint8 (batch, height, width, 3), as OpenCV gives it."""
    for node in graph.node:
        node.input[:] = ["planar_image" if name == INPUT else name for name in node.input]
    front = [
        helper.make_node("Transpose", [INPUT], ["planar_bytes"], "planar_bytes", perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["planar_bytes"], ["planar_image"], "planar_image", to=TensorProto.FLOAT),
    ]
    set_nodes(graph, [*front, *graph.node])
    batch, channels, height, width = (
        side.dim_value or side.dim_param for side in graph.input[0].type.tensor_type.shape.dim
    )
    graph.input[0].CopyFrom(
        helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [batch, height, width, channels])
    )
