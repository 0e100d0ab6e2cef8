"""Putting opinions and answers into the user's own units, for the page's explorer.

The page's script never converts a number, or decides what a vote is. Each value reaches the script
in the form in which it is shown, together with the description of its `Axis`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from swaylab.numerics.arrays import Floats
from swaylab.numerics.options import leaders, votes
from swaylab.spec.schema import UNSTATED
from swaylab.spec.templates import PLACEHOLDER, Question
from swaylab.spec.topics import Dimension
from swaylab.spec.topics.forms import UNIT_SCALE, Quantity, Scale

_BINS = 20  # of a distribution; a scale of no more whole numbers gets a bin for each number
_LOGARITHMIC_FROM = 100  # the ratio of the highest estimate to the lowest


@dataclass(frozen=True, kw_only=True)
class Axis:
    """An Axis says what the values of one topic or one question mean.

    A value is one number. Where there are options, a value is a list that holds the place of the
    option chosen (None for a tie), and then each option's share.

    Attributes:
        name: The name of the topic or the question.
        noun: What a sentence calls one value, such as "estimate".
        question: The words that were asked, if they are known.
        options: The text of each option by its name. The text is empty if the name says it all.
        truth: The right option's name or the true number, if there is one.
        scale: The scale that turns a stored number into the number that is shown.
        ends: The shown numbers at the two ends. On a reversed scale the first is the larger.
        poles: The statements that the two ends stand for, if there are any.
        bounded: Whether the ends are those of a scale. Otherwise they are the extreme values.
    """

    name: str
    noun: str
    question: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    truth: Any = None
    scale: Scale = UNIT_SCALE
    ends: tuple[float, float] = (0, 1)
    poles: tuple[str, ...] = ()
    bounded: bool = True

    @classmethod
    def of_topic(cls, row: Dimension, scale: Scale) -> Self:
        """Return the axis of a row's whole topic, given the scale of the user's own data."""
        form = row.form
        axis = cls(name=form.name, noun=form.noun, question=form.question or "", truth=form.truth)
        if form.choices:
            texts = {n: "" if t in (n, f"({n})") else t for n, t in form.choices.items()}
            return replace(axis, noun="vote", options=texts)
        if not form.bounded:
            return replace(axis, bounded=False)
        stated = row.for_ != UNSTATED["for"]
        poles = (f"“{row.against}”", f"“{row.for_}”") if stated else ("against", "for")
        return replace(axis, scale=scale, ends=scale, poles=poles)

    @classmethod
    def of_question(cls, name: str, question: Question, row: Dimension) -> Self:
        """Return the axis of a question.

        Args:
            name: The question's name.
            question: The question.
            row: Any row of the topic about which the question is asked.
        """
        same_form = bool(question.choices) == bool(row.form.choices)
        return cls(
            name=name,
            noun="answer",
            question=question_words(question, row),
            options=dict.fromkeys(question.choices or (), ""),
            truth=row.form.truth if question.opinion and same_form else None,
            ends=question.ends,
            bounded=question.number is None,
        )

    def spanning(self, values: Iterable[Floats]) -> Self:
        """Return the axis with its ends at the extremes of some values, unless it has a scale."""
        if self.bounded:
            return self
        known = np.concatenate([*map(np.ravel, values), [] if self.truth is None else [self.truth]])
        known = known[~np.isnan(known)] if np.isfinite(known).any() else np.zeros(1)
        low, high = float(known.min()), float(known.max())
        margin = (abs(low) / 10 or 1) * (low == high)
        return replace(self, ends=(low - margin, high + margin))

    @property
    def _decimals(self) -> int | None:
        """Return how many decimals are shown, or None if numbers are shown as they were given."""
        return (3 if abs(self.ends[1] - self.ends[0]) <= 1 else 2) if self.bounded else None

    @property
    def _logarithmic(self) -> bool:
        return not self.bounded and 0 < _LOGARITHMIC_FROM * self.ends[0] < self.ends[1]

    @property
    def _points(self) -> bool:
        """Return whether the axis is a scale of a few whole numbers, such as 1 to 7."""
        low, high = sorted(self.ends)
        return self.bounded and not (low % 1 or high % 1) and 1 < high - low <= _BINS

    def _edges(self) -> Floats:
        low, high = sorted(self.ends)
        if self._points:
            return np.arange(low - 0.5, high + 1)
        return (np.geomspace if self._logarithmic else np.linspace)(low, high, _BINS + 1)

    def _on_scale(self, stored: Floats) -> Floats:
        factor, offset = self.scale.conversion(Quantity.LEVEL)
        return offset + factor * stored

    def _rounded(self, shown: Floats, finer: int = 0) -> list[Any]:
        """Return numbers as they are shown, with None for NaN. They are rounded only here."""
        digits = ".12g" if self._decimals is None else f".{self._decimals + finer}f"
        texts = (format(number, f"z{digits}") for number in shown.tolist())
        numbers = (None if text == "nan" else float(text) for text in texts)
        return [int(each) if each is not None and each.is_integer() else each for each in numbers]

    def levels(self, stored: Floats) -> list[Any]:
        """Return stored numbers of one row, such as one option's shares, as they are shown."""
        return self._rounded(self._on_scale(stored))

    def shifts(self, before: Floats, after: Floats) -> list[Any]:
        """Return the changes between stored numbers as they are shown, with one more decimal."""
        return self._rounded(self._on_scale(after) - self._on_scale(before), finer=1)

    def values(self, stored: Floats) -> list[Any]:
        """Return a value, or None, for each column of an array with the shape (rows, columns)."""
        if not self.options:
            return self.levels(stored[0])
        tied = leaders(stored)
        chosen = np.where(tied.sum(axis=0) == 1, tied.argmax(axis=0), -1).tolist()
        each = zip(chosen, *map(self.levels, stored), strict=True)
        return [
            None if None in shares else [None if option < 0 else option, *shares]
            for option, *shares in each
        ]

    def summary(self, stored: Floats) -> list[float] | None:
        """Return each option's percentage of the votes, or else how many values lie in each bin.

        Args:
            stored: The values of all the agents who count, with the shape (rows, agents).
        """
        known = stored[:, ~np.isnan(stored[0])]
        if not known.size:
            return None
        if self.options:
            return [round(100 * share, 1) for share in votes(known).tolist()]
        shown = self._on_scale(known[0]).clip(min(self.ends), max(self.ends))
        counts: list[float] = np.histogram(shown, self._edges())[0].tolist()
        return counts

    @property
    def meaning(self) -> str:
        """Return the words that stand beside a number, such as "1 to 7". They may be empty."""
        return "" if self.options or not self.bounded else "{:g} to {:g}".format(*sorted(self.ends))

    def described(self, shared: Callable[[str], str]) -> dict[str, Any]:
        """Return the axis as JSON values. Each text passes through `shared`."""
        names = list(self.options)
        marks = names if all(len(name) <= 2 for name in names) else [n[0].upper() for n in names]
        if len(set(marks)) < len(marks):
            marks = [str(place + 1) for place in range(len(names))]
        return {
            "name": shared(self.name),
            "noun": self.noun,
            "question": shared(self.question),
            "meaning": self.meaning,
            "options": [
                {"name": shared(name), "text": shared(text), "mark": mark}
                for (name, text), mark in zip(self.options.items(), marks, strict=True)
            ],
            "truth": names.index(self.truth) if self.truth in names else self.truth,
            "ends": list(self.ends),
            "poles": list(map(shared, self.poles)),
            "decimals": self._decimals,
            "points": self._points,
            "logarithmic": self._logarithmic,
            "edges": [] if names else [float(f"{edge:.9g}") for edge in self._edges()],
        }


def question_words(question: Question, row: Dimension) -> str:
    """Return a question's text with its topic filled in. What differs by agent stays in braces."""
    known = {"question": row.question, "options": ", ".join(row.form.choices)}
    known |= {} if row.answered else {"for": row.for_, "against": row.against}
    return PLACEHOLDER.sub(lambda found: known.get(found["name"]) or found[0], question.text)


class Columns:
    """Columns collects a table for the page by column, which takes less room than rows do."""

    def __init__(self) -> None:
        self._length = 0
        self._columns: dict[str, list[Any]] = {}

    def add(self, **cells: Any) -> None:
        """Add one row. Every row must name the same columns."""
        self.extend(1, **{name: [cell] for name, cell in cells.items()})

    def extend(self, length: int, **columns: list[Any] | int | None) -> None:
        """Add some rows. A column that is not a list holds the same value in all those rows."""
        self._length += length
        for name, cells in columns.items():
            column = cells if isinstance(cells, list) else [cells] * length
            self._columns.setdefault(name, []).extend(column)

    def data(self) -> dict[str, Any]:
        """Return the table as JSON values, in which a constant column is written only once."""
        columns = {name: cells for name, cells in self._columns.items() if cells}
        same = {n: cells[0] for n, cells in columns.items() if cells.count(cells[0]) == len(cells)}
        varying = {name: cells for name, cells in columns.items() if name not in same}
        return {"length": self._length, "same": same, "varying": varying}
