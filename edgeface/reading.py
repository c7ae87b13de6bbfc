"""Recognises many images, decoding the next ones on other threads meanwhile."""

import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from edgeface.chain import Chain
from edgeface.errors import ImageError
from edgeface.face import Face
from edgeface.frames import Frame
from edgeface.hardware import cpu_cores
from edgeface.images import ImageLike, to_frame

_BATCH_PIXELS = 40_000_000  # large photos go in small batches, to bound memory
_MOST_DECODERS = 8
_UNCHANGING = (str, os.PathLike, bytes)


class Reading(NamedTuple):
    """One image's faces, or why it has no result."""

    image: ImageLike
    frame: Frame | None
    faces: list[Face]
    error: ImageError | None


def read_all(chain: Chain, images: Iterable[ImageLike]) -> Iterator[Reading]:
    """A reading for each image, in order. A bad image does not stop the others."""
    batch: list[Reading] = []
    pixels = 0
    streamed = not isinstance(images, Collection)
    for reading in _decode_ahead(images):
        batch.append(reading)
        pixels += reading.frame.height * reading.frame.width if reading.frame else 0
        may_be_refilled = streamed and not isinstance(
            reading.image, _UNCHANGING
        )  # once the next is asked for
        if may_be_refilled or len(batch) == chain.backend.max_frames or pixels >= _BATCH_PIXELS:
            yield from _recognise(chain, batch)
            batch, pixels = [], 0
    yield from _recognise(chain, batch)


def _recognise(chain: Chain, batch: list[Reading]) -> list[Reading]:
    faces = iter(chain.recognise([reading.frame for reading in batch if reading.frame]))
    return [reading._replace(faces=next(faces)) if reading.frame else reading for reading in batch]


def _decode_ahead(images: Iterable[ImageLike]) -> Iterator[Reading]:
    decoders = min(cpu_cores(), _MOST_DECODERS)
    waiting: deque[Future[Reading]] = deque()
    with ThreadPoolExecutor(decoders, "edgeface-decode") as pool:
        for image in images:
            if ahead := isinstance(image, _UNCHANGING):
                waiting.append(pool.submit(_decode, image))
            while len(waiting) > (decoders if ahead else 0):
                yield waiting.popleft().result()
            if not ahead:
                yield _decode(image)
        while waiting:
            yield waiting.popleft().result()


def _decode(image: ImageLike) -> Reading:
    try:
        return Reading(image, to_frame(image), [], None)
    except ImageError as error:
        return Reading(image, None, [], error)
