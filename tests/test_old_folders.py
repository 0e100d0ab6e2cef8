"""What earlier formats stored opens whole, and goes on without paying twice.

The fixtures were written by the releases of their formats. Never regenerate them.
"""

import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest
from conftest import ROOT, final
from polars.testing import assert_frame_equal

import swaylab
from swaylab.spec.study_spec import StudySpec
from swaylab.workflows.job import Objects
from swaylab.workflows.run import run_study

FIXTURES = ROOT / "tests" / "fixtures"
FORMATS = [
    FIXTURES / name
    for name in (
        *("format-1/studies", "format-2", "format-2-final"),
        *("format-3", "format-3-final", "format-4"),
    )
]
FORMAT_1, FORMAT_2, FINAL, FORMAT_3, STOPPED_IN_3, FORMAT_4 = FORMATS
RECIPES = {each: runpy.run_path(str(each / "cases.py")) for each in FORMATS}
EVERY = [folder / case for folder, recipe in RECIPES.items() for case in recipe["CASES"]]
command = RECIPES[FINAL]["command"]


def copy(case):
    shutil.copytree(case, ".", dirs_exist_ok=True)


def assert_tables():
    for path in Path("tables").iterdir():
        old = pl.read_parquet(path)
        new = getattr(swaylab.load("out"), path.stem)().select(old.columns)
        assert_frame_equal(new, old, check_exact=False, rel_tol=0, abs_tol=1e-9)


@pytest.mark.parametrize("case", EVERY, ids=lambda case: f"{case.parent.name}/{case.name}")
def test_it_opens_whole_and_is_left_as_it_was(case, cli):
    copy(case)
    assert_tables()
    answer = "influence" if case.name == "log" else "lead"
    assert answer in cli("report", "out", "--json")["findings"]
    assert Path("out/journal.sqlite").read_bytes() == (case / "out/journal.sqlite").read_bytes()


@pytest.mark.parametrize(
    "table", ["runs", "agents", "edges", "opinions", "utterances", "events", "calls"]
)
def test_the_first_sample_of_format_1_opens_whole(table):
    shutil.copytree(FIXTURES / "format-1" / "results", "results")
    expected = pl.read_parquet(FIXTURES / "format-1" / f"{table}.parquet")
    assert_frame_equal(getattr(swaylab.load("results"), table)().select(expected.columns), expected)


def test_format_1_is_read_only_and_is_continued_by_a_fork(cli, serve):
    copy(FORMAT_1 / "stopped")
    server, before = serve(), Path("out/journal.sqlite").read_bytes()
    refused = cli(*RECIPES[FORMAT_1]["commands"]("stopped", server.url)[0], status=2).err
    assert "read-only" in refused
    assert "swaylab fork out" in refused
    assert not server.seen
    cli("fork", "out", "--round", 1, "--out", "on", "--max-calls", 999, *command(server.url)[-2:])
    old, new = swaylab.load("out"), swaylab.load("on")
    assert new.utterances(run=0, round=0).equals(old.utterances(run=0, round=0))
    assert set(new.runs()["status"]) == {"done"}
    assert new.calls()["round"].min() == 1
    assert Path("out/journal.sqlite").read_bytes() == before


@pytest.mark.parametrize("case", RECIPES[FORMAT_2]["CASES"])
def test_format_2_runs_again_without_a_call(case, serve):
    copy(FORMAT_2 / case)
    RECIPES[FORMAT_2]["make"](case, (server := serve()).url)
    assert not server.seen
    assert_tables()


def test_stopped_half_way_it_ends_as_it_would_have_and_pays_for_no_finished_round(cli, serve):
    copy(FINAL / "stopped")
    before = swaylab.load("out")
    calls, finished = before.calls(), before.utterances().select("run", "round").unique()
    cli(*command(serve().url))
    new = swaylab.load("out").calls().join(calls, on="sent", how="anti")
    assert finished.height
    assert new.join(finished, on=["run", "round"]).is_empty()
    assert_frame_equal(swaylab.load("out").opinions(), pl.read_parquet("finished.parquet"))


@pytest.mark.parametrize("case", ["mixed", "pool", "curve"])
def test_more_rounds_pay_for_nothing_that_was_said(case, cli, serve):
    copy(FINAL / case)
    calls, said = swaylab.load("out").calls(), swaylab.load("out").utterances()
    cli(*command(serve().url), "--set", "rounds=3")
    new = (
        swaylab.load("out")
        .calls()
        .join(calls, on="sent", how="anti")
        .filter(pl.col("purpose") != "probe")
    )
    assert new["round"].null_count() == 0  # no audit or pool is read again
    assert new.join(said, on=["run", "round", "agent"]).is_empty()
    now = swaylab.load("out").utterances().join(said, on=["run", "round", "agent"], how="semi")
    assert_frame_equal(now, said)


@pytest.mark.parametrize("case", ["defaults", "tie", "personal"])
def test_it_is_extended_under_the_defaults_that_it_began_with(case, cli, serve):
    copy(FINAL / case)
    more = ["--set", "seeds=2", "--set", "rounds=6"]
    assert "Warning" not in cli(*command(serve().url), *more).err
    old = {
        "belief.forgetting": "utterance",
        "channel.correction": "none",
        "network.shuffle": False,
    }
    stated = StudySpec.of("study.toml").set(old | {"seeds": 2, "rounds": 6})
    run_study(stated.keeping({"tolerance": 0}), Path("stated"), Objects(), None)
    assert_frame_equal(swaylab.load("out").opinions(), swaylab.load("stated").opinions())
    stored = pl.read_parquet("tables/agents.parquet")
    assert swaylab.load("out").agents(run=1).columns == [
        *stored.columns,
        "conformity",
        "confederate",
        "treated",
    ]


def test_a_rewritten_table_is_still_noticed(cli, serve):
    copy(FINAL / "personal")
    Path("people.csv").write_text(Path("people.csv").read_text().replace("0.1", "0.2"))
    assert "different contents" in cli(*command(serve().url), status=2).err


@pytest.mark.parametrize("case", ["feedback", "shuffled", "frozen", "debunked"])
def test_under_a_rule_that_has_changed_it_is_continued_by_a_fork(case, cli, serve):
    copy(FINAL / case)
    url = serve().url
    assert "a rule that has since changed" in cli(*command(url)).out
    assert "swaylab fork out" in cli(*command(url), "--set", "rounds=5", status=2).err
    assert_tables()
    cli("fork", "out", "--round", 2, "--out", "on", "--set", "rounds=5", *command(url)[-2:])
    assert swaylab.load("on").opinions(round=2).equals(swaylab.load("out").opinions(round=2))
    assert len(final(swaylab.load("on")))
    assert swaylab.load("on").opinions()["round"].max() == 5


@pytest.mark.parametrize("case", RECIPES[STOPPED_IN_3]["CASES"])
def test_a_stopped_study_of_format_3_resumes_and_pays_for_no_call_again(case):
    copy(STOPPED_IN_3 / case)
    keys, make_model, _ = RECIPES[STOPPED_IN_3]["CASES"][case]
    paid = swaylab.load("out").calls().filter(pl.col("purpose") != "probe")
    resumed = swaylab.run(keys, "out", models={"mine": make_model()})
    new = resumed.calls().join(paid, on="sent", how="anti")
    assert paid.height
    assert new.join(paid, on=["round", "agent", "role", "purpose"]).is_empty()
    finished = pl.read_parquet("finished.parquet")
    assert_frame_equal(resumed.utterances().select(finished.columns), finished)


@pytest.mark.parametrize("case", RECIPES[FORMAT_4]["STOPPED"])
def test_a_stopped_study_of_format_4_resumes_and_pays_for_no_call_again(case):
    copy(FORMAT_4 / case)
    keys, _ = RECIPES[FORMAT_4]["STOPPED"][case]
    paid = swaylab.load("out").calls().filter(pl.col("purpose") != "probe")
    model = RECIPES[FORMAT_4]["make_model"]()
    calls = swaylab.run(keys, "out", models={"mine": model}).calls()
    finished = pl.read_parquet("finished.parquet").drop_nulls("run")
    new = calls.join(paid, on="sent", how="anti").drop_nulls("run")
    assert paid.height
    assert new.height == finished.height - paid.height
    now = calls.drop_nulls("run").select(finished.columns)
    assert_frame_equal(now, finished, check_row_order=False)


def test_ends_that_were_read_in_meetings_are_flagged_and_a_fork_measures_them_again():
    copy(STOPPED_IN_3 / "hosted")
    keys, make_model, _ = RECIPES[STOPPED_IN_3]["CASES"]["hosted"]
    old = swaylab.run(keys, "out", models={"mine": make_model()})
    assert "A fork at round 0" in str(old)
    model = make_model()
    again = old.fork(0, "again", models={"mine": model})
    assert "A fork at round 0" not in str(again)
    assert again.statements(round=0).height == 3
    assert not model.requests  # every call is in the folder already


def test_a_saved_rule_gives_the_runs_that_it_gave():
    copy(FORMAT_3 / "choices")
    again = swaylab.run(FORMAT_3 / "choices.toml", "again")
    assert_frame_equal(again.opinions(), pl.read_parquet("tables/opinions.parquet"))
    assert set(swaylab.run(FORMAT_3 / "steps.toml", "steps").runs()["status"]) == {"done"}
