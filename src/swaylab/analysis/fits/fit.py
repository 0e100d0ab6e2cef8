"""All the models on one panel: their held-out errors, and what may be claimed from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from swaylab.analysis.fits.models import MODELS, Believers, OpinionModel
from swaylab.analysis.fits.panel import Panel
from swaylab.analysis.fits.solver import EvenNoise, Solution, solve
from swaylab.analysis.fits.stubbornness import Stubbornness, stubbornness
from swaylab.analysis.stats.estimates import Estimate, average, clustered, estimate, settled
from swaylab.numerics import expected, rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.belief import Rule

NOISE_FROM = 4  # rounds of scores; with fewer, noise looks just like an attractor at the mean
_FOLDS = 5
_LEAST_GAIN = 0.03
_NEARLY = 0.1  # of the squared error


@dataclass
class Fit:
    """Every opinion model, fitted to one panel and scored on its held-out seeds."""

    panel: Panel
    rule: Rule  # under which κ is fitted
    other_rules: Sequence[Rule] = ()  # that an imported log may have followed instead
    beliefs: bool = False  # whether opinions are numbers that agents hold, and not scores
    attracted: bool = False  # whether an attractor is claimed, which depends on the other fits too
    _solutions: dict[tuple[object, ...], Solution] = field(default_factory=dict)
    _errors: dict[tuple[object, ...], Floats] = field(default_factory=dict)

    @property
    def noisy(self) -> bool:
        """Whether parameters allow for noise in the scores."""
        return bool(self.panel.scored.any()) and len(self.panel.opinions) >= NOISE_FROM

    def solution(self, model: OpinionModel) -> Solution:
        """A model fitted to the whole panel, once."""
        key = model.key
        if key not in self._solutions:
            # With few rounds, a pull to an attractor already takes up the noise.
            even = isinstance(model, Believers) and (self.noisy or not self.attracted)
            even = even and bool(self.panel.scored.any())
            self._solutions[key] = (EvenNoise if even else Solution).of(model, self.panel)
        return self._solutions[key]

    def parameters(self, name: str) -> Solution:
        """The solution that a model's parameters are read from, which allows for noise."""
        return self.solution(MODELS[name].with_noise(self.noisy and name != "no-change"))

    def errors(self, model: OpinionModel) -> Floats:
        """Forecast less observed, at each agent's last observed round, when its run is held out."""
        if model.key not in self._errors:
            panel = self.panel
            errors = np.full(len(self.panel.start), np.nan)
            units = panel.seed if panel.seeds > 1 else panel.series
            order = rng.permutation(rng.stream(0, "folds"), int(units.max()) + 1)
            for fold in np.array_split(order, min(_FOLDS, len(order))):
                out = np.isin(units, fold)
                p = solve(model, panel, ~out, self.solution(model).p)
                rounds = zip(
                    model.roll(panel, p[:, None]), panel.opinions[1:], panel.explained, strict=True
                )
                for x, seen, counts in rounds:
                    np.copyto(errors, x[:, 0] - seen, where=out & counts)
            self._errors[model.key] = errors
        return self._errors[model.key]

    def rmse(self, model: OpinionModel) -> float:
        """A model's error on held-out seeds."""
        return math.sqrt(average(self.errors(model) ** 2))

    def gain(self, model: OpinionModel, over: OpinionModel) -> Estimate:
        """How much lower the held-out squared error is, over seeds."""
        gains = self.errors(over) ** 2 - self.errors(model) ** 2
        panel = self.panel
        units = panel.seed if panel.seeds > 1 else panel.series
        known = ~np.isnan(gains)
        sums, sizes = (np.bincount(units[known], each) for each in (gains[known], None))
        return clustered(
            (unit, settled(sums[unit] / sizes[unit])) for unit in np.flatnonzero(sizes)
        )

    @cached_property
    def classes(self) -> Ints | None:
        """Of agents, if their differing in firmness fits nearly as well as an attractor, or better.

        Opinions drift towards the firm, which looks like an attractor where all count as alike.
        """
        panel = self.panel
        noisy = bool(self.panel.scored.any())
        ways = [panel.classes(panel.firmness)]
        if len(panel.opinions) >= NOISE_FROM:
            ways.append(panel.classes(panel.pliancy))
        rivals = [self.solution(OpinionModel("ac", noisy, each)) for each in ways if each.any()]
        near = (1 + _NEARLY) * self.solution(OpinionModel("acd", noisy)).loss
        best = min(rivals, key=lambda each: each.loss, default=None)
        return best.model.classes if best and best.loss < near else None

    @cached_property
    def drifts(self) -> bool:
        """Whether an attractor lowers the held-out error enough, if all agents count as alike."""
        return self._tried(None)[1]

    @cached_property
    def attractor_gain(self) -> tuple[Estimate, bool]:
        """The test of whether an attractor improves the fit."""
        return self._tried(self.classes if self.drifts else None)

    def _tried(self, classes: Ints | None) -> tuple[Estimate, bool]:
        """The gain over a model in which noise regresses to the mean, and whether it is enough."""
        noisy = bool(self.panel.scored.any())
        without, with_ = (OpinionModel(uses, noisy, classes) for uses in ("ac", "acd"))
        margin = self.rmse(without) - self.rmse(with_)
        # Classes miss some differences, so there the gain must also matter beside all movement.
        errors = [self.rmse(without)] + (
            [] if classes is None else [self.rmse(MODELS["no-change"])]
        )
        return self.gain(with_, without), margin > max(_LEAST_GAIN * sum(errors), 1e-4)

    def terms(self, name: str) -> dict[str, Estimate | None]:
        """A model's weights and θ, each None if it is not identified."""
        found = self.parameters(name)
        (a, *_), c, d, *_ = found.axes
        weights = {
            name: found.share(axis) if name in found.model.uses else estimate([0])
            for name, axis in zip("acd", (a, c, d), strict=True)
        }
        return weights | {"theta": self.thetas(found)[0] if self.panel.topics == 1 else None}

    @staticmethod
    def thetas(found: Solution) -> list[Estimate | None]:
        """Each topic's attractor, cut to the scale."""
        d = found.axes.d
        ratios = (found.ratio(found.model.pull(found.panel, u, d), d) for u in found.axes.u)
        return [
            each and each._replace(mean=min(max(each.mean, 0.0), 1.0)).within(0, 1)
            for each in ratios
        ]

    @cached_property
    def attractor(self) -> Solution:
        """The solution from which the attractors are read."""
        return self.placing(self.classes if self.attracted else None)

    def placing(self, classes: Ints | None) -> Solution:
        """The model that places an attractor: without an anchor, if the two look alike."""
        full = self.solution(OpinionModel("acd", self.noisy, classes))
        if full.determines(full.axes.c):
            return full
        return self.solution(OpinionModel("ad", self.noisy, classes))

    def self_weights(self) -> list[tuple[float | None, Estimate | None]]:
        """For each weight that prompts stated, the weight that agents gave themselves."""
        moving = self.panel.explained.any(axis=0)
        stated = np.nan_to_num(self.panel.stated, nan=-1)
        classes = self.panel.classes(stated)
        found = (
            self.solution(OpinionModel("acd", self.noisy, classes))
            if classes.any()
            else self.parameters("full")
        )
        each, c, d, *_ = found.axes
        means = (
            round(float(stated[moving & (classes == at)].mean()), 6) for at in range(len(each))
        )
        return [
            (mean if mean >= 0 else None, found.share(-(a + c + d), 1))
            for mean, a in zip(means, each, strict=True)
        ]

    @cached_property
    def believers(self) -> Believers:
        """With an attractor, they forget once a round, so that a broadcast has one weight."""
        panel = self.panel
        rule = self.rule
        if not self.attracted:
            return Believers.under(rule, panel, "a")
        degree = max(panel.degrees[0].mean(), 1)
        keep, gain, *_ = expected.round_map(rule, np.array([[degree]]))
        rule = rule._replace(gamma=keep.item(), weight=gain.item() / degree, per_round=True)
        return Believers.under(rule, panel, "ad")

    @cached_property
    def stubbornness(self) -> Stubbornness:
        """A log of beliefs gives κ whatever its channel. Scores and answers need a rollout."""
        if self.beliefs:
            return stubbornness(self.panel, [self.rule, *self.other_rules])
        return Stubbornness(self.rule, self._rolled_out_kappa())

    @property
    def kappa(self) -> Estimate | None:
        """The stubbornness of the belief agents that fit best, if it is identified."""
        return self.stubbornness.kappa

    def _rolled_out_kappa(self) -> Estimate | None:
        found = self.solution(self.believers)
        gain = self.believers.gain
        (a, *_), _, d, *_ = found.axes
        kappa = found.ratio(-gain * (a + d), a, gain)
        if kappa is None or kappa.high <= 0:
            return None
        return kappa._replace(mean=max(kappa.mean, 0.0)).within(0, math.inf)
