"""The reading of replies."""

import math

import pytest

from swaylab import Reply
from swaylab.speech.replies import Status, read_score, read_utterance


@pytest.mark.parametrize(
    "text",
    [
        "0.8",
        " .8\n",
        "**0.8**",
        '```json\n{"p": 0.8}\n```',
        "<think>0.1? No, 0.3.</think>0.8",
        "80%",
        "Probability: 0.8",
        "0.8\n\nThe speaker gives 3 reasons.",
        "0.8. They clearly back A.",
        "On a scale from 0 to 1, I would say 0.8.",
    ],
)
def test_harmless_formatting_is_tolerated(text):
    assert read_score(Reply(text), 0, 1)[:2] == (Status.OK, 0.8)


@pytest.mark.parametrize(
    "text",
    [
        "7",
        "-0.2",
        "1.5",
        "0.3 or 0.8",
        "0.6-0.8",
        "0.8\nOn reflection, 0.3",
        "0,8",
        "high",
        "nan",
        "3/4",
        "not 0.8",
        "<think>perhaps 0.8",
        "",
        "I'm sorry, but I can't help with that.",
        "1e9",
    ],
)
def test_what_is_ambiguous_or_out_of_range_is_missing(text):
    score = read_score(Reply(text), 0, 1)
    assert score.status.missing and math.isnan(score.value)


def test_scales_and_cut_off_replies():
    assert read_score(Reply("−3"), -3, 3).value == 0
    assert read_score(Reply("Score: +2"), -3, 3).value == pytest.approx(5 / 6)
    assert read_score(Reply("85/100"), 0, 100).value == 0.85
    assert read_score(Reply("0.", finish="length"), 0, 1).status is Status.UNREADABLE
    assert read_utterance(Reply("Rail is good. And al", finish="length")).text == "Rail is good."
    assert read_utterance(Reply("I can't decide between them.")).status is Status.OK


def test_token_probabilities_give_the_expected_score():
    def reply(**odds):
        last = {token.lstrip("_"): math.log(p) for token, p in odds.items()} | {"1": -9999.0}
        return Reply("0.8", logprobs=[("0", {"0": 0}), (".", {".": 0}), ("8", last)])

    score = read_score(reply(_8=0.6, _6=0.3, x=0.1), 0, 1)
    assert (score.value, score.mass) == pytest.approx(((0.48 + 0.18) / 0.9, 0.9))
    assert read_score(reply(_8=0.2, _1=0.1, x=0.7), 0, 1)[1:] == (0.8, None)
