"""Deciding which runs are compared: conditions, variants, or a fork and its original."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from swaylab.analysis.measures.committed import LeftOut, committed_by_row, committed_in_some
from swaylab.analysis.measures.measured import (
    RunMeasures,
    counts_committed,
    defined,
    moves_in_steps,
    original_measure,
)
from swaylab.analysis.measures.outcomes import REACH, Focus, focus_of, measures_for, outcomes
from swaylab.analysis.measures.run import measure_all
from swaylab.analysis.section import grouped, joined, point
from swaylab.analysis.stats.contrasts import (
    HELD,
    Contrast,
    Levels,
    Measures,
    Outcome,
    PartialEffect,
    contrasts,
    levels_of,
    with_shared_tests,
)
from swaylab.analysis.stats.estimates import holm
from swaylab.analysis.units import common_scale, difference_on
from swaylab.runner.store.database import ForkTerms
from swaylab.runner.store.journal import Journal
from swaylab.sim.records import Run
from swaylab.spec.schema import Audience
from swaylab.spec.topics.forms import Scale

FORK = ("fork", HELD["fork"])
ORIGINAL = ("fork", "the original")
END = ("round", "the end")
START = ("round", "the start")
SAME_AGENTS = "Agents who are committed on one side of a comparison count as committed on both."
# A fork stores this with its original's outcomes. Forks of release 0.3 lack it.
UNCOMMITTED = "uncommitted"


@dataclass
class Comparison:
    """A Comparison holds outcomes, with the keys and baselines by which they are compared."""

    runs: Sequence[RunMeasures]
    outcomes: list[Outcome]
    baselines: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    outcome: str | None = None  # the study's `outcome` key
    incidental: Collection[str] = ()  # the keys of a robustness check
    # In a fork, the outcomes of each run's original, by the run's number and the row's name.
    forked_from: dict[tuple[int, str], Mapping[str, float]] = field(default_factory=dict)

    @classmethod
    def within(cls, journal: Journal, runs: list[RunMeasures], by: str = "group") -> "Comparison":
        """Return the comparison that one results folder calls for.

        A fork is compared with its original. Other runs are compared with their first condition.

        Args:
            journal: The results folder.
            runs: The folder's measured runs.
            by: The attribute by which the agents were measured in groups.
        """
        design = journal.about.design
        found = _against_original(journal, journal.fork, runs) if journal.fork else None
        if found is None:

            def measured(without: Collection[str], left_out: LeftOut) -> list[RunMeasures]:
                entries = list({run.entry.run: run.entry for run in runs}.values())
                lasts = {run.entry.run: run.last_round for run in runs}
                return measure_all(journal, by, lasts, entries, without, left_out)

            conditions = list(grouped(runs, lambda run: run.condition).values())
            without, notes = groups_not_shared(conditions)
            runs = measured(without, {}) if without else runs
            # Agents who are committed at random leave a fair sample, and a long sweep of their
            # number would leave too few who are free in every condition.
            chosen = any(
                act.holds_audience_still() and not _at_random(act.spec)
                for run in runs
                for act in run.treatment.acts
            )
            left_out = committed_in_some((run.cohort, run.committed) for run in runs if chosen)
            alike = measured(without, left_out) if left_out else runs
            found = cls(runs, list(outcomes(alike)), notes=notes + [SAME_AGENTS] * bool(left_out))
        return replace(
            found,
            baselines=_firsts(found.outcomes),
            outcome=design.get("outcome"),
            incidental=list(design.get("robustness", ())),
        )

    @cached_property
    def focus(self) -> Focus:
        """Return the main measure of each topic."""
        return focus_of(self.runs, self.outcome, self.outcomes)

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """Return every effect, each against its baseline."""
        ps = iter(self._family[len(self._by_variant) :])
        tested = [
            each._replace(p_adjusted=next(ps), parts=self._parts(each)) if each.primary else each
            for each in self._overall
        ]
        return with_shared_tests(tested)

    def _parts(self, effect: Contrast) -> tuple[PartialEffect, ...]:
        """Return an effect's parts. A part that is also a variant has the variant's verdict."""
        verdicts = {levels: each.holds for levels, each in self.variants if each[:6] == effect[:6]}
        return tuple(p._replace(holds=verdicts.get(p.levels, p.holds)) for p in effect.parts)

    def p_of_change(self, run: RunMeasures, measure: str) -> float | None:
        """Return the adjusted p of a measure's change from start to end in a run's condition.

        It is None unless that change is the effect whose robustness the study tests.
        """
        wanted = (_among(run.levels, self.incidental), END[0], run.topic, measure)
        for levels, each in self.variants:
            if (levels, each.key, each.topic, each.measure) == wanted:
                return each.p_adjusted
        return None

    @cached_property
    def variants(self) -> list[tuple[Levels, Contrast]]:
        """Return each primary effect in each variant of a robustness check."""
        tested = zip(self._by_variant, self._family, strict=False)
        return [(variant, each._replace(p_adjusted=p)) for (variant, each), p in tested]

    @cached_property
    def _family(self) -> list[float]:
        """Return the primary effects' p-values, by variant and then overall, adjusted together."""
        overall = [each.effect for each in self._overall if each.primary]
        return holm([*(each.effect for _, each in self._by_variant), *overall])

    @cached_property
    def _overall(self) -> list[Contrast]:
        """Return the effects over all variants. Of two options, the mirror image is left out."""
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
        """Return how to contrast these measures. Two names for one quantity are treated alike."""
        names = {*measures, *self.focus.values(), *self._originals}
        quantity = {name: self._originals.get(name, name) for name in names}
        stepping = {quantity[name] for name in names if moves_in_steps(name)}
        coarse = {name for name in names if quantity[name] in stepping}
        widths = {name: defined(name, self.runs).width for name in names}
        for run in self.runs:  # limits can differ between conditions, as with a count of rounds
            for name in widths.keys() & run.meanings.keys():
                widths[name] = max(widths[name], run.meanings[name].width)
        return Measures(self.focus, measures, coarse, widths, self._originals)

    @cached_property
    def _originals(self) -> dict[str, str]:
        """Return, for each measure, the measure that it repeats, or else its own name."""
        values = [each.values for each in self.outcomes if each.group is None]
        names = {name for each in values for name in each}
        return {name: original_measure(name, self.runs, values) for name in names}

    @cached_property
    def _by_variant(self) -> list[tuple[Levels, Contrast]]:
        """Return each variant's effects. If nothing else varies, start and end are compared."""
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

    def original(self, run: RunMeasures, measure: str) -> float:
        """Return a measure's value in the original of a forked run, or NaN if there is none."""
        return self.forked_from.get((run.entry.run, run.row.name), {}).get(measure, math.nan)

    def row(self, each: Contrast) -> dict[str, Any]:
        """Return an effect as a row of the contrasts table, in the user's own units."""
        named = dict(zip(Contrast._fields[:6], each[:6], strict=True))
        effect = point(difference_on(self.scale, each.measure, each.effect), "effect")
        test = {"p_adjusted": each.p_adjusted, "pairs": each.pairs}
        return named | effect | test | self._about[each.topic]

    @cached_property
    def scale(self) -> Scale:
        """Return the scale on which the compared opinions are shown."""
        return common_scale(run.row for run in self.runs)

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


def _at_random(audience: Audience) -> bool:
    """Return whether an audience is a random sample of all the agents."""
    return all(
        getattr(audience, key) == field.default
        for key, field in Audience.model_fields.items()
        if key not in ("share", "count")
    )


def groups_not_shared(sides: Sequence[list[RunMeasures]]) -> tuple[list[str], list[str]]:
    """Return the groups that a comparison leaves out because some side lacks them, and a note."""
    groups = [{group for run in side for group in run.groups} for side in sides]
    shared = set.intersection(*groups) if groups else set()
    others = sorted(set().union(*groups) - shared)
    if not others or any(run.settings.imported for side in sides for run in side):
        return [], []
    if not shared:
        return [], ["The conditions share no group, so they are compared on different agents."]
    return others, [f"Effects leave out {joined(others)}, whom not every condition has."]


def committed_in_fork_or_original(forks: Iterable[tuple[Run, int]]) -> LeftOut:
    """Return the agents who are committed in only one of a fork and its original.

    Args:
        forks: Each run of the fork, with the round in which it is compared.
    """
    return committed_in_some(
        row
        for run, last in forks
        if any(phase.settings.interventions for phase in run.phases)
        for side in (run, replace(run, phases=run.phases[:-1] or run.phases))
        for row in committed_by_row(side, last)
    )


def _original_values(run: RunMeasures, stored: Mapping[str, float | None]) -> dict[str, float]:
    """Return the stored outcomes of a run's original that can be compared with the run's own."""
    values = {name: value for name, value in stored.items() if value is not None}
    if UNCOMMITTED in values or not (len(run.committed) and values.get("committed_share", 1)):
        return values
    # Release 0.3 stored votes and answers with those of the committed agents among them.
    return {name: value for name, value in values.items() if counts_committed(name)}


def _against_original(
    journal: Journal, terms: ForkTerms, runs: list[RunMeasures]
) -> Comparison | None:
    """Return the comparison of a fork with its original, or None if no run allows one.

    Each run is compared in the last round that both the run and its original have.
    """
    stored = terms.outcomes
    ours = {run.entry.run: run.last_round for run in runs}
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
    entries = list({run.entry.run: run.entry for run in runs}.values())
    left_out = committed_in_fork_or_original((journal.load(e), lasts[e.run]) for e in entries)
    if earlier or left_out:
        runs = measure_all(journal, "group", lasts, entries, left_out=left_out)
    if left_out:
        notes.append(SAME_AGENTS)
    if earlier:
        notes.append(
            f"Runs are compared in round {joined(map(str, earlier), 'or')}, the original's last."
        )
    theirs = {(run, topic, group): values for run, topic, group, values in stored.rows}
    originals = []
    forks = []
    forked_from: dict[tuple[int, str], Mapping[str, float]] = {}
    for run in runs:
        reached = terms.reached.get(str(run.entry.run), {})
        for each in outcomes([run], FORK):
            kept = theirs.get((run.entry.run, run.row.name, each.group), {})
            values = _original_values(run, kept)
            for name in run.cascades.keys() & reached.keys() if each.group is None else ():
                values[REACH + name] = reached[name][lasts[run.entry.run]] / run.agents
            originals.append(each._replace(levels=(ORIGINAL, *each.levels[1:]), values=values))
            forks.append(each)
            forked_from.setdefault((run.entry.run, run.row.name), values)  # everyone comes first
    return Comparison(runs, originals + forks, notes=notes, forked_from=forked_from)
