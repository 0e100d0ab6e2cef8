"""The arguments that several commands share, and the printing of their results."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import swaylab
from swaylab.errors import InputError
from swaylab.wording import printable


def add_study(parser: ArgumentParser) -> None:
    """Add STUDY, with the flags that change it."""
    parser.add_argument("study", metavar="STUDY", help="a study file, or a bundled study's name")
    parser.add_argument(
        "--small", action="store_true", help="use the study's small version, which suits a laptop"
    )
    add_changes(parser)


def add_changes(parser: ArgumentParser) -> None:
    """Add --set, and the flags that limit or cheapen a study's calls."""
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change one setting of the study, such as rounds=10; may be repeated",
    )
    parser.add_argument(
        "--budget", type=float, metavar="USD", help="never spend more than this many US dollars"
    )
    parser.add_argument(
        "--max-calls", type=int, metavar="N", help="never make more model calls than this"
    )
    parser.add_argument(
        "--batch",
        action="store_true",
        help="use the provider's batch API: half the price, but it can take hours",
    )
    parser.add_argument(
        "--flex",
        action="store_true",
        help="use OpenAI's flex tier: half the price, with slower replies",
    )


def add_folder(parser: ArgumentParser) -> None:
    """Add the argument that names a results folder."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="a results folder")


def add_by(parser: ArgumentParser) -> None:
    """Add the flag that splits the agents by an attribute."""
    parser.add_argument(
        "--by", metavar="COLUMN", help="give results for each value of this agent attribute"
    )


def add_fields(parser: ArgumentParser) -> None:
    """Add the flags that say how a table is read."""
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="where to find a field: a column's name, or a path such as messages[].text",
    )
    parser.add_argument(
        "--encoding", metavar="NAME", help="the file's text encoding (default: detected)"
    )


def fields(options: Namespace) -> dict[str, str]:
    """Return the paths that --field gave, by name. If a name is given twice, the last holds."""
    if not all("=" in field for field in options.field):
        raise InputError("--field: write NAME=PATH, such as --field text=message.")
    from swaylab.runner.progress import warn

    given = [field.split("=", 1) for field in options.field]
    kept = dict(given)
    warn(
        f"--field {n}={path} is replaced by {n}={kept[n]}." for n, path in given if kept[n] != path
    )
    return kept


def add_json(parser: ArgumentParser) -> None:
    """Add the flag that prints the result as JSON."""
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_sides(parser: ArgumentParser) -> None:
    """Add the flags that give the two sides of a topic."""
    parser.add_argument(
        "--for", dest="for_", metavar="TEXT", help="the statement that an opinion of 1 agrees with"
    )
    parser.add_argument(
        "--against", metavar="TEXT", help="the statement that an opinion of 0 agrees with"
    )


def changes(options: Namespace) -> dict[str, Any]:
    """Return the study keys that the flags set, with their values."""
    from swaylab.spec.keys import parse_assignment

    caps = {"limits.budget": options.budget, "limits.max_calls": options.max_calls}
    caps["limits.batch"] = options.batch or None
    caps["limits.flex"] = options.flex or None
    return dict(map(parse_assignment, options.set)) | {
        k: v for k, v in caps.items() if v is not None
    }


def study(options: Namespace) -> swaylab.Study:
    """Return the study that the command names, with the changes that its flags make."""
    return swaylab.Study(options.study, changes(options), small=options.small)


def show(options: Namespace, summary: swaylab.Summary, in_full: bool = False) -> None:
    """Print a summary as text, or as JSON if --json was given."""
    if options.json:
        print(json.dumps(summary, indent=1), flush=True)
    else:
        print(summary.in_full() if in_full else summary, flush=True)


def publish(
    options: Namespace, results: swaylab.Results, run: int | None = None, in_full: bool = False
) -> None:
    """Print the findings of a results folder, and write its page.

    Args:
        options: The command's parsed arguments.
        results: The results folder.
        run: The run that the page shows in detail, or None for the default.
        in_full: Whether to print every finding with its table.
    """
    found = results.findings()
    found["page"] = str(results._path / "report.html")
    show_then_draw(options, found, lambda: results.report(run=run, findings=found), in_full)


def show_then_draw(
    options: Namespace, found: swaylab.Summary, draw: Callable[[], Path], in_full: bool = False
) -> None:
    """Print findings at once, then write their page and figures, and say where the page is.

    Args:
        options: The command's parsed arguments.
        found: The findings.
        draw: Writes the page, and returns its path.
        in_full: Whether to print every finding with its table.
    """
    noted = len(found.found.notes)
    try:
        show(options, found, in_full)
    finally:  # the page is written even if nobody reads the output, as under `| head`
        page = draw()
    # With --json the last lines go to standard error, so that the JSON stays valid.
    for line in [*found.found.notes[noted:], f"Open {page}"]:
        print(f"\n{printable(line)}", file=sys.stderr if options.json else sys.stdout)
