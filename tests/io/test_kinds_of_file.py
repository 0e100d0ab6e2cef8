"""Every reader against the library that wrote the file, and every column accounted for."""

import json
import random
from pathlib import Path

import igraph
import networkx as nx
import pandas as pd
import polars as pl
import pytest

import swaylab
from swaylab.io.graphs import bulk
from swaylab.io.graphs.read import read_records
from swaylab.io.graphs.records import Reading


def ties(path, directed=True, **reading):
    network = read_records(Path(path), Reading(**reading)).network(directed)
    names, pairs = network.labels or network.names(), network.matrix().tocoo()
    return {
        (names[s], names[t], float(f"{w:.6g}"))
        for t, s, w in zip(pairs.row, pairs.col, pairs.data, strict=True)
    }


def written(text):
    Path("net").write_text(text, "utf-8")
    return "net"


def notes(text, **reading):
    return " ".join(read_records(Path(written(text)), Reading(**reading)).network().notes)


def by_igraph(kind):
    def write(graph, path):
        graph = igraph.Graph.TupleList(
            graph.edges(data="weight"), graph.is_directed(), weights=True
        )
        graph.vs["id" if kind == "pajek" else "name"] = graph.vs["name"]
        graph.write(path, kind)

    return write


def by_pandas(method, frame=nx.to_pandas_edgelist, **options):
    return lambda graph, path: getattr(frame(graph), method)(path, **options)


WRITERS = {
    **{
        f"networkx.{kind}": getattr(nx, f"write_{kind}")
        for kind in ("gml", "graphml", "gexf", "pajek", "edgelist")
    },
    **{f"igraph.{kind}": by_igraph(kind) for kind in ("gml", "graphml", "pajek", "ncol")},
    "node-link.json": lambda graph, path: Path(path).write_text(
        json.dumps(nx.node_link_data(graph, edges="edges"))
    ),
    "pandas.csv": by_pandas("to_csv"),
    "pandas.xlsx": by_pandas("to_excel"),
    "pandas.dta": by_pandas("to_stata"),
    "matrix.csv": by_pandas("to_csv", nx.to_pandas_adjacency),
    "matrix.xlsx": by_pandas("to_excel", nx.to_pandas_adjacency),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.filterwarnings("ignore")
def test_what_a_library_writes_comes_back_edge_for_edge(name):
    for seed in range(6):
        rng, directed = random.Random(seed), seed % 2 == 0
        graph = nx.gnm_random_graph(rng.randint(6, 12), 14, seed, directed)
        graph = nx.relabel_nodes(graph, lambda node: f"N{node}")
        for _, _, values in graph.edges(data=True):
            values["weight"] = rng.choice([1, 2.5, 5e-05, 400])
        WRITERS[name](graph, name)
        assert ties(name, directed) == set(graph.to_directed().edges(data="weight"))


def test_adjacency_lists_and_dl_agree_with_the_libraries():
    graph = nx.relabel_nodes(nx.gnp_random_graph(9, 0.3, 1, True), str)
    graph.add_node("alone")
    nx.write_adjlist(graph, "net.adjlist")
    assert ties("net.adjlist") == {(*edge, 1) for edge in graph.edges}
    assert len(read_records(Path("net.adjlist")).ids) == 10
    for body in (
        "format = fullmatrix\nlabels:\na,b,c\ndata:\n0 1 0\n0 0 1\n1 1 0\n",
        "format = edgelist1\nlabels embedded:\ndata:\na b\nb c\nc a\nc b\n",
        "format = nodelist1\nlabels:\na,b,c\ndata:\n1 2\n2 3\n3 1 2\n",
        "format = fullmatrix\nlabels embedded:\ndata:\na b c\na 0 1 0\nb 0 0 1\nc 1 1 0\n",
    ):
        theirs = igraph.Graph.Read_DL(written(f"dl n=3\n{body}"))
        assert ties("net") == {(*theirs.vs[edge.tuple]["name"], 1) for edge in theirs.es}


ROSTER = "ego,alter,likes,advises\n" + "".join(
    f"{a},{b},{int(b == a + 1)},{int(b < a)}\n" for a in range(3) for b in range(3)
)
RELATIONS = '*Vertices 3\n*Arcs :1 "likes"\n1 2\n*Arcs :2 "avoids"\n2 3\n'
LAYERS = "DL N=2 NM=2\nLEVEL LABELS:\nwork\nplay\nDATA:\n0 1\n0 0\n0 0\n3 0\n"
EVENTS = '*Vertices 5 3\n1 "a"\n2 "b"\n3 "c"\n4 "x"\n5 "y"\n*Edges\n1 4\n2 4\n1 5\n2 5\n'
SPELLS = "on,off,who,whom\n1,1,7,8\n2,2,8,9\n3,3,9,7\n"


@pytest.mark.parametrize(
    ("text", "refusal", "reading", "expected"),
    [
        (
            ROSTER,
            'weight = "likes"',
            {"columns": {"weight": "likes"}},
            {("0", "1", 1), ("1", "2", 1)},
        ),
        (ROSTER, "likes, advises", {"relation": ["likes"]}, {("0", "1", 1), ("1", "2", 1)}),
        (
            "from,to,friend\na,b,TRUE\nb,c,FALSE\n",
            "friend",
            {"columns": {"weight": 3}},
            {("a", "b", 1)},
        ),
        (RELATIONS, "likes, avoids", {"relation": ["avoids"]}, {("2", "3", 1)}),
        (LAYERS, "work, play", {"relation": ["play"]}, {("2", "1", 3)}),
        (EVENTS, "two-mode", {"two_mode": "first"}, {("a", "b", 2), ("b", "a", 2)}),
        (
            ",x,y\na,1,0\nb,1,1\nc,0,0\n",
            "two-mode",
            {"two_mode": "second"},
            {("x", "y", 1), ("y", "x", 1)},
        ),
        ("a,b,2\nb,c,-1\n", "signed", {"negative": "drop"}, {("a", "b", 2)}),
        ("a,b,2\nb,c,-1\n", "signed", {"negative": "absolute"}, {("a", "b", 2), ("b", "c", 1)}),
        (
            SPELLS,
            'source = "who"',
            {"columns": {"source": "who", "target": "whom"}},
            {("7", "8", 1), ("8", "9", 1), ("9", "7", 1)},
        ),
        (
            "20 1 2\n40 2 3\n60 3 1\n80 1 3\n99 1 2\n",
            "source = 2",
            {"columns": {"source": 2, "target": 3}},
            {("1", "2", 1), ("2", "3", 1), ("3", "1", 1), ("1", "3", 1)},
        ),
        (
            "a b c d\nb c\nc d\n",
            "adjacency",
            {"format": "adjacency"},
            {(*pair, 1) for pair in ("ab", "ac", "ad", "bc", "cd")},
        ),
    ],
)
def test_two_readings_are_refused_until_the_user_chooses(text, refusal, reading, expected):
    with pytest.raises(swaylab.InputError, match=refusal):
        ties(written(text))
    assert ties("net", **reading) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"V1" "V2"\n"1" 10 20\n"2" 20 30\n', {("10", "20", 1), ("20", "30", 1)}),
        (",a,b\n0,x,y\n1,y,z\n", {("x", "y", 1), ("y", "z", 1)}),
        ("mentor,mentee\nann,bo\ncy,bo\n", {("ann", "bo", 1), ("cy", "bo", 1)}),
        ("4 4 2\n2 1\n4 3\n", {("2", "1", 1), ("4", "3", 1)}),
        (
            '{"nodes": [{"name": "a"}, {"name": "b"}],'
            ' "links": [{"source": 0, "target": 1, "value": 3}]}',
            {("a", "b", 3)},
        ),
        (
            "graph\n[\nCreator Gephi 0.9\ndirected 1\nnode\n[\nid 1\n]\nnode [ id 2 ]\nedge "
            "[ source 1 target 2 ]\n]",
            {("1", "2", 1)},
        ),
        (
            "*Network n\n*Vertices 2\n*Arcs\n1: 1 2\n*Partition p\n*Vertices 2\n1\n2\n",
            {("1", "2", 1)},
        ),
        (
            '<graphml><key id="w" for="node" attr.name="weight">'
            "<default>0</default></key>"
            '<graph edgedefault="directed"><node id="a"/><node id="b"/><node id="c"/>'
            '<edge source="a" target="b"/>'
            '<edge source="b" target="c" directed="false"/></graph></graphml>',
            {("a", "b", 1), ("b", "c", 1), ("c", "b", 1)},
        ),
    ],
)
def test_ordinary_files_simply_work(text, expected):
    assert ties(written(text)) == expected


def test_what_is_not_used_is_named_and_what_is_not_there_is_an_error():
    assert "left out: Freq, Kind" in notes("Source,Target,Freq,Kind\na,b,10,x\nb,c,400,y\n")
    assert "left out: y" in notes("Source,Target,Kind\na,b,x\nb,c,y\n", relation=["x"])
    assert "left out" not in notes("Source,Target,Weight\na,b,10\n")
    for text, reading, message in [
        ("from,to\na,b\n", {"columns": {"weight": "w"}}, "no 'w'"),
        ("from,to\na,b\n", {"columns": {"source": "ego"}}, "no 'ego'"),
        ("from,to\na,b\n", {"relation": ["x"]}, "no relation x"),
        ("from,to\na,a\n", {}, "gives no edge"),
        ('{"a": 1}', {}, "node-link"),
    ]:
        with pytest.raises(swaylab.InputError, match=message):
            notes(text, **reading)


@pytest.mark.parametrize("name", ["u{}", "{}", "0{}"])
def test_a_large_list_reads_as_a_small_one(monkeypatch, name):
    rows = [(name.format(3 * i % 50), name.format(7 * i % 41), i % 3 + 1) for i in range(400)]
    pd.DataFrame(rows, columns=["source", "target", "weight"]).to_csv("net")
    careful = read_records(Path("net")).ids, ties("net")
    monkeypatch.setattr(bulk, "FROM", 0)
    assert (read_records(Path("net")).ids, ties("net")) == careful


CHAIN = {("a", "b", 1), ("b", "c", 1)}
RING = {(a, b, 1) for a, b in ("12", "23", "34", "41")}


def square(heads, names, diagonal="0"):
    """A ring of four."""
    cells = [
        [diagonal if b == a else str(int(b == (a + 1) % 4)) for b in range(4)] for a in range(4)
    ]
    return "\n".join([heads, *(",".join([n, *row]) for n, row in zip(names, cells, strict=True))])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[{"from": "a", "to": "b"}, {"from": "b", "to": "c"}]', CHAIN),
        ('{"source": "a", "target": "b"}\n{"source": "b", "target": "c"}\n', CHAIN),
        ('{"source": {"0": "a", "1": "b"}, "target": {"0": "b", "1": "c"}}', CHAIN),
        ('{"edges": [{"source": "a", "target": "b"}, {"source": "b", "target": "c"}]}', CHAIN),
        ("# source, target, time\na,b,1200\nb,c,1300\n", CHAIN),
        ("% asym positive\na b 2 1200\nb c 1 1300\n", {("a", "b", 2), ("b", "c", 1)}),
        ("student,friend,year\na,b,2001\nb,c,2002\n", CHAIN),
        (square('"","V1","V2","V3","V4"', "1234"), RING),
        (square("X1,X2,X3,X4", "1234", "NA"), RING),
        (square(",1,2,3,4", "1234", "-"), RING),
    ],
)
def test_what_collections_and_r_write_is_read(text, expected):
    assert ties(written(text)) == expected


@pytest.mark.parametrize(
    ("text", "refusal", "reading", "expected"),
    [
        (square(",p,q,r,s", "1234"), "different names", {"format": "matrix"}, RING),
        ("from,to,sign\na,b,+\nb,c,+\nc,a,-\n", "signed", {"negative": "drop"}, CHAIN),
        (
            "id,friend1,friend2\na,b,NA\nb,c,a\nc,,\n",
            "adjacency",
            {"format": "adjacency"},
            CHAIN | {("b", "a", 1)},
        ),
        (
            'name,friends\na,b\nb,"c, a"\nc,\n',
            "adjacency",
            {"format": "adjacency"},
            CHAIN | {("b", "a", 1)},
        ),
    ],
)
def test_a_table_that_only_looks_like_edges_is_refused(text, refusal, reading, expected):
    with pytest.raises(swaylab.InputError, match=refusal):
        ties(written(text))
    assert ties("net", **reading) == expected


def test_both_modes_stay_apart_where_they_share_ids():
    found = ties(written("1,1\n2,1\n"), two_mode="both")
    assert found == {("1", "second 1", 1), ("2", "second 1", 1)}


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda: igraph.Graph.Ring(4).write_dot("net"), "Graphviz DOT"),
        (lambda: igraph.Graph.Ring(4).write_leda("net", None, None), "LEDA"),
        (lambda: igraph.Graph.Ring(4).write_pickle("net"), "pickle"),
        (lambda: written("nodedef>name\na\nb\nedgedef>node1,node2\na,b\n"), "GDF"),
        (lambda: pl.DataFrame({"from": [1], "to": [2]}).write_ipc("net"), "Feather"),
        (lambda: pd.Series([1]).to_csv("net", compression="zip"), "zip archive"),
        (lambda: pd.Series([1]).to_csv("net", compression="xz"), "xz"),
    ],
)
def test_a_kind_that_is_not_read_is_named(write, name):
    write()
    with pytest.raises(swaylab.InputError, match=name):
        ties("net")
