"""Run a study, or resume or extend it; print the findings and write the page."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_study(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the results folder (default: results/NAME)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="do the work on this Dask cluster")
    parser.add_argument(
        "--forecast",
        type=Path,
        metavar="PILOT",
        help="call no model: context agents follow the rule fitted on this results folder",
    )
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    study = common.study(options)
    results = swaylab.run(
        study, options.out, scheduler=options.scheduler, forecast=options.forecast
    )
    common.publish(options, results)
