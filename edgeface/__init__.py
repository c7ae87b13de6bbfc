"""Fast face recognition for NVIDIA Jetson and desktop CUDA."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from edgeface.errors import (
    DeviceError,
    EdgefaceError,
    EnrollmentError,
    FaceError,
    GalleryError,
    ImageError,
    OptionError,
    PackError,
)

if TYPE_CHECKING:
    from edgeface.drawing import annotate
    from edgeface.face import Face, Verification
    from edgeface.frames import NV12
    from edgeface.gallery import Gallery, Match
    from edgeface.images import read_image
    from edgeface.pipeline import Pipeline

__version__ = "0.1.0"

# ONNX Runtime's wheels report usage to Microsoft unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `edgeface --help` does not wait for NumPy and OpenCV.
_HOMES = {
    "NV12": "edgeface.frames",
    "Face": "edgeface.face",
    "Gallery": "edgeface.gallery",
    "Match": "edgeface.gallery",
    "Pipeline": "edgeface.pipeline",
    "Verification": "edgeface.face",
    "annotate": "edgeface.drawing",
    "read_image": "edgeface.images",
}

__all__ = [
    "NV12",
    "DeviceError",
    "EdgefaceError",
    "EnrollmentError",
    "Face",
    "FaceError",
    "Gallery",
    "GalleryError",
    "ImageError",
    "Match",
    "OptionError",
    "PackError",
    "Pipeline",
    "Verification",
    "annotate",
    "read_image",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgeface' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
