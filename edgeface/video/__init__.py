"""Cameras, streams and video files: one event per visit, and where to send it."""

from edgeface.video.events import Event, FrameResult, SourceStats, TrackedFace
from edgeface.video.mqtt import Mqtt
from edgeface.video.outputs import Output
from edgeface.video.preview import Preview
from edgeface.video.recording import Recording
from edgeface.video.sources import Source, SourceLike
from edgeface.video.watch import Watch

__all__ = [
    "Event",
    "FrameResult",
    "Mqtt",
    "Output",
    "Preview",
    "Recording",
    "Source",
    "SourceLike",
    "SourceStats",
    "TrackedFace",
    "Watch",
]
