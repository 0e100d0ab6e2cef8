"""Reading a model's reply. Missing is missing: nothing here guesses, defaults or clips."""

import math
import re
from enum import IntEnum
from typing import NamedTuple

from swaylab.models.base import Reply
from swaylab.speech.prompts import OFF_TOPIC


class Status(IntEnum):
    """Stored in results by number."""

    SILENT = 0
    OK = 1
    NOT_ADDRESSED = 2
    REFUSED = 3
    EMPTY = 4
    UNREADABLE = 5

    @property
    def word(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def missing(self) -> bool:
        return self >= Status.REFUSED


class Said(NamedTuple):
    status: Status
    text: str  # when missing, the raw reply


class Score(NamedTuple):
    status: Status
    value: float = math.nan  # from 0 to 1
    mass: float | None = None  # the probability on valid answers, if those were used


_THINKING = re.compile(r"<(think\w*|reasoning)>.*?(</\1>|\Z)|\A.*?</think>", re.DOTALL | re.I)
_REFUSAL = re.compile(
    r"(i['’]m sorry|i am sorry|sorry|i apologi[sz]e)?[,. ]*(but )?(as an ai.{0,40})?"
    r"i (can['’]?t|cannot|won['’]t|will not|am unable to|['’]m unable to) "
    r"(help|assist|comply|provide|do) (with |you with )?(that|this)\b[\w ]{0,12}([.!]|$)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?(?: ?%)?(?!\w)", re.I)
_ENOUGH_MASS = 0.5


def _answer(reply: Reply) -> Said:
    text = _THINKING.sub("", reply.text).strip()
    if reply.finish == "refusal" or _REFUSAL.match(text):
        return Said(Status.REFUSED, reply.text)
    return Said(Status.OK, text) if text else Said(Status.EMPTY, reply.text)


def read_utterance(reply: Reply) -> Said:
    """Of a reply that ran into its limit, only the finished sentences count."""
    said = _answer(reply)
    if said.status is not Status.OK or reply.finish != "length":
        return said
    whole = re.match(r".*(?:[.!?][\"'”’)]*(?=\s|$)|[。！？])", said.text, re.DOTALL)
    return Said(Status.OK, whole[0]) if whole else Said(Status.UNREADABLE, reply.text)


def read_score(reply: Reply, low: float, high: float, may_be_off_topic: bool = False) -> Score:
    """A number on the scale from low to high, mapped to [0, 1]."""
    status, text = _answer(reply)
    if status is not Status.OK:
        return Score(status)
    text = re.sub(r"```\w*|[`*]", " ", text).replace("−", "-").strip()
    if may_be_off_topic and re.match(rf"\W*{OFF_TOPIC}\W*(\n|$|\. )", text, re.IGNORECASE):
        return Score(Status.NOT_ADDRESSED)
    value = _stated(text, low, high, cut_off=reply.finish == "length")
    if value is None:
        return Score(Status.UNREADABLE)
    value, mass = _expected(reply, value, low, high)
    return Score(Status.OK, (value - low) / (high - low), mass)


def _value(token: str, high: float) -> float:
    if not token.endswith("%"):
        return float(token)
    return float(token[:-1]) * high / 100 if high in (1, 100) else math.nan


def _stated(text: str, low: float, high: float, cut_off: bool) -> float | None:
    top = rf"\+?{high:g}(?:\.0+)?(?!\.?\d)"
    scale = rf"(?<![\w.])(?:{low:g}(?:\.0+)?\s*(?:to|and|-|–)|/|out of)\s*{top}|/{top}"
    text = re.sub(scale, " ", text)
    found = list(_NUMBER.finditer(text))
    if not found or re.search(r"\d,\d|\b(not|than|least|most)\s+[-+.\d]|[<>≤≥–—]\s?\d", text):
        return None
    first = found[0]
    value, after = _value(first[0], high), text[first.end() :]
    leads = not re.search(r"\w", text[: first.start()]) and re.match(
        r"\s*(\n|[.,;:(—-]\s|\()", after
    )
    rivals = {_value(match[0], high) for match in found} - {value}
    if leads:  # a sentence after the answer may hold numbers that cannot be answers
        rivals = {rival for rival in rivals if low <= rival <= high}
    if rivals or (cut_off and not (leads and after.strip())):
        return None
    return value if low <= value <= high else None


def _expected(reply: Reply, value: float, low: float, high: float) -> tuple[float, float | None]:
    """Average over what the answer's last token might have been, where that is known."""
    tokens = reply.logprobs or []
    answer = _NUMBER.match("".join(token for token, _ in tokens).lstrip())
    if answer is None or _value(answer[0], high) != value:
        return value, None
    before = ""
    for token, alternatives in tokens:
        if len((before + token).lstrip()) >= answer.end():
            options = [
                (_value(text, high), math.exp(min(logprob, 0)))
                for other, logprob in alternatives.items()
                if logprob is not None and logprob > -9999
                if _NUMBER.fullmatch(text := (before + other).strip())
                # Another first token might have begun a longer number, such as the 0 of 0.9.
                if "." in text or low < 0
            ]
            valid = [(option, p) for option, p in options if low <= option <= high]
            mass = sum(p for _, p in valid)
            if mass >= _ENOUGH_MASS:
                return sum(option * p for option, p in valid) / mass, mass
            break
        before += token
    return value, None
