"""How long disagreement takes to halve, against λ₂."""

import math

import numpy as np

from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.section import Section, frame
from swaylab.analysis.stats.cells import RunGroup, apart_then_together, column, each_run
from swaylab.analysis.stats.estimates import spearman
from swaylab.wording import count

_BINS = 30


def halving(cells: list[RunGroup]) -> Section:
    """A run that never halves is censored: it counts as later than every run that did."""
    section = Section("halving", "Halving time against λ₂")
    groups = [cell.where(_timed) for cell in cells]
    runs = [run for _, run in each_run(groups)]
    if not runs:
        return section
    section.sentences = apart_then_together(groups, _sentence)
    section.method = "A run whose spread never halved was counted as censored."
    runs.sort(key=lambda run: run["lambda2"])
    times = column(runs, "halving_time")
    theory = column(runs, "halving_theory")
    for rows in np.array_split(np.arange(len(runs)), min(_BINS, max(len(runs) // 3, 1))):
        section.rows.append(
            {
                "lambda2": float(column(runs, "lambda2")[rows].mean()),
                "runs": len(rows),
                "censored": int(np.isinf(times[rows]).sum()),
                "median_halving_time": _median(times[rows]),
                "theory": float(np.median(theory[rows])),
            }
        )
    section.data["halving"] = frame(
        [
            {
                "lambda2": r["lambda2"],
                "theory": r["halving_theory"],
                "censored": math.isinf(r["halving_time"]),
                "rounds": min(r["halving_time"], len(r.spreads) - 1),
            }
            for r in runs
        ]
    )
    return section


def _timed(run: RunMeasures) -> bool:
    return run["lambda2"] < 1 and not math.isnan(run["halving_time"])


def _sentence(cell: RunGroup) -> str:
    times = column(cell.runs, "halving_time")
    theory = column(cell.runs, "halving_theory")
    median = _median(times)
    rank = spearman(times, theory)
    took = (
        "at least half of the runs never halved their spread"
        if math.isnan(median)
        else f"the spread halved in a median of {median:.1f} rounds"
    )
    sentence = f"{took}; ln 2 / −ln λ₂ gives {np.median(theory):.1f}."
    never = np.isinf(times).sum()
    if never:
        sentence += f" {never:,} of {count(len(times), 'run')} never halved, and count as censored."
    if not math.isnan(rank):
        sentence += f" Over runs, the two have a rank correlation of {rank:.2f}."
    if round(median, 1) < round(np.median(theory), 1):
        sentence += " λ₂ is the slowest mode, so DeGroot agents too can halve sooner."
    return sentence


def _median(times: np.ndarray) -> float:
    median = float(np.median(times))
    return median if math.isfinite(median) else math.nan
