import gzip

import networkx as nx
import pytest
from conftest import study

import swaylab
from swaylab.io.graphs import bulk
from swaylab.io.graphs.read import read_records
from swaylab.io.graphs.records import Collector


def edges_of(network):
    names = network.labels or network.names()
    pairs = network.matrix().tocoo()
    return {
        (names[s], names[t], w) for t, s, w in zip(pairs.row, pairs.col, pairs.data, strict=True)
    }


def read(tmp_path, content, directed=True):
    path = tmp_path / "network"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_records(path).network(directed)


@pytest.mark.parametrize(
    ("name", "summary"),
    [
        (
            "Wiki-Vote.txt",
            "7,115 nodes, 103,689 edges, directed; 5,816 strong .* 4,734 hear nobody",
        ),
        (
            "polblogs.gml",
            "1,490 nodes, 19,022 edges, directed.* 65 repeated edges merged. 3 self-loops",
        ),
        ("polbooks.gml", "105 nodes, 441 edges, undirected"),
        ("political-books-edges.csv", "105 nodes, 441 edges, undirected.*No direction is stated"),
        ("soc-dolphins.mtx", "62 nodes, 159 edges, undirected"),
        ("quakers-network.graphml", "96 nodes, 162 edges"),
    ],
)
def test_public_graphs_load_and_run(data, capsys, name, summary):
    import re

    changes = {
        "network.file": data / "graphs" / name,
        "rounds": 3,
        "seeds": 1,
        "interventions.minority.share": 0.1,
    }
    measures = swaylab.run(swaylab.Study("committed-minority").set(changes)).measures()
    assert re.search(summary, capsys.readouterr().err)
    assert (measures["free_mean"] > 0.19).all()


CLEAN = "source,target,weight\na,b,1.5\nb,c,2\nc,a,0.5\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        "sep=;\nMy network\n\nSource;Target;Weight\na;b;1,5\n;;\nb;c;2\nc;a;0,5\nTotal;;4",
        '"Weight", "Id", "Target", "Source"\n1.5, 0, "b", "a"\n2, 1, c, b\n.5, 2, a, c',
        "# a comment\na  b 1.5\nb\tc 2\n\nc a 0.5 \n",
        "# source target weight\na b 1.5\nb c 2\nc a 0.5",
        "a b {'weight': 1.5}\nb c {'weight': 2}\nc a {'weight': 0.5}",
        ",a,b,c\na,0,1.5,0\nb,0,0,2\nc,0.5,0,0",
        "C,Name,A,B,Notes\n0,a,0,1.5,x\n2,b,0,0,\n0,c,0.5,0,",
        f"```csv\n{CLEAN}```\n",
        "a b c\na 0 1.5 0\nb 0 0 2\nc 0.5 0 0",
        '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n*Arcs\n1 2 1.5\n2 3 2\n3 1 0.5',
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert edges_of(read(tmp_path, content)) == {("a", "b", 1.5), ("b", "c", 2), ("c", "a", 0.5)}


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml, nx.write_gexf, nx.write_pajek])
def test_graph_formats_round_trip(tmp_path, write, directed):
    graph = nx.relabel_nodes(
        nx.gnp_random_graph(9, 0.3, seed=1, directed=directed), lambda n: f"é {n}"
    )
    nx.set_edge_attributes(graph, {edge: i + 0.5 for i, edge in enumerate(graph.edges)}, "weight")
    write(graph, tmp_path / "graph")
    network = read_records(tmp_path / "graph").network()
    assert (network.size, network.directed) == (9, directed)
    assert edges_of(network) == set(graph.to_directed().edges(data="weight"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source,target\n1,2\n3\n", "line 3"),
        ("1 2\n2 3\n3 4 5 6\n4 5\n", "line 3"),
        ("source,target,weight\n1,2,1\n2,3,-1\n", "line 3.*from 0 up"),
        ("source,target,weight\n1,2,heavy\n", "line 2.*heavy"),
        ('source,target\n1,"2\n2,3\n3,4\n', "line 2.*quotation"),
        ("0 1 1\n1 0 1\n1 1 0\n", "could be either"),
        ("*Vertices 2\n*Edges\n1 9\n", "line 3.*'9'"),
        ("<graphml>\n<graph>\n<node id='a'>\n</graphml>", "line 4"),
        ('<!DOCTYPE x [<!ENTITY a "b">]><graphml/>', "entities"),
        ("<a>" * 500, "nested"),
        ("graph [ " + "a [ " * 5000, "nested"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 x 1\n", "Line 3"),
        ("", "empty"),
        ('source,target,weight\n1,2,"1,200"\n', "line 2.*thousands"),
        ("1,2\n2,3\nNA,4\n", "line 3: 'NA' is not an id"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(swaylab.InputError, match=message):
        read(tmp_path, content)


def test_ids_are_spelt_one_way_and_likely_slips_are_noted(tmp_path):
    assert read(tmp_path, "1e+05,2.0\n２,100000\n").ids == ["2", "100000"]
    assert "'BOB' and 'Bob' look alike" in read(tmp_path, "from,to\nAda,Bob\nBOB,Cy\n").summary


def test_the_fast_reader_equals_the_slow(tmp_path, monkeypatch):
    text = "# Directed\n\n" + "".join(
        f"{3 * i % 50}\t{7 * i % 41}\t{i % 3 + 1}\n" for i in range(400)
    )
    slow = read(tmp_path, text, None)
    monkeypatch.setattr(bulk, "FROM", 0)
    monkeypatch.setattr(Collector, "edge", None)
    fast = read(tmp_path, text, None)
    assert (edges_of(fast), fast.summary) == (edges_of(slow), slow.summary)


def drawn(run, size=200, **network):
    edges = run({"network": network, "groups.all.count": size, "rounds": 0}).edges()
    return nx.DiGraph(list(edges.select("source", "target").iter_rows()))


@pytest.mark.slow
def test_generated_networks_have_their_shape(run):
    assert nx.is_isomorphic(drawn(run, 9, kind="ring"), nx.cycle_graph(9).to_directed())
    assert set(drawn(run, 4, kind="star", directed=True).edges) == {(0, 1), (0, 2), (0, 3)}
    random = drawn(run, kind="erdos-renyi", p=0.1, directed=True)
    assert random.size() == pytest.approx(0.1 * 200 * 199, rel=0.05)
    assert nx.reciprocity(random) == pytest.approx(0.1, abs=0.03)
    small_world = drawn(run, kind="watts-strogatz", degree=6, p=0.1)
    assert small_world.size() == 1200
    assert nx.average_clustering(small_world) == pytest.approx(0.6 * 0.9**3, abs=0.05)
    hubs = drawn(run, 2000, kind="barabasi-albert", degree=4)
    assert hubs.size() == 2 * 2 * 1998
    assert sum(d == 2 for _, d in hubs.in_degree) / 2000 == pytest.approx(0.5, abs=0.04)
    assert nx.is_strongly_connected(
        drawn(run, 20, kind="erdos-renyi", p=0.12, directed=True, connected=True)
    )


def test_blocks_follow_groups_and_seeds_redraw(run):
    network = {"kind": "blocks", "p": 0.6, "p_between": 0}
    edges = run({"network": network, "groups.more": {"count": 6}, "seeds": 2}).edges()
    assert ((edges["source"] < 6) == (edges["target"] < 6)).all()
    assert not edges.filter(run=0).drop("run").equals(edges.filter(run=1).drop("run"))


def test_agents_from_a_table_keep_their_ids(run, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\nzoë,007\n007,Bo\n", "utf-8")
    table = (
        "Survey\nID;Opinion;Kappa;Persona;Group\nBo;0,25;inf;a "
        "nurse;x\nzoë;90%;;;y\n007;0;1;;y\nalone;1;2;;y\n"
    )
    (tmp_path / "people.csv").write_text(table, "cp1252")
    results = run({"network": {"file": "edges.csv", "directed": True}, "agents": "people.csv"})
    assert results.agents().select("agent", "start", "kappa", "group").rows() == [
        ("Bo", 0.25, float("inf"), "x"),
        ("zoë", 0.9, 4, "y"),
        ("007", 0, 1, "y"),
        ("alone", 1, 2, "y"),
    ]
    assert results.events(round=0).select("speaker", "listener").rows() == [("zoë", "007")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,7", "line 2: opinion is 7"),
        ("a,0.5\na,0.1", "line 3: id 'a' is listed twice"),
        ("a,0,5", "line 2: 3 cells"),
    ],
)
def test_a_bad_agent_table_is_refused_by_line(tmp_path, rows, message):
    (tmp_path / "people.csv").write_text(f"id,opinion\n{rows}\n")
    with pytest.raises(swaylab.InputError, match=message):
        swaylab.run(study({"agents": "people.csv"}))


def test_lists_of_ties_under_a_header_of_one_cell_are_refused_with_their_line(tmp_path):
    (tmp_path / "ties.csv").write_text('follower,\n1,2\n2,"1,3"\n2,4\n')
    with pytest.raises(swaylab.InputError, match="line 2: expected 1 fields, found 2"):
        read_records(tmp_path / "ties.csv")
