"""Chooses what runs a pack."""

from edgeface.backends.base import Backend
from edgeface.errors import DeviceError
from edgeface.hardware import has_nvidia_gpu
from edgeface.options import Device, PrecisionChoice, check_choice
from edgeface.pack import Pack


def open_backend(pack: Pack, device: Device, precision: PrecisionChoice, detect_size: int) -> Backend:
    """`auto` takes the CPU only where there is no NVIDIA GPU, so that a broken stack cannot go unnoticed."""
    check_choice("device", device, Device)
    check_choice("precision", precision, PrecisionChoice)
    defaults = pack.manifest.precision
    if device == "cpu" or (device == "auto" and not has_nvidia_gpu()):
        from edgeface.backends.cpu import CpuBackend

        return CpuBackend(pack, defaults.cpu if precision == "auto" else precision)
    try:
        from edgeface.backends.cuda import open_cuda

        return open_cuda(pack, defaults.cuda if precision == "auto" else precision, detect_size)
    except DeviceError as error:
        raise DeviceError(
            f"{error} `edgeface doctor` checks the GPU stack; device='cpu' (--device cpu) does without it."
        ) from error
