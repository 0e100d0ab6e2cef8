"""The finding on a hidden profile: whether a team pooled the facts that were dealt to its agents.

The design is that of Stasser and Titus (1985). As in HiddenBench (arXiv:2505.11556), the ceiling is
the first answers of the informed control, whose agents have every fact and have not yet talked.
"""

import math
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any, ClassVar, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.facts import first_tellings
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import RunMeasures, percentage
from swaylab.analysis.phrases import Claim, Phrases
from swaylab.analysis.section import Section, grouped, some
from swaylab.analysis.stats.cells import RunGroup, controls, having, paired_value, twin
from swaylab.runner.store.journal import Journal
from swaylab.spec.registry import register
from swaylab.spec.schema import Settings
from swaylab.wording import count

_ACCURACIES = ("first_accuracy", "final_accuracy")
_QUOTED = 3  # the most facts that sentences quote; the table has all


def _hidden_facts(settings: Settings) -> list[str]:
    return settings.briefing.hidden if settings.briefing else []


@register("hidden_profile")
class HiddenProfile(Analysis):
    """HiddenProfile compares a team with fully informed agents, and finds the facts it shared."""

    title = "Did the team pool its facts?"
    position = 22
    counts_committed = False
    measures: ClassVar = {
        "facts_shared": percentage("share of the hidden facts that were said", compared=True),
        "final_majority": percentage("share of runs that ended with more than half right"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        run, rounds = history.run, len(history.opinions) - 1
        if not _hidden_facts(run.settings) or run.settings.channel.simulated:
            return {}
        right = history.row.form.correct(history.last_rows[history.block][:, history.counted])
        values = {"final_majority": float(2 * right.sum() > len(right))}
        if rounds and run.control != "isolated":
            tellings = first_tellings(history.journal, run, rounds)
            values["facts_shared"] = float(np.mean([each is not None for each in tellings]))
        return values

    def applies(self, observed: StudyMeasures) -> bool:
        return any(_hidden_facts(run.settings) for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = self.section()
        if not super().applies(observed):
            section.warnings = ["No agent read any fact, because a dry run calls no model."]
            return section
        words = observed.words
        informed = controls(observed.runs, "informed")
        teams = [
            cell
            for cell in having(observed.cells, "final_majority")
            if cell.first.control == "none"
        ]
        facts = Section("hidden_facts", "Which hidden facts were said")
        lines, unsaid = [], []
        for cell in teams:
            row = _accuracies(cell, informed)
            own = list(_fact_rows(observed.journal, cell))
            section.rows.append(row)
            facts.rows += own
            about_accuracy, about_facts = _about_accuracy(row, words), _about_facts(row, own, words)
            if teams[1:]:
                lines.append(cell.says(" ".join(about_accuracy + about_facts)))
            else:
                section.answer = about_accuracy
                lines += about_accuracy + about_facts
                unsaid = [each for each in own if not each["said_in"]]
        quotations = [f"Never said in task {each['task']}: “{each['fact']}”" for each in unsaid]
        section.sentences = some(lines) + some(quotations, _QUOTED)
        section.parts = [facts] if facts.rows else []
        section.method = (
            "Each hidden fact was dealt to one agent. A fact counted as said if a message by that "
            "agent held at least two, and at least 15%, of the fact's words that were not in "
            "the question, the options or the shared facts."
        )
        return section


def _accuracies(cell: RunGroup, informed: Mapping[Any, RunMeasures]) -> dict[str, Any]:
    """Return one condition's row of the table. `informed` holds the control runs by their twin."""
    row = cell.row(*_ACCURACIES, "final_majority", "facts_shared")
    if not cell.first.one_wave:
        row["gain"] = cell.effect("final_accuracy", itemgetter("first_accuracy"))
    paired = cell.where(lambda run: twin(run) in informed)
    if paired.runs:
        control = RunGroup("", [informed[twin(run)] for run in paired.runs])
        row |= {f"informed_{name}": control[name] for name in _ACCURACIES}
        ceiling = paired_value(informed, "first_accuracy")
        row["over_informed"] = paired.effect("final_accuracy", ceiling)
    chances = [1 / len(run.row.among) if run.row.among else math.nan for run in cell.runs]
    return row | {"guessing": float(np.mean(chances))}


def _about_accuracy(row: Mapping[str, Any], words: Phrases) -> list[str]:
    """Return sentences on one condition's accuracy before and after its discussion."""

    def percent(column: str) -> str:
        return words.value("final_accuracy", row[column], False)

    result = f"With the facts dealt out, {percent('first_accuracy')} of agents were right"
    if "gain" in row:
        result += f" before the discussion and {percent('final_accuracy')} after it"
    if "over_informed" in row:
        result += f"; of agents who had every fact, {percent('informed_first_accuracy')} were right"
        result += " without any discussion"
    guessing = "" if math.isnan(row["guessing"]) else f" (guessing scores {row['guessing']:.0%})"
    sentences = [f"{result}{guessing}."]
    baselines = {"gain": "before the discussion", "over_informed": "fully informed agents"}
    for name, baseline in baselines.items():
        claim = Claim(
            f"The team ended {{way}} accurate than {baseline}, {{size}}.",
            f"Compared with {baseline}, the team's final accuracy differed by {{size}}, which is "
            "not statistically significant.",
            f"Whether the team ended more accurate than {baseline} cannot be tested: {{size}}.",
        )
        sentences += [words.claim("final_accuracy", row[name], claim)] if name in row else []
    return sentences


def _fact_rows(journal: Journal, cell: RunGroup) -> Iterator[dict[str, Any]]:
    """Yield a row for each hidden fact of each task, with the first message that said the fact."""
    talked = (run for run in cell.runs if "facts_shared" in run.values)
    for task, runs in grouped(talked, lambda run: run.entry.task).items():
        by_run = [first_tellings(journal, journal.load(run.entry), run.last_round) for run in runs]
        for fact, *tellings in zip(_hidden_facts(runs[0].settings), *by_run, strict=True):
            said = [each for each in tellings if each]
            first = min(said, default=None)
            yield {
                "condition": runs[0].condition,
                "task": task,
                "fact": fact,
                "runs": len(runs),
                "said_in": len(said),
                "first_round": first and first.round,
                "message": first and first.text,
            }


def _about_facts(row: Mapping[str, Any], facts: list[dict[str, Any]], words: Phrases) -> list[str]:
    """Return a sentence on how many hidden facts one condition's agents said, if they talked."""
    if not facts:
        return []
    said, dealt = (sum(each[column] for each in facts) for column in ("said_in", "runs"))
    share = words.value("facts_shared", row["facts_shared"])
    return [
        f"Going by their words, agents told the others {said:,} of the "
        f"{count(dealt, 'hidden fact')} that were dealt, or {share} in an average run."
    ]
