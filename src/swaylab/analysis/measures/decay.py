"""How fast the standard deviation of opinions falls during a run.

Each function takes `spreads`, the standard deviation in each round. A round without opinions is
NaN.
"""

import math

import numpy as np

from swaylab.analysis.stats.estimates import r_squared
from swaylab.numerics.arrays import Floats


def measure_decay(spreads: Floats) -> dict[str, float]:
    """Return the halving time, the late rate and the fitted decay, by name."""
    values = {"halving_time": halving_time(spreads), "late_rate": late_rate(spreads)}
    return values | fit_to_floor(spreads)


def fit_to_floor(spreads: Floats) -> dict[str, float]:
    """Return the least-squares fit of floor + height · exp(−rate · round).

    Neither the floor nor the height can be negative. The result is empty if there are fewer than
    four rounds, or if the spread never changes.
    """
    rounds = np.flatnonzero(~np.isnan(spreads))
    y = spreads[rounds]
    if len(y) < 4 or np.ptp(y) < 1e-12:
        return {}
    low, high = 1e-4, 10.0
    for _ in range(3):  # for a given rate the rest is linear, so only the rate is searched
        rates = np.geomspace(low, high, 41)
        curves = np.exp(-rates[:, None] * (rounds - rounds[0]))
        centred = curves - curves.mean(1, keepdims=True)
        height = np.maximum(centred @ y / (centred**2).sum(1), 0)
        floor = y.mean() - height * curves.mean(1)
        height = np.where(floor < 0, curves @ y / (curves**2).sum(1), height)
        fits = np.maximum(floor, 0)[:, None] + height[:, None] * curves
        best = int(((fits - y) ** 2).sum(1).argmin())
        low, high = rates[max(best - 1, 0)], rates[min(best + 1, 40)]
    return {
        "floor": max(floor[best], 0),
        "decay_height": height[best],
        "decay_rate": rates[best] if height[best] else 0,
        "decay_r2": r_squared(y, fits[best]),
    }


def late_rate(spreads: Floats) -> float:
    """Return the factor by which the spread shrinks per round in the second half of a run.

    In DeGroot's model, this factor is λ₂, the second eigenvalue of the network.
    """
    rounds = np.flatnonzero(spreads > 1e-11)
    rounds = rounds[len(rounds) // 2 :]
    return (
        math.exp(np.polyfit(rounds, np.log(spreads[rounds]), 1)[0]) if len(rounds) > 1 else math.nan
    )


def halving_time(spreads: Floats) -> float:
    """Return the interpolated round in which the spread first halves, or infinity if never."""
    rounds = np.flatnonzero(~np.isnan(spreads))
    y = spreads[rounds]
    if len(y) < 2 or y[0] < 1e-12:
        return math.nan
    for at in np.flatnonzero(y <= y[0] / 2)[:1]:
        share = math.log(2 * y[at - 1] / y[0]) / math.log(y[at - 1] / max(y[at], 1e-300))
        return float(rounds[at - 1] + share * (rounds[at] - rounds[at - 1]))
    return math.inf
