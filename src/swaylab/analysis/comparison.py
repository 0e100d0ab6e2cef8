"""Which runs are set against which: conditions, variants, or a fork and its original."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from swaylab.analysis.measures.definitions import built_in_measures, defined
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.measures.outcomes import REACH, Focus, focus_of, measures_for, outcomes
from swaylab.analysis.measures.run import measure_all
from swaylab.analysis.section import grouped, joined
from swaylab.analysis.stats.contrasts import (
    Contrast,
    Levels,
    Measures,
    Outcome,
    contrasts,
    levels_of,
)
from swaylab.analysis.stats.estimates import holm
from swaylab.runner.store.journal import Journal
from swaylab.runner.store.metadata import ForkTerms

FORK = ("fork", "the fork")
ORIGINAL = ("fork", "the original")
END = ("round", "the end")
START = ("round", "the start")


@dataclass
class Comparison:
    """Outcomes, and the keys by which they are to be compared."""

    runs: Sequence[RunMeasures]
    outcomes: list[Outcome]
    baselines: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    outcome: str | None = None  # as the study names it
    incidental: Collection[str] = ()  # the keys that should not matter

    @classmethod
    def within(cls, journal: Journal, runs: list[RunMeasures], by: str = "group") -> "Comparison":
        """A fork is compared with its original, and other runs with their first condition."""
        design = journal.about.design
        found = _against_original(journal, journal.fork, runs) if journal.fork else None
        if found is None:

            def measured(without: Collection[str]) -> list[RunMeasures]:
                entries = list({run.entry.run: run.entry for run in runs}.values())
                lasts = {run.entry.run: len(run.means) - 1 for run in runs}
                return measure_all(journal, by, lasts, entries, without)

            conditions = grouped(runs, lambda run: run.condition).values()
            runs, notes = in_common(list(conditions), measured)
            found = cls(runs, list(outcomes(runs)), notes=notes)
        return replace(
            found,
            baselines=_firsts(found.outcomes),
            outcome=design.get("outcome"),
            incidental=list(design.get("robustness", ())),
        )

    @cached_property
    def focus(self) -> Focus:
        """The measure that leads, by topic."""
        return focus_of(self.runs, self.outcome, self.outcomes)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """Every effect against a baseline."""
        ps = iter(self._family[len(self._by_variant) :])
        return [c._replace(p_adjusted=next(ps)) if c.primary else c for c in self._overall]

    @cached_property
    def variants(self) -> list[tuple[Levels, Contrast]]:
        """Each primary effect in each variant."""
        tested = zip(self._by_variant, self._family, strict=False)
        return [(variant, each._replace(p_adjusted=p)) for (variant, each), p in tested]

    @cached_property
    def _family(self) -> list[float]:
        """The primary effects' p, in each variant and then over all of them, adjusted together."""
        overall = [each.effect for each in self._overall if each.primary]
        return holm([*(each.effect for _, each in self._by_variant), *overall])

    @cached_property
    def _overall(self) -> list[Contrast]:
        """Of two options, one only mirrors the other."""
        focus = self.focus
        two = {run.topic: run.row for run in self.runs if len(run.row.among) == 2}
        leading = {row.topic for topic, row in two.items() if topic in focus}
        mirrored = {
            topic
            for topic, row in two.items()
            if topic not in focus and (row.topic in leading or row.place)
        }
        rows = [each for each in self.outcomes if each.topic not in mirrored]
        return contrasts(
            rows, self.baselines, self._terms(measures_for(self.runs)), self.incidental
        )

    def _terms(self, measures: Sequence[str]) -> Measures:
        names = {*measures, *self.focus.values()}
        smooth = {name for name in names & built_in_measures().keys() if not defined(name).percent}
        return Measures(self.focus, measures, coarse=names - smooth)

    @cached_property
    def _by_variant(self) -> list[tuple[Levels, Contrast]]:
        """Where nothing else varies, the effect is the change from the start to the end."""
        keys = [key for key in self.incidental if key in self.baselines]
        baselines = {k: v for k, v in self.baselines.items() if k not in keys}
        rows = [each for each in self.outcomes if each.group is None] if keys else []
        if not baselines:
            baselines = dict([START])
            rows = [end for each in rows for end in self._both_ends(each)]
        return [
            (variant, each)
            for variant, same in grouped(rows, lambda row: _among(row.levels, keys)).items()
            for each in contrasts(same, baselines, self._terms([]))
            if each.primary
        ]

    def _both_ends(self, outcome: Outcome) -> list[Outcome]:
        name = self.focus.get(outcome.topic)
        start = defined(name, self.runs).start if name else None
        if not (name and start):
            return []
        before = {name: outcome.values.get(start, math.nan)}
        return [
            outcome._replace(levels=(START, *outcome.levels), values=before),
            outcome._replace(levels=(END, *outcome.levels)),
        ]

    def row(self, each: Contrast) -> dict[str, Any]:
        """An effect as a row of the contrasts table."""
        named = dict(zip(Contrast._fields[:6], each[:6], strict=True))
        effect = {"effect": each.effect.mean, "low": each.effect.low, "high": each.effect.high}
        test = {"p_adjusted": each.p_adjusted, "pairs": each.pairs}
        return named | effect | test | self._about[each.topic]

    @cached_property
    def _about(self) -> dict[str, dict[str, str | None]]:
        return {
            run.topic: {"topic": run.row.topic, "option": run.row.option}
            if run.row.truth is None
            else {"topic": run.topic, "option": None}
            for run in self.runs
        }


def _among(levels: Levels, keys: Collection[str]) -> Levels:
    return tuple(pair for pair in levels if pair[0] in keys)


def _firsts(rows: Sequence[Outcome]) -> dict[str, str]:
    firsts = {key: values[0] for key, values in levels_of(rows).items() if len(values) > 1}
    return firsts | ({"control": "none"} if "control" in firsts else {})


def in_common(
    sides: Sequence[list[RunMeasures]], measured: Callable[[Collection[str]], list[RunMeasures]]
) -> tuple[list[RunMeasures], list[str]]:
    """The runs, `measured` again without any group that some side lacks, and a note of that."""
    runs = [run for side in sides for run in side]
    groups = [{group for run in side for group in run.groups} for side in sides]
    shared = set.intersection(*groups) if groups else set()
    others = sorted(set().union(*groups) - shared)
    if not others or any(run.entry.settings.imported for run in runs):
        return runs, []
    if not shared:
        return runs, ["The conditions share no group, so they are compared on different agents."]
    return measured(others), [f"Effects leave out {joined(others)}, whom not every condition has."]


def _against_original(
    journal: Journal, terms: ForkTerms, runs: list[RunMeasures]
) -> Comparison | None:
    """Each run in the last round that it and its original both have, if any has one to compare."""
    stored = terms.outcomes
    ours = {run.entry.run: len(run.means) - 1 for run in runs}
    lasts = {run: stored.rounds.get(str(run), stored.round) for run in ours}
    lasts = {
        run: last
        for run, last in lasts.items()
        if last <= ours[run] and not last <= terms.round < ours[run]
    }
    if not lasts:
        return None
    notes = []
    if len(lasts) < len(ours):
        notes.append(f"{len(ours) - len(lasts):,} runs have no round to compare, and are left out.")
    runs = [run for run in runs if run.entry.run in lasts]
    earlier = sorted({last for run, last in lasts.items() if last < ours[run]})
    if earlier:
        entries = list({run.entry.run: run.entry for run in runs}.values())
        runs = measure_all(journal, "group", lasts, entries)
        notes.append(
            f"Runs are compared in round {joined(map(str, earlier), 'or')}, the original's last."
        )
    theirs = {(run, topic, group): values for run, topic, group, values in stored.rows}
    originals = []
    forks = []
    for run in runs:
        reached = terms.reached.get(str(run.entry.run), {})
        for each in outcomes([run], FORK):
            kept = theirs.get((run.entry.run, run.row.name, each.group), {})
            values = {name: value for name, value in kept.items() if value is not None}
            for name in run.cascades.keys() & reached.keys() if each.group is None else ():
                values[REACH + name] = reached[name][lasts[run.entry.run]] / run.agents
            originals.append(each._replace(levels=(ORIGINAL, *each.levels[1:]), values=values))
            forks.append(each)
    return Comparison(runs, originals + forks, notes=notes)
