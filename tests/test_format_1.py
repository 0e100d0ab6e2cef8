"""Folders that commit 899ffc9 wrote open whole, resume for nothing, and still come out the same."""

import runpy
import shutil

import polars as pl
import pytest
from conftest import ROOT, assignments
from polars.testing import assert_frame_equal

import swaylab

STUDIES = ROOT / "tests" / "fixtures" / "format-1" / "studies"
RECIPE = runpy.run_path(str(STUDIES / "cases.py"))
CASES, TABLES, commands = RECIPE["CASES"], RECIPE["TABLES"], RECIPE["commands"]
NUMBERS = [table for table in TABLES if table != "calls"]
FINISHED = [case for case in CASES if case != "stopped"]


def assert_tables(expected, tables):
    for table in tables:
        old = pl.read_parquet(expected / f"{table}.parquet")
        new = getattr(swaylab.load("out"), table)().select(old.columns)
        assert_frame_equal(new, old, check_exact=table != "measures", abs_tol=1e-9)


def prompts(calls):
    return sorted(calls.filter(status="ok").select("role", "prompt", "reply").rows())


@pytest.mark.parametrize("case", CASES)
def test_it_opens_whole(case, cli):
    shutil.copytree(STUDIES / case, ".", dirs_exist_ok=True)
    assert_tables(STUDIES / case / "tables", TABLES)
    assert "outcome" in cli("report", "out", "--json")["findings"]


@pytest.mark.parametrize("case", FINISHED)
def test_run_afresh_it_makes_the_same_calls_and_numbers(case, cli, serve):
    skipped = shutil.ignore_patterns("out", "parent")
    shutil.copytree(STUDIES / case, ".", dirs_exist_ok=True, ignore=skipped)
    for command in commands(case, serve().url):
        cli(*command)
    assert_tables(STUDIES / case / "tables", NUMBERS)
    assert prompts(swaylab.load("out").calls()) == prompts(pl.read_parquet("tables/calls.parquet"))


@pytest.mark.parametrize("case", FINISHED)
def test_run_again_it_makes_no_call(case, cli, serve):
    shutil.copytree(STUDIES / case, ".", dirs_exist_ok=True)
    server = serve()
    for command in commands(case, server.url):
        cli(*command)
    assert not server.seen
    assert_tables(STUDIES / case / "tables", TABLES)


def test_stopped_half_way_it_keeps_its_draws_and_repeats_no_call(cli, serve):
    shutil.copytree(STUDIES / "stopped", ".", dirs_exist_ok=True)
    server, paid = serve(), swaylab.load("out").calls().height
    cli(*commands("stopped", server.url)[0])
    assert_tables(STUDIES / "stopped" / "finished", NUMBERS)
    assert paid + len(server.seen) == pl.read_parquet("finished/calls.parquet").height


@pytest.mark.parametrize("case", ["mixed", "interventions", "linked", "corrections", "pool"])
def test_more_rounds_pay_only_for_those(case, cli, serve):
    shutil.copytree(STUDIES / case, ".", dirs_exist_ok=True)
    before, server = swaylab.load("out").calls(), serve()
    last = swaylab.load("out").opinions()["round"].max()
    cli(*commands(case, server.url)[0], "--set", f"rounds={last + 1}")
    new = swaylab.load("out").calls().join(before, on="sent", how="anti")
    assert new.height == len(server.seen) and (new["round"] >= last).all(ignore_nulls=False)


def test_its_fork_keeps_its_draws_and_asks_again_only_under_new_settings(cli, serve):
    shutil.copytree(STUDIES / "stopped", ".", dirs_exist_ok=True)
    server = serve()
    fork = ["fork", "out", "--run", 0, "--round", 1, "--set", f"endpoints.lab.url={server.url}"]
    cli(*fork, "--out", "same", "--set", "limits.max_calls=0")
    assert swaylab.load("same").utterances().equals(swaylab.load("out").utterances(run=0))
    cli(*fork, "--out", "low", *assignments({"models.lab/parrot.reasoning_effort": "low"}))
    assert {each["body"]["reasoning_effort"] for each in server.seen} == {"low"}
    assert swaylab.load("low").calls()["round"].min() == 1
