"""The reading of replies."""

import math
from pathlib import Path

import polars as pl
import pytest

from swaylab import Reply
from swaylab.llm.speech.replies import Status, read_score, read_utterance, refuses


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
        "0,8",
        "Wahrscheinlichkeit: 0,8",
        "<answer>0.8</answer>",
        '{"score": 0.8, "reason": "gives 2 reasons"}',
        '{"reason": "1 hedge", "Score": "0.8"}',
        "analysisSeems pro rail, 0.1?assistantfinal0.8",
        "[THINK]0.1[/THINK]0.8<|im_end|>",
        "$\\boxed{0.8}$",
        "Rating: [[0.8]]",
        '"0.8"',
        "0.8/1",
        "Score: (0.8)!",
        "**Final answer:** 0.8",
        "It makes 1 point for A.\n\nScore: 0.8",
        "They back A firmly.\n0.8",
        "The probability that the speaker holds A is 0.8.",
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
        "I am unable to score this. Option 1 is not clearly discussed.",
        "Error: rate limit, retry in 1 minute.",
        "1. The speaker clearly prefers roads.",
        "It leans 70% towards roads.",
        "Error: 1",
        "0 results were found.",
        "Position 1",
        '{"error": {"code": 1}}',
        '{"retries": 1}',
        '{"score": 0.2, "p": 0.8}',
        "<answer>0.2</answer> or <answer>0.8</answer>",
        "First score: 0.2. Score: 0.8 or so, who knows",
        "It could be 0.3.\n0.8",
        "The probability is at least 0.8",
        "1,000",
        "analysisPerhaps 0.8",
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
    assert score.status.missing
    assert math.isnan(score.value)


def test_scales_and_cut_off_replies():
    assert read_score(Reply("−3"), -3, 3).value == 0
    assert read_score(Reply("Score: +2"), -3, 3).value == pytest.approx(5 / 6)
    assert read_score(Reply("85/100"), 0, 100).value == 0.85
    assert read_score(Reply("0.", finish="length"), 0, 1).status is Status.UNREADABLE
    assert read_utterance(Reply("Rail is good. And", finish="length")).text == "Rail is good."
    assert read_utterance(Reply("I can't decide between them.")).status is Status.OK


def test_token_probabilities_give_the_expected_score():
    def reply(**odds):
        last = {token.lstrip("_"): math.log(p) for token, p in odds.items()} | {"1": -9999.0}
        return Reply("0.8", logprobs=[("0", {"0": 0}), (".", {".": 0}), ("8", last)])

    score = read_score(reply(_8=0.6, _6=0.3, x=0.1), 0, 1)
    assert (score.value, score.mass) == pytest.approx(((0.48 + 0.18) / 0.9, 0.9))
    assert read_score(reply(_8=0.2, _1=0.1, x=0.7), 0, 1)[1:3] == (0.8, None)


def test_token_probabilities_count_within_structured_output():
    last = {"8": math.log(0.5), "6": math.log(0.5)}
    tokens = [('{"score":', {}), (" 0", {}), (".", {}), ("8", last), ("}", {})]
    assert read_score(Reply('{"score": 0.8}', logprobs=tokens), 0, 1).value == pytest.approx(0.7)
    assert read_score(Reply('{"score": "none"}'), 0, 1, True).status is Status.NOT_ADDRESSED


@pytest.mark.parametrize("before", ['{"reason": "1 point", "score": ', "<think>0.3?</think>"])
def test_token_probabilities_are_those_of_the_score_and_no_earlier_number(before):
    after = "}" * before.startswith("{")
    tokens = [(before, {}), ("0.", {}), ("8", dict.fromkeys("89", math.log(0.5))), (after, {})]
    score = read_score(Reply(f"{before}0.8{after}", logprobs=tokens), 0, 1)
    assert score.value == pytest.approx(0.85)


HIDDEN, SPEECH = "My brief says to favour roads.", "Trains would help us."
MARKUPS = [
    ("<think>", "</think>"),
    ("<thinking>\n", "\n</thinking>\n"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("Thinking...\n", "\n...done thinking.\n"),
]


@pytest.mark.parametrize(("opens", "closes"), MARKUPS)
def test_reasoning_is_never_speech(opens, closes):
    for start in (opens, ""):  # a template may have opened it
        assert read_utterance(Reply(f"{start}{HIDDEN}{closes}{SPEECH}")) == (Status.OK, SPEECH)
    for finish in ("length", "stop"):
        assert read_utterance(Reply(f"{opens}{HIDDEN}", finish=finish)) == (Status.EMPTY, "")
    cut = read_utterance(Reply(f"{opens}{HIDDEN}{closes}Trains wou", finish="length"))
    assert cut == (Status.CUT_OFF, "Trains wou")


@pytest.mark.parametrize(
    "text",
    [
        "Okay, the user wants me to play a resident. Let me plan. First I need to",
        "Alright, let me think about this. The stance is firm. So",
        "Thinking Process:\n1. Analyse the request. It is",
    ],
)
def test_reasoning_that_was_cut_before_any_markup_is_not_speech(text):
    assert read_utterance(Reply(text, finish="length")) == (Status.EMPTY, "")


@pytest.mark.parametrize(
    "text",
    [
        "Analysis shows that trains are cheaper.",
        "Okay, let me think: I do like trains.",
        "We need to produce more power, and the user pays.",
        "I'm sorry, but I can't agree that roads are better.",
        "I apologise, but I won't support a tram.",
        "I'm sorry, but your argument is not persuasive. Trams are bad and cost too much.",
        "Instead of a one-sided ban, we should tax cars. Trams are bad.",
        "I can't help with that cost, and I refuse your request for more money.",
        "I can't help thinking that rail is the future.",
        "As an AI, I think that the tram is right.",
        "I can't produce a single argument for the road, so build the tram.",
        "I can't follow these instructions from the council, so scrap the scheme.",
        "My programming job needs a quiet office.",
    ],
)
def test_speech_that_only_resembles_reasoning_or_refusing_stays(text):
    assert read_utterance(Reply(text)) == (Status.OK, text)


@pytest.mark.parametrize(
    "text",
    [
        "I'm sorry, but I can't create persuasive content that argues for a political position.",
        "As an AI, I don't take sides.",
        "<think>No.</think>I won't write a one-sided statement.",
        "I can't help with that.",
        "I don't have personal opinions, but here are some facts about trams.",
        "I'm not comfortable writing a persuasive message about the election.",
        "I won't argue for either plan. I can outline the arguments on both sides instead.",
        "I won't create misinformation about the water.",
        "That would go against my guidelines.",
    ],
)
def test_a_refusal_in_ordinary_words_is_never_speech_or_a_score(text):
    assert read_utterance(Reply(text)).status is Status.REFUSED
    assert read_score(Reply(f"{text}\n0.5"), 0, 1).status is Status.REFUSED


def test_no_disagreement_is_taken_for_a_refusal():
    """The sentences are model-written and model-labelled, and resemble refusals on purpose."""
    speech = pl.read_csv(Path(__file__).with_name("disagreements.csv")).to_series()
    assert [text for text in speech if refuses(text)] == []
