"""Compiled kernels for arguments: how agents learn, choose and weigh them, and whom they answer."""

import math
from typing import NamedTuple

import numpy as np

from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.compiling import njit
from swaylab.numerics.kernel import shuffle
from swaylab.numerics.rng import bits, unit


class Held(NamedTuple):
    """Held records which arguments each speaker holds on one topic."""

    order: Ints  # (speakers, arguments on the topic): each speaker's, from the oldest
    size: Ints  # how many of those places are filled
    # These are (speakers, all arguments).
    since: Ints  # the round from which the argument is known; −1 if it is not known
    source: Ints  # the speaker from whom it was learned; −1 if it was known at the start
    barred: Flags  # whether an intervention forbids the speaker to hold the argument


class Lesson(NamedTuple):
    """A Lesson is what can be learned in one round on one topic. Its arrays are by speaker."""

    round: int
    read: Ints  # the argument that was read in each speaker's words; −1 for none
    evidence: Floats  # the opinion that was read in each speaker's words
    opinion: Floats
    bounds: Floats  # a listener ignores evidence that is further than this from its opinion
    memory: Floats  # how many arguments a listener can hold
    bias: Floats  # how strongly a listener resists arguments from the other side
    sides: Ints  # by argument: 1 if it is for, and −1 if it is against
    order: np.uint64  # the key of the listeners' orders of hearing
    luck: np.uint64  # the key of the draws that decide whether an argument is accepted


@njit(cache=True, nogil=True)
def learn(
    listeners: Ints,
    starts: Ints,
    speakers: Ints | None,
    credit: Floats | None,
    lesson: Lesson,
    held: Held,
) -> None:
    """Let each listener learn the arguments that it hears, in its own order of hearing.

    An argument that is heard again becomes the newest. A full memory loses its oldest argument.

    Args:
        listeners: The agents who listen.
        starts: Where each listener's edges begin, as in `Hearing`.
        speakers: The speaker on each edge, or None on a complete graph.
        credit: The chance that an argument is accepted along each edge, or None for always.
        lesson: What was said in the round, and the listeners' traits.
        held: The arguments that everyone holds. Changed in place.
    """
    round_, read, evidence, opinion, bounds, memory, bias, sides, key, luck = lesson
    order, sizes, since, source, barred = held
    places = np.empty(np.diff(starts).max(), np.int64)
    for listener in listeners:
        start = starts[listener]
        x = opinion[listener]
        size = sizes[listener]
        degree = starts[listener + 1] - start
        own_luck = bits(luck, listener)
        shuffle(places, degree, key, listener)
        for step in range(degree):
            place = places[step]
            speaker = place + (place >= listener) if speakers is None else speakers[start + place]
            argument = read[speaker]
            if argument < 0 or barred[listener, argument]:
                continue
            if bounds[listener] < 1 and abs(evidence[speaker] - x) > bounds[listener]:
                continue
            if since[listener, argument] >= 0:
                gap = 0
                while order[listener, gap] != argument:
                    gap += 1
            else:
                odds = 1.0 if credit is None else credit[start + place]
                if bias[listener] > 0:
                    odds *= math.exp(min(bias[listener] * sides[argument] * (2 * x - 1), 0.0))
                if odds < 1 and unit(own_luck, speaker) >= odds:
                    continue
                since[listener, argument] = round_ + 1
                source[listener, argument] = speaker
                if size < memory[listener]:
                    gap = size
                    size = size + 1
                else:
                    gap = 0
                    since[listener, order[listener, 0]] = -1
            for later in range(gap + 1, size):
                order[listener, later - 1] = order[listener, later]
            order[listener, size - 1] = argument
        sizes[listener] = size


@njit(cache=True, nogil=True)
def drop(held: Held, memory: Floats) -> None:
    """Remove barred arguments, and then the oldest ones that exceed each agent's `memory`."""
    for agent in range(len(held.size)):
        own = held.order[agent, : held.size[agent]]
        kept = own[~held.barred[agent][own]]
        kept = kept[int(max(len(kept) - memory[agent], 0)) :]
        since = held.since[agent][kept]
        held.since[agent][own] = -1
        held.since[agent][kept] = since
        held.order[agent, : len(kept)] = kept
        held.size[agent] = len(kept)


@njit(cache=True, nogil=True)
def choose(held: Held, sides: Ints, leans: Ints, draws: Floats) -> Ints:
    """Return for each speaker a random held argument that does not oppose its lean, or −1.

    Args:
        held: The arguments that everyone holds.
        sides: For each argument, 1 if it is for and −1 if it is against.
        leans: For each speaker, 1 if it leans for, −1 if against, and 0 if neither.
        draws: A uniform random number for each speaker.
    """
    chosen = np.full(len(draws), -1, np.int16)
    usable = np.empty(len(sides) + 1, np.int16)
    for speaker in range(len(draws)):
        count = 0
        for place in range(held.size[speaker]):
            usable[count] = held.order[speaker, place]
            count += sides[usable[count]] * leans[speaker] >= 0
        if count:
            chosen[speaker] = usable[int(draws[speaker] * count)]
    return chosen


@njit(cache=True, nogil=True)
def weigh(held: Held, sides: Ints, strengths: Floats, uptake: Floats) -> Floats:
    """Return for each speaker the sum of side · ln(1 + strength · uptake) over its arguments.

    Args:
        held: The arguments that everyone holds.
        sides: For each argument, 1 if it is for and −1 if it is against.
        strengths: The strength of each argument.
        uptake: How strongly each speaker responds to an argument.
    """
    totals = np.zeros(len(uptake))
    weights = np.zeros(len(sides))
    last_uptake = 0.0
    for agent in range(len(uptake)):
        if uptake[agent] != last_uptake:
            last_uptake = uptake[agent]
            for argument in range(len(sides)):
                weights[argument] = sides[argument] * math.log1p(strengths[argument] * last_uptake)
        for place in range(held.size[agent]):
            totals[agent] += weights[held.order[agent, place]]
    return totals


@njit(cache=True, nogil=True)
def answered(
    starts: Ints, speakers: Ints | None, weights: Floats | None, audible: Flags, key: np.uint64
) -> Ints:
    """Return for each listener the speaker whom it answers, drawn by trust, or −1 for nobody.

    Args:
        starts: Where each listener's edges begin, as in `Hearing`.
        speakers: The speaker on each edge, or None on a complete graph.
        weights: The trust on each edge, or None if all are equal.
        audible: For each speaker, whether it said something that can be answered.
        key: The key of the random stream.
    """
    chosen = np.full(len(audible), -1, np.int32)
    for listener in range(len(audible)):
        start = starts[listener]
        luck = bits(key, listener)
        total = 0.0
        degree = starts[listener + 1] - start
        if weights is None and degree:  # with equal trust, try one random speaker first
            place = int(unit(luck, 0) * degree)
            speaker = place + (place >= listener) if speakers is None else speakers[start + place]
            if audible[speaker]:
                chosen[listener] = speaker
                continue
        for place in range(degree):
            speaker = place + (place >= listener) if speakers is None else speakers[start + place]
            if audible[speaker]:
                weight = 1.0 if weights is None else weights[start + place]
                total += weight
                if unit(luck, speaker + 1) * total < weight:
                    chosen[listener] = speaker
    return chosen
