"""The first ten minutes: a new study, the list of bundled ones, and a file's errors."""

import json
import re
import runpy
import tomllib
from pathlib import Path

import jsonschema
import pytest

import swaylab
from swaylab.spec.file import BY_PAPER, BY_QUESTION, SCHEMA_FILE, bundled

SIDES = {"for_": 'Vaccines are "safe"', "against": "Vaccines are dangerous"}
VALIDATOR = jsonschema.Draft7Validator(json.loads(SCHEMA_FILE.read_text("utf-8")))
WRONG = """\
rounds = -1
sedes = 3

[[topics]]
name = "jabs"
for = "Vaccines are safe"

[network]
kind = "rng"

[groups.bots]
cont = 2
opinion = 0
kappa = "stubborn"

[groups.town]
count = 18
opinion = 7

[interventions.ad]
kind = "broadcast"
opinion = 1
topic = "jab"
"""


def test_a_new_study_gets_a_dry_run_and_says_what_is_next(cli):
    printed = cli("new", "jabs", "--for", SIDES["for_"], "--against", SIDES["against"]).out
    assert SIDES["for_"] in printed
    assert "That was a dry run" in printed
    assert "swaylab plan jabs.toml" in printed
    assert Path("results/jabs-exact/report.html").is_file()
    assert "exists already" in cli("new", "jabs", "--for", "A", "--against", "B", status=2).err


@pytest.mark.parametrize("like", ["hidden-profile", "peer-pressure"])
def test_a_study_that_needs_right_answers_is_copied_and_not_reworded(like):
    with pytest.raises(swaylab.InputError, match=f"swaylab init {like}"):
        swaylab.new("jabs", like=like, **SIDES)
    VALIDATOR.validate(tomllib.loads(swaylab.init(like).read_text("utf-8")))


@pytest.mark.parametrize("like", sorted(bundled().keys() - {"hidden-profile", "peer-pressure"}))
def test_it_can_be_like_any_bundled_study_and_fits_the_schema(like):
    file = swaylab.new("jabs", like=like, **SIDES)
    text = file.read_text("utf-8")
    swaylab.Study(file).set({"channel": {"kind": "exact"}})
    assert SIDES["for_"] in str(tomllib.loads(text)["topics"][0])
    assert "[published]" not in text
    topical = "commuter|lorry|shopkeeper|parent|plumber|staff|illness|jobs|rail|water|Ann|mayor"
    assert not re.findall(rf"\b(?:{topical})", text)
    for each in (text, bundled()[like].read_text("utf-8")):
        VALIDATOR.validate(tomllib.loads(each))


def test_the_schema_is_what_the_kinds_declare_and_marks_stray_keys():
    generator = runpy.run_path(str(Path(__file__).parent.parent / "docs" / "json_schema.py"))
    assert SCHEMA_FILE.read_text("utf-8") == generator["study_schema"]()
    marked = " ".join(error.message for error in VALIDATOR.iter_errors(tomllib.loads(WRONG)))
    assert "'cont'" in marked
    assert "3 is not" in marked


def test_every_bundled_study_stands_under_one_question(cli):
    listed = (name for names in (BY_QUESTION | BY_PAPER).values() for name in names)
    assert sorted(listed) == sorted(bundled())
    assert "How far does a false claim spread?\n  rumour" in cli("init").out


def test_the_replications_are_listed_only_on_request(cli):
    assert "kappa-recovery" not in cli("init").out
    assert "kappa-recovery" in cli("init", "--all").out


@pytest.mark.parametrize("like", ["persuader", "mediator", "self-report"])
def test_a_study_about_words_gets_its_plan_and_no_dry_run(like, cli):
    printed = cli("new", "jabs", "--for", "Yes", "--against", "No", "--like", like).out
    assert printed.startswith("Plan: ")
    assert printed.endswith("swaylab run jabs.toml\n")
    assert not Path("results").exists()


def test_all_errors_come_at_once_each_with_its_line(cli):
    Path("s.toml").write_text(WRONG)
    lines = cli("plan", "s.toml", status=2).err.removeprefix("swaylab: ").splitlines()
    expected = {1: "rounds", 2: "'seeds'", 4: "against", 9: "kind", 12: "'count'", 14: "kappa"}
    expected |= {18: "opinion", 23: "no topic 'jab'"}
    assert len(lines) == len(expected)
    for line, (number, word) in zip(lines, expected.items(), strict=True):
        assert line.startswith(f"s.toml, line {number}: ")
        assert word in line
