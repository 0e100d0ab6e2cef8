"""Adjacency matrices. Row a, column b is an edge a → b."""

from swaylab.files.cells import is_total, number
from swaylab.files.rows import Row
from swaylab.networks.collector import Collector
from swaylab.networks.records import Records, matrix_records

_OTHER = 'Under [network], add format = "edges" for a list, or two_mode for a two-mode matrix.'


def read_matrix(table: list[Row], collector: Collector) -> Records | None:
    """None if the table is not one."""
    certain = collector.reading.format == "matrix"
    while len(table) > 1 and len(table[0][1]) < len(table[-1][1]) - 1:
        table = table[1:]  # a title
    table = table[:-1] if len(table) > 1 and is_total(table[-1][1]) else table
    heads = [cell.strip() for cell in table[0][1]]
    if collector.reading.two_mode and (certain or not heads[0]):
        return _incidence(heads, table, collector)
    if labelled := _labelled(heads, table[1:], collector):
        names, body = labelled
    elif len(heads) == len(table) - 1 > 3 and len(set(heads)) == len(heads):
        names, body = heads, table[1:]
    elif len(heads) == len(table) and (
        certain or (len(table) > 3 and None not in map(number, heads))
    ):
        names = [str(index) for index in range(len(table))]
        body = table
    elif certain or _like_a_matrix(heads, table):
        shape = f"{len(table)} rows and {len(heads)} columns"
        raise collector.error(
            None, f"an adjacency matrix must be square, but this has {shape}. {_OTHER}"
        )
    elif len(table) == 3 and all(cells[i : i + 1] == ["0"] for i, (_, cells) in enumerate(table)):
        raise collector.error(
            None, 'set network.format to "edges" or "matrix": it could be either.'
        )
    else:
        return None
    for node in names:
        collector.node(node)
    for source, (line, cells) in zip(names, body, strict=True):
        if len(cells) != len(names):
            raise collector.error(line, f"expected {len(names)} numbers, found {len(cells)}.")
        for target, cell in zip(names, cells, strict=True):
            if cell.strip() and number(cell) != 0:
                collector.edge(source, target, {"weight": cell}, None, line)
    return matrix_records(collector.records(True))


def _like_a_matrix(heads: list[str], table: list[Row]) -> bool:
    numeric = all(number(cell) is not None for cell in table[-1][1][1:])
    flags = all(set(cells[1:]) <= {"0", "1"} for _, cells in table[1:]) and len(table) > 2
    return numeric and (len(heads) > 5 or (flags and number(table[-1][1][0]) is None))


def _incidence(heads: list[str], table: list[Row], collector: Collector) -> Records:
    """Rows are the first mode, and columns the second."""
    if None not in map(number, heads):
        table = [(line, [f"row {at}", *cells]) for at, (line, cells) in enumerate(table, 1)]
        names = [f"column {at + 1}" for at in range(len(heads))]
    else:
        table = table[1:]
        names = heads[max(len(cells) for _, cells in table) <= len(heads) :] if table else []
    collector.two_mode = len(table)
    for node in [cells[0] for _, cells in table] + names:
        collector.node(node)
    for line, (source, *cells) in table:
        for target, cell in zip(names, cells, strict=False):
            if cell.strip() and number(cell) != 0:
                collector.edge(source, target, {"weight": cell}, None, line)
    return collector.records(False)


def _labelled(
    heads: list[str], body: list[Row], collector: Collector
) -> tuple[list[str], list[Row]] | None:
    """If one column repeats the header's names: those, and each row's cells in their order."""
    width = max((len(cells) for _, cells in body), default=0)
    if len(heads) == len(body) == width - 1:  # the corner is left out, as by R
        heads = ["", *heads] if body[0][1][0].strip() in heads else [*heads, ""]
    rows = [(line, cells + [""] * (len(heads) - len(cells))) for line, cells in body]
    place = {head.casefold(): column for column, head in enumerate(heads)}
    for column in (column for column, head in enumerate(heads) if number(head) is None):
        names = [cells[column].strip() for _, cells in rows]
        order = [place.get(name.casefold(), column) for name in names]
        if len({*order, column}) == len(body) + 1 > 2 and width <= len(heads) <= len(body) + 3:
            if (unused := len(heads) - len(body) - 1) > 0:
                collector.notes.append(
                    f"{unused} columns have no row of their name, and were left out."
                )
            return names, [(line, [cells[at] for at in order]) for line, cells in rows]
    return None
