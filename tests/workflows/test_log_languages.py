"""A log in another language is read by that language's rules, and never by English rules."""

import json
from pathlib import Path

import pytest

import swaylab

SAID = [
    ("anna", "Das ist eine große Stadt. Antwort: 330.000"),
    ("bernd", "Ich schätze 1,5 Millionen, weil sie sich auf das Umland ausdehnt."),
    ("anna", "Antwort: 1.500.000"),
]


def import_log(changes):
    messages = [{"role": "assistant", "name": name, "content": text} for name, text in SAID]
    Path("log.json").write_text(json.dumps(messages))
    return swaylab.import_results("log.json", "out", changes=changes)


def test_a_german_log_is_refused_until_its_language_is_stated():
    with pytest.raises(swaylab.InputError, match=r"channel\.language"):
        import_log({})
    anna = import_log({"channel.language": "German"}).influence().row(0, named=True)
    assert (anna["first"], anna["last"], anna["followed"]) == ("330000", "1500000", 1)


@pytest.mark.parametrize("language", ["English", "Finnish"])
def test_any_stated_language_is_taken_at_the_users_word(language):
    assert len(import_log({"channel.language": language}).runs()) == 1


def test_a_table_of_german_replies_is_refused_until_its_language_is_stated():
    rows = [{"agent": name, "opinion": text} for name, text in SAID[:2]]
    Path("table.json").write_text(json.dumps(rows))
    with pytest.raises(swaylab.InputError, match=r"channel\.language"):
        swaylab.import_results("table.json", "out", estimates=True)
    german = {"channel.language": "German"}
    results = swaylab.import_results("table.json", "out", estimates=True, changes=german)
    assert results.opinions()["opinion"].to_list() == [330_000, 1_500_000]
