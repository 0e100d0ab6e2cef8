"""Reading the file formats that were made for networks.

NetworkX parses GML and node-link JSON, and SciPy parses Matrix Market. They refuse many real files,
so each file is first repaired. GraphML and GEXF are taken straight from their XML, since NetworkX
cannot read a file that mixes directed and undirected edges.

NetworkX reads no UCINET DL, and misreads Pajek's lists, relations and projects, so both are
parsed here.
"""

import io
import re
from collections.abc import Callable, Iterator
from itertools import chain, product
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np

from swaylab.errors import InputError
from swaylab.io.cells import as_cell, as_list, listed, number
from swaylab.io.graphs.guessing import hearer
from swaylab.io.graphs.records import (
    NODE_LIMIT,
    RELATION,
    Collector,
    Reading,
    Records,
    are_plain_weights,
    matrix_records,
)
from swaylab.io.graphs.tabular import named_ends
from swaylab.io.text import NESTING_LIMIT, too_deep

# NetworkX cannot mix directed and undirected edges, so this attribute holds an edge's direction.
_DIRECTION = "swaylab-way"
_DIRECTED = {"true": True, "directed": True, "false": False, "undirected": False, "mutual": False}
_NEIGHBOURS = {"neighbors", "neighbours", "adjacency", "following", "follows"}
_BOOKKEEPING = ("id", "key", "networkx_key", "graphics", "LabelGraphics", _DIRECTION)
Attributes = dict[str, Any]  # of a node or an edge, by title


def from_networkx(graph: Any) -> Records:
    """Return the nodes and edges of a NetworkX graph. Its edges' `weight` attribute is used."""
    collector = Collector("The graph", Reading())
    collector.weights = ("weight",)
    return _collect_graph(graph, collector, graph.is_directed())


def _collect_graph(graph: Any, collector: Collector, directed: bool | None) -> Records:
    for node, attributes in graph.nodes(data=True):
        collector.node(str(node), _data(attributes))
    for source, target, attributes in graph.edges(data=True):
        way = _DIRECTED.get(attributes.get(_DIRECTION))
        collector.edge(str(source), str(target), _data(attributes), way)
    return collector.records(directed)


def _data(attributes: Attributes) -> Attributes:
    return {str(key): value for key, value in attributes.items() if key not in _BOOKKEEPING}


def _parse_with_networkx(read: Callable[[Any], Any], kind: str, name: object) -> Any:
    """Return what `read` makes with the NetworkX module, or raise a clear error."""
    import networkx as nx

    try:
        return read(nx)
    except RecursionError:
        raise too_deep(name) from None
    except (nx.NetworkXError, TypeError, AttributeError, ValueError, LookupError) as error:
        problem = re.sub(r"at \((\d+), \d+\)", r"at line \1", str(error))
        raise InputError(f"{name} is not valid {kind}: {problem[:200]}.") from error


def read_gml(text: str, collector: Collector) -> Records:
    """Return the network in a GML file.

    NetworkX needs ASCII, quoted words, a decimal point before an exponent, and `multigraph 1`
    wherever an edge is repeated. The text is rewritten so first.
    """

    def mend(token: re.Match[str]) -> str:
        if token["word"]:
            return f'{token["key"]}"{token["word"]}"'
        return f"{token['whole']}.0" if token["whole"] else token[0]

    text = re.sub(
        r'"[^"]*"|(?P<whole>(?<![\w.])\d+)(?=[eE][+-]?\d)'
        r"|(?P<key>^[ \t]*\w+[ \t]+)(?P<word>(?!INF|NAN)[A-Za-z_][^\n\[\]\"]*?)[ \t]*$",
        mend,
        text.encode("ascii", "xmlcharrefreplace").decode(),
        flags=re.MULTILINE,
    )
    if not re.search(r"\bmultigraph\s+1", text):
        text = re.sub(r"\bmultigraph\s+0", "", text)
        text = re.sub(r"\bgraph(\s*)\[", r"graph\1[ multigraph 1 ", text, count=1)
    collector.weights = ("weight", "value")

    def parse(text: str) -> Any:
        return _parse_with_networkx(
            lambda nx: nx.parse_gml(text, label=None), "GML", collector.name
        )

    graph = parse(text)
    directed = graph.is_directed()
    if not directed and any(way for *_, way in graph.edges(data="directed")):  # as Gephi writes it
        graph = parse(re.sub(r"\bgraph\s*\[", "graph [ directed 1 ", text, count=1))
    for *_, attributes in graph.edges(data=True):
        attributes[_DIRECTION] = {0: "false", 1: "true"}.get(attributes.pop("directed", None))
    return _collect_graph(graph, collector, directed)


def read_node_link(data: dict[str, Any], collector: Collector) -> Records:
    """Return the network in node-link JSON, as NetworkX, D3 and netsJSON write it.

    In D3's form, an edge may name its nodes by their positions.
    """
    links = _links(data, collector)
    titles = list(links[0])
    ends = named_ends(titles, collector)
    if not ends and {"n1", "n2"} <= set(titles):
        ends = titles.index("n1"), titles.index("n2")
        collector.weights = ("w",)
    if not ends:
        raise collector.error(
            f"which of {listed(titles)} are a link's two ends? Say so under [network], with "
            'columns = { source = "…", target = "…" }.'
        )
    named = {"source": titles[ends[0]], "target": titles[ends[1]]}

    def read(nx: Any) -> Any:
        nodes = [{"id": at} | node for at, node in enumerate(data["nodes"])]
        ids = [node["id"] for node in nodes]
        known = {str(each): each for each in ids}
        by_place = not any(isinstance(each, int) for each in ids)

        def node_at(end: Any) -> Any:
            return known[str(ids[end] if by_place and str(end) not in known else end)]

        edges = [
            {k: v for k, v in edge.items() if k not in ("key", named["source"], named["target"])}
            | {end: node_at(edge[named[end]]) for end in ("source", "target")}
            | {_DIRECTION: {"arc": "true", "edge": "false"}.get(str(edge.get("type")))}
            for edge in links
        ]
        return nx.node_link_graph({"nodes": nodes, "edges": edges}, directed=True, edges="edges")

    about = data["info"] if isinstance(data.get("info"), dict) else data
    stated = about.get("directed")
    graph = _parse_with_networkx(read, "node-link JSON", collector.name)
    records = _collect_graph(graph, collector, None if stated is None else bool(stated))
    records.hearer = hearer(*named.values())
    return records


def _links(data: dict[str, Any], collector: Collector) -> list[dict[str, Any]]:
    """Return the links beside the nodes; or else each node's neighbours, taken out of the node."""
    links = data.get("links", data.get("edges"))
    nodes = data["nodes"] if isinstance(data["nodes"], list) else []
    if links is None:
        links = []
        for at, node in enumerate(each for each in nodes if isinstance(each, dict)):
            for key in node.keys() & _NEIGHBOURS:
                others = node.pop(key)
                weighed = (
                    others if isinstance(others, dict) else dict.fromkeys(as_list(as_cell(others)))
                )
                end = "target" if key.startswith(("neighbo", "adj")) else key
                own = "source" if end == "target" else "id"
                links += [
                    {own: node.get("id", at), end: k, "weight": v} for k, v in weighed.items()
                ]
    if not (isinstance(links, list) and links and isinstance(links[0], dict)):
        raise collector.error(
            "node-link JSON needs `links` or `edges` beside its `nodes`, or `neighbors` in each."
        )
    return links


def read_xml(text: str, collector: Collector) -> Records:
    """Return the network in a GraphML or GEXF file."""
    root = _parse_xml(text, collector)
    collector.weights = ("weight",)
    graphs = list(root.iter("graph"))
    if root.tag not in ("graphml", "gexf") or not graphs:
        raise collector.error("of XML, only GraphML and GEXF with a graph are read.")
    if root.find(".//hyperedge") is not None:
        raise collector.error("hyperedges cannot be read.")
    if len(root.findall("graph")) > 1:
        collector.notes.append(f"Its {len(root.findall('graph'))} graphs were merged.")
    attributes_of = _graphml_attributes if root.tag == "graphml" else _gexf_attributes
    nodes, edges = (list(attributes_of(root, tag)) for tag in ("node", "edge"))
    ends = [(edge.get("source", ""), edge.get("target", "")) for edge, _ in edges]
    for node, attributes in nodes:
        collector.node(node.get("id", ""), _data(attributes))
    for end in () if nodes else dict.fromkeys(chain.from_iterable(ends)):
        collector.node(end)
    for (source, target), (edge, attributes) in zip(ends, edges, strict=True):
        own_way = edge.get("directed" if root.tag == "graphml" else "type", "")
        collector.edge(source, target, _data(attributes), _DIRECTED.get(own_way.lower()))
    way = graphs[0].get("edgedefault") or graphs[0].get("defaultedgetype") or ""
    return collector.records(_DIRECTED.get(way.lower()))


def _parse_xml(text: str, collector: Collector) -> Element:
    """Return the root of an XML document, with the namespaces removed from its tags."""
    from defusedxml import DefusedXmlException, ElementTree

    depth = 0
    root = Element("")
    try:
        source = io.StringIO(re.sub(r"^(\s*)<\?xml[^>]*>", r"\1", text))
        for event, root in ElementTree.iterparse(source, ("start", "end")):
            root.tag = root.tag.rpartition("}")[2]
            depth = depth + (1 if event == "start" else -1)
            if depth > NESTING_LIMIT:
                raise too_deep(collector.name)
    except DefusedXmlException:
        raise collector.error("XML entities are not allowed.") from None
    except ParseError as error:
        raise collector.error(
            f"not valid XML ({str(error).partition(':')[0]}).", error.position[0]
        ) from error
    return root


def _graphml_attributes(root: Element, tag: str) -> Iterator[tuple[Element, Attributes]]:
    """Yield each node or edge of a GraphML document, with the attributes that are not empty."""
    keys = {key.get("id", ""): key for key in root.iter("key")}
    titles = {
        name: key.get("attr.name")
        or ("label" if key.get("yfiles.type") == "nodegraphics" else name)
        for name, key in keys.items()
    }
    own_keys = (name for name, key in keys.items() if key.get("for", "all") in (tag, "all"))
    defaults = {name: keys[name].findtext("default", "").strip() for name in own_keys}
    for item in root.iter(tag):
        given = {d.get("key", ""): "".join(d.itertext()).strip() for d in item.findall("data")}
        yield (
            item,
            {titles[k]: text for k, text in (defaults | given).items() if text and k in keys},
        )


def _gexf_attributes(root: Element, tag: str) -> Iterator[tuple[Element, Attributes]]:
    """Yield each node or edge of a GEXF document, with the attributes that are not empty."""
    declared = root.findall(f".//attributes[@class='{tag}']/attribute")
    titles = {a.get("id", ""): a.get("title") or a.get("id", "") for a in declared}
    defaults = {titles[a.get("id", "")]: a.findtext("default") for a in declared}
    for item in root.iter(tag):
        values = dict(defaults)
        for given in item.findall("attvalues/attvalue"):
            key = given.get("for") or given.get("id", "")
            values[titles.get(key, key)] = given.get("value")
        values |= {key: item.get(key) for key in ("weight", "kind") if item.get(key)}
        label = {"label": item.get("label")} if tag == "node" else {}
        yield item, {title: value for title, value in values.items() if value} | label


def read_matrix_market(text: str, collector: Collector) -> Records:
    """Return the network in a Matrix Market file. Nodes are numbered from 1, as in the file."""
    from scipy.io import mminfo, mmread

    data = re.sub(r"^\s*%+\s*MatrixMarket", "%%MatrixMarket", text, flags=re.IGNORECASE).encode()
    data = data.replace(b"\0", b"?").rstrip() + b"\n"
    try:
        height, width, entries, _, kind, _ = mminfo(io.BytesIO(data))
        if not 0 < max(height, width) <= NODE_LIMIT or kind == "complex":
            raise ValueError(
                f"it must be real and within the limits, not {kind} and {height} × {width}"
            )
        if entries > len(data):
            raise ValueError(f"it promises {entries:,} entries, and is too short to hold them")
        matrix = mmread(io.BytesIO(data), spmatrix=False)
    except (ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{collector.name} is not a usable Matrix Market file: {error}") from None
    dense = isinstance(matrix, np.ndarray)
    sources, targets = matrix.nonzero() if dense else matrix.coords
    weights = (matrix[sources, targets] if dense else matrix.data).astype(float)
    plain = collector.reading == Reading(weighted=collector.reading.weighted)
    if not (plain and height == width and are_plain_weights(weights)):
        collector.two_mode = 0 if height != width else None
        for source, target, weight in zip(sources + 1, targets + 1, weights.tolist(), strict=True):
            collector.edge(str(source), str(target), {"weight": weight})
        return matrix_records(collector.records(True))
    ids = [str(index + 1) for index in range(height)]
    return matrix_records(Records(ids, sources, targets, weights, True))


_EDGE_SECTIONS = ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix")
_NODE_SECTIONS = ("*partition", "*vector")
_SKIPPED_SECTIONS = ("*permutation", "*cluster", "*hierarchy", "*events")
_SETTING = re.compile(
    r"(?i)\b(n[rcm]?|format|diagonal)(?:\s*=\s*|[ \t]+)"
    r"(\d+|\w*(?:matrix|half|list\w*)|absent|present)\b"
)


def _cells(line: str, between: str = r"\s") -> list[str]:
    return [cell.strip('"') for cell in re.findall(rf'"[^"]*"|[^{between}]+', line)]


def _size(cell: str, collector: Collector, line: int | None = None) -> int:
    if not (cell.isdecimal() and len(cell) < 9 and int(cell) <= NODE_LIMIT):
        raise collector.error(f"expected a number of nodes, up to {NODE_LIMIT:,}.", line)
    return int(cell)


def read_pajek(text: str, collector: Collector) -> Records:
    """Return the network in a Pajek file.

    In a project, each network is a relation, and each partition or vector is an attribute of nodes.
    """
    collector.layered = True
    sections: list[tuple[int, list[str], list[tuple[int, list[str]]]]] = [(0, ["Pajek"], [])]
    for line, content in enumerate(text.split("\n"), 1):
        cells = _cells(content)
        if cells and cells[0].startswith("*"):
            # A partition or a vector repeats the number of vertices, which begins no section.
            in_list = sections[-1][1][0].lower() in (*_NODE_SECTIONS, *_SKIPPED_SECTIONS)
            if not (in_list and cells[0].lower() == "*vertices"):
                sections.append((line, cells, []))
        elif cells and not cells[0].startswith(("%", "#")):
            sections[-1][2].append((line, cells))
    nodes = dict[str, dict[str, str]]()
    names = dict[str, str]()
    network = ""
    skipped = []
    wanted = {name.lower() for name in collector.reading.relation}
    in_chosen = True
    networks = [" ".join(head[1:]) for _, head, _ in sections if head[0].lower() == "*network"]
    chosen = next((name for name in networks if name.lower() in wanted), "".join(networks[:1]))
    for line, (kind, *title), body in sections:
        kind = kind.lower()
        if kind == "*network":
            network = " ".join(title)
        elif kind == "*vertices":
            size = _size("".join(title[:1]), collector, line)
            in_chosen = network == chosen and not nodes
            if in_chosen:
                nodes = {str(index + 1): {} for index in range(size)}
                collector.two_mode = _size(title[1], collector, line) if title[1:] else None
                for at, cells in body:
                    if cells[0] not in nodes:
                        raise collector.error(f"there is no vertex {cells[0][:20]!r}.", at)
                    nodes[cells[0]]["label"] = "".join(cells[1:2])
            elif not networks[1:]:
                raise collector.error("expected one *Vertices line, with their number.", line)
        elif kind in _EDGE_SECTIONS and in_chosen:
            numbered = re.fullmatch(r":\s*(\d+)\s*(.*)", " ".join(title))
            if numbered:
                names[numbered[1]] = numbered[2] or names.get(numbered[1], numbered[1])
            relation = names[numbered[1]] if numbered else network
            _collect_pajek_edges(kind, body, relation, names, len(nodes), collector)
        elif kind in _NODE_SECTIONS and len(body) == len(nodes):
            for attributes, (_, cells) in zip(nodes.values(), body, strict=True):
                attributes[re.sub(r"\.(clu|vec)$", "", " ".join(title)) or kind[1:]] = cells[0]
        elif kind in (*_NODE_SECTIONS, *_SKIPPED_SECTIONS):
            skipped.append(" ".join([kind, *title]))
        elif body and kind not in _EDGE_SECTIONS:
            raise collector.error(
                f"cannot read {' '.join(body[0][1])[:60]!r} under {kind}.", body[0][0]
            )
    if networks[1:] and chosen.lower() not in wanted:
        raise collector.error(
            f"it holds several networks: {listed(networks)}. Choose one under [network]: "
            f'relation = "{chosen}"'
        )
    skipped = skipped + [name for name in networks if name != chosen]
    if skipped:
        collector.notes.append(f"These parts were left out: {listed(skipped)}.")
    for node, attributes in nodes.items():
        collector.node(node, attributes)
    return collector.records()


def _collect_pajek_edges(
    kind: str,
    body: list[tuple[int, list[str]]],
    relation: str,
    names: dict[str, str],
    size: int,
    collector: Collector,
) -> None:
    """Add the edges of one section, such as *Arcs. `names` gives the numbered relations' names."""
    first = collector.two_mode or 0
    for row, (line, cells) in enumerate(body, 1):
        values = {RELATION: relation}
        one_way = not kind.startswith("*edges")
        if cells[0].endswith(":"):
            values[RELATION] = names.get(cells[0][:-1], cells[0][:-1])
            cells = cells[1:]
        ends: list[tuple[str, str, str | None]]
        if kind.endswith("list"):
            ends = [(cells[0], target, None) for target in cells[1:]]
        elif kind == "*matrix" and len(cells) == size - first:
            numbered = enumerate(cells, first + 1)
            ends = [(str(row), str(at), cell) for at, cell in numbered if number(cell) != 0]
        elif kind != "*matrix" and len(cells) > 1:
            has_weight = cells[2:] and not re.fullmatch(r"[A-Za-z]+\d?|\[.*", cells[2])
            ends = [(cells[0], cells[1], cells[2] if has_weight else None)]
        else:
            raise collector.error(f"cannot read {' '.join(cells)[:60]!r} under {kind}.", line)
        for source, target, weight in ends:
            collector.edge(source, target, values | {"weight": weight}, one_way, line)


def read_dl(text: str, collector: Collector) -> Records:
    """Return the network in a file of UCINET's DL format."""
    head, *sections = re.split(r"(?i)\bdata\s*:", text, maxsplit=1)
    if not sections:
        raise collector.error("a UCINET DL file needs a DATA: section.")
    embedded = bool(re.search(r"(?i)labels\s*[:=]?\s*embedded", head))
    head = re.sub(r"(?i)((row|col\w*)\s+)?labels\s*[:=]?\s*embedded\s*:?", " ", head)
    keys = {key.lower(): value.lower() for key, value in _SETTING.findall(head)}
    head = _SETTING.sub(" ", head)
    _, *parts = re.split(r"(?i)\b(?:(row|col|level|matrix)\w*\s+)?labels\s*:", head)
    labels = {
        (kind or "").lower(): _cells(names, r"\s,")
        for kind, names in zip(parts[::2], parts[1::2], strict=True)
    }
    rows, columns = (_size(keys.get(key, keys.get("n", "")), collector) for key in ("nr", "nc"))
    form = keys.get("format", "fullmatrix")
    layers = _size(keys.get("nm", "1"), collector)
    ids = [labels.get(side) or labels.get("") or [] for side in ("row", "col")]
    two_mode = rows != columns or form.endswith("2") or bool(all(ids) and ids[0] != ids[1])
    ids = [
        ids[0] or list(map(str, range(1, rows + 1))),
        ids[1] or [str(at + 1 + two_mode * rows) for at in range(columns)],
    ]
    named = labels.get("level") or labels.get("matrix") or list(map(str, range(1, layers + 1)))
    relations = named[:layers]
    blocks = sections[0].strip("! \n").split("!")  # one for each relation
    collector.layered = True
    if form in ("fullmatrix", "lowerhalf", "upperhalf") and not (embedded and form != "fullmatrix"):
        cells = _cells(" ".join(blocks), r"\s,")
        diagonal = keys.get("diagonal") != "absent"
        if rows * columns * layers > 4 * len(cells) + 4:
            raise collector.error("its DATA are too few for its size.")
        if embedded and len(cells) == layers * (each := columns + rows * (columns + 1)):
            ids = [cells[columns : each : columns + 1], cells[:columns]]
            in_rows = [cell for at, cell in enumerate(cells) if at % each >= columns]
            cells = [cell for at, cell in enumerate(in_rows) if at % (columns + 1)]
        halves = {"lowerhalf": -1, "upperhalf": 1}
        places = [
            (a, b, relation)
            for relation, a, b in product(relations, range(rows), range(columns))
            if (b - a) * halves.get(form, 0) >= 0 and (diagonal or a != b)
        ]
        if (len(cells), *map(len, ids)) != (len(places), rows, columns):
            raise collector.error(
                f"expected {len(places):,} numbers and a label for each node, but found "
                f"{len(cells):,} numbers."
            )
        for (a, b, relation), cell in zip(places, cells, strict=True):
            if number(cell) != 0:
                collector.edge(ids[0][a], ids[1][b], {"weight": cell, RELATION: relation})
    elif re.fullmatch(r"(edge|node)list[12]", form) and len(blocks) == len(relations):
        # Unless the labels are embedded, a list names each node by its position.
        sources, targets = (
            {str(at): x for at, x in enumerate(side, 1) if not embedded} for side in ids
        )
        for relation, block in zip(relations, blocks, strict=True):
            for source, *rest in filter(None, (_cells(line, r"\s,") for line in block.split("\n"))):
                heard, weights = (rest, []) if form.startswith("node") else (rest[:1], rest[1:])
                values = {"weight": next(iter(weights), None), RELATION: relation}
                for target in heard:
                    collector.edge(sources.get(source, source), targets.get(target, target), values)
        ids = [[], []] if embedded and not labels else ids
    else:
        raise collector.error(
            f"this UCINET DL cannot be read: {form}, with {layers} matrices. Save it as a "
            "full matrix."
        )
    collector.two_mode = len(ids[0]) if two_mode else None
    for node in ids[0] + (ids[1] if two_mode else []):
        collector.node(node)
    if form == "fullmatrix":
        return matrix_records(collector.records(True))
    return collector.records(False if form.endswith("half") else None)
