"""Reading a network that is kept as a table: an edge list, an adjacency list or a matrix."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from swaylab.io.cells import as_list, heading, is_blank, is_total, listed, number
from swaylab.io.graphs.guessing import (
    CALENDAR_TIME,
    ROLES,
    ColumnValues,
    Guesser,
    columns_of,
    following,
    hearer,
    is_heading,
    is_id_title,
)
from swaylab.io.graphs.matrix import read_matrix
from swaylab.io.graphs.records import NODE_LIMIT, Collector, Records
from swaylab.io.read import has_row_names
from swaylab.io.rows import HEADER_WITHIN, SEPARATORS, Row, cell_at, first_rows, rows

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


# A line such as "#rail,#roads" is an edge between hashtags, not a comment.
_COMMENT = re.compile(r"^[ \t]*(?:#(?![\w/!?]+[,;\t])|%|//|sep=.$).*$", re.MULTILINE)
_KONECT_TITLES = ["source", "target", "weight", "time"]
_DIRECTED = {"directed": True, "undirected": False}


def prepare_text(text: str, collector: Collector) -> tuple[str, str, bool | None]:
    """Return the text without its comments, its separator, and whether a comment says "directed".

    A header that is kept in a comment, and KONECT's mark of a two-mode network, go to `collector`.
    """
    comments = _COMMENT.findall(text[:10_000])
    remarks = " ".join(comments).lower()
    stated = re.search(r"\b(undirected|directed)\b|^% (sym|asym)\b", remarks)
    if remarks.startswith("% bip"):
        collector.two_mode = 0
    if any(mark in text for mark in ("#", "%", "//", "sep=")):
        text = _COMMENT.sub("", text)

    def merit(separator: str) -> tuple[bool, float]:
        """Rank a separator by whether it gives a header, then by the share of lines it splits."""
        top = first_rows(text, separator)
        split = sum(len(cells) > 1 and "{" not in cells[0] for _, cells in top) / max(len(top), 1)
        return any(named_ends(cells, collector) for _, cells in top), min(split, 0.6)

    separator = max("\t;" + SEPARATORS + " ", key=merit)
    if separator == "\t" and _blanks_mixed(text):
        separator = " "
    size = commonest_width(first_rows(text, separator) or [(0, [])])
    headers = [re.split(r"\s*[,;\t]\s*|\s+", each.strip("#%/ \t")) for each in comments]
    if re.match(r"% (a?sym|bip)\b", remarks):
        headers.append(_KONECT_TITLES[:size])
    fitting = (cells for cells in headers if len(cells) == size and named_ends(cells, collector))
    collector.commented_header = next(fitting, [])
    return text, separator, None if stated is None else stated[0] in ("directed", "% asym")


def _blanks_mixed(text: str) -> bool:
    """Return whether some lines have tabs and others spaces, between equally many fields."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    return any("\t" not in line for line in lines) and len({len(x.split()) for x in lines}) == 1


def read_delimited(text: str, collector: Collector) -> Records:
    """Return the network in a text whose cells are divided by commas, tabs, spaces or the like."""
    text, separator, directed = prepare_text(text, collector)
    return read_rows(list(rows(text, separator, collector.name)), collector, directed)


def read_rows(table: list[Row], collector: Collector, directed: bool | None = None) -> Records:
    """Return the network in an edge list, an adjacency list or a matrix.

    Args:
        table: The rows of cells, each with its line number.
        collector: What the user said of the file, and the place for notes and errors.
        directed: Whether the file says that its edges are directed; None if it does not say.
    """
    if not table:
        raise collector.error("there are no edges in it.")
    top = table[:HEADER_WITHIN]
    form = collector.reading.format
    if form == "adjacency" and "target" not in collector.reading.columns:
        return _read_adjacency(table, collector, directed)
    listing = bool(collector.commented_header or collector.reading.columns)
    listing = listing or any(named_ends(cells, collector) for _, cells in top)
    if _has_size_line(table):
        collector.notes.append(f"Line {table[0][0]} was taken as the numbers of nodes and edges.")
        for node in range(int(table[0][1][0])):
            collector.node(str(node + 1))
        return _read_edges(table[1:], collector, directed)
    if form == "matrix" or (form is None and not listing and commonest_width(top) > 2):
        matrix = read_matrix(table, collector)
        if matrix is not None:
            return matrix
    return _read_edges(table, collector, directed)


def _has_size_line(table: list[Row]) -> bool:
    """Return whether the first row counts nodes and edges, as in Matrix Market with no banner."""
    size, *rest = table[0][1]
    stated = rest == [size, str(len(table) - 1)] and size.isdecimal() and len(size) < 9
    ends = (cell for _, cells in table[1:] for cell in cells[:2])
    return (
        stated
        and int(size) <= NODE_LIMIT
        and all(e.isdecimal() and len(e) < 9 and 0 < int(e) <= int(size) for e in ends)
    )


def _read_edges(table: list[Row], collector: Collector, directed: bool | None) -> Records:
    """Return the network in a table that has a row for each edge."""

    def rows_after(skip: int) -> list[Row]:
        header = dict(table[:HEADER_WITHIN]).get(skip)
        return [row for row in table if row[0] > skip and row[1] != header]

    def read_columns(skip: int, width: int) -> list[ColumnValues]:
        return columns_of(rows_after(skip)[: -1 if is_total(table[-1][1]) else None], width)

    found = find_layout(table[:HEADER_WITHIN], read_columns, collector)
    if found.guessed_weight is not None:
        collector.weights = (heading(found.titles[found.guessed_weight]),)
    columns = collector.reading.columns
    if isinstance(place := columns.get("weight"), int) and place <= len(found.titles):
        by_title = {**columns, "weight": found.titles[place - 1]}
        collector.reading = collector.reading._replace(columns=by_title)
    body = rows_after(found.skip)
    if body and is_total(body[-1][1]):
        collector.notes.append(f"Line {body.pop()[0]} was left out as a row of totals.")
    _refuse_lists_of_targets(found, body, collector)
    body, sources = _split_lists_of_targets(found, body, collector)
    others = _collect_edges(found, body, collector)
    records = collector.records(directed, sources)
    records.hearer = found.hearer
    unexplained = others and not (found.headed or columns) and found.guessed_weight is None
    if unexplained and "{" not in "".join(body[0][1]):
        records.notes.append('If each row lists a node\'s neighbours, add format = "adjacency".')
    return records


def _collect_edges(found: EdgeLayout, body: list[Row], collector: Collector) -> dict[int, str]:
    """Add each row as an edge, and return the titles of the columns of values, by their places."""
    others = {}
    direction_at = None  # the place of a column like Gephi's, which says "Directed" in each row
    for at, title in enumerate(found.titles):
        column = (cell_at(cells, at) for _, cells in body)
        values = set(column) - {""} if title and at not in (found.source, found.target) else set()
        may_direct = values and direction_at is None and heading(title) == "type"
        if may_direct and set(map(heading, values)) <= {"", *_DIRECTED}:
            direction_at = at
        elif values:
            others[at] = title
    size = len(found.titles)
    for line, cells in body:
        if cell_at(cells, 2).startswith("{"):  # as NetworkX writes them
            collector.edge(cells[0], cells[1], _attributes(cells[2:], line, collector), None, line)
            continue
        if not max(found.source, found.target) < len(cells) <= size:
            problem = f"expected {size} fields, found {len(cells)}: {' '.join(cells)[:60]!r}."
            advice = ' If it lists a node\'s neighbours, add format = "adjacency".'
            raise collector.error(problem if found.headed else problem + advice, line)
        way = None if direction_at is None else _DIRECTED.get(heading(cell_at(cells, direction_at)))
        given = {title: cell_at(cells, at) for at, title in others.items()}
        collector.edge(cells[found.source], cells[found.target], given, way, line)
    return others


def _attributes(cells: list[str], line: int, collector: Collector) -> dict[str, Any]:
    """Return an edge's attributes from cells that spell a Python dictionary."""
    for joint in (" ", ","):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            written = re.sub(r"np\.\w+\(([^)]*)\)", r"\1", joint.join(cells))
            return {str(key): value for key, value in dict(ast.literal_eval(written)).items()}
    raise collector.error(f"cannot read the attributes {' '.join(cells)[:60]!r}.", line)


def _read_adjacency(table: list[Row], collector: Collector, directed: bool | None) -> Records:
    """Return the network in a table whose rows each hold a node and then its targets."""
    if (ends := following(table[0][1])) and ends != (0, 1):
        source, target = (table[0][1][at] for at in ends)
        raise collector.error(
            "it has other columns than a node and its ties. Under [network], add "
            f'columns = {{ source = "{source}", target = "{target}" }}.'
        )
    header = table[0][1] if _is_adjacency_header(table[0][1], table[1:]) else []
    if header:
        collector.notes.append(f"Line {table[0][0]} was taken as a header: {listed(table[0][1])}.")
    table = _only_nominations(header, table[1:] if header else table, collector)
    sources = [cells[0].rstrip(": ") for _, cells in table]
    known = set(sources)
    for source, (line, (_, *cells)) in zip(sources, table, strict=True):
        if any(cell.startswith("{") for cell in cells):
            raise collector.error(
                "a multiline adjacency list is not read. Save it as GraphML.", line
            )
        named = [each for cell in cells for each in _nodes_in(cell, known) or [cell.strip(": ")]]
        targets = [each for each in named if each in known or not is_blank(each.strip("[]"))]
        for target in targets:
            collector.edge(source, target, {}, None, line)
    records = collector.records(directed, sources)
    records.hearer = hearer(*header[:2]) if header else None
    return records


def _only_nominations(header: list[str], body: list[Row], collector: Collector) -> list[Row]:
    """Return a survey's rows without attributes, such as an age, and without codes for nobody."""
    titles = header or [f"column {at + 1}" for at in range(commonest_width(body))]
    if any(len(cells) > len(titles) for _, cells in body):
        return body
    columns = columns_of(body, len(titles))
    found = Guesser(titles, columns, bool(header), collector).nominations()
    if found is None or not (
        header or len(columns[0].distinct) < len(columns[found.person].distinct)
    ):
        return body
    kept = [found.person, *found.nominees]
    if left_out := [title for at, title in enumerate(titles) if title and at not in kept]:
        collector.notes.append(
            f"These columns name no ties, and were left out: {listed(left_out)}."
        )
    first, *later = (
        set(columns[at].codes_for_nobody(columns[found.person])) for at in found.nominees
    )
    codes = first.union(*later)
    rows = [(line, [cells[at] for at in kept if at < len(cells)]) for line, cells in body]
    # A 0 that is someone's first choice may be a person without a row, unless a row has it twice.
    if 0 in first and all(cells[1:].count("0") < 2 for _, cells in rows):
        codes.remove(0)
    if codes:
        shown = listed(f"{code:g}" for code in sorted(codes))
        collector.notes.append(f"These codes were taken to name nobody: {shown}.")
    return [(line, [cell for cell in cells if number(cell) not in codes]) for line, cells in rows]


def _split_lists_of_targets(
    found: EdgeLayout, body: list[Row], collector: Collector
) -> tuple[list[Row], list[str]]:
    """Return a row for each target where cells list several, and then every row's source."""
    at = found.target
    sources = [cells[found.source] for _, cells in body if cells[found.source :]]
    known = set(sources)
    cells = [cell_at(cells, at).strip() for _, cells in body]
    if not (found.titles[at:] and any(_nodes_in(cell, known) or cell == "[]" for cell in cells)):
        return body, []
    collector.notes.append(f"Each row lists several ties, in {found.titles[at]}.")
    return [
        (line, [*row[:at], target, *row[at + 1 :]])
        for (line, row), cell in zip(body, cells, strict=True)
        for target in ([cell] if cell in known else as_list(cell))
    ], sources


def _is_adjacency_header(first: list[str], rest: list[Row]) -> bool:
    below = {cell.strip(": ") for _, cells in rest for cell in cells}
    if not (first[1:] and rest and below.isdisjoint(first)) or number(first[0]) is not None:
        return False
    if is_heading(first[0]) or all(number(cells[0]) is not None for _, cells in rest):
        return True
    # Where everyone who is named has a row, a first row of strangers can only be a header.
    people = {cells[0] for _, cells in rest}
    named = [cell for _, cells in rest for cell in cells[1:] if not is_blank(cell.strip())]
    return len(named) > 2 and sum(cell in people for cell in named) >= 0.7 * len(named)


def _nodes_in(cell: str, known: Collection[str]) -> list[str]:
    """Return the nodes in a cell such as "ann, bo" or "[2, 3]"; or none, if it is no such list."""
    parts = [each.strip(" '\"") for each in re.split("[,;|]", cell.strip("[] "))]
    several = parts != [cell] and cell not in known
    return parts if several and all(each in known or each.isdecimal() for each in parts) else []


def _refuse_lists_of_targets(found: EdgeLayout, body: list[Row], collector: Collector) -> None:
    """Refuse to read as edges a table with one row for each person, who names several others."""
    if collector.reading.format or collector.reading.columns or found.hearer is not None:
        return
    sources = {cells[found.source] for _, cells in body if cells[found.source :]}
    if len(sources) < len(body):
        return
    stems = [re.sub(r"_?\d+$", "", heading(title)) for title in found.titles[found.source :][:3]]
    numbered = found.headed and len(stems) == 3 and stems[0] != stems[1] == stems[2]
    cells = (cell_at(cells, found.target) for _, cells in body)
    if numbered or any(_nodes_in(cell, sources)[1:] for cell in cells):
        raise collector.error(
            'each row seems to name several others. Under [network], add format = "adjacency"; or '
            'format = "edges", if each row is one edge.'
        )
