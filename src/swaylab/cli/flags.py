"""Declaring a command's arguments, and reading the arguments that several commands share."""

from __future__ import annotations

import inspect
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import swaylab
from swaylab.errors import InputError

Flag = Callable[[Any], object]  # adds one or more arguments to a parser
Result = TypeVar("Result")


def value(name: str, metavar: str | tuple[str, ...] | None, about: str, **more: Any) -> Flag:
    """Return an argument that takes a value.

    Args:
        name: The flag, such as "--out", or the name of a positional argument.
        metavar: What stands for the value in the help.
        about: The help.
        more: Further keywords of argparse's `add_argument`.
    """
    return lambda parser: parser.add_argument(name, metavar=metavar, help=about, **more)


def path(name: str, metavar: str, about: str, **more: Any) -> Flag:
    """Return an argument that names a file or a folder. The arguments are as for `value`."""
    return value(name, metavar, about, type=Path, **more)


def repeated(name: str, metavar: str, about: str) -> Flag:
    """Return a flag whose values are collected in a list. The arguments are as for `value`."""
    return value(name, metavar, about, action="append", default=[])


def switch(name: str, about: str) -> Flag:
    """Return a flag that takes no value."""
    return lambda parser: parser.add_argument(name, action="store_true", help=about)


def together(*flags: Flag) -> Flag:
    """Return several arguments as one."""
    return lambda parser: [add(parser) for add in flags]


def one_of(*flags: Flag) -> Flag:
    """Return flags of which the user may give at most one."""
    return lambda parser: together(*flags)(parser.add_mutually_exclusive_group())


CHANGES = together(
    repeated(
        "--set", "KEY=VALUE", "change one setting of the study, such as rounds=10; may be repeated"
    ),
    value("--budget", "USD", "never spend more than this many US dollars", type=float),
    value("--max-calls", "N", "never make more model calls than this", type=int),
    switch("--batch", "use the provider's batch API: half the price, but it can take hours"),
    switch("--flex", "use OpenAI's flex tier: half the price, with slower replies"),
)
STUDY = together(
    value("study", "STUDY", "a study file, or a bundled study's name"),
    switch("--small", "use the study's small version, which suits a laptop"),
    CHANGES,
)
FIELDS = together(
    repeated(
        "--field",
        "NAME=PATH",
        "where to find a field: a column's name, or a path such as messages[].text",
    ),
    value("--encoding", "NAME", "the file's text encoding (default: detected)"),
)
SIDES = together(
    value("--for", "TEXT", "the statement that an opinion of 1 agrees with", dest="for_"),
    value("--against", "TEXT", "the statement that an opinion of 0 agrees with"),
)
FOLDER = path("folder", "DIR", "a results folder")
BY = value("--by", "COLUMN", "give results for each value of this agent attribute")
JSON = switch("--json", "print the result as JSON")
PLUGIN = repeated(
    "--plugin",
    "FILE.py",
    "load a Python file with your own code, such as an agent type; may be repeated",
)


def call(function: Callable[..., Result], options: Namespace, **converted: Any) -> Result:
    """Call a function of the Python interface with the flags that are named like its arguments.

    Args:
        function: The function, whose own default holds for each flag that was not given.
        options: The command's parsed arguments.
        converted: The function's arguments that are not simply a flag's value.
    """
    wanted = inspect.signature(function).parameters
    given = {name: v for name, v in vars(options).items() if name in wanted and v is not None}
    return function(**given | converted)


def changes(options: Namespace) -> dict[str, Any]:
    """Return the study keys that the flags set, with their values."""
    from swaylab.spec.keys import parse_assignment

    caps = {"budget": options.budget, "max_calls": options.max_calls}
    caps |= {"batch": options.batch or None, "flex": options.flex or None}
    limits = {f"limits.{name}": cap for name, cap in caps.items() if cap is not None}
    return dict(map(parse_assignment, options.set)) | limits


def study(options: Namespace) -> swaylab.Study:
    """Return the study that the command names, with the changes that its flags make."""
    return swaylab.Study(options.study, changes(options), small=options.small)


def fields(options: Namespace) -> dict[str, str]:
    """Return the paths that --field gave, by name. If a name is given twice, the last holds."""
    from swaylab.runner.progress import warn

    if not all("=" in field for field in options.field):
        raise InputError("--field: write NAME=PATH, such as --field text=message.")
    given = [field.split("=", 1) for field in options.field]
    kept = dict(given)
    warn(f"--field {n}={old} is replaced by {n}={kept[n]}." for n, old in given if kept[n] != old)
    return kept


def missing(options: Namespace) -> list[str] | dict[str, list[str]]:
    """Return the codes of --missing as one list, or by column if they are COLUMN=CODE."""
    given: list[str] = options.missing or []
    if not any("=" in each for each in given):
        return given
    codes: dict[str, list[str]] = {}
    for each in given:
        column, _, code = each.rpartition("=")
        if not column:
            raise InputError(f"--missing {each}: give every code its column, or none.")
        codes.setdefault(column, []).append(code)
    return codes
