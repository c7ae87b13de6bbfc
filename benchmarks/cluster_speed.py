"""Time clustering on made-up people, with the neighbours given and with the search.

python benchmarks/cluster_speed.py 200000 2000000
python benchmarks/cluster_speed.py --search 50000
"""

import argparse
import resource
import time

import numpy as np

import edgeface
from edgeface.clustering.graph import NEIGHBOURS, Graph
from edgeface.clustering.scoring import bcubed

DIMENSIONS = 256
FACES_EACH = 78  # the mean in CDP's set of 200,000
BLOCK = 1000


def collection(count):
    """Shuffled embeddings, their people, and their neighbours among the faces of nearby people."""
    random = np.random.default_rng(0)
    embeddings = np.empty((count, DIMENSIONS), np.float32)
    people, neighbours = np.empty(count, int), np.empty((count, NEIGHBOURS), int)
    for block, rows in enumerate(np.array_split(random.permutation(count), -(-count // BLOCK))):
        shares = random.lognormal(0, 1, max(1, len(rows) // FACES_EACH))
        who = random.choice(len(shares), len(rows), p=shares / shares.sum())
        centres = random.standard_normal((len(shares), DIMENSIONS), np.float32)
        noise = random.standard_normal((len(rows), DIMENSIONS), np.float32)
        faces = centres[who] + noise * random.uniform(0.5, 1.3, (len(rows), 1)).astype(np.float32)
        faces /= np.linalg.norm(faces, axis=1, keepdims=True)
        similarities = faces @ faces.T
        np.fill_diagonal(similarities, -1)
        neighbours[rows] = rows[np.argpartition(similarities, -NEIGHBOURS)[:, -NEIGHBOURS:]]
        embeddings[rows], people[rows] = faces, block * BLOCK + who
    return embeddings, people, neighbours


def timed(work, *arguments, **options):
    """The result, the seconds that passed, and the CPU seconds of all threads together."""
    start, cpu = time.perf_counter(), time.process_time()
    return work(*arguments, **options), time.perf_counter() - start, time.process_time() - cpu


def faiss_flat(embeddings):
    import faiss

    return faiss.knn(embeddings, embeddings, NEIGHBOURS + 1, faiss.METRIC_INNER_PRODUCT)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--search", action="store_true", help="also time the search, beside FAISS flat")
    arguments = parser.parse_args()
    for count in arguments.counts:
        embeddings, people, neighbours = collection(count)
        labels, seconds, cpu = timed(edgeface.cluster, embeddings, neighbours=neighbours)
        print(
            f"{count:,} faces, neighbours given: {seconds:.2f} s, {1e6 * cpu / count:.1f} us of CPU a face, "
            f"BCubed F {100 * bcubed(labels, people).f:.2f}, "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB"
        )
        if arguments.search:
            ours, theirs = (timed(search, embeddings)[1] for search in (Graph.of, faiss_flat))
            print(f"{count:,} faces, search: {ours:.2f} s, FAISS flat {theirs:.2f} s")


if __name__ == "__main__":
    main()
