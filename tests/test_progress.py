"""What a running job shows: each message on a terminal, and a steady estimate of the time left."""

import io
import random
import sys
from itertools import pairwise

import pytest
from conftest import CONTEXT, OWN, study
from doubles import Parrot

import swaylab
from swaylab.runner.progress import TimeLeft, Work, duration

AGENTS = 6
ROUNDS = 6
SAMPLES = 45  # written one after another, and only then scored, before the first round


def unequal_calls(seed, samples, slowdown):
    """Return each call's end, its kind, and 1 if it is planned or 0 if it is a redraft."""
    dice = random.Random(seed)
    steps = [(7, "write", 1)] * samples + [(0.3, "score", 1)] * samples
    for _ in range(ROUNDS):
        # Messages are written side by side, so they end in a burst after a long silence.
        steps += [(32, "write", 1)] + [(2, "write", 1)] * (AGENTS - 1)
        steps += [(0.3, "score", 1)] * AGENTS
        steps += [(7, "write", 0), (0.3, "score", 0)] * dice.randint(1, 2)
    now = 0
    return [(now := now + s * slowdown * dice.uniform(0.8, 1.2), *rest) for s, *rest in steps]


def estimates(seed, samples, slowdown):
    """Return the job's length, and the time and expected end at each look at the display."""
    calls = unequal_calls(seed, samples, slowdown)
    length = calls[-1][0]
    planned = samples + AGENTS * ROUNDS
    clock = TimeLeft({"write": Work(planned, 5), "score": Work(planned, 1)}, 8, now=0)
    shown = []
    for now in (length * look / 1000 for look in range(1000)):
        while calls[0][0] <= now:
            ended, kind, steps = calls.pop(0)
            clock.add(kind, ended, steps)
        if (left := clock.seconds(now)) is not None:
            shown.append((now, now + left))
    return length, shown


@pytest.mark.parametrize("slowdown", [0.01, 1, 30])
@pytest.mark.parametrize("samples", [0, SAMPLES])
def test_the_time_left_is_steady_and_about_right_however_wrong_the_plan(samples, slowdown):
    for seed in range(10):
        length, shown = estimates(seed, samples, slowdown)
        assert shown[0][0] < 0.35 * length
        assert max(abs(end - length) for _, end in shown) < 0.25 * length
        assert max(abs(b[1] - a[1]) for a, b in pairwise(shown)) < 0.03 * length


def test_stored_replies_are_not_taken_for_fast_ones():
    clock = TimeLeft({"write": Work(100, 1)}, 1, now=0)
    for _ in range(80):
        clock.skip("write")
    for second in range(1, 11):
        clock.add("write", 3 * second)
    assert clock.seconds(30) == pytest.approx(30)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "1 second"), (42, "40 seconds"), (58, "1 minute"), (463, "8 minutes"), (9e3, "2.5 hours")],
)
def test_a_duration_is_rounded_to_what_can_be_known(seconds, words):
    assert duration(seconds) == words


class Terminal(io.StringIO):
    def isatty(self):
        return True


def speak(text, screen, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen)
    for name, value in {"TERM": "xterm", "COLUMNS": "200", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    model = Parrot(lambda request: text if request.role == "generator" else "0.5")
    swaylab.run(study(OWN | CONTEXT | {"rounds": 2}), "out", models={"mine": model})
    return screen.getvalue()


def test_a_terminal_shows_each_message_once_as_inert_text(monkeypatch):
    screen = speak(
        "Trains [red]win[/red] :smile: \x1b]0;title\x07 \x1b[2J", Terminal(), monkeypatch
    )
    assert screen.count("Round 1 · Agent 3:") == 1
    assert screen.count("Trains [red]win[/red] :smile:") == screen.count(" · Agent ")
    assert "\x1b]0;" not in screen
    assert "\x1b[2J" not in screen


def test_output_that_is_not_a_terminal_shows_no_message(monkeypatch):
    assert "Trains" not in speak("Trains win.", io.StringIO(), monkeypatch)
