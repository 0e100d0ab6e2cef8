"""The manual's examples run, with a test double in place of the default models."""

import doctest
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
from conftest import ROOT, study
from doubles import FOR, Parrot

import swaylab.agent
import swaylab.study.study
from swaylab.cli import build_parser
from swaylab.models import backends, gate
from swaylab.study import schema

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def doubled(monkeypatch, tmp_path):
    parrot = backends.Own("parrot", Parrot(fors=(FOR, "The company should adopt a four-day week")))
    monkeypatch.setenv("SWAYLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(gate, "open_backend", lambda card: parrot)
    monkeypatch.setattr(backends, "_source", lambda card: None)
    for module in (gate, backends):
        monkeypatch.setattr(module, "entails", lambda card: False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, cli, doubled):
    text, names = page.read_text("utf-8"), {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
        elif language == "toml" and block.startswith("# "):
            Path(block.split()[1]).write_text(block, "utf-8")
        elif language == "toml":
            study(tomllib.loads(block))
        for arguments in re.findall(r"(?m)(?:^|bin/)swaylab (.*)", block * (language == "sh")):
            cli(*shlex.split(arguments, comments=True))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
            bare = [re.sub(r"[^\w -]", "", heading) for heading in headings]  # as GitHub does
            assert anchor in [heading.lower().replace(" ", "-") for heading in bare]


def test_every_study_key_and_flag_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    tables = [
        value
        for value in vars(schema).values()
        if isinstance(value, type) and issubclass(value, schema.Table)
    ]
    keys = {
        field.alias or name for table in tables for name, field in table.model_fields.items()
    } - {"draws"}
    commands = build_parser()._subparsers._group_actions[0].choices.values()
    flags = {flag for command in commands for flag in command._option_string_actions} - {
        "-h",
        "--help",
    }
    assert [word for word in keys | flags if not re.search(rf"[`.\[{{ \n]{word}\b", manual)] == []


@pytest.mark.parametrize("module", [swaylab.agent, swaylab.theory, swaylab.study.study])
def test_docstring_examples(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed


def test_the_chat_loop_example():
    model = Parrot()
    agents = runpy.run_path(f"{ROOT}/examples/chat_loop.py")["chat"](
        generator=model, appraiser=model
    )
    assert agents["waverer"].opinion > 0.65 and agents["advocate"].opinion > 0.9


def test_the_mesa_example():
    model = Parrot()
    town = runpy.run_path(f"{ROOT}/examples/mesa_model.py")["Town"](
        generator=model, appraiser=model
    )
    for _ in range(6):
        town.step()
    spread = town.collector.get_agent_vars_dataframe()["opinion"].groupby(level=0).std()
    assert spread.iloc[-1] < 0.7 * spread.iloc[0]
