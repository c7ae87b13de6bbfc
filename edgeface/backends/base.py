"""The interface that the CPU and CUDA backends share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from edgeface.arrays import Floats, Ints, Pixels
from edgeface.frames import Frame
from edgeface.gallery.index import Index
from edgeface.geometry import Letterbox
from edgeface.options import Precision

MAX_FACES = 10_000
"""In one frame. A backend may stop looking after one more than this."""


@dataclass(frozen=True)
class Runtime:
    """What really runs."""

    device: Literal["cuda", "cpu"]
    precision: Precision
    library: str
    hardware: str

    def __str__(self) -> str:
        return f"{self.library} in {self.precision.upper()} on {self.hardware}"


class Descriptions(NamedTuple):
    """A row for each face."""

    landmarks: Floats
    embeddings: Floats
    lengths: Floats
    candidates: Ints
    """The index's `CANDIDATES` nearest rows, then -1 where it has fewer."""


class Backend(Protocol):
    """Runs the networks and the work between them, for one thread at a time."""

    runtime: Runtime
    max_frames: int

    def loaded(self, frames: Sequence[Frame], layouts: Sequence[Letterbox]) -> AbstractContextManager[None]:
        """Hold up to `max_frames` frames, which share one canvas size, for `detect` and `describe`."""

    def detect(self, min_score: float) -> list[Floats]:
        """For each frame, the detector's rows that survive NMS, best first, in canvas pixels."""

    def describe(self, faces: Sequence[Floats], index: Index) -> Descriptions:
        """Align, embed and look up each frame's rows, given in frame pixels. There is at least one."""

    def frame_buffer(self, shape: tuple[int, ...]) -> Pixels:
        """An array in the host memory that this backend reads fastest."""

    def close(self) -> None: ...
