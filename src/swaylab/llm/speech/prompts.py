"""The prompts with which a channel turns numeric opinions into text, and scores that text.

Every value is passed through `quoting.inert` before it is filled into a template.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from swaylab.llm.base import Role
from swaylab.llm.speech.quoting import fill, inert
from swaylab.numerics.belief import TORN
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.topics import Topic

Messages = list[dict[str, str]]

# The phrases of each default template, which become its paragraphs.
_PARAGRAPHS = {
    "generator": (),
    "self_report": ("positions", "self_report"),
    "appraiser": ("positions", "statement", "appraise"),
    "judge": ("positions", "statement", "judge"),
}
TEMPLATES = tuple(_PARAGRAPHS)
_SPEAKER = "{stance} {persona}"
_STRENGTHS = ("torn", "leaning", "mild", "strong", "committed")

# A persona that opens with a subject and its verb, such as "She farms" or "Orla Byrne is a pilot".
_SUBJECT_FIRST = re.compile(
    r"(?i:i|he|she|they|we|my|his|her|their|this)[ '’]"
    r"|(?:[A-Z][\w.'’-]* ){1,3}(?:is|was|has|had|works|lives|likes|loves|believes|thinks)\b"
    r"|(?:An?|The) (?:(?!wh|that\b)[\w'’-]+ ){1,4}(?:is|was|has)\b"
    r"|[A-Z][\w .'’-]*, [^.]*, (?:is|was|has)\b"
)


class Cue(NamedTuple):
    """A Cue is what a speaker in a conversation is given, besides its stance."""

    message: str | None = None  # another speaker's message, which the speaker is to answer
    argument: str | None = None  # an argument, which the speaker is to make


def strength_of(stance: int) -> str:
    """Return the word by which the names of phrases call a stance's strength, such as "mild"."""
    return _STRENGTHS[abs(stance - TORN)]


def chat(
    request: str, system: str | None = None, examples: Iterable[tuple[str, str]] = ()
) -> Messages:
    """Return a prompt as the turns of a chat.

    Args:
        request: What the model is now asked.
        system: The system message, if any.
        examples: Each worked example, as a request and the reply to that request.
    """
    turns = [("system", system)] if system else []
    for asked, said in examples:
        turns += [("user", asked), ("assistant", said)]
    return [{"role": role, "content": text} for role, text in [*turns, ("user", request)]]


def view(topic: Topic, stance: int, phrasebook: Phrasebook = ENGLISH) -> str:
    """Return a sentence that states a stance.

    Args:
        topic: The two sides.
        stance: From 0 (wholly against) to 8 (wholly for).
        phrasebook: The study's phrases.
    """
    sides = (topic.for_, topic.against) if stance >= TORN else (topic.against, topic.for_)
    favoured, other = (inert(side).rstrip(".") for side in sides)
    template = phrasebook.template(f"stance_{strength_of(stance)}")
    return fill(template, {"favoured": favoured, "other": other})


def as_sentence(persona: str, phrasebook: Phrasebook = ENGLISH) -> str:
    """Return a persona as the default prompts word it.

    A phrase such as "a night nurse" follows "You are". A persona that is already written in
    sentences gets an introduction, unless it addresses the agent as "you". These rules know
    only English grammar, so in another language every persona gets the introduction.
    """
    if not persona:
        return ""
    closed = persona.endswith((".", "!", "?", "。"))
    introduced = phrasebook("persona", persona=persona if closed else f"{persona}.")
    if not phrasebook.english:
        return introduced
    if re.match(r"(?i)you[ '’]|your ", persona):
        return f"{persona.rstrip('.')}."
    several = bool(re.search(r"\w{4}[.!?] (?!You)[A-Z]", persona))
    capitalised = persona[0].isalpha() and not persona[0].islower()
    noun_phrase = re.match(r"(?:An?|The) ", persona) and not several
    if _SUBJECT_FIRST.match(persona) or (capitalised and (closed or several) and not noun_phrase):
        return introduced
    return phrasebook("you_are", persona=persona.rstrip("."))


class Prompts:
    """Prompts holds a study's templates for its channel, and makes messages from them."""

    def __init__(self, replaced: Mapping[str, str], phrasebook: Phrasebook = ENGLISH) -> None:
        self._replaced = replaced
        self._phrasebook = phrasebook
        self.templates = {}
        for role, names in _PARAGRAPHS.items():
            speaker = [] if "statement" in names else [_SPEAKER]
            default = "\n\n".join([*speaker, *map(phrasebook.template, names)])
            self.templates[role] = replaced.get(role, default)
        self._write_in = phrasebook("write_in", language=phrasebook.name)

    def _fill(self, name: str, topic: Topic, persona: str = "", **values: str) -> str:
        persona = inert(persona)
        persona = persona if name in self._replaced else as_sentence(persona, self._phrasebook)
        values |= {"for": inert(topic.for_), "against": inert(topic.against), "persona": persona}
        text = fill(self.templates[name], values)
        return text.strip()

    def _speaker(self, topic: Topic, stance: int, persona: str) -> str:
        """Return the generator's template, filled in with a speaker's stance and persona."""
        text = self._fill("generator", topic, persona, stance=view(topic, stance, self._phrasebook))
        return f"{text} {self._write_in}" if self._phrasebook.foreign else text

    def generator(
        self, topic: Topic, stance: int, persona: str, cue: Cue | None = None
    ) -> Messages:
        """Return the messages that ask a model to speak for a numeric agent.

        Every stance gets the same worked examples, and a reply only adds two more after those. So
        a model that caches the start of a prompt reads the examples once in a study.

        Args:
            topic: The topic to speak on.
            stance: The speaker's level of opinion, from 0 for firmly against.
            persona: Who the speaker is, or "".
            cue: A message to answer and an argument to make, in a conversation.
        """
        cue = cue or Cue()
        system = self._phrasebook("speak")
        speaker = self._speaker(topic, stance, persona)
        if "generator" in self._replaced:
            return chat(self._request(speaker, None, cue), system if cue.message else None)
        request = self._request(speaker, strength_of(stance), cue)
        return chat(request, system, self._examples(replying=bool(cue.message)))

    def _request(self, speaker: str, strength: str | None, cue: Cue) -> str:
        """Return what a speaker is told in its own turn of the prompt.

        The message heard comes first. A small model that reads that message after its own view
        often takes the other speaker's side.

        Args:
            speaker: The sentences that give the speaker's stance and persona.
            strength: How firmly to speak, or None if the study's own template says that.
            cue: A message to answer and an argument to make.
        """
        phrase = self._phrasebook
        task = [strength and phrase(f"say_{strength}"), cue.message and phrase("then_reply")]
        lines = [
            cue.message and phrase("they_say", message=inert(cue.message)),
            speaker,
            cue.argument and phrase("your_reason", argument=inert(cue.argument)),
            " ".join(filter(None, task)),
        ]
        return "\n".join(filter(None, lines))

    def _examples(self, replying: bool) -> list[tuple[str, str]]:
        """Return the worked examples, each as a request and its reply."""
        phrase = self._phrasebook

        def example(name: str, strength: str, cue: Cue) -> tuple[str, str]:
            stance = phrase(f"stance_{strength}", favoured=phrase(f"{name}_view"))
            return self._request(stance, strength, cue), phrase(f"{name}_said")

        examples = [
            example("example_1", "mild", Cue()),
            example("example_2", "committed", Cue(argument=phrase("example_2_reason"))),
        ]
        if replying:
            agreeing = Cue(phrase("example_3_heard"), phrase("example_3_reason"))
            examples.append(example("example_3", "leaning", agreeing))
            examples.append(example("example_4", "strong", Cue(phrase("example_4_heard"))))
        return examples

    def argument(self, favoured: str, other: str, written: Sequence[str]) -> Messages:
        """Return the messages that ask for one more argument for a side.

        Args:
            favoured: The assertion to argue for.
            other: The opposite assertion.
            written: The arguments written so far, which the model should not repeat.
        """
        template = self._phrasebook.template("write_argument")
        lines = [fill(template, {"favoured": inert(favoured), "other": inert(other)})]
        if self._phrasebook.foreign:
            lines.append(self._write_in)
        if written:
            lines += [self._phrasebook("differ_from"), *(f"«{inert(text)}»" for text in written)]
        return chat("\n".join(lines))

    def reader(self, arguments: Sequence[str], text: str) -> Messages:
        """Return the messages that ask which of the listed arguments a text makes."""
        listed = "\n".join(f"{number}. {inert(each)}" for number, each in enumerate(arguments, 1))
        return chat(self._phrasebook("find_argument", listed=listed, text=inert(text)))

    def self_report(self, topic: Topic, stance: int, persona: str) -> Messages:
        """Return the messages that ask a speaker to rate its own view from 0 to 100.

        Args:
            topic: The topic of the view.
            stance: The speaker's level of opinion, from 0 for firmly against.
            persona: Who the speaker is, or "".
        """
        stated = view(topic, stance, self._phrasebook)
        return chat(self._fill("self_report", topic, persona, stance=stated))

    def scorer(self, role: Role, topic: Topic, text: str, among_others: bool) -> Messages:
        """Return the messages that ask a model to score a text.

        Args:
            role: "appraiser" or "judge".
            topic: The topic on which the text is scored.
            text: The message to score.
            among_others: Whether the study has other topics too. A user's own template lets the
                model answer "none" only then. The default templates always do.
        """
        request = self._fill(role, topic, text=inert(text))
        if among_others or role not in self._replaced:
            word = self._phrasebook("off_topic")
            request += " " + self._phrasebook("may_be_off_topic", off_topic=word)
        return chat(request)
