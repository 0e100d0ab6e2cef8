"""How long disagreement takes to halve, against λ₂."""

import math

import numpy as np

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import Section, frame
from swaylab.analysis.stats.cells import column, each_run
from swaylab.analysis.stats.estimates import spearman
from swaylab.files.text import count

_BINS = 30


def applies(observed: Observed) -> bool:
    return bool(observed.judged)


def find(observed: Observed) -> Section:
    """A run that never halves is censored: it counts as later than every run that did."""
    groups = observed.judged
    section = Section("halving", "Halving time against λ₂")
    runs = [
        r for _, r in each_run(groups) if r["lambda2"] < 1 and not math.isnan(r["halving_time"])
    ]
    if not runs:
        return section
    runs.sort(key=lambda run: run["lambda2"])
    times, theory = column(runs, "halving_time"), column(runs, "halving_theory")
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
    median, rank = _median(times), spearman(times, theory)
    took = (
        "More than half of the runs never halved their spread"
        if math.isnan(median)
        else f"The spread halved in a median of {median:.1f} rounds"
    )
    sentence = (
        f"{took}; ln 2 / −ln λ₂ gives {np.median(theory):.1f}. {np.isinf(times).sum():,} of "
        f"{count(len(runs), 'run')} never halved, and count as censored."
    )
    if not math.isnan(rank):
        sentence += f" Over runs, the two have a rank correlation of {rank:.2f}."
    section.sentences.append(sentence)
    section.sentences.append(
        "λ₂ is the slowest mode, so even DeGroot agents tend to halve their first spread sooner."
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


def _median(times: np.ndarray) -> float:
    median = float(np.median(times))
    return median if math.isfinite(median) else math.nan
