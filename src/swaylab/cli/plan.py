"""Show calls, tokens, money, time, and what theory expects. Spends nothing."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_study(parser)
    parser.add_argument(
        "--agreement",
        type=float,
        metavar="SD",
        help="find the rounds and cost to bring the standard deviation down to this",
    )
    parser.add_argument(
        "--fit", type=Path, metavar="DIR", help="forecast the end point from the results of a pilot"
    )
    parser.add_argument(
        "--effect",
        type=float,
        metavar="E",
        help="find the seeds and cost to establish this difference in the final mean",
    )
    parser.add_argument("--power", type=float, metavar="P", help="for --effect (default: 0.8)")
    parser.add_argument(
        "--pilot",
        type=Path,
        metavar="DIR",
        help="for --effect: take the variation from these results, and not from a rehearsal",
    )
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    plan = common.study(options).plan(
        agreement=options.agreement,
        fit=options.fit,
        effect=options.effect,
        power=options.power,
        pilot=options.pilot,
    )
    common.show(options, plan)
