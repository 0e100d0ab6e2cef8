"""The forest plot points the same way as the sentence above it."""

import polars as pl
from conftest import said


def test_the_effect_of_hearing_others_is_drawn_with_the_sign_of_its_sentence(run):
    groups = {"firm": {"count": 2, "opinion": 1, "kappa": "inf"}, "rest": {"count": 6}}
    groups["rest"]["opinion"] = [0.1, 0.3]
    results = run({"groups": groups, "seeds": 5, "controls.isolated": True})
    results.report()
    drawn = pl.read_csv(results.folder / "figures" / "contrasts.csv").row(0, named=True)
    assert "Hearing others raised the final mean opinion" in said(results, "contrasts")
    assert drawn["contrast"] == "hearing others versus hearing nobody"
    assert drawn["effect"] > 0
