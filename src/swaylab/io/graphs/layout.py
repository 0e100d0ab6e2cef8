"""Find the header of an edge list, and the columns that hold each edge's ends and weight."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from swaylab.io.cells import heading, is_blank, listed, number
from swaylab.io.graphs.collector import Collector
from swaylab.io.graphs.guessing import CALENDAR_TIME, ColumnValues, Guesser
from swaylab.io.graphs.headings import ROLES, following, hearer, is_id_title
from swaylab.io.read import has_row_names
from swaylab.io.rows import Row

# From the last line that is not an edge and the number of columns, to the whole file's columns.
ColumnReader = Callable[[int, int], list[ColumnValues]]


class EdgeLayout(NamedTuple):
    """An EdgeLayout says where an edge list keeps its header, and each edge's ends and weight."""

    skip: int  # the last line that is not an edge
    titles: list[str]  # of every column; empty for a column that only numbers the rows
    source: int  # the place of a column, from 0
    target: int
    headed: bool  # whether the titles come from the file
    guessed_weight: int | None = None  # the place of a column of weights that nothing names

    @property
    def hearer(self) -> int | None:
        """Return the end that hears the other, as 0 or 1, if the header says so."""
        titles = self.titles
        return hearer(titles[self.source], titles[self.target]) if titles[1:] else None


def commonest_width(rows: list[Row]) -> int:
    """Return the commonest number of cells in these rows."""
    return Counter(len(cells) for _, cells in rows[::-1]).most_common(1)[0][0]


def named_ends(cells: list[str], collector: Collector) -> tuple[int, int] | None:
    """Return the places of the source and the target, if this row is a header that names both."""
    names = [heading(cell) for cell in cells]
    found = []
    for role, pattern in ROLES.items():
        named = collector.reading.columns.get(role)
        if isinstance(named, int):
            return None
        ways = [re.escape(heading(named))] if named else [role, *pattern.split("|", 7)]
        places = [at for way in ways for at, name in enumerate(names) if re.fullmatch(way, name)]
        found += places[:1]
    if len(set(found)) == 2:
        return found[0], found[1]
    return None if collector.reading.columns.keys() & ROLES.keys() else following(cells)


def find_layout(top: list[Row], read_columns: ColumnReader, collector: Collector) -> EdgeLayout:
    """Return the layout of an edge list, or ask the user if two layouts are plausible.

    Args:
        top: The file's first rows, among which any header is.
        read_columns: Gives the whole file's columns. It is called only if a guess is needed.
        collector: What the user said of the file, and the place for notes and errors.
    """
    for at, (line, cells) in enumerate(top):
        if ends := named_ends(cells, collector):
            shift = has_row_names(cells, top[at + 1 :])
            titles = [""] * shift + [cell.strip() for cell in cells]
            return EdgeLayout(line, titles, ends[0] + shift, ends[1] + shift, True)
    if ends := named_ends(collector.commented_header, collector):
        return EdgeLayout(0, collector.commented_header, *ends, True)
    skip, titles = _titles(top, collector)
    reading = collector.reading
    stated = {role: _place(role, titles, collector) for role in ROLES if role in reading.columns}
    weight = None
    ends = (0, 1)
    attributes_follow = any(cell.startswith("{") for cell in top[-1][1][2:3])  # as from NetworkX
    if titles[2:] and len(stated) < 2 and not attributes_follow:
        guesser = Guesser(titles, read_columns(skip, len(titles)), skip != 0, collector)
        ends = guesser.usual_ends() if stated else guesser.ends()
        if reading.weighted and not reading.columns and not collector.weight_among(titles):
            weight = guesser.weight(ends)
    source, target = stated.get("source", ends[0]), stated.get("target", ends[1])
    return EdgeLayout(skip, titles, source, target, skip != 0, weight)


def _titles(top: list[Row], collector: Collector) -> tuple[int, list[str]]:
    """Return the header's line and its titles; or 0 and made-up titles, if there is no header."""
    (line, first), *rest = top
    asked_by_name = any(isinstance(each, str) for each in collector.reading.columns.values())
    if rest and (asked_by_name or _is_header(first, [cells for _, cells in rest])):
        collector.notes.append(f"Line {line} was taken as a header: {listed(first)}.")
        return line, [""] * has_row_names(first, rest) + [cell.strip() for cell in first]
    if all(number(cell) is None for cell in first):
        collector.notes.append(f"Line {line} was taken as an edge, not as a header.")
    return 0, [f"column {at + 1}" for at in range(commonest_width(top))]


def _place(role: str, titles: list[str], collector: Collector) -> int:
    """Return the place of the column that the user named for a role, by title or by position."""
    given = collector.reading.columns[role]
    for at, title in enumerate(titles):
        if given == at + 1 or heading(str(given)) == heading(title):
            return at
    raise collector.error(f"network.columns.{role}: there is no {given!r}, but: {listed(titles)}.")


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    """Return whether a first row that names no source or target is nevertheless a header."""
    if not first[0].strip() and len(first) > 2:  # pandas leaves its index without a name
        return True
    if any(map(_is_number_or_time, first)):
        return False
    if any(cells[2:] and number(cells[2]) is not None for cells in rest):
        return True
    below = set(chain.from_iterable(rest))
    for at, title in enumerate(first):  # a word above a column of numbers or times
        column = [cells[at] for cells in rest if cells[at:] and not is_blank(cells[at].strip())]
        worded = title not in below and not is_blank(title.strip())
        if worded and len(column) > (at < 2) and all(map(_is_number_or_time, column)):
            return True
    if all(number(cell) is not None for cells in rest for cell in cells[:2]):
        return True
    pair = [heading(cell) for cell in first[:2]]

    def begin_alike(cells: list[str]) -> bool:  # as mentor and mentee do
        return len({cell[:4] for cell in cells[:2]}) == 1

    unlike = (begin_alike(pair) and not any(map(begin_alike, rest))) or (
        all(map(str.islower, first)) and all(c[:1].isupper() for c in below)
    )
    return below.isdisjoint(first) and (all(map(is_id_title, pair)) or unlike)


def _is_number_or_time(cell: str) -> bool:
    return number(cell) is not None or bool(re.fullmatch(CALENDAR_TIME, cell.strip()))
