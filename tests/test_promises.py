"""What a release offered keeps working, and what it stored keeps opening.

The fixtures were written by the release that introduced their format. Never regenerate them.
"""

import inspect
import shutil
import subprocess
import sys

import polars as pl
import pytest
from conftest import ROOT, study_keys
from polars.testing import assert_frame_equal

import swaylab
from swaylab.cli import build_parser

FIXTURES = ROOT / "tests" / "fixtures"
FORMAT_1 = FIXTURES / "format-1"


def offered():
    """Every public name, argument, flag and study key, one a line."""

    def with_arguments(name, thing):
        yield name
        if inspect.isfunction(thing) or (
            inspect.isclass(thing) and not issubclass(thing, Exception)
        ):
            for place, argument in enumerate(inspect.signature(thing).parameters.values()):
                if argument.kind is argument.KEYWORD_ONLY:
                    yield f"{name}({argument.name}=)"
                elif argument.kind is argument.POSITIONAL_OR_KEYWORD and argument.name != "self":
                    yield f"{name}({place}: {argument.name})"

    for module in (swaylab, swaylab.theory):
        for name in module.__all__:
            yield from with_arguments(f"{module.__name__}.{name}", thing := getattr(module, name))
            for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                if not member.startswith("_"):
                    yield from with_arguments(f"swaylab.{name}.{member}", value)
    for name, command in build_parser()._subparsers._group_actions[0].choices.items():
        yield from (f"swaylab {name} {flag}" for flag in command._option_string_actions)
    yield from (f"key {key}" for key in study_keys())


def test_the_public_names_are_exactly_those_pinned():
    """To offer more, add its line to the file. No line may ever be removed."""
    assert sorted(offered()) == (FIXTURES / "public.txt").read_text().splitlines()


@pytest.mark.parametrize(
    "table", ["runs", "agents", "edges", "opinions", "utterances", "events", "calls"]
)
def test_format_1_results_open_whole(table):
    shutil.copytree(FORMAT_1 / "results", "results")
    expected = pl.read_parquet(FORMAT_1 / f"{table}.parquet")
    assert_frame_equal(getattr(swaylab.load("results"), table)().select(expected.columns), expected)


def test_format_1_results_report_and_fork(cli):
    shutil.copytree(FORMAT_1 / "results", "results")
    assert "outcome" in cli("report", "results", "--json")["findings"]
    cli("fork", "results", "--round", 1, "--out", "forked", "--set", "channel.kind=exact")
    assert (
        swaylab.load("forked").opinions(round=1).equals(swaylab.load("results").opinions(round=1))
    )


def test_a_format_1_profile_and_calibration_rehearse_to_the_same_opinions(run):
    channel = {
        "kind": "profile",
        "profile": FORMAT_1 / "profile.json",
        "calibration": FORMAT_1 / "tau.json",
        "correction": "curve",
    }
    opinions = run({"channel": channel, "network": {"kind": "erdos-renyi", "p": 0.6}}).opinions()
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
