"""Say why an agent holds its opinion."""

from argparse import ArgumentParser, Namespace

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_folder(parser)
    parser.add_argument("--agent", required=True, metavar="ID")
    parser.add_argument("--run", type=int, metavar="RUN", help="default: the first")
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    common.show(options, swaylab.load(options.folder).explain(options.agent, run=options.run))
