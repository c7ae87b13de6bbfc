"""Chooses what runs a pack."""

from typing import TYPE_CHECKING

from edgeface.backends.cuda import import_bindings
from edgeface.errors import DeviceError
from edgeface.hardware import has_nvidia_gpu
from edgeface.options import Device, PrecisionChoice, check_choice

if TYPE_CHECKING:  # `edgeface doctor` imports this even where NumPy or OpenCV is broken
    from edgeface.backends.base import Backend
    from edgeface.pack import Pack


def uses_cuda(device: Device) -> bool:
    """`auto` takes the CPU only where there is no NVIDIA GPU, so that a broken stack cannot go unnoticed."""
    check_choice("device", device, Device)
    return device == "cuda" or (device == "auto" and has_nvidia_gpu())


def open_backend(pack: "Pack", device: Device, precision: PrecisionChoice, detect_size: int) -> "Backend":
    check_choice("precision", precision, PrecisionChoice)
    defaults = pack.manifest.precision
    if not uses_cuda(device):
        from edgeface.backends.cpu import CpuBackend

        return CpuBackend(pack, defaults.cpu if precision == "auto" else precision)
    try:
        import_bindings()
        from edgeface.backends.cuda.backend import open_cuda

        return open_cuda(pack, defaults.cuda if precision == "auto" else precision, detect_size)
    except DeviceError as error:
        raise DeviceError(
            f"{error} `edgeface doctor` checks the GPU stack; device='cpu' (--device cpu) does without it."
        ) from error
