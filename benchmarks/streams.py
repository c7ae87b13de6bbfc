"""Frames a second over many streams of decoded frames, with every face embedded. Runs on any device.

    python -m benchmarks.streams GROUP_PHOTO [--streams 16] [--seconds 10] [--ordinary] [--no-networks US]

Frames are in `pipeline.frame_buffer`, as a decoder would leave them; `--ordinary` has them copied there.
`--no-networks` replays the backend's first answers, which leaves the time that Python takes. It sleeps for
the given microseconds a frame, as if waiting for a GPU.
"""

import argparse
import threading
import time
from contextlib import nullcontext
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import numpy as np

import edgeface
from edgeface.backends.base import Descriptions
from edgeface.frames import Frame
from edgeface.video.buffers import Buffers

PEOPLE = 10_000


def enroll_crowd(pipeline, photo):
    """Every other person in the photo, among random people."""
    known = [face.embedding for face in pipeline(photo)[::2]]
    others = np.random.default_rng(0).standard_normal((PEOPLE - len(known), len(known[0])))
    pipeline.gallery.add_many([f"person {n}" for n in range(PEOPLE)], np.vstack([known, others]))


def take_out_networks(pipeline, frame, seconds_a_frame):
    backend, answers, batch = pipeline.chain.backend, {}, []
    for step in "detect", "describe":
        real = getattr(backend, step)
        setattr(backend, step, lambda *given, s=step, real=real: answers.setdefault(s, real(*given)))
    pipeline(frame)
    tiled = [
        Descriptions(*(np.concatenate([part] * n) for part in answers["describe"])) for n in range(1, 17)
    ]

    def loaded(frames, _layouts):
        batch[:] = frames
        return nullcontext()

    def after_waiting(answer):
        if seconds_a_frame:
            time.sleep(seconds_a_frame * len(batch) / 2)
        return answer

    backend.loaded, backend.max_frames, backend.runtime = loaded, 16, replace(backend.runtime, device="cuda")
    backend.detect = lambda _: after_waiting(answers["detect"] * len(batch))
    backend.describe = lambda *_: after_waiting(tiled[len(batch) - 1])
    Buffers.is_pinned = lambda *_: True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--streams", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--ordinary", action="store_true")
    parser.add_argument("--no-networks", type=float, metavar="US")
    arguments = parser.parse_args()
    image = edgeface.read_image(arguments.photo)
    with edgeface.Pipeline() as pipeline:
        enroll_crowd(pipeline, image)
        frames = [
            image if arguments.ordinary else pipeline.frame_buffer(*image.shape)
            for _ in range(arguments.streams)
        ]
        for frame in frames:
            frame[:] = image
        if arguments.no_networks is not None:
            take_out_networks(pipeline, frames[0], arguments.no_networks / 1e6)

        def totals():
            stats = watch.stats()
            return np.array(
                [time.perf_counter(), sum(s.frames for s in stats), sum(s.embeddings for s in stats)]
            )

        with pipeline.watch([repeat(frame) for frame in frames], embed_all=True) as watch:
            threading.Thread(target=list, args=[watch]).start()
            time.sleep(2)
            start = totals()
            time.sleep(arguments.seconds)
            seconds, count, embeddings = totals() - start
        print(pipeline.runtime if arguments.no_networks is None else "no networks")
        print(f"{len(frames)} streams: {count / seconds:,.0f} frames/s, {seconds / count * 1e6:,.0f} µs")
        print(f"{embeddings / count:.1f} embeddings a frame")
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < arguments.seconds / 4:
            count += len(pipeline.chain.recognise(list(map(Frame.of, frames))))
        print(f"without sources or tracking: {(time.perf_counter() - start) / count * 1e6:,.0f} µs each")


if __name__ == "__main__":
    main()
