"""Takes frames through a backend and a gallery: detect, align, embed, search, decide."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from edgeface.arrays import Floats
from edgeface.backends.base import MAX_FACES, Backend, Descriptions
from edgeface.errors import EdgefaceError, ImageError
from edgeface.face import Face
from edgeface.frames import Frame
from edgeface.gallery import Gallery, Match
from edgeface.gallery.decision import Judge
from edgeface.geometry import Letterbox, Size, letterbox
from edgeface.pack import DetectorSpec

Choose = Callable[[int, Floats], Floats]
"""Given a frame's number and its detected rows, gives the rows that are worth embedding."""


class Chain:
    """Safe to call from any thread; calls take turns."""

    def __init__(self, backend: Backend, detector: DetectorSpec, gallery: Gallery, judge: Judge) -> None:
        self.gallery = gallery
        self.judge = judge
        self._backend: Backend | None = backend
        self._detector = detector
        self._lock = threading.RLock()

    @property
    def backend(self) -> Backend:
        if self._backend is None:
            raise EdgefaceError("This pipeline is closed. Open a new one.")
        return self._backend

    def detect(self, frame: Frame, min_score: float) -> Floats:
        frames, layouts = [frame], [self._layout(frame)]
        with self._lock, self.backend.loaded(frames, layouts):
            return self._detect(frames, layouts, min_score)[0]

    def recognise(self, frames: Sequence[Frame], choose: Choose | None = None) -> list[list[Face]]:
        """Each frame's faces, or only those that `choose` picks, in its order."""
        results: list[list[Face]] = [[] for _ in frames]
        all_layouts = [self._layout(frame) for frame in frames]
        for numbers in _batches(all_layouts, self.backend.max_frames):
            batch, layouts = [frames[n] for n in numbers], [all_layouts[n] for n in numbers]
            with self._lock, self.backend.loaded(batch, layouts):
                found = self._detect(batch, layouts, self._detector.min_score)
                if choose:
                    found = list(map(choose, numbers, found))
                described = self._describe(found)
            faces = self._faces(found, *described) if described else iter(())  # while others have the GPU
            for number, rows in zip(numbers, found, strict=True):
                results[number] = list(islice(faces, len(rows)))
        return results

    def close(self) -> None:
        with self._lock:
            backend, self._backend = self._backend, None
            if backend:
                backend.close()

    def _layout(self, frame: Frame) -> Letterbox:
        return letterbox(frame.height, frame.width, self._detector.size, self._detector.step)

    def _detect(
        self, frames: Sequence[Frame], layouts: Sequence[Letterbox], min_score: float
    ) -> list[Floats]:
        return list(map(_in_frame, self.backend.detect(min_score), frames, layouts))

    def _describe(self, found: list[Floats]) -> tuple[Descriptions, list[list[Match]]] | None:
        if not any(map(len, found)):
            return None
        with self.gallery.held() as index:
            described = self.backend.describe(found, index)
            return described, self.gallery.rank(described.embeddings, described.candidates)

    def _faces(
        self, found: list[Floats], described: Descriptions, matches: list[list[Match]]
    ) -> Iterator[Face]:
        rows = [row for frame_rows in found for row in frame_rows[:, :5].tolist()]
        for (x1, y1, x2, y2, score), points, embedding, quality, near in zip(
            rows, described.landmarks, described.embeddings, described.lengths.tolist(), matches, strict=True
        ):
            decision = self.judge.decide(quality, near, math.sqrt((x2 - x1) * (y2 - y1)))
            yield Face((x1, y1, x2, y2), score, points.copy(), embedding.copy(), quality, *decision)


def _batches(layouts: Sequence[Letterbox], most: int) -> Iterator[list[int]]:
    """The frames' numbers, in groups that share a canvas size."""
    groups: defaultdict[Size, list[int]] = defaultdict(list)
    for number, layout in enumerate(layouts):
        groups[layout.canvas].append(number)
    for numbers in groups.values():
        for start in range(0, len(numbers), most):
            yield numbers[start : start + most]


def _in_frame(rows: Floats, frame: Frame, layout: Letterbox) -> Floats:
    """Move rows from the canvas to the frame, and drop any that lie wholly in the padding."""
    if len(rows) > MAX_FACES:
        raise ImageError(f"The image has more than {MAX_FACES:,} faces. Raise min_score, or cut it up.")
    x, y = frame.width / layout.picture.width, frame.height / layout.picture.height
    rows = rows * np.array(((x, y, x, y, 1) + (x, y) * 5)[: rows.shape[1]], np.float32)
    starts, ends = rows[:, :2], rows[:, 2:4]
    np.maximum(starts, 0, out=starts)
    np.minimum(ends, (frame.width, frame.height), out=ends)
    inside = ends > starts
    return rows if inside.all() else rows[inside.all(1)]
