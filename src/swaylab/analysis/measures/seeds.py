"""Deciding each run's condition, and which runs are paired because they share a seed or a task.

Simulated runs, runs on tasks and imported runs differ in this, and the statistics need not know
how.
"""

import math
from collections.abc import Callable, Hashable

import numpy as np

from swaylab.analysis.measures.measured import RunMeasures, without_controls
from swaylab.analysis.section import grouped
from swaylab.analysis.stats.contrasts import Levels
from swaylab.analysis.stats.estimates import Refitted
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.minds.named import rules_of
from swaylab.spec.study_spec import SEEDS_APART, condition_of
from swaylab.spec.tasks import TASK


def seeding(journal: Journal) -> Callable[[Entry], Hashable]:
    """Return a function that gives the same value to the runs of a folder that are paired."""
    draws = journal.about.design["draws"]
    tasks = len({entry.task for entry in journal.entries()}) > 1

    def seed(entry: Entry) -> Hashable:
        if entry.settings.imported:  # imported runs are never paired
            return journal.folder.resolve(), entry.run
        if tasks:  # tasks differ more than a task's seeds do, so each counts once
            return entry.task
        number = entry.seed % SEEDS_APART if draws > 1 else entry.seed
        rule = next((rule for rule in rules_of(entry.settings).values() if rule.refits), None)
        return Refitted(number, number % len(rule.refits), rule.data.runs) if rule else number

    return seed


def levels_of_run(entry: Entry) -> Levels:
    """Return a run's swept keys and control. An imported run has only a condition's name."""
    if entry.settings.imported:
        return (("condition", entry.condition),)
    return (*entry.swept.items(), ("control", entry.control))


def as_tasks(runs: list[RunMeasures]) -> list[RunMeasures]:
    """Return the runs, with several topics that have right answers pooled as tasks of one topic.

    The errors of estimates are also scaled, so that tasks in different units can be averaged.
    """
    tasks = [run for run in runs if run.row.truth is not None]
    _scale_errors([run for run in tasks if run.row.form.has_measure("final_error")])
    if len({run.row.topic for run in tasks}) > 1:
        for run in tasks:
            run.topic = TASK
            if run.settings.imported:  # there, the same people answer several tasks
                continue
            run.seed = run.row.topic
            swept = {key: value for key, value in run.entry.swept.items() if key != "topic"}
            run.levels = (*swept.items(), ("control", run.control))
            run.condition = condition_of(swept, run.control)
    return runs


def _scale_errors(runs: list[RunMeasures]) -> None:
    """Add each error in standard deviations of the task's first estimates (Becker et al. 2017)."""
    for same in grouped(runs, lambda run: (run.entry.task, run.row.topic, run.row.truth)).values():
        firsts = np.concatenate([run.sample.first for run in without_controls(same)])
        firsts = firsts[~np.isnan(firsts)]
        deviation = float(firsts.std(ddof=1)) if len(firsts) > 1 else math.nan
        for run in same:
            for values in (run.values, *run.parts.values()):
                for end in ("first", "final"):
                    error = values.get(f"{end}_error", math.nan)
                    values[f"{end}_scaled_error"] = error / deviation if deviation else math.nan
