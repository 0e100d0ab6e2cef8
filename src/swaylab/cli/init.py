"""List the bundled studies, or copy one out to edit."""

import json
from argparse import ArgumentParser, Namespace

import swaylab
from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="the study to copy into this folder"
    )
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    if options.name is None:
        found = swaylab.bundled_studies()
        lines = [f"{name:22}{title}" for name, title in found.items()]
        lines += ["", "Copy one out with: swaylab init NAME"]
    else:
        target = swaylab.init(options.name)
        found = {"file": str(target)}
        lines = [f"Wrote {target}. Edit it, then: swaylab plan {target}"]
    print(json.dumps(found) if options.json else "\n".join(lines))
