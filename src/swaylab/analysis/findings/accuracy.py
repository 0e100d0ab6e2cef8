"""The finding on how often agents were right, where a question has a right answer.

Most of a debate's gain over a single agent usually comes from voting. So the baseline is a majority
vote on the agents' first answers, which they gave before hearing each other.
"""

import math
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.findings.outcome import trajectories
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import Measure, percentage, size
from swaylab.analysis.phrases import Claim, Phrases
from swaylab.analysis.section import Section, labelled, point, some
from swaylab.analysis.stats.cells import RunGroup, column, controls, having, paired_value, runs_in
from swaylab.analysis.stats.estimates import Estimate, average, paired_effect
from swaylab.numerics.arrays import Flags, Floats
from swaylab.runner.store.journal import Journal
from swaylab.spec.registry import register
from swaylab.wording import count

_ENDS = ("first", "final")
_ERRORS = {
    "error": "error of the crowd's mean",
    "median_error": "error of the crowd's median",
    "individual_error": "error of an individual",
    "relative_error": "relative error of the crowd's mean",
    "scaled_error": "error of the crowd's mean (in standard deviations of the first estimates)",
}
_PANELS = 8


class _Graded(NamedTuple):
    """_Graded holds answers with the shape (rows, counted agents). An unreadable answer is NaN."""

    first: Floats
    final: Floats


def graded_answers(
    opinions: Floats, last: Floats, spoke: Flags | None, counted: Flags, judged: Flags
) -> _Graded:
    """Return the answers of the agents who were asked, or else of those who have both answers.

    Args:
        opinions: The opinions on one topic, with the shape (rounds, rows, agents).
        last: The final opinions, with the shape (rows, agents).
        spoke: Whether a model was asked for each agent's view in each round, if any ever was.
        counted: Whether each agent counts in the outcomes.
        judged: Whether each agent is an LLM agent.
    """
    if spoke is None or not spoke.any():
        both = counted & ~np.isnan(opinions[0, 0] + opinions[-1, 0])
        return _Graded(opinions[0][:, both], opinions[-1][:, both])
    asked = np.flatnonzero(counted & (spoke.any(axis=0) | ~judged))
    firsts = np.where(judged, spoke.argmax(axis=0), 0)[asked]
    return _Graded(opinions[firsts, :, asked].T, last[:, asked])


def _answers(history: History) -> _Graded:
    last = history.last_rows[history.block]
    return graded_answers(history.whole_topic, last, history.spoke, history.counted, history.judged)


@register("accuracy")
class Accuracy(Analysis):
    """Accuracy grades each agent's first and final answers, and the majority vote on each."""

    position = 25
    counts_committed = False
    measures: ClassVar = {
        "first_accuracy": percentage("accuracy of the first answers"),
        "final_accuracy": percentage("final accuracy", compared=True, start="first_accuracy"),
        "first_vote": percentage("accuracy of the first answers' vote"),
        "final_vote": Measure(
            "final vote's accuracy",
            0,
            1,
            start="first_vote",
            percent=True,
            same_as="final_accuracy",
        ),
        "to_right": percentage("share of agents who turned from wrong to right"),
        "to_wrong": percentage("share of agents who turned from right to wrong"),
        "unreadable": size("number of first and final answers that are missing"),
        **{f"first_{name}": size(f"first {words}") for name, words in _ERRORS.items()},
        **{
            f"final_{name}": Measure(
                f"final {words}", 0, compared=name == "individual_error", start=f"first_{name}"
            )
            for name, words in _ERRORS.items()
        },
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        if history.row.truth is None:
            return {}
        form = history.row.form
        answers = _answers(history)
        if not answers.first.size:
            return {}
        first, final = (form.correct(each) for each in answers)
        values: dict[str, SupportsFloat] = {
            "first_accuracy": first.mean(),
            "final_accuracy": final.mean(),
            "first_vote": form.majority_correct(answers.first),
            "final_vote": form.majority_correct(answers.final),
            "to_right": np.maximum(final - first, 0).mean(),
            "to_wrong": np.maximum(first - final, 0).mean(),
            "unreadable": sum(np.isnan(each[0]).sum() for each in answers),
        }
        for end, each in zip(_ENDS, answers, strict=True):
            values |= {f"{end}_{k}": v for k, v in form.errors(each).items()}
        return values

    of_part = measure

    def by_round(self, history: History) -> Mapping[str, Floats]:
        """Return the accuracy in each round, among the agents who have been asked so far."""
        if history.row.truth is None:
            return {}
        form = history.row.form
        asked = history.counted & ~np.isnan(history.whole_topic[:, 0])
        if history.spoke is not None:
            asked |= history.counted & np.logical_or.accumulate(history.spoke)
        rounds = [each[:, whom] for each, whom in zip(history.whole_topic, asked, strict=True)]
        found = {
            "accuracy": [float(average(form.correct(each))) for each in rounds],
            "vote": [form.majority_correct(each) if each.size else math.nan for each in rounds],
        }
        return {name: np.array(values) for name, values in found.items()}

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("accuracy", "Right and wrong")
        words = observed.words
        groups = having(observed.cells, "final_accuracy")
        leading = observed.comparison.focus.get(groups[0].first.topic, "")
        if "error" in leading and groups[0].first.row.form.has_measure("final_error"):
            names = [f"{end}_{name}" for name in _ERRORS for end in _ENDS]
            section.rows = [cell.row(*names) for cell in groups]
            section.sentences = [cell.says(_crowd_errors(cell, leading, words)) for cell in groups]
            section.data["estimates"] = trajectories(groups)
            section.method = (
                "The crowd's error was the distance of the mean or the median estimate from the "
                "true value. Unreadable estimates were left out."
            )
        else:
            _describe(section, groups, observed.journal, words)
            section.method = (
                "A majority vote chose the most frequent answer. A tied vote was scored as the "
                "share of the tied answers that were right, and an unreadable answer was scored "
                "as wrong."
            )
        section.sentences = some(section.sentences)
        missing = int(np.nansum(column(runs_in(groups), "unreadable")))
        if missing:
            counted = "are left out" if "error" in leading else "count as wrong"
            section.warnings.append(
                f"{missing:,} first or final answers are unreadable, and {counted}."
            )
        return section


def _gain(cell: RunGroup) -> Estimate:
    """Return how much more often the final vote was right than the first vote.

    A vote is right or wrong, so the difference moves in steps of 1 even if no run showed a step.
    """
    differences = ((run.seed, run["final_vote"] - run["first_vote"]) for run in cell.runs)
    return paired_effect(differences, 1, (0, 1))._replace(among=cell.replicates)


def has_vote_baseline(cell: RunGroup, measure: str) -> bool:
    """Return whether a study's answer should compare its final vote with its first vote."""
    first = cell.first
    return measure in ("final_accuracy", "final_vote") and first.agents > 1 and not first.one_wave


def final_and_first_vote(cell: RunGroup, words: Phrases) -> str:
    """Return a clause on how often the final majority vote and the first one were right."""
    first, final = (words.mean(cell, name) for name in ("first_vote", "final_vote"))
    return (
        f"the final majority vote was right in {final} of cases, compared with {first} for a vote "
        "on the first answers"
    )


def gain_over_first_vote(cell: RunGroup, words: Phrases) -> str:
    """Return a sentence on the difference between the two votes, with its interval."""
    claim = Claim(
        "The final vote was {way} accurate than the first, {size}.",
        "From the first vote to the final vote, accuracy changed by {size}, and the 95% interval "
        "includes zero.",
        "From the first vote to the final vote, accuracy changed by {size}.",
    )
    return words.claim("final_vote", _gain(cell), claim)


def _describe(section: Section, groups: list[RunGroup], journal: Journal, words: Phrases) -> None:
    tokens = _tokens(journal)
    alone = controls(runs_in(groups), "isolated")
    conditions = sum(cell.first.control == "none" for cell in groups)
    points = []
    for cell in groups:
        names = (f"{end}_{name}" for name in ("accuracy", "vote") for end in _ENDS)
        row = cell.row(*names, "to_right", "to_wrong", over_first_vote=_gain(cell))
        flips = (words.mean(cell, name) for name in ("to_right", "to_wrong"))
        line = "{} of agents turned from wrong to right, and {} from right to wrong.".format(*flips)
        if conditions > 1:  # with one condition, the study's answer has already said this
            line += f" {labelled('', final_and_first_vote(cell, words))}."
            line += f" {gain_over_first_vote(cell, words)}"
        if alone and cell.first.control == "none":
            gain = cell.effect("final_vote", paired_value(alone, "final_vote"))
            row["over_thinking_alone"] = gain
            difference = words.signed("final_vote", gain)
            line += f" Compared with thinking alone, the vote's accuracy differs by {difference}."
        costs = _per_right_answer(cell, tokens)
        if costs:
            row["tokens_per_right_first_vote"], row["tokens_per_right_vote"] = costs
            line += (
                f" Each right answer cost {costs[1]:,.0f} tokens with discussion, and "
                f"{costs[0]:,.0f} without."
            )
        section.rows.append(row)
        if cell.first.one_wave:  # nothing can have changed
            line = f"the vote's accuracy was {words.of(cell, 'final_vote')}."
        section.sentences.append(cell.says(line))
        by_round = _by_round(cell)
        section.details.setdefault("by_round", []).extend(by_round)
        points += by_round if len(section.rows) <= _PANELS else []
    section.chart("accuracy", points)


def _by_round(cell: RunGroup) -> list[dict[str, Any]]:
    return [
        {"panel": cell.name, "series": label, "round": round_} | point(found, "accuracy")
        for name, label in (("accuracy", "an agent"), ("vote", "the vote"))
        for round_, found in enumerate(cell.course(name, f"final_{name}"))
    ]


def _tokens(journal: Journal) -> dict[int, tuple[float, float]]:
    """Return each run's generator tokens in the first round and in all rounds, by run number."""
    rows = journal.query(
        """SELECT uses.run, total((input_tokens + output_tokens) * (round = 0)),
        total(input_tokens + output_tokens) FROM uses JOIN calls USING (id)
        WHERE uses.run IS NOT NULL AND role = 'generator' AND finish IS NOT NULL
        GROUP BY uses.run"""
    )
    return {run: (first, whole) for run, first, whole in rows}


def _per_right_answer(cell: RunGroup, tokens: Mapping[int, tuple[float, float]]) -> list[float]:
    """Return the tokens for each right first vote and final vote, or [] if that is unknown."""
    spent = np.sum([tokens.get(n, (0, 0)) for n in {run.entry.run for run in cell.runs}], axis=0)
    right = np.array([np.nansum([run[f"{end}_vote"] for run in cell.runs]) for end in _ENDS])
    return (spent / right).tolist() if spent.all() and right.all() else []


def _crowd_errors(cell: RunGroup, leading: str, words: Phrases) -> str:
    """Return a sentence on the crowd's errors. Only scaled errors are averaged over questions."""
    names = list(_ERRORS)[:3] if leading == "final_error" else [leading.removeprefix("final_")]
    parts = []
    for name in names:
        first, final = (words.mean(cell, f"{end}_{name}") for end in _ENDS)
        change = cell.effect(f"final_{name}", itemgetter(f"first_{name}"))
        size = words.signed(f"final_{name}", change)
        what = _ERRORS[name].partition(" (")[0]
        parts.append(f"the {what} went from {first} to {final} ({size})")
    if len(names) == 1:
        closer = cell.of(lambda run: run["final_individual_error"] < run["first_individual_error"])
        cases = count(len(cell.runs), "case")
        parts.append(f"individuals came closer in {closer.mean:.0%} of {cases}")
    return f"{'; '.join(parts)}."
