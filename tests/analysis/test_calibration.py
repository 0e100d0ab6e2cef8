"""A quick version of benchmarks/calibration.py. A share may miss its target only by chance."""

import runpy

import pytest
from conftest import ROOT
from scipy.stats import binomtest

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "calibration.py"))
STUDIES = {"sweeps": 30, "scores": 40, "fits": 15, "attractors": 10, "curves": 100}
STUDIES |= {"tasks": 10, "firmness": 10, "elections": 20, "panels": 20, "pools": 6}


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.slow
def test_intervals_hold_and_null_studies_claim_little(name):
    for what, by_seeds in BENCHMARK["measure"](name, STUDIES[name]).items():
        outcomes = [each for same in by_seeds.values() for each in same if each is not None]
        wrong = sum(outcomes) if what.startswith("False claim") else len(outcomes) - sum(outcomes)
        assert len(outcomes) >= STUDIES[name], what
        assert binomtest(int(wrong), len(outcomes), 0.07, "greater").pvalue > 0.005, what
