"""Learning, choosing and weighing arguments, and choosing whom to answer; compiled."""

from typing import NamedTuple

import numpy as np
from numba import njit

from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.kernel import shuffle
from swaylab.numerics.rng import bits, unit


class Held(NamedTuple):
    """What everyone holds on one topic."""

    order: Ints  # (speakers, arguments on the topic): each one's arguments, from the oldest
    size: Ints  # how many of those places are filled
    # These are (speakers, all arguments).
    since: Ints  # the round from which it is known; −1 if it is not
    source: Ints  # who it was learned from; −1 at the start
    barred: Flags


class Lesson(NamedTuple):
    """One round on one topic. Arrays are by speaker, but for `sides`."""

    round: int
    read: Ints
    evidence: Floats
    opinion: Floats
    bounds: Floats
    memory: Floats
    bias: Floats
    sides: Ints
    order: np.uint64  # the key of the listeners' orders of hearing
    luck: np.uint64


@njit(cache=True, nogil=True)
def learn(
    listeners: Ints,
    starts: Ints,
    speakers: Ints | None,
    credit: Floats | None,
    lesson: Lesson,
    held: Held,
) -> None:
    """Each listener takes the arguments read, in its order of hearing."""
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
                    odds *= min(np.exp(bias[listener] * sides[argument] * (2 * x - 1)), 1.0)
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
    """Take out what is barred, and then the oldest past each one's memory."""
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
    """For each speaker, one argument that is not against its lean; or −1."""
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
    """Σ v ln(1 + s · uptake) over what each speaker holds."""
    totals = np.zeros(len(uptake))
    weights = np.zeros(len(sides))
    under = 0.0
    for agent in range(len(uptake)):
        if uptake[agent] != under:
            under = uptake[agent]
            weights = sides * np.log1p(strengths * under)
        for place in range(held.size[agent]):
            totals[agent] += weights[held.order[agent, place]]
    return totals


@njit(cache=True, nogil=True)
def answered(
    starts: Ints, speakers: Ints | None, weights: Floats | None, audible: Flags, key: np.uint64
) -> Ints:
    """For each listener, one audible speaker, drawn by trust; or −1."""
    chosen = np.full(len(audible), -1, np.int32)
    for listener in range(len(audible)):
        start = starts[listener]
        luck = bits(key, listener)
        total = 0.0
        degree = starts[listener + 1] - start
        if weights is None and degree:  # any one that is audible will do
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
