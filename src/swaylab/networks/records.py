"""What every reader gives, and the one place that turns it into a Network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from swaylab.dynamics.arrays import Floats, Ints
from swaylab.errors import InputError
from swaylab.files.table import AMBIGUOUS, BLANKS, ambiguous, identifier, lookalikes, number
from swaylab.networks.network import Network

NODE_LIMIT = 50_000_000


@dataclass
class Records:
    """Edges as a file lists them, before anything is merged or dropped."""

    ids: list[str]
    sources: Ints
    targets: Ints
    weights: Floats | None
    directed: bool | None  # None where the file does not say
    labels: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    def network(
        self, directed: bool | None = None, *, weighted: bool = True, reverse: bool = False
    ) -> Network:
        notes = list(self.notes)
        if directed is None and self.directed is None:
            notes.append("No direction is stated, so edges go both ways (see network.directed).")
        elif directed and self.directed is False:
            notes.append("The source says that it is undirected, so edges go both ways.")
        elif directed is False and self.directed:
            notes.append("Directed edges were made to go both ways, as asked.")
        one_way = self.directed is not False and bool(
            self.directed if directed is None else directed
        )
        weights = self.weights if weighted else None
        loops = self.sources == self.targets
        empty = ~loops & (False if self.weights is None else self.weights == 0)
        kept = ~(loops | empty)
        ends = (self.sources[kept], self.targets[kept])[:: -1 if reverse else 1]
        weights = None if weights is None else weights[kept]
        network = Network.from_pairs(len(self.ids), ends[0], ends[1], weights, one_way)
        repeats = len(ends[0]) - int(network.starts[-1]) // (1 if one_way else 2)
        for count, what in (
            (repeats, "repeated edge{} merged"),
            (np.count_nonzero(loops), "self-loop{} dropped"),
            (np.count_nonzero(empty), "edge{} of weight 0 dropped"),
        ):
            if count:
                notes.append(f"{count:,} {what.format('' if count == 1 else 's')}.")
        network.ids, network.labels, network.notes = self.ids, self.labels, notes
        return network


class Collector:
    """Gathers nodes and edges one at a time, and names the place of a bad one."""

    def __init__(self, name: object) -> None:
        self.name = name
        self.notes: list[str] = []
        self._labels: dict[str, str] = {}
        self._edges: list[tuple[str, str, float, bool | None, int | None]] = []
        self._written: list[tuple[str, int | None]] = []  # the weights as text, and their lines

    def error(self, line: int | None, problem: str) -> InputError:
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {problem}")

    def node(self, node: str, label: str = "", line: int | None = None) -> None:
        if (node := identifier(node)) in self._labels:
            raise self.error(line, f"node {node!r} is declared twice.")
        self._labels[node] = identifier(label) or node

    def edge(
        self, source: str, target: str, weight: Any, directed: bool | None, line: int | None = None
    ) -> None:
        source, target = identifier(source), identifier(target)
        if not source or not target:
            raise self.error(line, "an edge needs both a source and a target.")
        value = 1.0 if weight is None else number(str(weight))
        if value is None or not 0 <= value < 1e150:
            problem = f"the weight of {source} → {target} is {str(weight)[:40]!r}"
            raise self.error(line, f"{problem}, but must be a number from 0 up.")
        if weight is not None:
            self._written.append((weight if isinstance(weight, str) else "", line))
        self._edges.append((source, target, value, directed, line))

    def records(self, directed: bool | None = None) -> Records:
        """Declared nodes keep their order, and others are sorted. `directed` is the default."""
        ids = list(self._labels) or natural({end for edge in self._edges for end in edge[:2]})
        if not ids:
            raise self.error(None, "there are no nodes or edges in it.")
        self._check_spelling(ids)
        index = {node: position for position, node in enumerate(ids)}
        kinds = {directed if edge[3] is None else edge[3] for edge in self._edges} or {directed}
        directed = True if True in kinds else False if False in kinds else None
        edges = []
        for source, target, weight, one_way, line in self._edges:
            for end in (source, target):
                if end not in index:
                    raise self.error(line, f"an edge names {end!r}, which is not a declared node.")
            edges.append((index[source], index[target], weight))
            if directed and one_way is False:
                edges.append((index[target], index[source], weight))
        table = np.array(edges).reshape(-1, 3)
        sources, targets = table[:, :2].T.astype(np.int32)
        weights = table[:, 2] if self._written else None
        labels = list(self._labels.values()) or None
        return Records(ids, sources, targets, weights, directed, labels, self.notes)

    def _check_spelling(self, ids: list[str]) -> None:
        if (doubtful := ambiguous([text for text, _ in self._written])) is not None:
            text, line = self._written[doubtful]
            raise self.error(line, f"the weight {text!r} {AMBIGUOUS}")
        self.notes += lookalikes(ids)
        words = [node for node in ids if not node.removeprefix("-").isdecimal()]
        if not self._labels and 0 < 2 * len(words) <= len(ids) - len(words):
            line = next(edge[4] for edge in self._edges if words[0] in edge[:2])
            if words[0].lower() in BLANKS or words[0].startswith("#"):
                raise self.error(
                    line, f"{words[0]!r} is not an id. Fill it in, or remove the line."
                )
            self.notes.append(
                f"Most ids are numbers, but {words[0]!r} on line {line} is a node too."
            )


def natural(ids: set[str] | Sequence[str]) -> list[str]:
    """Numbers by value, then names, so that the order of a file's lines changes nothing."""

    def rank(node: str) -> tuple[float, str]:
        return (float(node) if node.removeprefix("-").isdecimal() else math.inf, node)

    return sorted(ids, key=rank)


def from_networkx(graph: Any, name: object = "The graph", weight: str = "weight") -> Records:
    collector = Collector(name)
    for node, label in graph.nodes(data="label", default=""):
        collector.node(str(node), str(label))
    for source, target, value in graph.edges(data=weight):
        collector.edge(str(source), str(target), value, None)
    return collector.records(graph.is_directed())
