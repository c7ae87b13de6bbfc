"""One stage of a pack on ONNX Runtime."""

import onnxruntime

from edgeface.arrays import Floats, Pixels
from edgeface.cache import CacheEntry
from edgeface.hardware import cpu_cores
from edgeface.options import Precision
from edgeface.pack import INPUT, OUTPUTS, Pack, Stage
from edgeface.precision import Lowering

LIBRARY = f"ONNX Runtime {onnxruntime.__version__}"


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cpu_cores()
    options.log_severity_level = 3
    # Each session has its own threads, which would otherwise spin while the next network needs their cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class Network:
    def __init__(self, pack: Pack, stage: Stage, precision: Precision) -> None:
        lowering = Lowering(pack, stage, precision, "onnxruntime")
        graph = CacheEntry(f"{stage}-{precision}-cpu", lowering.key()).get(lambda: lowering.run().graph)
        self._session = open_session(graph)
        self._outputs = OUTPUTS[stage]

    def __call__(self, images: Pixels) -> list[Floats]:
        """Run on (batch, height, width, 3) BGR."""
        return self._session.run(self._outputs, {INPUT: images})
