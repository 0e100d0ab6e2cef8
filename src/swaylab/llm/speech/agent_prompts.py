"""The prompts of LLM agents. A template that a study gives is the whole prompt.

The default templates state no weight, character or view that the study did not give. They end with
whatever is new in a round, so that a provider can read a prompt's beginning from its cache.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from swaylab.llm.base import estimate_tokens
from swaylab.llm.speech.prompts import Messages, as_sentence
from swaylab.llm.speech.quoting import fill
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.schema import Settings
from swaylab.spec.templates import PLACEHOLDER, names_in
from swaylab.spec.topics import Topic

_ACT = "{persona}\n\n{state}\n\n{talk}{actions}"
# Each of these phrases is left out of a prompt while its placeholder is empty.
_OPTIONAL = {
    "facts": "facts",
    "history": "history",
    "notes": "notes",
    "just_said": "own",
    "meeting_so_far": "others",
}
_CHANGING = {"history", "notes", "own", "others", "partner", "round", "score", "options", "state"}
_TOKEN_MARGIN = 1.2  # a prompt may have this many times its estimated tokens


class Template(NamedTuple):
    """A Template is a prompt before its placeholders are filled in."""

    key: str  # the study key that gave the template, or the name of a default
    text: str
    given: bool = True
    phrasebook: Phrasebook = ENGLISH  # the phrases that a default was made from


class Templates(NamedTuple):
    """Templates holds all the templates of one kind of agent on one topic."""

    system: Template | None
    opening: Template
    told: Template  # the opening once an intervention has given the agent a view
    revision: Template
    reflect: Template | None
    act: Template


class Prompt(NamedTuple):
    """A Prompt holds the messages for a model, with the templates that they were made from."""

    messages: Messages
    templates: Mapping[str, str]
    shortened: bool = False  # whether some history was dropped, so that it fits
    lasting: tuple[int, ...] = ()  # where a cached prefix may end, as in `Request.lasting`


class Situation(NamedTuple):
    """A Situation holds the facts about a kind of agent on which its default prompts depend."""

    has_view: bool
    memory: float
    weighted: bool
    meets: bool
    world_prompt: str | None = None  # the default that the world gives for messages
    has_facts: bool = False  # whether the task has facts that the system prompt does not state


def templates_for(settings: Settings, group: str, topic: Topic, agent: Situation) -> Templates:
    """Return a group's own templates, or else the study's, or else the defaults.

    Args:
        settings: The run's settings.
        group: The name of the agent's group.
        topic: The topic under discussion.
        agent: The facts about the agent that shape the defaults.
    """
    given = {role: Template(*each) for role, each in settings.prompts_of(group).items()}
    notes = ["notes"] if "reflect" in given else []
    told = _default_opening(settings, topic, agent._replace(has_view=True))
    opening = _default_opening(settings, topic, agent)
    revision = _default_revision(settings, topic, agent, notes)
    world_prompt = agent.world_prompt
    if settings.topicless and not world_prompt:
        world_prompt = talk_in_a_world(settings.phrasebook.template("talk_in_a_world"))
    if settings.is_survey and settings.topicless:
        opening = revision = told = _in_a_survey(settings, group, agent, notes)
    elif world_prompt and not topic.answered:
        opening = revision = _in_a_world("default talk", world_prompt, settings, agent, notes)
        if not settings.topicless:
            viewed = agent._replace(has_view=True)
            told = _in_a_world("default talk", world_prompt, settings, viewed, notes)
    if not agent.has_view:
        opening = given.get("revision", opening)
    opening = given.get("opening", opening)
    return Templates(
        given.get("system"),
        opening,
        opening if "stance" in names_in(opening.text) else told,
        given.get("revision", revision),
        given.get("reflect"),
        given.get("act") or _in_a_world("default act", _ACT, settings, agent, notes),
    )


def talk_in_a_world(instruction: str) -> str:
    """Return a world's default template for messages, which ends with the given instruction."""
    return "{persona}\n\n{state}\n\n{talk}" + instruction


def _paragraphs(phrasebook: Phrasebook, names: Iterable[str]) -> str:
    """Return the named phrases as a part of a template, each followed by an empty line."""
    return "".join(f"{phrasebook.template(name)}\n\n" for name in names)


def _default(name: str, text: str, settings: Settings) -> Template:
    """Return a default template. If the reply is in words, the template asks for the language."""
    phrasebook = settings.phrasebook
    if phrasebook.foreign and "{words}" in text:
        text += " " + phrasebook.template("write_in")
    return Template(name, text, False, phrasebook)


def _in_a_world(
    name: str, text: str, settings: Settings, agent: Situation, notes: list[str]
) -> Template:
    """Return a world's default template, in which {talk} stands for what the agent has heard."""
    if agent.has_view and not settings.topicless:
        text = text.replace("{persona}", "{persona} {stance}", 1)
    # A world whose own prompt has no {talk} shows messages itself, as a timeline does.
    hears = settings.networked and "{talk}" in (agent.world_prompt or "{talk}")
    heard = [*["history"] * (agent.meets or hears), *notes, *["meeting_so_far"] * agent.meets]
    talk = _paragraphs(settings.phrasebook, ["facts"] * agent.has_facts + heard)
    return _default(name, text.replace("{talk}", talk), settings)


def _in_a_survey(settings: Settings, group: str, agent: Situation, notes: list[str]) -> Template:
    """Return the default template with which respondents discuss the questions of round 0."""
    private = [q for q in settings.questions.values() if q.private and q.group in (None, group)]
    asked = [q for q in private if q.due(0, settings.rounds)] or private
    phrasebook = settings.phrasebook
    questions = "\n\n".join(question.text for question in asked)
    subject = "{persona} " + phrasebook.template("all_were_asked", asked=questions)
    heard = _paragraphs(phrasebook, ["history", *notes, *["meeting_so_far"] * agent.meets])
    text = f"{subject}\n\n{heard}{phrasebook.template('talk_in_a_survey')}"
    return _default("default talk", text, settings)


def earlier_answer(question: str, answer: str, phrasebook: Phrasebook) -> str:
    """Return the part of a template that reminds an agent of a question and of its own answer.

    Args:
        question: The template of the earlier question.
        answer: The agent's answer, in which nothing is a placeholder.
        phrasebook: The study's phrases.
    """
    literal = PLACEHOLDER.sub(lambda found: f"{{{found[0]}}}", answer)
    return phrasebook.template("earlier_answer", asked=question, answer=literal) + "\n\n"


def _subject(topic: Topic, more: str, phrasebook: Phrasebook) -> str:
    """Return the part of a template that states the topic, with `more` said about the agent."""
    if not topic.answered:
        sides = phrasebook.template("group_discusses")
        return f"{{persona}} {sides}{' {question}' if topic.question else ''} {more}".strip()
    question = "{question}" if topic.question else phrasebook.template("choose_option")
    return f"{{persona}} {more}\n\n{question}" + ("\n{options}" if topic.form.choices else "")


def _instruction(settings: Settings, topic: Topic, for_an_opinion: str) -> str:
    """Return the closing sentence of a default template, which says how to reply.

    Args:
        settings: The run's settings.
        topic: The topic under discussion.
        for_an_opinion: The name of the phrase to use if the topic has two sides.
    """
    phrase = settings.phrasebook.template
    if not topic.answered:
        return phrase(for_an_opinion)
    answer = phrase(topic.form.answer_phrase)
    if settings.context.words:
        return phrase("reasons_and_answer", label=phrase("answer_label"), answer=answer)
    return phrase("answer_alone", answer=answer)


def _meeting(settings: Settings) -> list[str]:
    """Return the names of the phrases that describe an agent's present meeting."""
    return ["meeting", "meeting_so_far"] if settings.context.names else ["meeting_so_far"]


def _default_opening(settings: Settings, topic: Topic, agent: Situation) -> Template:
    phrasebook = settings.phrasebook
    subject = _subject(topic, "{stance}" if agent.has_view else "", phrasebook)
    known = ["facts"] * agent.has_facts + (["history", *_meeting(settings)] if agent.meets else [])
    task = _instruction(settings, topic, "state_opinion")
    parts = [subject, *map(phrasebook.template, known), task]
    text = ("\n\n" if agent.meets or topic.answered else " ").join(parts)
    return _default("default opening", text, settings)


def _default_revision(
    settings: Settings, topic: Topic, agent: Situation, notes: list[str]
) -> Template:
    if agent.meets:
        heard = ["history", *notes, *_meeting(settings)]
    elif agent.memory > 1:  # only new messages are marked with their weights
        heard = ["history", *notes, *(["others_said"] if agent.weighted else [])]
    else:
        heard = [*notes, *(["last_said"] if agent.memory else []), "others_said"]
    subject = _subject(topic, "{character} {weights}", settings.phrasebook)
    known = _paragraphs(settings.phrasebook, ["facts"] * agent.has_facts + heard)
    task = _instruction(settings, topic, "state_opinion_now")
    return _default("default revision", f"{subject}\n\n{known}{task}", settings)


def before_question(
    system: Template | None,
    question: str,
    tells: bool,
    said: bool,
    has_facts: bool,
    phrasebook: Phrasebook,
) -> str:
    """Return the template that gives an agent its context before a private question.

    Any part that the system prompt or the question already holds is left out.

    Args:
        system: The agent's system prompt, if it has one.
        question: The template of the question.
        tells: Whether to state the agent's starting view, as for an agent who has not spoken.
        said: Whether to quote what the agent has just said.
        has_facts: Whether the run's task gives agents facts.
        phrasebook: The study's phrases.
    """
    about = ["{persona}"] * (system is None) + ["{stance}"] * tells
    held = names_in(question, system and system.text)
    person = " ".join(part for part in about if names_in(part)[0] not in held)
    known = [*["facts"] * has_facts, "history", "notes", *["just_said"] * said]
    new = (name for name in known if _OPTIONAL[name] not in held)
    return (f"{person}\n\n" if person else "") + _paragraphs(phrasebook, new)


def composed(
    system: Template | None, user: Template, value_of: Callable[[str], str], ending: str = ""
) -> Prompt:
    """Return a prompt with its placeholders filled in.

    Args:
        system: The template of the system message, if there is one.
        user: The template of the user message.
        value_of: Returns the text for a placeholder's name.
        ending: A last line to add to the user message.
    """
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
    """Return a filled template. A default words the persona, and omits a heading with no text."""
    text = template.text
    if not template.given:
        if text.startswith("{persona}"):
            text = text.replace("{persona}", "{persona sentence}", 1)
            values["persona sentence"] = as_sentence(values["persona"], template.phrasebook)
        for phrase, name in _OPTIONAL.items():
            if name in values and not values[name]:
                text = text.replace(_paragraphs(template.phrasebook, [phrase]), "")
    return fill(text, values).strip()


def lasting(
    system: Template | None, user: Template, prompt: Prompt, history: str, phrasebook: Phrasebook
) -> tuple[int, ...]:
    """Return the offsets in the user message at which each round of a growing history ends.

    A provider can cache a prompt up to any of these offsets. There are none if anything before the
    history changes between calls.

    Args:
        system: The template of the system message, if there is one.
        user: The template of the user message.
        prompt: The filled prompt.
        history: The text that took the place of {history}.
        phrasebook: The study's phrases, which give the heading of a round.
    """
    before = user.text.partition("{history}")[0]
    place = prompt.messages[-1]["content"].find(history[:200])  # a long needle is slow
    changes = _CHANGING.intersection(
        n.partition(".")[0] for n in names_in(before, system and system.text)
    )
    heading = r"\d+".join(map(re.escape, phrasebook("round", round="\0").split("\0")))
    ends = [found.start() for found in re.finditer(rf"\n{heading}\n", history)] + [len(history)]
    return () if changes or place < 0 else tuple(place + end for end in ends)


def fits(prompt: Prompt, room: int | None) -> bool:
    """Return whether a prompt surely takes at most `room` tokens. None means no limit."""
    if room is None:
        return True
    return _TOKEN_MARGIN * sum(estimate_tokens(turn["content"]) for turn in prompt.messages) <= room
