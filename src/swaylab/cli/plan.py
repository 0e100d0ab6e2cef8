"""Show calls, tokens, money, time, and what theory expects. Spends nothing."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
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
    common.add_json(parser)


def main(options: Namespace) -> None:
    from swaylab.workflows.plan import plan

    common.show(options, plan(common.study(options), options.agreement, options.fit))
