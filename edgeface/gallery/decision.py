"""Turns similarities into a name, or into the reason for none."""

from dataclasses import dataclass

from edgeface.face import Status
from edgeface.gallery import Match
from edgeface.matching import Matching


@dataclass(frozen=True)
class Judge:
    matching: Matching

    def decide(self, quality: float, matches: list[Match]) -> tuple[Status, str | None, float | None]:
        """A face's status, name and similarity."""
        similarity = matches[0].similarity if matches else None
        if not quality >= self.matching.quality_floor:
            return "poor", None, similarity
        if similarity is not None and similarity >= self.matching.threshold:
            return "known", matches[0].name, similarity
        return "unknown", None, similarity
