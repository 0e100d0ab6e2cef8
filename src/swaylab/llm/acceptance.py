"""Which optional settings a model takes, as far as its replies have shown."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any


class Acceptance:
    """A setting that a model has once taken is never dropped, so none changes within a study."""

    def __init__(self) -> None:
        self.rejected = frozenset[str]()
        self._taken = frozenset[str]()

    def learn(self, details: Mapping[str, Any]) -> None:
        """From the details of a reply, which say what was sent and what was left out."""
        self.rejected = self.rejected.union(details.get("rejected", ()))
        for sent in ("applied", "ignored", "unknown"):
            self._taken = self._taken.union(details.get(sent) or ())

    def remedies(self, suspects: tuple[str, ...]) -> Iterator[frozenset[str]]:
        """What to try leaving out, the fewest first."""
        # A schema only helps a score to be read, and what a server accepts in one varies.
        doubtful = [each for each in suspects if each not in self._taken - {"response_format"}]
        for size in range(1, len(doubtful) + 1):
            yield from map(frozenset, combinations(doubtful, size))
