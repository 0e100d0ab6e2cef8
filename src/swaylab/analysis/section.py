"""The containers for findings, and helpers that build their sentences and tables."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import polars as pl

from swaylab.analysis.stats.estimates import Estimate
from swaylab.wording import count

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
ALL_RUNS = "all runs"  # what a chart calls a group that no other group stands beside
SPELLED_OUT = 6  # with more conditions than this, sentences summarise and the table has the rest
_NOTATION = {"r2": "R²", "rmse": "RMSE", "sd": "SD", "kappa": "κ", "lambda2": "λ₂", "theta": "θ"}


@dataclass
class Section:
    """A Section is one finding: its sentences, its table, and the data of its charts."""

    name: str
    title: str
    sentences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)  # the table; a cell may be an Estimate
    data: dict[str, pl.DataFrame] = field(default_factory=dict)  # the points of each chart
    published: list[str] = field(default_factory=list)  # what papers found, for comparison
    details: dict[str, Any] = field(default_factory=dict)  # further figures, for JSON
    not_shown: list[str] = field(default_factory=list)  # reasons why something is not shown
    method: str = ""  # sentences on the statistical tests, for the methods paragraph
    parts: list["Section"] = field(default_factory=list)  # subsections, each with its own table
    aside: bool = False  # if True, the terminal shows only the warnings, unless `--all` is given
    shown_whole: bool = False  # if True, the terminal always shows the table and the parts too
    pictured_by: str | None = None  # the name of another section's chart to show beside this one
    quoted: dict[str, str] = field(default_factory=dict)  # texts to show as they are, by heading
    # Sentences that answer the study's own question. They are printed before all other findings.
    answer: list[str] = field(default_factory=list)

    @property
    def all_sentences(self) -> list[str]:
        """Return the section's sentences, followed by the sentences of its parts."""
        return [sentence for each in (self, *self.parts) for sentence in each.sentences]

    def chart(self, name: str, points: pl.DataFrame | list[dict[str, Any]]) -> None:
        """Add the data of a chart, unless there are no points."""
        if len(points):
            self.data[name] = points if isinstance(points, pl.DataFrame) else frame(points)

    def table(self) -> pl.DataFrame:
        """Return the rows as a tidy table, in which each estimate becomes three columns."""
        rows: list[dict[str, Any]] = [{} for _ in self.rows]
        for tidy, row in zip(rows, self.rows, strict=True):
            for name, value in row.items():
                tidy |= value.columns(name) if isinstance(value, Estimate) else {name: value}
        return frame(rows)

    def cells(self, most: int, intervals: bool = True) -> tuple[list[str], list[list[str]]]:
        """Return the table's headings and rows as text, without empty or constant columns.

        Args:
            most: The largest number of rows to return.
            intervals: Whether an estimate is followed by its 95% interval.
        """
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        columns = {
            name: [_text(name, row.get(name), intervals) for row in self.rows[:most]]
            for name in names
        }
        idle = {
            name
            for name in ("condition", "topic")
            if len({row.get(name) for row in self.rows}) == 1
        }
        if "condition" in columns:
            columns["condition"] = list(map(shortened, columns["condition"]))
        kept = {n: c for n, c in columns.items() if n not in idle and set(c) != {"–"}}
        return list(map(_heading, kept)), [list(r) for r in zip(*kept.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """Return the section as `--json` prints it."""
        texts = {key: getattr(self, key) for key in ("title", "sentences", "warnings", "published")}
        texts["sentences"] = self.all_sentences
        parts = {"parts": {part.name: part.to_dict() for part in self.parts}} if self.parts else {}
        return texts | plain({"table": self.table().to_dicts(), **self.details}) | parts


@dataclass
class Findings:
    """Findings holds all the sections on one results folder, and the notes that go with them."""

    title: str
    notes: list[str]  # what a reader must know before any figure
    sections: list[Section]
    methods: str = ""
    provenance: dict[str, Any] | None = None
    mark: str = ""  # a label for every figure, if no language model was used in some round
    folder: str | None = None  # set if the first section is the answer of this folder's study
    not_shown: list[str] = field(default_factory=list)  # reasons why an analysis is not shown
    scale: tuple[float, float] = (0, 1)  # the numbers for "against" and "for" in the user's data
    # What an opinion's number means, for the axes of charts. It is empty for estimates.
    scale_words: str = "0 against, 1 for"
    subject: str = ""  # what was discussed, which every figure quotes

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as `--json` prints them."""
        sections = {section.name: section.to_dict() for section in self.sections}
        extras: dict[str, Any] = (
            {"methods": self.methods, "provenance": self.provenance} if self.provenance else {}
        )
        extras |= {"withheld": self.not_shown} if self.not_shown else {}
        return {"title": self.title, "notes": self.notes, "findings": sections, **extras}


def labelled(label: str, sentence: str) -> str:
    """Return the sentence after its label, or with a capital letter if the label is empty."""
    first = sentence[0].upper() if sentence[0].isascii() else sentence[0]
    return f"{label}: {sentence}" if label else first + sentence[1:]


def dotted(*parts: str | None) -> str:
    """Return a label made of the parts that are not empty, such as "leaflet · run 3"."""
    return " · ".join(filter(None, parts))


def ranged(numbers: Collection[int], noun: str) -> str:
    """Return words for the lowest and the highest count, such as "12 to 40 agents"."""
    return f"{min(numbers):,} to " * (min(numbers) < max(numbers)) + count(max(numbers), noun)


def point(found: Estimate, name: str = "mean") -> dict[str, Any]:
    """Return an estimate as the columns of a chart's point: `name`, "low" and "high"."""
    return {name: found.mean, "low": found.low, "high": found.high}


def called(speaker: str | int) -> str:
    """Return how a sentence names an agent or a broadcast."""
    return str(speaker) if str(speaker).startswith("broadcast:") else f"agent {speaker}"


class _Rest(str):
    """A _Rest is the line that stands for omitted lines, and remembers their number."""

    lines: int

    def __new__(cls, lines: int) -> Self:
        rest = super().__new__(cls, f"… and {lines:,} more.")
        rest.lines = lines
        return rest

    def __getnewargs__(self) -> tuple[Any]:
        return (self.lines,)


def some(lines: Sequence[str], most: int = SPELLED_OUT) -> list[str]:
    """Return at most `most` lines, followed by a line that counts the omitted lines."""
    more = sum(line.lines if isinstance(line, _Rest) else 1 for line in lines[most:])
    return [*lines[:most], _Rest(more)] if more > 1 else list(lines)


def _heading(name: str) -> str:
    return " ".join(_NOTATION.get(word, word) for word in name.split("_"))


def _text(name: str, value: Any, interval: bool) -> str:
    number = value.mean if isinstance(value, Estimate) else value
    if number is None or (isinstance(number, float) and math.isnan(number)):
        return "–"
    if name in ("p", "p_adjusted") and number < 0.001:
        return "<0.001"
    if isinstance(value, float | Estimate):
        tiny = 1e-12 < abs(number) < 0.001
        return format(
            value if interval else number, ".1e" if tiny else "z.3f" if abs(number) < 10 else ",.1f"
        )
    return f"{value:,}" if type(value) is int else str(value)


def frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    """Return the rows as a table, in which NaN becomes null."""
    table = pl.DataFrame(rows, infer_schema_length=None)
    return table.with_columns(pl.col(pl.Float64).fill_nan(None))


def plain(value: Any) -> Any:
    """Return a value that strict JSON can hold: NaN becomes null, and infinity becomes "inf"."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Return the items grouped by key, in the order in which the keys first appear."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def shortened(condition: str) -> str:
    """Return a condition's name with each key cut to its last word, if the keys stay distinct."""
    short = re.sub(r"(^|, )(?:[\w-]+\.)+([\w-]+=)", r"\1\2", condition)
    names = re.findall(r"(?:^|, )([\w-]+)=", short)
    short = short if len(set(names)) == len(names) else condition
    # Some profiles are named after models, which must not seem to have been run.
    return re.sub(r"(^|, )(channel\.)?profile=", r"\1simulated profile=", short)


def joined(words: Iterable[str], joint: str = "and") -> str:
    """Return the words as a list in a sentence, such as "a, b and c"."""
    words = list(words)
    return f" {joint} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
