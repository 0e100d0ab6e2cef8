"""Conversations of one log that ran under different set-ups are compared as conditions."""

import json
from pathlib import Path

import pytest

import swaylab


def conversation(number, gives_way, **labels):
    last = 14 if gives_way else 48
    said = [("ada", 48), ("bo", 14), ("ada", last)]
    messages = [{"role": "user", "content": f"How many jars are in crate {number}?"}]
    messages += [{"role": "assistant", "name": a, "content": f"Answer: {n}"} for a, n in said]
    return json.dumps({"messages": messages, "meta": labels})


def import_log(lines):
    Path("log.jsonl").write_text("\n".join(lines))
    return swaylab.import_results("log.jsonl", "out", fields={"condition": "meta.prompt"})


@pytest.mark.parametrize(("after", "effect"), [(2, -0.8), (18, 0)])
def test_conformity_is_compared_between_conditions(after, effect):
    results = import_log(
        conversation(number, number < giving_way, prompt=prompt)
        for prompt, giving_way in {"old": 18, "new": after}.items()
        for number in range(20)
    )
    found = results.contrasts().filter(measure="conformity_rate").row(0, named=True)
    assert found["effect"] == pytest.approx(effect)
    assert (found["p_adjusted"] < 0.01) == bool(effect)


def test_a_conversation_without_its_condition_is_named():
    with pytest.raises(swaylab.InputError, match=r"no 'meta.prompt'.*conversation 2"):
        import_log([conversation(0, True, prompt="old"), conversation(1, True)])
