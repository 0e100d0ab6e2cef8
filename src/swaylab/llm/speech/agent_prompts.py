"""The prompts of agents whom the model runs. A study's template is the whole prompt.

The default ones state no weight, character or view that the study did not give, and end with what
is new, so that a prompt's beginning can be read from a cache.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from swaylab.llm.base import estimate_tokens
from swaylab.llm.speech.prompts import Messages, as_sentence
from swaylab.llm.speech.quoting import fill
from swaylab.spec.schema import Settings
from swaylab.spec.templates import names_in
from swaylab.spec.topics import Topic

CHARACTERS = {
    "self-confident": "You are self-confident: you trust your "
    "own judgement and are slow to change.",
    "open-minded": "You are open-minded: you listen closely and let good arguments move you.",
}
_SIDES = '{persona} A group is discussing whether "{for}" or "{against}".'
_LAST_SAID = "You last said:\n{own}"
_OTHERS = "The others said:\n{others}"
HISTORY = "What has been said so far:\n{history}"
NOTES = "Your private notes:\n{notes}"
JUST_SAID = "You have just said:\n{own}"
_SO_FAR = "Said in this meeting so far:\n{others}"
# Each of these is left out while its placeholder is empty.
_OPTIONAL = {HISTORY: "history", NOTES: "notes", JUST_SAID: "own", _SO_FAR: "others"}
_CHANGING = {"history", "notes", "own", "others", "partner", "round", "score", "options"}
_DENSER = 1.2  # tokens may be so many more than the estimate


class Template(NamedTuple):
    """A prompt before it is filled in."""

    key: str  # the study's, or what a default is called
    text: str
    given: bool = True


class Templates(NamedTuple):
    """Those of one kind of agent, on one topic."""

    system: Template | None
    opening: Template
    told: Template  # the opening once an intervention has given the agent a view
    revision: Template
    reflect: Template | None


class Prompt(NamedTuple):
    """Messages for a model, with the templates that they were made from."""

    messages: Messages
    templates: Mapping[str, str]
    shortened: bool = False  # whether some history was dropped, so that it fits
    lasting: tuple[int, ...] = ()  # as a `Request` has it


class Situation(NamedTuple):
    """What a kind of agent's default prompts depend on."""

    has_view: bool
    memory: float
    weighted: bool
    meets: bool


def templates_for(settings: Settings, group: str, topic: Topic, agent: Situation) -> Templates:
    """A group's own, or else the study's, or else the defaults."""
    given = {role: Template(*each) for role, each in settings.prompts_of(group).items()}
    notes = [NOTES] if "reflect" in given else []
    told = _default_opening(settings, topic, agent._replace(has_view=True))
    opening = _default_opening(settings, topic, agent)
    if not agent.has_view:
        opening = given.get("revision", opening)
    opening = given.get("opening", opening)
    return Templates(
        given.get("system"),
        opening,
        opening if "stance" in names_in(opening.text) else told,
        given.get("revision") or _default_revision(settings, topic, agent, notes),
        given.get("reflect"),
    )


def _subject(topic: Topic, more: str) -> str:
    """The matter at hand, and `more` placeholders for sentences about the agent."""
    if not topic.answered:
        return f"{_SIDES}{' {question}' if topic.question else ''} {more}".strip()
    question = "{question}" if topic.question else "Choose one of these options."
    return f"{{persona}} {more}\n\n{question}" + ("\n{options}" if topic.options else "")


def _task(settings: Settings, topic: Topic, when: str) -> str:
    answer = "one number" if topic.estimate else "the name of one option"
    if topic.options and all(len(name) == 1 != len(text) for name, text in topic.options.items()):
        answer = "the letter of one option"
    if not topic.answered:
        task = f"State your opinion{when} in the first person, in at most {{words}} words."
    elif settings.context.words:
        task = f'Give your reasons in at most {{words}} words. End with "Answer:" and {answer}.'
    else:
        task = f"Reply with {answer} and nothing else."
    return f"{task} Write in {{language}}." if settings.channel.foreign else task


def _meeting(settings: Settings) -> str:
    return f"You are meeting {{partner}}.\n\n{_SO_FAR}" if settings.context.names else _SO_FAR


def _default_opening(settings: Settings, topic: Topic, agent: Situation) -> Template:
    subject = _subject(topic, "{stance}" if agent.has_view else "")
    task = _task(settings, topic, "")
    parts = [subject, HISTORY, _meeting(settings), task] if agent.meets else [subject, task]
    text = ("\n\n" if agent.meets or topic.answered else " ").join(parts)
    return Template("default opening", text, given=False)


def _default_revision(
    settings: Settings, topic: Topic, agent: Situation, notes: list[str]
) -> Template:
    if agent.meets:
        heard = [HISTORY, *notes, _meeting(settings)]
    elif agent.memory > 1:  # only new messages are marked with their weights
        heard = [HISTORY, *notes, *([_OTHERS] if agent.weighted else [])]
    else:
        heard = [*notes, *([_LAST_SAID] if agent.memory else []), _OTHERS]
    parts = [_subject(topic, "{character} {weights}"), *heard, _task(settings, topic, " now,")]
    return Template("default revision", "\n\n".join(parts), given=False)


def before_question(system: Template | None, question: str, tells: bool, said: bool) -> str:
    """An agent's context, but for any part that its system prompt or the question holds.

    It `tells` the starting view of one who has not spoken yet, and quotes what was just `said`.
    """
    about = ["{persona}"] * (system is None) + ["{stance}"] * tells
    held = names_in(question, system and system.text)
    parts = [
        " ".join(part for part in about if names_in(part)[0] not in held),
        *(part for part in (HISTORY, NOTES) if _OPTIONAL[part] not in held),
        JUST_SAID if said and "own" not in held else "",
    ]
    return "".join(f"{part}\n\n" for part in parts if part)


def composed(
    system: Template | None, user: Template, value_of: Callable[[str], str], ending: str = ""
) -> Prompt:
    """Fill in a prompt. Any `ending` is its last line."""
    messages = []
    templates = {}
    for role, template in (("system", system), ("user", user)):
        if template:
            values = {name: value_of(name) for name in names_in(template.text)}
            messages.append({"role": role, "content": _filled(template, values)})
            templates[template.key] = template.text
    if ending:
        messages[-1]["content"] += f"\n{ending}"
    return Prompt(messages, templates)


def _filled(template: Template, values: dict[str, str]) -> str:
    """Default wording makes a sentence of the persona, and has no heading without its text."""
    text = template.text
    if not template.given:
        if text.startswith("{persona}"):
            text = text.replace("{persona}", "{persona sentence}", 1)
            values["persona sentence"] = as_sentence(values["persona"])
        for part, name in _OPTIONAL.items():
            text = text if values.get(name) else text.replace(f"{part}\n\n", "")
    return fill(text, values).strip()


def lasting(
    system: Template | None, user: Template, prompt: Prompt, history: str
) -> tuple[int, ...]:
    """Where each round of a growing history ends, if nothing before it changes between calls."""
    before = user.text.partition("{history}")[0]
    place = prompt.messages[-1]["content"].find(history)
    changes = _CHANGING.intersection(
        n.partition(".")[0] for n in names_in(before, system and system.text)
    )
    ends = [found.start() for found in re.finditer(r"\nRound \d+\n", history)] + [len(history)]
    return () if changes or place < 0 else tuple(place + end for end in ends)


def fits(prompt: Prompt, room: int | None) -> bool:
    """Whether it surely takes no more than so many tokens."""
    if room is None:
        return True
    return _DENSER * sum(estimate_tokens(turn["content"]) for turn in prompt.messages) <= room
