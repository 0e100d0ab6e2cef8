"""List the bundled studies, or copy one out to edit."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common
from swaylab.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="the study to copy into this folder"
    )
    common.add_json(parser)


def main(options: Namespace) -> None:
    import json
    import tomllib

    from swaylab.files.write import write_file
    from swaylab.study.checks import require
    from swaylab.study.file import bundled

    studies = bundled()
    if options.name is None:
        titles = {
            name: tomllib.loads(path.read_text("utf-8"))["title"] for name, path in studies.items()
        }
        lines = [f"{name:22}{title}" for name, title in titles.items()]
        print(
            json.dumps(titles)
            if options.json
            else "\n".join([*lines, "", "Copy one out with: swaylab init NAME"])
        )
        return
    require(options.name, studies, "NAME", "bundled study")
    target = Path(f"{options.name}.toml")
    if target.exists():
        raise InputError(f"{target} exists already, and was left as it is. Move it away first.")
    write_file(target, studies[options.name].read_bytes())
    print(
        json.dumps({"file": str(target)})
        if options.json
        else f"Wrote {target}. Edit it, then: swaylab plan {target}"
    )
