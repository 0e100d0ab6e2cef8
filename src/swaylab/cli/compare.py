"""Give the effects between conditions, or between two folders."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_folder(parser)
    parser.add_argument("other", type=Path, nargs="?", metavar="DIR2", help="compare this with DIR")
    parser.add_argument(
        "--baseline",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="compare with this value (default: the first); may be repeated",
    )
    common.add_by(parser)
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    from swaylab.spec.keys import parse_assignment

    if not all("=" in each for each in options.baseline):
        raise swaylab.InputError(
            "--baseline: write KEY=VALUE, such as --baseline belief.gamma=0.7."
        )
    baseline = dict(map(parse_assignment, options.baseline))
    found = swaylab.load(options.folder).compare(options.other, baseline=baseline, by=options.by)
    try:
        page = found.report(options.folder / "comparison")
    finally:  # also where the folder cannot be written to
        common.show(options, found)
    common.point_to(options, page)
