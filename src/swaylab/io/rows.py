"""Splitting delimited text into rows of cells, each with its line number."""

import csv
import re
from collections.abc import Iterator
from itertools import islice

from swaylab.errors import InputError
from swaylab.io.text import MEGABYTE

Row = tuple[int, list[str]]  # a line number and its cells

SEPARATORS = ",\t;|"
HEADER_WITHIN = 50  # rows

csv.field_size_limit(max(csv.field_size_limit(), 16 * MEGABYTE))


def rows(text: str, separator: str, name: object, notes: list[str] | None = None) -> Iterator[Row]:
    """Yield each row that holds anything, with the number of its first line.

    A quotation mark that does not quote a whole cell is part of the cell's text.

    Args:
        text: The whole file.
        separator: The character between cells. A space stands for any run of blanks.
        name: The file's name, for messages.
        notes: Gains a note for each doubtful quotation mark. Without this list, a quotation that
            never closes is refused.
    """
    if separator == " ":
        text = re.sub(r"[^\S\n]+", " ", text)
    lines = [f"{line}\n" for line in text.split("\n")]
    done = 0
    while done < len(lines):
        first = done
        rest = map(lines.__getitem__, range(done, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                spanned = lines[done : first + reader.line_num]
                # Each line that a quotation spans may look like a whole row by itself.
                like_rows = spanned[1:] and {x.count(separator) for x in spanned} == {
                    len(cells) - 1
                }
                if notes is not None and like_rows:
                    if separator == "\t" and cells[1:]:  # such files seldom quote their cells
                        raise csv.Error
                    notes.append(
                        f"{name}: quotation marks join lines {done + 1} to "
                        f"{done + len(spanned)} into one row."
                    )
                if trimmed(cells):
                    yield done + 1, cells
                done += len(spanned)
        except csv.Error as error:
            line = lines[done].rstrip("\n")
            done = done + 1
            if "limit" in str(error):
                raise InputError(f"{name}, line {done}: {error}.") from error
            if line.count('"') % 2:
                problem = f"{name}, line {done}: a quotation mark opens here and never closes"
                if notes is None:
                    raise InputError(f"{problem}.") from error
                notes.append(f"{problem}, so it is taken as text.")
            mark = re.escape(separator)
            found = re.findall(
                rf'(?:^|{mark}) *(?:"((?:[^"]|"")*)" *?(?={mark}|$)|([^{mark}]*))', line
            )
            cells = trimmed([quoted.replace('""', '"') or bare for quoted, bare in found])
            if cells:
                yield done, cells


def trimmed(cells: list[str]) -> list[str]:
    """Remove the empty cells at the end of a row, in place, and return the row."""
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def cell_at(cells: list[str], place: int) -> str:
    """Return a row's cell in a column, or "" if the row ends before that column."""
    return cells[place] if place < len(cells) else ""


def first_rows(text: str, separator: str) -> list[Row]:
    """Return the top rows of a file under a guessed separator. A wrong guess raises no error."""
    top = "\n".join(text[:MEGABYTE].split("\n", 40 * HEADER_WITHIN)[: 40 * HEADER_WITHIN])
    return list(islice(rows(top, separator, "", []), HEADER_WITHIN))
