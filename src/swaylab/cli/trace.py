"""Follow an argument: who knew it, who said it, and who learned it from whom."""

from argparse import ArgumentParser, Namespace

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument("--argument", required=True, metavar="NAME")
    parser.add_argument("--run", type=int, metavar="RUN", help="default: the first")
    common.add_json(parser)


def main(options: Namespace) -> None:
    from swaylab.store.journal import Journal
    from swaylab.workflows.trace import trace

    with Journal(options.folder) as journal:
        common.show(options, trace(journal, options.argument, options.run))
