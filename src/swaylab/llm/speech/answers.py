"""Finding the answer in a reply: one of some options, or a number. An unclear one is missing."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from swaylab.llm.base import Reply
from swaylab.llm.speech.quoting import inert
from swaylab.llm.speech.reasoning import reasoning_ends
from swaylab.llm.speech.replies import Status, said_in, was_cut
from swaylab.spec.questions import Question
from swaylab.spec.topics import Topic

_NOUN = r"(?:answer|choice|option|estimate|guess|value|rating|score|vote|pick|result|response)"
# A mark says that the answer follows. A firm one labels it, and a soft one only speaks of it.
_MARK = re.compile(
    rf"(?P<firm>\\boxed\{{|<{_NOUN}>|####|[\"'](?:final[ _])?{_NOUN}[\"']\s*:"
    rf"|\bfinal {_NOUN}(?: is| would be| remains)?\s*[:=]?|\b{_NOUN}\s*[:=])"
    rf"|\b{_NOUN}(?: to (?:the|this) question)?(?: now| still)? (?:is|would be|should be|must be"
    r"|remains|stays)(?: now| still| therefore| indeed| actually)?\s*:?"
    rf"|\b(?:chang|switch|revis|updat)\w+ (?:my {_NOUN} )?to\b"
    r"|\bI(?: will|['’]ll| would|['’]d| now| still)* (?:choose|pick|select|vote for|go with"
    r"|stick with|say|estimate|rate (?:it|this)(?: as| at)?)\b",
    re.IGNORECASE,
)
_NOT_ITS_OWN = re.compile(
    r"(?:\b(?:their|your|his|her|whose|previous|earlier|original|initial|first|last|wrong|incorrect"
    r"|if the|whether the)|\w['’]s|s['’])\s+(?:final\s+)?\Z",
    re.IGNORECASE,
)
_SECOND_THOUGHTS = re.compile(
    r"\b(?:wait|actually|on reflection|second thought|correction|instead|mistake|reconsider\w*"
    r"|chang\w+|switch\w*|revis\w+|updat\w+|now)\b",
    re.IGNORECASE,
)
_DECORATION = re.compile(
    r"```\w*|[*`]|__|\\(?:text|textbf|mathrm|mathbf)\b|\\[()\[\],!]|\\(?=[$%])"
)
_OPENERS = " \t\n\"'“‘«([{:$#>_"
_CLOSERS = " \t\"'”’»)]}.!$_"
_SAYING_WHY = re.compile(r"\s*(?:\Z|[^\w\s]|\n|(?:because|since|as|given|which|is)\b)", re.I)
_JOINED = re.compile(r"[\s\"')\]}]*(?:,? ?(?:or|and)\b(?: (?:maybe|perhaps|possibly))?|/|,)")
_NUMBER = re.compile(
    r"(?:(?:about|around|approximately|roughly|approx\.|an?) |[~≈] ?)?(?P<sign>[-+])?[$€£]? ?"
    r"(?P<digits>[1-9]\d{0,2}(?:(?:,|\{,\}| )\d{3})+(?!\d)(?:\.\d+)?|\d*\.\d+|\d+(?:,\d+)?)"
    r"(?P<power>e[-+]?\d{1,2}\b)?(?: ?(?P<times>thousand|million|billion|trillion)\b|(?P<k>k\b))?",
    re.IGNORECASE,
)
_TIMES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
# After a number, these make it part of a range, a sum, a time or a longer number.
_GOES_ON = re.compile(r"(?:[^\s\d]{0,2} ?)(?:[-–+x×/^]|to|or|and) ?[$€£]?\d|[.,:]\d|\d", re.I)
_WORKED_OUT = re.compile(r"[-+×x/÷()$\d\s.,]*\d[-+×x/÷()$\d\s.,]*=\s*")
_ENOUGH_MASS = 0.5
_UNRESOLVED = 0.05


class Answer(NamedTuple):
    """What was parsed from a reply."""

    status: Status
    text: str | None = None  # an option's name, or a number in its plain form
    value: float = math.nan  # of a number; its expectation, where probabilities are known
    shares: tuple[float, ...] = ()  # of the options, in the study's order


class Form:
    """What an answer may be."""

    @property
    def points(self) -> Sequence[str]:
        """Every possible answer, if they can be listed."""
        return ()

    @property
    def example(self) -> str:
        """One that would be read."""
        raise NotImplementedError

    def allowed(self, order: Sequence[int]) -> str:
        """The line that follows a question, with any options in this order."""
        raise NotImplementedError

    def leading(self, text: str) -> tuple[str, str] | None:
        """The answer with which a text begins, and the rest. It is empty if it is unclear."""
        raise NotImplementedError

    def answer(self, found: str, odds: Mapping[str, float]) -> Answer:
        """An answer, with the probability of each that might have been given."""
        raise NotImplementedError

    def alone(self, line: str) -> str | None:
        """The answer that a line holds, with nothing else."""
        found = self.leading(line.lstrip(_OPENERS))
        return found[0] if found and not found[1].strip(_CLOSERS) else None

    def read(self, reply: Reply) -> Answer:
        """The answer that a reply ends up giving."""
        status, text = said_in(reply)
        found = self._stated(_plain(text), was_cut(reply)) if text else None
        if not found or reply.finish == "refusal":
            return Answer(Status.UNREADABLE if status is Status.OK else status)
        return self.answer(found, _odds(reply, found, self.points) or {found: 1.0})

    def _stated(self, text: str, cut_off: bool) -> str | None:
        """A later answer replaces an earlier one only if it is labelled, or is a change of mind."""
        if cut_off:  # its last word may be only the start of one
            text = re.sub(r"[\w.,]+\Z", "", text)
        lines = [line for line in text.splitlines() if line.strip(_CLOSERS + _OPENERS)] or [""]
        stated = self.alone(lines[0])
        since = 0
        for mark in _marks(text):
            found = self.leading(text[mark.end() :].lstrip(_OPENERS))
            if found is None or _NOT_ITS_OWN.search(text, max(mark.start() - 30, 0), mark.start()):
                continue
            changed = mark["firm"] or _SECOND_THOUGHTS.search(text, since, mark.end())
            stated = found[0] if changed or stated in (None, found[0]) else ""
            since = mark.end()
        if stated is not None and since:
            return stated
        listed = {self.alone(line) for line in lines} - {None}
        if len(listed) == 1 and (stated or (self.alone(lines[-1]) and not cut_off)):
            return listed.pop()
        first = self.leading(lines[0].lstrip(_OPENERS))
        reasons = first and re.match(r"[\"')\]]*(?:[.,;:] | [-–—(]| because\b)", first[1])
        return first[0] if first and reasons and not listed and not self._lists(lines) else None

    def _lists(self, lines: Sequence[str]) -> bool:
        """Whether several lines begin with different answers, as the items of a list do."""
        found = (self.leading(line.lstrip(_OPENERS)) for line in lines)
        return len({each[0] for each in found if each}) > 1


@dataclass(frozen=True)
class Choice(Form):
    """One of some options, given by its name or its text."""

    options: Mapping[str, str]

    @property
    def points(self) -> Sequence[str]:
        """The options' names."""
        return list(self.options)

    @property
    def example(self) -> str:
        """The first option."""
        return self.points[0]

    def listed(self, order: Sequence[int]) -> str:
        """The options in some order, each with its name."""
        pairs = [list(self.options.items())[at] for at in order]
        if all(name == text for name, text in pairs):
            return ", ".join(inert(name) for name, _ in pairs)
        return "\n".join(f"{inert(name)}. {inert(text)}" for name, text in pairs)

    def allowed(self, order: Sequence[int]) -> str:
        """It lists the options."""
        return f"Reply with exactly one of: {self.listed(order)}"

    def _named(self, text: str) -> tuple[set[str], str]:
        """The options that a text may begin with, and the rest of it."""
        for pattern, name, is_name in _spellings(tuple(self.options.items())):
            found = pattern.match(text)
            if not found:
                continue
            rest = text[found.end() :]
            could_be_a_word = is_name and found[0].lower() in ("a", "i")
            if could_be_a_word and not (
                _SAYING_WHY.match(rest) or _JOINED.match(rest) or self._named(rest.lstrip())[0]
            ):
                continue
            same = {other for other, words in self.options.items() if words == self.options[name]}
            return {name} if is_name else same, rest
        return set(), text

    def leading(self, text: str) -> tuple[str, str] | None:
        """A name and the text beside it must agree, and no other option may be joined to it."""
        text = re.sub(r"(?i)\A(?:option|choice|letter) \(?", "", text)
        named, rest = self._named(text)
        named, rest = (named, rest) if named else self._named(re.sub(r"(?i)\Athe ", "", text))
        if not named:
            return None
        beside, beyond = self._named(re.sub(r"\A[ .):(\]\"'–—-]+", "", rest))
        if beside & named or (beside and not beyond.partition("\n")[0].strip(_CLOSERS)):
            named &= beside
            rest = beyond
        joined = _JOINED.match(rest)
        if joined:
            rival, beyond = self._named(rest[joined.end() :].lstrip(_OPENERS))
            named |= rival if not re.match(r" +(?:is|was|has|are)\b", beyond) else set()
        return named.pop() if len(named) == 1 else "", rest

    def answer(self, found: str, odds: Mapping[str, float]) -> Answer:
        """With a share for each option."""
        return Answer(Status.OK, found, shares=tuple(odds.get(name, 0.0) for name in self.options))


@dataclass(frozen=True)
class Number(Form):
    """A number within limits. On a scale, its whole points are the likely answers."""

    low: float = -math.inf
    high: float = math.inf
    scale: bool = False

    @property
    def points(self) -> Sequence[str]:
        """Those of a scale of whole numbers."""
        whole = self.scale and not (self.low % 1 or self.high % 1)
        if not (whole and 1 < self.high - self.low <= 100):
            return ()
        return [str(point) for point in range(int(self.low), int(self.high) + 1)]

    @property
    def example(self) -> str:
        """The least, or 1."""
        return plain_number(self.low if math.isfinite(self.low) else 1)

    def allowed(self, order: Sequence[int]) -> str:
        """It gives the limits."""
        ends = f"from {plain_number(self.low)} to {plain_number(self.high)}"
        return f"Reply with one {'whole ' if self.points else ''}number {ends} and nothing else."

    def leading(self, text: str) -> tuple[str, str] | None:
        """Of a sum that is worked out, the result. A range is no answer."""
        while (worked := _WORKED_OUT.match(text)) and "\n" not in worked[0].strip():
            text = text[worked.end() :]
        found = _NUMBER.match(text)
        if not found:
            return None
        rest = text[found.end() :]
        if math.isfinite(self.high):
            rest = re.sub(rf"\A ?(?:/|out of) ?\+?{self.high:g}\b", "", rest)
        digits = found["digits"]
        grouped = re.fullmatch(r"[1-9]\d{0,2}(?:\D+\d{3})+(?:\.\d+)?", digits) and "," in digits
        digits = re.sub(r"[{,} ]", "", digits) if grouped or " " in digits else digits
        value = float(f"{found['sign'] or ''}{digits.replace(',', '.')}{found['power'] or ''}")
        value *= _TIMES.get((found["times"] or "").lower(), 1e3 if found["k"] else 1)
        clear = self.low <= value <= self.high and not _GOES_ON.match(rest)
        return plain_number(value) if clear else "", rest

    def alone(self, line: str) -> str | None:
        """It may have its unit."""
        found = self.leading(line.lstrip(_OPENERS))
        unit = found and re.fullmatch(r" ?%?(?: ?[^\W\d]+){0,2}", found[1].rstrip(_CLOSERS))
        return found[0] if found and unit else None

    def _lists(self, lines: Sequence[str]) -> bool:
        """Working that is numbered, or has further numbers, holds no answer by its place alone."""
        return len(re.findall(r"\d+(?:[.,]\d+)*", " ".join(lines))) > 1

    def answer(self, found: str, odds: Mapping[str, float]) -> Answer:
        """With its expected value."""
        return Answer(Status.OK, found, sum(float(point) * p for point, p in odds.items()))


def plain_number(value: float) -> str:
    """As an answer is stored and shown."""
    return f"{value + 0.0:.12g}"


@lru_cache(1024)
def _marks(text: str) -> list[re.Match[str]]:
    return list(_MARK.finditer(text))


@lru_cache(1024)
def _spellings(options: tuple[tuple[str, str], ...]) -> list[tuple[re.Pattern[str], str, bool]]:
    """The longest first, each with its option, and whether it is that option's name."""
    spelt = [(name, name, True) for name, _ in options]
    spelt += [(_plain(text).rstrip("."), name, False) for name, text in options]
    return [
        (re.compile(rf"{re.escape(words)}(?![\w'’]|[.,]\d)", re.IGNORECASE), name, is_name)
        for words, name, is_name in sorted(spelt, key=lambda each: -len(each[0]))
        if words
    ]


def _plain(text: str) -> str:
    text = re.sub(r"(?<=\d) ?\* ?(?=\d)", "×", text)
    text = re.sub(r"(?<![\w ])–(?=\d)|(?<=: )–(?=\d)", "-", text.replace("−", "-"))
    return re.sub(r"[ \u00a0\u202f]+", " ", _DECORATION.sub("", text)).strip()


def _odds(reply: Reply, found: str, points: Sequence[str]) -> dict[str, float] | None:
    """The probability of each answer, from the alternatives to the tokens that spell this one.

    It is None where much of it lies on a token that begins several answers, such as a minus sign.
    """
    tokens = reply.logprobs or []
    written = "".join(token for token, _ in tokens)
    spelt = re.compile(rf"(?<![\w.-]){re.escape(found)}(?!\w)", re.IGNORECASE)
    places = list(spelt.finditer(written, reasoning_ends(written)))
    if len(places) != 1 or found not in points:
        return None
    start, end = places[0].span()
    odds = dict.fromkeys(points, 0.0)
    unresolved = 0.0
    reached = 1.0  # the probability of the tokens so far
    at = 0
    for token, alternatives in tokens:
        if at < end and at + len(token) > start:
            for other, logprob in alternatives.items():
                begun = (written[start:at] + other).strip(_OPENERS + _CLOSERS + "*+").lower()
                fits = [point for point in points if begun and point.lower().startswith(begun)]
                mass = reached * math.exp(min(logprob, 0)) * (other != token)
                if len(fits) == 1:
                    odds[fits[0]] += mass
                elif fits:
                    unresolved += mass
            reached *= math.exp(min(alternatives.get(token, -math.inf), 0))
        at += len(token)
    odds[found] += reached
    total = sum(odds.values())
    if total < _ENOUGH_MASS or unresolved > _UNRESOLVED:
        return None
    return {point: mass / total for point, mass in odds.items()}


def form_for(topic: Topic) -> Form | None:
    """What an answer on a topic may be; None if it has two sides, and is judged instead."""
    return Choice(topic.options) if topic.options else Number() if topic.estimate else None


def form_of(question: Question) -> Form:
    """What an answer to a question may be."""
    if question.choices:
        return Choice({choice: choice for choice in question.choices})
    return Number(*question.ends, scale=question.scale is not None)
