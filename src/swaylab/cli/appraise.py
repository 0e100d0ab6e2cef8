"""Score a table of texts; with labels, fit and judge a calibration."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common
from swaylab.errors import InputError


def configure(parser: ArgumentParser) -> None:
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
    import sys

    from swaylab.analysis.section import Findings
    from swaylab.execution.progress import say
    from swaylab.files.write import write_csv
    from swaylab.report import figures
    from swaylab.speech.calibration import save
    from swaylab.workflows.appraise import appraise_file

    chart = options.chart or (options.save and Path(f"{options.save.with_suffix('')}.svg"))
    if chart:
        figures.check_ending(chart)
    changes = common.changes(options) | (
        {"channel.appraiser": options.model} if options.model else {}
    )
    table, section, calibration = appraise_file(
        options.file,
        common.sides(options),
        changes,
        bool(chart),
        options.arguments,
        common.fields(options),
    )
    if options.json:
        found = Findings(section.title, [], [section])
        common.show(options, found, found.to_dict() | {"rows": table.to_dicts()})
    else:
        write_csv([table], sys.stdout.buffer)
    for line in section.sentences + section.warnings:
        say(line)
    if chart and calibration is None:
        raise InputError("No calibration could be fitted, so nothing was saved.")
    if calibration and options.save:
        save(calibration, options.save)
        say(f'Saved. In a study: calibration = "{options.save}" under [channel].')
    if chart:
        figures.save(figures.draw("reliability", section.data["reliability"]), chart)
        say(f"The reliability chart is in {chart}.")
