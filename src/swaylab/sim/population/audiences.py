"""Whom an intervention touches."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from swaylab.errors import InputError
from swaylab.io.cells import identifier
from swaylab.numerics import markov, rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network
from swaylab.sim.records import Agents
from swaylab.spec.checks import require
from swaylab.spec.schema import Audience, InterventionSpec

_DAMPING = 0.85


def drawn_audiences(
    acts: Mapping[str, InterventionSpec], agents: Agents, network: Network, seed: int
) -> dict[str, Ints]:
    """Those that depend on chance or on the network. They are chosen once, and stored."""
    return {
        name: audience(name, act, agents, network, seed)
        for name, act in acts.items()
        if act.count is not None or act.share is not None
    }


def audience(name: str, act: InterventionSpec, agents: Agents, network: Network, seed: int) -> Ints:
    """The agents whom an intervention touches: as stored, or else as the study says."""
    if name in agents.audiences:
        return agents.audiences[name]
    key = rng.stream(seed, "placement", name)
    return chosen(f"interventions.{name}", act, agents, network, key)


def chosen(place: str, whom: Audience, agents: Agents, network: Network, key: np.uint64) -> Ints:
    """`place` names the table of keys, for errors."""
    pool = np.arange(agents.size)
    if whom.agents is not None:
        pool = np.unique(positions(place, whom.agents, agents))
    if whom.group is not None:
        pool = np.intersect1d(pool, members(place, whom.group, agents))
    if whom.count is None and whom.share is None:
        return pool
    count = int((whom.share or 0) * len(pool) + 0.5) if whom.count is None else whom.count
    if count > len(pool):
        raise InputError(f"{place}.count is {count}, but there are {len(pool)} agents.")
    pool = pool[rng.permutation(key, len(pool))]
    if whom.placement != "random":  # the shuffle above breaks ties
        rank = _reach(network)[pool].round(8)
        pool = pool[np.argsort(-rank if whom.placement == "central" else rank, kind="stable")]
    return np.sort(pool[:count])


def _reach(network: Network) -> Floats:
    """PageRank along trust. Unlike DeGroot's π it ranks every agent of any network."""
    if network.speakers is None:
        return np.ones(network.size)
    passed_on = sparse.diags_array((network.degree > 0) * _DAMPING) @ network.trust()
    return markov.solve(sparse.eye_array(network.size) - passed_on.T, np.ones(network.size))


def members(place: str, group: str, agents: Agents) -> Ints:
    """The agents of a group. `place` names the key, for errors."""
    require(group, {kind["group"]: 0 for kind in agents.kinds}, place, "group")
    return np.flatnonzero(agents.having("group", group))


def positions(place: str, ids: list[str], agents: Agents) -> Ints:
    """The agents with these ids. `place` names the key, for errors."""
    position = {agent: index for index, agent in enumerate(agents.names())}
    absent = [agent for agent in ids if identifier(agent) not in position]
    if absent:
        raise InputError(f"{place}: there is no agent {absent[0]!r}.")
    return np.array([position[identifier(agent)] for agent in ids], np.int64)
