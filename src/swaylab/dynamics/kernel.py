"""A round of listening, compiled. Each listener hears its neighbours in a seeded order of its own.

The order is a Fisher–Yates shuffle from the last place to the first, and is part of the results
format. Drawing it backwards lets the fast kernel sum a round in one pass.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np
from numba import njit

from swaylab.dynamics.arrays import Floats, Ints
from swaylab.dynamics.belief import Beliefs, Rule, credence, hear, new_log, steps_per_utterance
from swaylab.dynamics.chance import bits

_FORGOTTEN = 1e-18  # older utterances are below the precision of a float
_EDGES_PER_THREAD = 100_000
_HEAD_START = 40_000  # edges that this thread sums while the others wake
_ONE, _HALF_WORD = np.uint64(1), np.uint64(32)
_NO_LOG = new_log(0)


class Hearing(NamedTuple):
    """Listener i hears `speakers[starts[i]:starts[i + 1]]`; with no `speakers`, everyone else."""

    starts: Ints
    speakers: Ints | None
    weights: Floats | None  # multiples of the rule's weight


@njit(inline="always")
def _draw(state: np.uint64, below: np.uint64) -> tuple[np.uint64, np.uint64]:
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, ((state >> _HALF_WORD) * below) >> _HALF_WORD


Topic = tuple[Floats, Floats, Floats, Floats, Floats]  # one row of each array of Beliefs
Terms = tuple[float, float, bool]  # a Rule without its links


@njit(cache=True, error_model="numpy")
def _absorb(held: Topic, terms: Terms, low: int, sums: Floats) -> None:
    """Add a round to beliefs. A row of `sums` is its evidence, its weight, and its forgetting."""
    prior, kappa, total, count, opinion = held
    gamma, weight, per_round = terms
    for row in range(len(sums)):
        at = np.uint64(low + row)
        if sums[row, 1] > 0 and kappa[at] < np.inf:
            decay = gamma if per_round else sums[row, 2]
            total[at] = decay * total[at] + weight * sums[row, 0]
            count[at] = decay * count[at] + weight * sums[row, 1]
            opinion[at] = credence(prior[at], kappa[at], total[at], count[at])


@njit(cache=True, nogil=True)
def _sum_sparse(
    low: int,
    high: int,
    starts: Ints,
    speakers: Ints,
    weights: Floats | None,
    evidence: Floats,
    key: np.uint64,
    terms: Terms,
    held: Topic,
) -> None:
    """One topic with no links and no bound, where a round is a discounted sum."""
    within = 1.0 if terms[2] else terms[0]
    most = np.diff(starts[low : high + 1]).max()
    unheard, their_weights = np.empty(most), np.empty(most)
    sums = np.empty((high - low, 3))
    for row in range(high - low):
        start = np.uint64(starts[low + row])
        left = np.uint64(starts[low + row + 1]) - start
        for place in range(left):
            unheard[place] = evidence[np.uint32(speakers[start + place])]
            if weights is not None:
                their_weights[place] = weights[start + place]
        state, said, heard, decay = bits(key, low + row), 0.0, 0.0, 1.0
        while left and decay > _FORGOTTEN:
            state, pick = _draw(state, left)
            left -= _ONE
            e, unheard[pick], w = unheard[pick], unheard[left], decay
            if weights is not None:
                w, their_weights[pick] = decay * their_weights[pick], their_weights[left]
            if e == e:
                said, heard, decay = said + w * e, heard + w, decay * within
        sums[row, 0], sums[row, 1], sums[row, 2] = said, heard, decay
    _absorb(held, terms, low, sums)


@njit(cache=True, nogil=True)
def _sum_complete(
    low: int, high: int, evidence: Floats, key: np.uint64, terms: Terms, held: Topic
) -> None:
    """The same on a complete graph, in time that grows with N: it draws only what is remembered."""
    within, others = 1.0 if terms[2] else terms[0], np.uint64(len(evidence) - 1)
    places, picks = np.arange(len(evidence) - 1), np.empty(len(evidence) - 1, np.uint64)
    sums = np.empty((high - low, 3))
    all_said, all_heard = np.nansum(evidence), np.count_nonzero(~np.isnan(evidence))
    for listener in range(low, high):
        if within == 1.0:  # order is of no account
            spoke = not np.isnan(evidence[listener])
            said = max(all_said - (evidence[listener] if spoke else 0.0), 0.0)
            sums[listener - low] = said, float(all_heard - spoke), 1.0
            continue
        state, left, said, heard, decay = bits(key, listener), others, 0.0, 0.0, 1.0
        while left and decay > _FORGOTTEN:
            state, pick = _draw(state, left)
            left -= _ONE
            place, places[pick], picks[left] = places[pick], places[left], pick
            e = evidence[place + (place >= listener)]
            if e == e:
                said, heard, decay = said + decay * e, heard + decay, decay * within
        for moved in picks[left:]:
            places[moved] = moved
        sums[listener - low] = said, heard, decay
    _absorb(held, terms, low, sums)


@njit(cache=True, nogil=True)
def _step_round(
    listeners: Ints,
    starts: Ints,
    speakers: Ints | None,
    weights: Floats | None,
    evidence: Floats,
    key: np.uint64,
    rule: Rule,
    bounds: Floats,
    beliefs: Beliefs,
    log: Floats,
) -> int:
    """Any round, one step at a time."""
    logged = 0
    stepped = np.zeros(len(evidence), np.bool_)
    for listener in listeners:
        start = starts[listener]
        order = np.arange(starts[listener + 1] - start)
        state = bits(key, listener)
        for left in range(len(order), 0, -1):
            state, pick = _draw(state, np.uint64(left))
            order[pick], order[left - 1] = order[left - 1], order[pick]
        stepped[:] = False
        for place in order:
            speaker = place + (place >= listener) if speakers is None else speakers[start + place]
            w = 1.0 if weights is None else weights[start + place]
            bound = bounds[listener]
            logged = hear(
                beliefs, rule, listener, speaker, evidence, w, bound, stepped, log, logged
            )
    return logged


def listen(
    beliefs: Beliefs,
    rule: Rule,
    hearing: Hearing,
    evidence: Floats,
    key: np.uint64,
    bounds: Floats | None = None,
) -> None:
    """Advance every belief by one round of evidence, in place. NaN is no step."""

    starts, speakers, weights = hearing

    def advance(low: int, high: int) -> None:
        if bounds is not None or rule.links.any():
            listeners, reach = np.arange(low, high), _reach(bounds, hearing)
            _step_round(listeners, *hearing, evidence, key, rule, reach, beliefs, _NO_LOG)
            return
        for topic, row in enumerate(evidence):
            held = tuple(array[topic] for array in beliefs)
            if speakers is None:
                _sum_complete(low, high, row, key, rule[:3], held)
            else:
                _sum_sparse(low, high, starts, speakers, weights, row, key, rule[:3], held)

    _in_parallel(advance, starts)


def listen_logged(
    beliefs: Beliefs,
    rule: Rule,
    hearing: Hearing,
    evidence: Floats,
    key: np.uint64,
    bounds: Floats | None,
    listeners: Ints,
) -> Floats:
    """Advance some listeners as `listen` would, and return their steps in the order taken."""
    degrees = hearing.starts[listeners + 1] - hearing.starts[listeners]
    log = new_log(degrees * steps_per_utterance(rule))
    reach = _reach(bounds, hearing)
    return log[: _step_round(listeners, *hearing, evidence, key, rule, reach, beliefs, log)]


def _reach(bounds: Floats | None, hearing: Hearing) -> Floats:
    return np.ones(len(hearing.starts) - 1) if bounds is None else bounds


def _in_parallel(work: Callable[[int, int], None], starts: Ints) -> None:
    """Listeners are independent, so the number of threads cannot change a result."""
    agents, edges = len(starts) - 1, int(starts[-1])
    threads = min(numba.config.NUMBA_NUM_THREADS, edges // _EDGES_PER_THREAD)  # type: ignore[attr-defined]
    if threads < 2:
        work(0, agents)
        return
    shares = [_HEAD_START + (edges - _HEAD_START) * part // threads for part in range(1, threads)]
    inner = starts.searchsorted(shares)
    cuts = sorted({0, *inner.tolist(), agents})
    helpers = _helpers(os.getpid())
    others = [helpers.submit(work, *span) for span in pairwise(cuts[1:])]
    work(cuts[0], cuts[1])
    for other in others:
        other.result()


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="swaylab-kernel")
