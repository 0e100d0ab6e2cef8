"""Compiled kernels for a round of belief agents, each of whom hears in its own seeded order.

The order is a Fisher–Yates shuffle from the last place to the first, and is part of the results
format. Drawing it backwards lets the fast kernel sum a round in one pass.
"""

from typing import NamedTuple

import numpy as np

from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.belief import Beliefs, Rule, credence, hear, new_log, steps_per_utterance
from swaylab.numerics.compiling import never_small, njit
from swaylab.numerics.network import Hearing, in_parallel
from swaylab.numerics.rng import bits

_FORGOTTEN = 1e-18  # older utterances are below the precision of a float
_ONE = np.uint64(1)
_HALF_WORD = np.uint64(32)
_HEAVIEST = 1e100
_NO_LOG = new_log(0)


@njit(inline="always")
def _draw(state: np.uint64, below: np.uint64) -> tuple[np.uint64, np.uint64]:
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, ((state >> _HALF_WORD) * below) >> _HALF_WORD


@njit(inline="always")
def shuffle(places: Ints, count: int, key: np.uint64, listener: int) -> None:
    """Write a listener's order of hearing into the start of `places`.

    Args:
        places: The array that receives a permutation of the numbers below `count`.
        count: How many speakers the listener hears.
        key: The key of the round's orders of hearing.
        listener: The agent who hears.
    """
    for place in range(count):
        places[place] = place
    state = bits(key, listener)
    for left in range(count, 0, -1):
        state, pick = _draw(state, np.uint64(left))
        places[pick], places[left - 1] = places[left - 1], places[pick]


class Force(NamedTuple):
    """Force weighs a step by its argument: strength × repetition ** (times heard before)."""

    read: Ints  # (topics, speakers)
    strengths: Floats
    repetition: float
    times: Ints  # (listeners, arguments), which hearing adds to


TopicArrays = tuple[Floats, Floats, Floats, Floats, Floats]  # one row of each array of Beliefs
StepTerms = tuple[float, float, bool]  # a Rule without its links


@njit(cache=True, error_model="numpy")
def _absorb(held: TopicArrays, terms: StepTerms, low: int, sums: Floats) -> None:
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


@njit(cache=True, nogil=True, error_model="numpy")
def _absorb_means(
    held: TopicArrays, terms: StepTerms, said: Floats, heard: Floats, among: Floats
) -> None:
    """Add an averaged round to beliefs, from each listener's Σ w e, Σ w and Σ trust."""
    prior, kappa, total, count, opinion = held
    gamma, weight, _ = terms
    for at in range(len(said)):
        if heard[at] > 0 and kappa[at] < np.inf:
            total[at] = gamma * total[at] + weight * said[at] / among[at]
            count[at] = gamma * count[at] + weight * heard[at] / among[at]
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
    terms: StepTerms,
    held: TopicArrays,
) -> None:
    """Play a round on one topic with no links and no bound, where it is a discounted sum."""
    within = 1.0 if terms[2] else terms[0]
    most = np.diff(starts[low : high + 1]).max()
    unheard = np.empty(most)
    their_weights = np.empty(most)
    sums = np.empty((high - low, 3))
    for row in range(high - low):
        start = np.uint64(starts[low + row])
        left = np.uint64(starts[low + row + 1]) - start
        for place in range(left):
            unheard[place] = evidence[np.uint32(speakers[start + place])]
            if weights is not None:
                their_weights[place] = weights[start + place]
        state = bits(key, low + row)
        said = 0.0
        heard = 0.0
        decay = 1.0
        while left and decay > _FORGOTTEN:
            state, pick = _draw(state, left)
            left -= _ONE
            e = unheard[pick]
            unheard[pick] = unheard[left]
            w = decay
            if weights is not None:
                w = decay * their_weights[pick]
                their_weights[pick] = their_weights[left]
            if e == e:
                said = said + w * e
                heard = heard + w
                decay = decay * within
        sums[row, 0] = said
        sums[row, 1] = heard
        sums[row, 2] = decay
    _absorb(held, terms, low, sums)


@njit(never_small, cache=True, nogil=True)
def _sum_complete(
    low: int, high: int, evidence: Floats, key: np.uint64, terms: StepTerms, held: TopicArrays
) -> None:
    """Do what `_sum_sparse` does on a complete graph, drawing only what is not yet forgotten."""
    within = 1.0 if terms[2] else terms[0]
    others = np.uint64(len(evidence) - 1)
    places = np.arange(len(evidence) - 1)
    picks = np.empty(len(evidence) - 1, np.uint64)
    sums = np.empty((high - low, 3))
    all_said = np.nansum(evidence)
    all_heard = np.count_nonzero(~np.isnan(evidence))
    for listener in range(low, high):
        if within == 1.0:  # nothing is forgotten within a round, so order does not matter
            spoke = not np.isnan(evidence[listener])
            said = max(all_said - (evidence[listener] if spoke else 0.0), 0.0)
            sums[listener - low] = said, float(all_heard - spoke), 1.0
            continue
        state = bits(key, listener)
        left = others
        said = 0.0
        heard = 0.0
        decay = 1.0
        while left and decay > _FORGOTTEN:
            state, pick = _draw(state, left)
            left -= _ONE
            place = places[pick]
            places[pick] = places[left]
            picks[left] = pick
            e = evidence[place + (place >= listener)]
            if e == e:
                said = said + decay * e
                heard = heard + decay
                decay = decay * within
        for moved in picks[left:]:
            places[moved] = moved
        sums[listener - low] = said, heard, decay
    _absorb(held, terms, low, sums)


@njit(cache=True, nogil=True, error_model="numpy")
def _step_round(
    listeners: Ints,
    starts: Ints,
    speakers: Ints | None,
    weights: Floats | None,
    evidence: Floats,
    key: np.uint64,
    rule: Rule,
    bounds: Floats,
    force: Force | None,
    among: Floats | None,
    beliefs: Beliefs,
    log: Floats,
) -> int:
    """Play any round one step at a time, and return the number of rows logged.

    An averaged round must not depend on its order. So its bounds are measured from the opinions at
    its start, and only earlier rounds count as repetitions of an argument.
    """
    logged = 0
    stepped = np.zeros(len(evidence), np.bool_)
    w = np.empty(len(evidence))
    for listener in listeners:
        start = starts[listener]
        order = np.empty(starts[listener + 1] - start, np.int64)
        shuffle(order, len(order), key, listener)
        stepped[:] = False
        view = beliefs.opinion[:, listener]
        view = view.copy() if rule.averaged else view
        if force is not None:
            times = force.times[listener].copy() if rule.averaged else force.times[listener]
        for place in order:
            speaker = place + (place >= listener) if speakers is None else speakers[start + place]
            w[:] = 1.0 if weights is None else weights[start + place]
            if among is not None:
                w /= among[:, listener]
            bound = bounds[listener]
            if force is not None:
                for topic in range(len(w)):
                    argument = force.read[topic, speaker]
                    if argument >= 0 and abs(evidence[topic, speaker] - view[topic]) <= bound:
                        repeated = np.float64(force.repetition) ** float(times[argument])
                        w[topic] *= force.strengths[argument] * min(repeated, _HEAVIEST)
                        force.times[listener, argument] += 1
            logged = hear(
                beliefs, rule, listener, speaker, evidence, w, view, bound, stepped, log, logged
            )
    return logged


class Listening(NamedTuple):
    """A Listening holds everything that the kernels need to play one round."""

    rule: Rule
    hearing: Hearing
    evidence: Floats  # (topics, speakers); NaN is no step
    order: np.uint64  # the key of the listeners' orders of hearing
    bounds: Floats | None = None  # how far evidence may lie from each listener's opinion
    force: Force | None = None
    # The ties over which an averaged round takes its mean, if interventions have scaled `hearing`.
    unscaled: Hearing | None = None

    @property
    def reach(self) -> Floats:
        """Return how far evidence may lie from each listener's opinion and still be heard."""
        return np.ones(len(self.hearing.starts) - 1) if self.bounds is None else self.bounds

    def trust_heard(self, opinion: Floats) -> Floats | None:
        """Return the divisor of an averaged round's weights, as (topics, listeners), or None."""
        if not self.rule.averaged:
            return None
        ties = self.unscaled or self.hearing
        reach = self.reach
        rows = zip(self.evidence, opinion, strict=True)
        return np.array([ties.sums(evidence, view, reach).weight for evidence, view in rows])


def listen(beliefs: Beliefs, listening: Listening) -> None:
    """Advance every belief by one round of evidence, in place."""
    rule, hearing, evidence, order, bounds, force, _ = listening
    starts, speakers, weights = hearing
    if bounds is not None or force is not None or rule.links.any():
        among = listening.trust_heard(beliefs.opinion)
        terms = (*hearing, evidence, order, rule, listening.reach, force, among, beliefs, _NO_LOG)
        in_parallel(lambda low, high: _step_round(np.arange(low, high), *terms), hearing)
        return
    if rule.averaged:
        _average(beliefs, listening)
        return

    def advance(low: int, high: int) -> None:
        for topic, row in enumerate(evidence):
            held = tuple(array[topic] for array in beliefs)
            if speakers is None:
                _sum_complete(low, high, row, order, rule[:3], held)
            else:
                _sum_sparse(low, high, starts, speakers, weights, row, order, rule[:3], held)

    in_parallel(advance, hearing)


def _average(beliefs: Beliefs, listening: Listening) -> None:
    """Play an averaged round with no links, bound or arguments, which needs no order of hearing."""
    for topic, row in enumerate(listening.evidence):
        terms = (row, beliefs.opinion[topic], listening.reach)
        said, heard = listening.hearing.sums(*terms)
        among = listening.unscaled.sums(*terms).weight if listening.unscaled else heard
        held = tuple(array[topic] for array in beliefs)
        _absorb_means(held, listening.rule[:3], said, heard, among)


def listen_singly(
    beliefs: Beliefs, listening: Listening, listeners: Ints, log: Floats = _NO_LOG
) -> int:
    """Advance some listeners as `listen` would, but step by step, and return the rows logged.

    Args:
        beliefs: Every agent's state. Changed in place.
        listening: The round.
        listeners: The agents to advance.
        log: Rows of `STEP_COLUMNS`, to which steps are written while there is room.
    """
    rule, hearing, evidence, order, _, force, _ = listening
    reach = listening.reach
    among = listening.trust_heard(beliefs.opinion)
    return _step_round(
        listeners, *hearing, evidence, order, rule, reach, force, among, beliefs, log
    )


def listen_logged(beliefs: Beliefs, listening: Listening, listeners: Ints) -> Floats:
    """Advance some listeners, and return their steps in order, as rows of `STEP_COLUMNS`.

    Args:
        beliefs: Every agent's state. Changed in place.
        listening: The round.
        listeners: The agents to advance.
    """
    starts = listening.hearing.starts
    degrees = starts[listeners + 1] - starts[listeners]
    log = new_log(degrees * steps_per_utterance(listening.rule))
    return log[: listen_singly(beliefs, listening, listeners, log)]
