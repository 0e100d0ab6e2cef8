"""The stay-or-step rule, by which an agent either keeps its answer x or moves by a pull δ.

    p = logistic(α + β ln(1 + |δ| / 0.02) − h [unchanged] − ξ [at an end] + ρ z)
    with probability p:  x′ = x + δ + (σ + τ |δ|) ε,   ε ~ Student's t with 4 degrees of freedom

Each agent draws z once. The draws of `advance` are part of the results format.
"""

import math
from typing import NamedTuple

import numpy as np

from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.compiling import never_small, njit
from swaylab.numerics.rng import bits, unit

SAME = 1e-9  # two answers that are this close count as equal
FINE = 0.01  # the width of a cell where the scale has no points
CUT = (-1.0, 2.0)  # the ends of an estimate's frame
_SMALL_PULL = 0.02
_ROUND_TO = 5  # points
_NODES = np.linspace(-3.5, 3.5, 21)  # of z
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


class Movement(NamedTuple):
    """A Movement holds the parameters of when an agent moves, and with how much noise."""

    sigma: float  # the noise of every step
    tau: float  # the further noise for each unit of pull
    alpha: float  # the log-odds of moving when nothing pulls
    beta: float  # how much a pull raises those odds
    h: float  # how much an unchanged last round lowers them
    rho: float  # how much agents differ in their readiness to move
    xi: float  # how much being at an end of the scale lowers the odds
    eta: float  # the chance that an answer is rounded to a multiple of five points


class Frame(NamedTuple):
    """A Frame is a log scale on which first estimates centre on 0.5, with a spread of 0.25."""

    centre: float
    width: float

    @classmethod
    def of(cls, firsts: Floats) -> "Frame":
        """Return the frame of the first estimates. If most agree, their range sets the width."""
        logs = np.log(firsts[firsts > 0])
        if not len(logs):
            return cls(0.0, 1.0)
        low, median, high = np.quantile(logs, [0.25, 0.5, 0.75])
        return cls(float(median), float(4 * (high - low) / 1.349 or np.ptp(logs) or 1))

    def placed(self, values: Floats) -> Floats:
        """Return estimates as places in the frame. An estimate that is not positive becomes NaN."""
        logs = np.log(np.where(values > 0, values, np.nan))
        return np.clip(0.5 + (logs - self.centre) / self.width, *CUT)

    def values(self, places: Floats) -> Floats:
        """Return the estimates that places in the frame stand for."""
        return np.exp(self.centre + (places - 0.5) * self.width)


@njit(inline="always")
def _student(key: np.uint64) -> float:
    """Return a draw of t with 4 degrees of freedom, by Bailey's (1994) polar method."""
    attempt = 0
    while True:
        u = 2 * unit(key, 2 + 2 * attempt) - 1
        w = u * u + (2 * unit(key, 3 + 2 * attempt) - 1) ** 2
        if w < 1:
            return u * math.sqrt(4 * (1 / math.sqrt(w) - 1) / w)
        attempt += 1


@njit(never_small, cache=True, nogil=True)
def advance(
    x: Floats,
    pull: Floats,
    unchanged: Flags,
    z: Floats,
    movement: Movement,
    points: int,
    bounded: bool,
    key: np.uint64,
) -> Floats:
    """Return each agent's next answer.

    Args:
        x: Each agent's present answer.
        pull: Each agent's δ.
        unchanged: For each agent, whether its last round left the answer unchanged.
        z: Each agent's own readiness to move, a standard normal draw.
        movement: The rule's parameters.
        points: The number of steps on the answer scale, or 0 if answers are not rounded.
        bounded: Whether answers lie from 0 to 1. Otherwise they are places in a `Frame`.
        key: The key of the random stream.
    """
    low, high = (0.0, 1.0) if bounded else CUT
    moved = x.copy()
    for agent in range(len(x)):
        own = bits(key, agent)
        size = abs(pull[agent])
        odds = movement.alpha + movement.beta * math.log(1 + size / _SMALL_PULL)
        odds += movement.rho * z[agent] - movement.h * unchanged[agent]
        if bounded and (x[agent] <= SAME or x[agent] >= 1 - SAME):
            odds -= movement.xi
        if not unit(own, 0) * (1 + math.exp(-odds)) < 1:
            continue
        answer = x[agent] + pull[agent] + (movement.sigma + movement.tau * size) * _student(own)
        answer = min(max(answer, low), high)
        if points:
            cell = _ROUND_TO if unit(own, 1) < movement.eta else 1
            answer = min(cell * np.rint(answer * points / cell) / points, high)
        moved[agent] = answer
    return moved


@njit(inline="always")
def _cell(
    answer: float, width: float, centre: float, scale: float, low: float, high: float
) -> tuple[float, float, float]:
    """Return the chance of landing in a cell, and its derivatives by the centre and the scale."""
    chance = by_centre = by_scale = 0.0
    for side in (1, -1):
        edge = answer + side * width / 2
        if edge >= high:
            chance += side
        elif edge > low:
            t = (edge - centre) / scale
            root = math.sqrt(1 + t * t / 4)
            density = 0.375 / root**5 / scale
            chance += side * (0.5 + 0.375 * t / root * (1 - (t / root) ** 2 / 12))
            by_centre -= side * density
            by_scale -= side * density * t
    return max(chance, 1e-14), by_centre, by_scale


@njit(never_small, cache=True, nogil=True)
def likelihood(
    x: Floats,
    after: Floats,
    pull: Floats,
    unchanged: Flags,
    starts: Ints,
    movement: Movement,
    points: int,
    bounded: bool,
) -> tuple[Floats, Floats]:
    """Return each agent's log-likelihood with z integrated out, and each step's derivatives.

    The derivatives have a row for each step: by δ first, and then by each field of `movement`.

    Args:
        x: The answer before each step. An agent's steps are adjacent.
        after: The answer after each step.
        pull: Each step's δ.
        unchanged: For each step, whether the round before left the answer unchanged.
        starts: Each agent's first step, followed by the number of steps.
        movement: The rule's parameters.
        points: The number of steps on the answer scale, or 0 if answers are not rounded.
        bounded: Whether answers lie from 0 to 1. Otherwise they are places in a `Frame`.
    """
    low, high = (0.0, 1.0) if bounded else CUT
    width = 1 / points if points else FINE
    nodes = len(_NODES) if movement.rho else 1
    prior = _NODE_WEIGHTS if movement.rho else np.ones(1)
    restless = np.exp(-movement.rho * _NODES[:nodes])
    logs = np.zeros(len(starts) - 1)
    slopes = np.zeros((len(x), 1 + len(movement)))
    longest = np.diff(starts).max()
    by_odds = np.empty((longest, nodes))
    by_landing = np.empty((longest, nodes))
    landings = np.empty((longest, 4))
    for agent in range(len(logs)):
        first = starts[agent]
        posterior = prior.copy()
        for row in range(first, starts[agent + 1]):
            size = abs(pull[row])
            centre = x[row] + pull[row]
            scale = movement.sigma + movement.tau * size
            f, f_centre, f_scale = _cell(after[row], width, centre, scale, low, high)
            g = g_centre = g_scale = 0.0
            if points and abs((after[row] * points + 0.5) % _ROUND_TO - 0.5) < 1e-6:
                g, g_centre, g_scale = _cell(
                    after[row], _ROUND_TO * width, centre, scale, low, high
                )
            landing = f + movement.eta * (g - f)
            at_end = bounded and (x[row] <= SAME or x[row] >= 1 - SAME)
            landings[row - first, 0] = f_centre + movement.eta * (g_centre - f_centre)
            landings[row - first, 1] = f_scale + movement.eta * (g_scale - f_scale)
            landings[row - first, 2] = g - f
            landings[row - first, 3] = at_end
            odds = movement.alpha + movement.beta * math.log(1 + size / _SMALL_PULL)
            against = math.exp(movement.h * unchanged[row] + movement.xi * at_end - odds)
            stayed = 1.0 * (abs(after[row] - x[row]) <= SAME)
            for node in range(nodes):
                p = 1 / (1 + against * restless[node])
                chance = (1 - p) * stayed + p * landing + 1e-300
                posterior[node] *= chance
                by_landing[row - first, node] = p / chance
                by_odds[row - first, node] = (landing - stayed) * (1 - p) * p / chance
            total = posterior.sum()
            logs[agent] += math.log(total)
            posterior /= total
        for row in range(first, starts[agent + 1]):
            odds = spread = landing = 0.0
            for node in range(nodes):
                odds += posterior[node] * by_odds[row - first, node]
                spread += posterior[node] * by_odds[row - first, node] * _NODES[node]
                landing += posterior[node] * by_landing[row - first, node]
            size = abs(pull[row])
            by_scale = landing * landings[row - first, 1]
            by_size = by_scale * movement.tau + odds * movement.beta / (_SMALL_PULL + size)
            slopes[row, 0] = landing * landings[row - first, 0] + np.sign(pull[row]) * by_size
            slopes[row, 1] = by_scale
            slopes[row, 2] = by_scale * size
            slopes[row, 3] = odds
            slopes[row, 4] = odds * math.log(1 + size / _SMALL_PULL)
            slopes[row, 5] = -odds * unchanged[row]
            slopes[row, 6] = spread if movement.rho else 0.0
            slopes[row, 7] = -odds * landings[row - first, 3]
            slopes[row, 8] = landing * landings[row - first, 2]
    return logs, slopes
