"""Sentences, tables and figures are all on the scale of the user's own data."""

import numpy as np
import polars as pl
import pytest

import swaylab
from swaylab.analysis.section import Section, frame
from swaylab.analysis.stats.estimates import estimate
from swaylab.analysis.units import in_own_units
from swaylab.spec.topics import Topic
from swaylab.spec.topics.forms import Scale

BEFORE = [2, 3, 2, 3, 2, 2]
AFTER = {"control": [2, 3, 2, 3, 3, 2], "leaflet": [5, 6, 5, 6, 4, 6]}
EFFECT = np.mean(AFTER["leaflet"]) - np.mean(AFTER["control"])


@pytest.mark.parametrize("scale", [(1, 7), (7, 1)])
def test_an_imported_effect_has_one_size_and_one_sign_everywhere(cli, tmp_path, scale):
    rows = [
        {"run": f"{arm}{at // 2}", "id": f"{arm}{at}", "condition": arm, "before": a, "after": b}
        for arm, answers in AFTER.items()
        for at, (a, b) in enumerate(zip(BEFORE, answers, strict=True))
    ]
    pl.DataFrame(rows).write_csv(tmp_path / "panel.csv")
    out = tmp_path / "out"
    flags = ["--rounds", "before", "after", "--scale", *scale]
    cli("import", tmp_path / "panel.csv", "--out", out, *flags)
    results = swaylab.load(out)
    said = " ".join(results.findings()["findings"]["contrasts"]["sentences"])
    assert f"was higher in leaflet than in control, by {EFFECT:.3f}" in said
    table = pl.read_csv(out / "tables" / "contrasts.csv").filter(measure="final_mean")
    assert table["effect"][0] == pytest.approx(EFFECT)
    assert pl.read_csv(out / "figures" / "contrasts.csv")["effect"][0] == pytest.approx(EFFECT)
    means = [np.mean(answers) for answers in AFTER.values()]
    assert pl.read_csv(out / "tables" / "lead.csv")["final_mean"].to_list() == pytest.approx(means)
    drawn = pl.read_csv(out / "figures" / "runs.csv")
    assert drawn["mean_final_mean"].unique().sort().to_list() == pytest.approx(means)
    stored = (np.mean(means) - scale[0]) / (scale[1] - scale[0])
    assert results.measures()["final_mean"].mean() == pytest.approx(stored)


def test_a_reversed_scale_turns_levels_and_shifts_round_but_not_spreads():
    mean = estimate([0.2, 0.3])
    row = {"final_mean": mean, "final_sd": 0.1, "final_variance": 0.01, "shift": 0.5, "p": 0.5}
    section = Section("distribution", "", rows=[row])
    section.data["runs"] = frame([mean.columns("mean_final_mean")])
    shown = in_own_units(section, Scale(7, 1))
    expected = estimate([5.8, 5.2])
    assert shown.rows[0].pop("final_mean")[:3] == pytest.approx(expected[:3])
    others = {"final_sd": 0.6, "final_variance": 0.36, "shift": -3, "p": 0.5}
    assert shown.rows[0] == pytest.approx(others)
    assert shown.data["runs"].row(0) == pytest.approx(expected[:3])


def test_options_give_half_credit_for_a_tie_and_none_for_no_answer():
    form = Topic(name="t", options=["a", "b", "c"], truth="a").form
    answers = np.array([[1, 0, 0], [0.5, 0.5, 0], [0, 1, 0], [np.nan] * 3]).T
    assert form.correct(answers).tolist() == [1, 0.5, 0, 0]
    assert form.majority_correct(answers) == 0.5


def test_an_estimate_is_graded_by_its_distance_from_the_truth():
    form = Topic(name="t", estimate=True, question="How many?", truth=10).form
    answers = np.array([[10, 10, 4, np.nan]])
    assert form.majority_correct(answers) == 1
    expected = {"error": 2, "median_error": 0, "individual_error": 2, "relative_error": 0.2}
    assert form.errors(answers) == pytest.approx(expected)
