"""Adjacency lists, and surveys in which each person names some others."""

import re
from collections.abc import Collection

from swaylab.io.cells import is_blank, listed, number
from swaylab.io.graphs.collector import Collector
from swaylab.io.graphs.layout import EdgeLayout, is_heading
from swaylab.io.graphs.records import Records
from swaylab.io.rows import Row


def read_adjacency(table: list[Row], collector: Collector, directed: bool | None) -> Records:
    """Each row is a node, and then those to which its edges go."""
    if _is_header(table[0][1], table[1:]):
        collector.notes.append(f"Line {table[0][0]} was taken as a header: {listed(table[0][1])}.")
        table = table[1:]
    sources = [cells[0].rstrip(": ") for _, cells in table]
    known = set(sources)
    for source, (line, (_, *cells)) in zip(sources, table, strict=True):
        if any(cell.startswith("{") for cell in cells):
            raise collector.error(
                line, "a multiline adjacency list is not read. Save it as GraphML."
            )
        named = [each for cell in cells for each in _named(cell, known) or [cell.strip(": ")]]
        targets = [each for each in named if each in known or not is_blank(each.strip("[]"))]
        for target in targets or [source]:
            collector.edge(source, target, {}, None, line)
    records = collector.records(directed)
    kept = records.sources != records.targets  # a loop only kept a lone node in
    records.sources = records.sources[kept]
    records.targets = records.targets[kept]
    return records


def _is_header(first: list[str], rest: list[Row]) -> bool:
    below = {cell.strip(": ") for _, cells in rest for cell in cells}
    if not (first[1:] and rest and below.isdisjoint(first)) or number(first[0]) is not None:
        return False
    return is_heading(first[0]) or all(number(cells[0]) is not None for _, cells in rest)


def _named(cell: str, known: Collection[str]) -> list[str]:
    """The nodes in a cell such as "ann, bo" or "[2, 3]"; none if it is no such list."""
    parts = [each.strip(" '\"") for each in re.split("[,;|]", cell.strip("[] "))]
    several = parts != [cell] and cell not in known
    return parts if several and all(each in known or each.isdecimal() for each in parts) else []


def check_no_lists(found: EdgeLayout, body: list[Row], collector: Collector) -> None:
    """Refuse to take for edges a table with one row a person, which names several others."""
    if collector.reading.format or collector.reading.columns:
        return
    sources = {cells[found.source] for _, cells in body if cells[found.source :]}
    if len(sources) < len(body):
        return
    stems = [re.sub(r"\d+$", "", title) for title in found.titles[found.source :][:3]]
    numbered = found.headed and len(stems) == 3 and stems[0] != stems[1] == stems[2]
    cells = (cell for _, cells in body for cell in cells[found.target :][:1])
    if numbered or any(_named(cell, sources)[1:] for cell in cells):
        raise collector.error(
            None,
            'each row seems to name several others. Under [network], add format = "adjacency"; or '
            'format = "edges", if each row is one edge.',
        )
