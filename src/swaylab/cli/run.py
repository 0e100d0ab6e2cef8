"""Run a study, or resume or extend it; print the findings and write the page."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_study(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the results folder (default: results/NAME)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="do the work on this Dask cluster")
    common.add_json(parser)


def main(options: Namespace) -> None:
    from swaylab.workflows.run import run_study

    study = common.study(options)
    folder = options.out or study.folder
    run_study(study, folder, scheduler=options.scheduler)
    common.publish(options, folder)
