"""Prompt templates and the placeholders that they may hold, and the questions that are put to
agents.
"""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from swaylab.errors import InputError, suggest
from swaylab.io.cells import heading
from swaylab.spec.topics import Topic
from swaylab.spec.values import AnyCase, Finite, KeyTable, RoundNumber, Words, lowered, rarely_set

# {name} is filled in, and {{name}} stands for itself in single braces.
_NAME = r"[^\W\d][\w .-]*"
PLACEHOLDER = re.compile(rf"\{{\{{(?P<literal>{_NAME})\}}\}}|\{{(?P<name>{_NAME})\}}")

# The placeholders of each of a channel's prompts. The first in each list is required.
OF_THE_CHANNEL = {
    "generator": ("stance", "persona", "for", "against"),
    "self_report": ("stance", "persona", "for", "against"),
    "appraiser": ("text", "for", "against"),
    "judge": ("text", "for", "against"),
}
OF_AN_AGENT = ("system", "opening", "revision", "reflect", "act")
IN_A_WORLD = ("state", "actions")  # without a world, these can be the names of attributes
PARTNERS = "partner."
OF_THE_TASK = "task."  # begins a placeholder that names a column of the file of tasks
FOR_CONFEDERATES = ("truth", "wrong")
_TOPIC = ("for", "against", "question", "options")
_PERSON = ("name", "persona")
FOR_A_CODER = ("text", *_TOPIC)
FOR_AN_AGENT = (
    *_TOPIC,
    *_PERSON,
    *(PARTNERS + name for name in _PERSON),
    *("partner", "stance", "own", "others", "history", "notes", "score", "round"),
    *("words", "language", "character", "weights"),
)
# What a study needs in order to use each of these placeholders.
_NEEDS = {
    "facts": "tasks.shared or tasks.deal",
    "task": "a column of that name in the file of [tasks]. A fork has only the columns that its "
    "original's prompts named",
    **dict.fromkeys(FOR_CONFEDERATES, "a right answer: [tasks], or a `truth` for every topic"),
}


@lru_cache(maxsize=1024)
def names_in(*templates: str | None) -> tuple[str, ...]:
    """Return the names of the placeholders in some templates, each name once."""
    found = (each["name"] for text in templates for each in PLACEHOLDER.finditer(text or ""))
    return tuple(dict.fromkeys(filter(None, found)))


def attributes_in(*templates: str | None) -> list[str]:
    """Return the attributes of an agent, or of its partner, that some templates name."""
    names = (name for name in names_in(*templates) if name not in FOR_AN_AGENT)
    return list(dict.fromkeys(name.removeprefix(PARTNERS) for name in names))


def check_names(template: str, known: Collection[str], place: str, advice: str = "") -> None:
    """Refuse a template that has an unknown placeholder.

    Args:
        template: The template's text.
        known: The placeholders that it may use.
        place: The study and key of the template, which begin the error.
        advice: A sentence to add to the error.
    """
    for name in names_in(template):
        if name not in known:
            raise InputError(
                f"{place}: there is no placeholder {name!r}. {suggest(name, known)}{advice} For "
                f"the braces themselves, write {{{{{name}}}}}."
            )


def check_for_agent(
    template: str, attributes: Collection[str], place: str, further: Collection[str] = ()
) -> None:
    """Refuse an LLM agent's template that has an unknown placeholder.

    Args:
        template: The template's text.
        attributes: The agents' stored attributes, which it may also name, in upper or lower case.
        place: The study and key of the template, which begin the error.
        further: The placeholders that only some studies have, such as {facts}.
    """
    kept = set(map(heading, attributes))
    named = [each for each in attributes_in(template) if heading(each) in kept]
    own = [*attributes, *named]
    advice = " A table's column must be listed in agents.keep."
    known = [*FOR_AN_AGENT, *further, *own, *(PARTNERS + each for each in own)]
    for name in names_in(template):
        if name not in known and (needs := _NEEDS.get(name.partition(".")[0])):
            raise InputError(f"{place}: the placeholder {{{name}}} needs {needs}.")
    check_names(template, known, place, advice)


def check_roles(prompts: Mapping[str, str], known: Collection[str], place: str) -> None:
    """Refuse a prompt with an unknown role, and a channel's prompt that lacks what it is about.

    Args:
        prompts: The study's templates, by role.
        known: The roles that are allowed here.
        place: The study and key of the table of prompts, which begin the error.
    """
    for role, template in prompts.items():
        if role not in known:
            raise InputError(f"{place}: there is no prompt {role!r}. {suggest(role, known)}")
        if role in OF_THE_CHANNEL:
            needed = OF_THE_CHANNEL[role][0]
            check_names(template, OF_THE_CHANNEL[role], f"{place}.{role}")
            if needed not in names_in(template):
                raise InputError(f"{place}.{role}: must hold {{{needed}}}.")


# A question's measures are first_NAME and final_NAME, and these have a meaning already.
TAKEN_NAMES = ("mean", "sd", "variance", "accuracy", "vote", "error", "payoff")


def _texts(choices: Any) -> Any:
    return [str(each) for each in choices] if isinstance(choices, list) else choices


def _one_or_more(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _listed(rounds: Any) -> Any:
    if lowered(rounds) == "all":
        return "all"
    if isinstance(rounds, str):
        raise ValueError('must be a list such as [0, 10], or "all"')
    return [rounds] if isinstance(rounds, int) else rounds


class Question(KeyTable):
    """A Question asks for a point on a scale, one of some choices, or a number within limits."""

    text: Words
    scale: list[Finite] | None = None
    choices: Annotated[list[Words] | None, BeforeValidator(_texts)] = None
    number: list[Finite] | None = None
    about: Annotated[Literal["agent", "utterance"], AnyCase] = "agent"
    rounds: Annotated[
        Annotated[list[RoundNumber], Field(min_length=1)] | Literal["all"] | None,
        BeforeValidator(_listed),
    ] = None
    group: Words | None = None
    topic: Words | None = None
    opinion: bool = False
    # The column of the agents' table that holds real people's answers to this question.
    human: Words | None = rarely_set(None)
    # Earlier questions that the agent is reminded of, each with the agent's own answer.
    after: Annotated[list[Words], BeforeValidator(_one_or_more)] = rarely_set([])

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if [self.scale, self.choices, self.number].count(None) != 2:
            raise ValueError(
                'give one of scale = [1, 5], choices = ["yes", "no"] or number = [0, 1000]'
            )
        if self.choices is None:
            ends = self.scale or self.number or [0]
            if len(ends) != 2 or ends[0] >= ends[1]:
                key = "number" if self.scale is None else "scale"
                high = max(ends) if max(ends) > min(ends) else min(ends) + 4
                raise ValueError(
                    f"{key} needs two ends, the lower first, such as "
                    f"{key} = [{min(ends):g}, {high:g}]"
                )
        elif len({each.casefold() for each in self.choices}) < max(len(self.choices), 2):
            raise ValueError('choices needs two or more, all different, such as ["yes", "no"]')
        if self.opinion and not self.private:
            raise ValueError("only a question that is put to the agent can be its opinion")
        if (self.human or self.after) and not self.private:
            raise ValueError("only a question that is put to the agent can have human or after")
        return self

    @property
    def private(self) -> bool:
        """Return whether the question is put to the agent's own model."""
        return self.about == "agent"

    @property
    def ends(self) -> tuple[float, float]:
        """Return the lowest and the highest value that a numeric answer can have."""
        low, high = self.scale or self.number or (0, 1)
        return low, high

    def due(self, round_: int, last: int) -> bool:
        """Return whether the question is asked in a round of a run whose last round is `last`.

        A question that stands for the opinion is always asked first and last, so that an earlier
        answer is never reported as the final opinion.
        """
        if isinstance(self.rounds, list):
            return round_ in self.rounds or (self.opinion and round_ in (0, last))
        return self.rounds == "all" or not self.private or round_ in (0, last)

    def as_opinion(self, topic: Topic, value: float, shares: list[float]) -> list[float]:
        """Return an answer as an opinion, with one value for each row of a topic.

        Args:
            topic: The topic that the opinion is about.
            value: The answer, if the question has a scale or asks for a number.
            shares: The probability of each choice, if the question has choices.
        """
        if self.choices:
            return [shares[self.choices.index(option)] for option in topic.form.choices]
        return topic.form.from_rating(value, self.ends)
