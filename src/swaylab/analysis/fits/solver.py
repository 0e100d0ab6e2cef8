"""Least squares over a whole rollout, and what the data determine of its parameters."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq, nnls

from swaylab.analysis.fits.models import OpinionModel, Terms
from swaylab.analysis.fits.panel import Panel
from swaylab.analysis.stats.estimates import Estimate, around, fieller
from swaylab.numerics.arrays import Flags, Floats

FEWEST_SEEDS = 5  # for an interval
_MOST_NOISE = 0.9
_STEP = 1e-7
_FLAT = 1e-10  # a curvature below this share of the largest is none
_BINDING = 1e4  # the weight of a limit


def _quadratic(
    model: OpinionModel, panel: Panel, among: Flags | bool, p: Floats
) -> tuple[Floats, Floats]:
    """Half the curvature and the slope of the squared errors, by the free parameters."""
    free = model.free(panel)
    nudged = p[:, None] + _STEP * np.eye(len(p) + 1)[1:, np.append(True, free)]
    curvature = np.zeros((free.sum(), free.sum()))
    slope = np.zeros(free.sum())
    rounds = zip(
        model.roll(panel, nudged), panel.opinions[1:], panel.explained & among, strict=True
    )
    for x, seen, counts in rounds:
        kept = x[counts]
        slopes = (kept[:, 1:] - kept[:, :1]) / _STEP
        curvature += slopes.T @ slopes
        slope += (kept[:, 0] - seen[counts]) @ slopes
    return curvature, slope


def solve(
    model: OpinionModel, panel: Panel, among: Flags | bool = True, guess: Floats | None = None
) -> Floats:
    """By Gauss–Newton steps within the model's limits, on the errors of some speakers.

    SciPy's SLSQP finds the same minimum under these linear limits, but takes longer.
    """
    free = model.free(panel)
    if not free.any():
        return np.zeros(len(free))
    if guess is None:
        tries = [solve(model, panel, among, _guess(model, free, size)) for size in (0.02, 0.25)]
        return min(tries, key=lambda p: _loss(model, panel, among, p))
    p = guess
    loss = _loss(model, panel, among, guess)
    for _ in range(60):
        step = _towards(model, panel, among, p) - p
        trials = ((q, _loss(model, panel, among, q)) for q in (p + step / 3**n for n in range(7)))
        p, lower = next((trial for trial in trials if trial[1] < loss), (p, loss))
        if loss - lower <= 1e-7 * loss + 1e-20:
            break
        loss = lower
    return p


def _guess(model: OpinionModel, free: Flags, size: float) -> Floats:
    p = np.where(free, size, 0)
    model.terms(p).u[:] /= 2
    return p


def _loss(model: OpinionModel, panel: Panel, among: Flags | bool, p: Floats) -> float:
    errors = np.hstack(list(model.roll(panel, p[:, None]))).T - panel.opinions[1:]
    return float((errors[panel.explained & among] ** 2).sum())


def _towards(model: OpinionModel, panel: Panel, among: Flags | bool, p: Floats) -> Floats:
    """The best parameters if the errors were linear in them. Slacks turn limits into equations."""
    free = model.free(panel)
    limits, bounds = model.limits(panel)
    curvature, slope = _quadratic(model, panel, among, p)
    scale = np.trace(curvature)
    if not scale:
        return p
    root = np.linalg.cholesky(curvature / scale + 1e-12 * np.eye(len(slope))).T
    aim = root @ p[free] - np.linalg.solve(root.T, slope / scale)
    within = _BINDING * np.hstack([limits[:, free], np.eye(len(bounds))])
    system = np.vstack([np.pad(root, ((0, 0), (0, len(bounds)))), within])
    best = p.copy()
    best[free] = nnls(system, np.append(aim, _BINDING * bounds), maxiter=50 * len(system))[0][
        : len(slope)
    ]
    return best


@dataclass
class Solution:
    """A model fitted to a whole panel. Its intervals are by a jackknife over seeds."""

    model: OpinionModel
    panel: Panel
    p: Floats

    @classmethod
    def of(cls, model: OpinionModel, panel: Panel) -> "Solution":
        """Fit a model to a panel."""
        return cls(model, panel, solve(model, panel))

    @property
    def axes(self) -> Terms:
        """Each parameter as a direction, from which sums of them are made."""
        return self.model.terms(np.eye(len(self.p)))

    @property
    def loss(self) -> float:
        """The sum of its squared errors."""
        return _loss(self.model, self.panel, True, self.p)

    def refitted(self, panel: Panel) -> Floats:
        """One step without limits, since a parameter on its limit would seem not to vary."""
        curvature, slope = _quadratic(self.model, panel, True, self.p)
        p = self.p.copy()
        p[self.model.free(panel)] -= np.linalg.pinv(curvature, _FLAT, hermitian=True) @ slope
        return p

    @cached_property
    def covariance(self) -> Floats:
        """Of its parameters; NaN with too few seeds."""
        parts = len(self.panel.jackknife)
        if parts < FEWEST_SEEDS:
            return np.full((len(self.p), len(self.p)), np.nan)
        return np.cov(np.array(list(map(self.refitted, self.panel.jackknife))).T, ddof=0) * (
            parts - 1
        )

    @cached_property
    def _curvature(self) -> Floats:
        return _quadratic(self.model, self.panel, True, self.p)[0]

    def determines(self, *directions: Floats) -> bool:
        """Whether no change of the parameters that leaves the fit alone would move these."""
        free = self.model.free(self.panel)
        curvature = self._curvature
        if not free.any():
            return True
        sizes, axes = np.linalg.eigh(curvature)
        flat = axes[:, sizes <= max(_FLAT * sizes.max(), 1e-12)]
        return bool(np.abs(np.array(directions)[:, free] @ flat).max(initial=0) < 0.01)

    def share(self, direction: Floats, offset: float = 0) -> Estimate | None:
        """A sum of parameters that lies from 0 to 1. It is None if it is not identified."""
        error = math.sqrt(abs(direction @ self.covariance @ direction))
        found = around(
            float(np.clip(offset + direction @ self.p, 0, 1)), error, len(self.panel.jackknife)
        )
        vague = found.low <= 0 and found.high >= 1
        return None if vague or not self.determines(direction) else found.within(0, 1)

    def ratio(self, top: Floats, bottom: Floats, offset: float = 0) -> Estimate | None:
        """(offset + top) / bottom. It is None if it is not identified."""
        both = np.array([top, bottom])
        over, under = both @ self.p
        if under < 1e-5 or not self.determines(
            (top - (offset + over) / under * bottom) / max(abs(offset + over) / under, 1)
        ):
            return None
        found = fieller(
            offset + over, under, both @ self.covariance @ both.T, len(self.panel.jackknife)
        )
        return None if math.isnan(found.low) and self.panel.seeds >= FEWEST_SEEDS else found


class EvenNoise(Solution):
    """For a model whose path cannot show the noise in round 0, which is taken to equal the rest."""

    @classmethod
    def of(cls, model: OpinionModel, panel: Panel) -> "Solution":
        return cls(model, panel, cls(model, panel, solve(model, panel)).refitted(panel))

    def refitted(self, panel: Panel) -> Floats:
        model = self.model
        p = self.p
        axis = self.axes.noise
        counts = panel.explained
        surprise = np.mean(panel.surprise[counts.any(axis=0)] ** 2)
        if not surprise:
            return solve(model, panel, True, p)

        def excess(share: float) -> float:
            """An error has the noise of its own round, and what is left of the first round's."""
            nonlocal p
            p = solve(model, panel, True, p + (share - axis @ p) * axis)
            both = np.array(list(model.roll(panel, np.column_stack([p, p + axis]))))
            carried = np.mean(np.diff(both[counts]) ** 2)
            left = np.mean((both[..., 0] - panel.opinions[1:])[counts] ** 2)
            return float(left / (surprise + carried * (1 - share)) - share)

        if excess(_MOST_NOISE) < 0:
            excess(brentq(excess, 0, _MOST_NOISE, xtol=1e-4))
        return p
