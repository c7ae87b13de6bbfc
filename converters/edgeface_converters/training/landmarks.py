"""Trains the 40x40 landmark net on MTFL-style lists, in minutes on a CPU.

    python -m edgeface_converters.training.landmarks LIST... --out landmarks.safetensors

Include profiles: a net that has seen only frontal faces aligns them too badly to be recognised.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
import numpy as np
import torch
import typer
from safetensors.torch import save_file

from edgeface import Pipeline, geometry, read_image
from edgeface.arrays import Floats, Pixels
from edgeface.progress import track
from edgeface_converters.networks.builtin import Landmarks
from edgeface_converters.training.mtfl import LabelledFace, labelled_box, read_list

SIZE = Landmarks.CROP_SIZE
MIRRORED_POINTS = [1, 0, 2, 4, 3]
# Standard deviations of the changes made to a crop.
TURN, ZOOM, STRETCH, SHIFT = np.radians(13), 0.07, 0.04, 0.035
BATCH, PEAK_RATE, WEIGHT_DECAY = 64, 3e-3, 0.05


class Example(NamedTuple):
    grey: Pixels
    crop_map: Floats
    landmarks: Floats


def find_examples(faces: Iterable[LabelledFace], pipeline: Pipeline) -> list[Example]:
    """Crop on the detector's own boxes, as the runtime will. Faces that it misses are left out."""
    examples = []
    for photo, landmarks in faces:
        image = read_image(photo)
        if (box := labelled_box(pipeline.detect(image, min_score=0.3), landmarks)) is not None:
            crop_map = geometry.crop_maps(box[None], SIZE, Landmarks.CROP_SCALE)[0]
            examples.append(Example(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), crop_map, landmarks))
    return examples


def vary(example: Example, random: np.random.Generator) -> tuple[Floats, Floats]:
    """A randomly moved, mirrored, relit and partly hidden crop, and its points."""
    turn, zoom, stretch = random.normal(0, (TURN, ZOOM, STRETCH))
    mirrored = random.random() < 0.5
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    axes = rotation * np.exp([zoom + stretch, zoom - stretch]) * (-1 if mirrored else 1, 1)
    middle = np.full(2, (SIZE - 1) / 2)
    change = np.column_stack([axes, middle - axes @ middle + random.normal(0, SHIFT * SIZE, 2)])
    to_photo = example.crop_map @ np.vstack([change, (0, 0, 1)])

    crop = cv2.warpAffine(example.grey, to_photo, (SIZE, SIZE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    crop = cv2.LUT(crop, (255 * np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.3))).astype(np.float32))
    if random.random() < 0.25:
        x, y, width, height = random.integers((0, 0, 8, 8), (SIZE - 8, SIZE - 8, SIZE // 2, SIZE // 2))
        crop[y : y + height, x : x + width] = random.uniform(0, 255)
    points = (cv2.transform(example.landmarks[None], cv2.invertAffineTransform(to_photo))[0] + 0.5) / SIZE
    return crop[None], points[MIRRORED_POINTS] if mirrored else points


def train(examples: list[Example], steps: int, seed: int = 0) -> Landmarks:
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    network = Landmarks().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, total_steps=steps, pct_start=0.1)
    for _ in track(range(steps), "Training the landmark net"):
        batch = [vary(examples[number], random) for number in random.integers(len(examples), size=BATCH)]
        crops, points = (torch.from_numpy(np.stack(part)) for part in zip(*batch, strict=True))
        loss = (network(crops) - points).norm(dim=2).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def main(lists: list[Path], out: Annotated[Path, typer.Option()], steps: int = 20_000) -> None:
    faces = [face for path in lists for face in read_list(path)]
    with Pipeline() as pipeline:
        examples = find_examples(track(faces, "Finding the labelled faces"), pipeline)
    network = train(examples, steps)
    save_file({key: value.contiguous() for key, value in network.state_dict().items()}, out)


if __name__ == "__main__":
    typer.run(main)
