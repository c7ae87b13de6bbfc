"""Makes the built-in pack from its three checkpoints, calibrated on MTFL's training faces.

python -m edgeface_converters.builtin DETECTOR LANDMARKS EMBEDDER MTFL_LIST...
"""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import typer
from safetensors.torch import load_file

from edgeface.cli.build import print_checks
from edgeface.images import read_image, write_image
from edgeface.pack import BUILTIN, DetectorSpec, EmbedderSpec, LandmarksSpec, Pack
from edgeface_converters.calibration import calibrate
from edgeface_converters.contract import Graph, Input, Model
from edgeface_converters.export import export, store_in_fp16
from edgeface_converters.networks.builtin import Detector, Embedder, Landmarks
from edgeface_converters.training.mtfl import read_list
from edgeface_converters.writing import write_pack

CENTRED_RGB = Input("rgb", 127.5, 127.5)
SCENE_HEIGHT, SCENE_WIDTH = 384, 640
TILE_SIDES = (32, 48, 64, 96, 96, 128, 192, 384) * 3


def main(detector: Path, landmarks: Path, embedder: Path, mtfl_lists: list[Path]) -> None:
    current = Pack().manifest
    crop = LandmarksSpec(size=Landmarks.CROP_SIZE, scale=Landmarks.CROP_SCALE)
    space = EmbedderSpec(space=current.embedder.space, dimensions=256)
    graphs = [
        _graph(detector, Model(Detector(), CENTRED_RGB, DetectorSpec())),
        _graph(landmarks, Model(Landmarks(), Input("grey"), crop)),
        _graph(embedder, Model(Embedder(), CENTRED_RGB, space)),
    ]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scenes:
        pack = write_pack(
            Path(folder), graphs, name=current.name, terms=current.terms, matching=current.matching
        )
        checks = calibrate(pack, list(write_scenes(mtfl_lists, Path(scenes))), pack.stages)
        print_checks(checks)
        for check in checks:
            check.require(pack)
        for file in pack.folder.iterdir():
            shutil.copyfile(file, BUILTIN / file.name)


def write_scenes(mtfl_lists: Sequence[Path], folder: Path) -> Iterator[Path]:
    """MTFL's photos are one small face each, so tile them into frames with faces of every size."""
    faces = [face.photo for path in mtfl_lists for face in read_list(path)]
    photos = [photo for photo in faces if not photo.parent.name.startswith("lfw")]  # LFW is for evaluation
    random = np.random.default_rng(0)
    for number, side in enumerate(TILE_SIDES):
        choices = random.integers(len(photos), size=(SCENE_HEIGHT // side, SCENE_WIDTH // side))
        rows = [np.hstack([cv2.resize(read_image(photos[n]), (side, side)) for n in row]) for row in choices]
        write_image(path := folder / f"{number:02}.png", np.vstack(rows))
        yield path


def _graph(checkpoint: Path, model: Model) -> Graph:
    model.network.load_state_dict(load_file(checkpoint))
    exported = export(model)
    store_in_fp16(exported.graph)
    return Graph(exported, model.spec)


if __name__ == "__main__":
    typer.run(main)
