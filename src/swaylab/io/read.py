"""Tables as people save them: any separator, title rows, survey headers, workbooks and JSON."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from swaylab.errors import InputError
from swaylab.io import nested
from swaylab.io.cells import as_written, heading, is_blank, is_total, listed, number
from swaylab.io.folders import FILE, files_in, stacked
from swaylab.io.rows import HEADER_WITHIN, SEPARATORS, Row, first_rows, rows
from swaylab.io.sheets import Sheet, sheets
from swaylab.io.table import Table
from swaylab.io.text import as_text, read_bytes
from swaylab.wording import count, option

_NONE = "\x1f"  # the separator of a table with one column
_EXTRA_HEADERS = 2
Namer = Callable[[Sequence[str]], list[str] | None]


def read_table(
    path: Path,
    required: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    fields: Mapping[str, str] | None = None,
    asked_by: str = "",
    *,
    advice: str = "",
    hoped: Sequence[str] = (),
    known: Collection[str] = (),
    encoding: str | None = None,
    headless: Namer | None = None,
    shaping: Callable[[Table], Table] = lambda table: table,
) -> Table:
    """`fields` are the columns that a user names, and `aliases` other names that people use.

    The `hoped` columns help to find the header. `advice` ends the error for a lacking column.
    Columns may share a name, unless it is one of these or `known`. A file may lack a header if
    `headless` can name the columns from its first row. `shaping` comes before any are named.
    """
    fields = dict(fields or {})
    aliases = aliases or {}
    asked_by = asked_by or option("field", "{}")
    named = list(map(heading, fields.values()))
    ways = [
        {heading(fields[name])}
        if name in fields
        else {name, *(a for a, to in aliases.items() if to == name)}
        for name in (*required, *hoped)
    ]

    def merit(cells: list[str]) -> int:
        names = set(map(heading, cells))
        return sum(bool(names & way) for way in ways) + sum(each in names for each in named)

    files = files_in(path)
    from_json = path.is_dir() and all(file.suffix.lower() == ".json" for file in files.values())
    paths = {name: spec for name, spec in fields.items() if spec != FILE}
    if any("[]" in spec for spec in fields.values()) or (from_json and "agent" in paths):
        json = {
            k: file for k, file in files.items() if ".json" in file.suffix.lower() or file == path
        }
        table = stacked(
            path, {k: nested.walked(file, k, paths) for k, file in (json or files).items()}
        )
        fields = dict.fromkeys(fields.keys() - paths.keys(), FILE)
    elif path.is_dir():
        table = stacked(
            path, {k: _read(file, merit, encoding, headless) for k, file in files.items()}
        )
    else:
        table = _read(path, merit, encoding, headless)
    table = shaping(table)
    for name in table.shared:
        if merit([name]) or name.partition(".")[0] in (*known, *aliases):
            raise InputError(f"{path}: two columns stand for {name!r}. Remove or rename one.")
    taken = {*fields, *map(heading, fields.values()), *table.columns}
    for alias, name in aliases.items():
        if (
            name not in taken
            and alias in table.columns
            and alias not in map(heading, fields.values())
        ):
            fields[name] = alias
            taken.add(name)
    table = table.with_fields(fields, asked_by)
    absent = [name for name in required if name not in table.columns]
    if absent:
        raise InputError(
            f"{path} needs columns named {', '.join(required)}, but has: "
            f"{listed(map(table.title, table.columns))}. {advice.format(absent[0])}".strip()
        )
    if not len(table):
        raise InputError(f"{path} has column names but no rows.")
    return table


def _read(
    path: Path, merit: Callable[[list[str]], int], encoding: str | None, headless: Namer | None
) -> Table:
    """The header is the first of the rows with the most merit."""

    def best(top: Iterable[Row]) -> tuple[int, int, int]:
        return max(((merit(cells), -line, len(cells)) for line, cells in top), default=(-1, 0, 0))

    data = read_bytes(path)
    notes = list[str]()
    book = sheets(data, path)
    if book is not None:
        sheet = max(
            book,
            key=lambda each: (not each.hidden, best(each.rows[:HEADER_WITHIN])[0]),
            default=Sheet("", []),
        )
        others = [each.name + " (hidden)" * each.hidden for each in book if each is not sheet]
        if others:
            notes.append(f"Of {path.name}, only {sheet.name} was read, and not: {listed(others)}.")
        names = headless(sheet.rows[0][1]) if headless and sheet.rows else None
        if names:
            return _tabled(Sheet("", [(0, names), *sheet.rows]), 0, str(path), "row", notes)
        return _tabled(sheet, -best(sheet.rows[:HEADER_WITHIN])[1], str(path), "row", notes)
    text = as_text(data, path, encoding, notes)
    if re.match(r"\s*(\[\s*)?\{", text):
        table = nested.flat(text, path)
        table.notes += notes
        return table
    for separator in SEPARATORS if headless else ():
        first = first_rows(text, separator)[:1]
        names = headless(first[0][1]) if headless and first and first[0][1][1:] else None
        if names:
            body = rows(text, separator, path, notes)
            return _tabled(Sheet("", [(0, names), *body]), 0, str(path), "line", notes)
    tops = {separator: best(first_rows(text, separator)) for separator in SEPARATORS + " "}
    separator = max(tops, key=lambda each: (tops[each][0], each != " ", *tops[each][1:]))
    _, line, width = tops[separator]
    found = rows(text, separator if width > 1 else _NONE, path, notes)
    lines = text.split("\n")
    if width == 1 and lines[-line - 1].rstrip().endswith(tuple(SEPARATORS)):
        found = rows(text, lines[-line - 1].rstrip()[-1], path, notes)
    kept = list[Row]()
    remarks = list[Row]()
    for row in found:
        is_remark = (
            width > 1 and row[0] > -line and re.fullmatch(rf"# [^{separator}]*", lines[row[0] - 1])
        )
        (remarks if is_remark else kept).append((row[0], list(map(as_written, row[1]))))
    notes += _left_out(path, remarks, "a comment")
    table = _tabled(Sheet("", kept), -line, str(path), "line", notes)
    table.decimal_comma = separator != "," or width == 1
    return table


def _left_out(name: object, found: Sequence[Row], what: str, unit: str = "line") -> list[str]:
    lines = listed((str(line) for line, _ in found), 5)
    return [f"{name}, {unit} {lines}: left out as {what}."] if found else []


def _tabled(sheet: Sheet, start: int, name: str, unit: str, notes: list[str]) -> Table:
    if not sheet.rows:
        raise InputError(f"{name} is empty.")
    titles = [cell.strip() for cell in dict(sheet.rows)[start]]
    header = list(map(heading, titles))
    body = [row for row in sheet.rows if row[0] > start]
    notes += _left_out(name, [row for row in sheet.rows if row[0] < start], "a title", unit)
    again = [
        row
        for row in body
        if heading(row[1][0]) == header[0] and list(map(heading, row[1])) == header
    ]
    body = [row for row in body if not again or row[1] != again[0][1]]
    notes += _left_out(name, again, "a repeated header", unit)
    if has_row_names(titles, body):
        header = ["", *header]
        titles = ["", *titles]
    for line, cells in body:
        if len(cells) > len(header):
            raise InputError(
                f"{name}, {unit} {line}: {len(cells)} cells under {len(header)} column names. "
                "Put quotation marks around any cell that holds the separator."
            )
        cells += [""] * (len(header) - len(cells))
    extra = _extra_headers(header, body) if start else 0
    notes += _left_out(name, body[:extra], "part of a survey's header", unit)
    body = body[extra:]
    if body and is_total(body[-1][1]) and header[0] != "text":
        notes += _left_out(name, [body.pop()], "a row of totals", unit)
    unnamed = sum(not key and any(cells[at] for _, cells in body) for at, key in enumerate(header))
    if unnamed:
        notes.append(f"{name}: left out {count(unnamed, 'column')} without a name.")
    shared = [key for key, n in Counter(header).items() if key and n > 1]
    seen = Counter[str]()
    for at, key in enumerate(header):
        if key in shared:
            seen[key] += 1
            titles[at] = f"{titles[at]} ({seen[key]})"
            header[at] = heading(titles[at])
    return Table(
        name,
        {key: [cells[at] for _, cells in body] for at, key in enumerate(header) if key},
        [f"{name}, {unit} {line}" for line, _ in body],
        notes,
        dict(zip(header, titles, strict=True)),
        {heading(column): labels for column, labels in sheet.labels.items()},
        shared,
    )


def has_row_names(header: Sequence[str], body: Sequence[Row]) -> bool:
    """As R writes a table: each row begins with a number of its own, which has no heading."""
    firsts = {cells[0] for _, cells in body}
    wider = len(body) > 1 and all(len(cells) == len(header) + 1 for _, cells in body)
    return wider and len(firsts) == len(body) and all(map(str.isdecimal, firsts))


def _extra_headers(header: Sequence[str], body: Sequence[Row]) -> int:
    """How many first rows hold questions or import codes where the rest hold numbers."""
    for extra in range(min(_EXTRA_HEADERS, len(body) - 1), 0, -1):
        if any(cell.startswith('{"ImportId"') for cell in body[extra - 1][1]):
            return extra
        if extra == 1 and _is_subheading(header, body[0][1]):
            return extra
        above, below = (
            zip(*(cells for _, cells in part), strict=True)
            for part in (body[:extra], body[extra:][:200])
        )
        over_numbers = [
            words
            for words, cells in zip(above, below, strict=True)
            if (given := [cell for cell in cells if not is_blank(cell.strip())])
            and None not in map(number, given)
        ]
        rows_ = [
            [cell for cell in row if not is_blank(cell.strip())]
            for row in zip(*over_numbers, strict=True)
        ]
        worded = all(row and all(number(cell) is None for cell in row) for row in rows_)
        if (
            len(body) > extra + 1
            and rows_
            and worded
            and (len(rows_[0]) > 1 or rows_[0][0].count(" ") > 1)
        ):
            return extra
    return 0


def _is_subheading(header: Sequence[str], cells: Sequence[str]) -> bool:
    """SurveyMonkey writes "Response" under its questions, and Qualtrics repeats some headings."""
    words = [heading(cell) for cell in cells]
    if any(number(cell) is not None for cell in cells):
        return False
    echoes = sum(
        bool(a) and a.replace("_", "") == b.replace("_", "")
        for a, b in zip(header, words, strict=True)
    )
    return echoes > 1 or (not words[0] and bool({"response", "open_ended_response"} & set(words)))
