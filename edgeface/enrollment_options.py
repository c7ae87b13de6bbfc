"""The ways to override enrolment's checks. Apart from them, so that `edgeface --help` need not load NumPy."""

from collections.abc import Collection
from typing import Literal, cast

from edgeface.options import check_choice

FaceChoice = Literal["only", "largest", "central"]
"""Which face of a photo to take. `"only"` ignores small faces in the background, and refuses a group."""
Check = Literal["small", "poor", "taken", "different"]
"""Too small; too poor; already enrolled under another name; unlike the person's other photos."""


def checks_of(allow: Collection[str]) -> set[Check]:
    """The checks that `allow` names. It may be a single one."""
    checks = {allow} if isinstance(allow, str) else set(allow)
    for check in checks:
        check_choice("allow", check, Check)
    return cast("set[Check]", checks)
