"""Surveys from the study file to the page: calls, conditions, real answers, talk and refusals."""

import random
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from doubles import Talker, completion
from llm.test_batches import provider as provider
from pytest import approx

import swaylab
from swaylab import InputError, StudyStopped

TEXT = "questions.fee.text"
MESSAGES = [{"name": "plain", "value": "Pay a fee?"}, {"name": "kind", "value": "Please pay?"}]
TALK = {"rounds": 1, "seeds": 3, "network.kind": "complete"}


class Respondent:
    """Answers by the persona's level. "Please" adds 2, until the respondent has heard others."""

    def __init__(self, pleased=lambda level: 2):
        self.prompts, self.pleased = [], pleased

    def complete(self, request):
        self.prompts.append(prompt := request.prompt)
        if request.role == "generator":
            return "I have my reasons."
        level = int(found[1]) if (found := re.search(r"level (\d)", prompt)) else 1
        if "exactly one of" in prompt:
            return "yes" if level > 2 else "no"
        moved = "Please" in prompt and "Agent " not in prompt
        return str(level + moved * self.pleased(level) + random.Random(prompt).randint(0, 1))


def panel(size=60, name="panel.csv", **columns):
    rows = np.arange(size)
    table = {"id": rows, "n": rows, "level": 1 + rows % 4, "half": np.where(rows % 4 < 2, "a", "b")}
    table["arm"] = np.where(rows % 8 < 4, "plain", "kind")
    pl.DataFrame(table | columns, strict=False).write_csv(name)


def survey(changes=None, size=60, **columns):
    panel(size, **columns)
    keys = {
        "rounds": 0,
        "agents": {"file": "panel.csv", "persona": "person {n} of level {level}"},
        "questions": {"fee": {"text": "Pay a fee?", "scale": [1, 7]}},
        "channel": {"generator": "mock"},
    }
    return swaylab.Study(keys).set(changes or {})


def ask(study, out="out", model=None, **more):
    return swaylab.run(study, out, models={"mock": model or Respondent()}, **more)


def lead(results):
    return " ".join(results.findings()["findings"]["lead"]["sentences"])


def asked(results):
    return results.calls().filter(pl.col("run").is_not_null())


def test_a_plain_survey_makes_one_call_for_each_answer_and_keeps_questions_apart():
    results = ask(survey({"questions.vote": {"text": "Vote?", "choices": ["yes", "no"]}}))
    calls = asked(results)
    assert calls["role"].to_list() == ["respondent"] * 120
    assert not any("Vote?" in prompt and "fee" in prompt for prompt in calls["prompt"])
    assert results.estimates().select("question", "mean").row(1) == ("vote.yes", approx(0.5))
    assert "describes the model" in lead(results)


def test_a_question_that_gets_no_usable_answer_stops_before_everyone_is_paid_for():
    model = Talker(lambda request: "Hard to say." if "Pay a fee?" in request.prompt else None)
    with pytest.raises(swaylab.StudyStopped, match="None of the first 30 replies to the question"):
        ask(survey(size=300), model=model)
    assert len(model.requests) < 300
    assert ask(survey({"limits.max_missing": 1}, 300), model=model).answers().height == 300


def test_a_question_sees_an_earlier_answer_only_on_request():
    results = ask(survey({"questions.why": {"text": "Sure?", "scale": [1, 7], "after": "fee"}}, 4))
    first = results.answers(agent=3).filter(question="fee")["answer"].item()
    prompt = next(each for each in results.calls(agent=3)["prompt"] if "Sure?" in each)
    assert f"Pay a fee?\nYou answered: {first}" in prompt


def test_groups_answer_a_survey_without_a_table():
    keys = {"groups": {"all": {"count": 5, "persona": "of level 3"}}}
    keys |= {
        "questions": {"fee": {"text": "Fee?", "scale": [1, 7]}},
        "channel": {"generator": "mock"},
    }
    results = ask(swaylab.Study(keys))
    assert results.estimates()["n"].to_list() == [5]
    assert "hardly vary" in str(results)


def test_the_mean_uses_the_weights_and_averages_a_respondents_seeds_first():
    weights = np.arange(60) % 4
    results = ask(survey({"agents.weight": "wt", "seeds": 3}, wt=weights))
    means = results.answers().group_by("agent").agg(pl.mean("value")).sort("agent")["value"]
    (row,) = results.estimates().to_dicts()
    assert row["mean"] == approx(np.average(means, weights=weights))
    assert (row["n"], row["effective_n"]) == approx((45, 90**2 / 210))
    assert "seeds" not in results.findings().in_full()


@pytest.mark.parametrize(("assign", "calls"), [(None, 120), ("arm", 60), ("random", 60)])
def test_a_planted_message_wins_within_and_between_respondents(assign, calls):
    results = ask(survey({f"sweep.{TEXT}": MESSAGES, "agents.assign": assign}))
    assert asked(results).height == calls
    assert asked(results)["agent"].n_unique() == 60
    (effect,) = results.contrasts().to_dicts()
    assert effect["low"] < 2 < effect["high"]
    assert f"{effect['effect']:+.2f} [{effect['low']:+.2f}, {effect['high']:+.2f}]" in lead(results)
    assert results.estimates()["p_best"].to_list() == approx([0, 1], abs=1e-3)


def test_a_message_without_effect_has_no_significant_margin():
    results = ask(survey({f"sweep.{TEXT}": MESSAGES}), model=Respondent(lambda level: 0))
    assert "not statistically significant" in lead(results)


@pytest.mark.parametrize(
    ("pleased", "gaps"), [(lambda level: 2 * (level > 2), 1), (lambda _: 2, 0)]
)
def test_subgroups_differ_only_where_a_difference_is_planted(pleased, gaps):
    study = survey({f"sweep.{TEXT}": MESSAGES, "agents.keep": ["half"]})
    results = ask(study, model=Respondent(pleased))
    assert f"By half, {gaps} of 1 gap" in str(results.compare(by="half"))
    assert results.contrasts(by="half")["group"].to_list() == [None, "a", "b", "b minus a"]


def test_real_answers_overturn_an_effect_that_only_the_model_has():
    real = [1 + row % 4 if row < 128 else None for row in range(240)]
    changes = {f"sweep.{TEXT}": MESSAGES, "agents.assign": "arm", "questions.fee.human": "real"}
    results = ask(survey(changes, 240, real=real))
    by_source = dict(
        results.estimates().group_by("source").agg(pl.col("mean").diff().last()).rows()
    )
    assert by_source == approx({"combined": 0, "people": 0, "simulated": 2}, abs=0.25)
    assert re.match(
        r"Corrected by 128 real.*not statistically significant.*worth \d+", lead(results)
    )


def test_one_column_of_real_answers_cannot_correct_a_comparison_within_respondents():
    changes = {f"sweep.{TEXT}": MESSAGES, "questions.fee.human": "real"}
    results = ask(survey(changes, real=1 + np.arange(60) % 4))
    assert results.contrasts()["source"].to_list() == ["simulated"]
    assert "same real answers" in str(results)


@pytest.mark.parametrize("seed", range(6))
def test_no_prompt_depends_on_a_real_answer_and_the_page_has_none(seed):
    dice = random.Random(seed)
    extras = [
        TALK | {"seeds": 1},
        {"agents.keep": ["*"]},
        {f"sweep.{TEXT}": MESSAGES, "agents.assign": "arm"},
        {"prompts.system": "You are {name}, {persona}."},
        {"questions.why": {"text": "Sure?", "scale": [1, 7], "after": "fee"}},
    ]
    changes = {"questions.fee.human": "real"}
    for extra in dice.sample(extras, 3):
        changes |= extra
    prompts = []
    for copy in "ab":
        real = [round(dice.uniform(1, 7), 6) for _ in range(16)]
        results = ask(survey(changes, 16, real=real), copy, model := Respondent())
        prompts.append(sorted(model.prompts))
    assert prompts[0] == prompts[1]
    assert "real" not in results.agents().columns
    if seed < 2:
        results.report()
        files = (path for path in Path("b").rglob("*") if path.suffix in (".html", ".csv", ".txt"))
        shared = " ".join(path.read_text("utf-8") for path in files)
        assert not [value for value in real if str(value) in shared]


HUMAN = {"questions.fee.human": "real"}
BY_ARM = {f"sweep.{TEXT}": MESSAGES, "agents.assign": "arm"}


@pytest.mark.parametrize(
    ("changes", "cells", "message"),
    [
        ({"agents.weight": "wt"}, {"wt": [1, -1, 1]}, "line 3: wt is -1"),
        ({"agents.weight": "wt"}, {"wt": [1, 1, None]}, "line 4: wt is empty"),
        ({"agents.weight": "wt"}, {"wt": ["1", "NA", "1"]}, "line 3: wt 'NA' is not a number"),
        ({"agents.weight": "wt"}, {"wt": [0, 0, 0]}, "every weight"),
        (BY_ARM, {"arm": ["plain", "kind", "rude"]}, "line 4: arm 'rude' names no condition"),
        (BY_ARM, {"arm": ["plain"] * 3}, "no row .* is in the condition 'kind'"),
        ({"agents.assign": "arm"}, {}, "needs two or more conditions"),
        (HUMAN, {"real": [1, 9, 2]}, "line 3: real is 9, but must lie from 1 to 7"),
        (HUMAN | {"agents.persona": "{Real}"}, {}, "agents.persona: .* holds real answers"),
        (HUMAN | {"agents.keep": ["real"]}, {}, "agents.keep: .* holds real answers"),
        (HUMAN | {"agents.keep": ["*"], TEXT: "{real}?"}, {}, "text: .* holds real answers"),
        ({"questions.fee.human": "opening"}, {"opening": [1, 2, 3]}, "Rename the column"),
        (HUMAN | BY_ARM | {"agents.assign": "random"}, {}, "a condition of their own"),
        (HUMAN | TALK | {"questions.fee.rounds": [1]}, {}, "before any talk"),
        ({"questions.fee.after": "fee"}, {}, "no earlier question"),
        ({"controls.swapped": True}, {}, "a survey cannot have controls.swapped"),
        ({"controls.isolated": True}, {}, "controls.isolated needs rounds"),
        ({"sweep.questions.fee.scale": [[1, 7], [1, 9]]}, {}, "possible answers differ"),
        ({"agents.assign": "random", "sweep.belief.gamma": [0.5, 1]}, {}, "has no effect"),
    ],
)
def test_a_fault_is_refused_by_its_row_or_its_key(changes, cells, message):
    with pytest.raises(InputError, match=message):
        ask(survey(changes, 3, **cells))


def test_an_effect_that_talk_erases_does_not_survive():
    results = ask(survey({f"sweep.{TEXT}": MESSAGES} | TALK, 24))
    assert results.contrasts().select("round", pl.col("p_adjusted") < 0.05).rows() == [
        (0, True),
        (1, False),
    ]
    assert re.search(r"changed by -\d.*?, which is statistically.*its 3 repeats", lead(results))
    assert asked(results).height == 2 * 3 * 24 * 3  # two answers and one message each


def test_no_interval_leaves_the_scale_even_with_two_discussions():
    results = ask(survey({f"sweep.{TEXT}": MESSAGES} | TALK | {"seeds": 2}, 4))
    assert results.estimates()["low"].min() == 1
    assert results.estimates()["high"].max() <= 7
    assert results.contrasts()["low"].min() >= -6
    assert results.contrasts()["high"].max() <= 6


def test_one_discussion_has_no_interval_and_its_control_has_one():
    results = ask(survey(TALK | {"seeds": 1, "controls.isolated": True}, 8))
    assert results.estimates()["low"].is_null().to_list() == [False, True, False]


def test_the_generator_rates_the_talk_where_the_judge_is_never_called():
    coded = {"questions.tone": {"text": "Rate {text}", "scale": [1, 7], "about": "utterance"}}
    results = ask(survey(TALK | coded, 3))
    assert results.answers().filter(question="tone").height == 9


def test_an_audit_of_a_study_without_a_topic_is_refused():
    with pytest.raises(InputError, match="has no topic"):
        survey().audit()


def test_a_batch_gives_the_same_estimates_and_waits_for_earlier_answers(provider):
    provider.reply = lambda body, _: completion(str(len(str(body["messages"])) % 7 + 1))
    changes = BY_ARM | {"questions.why": {"text": "Sure?", "scale": [1, 7], "after": "fee"}}
    changes |= {"channel.generator": "openai/gpt-4o-mini"}
    direct = swaylab.run(survey(changes, 16), "direct")
    batched = swaylab.run(survey(changes | {"limits.batch": True}, 16), "batched")
    assert batched.estimates().equals(direct.estimates())
    assert len(provider.batches) == 2


def test_a_fork_lets_a_plain_survey_talk_without_asking_again():
    plain = ask(survey({f"sweep.{TEXT}": MESSAGES, "agents.assign": "arm"}, 16))
    models = {"mock": (model := Respondent())}
    talked = plain.fork(0, "talked", {"rounds": 1, "network.kind": "complete"}, models=models)
    assert talked.estimates().filter(round=0).equals(plain.estimates())
    assert len(model.prompts) <= 16 * 2 + 2  # a message, a last answer, and a trial of each role


def test_a_fork_cannot_reword_a_question_that_people_answered():
    results = ask(survey(HUMAN, 4, real=[1, 2, 3, 4]))
    with pytest.raises(InputError, match="real people have answered"):
        results.fork(0, "fork", {TEXT: "Please?"}, models={"mock": Respondent()})


def test_two_folders_are_compared_over_their_shared_respondents():
    plain = ask(survey())
    kind = plain.fork(0, "kind", {TEXT: "Please pay?"}, models={"mock": Respondent()})
    assert plain.contrasts(kind).select("effect", "pairs").row(0) == (approx(2, abs=0.3), 60)


def test_a_stopped_survey_resumes_without_paying_again():
    model = Respondent()
    with pytest.raises(StudyStopped):
        ask(survey(BY_ARM | {"limits.max_calls": 40}), model=model)
    resumed = ask(survey(BY_ARM), model=model)
    assert len(model.prompts) == 61
    assert resumed.estimates().equals(ask(survey(BY_ARM), "whole").estimates())


def test_each_respondent_takes_part_in_every_variant_of_robustness():
    results = ask(
        survey(BY_ARM | {"robustness.prompts.system": ["Be {persona}", "Play {persona}"]})
    )
    assert results.estimates()["n"].to_list() == [32, 28]
    assert results.robustness()["effect"].to_list() == approx([2, 2], abs=0.5)
    assert "statistically significant in 2" in results.findings().in_full()


@pytest.mark.real
def test_a_survey_on_a_cluster_equals_one_run_here(serve):
    from distributed import LocalCluster

    study = survey(BY_ARM | serve(script=lambda _: (200, FOUR, {})).keys, 16)
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        spread = swaylab.run(study, "spread", scheduler=cluster.scheduler_address)
    assert spread.estimates().equals(swaylab.run(study, "here").estimates())


FOUR = {"choices": [{"message": {"role": "assistant", "content": "4"}, "finish_reason": "stop"}]}
FIELDS = {"simulated": "twin", "human": "human", "sampled": "in_sample"}


def test_an_import_gives_the_analysis_of_the_run_that_it_came_from():
    real = [1 + row % 3 if row < 40 else None for row in range(60)]
    ours = ask(
        survey(BY_ARM | HUMAN | {"agents.weight": "wt"}, real=real, wt=1 + np.arange(60) % 5)
    )
    table = pl.read_csv("panel.csv").join(ours.answers(), left_on="id", right_on="agent")
    table.sort("id").drop("agent", strict=False).write_csv("elsewhere.csv")
    fields = {"simulated": "value", "human": "real", "weight": "wt", "condition": "arm"}
    theirs = swaylab.import_results("elsewhere.csv", fields=fields, scale=(1, 7))
    assert lead(theirs) == lead(ours)


def test_the_organ_donors_twins_are_corrected(data):
    results = swaylab.import_results(data / "people/twins-organ.csv", fields=FIELDS)
    effects = dict(results.estimates().group_by("source").agg(pl.col("mean").diff().last()).rows())
    expected = {"simulated": 0.338093, "people": 0.050082, "combined": 0.045761}
    assert effects == approx(expected, abs=1e-6)
    assert results.contrasts().select("low", "high").row(0) == approx((-0.126, 0.217), abs=0.005)


def test_the_privacy_twins_hardly_vary_and_are_worth_nobody(data):
    results = swaylab.import_results(data / "people/twins-privacy.csv", fields=FIELDS, scale=(1, 7))
    assert "worth no extra people" in lead(results)
    assert "hardly vary" in str(results)
    best = results.estimates().filter(source="combined", condition="BT")["p_best"].item()
    assert best == approx(0.99, abs=0.01)


def test_a_plan_counts_the_real_people_that_a_precision_needs():
    def people(study, **wanted):
        return study.plan(models={"mock": Respondent()}, **wanted)["findings"]["people"]["people"]

    assert people(survey(), precision=0.3) == approx(385, abs=3)
    study = survey(HUMAN, 400, real=[1 + row % 4 if row < 60 else None for row in range(400)])
    assert people(study, precision=0.2, pilot=ask(study)) < people(study, precision=0.2) / 2


def test_the_bundled_message_test_ranks_its_messages_on_the_page():
    results = ask(swaylab.Study("message-test").small().set({"channel.generator": "mock"}))
    results.report()
    assert "simulated respondents after the rounds" in Path("out/figures/ranking.svg").read_text()
