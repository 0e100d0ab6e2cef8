"""The table that every reader returns: columns of text, read as numbers or as missing answers.

Each row knows its place in its file, so that an error can name the line.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from swaylab.errors import InputError
from swaylab.io.cells import (
    AMBIGUOUS,
    as_cell,
    code,
    decimal_marks,
    heading,
    is_blank,
    listed,
    number,
    without_thousands,
)

Codes = Sequence[float | str]
Missing = Codes | Mapping[str, Codes]  # one list for the opinions, or a list by column name
_NO_ANSWER = re.compile(
    r"(\W*vol\W*)?(do(n.?t| not) know|dk|refus(ed|al)|no (answer|response)|not (applicable|asked|"
    r"answered|ascertained)|inapplicable|prefer not to|skipped|missing|can.?t choose)\b"
)
_SENTINELS = {-1, -2, -3, -4, -5, -6, -7, -8, -9, -66, -77, -88, -97, -98, -99, -999, -9999}
_SENTINELS |= {997, 998, 999, 9998, 9999}
_FAR_BELOW = 0.2  # a code such as 999 is missing only if every answer is below this share of it


class Column(NamedTuple):
    """A Column holds the distinct cells of one column that are not blank, and their labels."""

    cells: Collection[str]
    labels: Mapping[str, str]

    def matching(self, codes: Iterable[float | str]) -> set[str]:
        """Return the cells that equal any of these codes, or whose label equals any of them."""
        known = {
            heading(each) if number(each) is None else number(each) for each in map(as_cell, codes)
        }
        return {
            cell
            for cell in self.cells
            if known & {heading(cell), code(cell), heading(self.labels.get(cell, cell))}
        }

    def labelled_as_missing(self) -> set[str]:
        """Return the cells that the file's own value labels call no answer."""
        return {c for c in self.cells if _NO_ANSWER.match(self.labels.get(c, "").strip().lower())}

    def apart_from_answers(self, cells: set[str]) -> set[str]:
        """Return the given cells that cannot be real answers in this column.

        A code that means no answer elsewhere may be a real answer here if the file labels the code,
        or if the code lies among or next to the column's other values.
        """
        others = self._numbers(set(self.cells) - cells)
        words = {cell for cell in cells if code(cell) is None}
        codes = cells - words - set(self.labels)
        if not others:
            return words | codes
        low, high = min(others) - 1, max(others) + 1
        return words | {cell for cell in codes if not low <= (code(cell) or 0) <= high}

    def sentinels(self) -> set[str]:
        """Return the usual missing codes, such as −9 or 999, if no other value is near them."""
        usual = {c for c in self.cells if number(c) in _SENTINELS and c not in self.labels}
        others = self._numbers(set(self.cells) - usual)
        if not others or min(others) < 0 or -max(others) in self._numbers(usual):
            return set()
        low, high = min(others) - 1, max(others) / _FAR_BELOW
        return {cell for cell in usual if not low <= (number(cell) or 0) <= high}

    @staticmethod
    def _numbers(cells: Iterable[str]) -> list[float]:
        return [value for value in map(code, cells) if value is not None]


Scale = tuple[float, float]  # the answers that stand for 0 and for 1


def _matches_any(pattern: str, *titles: str) -> bool:
    return any(fnmatchcase(heading(title), heading(pattern)) for title in titles)


@dataclass
class Table:
    """A Table holds columns of text, with the place that each row came from."""

    name: str
    columns: dict[str, list[str]]  # by heading, or by the field that each stands for
    places: list[str]  # where each row came from, such as "people.csv, line 7"
    notes: list[str] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)  # the columns' names as the file has them
    labels: dict[str, Mapping[str, str]] = field(default_factory=dict)  # value labels, by column
    shared: Collection[str] = ()  # headings of several columns, which were therefore numbered
    decimal_comma: bool = False  # whether its separator leaves the comma free for decimals
    missing: Missing = ()  # codes that stand for no answer
    worded: Sequence[str] = ()  # the answers from against to for, if opinions are in words
    separator: str = ""  # between the cells, if the file is delimited text

    @classmethod
    def of(cls, name: str, placed: Iterable[tuple[str, Mapping[str, Any]]]) -> "Table":
        """Return a table called `name` from records, each given with its place in the file."""
        records = list(placed)
        keys = map(as_cell, dict.fromkeys(key for _, record in records for key in record))
        titles = {heading(key): key for key in keys}
        spelled = [{heading(as_cell(key)): value for key, value in r.items()} for _, r in records]
        columns = {key: [as_cell(record.get(key)) for record in spelled] for key in titles}
        return cls(name, columns, [place for place, _ in records], titles=titles)

    def __len__(self) -> int:
        return len(self.places)

    def error(self, row: int, problem: str) -> InputError:
        """Return an error that names the place of a row in its file."""
        return InputError(f"{self.places[row]}: {problem}")

    def title(self, column: str) -> str:
        """Return a column's name as its file spells it."""
        return self.titles.get(column, column)

    def find(self, title: str, asked_by: str) -> str:
        """Return the column that a user has named. An error names the setting `asked_by`."""
        found = [key for key in self.columns if heading(self.title(key)) == heading(title)]
        if not found:
            has = listed(dict.fromkeys(map(self.title, self.columns)))
            raise InputError(f"{asked_by}: {self.name} has no column {title!r}, but has: {has}.")
        return found[0]

    def kept(self, named: Sequence[str], spare: Sequence[str], asked_by: str) -> list[str]:
        """Return the columns that a user has asked to store, and add a note that names the rest.

        Args:
            named: The user's column names. "*" stands for all the spare columns.
            spare: The columns that have no other use.
            asked_by: The setting that gave the names, for messages.
        """
        found = [self.find(title, asked_by) for title in named if title != "*"]
        found = list(dict.fromkeys([*(spare if "*" in named else ()), *found]))
        left = [self.title(column) for column in spare if column not in found]
        if left:
            self.notes.append(f"These columns are not stored (see {asked_by}): {listed(left)}.")
        return found

    def with_fields(self, fields: Mapping[str, str], asked_by: str) -> "Table":
        """Return a copy in which some columns are renamed to the fields that they stand for.

        If another column already has a field's name, that column's key gains a final space.
        """
        sources = {name: self.find(title, asked_by.format(name)) for name, title in fields.items()}
        keys = [
            (name, key)
            for key in self.columns
            for name in [n for n in sources if sources[n] == key]
            or [f"{key} " if key in sources else key]
        ]
        return replace(
            self,
            columns={name: self.columns[key] for name, key in keys},
            titles={name: self.title(key) for name, key in keys},
            labels={name: self.labels[key] for name, key in keys if key in self.labels},
        )

    def numbered_by(self, column: str, note: str) -> "Table":
        """Return the table. If it lacks a `column` of ids, add the row numbers and the `note`."""
        if column not in self.columns:
            self.columns[column] = list(map(str, range(len(self))))
            self.notes.append(note)
        return self

    def taken(self, rows: Sequence[int]) -> "Table":
        """Return a copy with only the given rows."""
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, places=[self.places[row] for row in rows])

    def words(self, column: str, *, required: bool = False) -> list[str]:
        """Return a column's cells without the spaces around them.

        Args:
            column: The column's key. An absent column gives empty cells.
            required: Whether to refuse an empty cell.
        """
        cells = [cell.strip() for cell in self.columns.get(column, [""] * len(self))]
        if required and "" in cells:
            raise self.error(cells.index(""), f"{column} is empty. Fill it in, or remove the row.")
        return cells

    def _missing_cells(self, column: str, cells: Sequence[str], of_opinions: bool) -> set[str]:
        """Return the cells that stand for no answer, and note any that the user did not name.

        A plain list of missing codes is meant for the opinions. In any other column, such a code
        counts as missing only if it cannot be a real answer there.
        """
        worded = set(map(heading, self.worded))  # "None" may be a point on the scale
        labels = self.labels.get(column, {})
        different = {cell for cell in set(cells) if heading(labels.get(cell, cell)) not in worded}
        blanks = set(filter(is_blank, different))
        values = Column(set(cells) - blanks, labels)
        title = self.title(column)
        if isinstance(self.missing, Mapping):
            own = (v for name, v in self.missing.items() if _matches_any(name, title, column))
            named = values.matching(each for codes in own for each in codes)
        else:
            named = values.matching(self.missing)
            if not of_opinions:
                real = named - values.apart_from_answers(named) - values.labelled_as_missing()
                self._note(
                    real - set(labels), title, "lies among the other values, and is an answer"
                )
                named -= real
        found = values.labelled_as_missing() | (set() if of_opinions else values.sentinels())
        found &= different - named
        self._note({labels.get(cell, cell) for cell in found}, title, "is taken as no answer")
        return blanks | named | found

    def _note(self, cells: set[str], title: str, words: str) -> None:
        note = f"In {title}, {listed(sorted(cells))} {words}."
        if cells and note not in self.notes:
            self.notes.append(note)

    def with_missing(self, missing: Missing, asked_by: str) -> "Table":
        """Return a copy with the user's codes for no answer. Refuse codes for an absent column."""
        for name in missing if isinstance(missing, Mapping) else ():
            if not any(_matches_any(name, self.title(column), column) for column in self.columns):
                self.find(name, asked_by)
        return replace(self, missing=missing)

    def answers(self, column: str) -> list[str]:
        """Return a column in words: a label for each code, and "" where there is no answer."""
        cells = self.words(column)
        labels = self.labels.get(column, {})
        # "None" is an answer, as to the question "Religion?"
        gaps = self._missing_cells(column, cells, False) - {"None", "none"}
        return ["" if cell in gaps else labels.get(cell, cell) for cell in cells]

    def numbers(
        self,
        column: str,
        low: float,
        high: float,
        *,
        required: bool = False,
        mend: str = "",
        read: Callable[[str], float | None] = number,
        of_opinions: bool = False,
    ) -> NDArray[np.float64]:
        """Return a column as numbers, one for each row, with NaN where there is no answer.

        Args:
            column: The column's key.
            low: The least value allowed.
            high: The greatest value allowed. From 1,000 up, thousands separators are read.
            required: Whether to refuse a row without an answer.
            mend: Advice that ends the error for a bad cell.
            read: Turns one cell into a number, or into None if the cell is not a number.
            of_opinions: Whether the column holds opinions, to which every missing code applies.
        """
        cells = self.words(column, required=required)
        title = self.title(column)
        if high >= 1000:
            cells = self._without_thousands(cells, title)
        gaps = set() if required else self._missing_cells(column, cells, of_opinions)
        values = {cell: read(cell) for cell in dict.fromkeys(cells) if cell not in gaps}
        for cell, value in values.items():
            if value is None or not low <= value <= high:
                outside = f"is {cell}, but must lie from {low:g} to {high:g}"
                problem = f"{cell[:60]!r} is not a number" if value is None else outside
                raise self.error(cells.index(cell), f"{title} {problem}. {mend}".strip())
        return np.array([values.get(cell, np.nan) for cell in cells], float)

    def _without_thousands(self, cells: list[str], title: str) -> list[str]:
        """Return cells without thousands separators. Refuse a cell that has two readings."""
        marks = decimal_marks(cells)
        plain = {cell: without_thousands(cell, marks, self.separator) for cell in set(cells)}
        for row in (row for row, cell in enumerate(cells) if plain[cell] is None):
            raise self.error(row, f"{title} {cells[row]!r} {AMBIGUOUS}")
        return [plain[cell] or "" for cell in cells]

    def opinions(self, column: str, scale: Scale, mend: str) -> NDArray[np.float64]:
        """Return a column of answers as opinions from 0 to 1, with NaN where there is no answer.

        Args:
            column: The column's key.
            scale: The answers that stand for 0 and for 1. A scale in words takes its place.
            mend: Advice that ends the error for a bad cell.
        """
        if self.worded:
            return self._positions_on_scale(column, mend) / (len(self.worded) - 1)
        self._refuse_multiple_answers(column, scale)
        low, high = sorted(scale)
        answers = self.numbers(column, low, high, mend=mend, read=code, of_opinions=True)
        return np.abs((answers - scale[0]) / (scale[1] - scale[0]))

    def _refuse_multiple_answers(self, column: str, scale: Scale) -> None:
        """Refuse "1,2" on a scale of whole points, unless the file's commas are decimal marks."""
        cells = self.words(column)
        commas = {cell for cell in set(cells) if "," in cell and code(cell) is not None}
        parts = [part.strip() for cell in commas for part in cell.split(",")]
        points = all(part.isdecimal() and min(scale) <= int(part) <= max(scale) for part in parts)
        if commas and points and not self.decimal_comma and max(scale) - min(scale) > 1:
            row = min(map(cells.index, commas))
            raise self.error(
                row,
                f"{self.title(column)} {cells[row]!r} could be several answers, or one with a "
                "decimal comma. Keep one answer, or write it with a point.",
            )

    def _positions_on_scale(self, column: str, mend: str) -> NDArray[np.float64]:
        """Return the position of each row's answer on the scale in words, counted from 0."""
        places = {heading(words): float(at) for at, words in enumerate(self.worded)}
        labels = self.labels.get(column, {})
        cells = self.words(column)
        values = dict.fromkeys(self._missing_cells(column, cells, True), np.nan)
        for row, cell in enumerate(cells):
            if cell not in values:
                words = heading(labels.get(cell, cell))
                if words not in places:
                    problem = f"{self.title(column)} {cell[:60]!r} is none of the answers."
                    raise self.error(row, f"{problem} {mend}")
                values[cell] = places[words]
        return np.array([values[cell] for cell in cells])
