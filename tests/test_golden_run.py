"""Studies that use most features, whose prompts, tables and numbers change only on purpose.

To regenerate one, delete its file in fixtures/golden, run this test, and say why in the changelog.
"""

import hashlib
import json
from pathlib import Path

import polars as pl
import pytest
from conftest import OWN, argument
from doubles import Parrot, Talker

import swaylab

GOLDEN = Path(__file__).parent / "fixtures" / "golden"
LLM_AGENTS = OWN | {"groups.all": {"count": 4, "mind": "context", "memory": 2}, "rounds": 2}
SCALE = {"text": "How far do you agree? {for}", "scale": [1, 5]}
MIXED = OWN | {
    "rounds": 3,
    "network": {"kind": "watts-strogatz"},
    "groups": {
        "believing": {"count": 3, "persona": "a commuter", "jitter": 0.05},
        "bounded": {"count": 2, "mind": "bounded", "bound": 0.4},
        "biased": {"count": 2, "mind": "biased"},
        "arguing": {"count": 2, "mind": "arguments"},
        "talking": {"count": 1, "mind": "context", "opinion": 0.7, "self_weight": 0.6},
    },
    "arguments": [argument("air", known_by=None), argument("cost", "against", known_by=None)],
    "feed": {"size": 3},
    "interventions": {
        "advert": {"kind": "broadcast", "opinion": 0.9, "share": 0.5, "from_round": 1},
        "hold": {"kind": "commit", "group": "believing", "count": 1, "to_round": 1},
        "check": {"kind": "debunk", "argument": "cost", "from_round": 2},
        "doubt": {"kind": "discredit", "sources": "biased", "weight": 0.5},
    },
}
STUDIES = {
    "mixed": MIXED,
    "mixed-meetings": {key: value for key, value in MIXED.items() if key != "feed"}
    | {"meetings": {"size": 3, "turns": 2}, "channel.correction": "none"},
    "hosted": LLM_AGENTS
    | {
        "groups.bot": {"count": 1, "mind": "context", "confederate": True, "memory": 5},
        "meetings": {"host": "bot", "turns": 2, "size": 3},
        "prompts.reflect": "{notes}\n{others}\nRewrite your notes.",
        "questions.private": SCALE | {"rounds": "all"},
        "questions.rude": {"about": "utterance", "text": "Rude? {text}", "choices": ["yes", "no"]},
        "interventions.notice": {"kind": "broadcast", "text": "Trains are late.", "share": 0.5},
    },
    "surveyed": LLM_AGENTS | {"questions.view": SCALE | {"opinion": True}},
    "options": LLM_AGENTS
    | {
        "topics": [{"name": "name", "options": ["Q", "M"]}],
        "context.words": 0,
        "meetings": {"together": True, "payoff": {"same": 100, "different": -50}},
    },
    "estimates": LLM_AGENTS
    | {"topics": [{"name": "n", "question": "How many?", "estimate": True, "truth": 50}]},
}
TABLES = ("opinions", "utterances", "heard", "events", "answers", "notes", "knowledge", "measures")


class Varied:
    """A model whose every reply depends on its seed, so that a changed call shows in the tables."""

    def complete(self, request):
        if request.role == "judge" and "level" not in request.prompt:
            return str(request.seed % 7 - 3)
        if request.role == "respondent":
            return str(request.seed % 5 + 1)
        if request.role == "coder":
            return ["yes", "no"][request.seed % 2]
        if "one option" in request.prompt:
            options = "QM" if "name of one option" in request.prompt else "AB"
            return f"Answer: {options[request.seed % 2]}"
        if "one number" in request.prompt:
            return f"Answer: {request.seed % 90 + 10}"
        return Talker().complete(request)


class Levels(Parrot):
    """The parrot, which also has a level for an LLM agent in a meeting."""

    def complete(self, request):
        if request.templates:
            return f'On "{request.prompt.split(chr(34))[1]}" I am at level 0.{request.seed % 10}.'
        return super().complete(request)


def rows_of(table):
    rounded = table.with_columns(pl.selectors.float().fill_nan(None).round(9))
    return [json.dumps(row, ensure_ascii=False) for row in [rounded.columns, *rounded.rows()]]


def check(name, results):
    calls = pl.concat(results.calls(run=run) for run in results.runs()["run"])
    calls = calls.drop_nulls("agent").sort("run", "round", "agent", "purpose", "prompt")
    found = {table: rows_of(getattr(results, table)()) for table in TABLES}
    found["prompts of agent 0"] = calls.filter(pl.col("agent").cast(str) == "0", run=0)[
        "prompt"
    ].to_list()
    found["digest of all prompts"] = hashlib.sha256("".join(calls["prompt"]).encode()).hexdigest()
    path = GOLDEN / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(found, indent=1, ensure_ascii=False) + "\n", "utf-8")
        pytest.fail("The golden run was regenerated. Say why in the changelog.")
    assert found == json.loads(path.read_text("utf-8"))


@pytest.mark.parametrize("name", STUDIES)
def test_a_golden_study(run, name):
    model = {"mixed": Parrot, "mixed-meetings": Levels}.get(name, Varied)()
    check(name, run(STUDIES[name], model))


def test_a_golden_study_of_tasks():
    Path("tasks.csv").write_text("question,A,B,answer\nRed?,this,that,A\nOpen?,left,right,B\n")
    keys = {
        "rounds": 1,
        "tasks": "tasks.csv",
        "network": {"kind": "complete"},
        "groups": {"all": {"count": 3, "mind": "context"}},
        "channel": {"generator": "mine"},
        "controls": {"isolated": True},
    }
    check("tasks", swaylab.run(swaylab.Study(keys), "out", models={"mine": Varied()}))


def test_a_golden_import():
    rows = [f"0,{r},{a},{(3 * a + 2 * r) % 7 + 1},Said {a}{r}." for r in range(3) for a in range(4)]
    Path("log.csv").write_text("\n".join(["run,round,agent,opinion,text", *rows]))
    check("import", swaylab.import_results("log.csv", "out", scale=(1, 7)))
