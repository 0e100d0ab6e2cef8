"""The finding on how far committed agents, whose opinion is fixed, move the other agents."""

from collections.abc import Mapping
from functools import partial
from typing import ClassVar, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.findings.dose import DoseSeries, labeller, verdicts
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import Measure, share
from swaylab.analysis.section import ALL_RUNS, Section, grouped, labelled, some
from swaylab.analysis.stats.cells import RunGroup, having, runs_in
from swaylab.analysis.stats.dose import FEWEST
from swaylab.analysis.stats.estimates import average
from swaylab.spec.registry import register


@register("minority")
class Minority(Analysis):
    """Minority measures the share of committed agents, and the mean opinion of the others."""

    position = 90
    measures: ClassVar = {
        "committed_share": share("share of agents who cannot move"),
        "free_start": share("first mean opinion of the uncommitted", same_as="start_mean"),
        "free_mean": share(
            "final mean opinion of the uncommitted", start="free_start", same_as="final_mean"
        ),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the measures. The share counts confederates and agents with a final opinion."""
        present = ~np.isnan(history.final) | history.run.phases[-1].agents.confederates
        committed = np.where(present, ~history.free, np.nan)
        return {
            "committed_share": average(committed),
            "free_start": average(history.start[history.free]),
            "free_mean": average(history.final[history.free]),
        }

    def defines(self, history: History) -> Mapping[str, Measure]:
        """Return the definitions for an estimate, which has no limits."""
        if history.row.form.bounded:
            return {}
        return {
            name: self.measures[name]._replace(low=-np.inf, high=np.inf)
            for name in ("free_start", "free_mean")
        }

    def applies(self, observed: StudyMeasures) -> bool:
        sided = (run for run in observed.runs if not run.row.answered)
        return any(run["committed_share"] > 0 and run["free_mean"] >= 0 for run in sided)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("minority", "How far committed agents move the others")
        words = observed.words
        sided = (cell for cell in observed.cells if not cell.first.row.answered)
        every = _series_by_share(having(sided, "free_mean"))
        jumps = verdicts(
            [each.curve("free_mean") for each in every],
            "{:.0%}".format,
            [1] * len(every),
            [partial(words.signed, "free_mean")] * len(every),
        )
        names = ("committed_share", "free_mean", "expected_free_mean")
        for each, jump in zip(every, jumps, strict=True):
            cells = list(each.doses.values())
            section.rows += [cell.row(*names) for cell in cells]
            ends = [
                f"at {words.of(cell, 'free_mean')} when "
                f"{cell['committed_share'].mean:.0%} of agents were committed"
                for cell in (cells[0], cells[-1])[: len(cells)]
            ]
            sentence = f"the mean opinion of the other agents ended {', and '.join(ends)}."
            if jump:
                tipping_point = f"there is a tipping point: the other agents' mean opinion {jump}."
                sentence += f" {labelled('', tipping_point)}"
                section.answer = section.answer or [labelled(each.label, tipping_point)]
            elif len(cells) > 1 and all(map(_is_linear, cells)):
                sentence += " With numbers only, updates are linear, so there is no tipping point."
            elif len(cells) >= FEWEST:
                sentence += " These runs show no sudden jump."
            section.sentences.append(labelled(each.label, sentence))
        section.sentences = some(section.sentences)
        confederates = all(run["free_mean"] == run["final_mean"] for run in observed.runs)
        section.aside = confederates and not any(len(each.doses) >= FEWEST for each in every)
        if any(len(each.doses) > 1 for each in every):
            points = [
                {"series": each.label or ALL_RUNS} | {name: run[name] for name in names}
                for each in every
                for run in runs_in(each.doses.values())
            ]
            section.chart("minority", points)
        return section


def _is_linear(cell: RunGroup) -> bool:
    return all(
        run.channel.passes_numbers_unchanged()
        and len(run.entry.phases) == 1
        and run["path_rmse"] >= 0
        for run in cell.runs
    )


def _series_by_share(groups: list[RunGroup]) -> list[DoseSeries]:
    """Return the series of conditions that differ only in how many agents are committed."""
    runs = [cell.first for cell in groups]
    sizes = [key for key, _ in runs[0].levels if key.endswith(("share", "count"))]
    series, alone = labeller(runs, sizes), labeller(runs, ())
    found = []
    for label, cells in grouped(groups, lambda cell: series(cell.first)).items():
        shares = {round(cell["committed_share"].mean, 9): cell for cell in cells}
        if len(shares) == len(cells):
            found.append(DoseSeries(label, "", dict(sorted(shares.items()))))
        else:  # the key sets the size of something else
            found += [DoseSeries(alone(c.first), "", {c["committed_share"].mean: c}) for c in cells]
    return [each for each in found if max(each.doses) > 0]
