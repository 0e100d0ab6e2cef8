"""Reading delimited text, workbooks, databases and statistical files as numbered rows of text."""

import csv
import io
import re
import sqlite3
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from swaylab.errors import InputError
from swaylab.io.cells import as_cell, listed
from swaylab.io.text import MEGABYTE, check_size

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


CELL_LIMIT = 100_000_000


class Sheet(NamedTuple):
    """A Sheet is one table of a workbook, a database or a statistical file, as rows of text."""

    name: str
    rows: list[Row]
    labels: Mapping[str, Mapping[str, str]] = {}  # value labels, by column and then by code
    hidden: bool = False


# These kinds of file are refused by name, so that they are not mistaken for text.
_UNREAD = {
    "a NumPy array": rb"\x93NUMPY",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"(RD[XB]\d\n)?[XB]\n\x00\x00\x00",
    "a SAS file": rb"HEADER RECORD\*{7}|\x00{12}\xc2\xea\x81\x60",
    "a portable SPSS file": rb"(?s).{0,80}ASCII SPSS PORT FILE",
    "an Arrow or Feather file": rb"ARROW1\x00",
    "an HDF5 file": rb"\x89HDF",
    "a PDF": rb"%PDF-",
    "an xz, 7z, RAR or Zstandard archive": rb"\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
    "a tar archive": rb"(?s).{257}ustar[\x00 ]",
}


def sheets(data: bytes, path: Path) -> list[Sheet] | None:
    """Return the tables in a file's bytes, or None if the file is text. `path` is for messages."""
    for kind, sign in _UNREAD.items():
        if re.match(sign, data):
            raise InputError(f"{path} is {kind}, which is not read. Save or unpack it as CSV.")
    kinds = {
        "a workbook": (rb"PK\x03\x04|\xd0\xcf\x11\xe0", _workbook),
        "an SQLite database": (rb"SQLite format 3\x00", _database),
        "Parquet": (rb"PAR1[\x00-\x1f]", _parquet),
        "a Stata file": (rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", _statistical),
        "an SPSS file": (rb"\$FL[23]", _statistical),
    }
    for kind, (sign, read) in kinds.items():
        if re.match(sign, data):
            try:
                return read(data, path)
            except InputError:
                raise
            except (Exception, pl.exceptions.PanicException) as error:  # libraries raise many types
                raise InputError(f"{path} cannot be read as {kind}: {str(error)[:200]}") from error
    return None


def _rows(values: Iterable[Sequence[object]], first: int) -> list[Row]:
    numbered = enumerate((trimmed(list(map(as_cell, row))) for row in values), first)
    return [(line, cells) for line, cells in numbered if cells]


def _check_cells(cells: int, path: Path) -> None:
    if cells > CELL_LIMIT:
        raise InputError(f"{path} has {cells:,} cells, and the limit is {CELL_LIMIT:,}.")


def _workbook(data: bytes, path: Path) -> list[Sheet]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if not any(re.search(r"^xl/|^content\.xml", name) for name in archive.namelist()):
                raise InputError(
                    f"{path} is a zip archive of {listed(archive.namelist(), 3)}, and no "
                    "workbook. Unpack it first."
                )
            check_size(sum(each.file_size for each in archive.infolist()), path)
            for part in (name for name in archive.namelist() if "worksheets/" in name):
                # The reader pads a sheet up to its farthest cell, which could exhaust memory.
                places = re.findall(rb' r="([A-Z]+)(\d+)"', archive.read(part))
                width = 26 ** (max((len(column) for column, _ in places), default=1) - 1)
                _check_cells(width * max((int(row) for _, row in places), default=0), path)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    every = (
        Sheet(
            about.name,
            _rows(book.get_sheet_by_name(about.name).to_python(False), 1),
            hidden=about.visible != SheetVisibleEnum.Visible,
        )
        for about in book.sheets_metadata
    )
    return sorted((sheet for sheet in every if sheet.rows), key=lambda sheet: sheet.hidden)


def _database(data: bytes, path: Path) -> list[Sheet]:
    """Return each table as a sheet. The file is only read, and no view or trigger is run."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        listing = "SELECT name FROM sqlite_master WHERE rootpage > 0 AND type = 'table'"
        tables = []
        for (name,) in database.execute(f"{listing} AND name NOT LIKE 'sqlite%'").fetchall():
            quoted = '"' + name.replace('"', '""') + '"'
            (length,) = database.execute(f"SELECT count(*) FROM {quoted}").fetchone()
            cursor = database.execute(f"SELECT * FROM {quoted}")
            _check_cells(length * len(cursor.description), path)
            header = [column[0] for column in cursor.description]
            tables += [Sheet(name, _rows([header, *cursor], 0))] if length else []
    return tables


def _parquet(data: bytes, path: Path) -> list[Sheet]:
    scan = pl.scan_parquet(io.BytesIO(data))
    _check_cells(scan.select(pl.len()).collect().item() * len(scan.collect_schema()), path)
    frame = scan.collect()
    return [Sheet("", _rows([frame.columns, *frame.iter_rows()], 0))]


def _statistical(data: bytes, path: Path) -> list[Sheet]:
    """Return a Stata or SPSS file as one sheet. Its declared missing codes become empty cells."""
    import pyreadstat

    read: Any = pyreadstat.read_sav if data.startswith(b"$") else pyreadstat.read_dta
    _, about = read(io.BytesIO(data), metadataonly=True, output_format="dict")
    _check_cells((about.number_rows or 0) * about.number_columns, path)
    columns, about = read(io.BytesIO(data), output_format="dict")
    labels = {
        column: {as_cell(code): label for code, label in codes.items()}
        for column, codes in about.variable_value_labels.items()
    }
    return [Sheet("", _rows([list(columns), *zip(*columns.values(), strict=True)], 0), labels)]
