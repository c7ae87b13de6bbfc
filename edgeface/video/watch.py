"""Runs many sources through one pipeline, on a thread of its own, and hands over the results."""

import atexit
import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from math import inf
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from edgeface.errors import OptionError
from edgeface.options import check_range
from edgeface.video.capture import TIMEOUT_SECONDS
from edgeface.video.events import Event, FrameResult, SourceStats
from edgeface.video.feed import Feed
from edgeface.video.outputs import Output
from edgeface.video.sources import SourceLike, gather
from edgeface.video.tracking import Tracker

if TYPE_CHECKING:
    from edgeface.pipeline import Pipeline

log = logging.getLogger(__name__)

# What may wait for the caller. A file pauses at these; a live source goes on, and the oldest are dropped.
FILE_FRAMES, FILE_EVENTS = 2, 100
LIVE_EVENTS = 10_000
TICK_SECONDS = 0.25


class Lane:
    """One source's way from its feed to the caller."""

    def __init__(self, feed: Feed, tracker: Tracker) -> None:
        self.feed, self.tracker = feed, tracker
        self.results: deque[FrameResult] = deque()
        self.frames = self.dropped = self.faces = self.embeddings = 0
        self.times: deque[float] = deque(maxlen=60)

    def stats(self) -> SourceStats:
        feed, times, now = self.feed, self.times.copy(), time.monotonic()
        recent = [moment for moment in times if now - moment < TIMEOUT_SECONDS]
        fps = (len(recent) - 1) / (recent[-1] - recent[0]) if recent and recent[-1] > recent[0] else 0.0
        counts = (self.frames, self.dropped, self.faces, self.embeddings)
        return SourceStats(feed.name, feed.state, feed.decoder, *counts, round(fps, 1))


class Watch:
    """Iterate over it for events, or over `frames()` for each frame's faces. It runs once.

    Args:
        sources: Each is a `Source`, anything that a `Source` takes as its address, or a list of those.
        rotation: Degrees to turn frames clockwise, for the sources that set none of their own.
        patience: Seconds that a face may be out of sight before its visit ends.
        embed_all: Embed every face of every frame, not only those that tracking needs.
        outputs: Such as `Recording`, `Mqtt` and `Preview`. The watch opens and closes them.
    """

    def __init__(
        self,
        pipeline: "Pipeline",
        *sources: SourceLike | Iterable[SourceLike],
        rotation: int = 0,
        patience: float = 2.0,
        embed_all: bool = False,
        outputs: Iterable[Output] = (),
    ) -> None:
        check_range("patience", patience, 0, 3600)
        self._pipeline = pipeline  # held, because a pipeline closes when it is collected
        self._outputs = list(outputs)
        self._bell: SimpleQueue[None] = SimpleQueue()  # wakes the recognising thread
        self._news: SimpleQueue[None] = SimpleQueue()  # wakes the caller
        self._events: deque[Event] = deque(maxlen=LIVE_EVENTS)
        self.dropped_events = 0
        chain, numbers, gathered = pipeline.chain, count(1), gather(sources, rotation)
        self._lanes = [
            Lane(
                Feed(source, chain.backend, lambda: _ring(self._bell), alone=len(gathered) == 1),
                Tracker(source.label, chain, numbers, self._emit, patience, embed_all),
            )
            for source in gathered
        ]
        self._per_frame = self._stopping = self._over = False
        self._error: BaseException | None = None
        self._thread: threading.Thread | None = None

    @property
    def feeds(self) -> list[Feed]:
        return [lane.feed for lane in self._lanes]

    def __iter__(self) -> Iterator[Event]:
        with self._running(per_frame=False):
            while self._await_news():
                while self._events:
                    yield self._events.popleft()

    def frames(self) -> Iterator[FrameResult]:
        """Every frame of a file, and the newest frame of a live source."""
        with self._running(per_frame=True):
            while any(lane.results for lane in self._lanes) or self._await_news():
                for lane in self._lanes:
                    if lane.results:
                        result = lane.results.popleft()
                        _ring(self._bell)
                        yield result

    def stats(self) -> list[SourceStats]:
        return [lane.stats() for lane in self._lanes]

    def stop(self) -> None:
        """Ask the loop to end, after a `left` for each open visit. Safe in a signal handler or any thread."""
        self._stopping = True
        self._bell.put(None)

    def close(self) -> None:
        """Stop, and wait until the outputs are closed and the cameras are free."""
        self.stop()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()
            atexit.unregister(self.close)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _await_news(self) -> bool:
        """False once all has been handed over, and no more will come."""
        if self._over:
            return bool(self._events) or any(lane.results for lane in self._lanes)
        _ring(self._bell)
        _wait(self._news)
        return True

    @contextmanager
    def _running(self, per_frame: bool) -> Iterator[None]:
        if self._thread:
            raise OptionError("This watch has already run. Call pipeline.watch again for a new one.")
        self._per_frame = per_frame
        with ExitStack() as opened:
            for output in self._outputs:
                output.open(self)
                opened.callback(output.close)
            self._thread = threading.Thread(
                target=self._run, args=[opened.pop_all()], name="edgeface watch", daemon=True
            )
        self._thread.start()
        atexit.register(self.close)
        try:
            yield
        finally:
            self.close()
        if error := self._error or next((feed.error for feed in self.feeds if feed.error), None):
            raise error

    def _run(self, opened: ExitStack) -> None:
        try:
            with opened:
                try:
                    needs_pictures = self._per_frame or any(_wants_frames(o) for o in self._outputs)
                    for feed in self.feeds:
                        feed.start(pictures_outlast=needs_pictures)
                    self._recognise_all()
                finally:
                    for lane in self._lanes:
                        lane.feed.stop()
                    for lane in self._lanes:
                        lane.tracker.expire(inf, stalled=True)
        except BaseException as error:  # raised again on the caller's thread
            self._error = error
        self._over = True
        _ring(self._news)
        deadline = time.monotonic() + 0.2
        for feed in self.feeds:
            feed.join(deadline)

    def _recognise_all(self) -> None:
        """Take the sources in turn, a batch at a time."""
        most, lanes = self._pipeline.chain.backend.max_frames, self._lanes
        while lanes and not self._stopping:
            batch: list[Lane] = []
            rest: list[Lane] = []
            now = time.monotonic()
            for lane in lanes:
                feed = lane.feed
                ended = feed.state in ("ended", "failed")  # read first: a last frame may land meanwhile
                if feed.waiting:
                    (batch if len(batch) < most and self._has_room(lane) else rest).append(lane)
                elif ended:
                    lane.tracker.expire(inf, stalled=True)
                else:
                    rest.append(lane)
                    if feed.live and (feed.state == "retrying" or now - feed.last_read > TIMEOUT_SECONDS):
                        lane.tracker.expire(now, stalled=True)
            lanes = rest + batch
            if batch:
                self._recognise(batch)
            elif lanes:
                _wait(self._bell)

    def _has_room(self, lane: Lane) -> bool:
        return lane.feed.live or (len(lane.results) < FILE_FRAMES and len(self._events) < FILE_EVENTS)

    def _recognise(self, lanes: list[Lane]) -> None:
        shots = [lane.feed.waiting.popleft() for lane in lanes]
        embedded = self._pipeline.chain.recognise(
            [shot.frame for shot in shots], lambda n, rows: lanes[n].tracker.choose(shots[n], rows)
        )
        now = time.monotonic()
        for lane, shot, faces in zip(lanes, shots, embedded, strict=True):
            tracked = lane.tracker.update(shot, faces)
            lane.feed.finished_with_one()
            lane.dropped = shot.number - lane.frames
            lane.frames += 1
            lane.faces += len(tracked)
            lane.embeddings += len(faces)
            lane.times.append(now)
            result = FrameResult(lane.feed.name, shot.number, shot.time, tracked, shot.frame)
            for output in self._outputs:
                output.frame(result)
            if self._per_frame:
                if lane.feed.live:
                    lane.results = deque([result])
                else:
                    lane.results.append(result)
                _ring(self._news)

    def _emit(self, event: Event) -> None:
        for output in self._outputs:
            output.event(event)
        if self._per_frame:
            return
        if len(self._events) == LIVE_EVENTS:
            if not self.dropped_events:
                log.warning(
                    f"{LIVE_EVENTS:,} events are waiting to be read, so the oldest are being dropped."
                )
            self.dropped_events += 1
        self._events.append(event)
        _ring(self._news)


def _wants_frames(output: Output) -> bool:
    return type(output).frame is not Output.frame


def _ring(bell: SimpleQueue[None]) -> None:
    if bell.empty():
        bell.put(None)


def _wait(bell: SimpleQueue[None]) -> None:
    with suppress(Empty):
        bell.get(timeout=TICK_SECONDS)
