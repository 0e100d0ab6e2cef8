"""Measures of the shape of opinions and ties: camps, clusters, cycles and echo chambers."""

import math
from typing import NamedTuple

import numpy as np

from swaylab.analysis.stats.estimates import average
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Flags, Floats, Ints, Matrix, gini, widened
from swaylab.numerics.network import Hearing, Network
from swaylab.numerics.options import leaders
from swaylab.runner.replay import Learning
from swaylab.runner.store.journal import Journal
from swaylab.sim.log import Delivery, RoundResult
from swaylab.sim.records import Run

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


DISTANT = 0.2  # a tie is distant if the opinions at its ends differ by more than this


class Exposed(NamedTuple):
    """An Exposed records who heard whom, as found by replaying a run."""

    heard: RoundResult | None  # the last round whose messages were heard
    last: RoundResult
    attention: Ints  # each agent's number of listeners, summed over rounds


def exposed(journal: Journal, run: Run, played: int) -> Exposed:
    """Return who heard whom in a run.

    Args:
        journal: The results folder.
        run: The run.
        played: The number of rounds to replay.
    """
    replay = Learning(journal, run)
    heard = None
    replay.stored = played
    attention = np.zeros(run.size, np.int64)
    for last, _ in replay.knowledge(attention[:0]):
        if last.messages.evidence is not None and last.conditions.round < played - 1:
            heard = last
            attention = attention + last.delivery.network.audience[: run.size]
    return Exposed(heard, last, attention)


def echo(found: Exposed, rows: slice, row: int, final: Floats, counted: Flags) -> dict[str, float]:
    """Return the measures of echo chambers on one row of a topic, by name.

    Args:
        found: Who heard whom.
        rows: The rows of the whole topic.
        row: The row to measure.
        final: The final opinions on all rows, with the shape (rows, agents).
        counted: Whether each agent counts in the outcomes.
    """
    if found.heard is None:
        return {}
    said = found.heard.said.latest
    ties = found.last.delivery.ties
    assert said.evidence is not None
    read = np.where(
        np.isnan(said.evidence[row]) & (said.statuses()[row] == Status.OK),
        said.opinion[row],
        said.evidence[row],
    )
    plain = Hearing(*found.heard.delivery.network.hearing[:2], None)
    anywhere = (np.zeros(len(read)), np.ones(len(read)))
    total, heard = plain.sums(read, *anywhere)
    squares, _ = plain.sums(read**2, *anywhere)
    several = (heard > 1) & widened(counted, len(heard), False)
    variances = (squares[several] - total[several] ** 2 / heard[several]) / (heard[several] - 1)
    shares = final[rows] if rows.stop - rows.start > 1 else np.array([final[row], 1 - final[row]])
    camps = np.where(leaders(shares).sum(axis=0) == 1, shares.argmax(axis=0), np.nan)
    return {
        "heard_variety": float(average(np.sqrt(np.maximum(variances, 0).round(14)))),
        "cross_edges": _beyond(ties, camps, 0.5),
        "distant_edges": _beyond(ties, final[row], DISTANT),
        "attention_gini": gini(found.attention),
    }


def _beyond(ties: Network, values: Floats, reach: float) -> float:
    """Return the share of ties whose ends differ by more than `reach`, where both have a value."""
    plain = Hearing(ties.starts, ties.speakers, None)
    values = widened(values, ties.size, np.nan)
    known = ~np.isnan(values)
    near, every = (
        plain.sums(values, values, np.full(ties.size, r)).weight[known].sum()
        for r in (reach, np.inf)
    )
    return float(1 - near / every) if every else np.nan
