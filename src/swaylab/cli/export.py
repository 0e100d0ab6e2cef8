"""Write a table as CSV, JSON Lines or Parquet."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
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
    """Do the command."""
    swaylab.load(options.folder).export(options.table, options.to or sys.stdout.buffer)
