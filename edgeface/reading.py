"""Recognises many images, decoding the next ones on other threads meanwhile."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from edgeface.chain import Chain
from edgeface.errors import ImageError
from edgeface.face import Face
from edgeface.frames import Frame
from edgeface.hardware import cpu_cores
from edgeface.images import ImageLike, is_photo, to_frame

_BATCH_PIXELS = 40_000_000  # large photos go in small batches, to bound memory
_MOST_DECODERS = 8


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
    for reading in _decode_ahead(images):
        batch.append(reading)
        pixels += reading.frame.height * reading.frame.width if reading.frame else 0
        if len(batch) == chain.backend.max_frames or pixels >= _BATCH_PIXELS:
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
            if not waiting and not is_photo(image):
                yield _decode(image)
                continue
            waiting.append(pool.submit(_decode, image))
            if len(waiting) > decoders:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _decode(image: ImageLike) -> Reading:
    try:
        return Reading(image, to_frame(image), [], None)
    except ImageError as error:
        return Reading(image, None, [], error)
