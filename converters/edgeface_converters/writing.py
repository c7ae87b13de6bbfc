"""Writes a pack's folder."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from edgeface.errors import PackError
from edgeface.files import write_atomically
from edgeface.matching import Matching
from edgeface.pack import (
    BUILTIN,
    CALIBRATION,
    FORMAT,
    MANIFEST,
    OUTPUTS,
    REFERENCE,
    Manifest,
    Pack,
    encode_manifest,
)
from edgeface_converters.contract import Graph


def write_pack(folder: Path, graphs: Iterable[Graph], *, name: str, terms: str, matching: Matching) -> Pack:
    """Write FP32 graphs into an existing folder. Stages that are left out come from the built-in pack.

    A detector that gives its own points needs no landmark stage, and gets none unless one is given.
    A PyTorch `Model` becomes a graph as `Graph(export(model), model.spec)`.
    """
    specs: dict[str, Any] = {}
    for graph in graphs:
        content = graph.onnx.SerializeToString()
        write_atomically(folder / f"{graph.stage}.onnx", content)
        specs[graph.stage] = replace(graph.spec, sha256=hashlib.sha256(content).hexdigest())
    if "detector" in specs and specs["detector"].points:
        specs.setdefault("landmarks", None)
    for stage in OUTPUTS.keys() - specs.keys():
        builtin = Pack()
        specs[stage] = builtin.spec(stage)
        for file in builtin.folder.glob(f"{stage}.*"):
            shutil.copyfile(file, folder / file.name)
    manifest = Manifest(format=FORMAT, name=name, terms=terms, matching=matching, **specs)
    write_atomically(folder / MANIFEST, encode_manifest(manifest))
    return Pack(folder)


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `out` only if the work succeeds."""
    out = out.resolve()
    try:
        _refuse_other_files(out)
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            yield draft
            _refuse_other_files(out)
            old = out.rename(Path(scratch, "old")) if out.exists() else None
            try:
                draft.rename(out)
            finally:
                if old and not out.exists():
                    old.rename(out)
    except OSError as error:
        raise PackError(
            f"Cannot write {out}: {error.strerror}. Choose another folder for the pack."
        ) from None


def _refuse_other_files(out: Path) -> None:
    """Only an earlier pack is replaced, and never with the checkpoints or the gallery that lie beside it."""
    if out == BUILTIN.resolve():
        raise PackError("The built-in pack is part of edgeface. Choose another folder for yours.")
    names = {file.name for file in out.iterdir()} if out.exists() else set()
    own = {MANIFEST, *(f"{stage}.{kind}" for stage in OUTPUTS for kind in ("onnx", CALIBRATION, REFERENCE))}
    if others := names - own if MANIFEST in names else names:
        raise PackError(
            f"{out} holds files that are not a pack's, such as {min(others)}. Choose a new folder."
        )
