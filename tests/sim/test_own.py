"""A user's own mind."""

import runpy

import numpy as np
import pytest
from conftest import OWN, ROOT, act, final, withheld
from doubles import Parrot

import swaylab

EXAMPLE = ROOT / "examples" / "repulsion.py"
Repulsion = runpy.run_path(str(EXAMPLE))["Repulsion"]
MINE = {"groups.all.mind": "Mine"}


class Rule:
    def __init__(self, update):
        self.update = update


@pytest.mark.parametrize(("start", "factor"), [([0.45, 0.55], 0.6), ([0.25, 0.75], 1.4)])
def test_repulsion_scales_a_pairs_gap(run, start, factor):
    pair = MINE | {"groups.all.count": 2, "groups.all.opinion": start, "rounds": 1}
    ends = final(run(pair, minds={"mine": Repulsion()}))
    assert np.ptp(ends) == pytest.approx(factor * np.ptp(start))


def test_the_example_is_short_and_runs(capsys):
    assert len(EXAMPLE.read_text().splitlines()) <= 30
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "ended in 2 clusters" in capsys.readouterr().out


@pytest.mark.parametrize(
    "channel", [{}, OWN, OWN | {"channel.kind": "pool", "channel.per_stance": 2}]
)
def test_its_results_open_without_its_code_and_match_the_same_built_in_rule(run, cli, channel):
    def degroot(heard):
        mean = np.bincount(heard.listener, heard.weight * heard.evidence, len(heard.opinion))
        return (heard.opinion + mean) / 2

    shared = channel | {"groups.rest": {"count": 3}, "network": {"kind": "ring", "weights": [1, 3]}}
    shared |= act(kind="commit", agents=[1], opinion=1, from_round=2, to_round=2)
    mine = run(shared | MINE, minds={"mine": Rule(degroot)})
    built_in = run(shared | {"groups.all.mind": "biased", "groups.all.bias": 0})
    numbers = ["weight", "before", "after"]
    np.testing.assert_allclose(mine.events()[numbers], built_in.events()[numbers], atol=1e-12)
    cli("export", mine.folder, "events", "--to", "events.csv")
    assert "“mine”" in cli("report", mine.folder, "--json")["methods"]
    assert "Round 0: from" in cli("explain", mine.folder, "--agent", 0).out
    assert "your own" in withheld(mine)
    assert (
        "There is no mind 'mine'"
        in cli("fork", mine.folder, "--round", 1, "--out", "f", status=2).err
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: 1 / 0, "raised ZeroDivisionError"),
        (lambda x: x * np.nan, "returned NaN"),
        (lambda x: x[1:], r"shape \(5,\)"),
        (lambda x: 0.5, r"shape \(\)"),
        (lambda x: x + 2, "returned 2.1"),
        (lambda x: None, "returned None"),
        (lambda x: "high", "returned high"),
    ],
)
@pytest.mark.parametrize("channel", [{}, OWN])
def test_a_faulty_mind_stops_the_study_and_loses_nothing(run, channel, fault, message):
    model, sound = Parrot(), {"mine": Rule(lambda heard: heard.opinion)}
    faulty = Rule(lambda heard: fault(heard.opinion) if heard.round == 2 else heard.opinion)
    with pytest.raises(
        swaylab.StudyStopped, match=f"round 2 of run 0, the mind 'mine' .*{message}"
    ):
        run(MINE | channel, model, "out", minds={"mine": faulty})
    assert swaylab.load("out").opinions()["round"].max() == 2
    resumed, whole = (
        run(MINE | channel, model, "out", minds=sound),
        run(MINE | channel, minds=sound),
    )
    assert resumed.utterances().equals(whole.utterances())
    assert len(model.requests) == whole.calls().height


def test_chance_and_memory_survive_resuming_and_a_changed_rule_is_refused(run):
    def wander(heard):
        heard.state["drift"] = heard.state.get("drift", 0) + heard.rng.normal(0, 0.01, 6)
        return np.clip(heard.opinion + heard.state["drift"], 0, 1)

    minds, longer = {"mine": Rule(wander)}, MINE | {"seeds": 2, "rounds": 7}
    run(MINE | {"seeds": 2}, out="out", minds=minds)
    with pytest.raises(swaylab.InputError, match="does not give the opinions that are stored"):
        run(longer, out="out", minds={"mine": Repulsion()})
    assert (
        run(longer, out="out", minds=minds).opinions().equals(run(longer, minds=minds).opinions())
    )


@pytest.mark.parametrize(
    ("changes", "minds", "message"),
    [
        (MINE, None, "There is no mind 'mine'"),
        (MINE, Repulsion(), "Give each object the name"),
        (MINE, {"mine": Repulsion}, "must be an object"),
        ({}, {"mine": Repulsion()}, "no agent has the mind 'mine'"),
        ({}, {"belief": Repulsion()}, "is built in"),
    ],
)
def test_a_mind_that_cannot_be_used_is_refused(run, changes, minds, message):
    with pytest.raises(swaylab.InputError, match=message):
        run(changes, minds=minds)
