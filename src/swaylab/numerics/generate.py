"""Random and regular networks, drawn by counter so that a seed means the same graph for good.

Each function returns (sources, targets) with no self-loops.
"""

import math

import numpy as np
from numba import njit

from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.rng import unit

Pairs = tuple[Ints, Ints]


def star(size: int) -> Pairs:
    """Agent 0 is the hub."""
    return np.zeros(size - 1, np.int32), np.arange(1, size)


def ring(size: int, reach: int) -> Pairs:
    """Each agent hears the `reach` agents before it."""
    targets = np.repeat(np.arange(size, dtype=np.int32), reach)
    return (targets - np.tile(np.arange(1, reach + 1, dtype=np.int32), size)) % size, targets


@njit(cache=True)
def watts_strogatz(
    sources: Ints, size: int, reach: int, rewire: float, directed: bool, key: np.uint64
) -> None:
    """Rewire a ring's sources in place, never onto an edge that exists."""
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


@njit(cache=True)
def barabasi_albert(size: int, links: int, key: np.uint64) -> Pairs:
    """From a star, each newcomer hears `links` agents, chosen in proportion to their degree."""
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


@njit(cache=True)
def blocks(bounds: Ints, p: Floats, directed: bool, key: np.uint64) -> Pairs:
    """Independent edges, with probability p[a, b] from block b to block a.

    It jumps from one edge to the next, so the time grows with the edges and not with N².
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
