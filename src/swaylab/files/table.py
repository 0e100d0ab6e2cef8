"""Tables as people save them: any separator, title rows, blank rows, decimal commas.

Every cell is read as text with its line, so that an error can name the place.
"""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from swaylab.errors import InputError
from swaylab.files.text import MEGABYTE, parse_json, read_text, well_formed

Row = tuple[int, list[str]]  # a line number and its cells

SEPARATORS = ",\t;|"
BLANKS = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-"})
HEADER_WITHIN = 50  # rows
AMBIGUOUS = "could have a decimal mark or a thousands separator. Write it another way."
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")
_NARROWED = {0: None} | {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}

csv.field_size_limit(max(csv.field_size_limit(), 16 * MEGABYTE))


@dataclass
class Table:
    name: str
    columns: dict[str, list[str]]
    places: list[str]  # where each row came from, such as "people.csv, line 7"
    notes: list[str] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)  # the columns' names as the file has them

    def __len__(self) -> int:
        return len(self.places)

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.places[row]}: {problem}")

    def words(self, column: str, *, required: bool = False) -> list[str]:
        """A column's cells without the spaces around them; empty ones if it is absent."""
        cells = [cell.strip() for cell in self.columns.get(column, [""] * len(self))]
        if required and "" in cells:
            raise self.error(cells.index(""), f"{column} is empty. Fill it in, or remove the row.")
        return cells

    def numbers(
        self, column: str, low: float, high: float, *, required: bool = False, mend: str = ""
    ) -> NDArray[np.float64]:
        """A column of numbers within bounds, with NaN for an empty cell."""
        cells = self.words(column, required=required)
        if high >= 1000 and (doubtful := ambiguous(cells)) is not None:
            raise self.error(doubtful, f"{column} {cells[doubtful]!r} {AMBIGUOUS}")
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() in BLANKS and not required:
                continue
            value = number(cell)
            if value is None:
                raise self.error(row, f"{column} {cell[:60]!r} is not a number.")
            if not low <= value <= high:
                problem = f"{column} is {cell}, but must lie from {low:g} to {high:g}. {mend}"
                raise self.error(row, problem.strip())
            values[row] = value
        return values


def number(cell: str) -> float | None:
    """A cell's value, allowing a decimal comma, a typographic minus and a percent sign."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace("∞", "inf")
    try:
        value = float(text.removesuffix("%").replace(",", ".").replace("_", "?"))
    except ValueError:
        return None
    return None if math.isnan(value) else value / 100 if text.endswith("%") else value


def ambiguous(cells: Sequence[str]) -> int | None:
    """The first cell such as 1,500 whose mark its column does not show to be decimal."""
    comma = any("," in cell and not _GROUPED.fullmatch(cell) for cell in cells)
    marks = (_GROUPED.fullmatch(cell) for cell in cells)
    return next((row for row, mark in enumerate(marks) if mark and (mark[1] == ",") != comma), None)


def lookalikes(ids: Iterable[str]) -> list[str]:
    """A note on ids that are kept apart, but may be slips of one name."""
    seen: dict[str, str] = {}
    for name in ids:
        if (other := seen.setdefault(name.casefold().rstrip("."), name)) != name:
            return [f"Ids such as {other!r} and {name!r} look alike, but count as different."]
    return []


def identifier(cell: str) -> str:
    """One spelling for an id: composed accents, plain width, and 70 for 70.0 or 7e+01."""
    if cell.isascii() and cell.isdigit():
        return cell
    text = unicodedata.normalize("NFC", cell.translate(_NARROWED).strip())
    if re.fullmatch(r"\d(\.\d+)?[eE]\+0\d", text) and float(text).is_integer():
        return str(int(float(text)))
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


def heading(cell: str) -> str:
    """A column's name without regard to case, spaces or hyphens."""
    words = unicodedata.normalize("NFKC", cell).lower().strip().lstrip("#%").strip()
    return re.sub(r"[\s_-]+", "_", words)


def rows(text: str, separator: str, name: object) -> Iterator[Row]:
    """The rows that hold anything. A space as the separator stands for any run of blanks."""
    if separator == " ":
        text = re.sub(r"[^\S\n]+", " ", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line, last = 1, text.count("\n") + (not text.endswith("\n"))
    try:
        for cells in reader:
            if line < reader.line_num == last:
                _check_closed(text, line, name)
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}.") from error


def _check_closed(text: str, line: int, name: object) -> None:
    if text.split("\n", line - 1)[-1].count('"') % 2:
        raise InputError(f"{name}, line {line}: a quotation mark opens here and never closes.")


def first_rows(text: str, separator: str) -> list[Row]:
    """The top of a file under a guessed separator, which may well be the wrong one."""
    found: list[Row] = []
    try:
        found.extend(islice(rows(text[:MEGABYTE], separator, ""), HEADER_WITHIN))
    except InputError:
        return found
    return found


def is_total(cells: Sequence[str]) -> bool:
    """A spreadsheet's closing row of sums."""
    first = next((heading(cell) for cell in cells if cell.strip()), "").rstrip(":")
    return first in ("total", "totals", "grand_total", "sum")


def read_table(
    path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """A CSV, JSON Lines, JSON or Parquet table. `aliases` maps its names to the wanted ones."""
    aliases = {heading(name): wanted for name, wanted in (aliases or {}).items()}

    def rename(cell: str) -> str:
        return aliases.get(heading(cell), heading(cell))

    if path.suffix.lower() == ".parquet":
        try:
            records = pl.read_parquet(path, glob=False).iter_rows(named=True)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from error
        placed = [(f"{path}, row {row}", record) for row, record in enumerate(records, 1)]
    else:
        text = read_text(path)
        if not re.match(r"\s*(\[\s*)?\{", text):
            return _delimited(text, str(path), required, aliases)
        placed = list(json_records(text, path))
    renamed = ((place, {rename(key): v for key, v in record.items()}) for place, record in placed)
    return from_records(str(path), renamed, required)


def json_records(text: str, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    if text.lstrip().startswith("["):
        placed = [(f"{path}, item {i}", v) for i, v in enumerate(parse_json(text, path), 1)]
    else:
        placed = []
        for index, line in enumerate(text.split("\n")):
            if line.strip():
                try:
                    placed.append((f"{path}, line {index + 1}", parse_json(line, path)))
                except InputError:
                    parse_json("\n" * index + line, path)  # fails again, with the true line
    for place, record in placed:
        if not isinstance(record, dict):
            raise InputError(f"{place}: expected an object with named fields.")
        yield place, record


def from_records(
    name: str, placed: Iterable[tuple[str, Mapping[str, Any]]], required: Sequence[str]
) -> Table:
    records = list(placed)
    names = list(dict.fromkeys(key for _, record in records for key in record))
    if any(column not in names for column in required):
        raise _lacking(name, required, names)

    def cell(value: Any) -> str:
        if value is None or isinstance(value, str):
            return well_formed(value or "")
        return json.dumps(value, default=str)

    columns = {well_formed(key): [cell(record.get(key)) for _, record in records] for key in names}
    return Table(name, columns, [place for place, _ in records])


def _delimited(text: str, name: str, required: Sequence[str], aliases: Mapping[str, str]) -> Table:
    def names(cells: list[str]) -> list[str]:
        return [aliases.get(heading(cell), heading(cell)) for cell in cells]

    tops = {separator: first_rows(text, separator) for separator in SEPARATORS + " "}
    headers = [
        (separator == " ", line, -len(cells), index, separator, names(cells))
        for index, (separator, top) in enumerate(tops.items())
        for line, cells in top
        if set(required) <= set(names(cells))
    ]
    if not headers:
        widest = max((top[0][1] for top in list(tops.values())[:-1] if top), key=len, default=[])
        raise _lacking(name, required, widest)
    _, start, _, _, separator, header = min(headers)
    if twice := [column for column in header if column and header.count(column) > 1]:
        raise InputError(f"{name}, line {start}: two columns stand for {twice[0]!r}. Remove one.")
    body = []
    for line, cells in rows(text, separator, name):
        comment = cells[0].startswith("# ") and len(cells) < len(header)
        if line <= start or comment or (heading(cells[0]) == header[0] and names(cells) == header):
            continue
        if len(cells) > len(header):
            raise InputError(
                f"{name}, line {line}: {len(cells)} cells under {len(header)} column names. "
                f"Put quotation marks around any cell that holds a {separator!r}."
            )
        body.append((line, cells + [""] * (len(header) - len(cells))))
    notes = []
    if body and is_total(body[-1][1]):
        notes.append(f"{name}, line {body.pop()[0]}: left out as a row of totals.")
    if not body:
        raise InputError(f"{name} has column names but no rows.")
    columns = {column: [cells[i] for _, cells in body] for i, column in enumerate(header) if column}
    written = zip(header, dict(tops[separator])[start], strict=True)
    titles = {column: title.strip() for column, title in written if column not in required}
    return Table(name, columns, [f"{name}, line {line}" for line, _ in body], notes, titles)


def _lacking(name: str, required: Sequence[str], found: Sequence[str]) -> InputError:
    seen = ", ".join(cell[:30] for cell in found[:12]) or "nothing"
    return InputError(f"{name} needs columns named {', '.join(required)}, but has: {seen}.")
