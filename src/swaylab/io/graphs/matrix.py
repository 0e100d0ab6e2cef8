"""Read an adjacency matrix, in which row a, column b is an edge a → b."""

import re
from collections.abc import Callable

from swaylab.errors import InputError
from swaylab.io.cells import is_blank, is_total, number
from swaylab.io.graphs.records import Collector, Records, matrix_records
from swaylab.io.rows import Row
from swaylab.wording import count

_WIDEST_LIST = 8  # columns; a wider square of numbers is a matrix
_ADVICE_ON_SHAPE = (
    'Under [network], add format = "edges" for a list of edges, format = "adjacency" if each row '
    "is a person who names others, or two_mode for a two-mode matrix."
)
_ADVICE_ON_NAMES = (
    'Under [network], add format = "matrix" if they are the same nodes in the same order, '
    'two_mode for a two-mode matrix, or format = "edges" for a list.'
)


def read_matrix(table: list[Row], collector: Collector) -> Records | None:
    """Return the network in an adjacency matrix; or None, if the table is not a matrix."""
    certain = collector.reading.format == "matrix"
    while len(table) > 1 and len(table[0][1]) < len(table[-1][1]) - 1:
        table = table[1:]  # a title
    table = table[:-1] if len(table) > 1 and is_total(table[-1][1]) else table
    heads = [cell.strip() for cell in table[0][1]]
    if collector.reading.two_mode and (certain or not heads[0]):
        return _read_two_mode(heads, table, collector)
    labelled = _match_row_names(heads, table[1:], collector)
    if labelled:
        names, body = labelled
    elif len(heads) == len(table) > 3 and not heads[0] and _only_numbers(table[1:]):
        if not certain:
            raise collector.error(f"its rows and columns have different names. {_ADVICE_ON_NAMES}")
        names = [cells[0] for _, cells in table[1:]]
        body = [(n, c[1:]) for n, c in table[1:]]
    elif not certain and len(heads) <= _WIDEST_LIST and _begins_with_names(table[1:]):
        if not _like_a_matrix(heads, table):
            return None
        raise _not_square(heads, table, collector)
    elif len(heads) == len(table) - 1 > 3 and len(set(heads)) == len(heads):
        names = heads
        body = table[1:]
    elif len(heads) == len(table) and (
        certain or (len(table) > 3 and None not in map(number, heads))
    ):
        names = [str(index) for index in range(len(table))]
        body = table
    elif certain or _like_a_matrix(heads, table):
        raise _not_square(heads, table, collector)
    elif len(table) == 3 and all(cells[i : i + 1] == ["0"] for i, (_, cells) in enumerate(table)):
        raise collector.error('set network.format to "edges" or "matrix": it could be either.')
    else:
        return None
    if not certain and not labelled and _could_be_a_list(body):
        raise collector.error(
            'it has as many rows as columns. Under [network], add format = "matrix" if it is an '
            'adjacency matrix, format = "edges" if each row is an edge, or format = "adjacency" if '
            "each row is a person who names others."
        )
    for node in names:
        collector.node(node)
    for line, cells in body:
        if len(cells) != len(names):
            raise collector.error(f"expected {len(names)} numbers, found {len(cells)}.", line)
    _collect_edges(names, names, body, collector)
    return matrix_records(collector.records(True))


def _not_square(heads: list[str], table: list[Row], collector: Collector) -> InputError:
    shape = f"{len(table)} rows and {len(heads)} columns"
    return collector.error(
        f"an adjacency matrix must be square, but this has {shape}. {_ADVICE_ON_SHAPE}"
    )


def _begins_with_names(body: list[Row]) -> bool:
    """Return whether every row begins with a word, which a matrix without row names cannot."""
    firsts = [cells[0].strip() for _, cells in body]
    return bool(firsts) and not any(is_blank(cell) or number(cell) is not None for cell in firsts)


def _could_be_a_list(body: list[Row]) -> bool:
    """Return whether a square of numbers could be a list with, by chance, as many rows as columns.

    A matrix shows itself by its size, its symmetry, an even diagonal, or columns that are no ids.
    """
    size = len(body)
    if size > _WIDEST_LIST or any(len(cells) != size for _, cells in body):
        return False
    square = [[number(cell) or 0 for cell in cells] for _, cells in body]
    columns = [list(column) for column in zip(*square, strict=True)]
    ids = [column for column in columns if max(column) > 1 and not any(x % 1 for x in column)]
    diagonal = {square[at][at] for at in range(size)}
    return len(ids) > 1 and len(diagonal) > 1 and square != columns


def _collect_edges(
    sources: list[str], targets: list[str], body: list[Row], collector: Collector
) -> None:
    unanswered = 0
    for source, (line, cells) in zip(sources, body, strict=True):
        for target, cell in zip(targets, map(str.strip, cells), strict=False):
            if is_blank(cell) or (source == target and number(cell) is None):
                unanswered += bool(cell) and source != target
            elif number(cell) != 0:
                collector.edge(source, target, {"weight": cell}, None, line)
    if unanswered:
        collector.notes.append(f"{count(unanswered, 'cell')} with no answer gave no edge.")


def _only_numbers(body: list[Row]) -> bool:
    cells = {cell.strip() for _, cells in body for cell in cells[1:]}
    return all(is_blank(cell) or number(cell) is not None for cell in cells)


def _like_a_matrix(heads: list[str], table: list[Row]) -> bool:
    """Return whether a table that is not square has the width or the 0s and 1s of a matrix."""
    numeric = all(number(cell) is not None for cell in table[-1][1][1:])
    flags = all(set(cells[1:]) <= {"0", "1"} for _, cells in table[1:]) and len(table) > 2
    labelled = not heads[0] or number(table[-1][1][0]) is None
    return numeric and (len(heads) > 5 or (flags and labelled))


def _read_two_mode(heads: list[str], table: list[Row], collector: Collector) -> Records:
    """Return a two-mode network, whose first mode is the rows and whose second is the columns."""
    if None not in map(number, heads):
        table = [(line, [f"row {at}", *cells]) for at, (line, cells) in enumerate(table, 1)]
        names = [f"column {at + 1}" for at in range(len(heads))]
    else:
        table = table[1:]
        names = heads[max(len(cells) for _, cells in table) <= len(heads) :] if table else []
    collector.two_mode = len(table)
    sources = [cells[0] for _, cells in table]
    if not set(sources).isdisjoint(names):
        names = [f"column {name}" for name in names]
    for node in sources + names:
        collector.node(node)
    _collect_edges(sources, names, [(line, cells[1:]) for line, cells in table], collector)
    return collector.records(False)


def _match_row_names(
    heads: list[str], body: list[Row], collector: Collector
) -> tuple[list[str], list[Row]] | None:
    """Return the nodes' names and each row's cells in that order, if a column repeats the header.

    Return None if no column holds the same names as the header does.
    """
    width = max((len(cells) for _, cells in body), default=0)
    if len(heads) == len(body) == width - 1:  # the corner is left out, as by R
        first = _as_in_r(body[0][1][0].strip()) in map(_as_in_r, heads)
        heads = ["", *heads] if first else [*heads, ""]
    rows = [(line, cells + [""] * (len(heads) - len(cells))) for line, cells in body]
    spell: Callable[[str], str] = str.casefold
    # R renames columns. Two or three columns named V1… are a list, unless the diagonal is empty.
    hollow = all(not number(cells[at]) for at, (_, cells) in enumerate(rows, 1) if cells[at:])
    if len(set(map(_as_in_r, heads))) == len(heads) and (len(body) > 3 or hollow):
        spell = _as_in_r
    place = {spell(head): column for column, head in enumerate(heads)}
    for column in (column for column, head in enumerate(heads) if number(head) is None):
        names = [cells[column].strip() for _, cells in rows]
        order = [place.get(spell(name), column) for name in names]
        if len({*order, column}) == len(body) + 1 > 2 and width <= len(heads) <= len(body) + 3:
            unused = len(heads) - len(body) - 1
            if unused > 0:
                collector.notes.append(
                    f"{unused} columns have no row of their name, and were left out."
                )
            return names, [(line, [cells[at] for at in order]) for line, cells in rows]
    return None


def _as_in_r(name: str) -> str:
    """Return a name as compared with R's headings, in which node 7 is X7 and Ann Lee is Ann.Lee."""
    return re.sub(r"^[XV](?=\d)", "", re.sub(r"\W", ".", name)).casefold()
