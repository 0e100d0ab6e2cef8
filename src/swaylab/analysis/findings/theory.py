"""How far runs ended from what theory expects, or why it is withheld."""

import math

import numpy as np

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import SPELLED_OUT, Section, frame
from swaylab.analysis.stats.cells import each_run
from swaylab.analysis.stats.estimates import average, estimate, r_squared
from swaylab.dynamics.arrays import evenly


def applies(observed: Observed) -> bool:
    return bool(observed.runs)


def find(observed: Observed) -> Section:
    groups = observed.cells
    section = Section("theory", "Against theory")
    points = []
    for cell in (cell for cell in groups if cell["path_rmse"].runs):
        settled = [run for run in cell.runs if run.fixed is not None]
        averaged = math.nan
        if len({run.agents for run in settled}) == 1 and not cell.runs[0].judged:
            final = average(np.array([run.final for run in settled]), 0)
            fixed = np.mean([run.fixed for run in settled], 0)  # type: ignore[arg-type]
            averaged = r_squared(final, fixed)
            for agent in evenly(len(final), max(600 // len(groups), 5)):
                points.append(
                    {"cell": cell.label or "all runs", "fixed": fixed[agent], "final": final[agent]}
                )
        row = cell.row(
            "path_rmse", "fixed_mean", "fixed_rmse", "fixed_r2", seed_averaged_r2=averaged
        )
        section.rows.append(row)
        if len(groups) > SPELLED_OUT:
            continue
        sentence = f"agents ended {cell['path_rmse']:.3f} from the expected path"
        if settled:
            name = "DeGroot limit" if cell.runs[0].judged else "Friedkin–Johnsen fixed point"
            sentence += f" and {cell['fixed_rmse']:.3f} from the {name}"
        sentence += " (RMSE)."
        if averaged > -1 and cell["final_sd"].mean > 0.05:
            sentence += f" R² against the fixed point is {cell['fixed_r2']:.3f}"
            sentence += (
                f" by run, and {averaged:.3f} on beliefs averaged over seeds."
                if len(settled) > 1
                else "."
            )
        section.sentences.append(cell.says(sentence))
    if len(groups) > SPELLED_OUT and section.rows:
        worst = max(
            (c for c in groups if c["path_rmse"].runs), key=lambda cell: cell["path_rmse"].mean
        )
        typical = estimate(run["path_rmse"] for _, run in each_run(groups))
        section.sentences.append(
            f"Agents ended {typical:.3f} from the expected path (RMSE), and furthest, at "
            f"{worst['path_rmse']:.3f}, in {worst.label}."
        )
    section.sentences += sorted({note for _, run in each_run(groups) for note in run.notes})[
        :SPELLED_OUT
    ]
    section.data |= {"fixed_point": frame(points)} if points else {}
    return section
