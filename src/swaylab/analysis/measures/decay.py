"""How fast opinions converge in a run, and what DeGroot's model predicts.

An argument named `spreads` holds the standard deviation in each round. A round without opinions is
NaN.
"""

import math

import numpy as np

from swaylab.analysis.stats.estimates import average, r_squared, rmse
from swaylab.numerics import markov
from swaylab.numerics.arrays import Floats
from swaylab.sim.records import Run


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


def against_degroot(run: Run, start: Floats, final: Floats, notes: set[str]) -> dict[str, float]:
    """Return the measures that compare a run with DeGroot's model, by name.

    Equal self-weights do not move DeGroot's limit, so unknown self-weights are taken to be equal.

    Args:
        run: The run, which gives the network and the self-weights.
        start: Each agent's first opinion.
        final: Each agent's final opinion.
        notes: A set that gains a sentence if the network cannot reach a consensus.
    """
    network = run.phases[0].network
    agents = run.phases[0].agents
    own = agents.trait("self_weight")[0]
    trust = network.trust(np.nan_to_num(own, nan=0.5))
    if np.isnan(start).any():
        start = np.where(np.isnan(start), average(start), start)
    limit = markov.fixed_point(trust, np.ones(len(start)), start)
    known = ~np.isnan(final + start)
    counted = known if known.any() else ~agents.confederates  # the agents in the final mean

    def same_class(*edges: float) -> float:
        same = np.digitize(final.round(9), edges) == np.digitize(limit.round(9), edges)
        return float(average(np.where(known, same, np.nan)))

    values = {"degroot_mean": float(limit[counted].mean()), "degroot_rmse": rmse(final, limit)}
    values |= {"three_classes": same_class(1 / 3, 2 / 3), "two_classes": same_class(0.5)}
    if markov.oscillates(trust):
        values = {}
    values["density"] = float(network.degree.mean()) / max(network.size - 1, 1)
    obstacle = markov.obstacle(trust)
    if obstacle and run.control != "isolated":
        notes.add(obstacle)
    if not np.isnan(own).any():
        values["lambda2"] = markov.second_eigenvalue(trust)
        values["halving_theory"] = markov.rounds_to_shrink(values["lambda2"], 0.5)
    return values
