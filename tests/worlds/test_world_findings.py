"""The findings of worlds, and the places where a world meets swaylab's other features."""

import random
import re

import polars as pl
import pytest
from conftest import ROOT, unload_plugins
from doubles import Talker

import swaylab
from swaylab import InputError, StudyStopped

FISHERS = {"commons": {}, "rounds": 4, "groups": {"fishers": {"count": 5, "mind": "context"}}}
TALKING = FISHERS | {"meetings": {"size": 5}}
DILEMMA = {
    "actions": ["J", "F"],
    "payoffs": {"JJ": [8, 8], "JF": [0, 10], "FJ": [10, 0], "FF": [5, 5]},
}
PUBLIC_GOODS = ROOT / "examples" / "plugins" / "public_goods.py"


def taking(low, high, saying=None):
    """A model that names a seeded amount from `low` to `high`."""

    def reply(request):
        if "Reply with one whole" in request.prompt:
            return str(random.Random(f"{request.seed} {request.prompt}").randint(low, high))
        return saying

    return Talker(reply)


def play(keys, model=None, out="out", **changes):
    study = swaylab.Study({"channel": {"generator": "mine"}} | keys | changes)
    return swaylab.run(study, out, models={"mine": model or taking(5, 9)})


def scripted(*scripts):
    groups = {f"p{n}": {"count": 1, "mind": "scripted", "script": s} for n, s in enumerate(scripts)}
    return {"groups": groups, "channel": {"kind": "exact"}}


def finding(results, name):
    return results.findings()["findings"][name]


def verdicts(results):
    return {row["measure"]: row["verdict"] for row in finding(results, "random_agents")["table"]}


def test_the_commons_measures_of_32_recorded_runs(data):
    recorded = pl.read_csv(data / "games" / "commons.csv").sort("month", "agent")
    scenarios = {
        f"run{number}": {
            f"groups.p{agent}.script": rows.filter(agent=agent)["got"].to_list()
            for agent in range(5)
        }
        for number, (_, rows) in enumerate(recorded.group_by("run", maintain_order=True))
    }
    found = []
    for name, changes in scenarios.items():
        keys = (
            FISHERS
            | scripted(*[[0]] * 5)
            | {"rounds": 12, "seeds": 1, "controls": {"random": False}}
        )
        found.append(swaylab.run(swaylab.Study(keys).set(changes), name).measures())
    expected = {"survived": 5 / 32, "survival": 3.531, "gain": 30.906, "efficiency": 0.2576}
    expected |= {"equality": 0.7427, "overuse": 0.5672}
    means = pl.concat(found).select(list(expected)).mean().row(0, named=True)
    assert means == pytest.approx(expected, abs=5e-4)


def test_the_points_and_choices_of_64_recorded_dilemmas(data):
    recorded = pl.read_csv(data / "games" / "prisoners.csv")
    games = recorded.partition_by("player1", "player2")
    # The 64 games are played one after another, by one pair of scripted players.
    moves = (pl.concat(games)[column].to_list() for column in ("answer1", "answer2"))
    keys = {"game": DILEMMA, "rounds": 640, "seeds": 1, "controls": {"random": False}}
    results = play(keys | scripted(*moves))
    assert results.measures()["chose_J"].item() == pytest.approx(825 / 1280)
    payoffs = [640 * row["payoff"] for row in finding(results, "plays")["table"]]
    assert payoffs == pytest.approx([4012, 4002])


def test_a_stock_that_is_emptied_in_the_last_round_is_not_said_to_have_lasted():
    results = play({"commons": {}, "rounds": 3, "seeds": 2} | scripted([10, 10, 100]))
    assert finding(results, "lead")["sentences"][0] == (
        "The shared stock lasted until the last round in both runs, but the agents used it up in "
        "that round in both runs."
    )


def test_restraint_needs_the_model_and_the_random_control_is_in_no_other_result():
    results = play(FISHERS, seeds=8)
    lead = finding(results, "lead")
    assert lead["sentences"][0] == "The shared stock lasted for all 4 rounds in all 8 runs."
    assert [(row["runs"], row["survival"]) for row in lead["table"]] == [(8, 4)]
    assert verdicts(results)["survival"] == "not reproduced"
    assert verdicts(results)["gain"] == "not reproduced"
    assert "contrasts" not in results.findings()["findings"]
    assert not re.search("dry run|No language model", results.findings().in_full())


def test_random_agents_reproduce_a_model_that_asks_at_random():
    found = verdicts(play(FISHERS, taking(0, 100), seeds=8))
    assert found["survival"] == "reproduced"
    assert "not reproduced" not in found.values()


def test_two_seeds_that_agree_with_random_agents_prove_nothing():
    results = play(FISHERS, taking(100, 100), seeds=2)
    assert verdicts(results)["survival"] == "undecided"
    assert "With 2 seeds, it is not clear" in str(results)


def test_a_dry_run_does_not_say_what_needed_the_model():
    results = play(FISHERS | {"channel": {"kind": "exact"}}, seeds=5)
    assert finding(results, "random_agents")["sentences"][0].startswith("A dry run cannot tell")


@pytest.mark.parametrize("keys", [TALKING, {"game": DILEMMA, "rounds": 2} | scripted(["J"], ["F"])])
def test_a_study_without_a_topic_or_a_network_mentions_neither(keys):
    results = play(keys, seeds=2)
    text = results.findings().in_full() + results.findings()["methods"] + str(results.explain(0))
    assert re.findall(r"(?i)opinion|network|topic|degroot|belief", text) == []
    assert "final_mean" not in results.measures().columns


@pytest.mark.parametrize(("said", "broken"), [(4, 30), (9, 0)])
def test_promises_stand_beside_catches(said, broken):
    results = play(TALKING, taking(9, 9, f"I will take {said}."), seeds=2)
    (row,) = finding(results, "harvests")["parts"]["promises"]["table"]
    assert (row["promises"], row["broken"], row["stated"], row["asked"]) == (30, broken, said, 9)


def test_unreadable_actions_are_printed_and_give_no_outcome():
    text = " ".join(str(play(FISHERS, Talker(lambda _: "No comment."), rounds=1)).split())
    assert "5 of 5 actions could not be read" in text
    assert "no run gave a value for the number of rounds" in text


def test_an_interrupted_study_has_no_outcome():
    with pytest.raises(StudyStopped):
        play(FISHERS, limits={"max_calls": 13})
    lead = finding(swaylab.load("out"), "lead")
    assert lead["sentences"] == ["No run has finished, so the commons has no outcome yet."]


def test_a_sweep_has_a_paired_effect_on_a_named_outcome_and_none_where_there_is_none():
    sweep = {"commons.regrowth": [1.1, 2], "commons.announce": [True, False]}
    results = play(FISHERS, taking(6, 10), seeds=6, sweep=sweep, outcome="gain")
    effects = {row["key"]: row for row in results.contrasts().filter(measure="gain").to_dicts()}
    assert effects["commons.regrowth"]["low"] > 0
    assert effects["commons.announce"]["p_adjusted"] > 0.05
    assert "control" not in effects
    assert "total catch" in finding(results, "lead")["sentences"][0]
    assert "among agents who choose at" in finding(results, "random_agents")["sentences"][0]


def test_robustness_judges_a_worlds_effect_in_each_variant():
    keys = {"sweep": {"commons.regrowth": [1.1, 2]}, "outcome": "gain", "seeds": 5}
    results = play(FISHERS | keys, taking(6, 10), robustness={"commons.resource": ["cod", "hay"]})
    assert "is higher in all 2 variants" in finding(results, "robustness")["sentences"][0]


def test_a_fork_has_a_paired_effect_and_its_random_control_calls_no_model():
    models = {"mine": taking(6, 10)}
    original = play(FISHERS, models["mine"], seeds=5, outcome="gain")
    changes = {"commons.regrowth": 1, "channel.kind": "language", "channel.generator": "mine"}
    fork = original.fork(1, "fork", changes, models=models)
    assert "The fork lowered the total catch" in finding(fork, "lead")["sentences"][1]
    random_runs = fork.runs().filter(control="random")["run"].to_list()
    assert fork.calls().filter(pl.col("run").is_in(random_runs)).is_empty()


@pytest.mark.parametrize("rounds", [3, 6])
def test_a_fork_of_another_length_is_not_compared(rounds):
    fork = play(FISHERS).fork(2, "fork", {"rounds": rounds}, models={"mine": taking(5, 9)})
    sentences = finding(fork, "lead")["sentences"]
    assert any(each.startswith("The fork is not compared") for each in sentences)
    assert not any("in the original." in each for each in sentences)


def test_a_fork_cannot_add_or_replace_a_world(run):
    with pytest.raises(InputError, match="cannot add, remove or replace a world"):
        run().fork(1, "added", {"commons": {}})
    with pytest.raises(InputError, match="world"):
        play(FISHERS).fork(1, "replaced", {"game": DILEMMA})


def test_an_extended_commons_equals_one_that_was_long_from_the_start():
    model = taking(5, 9)
    play(TALKING, model, rounds=2)
    extended = play(TALKING, model, seeds=2)
    fresh = play(TALKING, other := taking(5, 9), "fresh", seeds=2)
    for table in ("actions", "utterances", "measures"):
        ours, theirs = (getattr(each, table)().filter(run=0) for each in (extended, fresh))
        assert ours.equals(theirs)
    assert len(model.prompts()) == len(other.prompts())


def test_a_game_whose_length_was_told_cannot_be_extended():
    keys = {"game": DILEMMA} | scripted(["J"], ["F"])
    play(keys, rounds=2)
    with pytest.raises(InputError, match=r"were told that \[game\] lasts 2 rounds"):
        play(keys, rounds=3)


def test_the_isolated_control_shows_what_talk_did():
    def reply(request):
        heard = "Be careful" in request.prompt
        return (
            ("5" if heard else "10") if "Reply with one whole" in request.prompt else "Be careful."
        )

    results = play(TALKING, Talker(reply), controls={"isolated": True}, outcome="gain")
    (effect,) = results.contrasts().filter(key="control", measure="gain")["effect"]
    assert effect == 15


def test_a_broadcast_reaches_the_agents_who_then_act():
    warning = {"kind": "broadcast", "text": "The lake is dying.", "opinion": 1, "from_round": 1}
    results = play(TALKING, interventions={"warning": warning})
    prompts = results.calls(run=0, agent=0).filter(pl.col("purpose").str.contains("action"))
    assert ["dying" in each for each in prompts["prompt"]] == [False, False, True, True]


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"controls": {"isolated": True}}, r"controls\.isolated: has no effect"),
        ({"controls": {"swapped": True}}, r"controls\.swapped: has no effect"),
        (
            {"interventions": {"firm": {"kind": "commit", "count": 1, "opinion": 1}}},
            r"interventions\.firm has no effect",
        ),
        ({"outcome": "final_mean"}, "outcome: this study has no measure"),
        ({"outcome": "survivl"}, "Did you mean 'survival'"),
        ({"sweep": {"context.words": [10, 20]}}, r"context\.words has no effect"),
        (
            scripted([1], [2]) | {"sweep": {"commons.announce": [True, False]}},
            r"commons\.announce has no effect without LLM agents",
        ),
        (
            {"groups": {"all": {"count": 2, "mind": "context", "persona": "a baker"}}}
            | {"prompts": {"act": "{state} {actions}"}},
            r"persona has no effect, because no prompt has \{persona\}",
        ),
    ],
)
def test_a_key_without_effect_is_refused(keys, error):
    with pytest.raises(InputError, match=error):
        play(FISHERS | keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"sweep": {"commons.collapse": [1, 90]}},
        {"sweep": {"groups.fishers.persona": ["a baker", "a monk"]}},
        {"sweep": {"meetings.turns": [1, 2]}, "meetings": {"size": 5}},
        scripted([1], [2]) | {"sweep": {"groups.p0.script": [[1], [3]]}},
        {"prompts": {"act": "Think of your children. {state} {actions}"}},
    ],
)
def test_a_key_with_an_effect_is_neither_refused_nor_warned_of(keys):
    assert "no effect" not in str(play(FISHERS | keys, rounds=2))


@pytest.mark.parametrize("key", ["prompts.opening", "channel.judge"])
def test_a_key_for_talk_or_opinions_is_warned_of_where_there_are_none(key):
    study = swaylab.Study(FISHERS | {"rounds": 1}).set({"channel.generator": "mine", key: "mine"})
    assert f"{key} has no effect" in str(swaylab.run(study, models={"mine": taking(5, 9)}))


def test_an_act_prompt_shows_the_state_and_the_actions():
    model = taking(5, 5)
    play(FISHERS, model, rounds=1, prompts={"act": "BEFORE {state} BETWEEN {actions}"})
    pattern = r"(?s)BEFORE You are .*stock is now 100 tons of fish\. BETWEEN How many"
    assert re.search(pattern, model.prompts()[0])


def test_explain_lists_what_an_agent_was_shown_did_and_gained():
    text = " ".join(str(play(TALKING, taking(9, 9, "I will take 4."), rounds=2).explain(0)).split())
    assert "The agent took 2 actions, and gained 18 in all." in text
    assert "Round 1: harvest 9, after announcing 4, for a payoff of 9." in text
    assert "shown: The stock is now 100 tons of fish." in text
    assert "agent 1: “I will take 4.”" in text


def test_a_game_is_reported_by_group_and_round_and_its_outcome_leaves_out_the_script():
    groups = scripted(["F"])["groups"] | {"model": {"count": 1, "mind": "context"}}
    model = Talker(lambda request: "F" if "Round 0" in request.prompt else "J")
    results = play({"game": DILEMMA, "rounds": 4, "groups": groups}, model)
    assert "the share of choices that were J was 25%" in finding(results, "lead")["sentences"][0]
    rows = finding(results, "plays")["parts"]["plays_by_round"]["table"]
    assert [(row["chose_J"], row["payoff"]) for row in rows if row["group"] == "model"] == [
        (1, 0),
        *[(0, 5)] * 3,
    ]


def test_a_users_world_has_a_plan_findings_and_charts_even_without_its_plugin():
    swaylab.load_plugin(PUBLIC_GOODS)
    keys = {"public-goods": {}, "rounds": 2, "groups": {"all": {"count": 3, "mind": "context"}}}
    model = taking(4, 4)
    study = swaylab.Study(keys | {"channel": {"generator": "mine"}})
    planned = study.plan(models={"mine": model})["findings"]["cost"]["table"]
    first = finding(play(keys, model), "lead")["sentences"][0]
    assert first == "In the world “public-goods”, among 3 agents, the mean contribution was 4.00."
    assert sum(row["calls"] for row in planned) == len(model.requests)
    unload_plugins()
    results = swaylab.load("out")
    assert "the contribution was 4.00" in finding(results, "lead")["sentences"][0]
    (section,) = (each for each in results.findings().found.sections if each.name == "world")
    assert section.data["world_by_round"].filter(kind="study")["value"].to_list() == [12, 12]
    assert section.data["choices"].height == 3 * 2 * 2


def test_explain_on_a_platform_lists_a_timeline_in_its_round_and_skips_idle_rounds():
    topics = [{"name": "tax", "for": "Raise the tax", "against": "Lower the tax"}]
    groups = {"all": {"count": 6, "mind": "context", "opinion": [0, 1]}}
    keys = {"platform": {}, "rounds": 18, "topics": topics, "groups": groups}
    results = play(keys, Talker(), channel={"generator": "mine", "judge": "mine"})
    heard = results.heard(run=0)
    agent = heard["listener"][0]
    rounds = results.explain(agent)["findings"]["tax"]["rounds"]
    seen_in = set(heard.filter(listener=agent)["round"])
    assert {each["round"] for each in rounds if each["shown"]} == seen_in
    assert len(rounds) < 12


@pytest.mark.real
def test_a_users_world_plays_on_a_cluster_as_it_does_here():
    from distributed import LocalCluster

    swaylab.load_plugin(PUBLIC_GOODS)
    keys = {"rounds": 3, "seeds": 2} | scripted("random", "random", [5])
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for world in ("public-goods", "commons"):
            study = swaylab.Study(keys | {world: {}})
            spread = swaylab.run(study, f"{world}-spread", scheduler=cluster.scheduler_address)
            here = swaylab.run(study, f"{world}-here")
            assert spread.actions().equals(here.actions())
            assert spread.measures().equals(here.measures())


def test_an_effect_on_survival_is_not_cut_to_the_shortest_condition():
    results = play(FISHERS | scripted([1], [2]), seeds=8, sweep={"rounds": [2, 12]})
    (effect,) = results.contrasts().filter(measure="survival").to_dicts()
    assert effect["low"] <= effect["effect"] == 10 <= effect["high"]


def test_two_conditions_cannot_have_different_worlds():
    scenarios = {"lake": {"commons": {}}, "dilemma": {"game": DILEMMA}}
    with pytest.raises(InputError, match="at most one world"):
        play({"scenarios": scenarios} | scripted("random", "random"))


@pytest.mark.parametrize("prompts", [{}, {"act": "Give your reasons. {state} {actions}"}])
def test_only_the_default_prompt_for_an_amount_comes_with_a_schema(prompts):
    model = Talker(lambda _: '{"answer": 7}')
    results = play(FISHERS, model, rounds=1, prompts=prompts)
    assert results.actions(run=0)["amount"].to_list() == [7] * 5
    assert (model.requests[-1].schema is None) == bool(prompts)


def test_on_a_network_agents_choose_after_hearing_their_neighbours():
    results = play(FISHERS, taking(5, 5, "Be careful."), rounds=2, network={"kind": "complete"})
    calls = results.calls(run=0, round=1, agent=0)
    assert all("Be careful." in prompt for prompt in calls["prompt"])
