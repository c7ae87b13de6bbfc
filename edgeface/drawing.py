"""Draws results on an image."""

from collections.abc import Iterable
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgeface.arrays import Pixels
from edgeface.face import Face, Status
from edgeface.images import ImageLike, to_bgr

COLOURS: dict[Status, tuple[int, int, int]] = {  # BGR
    "known": (70, 150, 20),
    "unknown": (20, 100, 220),
    "poor": (120, 120, 120),
}


def annotate(image: ImageLike, faces: Iterable[Face]) -> Pixels:
    """A BGR copy of the image, with a box and a caption on each face."""
    picture = to_bgr(image).copy()
    for face in faces:
        draw_box(picture, face.box, _caption(face), COLOURS[face.status])
    return picture


def draw_box(
    picture: Pixels, box: tuple[float, float, float, float], caption: str, colour: tuple[int, int, int]
) -> None:
    """Draw in place, with the caption above the box and inside the picture."""
    x1, y1, x2, y2 = map(round, box)
    text_size = max(11, min((x2 - x1) // 5, max(picture.shape) // 30))
    cv2.rectangle(picture, (x1, y1), (x2, y2), colour, max(1, text_size // 8))
    if caption:
        tag = _tag(caption, text_size, colour)[: picture.shape[0], : picture.shape[1]]
        height, width = tag.shape[:2]
        top, left = max(0, y1 - height), min(x1, picture.shape[1] - width)
        picture[top : top + height, left : left + width] = tag


def _caption(face: Face) -> str:
    if face.status == "known":
        return f"{face.name} {face.similarity:.2f}"
    return "unknown" if face.status == "unknown" else ""


@lru_cache(maxsize=256)
def _tag(text: str, size: int, colour: tuple[int, int, int]) -> Pixels:
    font = ImageFont.load_default(size)
    tag = Image.new("RGB", (round(font.getlength(text)) + size // 2, size * 3 // 2), colour)
    ImageDraw.Draw(tag).text((size // 4, size * 3 // 4), text, "white", font, anchor="lm")
    return np.asarray(tag)
