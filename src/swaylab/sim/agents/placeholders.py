"""The text that takes the place of each {placeholder} in an LLM agent's prompt.

Only the placeholders that begin with `partner.` reveal anything about another agent.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swaylab.io.cells import heading
from swaylab.llm.speech.answers import Choice, plain_number
from swaylab.llm.speech.prompts import view
from swaylab.llm.speech.quoting import inert, verbatim
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats
from swaylab.numerics.belief import stance_of
from swaylab.sim.agents.memory import Episode, Line, Memory
from swaylab.sim.briefing import facts_of, right_answer, wrong_answer
from swaylab.sim.conditions import Conditions
from swaylab.sim.population.roster import Agents
from swaylab.sim.records import Run
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.templates import OF_THE_TASK, PARTNERS
from swaylab.spec.topics import Dimension, Topic

OPEN_MINDED = 0.6  # the greatest self-weight at which an agent is called open-minded


def option_order(conditions: Conditions, options: int, *place: int | str) -> list[int]:
    """Return the order in which one prompt lists some options.

    Args:
        conditions: The round's conditions.
        options: How many options there are.
        place: Values that tell this prompt from the round's other prompts, to key its draw.
    """
    if not conditions.settings.context.shuffle:
        return list(range(options))
    key = rng.stream(conditions.run.seed, "options", conditions.round, *place)
    return rng.permutation(key, options).tolist()


def about_topic(conditions: Conditions, row: Dimension, name: str, *place: int | str) -> str:
    """Return the text for a placeholder that describes the topic.

    Args:
        conditions: The round's conditions.
        row: Any row of the topic.
        name: "for", "against", "question" or "options".
        place: Values that tell this prompt from the round's other prompts, to key its draw.
    """
    if name == "question" and row.answered:
        return verbatim(row.question or "")
    if name != "options":
        sides = {} if row.answered else {"for": row.for_, "against": row.against}
        return inert((sides | {"question": row.question or ""}).get(name, ""))
    options = row.form.choices
    order = option_order(conditions, len(options), row.topic, *place)
    return Choice(options).listed(order)


def whole(conditions: Conditions, row: Dimension) -> Topic:
    """Return the topic that a row belongs to."""
    return next(topic for topic in conditions.settings.topics if topic.name == row.topic)


def held_answer(conditions: Conditions, topic: int, agent: int, views: Floats) -> str:
    """Return an agent's opinion as an answer: its estimate, or an option drawn by its shares.

    An estimate is written with the decimal separator of the study's language.

    Args:
        conditions: The round's conditions.
        topic: The index of the topic's first row.
        agent: The agent's index.
        views: The opinions, with the shape (rows, speakers).
    """
    options = list(conditions.topics[topic].form.choices)
    if not options:
        return conditions.settings.phrasebook.number(plain_number(views[topic, agent]))
    key = rng.stream(conditions.run.seed, "answer", conditions.topics[topic].topic, agent)
    shares = views[topic : topic + len(options), agent].tolist()
    return options[rng.choose(rng.uniform(key, 1), len(options), shares)[0]]


def answer_as_message(conditions: Conditions, answer: str) -> str:
    """Return a fixed answer as a message. It is labelled unless agents give only bare answers."""
    if not conditions.settings.context.words:
        return answer
    return f"{conditions.settings.phrasebook('answer_label')}: {answer}"


def _attribute(agents: Agents, agent: int, name: str) -> str | None:
    for (title, codes), levels in zip(agents.attributes.items(), agents.levels or (), strict=True):
        if heading(title) == heading(name):
            return levels[codes[agent]] or None
    return None


def name_of(run: Run, agents: Agents, speaker: int, phrasebook: Phrasebook = ENGLISH) -> str:
    """Return what a speaker is called in prompts.

    A broadcast is only "Announcement", since its own name might give the hypothesis away.

    Args:
        run: The run.
        agents: The agents, whose attribute `name` is used if they have one.
        speaker: The speaker's position.
        phrasebook: The phrases in which a speaker without a name is labelled.
    """
    if speaker >= run.size:
        return phrasebook("announcement")
    given = _attribute(agents, speaker, "name")
    return inert(given or phrasebook("agent", number=run.number_of(speaker)))


@dataclass
class Placeholders:
    """Placeholders holds what one prompt may state. Call it with a placeholder's name."""

    conditions: Conditions
    topic: int
    agent: int
    views: Floats  # the opinions that {stance} states, with the shape (rows, speakers)
    names: Callable[[int], str]  # gives a speaker's name
    memory: Memory
    episodes: Sequence[Episode] = ()
    earlier: str = ""  # stands for the episodes before those, while calls are only counted
    others: Sequence[Line] = ()
    partners: Sequence[int] = ()
    own: str = ""
    notes: str = ""
    score: float = 0
    words: int = 0
    state: Callable[[], str] | None = None  # what an offer shows in place of the world's state
    actions: str = ""
    place: tuple[int | str, ...] = ()  # what tells this prompt from the agent's others in the round

    def __call__(self, name: str) -> str:
        """Return the text that takes the place of the named placeholder."""
        briefing = self.conditions.settings.briefing
        if briefing and name.startswith(OF_THE_TASK):
            return verbatim(briefing.columns.get(name.removeprefix(OF_THE_TASK), ""))
        match name:
            case "facts" if briefing and briefing.has_facts:
                facts = facts_of(self.conditions.run, self.agent)
                return "\n".join(f"- {verbatim(fact)}" for fact in facts)
            case "truth" | "wrong" if self._may_know(name):
                topic = whole(self.conditions, self.conditions.topics[self.topic])
                wrong = wrong_answer(topic, self.conditions.run.seed)
                return self._with_its_text(wrong if name == "wrong" else right_answer(topic))
            case "for" | "against" | "question" | "options":
                row = self.conditions.topics[self.topic]
                return about_topic(self.conditions, row, name, self.agent, *self.place)
            case "stance":
                return self._stance()
            case "own" | "notes":
                return inert(getattr(self, name))
            case "others":
                return self._others()
            case "history":
                return self.history(self.episodes)
            case "score" | "words":
                return self._number(getattr(self, name))
            case "round":
                return str(self.conditions.round)
            case "language":
                return self._phrasebook.name
            case "character":
                return self._character()
            case "weights":
                return self._weights()
            case "state" if self.conditions.settings.world:
                world = self.conditions.world
                return self.state() if self.state else world.state(self.agent) if world else ""
            case "actions" if self.conditions.settings.world:
                return self.actions
            case "partner":
                return self("partner.name")
        if name.startswith(PARTNERS):
            each = [self._about(partner, name.removeprefix(PARTNERS)) for partner in self.partners]
            first, last = ", ".join(each[:-1]), "".join(each[-1:])
            if first and last:
                return self._phrasebook("last_of_a_list", first=first, last=last)
            return first or last or (self._phrasebook("nobody") if name == "partner.name" else "")
        return self._about(self.agent, name)

    @cached_property
    def _phrasebook(self) -> Phrasebook:
        return self.conditions.settings.phrasebook

    def _number(self, value: float) -> str:
        return self._phrasebook.number(plain_number(value))

    def _about(self, speaker: int, name: str) -> str:
        agents = self.conditions.phase.agents
        if name == "name":
            return self.names(speaker)
        if speaker >= agents.size:
            return ""
        if name == "persona":
            return inert(agents.kinds[agents.kind[speaker]]["persona"])
        return inert(_attribute(agents, speaker, name) or self._phrasebook("unknown"))

    def _stance(self) -> str:
        row = self.conditions.topics[self.topic]
        if not row.answered:
            return view(row, int(stance_of(self.views[self.topic, self.agent])), self._phrasebook)
        answer = held_answer(self.conditions, self.topic, self.agent, self.views)
        return self._phrasebook("answer_so_far", answer=self._with_its_text(answer))

    def _with_its_text(self, answer: str | float) -> str:
        """Return an answer as a prompt states it: a number, or an option such as "B (Paris)"."""
        if not isinstance(answer, str):
            return self._number(answer)
        text = self.conditions.topics[self.topic].form.choices.get(answer, answer)
        return verbatim(answer if text == answer else f"{answer} ({text})")

    def _may_know(self, name: str) -> bool:
        """Return whether this is a confederate, and `name` is not one of the agents' attributes."""
        agents = self.conditions.phase.agents
        return bool(agents.confederates[self.agent]) and name not in map(heading, agents.attributes)

    @cached_property
    def _named(self) -> bool:
        return self.conditions.settings.context.names

    def _label(self, line: Line) -> str:
        if line.speaker == self.agent:
            return self._phrasebook("you")
        return self.names(line.speaker) if self._named else self._phrasebook("another")

    def history(self, episodes: Sequence[Episode]) -> str:
        """Return the text of some episodes, after `earlier`. Each episode is worded only once."""
        phase = self.conditions.phase.start
        texts = [self.earlier] if self.earlier else []
        for episode in episodes:
            if episode.worded[0] != phase:
                episode.worded = phase, self._episode(episode)
            texts.append(episode.worded[1])
        return "\n".join(texts)

    def _episode(self, episode: Episode) -> str:
        lines = [self._phrasebook("round", round=episode.round)]
        lines += [f"{self._label(line)}: {line.text}" for line in episode.lines]
        if not math.isnan(episode.payoff):
            lines.append(self._phrasebook("payoff", points=self._number(episode.payoff)))
        return "\n".join(lines)

    def _others(self) -> str:
        listed = not (self.conditions.settings.context.names or self.conditions.in_meetings)
        marks = self._marks()
        lines = (
            f"{'-' if listed else f'{self._label(line)}:'} {marks.get(at, '')}{line.text}"
            for at, line in enumerate(self.others)
        )
        if self.others or self.conditions.in_meetings:
            return "\n".join(lines)
        return self._phrasebook("nothing_heard")

    @property
    def _self_weight(self) -> float | None:
        """Return the agent's weight on its own opinion, or None if its prompts state no weight."""
        phase = self.conditions.phase
        weight = float(phase.agents.trait("self_weight")[self.topic, self.agent])
        stated = phase.weighted(phase.agents.kinds[phase.agents.kind[self.agent]])
        return weight if stated and not np.isnan(weight) else None

    def _marks(self) -> dict[int, str]:
        """Return each heard message's weight as text, by its index, or nothing if all are equal."""
        own = self._self_weight
        heard = {
            at: line.weight for at, line in enumerate(self.others) if line.speaker != self.agent
        }
        total = sum(heard.values())
        if own is None or len({round(weight / total, 9) for weight in heard.values()}) <= 1:
            return {}
        shares = {at: f"({weight / total * (1 - own):.1%}) " for at, weight in heard.items()}
        return {at: self._phrasebook.number(share) for at, share in shares.items()}

    def _weights(self) -> str:
        own = self._self_weight
        if own is None or all(line.speaker == self.agent for line in self.others):
            return ""
        phrase = "weights_marked" if self._marks() else "weights_equal"
        return self._phrasebook(phrase, own=f"{own:.0%}", others=f"{1 - own:.0%}")

    def _character(self) -> str:
        """Return a sentence on the agent's character, if the study asks for one.

        A study asks by giving a character, a self-weight, or `context.weighted`.
        """
        _, settings, _, agents = self.conditions.phase
        character = agents.kinds[agents.kind[self.agent]]["character"]
        if not character and (self._self_weight is not None or settings.context.weighted is False):
            firm = agents.trait("self_weight")[self.topic, self.agent] > OPEN_MINDED
            character = "self-confident" if firm else "open-minded"
        return self._phrasebook(character.replace("-", "_")) if character else ""
