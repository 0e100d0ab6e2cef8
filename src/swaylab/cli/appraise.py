"""Score a table of texts; with labels, fit and judge a calibration."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import swaylab
from swaylab.cli import common
from swaylab.errors import InputError


def configure(parser: ArgumentParser) -> None:
    """Add its arguments."""
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a table with a text column, or `graded` for the bundled, model-labelled set",
    )
    common.add_sides(parser)
    common.add_fields(parser)
    parser.add_argument(
        "--arguments",
        type=Path,
        metavar="FILE",
        help="a table with name, text and side: also say which of these each text makes",
    )
    parser.add_argument("--model", metavar="M", help="the appraiser (default: the embedded one)")
    parser.add_argument(
        "--save",
        type=Path,
        metavar="FILE",
        help="save the calibration, with its reliability chart beside it",
    )
    parser.add_argument(
        "--chart",
        type=Path,
        metavar="FILE",
        help="save the reliability chart as .svg, .pdf or .png",
    )
    common.add_changes(parser)
    common.add_json(parser)


def main(options: Namespace) -> None:
    """Do the command."""
    from swaylab.io.write import write_csv
    from swaylab.runner.progress import say
    from swaylab.texts import chart_path

    table, summary, tau = swaylab.appraise(
        options.file,
        for_=options.for_,
        against=options.against,
        fields=common.fields(options),
        arguments=options.arguments,
        model=options.model,
        save=options.save,
        chart=options.chart,
        encoding=options.encoding,
        changes=common.changes(options),
    )
    if options.json:
        summary["rows"] = table.to_dicts()
        common.show(options, summary)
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
