"""Compare opinion models on held-out runs."""

from argparse import ArgumentParser, Namespace

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    common.add_by(parser)
    common.add_json(parser)


def main(options: Namespace) -> None:
    from swaylab.store.journal import Journal
    from swaylab.workflows.fit import Fits

    with Journal(options.folder) as journal:
        common.show(options, *Fits(journal, options.by).described())
