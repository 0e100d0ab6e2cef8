"""Follow an argument: who knew it, who said it, and who learned it from whom."""

from argparse import ArgumentParser, Namespace

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_folder(parser)
    parser.add_argument("--argument", required=True, metavar="NAME")
    parser.add_argument("--run", type=int, metavar="RUN", help="default: the first")
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    common.show(options, swaylab.load(options.folder).trace(options.argument, run=options.run))
