"""Effects against a baseline: paired where seeds are shared, and adjusted within two families."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from swaylab.analysis.section import grouped
from swaylab.analysis.stats.estimates import (
    Estimate,
    around,
    clustered,
    difference,
    holm,
    settled,
    stepwise,
)

CROSSED = " × "
Levels = tuple[tuple[str, str], ...]  # a value for each key that varies


class Outcome(NamedTuple):
    """Of one group, or of everyone, on one topic of one run."""

    levels: Levels
    seed: Hashable
    topic: str
    group: str | None
    values: Mapping[str, float]


class Measures(NamedTuple):
    """Those on which conditions are contrasted."""

    leading: Mapping[str, str]  # by topic
    others: Sequence[str] = ()
    coarse: Collection[str] = ()  # with so few values that a few pairs can agree by chance


class Contrast(NamedTuple):
    """One value of a key against its baseline, on one topic and measure."""

    key: str
    value: str
    baseline: str
    topic: str
    group: str | None
    measure: str
    effect: Estimate
    pairs: int  # 0 if the runs share no seed, and were compared by Welch's test
    over: tuple[str, ...]  # the other keys, over whose values it is a mean
    primary: bool
    p_adjusted: float = math.nan
    parts: tuple[tuple[Levels, Estimate], ...] = ()  # if it is primary: at each value of `over`

    @property
    def mixed(self) -> bool:
        """Whether it is a mean of effects that disagree in sign, and so describes none."""
        means = [effect.mean for _, effect in self.parts]
        return min(means, default=0) < 0 < max(means, default=0)


def levels_of(outcomes: Sequence[Outcome]) -> dict[str, list[str]]:
    """Each key's values, in the order in which they were run."""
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
    """Of the keys in `baselines`.

    The primary family is everyone's, on each topic's leading measure, of any key not set `aside`.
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
    for family in grouped(range(len(found)), lambda at: found[at].primary).values():
        for at, p in zip(family, holm([found[at].effect for at in family]), strict=True):
            found[at] = found[at]._replace(p_adjusted=p)
    return found


def _contrasted(
    cells: Mapping[Levels, list[Outcome]],
    term: Sequence[tuple[str, str, str]],
    measures: Measures,
    levels: Mapping[str, list[str]],
) -> Iterator[Contrast]:
    """One key's effect; or, of two, how much the first's effect changes with the second."""
    keys, values, baselines = zip(*term, strict=True)
    signs = {
        corner: (-1) ** sum(value == base for value, base in zip(corner, baselines, strict=True))
        for corner in product(*zip(values, baselines, strict=True))
    }
    rows = []
    for each, same in cells.items():
        named = dict(each)
        corner = tuple(named.pop(key, "") for key in keys)
        if corner in signs and named.pop("control", "none") == "none":
            rows += [_Row(corner, tuple(named.items()), outcome) for outcome in same]
    over = tuple(
        k for k, v in levels.items() if len(v) > 1 and k not in (*keys, "control", "topic")
    )
    names = [CROSSED.join(words) for words in (keys, values, baselines)]

    def stratum(row: _Row) -> tuple[str, str | None]:
        return values[0] if keys == ("topic",) else row.outcome.topic, row.outcome.group

    for (topic, group), same_part in grouped(rows, stratum).items():
        for measure in dict.fromkeys(filter(None, [measures.leading.get(topic), *measures.others])):
            coarse = measure in measures.coarse
            effect, pairs = _effect(same_part, signs, measure, coarse)
            if math.isnan(effect.mean):
                continue
            primary = len(term) == 1 and group is None and measure == measures.leading.get(topic)
            parts = []
            for others, within in grouped(same_part if primary and over else (), _others).items():
                part = _effect(within, signs, measure, coarse)[0]
                if not math.isnan(part.mean):
                    parts.append((tuple(pair for pair in others if pair[0] in over), part))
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
                parts=tuple(parts),
            )


class _Row(NamedTuple):
    """An outcome, placed by the keys that are contrasted and by the others."""

    corner: tuple[str, ...]  # its values of the keys contrasted
    others: Levels
    outcome: Outcome


def _others(row: _Row) -> Levels:
    return row.others


def _effect(
    rows: list[_Row], signs: Mapping[tuple[str, ...], int], measure: str, coarse: bool
) -> tuple[Estimate, int]:
    blocks: dict[tuple[Hashable, Levels], dict[tuple[str, ...], list[float]]] = {}
    for corner, others, outcome in rows:
        value = outcome.values.get(measure, math.nan)
        if math.isfinite(value):
            blocks.setdefault((outcome.seed, others), {}).setdefault(corner, []).append(value)
    paired = clustered(
        (seed, settled(sum(signs[at] * sum(v) / len(v) for at, v in block.items())))
        for (seed, _), block in blocks.items()
        if len(block) == len(signs)
    )
    if paired.runs or len(signs) > 2:
        if coarse and paired.error == 0:  # about as sure as a sign test
            paired = around(paired.mean, abs(paired.mean) / math.sqrt(paired.runs), paired.runs)
        if coarse:
            paired = stepwise(paired, (row.outcome.values.get(measure, math.nan) for row in rows))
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
    return effect._replace(mean=settled(effect.mean)), 0
