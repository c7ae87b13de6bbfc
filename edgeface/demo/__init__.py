"""A few public-domain photos to try edgeface on. CREDITS.md says whose they are."""

from pathlib import Path

PEOPLE = Path(__file__).with_name("people")
"""A folder per person."""
PHOTOS = Path(__file__).with_name("photos")
"""Two other photos of one of those people, and one of a stranger."""
