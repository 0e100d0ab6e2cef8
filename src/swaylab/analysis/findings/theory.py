"""The finding on how far runs ended from the prediction of theory, or why there is none."""

import math
from collections.abc import Mapping
from typing import ClassVar, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import share, size
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import SPELLED_OUT, Section, grouped, labelled
from swaylab.analysis.stats.cells import RunGroup, having
from swaylab.analysis.stats.estimates import average, r_squared, rmse, spread
from swaylab.numerics.arrays import evenly
from swaylab.spec.registry import register


@register("theory")
class AgainstTheory(Analysis):
    """AgainstTheory compares final opinions with the expected path and with the fixed point."""

    position = 110
    measures: ClassVar = {
        "expected_mean": share("mean at the end of the expected path"),
        "expected_sd": share("spread at the end of the expected path"),
        "expected_free_mean": share("expected final mean of those who can move"),
        "path_rmse": share("distance from the expected path"),
        "fixed_mean": share("mean at the fixed point"),
        "fixed_rmse": share("distance from the fixed point"),
        "fixed_r2": size("R² against the fixed point", low=-np.inf, high=1),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the distances from the expected path and the fixed point, where these exist."""
        expected, fixed, _ = history.theory
        all_judged = history.judged.all()
        values: dict[str, SupportsFloat] = {}
        if expected is not None:
            values["expected_mean"] = average(expected)
            values["expected_sd"] = spread(expected)
            values["expected_free_mean"] = average(expected[history.free])
            values["path_rmse"] = rmse(history.final, expected)
            ordered = history.run.settings.belief.forgetting == "utterance" and not all_judged
            if ordered and history.delivery.hearing.weights is not None:
                history.notes.add("Edge weights are unequal, so the expected path is approximate.")
        if fixed is not None:
            values["fixed_mean"] = average(fixed)
            values["fixed_rmse"] = rmse(history.final, fixed)
            values["fixed_r2"] = np.nan if all_judged else r_squared(history.final, fixed)
        return values

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        groups = [c for c in observed.opinions if not c.first.judged or c.first.about_degroot]
        section = Section("theory", "Compared with theory", aside=True)
        words, measured = observed.words, having(groups, "path_rmse")
        points = []
        for cell in measured:
            settled = [run for run in cell.runs if run.sample.fixed is not None]
            averaged = math.nan
            # Agents who share an id may differ from seed to seed, and then only one run is drawn.
            alike = settled[: None if len({r.entry.phases[-1].agents for r in settled}) == 1 else 1]
            if alike and not cell.first.judged:
                final = average(np.array([run.sample.final for run in alike]), 0)
                fixed = np.array([run.sample.fixed for run in alike]).mean(axis=0)
                averaged = r_squared(final, fixed) if alike == settled else math.nan
                drawn = evenly(len(final), max(600 // len(groups), 5))
                points += [{"cell": cell.name, "fixed": fixed[a], "final": final[a]} for a in drawn]
            names = ("path_rmse", "fixed_mean", "fixed_rmse", "fixed_r2")
            section.rows.append(cell.row(*names, seed_averaged_r2=averaged))
            section.sentences.append(cell.says(_distances(cell, len(settled), averaged, words)))
        if len(groups) > SPELLED_OUT and measured:
            extremes = " to ".join(words.extremes(measured, "path_rmse"))
            section.sentences = [f"The distance from the expected path ranged from {extremes}."]
        (section.sentences if section.rows else section.not_shown).extend(_notes(groups))
        section.chart("fixed_point", points)
        return section


def _distances(cell: RunGroup, settled: int, averaged: float, words: Phrases) -> str:
    """Return sentences on one group, of whose runs `settled` have a fixed point."""
    path = words.of(cell, "path_rmse")
    text = f"agents ended {path} from the path that theory expects (root mean square error)."
    if settled:
        away, mean = words.of(cell, "fixed_rmse"), words.one("final_mean", cell["fixed_mean"].mean)
        text += f" They ended {away} from the {_limit(cell)}, whose mean is {mean}."
    if not averaged <= -1 and cell["fixed_r2"].mean > -1 and cell["final_sd"].mean > 0.05:
        text += f" The fixed point predicts opinions with an R² of {cell['fixed_r2']:.3f}"
        if settled > 1 and not math.isnan(averaged):
            text += f" in single runs, and {averaged:.3f} after averaging over seeds"
        text += "."
    return text


def _limit(cell: RunGroup) -> str:
    if cell.first.judged:
        return "DeGroot limit"
    forgets = cell.first.settings.belief.gamma < 1
    return "Friedkin–Johnsen fixed point" if forgets else "limit without forgetting"


def _notes(groups: list[RunGroup]) -> list[str]:
    """Return the reasons why theory does not apply, each with the runs that it concerns."""
    noted = [(note, cell) for cell in groups for run in cell.runs for note in run.notes]
    runs = sum(len(cell.runs) for cell in groups)
    lines = []
    for note, pairs in sorted(grouped(noted, lambda pair: pair[0]).items()):
        first = pairs[0][1]
        if len(pairs) == len(first.runs) < runs and all(cell is first for _, cell in pairs):
            lines.append(first.says(note))
        else:
            where = f"In {len(pairs):,} of {runs:,} runs" * (len(pairs) < runs)
            lines.append(labelled(where, note))
    more = len(lines) - SPELLED_OUT
    return lines[:SPELLED_OUT] + ([f"Other runs have {more:,} more remarks."] if more > 0 else [])
