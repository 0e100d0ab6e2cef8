"""The runs of one seed make each identical request once, and a plan counts it once."""

import itertools
import json
import runpy
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import OWN, ROOT, UNCORRECTED, study
from doubles import Parrot, completion, key_by_run

import swaylab
from swaylab import Reply, StudyStopped
from swaylab.analysis.stats.contrasts import Measures, Outcome, contrasts
from swaylab.runner import counting
from swaylab.runner.counter import CallCounter

TALKERS = OWN | UNCORRECTED | {"groups.all": {"count": 4, "mind": "context", "opinion": [0, 1]}}
ADVERTS = {
    "interventions.ad": {"kind": "broadcast", "text": "Rail is good.", "from_round": 2},
    "sweep": {"interventions.ad.text": ["Rail is good.", "Rail is bad.", "Roads are good."]},
}
SWEEP = TALKERS | ADVERTS


class Unseeded:
    """A model that ignores seeds. It never writes a message twice, and charges $0.01 a call."""

    marks = itertools.count()

    def __init__(self):
        self.requests = []

    def complete(self, request):
        self.requests.append(request)
        mark = next(self.marks)
        text = (request.example or "…").replace("…", f"Thought {mark}.")
        if request.role in ("judge", "appraiser"):
            text = str(mark % 7 - 3) if request.role == "judge" else "0.5"
        return Reply(text, input_tokens=10, output_tokens=2, cost=0.01)


def planned(keys):
    return study(keys).plan(models={"mine": Unseeded()})["findings"]["cost"]["calls"]


def texts(results, run, before):
    said = results.utterances(run=run).filter(pl.col("round") < before)
    return said["text"].to_list()


def estimated(capsys):
    """The calls in the estimate that the last job printed, without its two trials."""
    return int(capsys.readouterr().err.rpartition("Estimate: ")[2].split()[0]) - 2


def test_conditions_share_their_past_and_seeds_share_nothing(run):
    model = Unseeded()
    results = run(SWEEP | {"seeds": 2}, model)
    for seed in (0, 1):
        first, *others = results.runs().filter(seed=seed)["run"]
        assert [texts(results, other, 2) for other in others] == [texts(results, first, 2)] * 2
    assert not set(texts(results, 0, 2)) & set(texts(results, 1, 2))
    # Rounds 0 to 2 are paid for once, and rounds 3 and 4 thrice. The judge reads every message.
    assert len(model.requests) == 2 + 2 * (3 + 2 * 3) * 4 * 2 == results.calls().height
    assert results.findings()["findings"]["usage"]["cost"] == pytest.approx(1.46)


def test_agents_with_the_same_prompt_each_get_a_reply_of_their_own(run):
    results = run(SWEEP | {"groups.all": {"count": 4, "mind": "context"}}, Unseeded())
    assert results.calls(run=0, round=0).filter(role="generator")["prompt"].n_unique() == 1
    assert len(set(texts(results, 0, 1))) == 4


def test_tasks_and_respondents_in_different_arms_share_nothing(run, tmp_path):
    Path("tasks.csv").write_text("id,question,answer\na,How many?,3\nb,How many?,3\n")
    keys = {"channel": {"generator": "mine"}, "groups": {"all": {"mind": "context", "count": 2}}}
    keys |= {"rounds": 1, "network": {"kind": "complete"}, "tasks": {"file": "tasks.csv"}}
    results = swaylab.run(keys, "tasks", models={"mine": Unseeded()})
    assert results.calls()["shared_with"].null_count() == results.calls().height

    Path("panel.csv").write_text("persona\n" + "a voter\n" * 6)
    questions = {name: {"text": "Well?", "scale": [1, 5]} for name in ("a", "b")}
    keys = {"rounds": 0, "channel": {"generator": "mine"}, "questions": questions}
    keys |= {"sweep": {"questions.b.text": ["Well?", "Now?"]}}
    for assign, calls in (({"assign": "random"}, 6 * 2), ({}, 6 * 3)):
        survey = swaylab.Study(keys | {"agents": {"file": "panel.csv"} | assign})
        model = Unseeded()
        plan = survey.plan(models={"mine": model})
        swaylab.run(survey, f"survey-{calls}", models={"mine": model})
        assert len(model.requests) == calls + 1 == plan["findings"]["cost"]["calls"]


def test_two_offers_to_one_agent_get_two_answers():
    @swaylab.register("twice")
    class Twice(swaylab.World):
        def step(self, step):
            step.ask([swaylab.Offer(0, options=["stay", "quit"])] * 2)

    keys = {"channel": {"generator": "mine"}, "groups": {"all": {"mind": "context", "count": 2}}}
    keys |= {"twice": {}, "rounds": 1, "seeds": 1}
    assert swaylab.run(keys, "out", models={"mine": Unseeded()}).calls(round=0).height == 2


def test_a_run_is_exported_whole_and_yet_no_cost_is_counted_twice(run):
    results = run(SWEEP, Unseeded())
    each = [results.calls(run=number) for number in range(3)]
    assert [calls.height for calls in each] == [40] * 3
    assert each[2].filter(round=0)["prompt"].equals(each[0].filter(round=0)["prompt"])
    assert set(each[1].filter(round=0)["shared_with"]) == {"0 2"}
    assert set(results.calls(round=0)["shared_with"]) == {"1 2"}
    assert results.calls(run=2, agent=1).height == 10
    paid = results.calls().drop_nulls("run")["cost"].sum()
    assert sum(calls["cost"].sum() for calls in each) == pytest.approx(paid)


RING = {"network": {"kind": "watts-strogatz", "degree": 2, "p": 0}, "groups.all.count": 12}
CASES = {
    "sweep": {},
    "long": {"rounds": 30, "interventions.ad.from_round": 11},
    "spreading": RING | {"rounds": 14, "interventions.ad.agents": [0]},
    "memories": {"rounds": 26, "sweep": {"groups.all.memory": [3, 22, 40]}},
    "controls": {"controls": {"isolated": True, "swapped": True}},
    "robustness": {"robustness": {"channel.temperature": [0.5, 1]}},
    "lengths": {"sweep": {"rounds": [3, 9]}},
    "meetings": {"meetings": {"turns": 2}, "interventions.ad.agents": [0], "groups.all.count": 8},
    "notes": {"prompts.reflect": "{notes} {others}", "rounds": 9},
    "questions": {"questions.q": {"text": "Well?", "scale": [1, 5], "rounds": [1, 4]}},
    "starts": {"rounds": 12, "sweep": {"interventions.ad.from_round": [1, 5, 9]}},
}


@pytest.mark.parametrize("case", CASES)
def test_a_plan_counts_shared_calls_exactly(run, case):
    keys = SWEEP | CASES[case]
    model = Unseeded()
    run(keys, model)
    assert planned(keys) == len(model.requests)


@pytest.mark.parametrize("sweep", [ADVERTS, {"sweep": {"groups.all.kappa": [1, 8]}}])
def test_where_scores_steer_a_run_the_plan_is_never_too_low(run, sweep):
    keys = OWN | UNCORRECTED | sweep | {"rounds": 6}
    model = Parrot()
    results = run(keys, model)
    unshared = sum(results.calls(run=number).height for number in results.runs()["run"])
    assert len(model.requests) <= planned(keys) < unshared


def test_runs_that_go_side_by_side_send_a_call_once_and_a_cap_holds(run, serve):
    marks = itertools.count()

    def unseeded(body):
        judging = "<<<" in body["messages"][-1]["content"]
        return 200, completion("0" if judging else f"Thought {next(marks)}."), {}

    server = serve(latency=0.01, script=unseeded)
    keys = SWEEP | server.keys
    with pytest.raises(StudyStopped, match="cap of 30 calls"):
        run(keys | {"limits.max_calls": 30}, out="out")
    assert len(server.seen) == 30
    results = run(keys | {"limits.max_calls": 74}, out="out")
    assert len(server.seen) == 74
    assert texts(results, 2, 2) == texts(results, 0, 2)
    assert set(results.calls(round=1)["run"]) == {0}


def test_a_failing_call_is_not_sent_again_by_the_runs_that_waited_for_it(run, serve):
    def failing(_):
        time.sleep(0.05)
        return (500, "Down.", {}) if len(server.seen) > 2 else None

    server = serve(script=failing)
    keys = {"groups.all.count": 2, "limits.retries": 0, "limits.max_calls": 99}
    with pytest.raises(StudyStopped):
        run(SWEEP | server.keys | keys)
    sent = [json.dumps(each["body"]) for each in server.seen]
    assert len(set(sent)) == len(sent)


def test_a_condition_that_is_added_later_pays_only_for_what_differs(run, capsys):
    two = {"sweep": {"interventions.ad.text": ["Rail is good.", "Rail is bad."]}}
    run(SWEEP | two, Unseeded(), out="out")
    model = Unseeded()
    results = run(SWEEP, model, out="out")
    assert texts(results, 2, 2) == texts(results, 0, 2)
    assert len(model.requests) == 2 * 4 * 2 == estimated(capsys)
    model = Unseeded()
    run(SWEEP | {"rounds": 6}, model, out="out")
    assert len(model.requests) == 3 * 2 * 4 * 2 == estimated(capsys)


def test_runs_of_an_earlier_release_keep_their_own_replies_and_serve_new_runs(run, monkeypatch):
    two = SWEEP | {"sweep": {"interventions.ad.text": ["Rail is good.", "Rail is bad."]}}
    with monkeypatch.context() as patch, pytest.raises(StudyStopped):
        key_by_run(patch)
        run(two | {"limits.max_calls": 2 + 40 + 12, "limits.concurrency": 1}, Unseeded(), out="out")
    before = swaylab.load("out").calls()
    model = Unseeded()
    results = run(SWEEP, model, out="out")
    assert texts(results, 1, 1) != texts(results, 0, 1)
    assert texts(results, 2, 2) == texts(results, 0, 2)
    assert len(model.requests) == (40 - 12) + 2 * 4 * 2 == results.calls().height - before.height


def test_the_runs_of_a_fork_share_calls_with_each_other_and_with_the_original(run, capsys):
    results = run(SWEEP, Unseeded())
    model = Unseeded()
    hold = {"interventions.ad.text": "Trams are best."}
    fork = results.fork(1, "fork", hold, models={"mine": model})
    assert texts(fork, 2, 9) == texts(fork, 0, 9)
    assert len(model.requests) == 2 * 4 * 2 == estimated(capsys)
    model = Unseeded()
    other = {"interventions.ad.text": "Rail is bad."}
    fork = results.fork(1, "one", other, run=2, models={"mine": model})
    assert texts(fork, 2, 9) == texts(results, 1, 9)
    assert not model.requests


@pytest.mark.slow
def test_paired_intervals_hold_the_truth_although_pairs_share_their_past(tmp_path):
    coverage = runpy.run_path(str(ROOT / "benchmarks" / "shared_calls.py"))["coverage"]
    for name, _, _, held in coverage(tmp_path, seeds=100, studies=500, sizes=(5,)):
        assert held[5] >= 0.92, name
        assert held[5] <= 0.98 or "few runs" in name, name


@pytest.mark.parametrize("pairs", [3, 5, 20])
@pytest.mark.parametrize("changed", [0.1, 0.3, 1])
def test_an_interval_holds_an_effect_that_changes_only_some_seeds(pairs, changed):
    """A run that is changed at all is drawn anew, as with a model that ignores seeds."""
    dice = np.random.default_rng(0)
    held = []
    for _ in range(2000):
        before = dice.normal(0, 1, pairs)
        after = np.where(dice.random(pairs) < changed, dice.normal(1, 1, pairs), before)
        outcomes = [
            Outcome((("key", level),), seed, "topic", None, {"mean": value})
            for level, values in (("a", before), ("b", after))
            for seed, value in enumerate(values)
        ]
        (found,) = contrasts(outcomes, {"key": "a"}, Measures({"topic": "mean"}))
        held.append(found.effect.low <= changed <= found.effect.high)
    assert np.mean(held) >= 0.92 - 2 * np.std(held) / np.sqrt(len(held))
    assert np.mean(held) <= 0.98 or changed < 1


GROWING = TALKERS | {"groups.all.memory": 1000}
HOSTED = {
    "groups.bot": {"count": 1, "mind": "context", "memory": 1000},
    "meetings": {"host": "bot", "turns": 2},
}


class Wordy(Unseeded):
    def complete(self, request):
        reply = super().complete(request)
        return reply.text.replace("Thought", "é " + "word " * 20)


@pytest.mark.parametrize(
    "keys", [{}, HOSTED, {"prompts.revision": "Round {round}. {stance}\n{history}\nSpeak."}]
)
def test_stored_prompts_grow_linearly_and_are_exported_whole(run, keys):
    stored = {}
    for rounds in (20, 60):
        model = Wordy()
        results = run(GROWING | keys | {"rounds": rounds}, model, out=str(rounds))
        with closing(sqlite3.connect(f"{rounds}/journal.sqlite")) as journal:
            query = "SELECT sum(length(prompt)) FROM calls WHERE role = 'generator'"
            ((stored[rounds],),) = journal.execute(query)
    assert stored[60] < 3.2 * stored[20]
    assert sorted(results.calls()["prompt"]) == sorted(each.prompt for each in model.requests)
    last = results.calls(round=59)["prompt"]
    assert last.equals(results.calls().filter(round=59)["prompt"])


def test_a_plan_reads_no_more_text_for_each_call_in_a_longer_run(monkeypatch):
    ask = CallCounter.ask
    read = []

    def measuring(self, model, request, *more):
        read[-1] += len(request.prompt)
        return ask(self, model, request, *more)

    monkeypatch.setattr(CallCounter, "ask", measuring)
    for rounds in (40, 200):
        read.append(0)
        planned(GROWING | {"meetings": {"turns": 2}, "rounds": rounds})
    assert read[1] < 5.2 * read[0]


@pytest.mark.parametrize("memory", [1000, 30])
def test_a_plan_that_abridges_and_skips_counts_as_many_tokens_as_the_whole(monkeypatch, memory):
    def totals():
        keys = GROWING | ADVERTS | {"rounds": 70, "groups.all.memory": memory}
        cost = study(keys).plan(models={"mine": Unseeded()})["findings"]["cost"]
        return cost["calls"], cost["input_tokens"]

    calls, tokens = totals()
    monkeypatch.setattr(CallCounter, "_abridge", None)
    monkeypatch.setattr(counting, "_changing_rounds", lambda _: set(range(72)))
    assert totals() == (calls, pytest.approx(tokens, rel=0.002))


def test_a_plan_plays_few_of_the_rounds_in_which_only_a_memory_grows(monkeypatch):
    begin = CallCounter.begin_round
    played = []
    monkeypatch.setattr(CallCounter, "begin_round", lambda *given: played.append(begin(*given)))
    assert planned(GROWING | {"rounds": 400}) == 2 + 401 * 4 * 2
    assert len(played) < 20
