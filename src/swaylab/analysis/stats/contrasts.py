"""Comparing conditions with a baseline, with Holm's adjustment for multiple tests.

Runs that share a seed are compared in pairs. The tests of the main outcome form one family, and all
other tests form a second family.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from swaylab.analysis.section import grouped
from swaylab.analysis.stats.estimates import (
    ALPHA,
    Estimate,
    allowing_for_ties,
    clustered,
    difference,
    holm,
    paired_effect,
    settled,
)

CROSSED = " × "
# The significance level of effects that are not primary. With 5% for the primary effects, at most
# 6% of studies without any effect print a claim.
FURTHER_ALPHA = 0.01
# An effect is averaged over the other keys of a study, but never over controls or over the
# original of a fork. These two keys are held at these values, unless the effect is their own.
HELD = {"control": "none", "fork": "the fork"}
Levels = tuple[tuple[str, str], ...]  # a value for each key that varies


class Outcome(NamedTuple):
    """An Outcome holds the measures of one group, or of everyone, on one topic of one run."""

    levels: Levels
    seed: Hashable
    topic: str
    group: str | None
    values: Mapping[str, float]


class Measures(NamedTuple):
    """Measures lists the measures on which conditions are compared, and how to treat each."""

    leading: Mapping[str, str]  # the main measure, by topic
    others: Sequence[str] = ()
    coarse: Collection[str] = ()  # measures with so few values that pairs can agree by chance
    widths: Mapping[str, float] = {}  # each measure's largest possible difference
    originals: Mapping[str, str] = {}  # the measure that each measure repeats, if any


class PartialEffect(NamedTuple):
    """A PartialEffect is an effect at fixed values of the keys that it is averaged over."""

    levels: Levels
    effect: Estimate
    holds: bool  # whether it is statistically significant


class Contrast(NamedTuple):
    """A Contrast compares one value of a key with its baseline, on one topic and one measure."""

    key: str
    value: str
    baseline: str
    topic: str
    group: str | None
    measure: str
    effect: Estimate
    pairs: int  # 0 if the runs share no seed, and were compared by Welch's test
    over: tuple[str, ...]  # the other keys, over whose values the effect is averaged
    primary: bool
    p_adjusted: float = math.nan
    parts: tuple[PartialEffect, ...] = ()  # a primary effect at each value of `over`
    repeats: str | None = None  # a measure that is the same quantity, and whose test this shares

    @property
    def holds(self) -> bool:
        """Return whether the effect is statistically significant after adjustment."""
        return self.p_adjusted < (ALPHA if self.primary else FURTHER_ALPHA)

    @property
    def rank(self) -> int:
        """Return the effect's place in a headline: forks come first, and controls come last."""
        return {"fork": 0, "control": 2}.get(self.key, 1)

    @property
    def mixed(self) -> bool:
        """Return whether the effect averages parts that differ in sign, and so misleads."""
        means = [part.effect.mean for part in self.parts]
        return min(means, default=0) < 0 < max(means, default=0)


def levels_of(outcomes: Sequence[Outcome]) -> dict[str, list[str]]:
    """Return each key's values, in the order in which they were run."""
    pairs = dict.fromkeys(
        pair for levels in dict.fromkeys(o.levels for o in outcomes) for pair in levels
    )
    return {key: [v for _, v in same] for key, same in grouped(pairs, lambda p: p[0]).items()}


def contrasts(
    outcomes: Sequence[Outcome],
    baselines: Mapping[str, str],
    measures: Measures,
    aside: Collection[str] = (),
) -> list[Contrast]:
    """Return every effect of a key, and every interaction of two keys, with adjusted p-values.

    An effect is primary if it is measured on everyone, on the main measure of its topic.

    Args:
        outcomes: The outcomes of all runs.
        baselines: The keys to compare, each with the value that serves as its baseline.
        measures: The measures to compare.
        aside: Keys whose effects are never primary, such as the keys of a robustness check.
    """
    levels = levels_of(outcomes)
    steps = [[(k, v, b) for v in levels[k] if v != b] for k, b in baselines.items()]
    terms: list[Sequence[tuple[str, str, str]]] = [(step,) for each in steps for step in each]
    crossable = [each for each in steps if each and each[0][0] not in ("control", "topic")]
    terms += [both for a, b in combinations(crossable, 2) for both in product(a, b)]
    cells = grouped(outcomes, lambda each: each.levels)
    found = [
        each._replace(primary=each.primary and each.key not in aside)
        for term in terms
        for each in _contrasted(cells, term, measures, levels)
    ]
    tested = [at for at, each in enumerate(found) if not each.repeats]
    for family in grouped(tested, lambda at: found[at].primary).values():
        for at, p in zip(family, holm([found[at].effect for at in family]), strict=True):
            found[at] = found[at]._replace(p_adjusted=p)
    return with_shared_tests(found)


def with_shared_tests(found: Sequence[Contrast]) -> list[Contrast]:
    """Return the contrasts, in which a measure that repeats another has the other's p-value."""
    ps = {(*each[:5], each.measure): each.p_adjusted for each in found}
    return [
        each._replace(p_adjusted=ps[(*each[:5], each.repeats)]) if each.repeats else each
        for each in found
    ]


def _contrasted(
    cells: Mapping[Levels, list[Outcome]],
    term: Sequence[tuple[str, str, str]],
    measures: Measures,
    levels: Mapping[str, list[str]],
) -> Iterator[Contrast]:
    """Yield the effects of the key in `term`, or the interactions if `term` has two keys."""
    keys, values, baselines = zip(*term, strict=True)
    signs = {
        corner: (-1) ** sum(value == base for value, base in zip(corner, baselines, strict=True))
        for corner in product(*zip(values, baselines, strict=True))
    }
    rows = []
    for each, same in cells.items():
        named = dict(each)
        corner = tuple(named.pop(key, "") for key in keys)
        if corner in signs and all(named.pop(k, held) == held for k, held in HELD.items()):
            rows += [_Row(corner, tuple(named.items()), outcome) for outcome in same]
    over = tuple(k for k, v in levels.items() if len(v) > 1 and k not in (*keys, *HELD, "topic"))
    names = [CROSSED.join(words) for words in (keys, values, baselines)]

    def stratum(row: _Row) -> tuple[str, str | None]:
        return values[0] if keys == ("topic",) else row.outcome.topic, row.outcome.group

    for (topic, group), same_part in grouped(rows, stratum).items():
        first_names: dict[str, str] = {}  # by quantity, the measure under which it came first
        for measure in dict.fromkeys(filter(None, [measures.leading.get(topic), *measures.others])):
            effect, pairs = _effect(same_part, signs, measure, measures)
            if math.isnan(effect.mean):
                continue
            first_name = first_names.setdefault(measures.originals.get(measure, measure), measure)
            primary = len(term) == 1 and group is None and measure == measures.leading.get(topic)
            parts = {}
            for others, within in grouped(same_part if primary and over else (), _others).items():
                part = _effect(within, signs, measure, measures)[0]
                if not math.isnan(part.mean):
                    parts[tuple(pair for pair in others if pair[0] in over)] = part
            significant = [p < FURTHER_ALPHA for p in holm(list(parts.values()))]
            key, value, baseline = names
            yield Contrast(
                key,
                value,
                baseline,
                topic,
                group,
                measure,
                effect,
                pairs,
                over,
                primary,
                parts=tuple(map(PartialEffect, parts, parts.values(), significant)),
                repeats=None if first_name == measure else first_name,
            )


class _Row(NamedTuple):
    """A _Row is an outcome, with its values of the compared keys and of the other keys."""

    corner: tuple[str, ...]  # the values of the compared keys
    others: Levels
    outcome: Outcome


def _others(row: _Row) -> Levels:
    return row.others


def _effect(
    rows: list[_Row], signs: Mapping[tuple[str, ...], int], measure: str, terms: Measures
) -> tuple[Estimate, int]:
    # An interaction is a difference of two differences, so it can be twice as large.
    limit = terms.widths.get(measure, math.inf) * len(signs) / 2
    blocks: dict[tuple[Hashable, Levels], dict[tuple[str, ...], list[float]]] = {}
    for corner, others, outcome in rows:
        value = outcome.values.get(measure, math.nan)
        if math.isfinite(value):
            blocks.setdefault((outcome.seed, others), {}).setdefault(corner, []).append(value)
    differences = [
        (seed, sum(signs[at] * sum(v) / len(v) for at, v in block.items()))
        for (seed, _), block in blocks.items()
        if len(block) == len(signs)
    ]
    values = [row.outcome.values.get(measure, math.nan) for row in rows]
    paired = paired_effect(differences, limit, values if measure in terms.coarse else None)
    if measure in terms.leading.values() and len(signs) == 2:
        paired = allowing_for_ties(paired, differences, values).within(-limit, limit)
    if paired.runs or len(signs) > 2:
        return paired, paired.runs
    # Only the conditions that both sides were run in can be compared.
    shared = set.intersection(
        *({k[1] for k, block in blocks.items() if at in block} for at in signs)
    )
    sides = (
        clustered(
            (seed, each)
            for (seed, others), block in blocks.items()
            for each in (block.get(at, ()) if others in shared else ())
        )
        for at in signs
    )
    effect = difference(*sides)
    return effect._replace(mean=settled(effect.mean)).within(-limit, limit), 0
