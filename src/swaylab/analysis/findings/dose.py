"""The finding on how the outcome responds to a swept number, and whether it has a tipping point.

The swept number is called the dose, as in a dose-response curve.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.measured import RunMeasures, defined
from swaylab.analysis.measures.outcomes import Focus
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import (
    ALL_RUNS,
    Section,
    dotted,
    grouped,
    labelled,
    point,
    shortened,
    some,
)
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.dose import FEWEST, DoseCurve, steepest
from swaylab.analysis.stats.estimates import ALPHA, Estimate, holm
from swaylab.analysis.units import value_on
from swaylab.io.cells import number
from swaylab.spec.registry import register

_PANELS = 6
_TIPPING_POINTS = 2  # the most that the study's answer names


class DoseSeries(NamedTuple):
    """A DoseSeries holds the runs that differ only in one numeric key, by that key's value."""

    label: str
    key: str
    doses: dict[float, RunGroup]

    def curve(self, measure: str) -> DoseCurve:
        """Return a measure's value at each dose, for each seed."""

        def by_seed(cell: RunGroup) -> dict[Hashable, float]:
            known = grouped(cell.where(lambda r: math.isfinite(r[measure])).runs, lambda r: r.seed)
            return {seed: sum(r[measure] for r in same) / len(same) for seed, same in known.items()}

        return {dose: by_seed(cell) for dose, cell in self.doses.items()}


def responses(runs: Sequence[RunMeasures]) -> Iterator[DoseSeries]:
    """Yield a series for each swept numeric key, and each combination of the other keys."""
    named = {run: dict(run.levels) for run in runs}
    for key in dict.fromkeys(key for each in named.values() for key in each):
        texts = {run: levels.get(key, "") for run, levels in named.items()}
        doses = {run: dose for run, text in texts.items() if (dose := number(text)) is not None}
        if len(set(texts.values())) < 3 or len(doses) < len(texts):
            continue
        for name, same in grouped(runs, labeller(runs, [key])).items():
            cells = sorted(grouped(same, doses.__getitem__).items())
            yield DoseSeries(name, key, {dose: RunGroup("", each) for dose, each in cells})


def labeller(runs: Sequence[RunMeasures], but: Collection[str]) -> Callable[[RunMeasures], str]:
    """Return a function that labels a run by all that varies among the runs, except some keys."""
    named = [dict(run.levels) for run in runs]
    keys = dict.fromkeys(key for each in named for key in each if key not in but)
    varied = [key for key in keys if len({each.get(key) for each in named}) > 1]
    several = len({run.topic for run in runs}) > 1 and "topic" not in varied

    def label(run: RunMeasures) -> str:
        others = ", ".join(f"{key}={dict(run.levels).get(key)}" for key in varied)
        return dotted(shortened(others), run.topic * several)

    return label


def verdicts(
    curves: Sequence[DoseCurve],
    show: Callable[[float], str],
    limits: Sequence[float] = (),
    sizes: Sequence[Callable[[Estimate], str]] = (),
) -> list[str | None]:
    """Return the words for each curve's jump, or None. The jumps are one family of tests.

    Args:
        curves: The responses, by dose and seed.
        show: Gives the text for a dose.
        limits: For each curve, the largest jump that is possible. By default there is no limit.
        sizes: For each curve, a function that gives a jump's size in the user's units.
    """
    jumps = [steepest(curve) for curve in curves]
    tested = [jump for jump in jumps if jump]
    ps = iter(holm([jump.steeper for jump in tested]))
    found: list[str | None] = []
    limits = limits or [math.inf] * len(jumps)
    sizes = sizes or ["{:+.3f}".format] * len(jumps)
    for jump, limit, show_size in zip(jumps, limits, sizes, strict=True):
        if jump is None or (p := next(ps)) >= ALPHA:
            found.append(None)
            continue
        size = show_size(jump.size.within(-limit, limit))
        untested = ", in the one seed that was run" if math.isnan(p) else ""
        found.append(f"jumps by {size} between {show(jump.low)} and {show(jump.high)}{untested}")
    return found


def _uncontrolled(observed: StudyMeasures) -> list[RunMeasures]:
    return [run for run in observed.runs if run.control == "none"]


@register("dose")
class DoseResponse(Analysis):
    """DoseResponse describes how the outcome changes along a sweep, and tests for a sudden jump."""

    position = 50
    needs_topic = False

    def applies(self, observed: StudyMeasures) -> bool:
        return len({run.condition for run in _uncontrolled(observed)}) >= 3

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("dose", "How the outcome changes along the sweep")
        focus = observed.comparison.focus
        runs = [run for run in _uncontrolled(observed) if run.topic in focus]
        words = Phrases(runs)
        incidental = observed.comparison.incidental
        every = [each for each in responses(runs) if each.key not in incidental]
        measures = [_measures(each, focus) for each in every]
        curves = [
            each.curve(name) for each, names in zip(every, measures, strict=True) for name in names
        ]
        limits = [defined(name, runs).width for names in measures for name in names]
        sizes = [partial(words.signed, name) for names in measures for name in names]
        jumps = iter(verdicts(curves, "{:g}".format, limits, sizes))
        points = []
        for each, names in zip(every, measures, strict=True):
            found = {name: next(jumps) for name in names}
            known = [(dose, cell) for dose, cell in each.doses.items() if cell[names[0]].runs]
            section.rows += [
                {"series": each.label or None, "key": each.key, "value": dose}
                | {name: cell[name] for name in names}
                for dose, cell in known
            ]
            if len(known) > 1:
                section.sentences.append(labelled(each.label, _sentence(each, known, found, words)))
            if found[names[0]] and len(section.answer) < _TIPPING_POINTS:
                tipping_point = (
                    f"there is a tipping point in {words.key(each.key)}: the "
                    f"{words.measure(names[0])} {found[names[0]]}."
                )
                section.answer.append(labelled(each.label, tipping_point))
            points += [
                {
                    "panel": labelled("", words.heading(each.key)),
                    "series": each.label or ALL_RUNS,
                    "value": dose,
                }
                | {"measure": words.measure(names[0]), "unit": words.unit(names[0])}
                | point(value_on(words.scale, names[0], cell[names[0]]))
                | {"runs": cell[names[0]].runs}
                for dose, cell in known
                if math.isfinite(dose) and len(section.sentences) <= 2 * _PANELS
            ]
        # The study's answer already gives the two ends of a single sweep.
        section.aside = len(every) == 1 and not any(found.values())
        section.sentences = some(section.sentences)
        section.chart("dose", points)
        if any(len(each.doses) >= FEWEST for each in every):
            section.method = (
                "We defined a tipping point as one or two steps of a sweep that carried most of "
                "the change, were twice as steep as the neighbouring steps, and were significantly "
                "steeper by a t test with Holm's adjustment."
            )
        return section


def _measures(response: DoseSeries, focus: Focus) -> list[str]:
    """Return the measures to follow: the outcome, and the spread on a two-sided topic."""
    run = next(iter(response.doses.values())).runs[0]
    leading = "final_mean" if focus[run.topic] == "change" else focus[run.topic]
    return list(dict.fromkeys([leading, *([] if run.row.answered else ["final_sd"])]))


def _sentence(
    response: DoseSeries,
    known: list[tuple[float, RunGroup]],
    jumps: dict[str, str | None],
    words: Phrases,
) -> str:
    name = next(iter(jumps))
    (low, first), (high, last) = known[0], known[-1]
    sentence = (
        f"as {words.key(response.key)} goes from {low:g} to {high:g}, "
        f"the {words.measure(name)} goes from {words.mean(first, name)} to "
        f"{words.mean(last, name)}."
    )
    found = [f"The {words.measure(name)} {jump}." for name, jump in jumps.items() if jump]
    if sum(math.isfinite(dose) for dose, _ in known) < FEWEST:
        return sentence
    return " ".join([sentence, *(found or ["These runs show no sudden jump."])])
