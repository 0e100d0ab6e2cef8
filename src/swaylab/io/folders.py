"""Read the files of a folder as one table, in which each row carries its file's name."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from swaylab.errors import InputError
from swaylab.io.cells import listed
from swaylab.io.nested import DOCUMENT
from swaylab.io.table import Table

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
