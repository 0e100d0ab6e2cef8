"""Edge lists, Gephi's edge tables and adjacency matrices."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from swaylab.errors import InputError
from swaylab.files.table import SEPARATORS, Row, first_rows, heading, is_total, number, rows
from swaylab.networks.records import Collector, Records

_ROLES = {
    "source": "source|from|src|sender|speaker|origin|ego|start|fromnodeid|(source|from)_?(node|id)",
    "target": "target|to|dst|dest|destination|receiver|recipient|listener|alter|end|tonodeid"
    "|(target|to)_?(node|id)",
    "weight": "weights?|value|strength|count|edge_weight",
    "type": "type",
}
_NUMBERED = re.compile(
    r"(node|vertex|id|name|user|agent|person|actor|character|numeric_id)_?[12ab]"
)
# A line such as "#rail,#roads" is an edge between hashtags, not a comment.
_COMMENT = re.compile(r"^[ \t]*(?:#(?![\w/!?]+[,;\t])|%|//|sep=.$).*$", re.MULTILINE)
_FAST_FROM = 2_000_000  # characters


def read_delimited(text: str, name: object, form: str | None) -> Records:
    """`form` is "edges", "matrix", or None to tell from the contents."""
    remarks = " ".join(_COMMENT.findall(text[:10_000])).lower()
    stated = re.search(r"\b(undirected|directed)\b|^% (sym|asym)\b", remarks)
    directed = None if stated is None else stated[0] in ("directed", "% asym")
    if any(mark in text for mark in ("#", "%", "//", "sep=")):
        text = _COMMENT.sub("", text)
    separator = _separator(text)
    top = first_rows(text, separator)
    if not top:
        list(rows(text, separator, name))  # names the line, if one is at fault
        raise InputError(f"{name}: there are no edges in it.")
    header = next(((line, roles) for line, cells in top if (roles := _roles(cells))), None)
    if form == "matrix" or (form is None and header is None and _width(top) > 2):
        matrix = _matrix(list(rows(text, separator, name)), name, form == "matrix")
        if matrix is not None:
            return matrix
    return _edges(text, separator, top, header, directed, Collector(name))


def _separator(text: str) -> str:
    """The one that gives a header, or else splits the most lines."""

    def merit(separator: str) -> tuple[bool, float]:
        top = first_rows(text, separator)
        split = sum(len(cells) > 1 for _, cells in top) / max(len(top), 1)
        return any(_roles(cells) for _, cells in top), min(split, 0.6)

    return max("\t;" + SEPARATORS + " ", key=merit)


def _width(top: list[Row]) -> int:
    return Counter(len(cells) for _, cells in top[::-1]).most_common(1)[0][0]


def _roles(cells: list[str]) -> dict[str, int] | None:
    """Which column is which, if this row is a header."""
    names = [heading(cell) for cell in cells]
    roles = {}
    for role, pattern in _ROLES.items():
        matches = [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]
        if matches:
            roles[role] = names.index(role) if role in names else matches[0]
    return roles if "source" in roles and "target" in roles else None


def _edges(
    text: str,
    separator: str,
    top: list[Row],
    header: tuple[int, dict[str, int]] | None,
    directed: bool | None,
    collector: Collector,
) -> Records:
    named = header is not None
    if header is None:
        header = _unnamed_columns(top, collector)
    skip, roles = header
    width = len(dict(top)[skip]) if named else _width(top)
    if len(text) > _FAST_FROM and "type" not in roles:
        first = next((line for line, _ in top if line > skip), skip + 1)
        if fast := _whole_numbers(text, separator, first, roles, width, directed):
            fast.notes = collector.notes
            return fast
    body = [row for row in rows(text, separator, collector.name) if row[0] > skip]
    if body and is_total(body[-1][1]):
        collector.notes.append(f"Line {body.pop()[0]} was left out as a row of totals.")
    if "weight" in roles and not any(
        "".join(cells[roles["weight"] :][:1]).strip() for _, cells in body
    ):
        roles = {role: column for role, column in roles.items() if role != "weight"}  # all empty
    for line, cells in body:
        if named and _roles(cells) == roles:
            continue
        if attributes := re.search(r"\{.*\}$", " ".join(cells[2:])):  # as NetworkX writes them
            given = re.search(r"'weight': ([^,} ]+)", attributes[0])
            collector.edge(cells[0], cells[1], given and given[1], None, line)
            continue
        if len(cells) > width or len(cells) <= max(roles.get("weight", 0), roles["target"]):
            found = f"found {len(cells)}: {separator.join(cells)[:60]!r}"
            raise collector.error(line, f"expected {width} fields, {found}.")
        cell = {role: cells[i] for role, i in roles.items() if i < len(cells)}
        kind = {"directed": True, "undirected": False}.get(heading(cell.get("type", "")))
        collector.edge(cell.get("source", ""), cell["target"], cell.get("weight"), kind, line)
    return collector.records(directed)


def _unnamed_columns(top: list[Row], collector: Collector) -> tuple[int, dict[str, int]]:
    """Source, target and perhaps weight, after any lines that are plainly not edges."""

    def numeric(cells: list[str]) -> bool:
        return all(number(cell) is not None for cell in cells)

    width, (line, first), rest = _width(top), top[0], [cells for _, cells in top[1:]]
    weighted = width > 2 and any(numeric(cells[2:3]) for _, cells in top if len(cells) > 2)
    worded = not any(numeric([cell]) for cell in first)
    is_header = (
        worded
        and bool(rest)
        and (
            weighted
            or all(numeric(cells[:2]) for cells in rest)
            or (
                all(_NUMBERED.fullmatch(heading(cell)) for cell in first[:2])
                and not set(first[:2]) & set(chain.from_iterable(rest))
            )
        )
    )
    if is_header:
        collector.notes.append(f"Line {line} was taken as a header: {', '.join(first)[:60]}.")
    elif worded:
        collector.notes.append(f"Line {line} was taken as an edge, not as a header.")
    if weighted:
        collector.notes.append("The third column was taken as weights (see network.weighted).")
    return line if is_header else 0, {"source": 0, "target": 1} | (
        {"weight": 2} if weighted else {}
    )


def _whole_numbers(
    text: str, separator: str, first: int, roles: dict[str, int], width: int, directed: bool | None
) -> Records | None:
    """The fast way through a large, regular list. On any surprise, None leaves it to the slow."""
    schema = {str(i): pl.Float64 if i == roles.get("weight") else pl.Int64 for i in range(width)}
    data = text.encode()
    if any(padding in data for padding in (b"\n00", f"{separator}00".encode())):
        return None  # 007 is a name, not the number 7
    try:
        frame = pl.read_csv(
            data, has_header=False, separator=separator, skip_lines=first - 1, schema=schema
        ).filter(pl.any_horizontal(pl.all().is_not_null()))
    except pl.exceptions.PolarsError:
        return None
    weights = frame[str(roles["weight"])].to_numpy() if "weight" in roles else None
    if frame.null_count().sum_horizontal()[0] or not frame.height:
        return None
    if weights is not None and not ((weights >= 0) & (weights < 1e150)).all():
        return None
    ends = pl.concat([frame[str(roles["source"])], frame[str(roles["target"])]])
    ids = ends.unique().sort()
    index = ends.replace_strict(ids, pl.Series(np.arange(len(ids), dtype=np.int32))).to_numpy()
    sources, targets = index.reshape(2, -1)
    return Records(ids.cast(pl.String).to_list(), sources, targets, weights, directed)


def _matrix(table: list[Row], name: object, certain: bool) -> Records | None:
    """Row a, column b is an edge a → b. None if the table is not square."""
    collector = Collector(name)
    while len(table) > 1 and len(table[0][1]) < len(table[-1][1]) - 1:
        table = table[1:]  # a title
    table = table[:-1] if len(table) > 1 and is_total(table[-1][1]) else table
    heads = [cell.strip() for cell in table[0][1]]
    if labelled := _labelled(heads, table[1:], collector):
        names, body = labelled
    elif len(heads) == len(table) - 1 > 3 and len(set(heads)) == len(heads):
        names, body = heads, table[1:]
    elif len(heads) == len(table) and (certain or len(table) > 3):
        names = [str(index) for index in range(len(table))]
        body = table
    elif certain or (len(heads) > 5 and all(number(cell) is not None for cell in table[-1][1][1:])):
        shape = f"{len(table)} rows and {len(heads)} columns"
        raise collector.error(None, f"an adjacency matrix must be square, but this has {shape}.")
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
                collector.edge(source, target, cell, None, line)
    return matrix_records(collector.records(True))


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


def matrix_records(records: Records) -> Records:
    """A symmetric matrix is an undirected network, with each edge written twice."""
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
