"""Read Pajek and UCINET DL files.

NetworkX reads no DL, and misreads Pajek's lists, relations and projects, so both are parsed here.
"""

import re
from itertools import product

from swaylab.io.cells import listed, number
from swaylab.io.graphs.collector import RELATION, Collector
from swaylab.io.graphs.records import NODE_LIMIT, Records, matrix_records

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
