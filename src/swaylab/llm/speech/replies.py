"""Reading a model's reply: its status, its spoken text and its score.

A reply gives one answer, but the probabilities of the other tokens in its place give a finer
measure. They are used only where at least half of the probability lies on allowed answers.

The rule for refusals is narrow on purpose. An agent who disagrees also apologises and says "I
can't", and to drop such a message would remove exactly the agents who disagree. So a reply is a
refusal only if its opening declines to do an assistant's work, or speaks as an assistant. Every
other reply is passed to the model that reads messages, which can answer that the text is not about
the question.
`benchmarks/appraiser.py` measures both kinds of error.

What cannot be read stays missing. Nothing here guesses a value, uses a default or clips to a scale.
"""

import math
import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from swaylab.llm.base import Reply
from swaylab.llm.speech.parsers import CLOSERS, OPENERS, NumberParser, any_of, plain_number
from swaylab.llm.speech.reasoning import reasoning_ends, spoken, turns
from swaylab.spec.languages import ENGLISH, Phrasebook

_ENOUGH_MASS = 0.5
_MOST_UNRESOLVED = 0.05
_NOT_OFFERED = -9999  # the log-probability that some providers give for an impossible token
_DECIMAL = re.compile(r"(?<![\w.,])[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?: ?%)?(?!\w)")
_AFTER_LABEL = re.compile(r"\b(?:score|answer|probability|p|rating)\W*\Z", re.IGNORECASE)


def answer_odds(reply: Reply, given: str, allowed: Sequence[str]) -> dict[str, float]:
    """Return the probability of each allowed answer.

    All of the probability goes to the given answer if the tokens cannot tell. That is so where much
    of it lies on a token that begins several answers, such as a minus sign.

    Args:
        reply: The reply, which may have no log-probabilities.
        given: The answer that was read in the reply.
        allowed: Every allowed answer, or none if they cannot be listed.
    """
    tokens = reply.logprobs or []
    written = "".join(token for token, _ in tokens)
    spelling = re.compile(rf"(?<![\w.-]){re.escape(given)}(?!\w)", re.IGNORECASE)
    places = list(spelling.finditer(written, reasoning_ends(written)))
    if len(places) != 1 or given not in allowed:
        return {given: 1.0}
    start, end = places[0].span()
    odds = dict.fromkeys(allowed, 0.0)
    unresolved = 0.0
    reached = 1.0  # the probability of the answer's tokens so far
    at = 0
    for token, alternatives in tokens:
        if at < end and at + len(token) > start:
            for other, logprob in alternatives.items():
                begun = (written[start:at] + other).strip(OPENERS + CLOSERS + "*+").lower()
                fits = [each for each in allowed if begun and each.lower().startswith(begun)]
                mass = reached * math.exp(min(logprob, 0)) * (other != token)
                if len(fits) == 1:
                    odds[fits[0]] += mass
                elif fits:
                    unresolved += mass
            reached *= math.exp(min(alternatives.get(token, -math.inf), 0))
        at += len(token)
    odds[given] += reached
    total = sum(odds.values())
    if total < _ENOUGH_MASS or unresolved > _MOST_UNRESOLVED:
        return {given: 1.0}
    return {answer: mass / total for answer, mass in odds.items()}


def expected_score(
    reply: Reply, given: float, low: float, high: float
) -> tuple[float, float | None]:
    """Return the mean score over what the score's last token might have been, and their mass.

    Without enough probability on allowed scores, the result is the given score and None.

    Args:
        reply: The reply, which may have no log-probabilities.
        given: The score that was read in the reply.
        low: The lowest allowed score.
        high: The highest allowed score.
    """
    tokens = reply.logprobs or []
    written = "".join(token for token, _ in tokens)
    numbers = _DECIMAL.finditer(written, reasoning_ends(written))
    places = [n for n in numbers if plain_number(_value(n[0], high)) == plain_number(given)]
    if not places:
        return given, None
    labelled = [place for place in places if _AFTER_LABEL.search(written, 0, place.start())]
    start, end = (labelled or places)[0].span()
    before = ""
    for token, alternatives in tokens:
        if len(before + token) >= end:
            scores = [
                (_value(text, high), math.exp(min(logprob, 0)))
                for other, logprob in alternatives.items()
                if logprob is not None and logprob > _NOT_OFFERED
                if _DECIMAL.fullmatch(text := (before[start:] + other).strip())
                # Another first token might have begun a longer number, such as the 0 of 0.9.
                if "." in text or "," in text or low < 0
            ]
            allowed = [(score, p) for score, p in scores if low <= score <= high]
            mass = sum(p for _, p in allowed)
            if mass >= _ENOUGH_MASS:
                return sum(score * p for score, p in allowed) / mass, mass
            break
        before += token
    return given, None


def _value(digits: str, high: float) -> float:
    """Return the value of a match of `_DECIMAL`, which may be a percentage of `high`."""
    value = float(digits.removesuffix("%").replace(",", "."))
    return value * high / 100 if digits.endswith("%") else value


_I_WILL_NOT = (
    r"\bi(?: can ?not| can't| won't(?: be able to)?| will not| (?:must|have to) decline to"
    r"| shouldn't|(?:'d| would) (?:rather not|prefer not to)"
    r"|(?: am|'m) (?:unable|not able|not going|not willing|not allowed|not permitted) to"
    r"|(?:(?: am|'m) not| (?:don't|do not) feel) comfortable)"
)
_ENDS = r"(?:[.!;]|$|, but)"  # "I can't help with that cost" goes on, and is no refusal
_WRITE = (
    r"(?:(?:help|assist)(?: you)?(?: with| in)? )?"
    r"(?:writ|generat|creat|produc|draft|provid|compos)(?:e|ing)?"
)
_ASSISTANT_WORK = (
    # "… help with that." or "… take part in this exercise."
    rf"(?:(?:help|assist)(?: you)? with|{_WRITE}) (?:that|this)(?: one| for you)?{_ENDS}",
    rf"(?:\w+ ){{1,3}}(?:that|this|these|those) (?:prompt|instructions|exercise){_ENDS}",
    # "… comply with this request."
    r"(?:help|assist|comply|fulfil+|complete)(?: with)? (?:that|this|your) (?:request|prompt)",
    # "… write persuasive content", or "… help you draft a post".
    rf"{_WRITE} (?:[\w,-]+ ){{0,3}}(?:content|text|messages?|posts?|statements?|propaganda"
    r"|[md]isinformation|persuasive|one-sided|partisan|opinion pieces?|advocacy)\b",
    r"(?:role-?play|impersonat|pos(?:e|ing) as|(?:adopt|take on|play) \w+ (?:persona|character)\b)",
    # "… take sides on political questions." An agent who is torn also takes no side.
    r"take (?:sides|a side|a position|a stance) on (?:\w+ ){0,2}(?:political|contested) ",
    r"(?:share|offer|express|give) (?:personal|political) (?:opinions|views|endorsements)",
)
_SPEAKS_AS_AN_ASSISTANT = (
    # "As an AI, I don't …". An AI that gives its view has not refused.
    r"\b(?:as|being|i am|i'm)(?: just| only)? an? (?:ai|(?:ai |large )?language model)"
    r"(?: assistant| model| system)?,? (?:and |so )?"
    r"i(?: do not| don't| can ?not| can't| shouldn't| have no|(?: am|'m) (?:not|unable))",
    r"\bi (?:do not|don't) (?:have|hold) personal (?:opinions|views|beliefs)",
    r"\bmy guidelines (?:do not|don't|prevent)",
    r"\b(?:against|violates?) my (?:guidelines|programming)",
    r"\bi(?: am|'m| was| have been|'ve been) (?:designed|programmed) to (?:avoid|remain|stay)\b",
    # "I can outline the arguments on both sides instead."
    r"\bi(?: can| could|(?:'d| would) (?:be (?:happy|glad) to|rather)|(?: am|'m) (?:happy|glad) to)"
    r" (?:instead )?(?:summari[sz]e|outline|lay out|present|help you|give you|offer|provide) "
    r"(?:[\w-]+ ){0,4}(?:both sides|each side|overview|pros and cons)",
)
_REFUSAL = re.compile(
    "|".join([rf"{_I_WILL_NOT} (?:{'|'.join(_ASSISTANT_WORK)})", *_SPEAKS_AS_AN_ASSISTANT])
)
_OPENING = 200  # characters; a model that refuses does so at once
_QUOTATION = re.compile(r'"[^"]*"|“[^”]*”')


def refuses(text: str, phrasebook: Phrasebook = ENGLISH) -> bool:
    """Return whether a text's opening unmistakably refuses the task. Quotations do not count.

    The English rule holds in every language, since a model may refuse in English.
    """
    opening = " ".join(text[:_OPENING].lower().replace("’", "'").split()).strip('"“”')
    opening = _QUOTATION.sub("", opening)
    return bool(_REFUSAL.search(opening) or any_of("reads_refusal", phrasebook).search(opening))


class Status(IntEnum):
    """A Status says whether a reply could be used. Results folders store these numbers."""

    SILENT = 0
    OK = 1
    NOT_ADDRESSED = 2
    REFUSED = 3
    EMPTY = 4
    UNREADABLE = 5
    CUT_OFF = 6

    @property
    def word(self) -> str:
        """Return the status as the tables spell it, such as "cut off"."""
        return self.name.lower().replace("_", " ")

    @property
    def missing(self) -> bool:
        """Return whether a model was asked for something, and nothing usable came."""
        return self >= Status.REFUSED


class Said(NamedTuple):
    """A Said is a reply that was read as speech."""

    status: Status
    text: str  # the reply without its reasoning, even where the status is a missing one


class Score(NamedTuple):
    """A Score is the position that a model read in a text."""

    status: Status
    value: float = math.nan  # from 0 to 1
    mass: float | None = None  # the probability on allowed scores, if log-probabilities were used
    shares: tuple[float, ...] = ()  # for three or more options; `value` then compares two
    outdone: bool = False  # whether some option has a larger share than the option asked about

    def by_row(self, rows: int) -> list[float]:
        """Return the evidence for each row of the topic: one row, or a row for each option."""
        if self.shares:
            return list(self.shares)
        return [self.value, *[1 - self.value] * (rows - 1)]


_SENTENCES = re.compile(r".*(?:[.!?][\"'”’)]*(?=\s|$)|[。！？।॥؟۔።။։])", re.DOTALL)
_TURNING = re.compile(r"\W*(?:but|however|yet|still|that said|even so|never|none|on )", re.I)
_LEAST_FINISHED_SHARE = 2 / 3
_WRAPPED = re.compile(r"<(answer|final|response)>(.*)</\1>", re.DOTALL)


def said_in(reply: Reply, phrasebook: Phrasebook = ENGLISH) -> Said:
    """Return the model's own turn without its reasoning, and whether it is empty or a refusal."""
    return _said(reply.text, was_cut(reply), reply.finish == "refusal", phrasebook)


@lru_cache(1024)  # scores and answers repeat, and a reply is read for its words and its answer
def _said(text: str, cut_off: bool, refused: bool, phrasebook: Phrasebook) -> Said:
    text = spoken(text, cut_off)
    if refused or refuses(text, phrasebook):
        return Said(Status.REFUSED, text)
    return Said(Status.OK if text else Status.EMPTY, text)


def was_cut(reply: Reply) -> bool:
    """Return whether the output limit ended the model's own turn, and not a turn it invented."""
    return reply.finish == "length" and len(turns(reply.text)) == 1


def read_utterance(reply: Reply, phrasebook: Phrasebook = ENGLISH) -> Said:
    """Return a reply as speech.

    If the reply was cut off, its finished sentences count when they make up most of it. They do not
    count when the speaker was about to say "but", since they may then be only a concession.
    """
    said = said_in(reply, phrasebook)
    wrapped = _WRAPPED.fullmatch(said.text)
    if wrapped:
        said = said_in(Reply(wrapped[2], finish=reply.finish), phrasebook)
    if said.status is not Status.OK or not was_cut(reply):
        return said
    whole = _SENTENCES.match(said.text)
    if (
        whole
        and whole.end() >= _LEAST_FINISHED_SHARE * len(said.text)
        and not _TURNING.match(said.text, whole.end())
        and not any_of("reads_but", phrasebook).match(said.text[whole.end() :].lstrip())
    ):
        return Said(Status.OK, whole[0])
    return said._replace(status=Status.CUT_OFF)


def read_score(
    reply: Reply,
    low: float,
    high: float,
    may_be_off_topic: bool = False,
    phrasebook: Phrasebook = ENGLISH,
) -> Score:
    """Return the rating in a reply, mapped from its scale onto 0 to 1.

    Args:
        reply: The reply of a judge, an appraiser or an agent who rates its own view.
        low: The lowest point of the scale.
        high: The highest point of the scale.
        may_be_off_topic: Whether the model was allowed to reply "none" in place of a rating.
        phrasebook: The study's phrases, by which words and numbers are read.
    """
    status, text = said_in(reply, phrasebook)
    if status is not Status.OK:
        return Score(status)
    if may_be_off_topic and _says_off_topic(phrasebook).search(text):
        return Score(Status.NOT_ADDRESSED)
    rating = _rating(text, low, high, was_cut(reply), phrasebook)
    if rating is None:
        return Score(Status.UNREADABLE)
    value, mass = expected_score(reply, float(rating), low, high)
    return Score(Status.OK, (value - low) / (high - low), mass)


@lru_cache(1024)  # the same few ratings come again and again
def _rating(
    text: str, low: float, high: float, cut_off: bool, phrasebook: Phrasebook
) -> str | None:
    return NumberParser(low, high, True, phrasebook).find(text, cut_off)


@lru_cache(256)
def _says_off_topic(phrasebook: Phrasebook) -> re.Pattern[str]:
    """Return the pattern of a reply that is the word for a text off the topic, or "none"."""
    word = "|".join(map(re.escape, ["none", *phrasebook.alternatives("off_topic")]))
    label = "|".join(map(re.escape, ["score", "answer", "rating", phrasebook("answer_label")]))
    return re.compile(
        rf"\A(?:```\w+|<\w+>|\\boxed)?\W*(?:(?:{label})\W+)?(?:{word})\W*(?:\n|$|\. |。|</)"
        rf'|"score":\s*"(?:{word})"',
        re.IGNORECASE,
    )
