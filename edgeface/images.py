"""Turns whatever a user calls an image into a frame."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgeface.arrays import Pixels
from edgeface.errors import ImageError
from edgeface.frames import NV12, CudaArray, Frame, check_size, three_channels

Photo = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image
ImageLike = Photo | Pixels | CudaArray | NV12

# Pillow knows many more, some of which run other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_STRIP_ROWS = 64  # copying a whole photo out of Pillow at once takes as long as decoding it
_PHOTO_TYPES = (str, os.PathLike, bytes, bytearray, memoryview, Image.Image)


def to_frame(image: ImageLike) -> Frame:
    return Frame.of(read_image(image) if is_photo(image) else image)  # type: ignore[arg-type]


def to_bgr(image: ImageLike) -> Pixels:
    return three_channels(to_frame(image).on_host())


def is_photo(image: object) -> bool:
    """Whether the image has yet to be decoded."""
    return isinstance(image, _PHOTO_TYPES)


def label(image: object) -> str:
    """What to call an image in a message."""
    return os.fspath(image) if isinstance(image, str | os.PathLike) else "The image"


def read_image(photo: Photo) -> Pixels:
    """Decode a path, encoded bytes or a PIL image to an upright BGR array."""
    subject = label(photo)
    try:
        if isinstance(photo, Image.Image):
            return _pixels(ImageOps.exif_transpose(photo))
        with Path(photo).open("rb") if isinstance(photo, str | os.PathLike) else _stream(photo) as file:
            if not file.peek(1):
                raise ImageError(f"{subject} is empty. Copy or save it again.")
            picture = Image.open(file, formats=FORMATS)
            check_size(subject, picture.height, picture.width)
            ImageOps.exif_transpose(picture, in_place=True)
            return _pixels(picture)
    except UnidentifiedImageError:
        raise ImageError(f"{subject} is damaged, or is not {', '.join(FORMATS)}. Save it as one.") from None
    except Image.DecompressionBombError as error:
        raise ImageError(f"{subject} is too large. {error} Reduce it or cut it up.") from None
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        if reason := getattr(error, "strerror", None):
            raise ImageError(f"Cannot read {subject}: {reason}. Check the path.") from None
        raise ImageError(f"{subject} is damaged: {error}. Copy or save it again.") from None


def write_image(path: Path, bgr: Pixels) -> None:
    """Save in the format that the file's suffix names, making its folder if need be."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(bgr[..., ::-1]).save(path, quality=92)
    except (OSError, ValueError) as error:
        raise ImageError(f"Cannot write {path}: {error}. Choose another .jpg or .png file.") from None


def _stream(encoded: bytes | bytearray | memoryview) -> io.BufferedReader:
    return io.BufferedReader(io.BytesIO(encoded))


def _pixels(picture: Image.Image) -> Pixels:
    if picture.mode.startswith(("I", "F")):  # deep grey of no fixed range, which `convert` would clip
        grey = np.nan_to_num(np.asarray(picture, np.float32)).clip(0)
        picture = Image.fromarray(np.rint(grey * (255 / (grey.max() or 1))).astype(np.uint8))
    if picture.mode != "RGB":
        picture = picture.convert("RGBA" if "transparency" in picture.info else "RGB").convert("RGB")
    width, height = picture.size
    pixels = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, _STRIP_ROWS):
        strip = picture.crop((0, top, width, min(top + _STRIP_ROWS, height))).tobytes("raw", "BGR")
        pixels[top : top + _STRIP_ROWS] = np.frombuffer(strip, np.uint8).reshape(-1, width, 3)
    return pixels
