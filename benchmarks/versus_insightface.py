"""One decoded frame, to embeddings by InsightFace and to names by edgeface, taking turns in one run.

    pip install insightface==2.1
    python benchmarks/versus_insightface.py FRAME MODELS

InsightFace runs at its fastest: MODELS is a folder with only a detector and an embedder, and the detector's
input is the same as edgeface's.
"""

import contextlib
import statistics
import sys
from pathlib import Path

import typer

import edgeface
from edgeface.benchmark import add_made_up_people, measure
from edgeface.cli.options import DeviceOption, PrecisionOption
from edgeface.geometry import letterbox

ROUNDS = 5


def open_insightface(models, frame, on_gpu):
    from insightface.app import FaceAnalysis

    canvas = letterbox(*frame.shape[:2], 640, 64).canvas
    with contextlib.redirect_stdout(sys.stderr):
        peer = FaceAnalysis(
            str(models.resolve()), providers=["CUDAExecutionProvider" if on_gpu else "CPUExecutionProvider"]
        )
        peer.prepare(0 if on_gpu else -1, det_size=(canvas.width, canvas.height))
    return peer


def main(photo: Path, models: Path, device: DeviceOption = "auto", precision: PrecisionOption = "auto"):
    frame = edgeface.read_image(photo)
    with edgeface.Pipeline(device=device, precision=precision) as pipeline:
        add_made_up_people(pipeline, 10_000)
        peer = open_insightface(models, frame, pipeline.runtime.device == "cuda")
        cases = {"InsightFace": lambda: peer.get(frame), "edgeface": lambda: pipeline(frame)}
        rounds = [{name: measure(work, 1).median_ms for name, work in cases.items()} for _ in range(ROUNDS)]
        medians = {name: statistics.median(times[name] for times in rounds) for name in cases}
        for name, work in cases.items():
            print(f"{name}: {medians[name]:.2f} ms, {len(work())} faces")
    print(f"{medians['InsightFace'] / medians['edgeface']:.1f} times faster, with {pipeline.runtime}")


if __name__ == "__main__":
    typer.run(main)
