"""Measure what a study's channel does to beliefs, and save its profile."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    common.add_study(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder (default: results/NAME-audit)"
    )
    for role in ("generator", "appraiser"):
        parser.add_argument(
            f"--{role}",
            action="append",
            default=[],
            metavar="M",
            help="instead of the study's; repeat to cross several",
        )
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    study = common.study(options)
    results = study.audit(options.out, generator=options.generator, appraiser=options.appraiser)
    common.publish(options, results)
