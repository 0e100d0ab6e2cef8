"""How far runs ended from what theory expects, or why it is withheld."""

import math
from collections.abc import Mapping
from typing import ClassVar, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.definitions import share, size
from swaylab.analysis.measures.history import History
from swaylab.analysis.section import SPELLED_OUT, Section, frame, grouped, labelled
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.estimates import average, r_squared, rmse, spread
from swaylab.numerics.arrays import evenly
from swaylab.spec.registry import register


@register("theory")
class AgainstTheory(Analysis):
    """How far runs ended from what theory expects, or why it is withheld."""

    position = 110
    measures: ClassVar = {
        "expected_mean": share("mean at the end of the expected path"),
        "expected_sd": share("spread at the end of the expected path"),
        "expected_free_mean": share("expected final mean of those who can move"),
        "path_rmse": share("distance from the expected path"),
        "fixed_mean": share("mean at the fixed point"),
        "fixed_rmse": share("distance from the fixed point"),
        "fixed_r2": size("R² against the fixed point", -np.inf, 1),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Where theory gives a path, and a fixed point."""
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
        groups = [c for c in observed.opinions if not c.runs[0].judged or c.runs[0].about_degroot]
        section = Section("theory", "Against theory", aside=True)
        points = []
        for cell in (cell for cell in groups if cell["path_rmse"].runs):
            settled = [run for run in cell.runs if run.fixed is not None]
            averaged = math.nan
            # Agents who share an id may differ from seed to seed, and then only one run is drawn.
            same = len({run.entry.phases[-1].agents for run in settled}) == 1
            alike = settled if same else settled[:1]
            if alike and not cell.runs[0].judged:
                final = average(np.array([run.final for run in alike]), 0)
                fixed = np.mean([run.fixed for run in alike], 0)  # type: ignore[arg-type]
                averaged = r_squared(final, fixed) if alike == settled else math.nan
                for agent in evenly(len(final), max(600 // len(groups), 5)):
                    points.append(
                        {
                            "cell": cell.label or "all runs",
                            "fixed": fixed[agent],
                            "final": final[agent],
                        }
                    )
            row = cell.row(
                "path_rmse", "fixed_mean", "fixed_rmse", "fixed_r2", seed_averaged_r2=averaged
            )
            section.rows.append(row)
            if len(groups) > SPELLED_OUT:
                continue
            sentence = f"agents ended {cell['path_rmse']:.3f} from the expected path"
            if settled:
                sentence += f" and {cell['fixed_rmse']:.3f} from the {_limit(cell)}"
            sentence += " (RMSE)"
            sentence += f", whose mean is {cell['fixed_mean'].mean:.3f}." if settled else "."
            if not averaged <= -1 and cell["fixed_r2"].mean > -1 and cell["final_sd"].mean > 0.05:
                sentence += f" R² against the fixed point is {cell['fixed_r2']:.3f}"
                sentence += (
                    f" by run, and {averaged:.3f} on beliefs averaged over seeds."
                    if len(settled) > 1 and not math.isnan(averaged)
                    else "."
                )
            section.sentences.append(cell.says(sentence))
        if len(groups) > SPELLED_OUT and section.rows:
            worst = max(
                (c for c in groups if c["path_rmse"].runs), key=lambda cell: cell["path_rmse"].mean
            )
            best = min(
                (c for c in groups if c["path_rmse"].runs), key=lambda c: c["path_rmse"].mean
            )
            section.sentences.append(
                f"The distance from the expected path (RMSE) ranged from {best['path_rmse']:.3f} "
                f"({best.label}) to {worst['path_rmse']:.3f} ({worst.label})."
            )
        (section.sentences if section.rows else section.withheld).extend(_notes(groups))
        section.data |= {"fixed_point": frame(points)} if points else {}
        return section


def _limit(cell: RunGroup) -> str:
    if cell.runs[0].judged:
        return "DeGroot limit"
    forgets = cell.runs[0].entry.settings.belief.gamma < 1
    return "Friedkin–Johnsen fixed point" if forgets else "limit without forgetting"


def _notes(groups: list[RunGroup]) -> list[str]:
    """Each with the runs that it is about, unless it is about all."""
    noted = [(note, cell) for cell in groups for run in cell.runs for note in run.notes]
    runs = sum(len(cell.runs) for cell in groups)
    lines = []
    for note, pairs in sorted(grouped(noted, lambda pair: pair[0]).items()):
        first = pairs[0][1]
        if len(pairs) == len(first.runs) < runs and all(cell is first for _, cell in pairs):
            lines.append(first.says(note))
        else:
            lines.append(
                labelled(f"In {len(pairs):,} of {runs:,} runs" if len(pairs) < runs else "", note)
            )
    more = len(lines) - SPELLED_OUT
    return lines[:SPELLED_OUT] + ([f"Other runs have {more:,} more remarks."] if more > 0 else [])
