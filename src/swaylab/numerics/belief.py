"""The belief step. An opinion is a Beta(α, β) credence, held as its distance from the prior:

total = α − α₀,  count = (α + β) − κ,  opinion = (κ b₀ + total) / (κ + count)
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from swaylab.numerics.arrays import Flags, Floats, Ints


class Beliefs(NamedTuple):
    """Arrays of shape (topics, agents). An infinite κ never moves."""

    prior: Floats
    kappa: Floats
    total: Floats
    count: Floats  # type: ignore[assignment]
    opinion: Floats

    @classmethod
    def starting(cls, prior: Floats, kappa: Floats) -> "Beliefs":
        """Those of agents who have heard nothing yet."""
        zeros = np.zeros(prior.shape)
        return cls(prior.copy(), kappa.copy(), zeros, zeros.copy(), prior.copy())


class Rule(NamedTuple):
    """How belief agents weigh and forget."""

    gamma: float
    weight: float
    per_round: bool  # forget once a round, not once an utterance
    links: Floats  # links[p, q] is the strength from topic p to topic q
    averaged: bool = False  # a round is one step on the mean heard, of which each utterance is part


# The columns of a log of steps. `via` is the topic that was spoken of, `count` the discounted
# evidence before the step, and `decay` the forgetting that the step applied.
STEP_COLUMNS = (
    *("listener", "speaker", "topic", "via"),
    *("evidence", "weight", "before", "after", "count", "decay"),
)


@njit(inline="always")
def credence(prior: float, kappa: float, total: float, count: float) -> float:
    """The mean of the Beta, from the prior and the weighted sum and count of evidence."""
    if kappa + count <= 0:
        return prior
    return min((kappa * prior + total) / (kappa + count), 1.0)


@njit(cache=True, nogil=True)
def hear(
    beliefs: Beliefs,
    rule: Rule,
    listener: int,
    speaker: int,
    evidence: Floats,
    weights: Floats,
    view: Floats,
    bound: float,
    stepped: Flags,
    log: Floats,
    logged: int,
) -> int:
    """Take one utterance's steps: for each topic that it addresses, that topic and then its links.

    These are by topic: `weights`, the `view` from which `bound` is measured, and `stepped`, which
    marks those that moved earlier in this round. Steps are written to `log` from row `logged` while
    there is room, and the next free row is returned.
    """
    prior, kappa, total, count, opinion = beliefs
    topics = len(prior)
    for via in range(topics):
        heard = evidence[via, speaker]
        if not abs(heard - view[via]) <= bound:  # missing, or too far from its view
            continue
        for offset in range(topics):
            topic = (via + offset) % topics
            strength = rule.links[via, topic] if offset else 1.0
            if strength == 0 or kappa[topic, listener] == np.inf:
                continue
            e = heard if strength > 0 else 1 - heard
            w = rule.weight * weights[via] * abs(strength)
            decay = 1.0 if rule.per_round and stepped[topic] else rule.gamma
            stepped[topic] = True
            at = (topic, listener)
            before = opinion[at]
            counted = count[at]
            total[at] = decay * total[at] + w * e
            count[at] = decay * counted + w
            opinion[at] = credence(prior[at], kappa[at], total[at], count[at])
            if logged < len(log):
                who = (float(listener), float(speaker), float(topic), float(via))
                for column, value in enumerate((*who, e, w, before, opinion[at], counted, decay)):
                    log[logged, column] = value
                logged += 1
    return logged


def steps_per_utterance(rule: Rule) -> int:
    """The most that one can cause: one for each topic, and one for each link."""
    return len(rule.links) + int(np.count_nonzero(rule.links))


def new_log(rows: int | Ints) -> Floats:
    """Room for so many steps."""
    return np.empty((int(np.sum(rows)), len(STEP_COLUMNS)))
