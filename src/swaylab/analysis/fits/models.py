"""Opinion models, rolled out from round 0:

    x ← (1 − a − c − d) x + a W x + c x₀ + d θ

Their parameters are (a…, c, d, noise, u…): an `a` for each class of agent, and u = d θ for each
topic. All are at least 0. `noise` is the share of a first score's surprise that is error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from swaylab.analysis.fits.panel import Panel
from swaylab.numerics import expected
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.belief import Rule


class Terms(NamedTuple):
    """Slices of the parameters, along their first axis."""

    a: Floats
    c: Floats
    d: Floats
    noise: Floats
    u: Floats


@dataclass(frozen=True, eq=False)
class OpinionModel:
    """x ← (1 − a − c − d) x + a W x + c x₀ + d θ, with only some terms in use."""

    uses: str  # which of a, c and d
    noisy: bool = False
    classes: Ints | None = None  # by speaker

    @property
    def key(self) -> tuple[object, ...]:
        """What it has in common with any model that would be fitted alike."""
        classes = None if self.classes is None else self.classes.tobytes()
        return type(self), self.uses, self.noisy, classes

    def with_noise(self, noisy: bool = True) -> "OpinionModel":
        """The same, allowing for noise in the first scores or not."""
        return replace(self, noisy=noisy)

    def terms(self, p: Floats) -> Terms:
        """A vector of parameters, by name."""
        first = 1 if self.classes is None else int(self.classes.max()) + 1
        return Terms(p[:first], p[first], p[first + 1], p[first + 2], p[first + 3 :])

    def free(self, panel: Panel) -> Flags:
        """Which of the parameters it fits."""
        classes = 1 if self.classes is None else int(self.classes.max()) + 1
        a, c, d = (name in self.uses for name in "acd")
        return np.array([*[a] * classes, c, d, self.noisy, *[d] * panel.topics])

    def limits(self, panel: Panel) -> tuple[Floats, Floats]:
        """G and h of G p ≤ h."""
        a, c, d, noise, u = self.terms(np.eye(len(self.free(panel))))
        return np.vstack([a + c + d, noise, u - d]), np.append(
            np.ones(len(a) + 1), np.zeros(len(u))
        )

    def roll(self, panel: Panel, p: Floats) -> Iterator[Floats]:
        """Opinions from round 1 on, with a column for each column of parameters."""
        terms = self.terms(p)
        a = terms.a[0] if self.classes is None else terms.a[self.classes]
        terms = terms._replace(a=a, u=terms.u[panel.topic] if panel.topics > 1 else terms.u[0])
        start, surprise = self.starts(panel)
        x = anchor = start[:, None] - surprise[:, None] * terms.noise
        memory = np.zeros((2, 1, 1))
        for round_ in range(len(panel.trusts)):
            x, memory = self.step(panel, round_, terms, x, anchor, memory)
            held = panel.inputs[round_ + 1, :, None]
            if held.any():
                x = np.where(held, panel.opinions[round_ + 1, :, None], x)
                anchor = np.where(held, x, anchor)
            yield x

    def starts(self, panel: Panel) -> tuple[Floats, Floats]:
        """With their surprise. Where agents differ, the run's mean says little of any one."""
        if self.classes is None:
            return panel.start, panel.surprise
        noisy = panel.surprise != 0
        sums, sizes = (np.bincount(self.classes, each) for each in (panel.surprise, noisy))
        return panel.earliest, panel.surprise - noisy * (sums / np.maximum(sizes, 1))[self.classes]

    def step(
        self, panel: Panel, round_: int, terms: Terms, x: Floats, anchor: Floats, memory: Floats
    ) -> tuple[Floats, Floats]:
        """The next opinions, and what the model must remember for the step after."""
        a, c, d, _, u = terms
        heard = self.heard(panel, round_, x)
        pull = self.pull(panel, u, d)
        return (1 - a - c - d) * x + a * heard + c * anchor + pull, memory

    def pull(self, panel: Panel, u: Floats, d: Floats) -> Floats:
        """d θ. Where topics share d, θ may lie from −1 to 2, or a strong pull would distort it."""
        return u if panel.topics == 1 else 3 * u - d

    def heard(self, panel: Panel, round_: int, x: Floats) -> Floats:
        """The mean of what each speaker hears."""
        return panel.trusts[round_] @ x


class Placebo(OpinionModel):
    """Agents move towards the mean of the whole sample, instead of those whom they met."""

    def heard(self, panel: Panel, round_: int, x: Floats) -> Floats:
        return panel.sample_mean[:, None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Believers(OpinionModel):
    """Belief agents' expected path. In round 1, one who hears the mean number of speakers gives
    them the weight a, a broadcast of θ the weight d, and its prior the rest.
    """

    rule: Rule
    gain: float  # what that agent's speakers add to its count in a round

    @classmethod
    def under(cls, rule: Rule, panel: Panel, uses: str) -> "Believers":
        """Belief agents who follow this rule on this panel."""
        gains = expected.round_map(rule, panel.degrees[0][None]).gain[0]
        return cls(uses, rule=rule, gain=float(gains[gains > 0].mean()) if gains.any() else 1)

    def step(
        self, panel: Panel, round_: int, terms: Terms, x: Floats, anchor: Floats, memory: Floats
    ) -> tuple[Floats, Floats]:
        a, _, d, _, u = terms
        each = expected.round_map(self.rule, panel.degrees[round_][None])
        keep = each.keep.T
        social = a * each.gain.T / self.gain
        total = keep * memory[0] + social * self.heard(panel, round_, x) + u
        count = keep * memory[1] + social + d
        prior = 1 - a - d + 1e-12
        return (prior * anchor + total) / (prior + count), np.array([total, count])


MODELS = {
    "no-change": OpinionModel(""),
    "degroot": OpinionModel("a"),
    "fj": OpinionModel("ac"),
    "attractor": OpinionModel("d"),
    "full": OpinionModel("acd"),
    "placebo": Placebo("a"),
}
