"""Imports what only an extra installs."""

from importlib import import_module
from types import ModuleType

from edgeface.errors import EdgefaceError


def install_command(extra: str) -> str:
    return f"`pip install '.[{extra}]'` in edgeface's folder"


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise EdgefaceError(
            f"This needs {error.name}, which is missing. Run {install_command(extra)}."
        ) from None
