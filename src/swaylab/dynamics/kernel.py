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


@njit(cache=True, nogil=True)
def _sum_round(
    low: int,
    high: int,
    starts: Ints,
    speakers: Ints | None,
    weights: Floats | None,
    evidence: Floats,
    key: np.uint64,
    gamma: float,
    weight: float,
    per_round: bool,
    beliefs: tuple[Floats, Floats, Floats, Floats, Floats],
) -> None:
    """One topic with no links and no bound, where a round is a discounted sum."""
    prior, kappa, total, count, opinion = beliefs
    within = 1.0 if per_round else gamma
    places = np.arange(np.diff(starts[low : high + 1]).max()).astype(np.uint32)
    swapped = np.empty(len(places), np.uint32)
    everyone_said = np.nansum(evidence) if speakers is None else 0.0
    everyone = np.count_nonzero(~np.isnan(evidence)) if speakers is None else 0
    for listener in range(low, high):
        if kappa[listener] == np.inf:
            continue
        start = np.uint64(starts[listener])
        degree = left = np.uint64(starts[listener + 1]) - start
        said, heard, decay = 0.0, 0.0, 1.0
        if speakers is None and within == 1.0:  # order is of no account
            spoke = not np.isnan(evidence[listener])
            said = max(everyone_said - (evidence[listener] if spoke else 0.0), 0.0)
            heard, left = float(everyone - spoke), np.uint64(0)
            degree = left
        state = bits(key, listener)
        while left and decay > _FORGOTTEN:
            state, pick = _draw(state, left)
            left -= _ONE
            place = np.uint64(places[pick])
            places[pick] = places[left]
            if speakers is None:
                swapped[left] = pick
                e = evidence[place + np.uint64(place >= listener)]
            else:
                e = evidence[np.uint32(speakers[start + place])]
            if e == e:
                w = decay if weights is None else decay * weights[start + place]
                said += w * e
                heard += w
                decay *= within
        if speakers is None:
            for moved in swapped[left:degree]:
                places[moved] = moved
        else:
            for fresh in range(degree):
                places[fresh] = fresh
        if heard > 0:
            decay = gamma if per_round else decay
            total[listener] = decay * total[listener] + weight * said
            count[listener] = decay * count[listener] + weight * heard
            opinion[listener] = credence(
                prior[listener], kappa[listener], total[listener], count[listener]
            )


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

    def advance(low: int, high: int) -> None:
        if bounds is not None or rule.links.any():
            listeners, reach = np.arange(low, high), _reach(bounds, hearing)
            _step_round(listeners, *hearing, evidence, key, rule, reach, beliefs, _NO_LOG)
            return
        for topic, row in enumerate(evidence):
            held = tuple(array[topic] for array in beliefs)
            _sum_round(low, high, *hearing, row, key, *rule[:3], held)

    _in_parallel(advance, hearing.starts)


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
    inner = starts.searchsorted([edges * part // threads for part in range(1, threads)])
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
