"""Reading tables as people save them, from one file or from a folder of files.

A table may be delimited text with any common separator, a workbook, a statistical file or JSON. It
may have title rows, a survey's extra header rows, comments and a closing row of totals.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from swaylab.errors import InputError
from swaylab.io import nested
from swaylab.io.cells import as_written, heading, is_blank, is_total, listed, number
from swaylab.io.nested import DOCUMENT
from swaylab.io.rows import HEADER_WITHIN, SEPARATORS, Row, Sheet, first_rows, rows, sheets
from swaylab.io.table import Table
from swaylab.io.text import decode, read_bytes, unpasted
from swaylab.wording import count, option

FILE = "file"  # the title by which a user refers to the column of file names
_ENDINGS = re.compile(r"(?i)\.(csv|tsv|json|jsonl|ndjson|xlsx|parquet|sav|dta|db)")


def files_in(path: Path) -> dict[str, Path]:
    """Return the tables in a folder, or else in its subfolders, by name.

    A path that is a file gives only that file.
    """
    if not path.is_dir():
        return {path.stem: path}
    for pattern in ("*", "*/*"):
        found = sorted(
            file
            for file in path.glob(pattern)
            if _ENDINGS.fullmatch(file.suffix) and not file.name.startswith((".", "~$"))
        )
        names = [file.relative_to(path).with_suffix("").as_posix() for file in found]
        if len({file.name for file in found}) == 1 and pattern != "*":
            names = [file.parent.name for file in found]
        if len(set(names)) < len(names):
            raise InputError(f"{path} has files of one name in two formats. Keep one of each.")
        if found:
            return dict(zip(names, found, strict=True))
    raise InputError(f"{path} holds no tables, no JSON files and no swaylab results.")


def stacked(path: Path, tables: Mapping[str, Table]) -> Table:
    """Return the tables one below another. All of them must have the same columns."""
    first = next(iter(tables.values()))
    for other in tables.values():
        odd = first.columns.keys() ^ other.columns.keys()
        if odd:
            raise InputError(
                f"{first.name} and {other.name} differ in their columns: {listed(sorted(odd))}. "
                "Keep only tables of one kind in the folder."
            )
    columns = {DOCUMENT: [name for name, table in tables.items() for _ in table.places]}
    for column in first.columns:
        columns[column] = [cell for table in tables.values() for cell in table.columns[column]]
    places = [place for table in tables.values() for place in table.places]
    notes = [note for table in tables.values() for note in table.notes][:5]
    titles = first.titles | {DOCUMENT: FILE}
    return replace(
        first, name=str(path), columns=columns, places=places, notes=notes, titles=titles
    )


_NO_SEPARATOR = "\x1f"  # stands for the separator of a table with one column
_EXTRA_HEADERS = 2  # the most rows that a survey tool puts between the header and the answers

# A function that counts the wanted column names among a row's cells, and so finds the header.
Merit = Callable[[list[str]], int]
# A function that names the columns from a file's first row, or returns None if that is a header.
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
    shaping: Callable[[Table], Table] = lambda table: table,
    annotate: nested.Annotator | None = None,
) -> Table:
    """Return the table in a file, or in a folder of files, with its columns under standard names.

    Args:
        path: The file or folder.
        required: The standard names of the columns that must be there.
        aliases: Other names that people give to columns, each with its standard name.
        fields: The column or JSON path that the user gave for each standard name.
        asked_by: How errors name the setting behind `fields`, with {} for the standard name.
        advice: The end of the error for a lacking column, with {} for that column's name.
        hoped: Optional columns that help to find the header row.
        known: More names that two columns may not share. Nor may they share any name above.
        encoding: The encoding of a text file, or None to detect it.
        shaping: Changes the table before its columns get their standard names.
        annotate: Gives more cells for each row that is found by JSON paths.
    """
    fields = dict(fields or {})
    aliases = aliases or {}
    asked_by = asked_by or option("field", "{}")
    named = list(map(heading, fields.values()))
    spellings = [
        {heading(fields[name])}
        if name in fields
        else {name, *(alias for alias, standard in aliases.items() if standard == name)}
        for name in (*required, *hoped)
    ]

    def merit(cells: list[str]) -> int:
        names = set(map(heading, cells))
        return sum(bool(names & each) for each in spellings) + sum(each in names for each in named)

    files = files_in(path)
    from_json = path.is_dir() and all(file.suffix.lower() == ".json" for file in files.values())
    paths = {name: spec for name, spec in fields.items() if spec != FILE}
    if any(nested.EACH in spec for spec in fields.values()) or (from_json and "agent" in paths):
        logs = {name: file for name, file in files.items() if ".json" in file.suffix.lower()}
        tables = {
            name: nested.walked(file, name, paths, annotate)
            for name, file in (logs or files).items()
        }
        table = stacked(path, tables)
        fields = dict.fromkeys(fields.keys() - paths.keys(), FILE)
    elif path.is_dir():
        table = stacked(path, {k: _read_file(file, merit, encoding) for k, file in files.items()})
    else:
        table = _read_file(path, merit, encoding)
    table = shaping(table)
    for name in table.shared:
        if merit([name]) or name.partition(".")[0] in (*known, *aliases):
            raise InputError(f"{path}: two columns stand for {name!r}. Remove or rename one.")
    named = list(map(heading, fields.values()))
    for alias, name in aliases.items():
        if name not in {*fields, *named, *table.columns} and alias in table.columns.keys() - named:
            fields[name] = alias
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


def _read_file(path: Path, merit: Merit, encoding: str | None) -> Table:
    data = read_bytes(path)
    reader = TableReader(path, merit)
    if (book := sheets(data, path)) is not None:
        return reader.from_sheets(book)
    text = unpasted(decode(data, path, encoding, reader.notes))
    if nested.is_json(text):
        return replace(nested.flat(text, path), notes=reader.notes)
    return reader.from_delimited(text)


class _Header(NamedTuple):
    """The row at the top of a file that is most likely to hold the column names."""

    merit: int
    line: int
    width: int


class TableReader:
    """A TableReader finds the header in one file, and makes a table of the rows below it.

    Args:
        path: The file, for messages.
        merit: Counts the wanted column names in a row.
        headless: Names the columns of a file that has no header. Where this is given, the file is
            no survey, and so no row is taken for a survey tool's extra header.
    """

    def __init__(self, path: Path, merit: Merit, headless: Namer | None = None) -> None:
        self.notes = list[str]()  # on what was left out; the table takes this list
        self._path = path
        self._merit = merit
        self._headless = headless
        self._unit = "line"  # what messages call a row

    def from_sheets(self, book: Sequence[Sheet]) -> Table:
        """Return the first visible sheet that has the wanted columns, as a table."""
        self._unit = "row"
        empty = Sheet("", [])
        sheet = max(book, key=lambda s: (not s.hidden, self._header(s.rows).merit), default=empty)
        if others := [each.name + " (hidden)" * each.hidden for each in book if each is not sheet]:
            self.notes.append(
                f"Of {self._path.name}, only {sheet.name} was read, and not: {listed(others)}."
            )
        if start := self._without_header(sheet.rows[:HEADER_WITHIN]):
            return self._table(sheet.rows, *start)
        labels = {heading(column): labels for column, labels in sheet.labels.items()}
        return replace(self._table(sheet.rows, self._header(sheet.rows).line), labels=labels)

    def from_delimited(self, text: str) -> Table:
        """Return delimited text as a table, with its separator found."""
        tops = {separator: first_rows(text, separator) for separator in SEPARATORS}
        rectangular = [separator for separator, top in tops.items() if _is_rectangular(top)]
        # The comma is tried last, since a row of another kind may end in a decimal comma.
        for separator in reversed(rectangular or tops):
            if start := self._without_header(tops[separator]):
                table = self._table([*rows(text, separator, self._path, self.notes)], *start)
                return replace(table, separator=separator)
        # Prose in a cell may hold a wanted name, so spaces are tried only where nothing else fits.
        if not rectangular:
            tops[" "] = first_rows(text, " ")
        separator, header = max(
            ((separator, self._header(top)) for separator, top in tops.items()),
            key=lambda item: (item[1].merit, item[0] != " ", -item[1].line, item[1].width),
        )
        lines = text.split("\n")
        if header.width == 1:
            ending = lines[header.line - 1].rstrip()[-1:]
            separator = ending if ending and ending in SEPARATORS else _NO_SEPARATOR
        kept, comments = list[Row](), list[Row]()
        for line, cells in rows(text, separator, self._path, self.notes):
            in_body = header.width > 1 and line > header.line
            is_comment = in_body and re.fullmatch(rf"# [^{separator}]*", lines[line - 1])
            (comments if is_comment else kept).append((line, list(map(as_written, cells))))
        self._note_left_out(comments, "a comment")
        table = self._table(kept, header.line)
        comma_is_free = separator != "," or header.width == 1
        return replace(table, decimal_comma=comma_is_free, separator=separator)

    def _header(self, found: Sequence[Row]) -> _Header:
        """Return the first of the top rows with the most merit."""
        top = (_Header(self._merit(cells), n, len(cells)) for n, cells in found[:HEADER_WITHIN])
        return max(top, key=lambda header: header.merit, default=_Header(-1, 0, 0))

    def _without_header(self, top: Sequence[Row]) -> tuple[int, list[str]] | None:
        """Return the first line of data and names for the columns, if the file has no header."""
        line, cells = next((row for row in top if len(row[1]) > 1), (0, []))
        is_widest = cells and all(len(other) <= len(cells) for _, other in top)
        titles = sum(number < line for number, _ in top)
        names = self._headless and is_widest and 2 * titles < len(top) and self._headless(cells)
        return (line, names) if names else None

    def _note_left_out(self, found: Sequence[Row], what: str) -> None:
        if found:
            lines = listed((str(line) for line, _ in found), 5)
            self.notes.append(f"{self._path}, {self._unit} {lines}: left out as {what}.")

    def _table(self, found: list[Row], start: int, names: list[str] | None = None) -> Table:
        """Return a file's rows as a table, without the rows that hold no data.

        Args:
            found: All the rows of the file.
            start: The line of the header. It is 0 in a typed file, which keeps its names apart.
            names: The column names of a file with no header, whose data then begin in `start`.
        """
        path = self._path
        if not found:
            raise InputError(f"{path} is empty.")
        self._note_left_out([row for row in found if row[0] < start], "a title")
        body = [row for row in found if row[0] >= start]
        titles = names or [cell.strip() for cell in body.pop(0)[1]]
        header = list(map(heading, titles))
        alike = (row for row in body if heading(row[1][0]) == header[0])
        repeats = [row for row in alike if list(map(heading, row[1])) == header]
        body = [row for row in body if not repeats or row[1] != repeats[0][1]]
        self._note_left_out(repeats, "a repeated header")
        if has_row_names(titles, body):
            header, titles = ["", *header], ["", *titles]
        for line, cells in body:
            if len(cells) > len(header):
                raise InputError(
                    f"{path}, {self._unit} {line}: {len(cells)} cells under {len(header)} column "
                    "names. Put quotation marks around any cell that holds the separator."
                )
            cells += [""] * (len(header) - len(cells))
        extra = _extra_headers(header, body) if start and not self._headless else 0
        self._note_left_out(body[:extra], "part of a survey's header")
        body = body[extra:]
        if body and is_total(body[-1][1]) and header[0] != "text":
            self._note_left_out([body.pop()], "a row of totals")
        unnamed = sum(not key and any(row[at] for _, row in body) for at, key in enumerate(header))
        if unnamed:
            self.notes.append(f"{path}: left out {count(unnamed, 'column')} without a name.")
        shared = {key: 0 for key, n in Counter(header).items() if key and n > 1}
        for at, key in enumerate(header):
            if key in shared:
                shared[key] += 1
                titles[at] = f"{titles[at]} ({shared[key]})"
                header[at] = heading(titles[at])
        columns = {key: [cells[at] for _, cells in body] for at, key in enumerate(header) if key}
        places = [f"{path}, {self._unit} {line}" for line, _ in body]
        spelled = dict(zip(header, titles, strict=True))
        return Table(str(path), columns, places, self.notes, spelled, shared=list(shared))


def _is_rectangular(top: Sequence[Row]) -> bool:
    """Return whether the first row has several cells, and most rows have as many."""
    widths = [len(cells) for _, cells in top]
    return len(widths) > 1 and widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)


def has_row_names(header: Sequence[str], body: Sequence[Row]) -> bool:
    """Return whether each row begins with its own number under no heading, as R writes tables."""
    firsts = {cells[0] for _, cells in body}
    wider = len(body) > 1 and all(len(cells) == len(header) + 1 for _, cells in body)
    return wider and len(firsts) == len(body) and all(map(str.isdecimal, firsts))


def _extra_headers(header: Sequence[str], body: Sequence[Row]) -> int:
    """Return how many first rows hold questions or import codes where the rest hold numbers."""
    for extra in range(min(_EXTRA_HEADERS, len(body) - 1), 0, -1):
        if any(cell.startswith('{"ImportId"') for cell in body[extra - 1][1]):
            return extra
        if extra == 1 and _is_subheading(header, body[0][1]):
            return extra
        below = [_filled(row[at] for _, row in body[extra:][:200]) for at in range(len(header))]
        numeric = [at for at, cells in enumerate(below) if cells and None not in map(number, cells)]
        above = [_filled(row[at] for at in numeric) for _, row in body[:extra]]
        worded = all(row and all(number(cell) is None for cell in row) for row in above)
        if worded and len(body) > extra + 1 and (above[0][1:] or above[0][0].count(" ") > 1):
            return extra
    return 0


def _filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if not is_blank(cell.strip())]


def _is_subheading(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Return whether a row is a second header.

    SurveyMonkey writes "Response" under its questions, and Qualtrics repeats some headings.
    """
    words = [heading(cell) for cell in cells]
    if any(number(cell) is not None for cell in cells):
        return False
    echoes = sum(
        bool(a) and a.replace("_", "") == b.replace("_", "")
        for a, b in zip(header, words, strict=True)
    )
    return echoes > 1 or (not words[0] and bool({"response", "open_ended_response"} & set(words)))
