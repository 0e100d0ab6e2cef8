"""Generators of random and regular networks. A seed gives the same graph in every version.

A network is a pair of arrays, (sources, targets), in which each target hears its source. No
generator makes a self-loop.
"""

import math

import numpy as np

from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.compiling import njit
from swaylab.numerics.rng import unit

Pairs = tuple[Ints, Ints]


def star(size: int) -> Pairs:
    """Return a star of `size` agents, in which agent 0 is the hub."""
    return np.zeros(size - 1, np.int32), np.arange(1, size)


def ring(size: int, reach: int) -> Pairs:
    """Return a ring of `size` agents, in which each agent hears the `reach` agents before it."""
    targets = np.repeat(np.arange(size, dtype=np.int32), reach)
    return (targets - np.tile(np.arange(1, reach + 1, dtype=np.int32), size)) % size, targets


@njit(cache=True)
def watts_strogatz(
    sources: Ints, size: int, reach: int, rewire: float, directed: bool, key: np.uint64
) -> None:
    """Rewire a ring into a small-world network, never onto an edge that already exists.

    Args:
        sources: The sources that `ring` returned. Changed in place.
        size: The number of agents.
        reach: How many agents each agent hears in the ring.
        rewire: The chance that an edge gets a new source.
        directed: Whether an edge and its reverse count as different edges.
        key: The key of the random stream.
    """
    drawn = len(sources)
    for edge in range(len(sources)):
        if unit(key, edge) >= rewire:
            continue
        target = edge // reach
        for _ in range(100):  # gives up on an agent who already hears nearly everyone
            source = int(unit(key, drawn) * size)
            drawn += 1
            taken = source in sources[target * reach : (target + 1) * reach]
            taken |= not directed and target in sources[source * reach : (source + 1) * reach]
            if source != target and not taken:
                sources[edge] = source
                break


@njit(lambda size, links, _: size * links, cache=True)
def barabasi_albert(size: int, links: int, key: np.uint64) -> Pairs:
    """Return a scale-free network, grown from a star by preferential attachment.

    Args:
        size: The number of agents.
        links: How many agents each newcomer hears, chosen in proportion to their degree.
        key: The key of the random stream.
    """
    sources = np.zeros((size - links) * links, np.int32)
    targets = np.empty(len(sources), np.int32)
    targets[:links] = np.arange(1, links + 1)
    drawn = 0
    for newcomer in range(links + 1, size):
        first = edge = (newcomer - links) * links
        while edge < first + links:
            end = int(unit(key, drawn) * 2 * first)
            drawn += 1
            chosen = sources[end // 2] if end % 2 else targets[end // 2]
            if chosen not in sources[first:edge]:
                sources[edge] = chosen
                targets[edge] = newcomer
                edge += 1
    return sources, targets


@njit(lambda bounds, p, *_: bounds[-1] * (len(p) + bounds[-1] * p.max()), cache=True)
def blocks(bounds: Ints, p: Floats, directed: bool, key: np.uint64) -> Pairs:
    """Return a stochastic block model, in which every edge is drawn independently.

    The loop jumps from one edge to the next, so its time grows with the edges and not with N².

    Args:
        bounds: The first agent of each block, followed by the number of agents.
        p: p[a, b] is the chance that an agent of block a hears an agent of block b.
        directed: Whether the two directions of a pair are drawn separately.
        key: The key of the random stream.
    """
    sources = targets = np.empty(0, np.int32)
    for filling in (False, True):  # count, then fill
        edges = drawn = 0
        for a in range(len(p)):
            for b in range(len(p)):
                if p[a, b] <= 0:
                    continue
                scale = 1 / math.log1p(-p[a, b]) if p[a, b] < 1 else 0.0
                for target in range(bounds[a], bounds[a + 1]):
                    end = bounds[b + 1] if directed else min(bounds[b + 1], target)
                    source = bounds[b] - 1
                    while True:
                        source += 1 + int(min(math.log(unit(key, drawn)) * scale, 2.0**40))
                        drawn += 1
                        if source >= end:
                            break
                        if source != target:
                            if filling:
                                sources[edges] = source
                                targets[edges] = target
                            edges += 1
        if not filling:
            sources = np.empty(edges, np.int32)
            targets = np.empty(edges, np.int32)
    return sources, targets
