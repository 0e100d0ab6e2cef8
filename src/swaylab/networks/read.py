"""Read a network file of any known kind, told by its contents and not by its name."""

import re
from pathlib import Path

from swaylab.files.table import identifier, read_table
from swaylab.files.text import read_text
from swaylab.networks import formats
from swaylab.networks.delimited import read_delimited
from swaylab.networks.records import Records

_SIGNS = (
    (r"\A\s*<", formats.read_xml),
    (r"(?i)\A\s*%+\s*MatrixMarket", formats.read_matrix_market),
    (r"(?im)^[ \t]*\*vertices\b", formats.read_pajek),
    (r"(?m)^[ \t]*graph\s*\[", formats.read_gml),
)


def read_records(path: Path, form: str | None = None, nodes: Path | None = None) -> Records:
    """`nodes` is a table such as Gephi's, which adds labels and the nodes that have no edge."""
    text = read_text(path)
    reader = next((reader for sign, reader in _SIGNS if re.search(sign, text[:20_000])), None)
    records = reader(text, path) if reader else read_delimited(text, path, form)
    if nodes is not None:
        table = read_table(nodes, ["id"])
        ids = map(identifier, table.words("id", required=True))
        labels = dict(zip(ids, table.words("label"), strict=True))
        records.ids = list(dict.fromkeys([*records.ids, *labels]))
        records.labels = [identifier(labels.get(node, "")) or node for node in records.ids]
    return records
