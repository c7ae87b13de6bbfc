"""What was measured about an embedder, to turn its similarities into decisions."""

from msgspec import Struct


class Matching(Struct, frozen=True, kw_only=True):
    threshold: float
    """The least cosine that names a face."""
    quality_floor: float
    """The least raw embedding length at which a face can be told from others."""
