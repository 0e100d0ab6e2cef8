"""The rows of a question file, with their lists and objects intact whatever the file's format.

JSON holds lists and objects directly. A Parquet or CSV cell holds them as text: as JSON, or as
Python and NumPy print them, which is what pandas writes.
"""

import ast
import json
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.io import nested
from swaylab.io.cells import as_cell, heading, listed, number
from swaylab.io.read import Merit, TableReader, files_in
from swaylab.io.rows import sheets
from swaylab.io.text import NESTING_LIMIT, decode, read_bytes
from swaylab.numerics.written import read_value

_LITERAL_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|(?P<number>[-+]?\d+\.?\d*(?:e[-+]?\d+)?|True|False|None)"
    r"|(?P<open>[\[{])|(?P<close>[\]}])"
    r"|(?:np\.\w+|array|list)\(|dtype=[^)]*|[\s,:)]+"  # NumPy's wrappers and all punctuation
    r"|(?P<stray>.)",
    re.DOTALL,
)


@dataclass
class Record:
    """A Record is one row of a question file."""

    place: str  # such as "line 7", for messages
    values: dict[str, Any]  # by the column's heading
    separator: str = ""  # between the cells, if the file is delimited text
    # For a row inside nested JSON: the path to the row, and the values at the user's other paths.
    prefix: str = ""
    outer: Mapping[str, Any] = field(default_factory=dict)

    def column_of(self, path: str) -> str | None:
        """Return the heading of the column in which a name or a path begins, if there is one."""
        steps = nested.steps_of(path.removeprefix(self.prefix))
        keys = (heading(".".join(steps[:length])) for length in range(len(steps), 0, -1))
        return next((key for key in (heading(path), *keys) if key in self.values), None)

    def get(self, path: str) -> Any:
        """Return the value of a column, or of a path such as `question.stem`. None if absent."""
        if path in self.outer:
            return self.outer[path]
        column = self.column_of(path)
        if column is None:
            return None
        steps = nested.steps_of(path.removeprefix(self.prefix))[column.count(".") + 1 :]
        if not steps or column == heading(path):
            return self.values[column]
        found = [value for _, value in nested.walk(structured(self.values[column]), steps)]
        return found if nested.EACH in steps else next(iter(found), None)


@dataclass
class QuestionFile:
    """A QuestionFile holds the rows of one file, or of every file in a folder."""

    records: list[Record] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)  # each heading as the file spells it
    notes: list[str] = field(default_factory=list)

    def add(self, place: str, values: Any, **about: Any) -> None:
        """Add a row. `about` sets the other fields of its `Record`."""
        if not isinstance(values, dict):
            raise InputError(f"{place}: expected an object with named fields.")
        self.titles |= {heading(title): title for title in values}
        by_heading = {heading(title): value for title, value in values.items()}
        self.records.append(Record(place, by_heading, **about))


def read_records(
    path: Path, merit: Merit, paths: Sequence[str], encoding: str | None
) -> QuestionFile:
    """Return the rows of a question file, or of all the files in a folder.

    Args:
        path: The file or folder.
        merit: Counts the wanted column names in a row, so that the header can be found.
        paths: The columns or JSON paths that the user named, with the question's first, or "".
        encoding: The encoding of a text file, or None to detect it.
    """

    def headless(cells: Sequence[str]) -> list[str] | None:
        return None if merit(list(cells)) > 1 else _mmlu_columns(cells)

    found = QuestionFile()
    for file in files_in(path).values():
        data = read_bytes(file)
        reader = TableReader(file, merit, headless)
        if (book := sheets(data, file)) is not None:
            table = reader.from_sheets(book)
        elif not nested.is_json(text := decode(data, file, encoding, found.notes)):
            table = reader.from_delimited(text)
        else:
            _add_json(found, nested.documents(text, file), merit, paths)
            continue
        for name in table.shared:
            if merit([name]) or len(name) == 1:
                raise InputError(f"{file}: two columns stand for {name!r}. Remove or rename one.")
        found.notes += table.notes
        for row, place in enumerate(table.places):
            cells = {table.title(key): column[row] for key, column in table.columns.items()}
            found.add(place, cells, separator=table.separator)
    if not found.records:
        raise InputError(f"{path} has column names but no rows.")
    return found


def _mmlu_columns(cells: Sequence[str]) -> list[str] | None:
    """Return names for the columns, if a first row is a question, any options, and an answer."""
    letters = list(string.ascii_uppercase[: max(len(cells) - 2, 0)])
    last = cells[-1].strip()
    is_amount = read_value(last) is not None or number(last) is not None
    answered = last.upper() in letters if letters else is_amount
    asks = re.search(r"[ ?？。]", cells[0].strip()) and len(cells) > 1
    return ["question", *letters, "truth"] if answered and asks else None


def _add_json(
    found: QuestionFile, documents: list[tuple[str, Any]], merit: Merit, paths: Sequence[str]
) -> None:
    """Add the rows of a JSON file: the items that the question's path enters, or else records."""
    before, each, _ = paths[0].rpartition(nested.EACH)
    prefix = before + each
    where, content = documents[0]
    is_list = isinstance(content, list)
    if len(documents) == 1 and (not prefix or (is_list and not prefix.startswith(nested.EACH))):
        documents = list(_json_records(where, content, merit, found.notes))
    for where, content in documents:
        if not prefix:
            found.add(where, content)
            continue
        outer = {p: nested.reached(content, p) for p in paths if not p.startswith(prefix)}
        for place, item in nested.reached(content, prefix).items():
            values = {
                path: reached.get(place[: path.count(nested.EACH)])
                for path, reached in outer.items()
                if reached
            }
            found.add(nested.item_at(where, place), item, prefix=prefix, outer=values)


def _json_records(where: str, content: Any, merit: Merit, notes: list[str]) -> Iterator[Any]:
    """Yield the records of one JSON value, each with its place."""
    if isinstance(content, list):
        yield from nested.numbered(content, where)
        return
    # The records may be under one key of several, under their ids, or kept column by column.
    layouts = {key: value for key, value in content.items() if isinstance(value, list)}
    parts = list(content.values())
    if len(layouts) == len(parts) and len(set(map(len, parts))) == 1:
        layouts["<lists>"] = [
            dict(zip(content, row, strict=True)) for row in zip(*parts, strict=True)
        ]
    layouts |= {"<columns>": nested.records_in(content) or [], "<ids>": parts}
    merits = {
        key: merit(list(records[0]))
        for key, records in layouts.items()
        if records and isinstance(records[0], dict)
    }
    best = max(merits, key=merits.__getitem__, default=None)
    if best is None or merits[best] < merit(list(content)):
        yield where, content
        return
    if best in content and (others := [key for key in content if key != best]):
        notes.append(f"Of {Path(where).name}, only {best} was read, and not: {listed(others)}.")
    yield from nested.numbered(layouts[best], where)


def structured(value: Any) -> Any:
    """Return the list or object that a cell spells out. Any other value is returned as it is."""
    if not (isinstance(value, str) and re.match(r"\s*(\[|\{|array\(\[)", value)):
        return value
    with suppress(ValueError, SyntaxError):
        return _literal(value)
    return value


def _literal(text: str) -> Any:
    """Return the value of a list or object as JSON, Python or NumPy writes it. No code is run.

    NumPy puts no commas between items, so Python's own parser would join neighbouring texts.
    """
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    stack: list[list[Any]] = [[]]
    for token in _LITERAL_TOKEN.finditer(text):
        if token.lastgroup == "stray" or len(stack) > NESTING_LIMIT:
            raise ValueError(text)
        if token.lastgroup == "open":
            stack.append([])
        elif token.lastgroup == "close" and len(stack) > 1:
            items = stack.pop()
            pairs = zip(map(as_cell, items[::2]), items[1::2], strict=True)
            stack[-1].append(items if token[0] == "]" else dict(pairs))
        elif token.lastgroup:
            stack[-1].append(_scalar(token[0]))
    if len(stack) > 1 or len(stack[0]) != 1:
        raise ValueError(text)
    return stack[0][0]


def _scalar(token: str) -> Any:
    """Return the value of a quoted text or a number. Lone backslashes, as in LaTeX, are kept."""
    escapes = re.findall(r"(?s)\\(.)", token)
    if not set(escapes) <= set("\\'\"nrtxuU"):
        return token[1:-1]
    return ast.literal_eval(token.replace("\n", r"\n"))


def as_text(value: Any) -> str:
    """Return a value as text without the spaces around it. A list of one item is that item."""
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    return as_cell(value).strip()
