"""The three forms of a topic (two sides, options and an estimate), and the scale of opinions.

Opinions are stored and analysed on 0 (against) to 1 (for). A `Scale` converts the results back, so
that sentences, tables and axes are in the units of the user's data.

Each form knows how its opinions are read, graded and put into words. Other code calls
`topic.form`, and so does not need to ask which form a topic has.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple

import numpy as np

from swaylab.errors import suggest
from swaylab.numerics.arrays import Floats
from swaylab.numerics.options import leaders


class Quantity(Enum):
    """A Quantity says how a number changes when the scale of opinions changes."""

    LEVEL = auto()  # an opinion, or a mean of opinions
    SHIFT = auto()  # a difference between two levels, whose sign a reversed scale changes
    DISTANCE = auto()  # a standard deviation or an absolute error, which is never negative
    VARIANCE = auto()
    OTHER = auto()  # a share, a count or a rate, which the scale does not affect


class Scale(NamedTuple):
    """A Scale holds the numbers that stand for the two sides in the user's data.

    In a reversed scale, `against` is the larger number.

    >>> Scale(1, 7).conversion(Quantity.LEVEL)
    (6, 1)
    """

    against: float = 0
    for_: float = 1

    def conversion(self, quantity: Quantity) -> tuple[float, float]:
        """Return the factor and the offset that take a quantity from 0 to 1 onto this scale."""
        width = self.for_ - self.against
        return {
            Quantity.LEVEL: (width, self.against),
            Quantity.SHIFT: (width, 0),
            Quantity.DISTANCE: (abs(width), 0),
            Quantity.VARIANCE: (width**2, 0),
            Quantity.OTHER: (1, 0),
        }[quantity]

    def level(self, opinion: float) -> float:
        """Return an opinion from 0 to 1 as a number on this scale."""
        factor, offset = self.conversion(Quantity.LEVEL)
        return offset + factor * opinion

    @property
    def words(self) -> str:
        """Return a description such as "1 against, 7 for"."""
        return f"{self.against:g} against, {self.for_:g} for"


UNIT_SCALE = Scale()


ROUNDING = 0.011  # how far shares may miss a sum of 1, as three shares of 0.33 do
_NEAREST, _FARTHEST = 0.2, 0.5  # how far a wrong number lies from the truth, as a share of it


@dataclass(frozen=True, kw_only=True)
class TopicForm(ABC):
    """A TopicForm is the interface that two sides, options and estimates share.

    An agent's opinion on a topic is one number for each of the topic's rows. Two sides and an
    estimate have one row, and a topic with options has one row for each option.
    """

    name: str  # the topic's name
    question: str | None = None
    truth: Any = None  # the right answer, if there is one
    scale: Scale = UNIT_SCALE  # the scale in which results are shown

    noun: ClassVar[str] = "opinion"  # what a sentence calls one agent's value
    phrase: ClassVar[str]  # completes "the topic …", as in "has two sides"
    answered: ClassVar[bool] = True  # False if a model must read a message to find the opinion
    bounded: ClassVar[bool] = True  # whether every value lies from 0 to 1

    @property
    def bipolar(self) -> bool:
        """Return whether opinions lie between two poles, so that there can be two camps."""
        return False

    @property
    def choices(self) -> Mapping[str, str]:
        """Return the text of each answer that an agent may choose, by the answer's name."""
        return {}

    @property
    def sides(self) -> list[str]:
        """Return the names of the positions that an argument can support."""
        return ["for", "against"]

    @property
    def assertions(self) -> list[str]:
        """Return the text of each side or option. An estimate has none."""
        return list(self.choices.values())

    @property
    def statement(self) -> str:
        """Return the text that a finding quotes to say what was discussed. It may be empty."""
        return self.question or ""

    @property
    def scale_words(self) -> str:
        """Return what the values mean, such as "0 against, 1 for". It may be empty."""
        return ""

    @property
    def answer_phrase(self) -> str:
        """Return the name of the phrase that tells an agent what to answer with."""
        return ""

    @abstractmethod
    def parse(self, view: Any) -> list[float]:
        """Return a value for each row from an opinion in a study file, or raise `ValueError`."""

    def from_rating(self, rating: float, ends: tuple[float, float]) -> list[float]:
        """Return a value for each row from a rating on a scale that has the given ends."""
        low, high = ends
        return [(rating - low) / (high - low)]

    def public(self, values: Sequence[float]) -> Any:
        """Return the value of each row as users see it: one number, or the shares by option."""
        return values[0]

    def show(self, values: Sequence[float]) -> str:
        """Return one agent's opinion as short text, from the value of each row."""
        return f"{self.scale.level(values[0]):.3f}"

    def has_measure(self, name: str) -> bool:
        """Return whether a built-in measure has a meaning for this form."""
        if name in ("bimodality", "polarisation"):
            return self.bipolar
        if name in ("start_share", "vote_share", "won"):
            return bool(self.choices)
        return not name.endswith("_error")

    def correct(self, answers: Floats) -> Floats:
        """Return 1 for each agent who is right and 0 for each who is wrong or gave no answer.

        Args:
            answers: The agents' opinions, with the shape (rows, agents).
        """
        raise NotImplementedError(f"{self.name} {self.phrase}, and so has no right answer")

    def wrong_answer(self, size: float, side: float) -> str | float:
        """Return a plausible wrong answer, which two random numbers from 0 to 1 choose."""
        raise NotImplementedError(f"{self.name} {self.phrase}, and so has no wrong answer")

    def majority_correct(self, answers: Floats) -> float:
        """Return 1 if the commonest answer is right. A tie counts as the share that is right.

        Args:
            answers: The agents' opinions, with the shape (rows, agents).
        """
        given = answers[:, ~np.isnan(answers[0])]
        if not given.size:
            return 0.0
        return float(self.correct(self._commonest(given)).mean())

    def _commonest(self, answers: Floats) -> Floats:
        """Return the most frequent answers, with the shape (rows, tied answers)."""
        values, tally = np.unique(answers, return_counts=True)
        return values[None, tally == tally.max()]

    def errors(self, answers: Floats) -> dict[str, float]:
        """Return how far some answers, with the shape (rows, agents), lie from the truth."""
        return {}


@dataclass(frozen=True, kw_only=True)
class TwoSides(TopicForm):
    """TwoSides is a matter on which an opinion runs from 0 (against) to 1 (for)."""

    for_: str
    against: str

    phrase = "has two sides"
    answered = False

    @property
    def bipolar(self) -> bool:
        return True

    @property
    def assertions(self) -> list[str]:
        return [self.for_, self.against]

    @property
    def statement(self) -> str:
        return self.for_

    @property
    def scale_words(self) -> str:
        return self.scale.words

    def parse(self, view: Any) -> list[float]:
        if isinstance(view, str | Mapping):
            raise ValueError(f"{self.name} has two sides, so give a number from 0 to 1")
        return [_checked_share(view)]


@dataclass(frozen=True, kw_only=True)
class Options(TopicForm):
    """Options is a choice. An opinion is a share for each option, and the shares sum to 1."""

    texts: Mapping[str, str] = field(hash=False)  # by the option's name

    phrase = "has options"

    @property
    def bipolar(self) -> bool:
        return len(self.texts) == 2

    @property
    def choices(self) -> Mapping[str, str]:
        return self.texts

    @property
    def sides(self) -> list[str]:
        return list(self.texts)

    @property
    def answer_phrase(self) -> str:
        lettered = all(len(name) == 1 != len(text) for name, text in self.texts.items())
        return "an_options_letter" if lettered else "an_options_name"

    def parse(self, view: Any) -> list[float]:
        view = {view: 1} if isinstance(view, str) else view
        if not isinstance(view, Mapping):
            _checked_share(view)
            if not self.bipolar:
                raise ValueError(
                    f"{self.name} has options, so give shares, such as {{ {self.sides[0]} = 1 }}"
                )
            return [view, 1 - view]
        for name in view:
            _checked_share(view[name])
            if name not in self.texts:
                raise ValueError(f"{self.name} has no option {name!r}. {suggest(name, self.sides)}")
        total = sum(view.values())
        if abs(total - 1) > ROUNDING:
            raise ValueError(f"the shares on {self.name} sum to {total:g}, and must sum to 1")
        return [view.get(name, 0) / total for name in self.texts]

    def from_rating(self, rating: float, ends: tuple[float, float]) -> list[float]:
        """Return the shares of two options. The top of the scale stands for the first option."""
        (share,) = super().from_rating(rating, ends)
        return [share, 1 - share]

    def public(self, values: Sequence[float]) -> Any:
        return dict(zip(self.texts, values, strict=True))

    def show(self, values: Sequence[float]) -> str:
        """Return the name of the option with the largest share."""
        return self.sides[int(np.argmax(values))]

    def correct(self, answers: Floats) -> Floats:
        """Return each agent's credit. An agent torn between two options gets half for each."""
        tied = leaders(answers)
        return tied[self.sides.index(self.truth)] / np.maximum(tied.sum(axis=0), 1)

    def wrong_answer(self, size: float, side: float) -> str:
        wrong = [name for name in self.texts if name != self.truth]
        return wrong[int(size * len(wrong))]

    def _commonest(self, answers: Floats) -> Floats:
        tied = leaders(answers)
        return np.eye(len(tied))[:, leaders((tied / tied.sum(axis=0)).sum(axis=1))]


@dataclass(frozen=True, kw_only=True)
class Estimation(TopicForm):
    """Estimation asks for a number, such as a weight. The number has units of its own."""

    noun = "estimate"
    phrase = "is an estimate"
    bounded = False

    @property
    def answer_phrase(self) -> str:
        return "a_number"

    def parse(self, view: Any) -> list[float]:
        if isinstance(view, str | Mapping):
            raise ValueError(f"{self.name} is an estimate, so give a number")
        return [view]

    def from_rating(self, rating: float, ends: tuple[float, float]) -> list[float]:
        return [rating]

    def show(self, values: Sequence[float]) -> str:
        return f"{values[0]:,.12g}"

    def has_measure(self, name: str) -> bool:
        return name.endswith("_error") or (name != "period" and super().has_measure(name))

    def correct(self, answers: Floats) -> Floats:
        return np.isclose(answers[0], self.truth, rtol=1e-9, atol=0).astype(float)

    def wrong_answer(self, size: float, side: float) -> float:
        """Return a number 20% to 50% from the truth. It is whole if the truth is whole."""
        truth = float(self.truth)
        gap = (abs(truth) or 1) * (_NEAREST + size * (_FARTHEST - _NEAREST))
        if truth.is_integer():
            return truth + math.ceil(gap) * (1 if side < 0.5 or truth == 0 else -1)
        return float(f"{truth + gap * (1 if side < 0.5 else -1):.3g}")

    def errors(self, answers: Floats) -> dict[str, float]:
        given = answers[~np.isnan(answers)]
        if not given.size:
            return {}
        error = abs(float(given.mean()) - self.truth)
        return {
            "error": error,
            "median_error": abs(float(np.median(given)) - self.truth),
            "individual_error": float(np.abs(given - self.truth).mean()),
            "relative_error": error / abs(self.truth) if self.truth else math.nan,
        }


def _checked_share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"must be a number from 0 to 1, not {value:g}")
    return value
