"""The ways to override enrolment's checks. Apart from them, so that `edgeface --help` need not load NumPy."""

from typing import Literal

FaceChoice = Literal["only", "largest", "central"]
"""Which face of a photo to take. `"only"` ignores small faces in the background, and refuses a group."""
Check = Literal["small", "poor", "taken", "different"]
"""Too small; too poor; already enrolled under another name; unlike the person's other photos."""
