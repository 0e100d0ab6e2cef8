"""Make results from a panel or another tool's transcripts, or score stored results again."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a table, a folder of tables or JSON files, or a results folder",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    scale = parser.add_mutually_exclusive_group()
    scale.add_argument(
        "--answers",
        nargs="+",
        metavar="WORDS",
        help="the answers of a scale in words, from against to for",
    )
    scale.add_argument(
        "--scale",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the ends of the table's scale, or HIGH LOW to reverse it (default: 0 1)",
    )
    scale.add_argument(
        "--estimates", action="store_true", help="opinions are numbers in their own units"
    )
    scale.add_argument("--options", nargs="+", metavar="NAME", help="opinions name one of these")
    parser.add_argument(
        "--signals",
        nargs="+",
        metavar="COLUMN",
        help="the mean that each agent was shown after each round",
    )
    parser.add_argument(
        "--where",
        action="append",
        metavar="COLUMN=VALUE",
        help="only these rows; also COLUMN!=VALUE; may be repeated",
    )
    parser.add_argument(
        "--missing",
        nargs="+",
        action="extend",
        metavar="CODE",
        help="codes or labels that stand for no opinion; or each as COLUMN=CODE",
    )
    parser.add_argument(
        "--rounds",
        nargs="+",
        action="append",
        metavar="COLUMN",
        help="a wide panel's columns, one a round; repeat it, or use *, for several items. "
        "With --field round=COLUMN, that column's values in order",
    )
    parser.add_argument(
        "--keep",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="further columns to store, for --by and the page",
    )
    common.add_fields(parser)
    parser.add_argument(
        "--network",
        type=Path,
        metavar="FILE",
        help="who hears whom (default: everyone in a run hears everyone)",
    )
    parser.add_argument(
        "--orientation",
        choices=("target-hears-source", "source-hears-target", "both"),
        help="of the network; a matrix's rows are sources",
    )
    parser.add_argument(
        "--self-weight",
        type=float,
        metavar="W",
        help="the weight that the prompts gave agents' own opinions",
    )
    common.add_sides(parser)
    scorer = parser.add_mutually_exclusive_group()
    scorer.add_argument("--judge", metavar="M", help="score the text afresh, from -3 to 3")
    scorer.add_argument("--appraiser", metavar="M", help="score the text afresh, as a probability")
    common.add_changes(parser)
    common.add_json(parser)


def _missing(given: list[str]) -> list[str] | dict[str, list[str]]:
    """By column, if they are given so."""
    if not any("=" in each for each in given):
        return given
    codes: dict[str, list[str]] = {}
    for each in given:
        column, _, code = each.rpartition("=")
        if not column:
            raise swaylab.InputError(f"--missing {each}: give every code its column, or none.")
        codes.setdefault(column, []).append(code)
    return codes


def main(options: Namespace) -> None:
    """Do the command."""
    results = swaylab.import_results(
        options.file,
        options.out,
        scale=options.scale,
        answers=options.answers or (),
        estimates=options.estimates,
        options=options.options or (),
        signals=options.signals or (),
        where=options.where or (),
        missing=_missing(options.missing or []),
        rounds=options.rounds or (),
        keep=options.keep or (),
        fields=common.fields(options),
        network=options.network,
        orientation=options.orientation,
        self_weight=options.self_weight,
        for_=options.for_,
        against=options.against,
        judge=options.judge,
        appraiser=options.appraiser,
        encoding=options.encoding,
        changes=common.changes(options),
    )
    common.publish(options, results)
