"""From a trial to a run that is ready to play: its agents, seated on its network."""

from dataclasses import replace
from functools import cache

import numpy as np

from swaylab.dynamics import chance
from swaylab.errors import InputError
from swaylab.networks.network import Network
from swaylab.networks.read import read_records
from swaylab.simulation import population
from swaylab.simulation.networks import draw_network
from swaylab.store.records import Agents, Phase
from swaylab.study.schema import NetworkSpec, Settings
from swaylab.study.study import GRAPH, Study


class Setup:
    """Reads each of a study's files once."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._file = cache(self._read_network)
        self._table = cache(population.from_table)
        self._latest: tuple[object, Phase] | None = None

    def _read_network(self, spec: NetworkSpec) -> Network:
        if spec.file == GRAPH:
            if self._study._graph is None:
                raise InputError("This study's network was a NetworkX graph; pass it again.")
            records = self._study._graph
        else:
            nodes = self._study._path(spec.nodes) if spec.nodes else None
            records = read_records(self._study._path(spec.file or ""), spec.format, nodes)
        return records.network(spec.directed, weighted=spec.weighted, reverse=spec.reverse)

    def given_network(self, settings: Settings) -> Network | None:
        return self._file(settings.network) if settings.network.file else None

    def given_agents(self, settings: Settings) -> Agents | None:
        if settings.agents is None:
            return None
        names = tuple(topic.name for topic in settings.held)
        return self._table(self._study._path(settings.agents), names)

    def counts(self, settings: Settings) -> list[int]:
        """The size of each group."""
        if table := self.given_agents(settings):
            return np.unique(_group_codes(table), return_counts=True)[1].tolist()
        network = self.given_network(settings)
        size = network.size if network else 0
        counts = [size if g.count is None else g.count for g in settings.groups.values()]
        if network and sum(counts) != size:
            raise InputError(
                f"{self._study._source}: the groups count {sum(counts):,} agents, but "
                f"{settings.network.file} has {size:,} nodes. Make them agree; a lone group may "
                "leave its count out."
            )
        return counts

    def phase(self, settings: Settings, seed: int, control: str, start: int = 0) -> Phase:
        key = (settings, list(settings.groups), seed, control, start)
        if self._latest is None or self._latest[0] != key:  # a run is built to check, then to play
            self._latest = key, Phase(start, settings, *self._build(settings, seed, control))
        return self._latest[1]

    def _build(self, settings: Settings, seed: int, control: str) -> tuple[Network, Agents]:
        counts, network = self.counts(settings), self.given_network(settings)
        agents = self.given_agents(settings) or population.from_groups(settings, counts, seed)
        if network is None:
            network = draw_network(settings.network, counts, seed)
            if settings.agents and settings.network.kind == "blocks":
                seats = np.argsort(_group_codes(agents), kind="stable")
                network = network.placed(seats, agents.size)
        elif settings.agents:
            network = _matched(network, agents, settings)
        else:
            agents.ids = network.ids
        if control == "isolated":
            network = Network(np.zeros(network.size + 1, np.int64), np.zeros(0, np.int32))
        return network, seated(agents, settings, seed)


def _group_codes(agents: Agents) -> np.ndarray:
    return np.unique([kind["group"] for kind in agents.kinds], return_inverse=True)[1][agents.kind]


def _matched(network: Network, agents: Agents, settings: Settings) -> Network:
    """Seat a table's agents on the nodes with their ids, or else with their labels."""
    row = {agent: index for index, agent in enumerate(agents.names())}
    for names in (network.names(), network.labels or []):
        if len(set(names)) == network.size and row.keys() >= set(names):
            placed = network.placed(np.array([row[name] for name in names]), agents.size)
            extra = agents.size - network.size
            placed.notes = network.notes + [f"{extra:,} agents are not in the file."] * (extra > 0)
            return placed
    absent = [name for name in network.names() if name not in row]
    raise InputError(
        f"{settings.agents} has no row for {len(absent):,} of the nodes in "
        f"{settings.network.file}, such as {', '.join(map(repr, absent[:3]))}. Add them."
    )


def seated(agents: Agents, settings: Settings, seed: int) -> Agents:
    """With `network.shuffle`, deal opinions and kinds out to the nodes at random."""
    if not settings.network.shuffle:
        return agents
    order = chance.permutation(chance.stream(seed, "shuffle"), agents.size)
    arrays = ("prior", "kappa", "self_weight", "kind")
    return replace(agents, **{name: getattr(agents, name).take(order, -1) for name in arrays})
