"""Puts frames where the kernels can read them, copying only ordinary host arrays."""

import sys
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from edgeface.backends.cuda.driver import Gpu, ok
from edgeface.backends.cuda.memory import DeviceBuffer, address_of, is_pinned
from edgeface.errors import ImageError
from edgeface.frames import CudaArray, Frame, dense_rows

Placement = tuple[int, int, int, int]
"""An address, and the strides of rows, pixels and channels."""


class FrameLoader:
    def __init__(self, gpu: Gpu, slots: int) -> None:
        self._gpu = gpu
        self._uploads = [DeviceBuffer(gpu.resources) for _ in range(slots)]
        self._event = ok(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        gpu.resources.callback(cu.cuEventDestroy, self._event)
        self.in_flight: list[object] = []
        """The arrays being uploaded, which must live until the stream is done."""

    def place(self, slot: int, frame: Frame) -> Placement:
        pixels = frame.pixels
        if not isinstance(pixels, np.ndarray):
            return self._place_cuda_array(pixels)
        if is_pinned(pixels):
            return _placement(address_of(pixels), pixels.shape, pixels.strides)
        pixels, buffer = dense_rows(pixels), self._uploads[slot]
        self.in_flight.append(pixels)
        span = pixels.strides[0] * (len(pixels) - 1) + pixels[0].nbytes
        buffer.reserve(span)
        buffer.upload(self._gpu, pixels, size=span)
        return _placement(buffer.address, pixels.shape, pixels.strides)

    def _place_cuda_array(self, array: CudaArray) -> Placement:
        interface = array.__cuda_array_interface__
        attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_POINTER
        status, address = cu.cuPointerGetAttribute(attribute, int(interface["data"][0]))
        if status:
            raise ImageError(
                "The CUDA array is on another GPU or in another context. Put it on the first visible GPU; "
                "with pycuda, import pycuda.autoprimaryctx instead of pycuda.autoinit."
            )
        ok(cu.cuEventRecord(self._event, _producer_stream(array, interface)))
        ok(cu.cuStreamWaitEvent(self._gpu.stream, self._event, 0))
        return _placement(int(address), tuple(interface["shape"]), interface.get("strides"))


def _producer_stream(array: CudaArray, interface: dict[str, Any]) -> int:
    """The stream that may still be writing the array. torch's interface does not say, so ask torch."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return torch.cuda.current_stream(array.device).cuda_stream
    return interface.get("stream") or 0


def _placement(address: int, shape: tuple[int, ...], strides: tuple[int, ...] | None) -> Placement:
    channels = shape[2] if len(shape) == 3 else 1
    strides = strides or (shape[1] * channels, channels, 1)
    return address, strides[0], strides[1], strides[2] if channels > 1 else 0
