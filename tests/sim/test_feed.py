"""Feeds and rewiring, checked through the exported tables."""

import runpy
from itertools import pairwise
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
import tomlkit
from conftest import BASE, CONTEXT, OWN, ROOT, act, argument, assignments, final, said, withheld
from doubles import Parrot

import swaylab
from swaylab.analysis.measures.shape import gini
from swaylab.numerics import network

CROWD = {
    "groups.all.count": 30,
    "groups.all.jitter": 0.05,
    "network": {"kind": "erdos-renyi", "p": 0.3},
}
TABLES = ("opinions", "heard", "edges", "events")


def by_listener(table, speaker="speaker", listener="listener"):
    return dict(table.group_by(listener).agg(speaker).rows())


@pytest.mark.parametrize("ranking", ["random", "similar", "opposed", "extreme", "popular"])
@pytest.mark.parametrize("kind", ["erdos-renyi", "complete", "implicit"])
def test_each_listener_hears_its_best_neighbours_by_what_was_read(run, monkeypatch, ranking, kind):
    monkeypatch.setattr(network, "WRITTEN_OUT_UP_TO", 0 if kind == "implicit" else 1000)
    keys = {
        "feed": {"size": 3, "ranking": ranking},
        "channel": {"kind": "profile", "profile": "gpt-5.4"},
    }
    results = run(
        CROWD | keys | ({} if kind == "erdos-renyi" else {"network": {"kind": "complete"}})
    )
    follows, e = (
        by_listener(results.edges(), "source", "target"),
        results.utterances(round=2)["evidence"],
    )
    audience = np.bincount(results.edges()["source"])
    for me, heard in by_listener(results.heard(round=2)).items():
        scores = {
            other: {
                "similar": -abs(e[other] - e[me]),
                "opposed": abs(e[other] - e[me]),
                "extreme": abs(e[other] - 0.5),
                "popular": audience[other],
            }.get(ranking, 0)
            for other in follows[me]
        }
        assert len(set(heard)) == len(heard)
        assert sorted(scores[each] for each in heard) == pytest.approx(sorted(scores.values())[-3:])
    assert set(results.events().select("round", "listener", "speaker").rows()) == set(
        results.heard().drop("run", "utterance").rows()
    )
    assert "theory needs a fixed network" in withheld(results)


@pytest.mark.parametrize("written_out", [0, 1000])
def test_ties_are_broken_at_random(run, monkeypatch, written_out):
    monkeypatch.setattr(network, "WRITTEN_OUT_UP_TO", written_out)
    heard = run(
        {"groups.all.opinion": 0.5, "rounds": 300, "feed": {"size": 2, "ranking": "similar"}}
    ).heard()
    counts = heard.group_by("listener", "speaker").len()["len"]
    assert len(counts) == 30
    assert counts.to_list() == pytest.approx([120] * 30, abs=32)


def test_strangers_take_their_share_of_places_and_are_drawn_evenly(run):
    keys = {"groups.all.count": 12, "network": {"kind": "ring", "degree": 4}, "rounds": 200}
    results = run(keys | {"feed": {"size": 4, "strangers": 0.3}})
    gaps = results.heard().select((pl.col("speaker") - pl.col("listener")) % 12)["speaker"]
    shares = np.bincount(gaps) / len(gaps)
    assert len(gaps) == 12 * 4 * 200
    assert shares[0] == 0
    assert shares[3:10] == pytest.approx([0.3 / 7] * 7, abs=0.008)
    assert results.edges().height == 48
    assert run(keys | {"feed.strangers": 1, "controls.isolated": True}).heard(run=1).is_empty()


def test_a_feed_with_room_for_everyone_changes_nothing(run):
    keys = CROWD | {"network.weights": [1, 5]} | act(kind="broadcast", opinion=1, share=0.5)
    plain, fed = run(keys), run(keys | {"feed.size": 100})
    assert final(fed) == pytest.approx(final(plain))
    assert fed.heard().equals(plain.heard())


def test_replies_arguments_and_prompts_use_only_what_was_delivered(run):
    results = run(OWN | {"feed.size": 1, "arguments": [argument("air", known_by=[5])]})
    delivered = set(results.heard().drop("run", "utterance").rows())
    replies = (
        results.utterances().drop_nulls("reply_to").select(pl.col("round") - 1, "agent", "reply_to")
    )
    learned = (
        results.knowledge().drop_nulls("source").select(pl.col("from_round") - 1, "agent", "source")
    )
    assert replies.height
    assert learned.height
    assert {*replies.rows(), *learned.rows()} <= delivered
    results = run(OWN | CONTEXT | {"feed": {"size": 2, "ranking": "similar"}})
    texts = results.utterances(round=0)["text"]
    prompt = results.calls(round=1, agent=0).filter(role="generator")["prompt"].item()
    assert [other for other in range(1, 6) if texts[other] in prompt] == [1, 2]
    assert results.heard(round=0, agent=0)["speaker"].to_list() == [1, 2]


@pytest.mark.parametrize("follow", ["random", "friend-of-friend", "similar"])
@pytest.mark.parametrize("directed", [True, False])
def test_rewiring_keeps_the_edges_and_drops_only_distant_ones(run, follow, directed):
    keys = {"network.directed": directed, "network.weights": [1, 3], "groups.all.kappa": 40}
    results = run(CROWD | keys | {"rewiring": {"follow": follow, "bound": 0.25}})
    graphs = [
        nx.DiGraph(results.edges(round=r).select("source", "target").rows()) for r in range(5)
    ]
    weights = [sorted(results.edges(round=r)["weight"]) for r in range(5)]
    assert weights == [weights[0]] * 5
    assert len({graph.size() for graph in graphs}) == 1
    for round_, (before, after) in enumerate(pairwise(graphs)):
        x = results.opinions(round=round_)["opinion"]
        assert set(results.heard(round=round_).select("speaker", "listener").rows()) == set(
            before.edges
        )
        assert before.edges - after.edges
        assert not nx.number_of_selfloops(after)
        assert all(abs(x[a] - x[b]) > 0.25 for a, b in before.edges - after.edges)
        assert directed or nx.reciprocity(after) == 1
        for a, b in after.edges - before.edges:
            assert follow != "similar" or abs(x[a] - x[b]) <= 0.25
            assert follow != "friend-of-friend" or nx.shortest_path_length(before, a, b) == 2


def test_a_fork_switches_a_feed_on_and_its_echo_is_contrasted(run, cli):
    original, changes = (
        run(CROWD | {"seeds": 3}),
        {"feed.size": 2, "feed.ranking": "similar", "rewiring.rate": 1},
    )
    cli("fork", original.folder, "--round", 2, "--out", "f", *assignments(changes))
    forked = swaylab.load("f")
    assert forked.heard(round=1).equals(original.heard(round=1))
    assert forked.heard(round=2).height == 180
    assert forked.contrasts().filter(measure="heard_variety")["high"].item() < 0
    assert "echo" in forked.findings()["findings"]
    assert "echo" not in original.findings()["findings"]
    assert "feed mechanism (size = 2" in forked.findings()["methods"]


def test_a_stopped_run_resumes_to_the_same_tables(run):
    keys = (
        OWN
        | CROWD
        | {"groups.all.count": 10, "feed.size": 2, "feed.ranking": "opposed", "rewiring.rate": 1}
    )
    with pytest.raises(swaylab.StudyStopped):
        run(keys | {"limits.max_calls": 50}, out="out")
    resumed, whole = run(keys, out="out"), run(keys, Parrot())
    assert all(getattr(resumed, table)().equals(getattr(whole, table)()) for table in TABLES)


def test_your_own_ranking_is_stored_and_opens_without_its_code(run, cli):
    class Nearest:
        def score(self, candidates):
            return -1e-30 * candidates.distance

    keys = CROWD | {"feed": {"size": 2, "ranking": "mine"}}
    run(keys | {"rounds": 2}, out="out", rankings={"mine": Nearest()})
    run(keys, out="out", rankings={"mine": Nearest()})
    built_in = run(keys | {"feed.ranking": "similar"})
    assert all(
        getattr(swaylab.load("out"), table)().equals(getattr(built_in, table)()) for table in TABLES
    )
    assert "only from Python" in cli("fork", "out", "--round", 1, "--out", "f", status=2).err
    Nearest.score = lambda *_: [1]
    with pytest.raises(swaylab.StudyStopped, match="It must return"):
        run(keys, rankings={"mine": Nearest()})
    runpy.run_path(f"{ROOT}/examples/bridging.py", run_name="__main__")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"feed.size": 0}, "feed.size: must be greater than or equal to 1"),
        ({"feed.ranking": "similiar"}, "no ranking 'similiar'"),
        ({"rewiring": {}} | act(kind="edges", cut=[[0, 1]]), "while .rewiring."),
    ],
)
def test_what_cannot_work_is_refused(run, changes, message):
    with pytest.raises(swaylab.InputError, match=message):
        run(changes)


def test_the_echo_measures_by_hand(run):
    results = run(
        {
            "network": nx.star_graph(5),
            "network.shuffle": False,
            "feed.size": 9,
            "groups.all.kappa": "inf",
        }
    )
    (row,) = results.measures().to_dicts()
    assert row["heard_variety"] == pytest.approx(np.linspace(0.1, 0.9, 6)[1:].std(ddof=1))
    assert [row["cross_edges"], row["distant_edges"]] == pytest.approx([3 / 5, 4 / 5])
    assert row["attention_gini"] == pytest.approx(1 / 3)
    assert gini(np.array([2, 2])) == 0


@pytest.mark.slow
def test_the_bundled_studies_give_their_published_results():
    feeds = swaylab.run("feeds").measures()
    random, similar = (
        feeds.filter(condition=f"feed.ranking={name}") for name in ("random", "similar")
    )
    assert random["final_sd"].max() < 0.005
    assert (abs(random["final_mean"] - 0.5) > 0.45).all()
    assert 0.46 <= similar["final_sd"].mean() <= 0.49
    edges = swaylab.run("echo-chambers").measures()
    fixed, rewired = (
        edges.filter(condition=f"rewiring.rate={rate}")["distant_edges"] for rate in (0, 0.5)
    )
    assert 0.22 <= fixed.mean() <= 0.52
    assert rewired.mean() <= 0.03


@pytest.mark.parametrize("keys", [{}, {"feed.size": 2}, {"rewiring.rate": 0.5}])
def test_degroot_needs_a_fixed_network_and_a_forecast_does_not(run, cli, keys):
    keys, fixed = CONTEXT | {"network.kind": "ring", "seeds": 3, "rounds": 12} | keys, not keys
    results = run(keys)
    assert ("DeGroot's limit" in said(results, "consensus")) == fixed
    assert ("λ₂" in cli("report", results.folder).out) == fixed
    Path("s.toml").write_text(tomlkit.dumps(BASE | {"groups": {"all": CONTEXT["groups.all"]}}))
    found = cli("plan", "s.toml", *assignments(keys), "--fit", results.folder, "--json")
    assert found["findings"]["forecast"]["table"]
