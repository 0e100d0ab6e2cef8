"""Runs side by side, as a fit sees them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from swaylab.analysis.stats.estimates import average
from swaylab.numerics.arrays import Flags, Floats, Ints, Matrix

_REPEATS = 0.2
_PARTS = 10
_PLIANCIES = np.array([0, 0.03, 0.1, 0.25, 0.6])


class Series(NamedTuple):
    """One topic of one run. Its speakers are the agents, and then any broadcasters."""

    opinions: Floats  # (rounds, speakers), NaN where missing
    trusts: Sequence[Matrix]  # W, for each round that is listened to
    seed: Hashable = 0
    topic: str = ""
    given: Flags | None = None  # like `opinions`: what no model is to explain, such as a commitment
    scored: Flags | bool = True  # by speaker: whether its opinions are noisy scores
    stated: Floats | float = np.nan  # the self-weight that a prompt stated
    firmness: Floats | float = 0  # by speaker: equal for those whom their study made alike


def _numbered(values: Sequence[Hashable]) -> Ints:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


@dataclass
class Panel:
    """Arrays are by speaker, of all series in a row."""

    opinions: Floats  # (rounds, speakers)
    start: Floats  # round 0, with its run's mean where it is missing
    given: Flags  # (rounds, speakers)
    scored: Flags
    stated: Floats
    firmness: Floats
    trusts: list[Matrix]
    degrees: list[Ints]  # how many each speaker hears, by round
    series: Ints
    seed: Ints  # numbered from 0, as are the topics
    topic: Ints

    @classmethod
    def of(cls, every: Sequence[Series]) -> "Panel":
        """The series side by side."""
        rounds = max(len(s.opinions) for s in every)
        sizes = [s.opinions.shape[1] for s in every]

        def joined(arrays: Sequence[np.ndarray], fill: float) -> np.ndarray:
            return np.hstack(
                [np.pad(a, ((0, rounds - len(a)), (0, 0)), constant_values=fill) for a in arrays]
            )

        def by_speaker(values: Sequence[Any]) -> np.ndarray:
            return np.concatenate(
                [np.broadcast_to(v, n) for v, n in zip(values, sizes, strict=True)]
            )

        trusts = []
        known = dict[tuple[int, ...], Matrix]()
        for round_ in range(rounds - 1):
            blocks = [s.trusts[min(round_, len(s.trusts) - 1)] for s in every]
            key = tuple(map(id, blocks))
            if key not in known:
                known[key] = sparse.block_diag(blocks, format="csr")
            trusts.append(known[key])
        given = [np.zeros(s.opinions.shape, bool) if s.given is None else s.given for s in every]
        firsts = (s.opinions[0] for s in every)
        return cls(
            joined([s.opinions for s in every], np.nan),
            np.concatenate([np.where(np.isnan(x), average(x), x) for x in firsts]),
            joined(given, False),
            by_speaker([s.scored for s in every]),
            by_speaker([s.stated for s in every]),
            by_speaker([s.firmness for s in every]),
            trusts,
            [np.diff(trust.indptr) - (trust.diagonal() > 0) for trust in trusts],
            np.repeat(np.arange(len(every)), sizes),
            np.repeat(_numbered([s.seed for s in every]), sizes),
            np.repeat(_numbered([s.topic for s in every]), sizes),
        )

    def focused(self, on: Flags) -> "Panel":
        """With everyone else's opinions as given inputs."""
        return replace(self, given=self.given | ~on)

    @cached_property
    def continuous(self) -> bool:
        """Whether those who move at all hardly ever repeat an opinion, as one does on a scale."""
        changes = np.diff(self.opinions, axis=0)
        moving = changes[:, (np.abs(changes) > 0).any(axis=0)]
        return len(changes) > 1 and bool((moving == 0).sum() < _REPEATS * np.isfinite(moving).sum())

    @property
    def never_move(self) -> Flags:
        """Those who keep one opinion throughout, where that cannot be chance."""
        changes = np.diff(self.opinions, axis=0)
        kept = ((changes == 0).sum(axis=0) > 1) & ~(np.abs(changes) > 0).any(axis=0)
        return kept & self.continuous & (self.degrees[0] > 0)

    @property
    def seeds(self) -> int:
        """How many have anything to explain."""
        return len(np.unique(self.seed[self.explained.any(axis=0)]))

    @cached_property
    def jackknife(self) -> list["Panel"]:
        """The same without each of up to ten parts of the seeds."""
        seeds = np.unique(self.seed[self.explained.any(axis=0)])
        parts = (np.isin(self.seed, seeds[at::_PARTS]) for at in range(min(len(seeds), _PARTS)))
        return [replace(self, opinions=np.where(out, np.nan, self.opinions)) for out in parts]

    @property
    def topics(self) -> int:
        """How many there are."""
        return int(self.topic.max()) + 1

    @cached_property
    def explained(self) -> Flags:
        """For each round after the first, the opinions on which a model is judged."""
        return ~(np.isnan(self.opinions[1:] + self.opinions[0]) | self.given[1:])

    def classes(self, values: Floats, most: int = 6) -> Ints:
        """By speaker, one for each value among those who can move; or else for each quantile."""
        moving = values[self.explained.any(axis=0)]
        levels = np.unique(moving)
        if len(levels) > most:
            levels = np.unique(np.quantile(moving, np.arange(1, most + 1) / most, method="lower"))
        return np.minimum(levels.searchsorted(values), len(levels) - 1)

    @cached_property
    def earliest(self) -> Floats:
        """The start; or where that is missing, the first opinion that is not."""
        first = self.opinions[np.isnan(self.opinions).argmin(axis=0), np.arange(len(self.start))]
        return np.where(np.isnan(first), self.start, first)

    @cached_property
    def pliancy(self) -> Floats:
        """By speaker, the one of a few weights on those heard that best gives its own path."""
        latest = self.earliest
        shape = (len(self.start), len(_PLIANCIES))
        # Each path is start · kept + gathered, and the start that fits it best is used.
        kept = np.ones(shape)
        gathered = np.zeros(shape)
        sums = np.zeros((3, *shape))
        for round_, seen in enumerate(self.opinions):
            known = ~np.isnan(seen)
            rest = np.nan_to_num(seen[:, None] - gathered)
            latest = np.where(known, seen, latest)
            sums += [rest**2, rest * kept, known[:, None] * kept**2]
            heard = self.trusts[min(round_, len(self.trusts) - 1)] @ latest
            kept *= 1 - _PLIANCIES
            gathered += _PLIANCIES * (heard[:, None] - gathered)
        return _PLIANCIES[np.argmin(sums[0] - sums[1] ** 2 / np.maximum(sums[2], 1e-12), axis=1)]

    @cached_property
    def inputs(self) -> Flags:
        """Where an opinion is given to the models, and not explained by them."""
        return self.given & ~np.isnan(self.opinions)

    @cached_property
    def sample_mean(self) -> Floats:
        """Of the first opinions on each speaker's topic, over all runs."""
        known = ~np.isnan(self.opinions[0])
        counts = np.bincount(self.topic, known)
        return (np.bincount(self.topic, self.start * known) / np.maximum(counts, 1))[self.topic]

    @cached_property
    def surprise(self) -> Floats:
        """How far a first score lies from what everyone else's would predict.

        Under normal noise, its expected error is a fixed share of this.
        """
        noisy = self.scored & ~np.isnan(self.opinions[0])
        sizes, sums = (
            np.bincount(self.series, each)[self.series] for each in (noisy, self.start * noisy)
        )
        others = (sums - self.start) / np.maximum(sizes - 1, 1)
        said, share = (self.trusts[0] @ each for each in (self.start * noisy, noisy * 1.0))
        heard = np.where(
            (self.degrees[0] > 0) & (share > 0), said / np.maximum(share, 1e-12), others
        )
        around = np.where(
            sizes[:, None] > 1, np.column_stack([others, heard]) - self.sample_mean[:, None], 0
        )
        own = self.start - self.sample_mean
        slopes = np.linalg.lstsq(around[noisy], own[noisy], rcond=1e-8)[0]
        # A sample's own mean makes its members seem to repel one another.
        slopes = slopes if slopes.sum() > 0 else 0 * slopes
        return np.where(noisy, own - around @ slopes, 0)
