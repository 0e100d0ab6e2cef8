"""Choosing the agents that an intervention applies to."""

import numpy as np
from scipy import sparse

from swaylab.errors import InputError
from swaylab.numerics import markov, rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network
from swaylab.sim.population.roster import Agents
from swaylab.spec.schema import Audience, InterventionSpec

_DAMPING = 0.85


def audience(name: str, act: InterventionSpec, agents: Agents, network: Network, seed: int) -> Ints:
    """Return the positions of an intervention's audience: as stored, or else chosen now.

    Args:
        name: The intervention's name.
        act: The intervention's table of keys.
        agents: The run's agents, with any stored audiences.
        network: The network on which centrality is measured.
        seed: The run's seed.
    """
    if name in agents.audiences:
        return agents.audiences[name]
    key = rng.stream(seed, "placement", name)
    return chosen(f"interventions.{name}", act, agents, network, key)


def chosen(place: str, whom: Audience, agents: Agents, network: Network, key: np.uint64) -> Ints:
    """Return the sorted positions of the agents that some keys select.

    Args:
        place: The name of the table of keys, for error messages.
        whom: The keys `group`, `agents`, `count`, `share` and `placement`.
        agents: The run's agents.
        network: The network on which centrality is measured.
        key: The random stream that picks agents and breaks ties.
    """
    pool = np.arange(agents.size)
    if whom.agents is not None:
        pool = np.unique(agents.positions(whom.agents, place))
    if whom.group is not None:
        pool = np.intersect1d(pool, agents.members(whom.group, place))
    if whom.count is None and whom.share is None:
        return pool
    count = int((whom.share or 0) * len(pool) + 0.5) if whom.count is None else whom.count
    if count > len(pool):
        raise InputError(f"{place}.count is {count}, but there are {len(pool)} agents.")
    pool = pool[rng.permutation(key, len(pool))]
    if whom.placement != "random":  # the shuffle above breaks ties
        rank = _page_rank(network)[pool].round(8)
        pool = pool[np.argsort(-rank if whom.placement == "central" else rank, kind="stable")]
    return np.sort(pool[:count])


def _page_rank(network: Network) -> Floats:
    """Return each agent's PageRank along trust, which exists on any network, unlike DeGroot's π."""
    if network.speakers is None:
        return np.ones(network.size)
    passed_on = sparse.diags_array((network.degree > 0) * _DAMPING) @ network.trust()
    return markov.solve(sparse.eye_array(network.size) - passed_on.T, np.ones(network.size))
