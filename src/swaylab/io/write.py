"""Writing files whole or not at all, and tables that a spreadsheet will not execute."""

import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from swaylab.errors import InputError, StorageError
from swaylab.wording import printable


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes `path`'s place only if the block ends well."""
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror or error}.") from error


def write_file(path: Path, content: str | bytes) -> None:
    """Write a file whole, or not at all."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_csv(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """A text cell that starts like a formula gets a leading apostrophe."""
    text = pl.col(pl.String)
    formula = text.str.contains(r"^(\s*[=+\-@]|[\t\r])") & ~text.str.contains(r"^[+-]?\d*\.?\d+$")
    inert = pl.when(formula).then(text.str.replace("^", "'")).otherwise(text).name.keep()
    for index, frame in enumerate(frames):
        names = {name: f"'{name}" for name in frame.columns if name.startswith(tuple("=+-@"))}
        csv = frame.with_columns(inert).rename(names).write_csv(include_header=index == 0)
        file.write((printable(csv) if file.isatty() else csv).encode())


def write_table(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Stream frames of one schema to CSV, JSON Lines or Parquet, by the file's ending."""
    ending = path.suffix.lower()
    if ending not in (".csv", ".jsonl", ".ndjson", ".parquet"):
        raise InputError(f"{path}: end the name in .csv, .jsonl or .parquet.")
    with replacing(path) as scratch, scratch.open("wb") as file:
        if ending == ".csv":
            write_csv(frames, file)
        elif ending == ".parquet":
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".parts") as folder:
                parts = []
                for index, frame in enumerate(frames):
                    parts.append(Path(folder, f"{index}.parquet"))
                    frame.write_parquet(parts[-1], compression="lz4")
                pl.scan_parquet(parts, glob=False).sink_parquet(file)
        else:
            for frame in frames:
                frame.write_ndjson(file)
