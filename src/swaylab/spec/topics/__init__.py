"""The topics that agents discuss, and the rows that each topic takes in arrays of opinions.

A topic with two sides has one row, and so has an estimate. Any other has a row for each option.
Whatever depends on that difference is a method of the topic's `form` (see `forms.py`).
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from swaylab.errors import suggest
from swaylab.spec.topics.forms import UNIT_SCALE, Estimation, Options, Scale, TopicForm, TwoSides
from swaylab.spec.values import HEAVIEST, KeyTable, Words, rarely_set

MOST_OPTIONS = 26  # one for each letter


def _named(options: Any) -> Any:
    """Return options by name. In a list of options, each text is its own name."""
    if not isinstance(options, list):
        return options
    named = {str(option).strip(): str(option) for option in options}
    if len(named) < len(options):
        raise ValueError("an option is listed twice")
    return named


class Topic(KeyTable):
    """A topic is a matter with two sides, a choice among options, or a number to estimate."""

    name: Words
    for_: Words = Field("", alias="for", exclude_if=lambda side: not side)
    against: Words = rarely_set("")
    options: Annotated[dict[Words, Words] | None, BeforeValidator(_named)] = rarely_set(None)
    question: Words | None = rarely_set(None)
    estimate: bool = rarely_set(False)
    truth: Any = rarely_set(None)  # an option's name, or a number

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.estimate:
            if self.options or self.for_ or self.against:
                raise ValueError("an estimate has neither `options` nor sides")
            if not self.question:
                raise ValueError("question: is required for an estimate")
        elif self.options is None:
            if not (self.for_ and self.against):
                raise ValueError(
                    f"{'against' if self.for_ else 'for'}: is required, unless it has `options` "
                    "or estimate = true"
                )
            if self.for_ == self.against:
                raise ValueError("`for` and `against` must be different assertions")
        elif self.for_ or self.against:
            raise ValueError("give either `options`, or `for` and `against`")
        elif not 2 <= len(self.options) <= MOST_OPTIONS:
            raise ValueError(f"give 2 to {MOST_OPTIONS} options, not {len(self.options)}")
        elif len(set(self.options.values())) < len(self.options) and not self.question:
            raise ValueError("its options must be different assertions")
        return self

    @model_validator(mode="after")
    def _possible_truth(self) -> Self:
        if self.truth is None:
            return self
        truth = str(self.truth)
        if self.options and truth not in self.options:
            raise ValueError(f"truth: there is no option {truth!r}. {suggest(truth, self.options)}")
        numeric = isinstance(self.truth, int | float) and abs(self.truth) <= HEAVIEST
        if self.estimate and not numeric:
            raise ValueError(f"truth: must be a number, not {truth[:40]!r}")
        if not self.answered:
            raise ValueError("truth: needs `options` or estimate = true")
        return self

    @property
    def form(self) -> TopicForm:
        """Return the object that reads, grades and describes opinions on this topic."""
        return self._form(self.name, self.options, UNIT_SCALE)

    def _form(self, name: str, options: dict[str, str] | None, scale: Scale) -> TopicForm:
        shared: dict[str, Any] = {"name": name, "question": self.question}
        if self.estimate:
            return Estimation(truth=self.truth, **shared)
        if options:
            truth = None if self.truth is None else str(self.truth)
            return Options(texts=options, truth=truth, scale=scale, **shared)
        return TwoSides(for_=self.for_, against=self.against, scale=scale, **shared)

    @property
    def answered(self) -> bool:
        """Return whether agents give an answer that is parsed, not a text that a model scores."""
        return bool(self.options or self.estimate)

    @property
    def rows(self) -> list["Dimension"]:
        """Return the topic's rows: one for each option, or a single row if it has no options."""
        shared = {"topic": self.name, "question": self.question}
        if self.options is None:
            own = {"for_": self.for_, "against": self.against, "estimate": self.estimate}
            return [
                Dimension.model_construct(None, name=self.name, truth=self.truth, **own, **shared)
            ]
        among = tuple(self.options.values())
        return [
            Dimension.model_construct(
                None,
                name=f"{self.name}.{option}",
                for_=among[place],
                against=among[(place + 1) % len(among)],
                truth=None if self.truth is None else str(self.truth),
                option=option,
                place=place,
                among=among,
                names=tuple(self.options),
                **shared,
            )
            for place, option in enumerate(self.options)
        ]

    def swapped(self) -> Self:
        """Return a copy of the topic with its two sides exchanged."""
        return self.model_copy(update={"for_": self.against, "against": self.for_})

    def shares(self, view: Any) -> list[float]:
        """Return an opinion for each row, from a number, an option's name, or shares by option."""
        return self.form.parse(view)


class Dimension(Topic):
    """A Dimension is one row of opinions: a two-sided topic, an estimate, or one option.

    An option is `for` its own text, and `against` the text of the next option.
    """

    topic: str = Field(exclude=True)  # its topic's name
    option: str | None = Field(None, exclude=True)
    place: int = Field(0, exclude=True)  # among its topic's rows
    among: tuple[str, ...] = Field((), exclude=True)  # the assertions of all the options
    names: tuple[str, ...] = Field((), exclude=True)  # the names of all the options
    scale: Scale = Field(UNIT_SCALE, exclude=True)  # the scale of the user's own data

    @property
    def form(self) -> TopicForm:
        """Return the form of the whole topic that this row belongs to."""
        return self._form(self.topic, dict(zip(self.names, self.among, strict=True)), self.scale)

    @property
    def measured(self) -> bool:
        """Return whether the row gets measures. If one option is right, only that row does."""
        return not self.option or self.truth in (None, self.option)

    @property
    def answered(self) -> bool:
        """Return whether the row's topic has options or is an estimate."""
        return bool(self.option or self.estimate)

    @property
    def many(self) -> bool:
        """Return whether the topic has three or more options. Two are treated like two sides."""
        return len(self.among) > 2

    @property
    def spoken(self) -> bool:
        """Return whether an agent may speak in this row. Of two options, only the first is used."""
        return self.many or not self.place

    def as_spoken(self) -> "Dimension":
        """Return the row under the name that keys its draws, so two options draw like two sides."""
        return self if self.many else self.model_copy(update={"name": self.topic})

    def against_its_rival(self, shares: Sequence[float]) -> "Dimension":
        """Return the row set against the other option with the speaker's largest share.

        A topic with fewer than three options is returned as it is.
        """
        if not self.many:
            return self
        others = [(self.place + step) % len(shares) for step in range(1, len(shares))]
        return self.model_copy(update={"against": self.among[max(others, key=shares.__getitem__)]})


def rows_of(topics: Sequence[Topic]) -> list[Dimension]:
    """Return the rows of all these topics, in order."""
    return [row for topic in topics for row in topic.rows]


def blocks(rows: Sequence[Dimension]) -> list[slice]:
    """Return the slice of the rows that each topic takes."""
    firsts = [at for at, row in enumerate(rows) if row.place == 0]
    return [slice(*ends) for ends in pairwise([*firsts, len(rows)])]
