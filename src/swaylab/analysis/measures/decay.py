"""How disagreement falls over a run."""

import math

import numpy as np

from swaylab.analysis.stats.estimates import r_squared
from swaylab.numerics.arrays import Floats


def measure(spreads: Floats) -> dict[str, float]:
    """The halving time, late rate and decay of a spread by round."""
    halved = halving_time(spreads)
    values = {"halving_time": halved, "late_rate": late_rate(spreads)}
    return values | fit_to_floor(spreads)


def fit_to_floor(spreads: Floats) -> dict[str, float]:
    """Least squares for floor + height · exp(−rate · round), with neither below 0."""
    rounds = np.flatnonzero(~np.isnan(spreads))
    y = spreads[rounds]
    if len(y) < 4 or np.ptp(y) < 1e-12:
        return {}
    low = 1e-4
    high = 10.0
    for _ in range(3):  # for a given rate the rest is linear, so only the rate is searched
        rates = np.geomspace(low, high, 41)
        curves = np.exp(-rates[:, None] * (rounds - rounds[0]))
        centred = curves - curves.mean(1, keepdims=True)
        height = np.maximum(centred @ y / (centred**2).sum(1), 0)
        floor = y.mean() - height * curves.mean(1)
        height = np.where(floor < 0, curves @ y / (curves**2).sum(1), height)
        fits = np.maximum(floor, 0)[:, None] + height[:, None] * curves
        best = int(((fits - y) ** 2).sum(1).argmin())
        low = rates[max(best - 1, 0)]
        high = rates[min(best + 1, 40)]
    return {
        "floor": max(floor[best], 0),
        "decay_height": height[best],
        "decay_rate": rates[best] if height[best] else 0,
        "decay_r2": r_squared(y, fits[best]),
    }


def late_rate(spreads: Floats) -> float:
    """The factor by which the spread shrinks each round, late on. In theory it is λ₂."""
    rounds = np.flatnonzero(spreads > 1e-11)
    rounds = rounds[len(rounds) // 2 :]
    return (
        math.exp(np.polyfit(rounds, np.log(spreads[rounds]), 1)[0]) if len(rounds) > 1 else math.nan
    )


def halving_time(spreads: Floats) -> float:
    """When the spread first halves, between rounds. Infinite if it never does: that is censored."""
    rounds = np.flatnonzero(~np.isnan(spreads))
    y = spreads[rounds]
    if len(y) < 2 or y[0] < 1e-12:
        return math.nan
    for at in np.flatnonzero(y <= y[0] / 2)[:1]:
        share = math.log(2 * y[at - 1] / y[0]) / math.log(y[at - 1] / max(y[at], 1e-300))
        return float(rounds[at - 1] + share * (rounds[at] - rounds[at - 1]))
    return math.inf
