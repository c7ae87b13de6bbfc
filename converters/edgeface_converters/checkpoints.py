"""Reads the tensors of a checkpoint, and runs none of the code that it names."""

import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from edgeface.errors import PackError

State = dict[str, Tensor]

_WRAPPERS = frozenset({"module", "_orig_mod", "_modules", "_parameters", "_buffers"})
_DEEPEST = 40


class _Inert:
    """Stands in for any class or function that a pickle names, such as Lightning's hyperparameters."""

    state: object = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


class _InertMapping:
    def __new__(cls, *_: object) -> "OrderedDict[object, object]":  # type: ignore[misc]
        return OrderedDict()  # PyTorch's loader fills no subclass


def read_checkpoint(path: Path) -> State:
    """Every float tensor, in FP32, under its dotted path through the file's nested dictionaries."""
    try:
        content = load_file(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
    except Exception as error:  # a damaged file can raise nearly anything
        raise PackError(
            f"Cannot read {path} as a checkpoint ({type(error).__name__}): it is damaged, or it needs its "
            "code to be run, as TorchScript does. Download it again or, if you trust it, load it yourself "
            "and save its `state_dict()`."
        ) from error
    return dict(_tensors(content, (), set()))


def _unpickle(path: Path) -> object:
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
    stand_ins = [(_InertMapping if name.lower().endswith("dict") else _Inert, name) for name in named]
    with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.simplefilter("ignore")
        return torch.load(path, map_location="cpu", weights_only=True)


def _tensors(content: object, path: tuple[str, ...], seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    if isinstance(content, _Inert):
        content = content.state
    if isinstance(content, Tensor) and content.is_floating_point():
        yield ".".join(path), content.detach().float()
    elif isinstance(content, dict) and id(content) not in seen and len(path) < _DEEPEST:
        seen.add(id(content))
        for key, value in content.items():
            parts = (part for part in str(key).split(".") if part not in _WRAPPERS)
            yield from _tensors(value, (*path, *parts), seen)
