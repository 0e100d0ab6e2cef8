"""The command line. Each command is one thin file, which imports what it needs when it runs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import swaylab
from swaylab.errors import StudyStopped, SwaylabError
from swaylab.llm.local.processor import spin_briefly
from swaylab.wording import on_command_line, printable

COMMANDS = (
    "new",
    "init",
    "plan",
    "run",
    "report",
    "compare",
    "export",
    "explain",
    "trace",
    "appraise",
    "audit",
    "import",
    "fit",
    "fork",
)


class _Parser(argparse.ArgumentParser):
    """Reports a wrong argument in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}. See {self.prog} --help.\n")


class _Version(argparse.Action):
    """Looks the version up only when it is asked for, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"swaylab {import_module('importlib.metadata').version('swaylab')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    parser = _Parser(
        prog="swaylab",
        description="Simulate how opinions spread among language-model agents on a network.",
        epilog="Start with: swaylab new NAME --for TEXT --against TEXT",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"swaylab.cli.{name.replace('import', 'import_')}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(
            name, help=summary, description=module.__doc__, allow_abbrev=False
        )
        module.configure(command)
        command.add_argument(
            "--plugin",
            action="append",
            default=[],
            metavar="FILE.py",
            help="run this file first, for the kinds that it registers; may be repeated",
        )
        command.set_defaults(main=module.main)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 bad input or storage, 3 stopped and resumable, 130 interrupted."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    spin_briefly()
    parser = build_parser()
    options = parser.parse_args(arguments)
    if "main" not in options:
        parser.print_help()
        return 0
    try:
        with on_command_line():
            for file in options.plugin:
                swaylab.load_plugin(file)
            options.main(options)
        sys.stdout.flush()
    except SwaylabError as error:
        print(f"swaylab: {printable(str(error))}", file=sys.stderr)
        return 3 if isinstance(error, StudyStopped) else 2
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, MemoryError) as error:
        print(f"swaylab: {printable(str(error)) or 'Out of memory.'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        with suppress(OSError):  # the terminal may have hung up
            print("swaylab: Interrupted. The same command resumes.", file=sys.stderr, flush=True)
        os._exit(130)  # all is committed; abandoned calls must not hold the process
    return 0
