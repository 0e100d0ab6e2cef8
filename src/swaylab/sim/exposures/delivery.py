"""Everyone hears all of its neighbours, and any broadcaster whose audience it is in."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

import numpy as np

from swaylab.numerics import meetings
from swaylab.numerics.arrays import Floats, Ints, widened
from swaylab.numerics.hearing import Hearing
from swaylab.numerics.network import Network
from swaylab.sim.conditions import Conditions
from swaylab.sim.messages import Delivery
from swaylab.sim.records import RoundRecord


def delivered(conditions: Conditions, network: Network) -> Delivery:
    """Along every edge of a network among the agents, under the round's interventions."""
    return _discredited(_with_broadcasters(conditions._replace(network=network)), conditions)


def _with_broadcasters(conditions: Conditions) -> Delivery:
    """A broadcaster's weight is in units of its listener's mean neighbour."""
    network = conditions.network
    if conditions.present.shape[1] == network.size:
        return Delivery(network, network.hearing)
    weights = {speaker: each.weight for speaker, each in conditions.broadcasts.items()}
    shown = scaled = _joined(conditions, network.hearing.weights, weights, np.ones(network.size))
    if network.weights is not None:
        means = network.matrix().sum(axis=1) / np.maximum(network.degree, 1)
        shown = _joined(
            conditions, network.weights, weights, np.where(network.degree > 0, means, 1)
        )
    delivery = Delivery(shown, Hearing(scaled.starts, scaled.speakers, scaled.weights))
    if any(weight != 1 for weight in weights.values()):
        equal = dict.fromkeys(weights, 1.0)
        plain = _joined(conditions, network.hearing.weights, equal, np.ones(network.size))
        delivery.unscaled = Hearing(plain.starts, plain.speakers, plain.weights)
    return delivery


def _joined(
    conditions: Conditions, weights: Floats | None, broadcast: Mapping[int, float], unit: Floats
) -> Network:
    """The network with these `weights`, and an edge from each broadcaster to its audience."""
    edges = conditions.network.matrix(weights).tocoo()
    parts = [(edges.col, edges.row, edges.data)]
    for speaker, (audience, *_) in conditions.broadcasts.items():
        heard = broadcast[speaker] * unit[audience]
        parts.append((np.full(len(audience), speaker), audience, heard))
    sources, targets, weights = map(np.concatenate, zip(*parts, strict=True))
    return Network.from_pairs(conditions.present.shape[1], sources, targets, weights, True)


def _discredited(delivery: Delivery, conditions: Conditions) -> Delivery:
    """Trust that is taken from some speakers is not given to the others."""
    if not conditions.distrusts:
        return delivery
    edges = delivery.network.matrix().tocoo()
    scaled = delivery.hearing.weights
    credit = np.ones(edges.nnz)
    for each in conditions.distrusts:
        credit[np.isin(edges.row, each.agents) & np.isin(edges.col, each.sources)] *= each.weight
    kept = credit > 0
    starts = edges.row[kept].searchsorted(np.arange(delivery.network.size + 1))
    network = Network(starts, edges.col[kept], (edges.data * credit)[kept], True)
    weights = credit if scaled is None else scaled * credit
    hearing = Hearing(starts, network.speakers, weights[kept])
    return Delivery(network, hearing, credit[kept], unscaled=delivery.unscaled or delivery.hearing)


def within_meetings(meeting: Ints, hosts: Ints | None) -> Network:
    """Each agent hears the rest of its meeting, and a host all of its guests."""
    network = Network(*meetings.among(meeting))
    if hosts is None:
        return network
    guests = np.flatnonzero(meeting >= 0)
    theirs = hosts[meeting[guests]]
    listeners, speakers, _ = network.hearing.edges(guests)
    sources = np.concatenate([speakers, guests, theirs])
    targets = np.concatenate([listeners, theirs, guests])
    return Network.from_pairs(network.size, sources, targets, None, True)


def by_utterance(conditions: Conditions, turns: RoundRecord, delivery: Delivery) -> Delivery:
    """The same with an edge for each utterance heard, whose speaker is its column in `turns`."""
    assert turns.speaker is not None and turns.meeting is not None
    assert conditions.meeting is not None
    size = conditions.run.size
    meetings_of = widened(conditions.meeting, conditions.run.width, -1)
    columns = defaultdict(list)  # by speaker, and by speaker and meeting
    for column, (speaker, meeting) in enumerate(zip(*turns.speaker, *turns.meeting, strict=True)):
        columns[speaker].append(column)
        columns[speaker, meeting].append(column)

    def heard_along(hearing: Hearing) -> tuple[Hearing, Ints]:
        """With the edge that each utterance came along."""
        listeners, speakers, _ = hearing.edges(np.arange(len(hearing.starts) - 1))
        own = meetings_of[listeners]
        heard = [
            columns[speaker, meeting] if meeting >= 0 and speaker < size else columns[speaker]
            for speaker, meeting in zip(speakers.tolist(), own.tolist(), strict=True)
        ]
        edges = np.repeat(np.arange(len(heard)), list(map(len, heard)))
        starts = listeners[edges].searchsorted(np.arange(len(hearing.starts)))
        weights = None if hearing.weights is None else hearing.weights[edges]
        return Hearing(starts, np.array(list(chain(*heard)), np.int32), weights), edges

    hearing, edges = heard_along(delivery.hearing)
    credit = None if delivery.credit is None else delivery.credit[edges]
    unscaled = delivery.unscaled and heard_along(delivery.unscaled)[0]
    return Delivery(delivery.network, hearing, credit, unscaled=unscaled)
