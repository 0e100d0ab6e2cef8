"""Folders that version 0.2.0 wrote open whole, resume for nothing, and still come out the same."""

import runpy
import shutil

import polars as pl
import pytest
from conftest import ROOT
from polars.testing import assert_frame_equal

import swaylab

FIXTURES = ROOT / "tests" / "fixtures" / "format-2"
RECIPE = runpy.run_path(str(FIXTURES / "cases.py"))
pytestmark = pytest.mark.parametrize("case", RECIPE["CASES"])


def assert_tables(but=None):
    for table in set(RECIPE["TABLES"]) - {but}:
        old = pl.read_parquet(f"tables/{table}.parquet")
        new = getattr(swaylab.load("out"), table)().select(old.columns)
        assert_frame_equal(new, old, abs_tol=1e-9)


def test_it_opens_whole_and_resumes_without_a_call(case, cli, serve):
    shutil.copytree(FIXTURES / case, ".", dirs_exist_ok=True)
    assert_tables()
    assert "outcome" in cli("report", "out", "--json")["findings"]
    RECIPE["make"](case, (server := serve()).url)
    assert not server.seen
    assert_tables()


def test_run_afresh_it_gives_the_same_numbers(case, serve):
    skipped = shutil.ignore_patterns("out", "parent")
    shutil.copytree(FIXTURES / case, ".", dirs_exist_ok=True, ignore=skipped)
    RECIPE["make"](case, serve().url)
    assert_tables(but="calls")
