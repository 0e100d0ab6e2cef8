"""Whether a response to a numeric key has a jump."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from swaylab.analysis.stats.estimates import Estimate, clustered, difference, estimate, settled

FEWEST = 4  # doses; fewer cannot tell a jump from a bend
_LEAST = 0.1
_STEEPER = 2
_SHARE = 0.5
_SHARE_AT_AN_END = 0.9  # of the curve's whole rise and fall

DoseCurve = Mapping[float, Mapping[Hashable, float]]  # by dose and seed


class Jump(NamedTuple):
    """A steep stretch of a curve, between two doses."""

    low: float
    high: float
    size: Estimate
    steeper: Estimate  # than the steeper of the steps beside it


def steepest(curve: DoseCurve) -> Jump | None:
    """One step, or two, that carry most of the change and are far steeper than those beside them.

    That must hold by value and by rank, or a smooth response to doses that double would count.
    """
    doses = sorted(dose for dose in curve if curve[dose] and math.isfinite(dose))
    if len(doses) < FEWEST:
        return None
    rises = np.diff([estimate(curve[dose].values()).mean for dose in doses])
    slopes = rises / np.diff(doses)
    steps = len(rises)
    for width in (1, 2):
        first = int(np.abs(np.convolve(rises, np.ones(width), "valid")).argmax())
        within = slice(first, first + width)
        size = rises[first : first + width].sum()
        beside = [step for step in (first - 1, first + width) if 0 <= step < steps]
        share = _SHARE if len(beside) == 2 else _SHARE_AT_AN_END
        if abs(size) < max(_LEAST, share * np.abs(rises).sum()):
            continue
        if width > 1 and not 1 / 3 < slopes[first] / (slopes[first + 1] or math.nan) < 3:
            continue
        if all(
            abs(by[within].mean()) >= _STEEPER * np.abs(by[beside]).max() for by in (rises, slopes)
        ):
            low = doses[first]
            high = doses[first + width]
            rival = max(beside, key=lambda step: slopes[step] * size)
            ends = doses[rival : rival + 2]
            ratio = (high - low) / (ends[1] - ends[0])
            jump = [(high, 1.0), (low, -1.0)]
            steeper = [(ends[1], -ratio), (ends[0], ratio)]
            return Jump(low, high, _sum(curve, jump), _sum(curve, jump + steeper))
    return None


def _sum(curve: DoseCurve, terms: list[tuple[float, float]]) -> Estimate:
    """Of the responses at some doses, each with a weight."""
    weights = {dose: sum(w for other, w in terms if other == dose) for dose, _ in terms}
    seeds = set.intersection(*(set(curve[dose]) for dose in weights))
    if seeds:
        ordered = [seed for seed in curve[terms[0][0]] if seed in seeds]
        return clustered(
            (s, settled(sum(w * curve[d][s] for d, w in weights.items()))) for s in ordered
        )
    parts = [
        estimate(-weight * value for value in curve[dose].values())
        for dose, weight in weights.items()
    ]
    total = estimate([0, 0])
    for part in parts:
        total = difference(total, part)
    return total
