"""Rebuild the page, figures and tables, also of an unfinished study."""

from argparse import ArgumentParser, Namespace

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_folder(parser)
    parser.add_argument("--run", type=int, metavar="RUN", help="draw this run in full")
    parser.add_argument("--all", action="store_true", help="print every finding, with its table")
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    common.publish(options, swaylab.load(options.folder), options.run, options.all)
