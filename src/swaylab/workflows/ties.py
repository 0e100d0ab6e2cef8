"""Who heard whom, where a table says so itself: by a partner, or by a list of neighbours."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse

from swaylab.errors import InputError
from swaylab.numerics.arrays import Ints
from swaylab.numerics.network import Network

_MATCHED = 0.7  # of the ids that are listed; the rest may be of people who have no row
_TRIED = 20  # shifts


def meetings_of(pairs: Iterable[tuple[int, int, int]], rounds: int, agents: int) -> Ints:
    """From each round, agent and partner: the meetings as (rounds, agents), with −1 for none."""
    round_, agent, partner = np.array(list(pairs), int).reshape(-1, 3).T
    ends = (round_ * agents + agent, round_ * agents + partner)
    graph = sparse.csr_array((np.ones(len(round_)), ends), (rounds * agents,) * 2)
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    met = (np.bincount(labels)[labels] > 1).reshape(rounds, agents)
    meetings = np.full((rounds, agents), -1, np.int32)
    for numbers, own, members in zip(meetings, labels.reshape(met.shape), met, strict=True):
        numbers[members] = np.unique(own[members], return_inverse=True)[1]
    return meetings


def network_of(
    lists: Mapping[str, Sequence[str]], agents: Sequence[str], run: str, counts: Counter[str]
) -> Network:
    """Each agent hears those that it lists. What had to be assumed is counted."""
    places = {agent: place for place, agent in enumerate(agents)}
    ties = [(agent, other) for agent, others in lists.items() for other in others]
    if ties and sum(other in places for _, other in ties) < _MATCHED * len(ties):
        ties = _shifted(ties, agents, run)
        counts["renumbered"] += 1
    kept = [(places[other], places[agent]) for agent, other in ties if other in places]
    counts["strangers"] += len(ties) - len(kept)
    sources, targets = (
        np.array([pair for pair in set(kept) if pair[0] != pair[1]], int).reshape(-1, 2).T
    )
    return Network.from_pairs(len(agents), sources, targets, None, True)


def _shifted(ties: list[tuple[str, str]], agents: Sequence[str], run: str) -> list[tuple[str, str]]:
    """The ties, if just one constant turns the listed numbers into the agents' own."""
    listed = {other for _, other in ties}
    if all(map(str.isdecimal, {*listed, *agents})):
        pairs = {(int(agent), int(other)) for agent, other in ties}
        ids = set(map(int, agents))
        shifts = Counter(own - int(other) for other in listed for own in ids)

        def merit(shift: int) -> tuple[int, int]:
            mutual = sum((other + shift, agent - shift) in pairs for agent, other in pairs)
            return mutual, sum(other + shift in ids for _, other in pairs)

        best, *others = sorted((each for each, _ in shifts.most_common(_TRIED)), key=merit)[::-1]
        alone = not others or merit(best) > merit(others[0])
        if alone and merit(best)[1] >= _MATCHED * len(pairs):
            return [(agent, str(int(other) + best)) for agent, other in ties]
    stranger = min(listed - set(agents))
    raise InputError(
        f"Run {run}: most of the neighbours listed, such as {stranger[:30]!r}, are none of its "
        "agents. List them by the ids in the column of agents."
    )
