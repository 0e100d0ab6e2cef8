"""Continue stored runs from a round under changed settings."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_folder(parser)
    parser.add_argument(
        "--round",
        type=int,
        required=True,
        metavar="N",
        help="the first round under the new settings",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR2")
    parser.add_argument("--run", type=int, metavar="RUN", help="fork only this run")
    common.add_changes(parser)
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    original = swaylab.load(options.folder)
    results = original.fork(options.round, options.out, common.changes(options), run=options.run)
    common.publish(options, results)
