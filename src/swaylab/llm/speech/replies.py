"""Reading a model's reply. Missing is missing: nothing here guesses, defaults or clips."""

import math
import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from swaylab.llm.base import Reply
from swaylab.llm.speech.prompts import OFF_TOPIC
from swaylab.llm.speech.reasoning import spoken, turns
from swaylab.llm.speech.refusals import refuses
from swaylab.llm.speech.scores import NUMBER, position, stated, unwrapped, value_of


class Status(IntEnum):
    """Stored in results by number."""

    SILENT = 0
    OK = 1
    NOT_ADDRESSED = 2
    REFUSED = 3
    EMPTY = 4
    UNREADABLE = 5
    CUT_OFF = 6

    @property
    def word(self) -> str:
        """As the tables give it."""
        return self.name.lower().replace("_", " ")

    @property
    def missing(self) -> bool:
        """Whether something was asked for, and nothing usable came."""
        return self >= Status.REFUSED


class Said(NamedTuple):
    """A generator's reply, as it was read."""

    status: Status
    text: str  # when missing, whatever came but its reasoning


class Score(NamedTuple):
    """What was read in a text."""

    status: Status
    value: float = math.nan  # from 0 to 1
    mass: float | None = None  # the probability on valid answers, if those were used
    shares: tuple[float, ...] = ()  # of three or more options; `value` is then a lean
    outdone: bool = False  # whether another option leads than the one asked about

    def by_row(self, rows: int) -> list[float]:
        """The evidence on each of its topic's rows."""
        if self.shares:
            return list(self.shares)
        return [self.value, *[1 - self.value] * (rows - 1)]


_ENOUGH_MASS = 0.5
_SENTENCES = re.compile(r".*(?:[.!?][\"'”’)]*(?=\s|$)|[。！？।॥؟۔።။։])", re.DOTALL)
_TURNING = re.compile(r"\W*(?:but|however|yet|still|that said|even so|never|none|on )", re.I)
_MOST = 2 / 3
_WRAPPED = re.compile(r"<(answer|final|response)>(.*)</\1>", re.DOTALL)


def said_in(reply: Reply) -> Said:
    """The model's own turn, without its reasoning."""
    return _said(reply.text, was_cut(reply), reply.finish == "refusal")


@lru_cache(1024)  # scores and answers repeat, and a reply is read for its words and its answer
def _said(text: str, cut_off: bool, refused: bool) -> Said:
    text = spoken(text, cut_off)
    if refused or refuses(text):
        return Said(Status.REFUSED, text)
    return Said(Status.OK if text else Status.EMPTY, text)


def was_cut(reply: Reply) -> bool:
    """Whether the output limit ended the model's own turn, and not one that it went on to."""
    return reply.finish == "length" and len(turns(reply.text)) == 1


def read_utterance(reply: Reply) -> Said:
    """Of a reply that was cut off, the finished sentences count if they are most of it.

    They do not where the speaker was about to turn, since they may then be only a concession.
    """
    said = said_in(reply)
    wrapped = _WRAPPED.fullmatch(said.text)
    if wrapped:
        said = said_in(Reply(wrapped[2], finish=reply.finish))
    if said.status is not Status.OK or not was_cut(reply):
        return said
    whole = _SENTENCES.match(said.text)
    if (
        whole
        and whole.end() >= _MOST * len(said.text)
        and not _TURNING.match(said.text, whole.end())
    ):
        return Said(Status.OK, whole[0])
    return said._replace(status=Status.CUT_OFF)


def read_score(reply: Reply, low: float, high: float, may_be_off_topic: bool = False) -> Score:
    """A number on the scale from low to high, mapped to [0, 1]."""
    status, text = said_in(reply)
    if status is not Status.OK:
        return Score(status)
    text = unwrapped(text)
    if may_be_off_topic and re.match(rf"\W*{OFF_TOPIC}\W*(\n|$|\. )", text, re.IGNORECASE):
        return Score(Status.NOT_ADDRESSED)
    value = stated(text, low, high, cut_off=was_cut(reply))
    if value is None:
        return Score(Status.UNREADABLE)
    value, mass = _expected(reply, value, low, high)
    return Score(Status.OK, (value - low) / (high - low), mass)


def _expected(reply: Reply, value: float, low: float, high: float) -> tuple[float, float | None]:
    """Average over what the answer's last token might have been, where that is known."""
    tokens = reply.logprobs or []
    written = "".join(token for token, _ in tokens)
    answer = position(written, value, high)
    if answer is None:
        return value, None
    before = ""
    start = answer.start()
    for token, alternatives in tokens:
        if len(before + token) >= answer.end():
            options = [
                (value_of(text, high), math.exp(min(logprob, 0)))
                for other, logprob in alternatives.items()
                if logprob is not None and logprob > -9999
                if NUMBER.fullmatch(text := (before[start:] + other).strip())
                # Another first token might have begun a longer number, such as the 0 of 0.9.
                if "." in text or "," in text or low < 0
            ]
            valid = [(option, p) for option, p in options if low <= option <= high]
            mass = sum(p for _, p in valid)
            if mass >= _ENOUGH_MASS:
                return sum(option * p for option, p in valid) / mass, mass
            break
        before += token
    return value, None
