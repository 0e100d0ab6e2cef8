"""Everyone hears all of its neighbours, and any broadcaster whose audience it is in."""

from collections.abc import Mapping

import numpy as np

from swaylab.numerics.arrays import Floats
from swaylab.numerics.hearing import Hearing
from swaylab.numerics.network import Network
from swaylab.sim.conditions import Conditions
from swaylab.sim.messages import Delivery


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
