"""The command line.

Each command is a thin call of the Python interface. Nothing heavy is imported until a command
runs, so that `swaylab --help` starts at once.
"""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import util
from typing import NoReturn

import swaylab
from swaylab.cli.commands import COMMANDS
from swaylab.errors import StudyStopped, SwaylabError
from swaylab.llm.local.processor import spin_briefly
from swaylab.wording import on_command_line, printable


class _Parser(argparse.ArgumentParser):
    """This parser reports a wrong argument in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}. See {self.prog} --help.\n")


class _Version(argparse.Action):
    """This action looks up the version only when it is asked for, since the lookup is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"swaylab {swaylab.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line, with a subparser for each command."""
    parser = _Parser(
        prog="swaylab",
        description="Simulate how opinions spread among language-model agents on a network.",
        epilog="Start with: swaylab new NAME --for TEXT --against TEXT",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (add_arguments, do) in COMMANDS.items():
        summary = do.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(command)
        command.set_defaults(main=do)
    return parser


def _collect_garbage_late() -> None:
    """Put off the first search for garbage, since nearly all that imports create lasts for good."""

    def collect_as_usual(*_: object) -> None:
        gc.callbacks.remove(collect_as_usual)
        gc.set_threshold(20_000)

    gc.set_threshold(300_000)  # new objects; a small study makes fewer
    gc.callbacks.append(collect_as_usual)
    atexit.register(gc.freeze)


def _defer_numpy_tools() -> None:
    """Keep NumPy's Fortran and testing tools from loading until they are used.

    SciPy asks NumPy for every name, and these two would then take a twentieth of a short command.
    """
    import numpy

    for name in ("f2py", "testing"):
        if name not in vars(numpy) and (spec := util.find_spec(f"numpy.{name}")) and spec.loader:
            spec.loader = util.LazyLoader(spec.loader)
            sys.modules[spec.name] = vars(numpy)[name] = util.module_from_spec(spec)
            spec.loader.exec_module(vars(numpy)[name])


def main(arguments: Sequence[str] | None = None) -> int:
    """Do the command that the arguments name, and return the exit status.

    The status is 0 when done, 2 for bad input or storage, and 3 for a study that stopped and can be
    resumed. An interruption ends the process with 130.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    spin_briefly()
    _collect_garbage_late()
    parser = build_parser()
    options = parser.parse_args(arguments)
    if "main" not in options:
        parser.print_help()
        return 0
    try:
        _defer_numpy_tools()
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
        os._exit(130)  # everything is stored, so do not wait for calls still in flight
    return 0
