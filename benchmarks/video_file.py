"""Frames a second on a 1080p H.264 file, decoding included, beside a plain loop and InsightFace.

    python -m benchmarks.video_file GROUP_PHOTO [--insightface MODEL_FOLDER]

The clip pans across the photo, with sensor noise, at 30 frames/s and 8 Mbit/s. Making it needs ffmpeg.
"""

import argparse
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path

import cv2

import edgeface
from benchmarks.streams import enroll_crowd
from benchmarks.versus_insightface import open_insightface


def make_clip(photo, path, seconds):
    pan = "scale=2000:1125,crop=1920:1080:40+40*sin(t):22+20*cos(0.7*t),noise=alls=6:allf=t,format=yuv420p"
    source = ["-loop", "1", "-framerate", "30", "-t", str(seconds), "-i", photo]
    encoder = ["-vf", pan, "-c:v", "libx264", "-preset", "veryfast", "-b:v", "8M"]
    subprocess.run(["ffmpeg", "-v", "error", *source, *encoder, path], check=True)


def decoded(path):
    video = cv2.VideoCapture(str(path))
    while (frame := video.read()[1]) is not None:
        yield frame


def report(label, face_counts):
    start = time.perf_counter()
    counts = list(face_counts)
    rate = len(counts) / (time.perf_counter() - start)
    print(f"{label:<34}{rate:7.1f} frames/s, {sum(counts) / len(counts):.1f} faces a frame")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--clip", type=Path, help="where to keep the clip, to use it again")
    parser.add_argument("--insightface", type=Path, help="a folder with its detector and embedder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, edgeface.Pipeline() as pipeline:
        clip = arguments.clip or Path(folder, "clip.mp4")
        if not clip.exists():
            make_clip(arguments.photo, clip, seconds=15)
        enroll_crowd(pipeline, arguments.photo)
        print(pipeline.runtime)
        report("decoding alone", (0 for _ in decoded(clip)))
        watch = pipeline.watch(clip)
        report("edgeface watch", (len(result.faces) for result in watch.frames()))
        print(watch.stats()[0])
        report("a loop over pipeline(frame)", map(len, map(pipeline, islice(decoded(clip), 120))))
        if arguments.insightface:
            first = next(decoded(clip))
            peer = open_insightface(arguments.insightface, first, pipeline.runtime.device == "cuda")
            peer.get(first)
            report("a loop over InsightFace, 640x384", map(len, map(peer.get, islice(decoded(clip), 60))))


if __name__ == "__main__":
    main()
