"""What each measure means. The analysis that computes a measure also defines it."""

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from swaylab.spec.registry import ANALYSES

if TYPE_CHECKING:
    from swaylab.analysis.measures.measured import RunMeasures


class Measure(NamedTuple):
    """A number that an analysis finds in each run.

    Args:
        description: What a sentence calls it, such as "final spread".
        low: The least that it can be. Intervals are cut there.
        high: The most.
        compared: Whether conditions and forks are contrasted on it.
        start: The measure of the same thing at a run's start, if there is one.
        percent: Whether it is a share of agents or answers, which sentences give in percent.

    >>> Measure("share of extremists", 0, 1).compared
    True
    """

    description: str
    low: float = -math.inf
    high: float = math.inf
    compared: bool = True
    start: str | None = None
    percent: bool = False


def share(description: str, compared: bool = False, start: str | None = None) -> Measure:
    """One that lies from 0 to 1."""
    return Measure(description, 0, 1, compared, start)


def percentage(description: str, compared: bool = False, start: str | None = None) -> Measure:
    """A share of agents or of answers."""
    return Measure(description, 0, 1, compared, start, percent=True)


def size(description: str, low: float = 0, high: float = math.inf) -> Measure:
    """One that is only described, and by default is not negative."""
    return Measure(description, low, high, compared=False)


@cache
def built_in_measures() -> dict[str, Measure]:
    """Those of swaylab's own analyses, by name."""
    kinds = (kind for kind in ANALYSES.values() if kind.built_in())
    return {name: measure for kind in kinds for name, measure in kind.measures.items()}


def defined(name: str, runs: Sequence["RunMeasures"] = ()) -> Measure:
    """What a measure means in these runs. A user's that is not loaded is known only by its name."""
    built_in = built_in_measures().get(name)
    for run in runs[:1] if built_in else runs:
        if name in run.meanings:
            return run.meanings[name]
    found = (kind.measures[name] for kind in ANALYSES.values() if name in kind.measures)
    return built_in or next(found, Measure(name.replace("_", " ")))
