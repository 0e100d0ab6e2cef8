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
    from swaylab.spec.file import BY_QUESTION

    if options.name is None:
        found = swaylab.bundled_studies()
        lines = []
        for question, names in BY_QUESTION.items():
            lines += [question, *(f"  {name:22}{found[name]}" for name in names), ""]
        lines += [
            'On your own topic:  swaylab new NAME --for "…" --against "…" --like STUDY',
            "As it is:           swaylab init STUDY",
        ]
    else:
        target = swaylab.init(options.name)
        found = {"file": str(target)}
        lines = [f"Wrote {target}. Edit it, then: swaylab plan {target}"]
    print(json.dumps(found) if options.json else "\n".join(lines))
