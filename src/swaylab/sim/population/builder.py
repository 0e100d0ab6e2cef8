"""Building a run that is ready to play: generating its network, and seating its agents."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import count
from pathlib import Path

import numpy as np

from swaylab.errors import InputError
from swaylab.io.graphs.read import read_records
from swaylab.io.graphs.records import Reading, Records
from swaylab.io.table import Table
from swaylab.numerics import generate, rng
from swaylab.numerics.arrays import Ints
from swaylab.numerics.network import Network
from swaylab.sim.interventions.scene import prepared
from swaylab.sim.population.agents import from_groups
from swaylab.sim.population.arguments import Listed, informed, read_arguments, unwritten
from swaylab.sim.population.roster import Agents
from swaylab.sim.population.survey import Respondents, table_of_file, table_of_nodes
from swaylab.sim.records import Phase, Run
from swaylab.spec.file import BUNDLED
from swaylab.spec.schema import NetworkSpec, Settings, Survey
from swaylab.spec.study_spec import GRAPH, Origin, RunSpec

_REDRAWS = 1000
RANDOM_KINDS = ("erdos-renyi", "watts-strogatz", "barabasi-albert", "blocks")


def mean_degree(spec: NetworkSpec, blocks: Sequence[int]) -> float:
    """Return about how many speakers an agent hears. `blocks` are the sizes of the groups."""
    size = sum(blocks)
    if spec.kind == "complete":
        return size - 1
    if spec.kind == "none":
        return 0
    if spec.kind == "blocks":
        within = sum(block**2 for block in blocks) / size
        return (spec.p or 0) * within + (spec.p_between or 0) * (size - within)
    if spec.kind == "erdos-renyi" and spec.p is not None:
        return spec.p * (size - 1)
    if spec.kind == "star":
        return 2
    return spec.degree or ((1 if spec.directed else 2) if spec.kind == "ring" else 4)


def draw_network(spec: NetworkSpec, blocks: Sequence[int], seed: int) -> Network:
    """Return a generated network, redrawn until it is connected if the study asks for that.

    Args:
        spec: The study's `[network]` table.
        blocks: The sizes of the groups, in order.
        seed: The run's seed.
    """
    size = sum(blocks)
    for attempt in count():
        network = _draw(spec, blocks, rng.stream(seed, "network", attempt))
        if not spec.connected or network.components("strong") == 1:
            break
        if attempt == _REDRAWS or spec.kind not in RANDOM_KINDS or attempt * size > 10_000_000:
            raise InputError(
                f"network.connected: none of {attempt + 1:,} draws of this {spec.kind} network was "
                "strongly connected. Raise p or degree, or leave `connected` out."
            )
    if spec.weights:
        edges = network.matrix().tocoo()
        once = np.ones(edges.nnz, bool) if network.directed else edges.row > edges.col
        low, high = spec.weights
        weights = low + (high - low) * rng.uniform(rng.stream(seed, "weights"), once.sum())
        network = Network.from_pairs(
            size, edges.col[once], edges.row[once], weights, network.directed
        )
    return network


def _draw(spec: NetworkSpec, blocks: Sequence[int], key: np.uint64) -> Network:
    size = sum(blocks)
    directed = bool(spec.directed)
    degree = mean_degree(spec, blocks)
    if spec.kind == "none":
        return Network(np.zeros(size + 1, np.int64), np.zeros(0, np.int32), None, True)
    if spec.kind == "complete" or size == 1:
        return Network.complete(size)
    if spec.kind == "star":
        pairs = generate.star(size)
    elif spec.kind == "erdos-renyi":
        p = np.array([[degree / (size - 1) if spec.p is None else spec.p]])
        pairs = generate.blocks(np.array([0, size]), p, directed, key)
    elif spec.kind == "blocks":
        p = np.where(np.eye(len(blocks), dtype=bool), spec.p or 0.0, spec.p_between or 0.0)
        pairs = generate.blocks(np.cumsum([0, *blocks]), p, directed, key)
    else:
        reach = degree if directed else degree / 2
        if reach != int(reach) or degree > max(size - 1, 2) or reach >= size:
            raise InputError(
                f"network.degree: for {spec.kind} it must "
                f"be {'a whole' if directed else 'an even'} "
                f"number below the {size} agents, not {degree:g}."
            )
        if spec.kind == "barabasi-albert":
            pairs = generate.barabasi_albert(size, int(reach), key)
        else:
            pairs = generate.ring(size, int(reach))
        if spec.kind == "watts-strogatz":
            rewire = 0.1 if spec.p is None else spec.p
            generate.watts_strogatz(pairs[0], size, int(reach), rewire, directed, key)
    return Network.from_pairs(size, *pairs, None, directed)


def seating_order(agents: Agents, settings: Settings, seed: int) -> Ints | None:
    """Return the agent that takes each node, or None if every agent keeps its own place.

    Args:
        agents: The agents, in the order in which the study lists them.
        settings: The run's settings, whose `network.shuffle` decides.
        seed: The run's seed.
    """
    key = rng.stream(seed, "shuffle")
    if settings.network.shuffle is True:
        return rng.permutation(key, agents.size)
    if settings.network.shuffle and not settings.agents:  # a table's rows have no range to deal
        return np.lexsort((rng.uniform(key, agents.size), agents.kind))
    return None


def seated(agents: Agents, settings: Settings, seed: int) -> Agents:
    """Return the agents in the order of their nodes.

    A table's ids move with their answers, and a network file's ids stay with their nodes.

    Args:
        agents: The agents, in the order in which the study lists them.
        settings: The run's settings, whose `network.shuffle` decides.
        seed: The run's seed.
    """
    seats = seating_order(agents, settings, seed)
    if seats is None:
        return agents
    moved = agents.taken(seats)
    return moved if settings.agents else replace(moved, ids=agents.ids)


class Builder:
    """A Builder builds the runs of one study, and reads each of the study's files only once.

    Args:
        origin: Where the study and its files are.
        own_minds: The names of the user's own agent types, which a table of agents may use.
    """

    def __init__(self, origin: Origin, own_minds: Collection[str] = ()) -> None:
        self._origin = origin
        self._own_minds = tuple(own_minds)
        self._file = cache(self._read_network)
        self.records = lru_cache(maxsize=1)(self._read_records)
        self._read: dict[object, Table] = {}
        self._tables: dict[object, Respondents] = {}
        self._agents: tuple[object, Agents] | None = None
        self._arguments = cache(read_arguments)
        self._latest: tuple[object, Phase] | None = None

    def _read_records(self, spec: NetworkSpec) -> Records:
        if spec.file == GRAPH:
            if self._origin.graph is None:
                raise InputError("This study's network was a NetworkX graph; pass it again.")
            if spec.columns or spec.relation or spec.negative or spec.two_mode:
                raise InputError("network: a NetworkX graph is taken as it is. Shape it there.")
            return self._origin.graph
        reading = Reading(**spec.model_dump(include=set(Reading._fields), exclude_none=True))
        nodes = self._origin.path(spec.nodes) if spec.nodes else None
        return read_records(self._origin.path(spec.file or ""), reading, nodes)

    def _read_network(self, spec: NetworkSpec) -> Network:
        return self.records(spec).network(
            spec.directed, weighted=spec.weighted, reverse=spec.reverse
        )

    def given_network(self, settings: Settings) -> Network | None:
        """Return the network if it comes from a file, and otherwise None."""
        return self._file(settings.network) if settings.network.file else None

    def respondents(self, settings: Settings) -> Respondents | None:
        """Return the table that the agents come from, or None if they come from groups."""
        spec = settings.survey
        if spec is None:
            return None
        real = {name: q.model_dump(exclude={"text"}) for name, q in settings.questions.items()}
        read_by = spec, settings.discussed, settings.arms, settings.real_columns and real
        key = (repr(read_by), settings.network.file and settings.network)
        if key not in self._tables:
            self._tables[key] = Respondents(self._rows(settings, spec), spec, settings)
        return self._tables[key]

    def _rows(self, settings: Settings, spec: Survey) -> Table:
        """Return the rows of a table of agents, which are read once for all the conditions."""
        key = repr(spec), settings.network.file and settings.network
        if key not in self._read:
            if spec.file:
                network = self.given_network(settings)
                nodes = network.names() if network else ()
                self._read[key] = table_of_file(self._table_path(spec.file), spec, nodes)
            else:
                file = settings.network.file or ""
                self._read[key] = table_of_nodes(self.records(settings.network), file, spec)
        return self._read[key]

    def _table_path(self, name: str) -> Path:
        """Return the path of a table of agents: the user's file, or else a bundled table."""
        path, bundled = self._origin.path(name), BUNDLED / f"{name}.csv"
        return bundled if bundled.is_file() and not path.exists() else path

    def given_agents(self, settings: Settings, seed: int = 0) -> Agents | None:
        """Return the agents if they come from a table, and otherwise None."""
        respondents = self.respondents(settings)
        if respondents is None:
            return None
        dealt = bool(settings.network.shuffle)
        key = (respondents, settings.groups, seed if settings.groups else 0, dealt)
        if self._agents is None or self._agents[0] != key:
            self._agents = key, respondents.agents(settings.groups, self._own_minds, seed, dealt)
        return self._agents[1]

    def arguments(self, settings: Settings) -> Listed:
        """Return the arguments that are listed or will be written, with notes on their file."""
        if isinstance(settings.arguments, str):
            return self._arguments(self._origin.path(settings.arguments))
        return settings.arguments or unwritten(settings), ()

    def minds(self, settings: Settings) -> list[str]:
        """Return the names of the agent types that at least one agent has."""
        table = self.given_agents(settings)
        if table:
            return table.minds
        return list(dict.fromkeys(g.mind for g in settings.groups.values() if g.count != 0))

    def counts(self, settings: Settings) -> list[int]:
        """Return the size of each group."""
        table = self.given_agents(settings)
        if table:
            return np.unique(_group_codes(table), return_counts=True)[1].tolist()
        network = self.given_network(settings)
        size = network.size if network else 0
        counts = [size if g.count is None else g.count for g in settings.groups.values()]
        if network and sum(counts) != size:
            raise InputError(
                f"{self._origin.source}: the groups count {sum(counts):,} agents, but "
                f"{settings.network.file} has {size:,} nodes. Make them agree; a lone group may "
                "leave its count out."
            )
        return counts

    def phase(self, settings: Settings, seed: int, control: str) -> Phase:
        """Return the network and agents with which a run starts.

        Args:
            settings: The run's settings.
            seed: The run's seed.
            control: "none", "isolated" or "swapped".
        """
        key = (settings, list(settings.groups), seed, control)
        if self._latest is None or self._latest[0] != key:  # a run is built to check, then to play
            network, agents = self._build(settings, seed)
            listed = self.arguments(settings)
            agents = informed(agents, network, settings, listed, seed, control == "swapped")
            # Audiences are drawn before a control takes the edges away.
            agents = prepared(Phase(0, settings, network, agents), seed)
            self._latest = key, Phase(0, settings, controlled(network, control), agents)
        return self._latest[1]

    def run(self, run_spec: RunSpec, number: int = 0) -> Run:
        """Return the run that a RunSpec describes, with `number` as the run's id."""
        phase = self.phase(run_spec.settings, run_spec.stream_seed, run_spec.control)
        return Run(number, run_spec.stream_seed, run_spec.control, [phase])

    def _build(self, settings: Settings, seed: int) -> tuple[Network, Agents]:
        counts = self.counts(settings)
        network = self.given_network(settings)
        topics = settings.discussed
        agents = self.given_agents(settings, seed) or from_groups(
            settings.groups, topics, counts, seed, dealt=bool(settings.network.shuffle)
        )
        if network is None:
            network = draw_network(settings.network, counts, seed)
            if settings.agents and settings.network.kind == "blocks":
                seats = np.argsort(_group_codes(agents), kind="stable")
                network = network.placed(seats, agents.size)
        elif respondents := self.respondents(settings):
            network = _matched(
                network, [*respondents.ids, *respondents.dropped], agents.size, settings
            )
        else:
            agents.ids = network.ids
        return network, seated(agents, settings, seed)


def controlled(network: Network, control: str) -> Network:
    """Return a network without its edges for the isolated control, and otherwise unchanged."""
    if control == "isolated":
        return Network(np.zeros(network.size + 1, np.int64), np.zeros(0, np.int32))
    return network


def _group_codes(agents: Agents) -> np.ndarray:
    return np.unique([kind["group"] for kind in agents.kinds], return_inverse=True)[1][agents.kind]


def _matched(network: Network, ids: list[str], size: int, settings: Settings) -> Network:
    """Return the network with the first `size` rows on the nodes that have their ids or labels."""
    row = {agent: index for index, agent in enumerate(ids)}
    for names in (network.names(), network.labels or []):
        if len(set(names)) == network.size and row.keys() >= set(names):
            seats = np.array([row[name] for name in names])
            placed = network.placed(seats, len(ids))
            if size < len(ids):
                placed = Network.from_matrix(placed.matrix()[:size, :size], placed.directed)
            placed.notes = list(network.notes)
            extra = size - np.count_nonzero(seats < size)
            if extra:
                placed.notes.append(f"{extra:,} agents are not in the file.")
            return placed
    absent = [name for name in network.names() if name not in row]
    raise InputError(
        f"{settings.survey and settings.survey.file} has no row for {len(absent):,} of the nodes "
        f"in {settings.network.file}, such as {', '.join(map(repr, absent[:3]))}. Add them."
    )
