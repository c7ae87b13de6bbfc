"""Rewrites a pack's graph for the precision and the library that will run it. Needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgeface.cache import source_digest
from edgeface.errors import PackError
from edgeface.options import Precision
from edgeface.pack import Pack, Stage

# TensorRT 11 and RTX take precision from the graph's types; 8.6 and 10 take it from builder flags.
Target = Literal["onnxruntime", "tensorrt-typed", "tensorrt-flags"]


@dataclass(frozen=True)
class Lowered:
    graph: bytes
    float32_nodes: frozenset[str]
    """The nodes that a builder which chooses its own types must leave in FP32."""


@dataclass(frozen=True)
class Lowering:
    pack: Pack
    stage: Stage
    precision: Precision
    target: Target

    def key(self) -> tuple[object, ...]:
        """Everything that `run`'s result depends on."""
        self.pack.graph(self.stage)  # a cached result must not hide a file that was replaced
        return self.pack.spec(self.stage), self.precision, self.target, source_digest(Path(__file__).parent)

    def run(self) -> Lowered:
        # onnx is slow to import, and not needed with a warm cache.
        from edgeface.precision import fp16, graphs

        if self.precision == "int8":
            raise PackError(f"The pack {self.pack.folder} has no INT8 calibration. Use another precision.")
        model = graphs.load(self.pack.graph(self.stage))
        float32_nodes = graphs.outside_network(model.graph)
        if self.target == "onnxruntime":
            graphs.take_bytes(model.graph)
        elif self.target == "tensorrt-typed" and self.precision == "fp16":
            model = fp16.to_fp16(model, float32_nodes)
        return Lowered(model.SerializeToString(), float32_nodes)
