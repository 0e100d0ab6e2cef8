"""Choosing which agents of a network the page draws, and where each agent is placed."""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from swaylab.numerics.arrays import Floats, Ints, evenly
from swaylab.numerics.network import Network

_RELAXATIONS = 60  # at most, for one layout
_SETTLED = 0.005  # a layout is done when no agent moves by more than this share of a tie
_LAYOUTS = 6  # at most so many further layouts follow the first
_CHANGED = 0.1  # the share of ties that must be new before agents are placed anew
Ties = frozenset[tuple[int, int]]
Points = NDArray[np.complex128]  # x + iy for each agent


def neighbourhood(network: Network, most: int, wanted: Sequence[Ints] = ()) -> Ints:
    """Return all agents, or a connected part of a large network that is deep rather than wide.

    Args:
        network: The whole network.
        most: The largest number of agents to return.
        wanted: Sets of agents of special interest. Up to half of the places go to the first few
            agents of each set.
    """
    if network.size <= most:
        return evenly(network.size, most)
    few = max(most // 2 // max(len(wanted), 1), 1)
    found = dict.fromkeys([a for each in wanted for a in each[:few].tolist()][: most // 2])
    for origin in evenly(network.size, most).tolist():
        queue = deque([origin])
        while queue and len(found) < most:
            agent = queue.popleft()
            if agent not in found:
                found[agent] = None
                speakers, _ = network.heard_by(agent)
                queue.extend(
                    speakers[evenly(len(speakers), 3)].tolist()
                    if network.speakers is not None
                    else ()
                )
    return np.array(sorted(found))


def layouts(size: int, ties: Sequence[Sequence[int]], last: int) -> list[tuple[int, Any]]:
    """Return the rounds in which agents are placed anew, each with every agent's position.

    Args:
        size: The number of agents drawn.
        ties: Each tie's two ends, and the first and last round in which the tie exists.
        last: The run's last round.
    """

    def standing(round_: int) -> Ties:
        return frozenset((a, b) for a, b, since, until in ties if since <= round_ <= until)

    drawn = standing(0)
    points = _places(size, drawn)
    found = [(0, _in_square(points))]
    for round_ in evenly(last + 1, _LAYOUTS + 1).tolist():
        now = standing(round_)
        if len(now ^ drawn) > 2 * _CHANGED * len(drawn):
            drawn = now
            points = _relaxed(points, _steps_between(size, now))
            found.append((round_, _in_square(points)))
    return found


def grown_layout(size: int, ties: Sequence[Sequence[int]]) -> list[tuple[int, Any]]:
    """Return one layout, as `layouts` does, for all the ties that a growing network ever has.

    Agents with few ties lie far out, which would squeeze the others into a dot. So each agent
    keeps its direction from the centre, and the distances are spread evenly over a disc.
    """
    points = _places(size, frozenset((tie[0], tie[1]) for tie in ties))
    points = points - complex(np.median(points.real), np.median(points.imag))
    ranks = np.abs(points).argsort().argsort() + 1
    return [(0, _in_square(np.sqrt(ranks) * np.exp(1j * np.angle(points))))]


@lru_cache(maxsize=32)  # conditions share their seeds' networks
def _places(size: int, ties: Ties) -> Points:
    """Return a position for each agent. If hardly any pair or nearly all are tied, use a circle."""
    steps = _steps_between(size, ties)
    if not ties or (steps == 1).sum() > 0.8 * size * (size - 1):
        return _circle(size)
    # Classical multidimensional scaling gives a start in which the network is not folded.
    squares = steps**2 - (steps**2).mean(axis=0)
    spreads, axes = np.linalg.eigh((squares.mean(axis=1, keepdims=True) - squares) / 2)
    y, x = (axes[:, -2:] * np.sqrt(spreads[-2:].clip(0))).T
    return _relaxed(x + 1j * y, steps)


def _circle(size: int) -> Points:
    return np.exp(2j * np.pi * np.arange(size) / size)


def _steps_between(size: int, ties: Ties) -> Floats:
    """Return the length of the shortest path between each two agents, ignoring direction.

    Agents with no path between them count as one step further apart than any other pair.
    """
    tied = np.zeros((size, size))
    tied[[a for a, _ in ties], [b for _, b in ties]] = 1
    steps = sparse.csgraph.shortest_path(sparse.csr_array(tied), "D", False, unweighted=True)
    return steps.clip(max=steps[np.isfinite(steps)].max() + 1)


def _relaxed(points: Points, steps: Floats) -> Points:
    """Return the points, moved until their distances are close to the given numbers of steps.

    This is stress majorization (Gansner, Koren and North 2004). The points stay near to where they
    start, so the eye can follow each agent from one layout to the next.
    """
    size = len(points)
    pull = np.divide(1, steps, out=np.zeros_like(steps), where=steps > 0)
    solve = np.linalg.inv(np.diag((pull**2).sum(axis=1)) - pull**2 + 1 / size)
    points = points + 0.05 * _circle(size)  # parts the agents who have the same neighbours
    for _ in range(_RELAXATIONS):
        push = pull / (np.abs(points[:, None] - points) + 1e-9)
        plane = points.view(float).reshape(size, 2)
        moved = (solve @ (push.sum(axis=1)[:, None] * plane - push @ plane)).view(complex).ravel()
        if np.abs(moved - points).max() < _SETTLED:
            break
        points = moved
    return points


def _in_square(points: Points) -> list[list[float]]:
    """Return each point's x and y, stretched to fill the unit square."""
    plane = np.column_stack([points.real, points.imag])
    return ((plane - plane.min(0) + 1e-9) / (np.ptp(plane, axis=0) + 2e-9)).round(3).tolist()
