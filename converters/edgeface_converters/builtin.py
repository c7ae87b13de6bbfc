"""Makes the built-in pack from its three checkpoints.

python -m edgeface_converters.builtin DETECTOR LANDMARKS EMBEDDER
"""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import typer
from safetensors.torch import load_file

from edgeface import pack
from edgeface.matching import Matching
from edgeface_converters.contract import Input, Model
from edgeface_converters.export import export, store_in_fp16
from edgeface_converters.networks.builtin import Detector, Embedder, Landmarks

CENTRED_RGB = Input("rgb", 127.5, 127.5)


def main(detector: Path, landmarks: Path, embedder: Path) -> None:
    crop = pack.LandmarksSpec(size=Landmarks.CROP_SIZE, scale=Landmarks.CROP_SCALE)
    models = [
        (detector, Model(Detector(), CENTRED_RGB, pack.DetectorSpec())),
        (landmarks, Model(Landmarks(), Input("grey"), crop)),
        (
            embedder,
            Model(Embedder(), CENTRED_RGB, pack.EmbedderSpec(space="edgeface-256-v1", dimensions=256)),
        ),
    ]
    specs: dict[str, Any] = {}
    for checkpoint, model in models:
        model.network.load_state_dict(load_file(checkpoint))
        exported = export(model)
        store_in_fp16(exported.graph)
        graph = exported.SerializeToString()
        (pack.BUILTIN / f"{model.stage}.onnx").write_bytes(graph)
        specs[model.stage] = msgspec.structs.replace(model.spec, sha256=hashlib.sha256(graph).hexdigest())
    manifest = pack.Manifest(
        format=pack.FORMAT,
        name="builtin",
        terms="Non-commercial research and evaluation only. See MODEL_CARD.md.",
        matching=Matching(threshold=0.4, quality_floor=11.5),
        **specs,
    )
    (pack.BUILTIN / pack.MANIFEST).write_bytes(pack.encode_manifest(manifest))


if __name__ == "__main__":
    typer.run(main)
