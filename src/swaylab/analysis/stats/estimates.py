"""Estimates over runs. Every interval is a 95% t interval, and needs at least two runs."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from swaylab.dynamics.arrays import Floats


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    error: float  # the standard error
    runs: int

    def __format__(self, spec: str) -> str:
        spec = re.sub(r"^(\+?)(?=[.,])", r"\1z", spec or ".2f")  # never a negative zero
        if math.isnan(self.low):
            return "unknown" if math.isnan(self.mean) else f"{self.mean:{spec}}"
        return f"{self.mean:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def within(self, low: float, high: float) -> "Estimate":
        """The interval cut to the values that are possible."""
        return self._replace(low=max(self.low, low), high=min(self.high, high))

    @property
    def p(self) -> float:
        """Two-sided, against a mean of 0."""
        if not self.error > 0:
            return math.nan if math.isnan(self.error) else float(self.mean == 0)
        return float(2 * special.stdtr(self.runs - 1, -abs(self.mean) / self.error))


def around(mean: float, error: float, runs: int) -> Estimate:
    half = float(special.stdtrit(runs - 1, 0.975)) * error if runs > 1 else math.nan
    return Estimate(mean, mean - half, mean + half, error, runs)


def estimate(values: Iterable[float | None]) -> Estimate:
    known = np.array(list(values), float)
    known = known[np.isfinite(known)]
    if len(known) < 2:
        return around(float(known[0]) if len(known) else math.nan, math.nan, len(known))
    return around(float(known.mean()), float(known.std(ddof=1)) / math.sqrt(len(known)), len(known))


def ratio(tops: Floats, bottoms: Floats) -> Estimate:
    """Σ tops / Σ bottoms, with an interval by the delta method."""
    if not bottoms.sum():
        return around(math.nan, math.nan, len(tops))
    value = float(tops.sum() / bottoms.sum())
    return around(value, estimate(tops - value * bottoms).error / abs(bottoms.mean()), len(tops))


def average(values: Floats, axis: int = -1) -> Floats:
    """The mean of what is not missing; NaN, without a warning, where everything is."""
    absent = np.isnan(values)
    if values.size and not absent.any():
        return values.mean(axis)
    with np.errstate(invalid="ignore"):
        return np.where(absent, 0, values).sum(axis) / (~absent).sum(axis)


def spread(values: Floats) -> Floats:
    """The standard deviation along the last axis."""
    return np.sqrt(average((values - average(values)[..., None]) ** 2))


def rmse(a: Floats, b: Floats) -> float:
    return float(np.sqrt(average((a - b).ravel() ** 2)))


def pearson(a: Floats, b: Floats) -> float:
    known = ~np.isnan(a + b)
    if known.sum() < 3:
        return math.nan
    a, b = a[known] - a[known].mean(), b[known] - b[known].mean()
    scale = math.sqrt((a @ a) * (b @ b))
    return float(a @ b) / scale if scale > 1e-20 else math.nan


def spearman(a: Floats, b: Floats) -> float:
    def ranks(values: Floats) -> Floats:
        _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (np.cumsum(counts) - (counts - 1) / 2)[place]

    known = ~(np.isnan(a) | np.isnan(b))
    return pearson(ranks(a[known]), ranks(b[known]))


def r_squared(observed: Floats, predicted: Floats) -> float:
    """1 − SSres / SStot."""
    total = float(spread(observed)) ** 2
    return 1 - rmse(observed, predicted) ** 2 / total if total > 1e-20 else math.nan


def p_text(p: float) -> str:
    return (
        "too few runs for a test" if math.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
    )
