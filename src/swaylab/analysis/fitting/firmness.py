"""Telling from their own paths which agents are committed, and which are firmer than others.

Opinions drift towards firm agents. A model in which all agents are alike would mistake that drift
for an attractor, and would take the firm agents' stillness for everyone's stubbornness.
"""

import numpy as np

from swaylab.analysis.fitting.panel import Panel
from swaylab.analysis.fitting.solver import OpinionModel, Solution
from swaylab.analysis.stats.estimates import average, estimate
from swaylab.numerics.arrays import Flags, Floats

_SUSCEPTIBILITIES = np.array([0, 0.03, 0.1, 0.25, 0.6])
_FEWEST_ANSWERS = 5  # from which an agent whose answers are noisy can be called committed
_COARSE = range(1, 8)  # on a scale of so few steps, free agents often keep one answer throughout
_BY_CHANCE = 0.001  # repeating one answer throughout must be less likely than this
# The log-likelihood by which "never moved" must beat the model, in each pass. The first model is
# fitted to the committed agents too and so expects little movement, which is why it asks for less.
_EVIDENCE = (0.5, 2.0, 3.0, 3.0)
_QUIET = 1.5  # an agent who varies less than this multiple of the noise shows no drift either
_YIELDED = 4  # the t statistic from which seemingly still agents are known to have moved
_TRENDING = 0.8  # von Neumann's ratio is about 2 for noise, and far less for a slow drift


def committed(panel: Panel) -> Flags:
    """Return the agents who kept one opinion, apart from noise, where others would have moved."""
    listening = panel.modelled & (panel.degrees[:-1] > 0).any(axis=0)
    steps = np.isfinite(panel.changes).sum(axis=0)
    never_changed = (steps > 1) & ~(np.abs(panel.changes) > 0).any(axis=0)
    certain = never_changed & listening & panel.continuous & (panel.repeats**steps < _BY_CHANCE)
    answers = np.isfinite(panel.opinions).sum(axis=0)
    means = np.nansum(panel.opinions, axis=0) / np.maximum(answers, 1)
    if_still = np.nansum((panel.opinions - means) ** 2, axis=0)
    level = np.nansum(panel.changes**2, axis=0) >= _TRENDING * if_still
    level |= if_still <= _QUIET * answers * np.nan_to_num(panel.later_noise)
    possible = listening & level & (answers >= _FEWEST_ANSWERS)
    possible &= not _is_coarse(panel.opinions)
    found = certain
    for needed in _EVIDENCE:
        rest = panel.focused(~found)
        if len(rest.units) < 2 or not possible.any():
            break
        # Neither model may explain the stillness: the agent may be at an attractor, or have nothing
        # to move towards.
        fits = [Solution.of(OpinionModel(uses, noisy=True), rest) for uses in ("ac", "acd")]
        if_moving = np.min([_errors_under(each, panel) for each in fits], axis=0)
        independent = answers * _independence(fits[-1].errors(fits[-1].p))
        evidence = independent / 2 * np.log((if_moving + 1e-4) / (if_still + 1e-4))
        found = certain | (possible & (evidence > needed))
    if _have_yielded(panel, found & ~certain, means):
        found = certain
    return found if len(panel.focused(~found).units) > 1 else np.zeros_like(found)


def _have_yielded(panel: Panel, agents: Flags, means: Floats) -> bool:
    """Return whether some agents, taken together, moved a little towards what they heard."""
    towards = np.sign(panel.heard(0, panel.earliest[:, None])[:, 0] - means)
    moved = estimate((towards * (means - panel.earliest))[agents])
    return moved.mean > _YIELDED * moved.error


def _is_coarse(opinions: Floats) -> bool:
    """Return whether most answers between the ends lie near the points of a coarse scale."""
    inner = opinions[np.abs(opinions - 0.5) < 0.45]
    misses = (np.abs(inner - np.rint(inner * steps) / steps) for steps in _COARSE)
    return bool(max((each < 0.0125).sum() for each in misses) > 0.6 * len(inner))


def _independence(errors: Floats) -> float:
    """Return how much of an independent answer each answer is worth, as errors may persist.

    An agent whose chance moves add up can stay level for a while without being committed.
    """
    own = errors - average(errors, 0)
    persistence = np.nansum(own[1:] * own[:-1]) / (np.nansum(own**2) + 1e-12) + 1 / len(own)
    return float(np.clip((1 - persistence) / (1 + persistence), 0.2, 1))


def _errors_under(fitted: Solution, panel: Panel) -> Floats:
    """Return each agent's own squared error under a model that was fitted to some of the agents."""
    (a, *_), c, d, _, u = fitted.model.terms(fitted.p)
    return _own_errors(panel, np.array([a]), c, d, u[panel.topic, None])[:, 0]


def susceptibilities(panel: Panel) -> Floats:
    """Return, of a few weights on the opinions heard, the weight that best fits each agent."""
    return _SUSCEPTIBILITIES[np.argmin(_own_errors(panel, _SUSCEPTIBILITIES), axis=1)]


def _own_errors(
    panel: Panel, a: Floats, c: Floats | float = 0, d: Floats | float = 0, u: Floats | float = 0
) -> Floats:
    """Return the squared error of each agent's own path, as (agents, values of `a`).

    The agent hears the recorded opinions, and starts from whichever opinion fits its path best.
    """
    latest = panel.earliest
    shape = (len(latest), len(a))
    # The forecast is start · kept + gathered, so its error is a quadratic in the start.
    kept = np.ones(shape)
    gathered = np.zeros(shape)
    sums = np.zeros((3, *shape))
    for round_, seen in enumerate(panel.opinions):
        known = ~np.isnan(seen)
        rest = np.nan_to_num(seen[:, None] - gathered)
        sums += [rest**2, rest * kept, known[:, None] * kept**2]
        latest = np.where(known, seen, latest)
        if round_ < len(panel.trusts):
            weight = a * (panel.degrees[round_, :, None] > 0)
            own = 1 - weight - c - d
            kept = own * kept + c
            gathered = own * gathered + weight * panel.heard(round_, latest[:, None]) + u
    ends = np.nanmin(panel.opinions), np.nanmax(panel.opinions)
    start = np.clip(sums[1] / np.maximum(sums[2], 1e-12), *ends)
    return np.maximum(sums[0] - 2 * start * sums[1] + start**2 * sums[2], 0)
