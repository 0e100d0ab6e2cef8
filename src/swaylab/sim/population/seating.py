"""Who sits on which node of a network."""

from dataclasses import replace

import numpy as np

from swaylab.numerics import rng
from swaylab.numerics.arrays import Ints
from swaylab.sim.records import Agents
from swaylab.spec.schema import Settings


def order(agents: Agents, settings: Settings, seed: int) -> Ints | None:
    """For each node, which of the agents as the study lists them takes it; None for its own."""
    key = rng.stream(seed, "shuffle")
    if settings.network.shuffle is True:
        return rng.permutation(key, agents.size)
    if settings.network.shuffle and not settings.agents:  # a table's rows have no range to deal
        return np.lexsort((rng.uniform(key, agents.size), agents.kind))
    return None


def seated(agents: Agents, settings: Settings, seed: int) -> Agents:
    """A table's ids go with their answers. A network file's ids stay with their nodes."""
    seats = order(agents, settings, seed)
    if seats is None:
        return agents
    moved = agents.taken(seats)
    return moved if settings.agents else replace(moved, ids=agents.ids)
