"""Compare five opinion models on held-out runs."""

from argparse import ArgumentParser, Namespace

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    common.add_json(parser)


def main(options: Namespace) -> None:
    from swaylab.store.journal import Journal
    from swaylab.workflows.fit import compare

    with Journal(options.folder) as journal:
        common.show(options, *compare(journal))
