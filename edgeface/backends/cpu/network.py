"""One stage of a pack on ONNX Runtime."""

import re
from pathlib import Path

import onnxruntime

from edgeface.arrays import Floats, Pixels
from edgeface.cache import CacheEntry
from edgeface.checks import Reference
from edgeface.hardware import cpu_cores, cpu_name
from edgeface.options import Precision
from edgeface.pack import INPUT, Pack, Stage
from edgeface.precision import INT8_STAGES, Lowering

LIBRARY = f"ONNX Runtime {onnxruntime.__version__}"


def open_session(graph: bytes, optimise: bool = True) -> onnxruntime.InferenceSession:
    """Without `optimise`, every node runs as it is written, in the order that it is written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_cores()
    options.log_severity_level = 3
    # Each session has its own threads, which would otherwise spin while the next network needs their cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # An x86 CPU without VNNI saturates its sums of INT8 products, unless it is given unsigned weights.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class Session:
    """A graph that was lowered for ONNX Runtime."""

    def __init__(self, graph: bytes) -> None:
        self.size = len(graph)
        self._session = open_session(graph)

    def __call__(self, images: Pixels) -> list[Floats]:
        """Run on (batch, height, width, 3) BGR."""
        return self._session.run(None, {INPUT: images})


class Network(Session):
    """In INT8, whose kernels differ between CPUs, it is checked once on each kind of CPU."""

    def __init__(self, pack: Pack, stage: Stage, precision: Precision) -> None:
        precision = precision if stage in INT8_STAGES else "fp32"
        lowering = Lowering(pack, stage, precision, "onnxruntime")

        def make() -> bytes:
            graph = lowering.run().graph
            if precision == "int8":
                reference = Reference.of(pack, stage)
                reference.check(Session(graph), precision, LIBRARY, len(graph), timed=False).require(pack)
            return graph

        key = *lowering.key(), LIBRARY, cpu_name(), _cpu_features()
        super().__init__(CacheEntry(f"{stage}-{precision}-cpu", *key).get(make))


def _cpu_features() -> list[str]:
    """Virtual machines give one name to several generations of CPU."""
    info = Path("/proc/cpuinfo")
    return (
        re.findall(r"^(?:flags|Features)\s*:(.*)", info.read_text(), re.MULTILINE)[:1]
        if info.exists()
        else []
    )
