"""Write a study of your own topic, and rehearse it at once."""

import shlex
from argparse import ArgumentParser, Namespace

import swaylab
from swaylab.cli import common

_MOST_RUNS = 100  # of a rehearsal; beyond that it is of the study's [small] table


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    parser.add_argument("name", metavar="NAME", help="the study is written to NAME.toml")
    parser.add_argument("--for", dest="for_", required=True, metavar="TEXT", help="one side")
    parser.add_argument("--against", required=True, metavar="TEXT", help="the other side")
    parser.add_argument(
        "--like",
        default="town-hall",
        metavar="STUDY",
        help="the bundled design to follow, of those that `swaylab init` lists",
    )
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    target = swaylab.new(
        options.name, for_=options.for_, against=options.against, like=options.like
    )
    study = swaylab.Study(target)
    described = study._description
    if len(described.run_specs) > _MOST_RUNS and described.design.small:
        study = study.small()
    common.publish(options, swaylab.run(study.set({"channel": {"kind": "exact"}})))
    file = shlex.quote(str(target))
    if not options.json:
        print(
            f"\nWrote {file}. That was a rehearsal, in which no model spoke. Next:\n"
            f"  Edit the file, and rehearse it again:  swaylab run {file} "
            "--set channel.kind=exact --out second-try\n"
            f"  See what a real run would take:        swaylab plan {file}\n"
            f"  Let a model speak:                     swaylab run {file}"
        )
