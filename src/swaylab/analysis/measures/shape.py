"""Measures of the shape of a set of opinions: camps, clusters, cycles and agreement along ties."""

import math

import numpy as np

from swaylab.analysis.stats.estimates import average
from swaylab.numerics.arrays import Flags, Floats, Matrix
from swaylab.sim.log import Delivery

AGREED = 0.05  # a spread below this is a consensus, and has no camps
APART = 0.02  # the gap between two clusters is larger than this
WITHIN = 0.05  # one cluster is no wider than this
_CAMP_SHARE = 0.2
_CAMP_SIZE = 3
_CAMPS_APART = 0.3
_CAMPS_EXPLAIN = 0.9
_LONGEST_PERIOD = 24
_SWING = 0.05


def bimodality(opinions: Floats) -> float:
    """Return the bimodality coefficient, (skewness² + 1) / kurtosis.

    The coefficient is 1 for two camps, 5/9 for a uniform distribution and 1/3 for a normal one.
    """
    centred = opinions - average(opinions)
    squared = centred * centred
    variance = float(average(squared))
    if not variance > 1e-16 or np.count_nonzero(~np.isnan(opinions)) < 3:  # two always give 1
        return math.nan
    skewness_squared = average(squared * centred) ** 2 / variance**3
    return float((skewness_squared + 1) * variance**2 / average(squared * squared))


def polarisation(opinions: Floats) -> Floats:
    """Return the polarisation index of Morales et al. (2015), along the last axis.

    The index is twice the smaller side's share, times the distance between the two sides' means. It
    is 0 if one side of 0.5 is empty, and 1 if half the agents are at 0 and half are at 1.
    """
    sides = opinions > 0.5 + 1e-9, opinions < 0.5 - 1e-9
    sizes = [side.sum(-1) for side in sides]
    pro, con = (
        np.where(side, opinions, 0).sum(-1) / np.maximum(size, 1)
        for side, size in zip(sides, sizes, strict=True)
    )
    return 2 * np.minimum(*sizes) / np.maximum((~np.isnan(opinions)).sum(-1), 1) * (pro - con)


def in_two_camps(opinions: Floats) -> bool:
    """Return whether the opinions form two sizeable, tight groups that lie far apart."""
    ordered = np.sort(opinions[~np.isnan(opinions)])
    size = len(ordered)
    if size < 2 * _CAMP_SIZE:
        return False
    below = np.arange(1, size)
    gaps = (ordered.mean() - np.cumsum(ordered)[:-1] / below) * size / (size - below)
    between = gaps**2 * below * (size - below) / size**2
    cut = int(between.argmax())
    return bool(
        min(cut + 1, size - cut - 1) >= max(_CAMP_SIZE, _CAMP_SHARE * size)
        and gaps[cut] >= _CAMPS_APART
        and between[cut] >= _CAMPS_EXPLAIN * ordered.var()
    )


def period(opinions: Floats) -> int | None:
    """Return the length of a cycle that the last rounds went through twice, or None.

    Args:
        opinions: The opinions, with the shape (rounds, agents).
    """
    recent = opinions[-2 * _LONGEST_PERIOD :]
    recent = recent[:, ~np.isnan(recent).any(axis=0)]
    if not recent.size or np.ptp(recent[len(recent) // 2 :], axis=0).max() < _SWING:
        return None
    for length in range(2, len(recent) // 2 + 1):
        now = recent[-length:]
        before = recent[-2 * length : -length]
        swing = np.ptp(now, axis=0).max()
        if swing >= _SWING and np.abs(now - before).max() <= swing / 10:
            return length
    return None


def edge_agreement(delivery: Delivery, opinions: Floats) -> float:
    """Return the correlation of listeners' and speakers' opinions, weighted by trust."""
    trust: Matrix = delivery.trust
    x = np.pad(
        opinions - average(opinions), (0, trust.shape[0] - len(opinions)), constant_values=np.nan
    )
    known: Flags = ~np.isnan(x)
    x = np.where(known, x, 0)
    listens = known & (delivery.network.degree > 0)
    weight, heard, heard_squared = (listens * (trust @ each) for each in (known * 1.0, x, x * x))
    total = weight.sum()
    if total <= 0:
        return math.nan
    own = weight @ x / total
    other = heard.sum() / total
    scale = (weight @ (x * x) / total - own**2) * (heard_squared.sum() / total - other**2)
    return (
        float((x @ heard / total - own * other) / math.sqrt(scale)) if scale > 1e-32 else math.nan
    )


def clusters(opinions: Floats) -> Floats | None:
    """Return the centres of the opinion clusters, or None if there are no tight clusters."""
    ordered = np.sort(opinions[~np.isnan(opinions)])
    firsts = np.flatnonzero(np.diff(ordered, prepend=-1) > APART)
    sizes = np.diff(firsts, append=len(ordered))
    if not 0 < 2 * len(firsts) <= len(ordered):
        return None
    if (ordered[firsts + sizes - 1] - ordered[firsts] > WITHIN).any():
        return None
    return np.add.reduceat(ordered, firsts) / sizes
