"""A setting either takes effect, or is refused by name before any model is called."""

import json
import random

import pytest
from conftest import OWN, described, study
from doubles import Talker

import swaylab
from swaylab.errors import InputError
from swaylab.runner import no_effect
from swaylab.runner.no_effect import DryPlay
from swaylab.spec.registry import STORED
from swaylab.spec.schema import Settings

CITIZENS = {"count": 4, "mind": "context", "opinion": [0.1, 0.9]}
TALK = OWN | {"groups.all": CITIZENS, "rounds": 3}
BOT = {"groups.bot": {"count": 1, "mind": "context", "confederate": True}}
AD = {"interventions.ad": {"kind": "broadcast", "text": "Rail is best."}}
BAN = {"kind": "edges", "cut_between": ["all", "bot"]}
DOUBT = {"interventions.doubt": {"kind": "discredit", "sources": "bot"}}
SUPPORT = {"text": "How far do you agree? {for}", "scale": [1, 7], "opinion": True}


def wandering(request):
    """Score each text at random, but always alike."""
    if request.role in ("appraiser", "judge"):
        return f"{random.Random(request.prompt).random():.2f}"
    return None


def scenarios(changes):
    return {"scenarios": {"plain": {}, "changed": changes}}


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        (AD | {"sweep.interventions.ad.weight": [0.1, 10]}, "ad.weight .*context.weighted = true"),
        (AD | {"interventions.ad.weight": 10}, "interventions.ad.weight has no effect"),
        ({"network.weights": [1, 9]}, "network.weights .*context.weighted = true"),
        (BOT | DOUBT | {"sweep.interventions.doubt.weight": [0, 0.05, 1]}, "0.05 and 1 would"),
        (BOT | DOUBT | {"interventions.doubt.weight": 0.5}, "interventions.doubt has no effect"),
        ({"sweep.belief.gamma": [0.5, 0.9]}, "belief.gamma has no effect without belief agents"),
        ({"robustness.network.p": [0.1, 0.9]}, "network.p has no effect on a network of the kind"),
        ({"sweep.groups.all.memory": [5, 9]}, "groups.all.memory has no effect"),
        ({"sweep.channel.self_report": [True, False]}, "channel.self_report has no effect"),
        ({"feed.size": 8, "context.shuffle": False}, "feed has no effect"),
        ({"rewiring.rate": 1}, "rewiring has no effect"),
        ({"interventions.free": {"kind": "release", "kappa": 1}}, "interventions.free has no"),
        (
            scenarios({"interventions.late": {"kind": "commit", "from_round": 9}}),
            "interventions.late",
        ),
        (
            BOT
            | {"meetings.host": "bot", "sweep.network.kind": ["ring", "complete"]}
            | {"network.shuffle": False},
            "network.kind has no effect",
        ),
        (
            {"models.mine.temperature": "ignored", "sweep.channel.temperature": [0.2, 1]},
            "channel.temperature has no effect",
        ),
        ({"groups.all.memory": 5, "prompts.revision": "{others}"}, "memory .*{history}"),
        (
            {"groups.all.self_weight": 0.9, "prompts.revision": "{others}"},
            "self_weight .*{weights}",
        ),
        (
            {"prompts.reflect": "{notes} {others}", "prompts.revision": "{others}"},
            "reflect .*{notes}",
        ),
        (
            {"groups.all.persona": "a baker", "prompts.opening": "{stance}"}
            | {"prompts.revision": "{others}"},
            "persona .*{persona}",
        ),
    ],
)
def test_a_setting_without_effect_is_refused_by_name_before_any_call(run, changes, error):
    model = Talker()
    with pytest.raises(InputError, match=error):
        run(TALK | changes, model)
    assert model.requests == []


@pytest.mark.parametrize(
    "changes",
    [
        AD | {"sweep.interventions.ad.weight": [0.1, 10], "context.weighted": True},
        AD | {"sweep.interventions.ad.weight": [0.1, 10], "groups.all": {"count": 4}},
        AD | {"sweep.interventions.ad.count": [0, 2]},
        AD | {"interventions.ad.from_round": 9},
        {"sweep.groups.all.memory": [0, 1, 2]},
        {"sweep.channel.temperature": [0.2, 1]},
        {"sweep.channel.redrafts": [0, 1, 2]},
        {"sweep.meetings.turns": [1, 2], "network.weights": [1, 9]},
        {"sweep.feed.ranking": ["similar", "opposed"], "feed.size": 1},
        {"sweep.rewiring.bound": [0.1, 0.5], "network.kind": "ring", "groups.all.count": 8},
        {"sweep.channel.correction": ["none", "curve"], "groups.all": {"count": 4}},
        {"sweep.prompts.system": ["Be kind.", "Be rude."], "channel.kind": "exact"},
        {"groups.all.memory": 5, "groups.all.persona": "a baker", "groups.all.self_weight": 0.9},
        scenarios({}),
    ],
)
def test_a_setting_that_matters_or_will_matter_is_accepted(changes):
    assert study(TALK | changes).plan(models={"mine": Talker()})["notes"]


def test_a_study_without_models_cannot_compare_a_key_that_nothing_reads(run):
    with pytest.raises(InputError, match=r"network\.p has no effect"):
        run({"sweep.network.p": [0.1, 0.9]})


def test_a_fork_whose_change_has_no_effect_is_refused(run, tmp_path):
    results = run(TALK | AD, Talker())
    model = Talker()
    with pytest.raises(InputError, match=r"interventions\.ad\.weight has no effect"):
        results.fork(1, tmp_path / "fork", {"interventions.ad.weight": 9}, models={"mine": model})
    assert model.requests == []


def test_a_forecast_cannot_compare_a_key_that_it_drops(run, tmp_path):
    keys = TALK | {"seeds": 4, "rounds": 4, "questions.q": SUPPORT | {"opinion": False}}
    pilot = run(keys, Talker(wandering))
    swept = study(keys | {"sweep.questions.q.text": ["Do you agree?", "Do you disagree?"]})
    with pytest.raises(InputError, match=r"questions\.q\.text has no effect"):
        swaylab.run(swept, tmp_path / "forecast", forecast=pilot.folder)


@pytest.mark.parametrize("kind", ["complete", "ring"])
def test_a_host_whose_ties_are_cut_is_not_heard(run, kind):
    keys = {"meetings": {"host": "bot", "size": 3}, "network.kind": kind}
    model = Talker()
    results = run(TALK | BOT | keys | {"interventions.ban": BAN}, model)
    heard = results.heard()
    assert heard.height
    assert 4 not in {*heard["speaker"], *heard["listener"]}
    prompts = " ".join(results.calls().filter(role="generator", agent=0)["prompt"])
    assert not any(text in prompts for text in results.utterances(agent=4)["text"])


def test_a_cut_holds_for_its_rounds_and_until_the_tie_is_added_again(run):
    keys = {
        "groups.bot": {"count": 1, "opinion": 1},
        "meetings.host": "bot",
        "interventions.ban": BAN | {"from_round": 1, "to_round": 2},
        "interventions.mend": {"kind": "edges", "add": [[0, 6]], "from_round": 2},
    }
    heard = run(keys).heard().filter(speaker=6)
    listeners = [sorted(heard.filter(round=round_)["listener"]) for round_ in range(4)]
    assert listeners == [list(range(6)), [], [0], list(range(6))]


def test_how_often_agents_are_surveyed_does_not_change_the_network(run):
    keys = TALK | {"groups.all.count": 6, "network.kind": "ring", "rounds": 4}
    keys |= {"rewiring": {"rate": 1, "bound": 0.05}}
    seldom, often = (
        run(keys | {"questions.support": SUPPORT | rounds}, Talker(wandering)).edges()
        for rounds in ({}, {"rounds": "all"})
    )
    assert seldom.equals(often)
    assert seldom["from_round"].max() > 1


def test_a_stored_run_keeps_the_rule_for_ties_that_it_was_played_under():
    keys = {"groups.bot": {"count": 1}, "meetings.host": "bot", "interventions.ban": BAN}
    stored = json.loads(json.dumps(described(keys).settings[0].model_dump()))
    assert not Settings.model_validate(stored, context=STORED).early_ties
    del stored["early_ties"]
    assert Settings.model_validate(stored, context=STORED).early_ties


def test_an_old_folder_keeps_its_rule_for_ties_only_in_the_runs_that_it_concerns():
    keys = {"groups.bot": {"count": 1}, "meetings.host": "bot"}
    resumed = described(keys | scenarios({"interventions.ban": BAN})).keeping({"early_ties": True})
    assert [settings.early_ties for settings in resumed.settings] == [False, True]


def test_a_forecast_needs_a_pilot_with_as_many_turns(run, tmp_path):
    keys = TALK | {"seeds": 4, "rounds": 5, "meetings.turns": 1}
    pilot = run(keys, Talker(wandering))
    with pytest.raises(InputError, match="turns is 1 there, and 10 here"):
        swaylab.run(study(keys | {"meetings.turns": 10}), tmp_path / "out", forecast=pilot.folder)


def test_tolerance_is_no_key_of_a_study():
    with pytest.raises(InputError, match="unknown key 'tolerance'"):
        study({"tolerance": 0})


def test_each_of_many_swept_values_is_played_once(monkeypatch):
    plays = []
    monkeypatch.setattr(no_effect, "DryPlay", lambda *given: plays.append(1) or DryPlay(*given))
    texts = [f"Rail is best, for reason {number}." for number in range(40)]
    study(TALK | AD | {"sweep.interventions.ad.text": texts}).plan(models={"mine": Talker()})
    assert 40 <= len(plays) < 50


def test_two_identical_conditions_are_found_among_many_that_differ(run):
    with pytest.raises(InputError, match="the conditions 7 and 9 would be identical"):
        run(TALK | {"sweep.groups.all.memory": [7, 0, 1, 2, 9]}, Talker())
