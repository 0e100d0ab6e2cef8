"""The name, the limits and the kind of each measure. Each analysis defines its own measures."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Protocol

from swaylab.spec.measure import Measure as Measure
from swaylab.spec.registry import ANALYSES


class Defining(Protocol):
    """A Defining is a measured run, which defines the measures that depend on its study."""

    meanings: Mapping[str, Measure]


# Shorthands for common definitions. The arguments are those of `Measure`.
share = partial(Measure, low=0, high=1, compared=False)
deviation = partial(share, high=0.5)  # a standard deviation of opinions
percentage = partial(share, percent=True)  # a share of agents or answers, printed in percent
size = partial(Measure, low=0, compared=False)


@cache
def built_in_measures() -> dict[str, Measure]:
    """Return the measures of swaylab's own analyses, by name."""
    kinds = (kind for kind in ANALYSES.values() if kind.built_in())
    return {name: measure for kind in kinds for name, measure in kind.measures.items()}


def defined(name: str, runs: Sequence[Defining] = ()) -> Measure:
    """Return a measure's definition in these runs.

    If a user's analysis is not loaded, its measures get a definition that has only a name.
    """
    built_in = built_in_measures().get(name)
    for run in runs[:1] if built_in else runs:
        if name in run.meanings:
            return run.meanings[name]
    found = (kind.measures[name] for kind in ANALYSES.values() if name in kind.measures)
    return built_in or next(found, Measure(name.replace("_", " ")))


def counts_committed(name: str) -> bool:
    """Return whether a measure is taken over all agents, even the committed agents."""
    owners = (kind for kind in ANALYSES.values() if kind.owns(name))
    return all(kind.counts_committed for kind in owners)


def moves_in_steps(name: str) -> bool:
    """Return whether a measure may have so few values that a few runs can agree by chance.

    That is assumed of shares, of the answers to questions, and of users' own measures.
    """
    measure = built_in_measures().get(name)
    return measure is None or measure.percent or measure.counts is not None


def original_measure(
    name: str, runs: Sequence[Defining], values: Sequence[Mapping[str, float]]
) -> str:
    """Return the name of the measure that `name` repeats, or else `name` itself.

    For example, the mean opinion on an option repeats its share of the vote if every agent gives
    all its support to one option.

    Args:
        name: A measure.
        runs: The runs that define the measures.
        values: The measures of each run, by name.
    """
    measure = defined(name, runs)
    found = name
    other = measure.same_as
    while other:
        candidate = defined(other, runs)
        factor, offset = measure.conversion(candidate)
        known = any(not math.isnan(each.get(name, math.nan)) for each in values)
        if known and all(
            _agree(each.get(name, math.nan), offset + factor * each.get(other, math.nan))
            for each in values
        ):
            found = other
        other = candidate.same_as
    return found


def _agree(a: float, b: float) -> bool:
    return math.isclose(a, b, abs_tol=1e-9) or (math.isnan(a) and math.isnan(b))
