"""Times a large gallery: opening, enrolling, erasing, and exact search beside FAISS's flat index.

python benchmarks/gallery_speed.py [--people 1000000] [--folder FOLDER_ON_THE_DISK_TO_MEASURE]
"""

import itertools
import tempfile
import time
from pathlib import Path

import faiss
import numpy as np
import typer

from edgeface import Gallery
from edgeface.benchmark import measure
from edgeface.gallery.centres import unit
from edgeface.gallery.decision import Judge
from edgeface.gallery.index import CANDIDATES
from edgeface.pack import Pack


def main(people: int = 1_000_000, folder: Path | None = None, seconds: float = 1.0) -> None:
    random = np.random.default_rng(0)
    embeddings = unit(random.standard_normal((people, 256), np.float32))
    names = [f"Person {number:07}" for number in range(people)]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "people.db")
        start = time.perf_counter()
        with Gallery(path) as gallery:
            gallery.add_many(names, embeddings)
        print(f"adding {people:,} people at once: {time.perf_counter() - start:.2f} s")
        print(f"on disk: {path.stat().st_size / people - len(names[0]):.0f} bytes a centre, plus the name")
        print(f"opening: {measure(lambda: Gallery(path).close(), 0).median_ms / 1000:.3f} s")
        with Gallery(path) as gallery:
            # Another photo of someone has a cosine of about 0.6 to the enrolled one.
            probes = unit(0.75 * embeddings[:200] + unit(random.standard_normal((200, 256))))
            time_search(gallery, embeddings, probes, seconds)
            time_decisions(gallery, probes[:8], seconds)
            time_changes(gallery, names, probes[0], seconds)


def time_search(gallery: Gallery, embeddings: np.ndarray, probes: np.ndarray, seconds: float) -> None:
    flat = faiss.IndexFlatIP(256)
    flat.add(embeddings)
    for queries in (probes[:1], probes[:8], probes):
        ours = measure(lambda queries=queries: gallery.search(queries), seconds).median_ms
        theirs = measure(lambda queries=queries: flat.search(queries, 1), seconds).median_ms
        tops = [int(near[0].name.split()[1]) for near in gallery.search(queries)]
        same = np.mean(tops == flat.search(queries, 1)[1][:, 0])
        print(
            f"search, {len(queries)} at once: {ours:.2f} ms; FAISS {theirs:.2f} ms; "
            f"{theirs / ours:.1f}x; same top match {same:.0%}"
        )


def time_decisions(gallery: Gallery, faces: np.ndarray, seconds: float) -> None:
    judge = Judge(Pack().manifest.matching, gallery.index)
    candidates = gallery.index.nearest(faces, CANDIDATES)

    def decide() -> object:
        with gallery.held():
            ranked = gallery.rank(faces, candidates)
        return [judge.decide(15.0, matches, 100.0) for matches in ranked]

    print(f"from candidates to names, {len(faces)} faces: {1000 * measure(decide, seconds).median_ms:.0f} us")


def time_changes(gallery: Gallery, names: list[str], face: np.ndarray, seconds: float) -> None:
    numbers = itertools.count()
    changes = {
        "adding a person": lambda: gallery.add(f"New {next(numbers)}", face),
        "adding a photo": lambda: gallery.add(names[0], face),
        "erasing a person": lambda: gallery.remove(names.pop()),
    }
    for what, change in changes.items():
        timing = measure(change, seconds / 4)
        print(f"{what}: {timing.median_ms:.2f} ms, 99th percentile {timing.p99_ms:.2f}")


if __name__ == "__main__":
    typer.run(main)
