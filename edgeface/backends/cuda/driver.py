"""The GPU, its context and its stream, through CUDA's driver API."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from cuda.bindings import driver as cu

from edgeface.errors import DeviceError

_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": "No GPU is visible: check nvidia-smi, CUDA_VISIBLE_DEVICES and Docker's --gpus.",
    "CUDA_ERROR_OUT_OF_MEMORY": "Free GPU memory, or use a smaller pack, gallery or detect_size.",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The driver was updated while in use: reboot.",
}


class Pointer(int):
    """An address that the GPU can read."""


def ok(result: tuple[Any, ...]) -> Any:
    """The value of a cuda-bindings call, which returns its status first."""
    if status := result[0]:
        remedy = _REMEDIES.get(status.name, "Check the driver with nvidia-smi, then restart the program.")
        raise DeviceError(f"CUDA failed with {status.name}. {remedy}")
    return result[1] if len(result) > 1 else None


@contextmanager
def made_current(context: cu.CUcontext) -> Iterator[None]:
    """Use a context in this thread, and leave the thread's own as it was."""
    ok(cu.cuCtxPushCurrent(context))
    try:
        yield
    finally:
        cu.cuCtxPopCurrent()


def start_driver() -> int:
    """Returns the newest CUDA version that the driver supports, such as 12060 for 12.6."""
    try:
        ok(cu.cuInit(0))
    except RuntimeError:
        raise DeviceError(
            "The NVIDIA driver's libcuda.so.1 cannot be loaded. Install it; in Docker, add --gpus all."
        ) from None
    version = ok(cu.cuDriverGetVersion())
    if version // 1000 < cu.CUDA_VERSION // 1000:
        raise DeviceError(
            f"The driver has CUDA {version // 1000}, but cuda-bindings needs {cu.CUDA_VERSION // 1000}. "
            f"Update the driver, or install cuda-bindings, NVRTC and TensorRT for CUDA {version // 1000}."
        )
    return version


class Gpu:
    """The first visible GPU, in the primary context that torch, CuPy and pycuda.autoprimaryctx share.

    What is registered with `resources` is freed by `close`, last first.
    """

    def __init__(self) -> None:
        self.cuda_version = start_driver()
        self.device = ok(cu.cuDeviceGet(0))
        self.name: str = ok(cu.cuDeviceGetName(256, self.device)).split(b"\0")[0].decode()
        self.memory: int = ok(cu.cuDeviceTotalMem(self.device))
        self.processors = self._attribute("MULTIPROCESSOR_COUNT")
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.capability = 10 * major + minor
        self.resources = ExitStack()
        self._context = ok(cu.cuDevicePrimaryCtxRetain(self.device))
        with self.current():
            self.stream = ok(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self.resources.callback(cu.cuStreamDestroy, self.stream)

    def current(self) -> AbstractContextManager[None]:
        return made_current(self._context)

    def wait(self) -> None:
        ok(cu.cuStreamSynchronize(self.stream))

    def capture(self, enqueue: Callable[[], None], owner: ExitStack) -> Callable[[], None]:
        """Record `enqueue`'s work as a graph. Returns a function that replays it and waits for it."""
        enqueue()  # TensorRT sets a context up on its first run, which cannot be captured
        self.wait()
        ok(cu.cuStreamBeginCapture(self.stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        try:
            enqueue()
        finally:
            graph = ok(cu.cuStreamEndCapture(self.stream))
            owner.callback(cu.cuGraphDestroy, graph)
        executable = ok(cu.cuGraphInstantiate(graph, 0))
        owner.callback(cu.cuGraphExecDestroy, executable)

        def replay() -> None:
            ok(cu.cuGraphLaunch(executable, self.stream))
            self.wait()

        return replay

    def close(self) -> None:
        with self.current():
            cu.cuStreamSynchronize(self.stream)
            self.resources.close()
        cu.cuDevicePrimaryCtxRelease(self.device)

    def _attribute(self, name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return ok(cu.cuDeviceGetAttribute(attribute, self.device))
