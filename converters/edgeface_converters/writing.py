"""Writes a pack's folder."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from edgeface.files import write_atomically
from edgeface.matching import Matching
from edgeface.pack import FORMAT, MANIFEST, OUTPUTS, Manifest, Pack, encode_manifest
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
