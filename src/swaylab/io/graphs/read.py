"""Read a network file of any known kind, told by its contents and not by its name."""

import re
from pathlib import Path

from swaylab.errors import InputError
from swaylab.io.cells import identifier, listed
from swaylab.io.graphs import bulk, formats
from swaylab.io.graphs.formats import read_dl, read_pajek
from swaylab.io.graphs.records import Collector, Reading, Records
from swaylab.io.graphs.tabular import named_ends, read_delimited, read_rows
from swaylab.io.nested import documents, flat
from swaylab.io.read import read_table
from swaylab.io.rows import sheets
from swaylab.io.table import Table
from swaylab.io.text import decode, read_bytes, unpasted


def _read_json(text: str, collector: Collector) -> Records:
    """Return the network in node-link JSON, or in a JSON table of edges."""
    data = documents(text, collector.name)[0][1]
    if isinstance(data, dict) and "nodes" in data:
        return formats.read_node_link(data, collector)
    table = flat(text, collector.name)
    titles = list(map(table.title, table.columns))
    if not named_ends(titles, collector):
        raise collector.error(
            "of JSON, only node-link data and records with a source and a target are read. This "
            f"has: {listed(titles)}."
        )
    body = enumerate(map(list, zip(*table.columns.values(), strict=True)), 1)
    return read_rows([(-1, titles), *body], collector)


# Each reader, after a pattern by which the start of a file shows its format.
_READERS = (
    (r"\A\s*<", formats.read_xml),
    (r"\A\s*[{\[]\s*[\"{\[]", _read_json),
    (r"(?i)\A\s*%+\s*MatrixMarket", formats.read_matrix_market),
    (r"(?i)\A\s*dl[\s,]+(n[rcm]?|format|title)\b", read_dl),
    (r"(?im)^[ \t]*\*vertices\b", read_pajek),
    (r"(?m)^[ \t]*graph\s*\[", formats.read_gml),
)
# These formats are refused by name, since they would be misread as tables of edges.
_UNREADABLE = {
    "Graphviz DOT": r"(?im)^\s*(strict\s+)?(di)?graph\b[^\[,;\t\n]*\{",
    "GUESS GDF": r"(?i)\A\s*nodedef>",
    "Netdraw VNA": r"(?im)^\*(node|tie) data",
    "LEDA": r"(?m)^LEDA\.GRAPH",
    "DIMACS": r"(?m)^p (edge|col|max|min|sp) \d+ \d+$",
}
_UNREADABLE_ENDINGS = {".lgl": "LGL", ".tgf": "Trivial Graph Format"}


def read_records(path: Path, reading: Reading | None = None, nodes: Path | None = None) -> Records:
    """Return the nodes and edges of a network file.

    Args:
        path: The file.
        reading: What the user says about the file.
        nodes: A table with an `id` for each node, such as Gephi's. It adds attributes, and the
            nodes that have no edge.
    """
    reading = reading or Reading()
    if ".adjlist" in path.suffixes and not reading.format:
        reading = reading._replace(format="adjacency")
    records = _read(path, reading)
    tied = records.sources != records.targets
    if not (tied if records.weights is None else tied & (records.weights > 0)).any():
        raise InputError(" ".join([f"{path} gives no edge between two nodes.", *records.notes]))
    if nodes is not None:
        aliases = dict.fromkeys(("index", "node", "node_id"), "id")
        _add_nodes(records, read_table(nodes, ["id"], aliases, encoding=reading.encoding))
    return records


def _add_nodes(records: Records, table: Table) -> None:
    """Give the records the nodes of a table, with their labels and attributes."""
    ids = list(map(identifier, table.words("id", required=True)))
    cells = {table.title(name): table.answers(name) for name in table.columns if name != "id"}
    described = dict(zip(records.ids, records.attributes or (), strict=False))
    for row, node in enumerate(ids):
        described[node] = described.get(node, {}) | {k: v[row] for k, v in cells.items()}
    labels = dict(
        zip(ids, table.words("label" if "label" in table.columns else "name"), strict=True)
    )
    records.ids = list(dict.fromkeys([*records.ids, *ids]))
    records.labels = [identifier(labels.get(node, "")) or node for node in records.ids]
    records.attributes = [described.get(node, {}) for node in records.ids]
    records.notes += table.notes


def _read(path: Path, reading: Reading) -> Records:
    data = read_bytes(path)
    collector = Collector(path, reading)
    book = sheets(data, path)
    if book:
        sheet = max(
            book, key=lambda each: any(named_ends(cells, collector) for _, cells in each.rows[:50])
        )
        others = [each.name for each in book if each is not sheet]
        if others:
            collector.notes.append(f"The sheet {sheet.name} was read, and not: {listed(others)}.")
        return read_rows(sheet.rows, collector)
    large = len(data) > bulk.FROM

    def decoded() -> str:
        return unpasted(decode(data, path, reading.encoding, collector.notes))

    # The first lines tell a file's kind, so a large edge list need never be decoded whole.
    text = data[:40_000].decode("ascii", "ignore").replace("\0", "") if large else decoded()
    reader = next((reader for sign, reader in _READERS if re.search(sign, text[:20_000])), None)
    if reader is None:
        _refuse_unreadable(path, text[:20_000])
    elif reader is not _read_json and reading.columns.keys() & {"source", "target"}:
        raise InputError(
            f"network.columns: source and target are for a table, which {path} is not."
        )
    if large and not reader and (records := bulk.read_bulk(data, Collector(path, reading))):
        return records
    return (reader or read_delimited)(decoded() if large else text, collector)


def _refuse_unreadable(path: Path, text: str) -> None:
    kinds = [kind for kind, sign in _UNREADABLE.items() if re.search(sign, text)]
    kinds += [kind for ending, kind in _UNREADABLE_ENDINGS.items() if ending in path.suffixes]
    if kinds:
        raise InputError(f"{path} is {kinds[0]}, which is not read. Save it as GraphML.")
