"""Collecting the nodes and edges that any reader finds, and making a `Network` of them.

Weights, signs, relations and two-mode networks are handled here, alike for every format.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from swaylab.errors import InputError
from swaylab.io.cells import (
    AMBIGUOUS,
    BLANKS,
    ambiguous,
    as_cell,
    heading,
    identifier,
    listed,
    lookalikes,
    number,
)
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network
from swaylab.wording import count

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


RELATION = "relation"
_WEIGHT_TITLES = ("weight", "weights", "edge_weight", "value", "strength", "count")
_RELATION_TITLES = (RELATION, "relationship", "type", "tie_type", "kind", "layer")
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_ADVICE_ON_SIGNS = ' For a signed network, add negative = "drop" or "absolute" under [network].'
HEAVIEST = 1e150  # larger weights would overflow when they are summed
_MOST_PAIRS = 100_000_000  # when a two-mode network is reduced to one mode


class Edge(NamedTuple):
    """An Edge is one tie as a file gives it."""

    source: str
    target: str
    values: Mapping[str, Any]  # by column or attribute
    directed: bool | None
    line: int | None


def _amount(cell: str) -> float | None:
    """Return a cell as a number, with yes and true as 1; or None, if it is no number."""
    return _FLAGS.get(cell.strip().lower(), number(cell))


def are_plain_weights(weights: np.ndarray) -> bool:
    """Return whether weights can be used as they are, with no error or note about any."""
    return bool(((weights >= 0) & (weights < HEAVIEST)).all())


def is_sign(title: str) -> bool:
    """Return whether a column's title says that the column holds the signs of ties."""
    return heading(title).rpartition("_")[2] in ("sign", "valence", "polarity")


class Collector:
    """A Collector gathers the nodes and edges that any reader finds, and makes `Records` of them.

    Args:
        name: The file, as errors should name it.
        reading: What the user says about the file.
    """

    def __init__(self, name: object, reading: Reading) -> None:
        self.name = name
        self.reading = reading
        self.notes: list[str] = []
        self.weights: tuple[str, ...] = _WEIGHT_TITLES  # titles of weights, the best first
        self.layered = False  # whether the format itself keeps relations apart
        # In a two-mode network, the number of declared nodes that belong to the first mode.
        self.two_mode: int | None = None
        self.commented_header: list[str] = []  # a header that the file keeps in a comment
        self.nodes: dict[str, dict[str, Any]] = {}
        self._edges: list[Edge] = []

    def error(self, problem: str, line: int | None = None) -> InputError:
        """Return an error that names the file, and the line if that is known."""
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {problem}")

    def node(self, node: str, attributes: Mapping[str, Any] | None = None) -> None:
        """Declare a node, with its attributes."""
        node = identifier(node)
        if not node:
            raise self.error("a node has no id.")
        if node in self.nodes:
            raise self.error(f"node {node!r} is declared twice.")
        self.nodes[node] = dict(attributes or {})

    def edge(
        self,
        source: str,
        target: str,
        values: Mapping[str, Any],
        directed: bool | None = None,
        line: int | None = None,
    ) -> None:
        """Add an edge.

        Args:
            source: The id of the node that the edge leaves.
            target: The id of the node that the edge reaches.
            values: Whatever else the file says of the edge, by column or attribute.
            directed: The edge's own direction, where the file gives one for each edge.
            line: The edge's line in the file, for errors.
        """
        source = identifier(source)
        target = identifier(target)
        if not source or not target:
            raise self.error("an edge needs both a source and a target.", line)
        self._edges.append(Edge(source, target, values, directed, line))

    def records(self, directed: bool | None = None, named: Iterable[str] = ()) -> Records:
        """Return all that was collected. Declared nodes keep their order, and others are sorted.

        Args:
            directed: Whether an edge that has no direction of its own is directed.
            named: Ids that are nodes even if they have no edge.
        """
        if self.reading.two_mode == "both" and not self.nodes:
            self._keep_modes_apart()
        linked = {end for edge in self._edges for end in edge[:2]}
        ids = list(self.nodes) or natural(linked | set(filter(None, map(identifier, named))))
        if not ids:
            raise self.error("there are no nodes or edges in it.")
        self._check_spelling(ids)
        index = {node: position for position, node in enumerate(ids)}
        for edge in self._edges:
            for end in (end for end in edge[:2] if end not in index):
                raise self.error(f"an edge names {end!r}, which is not a declared node.", edge.line)
        titles = dict.fromkeys(title for edge in self._edges for title in edge.values)
        unused = [title for title in titles if any(self._cells(title))]
        weight = self._choose_relation(unused) or self._column_named("weight", titles)
        weight = weight or self.weight_among(unused)
        signs = (t for t in unused if t != weight and is_sign(t) and any(self._is_negative(t)))
        sign = next(signs, None)
        pairs = [(index[edge.source], index[edge.target]) for edge in self._edges]
        ends = np.array(pairs, np.int32).reshape(-1, 2).T
        unused = [title for title in unused if title not in (weight, sign)]
        if unused:
            self._note_unused(unused, weight, ends, len(ids))
        weights = self._weights(weight, sign) if weight or sign else None
        ways = [directed if edge.directed is None else edge.directed for edge in self._edges]
        kinds = np.array(ways or [directed])
        directed = True if True in kinds else False if False in kinds else None
        if directed and (both := np.flatnonzero(np.equal(kinds, False))).size:
            ends = np.hstack([ends, ends[::-1, both]])
            weights = None if weights is None else np.append(weights, weights[both])
        attributes = list(self.nodes.values()) or None
        labels = [_label(each) or node for node, each in self.nodes.items()] or None
        records = Records(ids, ends[0], ends[1], weights, directed, labels, self.notes, attributes)
        is_two_mode = self.two_mode is not None or self.reading.two_mode
        return self._one_mode(records) if is_two_mode else records

    def weight_among(self, titles: Sequence[str]) -> str | None:
        """Return the title that best names a column of weights, if any title does."""
        return next((t for name in self.weights for t in titles if heading(t) == name), None)

    def _cells(self, title: str) -> Iterable[str]:
        return (as_cell(edge.values.get(title)).strip() for edge in self._edges)

    def _is_negative(self, title: str) -> Iterable[bool]:
        return (cell.lower().startswith(("-", "−", "neg")) for cell in self._cells(title))

    def _column_named(self, role: str, titles: Iterable[str]) -> str | None:
        """Return the title of the column that the user named for a role, if the user named any."""
        named = self.reading.columns.get(role)
        if named is None:
            return None
        for title in titles:
            if heading(title) in (heading(str(named)), f"column_{named}"):
                return title
        raise self.error(f"network.columns.{role}: there is no {named!r}, but: {listed(titles)}.")

    def _choose_relation(self, unused: list[str]) -> str | None:
        """Keep only the edges of the relations that the user asked for.

        If the relation is a column of its own, return that column's title, to serve as the weight.
        The column that names each edge's relation is removed from `unused`.
        """
        wanted = list(map(heading, self.reading.relation))
        column = self._column_named(RELATION, unused)
        considered = (t for t in unused if wanted or t in (column, RELATION))
        kinds = {title: list(dict.fromkeys(self._cells(title))) for title in considered}
        if not wanted:
            column = column or (RELATION if self.layered and RELATION in kinds else None)
            if column and len(kinds[column]) > 1:
                raise self.error(
                    f"it holds several relations: {listed(kinds[column])}. Choose one, or a "
                    f'list to merge, under [network]: relation = "{kinds[column][0]}"'
                )
            unused[:] = [title for title in unused if title != column]
            return None
        candidates = [column] if column else unused
        holding = [t for t in candidates if set(wanted) <= set(map(heading, kinds[t]))]
        if holding:
            chosen = [heading(cell) in wanted for cell in self._cells(holding[0])]
            self._edges = [edge for edge, kept in zip(self._edges, chosen, strict=True) if kept]
            others = [kind for kind in kinds[holding[0]] if heading(kind) not in wanted]
            if others:
                self.notes.append(f"These relations were left out: {listed(others)}.")
            unused.remove(holding[0])
            return None
        own = [title for title in unused if [heading(title)] == wanted]
        if own:
            return own[0]
        known = kinds.get(column or RELATION) or unused
        raise self.error(
            f"it has no relation {listed(self.reading.relation)}, but: {listed(known)}."
        )

    def _note_unused(
        self, unused: list[str], weight: str | None, ends: np.ndarray, size: int
    ) -> None:
        """Note the unused columns, or ask if their zeros may mark rows that are not ties."""
        amounts = {
            t: {_amount(cell) for cell in set(self._cells(t)) if cell.lower() not in BLANKS}
            for t in unused
        }
        numeric = [title for title in unused if None not in amounts[title]]
        marks = [title for title in numeric if 0 in amounts[title]]
        line = f'columns = {{ weight = "{(marks or numeric or [""])[0]}" }}'
        alone = [amounts[title] for title in numeric] == [{0, 1}] and len(unused) == 1
        lacks_weight = self.reading.weighted and not weight
        if lacks_weight and marks and (alone or _lists_every_pair(ends, size)):
            raise self.error(
                f"{listed(marks)} may say which rows are ties. Under [network], add {line}; or "
                "weighted = false, if every row is a tie."
            )
        advice = f" To weight the edges, add {line}." if numeric and lacks_weight else ""
        for title in (t for t in unused if heading(t) in _RELATION_TITLES):
            kinds = list(dict.fromkeys(self._cells(title)))
            if len(kinds) > 1:
                advice += (
                    f' All of {listed(kinds, 5)} count; to keep one, add relation = "{kinds[0]}".'
                )
        self.notes.append(f"Of each edge, these were left out: {listed(unused)}.{advice}")

    def _weights(self, title: str | None, sign: str | None) -> np.ndarray:
        """Return each edge's weight, from the column `title` and the column of signs."""
        given = [edge.values.get(title or "") for edge in self._edges]
        for at in np.flatnonzero(list(self._is_negative(sign))) if sign else ():
            given[at] = f"-{str(1 if given[at] is None else given[at]).strip().lstrip('+-')}"
        doubtful = ambiguous([each if isinstance(each, str) else "" for each in given])
        if doubtful is not None:
            raise self.error(
                f"the weight {given[doubtful]!r} {AMBIGUOUS}", self._edges[doubtful].line
            )
        negative = self.reading.negative
        weights = [1.0 if each is None else _amount(str(each)) for each in given]
        for edge, written, weight in zip(self._edges, given, weights, strict=True):
            if weight is not None and abs(weight) < HEAVIEST and (weight >= 0 or negative):
                continue
            problem = f"the weight of {edge.source} → {edge.target} is {str(written)[:40]!r}"
            limit = "below the limit of 1e150" if (weight or 0) > 0 else "a number from 0 up"
            advice = _ADVICE_ON_SIGNS if (weight or 0) < 0 else ""
            raise self.error(f"{problem}, but must be {limit}.{advice}", edge.line)
        found = np.array(weights, float)
        if below_zero := int((found < 0).sum()):
            fate = "given a weight of 0" if negative == "drop" else "taken by their size"
            self.notes.append(f"{count(below_zero, 'negative tie')} {fate}, as asked.")
        return np.maximum(found, 0) if negative == "drop" else np.abs(found)

    def _keep_modes_apart(self) -> None:
        """Rename the second mode's nodes if the two modes use the same ids."""
        if {edge.source for edge in self._edges} & {edge.target for edge in self._edges}:
            self._edges = [edge._replace(target=f"second {edge.target}") for edge in self._edges]
            self.notes.append('Both modes use the same ids, so the second\'s begin with "second".')

    def _one_mode(self, records: Records) -> Records:
        """Return the network of one mode, or of both, as the user asked.

        Two nodes of one mode are tied with a weight of how many nodes of the other mode they share.
        """
        choice = self.reading.two_mode
        size = len(records.ids)
        if choice is None:
            raise self.error(
                'it is a two-mode network. Under [network], add two_mode = "first" or "second" to '
                'tie the nodes of that mode through the other, or "both" to make agents of all.'
            )
        if choice == "both":
            return records
        tied = slice(None) if records.weights is None else records.weights > 0
        ends = np.array([records.sources[tied], records.targets[tied]])
        ends = np.sort(ends, axis=0) if self.two_mode else ends
        own, other = ends if choice == "first" else ends[::-1]
        modes = np.split(np.arange(size), [self.two_mode or 0])
        kept = modes[choice == "second"] if self.two_mode else np.unique(own)
        if (np.bincount(other).astype(float) ** 2).sum() > _MOST_PAIRS:
            raise self.error(f"its projection has more than the limit of {_MOST_PAIRS:,} pairs.")
        member = (sparse.csr_array((np.ones(len(own)), (own, other)), (size, size))[kept] > 0) * 1.0
        shared = sparse.triu(member @ member.T, 1).tocoo()
        ids = [records.ids[at] for at in kept]
        labels = records.labels and [records.labels[at] for at in kept]
        attributes = records.attributes and [records.attributes[at] for at in kept]
        self.notes.append(
            f"Nodes of the {choice} mode are tied by how many of the other they share."
        )
        return Records(
            ids, shared.row, shared.col, shared.data, False, labels, self.notes, attributes
        )

    def _check_spelling(self, ids: list[str]) -> None:
        """Note ids that look like slips, and refuse a blank such as NA among numbered nodes."""
        self.notes += lookalikes(ids)
        words = [node for node in ids if not node.removeprefix("-").isdecimal()]
        if not self.nodes and 0 < 2 * len(words) <= len(ids) - len(words):
            line = next((edge.line for edge in self._edges if words[0] in edge[:2]), None)
            if words[0].lower() in BLANKS or words[0].startswith("#"):
                raise self.error(
                    f"{words[0]!r} is not an id. Fill it in, or remove the line.", line
                )
            self.notes.append(
                f"Most ids are numbers, but {words[0]!r} on line {line} is a node too."
            )


def _label(attributes: Mapping[str, Any]) -> str:
    named = {heading(key): value for key, value in attributes.items()}
    return identifier(as_cell(named.get("label") or named.get("name")))


def _lists_every_pair(ends: np.ndarray, size: int) -> bool:
    """Return whether the rows list nearly all pairs in each connected part, as a roster does."""
    pairs = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (size, size))
    parts = np.bincount(sparse.csgraph.connected_components(pairs, False)[1])
    return bool(sparse.triu(pairs + pairs.T, 1).nnz >= 0.9 * (parts * (parts - 1) / 2).sum() >= 2)
