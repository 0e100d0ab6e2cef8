"""What each measure means. The analysis that computes a measure also defines it."""

import math
from functools import cache
from typing import NamedTuple

from swaylab.spec.registry import ANALYSES


class Measure(NamedTuple):
    """A number that an analysis finds in each run.

    Args:
        description: What a sentence calls it, such as "final spread".
        low: The least that it can be. Intervals are cut there.
        high: The most.
        compared: Whether conditions and forks are contrasted on it.

    >>> Measure("share of extremists", 0, 1).compared
    True
    """

    description: str
    low: float = -math.inf
    high: float = math.inf
    compared: bool = True


def share(description: str, compared: bool = False) -> Measure:
    """One that lies from 0 to 1."""
    return Measure(description, 0, 1, compared)


def size(description: str, low: float = 0, high: float = math.inf) -> Measure:
    """One that is only described, and by default is not negative."""
    return Measure(description, low, high, compared=False)


@cache
def built_in_measures() -> dict[str, Measure]:
    """Those of swaylab's own analyses, by name."""
    kinds = (kind for kind in ANALYSES.values() if kind.built_in())
    return {name: measure for kind in kinds for name, measure in kind.measures.items()}


def defined(name: str) -> Measure:
    """One of a user's analysis that is not loaded is known only by its name."""
    if name in built_in_measures():
        return built_in_measures()[name]
    found = (kind.measures[name] for kind in ANALYSES.values() if name in kind.measures)
    return next(found, Measure(name.replace("_", " ")))
