"""Arguments on the exact channel, where they pass as they are."""

import numpy as np
import polars as pl
import pytest
from conftest import argument, final, said, withheld
from scipy.special import expit, logit

import swaylab

CHAIN = {
    "network": {"kind": "ring", "directed": True},
    "arguments": [argument("air", known_by=[0])],
}


def arguers(count=6, opinion=0.5, **traits):
    return {"groups.all": {"count": count, "opinion": opinion, "mind": "arguments", **traits}}


def aired(*names):
    """One a round."""
    return {
        f"interventions.b{at}": {
            "kind": "broadcast",
            "argument": name,
            "from_round": at,
            "to_round": at,
        }
        for at, name in enumerate(names)
    }


def path(results, agent=0):
    return results.opinions(agent=agent)["opinion"].to_numpy()


def spans(results, **where):
    return sorted(results.knowledge().filter(True, **where).drop("run").rows(), key=str)


def test_the_published_steps(run):
    listed = [argument("a", strength=0.2), argument("b", strength=0.8), argument("c", "against")]
    results = run(arguers(1, uptake=0.4) | {"arguments": listed} | aired("a", "b", "c", "a"))
    assert path(results) == pytest.approx([0.5, 0.519231, 0.587731, 0.504530, 0.504530], abs=1e-6)
    assert results.events()["after"].to_list() == pytest.approx(path(results)[1:])


def test_hearing_again_renews_and_the_oldest_is_forgotten(run):
    listed = [argument("a"), argument("b", "against"), argument("c")]
    results = run(
        arguers(1, uptake=1, memory=2) | {"arguments": listed} | aired("a", "b", "a", "c")
    )
    assert path(results) == pytest.approx([1 / 2, 2 / 3, 1 / 2, 1 / 2, 4 / 5])
    assert spans(results, argument="b") == [("0", "b", 2, 3, "broadcast:b1")]


@pytest.mark.parametrize(("side", "share"), [("for", 1), ("against", np.exp(-2 * 0.6))])
def test_bias_turns_away_the_other_side(run, side, share):
    keys = {"arguments": [argument("a", side)], "rounds": 1, "network": {"kind": "ring"}}
    results = run(arguers(3000, 0.8, bias=2) | keys | aired("a"))
    assert results.knowledge().height / 3000 == pytest.approx(share, abs=0.03)


def test_an_argument_takes_a_step_a_round_whatever_the_mind(run):
    for mind in ("arguments", "belief", "bounded", "biased", "context"):
        results = run(CHAIN | {"groups.all": {"count": 6, "opinion": 0.7, "mind": mind}})
        assert spans(results) == [(n, "air", n, 4, n - 1 if n else None) for n in range(5)]
    replies = results.utterances(agent=2).select("reply_to", "argument", "argument_read")
    assert replies.rows()[:3] == [(None, None, None), (1, None, None), (1, "air", "air")]


def test_nobody_argues_against_their_own_side(run):
    listed = [argument("a", known_by=range(3)), argument("b", "against", range(3))]
    keys = {"groups.all": {"count": 3, "opinion": [0.1, 0.9], "kappa": "inf"}, "rounds": 30}
    made = run(keys | {"arguments": listed}).utterances()
    assert [set(made.filter(agent=n)["argument"]) for n in range(3)] == [{"b"}, {"a", "b"}, {"a"}]


def test_each_starts_with_so_many_of_its_own_side(run):
    listed = [argument(f"{side}{n}", side, None) for side in ("for", "against") for n in range(5)]
    known = run(arguers(3, [0.1, 0.9]) | {"arguments": listed, "conversation.known": 4}).knowledge(
        round=0
    )
    in_favour = known.group_by("agent").agg(
        pl.col("argument").str.starts_with("for").sum(), pl.len()
    )
    assert sorted(in_favour.rows()) == [(0, 0, 4), (1, 2, 4), (2, 4, 4)]


@pytest.mark.parametrize("seed", range(3))
def test_opinions_follow_from_the_knowledge_table(run, seed):
    rng = np.random.default_rng(seed)
    sides, strengths = rng.choice([1, -1], 8), rng.uniform(0.1, 1, 8)
    listed = [
        argument(str(n), "for" if side > 0 else "against", None, strength=float(strength))
        for n, (side, strength) in enumerate(zip(sides, strengths, strict=True))
    ]
    keys = {
        "arguments": listed,
        "rounds": 8,
        "seeds": [seed],
        "network": {"kind": "ring", "degree": 4, "shuffle": False},
    }
    keys |= {
        "interventions.it": {"kind": "debunk", "argument": "1", "from_round": 3, "to_round": 5}
    }
    results = run(arguers(12, [0.1, 0.9], memory=3, uptake=0.7, bias=1) | keys)
    held = np.zeros((9, 12, 8))
    for _, agent, name, first, last, _ in results.knowledge().rows():
        held[first : last + 1, agent, int(name)] += 1
    sums = held @ (sides * np.log(1 + 0.7 * strengths))
    expected = expit(logit(np.linspace(0.1, 0.9, 12)) + sums - sums[0])
    assert results.opinions()["opinion"].to_numpy() == pytest.approx(expected.ravel())
    assert held.max() == 1
    assert held.sum(axis=2).max() == 3
    assert not held[3:7, :, 1].any()


def test_strength_and_repetition_weigh_a_belief_step(run):
    keys = {"groups.all.count": 1, "arguments": [argument("a", strength=0.5)]}
    keys |= {"interventions.it": {"kind": "broadcast", "argument": "a"}}
    results = run(keys | {"conversation.repetition": 0.5})
    assert results.events()["weight"].to_list() == [0.5, 0.25, 0.125, 0.0625]
    assert path(results)[1] == pytest.approx((2 * 0.5 + 0.5) / 2.5)
    assert "depends on the argument" in withheld(results)


def test_plain_arguments_leave_beliefs_and_theory_alone(run):
    plain, arguing = run(), run({"arguments": [argument("a", known_by=None)]})
    assert plain.opinions().equals(arguing.opinions())
    assert said(plain, "theory") == said(arguing, "theory")


def test_a_debunk_undoes_an_argument_for_its_audience_alone(run):
    debunk = {"kind": "debunk", "argument": "air", "from_round": 3, "agents": [1, 4]}
    results = run(CHAIN | arguers(uptake=1) | {"interventions.it": debunk, "rounds": 6})
    assert path(results, 1) == pytest.approx([0.5, 2 / 3, 2 / 3, 0.5, 0.5, 0.5, 0.5])
    assert final(results) == pytest.approx([0.5, 0.5, 2 / 3, 2 / 3, 0.5, 0.5])
    assert results.events(agent=1, round=2)["after"].item() == pytest.approx(2 / 3)


def test_a_freed_agent_does_not_jump(run):
    held = {"kind": "commit", "agents": [1], "to_round": 2}
    results = run(CHAIN | arguers() | {"interventions.it": held})
    assert set(path(results, 1)) == {0.5}
    assert spans(results, agent=1) == [(1, "air", 1, 4, 0)]


def test_discredited_sources_count_for_less_or_nothing(run):
    groups = {"source": {"count": 1, "opinion": 0.9}, "rest": {"count": 400, "opinion": 0.1}}
    keys = CHAIN | {"groups": groups, "network": {"kind": "star", "directed": True}, "rounds": 1}
    act = {"kind": "discredit", "sources": "source"}
    some = run(keys | {"interventions.it": act | {"weight": 0.25}})
    assert set(some.events()["weight"]) == {0.25}
    assert some.knowledge().height == pytest.approx(101, abs=30)
    none = run(keys | {"interventions.it": act})
    assert none.knowledge().height == 1
    assert none.events().is_empty()
    assert none.edges().is_empty()


def test_the_message_answered_is_drawn_by_trust(run, tmp_path):
    (tmp_path / "ties.csv").write_text("source,target,weight\n0,2,3\n1,2,1\n")
    keys = {"network": {"file": "ties.csv", "directed": True}, "groups.all.count": 3}
    answered = run(keys | {"conversation": {}, "rounds": 600}).utterances(agent=2)["reply_to"]
    assert answered.mean() == pytest.approx(0.25, abs=0.06)


def test_an_argument_follows_its_assertion_and_its_topic(run):
    topics = [{"name": name, "for": f"More {name}", "against": f"Less {name}"} for name in "xy"]
    keys = {"topics": topics, "arguments": [argument("a", topic="y")], "controls.swapped": True}
    results = run(arguers(1, uptake=1) | keys | aired("a"))
    assert [final(results, n, t)[0] for n in (0, 1) for t in "xy"] == pytest.approx(
        [0.5, 2 / 3, 0.5, 1 / 3]
    )
    assert set(results.arguments()["side"]) == {"for"}


@pytest.mark.parametrize(
    "content",
    [
        b"name,text,side,strength,known_by\nair,Clean air,for,0.5,all\n",
        "My reasons\r\n\r\nName;Text;Side;Strength;Known by\r\n"
        "air; Clean air ;FOR;0,5;all\r\n".encode("utf-16"),
    ],
)
def test_arguments_from_a_table(run, tmp_path, content):
    (tmp_path / "reasons.csv").write_bytes(content)
    results = run({"arguments": "reasons.csv"}, out="out")
    assert results.arguments().rows() == [(0, "air", "Clean air", "for", "transit", 0.5)]
    assert results.knowledge(round=0).height == 6
    (tmp_path / "reasons.csv").write_text("name,text,side\nair,Other words,for\n")
    with pytest.raises(swaylab.InputError, match="different contents"):
        run({"arguments": "reasons.csv"}, out="out")


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"arguments": [argument("a"), argument("a")]}, "two arguments are named 'a'"),
        (
            {"arguments": [argument("a", "maybe")]},
            "side: there is no side 'maybe'. Choose from: for, against",
        ),
        ({"arguments": [argument("a", topic="other")]}, "no topic 'other'"),
        ({"arguments": [argument("a", known_by=[9])]}, "known_by: there is no agent '9'"),
        ({"arguments": []}, "arguments: is empty"),
        ({"arguments": "empty.csv"}, "empty.csv"),
        (CHAIN | aired("aire"), "no argument 'aire'"),
        (CHAIN | {"conversation.write_arguments": 2}, "either arguments or"),
        (CHAIN | {"channel.kind": "pool"}, "cannot hold a conversation"),
        (CHAIN | arguers(memory=1.5), "whole number"),
        (arguers(), "need some"),
        ({"interventions.it": {"kind": "discredit", "sources": "who"}}, "no group 'who'"),
    ],
)
def test_bad_input_is_named(run, tmp_path, keys, error):
    (tmp_path / "empty.csv").write_text("name,text,side\n")
    with pytest.raises(swaylab.InputError, match=error):
        run(keys)


def test_an_earlier_correction_by_forking(run, cli):
    debunk = {"kind": "debunk", "argument": "air", "from_round": 4}
    keys = CHAIN | arguers() | {"interventions.it": debunk, "rounds": 5}
    original = run(keys).folder
    fork = ["fork", original, "--round", 2, "--out", "early", "--set"]
    printed = cli(*fork, "interventions.it.from_round=2").out
    assert "“air” spread to a further 17% of them in the fork, and 50% in" in " ".join(
        printed.split()
    )
    afresh = run(keys | {"interventions.it.from_round": 2})
    assert swaylab.load("early").knowledge().equals(afresh.knowledge())
    assert swaylab.load("early").opinions().equals(afresh.opinions())
    fork[-2] = "other"
    assert "cannot change the arguments" in cli(*fork, "arguments.air.strength=0.5", status=2).err


def test_trace_explain_and_findings_agree(run, cli):
    results = run(CHAIN | arguers(uptake=1))
    traced = cli("trace", results.folder, "--argument", "air", "--json")["findings"]
    assert [row["knew"] for row in traced["reach"]["table"]] == [1, 2, 3, 4, 5]
    assert [(p["speaker"], p["learners"]) for p in traced["passes"]["passes"]] == [
        (str(n), [str(n + 1)]) for n in range(4)
    ]
    assert "reached 4 more" in said(results, "arguments")
    assert "+0.167" in said(results, "arguments")
    why = cli("explain", results.folder, "--agent", 3).out
    assert "+0.693 for “air”, from agent 2 in round 2" in why
    assert "no argument 'rain'" in cli("trace", results.folder, "--argument", "rain", status=2).err
    unheard = said(run({"arguments": [argument("air")]}), "arguments")
    assert "moved" not in unheard
    assert "the most" not in unheard
    assert not {"arguments", "leak"} & set(run().findings()["findings"])
