"""Make results from another tool's transcripts, or score stored results again."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common
from swaylab.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a table, a folder of JSON files, or a results folder",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--scale",
        type=float,
        nargs=2,
        default=(0.0, 1.0),
        metavar=("LOW", "HIGH"),
        help="the ends of the table's scale (default: 0 1)",
    )
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="where a field is: a column, or a path such as messages[].score",
    )
    parser.add_argument(
        "--network",
        type=Path,
        metavar="FILE",
        help="who hears whom (default: everyone in a run hears everyone)",
    )
    parser.add_argument(
        "--orientation",
        choices=("target-hears-source", "source-hears-target", "both"),
        help="of the network; a matrix's rows are sources",
    )
    parser.add_argument(
        "--self-weight",
        type=float,
        metavar="W",
        help="the weight that the prompts gave agents' own opinions",
    )
    common.add_sides(parser)
    scorer = parser.add_mutually_exclusive_group()
    scorer.add_argument("--judge", metavar="M", help="score the text afresh, from -3 to 3")
    scorer.add_argument("--appraiser", metavar="M", help="score the text afresh, as a probability")
    common.add_changes(parser)
    common.add_json(parser)


def main(options: Namespace) -> None:
    from swaylab.workflows.importing import Options, Scorer, import_results

    if not all("=" in field for field in options.field):
        raise InputError("--field: write NAME=PATH, such as --field opinion=score.")
    scorers = [
        Scorer(role, model) for role in ("judge", "appraiser") if (model := getattr(options, role))
    ]
    chosen = Options(
        scale=(options.scale[0], options.scale[1]),
        fields=dict(field.split("=", 1) for field in options.field),
        network=options.network,
        orientation=options.orientation,
        self_weight=options.self_weight,
        sides=common.sides(options),
        scorer=scorers[0] if scorers else None,
        changes=common.changes(options),
    )
    import_results(options.file, options.out, chosen)
    common.publish(options, options.out)
