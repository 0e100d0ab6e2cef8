"""Comparing a survey's conditions and subgroups, and the tables of its estimates.

Every difference that a survey prints comes from `Differences`, so that one quantity has one
estimate and one verdict in the findings, in `compare` and in the tables.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.measures.survey import (
    COMBINED,
    FOLDER,
    SIMULATED,
    Condition,
    Item,
    ItemAnswers,
    SurveyAnswers,
)
from swaylab.analysis.section import grouped, point
from swaylab.analysis.stats.estimates import ALPHA, Estimate, holm
from swaylab.analysis.stats.surveys import Mean, after_talk, chances_of_best, minus
from swaylab.numerics.arrays import Floats
from swaylab.spec.checks import require
from swaylab.spec.keys import label
from swaylab.wording import option


class Estimand(NamedTuple):
    """An Estimand is a mean answer or a difference, with all that its interval depends on."""

    mean: Mean
    by_seed: Floats
    talked: bool
    limits: tuple[float, float]  # the lowest and the highest possible value
    before: Mean | None = None  # the same quantity before the talk

    @classmethod
    def of(cls, answers: ItemAnswers, source: str, before: ItemAnswers | None = None) -> "Estimand":
        """Return the mean of some answers.

        Args:
            answers: The answers in one condition and round.
            source: "simulated", "people" or "combined".
            before: The same condition's answers in round 0, if `answers` are from a later round.
        """
        earlier = before.means[SIMULATED] if before else None
        return cls(answers.means[source], answers.by_seed, answers.talked, answers.limits, earlier)

    def __sub__(self, other: "Estimand") -> "Estimand":
        before = minus(self.before, other.before) if self.before and other.before else None
        talked = self.talked or other.talked
        limits = self.limits[0] - other.limits[1], self.limits[1] - other.limits[0]
        mean = minus(self.mean, other.mean)
        return Estimand(mean, self.by_seed - other.by_seed, talked, limits, before)

    @property
    def estimate(self) -> Estimate:
        """Return the quantity with its 95% interval, which is cut to the possible values."""
        if self.talked:
            return after_talk(self.mean, self.by_seed, self.before).within(*self.limits)
        return self.mean.estimate.within(*self.limits)


@lru_cache(maxsize=8)  # every row of a table asks
def share_real_answers(item: Item) -> bool:
    """Return whether two conditions were given the very same real answers.

    Those answers were given in one condition at most, so they cannot show a difference.
    """
    known = [each.real for each in item.before.values() if each.real_count]
    return len({np.nan_to_num(real, nan=np.inf).tobytes() for real in known}) < len(known)


def best_source(item: Item) -> str:
    """Return the source on which an item's conditions are ranked and compared."""
    corrected = item.before and all(each.correction for each in item.before.values())
    return COMBINED if corrected and not share_real_answers(item) else SIMULATED


def quantities(item: Item, later: bool, source: str | None = None) -> dict[Condition, Estimand]:
    """Return an item's mean in each condition that has any answer from a source.

    Args:
        item: The item.
        later: Whether to take the last answers, which only the model gave, or those of round 0.
        source: The source of the answers in round 0. By default, the best source.
    """
    source = SIMULATED if later else source or best_source(item)
    found = {
        condition: Estimand.of(answers, source, item.before.get(treated(condition, item)))
        if later
        else Estimand.of(answers, source)
        for condition, answers in (item.after if later else item.before).items()
        if source in answers.means
    }
    return {condition: each for condition, each in found.items() if each.mean.estimate.runs}


def treated(condition: Condition, item: Item) -> Condition:
    """Return the condition whose control this is, or else the condition itself."""
    return next((each for each in item.before if each.levels == condition.levels), condition)


class Difference(NamedTuple):
    """A Difference is one condition's mean minus another's, with its adjusted p-value."""

    item: Item
    later: bool
    condition: Condition
    baseline: Condition
    quantity: Estimand
    p: float = math.nan
    family: int = 1  # the number of comparisons that the p-value allows for

    @property
    def significant(self) -> bool:
        """Return whether the difference is statistically significant."""
        return self.p < ALPHA

    def row(self, group: str | None = None) -> dict[str, Any]:
        """Return the difference as a row of the `contrasts` table."""
        found = self.quantity.estimate
        pairs = zip(self.condition.levels, self.baseline.levels, strict=False)
        keys = [ours[0] for ours, theirs in pairs if ours != theirs]
        answers = (self.item.after if self.later else self.item.before)[self.condition]
        return {
            "key": ", ".join(keys) or "control",
            "value": self.condition.name,
            "baseline": self.baseline.name,
            "group": group,
            "measure": self.item.name,
            **point(found, "effect"),
            "p_adjusted": self.p,
            "pairs": found.runs,
            "source": SIMULATED if self.later else best_source(self.item),
            "round": answers.round,
        }


def adjusted(family: Sequence[Difference]) -> list[Difference]:
    """Return the differences with Holm's adjustment for testing them all."""
    ps = holm([each.quantity.estimate for each in family])
    return [each._replace(p=p, family=len(family)) for each, p in zip(family, ps, strict=True)]


class Differences:
    """Differences holds the tests between a survey's conditions.

    A leader is picked after the answers are seen, and any condition may be a baseline. So the
    p-values allow for every pair of conditions on a question, whichever pairs are then shown.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._tests: dict[tuple[str, bool, frozenset[Condition]], tuple[float, int]] = {}
        for same in grouped(items, lambda item: item.asked).values():
            for later in (False, True):
                family = {
                    (item.name, later, frozenset((a, b))): (means[a] - means[b]).estimate
                    for item in same
                    for means in [quantities(item, later)]
                    for a, b in combinations(means, 2)
                    if _comparable(a, b)
                }
                for key, p in zip(family, holm(list(family.values())), strict=True):
                    self._tests[key] = p, len(family)

    def between(self, item: Item, later: bool, ours: Condition, theirs: Condition) -> Difference:
        """Return one condition's mean minus another's.

        Args:
            item: The item.
            later: Whether to compare the last answers, and not those of round 0.
            ours: The condition.
            theirs: The condition whose mean is subtracted.
        """
        means = quantities(item, later)
        test = self._tests[item.name, later, frozenset((ours, theirs))]
        return Difference(item, later, ours, theirs, means[ours] - means[theirs], *test)

    def from_baseline(self, baseline: Mapping[str, str]) -> Iterator[Difference]:
        """Yield each condition's difference from the baseline, and from its own control."""
        for item in self._items:
            for later in (False, True):
                for ours, theirs in pairs_with(baseline, list(quantities(item, later))):
                    yield self.between(item, later, ours, theirs)


def _comparable(a: Condition, b: Condition) -> bool:
    """Return whether two conditions differ in their swept values or their control, but not both."""
    return a.levels == b.levels or a.control == b.control == "none"


def pairs_with(
    baseline: Mapping[str, str], conditions: Sequence[Condition]
) -> Iterator[tuple[Condition, Condition]]:
    """Yield each condition with its baseline. Of two folders, like conditions are compared."""
    by_levels = {each.levels: each for each in conditions if each.control == "none"}
    for each in conditions:
        if each.control != "none":
            yield from [(by_levels[each.levels], each)] if each.levels in by_levels else []
            continue
        levels = tuple((key, baseline.get(key, value)) for key, value in each.levels)
        if FOLDER in baseline and len(by_levels) == 2:
            levels = next(iter(by_levels))
        if levels != each.levels and levels in by_levels:
            yield each, by_levels[levels]


def baseline_of(survey: SurveyAnswers, given: Mapping[str, object]) -> dict[str, str]:
    """Return the baseline's value for each compared key: the user's, or else the first value."""
    conditions = (c for item in survey.items for c in (*item.before, *item.after))
    values = grouped((pair for each in conditions for pair in each.levels), lambda pair: pair[0])
    values = {FOLDER: values[FOLDER]} if FOLDER in values else values
    baseline = {key: same[0][1] for key, same in values.items()}
    for name, value in given.items():
        key = compared_key(name, values)
        known = dict.fromkeys(each for _, each in values[key])
        require(label(value), known, option("baseline", key), "value")
        baseline[key] = label(value)
    return baseline


def compared_key(given: str, keys: Collection[str]) -> str:
    """Return the one compared key that ends in the words that the user gave, or refuse them."""
    matches = [key for key in keys if f".{key}".endswith(f".{given}")]
    key = matches[0] if len(matches) == 1 else given
    require(key, keys, option("baseline"), "compared key")
    return key


@lru_cache(maxsize=8)  # the findings, the tables and the page all ask
def ranking(item: Item, later: bool, source: str | None = None) -> dict[Condition, float]:
    """Return the conditions from the highest mean down, each with its probability of being best.

    Args:
        item: The item.
        later: Whether to rank the last answers. After talk, no probability is given.
        source: The source of the answers in round 0. By default, the best source.
    """
    means = {c: q for c, q in quantities(item, later, source).items() if c.control == "none"}
    chances = chances_of_best([each.mean for each in means.values()]).tolist()
    everyone = sum(c.control == "none" for c in (item.after if later else item.before))
    not_told_apart = source not in (None, SIMULATED) and share_real_answers(item)
    if any(each.talked for each in means.values()) or len(means) < everyone or not_told_apart:
        chances = [math.nan] * len(means)
    ranked = zip(means, chances, strict=True)
    return dict(sorted(ranked, key=lambda pair: -means[pair[0]].mean.estimate.mean))


def estimates(survey: SurveyAnswers) -> Iterator[tuple[Item, Condition, dict[str, Any]]]:
    """Yield each row of the `estimates` table, with the item and the condition that it is for."""
    for item in survey.items:
        for later, stage in enumerate((item.before, item.after)):
            for source in dict.fromkeys(name for each in stage.values() for name in each.means):
                chances = ranking(item, bool(later), source)
                for condition, quantity in quantities(item, bool(later), source).items():
                    found = quantity.estimate
                    row = {
                        "question": item.name,
                        "condition": condition.label,
                        "source": source,
                        **point(found),
                        "n": found.runs,
                        "effective_n": math.nan if quantity.talked else quantity.mean.effective,
                        "p_best": chances.get(condition, math.nan),
                        "round": stage[condition].round,
                    }
                    yield item, condition, row


class SubgroupTest(NamedTuple):
    """A SubgroupTest is an effect within one subgroup, or a gap between two subgroups."""

    difference: Difference
    group: str
    other: str | None = None  # the subgroup whose value is subtracted, for a gap


def subgroup_tests(
    survey: SurveyAnswers, attribute: str, baseline: Mapping[str, str]
) -> list[SubgroupTest]:
    """Return the effects in each subgroup, and the gaps between subgroups, adjusted together.

    With one condition, a gap is between mean answers. With several, a gap is between effects.

    Args:
        survey: The answers.
        attribute: The stored column that defines the subgroups.
        baseline: The baseline's value for each compared key.
    """
    tests: list[SubgroupTest] = []
    for item in survey.items:
        parts = {name: item.among(members) for name, members in survey.subgroups(attribute).items()}
        # Subgroups can be set beside one another only if all of them rest on the same source.
        if best_source(item) != COMBINED or SIMULATED in map(best_source, parts.values()):
            parts = {name: _uncorrected(part) for name, part in parts.items()}
        for later in (False, True):
            conditions = list(quantities(item, later))
            means = {name: quantities(part, later) for name, part in parts.items()}
            pairs = list(pairs_with(baseline, conditions)) or [(c, c) for c in conditions[:1]]
            for ours, theirs in pairs:
                found = {
                    name: Difference(parts[name], later, ours, theirs, value)
                    for name, own in means.items()
                    if ours in own and theirs in own
                    for value in [own[ours] if ours == theirs else own[ours] - own[theirs]]
                }
                tests += [
                    SubgroupTest(each, name) for name, each in found.items() if ours != theirs
                ]
                for first, second in combinations(found, 2):
                    gap = found[second].quantity - found[first].quantity
                    tests.append(SubgroupTest(found[second]._replace(quantity=gap), second, first))
    differences = adjusted([each.difference for each in tests])
    return [each._replace(difference=d) for each, d in zip(tests, differences, strict=True)]


def _uncorrected(item: Item) -> Item:
    """Return a subgroup's item without its real answers."""
    before = {c: replace(each, real=each.real * np.nan) for c, each in item.before.items()}
    return replace(item, before=before)


def contrast_rows(
    survey: SurveyAnswers, given: Mapping[str, object], attribute: str | None
) -> list[dict[str, Any]]:
    """Return the rows of a survey's `contrasts` table.

    Args:
        survey: The answers.
        given: The baseline's value for any swept keys that the user named.
        attribute: A stored column by which the respondents are also split, or None.
    """
    baseline = baseline_of(survey, given)
    rows = [each.row() for each in Differences(survey.items).from_baseline(baseline)]
    tests = subgroup_tests(survey, attribute, baseline) if attribute else []
    for difference, group, other in tests:
        row = difference.row(f"{group} minus {other}" if other else group)
        if difference.condition == difference.baseline:
            row |= {"key": attribute, "value": group, "baseline": other, "group": None}
        rows.append(row)
    return rows
