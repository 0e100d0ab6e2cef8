"""A table of text. Each row knows its place in its file, so that an error can name it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swaylab.errors import InputError
from swaylab.io.cells import AMBIGUOUS, ambiguous, as_cell, code, heading, is_blank, listed, number

Scale = tuple[float, float]  # the answers that stand for 0 and for 1
_MOST_CODES = 20  # a column with more different numbers holds a quantity, such as age


@dataclass
class Table:
    """Columns of text, with where each row came from."""

    name: str
    columns: dict[str, list[str]]  # by heading, or by the field that each stands for
    places: list[str]  # where each row came from, such as "people.csv, line 7"
    notes: list[str] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)  # the columns' names as the file has them
    labels: dict[str, Mapping[str, str]] = field(default_factory=dict)  # of a column's codes
    shared: Collection[str] = ()  # headings of several columns, which were therefore numbered
    missing: Collection[float | str] = ()  # codes that stand for no answer
    worded: Sequence[str] = ()  # the scale of opinions, if it is in words

    @classmethod
    def of(cls, name: str, placed: Iterable[tuple[str, Mapping[str, Any]]]) -> "Table":
        """From records, each with its place."""
        records = list(placed)
        titles = {
            heading(as_cell(key)): key for key in dict.fromkeys(k for _, r in records for k in r)
        }
        spelled = [{heading(as_cell(key)): value for key, value in r.items()} for _, r in records]
        columns = {key: [as_cell(record.get(key)) for record in spelled] for key in titles}
        return cls(
            name,
            columns,
            [place for place, _ in records],
            [],
            {k: as_cell(v) for k, v in titles.items()},
        )

    def __len__(self) -> int:
        return len(self.places)

    def error(self, row: int, problem: str) -> InputError:
        """One that names the row's place in its file."""
        return InputError(f"{self.places[row]}: {problem}")

    def title(self, column: str) -> str:
        """A column's name as its file spells it."""
        return self.titles.get(column, column)

    def find(self, title: str, asked_by: str) -> str:
        """The column that a user has named."""
        found = [key for key in self.columns if heading(self.title(key)) == heading(title)]
        if not found:
            has = listed(dict.fromkeys(map(self.title, self.columns)))
            raise InputError(f"{asked_by}: {self.name} has no column {title!r}, but has: {has}.")
        return found[0]

    def kept(self, named: Sequence[str], spare: Sequence[str], asked_by: str) -> list[str]:
        """The columns that a user has asked to store. "*" stands for all that are `spare`."""
        found = [self.find(title, asked_by) for title in named if title != "*"]
        found = list(dict.fromkeys([*(spare if "*" in named else ()), *found]))
        left = [self.title(column) for column in spare if column not in found]
        if left:
            self.notes.append(f"These columns are not stored (see {asked_by}): {listed(left)}.")
        return found

    def with_fields(self, fields: Mapping[str, str], asked_by: str) -> "Table":
        """With some columns under the fields that they stand for. One of that name steps aside."""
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

    def taken(self, rows: Sequence[int]) -> "Table":
        """Only these rows."""
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, places=[self.places[row] for row in rows])

    def words(self, column: str, *, required: bool = False) -> list[str]:
        """A column's cells without the spaces around them; empty ones if it is absent."""
        cells = [cell.strip() for cell in self.columns.get(column, [""] * len(self))]
        if required and "" in cells:
            raise self.error(cells.index(""), f"{column} is empty. Fill it in, or remove the row.")
        return cells

    def _gaps(self, cells: Sequence[str]) -> set[str]:
        codes = {
            heading(each) if number(each) is None else number(each)
            for each in map(as_cell, self.missing)
        }
        worded = set(map(heading, self.worded))  # "None" may be one
        return {
            cell
            for cell in set(cells)
            if (is_blank(cell) and heading(cell) not in worded)
            or (codes and {heading(cell), code(cell)} & codes)
        }

    def answers(self, column: str) -> list[str]:
        """A column in words: codes as their labels, and nothing where there is no answer."""
        cells = self.words(column)
        labels = self.labels.get(column, {})
        gaps = self._gaps(cells) - {"None", "none"}  # which is an answer, as to "Religion?"
        amounts = {number(cell) for cell in set(cells) - gaps}
        quantity = [each for each in amounts if each is not None]
        if len(quantity) > _MOST_CODES:
            low = min(quantity)
            high = max(quantity)
            real = {cell for cell in gaps if low < (number(cell) or low) < high} - set(labels)
            note = (
                f"In {self.title(column)}, {listed(sorted(real))} lies among the other values, "
                "and is taken as an answer."
            )
            if real and note not in self.notes:
                self.notes.append(note)
            gaps -= real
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
    ) -> NDArray[np.float64]:
        """A column of numbers within bounds, with NaN where there is no answer."""
        cells = self.words(column, required=required)
        title = self.title(column)
        if high >= 1000 and (doubtful := ambiguous(cells)) is not None:
            raise self.error(doubtful, f"{title} {cells[doubtful]!r} {AMBIGUOUS}")
        values = dict.fromkeys(() if required else self._gaps(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell not in values:
                value = read(cell)
                if value is None:
                    raise self.error(row, f"{title} {cell[:60]!r} is not a number. {mend}".strip())
                if not low <= value <= high:
                    problem = f"{title} is {cell}, but must lie from {low:g} to {high:g}. {mend}"
                    raise self.error(row, problem.strip())
                values[cell] = value
        return np.array([values[cell] for cell in cells], float)

    def opinions(self, column: str, scale: Scale, mend: str) -> NDArray[np.float64]:
        """From 0 to 1."""
        if self.worded:
            return self._places(column, mend) / (len(self.worded) - 1)
        answers = self.numbers(column, min(scale), max(scale), mend=mend, read=code)
        return np.abs((answers - scale[0]) / (scale[1] - scale[0]))

    def _places(self, column: str, mend: str) -> NDArray[np.float64]:
        """Of each answer among the `worded` ones, from 0."""
        places = {heading(words): float(at) for at, words in enumerate(self.worded)}
        labels = self.labels.get(column, {})
        cells = self.words(column)
        values = dict.fromkeys(self._gaps(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell not in values:
                words = heading(labels.get(cell, cell))
                if words not in places:
                    problem = f"{self.title(column)} {cell[:60]!r} is none of the answers."
                    raise self.error(row, f"{problem} {mend}")
                values[cell] = places[words]
        return np.array([values[cell] for cell in cells])
