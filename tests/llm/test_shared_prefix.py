"""The generator reads what its prompts share only once, and old folders keep their prompts."""

import hashlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from doubles import AGAINST, FOR

from swaylab.llm.local.llama import Slots
from swaylab.llm.speech.former_prompts import FormerPrompts
from swaylab.llm.speech.prompts import Cue, Prompts
from swaylab.spec.languages import phrasebook_for
from swaylab.spec.topics import Topic

TOPIC = Topic.model_validate({"name": "transit", "for": FOR, "against": AGAINST})
OPENINGS = [Cue(), Cue(argument="Trains are clean")]
REPLIES = [Cue("No «trains»!"), Cue("More trains!", "Trains are clean")]


def every_prompt(prompts, cues):
    return [prompts.generator(TOPIC, *each) for each in product(range(9), ["", "a nurse"], cues)]


@pytest.mark.parametrize("language", [None, "de", "es", "fr", "pt", "zh"])
def test_only_the_last_turn_varies_and_a_reply_extends_the_examples_of_an_opening(language):
    prompts = Prompts({}, phrasebook_for(language))
    openings, replies = every_prompt(prompts, OPENINGS), every_prompt(prompts, REPLIES)
    shared, extended = openings[0][:-1], replies[0][:-1]
    assert all(each[:-1] == shared for each in openings)
    assert all(each[:-1] == extended for each in replies)
    assert extended[: len(shared)] == shared
    assert len({each[-1]["content"] for each in openings + replies}) == len(openings + replies)


def test_the_former_prompts_are_those_that_release_0_3_made():
    made = [
        every_prompt(FormerPrompts(replaced), OPENINGS + REPLIES)
        for replaced in ({}, {"generator": "{persona} says: {stance}"})
    ]
    # This digest was computed with the release's own code.
    assert hashlib.sha256(json.dumps(made).encode()).hexdigest()[:16] == "c8e4e8dc2541e000"


class Server:
    """A Server stands in for llama.cpp, and logs the steps. The first read waits for a signal."""

    def __init__(self):
        self.steps = []
        self.go = threading.Event()

    def handle_completions(self, body):
        return {}

    def handle_chat_completions(self, body):
        self.go.wait()
        if body.get("broken"):
            raise RuntimeError
        self.steps.append(body.get("id_slot", "read"))
        cached = 99 if "id_slot" in body else 60
        return {"usage": {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": cached}}}


def together(bodies, count):
    server = Server()
    slots = Slots(server, count)
    with ThreadPoolExecutor(len(bodies)) as threads:
        futures = [threads.submit(slots.complete, body) for body in bodies]
        while len(slots._unread) < min(count, len(bodies)):
            time.sleep(0.001)
        server.go.set()
    return server.steps, futures


def test_calls_all_read_before_any_writes_and_then_write_in_adjacent_slots():
    steps, futures = together([{}] * 5, count=8)
    assert steps[:5] == ["read"] * 5
    assert sorted(steps[5:]) == [0, 1, 2, 3, 4]
    assert futures[0].result()["usage"]["prompt_tokens_details"]["cached_tokens"] == 59


def test_a_failed_call_frees_its_slot_and_holds_up_no_other():
    _, futures = together([{"broken": True}] * 3 + [{}] * 4, count=2)
    assert [future.exception() is None for future in futures] == [False] * 3 + [True] * 4
