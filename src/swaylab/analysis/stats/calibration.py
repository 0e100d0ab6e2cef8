"""Statistics on a model's scores: their calibration against labels, and their leak in replies.

An argument named `p` holds the model's scores, and `labels` holds the labels. Both run from 0 to 1.
"""

import math

import numpy as np
import scipy

from swaylab.analysis.section import Section, frame
from swaylab.analysis.stats.estimates import Estimate, around, pearson
from swaylab.llm.speech.correction import calibrated
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats, Ints

_BINS = 10


def fit_tau(p: Floats, labels: Floats) -> float:
    """Return the temperature τ that minimises the cross-entropy between scores and labels."""

    def loss(log_tau: float) -> float:
        q = np.clip(calibrated(p, float(np.exp(log_tau))), 1e-12, 1 - 1e-12)
        return float(
            -(scipy.special.xlogy(labels, q) + scipy.special.xlogy(1 - labels, 1 - q)).mean()
        )

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))


def reliability(p: Floats, labels: Floats) -> list[dict[str, float]]:
    """Return the mean score and the mean label in each of ten bins of scores."""
    bins = np.minimum((p * _BINS).astype(int), _BINS - 1)
    return [
        {
            "evidence": float(p[bins == b].mean()),
            "label": float(labels[bins == b].mean()),
            "texts": int((bins == b).sum()),
        }
        for b in np.unique(bins)
    ]


def calibration_error(p: Floats, labels: Floats) -> float:
    """Return the expected calibration error (ECE), in ten bins."""
    return sum(
        row["texts"] * abs(row["evidence"] - row["label"]) for row in reliability(p, labels)
    ) / len(p)


def calibrate(section: Section, raw: Floats, labels: Floats) -> float:
    """Return the temperature τ, fitted on four fifths of the labelled texts.

    Args:
        section: The finding that gains the result of testing τ on the remaining fifth.
        raw: The model's uncalibrated score for each text.
        labels: The label of each text, or NaN.
    """
    rows = np.flatnonzero(~np.isnan(raw + labels))
    test, train = np.split(
        rows[rng.permutation(rng.stream(0, "calibration"), len(rows))], [len(rows) // 5]
    )
    tau = fit_tau(raw[train], labels[train])
    stages = {"before": raw[test], "after": calibrated(raw[test], tau)}
    errors = {f"ece_{stage}": calibration_error(p, labels[test]) for stage, p in stages.items()}
    sided = rows[labels[rows] != 0.5]
    right = (
        float(np.mean(np.sign(raw[sided] - 0.5) == np.sign(labels[sided] - 0.5)))
        if len(sided)
        else np.nan
    )
    r = pearson(raw[rows], labels[rows])
    held_r = pearson(stages["after"], labels[test])
    section.details = {
        "tau": tau,
        **errors,
        "r": r,
        "held_out_r": held_r,
        "right_side": right,
        "fitted_on": len(train),
        "held_out": len(test),
    }
    section.sentences += [
        f"Over {len(rows):,} labelled texts, with nothing fitted, evidence "
        f"follows the label at r = {r:.3f}, and {right:.1%} are on the right side.",
        f"τ = {tau:.2f}, fitted on {len(train):,}. On the other {len(test):,}, ECE goes from "
        f"{errors['ece_before']:.3f} to {errors['ece_after']:.3f}, and r is {held_r:.3f}.",
    ]
    section.data["reliability"] = frame(
        [
            {"stage": stage, **row}
            for stage, p in stages.items()
            for row in reliability(p, labels[test])
        ]
    )
    return tau


def leak(stances: Ints, answered: Floats, evidence: Floats) -> Estimate:
    """Return the slope of a reply's evidence on the message answered, at a fixed stance.

    The fit is by least squares with stances as categories, and has a robust (HC1) interval.

    Args:
        stances: The stance that the author of each reply was given.
        answered: The evidence in the message that each reply answered.
        evidence: The evidence in each reply.
    """
    known = ~np.isnan(answered + evidence)
    _, stance, counts = np.unique(stances[known], return_inverse=True, return_counts=True)
    x, y = (
        v[known] - (np.bincount(stance, v[known]) / counts)[stance] for v in (answered, evidence)
    )
    freedom = len(x) - len(counts) - 1
    if freedom < 2 or x @ x < 1e-9:
        return around(math.nan, math.nan, 0)._replace(runs=len(x))
    slope = float(x @ y / (x @ x))
    error = math.sqrt(((x * (y - slope * x)) ** 2).sum() * len(x) / freedom) / float(x @ x)
    return around(slope, error, freedom + 1)._replace(runs=len(x))


def leak_sentence(found: Estimate) -> str:
    """Return a sentence that states a leak and explains its meaning."""
    if math.isnan(found.mean):
        return f"the leak cannot be estimated from {found.runs:,} replies, too few or too alike."
    return (
        f"the leak is {found:+z.3f}, over {found.runs:,} replies: at the same stance, answering a "
        "message wholly for instead of wholly against shifts a reply's evidence by that much."
    )
