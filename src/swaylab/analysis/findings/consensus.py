"""How the disagreement of judged agents falls."""

import numpy as np
import polars as pl

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.measures import decay
from swaylab.analysis.section import Section
from swaylab.analysis.stats.cells import column, each_run
from swaylab.analysis.stats.estimates import average, estimate
from swaylab.dynamics.arrays import evenly

_CURVES = 40  # runs drawn in each panel


def applies(observed: Observed) -> bool:
    return bool(observed.judged)


def find(observed: Observed) -> Section:
    groups = observed.judged
    section = Section("consensus", "How disagreement falls")
    curves = []
    for cell in groups:
        shortest = min(len(run.spreads) for run in cell.runs)
        mean = average(np.array([run.spreads[:shortest] for run in cell.runs]), 0)
        fit, rounds = decay.fit_to_floor(mean), evenly(shortest, 81)
        measures = (
            "start_sd",
            "final_sd",
            "floor",
            "decay_rate",
            "decay_r2",
            "late_rate",
            "lambda2",
        )
        section.rows.append(cell.row(*measures, mean_curve_r2=fit.get("decay_r2")))
        lines = [("run", i, cell.runs[i].spreads) for i in evenly(len(cell.runs), _CURVES)] + [
            ("mean", 0, mean)
        ]
        if fit:
            fitted = fit["floor"] + fit["decay_height"] * np.exp(
                -fit["decay_rate"] * np.arange(shortest)
            )
            lines.append(("fit", 0, fitted))
            section.sentences.append(
                cell.says(
                    f"the standard deviation decays from {cell['start_sd'].mean:.2f} to a floor of "
                    f"{cell['floor']:z.3f}; R² is {cell['decay_r2']} by "
                    f"run, and {fit['decay_r2']:.3f} for the mean curve."
                )
            )
        curves += [
            pl.DataFrame(
                {
                    "panel": cell.label or "all runs",
                    "kind": kind,
                    "line": int(i),
                    "round": rounds,
                    "sd": line[rounds],
                }
            )
            for kind, i, line in lines
            if len(section.rows) <= 8
        ]
    del section.sentences[8:]
    runs = [run for _, run in each_run(groups)]
    exact = [run for run in runs if run.channel.faithful and run["lambda2"] < 1]
    if exact:
        section.sentences.append(
            "Late on, the spread shrinks by a factor of "
            f"{estimate(column(exact, 'late_rate')):.3f} a "
            f"round, where λ₂ is {estimate(column(exact, 'lambda2')):.3f}."
        )
    section.data["decay"] = pl.concat(curves).fill_nan(None)
    return section
