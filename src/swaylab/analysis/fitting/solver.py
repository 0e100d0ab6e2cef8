"""The opinion models, and fitting one by least squares over whole runs, with intervals.

Each model forecasts whole runs from the opinions of round 0, by repeating this step:

    x ← (1 − a − c − d) x + a W x + c x₀ + d θ

Here `a` is the weight on the opinions heard (W x), `c` the weight on the agent's own first opinion,
and `d` the weight on an attractor θ. DeGroot's model has only `a`, and Friedkin and Johnsen's has
`a` and `c`. A model's parameters are one vector, whose parts `Terms` names.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from swaylab.analysis.fitting.panel import Panel
from swaylab.analysis.fitting.resampling import FEWEST_UNITS, folds
from swaylab.analysis.stats.estimates import Estimate, around, fieller
from swaylab.numerics import expected
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.belief import Rule
from swaylab.numerics.stay_or_step import CUT


class Terms(NamedTuple):
    """Terms names the slices of a model's parameters, along their first axis."""

    a: Floats  # one weight, or one for each class of agent
    c: Floats
    d: Floats
    noise: Floats  # the share of a first opinion's surprise that is error (see `Panel.surprise`)
    u: Floats  # d θ, for each topic


@dataclass(frozen=True, eq=False)
class OpinionModel:
    """An OpinionModel is the equation above, with only some of its terms in use."""

    uses: str  # which of the letters a, c and d
    noisy: bool = False  # whether first opinions may hold measurement error
    classes: Ints | None = None  # by agent, if each class has its own `a`
    social: ClassVar[bool] = True  # whether `a` is a weight on the agent's own neighbours

    @property
    def hears(self) -> bool:
        """Whether the model says that it matters whom an agent heard."""
        return self.social and "a" in self.uses

    @property
    def _class_count(self) -> int:
        return 1 if self.classes is None else int(self.classes.max()) + 1

    def terms(self, p: Floats) -> Terms:
        first = self._class_count
        return Terms(p[:first], p[first], p[first + 1], p[first + 2], p[first + 3 :])

    def free(self, panel: Panel) -> Flags:
        """Return which of the parameters the model fits. The others stay at 0."""
        a, c, d = (name in self.uses for name in "acd")
        return np.array([*[a] * self._class_count, c, d, self.noisy, *[d] * len(panel.topics)])

    def theta_range(self, panel: Panel) -> tuple[float, float]:
        """Return θ's limits. Topics that share d need room beyond the scale for a strong pull."""
        return (0, 1) if len(panel.topics) == 1 else CUT

    def limits(self, panel: Panel) -> tuple[Floats, Floats]:
        """Return the matrix G and the vector h of the model's constraints, G p ≤ h."""
        a, c, d, noise, u = self.terms(np.eye(len(self.free(panel))))
        low, high = self.theta_range(panel)
        weights = self._total_weight(a) + c + d
        zeros = np.vstack([-a, -c, -d, -noise, u - high * d, low * d - u])
        bounds = [*np.ones(len(weights)), panel.most_noise, *np.zeros(len(zeros))]
        return np.vstack([weights, noise, zeros]), np.array(bounds)

    def _total_weight(self, a: Floats) -> Floats:
        return a

    def roll(self, panel: Panel, p: Floats) -> Iterator[Floats]:
        """Yield the forecast of each round from 1 on, with a column for each column of `p`."""
        terms = self.terms(p)
        terms = terms._replace(u=terms.u[panel.topic] if len(panel.topics) > 1 else terms.u[0])
        start, surprise = self._starts(panel)
        x = anchor = start[:, None] - surprise[:, None] * terms.noise
        memory = np.zeros((2, 1, 1))
        for round_ in range(len(panel.trusts)):
            x, memory = self._step(panel, round_, terms, x, anchor, memory)
            held = panel.inputs[round_ + 1, :, None]
            if held.any():
                x = np.where(held, panel.opinions[round_ + 1, :, None], x)
                anchor = np.where(held, x, anchor)
            yield x

    def _starts(self, panel: Panel) -> tuple[Floats, Floats]:
        """Return first opinions and their surprise, which is measured within any classes."""
        if self.classes is None:
            return panel.start, panel.surprise
        noisy = panel.surprise != 0
        sums, sizes = (np.bincount(self.classes, each) for each in (panel.surprise, noisy))
        return panel.earliest, panel.surprise - noisy * (sums / np.maximum(sizes, 1))[self.classes]

    def _step(
        self, panel: Panel, round_: int, terms: Terms, x: Floats, anchor: Floats, memory: Floats
    ) -> tuple[Floats, Floats]:
        """Return the next opinions, and whatever the model must remember for the step after."""
        a, c, d, _, u = terms
        return (1 - c - d) * x + self._social_pull(panel, round_, a, x) + c * anchor + u, memory

    def _social_pull(self, panel: Panel, round_: int, a: Floats, x: Floats) -> Floats:
        weight = a[0] if self.classes is None else a[self.classes]
        return weight * (panel.heard(round_, x) - x)


class Placebo(OpinionModel):
    """A Placebo moves agents towards the whole sample's mean, whoever they really heard."""

    social = False

    def _social_pull(self, panel: Panel, round_: int, a: Floats, x: Floats) -> Floats:
        return a[0] * (panel.degrees[round_, :, None] > 0) * (panel.placebo[:, None] - x)


@dataclass(frozen=True, eq=False, kw_only=True)
class BySpeaker(OpinionModel):
    """A BySpeaker model has an `a` for each class of speaker, and not for each class of listener.

    Each `a` is the share of the gap to that class that a listener closes in an average round. The
    speakers who are in no class, such as broadcasters, have the last `a`.
    """

    speakers: Floats  # (agents, classes), with 1 where an agent is in a class
    attention: Floats  # the mean share of listeners' attention that each class gets

    @classmethod
    def of(cls, panel: Panel, speakers: Floats, noisy: bool) -> "BySpeaker":
        """Return the model for some classes of speaker.

        Args:
            panel: The runs to explain.
            speakers: An array of (agents, classes), with 1 where an agent is in a class.
            noisy: Whether first opinions may hold measurement error.
        """
        rounds = zip(panel.trusts, panel.explained & (panel.degrees[:-1] > 0), strict=True)
        shares = np.concatenate([(trust @ speakers)[counted] for trust, counted in rounds])
        means = shares.sum(axis=0) / max(len(shares), 1)
        attention = np.append(means, 1 - means.sum()).round(9)
        return cls("ac", noisy, speakers=speakers, attention=attention)

    @property
    def _class_count(self) -> int:
        return len(self.attention)

    def free(self, panel: Panel) -> Flags:
        free = super().free(panel)
        free[: self._class_count] = self.attention > 0
        return free

    def _total_weight(self, a: Floats) -> Floats:
        return a.sum(axis=0, keepdims=True)

    def _social_pull(self, panel: Panel, round_: int, a: Floats, x: Floats) -> Floats:
        trust = panel.trusts[round_]
        classes = self.speakers.T[..., None]
        gaps = [trust @ (members * x) - (trust @ members) * x for members in classes]
        gaps.append(panel.heard(round_, x) - x - sum(gaps))
        heard = np.flatnonzero(self.attention)
        return np.sum([a[at] / self.attention[at] * gaps[at] for at in heard], axis=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Believers(OpinionModel):
    """Believers follow the expected path of belief agents, a form of the Friedkin–Johnsen model.

    In round 1, an agent who hears the average number of speakers gives them the weight `a`, gives
    a broadcast of θ the weight `d`, and gives its own prior the rest.
    """

    rule: Rule
    gain: float  # what one round of listening adds to that agent's count of evidence

    @classmethod
    def under(cls, rule: Rule, panel: Panel, uses: str, noisy: bool = False) -> "Believers":
        """Return belief agents who weigh and forget evidence by a rule.

        Args:
            rule: How the agents weigh and forget.
            panel: The runs to explain.
            uses: "a", or "ad" to add an attractor.
            noisy: Whether first opinions may hold measurement error.
        """
        gains = expected.round_map(rule, panel.degrees[0][None]).gain[0]
        gain = float(gains[gains > 0].mean()) if gains.any() else 1
        return cls(uses, noisy, rule=rule, gain=gain)

    def theta_range(self, panel: Panel) -> tuple[float, float]:
        return 0, 1

    def _step(
        self, panel: Panel, round_: int, terms: Terms, x: Floats, anchor: Floats, memory: Floats
    ) -> tuple[Floats, Floats]:
        (a, *_), _, d, _, u = terms
        each = expected.round_map(self.rule, panel.degrees[round_][None])
        keep = each.keep.T
        social = a * each.gain.T / self.gain
        total = keep * memory[0] + social * panel.heard(round_, x) + u
        count = keep * memory[1] + social + d
        prior = 1 - a - d + 1e-12
        return (prior * anchor + total) / (prior + count), np.array([total, count])


_NUDGE = 1e-7  # by which each parameter is moved to find its slope
_FLAT = 1e-10  # a curvature below this share of the largest counts as none
_DAMPING = 1e-4  # keeps the solver's steps finite in directions that the data leave open
_MOST_NOISE = 0.99


def _quadratic(
    model: OpinionModel, panel: Panel, p: Floats, groups: Iterable[Flags]
) -> tuple[Floats, Floats, Floats]:
    """Return the squared error of each group of agents, and half its slope and curvature."""
    free = model.free(panel)
    groups = list(groups)
    nudged = p[:, None] + _NUDGE * np.eye(len(p) + 1)[1:, np.append(True, free)]
    products = np.zeros((len(groups), free.sum() + 1, free.sum() + 1))
    rounds = zip(model.roll(panel, nudged), panel.opinions[1:], panel.explained, strict=True)
    for x, seen, explained in rounds:
        columns = (x - x[:, :1]) / _NUDGE
        columns[:, 0] = x[:, 0] - seen
        for product, members in zip(products, groups, strict=True):
            kept = columns[explained & members]
            product += kept.T @ kept
    return products[:, 0, 0], products[:, 0, 1:], products[:, 1:, 1:]


def solve(model: OpinionModel, panel: Panel, guess: Floats, among: Flags) -> Floats:
    """Return the parameters with the least squared error within the model's limits.

    Args:
        model: The model to fit.
        panel: The runs to explain.
        guess: The parameters to start from. Those that the model does not fit are kept.
        among: The agents whose errors count.
    """
    free = model.free(panel)
    (first,), _, (curvature,) = _quadratic(model, panel, guess, [among])
    if not first or not np.trace(curvature):
        return guess
    # The solver works in coordinates in which the curvature is about 1, and so needs few steps.
    damped = curvature + _DAMPING * np.trace(curvature) / free.sum() * np.eye(free.sum())
    basis = np.zeros((len(guess), free.sum()))
    basis[free] = np.linalg.inv(np.linalg.cholesky(2 * damped / first)).T

    def loss(step: Floats) -> tuple[float, Floats]:
        (value,), (slope,), _ = _quadratic(model, panel, guess + basis @ step, [among])
        return value / first, 2 * slope @ basis[free] / first

    limits, bounds = model.limits(panel)
    applies = limits[:, free].any(axis=1)
    room, usage = (bounds - limits @ guess)[applies], (limits @ basis)[applies]
    within = {"type": "ineq", "fun": lambda step: room - usage @ step, "jac": lambda _: -usage}
    with np.errstate(over="ignore", invalid="ignore"):
        found = scipy.optimize.minimize(
            loss, np.zeros(free.sum()), jac=True, method="SLSQP", constraints=within, tol=1e-8
        )
    return (guess + basis @ found.x).round(10) + 0.0 if found.fun <= 1 else guess


def _guess(model: OpinionModel, panel: Panel, size: float) -> Floats:
    p = np.where(model.free(panel), size, 0)
    terms = model.terms(p)
    terms.a[:] /= len(terms.a)
    terms.u[:] /= 2
    p[-len(terms.u) - 1] *= panel.most_noise
    return p


@dataclass
class Solution:
    """A Solution is one model fitted to a whole panel."""

    model: OpinionModel
    panel: Panel
    p: Floats  # the parameters

    @classmethod
    def of(cls, model: OpinionModel, panel: Panel) -> "Solution":
        """Return the better of two fits, begun from small weights and from large weights."""
        guesses = (_guess(model, panel, size) for size in (0.02, 0.25))
        tries = (cls(model, panel, solve(model, panel, p, panel.modelled)) for p in guesses)
        return min(tries, key=lambda each: each.loss)

    @property
    def axes(self) -> Terms:
        """Each parameter as a unit vector, from which sums of parameters can be made."""
        return self.model.terms(np.eye(len(self.p)))

    def errors(self, p: Floats) -> Floats:
        """Return forecast minus observed under these parameters, as (rounds, agents)."""
        forecasts = np.hstack(list(self.model.roll(self.panel, p[:, None]))).T
        return np.where(self.panel.explained, forecasts - self.panel.opinions[1:], np.nan)

    @cached_property
    def loss(self) -> float:
        """The sum of the squared errors on the runs that the model was fitted to."""
        return float(np.nansum(self.errors(self.p) ** 2))

    @cached_property
    def held_out(self) -> Floats:
        """Forecast minus observed, as (rounds, agents), from fits without each agent's unit."""
        panel = self.panel
        errors = np.full(panel.explained.shape, np.nan)
        for fold in folds(len(panel.units)):
            out = np.isin(panel.unit, panel.units[fold])
            p = solve(self.model, panel, self.p, ~out).copy()
            # A topic that only the held-out runs discuss must not keep the attractor they gave it.
            unseen = out & ~np.isin(panel.topic, panel.topic[panel.modelled & ~out])
            terms = self.model.terms(p)
            terms.u[panel.topic[unseen]] = terms.d * panel.placebo[unseen]
            errors[:, out] = self.errors(p)[:, out]
        return errors

    @cached_property
    def _by_unit(self) -> tuple[Floats, Floats, Floats]:
        members = (self.panel.unit == unit for unit in self.panel.units)
        return _quadratic(self.model, self.panel, self.p, members)

    @cached_property
    def covariance(self) -> Floats:
        """The jackknife covariance of the parameters, which is NaN with too few units.

        Each refit is one Newton step without limits, since a parameter that rests on its limit
        would otherwise seem not to vary.
        """
        units = len(self.panel.units)
        if units < FEWEST_UNITS:
            return np.full((len(self.p), len(self.p)), np.nan)
        _, slopes, curvatures = (each.sum(axis=0) - each for each in self._by_unit)
        refits = np.zeros((units, len(self.p)))
        if slopes.size:
            steps = np.linalg.pinv(curvatures, _FLAT, hermitian=True) @ slopes[..., None]
            refits[:, self.model.free(self.panel)] = steps[..., 0]
        return np.cov(refits.T, ddof=0) * (units - 1)

    def determines(self, direction: Floats) -> bool:
        """Return whether all parameters that fit equally well give this sum the same value."""
        free = self.model.free(self.panel)
        if not free.any():
            return True
        sizes, axes = np.linalg.eigh(self._by_unit[2].sum(axis=0))
        flat = axes[:, sizes <= max(_FLAT * sizes.max(), 1e-12)]
        return bool(np.abs(direction[free] @ flat).max(initial=0) < 0.01)

    def combined(self, direction: Floats, offset: float = 0) -> Estimate:
        """Return a weighted sum of the parameters plus an offset, with its interval."""
        error = math.sqrt(abs(direction @ self.covariance @ direction))
        return around(float(offset + direction @ self.p), error, len(self.panel.units))

    def share(self, direction: Floats, offset: float = 0) -> Estimate | None:
        """Return a sum of parameters that lies from 0 to 1, or None if it is not identified."""
        found = self.combined(direction, offset)
        if (found.low <= 0 and found.high >= 1) or not self.determines(direction):
            return None
        return clipped(found, 0, 1)

    def ratio(self, top: Floats, bottom: Floats, offset: float = 0) -> Estimate | None:
        """Return (offset + top) / bottom with Fieller's interval, or None if it is not identified.

        Args:
            top: The weight of each parameter in the numerator.
            bottom: The weight of each parameter in the denominator.
            offset: A constant in the numerator.
        """
        both = np.array([top, bottom])
        over, under = both @ self.p + [offset, 0]
        if under < 1e-5:
            return None
        if not self.determines((top - over / under * bottom) / max(abs(over) / under, 1)):
            return None
        units = len(self.panel.units)
        found = fieller(over, under, both @ self.covariance @ both.T, units)
        return None if math.isnan(found.low) and units >= FEWEST_UNITS else found

    def thetas(self) -> list[Estimate | None]:
        """Return each topic's attractor, or None where it is not identified."""
        return [self.ratio(u, self.axes.d) for u in self.axes.u]

    def with_even_noise(self) -> "Solution":
        """Return a refit in which first opinions are taken to be as noisy as later opinions.

        This is for a model that does not fit the noise, because its path cannot show the noise.
        The jackknife refits in full, since the share of noise is itself uncertain.
        """
        panel = self.panel
        found = Solution(self.model, panel, self._even_noise_parameters())
        if len(panel.units) >= FEWEST_UNITS:
            rests = (
                replace(found, panel=panel.focused(panel.unit != unit)) for unit in panel.units
            )
            refits = np.array([rest._even_noise_parameters() for rest in rests])
            found.covariance = np.cov(refits.T, ddof=0) * (len(refits) - 1)
        return found

    def _even_noise_parameters(self) -> Floats:
        model, panel, axis = self.model, self.panel, self.axes.noise
        surprise = np.mean(panel.surprise[panel.modelled] ** 2)
        p = self.p

        def excess(share: float) -> float:
            """Return the share of noise that the errors imply, minus the share that was assumed."""
            nonlocal p
            p = solve(model, panel, p + (share - axis @ p) * axis, panel.modelled)
            errors = self.errors(p)
            # An error holds the noise of its own round, and what is left of round 0's noise.
            carried = np.nanmean((self.errors(p + axis) - errors) ** 2)
            return float(np.nanmean(errors**2) / (surprise + carried * (1 - share)) - share)

        if surprise and excess(_MOST_NOISE) < 0:
            excess(scipy.optimize.brentq(excess, 0, _MOST_NOISE, xtol=1e-4))
        return p


def clipped(found: Estimate, low: float, high: float) -> Estimate:
    """Return an estimate whose mean and interval are cut to the values that are possible."""
    mean, lowest, highest = np.clip(found[:3], low, high).tolist()
    return found._replace(mean=mean, low=lowest, high=highest)
