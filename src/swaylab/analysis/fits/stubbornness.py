"""κ from a log of beliefs, whatever the channel did to them, and whether one κ describes all.

    x = (κ x₀ + Σ w g(heard)) / (κ + Σ w)

The sums follow the belief rule's forgetting. The channel g may shift and stretch what is heard,
so κ rests on how much of its own start an agent keeps, and not on where others seem to pull it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from swaylab.analysis.fits.panel import Panel
from swaylab.analysis.fits.solver import FEWEST_SEEDS
from swaylab.analysis.stats.estimates import ALPHA, Estimate, around, estimate
from swaylab.numerics import expected
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.belief import Rule

_POWERS = np.arange(2)
_FAITHFUL = np.array([0.5, 1.0])
_VARIED = 0.03  # the spread of the starts in a run, below which they say nothing of κ
_STRETCH = (0.5, 2.0)  # of a channel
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
    powers: Floats  # 1, and the weighted mean of what was heard, less 0.5
    count: Floats  # Σ w
    round: Ints
    speaker: Ints
    part: Ints  # of the seeds
    series: Ints
    faithful: bool = False  # whether the channel is taken to change nothing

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
        columns = (getattr(self, column.name)[rows] for column in fields(self)[:-1])
        return Log(*columns, faithful=self.faithful)  # type: ignore[misc]

    def errors(self, kappa: Floats | float, channel: Floats | None = None) -> tuple[Floats, Floats]:
        """With the channel's coefficients, which are fitted unless they are given."""
        kept = kappa / np.maximum(kappa + self.count, 1e-9)
        rest = self.x - kept * self.start
        terms = (1 - kept)[:, None] * self.powers
        if channel is None and self.faithful:
            channel = _FAITHFUL
        elif channel is None:
            one, heard = terms.T
            apart = heard - one * (one @ heard) / (one @ one)
            stretch = np.clip(apart @ rest / (apart @ apart + 1e-15), *_STRETCH)
            channel = np.array([one @ (rest - stretch * heard) / (one @ one), stretch])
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

    @property
    def _moments(self) -> Ints:
        return np.unique([self.series, self.round], axis=1, return_inverse=True)[1].ravel()

    @property
    def starts_vary(self) -> bool:
        """If they do not, keeping one's start looks just like a shift of the channel."""
        return bool(_centred(self.start, self._moments).std() > _VARIED)

    def distorted(self) -> bool:
        """Whether a faithful channel fits clearly worse than another."""
        errors = [
            each.errors(each.kappa_at(each.best()))[0] ** 2
            for each in (replace(self, faithful=True), replace(self, faithful=False))
        ]
        gain = estimate(np.bincount(self.part, errors[0] - errors[1]) / np.bincount(self.part))
        return bool(gain.mean > 0.05 * errors[0].mean() + 1e-8 and not gain.p > 2 * ALPHA)

    def with_noisy_starts(self) -> "Log":
        """As if a start had as much error as an agent's later opinions have of their own."""
        errors = self.errors(self.kappa_at(self.best()))[0]
        moment = self._moments
        surprise = _centred(self.start, moment)
        share = np.mean(_centred(errors, moment) ** 2) / (np.mean(surprise**2) + 1e-12)
        return replace(self, start=self.start - min(share, 0.9) * surprise)


def _centred(values: Floats, groups: Ints) -> Floats:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]


class Stubbornness(NamedTuple):
    """What a log says of κ."""

    rule: Rule
    kappa: Estimate | None  # None if it is not identified, or is not one value
    classes: Sequence[tuple[float, float]] = ()  # of a mixture: each one's share of agents, and κ
    wobble: float | None = None  # or else how many times as far some move from round to round
    faithful: bool = False  # whether κ had to rest on the channel being faithful


def stubbornness(panel: Panel, rules: Sequence[Rule]) -> Stubbornness:
    """Under whichever of these rules fits best."""
    logs = [Log.of(panel, rule) for rule in rules]
    if not len(logs[0].x):
        return Stubbornness(rules[0], None)
    at = int(np.argmin([log.loss(log.kappa_at(log.best())) for log in logs]))
    log = logs[at]
    classes = _mixture(log) if log.starts_vary else []
    wobble = None if classes else _unequal_wobble(log)
    if classes or wobble or (not log.starts_vary and log.distorted()):
        return Stubbornness(rules[at], None, classes, wobble)
    log = replace(log, faithful=not log.starts_vary)
    foreign = bool(panel.scored.any())  # whose channel and noise are not known
    kappa = _one_value(log, foreign and log.starts_vary)
    if kappa and foreign and log.faithful:
        kappa = None if kappa.low <= 0 or kappa.mean <= 0 else around(kappa.mean, math.nan, 1)
    return Stubbornness(rules[at], kappa, faithful=log.faithful)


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
        channel = _FAITHFUL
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


def _unequal_wobble(log: Log) -> float | None:
    """Chance in what is heard moves the pliable further, even where all are drawn to one place.

    Agents are sorted in their first rounds, and compared in the rest. All must hear alike.
    """
    order = np.lexsort((log.round, log.speaker))
    errors = log.errors(log.kappa_at(log.best()))[0][order]
    same = np.diff(log.speaker[order]) == 0
    squares = np.diff(errors)[same] ** 2
    speaker, round_, series = (
        each[order][1:][same] for each in (log.speaker, log.round, log.series)
    )
    counts = log.count[log.round == log.round.max()]
    if len(np.unique(round_)) < 4 or counts.max() > 1.1 * counts.min():
        return None
    early = round_ < np.median(round_)
    sizes = np.log(np.bincount(speaker, squares * early)[speaker] + 1e-12)
    restless = (_centred(sizes, np.unique(series, return_inverse=True)[1]) > 0)[~early]
    if not _FEWEST <= restless.mean() <= 1 - _FEWEST:
        return None
    more, less = (math.sqrt(squares[~early][side].mean()) for side in (restless, ~restless))
    return more / max(less, 1e-9) if more > max(_APART * less, 0.005) else None


def _given(rows: Log, log: Log, channel: Floats) -> float:
    """The best κ for some rows, under a channel that is known."""
    found = minimize_scalar(
        lambda kept: np.sum(rows.errors(log.kappa_at(kept), channel)[0] ** 2), bounds=(0, _KEPT[1])
    )
    return log.kappa_at(float(found.x))
