"""Learn the rule that agents followed, and compare opinion models on held-out runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_folder(parser)
    common.add_by(parser)
    parser.add_argument(
        "--save", type=Path, metavar="STUDY", help="write a study that replays them as fitted"
    )
    parser.add_argument(
        "--mind", choices=("measured", "belief"), help="of the saved agents (default: measured)"
    )
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    results = swaylab.load(options.folder)
    common.show(options, results.fit(by=options.by, save=options.save, mind=options.mind))
