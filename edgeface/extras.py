"""Imports libraries that may be missing, with the command that installs them."""

from importlib import import_module
from types import ModuleType

from edgeface.errors import EdgefaceError
from edgeface.hardware import is_jetson


def install_command(extra: str) -> str:
    return f"`pip install '.[{extra}]'` in edgeface's folder"


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise EdgefaceError(
            f"This needs {error.name}, which is missing. Run {install_command(extra)}."
        ) from None


def import_opencv() -> ModuleType:
    try:
        return import_module("cv2")
    except ImportError as error:
        remedy = (
            "Run `sudo apt install nvidia-opencv`, and make the venv with --system-site-packages and NumPy 1"
            if is_jetson()
            else "On a machine without a desktop, run `pip uninstall opencv-python`, "
            "then `pip install --force-reinstall --no-deps opencv-python-headless`"
        )
        raise EdgefaceError(f"OpenCV does not load: {error}. {remedy}.") from None
