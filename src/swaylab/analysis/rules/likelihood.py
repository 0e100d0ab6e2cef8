"""Maximum likelihood over runs: the fit, its score on held-out runs, and its doubt."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from swaylab.analysis.stats.estimates import Estimate, around
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats

MOST_UNITS = 40  # more runs than this are dealt into as many
_FOLDS = 5
_AT_A_BOUND = 1e-3
_FURTHEST = 0.05


class Likelihood:
    """A rule with free parameters, on steps that belong to units: runs, or groups of them."""

    start: Floats
    bounds: Floats  # as (parameters, low and high)
    ridge: Floats | float  # times the squared distance from `start`, is taken off the likelihood
    scale: Floats | float  # about how far each parameter must move to matter as much as another
    sizes: Floats  # the steps in each unit

    def by_unit(self, p: Floats, seen: Floats) -> tuple[Floats, Floats]:
        """Each unit's log-likelihood, and its slopes. The fit weighs units by `seen`."""
        raise NotImplementedError


def maximised(model: Likelihood, weights: Floats, guess: Floats) -> Floats:
    """The best parameters, where each unit counts so many times."""
    steps = weights @ model.sizes

    def loss(scaled: Floats) -> tuple[float, Floats]:
        p = scaled * model.scale
        logs, slopes = model.by_unit(p, weights)
        pull = model.ridge * (p - model.start)
        value = pull @ (p - model.start) - weights @ logs
        return float(value / steps), (2 * pull - weights @ slopes) * model.scale / steps

    bounds = (model.bounds.T / model.scale).T
    options = {"maxiter": 500, "ftol": 1e-9, "gtol": 1e-5, "maxcor": 30}
    found = minimize(
        loss, guess / model.scale, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return found.x * model.scale


@dataclass(eq=False)
class Maximum:
    """A likelihood at its best."""

    model: Likelihood

    @cached_property
    def _everyone(self) -> Floats:
        return np.ones(len(self.model.sizes))

    @cached_property
    def p(self) -> Floats:
        """Its parameters."""
        return maximised(self.model, self._everyone, self.model.start)

    @cached_property
    def held_out(self) -> Floats:
        """Each unit's log-likelihood, under a fit without its fold."""
        logs = np.zeros(len(self._everyone))
        order = rng.permutation(rng.stream(0, "folds"), len(logs))
        for fold in np.array_split(order, min(_FOLDS, len(logs))):
            weights = self._everyone.copy()
            weights[fold] = 0
            p = maximised(self.model, weights, self.p)
            logs[fold] = self.model.by_unit(p, weights)[0][fold]
        return logs

    def score(self, over: "Maximum | None" = None) -> Estimate:
        """The held-out loss in nats a step; or how much lower that is than a rival's."""
        totals = -self.held_out if over is None else self.held_out - over.held_out
        sizes = self.model.sizes
        mean = totals.sum() / sizes.sum()
        without = (totals.sum() - totals) / (sizes.sum() - sizes)
        return around(float(mean), float(np.sqrt(without.var() * (len(sizes) - 1))), len(sizes))

    @cached_property
    def _jackknife(self) -> Floats:
        """The parameters without each unit, by one Newton step. Those at a bound stay there."""
        model = self.model
        room = np.abs(self.p[:, None] - model.bounds).min(axis=1) > _AT_A_BOUND * model.scale
        free = np.flatnonzero(room)
        # The likelihood has kinks, so its curvature is taken over about a standard error.
        reach = min(2 / np.sqrt(model.sizes.sum()), _FURTHEST) * model.scale
        nudges = np.diag(np.broadcast_to(reach, len(self.p)))[free]

        def slopes(p: Floats) -> Floats:
            return model.by_unit(p, self._everyone)[1][:, free]

        def curvature(nudge: Floats) -> Floats:
            low, high = np.clip([self.p - nudge, self.p + nudge], *model.bounds.T)
            return (slopes(low) - slopes(high)) / (high - low).max()

        curvatures = np.stack(list(map(curvature, nudges)), axis=1)
        ridge = np.broadcast_to(model.ridge, len(self.p))[free]
        whole = curvatures.sum(axis=0) + np.diag(2 * ridge)
        own = slopes(self.p)
        refits = np.tile(np.where(room, self.p, np.nan), (len(own), 1))
        for unit, slope in enumerate(own - own.mean(axis=0)):
            refits[unit, free] -= np.linalg.lstsq(whole - curvatures[unit], slope, rcond=1e-9)[0]
        return refits

    def combined(self, weights: dict[int, float]) -> Estimate:
        """A weighted sum of parameters, by their places. One at a bound leaves it no interval."""
        places = list(weights)
        mix = np.array(list(weights.values()))
        refits = self._jackknife[:, places] @ mix
        error = float(np.sqrt(refits.var() * (len(refits) - 1)))
        return around(float(self.p[places] @ mix), error, len(refits))

    def resampled(self, times: int) -> Floats:
        """The parameters on units that are drawn with replacement, so many times over.

        One fewer is drawn than there are, which makes up for the bootstrap's narrowness. The
        refits are centred on the fit, so that their own luck moves no forecast.
        """
        units = len(self._everyone)
        refits = []
        for draw in range(times):
            picks = rng.choose(rng.uniform(rng.stream(0, "refit", draw), units - 1), units)
            weights = np.bincount(picks, minlength=units).astype(float)
            refits.append(maximised(self.model, weights, self.p))
        return np.clip(refits - np.mean(refits, axis=0) + self.p, *self.model.bounds.T)
