"""The arguments that commands share, and how results are printed."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swaylab.errors import InputError
from swaylab.files.text import printable

if TYPE_CHECKING:
    from swaylab.analysis.section import Findings
    from swaylab.study.description import Description


def add_study(parser: ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="a study file, or a bundled study's name")
    parser.add_argument(
        "--small", action="store_true", help="shrink a bundled study to laptop size"
    )
    add_changes(parser)


def add_changes(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a study key; may be repeated",
    )
    parser.add_argument("--budget", type=float, metavar="USD", help="never spend more than this")
    parser.add_argument(
        "--max-calls", type=int, metavar="N", help="never make more calls than this"
    )


def add_folder(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a results folder")


def add_by(parser: ArgumentParser) -> None:
    parser.add_argument("--by", metavar="COLUMN", help="split the agents by this attribute")


def add_fields(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="where a field is: a column, or a path such as messages[].text",
    )


def fields(options: Namespace) -> dict[str, str]:
    if not all("=" in field for field in options.field):
        raise InputError("--field: write NAME=PATH, such as --field text=message.")
    from swaylab.execution.progress import warn

    given = [field.split("=", 1) for field in options.field]
    kept = dict(given)
    warn(
        f"--field {n}={path} is replaced by {n}={kept[n]}." for n, path in given if kept[n] != path
    )
    return kept


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_sides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--for", dest="for_", metavar="TEXT", help="the assertion that 1 stands for"
    )
    parser.add_argument("--against", metavar="TEXT", help="the assertion that 0 stands for")


def sides(options: Namespace) -> dict[str, str] | None:
    if (options.for_ is None) != (options.against is None):
        raise InputError("Give both --for and --against.")
    return None if options.for_ is None else {"for": options.for_, "against": options.against}


def changes(options: Namespace) -> dict[str, Any]:
    from swaylab.study.keys import parse_assignment

    caps = {"limits.budget": options.budget, "limits.max_calls": options.max_calls}
    return dict(map(parse_assignment, options.set)) | {
        k: v for k, v in caps.items() if v is not None
    }


def study(options: Namespace) -> Description:
    from swaylab.study.description import Description

    chosen = Description.of(options.study)
    return (chosen.small() if options.small else chosen).set(changes(options))


def show(
    options: Namespace,
    found: Findings,
    data: dict[str, Any] | None = None,
    every_table: bool = True,
) -> None:
    from swaylab.report.terminal import as_text

    print(
        json.dumps(data or found.to_dict(), indent=1)
        if options.json
        else as_text(found, every_table),
        flush=True,
    )


def publish(options: Namespace, folder: Path, run: int | None = None) -> None:
    """Print a folder's findings, and write its page."""
    from swaylab.analysis.findings.registry import findings
    from swaylab.report.page import write_report
    from swaylab.store.journal import Journal

    with Journal(folder) as journal:
        found = findings(journal)
        page = write_report(folder, found, journal, run)
    show(
        options,
        found,
        found.to_dict() | {"page": str(page)} if options.json else None,
        every_table=False,
    )
    point_to(options, page)


def point_to(options: Namespace, page: Path) -> None:
    print(printable(f"\nOpen {page}"), file=sys.stderr if options.json else sys.stdout)
