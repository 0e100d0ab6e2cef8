"""The table of a run's agents, and choosing the agents that an intervention applies to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from swaylab.errors import InputError, suggest
from swaylab.io.cells import heading, identifier
from swaylab.numerics import markov, rng
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.network import Network
from swaylab.spec.checks import require
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import Audience, InterventionSpec
from swaylab.wording import option

_DESCRIBED = ("group", "mind", "persona", "generator")


@dataclass(eq=False)
class Agents:
    """Agents holds a run's population as it starts, with one array entry for each agent.

    Agents that share a group, mind, persona and generator have the same "kind". Those details are
    stored once in `kinds`, and `kind` gives each agent's index into that list.
    """

    prior: Floats  # (topics, agents)
    traits: dict[str, Floats]  # such as kappa, each (topics, agents); NaN where a mind has none
    kind: Ints  # each agent's index into `kinds`
    kinds: list[dict[str, Any]]
    ids: list[str] | None = None  # None: numbered from 0
    notes: list[str] = field(default_factory=list)
    audiences: dict[str, Ints] = field(default_factory=dict)  # drawn, by intervention name
    effects: dict[str, list[dict[str, Any]]] | None = None  # of users' interventions
    arguments: Sequence[Sequence[Any]] | None = None  # the fields of each Argument
    known: Flags | None = None  # (arguments, agents)
    attributes: dict[str, Ints] = field(default_factory=dict)  # indices into `levels`
    levels: list[list[str]] | None = None  # each attribute's values; "" means no value
    weights: Floats | None = None  # survey weights
    # Real people's answers by question, with NaN where none is known. A choice is given as its
    # position. These are apart from the attributes, so that no prompt or page can show them.
    real_answers: dict[str, Floats] = field(default_factory=dict)

    def with_attributes(self, columns: Mapping[str, Sequence[str]]) -> "Agents":
        """Return a copy with these attributes, each given as a text for every agent."""
        attributes, levels = dict[str, Ints](), []
        for name, cells in columns.items():
            places = {value: at for at, value in enumerate(dict.fromkeys(cells))}
            attributes[name] = np.array([places[cell] for cell in cells], np.int32)
            levels.append(list(places))
        return replace(self, attributes=attributes, levels=levels or None)

    @property
    def size(self) -> int:
        """Return the number of agents."""
        return len(self.kind)

    @property
    def minds(self) -> list[str]:
        """Return the names of the agent types that at least one agent has."""
        present = np.bincount(self.kind, minlength=len(self.kinds))
        return list(dict.fromkeys(k["mind"] for k, n in zip(self.kinds, present, strict=True) if n))

    def having(self, key: str, value: str) -> Flags:
        """Return a mask of the agents whose `key`, such as "group" or "mind", has this value."""
        return np.array([kind[key] == value for kind in self.kinds])[self.kind]

    def members(self, group: str, asked_by: str) -> Ints:
        """Return the positions of a group's agents. An error starts with the key `asked_by`."""
        require(group, {kind["group"]: 0 for kind in self.kinds}, asked_by, "group")
        return np.flatnonzero(self.having("group", group))

    def positions(self, ids: Sequence[str], asked_by: str) -> Ints:
        """Return the positions of the agents with some ids. An error starts with `asked_by`."""
        position = {agent: index for index, agent in enumerate(self.names())}
        for agent in (agent for agent in ids if identifier(agent) not in position):
            raise InputError(f"{asked_by}: there is no agent {agent!r}.")
        return np.array([position[identifier(agent)] for agent in ids], np.int64)

    def kinds_of(self, chosen: Flags | Ints) -> list[dict[str, Any]]:
        """Return the different kinds of some agents, who are given as a mask or by position."""
        return [self.kinds[kind] for kind in np.unique(self.kind[chosen])]

    # Each agent of a table is a kind of its own, and these three are needed in every round.
    @cached_property
    def groups(self) -> tuple[list[str], Ints]:
        """Return the names of the groups, and each agent's index into those names."""
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(kind["group"], len(places)) for kind in self.kinds])
        return list(places), codes[self.kind]

    @cached_property
    def has_view(self) -> Flags:
        """Return a mask of the agents who were given a starting opinion."""
        return np.array([kind.get("has_view", True) for kind in self.kinds], bool)[self.kind]

    @cached_property
    def llm_agents(self) -> Flags:
        """Return a mask of the LLM agents, whose opinions are read from their own words."""
        minds = (MINDS.get(kind["mind"]) for kind in self.kinds)
        return np.array([mind is not None and mind.is_llm() for mind in minds])[self.kind]

    @property
    def argument_agents(self) -> Flags:
        """Return a mask of the agents who are moved only by the arguments that they hold."""
        minds = (MINDS.get(kind["mind"]) for kind in self.kinds)
        return np.array([mind is not None and mind.weighs_arguments() for mind in minds])[self.kind]

    @property
    def confederates(self) -> Flags:
        """Return a mask of the confederates, who take part but count in no outcome."""
        return np.array([bool(kind.get("confederate")) for kind in self.kinds])[self.kind]

    def values(self, name: str) -> list[str | None]:
        """Return each agent's value in a column, or None where the agent has no value."""
        levels, codes = self.column(name)
        return [levels[code] for code in codes.tolist()]

    def column(self, name: str) -> tuple[list[str | None], Ints]:
        """Return a column's distinct values, and each agent's index into those values."""
        for (title, codes), values in zip(self.attributes.items(), self.levels or (), strict=True):
            if title == name:
                return [value or None for value in values], codes
        if name not in _DESCRIBED:
            return [None], np.zeros(self.size, int)
        places: dict[str | None, int] = {}
        codes = np.array(
            [places.setdefault(kind[name] or None, len(places)) for kind in self.kinds]
        )
        return list(places), codes[self.kind]

    @property
    def columns(self) -> list[str]:
        """Return the names of all the columns that describe agents."""
        return [*_DESCRIBED, *self.attributes]

    def find(self, name: str, asked_by: str) -> str:
        """Return the column that a user named, ignoring case. An error starts with `asked_by`."""
        same = [column for column in self.columns if heading(column) == heading(name)]
        name = name if name in same or not same else same[0]
        if name not in self.columns:
            raise InputError(
                f"{asked_by}: there is no column {name!r}. {suggest(name, self.columns)} A table's "
                f"other columns are stored only if agents.keep, or an import's {option('keep')}, "
                "names them."
            )
        return name

    def split(self, name: str) -> dict[str, Ints]:
        """Return the agents' positions for each value of a column, leaving out empty values."""
        levels, codes = self.column(name)
        order = np.argsort(codes, kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(codes, minlength=len(levels)))[:-1])
        return {k: part for k, part in zip(levels, parts, strict=True) if k and len(part)}

    def trait(self, name: str) -> Floats:
        """Return a trait as (topics, agents), with NaN for agents whose type lacks the trait."""
        return self.traits[name] if name in self.traits else np.full(self.prior.shape, np.nan)

    def names(self) -> list[str]:
        """Return each agent's id."""
        return self.ids or [str(index) for index in range(self.size)]

    def taken(self, order: Ints) -> "Agents":
        """Return the agents at these positions, with their opinions, traits, attributes and ids."""
        return replace(
            self,
            prior=self.prior.take(order, -1),
            traits={name: values.take(order, -1) for name, values in self.traits.items()},
            kind=self.kind[order],
            ids=self.ids and [self.ids[at] for at in order.tolist()],
            attributes={name: codes[order] for name, codes in self.attributes.items()},
            weights=None if self.weights is None else self.weights[order],
            real_answers={name: values[order] for name, values in self.real_answers.items()},
        )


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
