"""Say why an agent holds its opinion."""

from argparse import ArgumentParser, Namespace

from swaylab.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_folder(parser)
    parser.add_argument("--agent", required=True, metavar="ID")
    parser.add_argument("--run", type=int, metavar="RUN", help="default: the first")
    common.add_json(parser)


def main(options: Namespace) -> None:
    from swaylab.store.journal import Journal
    from swaylab.workflows.explain import explain

    with Journal(options.folder) as journal:
        common.show(options, explain(journal, options.agent, options.run))
