"""Compare opinion models on held-out runs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    common.add_by(parser)
    parser.add_argument(
        "--save", type=Path, metavar="STUDY", help="write a study that replays them as fitted"
    )
    common.add_json(parser)


def main(options: Namespace) -> None:
    from swaylab.store.journal import Journal
    from swaylab.workflows.fit import Fits
    from swaylab.workflows.replica import save

    with Journal(options.folder) as journal:
        fits = Fits(journal, options.by)
        found, data = fits.described()
        if options.save:
            found.sections.append(save(journal, fits.widest, options.save))
            data["saved"] = found.sections[-1].to_dict()
    common.show(options, found, data)
