"""The commands, each with its arguments. A command's docstring is its help."""

from __future__ import annotations

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import swaylab
from swaylab.cli import flags
from swaylab.cli.flags import FOLDER, JSON, Flag, call, one_of, path, repeated, switch, value
from swaylab.errors import InputError
from swaylab.wording import printable

Command = Callable[[Namespace], None]
COMMANDS: dict[str, tuple[Flag, Command]] = {}  # in the order in which the help lists them
_MOST_RUNS = 100  # `new` shows a study with more runs than this in its small version
# The exported tables that hold opinions from 0 to 1, whatever scale the user's data has.
_ON_THE_UNIT_SCALE = ("opinions", "agents", "utterances", "events", "measures")


def _command(*arguments: Flag) -> Callable[[Command], Command]:
    """Return a decorator that makes a function `_NAME` the command NAME, with these arguments."""

    def register(do: Command) -> Command:
        COMMANDS[do.__name__.removeprefix("_")] = (flags.together(*arguments, flags.PLUGIN), do)
        return do

    return register


def _show(options: Namespace, summary: swaylab.Summary) -> None:
    """Print a summary: as JSON with --json, in full with --all, and otherwise as usual."""
    if options.json:
        print(json.dumps(summary, indent=1), flush=True)
    else:
        print(summary.in_full() if vars(options).get("all") else summary, flush=True)


def _show_then_draw(options: Namespace, found: swaylab.Summary, draw: Callable[[], Path]) -> None:
    """Print findings at once, and then call `draw`, which writes their page and figures."""
    noted = len(found.found.notes)
    try:
        _show(options, found)
    finally:  # the page is written even if nobody reads the output, as under `| head`
        page = draw()
    # With --json the last lines go to standard error, so that the JSON stays valid.
    for line in [*found.found.notes[noted:], f"Open {page}"]:
        print(f"\n{printable(line)}", file=sys.stderr if options.json else sys.stdout)


def _publish(options: Namespace, results: swaylab.Results, run: int | None = None) -> None:
    """Print the findings of a results folder, and write its page with `run` in detail."""
    found = results.findings()
    found["page"] = str(results._path / "report.html")
    _show_then_draw(options, found, lambda: results.report(run=run, findings=found))


@_command(
    value("name", "NAME", "the study is written to NAME.toml"),
    value("--for", "TEXT", "one side of the topic, as a statement", dest="for_", required=True),
    value("--against", "TEXT", "the opposite statement", required=True),
    value(
        "--like",
        "STUDY",
        "the bundled study to copy (default: town-hall; `swaylab init` lists them all)",
    ),
    JSON,
)
def _new(options: Namespace) -> None:
    """Write a study file on your own topic, and show a dry run of the study or its plan."""
    from swaylab.workflows.new import needs_models

    target = call(swaylab.new, options)
    study = swaylab.Study(target)
    described = study._description
    has_small = bool(described.design.small)
    shrunk = has_small and len(described.run_specs) > _MOST_RUNS
    study = study.small() if shrunk else study
    version = " of the study's small version" if shrunk else ""
    file = shlex.quote(str(target))
    if needs_models(described):
        _show(options, study.plan())
        said = f"That was the plan{version}. Only a language model can answer its question."
        steps = {"Edit the file, and see its plan again": f"plan {file}"}
        steps |= {"Try the small version first": f"run {file} --small"} if has_small else {}
        steps["Run it with a language model"] = f"run {file}"
    else:
        _publish(options, swaylab.run(study.set({"channel": {"kind": "exact"}})))
        said = f"That was a dry run{version}, which used no language model."
        again = f"run {file} --set channel.kind=exact --out second-try"
        steps = {"Edit the file, and do another dry run": again}
        if described.settings[0].channel.simulated:
            steps["Plan it with a language model"] = f"plan {file} --set channel.kind=language"
        else:
            steps["See what a real run would take"] = f"plan {file}"
            steps["Run it with a language model"] = f"run {file}"
    if not options.json:
        print(f"\nWrote {file}. {said} Next:")
        print("\n".join(f"  {step + ':':39}swaylab {command}" for step, command in steps.items()))


@_command(
    value("name", "NAME", "the study to copy into this folder", nargs="?"),
    switch("--all", "also list the studies that replicate two papers"),
    JSON,
)
def _init(options: Namespace) -> None:
    """List the bundled studies, or copy one into this folder to edit."""
    from swaylab.spec.file import BY_PAPER, BY_QUESTION

    if options.name is None:
        found = swaylab.bundled_studies()
        lines = []
        for heading, names in (BY_QUESTION | BY_PAPER if options.all else BY_QUESTION).items():
            lines += [heading, *(f"  {name:22}{found[name]}" for name in names), ""]
        lines += [
            'Use a design on your own topic: swaylab new NAME --for "…" --against "…" --like STUDY',
            "Copy a study as it is:          swaylab init STUDY",
        ]
        lines += [] if options.all else ["List the replications too:      swaylab init --all"]
    else:
        target = swaylab.init(options.name)
        found = {"file": str(target)}
        lines = [f"Wrote {target}. Edit it, and then see what it would cost: swaylab plan {target}"]
    print(json.dumps(found) if options.json else "\n".join(lines))


@_command(
    flags.STUDY,
    value(
        "--agreement",
        "SD",
        "find after how many rounds the standard deviation of opinions falls to SD",
        type=float,
    ),
    path("--fit", "DIR", "forecast the final opinions from the pilot study in this results folder"),
    value(
        "--effect",
        "E",
        "power analysis: find how many seeds would detect this difference in the outcome",
        type=float,
    ),
    value("--power", "P", "the statistical power for --effect (default: 0.8)", type=float),
    path(
        "--pilot",
        "DIR",
        "for --effect: estimate the variance from these results, and not from a dry run",
    ),
    value(
        "--precision",
        "HALF",
        "for a survey: find how many real people give a mean's 95%% interval this half-width",
        type=float,
    ),
    JSON,
)
def _plan(options: Namespace) -> None:
    """Estimate a study's calls, cost and time, without calling any model."""
    _show(options, call(flags.study(options).plan, options))


@_command(
    flags.STUDY,
    path("--out", "DIR", "the results folder (default: results/NAME)"),
    value("--scheduler", "ADDRESS", "do the work on this Dask cluster"),
    path(
        "--forecast",
        "PILOT",
        "call no model: predict what LLM agents would do from a pilot study's results folder",
    ),
    JSON,
)
def _run(options: Namespace) -> None:
    """Run, resume or extend a study, print the findings, and write a report."""
    _publish(options, call(swaylab.run, options, study=flags.study(options)))


_WHICH_MODEL = "the model that {} messages (default: the study's); repeat to compare several"


@_command(
    flags.STUDY,
    path("--out", "DIR", "the results folder (default: results/NAME-audit)"),
    repeated("--generator", "MODEL", _WHICH_MODEL.format("writes")),
    repeated("--appraiser", "MODEL", _WHICH_MODEL.format("scores")),
    JSON,
)
def _audit(options: Namespace) -> None:
    """Measure how much models distort an opinion when they write it down and read it back."""
    _publish(options, call(flags.study(options).audit, options))


@_command(
    FOLDER,
    value("--run", "RUN", "the run that the report shows in detail", type=int),
    switch("--all", "print every finding, with its table"),
    JSON,
)
def _report(options: Namespace) -> None:
    """Print the findings and write the report again. The study need not be finished."""
    _publish(options, swaylab.load(options.folder), options.run)


@_command(
    FOLDER,
    path("other", "DIR2", "a second results folder, to compare with DIR", nargs="?"),
    repeated(
        "--baseline",
        "KEY=VALUE",
        "the value that the others are compared with (default: the first); may be repeated",
    ),
    flags.BY,
    JSON,
)
def _compare(options: Namespace) -> None:
    """Test the differences between a study's conditions, or between two results folders."""
    from swaylab.spec.keys import parse_assignment

    if not all("=" in each for each in options.baseline):
        raise InputError("--baseline: write KEY=VALUE, such as --baseline belief.gamma=0.7.")
    baseline = dict(map(parse_assignment, options.baseline))
    found = call(swaylab.load(options.folder).compare, options, baseline=baseline)
    _show_then_draw(options, found, lambda: found.report(options.folder / "comparison"))


@_command(
    FOLDER,
    value(
        "table",
        "TABLE",
        "the table's name, such as opinions, utterances, edges, measures or contrasts",
    ),
    path("--to", "FILE", "a .csv, .jsonl or .parquet file (default: CSV on standard output)"),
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


@_command(
    FOLDER,
    value("--agent", "ID", "the agent to explain", required=True),
    value("--run", "RUN", "the run to look at (default: the first)", type=int),
    JSON,
)
def _explain(options: Namespace) -> None:
    """Explain how one agent came to hold its opinion."""
    _show(options, call(swaylab.load(options.folder).explain, options))


@_command(
    FOLDER,
    value("--argument", "NAME", "follow this argument of the study through one run"),
    path(
        "--arguments", "FILE", "look for the arguments in this table, which needs a `text` column"
    ),
    value(
        "--run",
        "RUN",
        "the run to look at (default: every run, or the first with --argument)",
        type=int,
    ),
    flags.CHANGES,
    JSON,
)
def _trace(options: Namespace) -> None:
    """Find the ideas that recur in the messages, or follow an argument, and show who spread it."""
    results = swaylab.load(options.folder)
    _show(options, call(results.trace, options, changes=flags.changes(options)))


@_command(
    FOLDER,
    value("--round", "N", "the first round under the new settings", type=int, required=True),
    path("--out", "DIR2", "the new results folder", required=True),
    value("--run", "RUN", "fork only this run", type=int),
    flags.CHANGES,
    JSON,
)
def _fork(options: Namespace) -> None:
    """Ask what would have happened: replay a study from some round on, with other settings."""
    original = swaylab.load(options.folder)
    _publish(options, call(original.fork, options, changes=flags.changes(options)))


@_command(
    FOLDER,
    flags.BY,
    path("--save", "STUDY", "write a study whose agents act as fitted"),
    value(
        "--mind", None, "the saved agents' type (default: measured)", choices=("measured", "belief")
    ),
    JSON,
)
def _fit(options: Namespace) -> None:
    """Find the model of opinion change that best explains how agents changed their answers."""
    _show(options, call(swaylab.load(options.folder).fit, options))


@_command(
    path(
        "file",
        "FILE",
        "a table with a text column, or `graded` for the bundled, model-labelled set",
    ),
    flags.SIDES,
    flags.FIELDS,
    path(
        "--arguments",
        "FILE",
        "a table with name, text and side: also say which of these each text makes",
    ),
    value("--model", "M", "the appraiser (default: the embedded one)"),
    path("--save", "FILE", "save the calibration, with its reliability chart beside it"),
    path("--chart", "FILE", "save the reliability chart as .svg, .pdf or .png"),
    flags.CHANGES,
    JSON,
)
def _appraise(options: Namespace) -> None:
    """Score a table of texts; with labels, fit and judge a calibration."""
    from swaylab.io.write import write_csv
    from swaylab.runner.progress import say
    from swaylab.texts import chart_path

    table, summary, tau = call(
        swaylab.appraise, options, fields=flags.fields(options), changes=flags.changes(options)
    )
    if options.json:
        summary["rows"] = table.to_dicts()
        _show(options, summary)
    else:
        write_csv([table], sys.stdout.buffer)
    for section in summary.found.sections:
        for line in section.sentences + section.warnings:
            say(line)
    chart = chart_path(options.save, options.chart)
    if chart and tau is None:
        raise InputError("No calibration could be fitted, so nothing was saved.")
    if options.save:
        say(f'Saved. In a study: calibration = "{options.save}" under [channel].')
    if chart:
        say(f"The reliability chart is in {chart}.")


@_command(
    path(
        "file",
        "FILE",
        "a log of AutoGen, LangGraph or another framework, a table, a folder of either, or "
        "a results folder",
    ),
    path("--out", "DIR", "the new results folder (default: results/NAME)"),
    value("--truth", "ANSWER", "the right answer, if a framework's log holds one task"),
    one_of(
        value(
            "--answers", "WORDS", "the answers of a scale in words, from against to for", nargs="+"
        ),
        value(
            "--scale",
            ("LOW", "HIGH"),
            "the ends of the table's scale, or HIGH LOW to reverse it (default: 0 1)",
            type=float,
            nargs=2,
        ),
        switch("--estimates", "opinions are numbers in their own units"),
        value("--options", "NAME", "opinions name one of these", nargs="+"),
    ),
    value("--signals", "COLUMN", "the mean that each agent was shown after each round", nargs="+"),
    repeated(
        "--where",
        "COLUMN=VALUE",
        "only these rows; also COLUMN!=VALUE, or a path as for --field; may be repeated",
    ),
    value(
        "--missing",
        "CODE",
        "codes or labels that stand for no opinion; or each as COLUMN=CODE",
        nargs="+",
        action="extend",
    ),
    value(
        "--rounds",
        "COLUMN",
        "a wide panel's columns, one a round; repeat it, or use *, for several items. "
        "With --field round=COLUMN, that column's values in order",
        nargs="+",
        action="append",
    ),
    value(
        "--keep",
        "COLUMN",
        "further columns to store, for --by and the page",
        nargs="+",
        action="extend",
    ),
    flags.FIELDS,
    path("--network", "FILE", "who hears whom (default: everyone in a run hears everyone)"),
    value(
        "--orientation",
        None,
        "of the network; a matrix's rows are sources",
        choices=("target-hears-source", "source-hears-target", "both"),
    ),
    value(
        "--self-weight", "W", "the weight that the prompts gave agents' own opinions", type=float
    ),
    flags.SIDES,
    one_of(
        value("--judge", "M", "score the text afresh, from -3 to 3"),
        value("--appraiser", "M", "score the text afresh, as a probability"),
    ),
    flags.CHANGES,
    JSON,
)
def _import(options: Namespace) -> None:
    """Make results from an agent framework's log or a table, or score stored results again."""
    results = call(
        swaylab.import_results,
        options,
        missing=flags.missing(options),
        fields=flags.fields(options),
        changes=flags.changes(options),
    )
    _publish(options, results)
