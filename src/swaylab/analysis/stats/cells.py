"""Runs grouped by condition and topic, which is how most findings are reported."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from swaylab.analysis.measures.measured import (
    RunMeasures,
    defined,
    moves_in_steps,
    original_measure,
)
from swaylab.analysis.section import ALL_RUNS, dotted, frame, grouped, labelled, shortened, some
from swaylab.analysis.stats.estimates import (
    Estimate,
    around,
    as_share,
    clustered,
    paired_effect,
    proportion,
)
from swaylab.analysis.stats.poles import Poles, poles
from swaylab.numerics.arrays import Floats
from swaylab.spec.keys import label as label_of
from swaylab.wording import count


@dataclass
class RunGroup:
    """A RunGroup holds the runs of one condition and topic. `group[name]` is a measure's mean."""

    label: str  # what sets the group apart from other groups; empty if there are no others
    runs: list[RunMeasures]

    def __getitem__(self, name: str) -> Estimate:
        """Return a measure's mean and interval. Every sentence, table and chart asks here."""
        measure = defined(name, self.runs)
        original = self._original(name)
        if original != name:
            conversion = measure.conversion(defined(original, self.runs))
            return self[original].scaled(*conversion).within(measure.low, measure.high)
        if name == "final_mean" and self.poles:
            return self.poles.mean
        return self.like(name, lambda run: run.change if name == "change" else run[name])

    @property
    def first(self) -> RunMeasures:
        """Return the first run, which stands for all the runs in whatever they share."""
        return self.runs[0]

    @property
    def name(self) -> str:
        """Return what a chart calls the group."""
        return self.label or ALL_RUNS

    def _original(self, name: str) -> str:
        return original_measure(name, self.runs, [run.values for run in self.runs])

    def like(self, name: str, read: Callable[[RunMeasures], float]) -> Estimate:
        """Return the mean of a value that is of a measure's kind, such as its value in one round.

        Args:
            name: The measure, whose definition decides the kind of interval and its limits.
            read: Gives the value of one run.
        """
        measure = defined(name, self.runs)
        found = self.of(read)
        if measure.counts == "votes" and found.runs > 1:  # allow for one more vote in one run
            one_vote = 1 / (max(self.runs[0].uncommitted, 1) * found.runs)
            found = around(found.mean, max(found.error, one_vote), found.runs, found.freedom)
        if measure.counts == "runs":
            found = proportion(found.mean, found.runs)
        elif measure.percent:
            found = as_share(found)
        return found._replace(among=self.replicates).within(measure.low, measure.high)

    def course(self, series: str, name: str) -> Iterator[Estimate]:
        """Yield the mean of a series from `by_round` in each round. It is of a measure's kind."""
        for round_ in range(min(len(run.means) for run in self.runs)):
            yield self.like(
                name, {run: run.courses[series][round_] for run in self.runs}.__getitem__
            )

    def effect(self, name: str, baseline: Callable[[RunMeasures], float]) -> Estimate:
        """Return how much higher a measure is than its baseline, in the way of a paired contrast.

        Args:
            name: The measure.
            baseline: Gives the value with which one run is compared, such as that of its control.
        """
        pairs = [(run.seed, run[name], baseline(run)) for run in self.runs]
        coarse = any(map(moves_in_steps, (name, self._original(name))))
        coarse = coarse or self._has_coarse_twin(name)
        found = paired_effect(
            ((seed, value - base) for seed, value, base in pairs),
            defined(name, self.runs).width,
            [value for _, *both in pairs for value in both] if coarse else None,
        )
        return found._replace(among=self.replicates)

    def _has_coarse_twin(self, name: str) -> bool:
        """Return whether a measure that moves in steps, such as an answer, repeats this one."""
        others = self.runs[0].meanings if self.runs else ()
        return any(moves_in_steps(other) and self._original(other) == name for other in others)

    @cached_property
    def poles(self) -> Poles | None:
        """Return the ends of the scale at which the runs finished, or None if they did not."""
        return poles(self.runs)

    def of(self, read: Callable[[RunMeasures], float]) -> Estimate:
        """Return the mean of any value over the runs, with each seed counted once."""
        found = clustered((run.seed, read(run)) for run in self.runs)
        return found._replace(among=self.replicates)

    @cached_property
    def replicates(self) -> int:
        """Return the number of independent seeds or tasks."""
        return len({run.seed for run in self.runs})

    def where(self, holds: Callable[[RunMeasures], object]) -> "RunGroup":
        """Return the group of the runs that meet a condition."""
        return RunGroup(self.label, [run for run in self.runs if holds(run)])

    def how_many(self, holds: Callable[[RunMeasures], object]) -> str | None:
        """Return words such as "in 3 of 5 runs" for a condition, or None if no run meets it."""
        number = len(self.where(holds).runs)
        runs = len(self.runs)
        if number == runs:
            return {1: "in the one run", 2: "in both runs"}.get(runs, f"in all {runs:,} runs")
        return f"in {number:,} of {runs:,} runs" if number else None

    def row(self, *names: str, **more: Any) -> dict[str, Any]:
        """Return a row of a table, with the named measures and any further columns."""
        condition, topic = self.runs[0].cell
        known = {name: self[name] for name in names}
        return {"condition": condition, "topic": topic, "runs": len(self.runs), **known, **more}

    def says(self, sentence: str) -> str:
        """Return a sentence about the group, with the group's label in front."""
        return labelled(self.label, sentence)


def cells(runs: Iterable[RunMeasures]) -> list[RunGroup]:
    """Return the runs, grouped by condition and topic."""
    groups = grouped(runs, lambda run: run.cell)
    conditions, topics = ({key[side] for key in groups} for side in (0, 1))

    def label(condition: str, topic: str) -> str:
        named = groups[condition, topic][0].entry.swept.get("topic") == topic
        about = topic if len(topics) > 1 and not named else ""
        return dotted(condition_label(condition) * (len(conditions) > 1), about)

    return [RunGroup(label(*key), members) for key, members in groups.items()]


def condition_label(condition: str) -> str:
    """Return the short label of one condition among several."""
    return "control=none" if condition == "all" else shortened(condition)


def having(groups: Iterable[RunGroup], measure: str) -> list[RunGroup]:
    """Return the groups in which some run has a value of a measure."""
    return [cell for cell in groups if cell[measure].runs]


def together(groups: list[RunGroup]) -> list[RunGroup]:
    """Return one group that pools all the groups but the controls, if that is several groups."""
    groups = [cell for cell in groups if cell.first.control == "none"]
    if len(groups) < 2:
        return []
    conditions, topics = (len({cell.first.cell[side] for cell in groups}) for side in (0, 1))
    pooled = [count(n, noun) for n, noun in ((conditions, "condition"), (topics, "topic")) if n > 1]
    return [RunGroup(f"{' and '.join(pooled)} pooled", runs_in(groups))]


def apart_then_together(
    groups: list[RunGroup], word: Callable[[RunGroup], str | None]
) -> list[str]:
    """Return the sentence that `word` gives for each group, and then for all pooled."""
    worded = [(cell, sentence) for cell in groups if cell.runs and (sentence := word(cell))]
    pooled = [(cell, word(cell)) for cell in together([cell for cell, _ in worded])]
    apart = some([cell.says(sentence) for cell, sentence in worded])
    return apart + [cell.says(sentence) for cell, sentence in pooled if sentence]


def twin(run: RunMeasures, *but: str) -> tuple[Any, ...]:
    """Return what a run shares with its partner in a paired comparison, ignoring the keys `but`."""
    values = tuple((k, label_of(value)) for k, value in run.entry.values.items() if k not in but)
    return values, run.entry.seed, run.topic


def controls(runs: Iterable[RunMeasures], control: str) -> dict[tuple[Any, ...], RunMeasures]:
    """Return the runs of one control, each under its `twin`."""
    return {twin(run): run for run in runs if run.control == control}


def paired_value(partners: Mapping[Any, RunMeasures], name: str) -> Callable[[RunMeasures], float]:
    """Return a function that gives a measure in a run's partner from `controls`, or else NaN."""
    return lambda run: partners[twin(run)][name] if twin(run) in partners else np.nan


def column(runs: Iterable[RunMeasures], name: str) -> Floats:
    """Return one measure of each run."""
    return np.array([run[name] for run in runs])


def runs_in(groups: Iterable[RunGroup]) -> list[RunMeasures]:
    """Return the runs of all these groups."""
    return [run for cell in groups for run in cell.runs]


def marked(points: pl.DataFrame, runs: Mapping[str, RunMeasures]) -> pl.DataFrame:
    """Return a chart's rows, followed by a row for each intervention in each panel's run."""
    rows = [
        {
            "panel": panel,
            "mark": mark.label,
            "round": mark.first,
            "until": mark.last,
            "level": level,
        }
        for panel, run in runs.items()
        for level, mark in enumerate(run.treatment.annotations)
    ]
    return pl.concat([points, frame(rows)], how="diagonal_relaxed") if rows else points


def per_run(groups: Iterable[RunGroup], *names: str) -> pl.DataFrame:
    """Return one row for each run, for charts in which every run is visible.

    Each row also has its group's estimate of each measure NAME, in the columns `mean_NAME`,
    `mean_NAME_low` and `mean_NAME_high`. A chart draws those, and computes no interval itself.
    """
    rows = []
    for cell in groups:
        means = {k: v for name in names for k, v in cell[name].columns(f"mean_{name}").items()}
        rows += [
            {"cell": cell.name, "run": run.entry.run} | {name: run[name] for name in names} | means
            for run in cell.runs
        ]
    return frame(rows)
