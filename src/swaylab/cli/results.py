"""The commands that read a results folder: report, compare, export, explain, trace, fork, fit."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import swaylab
from swaylab.cli import common

# The exported tables that hold opinions from 0 to 1, whatever scale the user's data has.
_ON_THE_UNIT_SCALE = ("opinions", "agents", "utterances", "events", "measures")


def _add_report_arguments(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument(
        "--run", type=int, metavar="RUN", help="the run that the report shows in detail"
    )
    parser.add_argument("--all", action="store_true", help="print every finding, with its table")
    common.add_json(parser)


def _report(options: Namespace) -> None:
    """Print the findings and write the report again. The study need not be finished."""
    common.publish(options, swaylab.load(options.folder), options.run, options.all)


def _add_compare_arguments(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument(
        "other",
        type=Path,
        nargs="?",
        metavar="DIR2",
        help="a second results folder, to compare with DIR",
    )
    parser.add_argument(
        "--baseline",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="the value that the others are compared with (default: the first); may be repeated",
    )
    common.add_by(parser)
    common.add_json(parser)


def _compare(options: Namespace) -> None:
    """Test the differences between a study's conditions, or between two results folders."""
    from swaylab.spec.keys import parse_assignment

    if not all("=" in each for each in options.baseline):
        raise swaylab.InputError(
            "--baseline: write KEY=VALUE, such as --baseline belief.gamma=0.7."
        )
    baseline = dict(map(parse_assignment, options.baseline))
    found = swaylab.load(options.folder).compare(options.other, baseline=baseline, by=options.by)
    common.show_then_draw(options, found, lambda: found.report(options.folder / "comparison"))


def _add_export_arguments(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument(
        "table",
        metavar="TABLE",
        help="the table's name, such as opinions, utterances, edges, measures or contrasts",
    )
    parser.add_argument(
        "--to",
        type=Path,
        metavar="FILE",
        help="a .csv, .jsonl or .parquet file (default: CSV on standard output)",
    )


def _export(options: Namespace) -> None:
    """Write a table as CSV, JSON Lines or Parquet."""
    from swaylab.analysis.units import own_scale
    from swaylab.runner.progress import say
    from swaylab.runner.store.journal import Journal

    swaylab.load(options.folder).export(options.table, options.to or sys.stdout.buffer)
    with Journal(options.folder) as journal:
        scale = own_scale(journal)
    if scale != (0, 1) and options.table in _ON_THE_UNIT_SCALE:
        say(f"Opinions in this table run from 0 to 1, and not on the data's scale ({scale.words}).")


def _add_explain_arguments(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument("--agent", required=True, metavar="ID", help="the agent to explain")
    parser.add_argument(
        "--run", type=int, metavar="RUN", help="the run to look at (default: the first)"
    )
    common.add_json(parser)


def _explain(options: Namespace) -> None:
    """Explain how one agent came to hold its opinion."""
    common.show(options, swaylab.load(options.folder).explain(options.agent, run=options.run))


def _add_trace_arguments(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument(
        "--argument", metavar="NAME", help="follow this argument of the study through one run"
    )
    parser.add_argument(
        "--arguments",
        type=Path,
        metavar="FILE",
        help="look for the arguments in this table, which needs a `text` column",
    )
    parser.add_argument(
        "--run",
        type=int,
        metavar="RUN",
        help="the run to look at (default: every run, or the first with --argument)",
    )
    common.add_changes(parser)
    common.add_json(parser)


def _trace(options: Namespace) -> None:
    """Find the ideas that recur in the messages, or follow an argument, and show who spread it."""
    found = swaylab.load(options.folder).trace(
        options.argument,
        run=options.run,
        arguments=options.arguments,
        changes=common.changes(options),
    )
    common.show(options, found)


def _add_fork_arguments(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument(
        "--round",
        type=int,
        required=True,
        metavar="N",
        help="the first round under the new settings",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR2", help="the new results folder"
    )
    parser.add_argument("--run", type=int, metavar="RUN", help="fork only this run")
    common.add_changes(parser)
    common.add_json(parser)


def _fork(options: Namespace) -> None:
    """Ask what would have happened: replay a study from some round on, with other settings."""
    original = swaylab.load(options.folder)
    results = original.fork(options.round, options.out, common.changes(options), run=options.run)
    common.publish(options, results)


def _add_fit_arguments(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    common.add_by(parser)
    parser.add_argument(
        "--save", type=Path, metavar="STUDY", help="write a study whose agents act as fitted"
    )
    parser.add_argument(
        "--mind", choices=("measured", "belief"), help="the saved agents' type (default: measured)"
    )
    common.add_json(parser)


def _fit(options: Namespace) -> None:
    """Find the model of opinion change that best explains how agents changed their answers."""
    results = swaylab.load(options.folder)
    common.show(options, results.fit(by=options.by, save=options.save, mind=options.mind))


COMMANDS = {
    "report": (_add_report_arguments, _report),
    "compare": (_add_compare_arguments, _compare),
    "export": (_add_export_arguments, _export),
    "explain": (_add_explain_arguments, _explain),
    "trace": (_add_trace_arguments, _trace),
    "fork": (_add_fork_arguments, _fork),
    "fit": (_add_fit_arguments, _fit),
}
