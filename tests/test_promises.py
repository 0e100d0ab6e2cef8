"""Small files that a release saved keep opening, and `--help` stays instant."""

import subprocess
import sys

import polars as pl
import pytest
from conftest import ROOT
from polars.testing import assert_frame_equal

import swaylab

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"


def test_a_format_1_profile_and_calibration_rehearse_to_the_same_opinions(run):
    channel = {
        "kind": "profile",
        "profile": FORMAT_1 / "profile.json",
        "calibration": FORMAT_1 / "tau.json",
        "correction": "curve",
    }
    opinions = run(
        {"channel": channel | {"per_stance": 40}, "belief.forgetting": "utterance"}
        | {"network.kind": "erdos-renyi", "network.p": 0.6}
    ).opinions()
    assert opinions["option"].is_null().all()
    assert_frame_equal(opinions.drop("option"), pl.read_parquet(FORMAT_1 / "rehearsal.parquet"))


def test_a_format_1_agent_is_restored():
    agent = swaylab.BeliefAgent.from_json((FORMAT_1 / "agent.json").read_text())
    agent.observe(0.9)
    assert agent.opinion == pytest.approx(0.658472554)


def test_a_profile_in_a_newer_format_is_refused(run, tmp_path):
    (tmp_path / "new.json").write_text('{"format": 2}')
    with pytest.raises(swaylab.InputError, match="from a newer swaylab"):
        run({"channel": {"kind": "profile", "profile": "new.json"}})


def test_help_imports_nothing_heavy():
    code = (
        "import sys, swaylab.cli as c; c.main([]); assert not "
        "{'numpy', 'pydantic', 'polars'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
