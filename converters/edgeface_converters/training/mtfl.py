"""Reads MTFL's lists: `path x1..x5 y1..y5 gender smile glasses pose`, with 1-based pixels."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeface.arrays import Floats
from edgeface.errors import EdgefaceError


class LabelledFace(NamedTuple):
    photo: Path
    landmarks: Floats


def read_list(path: Path) -> Iterator[LabelledFace]:
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        name, *values = line.strip().rsplit(maxsplit=14)
        try:
            points = np.array(values, np.float32).reshape(14)[:10].reshape(2, 5).T - 1
        except ValueError:
            raise EdgefaceError(
                f"Line {number} of {path} is not an MTFL row. "
                "Give a path, five x values, five y values and four attributes."
            ) from None
        yield LabelledFace(path.parent / name.replace("\\", "/"), points)


def labelled_box(boxes: Floats, landmarks: Floats) -> Floats | None:
    """Of a photo's detected boxes, the one that the landmarks belong to."""
    centres, sides = (boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2]
    distances = np.abs((centres - landmarks.mean(0)) / sides).max(1)
    return boxes[distances.argmin()] if len(boxes) and distances.min() < 0.4 else None
