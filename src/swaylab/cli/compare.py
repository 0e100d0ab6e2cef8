"""Give the effects between conditions, or between two folders."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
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
    from contextlib import nullcontext

    from swaylab.errors import InputError
    from swaylab.report.page import write_report
    from swaylab.store.journal import Journal
    from swaylab.study.keys import parse_assignment
    from swaylab.workflows.compare import compare

    if not all("=" in each for each in options.baseline):
        raise InputError("--baseline: write KEY=VALUE, such as --baseline belief.gamma=0.7.")
    baseline = dict(map(parse_assignment, options.baseline))
    with (
        Journal(options.folder) as journal,
        Journal(options.other) if options.other else nullcontext() as other,
    ):
        found = compare(journal, other, baseline, options.by)
    try:
        page = write_report(options.folder / "comparison", found)
    finally:  # also where the folder cannot be written to
        common.show(options, found, every_table=False)
    common.point_to(options, page)
