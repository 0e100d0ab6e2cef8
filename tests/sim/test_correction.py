"""Profiles, audits, calibration, corrections, pools and κ recovery."""

import json

import numpy as np
import polars as pl
import pytest
from conftest import OWN, PAPER, assignments, final, said
from doubles import AGAINST, FOR, Parrot, completion
from scipy.special import expit, logit

import swaylab
from swaylab.llm.speech.correction import APPROXIMATE, Curve, Straddling

SKEWED = APPROXIMATE["claude-sonnet-4-6"]


def rehearse(name, profile, **changes):
    changes = {
        "channel": {
            "kind": "profile",
            "profile": profile,
            "correction": changes.pop("correction", "none"),
        }
    } | changes
    return swaylab.run(swaylab.Study(name).set(changes), f"{name}-out")


def summary(results):
    return results.findings()["findings"]["recovery"]["summary"][0]


@pytest.mark.parametrize(
    ("profile", "error"), list(zip(APPROXIMATE, [0.52, 0.47, 0.38, 0.31], strict=True))
)
@pytest.mark.slow
def test_uncorrected_profiles_misread_kappa_as_published(profile, error):
    results = rehearse("kappa-recovery", profile)
    assert summary(results)["median_error"] == pytest.approx(error, abs=0.04)
    assert "approximation" in results.findings()["notes"][0]


@pytest.mark.parametrize(
    ("profile", "end"), list(zip(APPROXIMATE, [None, None, 0.03, 0.15], strict=True))
)
def test_uncorrected_profiles_carry_an_easily_swayed_population_away(profile, end):
    results = rehearse("belief-consensus", profile, seeds=20)
    ends = results.measures()["final_mean"]
    if end is None:
        assert ((ends - 0.5).abs() > 0.3).mean() >= 0.8
        assert ends.min() < 0.2
        assert ends.max() > 0.8
    else:
        assert ends.median() == pytest.approx(end, abs=0.02)
    assert 'channel.correction = "feedback"' in said(results, "channel")


@pytest.mark.parametrize("profile", APPROXIMATE)
@pytest.mark.slow
def test_feedback_cancels_the_drift(profile):
    starts = [[0.1, 0.5], [0.3, 0.7], [0.5, 0.9]]
    results = rehearse(
        "belief-consensus",
        profile,
        correction="feedback",
        seeds=20,
        sweep={"groups.everyone.opinion": starts},
    )
    drift = (
        results.measures()
        .group_by("condition")
        .agg((pl.col("final_mean") - pl.col("start_mean")).abs().mean())
    )
    assert drift["final_mean"].max() <= 0.05
    assert "moving the result" not in said(results, "channel")


@pytest.mark.parametrize("correction", ["curve", "feedback"])
@pytest.mark.parametrize("profile", APPROXIMATE)
def test_corrected_kappa_comes_back(profile, correction):
    found = summary(rehearse("kappa-recovery", profile, correction=correction))
    assert found["pooled_error"] <= 0.08
    assert found["pooled_spearman"] == pytest.approx(1)


@pytest.mark.slow
def test_recovery_is_exact_on_the_exact_channel_and_says_when_it_cannot_tell():
    exact = swaylab.run(swaylab.Study("kappa-recovery").set({"channel.kind": "exact"}))
    assert max(summary(exact)["pooled_error"], summary(exact)["median_error"]) < 1e-9
    assert summary(exact)["events_kept"] == pytest.approx(0.76, abs=0.02)
    assert "self-check" in said(exact, "recovery")
    assert "cannot be identified" in said(rehearse("no-forgetting", "gpt-5.4-mini"), "recovery")


def test_the_curve_correction_is_unbiased_in_expectation():
    levels = np.array(SKEWED)
    curve, draws = Curve.fit(np.arange(9), levels), np.linspace(0, 1, 2001)
    for belief in (0.15, 0.3, 0.5, 0.71, 0.88):
        stances = Straddling(curve).stance(np.full((1, 2001), belief), lambda _: draws)
        assert levels[stances].mean() == pytest.approx(belief, abs=1e-3)


def test_listeners_get_only_a_function_of_what_was_read(run):
    model = Parrot(levels=SKEWED)
    changes = OWN | {"channel.correction": "feedback", "channel.per_stance": 5, "seeds": 2}
    results = run(changes, model)
    heard = results.utterances().sort("raw_evidence")
    assert heard["evidence"].is_sorted()
    assert not heard["evidence"].equals(heard["raw_evidence"])
    assert [r.role for r in model.requests[2:92]].count("generator") == 45  # the audit came first
    again = run(
        changes | {"channel.profile": results.folder / "profile.json"}, Parrot(levels=SKEWED)
    )
    assert again.calls().height == results.calls().height - 90
    assert again.opinions().equals(results.opinions())


@pytest.mark.slow
def test_an_audit_measures_the_curve_and_saves_a_profile_to_rehearse_on(cli, serve, run):
    found = cli(
        "audit", "town-hall", "--out", "audit", "--json", *assignments(serve(levels=SKEWED).keys)
    )["findings"]
    curve, row = pl.DataFrame(found["transfer"]["curve"]), found["transfer"]["table"][0]
    assert curve["evidence"].to_list() == pytest.approx(SKEWED, abs=0.012)
    assert ((curve["low"] < curve["evidence"]) & (curve["evidence"] < curve["high"])).all()
    assert (row["noise"], row["bias"], row["swapped_bias"]) == pytest.approx(
        (0.02, -0.024, 0.024), abs=0.004
    )
    assert found["forecast"]["table"][0]["final_mean"] == pytest.approx(0.15, abs=0.02)
    changes = {
        "channel": {"kind": "profile", "profile": "audit/profile.json"},
        "groups.all.opinion": 0.3,
        "groups.all.kappa": 0.1,
        "rounds": 20,
    }
    assert final(run(changes | PAPER)).mean() == pytest.approx(0.15, abs=0.02)
    assert final(run(changes)).mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.slow
def test_a_crossed_audit_tells_speaking_from_reading(cli, serve):
    good, skewed, deaf = (
        serve(),
        serve(levels=np.linspace(0.4, 0.99, 9)),
        serve(script=lambda _: (200, completion("0.5"), {})),
    )
    urls = {
        "endpoints.good.url": good.url,
        "endpoints.skewed.url": skewed.url,
        "endpoints.deaf.url": deaf.url,
        "channel.per_stance": 3,
    }
    models = [
        "--generator",
        "good/m",
        "--generator",
        "skewed/m",
        "--appraiser",
        "good/m",
        "--appraiser",
        "good/n",
        "--appraiser",
        "deaf/m",
    ]
    table = cli("audit", "town-hall", "--json", *models, *assignments(urls))["findings"]["crossed"][
        "table"
    ]
    worst = {row["role"]: row["model"] for row in sorted(table, key=lambda row: row["distortion"])}
    assert worst == {"generator": "skewed/m", "appraiser": "deaf/m"}
    assert len(skewed.seen) == 1 + 2 * 27  # every appraiser read the same utterances


def test_appraise_fits_tau_for_one_appraiser_only(cli, serve, tmp_path, run, monkeypatch):
    monkeypatch.setenv("SWAYLAB_CACHE", str(tmp_path / "cache"))
    labels = np.linspace(0.1, 0.9, 50)
    texts = [f'On "{FOR}" I am at level {p:.4f}' for p in expit(2 * logit(labels))]
    pl.DataFrame({"Id": range(50), "text": texts, "label": labels}).write_csv("texts.csv")
    server = serve()
    printed = cli(
        "appraise",
        "texts.csv",
        "--for",
        FOR,
        "--against",
        AGAINST,
        "--save",
        "tau.json",
        *assignments(server.keys),
    )
    assert printed.out.startswith("Id,text,label,evidence,status\n")
    assert "to 0.000" in printed.err
    assert json.loads((tmp_path / "tau.json").read_text())["tau"] == pytest.approx(2, abs=0.01)
    assert "<svg" in (tmp_path / "tau.svg").read_text()
    heard = run(server.keys | PAPER | {"channel.calibration": "tau.json"}).utterances()
    np.testing.assert_allclose(
        heard["evidence"], expit(logit(heard["raw_evidence"].to_numpy()) / 2), atol=2e-3
    )
    with pytest.raises(swaylab.InputError, match="was fitted for lab/parrot, not mine"):
        run(OWN | {"channel.calibration": "tau.json"})


@pytest.mark.slow
def test_a_pool_recovers_kappa_in_under_a_thousand_calls():
    study = swaylab.Study("kappa-recovery").set(
        OWN | {"channel.kind": "pool", "channel.correction": "curve"}
    )
    results = swaylab.run(study, models={"mine": Parrot(levels=SKEWED, noise=0.04)})
    assert results.calls().height == 722
    assert summary(results)["pooled_error"] <= 0.08
    spoken = set(results.calls().filter(role="generator")["reply"])
    assert set(results.utterances(run=0)["text"]) <= spoken
    assert "one pool" in said(results, "channel")


@pytest.mark.slow
def test_pool_and_language_agree_within_their_intervals(run, serve):
    changes = serve(levels=SKEWED, noise=0.05).keys | {"seeds": 8}
    spoken = run(changes).findings()["findings"]["outcome"]["table"][0]
    pooled = run(changes | {"channel.kind": "pool"}).findings()["findings"]["channel"]["table"][0]
    assert pooled["final_mean_low"] < spoken["final_mean_high"]
    assert spoken["final_mean_low"] < pooled["final_mean_high"]
    assert pooled["pool_error"] > 0


def test_a_pool_is_by_persona_does_not_grow_and_can_be_reused(run):
    changes = OWN | {
        "channel.kind": "pool",
        "channel.per_stance": 4,
        "groups.other": {"count": 2, "persona": "a nurse"},
    }
    small = run(changes)
    large = run(changes | {"groups.all.count": 3000, "seeds": 2, "rounds": 9})
    assert small.calls().height == large.calls().height == 2 + 2 * 9 * 4 * 2
    reused = run(changes | {"channel.profile": small.folder / "profile.json"})
    assert reused.calls().is_empty()
    assert reused.opinions().equals(small.opinions())
    assert "standard error" in said(large, "channel")
