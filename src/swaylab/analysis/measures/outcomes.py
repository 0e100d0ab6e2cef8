"""Deciding which runs are paired, and on which outcomes they are compared.

Simulated runs, runs on tasks and imported runs differ in this, and the statistics need not know
how.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from swaylab.analysis.measures.measured import RunMeasures, defined, without_controls
from swaylab.analysis.section import grouped
from swaylab.analysis.stats.contrasts import Levels, Outcome
from swaylab.analysis.stats.estimates import Refitted, estimate
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.minds.numeric import rules_of
from swaylab.spec.registry import ANALYSES
from swaylab.spec.study_spec import SEEDS_APART, condition_of
from swaylab.spec.tasks import TASK
from swaylab.spec.templates import Question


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


MOST_GROUPS = 24
REACH = "reach."  # the prefix of the measure of an argument's reach
OVERALL = "overall_"  # the prefix of a coder's mean answer over all rounds
# These come first, in this order. Any other measure that is compared follows them.
_LEADING = ("change", "final_mean", "final_sd", "polarisation", "vote_share")
_EXACTLY_RIGHT = 0.05  # if fewer first answers are exact, errors say more than accuracy
Focus = Mapping[str, str]  # the main measure, by topic; topics without one are left out


def outcomes(runs: Sequence[RunMeasures], *more: tuple[str, str]) -> Iterator[Outcome]:
    """Yield each run's outcomes for everyone, and for each group if there are several.

    Args:
        runs: The measured runs.
        more: Further keys, each with a value that all these runs have.
    """
    groups = {group for run in runs for group in run.parts}
    for run in runs:
        each = (*more, *run.levels)
        everyone = run.values | {"change": run.change}
        if run.agents < 2:
            everyone.pop("final_sd", None)
        if run.agreed:
            everyone.pop("cross_edges", None)
        yield Outcome(each, run.seed, run.topic, None, everyone)
        for group, values in run.parts.items() if 1 < len(groups) <= MOST_GROUPS else ():
            yield Outcome(each, run.seed, run.topic, group, values)


def measures_for(runs: Sequence[RunMeasures]) -> list[str]:
    """Return the names of the measures on which these runs are compared.

    The change in the mean is compared only if some agents joined or dropped out.
    """
    idle = set() if any(run["left"] >= 0 for run in runs) else {"change"}
    exposures = exposures_of(*(run.settings for run in runs)).values()
    selective = any(exposure.selects_by_content() for exposure in exposures)
    if not (selective and any(run.settings.exposed for run in runs)):
        idle.update(ANALYSES["echo"].measures)  # without a feed, these are only a baseline
    found = dict.fromkeys(name for run in runs for name in run.values)
    names = dict.fromkeys([*_LEADING, *found])
    return [name for name in names if name not in idle and defined(name, runs).compared]


def question_measure(name: str, question: Question) -> str:
    """Return the name of a question's measure. For choices, the first choice is used."""
    choice = f".{question.choices[0]}" if question.choices else ""
    return f"{'final' if question.private else 'overall'}_{name}{choice}"


def focus_of(runs: Sequence[RunMeasures], outcome: str | None, every: Sequence[Outcome]) -> Focus:
    """Return the main measure of each topic, by the topic's name.

    Of a topic's options, the option that leads over all sides of the comparison is chosen. The
    leader of one side would owe part of its lead to chance, and so would seem to lose on the other
    side.

    Args:
        runs: The measured runs.
        outcome: The study's `outcome`. If no run measured it, the design decides the main measure.
        every: The outcomes of all sides of the comparison.
    """
    rows = grouped(runs, lambda run: run.topic)
    focus = _named(rows, outcome) if outcome else {}
    in_world = next((run for run in runs if run.world and run.world.measures), None)
    if in_world and in_world.world and not focus:
        focus = {in_world.topic: in_world.world.measures[0]}
    if not focus:
        focus = {topic: _by_design(same) for topic, same in rows.items()}
        focus = {topic: name for topic, name in focus.items() if name.startswith(REACH)} or focus
    whole = [each for each in every if each.group is None]
    treated = [each for each in whole if dict(each.levels).get("control", "none") == "none"]
    everyone = grouped(treated or whole, lambda each: each.topic)

    def votes(topic: str) -> float:
        return estimate(each.values.get("vote_share") for each in everyone.get(topic, ())).mean

    rivals = grouped(focus, lambda topic: rows[topic][0].row.topic).values()
    leaders = [max(same, key=votes) for same in rivals]
    return {topic: focus[topic] for topic in leaders}


def _named(rows: Mapping[str, Sequence[RunMeasures]], outcome: str) -> dict[str, str]:
    asked = (run.settings.questions.get(outcome) for same in rows.values() for run in same)
    question = next(filter(None, asked), None)
    name = question_measure(outcome, question) if question else outcome
    return {
        topic: name
        for topic, same in rows.items()
        if name == "change" or estimate(run[name] for run in same).runs
    }


def _by_design(runs: Sequence[RunMeasures]) -> str:
    """Return the measure that the design of a study is about, from the runs of one row."""
    row = runs[0].row
    if row.truth is not None:
        hit = estimate(run["first_accuracy"] for run in runs).mean >= _EXACTLY_RIGHT
        imported = runs[0].settings.imported
        truths = {run.row.truth for run in runs}
        if row.option or (hit and not imported and (len(truths) > 1 or runs[0].entry.task)):
            return "final_accuracy"
        if len(truths) == 1:
            return "final_error"
        return "final_scaled_error" if imported else "final_relative_error"
    for run in runs:
        for name, measure in run.meanings.items():
            if name.startswith(REACH) and measure.compared:
                return name
    if row.option:
        return "vote_share"
    for name, question in runs[0].settings.questions.items():
        if question.opinion and question_measure(name, question) in runs[0].values:
            return question_measure(name, question)
    # The mean of everyone would count the view that an intervention gave to some as an effect.
    if any(
        0 < len(run.committed) < run.agents and not math.isnan(run["free_mean"]) for run in runs
    ):
        return "free_mean"
    return "change" if any(run["left"] >= 0 for run in runs) else "final_mean"
