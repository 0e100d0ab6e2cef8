"""GML, GraphML, GEXF, Pajek and Matrix Market."""

import io
import re
from dataclasses import dataclass
from xml.parsers import expat

import numpy as np

from swaylab.errors import InputError
from swaylab.files.table import number
from swaylab.files.text import NESTING_LIMIT, too_deep
from swaylab.networks.delimited import matrix_records
from swaylab.networks.records import NODE_LIMIT, Collector, Records, from_networkx


def read_gml(text: str, name: object) -> Records:
    import networkx as nx

    # NetworkX wants ASCII, and refuses repeated edges unless told to expect them.
    text = text.encode("ascii", "xmlcharrefreplace").decode()
    if not re.search(r"\bmultigraph\s+1", text):
        text = re.sub(r"\bmultigraph\s+0", "", text)
        text = re.sub(r"\bgraph(\s*)\[", r"graph\1[ multigraph 1 ", text, count=1)
    try:
        graph = nx.parse_gml(text, label=None)
    except RecursionError:
        raise too_deep(name) from None
    except (nx.NetworkXError, TypeError, AttributeError, ValueError, IndexError) as error:
        problem = re.sub(r"at \((\d+), \d+\)", r"at line \1", str(error))
        raise InputError(f"{name} is not valid GML: {problem[:200]}.") from error
    weighted = any(value is not None for *_, value in graph.edges(data="weight"))
    return from_networkx(graph, name, "weight" if weighted else "value")


@dataclass
class _Item:
    """A node or an edge whose children are still being read."""

    line: int
    fields: dict[str, str]


class _GraphXml:
    """GraphML and GEXF differ in little but where they keep a weight."""

    def __init__(self, name: object) -> None:
        self.collector = Collector(name)
        self.directed: bool | None = None
        self.parser = expat.ParserCreate("utf-8")
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._characters
        self.parser.EntityDeclHandler = self._entity
        self._keys: dict[str, str] = {}
        self._defaults: dict[str, str] = {}
        self._open: list[_Item] = []
        self._text: list[str] = []

    def _entity(self, *_: object) -> None:
        raise self.collector.error(self.parser.CurrentLineNumber, "XML entities are not allowed.")

    def _start(self, tag: str, fields: dict[str, str]) -> None:
        if len(self._open) > NESTING_LIMIT:
            raise too_deep(self.collector.name)
        self._open.append(_Item(self.parser.CurrentLineNumber, fields))
        self._text.clear()
        tag = tag.rpartition(":")[2]
        if tag == "graph" and self.directed is None:
            kind = fields.get("edgedefault") or fields.get("defaultedgetype")
            self.directed = None if kind is None else kind.lower() == "directed"
        elif tag in ("key", "attribute"):
            title = fields.get("attr.name") or fields.get("title") or fields.get("id", "")
            self._keys[fields.get("id", "")] = title.lower()
        elif tag == "hyperedge":
            raise self.collector.error(self._open[-1].line, "hyperedges cannot be read.")

    def _characters(self, text: str) -> None:
        self._text.append(text)

    def _end(self, tag: str) -> None:
        item, tag = self._open.pop(), tag.rpartition(":")[2]
        fields, text = item.fields, "".join(self._text).strip()
        if tag == "data" and self._keys.get(fields.get("key", "")) in ("weight", "label"):
            self._open[-1].fields[self._keys[fields["key"]]] = text
        elif tag == "default" and self._open:
            self._defaults[self._keys.get(self._open[-1].fields.get("id", ""), "")] = text
        elif tag == "node":
            if not fields.get("id", "").strip():
                raise self.collector.error(item.line, "a node has no id.")
            self.collector.node(fields["id"], fields.get("label", ""), item.line)
        elif tag == "edge":
            kind = (fields.get("directed") or fields.get("type", "")).lower()
            kinds = {"true": True, "directed": True, "false": False, "undirected": False}
            one_way = False if kind == "mutual" else kinds.get(kind, self.directed)
            weight = fields.get("weight", self._defaults.get("weight"))
            source, target = fields.get("source", ""), fields.get("target", "")
            self.collector.edge(source, target, weight, one_way, item.line)


def read_xml(text: str, name: object) -> Records:
    reader = _GraphXml(name)
    try:
        reader.parser.Parse(re.sub(r"^(\s+)(<\?xml[^>]*>)", r"\2\1", text).encode(), True)
    except expat.ExpatError as error:
        problem = f"not valid XML ({expat.ErrorString(error.code)})."
        raise reader.collector.error(error.lineno, problem) from error
    return reader.collector.records(reader.directed)


def read_pajek(text: str, name: object) -> Records:
    collector = Collector(name)
    labels: dict[str, str] = {}
    section, row = "", 0
    for line, content in enumerate(text.split("\n"), 1):
        cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', content)]
        if not cells or cells[0].startswith(("%", "#")):
            continue
        if cells[0].startswith("*"):
            section, row = cells[0].lower(), 0
            if section == "*vertices":
                size = cells[1] if len(cells) > 1 else ""
                if labels or not (size.isdecimal() and len(size) < 9 and int(size) <= NODE_LIMIT):
                    raise collector.error(line, "expected one *Vertices line, with their number.")
                labels = {str(index + 1): "" for index in range(int(size))}
        elif section == "*vertices" and cells[0] in labels:
            labels[cells[0]] = "".join(cells[1:2])
        elif section in ("*arcs", "*edges") and len(cells) > 1:
            weight = cells[2] if len(cells) > 2 and not cells[2].isalpha() else None
            collector.edge(cells[0], cells[1], weight, section == "*arcs", line)
        elif section in ("*arcslist", "*edgeslist"):
            for target in cells[1:]:
                collector.edge(cells[0], target, None, section == "*arcslist", line)
        elif section == "*matrix" and len(cells) == len(labels):
            row += 1
            for column, cell in enumerate(cells, 1):
                if number(cell) != 0:
                    collector.edge(str(row), str(column), cell, True, line)
        else:
            raise collector.error(line, f"cannot read {content[:60]!r} under {section or 'Pajek'}.")
    for node, label in labels.items():
        collector.node(node, label)
    return collector.records()


def read_matrix_market(text: str, name: object) -> Records:
    """Nodes are numbered from 1, as in the file."""
    from scipy.io import mminfo, mmread

    data = re.sub(r"^\s*%+\s*MatrixMarket", "%%MatrixMarket", text, flags=re.IGNORECASE).encode()
    data = data.replace(b"\0", b"?").rstrip() + b"\n"
    try:
        height, width, entries, _, kind, _ = mminfo(io.BytesIO(data))
        if height != width or not 0 < height <= NODE_LIMIT or kind == "complex":
            raise ValueError(f"it must be real and square, not {kind} and {height} × {width}")
        if entries > len(data):
            raise ValueError(f"it promises {entries:,} entries, and is too short to hold them")
        matrix = mmread(io.BytesIO(data), spmatrix=False)
    except (ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{name} is not a usable Matrix Market file: {error}") from error
    dense = isinstance(matrix, np.ndarray)
    sources, targets = matrix.nonzero() if dense else matrix.coords
    weights = (matrix[sources, targets] if dense else matrix.data).astype(float)
    for bad in np.flatnonzero(~((weights >= 0) & (weights < 1e150)))[:1]:
        place = f"row {sources[bad] + 1}, column {targets[bad] + 1}"
        raise InputError(f"{name}, {place}: a weight must be a number from 0 up.")
    ids = [str(index + 1) for index in range(height)]
    return matrix_records(Records(ids, sources, targets, weights, True))
