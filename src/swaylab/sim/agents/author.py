"""Building the prompts that LLM agents are sent: for messages, private notes and questions."""

import copy
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from swaylab.llm.gate import Caller
from swaylab.llm.speech import agent_prompts
from swaylab.llm.speech.agent_prompts import Prompt, Situation, Template, Templates
from swaylab.llm.speech.answers import Choice, form_for, form_of
from swaylab.llm.speech.roles import answer_tokens, message_tokens
from swaylab.numerics.arrays import Flags, Floats
from swaylab.numerics.belief import stance_of
from swaylab.sim.actions import Offer
from swaylab.sim.agents.memory import Abridged, Company, Line, Listened, Memories, Memory, in_order
from swaylab.sim.agents.placeholders import (
    Placeholders,
    answer_as_message,
    held_answer,
    name_of,
    option_order,
    whole,
)
from swaylab.sim.conditions import Conditions
from swaylab.sim.state import State
from swaylab.spec.templates import Question, names_in

_NOTE_WORDS = 60  # the length of notes if context.words is 0
_ANSWER_LINE = 8  # the tokens allowed for a closing "Answer: …" line
_ABRIDGED_AT_ONCE = 20  # episodes


class Draft(NamedTuple):
    """A Draft is a prompt for an agent's model, or a fixed text that the agent says unchanged."""

    words: Prompt | str
    limit: int = 0  # the longest reply, in tokens
    stance: int = -1  # the stance that the prompt states, or −1


class Author:
    """An Author builds one round's prompts for the agents of one agent type.

    Args:
        conditions: The round's conditions.
        state: The run's state.
        memories: The agents' memories.
        views: The opinions that prompts may state, as (topics, speakers).
        told: A mask of the `views` that an intervention gave.
    """

    def __init__(
        self, conditions: Conditions, state: State, memories: Memories, views: Floats, told: Flags
    ) -> None:
        self.memories = memories
        self._conditions = conditions
        self._phrasebook = conditions.settings.phrasebook
        self._since = state.since
        self._views = views
        self._told = told
        self._agents = conditions.phase.agents
        briefing = conditions.settings.briefing
        self._has_facts = bool(briefing and briefing.has_facts)
        self._templates: dict[tuple[str, str, Situation], Templates] = {}

    @cached_property
    def alone(self) -> "Author":
        """Return an author that builds the prompts as if nobody met in this round."""
        alone = copy.copy(self)
        alone._conditions = self._conditions._replace(meeting=None, world=None)
        return alone

    @cached_property
    def viewless(self) -> Flags:
        """Return a (topics, agents) mask of the agents who have been given no opinion."""
        return self._conditions.phase.viewless & ~self._told[:, : self._agents.size]

    @cached_property
    def _names(self) -> Callable[[int], str]:
        run = self._conditions.run
        return cache(partial(name_of, run, self._agents, phrasebook=self._phrasebook))

    @cached_property
    def _spans(self) -> Floats:
        """Return how many past rounds or meetings each agent is shown."""
        return np.nan_to_num(self._agents.trait("memory"), nan=1, posinf=math.inf)

    def _templates_of(self, topic: int, agent: int) -> Templates:
        conditions = self._conditions
        kind = self._agents.kinds[self._agents.kind[agent]]
        row = conditions.topics[topic]
        _, system = conditions.settings.prompts_of(kind["group"]).get("system", ("", ""))
        situation = Situation(
            has_view=not self.viewless[topic, agent],
            memory=min(self._spans[topic, agent], 2),
            weighted=conditions.phase.weighted(kind),
            meets=conditions.in_meetings,
            world_prompt=conditions.world.talk_prompt if conditions.world else None,
            has_facts=self._has_facts and "facts" not in names_in(system),
        )
        key = kind["group"], row.topic, situation
        if key not in self._templates:
            self._templates[key] = agent_prompts.templates_for(
                conditions.settings, kind["group"], whole(conditions, row), situation
            )
        return self._templates[key]

    def _placeholders(self, topic: int, agent: int, memory: Memory) -> Placeholders:
        episodes = list(memory.episodes)
        shown = int(min(self._spans[topic, agent], len(episodes)))
        return Placeholders(
            self._conditions,
            topic,
            agent,
            self._views,
            self._names,
            memory,
            episodes=episodes[len(episodes) - shown :],
            others=memory.unanswered,
            partners=_speakers(memory.unanswered, agent),
            own=memory.own or "",
            notes=memory.notes,
            score=self.memories.scores.get((topic, agent), 0),
            words=self._conditions.settings.context.words,
        )

    def message(self, topic: int, agent: int, company: Company | None, gate: Caller) -> Draft:
        """Return the prompt or fixed text for an agent's next message.

        Args:
            topic: The topic's first row.
            agent: The agent's position.
            company: The agent's meeting so far, or None outside meetings.
            gate: Knows how many tokens the agent's model can hold.
        """
        conditions = self._conditions
        memory = self.memories.of(topic, agent, company.guests if company else ())
        values = self._placeholders(topic, agent, memory)
        opens = memory.spoke_in < self._since[topic, agent]
        if opens and not company and memory.unanswered and not self._told[topic, agent]:
            # An opening prompt would not show what this agent has heard while it was silent.
            values.own = memory.stated or ""
            opens = False
        if company:
            values.others = in_order(conditions, agent, company.said)
            values.partners = company.partners
            values.place = company.place
            for line in company.said:
                if line.speaker == agent:
                    values.own = line.text
                    opens = False
        fixed = self._fixed(topic, agent, None if opens else values.own)
        if fixed:
            return Draft(fixed)
        templates = self._templates_of(topic, agent)
        template = templates.revision
        if opens:
            template = templates.told if self._told[topic, agent] else templates.opening
        form = form_for(whole(conditions, conditions.topics[topic]))
        limit = message_tokens(values.words, self._phrasebook)
        stance = -1
        if form:
            limit = limit + _ANSWER_LINE if values.words else answer_tokens(form)
        elif opens and "stance" in names_in(template.text):
            stance = int(stance_of(self._views[topic, agent]))
        grows = 0 < len(values.episodes) < self._spans[topic, agent]
        prompt = self._fitted(templates.system, template, values, gate, limit)
        if grows and values.episodes and not prompt.shortened:
            lasting = agent_prompts.lasting(
                templates.system, template, prompt, values("history"), self._phrasebook
            )
            prompt = prompt._replace(lasting=lasting)
        return Draft(prompt, limit, stance)

    def _fixed(self, topic: int, agent: int, own: str | None) -> str | None:
        """Return what an agent says without calling its model, or None if the model must write.

        `own` is the agent's last message, or None if this message is the agent's opening.
        """
        conditions = self._conditions
        row = conditions.topics[topic]
        committed = conditions.committed[topic, agent]
        if own is not None:
            return own if committed else None
        given = self._agents.kinds[self._agents.kind[agent]].get("openings") or {}
        if row.topic in given and not self._told[topic, agent]:
            return given[row.topic]
        bare = not conditions.settings.context.words
        if not row.answered or self.viewless[topic, agent] or not (bare or committed):
            return None
        return answer_as_message(conditions, held_answer(conditions, topic, agent, self._views))

    def action(self, offer: Offer, label: str, gate: Caller) -> tuple[Prompt, int]:
        """Return the prompt that puts a world's offer to an agent, and the reply's token limit.

        Args:
            offer: What the agent may do.
            label: What tells this offer from the agent's others in the round.
            gate: Knows how many tokens the agent's model can hold.
        """
        conditions, agent, form = self._conditions, offer.agent, offer.form()
        templates = self._templates_of(0, agent)
        values = self._placeholders(0, agent, self.memories.of(0, agent))
        if conditions.meeting is not None:
            said = self.memories.so_far(0, agent, int(conditions.meeting[agent]))
            values.others = in_order(conditions, agent, said)
        values.partners = [offer.target] if offer.target >= 0 else values.partners
        values.place = (label,)
        values.state = offer.state
        order = option_order(conditions, len(form.points), label, agent)
        if isinstance(form, Choice) and "\n" in form.listed(order):
            allowed = self._phrasebook("allowed_labels", options=form.listed(order))
        else:
            allowed = form.allowed(order, self._phrasebook)
        values.actions = f"{offer.question} {allowed}".strip()
        # A study's own prompt may ask for reasons before the action.
        limit = answer_tokens(form) + templates.act.given * message_tokens(
            values.words, self._phrasebook
        )
        return self._fitted(templates.system, templates.act, values, gate, limit), limit

    def reflecting(self) -> Iterator[Listened]:
        """Yield the agents who listened in the round before and who keep private notes."""
        for each in self.memories.latest:
            free = not self._conditions.committed[each.topic, each.agent]
            if free and self._templates_of(each.topic, each.agent).reflect:
                yield each

    def reflection(self, listened: Listened, gate: Caller) -> tuple[Prompt, int]:
        """Return the prompt for an agent's new notes, and the reply's limit in tokens."""
        topic, agent, guests, episode = listened
        templates = self._templates_of(topic, agent)
        assert templates.reflect
        values = self._placeholders(topic, agent, self.memories.of(topic, agent, guests))
        values.others = [line for line in episode.lines if line.speaker != agent]
        values.partners = _speakers(values.others, agent)
        values.words = values.words or _NOTE_WORDS
        values.place = ("notes", *guests)
        limit = message_tokens(values.words, self._phrasebook)
        return self._fitted(templates.system, templates.reflect, values, gate, limit), limit

    def question(
        self,
        name: str,
        question: Question,
        topic: int,
        agent: int,
        said: str | None,
        gate: Caller,
        earlier: Mapping[str, str | None],
    ) -> Prompt:
        """Return the prompt that asks an agent a private question, with its persona and memory.

        Args:
            name: The question's name in the study.
            question: The question.
            topic: The topic's first row.
            agent: The agent's position.
            said: The message that the agent has just sent in this round, if any.
            gate: Knows how many tokens the agent's model can hold.
            earlier: The agent's answer to each question in `question.after`, or None for none.
        """
        form = form_of(question)
        memory = self.memories.of(topic, agent)
        values = self._placeholders(topic, agent, memory)
        values.own = said or values.own
        values.place = (name,)
        system = self._templates_of(topic, agent).system
        unspoken = not said and memory.spoke_in < self._since[topic, agent]
        context = agent_prompts.before_question(
            system,
            question.text,
            tells=bool(unspoken and not self.viewless[topic, agent]),
            said=bool(said),
            has_facts=self._has_facts,
            phrasebook=self._phrasebook,
        )
        for other, answer in earlier.items():
            if answer is not None:
                asked = self._conditions.settings.questions[other]
                shown = form_of(asked).shown(answer, self._phrasebook)
                context += agent_prompts.earlier_answer(asked.text, shown, self._phrasebook)
        order = option_order(self._conditions, len(form.points), name, topic, agent)
        template = Template(
            f"questions.{name}", f"{context}{question.text}", False, self._phrasebook
        )
        allowed = form.allowed(order, self._phrasebook)
        return self._fitted(system, template, values, gate, answer_tokens(form), allowed)

    def _fitted(
        self,
        system: Template | None,
        template: Template,
        values: Placeholders,
        gate: Caller,
        limit: int,
        ending: str = "",
    ) -> Prompt:
        """Return a filled-in prompt, dropping the oldest history until prompt and reply fit."""
        room = gate.room(self._conditions.phase.generator_of(values.agent))
        room = room and room - limit
        remembers = values.episodes and "history" in names_in(template.text, system and system.text)
        if remembers and gate.abridge:
            _abridge(values, gate.abridge)
        episodes = values.episodes

        def without(oldest: int) -> Prompt:
            values.episodes = episodes[oldest:]
            return agent_prompts.composed(system, template, values, ending)

        prompt = without(0)
        if not remembers or agent_prompts.fits(prompt, room):
            return prompt
        fits = partial(agent_prompts.fits, room=room)
        dropped = bisect_left(range(len(episodes)), True, key=lambda oldest: fits(without(oldest)))
        return without(dropped)._replace(shortened=True)


def _speakers(lines: Sequence[Line], but: int) -> list[int]:
    return list(dict.fromkeys(line.speaker for line in lines if line.speaker != but))


def _abridge(values: Placeholders, abridge: Callable[[str], str]) -> None:
    """Replace all but the last few episodes by a short text, which the agent's memory keeps."""
    episodes = values.episodes
    first, done, values.earlier = values.memory.abridged
    if first is not episodes[0]:  # the agent has forgotten how its history began
        done, values.earlier = 0, ""
    while len(episodes) - done > _ABRIDGED_AT_ONCE:
        values.earlier = abridge(values.history(episodes[done : done + _ABRIDGED_AT_ONCE]))
        done += _ABRIDGED_AT_ONCE
    values.memory.abridged = Abridged(episodes[0], done, values.earlier)
    values.episodes = episodes[done:]
