"""The forms of answer that a model can be asked for: free text, a choice, a number or a rating.

`Roles.ask` takes a request and one of these forms. The form reads the reply, and the status of what
it read tells `ask` whether to try again. The finding of answers in text is in `parsers`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from swaylab.io.tasks.options import keeping_meaning
from swaylab.llm.base import Reply
from swaylab.llm.speech.parsers import ChoiceParser, NumberParser, Parser
from swaylab.llm.speech.parsers import plain_number as plain_number
from swaylab.llm.speech.quoting import verbatim
from swaylab.llm.speech.replies import (
    Said,
    Score,
    Status,
    answer_odds,
    read_score,
    read_utterance,
    said_in,
    was_cut,
)
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.templates import Question
from swaylab.spec.topics import Topic


class Answer(NamedTuple):
    """An Answer is the choice or the number that was read in a reply."""

    status: Status
    text: str | None = None  # an option's name, or a number in its plain form
    value: float = math.nan  # the number; its expectation, where probabilities are known
    shares: tuple[float, ...] = ()  # each option's probability, in the study's order


class Answered(NamedTuple):
    """An Answered is a message with the answer in it. Its status is missing if either part is."""

    status: Status
    said: Said
    answer: Answer


Reading = TypeVar("Reading", Said, Score, Answer, Answered)


class ReplyForm(ABC, Generic[Reading]):
    """A ReplyForm is what a reply must hold, and reads that from the reply."""

    @property
    def must_finish(self) -> bool:
        """Return whether a reply that was cut off is asked for again, even if it could be read."""
        return False

    @abstractmethod
    def read(self, reply: Reply, phrasebook: Phrasebook = ENGLISH) -> Reading:
        """Return what a reply holds, reading its words and numbers in the study's language."""


@dataclass(frozen=True)
class FreeText(ReplyForm[Said]):
    """FreeText is a message or a note in the model's own words."""

    whole: bool = True  # False accepts the start of a reply, as a check that a model works does

    @property
    def must_finish(self) -> bool:
        return self.whole

    def read(self, reply: Reply, phrasebook: Phrasebook = ENGLISH) -> Said:
        return read_utterance(reply, phrasebook) if self.whole else said_in(reply, phrasebook)


@dataclass(frozen=True)
class Rating(ReplyForm[Score]):
    """A Rating is a point on a scale, given by a judge, an appraiser or a speaker."""

    low: float
    high: float
    whole: bool = False  # whether the model is asked for a whole number
    may_be_off_topic: bool = False  # whether it may reply that a text is off the topic
    off_topic: str = "none"  # the word for that reply

    @property
    def schema(self) -> dict[str, Any]:
        """Return the JSON schema of a reply, for models that offer structured output."""
        score: dict[str, Any] = {"type": "integer" if self.whole else "number"}
        if self.may_be_off_topic:
            score = {"anyOf": [score, {"type": "string", "enum": [self.off_topic]}]}
        fields = {"properties": {"score": score}, "required": ["score"]}
        return {"type": "object", **fields, "additionalProperties": False}

    def read(self, reply: Reply, phrasebook: Phrasebook = ENGLISH) -> Score:
        return read_score(reply, self.low, self.high, self.may_be_off_topic, phrasebook)


class Form(ReplyForm[Answer]):
    """A Form is what the answer to a topic or a question may be: a Choice or a Number."""

    @property
    @abstractmethod
    def points(self) -> Sequence[str]:
        """Return every allowed answer, or nothing if the answers cannot be listed."""

    @property
    @abstractmethod
    def example(self) -> str:
        """Return one allowed answer."""

    @abstractmethod
    def allowed(self, order: Sequence[int], phrasebook: Phrasebook = ENGLISH) -> str:
        """Return the line that tells the model what it may answer, with any options in `order`."""

    def shown(self, answer: str, phrasebook: Phrasebook) -> str:
        """Return an answer, given in its plain form, as the study's language writes it."""
        return answer

    @abstractmethod
    def _parser(self, phrasebook: Phrasebook) -> Parser: ...

    @abstractmethod
    def _answer(self, given: str, odds: Mapping[str, float]) -> Answer:
        """Return the given answer, weighted by the probability of each allowed answer."""

    def read(self, reply: Reply, phrasebook: Phrasebook = ENGLISH) -> Answer:
        status, text = said_in(reply, phrasebook)
        given = self._parser(phrasebook).find(text, was_cut(reply)) if text else None
        if given is None or reply.finish == "refusal":
            return Answer(Status.UNREADABLE if status is Status.OK else status)
        return self._answer(given, answer_odds(reply, given, self.points))


@dataclass(frozen=True)
class Choice(Form):
    """A Choice is one of some options, which a reply may give by its name or by its text."""

    options: Mapping[str, str]  # each option's text, by its name

    @property
    def points(self) -> Sequence[str]:
        return list(self.options)

    @property
    def example(self) -> str:
        return self.points[0]

    def listed(self, order: Sequence[int]) -> str:
        """Return the options as a prompt shows them. `order` holds their positions in the study."""
        order = keeping_meaning(list(self.options.values()), order)
        pairs = [list(self.options.items())[at] for at in order]
        if all(name == text for name, text in pairs):
            return ", ".join(verbatim(name) for name, _ in pairs)
        return "\n".join(f"{verbatim(name)}. {verbatim(text)}" for name, text in pairs)

    def allowed(self, order: Sequence[int], phrasebook: Phrasebook = ENGLISH) -> str:
        return phrasebook("allowed_choices", options=self.listed(order))

    def _parser(self, phrasebook: Phrasebook) -> Parser:
        return ChoiceParser(self.options, phrasebook)

    def _answer(self, given: str, odds: Mapping[str, float]) -> Answer:
        return Answer(Status.OK, given, shares=tuple(odds.get(name, 0.0) for name in self.options))


@dataclass(frozen=True)
class Number(Form):
    """A Number is a quantity within limits, or a point on a scale."""

    low: float = -math.inf
    high: float = math.inf
    scale: bool = False

    @property
    def points(self) -> Sequence[str]:
        whole = self.scale and not (self.low % 1 or self.high % 1)
        if not (whole and 1 < self.high - self.low <= 100):
            return ()
        return [str(point) for point in range(int(self.low), int(self.high) + 1)]

    @property
    def example(self) -> str:
        return plain_number(self.low if math.isfinite(self.low) else 1)

    def allowed(self, order: Sequence[int], phrasebook: Phrasebook = ENGLISH) -> str:
        low, high = (phrasebook.number(plain_number(end)) for end in (self.low, self.high))
        name = "allowed_whole_number" if self._is_whole else "allowed_number"
        return phrasebook(name, low=low, high=high)

    def shown(self, answer: str, phrasebook: Phrasebook) -> str:
        return phrasebook.number(answer)

    @property
    def _is_whole(self) -> bool:
        return bool(self.points)

    def _parser(self, phrasebook: Phrasebook) -> Parser:
        return NumberParser(self.low, self.high, self.scale, phrasebook)

    def _answer(self, given: str, odds: Mapping[str, float]) -> Answer:
        return Answer(Status.OK, given, sum(float(point) * p for point, p in odds.items()))


@dataclass(frozen=True)
class Amount(Number):
    """An Amount is a whole number of units that an agent takes or gives."""

    may_exceed: bool = False  # whether a number above `high` is accepted

    @property
    def _is_whole(self) -> bool:
        return True

    def _parser(self, phrasebook: Phrasebook) -> Parser:
        return NumberParser(self.low, math.inf if self.may_exceed else self.high, False, phrasebook)

    def _answer(self, given: str, odds: Mapping[str, float]) -> Answer:
        whole = float(given).is_integer()
        return Answer(Status.OK, given, float(given)) if whole else Answer(Status.UNREADABLE)


@dataclass(frozen=True)
class TextWithAnswer(ReplyForm[Answered]):
    """A TextWithAnswer is a message that must hold a choice or a number."""

    form: Form
    bare: bool  # whether only the answer is kept as the message

    @property
    def must_finish(self) -> bool:
        return not self.bare

    @property
    def example(self) -> str:
        """Return one reply that would be read."""
        return self.form.example if self.bare else f"…\nAnswer: {self.form.example}"

    def read(self, reply: Reply, phrasebook: Phrasebook = ENGLISH) -> Answered:
        answer = self.form.read(reply, phrasebook)
        said = read_utterance(reply, phrasebook)
        if answer.text is not None and (self.bare or said.status.missing):
            alone = self.form.shown(answer.text, phrasebook)
            said = Said(Status.OK, alone if self.bare else said.text)
        return Answered(said.status if said.status.missing else answer.status, said, answer)


def form_for(topic: Topic) -> Form | None:
    """Return the form of an answer on a topic, or None for two sides, which a judge reads."""
    return Choice(topic.options) if topic.options else Number() if topic.estimate else None


def form_of(question: Question) -> Form:
    """Return the form of an answer to a private question, or to a coder's question."""
    if question.choices:
        return Choice({choice: choice for choice in question.choices})
    return Number(*question.ends, scale=question.scale is not None)
