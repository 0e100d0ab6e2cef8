"""Write a table as CSV, JSON Lines or Parquet."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument(
        "table",
        metavar="TABLE",
        help="such as opinions, utterances, edges, measures or contrasts",
    )
    parser.add_argument(
        "--to",
        type=Path,
        metavar="FILE",
        help="a .csv, .jsonl or .parquet file (default: CSV on standard output)",
    )


def main(options: Namespace) -> None:
    import sys

    from swaylab.files.write import write_csv, write_table
    from swaylab.store.journal import Journal
    from swaylab.tables.stream import stream

    with Journal(options.folder) as journal:
        if options.to:
            write_table(stream(journal, options.table), options.to)
        else:
            write_csv(stream(journal, options.table), sys.stdout.buffer)
