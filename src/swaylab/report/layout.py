"""Which agents of a network are drawn, and where."""

from collections import deque
from functools import lru_cache

import numpy as np

from swaylab.numerics.arrays import Ints, evenly
from swaylab.numerics.network import Network

_FINE_UP_TO = 200  # agents


def neighbourhood(network: Network, most: int) -> Ints:
    """Everyone; or, of a large network, a connected part that is deep rather than wide."""
    if network.size <= most or network.speakers is None:
        return evenly(network.size, most)
    found: dict[int, None] = {}
    for origin in evenly(network.size, most).tolist():
        queue = deque([origin])
        while queue and len(found) < most:
            agent = queue.popleft()
            if agent not in found:
                found[agent] = None
                speakers, _ = network.heard_by(agent)
                queue.extend(speakers[evenly(len(speakers), 3)].tolist())
    return np.array(sorted(found))


@lru_cache(maxsize=32)  # conditions share their seeds' networks
def places(size: int, edges: frozenset[tuple[int, int]]) -> list[list[float]]:
    """Within the unit square."""
    import networkx as nx

    graph = nx.empty_graph(size)
    graph.add_edges_from(sorted(edges))
    if nx.density(graph) > 0.8 or not edges:
        found = nx.circular_layout(graph)
    elif nx.is_connected(graph) and size <= _FINE_UP_TO:
        found = nx.kamada_kawai_layout(graph)
    else:
        found = nx.spring_layout(graph, k=2 / size**0.5, seed=0)
    points = np.array([found[node] for node in range(size)])
    return ((points - points.min(0) + 1e-9) / (np.ptp(points, axis=0) + 2e-9)).round(3).tolist()
