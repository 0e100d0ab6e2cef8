"""A study that sets nothing gets a right result."""

import numpy as np
import polars as pl
import pytest
from conftest import BASE, CONTEXT, OWN, act, argument, final, said
from doubles import Parrot
from scipy.stats import binomtest

import swaylab
from swaylab.llm.speech.correction import APPROXIMATE

PLAIN = {"topics": BASE["topics"], "network": {"kind": "complete"}, "channel": {"kind": "exact"}}
PLIABLE = PLAIN | {"groups": {"all": {"count": 20, "kappa": 0.1}}}
THREE = [{"name": "site", "options": {"park": "A park", "homes": "Homes", "market": "A market"}}]


def played(keys, changes=None, out="out", model=None):
    return swaylab.run(
        swaylab.Study(keys).set(changes or {}), out, models={"mine": model or Parrot()}
    )


def on(profile):
    return {"channel": {"kind": "profile", "profile": profile}}


@pytest.mark.parametrize("profile", APPROXIMATE)
def test_the_channel_carries_nobody_away(profile):
    starts = [0.01, [0.1, 0.5], [0.3, 0.7], [0.5, 0.9], 0.99]
    ends = played(PLIABLE | on(profile) | {"sweep": {"groups.all.opinion": starts}}).measures()
    drift = (pl.col("final_mean") - pl.col("start_mean")).abs().mean()
    drifts = ends.group_by("condition", maintain_order=True).agg(drift)["final_mean"]
    assert drifts[1:4].max() <= 0.04
    assert drifts.max() <= 0.075


def test_options_are_corrected_too():
    groups = {"all": {"count": 12, "kappa": 0.5, "opinion": {"park": 0.5, "homes": 0.3}}}
    groups["all"]["opinion"]["market"] = 0.2
    keys = PLAIN | {"topics": THREE, "groups": groups} | on("gpt-5.4")

    def drift(results):
        return (results.measures()["final_mean"] - results.measures()["start_mean"]).abs().max()

    uncorrected = played(keys, {"channel.correction": "none"}, "other")
    assert drift(played(keys)) < 0.05 < drift(uncorrected)
    assert "of 3 options" in said(uncorrected, "channel")


def test_a_flat_channel_is_named_and_not_corrected(run):
    results = run(OWN, Parrot(levels=np.linspace(0.45, 0.55, 9), noise=0))
    assert "hardly convey an opinion" in said(results, "channel")
    assert results.utterances()["evidence"].equals(results.utterances()["raw_evidence"])


def test_a_corrected_run_that_still_drifts_says_so(run):
    changes = OWN | {"groups.all": {"count": 6, "opinion": 0.99, "kappa": 0.1}, "rounds": 8}
    results = run(changes, Parrot(levels=np.linspace(0.35, 0.65, 9)))
    assert "Even after correction, errors in writing" in said(results, "channel")


@pytest.mark.parametrize(
    ("changes", "audited"),
    [
        ({}, True),
        ({"groups.all.kappa": "inf"}, False),
        (CONTEXT, False),
        ({"groups.all.mind": "arguments", "arguments": [argument("air", known_by=[0])]}, False),
    ],
)
def test_no_audit_is_made_where_evidence_moves_nobody(run, changes, audited):
    calls = run(OWN | changes | {"rounds": 1}).calls().filter(role="generator")
    assert (calls["run"].null_count() > 40) == audited


def test_averaged_forgetting_gives_the_worked_values():
    """Each round, agent 0 hears another set of committed speakers."""
    heard = [0.1, 0.3, 0.9, 0.5, 0.2, 0.2]
    groups = {"it": {"count": 1, "opinion": 0.8, "kappa": 2}}
    groups |= {f"s{n}": {"count": 1, "opinion": x, "kappa": "inf"} for n, x in enumerate(heard)}
    cuts = {
        f"round-{r}": {
            "kind": "edges",
            "cut": [[speaker, 0] for speaker in range(1, 7) if speaker not in kept],
            "from_round": r,
            "to_round": r,
        }
        for r, kept in enumerate([(1, 2, 3), (4,), (5, 6)])
    }
    results = played(PLAIN | {"groups": groups, "interventions": cuts, "rounds": 3, "seeds": 1})
    path = results.opinions(agent=0)["opinion"].to_list()
    assert path == pytest.approx([0.8, 0.677777778, 0.649549550, 0.563802705], abs=1e-9)


def test_memory_depends_on_neither_order_nor_degree():
    keys = PLAIN | {"groups": {"all": {"count": 40, "opinion": 0.5}}, "rounds": 4, "seeds": 1}
    keys |= {"network": {"kind": "ring"}, "sweep": {"network.degree": [2, 32]}}
    jolt = act(kind="commit", opinion=0.9, from_round=0, to_round=0)
    results = played(keys, jolt)
    assert final(results, 0) == pytest.approx(final(results, 1))
    assert np.ptp(final(results)) < 1e-12


def test_the_order_in_which_agents_are_written_seats_nobody():
    hubs = PLAIN | {"network": {"kind": "barabasi-albert"}, "seeds": 40}
    ends = played(hubs | {"groups": {"all": {"count": 60, "kappa": 0.5}}}).measures()
    assert ends["final_mean"].mean() == pytest.approx(0.5, abs=0.015)
    groups = {"few": {"count": 6, "opinion": 0.9}, "rest": {"count": 54, "opinion": 0.2}}
    seats = played(hubs | {"groups": groups}, out="groups").agents().filter(group="few")["agent"]
    assert seats.mean() == pytest.approx(29.5, abs=3)


@pytest.mark.parametrize(
    "placed", [{"network.kind": "star"}, act(kind="commit", agents=[0]) | {"network.kind": "ring"}]
)
def test_groups_stay_where_the_user_placed_them(placed):
    groups = {"first": {"count": 1, "opinion": 0.9}, "rest": {"count": 9}}
    agents = played(PLAIN | {"groups": groups}, placed).agents()
    assert set(agents.filter(group="first")["agent"]) == {0}
    assert agents.filter(agent=1)["start"].n_unique() > 1  # a range is still dealt at random


def test_an_id_keeps_its_own_answers_wherever_it_sits():
    people = pl.DataFrame({"id": list("abcde"), "opinion": [0.1, 0.3, 0.5, 0.7, 0.9]})
    people.write_csv("people.csv")
    results = played(PLAIN | {"agents": "people.csv", "network": {"kind": "ring"}})
    assert set(results.agents().select("agent", "start").rows()) == set(people.rows())
    assert results.edges().filter(target="a")["source"].n_unique() > 2


def test_five_seeds_only_where_no_model_is_called():
    assert played(PLIABLE).runs().height == 5
    assert played(PLIABLE, OWN | {"rounds": 1}, "paid").runs().height == 1


@pytest.mark.slow
def test_runs_that_split_between_poles_are_given_as_shares():
    split = PLIABLE | on("gpt-5.4-mini") | {"belief": {"forgetting": "utterance"}, "seeds": 30}
    results = played(split, {"channel.correction": "none"})
    ends = results.measures()["final_mean"]
    for there in ((ends > 0.7).sum(), (ends < 0.3).sum()):
        low, high = binomtest(there, 30).proportion_ci(method="wilson")
        assert there
        assert f"({there / 30:.0%} [{low:.0%}, {high:.0%}])" in said(results, "outcome")
    assert "at an extreme" not in said(played(split, out="corrected"), "outcome")


def test_evidence_exactly_at_a_bound_counts():
    groups = {"all": {"count": 11, "opinion": [0, 1], "mind": "bounded", "bound": 0.25}}
    assert final(played(PLAIN | {"groups": groups})) == pytest.approx(0.5)


def test_an_argument_agent_given_an_options_name_can_move():
    keys = PLAIN | {"topics": THREE, "arguments": [argument("shade", "park", known_by=[0])]}
    keys["groups"] = {
        name: {"count": 3, "opinion": name, "mind": "arguments"} for name in ("park", "homes")
    }
    homes = played(keys).opinions(run=0, agent=5).filter(option="homes")["opinion"]
    assert homes[0] == pytest.approx(0.7)
    assert homes[-1] < 0.69


def test_weights_are_stated_only_where_a_group_sets_one(run):
    for changes, stated in ((CONTEXT, True), ({"groups.all.mind": "context"}, False)):
        run(OWN | changes | {"rounds": 1}, model := Parrot())
        assert any("a weight of" in each.prompt for each in model.requests) == stated
