"""κ from a log of beliefs, whatever the channel did to them, and whether one κ describes all.

    x = (κ x₀ + Σ w g(heard)) / (κ + Σ w)

The sums follow the belief rule's forgetting. The channel g is any cubic, so κ rests on how much of
its own start an agent keeps, and not on where the others seem to pull it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from swaylab.analysis.fits.panel import Panel
from swaylab.analysis.fits.solver import FEWEST_SEEDS
from swaylab.analysis.stats.estimates import Estimate, around
from swaylab.numerics import expected
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.belief import Rule

_POWERS = np.arange(4)
_PARTS = 10  # of the jackknife
_KEPT = (-0.2, 0.999)  # the share of its start that a typical agent keeps
_MIXED = 0.75  # two classes must leave less than this share of the held-out squared error
_APART = 2  # and their κ must differ by this factor
_FEWEST = 0.05  # of the agents, in a class


@dataclass
class Log:
    """A row for each opinion that is to be explained."""

    x: Floats
    start: Floats
    powers: Floats  # the weighted mean of each power of what was heard, less 0.5
    count: Floats  # Σ w
    round: Ints
    speaker: Ints
    part: Ints  # of the seeds
    series: Ints

    @classmethod
    def of(cls, panel: Panel, rule: Rule) -> "Log":
        """Of those who have heard anyone, until anything sets their opinion."""
        sums = np.zeros((len(panel.start), len(_POWERS)))
        free = ~np.isnan(panel.opinions[0]) & ~panel.given[0]
        rows = []
        for round_, (trust, degree) in enumerate(zip(panel.trusts, panel.degrees, strict=True)):
            said = np.nan_to_num((panel.opinions[round_, :, None] - 0.5) ** _POWERS)
            said[np.isnan(panel.opinions[round_])] = 0
            heard = trust @ said
            step = expected.round_map(rule, degree[None])
            sums = step.keep.T * sums + step.gain.T * heard / np.maximum(heard[:, :1], 1e-12)
            free &= ~panel.given[round_ + 1]
            at = np.flatnonzero(free & panel.explained[round_] & (sums[:, 0] > 1e-9))
            rows.append((panel.opinions[round_ + 1, at], sums[at], np.full(len(at), round_), at))
        x, sums, rounds, at = map(np.concatenate, zip(*rows, strict=True))
        part = np.unique(panel.seed[at], return_inverse=True)[1] % _PARTS
        count = sums[:, 0]
        return cls(
            x, panel.start[at], sums / count[:, None], count, rounds, at, part, panel.series[at]
        )

    def where(self, rows: Flags) -> "Log":
        """Only these rows."""
        return Log(*(column[rows] for column in vars(self).values()))

    def errors(self, kappa: Floats | float, channel: Floats | None = None) -> tuple[Floats, Floats]:
        """With the channel's coefficients, which are fitted unless they are given."""
        kept = kappa / np.maximum(kappa + self.count, 1e-9)
        rest = self.x - kept * self.start
        terms = (1 - kept)[:, None] * self.powers
        if channel is None:
            channel = np.linalg.lstsq(terms.T @ terms, terms.T @ rest, rcond=1e-12)[0]
        return rest - terms @ channel, channel

    def loss(self, kappa: float) -> float:
        """The mean squared error."""
        return float(np.mean(self.errors(kappa)[0] ** 2))

    @cached_property
    def typical(self) -> float:
        """The count at which κ is searched for, as a share of the start that is kept."""
        return float(np.median(self.count))

    def kappa_at(self, kept: float) -> float:
        """The κ of one who keeps this share."""
        return self.typical * kept / (1 - kept) if kept < 1 else math.inf

    def best(self, rows: "Log | None" = None) -> float:
        """The share that fits these rows best; by default, all."""
        rows = rows or self
        found = minimize_scalar(
            lambda kept: rows.loss(self.kappa_at(kept)), bounds=_KEPT, options={"xatol": 1e-7}
        )
        return float(found.x)

    def with_noisy_starts(self) -> "Log":
        """As if a start had as much error as an agent's later opinions have of their own."""
        errors = self.errors(self.kappa_at(self.best()))[0]
        moment = np.unique([self.series, self.round], axis=1, return_inverse=True)[1].ravel()
        surprise = _centred(self.start, moment)
        share = np.mean(_centred(errors, moment) ** 2) / max(np.mean(surprise**2), 1e-12)
        return replace(self, start=self.start - min(share, 0.9) * surprise)


def _centred(values: Floats, groups: Ints) -> Floats:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]


class Stubbornness(NamedTuple):
    """What a log says of κ."""

    rule: Rule
    kappa: Estimate | None  # None if it is not identified, or is not one value
    classes: Sequence[tuple[float, float]] = ()  # of a mixture: each one's share of agents, and κ


def stubbornness(panel: Panel, rules: Sequence[Rule]) -> Stubbornness:
    """Under whichever of these rules fits best."""
    logs = [Log.of(panel, rule) for rule in rules]
    if not len(logs[0].x):
        return Stubbornness(rules[0], None)
    at = int(np.argmin([log.loss(log.kappa_at(log.best())) for log in logs]))
    classes = _mixture(logs[at])
    kappa = None if classes else _one_value(logs[at], bool(panel.scored.any()))
    return Stubbornness(rules[at], kappa, classes)


def _one_value(log: Log, noisy: bool) -> Estimate | None:
    """Where starts may be noisy, the interval holds both the κ with that noise and without."""
    found = [_jackknifed(each) for each in ([log, log.with_noisy_starts()] if noisy else [log])]
    kept = found[0]._replace(low=min(e.low for e in found), high=max(e.high for e in found))
    least, *others = (log.loss(log.kappa_at(each)) for each in (kept.mean, 0.1, 0.9))
    flat = max(others) < 1.001 * least + 1e-14
    if flat or max(kept.mean, kept.high) >= _KEPT[1] - 1e-3 or kept.high <= 0:
        return None
    mean, low, high = (math.nan if math.isnan(e) else log.kappa_at(max(e, 0)) for e in kept[:3])
    return kept._replace(mean=mean, low=low, high=high, error=math.nan)


def _jackknifed(log: Log) -> Estimate:
    parts = int(log.part.max()) + 1
    if parts < FEWEST_SEEDS:
        return around(log.best(), math.nan, 1)
    refits = np.array([log.best(log.where(log.part != part)) for part in range(parts)])
    return around(log.best(), float(refits.std() * math.sqrt(parts - 1)), parts)


def _mixture(log: Log) -> list[tuple[float, float]]:
    """Two classes of agent, if once told apart in some rounds they fit the others far better."""
    seen = log.where(log.round % 2 == 0)
    unseen = log.where(log.round % 2 == 1)
    one = log.kappa_at(log.best(seen))
    if not len(unseen.x) or unseen.loss(one) < 1e-10:
        return []
    speakers = int(log.speaker.max()) + 1
    tries = []
    for guess in ((0.05, 0.5), (0.3, 0.9)):
        kappas = np.array([log.kappa_at(kept) for kept in guess])
        channel = np.array([0.5, 1, 0, 0])
        for _ in range(12):
            misses = [seen.errors(kappa, channel)[0] ** 2 for kappa in kappas]
            firm = np.argmin([np.bincount(seen.speaker, each, speakers) for each in misses], axis=0)
            for side in np.unique(firm[seen.speaker]):
                kappas[side] = _given(seen.where(firm[seen.speaker] == side), log, channel)
            channel = seen.errors(kappas[firm[seen.speaker]])[1]
        loss = np.mean(unseen.errors(kappas[firm[unseen.speaker]], channel)[0] ** 2)
        tries.append((loss, firm[np.unique(log.speaker)].mean(), *np.maximum(kappas, 0)))
    loss, share, low, high = min(tries)
    apart = max(low, high) > _APART * min(low, high) and _FEWEST <= share <= 1 - _FEWEST
    if not (apart and loss < _MIXED * unseen.loss(one)):
        return []
    return sorted([(1 - float(share), float(low)), (float(share), float(high))], key=lambda c: c[1])


def _given(rows: Log, log: Log, channel: Floats) -> float:
    """The best κ for some rows, under a channel that is known."""
    found = minimize_scalar(
        lambda kept: np.sum(rows.errors(log.kappa_at(kept), channel)[0] ** 2), bounds=(0, _KEPT[1])
    )
    return log.kappa_at(float(found.x))
