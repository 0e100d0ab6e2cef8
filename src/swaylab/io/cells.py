"""Reading what one cell of a table holds, however people spell it: numbers, ids and names."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from swaylab.io.text import well_formed

BLANKS = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-", "<na>", "#null!"})
AMBIGUOUS = "could have a decimal mark or a thousands separator. Write it another way."
FORMULA = r"^'*(\s*[=+\-@]|[\t\r])"  # how a cell begins that a spreadsheet would run
_STATA_BLANK = re.compile(r"\.[a-z]?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")
# Thousands may be set apart by a point, a comma, a space or an apostrophe. India groups by twos.
_WITH_THOUSANDS = re.compile(
    r"(?P<whole>[-+−]?[1-9]"
    r"(?:\d{0,2}(?P<mark>[.,'’ ])\d{3}(?:(?P=mark)\d{3})*|\d?(?:,\d\d)+,\d{3}))"
    r"(?:(?!(?P=mark))(?P<decimal>[.,])(?P<fraction>\d+))?(?P<percent> ?%)?"
)
_WITH_DECIMALS = re.compile(r"[-+−]?\d*([.,])\d+(?:[eE][-+]?\d+)? ?%?")
_LABELLED = re.compile(r"\(?([-−]?\d+)(?: ?[-–.:=)] ?| (?=[A-Z(]))\(?[^\W\d]{2}.*|\D+ \((-?\d+)\)")
_TIME_TITLE = re.compile(
    r"(\w+_)?(time|timestamp|timestep|ts|unixts|date|datetime|created|year|day|wave|period|step"
    r"|turn|round|tick|epoch|iter|iteration)(_(at|utc|id|no|number))?"
)
_NARROWED = {0: None} | {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


def is_blank(cell: str) -> bool:
    """Return whether a cell stands for no value, as "" and "NA" do."""
    return cell.lower() in BLANKS or bool(_STATA_BLANK.fullmatch(cell))


def as_cell(value: object) -> str:
    """Return a value from a typed file, such as JSON or Parquet, as a text file would hold it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(float(value))
    if isinstance(value, list | dict | bool):
        return json.dumps(value, default=str)
    return well_formed(str(value))


def as_list(cell: str) -> list[str]:
    """Return the ids in a cell that lists them as JSON, Python or R does, or with separators."""
    inner = re.sub(r"^(?:c?\(|[\[{])(.*)[)\]}]$", r"\1", cell.strip(), flags=re.DOTALL)
    parts = re.split("[,;|\n]", inner) if re.search("[,;|\n]", inner) else [inner]
    if len(parts) == 1 and re.fullmatch(r"[\d\s]+|(\s*(['\"])\S+\2)+", inner):
        parts = inner.split()
    names = (identifier(part.strip().strip("'\"")) for part in parts)
    return [name for name in names if not is_blank(name)]


def as_written(cell: str) -> str:
    """Return a cell without the apostrophe that stops a spreadsheet running it as a formula."""
    return cell[1:] if cell[:1] == "'" and re.match(FORMULA, cell[1:]) else cell


def listed(names: Iterable[str], most: int = 12, longest: int = 30) -> str:
    """Return the first few names, for a message.

    Args:
        names: All the names.
        most: How many names to show. The rest are counted.
        longest: How many characters of each name to show.
    """
    names = [name[:longest] for name in names]
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(names[:most]) + more or "nothing"


def number(cell: str) -> float | None:
    """Return a cell's value, or None. A decimal comma and "−" are read, and "50%" is 0.5."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace("∞", "inf")
    try:
        value = float(text.removesuffix("%").replace(",", ".").replace("_", "?"))
    except ValueError:
        return None
    return None if math.isnan(value) else value / 100 if text.endswith("%") else value


def code(cell: str) -> float | None:
    """Return a cell's number, even with a survey's label beside it: "7. Agree" or "Agree (7)"."""
    labelled = _LABELLED.fullmatch(cell)
    return number((labelled[1] or labelled[2]) if labelled else cell)


def ambiguous(cells: Sequence[str]) -> int | None:
    """Return the index of the first cell like "1,500" whose mark is not shown to be decimal."""
    comma = any("," in cell and not _GROUPED.fullmatch(cell) for cell in cells)
    marks = (_GROUPED.fullmatch(cell) for cell in cells)
    return next((row for row, mark in enumerate(marks) if mark and (mark[1] == ",") != comma), None)


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that some cells show beyond doubt.

    "2,5", "1.200,5" and "1.200.000" all show a decimal comma. "1.200" shows nothing.
    """
    marks = set[str]()
    for cell in {unicodedata.normalize("NFKC", cell) for cell in set(cells)}:
        grouped = _WITH_THOUSANDS.fullmatch(cell)
        if not grouped:
            marks.update(_WITH_DECIMALS.findall(cell) if _WITH_DECIMALS.fullmatch(cell) else ())
        elif grouped["decimal"]:
            marks.add(grouped["decimal"])
        elif not _GROUPED.fullmatch(grouped["whole"]):
            marks.update({",": ".", ".": ","}.get(grouped["mark"] or ",", ""))
    return marks


def without_thousands(cell: str, marks: Collection[str], separator: str) -> str | None:
    """Return a cell without its thousands separators, or None if it could be read in two ways.

    Args:
        cell: Any cell. It is returned as it is, unless it is a number with thousands separators.
        marks: The decimal marks of the cell's column, from `decimal_marks`.
        separator: The separator of the cell's file, or "" if the file stores numbers as numbers.
    """
    grouped = _WITH_THOUSANDS.fullmatch(unicodedata.normalize("NFKC", cell))
    if not grouped:
        return cell
    if not grouped["decimal"] and _GROUPED.fullmatch(grouped["whole"]):  # such as 1,500 or 1.500
        # Semicolons are what spreadsheets write where the point stands between thousands.
        shown = set(marks) or (set() if separator == ";" or "," in cell else {"."})
        if shown == {grouped["mark"]}:
            return cell
        if len(shown) != 1 or (grouped["mark"] == "." and not separator):
            return None
    whole = re.sub(r"[.,'’ ]", "", grouped["whole"])
    fraction = f".{grouped['fraction']}" if grouped["fraction"] else ""
    return whole + fraction + "%" * bool(grouped["percent"])


def lookalikes(ids: Iterable[str]) -> list[str]:
    """Return a note, in a list, if two ids differ only by case or by a final point."""
    seen: dict[str, str] = {}
    for name in ids:
        other = seen.setdefault(name.casefold().rstrip("."), name)
        if other != name:
            return [f"Ids such as {other!r} and {name!r} look alike, but count as different."]
    return []


def without_ids(note: str) -> str:
    """Return a note without the ids that it quotes, so that it may stand on a shared page."""
    return re.sub(r"Ids such as .* look alike", "Some ids look alike", note)


def identifier(cell: str) -> str:
    """Return the one spelling of an id: composed accents, plain width, and 70 for 70.0 or 7e+01."""
    if cell.isascii() and cell.isdigit():
        return cell
    text = unicodedata.normalize("NFC", cell.translate(_NARROWED).strip())
    if re.fullmatch(r"\d(\.\d+)?[eE]\+0\d", text) and float(text).is_integer():
        return str(int(float(text)))
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


@lru_cache(4096)  # a reader may ask for the same names in every row
def heading(cell: str) -> str:
    """Return a column's name in lower case, with underscores for its spaces and hyphens."""
    words = unicodedata.normalize("NFKC", cell).lower().strip().lstrip("#%").strip()
    return re.sub(r"[\s_-]+", "_", words)


def is_total(cells: Sequence[str]) -> bool:
    """Return whether a row is a spreadsheet's closing row of sums."""
    first = next((heading(cell) for cell in cells if cell.strip()), "").rstrip(":")
    return first in ("total", "totals", "grand_total", "sum")


def is_time(title: str) -> bool:
    """Return whether a column's name says that the column holds times or rounds."""
    return bool(_TIME_TITLE.fullmatch(heading(title)))
