"""The social platform: lasting posts, timelines, rankings and measures."""

import re
import zlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import BASE, OWN, UNCORRECTED
from doubles import Parrot, Talker

import swaylab
from swaylab.numerics.arrays import gini
from swaylab.sim.worlds.platform.board import correlation, ei_by_chance
from swaylab.sim.worlds.platform.rankings import weights

USERS = {key: value for key, value in BASE.items() if key != "network"} | {
    "rounds": 60,
    "groups": {"all": {"count": 12, "opinion": [0, 1], "kappa": 2}},
    "platform": {"active": 3},
}
LLM_USERS = OWN | {"groups.all": {"count": 5, "mind": "context", "opinion": [0, 1]}, "rounds": 12}


def play(changes=None, model=None, out="out", **more):
    study = swaylab.Study(USERS).set(changes or {})
    return swaylab.run(study, out, models={"mine": model or Parrot()}, **more)


def choosing(*wanted):
    """A model that takes the first of these actions that it is offered."""

    def reply(request):
        found = (re.search(rf"(?m)^([A-Z])\. {words}", request.prompt) for words in wanted)
        return next((each[1] for each in found if each), None)

    return Talker(reply)


@pytest.mark.parametrize(
    ("ranking", "chances"),
    [
        ("popular", [1 / 8, 2 / 8, 5 / 8]),
        ("downplay", [6 / 13, 5 / 13, 2 / 13]),
        ("outparty", [0.102204, 0.237311, 0.660485]),
    ],
)
def test_a_ranking_draws_with_the_published_chances(ranking, chances):
    found = np.array(weights(ranking, [0, 1, 4], [0, 1, 2]))
    assert found / found.sum() == pytest.approx(chances, abs=1e-6)


@pytest.mark.parametrize(
    "ranking", ["popular", "chronological", "downplay", "outparty", "bridging"]
)
def test_the_tables_and_measures_of_a_platform_agree(ranking):
    results = play({"platform.ranking": ranking})
    actions, posts, heard = results.actions(run=0), results.utterances(run=0), results.heard(run=0)
    assert actions.filter(action="post")["target"].to_list() == posts["id"].to_list()
    seen = heard.join(posts, left_on="utterance", right_on="id", suffix="_posted")
    assert seen.height == heard.height > 0
    assert (seen["round"] > seen["round_posted"]).all()
    assert (seen["listener"] != seen["speaker"]).all()
    assert heard.group_by("round", "listener").len()["len"].max() <= 10
    reposts = actions.filter(action="repost").select("round", listener="agent", utterance="target")
    assert reposts.join(heard, ["round", "listener", "utterance"], "anti").is_empty()
    assert not reposts.drop("round").is_duplicated().any()

    edges = results.edges(run=0)
    follows = actions.filter(action="follow")
    assert sorted(edges.select("target", "source").rows()) == sorted(
        follows.select("agent", "target").rows()
    )
    side = np.sign(results.agents(run=0)["start"].to_numpy() - 0.5)
    between = side[edges["source"]] != side[edges["target"]]
    found = results.measures().filter(run=0).row(0, named=True)
    assert found["ei_index"] == pytest.approx((between.sum() - (~between).sum()) / edges.height)
    assert found["follower_gini"] == pytest.approx(gini(np.bincount(edges["source"], minlength=12)))


def test_a_numeric_user_is_moved_by_its_timeline_and_by_nothing_else():
    results = play()
    events, heard = results.events(run=0), results.heard(run=0)
    columns = ["round", "listener", "speaker"]
    assert sorted(events.select(columns).rows()) == sorted(heard.select(columns).rows())
    opinions = results.opinions(run=0).sort("agent", "round")
    moved = opinions.filter(pl.col("opinion").diff(-1).over("agent").abs() > 1e-12)
    assert set(moved.select("round", "agent").rows()) <= set(
        heard.select("round", "listener").rows()
    )
    assert moved.height
    assert "from agent" in str(results.explain(0, run=0))


def test_homophily_segregates_and_the_random_control_does_not():
    keys = {
        "platform.homophily": 12,
        "groups.all": {"count": 60, "opinion": [0, 1], "kappa": "inf"},
    }
    real, random = play(keys | {"rounds": 200}).measures()["ei_index"]
    assert real < -0.6
    assert abs(random) < 0.3


def test_belief_agents_post_through_a_model_and_are_moved_by_what_is_read():
    results = play(OWN | UNCORRECTED | {"rounds": 8})
    posts = results.utterances(run=0)
    assert posts["text"].str.contains("level").all()
    assert set(results.events(run=0)["evidence"]) <= set(posts["evidence"])
    assert results.calls(run=0).filter(role="generator").height == posts.height


def test_llm_users_repost_and_are_then_asked_whether_to_follow():
    model = choosing("Repost", "Follow", "Write")
    results = play(LLM_USERS | {"groups.all.persona": "a baker"}, model)
    assert set(results.actions(run=0)["action"]) == {"post", "repost", "follow"}
    prompts = " ".join(model.prompts())
    assert "About: a baker" in prompts
    assert re.search(r"\(1 follower, \d reposts?\)", prompts)
    hidden = choosing("Repost", "Follow", "Write")
    play(LLM_USERS | {"groups.all.persona": "a baker", "platform.show": []}, hidden, "hidden")
    assert not re.search(r"About:|[Ff]ollowers?\b", " ".join(hidden.prompts()))


def test_a_timeline_holds_exactly_the_posts_in_the_heard_table():
    results = play(LLM_USERS | {"platform.timeline": 4}, choosing("Write"))
    texts = dict(results.utterances(run=0).select("id", "text").rows())
    offers = results.calls(run=0).filter(pl.col("purpose").str.ends_with("action 1"))
    for round_, agent, prompt in offers.select("round", "agent", "prompt").rows():
        heard = results.heard(run=0, round=round_, agent=agent)["utterance"]
        assert re.findall(r"«(.*?)»", prompt) == [texts[each] for each in heard]


def test_a_reply_names_its_parent_and_an_unfollow_ends_an_edge():
    actions = {"platform.actions": ["post", "reply", "follow", "unfollow"]}
    results = play(LLM_USERS | actions, choosing("Reply", "Write"))
    replies = results.actions(run=0).filter(action="reply")["target"]
    assert results.utterances(run=0)["parent"].drop_nulls().to_list() == replies.to_list() != []
    results = play(LLM_USERS | actions, choosing("Unfollow", "Follow", "Write"), "fickle")
    ended = results.edges(run=0).filter(pl.col("to_round") < 12).height
    assert ended == results.actions(run=0).filter(action="unfollow").height > 0


def test_users_post_about_the_news_where_there_is_no_topic():
    Path("news.csv").write_text("date,headline\n1,Bridge opens\n2,Mill closes\n")
    keys = {"platform": {"news": "news.csv"}, "rounds": 3, "channel": {"generator": "mine"}}
    keys["groups"] = {"all": {"count": 3, "mind": "context"}}
    model = choosing("Write")
    results = swaylab.run(swaylab.Study(keys), "out", models={"mine": model})
    assert all("- Mill closes" in prompt for prompt in model.prompts())
    assert results.calls(run=0).height == 6


def test_a_fork_with_another_ranking_shares_the_past_and_differs_afterwards():
    original = play()
    fork = original.fork(30, "newest", {"platform.ranking": "chronological"})
    assert fork.heard(run=0, round=29).equals(original.heard(run=0, round=29))
    assert not fork.heard(run=0, round=30).equals(original.heard(run=0, round=30))


def test_a_users_own_ranking_picks_the_recommendations_and_replays_without_it():
    class Highest:
        def score(self, candidates):
            return candidates.evidence[:, 0]

    keys = {"platform": {"ranking": "highest", "timeline": 1, "actions": ["post"]}, "rounds": 20}
    play(keys | {"groups.all.kappa": "inf"}, rankings={"highest": Highest()})
    results = swaylab.load("out")
    posts = results.utterances(run=0)
    for round_, listener, _, shown in results.heard(run=0).drop("run").rows():
        others = posts.filter(pl.col("round") < round_, pl.col("agent") != listener)
        assert posts.filter(id=shown)["evidence"].item() == others["evidence"].max()


def test_the_measures_give_independent_values():
    assert ei_by_chance([225, 230, 45]) == pytest.approx(0.157916, abs=1e-6)
    found = correlation(np.abs([-1, 0.5, 0, -0.5]), np.array([3, 1, 0, 0]))
    assert found == pytest.approx(0.866025, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranking", "ginis"),
    [("popular", (0.85, 0.94)), ("downplay", (0.49, 0.74)), ("chronological", (0.35, 0.62))],
)
def test_random_agents_give_the_inequality_that_an_independent_program_found(ranking, ginis):
    parties = {"left": (225, 0.9), "right": (230, 0.1), "neither": (45, 0.5)}
    groups = {name: {"count": n, "opinion": view} for name, (n, view) in parties.items()}
    keys = {"groups": groups, "rounds": 10_000, "seeds": 3, "controls.random": False}
    found = play(keys | {"platform": {"ranking": ranking}}).measures()
    means = found["follower_gini"].mean(), found["repost_gini"].mean()
    assert means == pytest.approx(ginis, abs=0.02)
    assert found["ei_index"].mean() == pytest.approx(0.16, abs=0.04)


FIXED = {"groups.all": {"count": 40, "opinion": [0, 1], "kappa": "inf"}, "seeds": 6, "rounds": 100}


def finding(results, name="platform"):
    return " ".join(results.findings()["findings"][name]["sentences"])


def test_the_findings_claim_planted_segregation_which_random_agents_do_not_reproduce():
    results = play(FIXED | {"platform.homophily": 10})
    assert "followed their own party more often than by chance" in finding(results)
    assert "do not reproduce the E-I index" in finding(results, "random_agents")


def test_the_findings_claim_nothing_where_users_choose_at_random():
    words = finding(play(FIXED | {"controls.random": False}))
    assert "no statistically significant segregation" in words
    assert "More extreme users" not in words


def test_the_findings_claim_that_extreme_users_gain_attention_where_a_ranking_favours_them():
    class Extreme:
        def score(self, candidates):
            return abs(candidates.evidence[:, 0] - 0.5)

    keys = FIXED | {"platform.ranking": "loudest", "controls.random": False}
    words = finding(play(keys, rankings={"loudest": Extreme()}))
    assert "More extreme users gained more followers and more reposts" in words


def test_a_sweep_over_rankings_gives_the_paired_effect_on_inequality():
    sweep = {"platform.ranking": ["popular", "chronological"]}
    results = play(FIXED | {"sweep": sweep, "controls.random": False})
    popular, newest = (
        results.measures().filter(condition=f"platform.ranking={each}")["repost_gini"].mean()
        for each in sweep["platform.ranking"]
    )
    contrast = results.contrasts().filter(measure="repost_gini").row(0, named=True)
    assert contrast["effect"] == pytest.approx(newest - popular)
    assert contrast["high"] < 0


def test_parties_are_favourite_options_and_one_party_has_no_segregation():
    topic = {"name": "vote", "options": ["Ann", "Bo", "Cy"]}
    groups = {name: {"count": 4, "opinion": name} for name in topic["options"]}
    found = play({"topics": [topic], "groups": groups, "platform.ranking": "outparty"}).measures()
    assert found["ei_chance"][0] == pytest.approx(1 - 2 * 3 / 11)
    alike = play({"groups.all.opinion": [0.6, 1]}, out="alike")
    assert "do not fall into several parties" in finding(alike)


def test_a_given_network_says_who_follows_whom_at_the_start():
    Path("follows.csv").write_text("source,target\n0,1\n1,2\n")
    keys = {"network": {"file": "follows.csv", "directed": True}, "groups.all.count": 3}
    platform = {"active": 3, "timeline": 2, "actions": ["post"], "ranking": "chronological"}
    heard = play(keys | {"platform": platform, "rounds": 2}).heard(run=0, round=1)
    pairs = set(heard.select(pl.col("speaker", "listener").cast(int)).rows())
    assert pairs == {(2, 0), (0, 1), (2, 1), (1, 2), (0, 2)}


@pytest.mark.parametrize(
    "intervention",
    [
        {"kind": "edges", "add": [[0, 1]]},
        {"kind": "discredit", "sources": "all"},
        {"kind": "broadcast", "opinion": 1},
    ],
)
def test_an_intervention_that_cannot_apply_is_refused_by_name(intervention):
    with pytest.raises(swaylab.InputError, match=r"interventions\.it: .*\[platform\]"):
        play({"interventions.it": intervention})


def test_a_fork_cannot_change_the_starting_network_midway():
    with pytest.raises(swaylab.InputError, match="network"):
        play().fork(30, "fork", {"network": {"kind": "complete"}})


def test_committed_users_post_their_view_and_bounded_users_ignore_distant_posts():
    commit = {"kind": "commit", "opinion": 1, "agents": [0], "from_round": 10}
    bound = {"kind": "confidence", "bound": 0.1, "agents": [1]}
    results = play({"interventions": {"commit": commit, "bound": bound}})
    assert set(results.utterances(run=0, agent=0).filter(pl.col("round") >= 10)["evidence"]) == {1}
    steps = results.events(run=0, agent=1).filter(pl.col("after") != pl.col("before"))
    assert 0 < steps.height < results.heard(run=0, agent=1).height
    assert (steps["evidence"] - steps["before"]).abs().max() <= 0.2


def varied():
    """A model whose choice depends only on the prompt."""

    def reply(request):
        labels = sorted(re.findall(r"(?m)^([A-Z])\. ", request.prompt))
        if request.role == "coder":
            return str(zlib.crc32(request.prompt.encode()) % 11)
        return labels[zlib.crc32(request.prompt.encode()) % len(labels)] if labels else None

    return Talker(reply)


@pytest.mark.parametrize("ranking", ["popular", "bridging"])
def test_a_run_that_a_cap_stopped_resumes_to_the_same_tables(ranking):
    keys = LLM_USERS | {"platform.ranking": ranking}
    whole = play(keys, varied(), "whole")
    with pytest.raises(swaylab.StudyStopped):
        play(keys | {"limits.max_calls": 40}, varied())
    resumed = play(keys, varied())
    for table in ("actions", "heard", "edges", "utterances"):
        assert getattr(resumed, table)().equals(getattr(whole, table)())
    assert resumed.calls(run=0).height == whole.calls(run=0).height


def test_fit_recovers_numeric_users_and_refuses_llm_users_by_name():
    assert "Friedkin–Johnsen model with stubbornness" in str(play({"seeds": 3}).fit())
    with pytest.raises(swaylab.InputError, match=r"in \[platform\], LLM agents"):
        play(LLM_USERS | {"seeds": 2}, varied(), "llm").fit()


def test_a_users_own_mind_is_told_who_wrote_each_post_that_it_sees():
    told = []

    class Listener:
        def update(self, heard):
            pairs = zip(heard.agent[heard.listener], heard.speaker, strict=True)
            told.extend((heard.round, *map(int, pair)) for pair in pairs)
            return heard.opinion

    keys = {"groups.all": {"count": 12, "opinion": [0, 1], "mind": "own"}, "rounds": 10}
    results = play(keys | {"controls.random": False}, minds={"own": Listener()})
    heard = results.heard(run=0).select("round", "listener", "speaker").rows()
    assert heard
    assert sorted(told) == sorted(heard)


def test_complete_segregation_in_every_run_is_claimed():
    camps = {"left": {"count": 10, "opinion": 0.0}, "right": {"count": 10, "opinion": 1.0}}
    groups = {name: group | {"kappa": "inf"} for name, group in camps.items()}
    keys = {"groups": groups, "seeds": 3, "platform.homophily": 200, "platform.active": 20}
    results = play(keys | {"rounds": 10, "controls.random": False})
    assert results.measures()["ei_index"].to_list() == [-1, -1, -1]
    assert "followed their own party more often than by chance" in finding(results)
