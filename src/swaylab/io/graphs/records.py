"""The nodes and edges that every reader returns, and the step that makes them a `Network`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network

NODE_LIMIT = 50_000_000


class Reading(NamedTuple):
    """A Reading is what the user says about a network file: the keys under `[network]`."""

    format: str | None = None
    columns: Mapping[str, str | int] = {}  # by role: a name, or a position from 1
    relation: Sequence[str] = ()
    negative: str | None = None
    two_mode: str | None = None
    weighted: bool = True
    encoding: str | None = None


@dataclass
class Records:
    """Records are the edges as a file lists them, before any are merged or dropped."""

    ids: list[str]
    sources: Ints  # for each edge, a position in `ids`
    targets: Ints
    weights: Floats | None
    directed: bool | None  # None where the file does not say
    labels: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    attributes: list[dict[str, Any]] | None = None  # by node
    hearer: int | None = None  # the end that hears the other, as 0 or 1, where a header says so

    def network(
        self, directed: bool | None = None, *, weighted: bool = True, reverse: bool = False
    ) -> Network:
        """Return the network, without self-loops, edges of weight 0 or repeated edges.

        Args:
            directed: Whether edges go one way. None follows the file.
            weighted: Whether to keep the file's weights.
            reverse: Whether an edge a → b means that a hears b, and not that b hears a.
        """
        notes = list(self.notes)
        if self.hearer is not None and directed is not False and self.directed is not False:
            if reverse and self.hearer == 1:
                notes.append("Edges were reversed as asked, against what the header says.")
            else:
                notes.append("The header says who hears whom.")
            reverse = reverse or self.hearer == 0
            directed = True
        if directed is None and self.directed is None:
            notes.append("No direction is stated, so edges go both ways (see network.directed).")
        elif directed and self.directed is False:
            notes.append("The source says that it is undirected, so edges go both ways.")
        elif directed is False and self.directed:
            notes.append("Directed edges were made to go both ways, as asked.")
        one_way = bool(
            self.directed if directed is None else directed and self.directed is not False
        )
        loops = self.sources == self.targets
        empty = ~loops & (False if self.weights is None else self.weights == 0)
        kept = ~(loops | empty)
        ends = (self.sources[kept], self.targets[kept])[:: -1 if reverse else 1]
        weights = self.weights[kept] if weighted and self.weights is not None else None
        network = Network.from_pairs(len(self.ids), ends[0], ends[1], weights, one_way)
        repeats = len(ends[0]) - int(network.starts[-1]) // (1 if one_way else 2)
        for edges, what in (
            (repeats, "repeated edge{} merged"),
            (np.count_nonzero(loops), "self-loop{} dropped"),
            (np.count_nonzero(empty), "edge{} of weight 0 dropped"),
        ):
            if edges:
                notes.append(f"{edges:,} {what.format('' if edges == 1 else 's')}.")
        return replace(network, ids=self.ids, labels=self.labels, notes=notes)


def natural(ids: set[str] | Sequence[str]) -> list[str]:
    """Return ids sorted with numbers first, by value, so that the file's order does not matter."""

    def rank(node: str) -> tuple[float, str]:
        return (float(node) if node.removeprefix("-").isdecimal() else math.inf, node)

    return sorted(ids, key=rank)


def matrix_records(records: Records) -> Records:
    """Return the records of a matrix, as undirected and with each edge once if it is symmetric."""
    if records.directed is False:
        return records
    weights = np.ones(len(records.sources)) if records.weights is None else records.weights
    forward = np.lexsort((records.sources, records.targets))
    back = np.lexsort((records.targets, records.sources))
    mirrored = (records.sources[forward] == records.targets[back]) & (
        records.targets[forward] == records.sources[back]
    )
    if not (mirrored & (weights[forward] == weights[back])).all():
        records.notes.append("Row a, column b means that b hears a (see network.reverse).")
        return records
    half = records.sources <= records.targets
    sources, targets = records.sources[half], records.targets[half]
    return replace(records, sources=sources, targets=targets, weights=weights[half], directed=False)
