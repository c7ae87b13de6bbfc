"""Small operations on ONNX graphs."""

from collections.abc import Iterable

from onnx import GraphProto, NodeProto


def set_nodes(graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
    replacement = GraphProto(node=nodes)  # a copy, since the nodes may be the graph's own
    del graph.node[:]
    graph.node.extend(replacement.node)
