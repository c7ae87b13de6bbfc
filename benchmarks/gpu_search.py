"""Exact search of a large gallery on the GPU, for eight faces.

python benchmarks/gpu_search.py [ROWS]
"""

from contextlib import closing

import numpy as np
import typer

from edgeface.backends.cuda.driver import Gpu
from edgeface.backends.cuda.job import Job
from edgeface.backends.cuda.kernels import Kernels
from edgeface.backends.cuda.memory import address_of, pinned
from edgeface.backends.cuda.search import Search
from edgeface.benchmark import measure
from edgeface.gallery.index import Index

FACES, DIMENSIONS, PART = 8, 256, 100_000


def main(rows: int = typer.Argument(10_000_000)):
    random, index = np.random.default_rng(0), Index(DIMENSIONS)
    for start in range(0, rows, PART):
        index.append(random.integers(-127, 128, (min(PART, rows - start), DIMENSIONS), np.int8))
    wanted = random.integers(rows, size=FACES)
    with closing(Gpu()) as gpu, gpu.current():
        job = Job(gpu)
        search = Search(gpu, Kernels(gpu), job, DIMENSIONS)
        search.mirror(index)
        queries, lengths = (pinned(gpu, shape, np.float32) for shape in ((FACES, DIMENSIONS), (FACES,)))
        queries[:] = index.codes[wanted]

        def enqueue():
            job.upload()
            search.enqueue(FACES, address_of(queries), address_of(lengths))

        timing = measure(gpu.capture(enqueue, gpu.resources), seconds=1)
        right = (search.candidates[:FACES, 0] == wanted).sum()
    print(f"{rows:,} rows on {gpu.name}: {timing.median_ms:.3f} ms, {right} of {FACES} right")


if __name__ == "__main__":
    typer.run(main)
