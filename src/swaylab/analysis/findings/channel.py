"""The finding on what language did to a study: distorted opinions, and missing messages.

A numeric agent's opinion is written as a message by one model and read back by another. This file
measures how much of the opinion survived, and whether the errors moved the study's result.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import ClassVar, SupportsFloat

import numpy as np
import polars as pl

from swaylab.analysis.findings.base import Analysis, Drift, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import RunMeasures, defined, size
from swaylab.analysis.measures.twin import REDRAWN, pool_error
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section
from swaylab.analysis.stats.cells import RunGroup, apart_then_together, runs_in
from swaylab.analysis.stats.estimates import around, pearson
from swaylab.numerics.arrays import evenly
from swaylab.runner.store.journal import Journal
from swaylab.spec.registry import register
from swaylab.spec.schema import Imported
from swaylab.wording import count, option

MOVED_BY = 0.05  # if language moves a final mean or spread by more than this, the user is warned
_POINTS = 1200  # the most messages in the scatter plot


@register("channel")
class Distortion(Analysis):
    """Distortion compares the opinion that each speaker meant with the opinion that was read."""

    position = 120
    needs_topic = False
    measures: ClassVar = {
        "utterances": size("number of utterances"),
        "r": size("correlation of the opinion meant with its evidence", low=-1, high=1),
        "self_report_r": size("correlation of beliefs with self-reports", low=-1, high=1),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the number of messages, and correlations over a sample of the messages."""
        speech = history.speech
        if history.run.settings.topicless:
            return {"utterances": history.utterances}
        return {
            "utterances": history.utterances,
            "r": pearson(speech["belief"], speech["evidence"]),
            "self_report_r": pearson(speech["belief"], speech["self_report"]),
        }

    def applies(self, observed: StudyMeasures) -> bool:
        return any(not run.channel.passes_numbers_unchanged() for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        title = "Missing messages" if observed.topicless else "Did language distort the opinions?"
        section = Section("channel", title, aside=True)
        groups = [c for c in observed.cells if not c.first.channel.passes_numbers_unchanged()]
        runs = runs_in(groups)
        believing = [c for c in groups if not c.first.judged and c.first.row.truth is None]
        believing = [] if observed.topicless else believing
        drifts = [observed.drift(cell) for cell in believing]
        for cell, drift in zip(believing, drifts, strict=True):
            section.rows.append(cell.row("r", "self_report_r", drift=drift.of_mean))
        plain = [c for c in believing if not c.first.messages.corrected or c["self_report_r"].runs]
        section.sentences += apart_then_together(plain, _fidelity)
        if any(cell["self_report_r"].runs for cell in believing):
            section.sentences.append(
                "A self-report's prompt states the agent's opinion, so this correlation mostly "
                "tests instruction following."
            )
            if observed.has_published("channel"):
                section.answer = section.sentences[-2:]
        _drift(section, believing, drifts)
        _flat(section, believing)
        _losses(section, runs)
        shortened = sum({run.entry.run: run.messages.shortened for run in runs}.values())
        section.details["shortened"] = shortened
        if shortened:
            section.warnings.append(
                f"In {count(shortened, 'prompt')} the oldest history was dropped, to fit the "
                "model's context. Lower the group's memory, or use a larger context."
            )
        _pools(section, observed.journal, believing)
        if believing:
            points = pl.concat(pl.DataFrame(run.messages.speech, nan_to_null=True) for run in runs)
            points = points.drop_nulls(["belief", "evidence"])
            section.chart("speech", points[evenly(points.height, _POINTS)])
        return section


def _fidelity(cell: RunGroup) -> str | None:
    if not cell["r"].runs:
        return None
    reports = f"self-reports correlate with agents' beliefs at r = {cell['self_report_r']}"
    read = f"the opinion read in a message correlates with the true belief at r = {cell['r']}"
    return f"{reports}, and {read}." if cell["self_report_r"].runs else f"{read}."


def _drift(section: Section, believing: list[RunGroup], drifts: list[Drift]) -> None:
    """Add how far language moved the result, as a warning if the movement is large.

    The correlation r cannot assess a corrected channel, whose speakers offset their stances.
    """
    known = [each for each in zip(drifts, believing, strict=True) if each[0].of_mean.runs]
    drifting = [each for each in known if _size(each[0]) > MOVED_BY]
    corrected = [each for each in known if each[1].first.messages.corrected]
    if not (drifting or corrected):
        return
    drift, cell = max(drifting or corrected, key=lambda each: _size(each[0]))
    runs = drift.of_mean.runs
    words = Phrases(cell.runs)
    mean, spread = (words.one("final_sd", gap) for gap in (drift.of_mean.mean, drift.of_spread))
    ended = (
        f"compared with numbers only, the final mean differs by {mean} and the final spread by "
        f"{spread} ({'the average of ' * (runs > 1)}{count(runs, 'run')})."
    )
    if not drifting:
        where = f", even in the worst case ({cell.label})" if cell.label else ""
        section.sentences.append(f"After correction, language had little effect{where}: {ended}")
        return
    where = ""
    if cell.label:
        where = f" in {len(drifting)} of {len(believing)} {_cases(believing)}, most in {cell.label}"
    warning = f"Errors in writing and reading messages are moving the result{where}: {ended}"
    if cell.first.messages.corrected:
        warning = f"Even after correction, e{warning[1:]}"
    elif cell.first.settings.channel.correction == "none":
        warning += (
            " To reduce that, run again into a new folder with "
            f"{option('set', 'channel.correction=feedback')}."
        )
    section.warnings.append(warning)


def _size(drift: Drift) -> float:
    return max(drift.of_mean.mean, drift.of_spread)


def _cases(cells: list[RunGroup]) -> str:
    """Return the plural noun for what sets the groups apart, such as "conditions" or "topics"."""
    conditions, topics = ({cell.first.cell[side] for cell in cells} for side in (0, 1))
    rows = "options" if all(cell.first.row.option for cell in cells) else "topics"
    return "conditions" if len(topics) == 1 else rows if len(conditions) == 1 else "cases"


def _flat(section: Section, believing: list[RunGroup]) -> None:
    for cell in believing:
        if not cell.first.row.place and (runs := cell.how_many(lambda run: run.messages.flat)):
            section.warnings.append(
                cell.says(
                    f"these models hardly convey an opinion {runs}. In the audit, the two most "
                    "extreme opinions were read less than 0.2 apart, so nothing could be "
                    "corrected. Use other models."
                )
            )


def _losses(section: Section, runs: list[RunMeasures]) -> None:
    # Every option's row holds the same messages, so only one row of a topic is counted.
    runs = [run for run in runs if not run.row.place or run.row.truth]
    lost = sum((run.messages.lost for run in runs), Counter[str]())
    asked = round(sum(run["utterances"] for run in runs))
    section.details |= {"utterances": asked, "missing": dict(lost)}
    if all(run.settings.imported is Imported.SCORES for run in runs):
        return  # nothing was asked here, and the import has counted its gaps
    if lost:
        causes = ", ".join(f"{number:,} {cause}" for cause, number in lost.most_common())
        warning = f"{lost.total():,} of {asked:,} messages are missing and left out: {causes}."
        worst = next((run for run in runs if run.messages.silenced), None)
        if worst:
            warning += f" In run {worst.entry.run}, {worst.messages.silenced}."
        section.warnings.append(warning)
    elif asked and section.sentences:
        section.sentences.append(f"None of {asked:,} messages is missing.")


def _pools(section: Section, journal: Journal, groups: list[RunGroup]) -> None:
    drawn = [
        c for c in groups if c.first.channel.draws_from_pool() and c.first.entry.status == "done"
    ]
    errors: dict[int, np.ndarray] = {}
    widest = None
    for cell in drawn:
        first = cell.first
        if first.entry.run not in errors:
            errors[first.entry.run] = pool_error(journal, first.entry)
        error = float(errors[first.entry.run][first.topic_number])
        over_runs = cell["final_mean"]
        # The two half-widths add in squares: the runs' is a t interval, the pool's a normal one.
        of_runs = np.nan_to_num(over_runs.high - over_runs.mean)
        half = math.hypot(of_runs, around(0, error, REDRAWN).high)
        both = over_runs._replace(low=over_runs.mean - half, high=over_runs.mean + half)
        limits = defined("final_mean", cell.runs)
        both = both.within(limits.low, limits.high)
        row = next(r for r in section.rows if (r["condition"], r["topic"]) == first.cell)
        row |= {"pool_error": error, "final_mean": over_runs, "final_mean_with_pool": both}
        widest = max(widest or (-1, both, cell), (error, both, cell), key=lambda each: each[0])
    if not widest:
        return
    error, both, cell = widest
    where = f" ({cell.label})" if cell.label else ""
    size = (
        f"The pool's size leaves a standard error of {'up to ' * (len(drawn) > 1)}{error:.3f} in "
        f"the final mean{where}, which is {both:.3f} with that error included. A larger "
        "channel.per_stance narrows this."
    )
    if math.isnan(error):
        size = "The extra uncertainty cannot be computed for your own agent type."
    section.warnings.append(
        f"All runs draw from one pool of real messages, so they are not independent "
        f"replicates. {size}"
    )
