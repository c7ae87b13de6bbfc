"""Made-up embeddings."""

import numpy as np

from edgeface.gallery.centres import unit
from edgeface.gallery.index import quantise


def strangers(count, seed=0, dimensions=256):
    return unit(np.random.default_rng(seed).standard_normal((count, dimensions)))


def near(direction, cosine, seed=0):
    """A unit vector with exactly that cosine to `direction`."""
    other = strangers(1, seed + 1000, len(direction))[0]
    return unit(cosine * direction + (1 - cosine**2) ** 0.5 * unit(other - (other @ direction) * direction))


def stored(embedding):
    """The bytes that stand for an embedding in a file."""
    return quantise(embedding[None]).tobytes()


def contents(gallery):
    return [(each.name, each.centres.tobytes(), each.photos, each.metadata) for each in gallery.people()]
