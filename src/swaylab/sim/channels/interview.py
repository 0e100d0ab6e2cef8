"""What is asked of models in a round and never said aloud: notes, and answers to questions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from swaylab.llm.base import Role
from swaylab.llm.gate import Call
from swaylab.llm.speech.agent_prompts import Prompt, Template, composed
from swaylab.llm.speech.answers import Answer, form_of
from swaylab.llm.speech.quoting import inert
from swaylab.llm.speech.replies import Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.arrays import Flags, widened
from swaylab.sim.channels.speakers import speaker_of
from swaylab.sim.conditions import Conditions
from swaylab.sim.minds.author import Author
from swaylab.sim.minds.memory import Listened, Memories
from swaylab.sim.minds.named import judged
from swaylab.sim.minds.placeholders import about_topic, option_order, whole
from swaylab.sim.records import Agents, Note, Response, RoundRecord
from swaylab.sim.state import State
from swaylab.spec.questions import Question
from swaylab.spec.topics import blocks


class _Asking(NamedTuple):
    """A question on one topic, for an agent or about the utterance in a column."""

    name: str
    topic: int
    column: int


def respondents(question: Question, agents: Agents) -> Flags:
    """Its group. Without one it is about everyone, but put to no confederate."""
    if question.group is not None:
        return agents.having("group", question.group)
    return ~(agents.confederates & question.private)


def unjudged(conditions: Conditions) -> Flags | None:
    """Where a question stands for the opinion. A confederate's is then not judged either."""
    agents = conditions.phase.agents
    cells = np.zeros(conditions.present.shape, bool)
    for question in conditions.settings.questions.values():
        if question.opinion:
            rows = [question.topic in (None, row.topic) for row in conditions.topics]
            whom = judged(agents) & (respondents(question, agents) | agents.confederates)
            cells |= np.outer(rows, widened(whom, conditions.run.width, False))
    return cells if cells.any() else None


class Interview:
    """It serves one round. Nothing that it is told goes into any agent's memory but its notes."""

    def __init__(
        self, roles: Roles, conditions: Conditions, state: State, authors: Mapping[int, Author]
    ) -> None:
        """`authors` are by agent, for those whose minds have one."""
        self._roles = roles
        self._conditions = conditions
        self._authors = authors
        self._shortened: list[bool] = []
        nobody = np.zeros(conditions.present.shape, bool)
        # An agent who holds a number has no context but its persona and its view.
        self._plain = Author(conditions, state, Memories(nobody[0], 0), state.opinion, nobody)

    @property
    def shortened(self) -> int:
        """How many prompts had old history dropped."""
        return sum(self._shortened)

    def _call(self, agent: int, topic: int, purpose: str) -> Call:
        conditions = self._conditions
        about = conditions.topics[topic].topic
        return Call(conditions.run.id, conditions.round, agent, f"{about}, {purpose}")

    def notes(self) -> list[Note]:
        """Have those who listened in the round before rewrite their notes."""
        notes = []
        for author in {id(each): each for each in self._authors.values()}.values():
            written = self._roles.gate.map(partial(self._reflect, author), author.reflecting())
            kept = [note for note in written if note]
            author.memories.keep(kept)
            notes += kept
        return notes

    def _reflect(self, author: Author, listened: Listened) -> Note | None:
        topic, agent, guests, _ = listened
        model = speaker_of(self._conditions.phase, agent).generator
        prompt, limit = author.reflection(listened, self._roles.gate.room(model))
        self._shortened.append(prompt.shortened)
        call = self._call(agent, topic, f"notes on {guests[0]}" if guests else "notes")
        status, text = self._roles.say(model, prompt, limit, call)
        return Note(agent, topic, guests, text) if status is Status.OK else None

    def _due(self, private: bool) -> Iterator[tuple[str, int, Flags]]:
        """Each question of this round, with a topic and the speakers whom it concerns."""
        conditions = self._conditions
        for name, question in conditions.settings.questions.items():
            if question.private == private and question.due(
                conditions.round, conditions.run.settings.rounds
            ):
                whom = respondents(question, conditions.phase.agents)
                for rows in blocks(conditions.topics):
                    if question.topic in (None, conditions.topics[rows.start].topic):
                        present = conditions.present[rows.start]
                        yield name, rows.start, widened(whom, len(present), False) & present

    def in_private(self, said: RoundRecord | None) -> list[Response]:
        """Put this round's questions to the agents, who have heard nothing of what was `said`."""
        asked = [
            _Asking(name, topic, agent)
            for name, topic, whom in self._due(private=True)
            for agent in np.flatnonzero(whom).tolist()
        ]
        return self._roles.gate.map(partial(self._ask, said), asked)

    def _ask(self, said: RoundRecord | None, asking: _Asking) -> Response:
        name, topic, agent = asking
        model = speaker_of(self._conditions.phase, agent).generator
        own = None
        if (
            said
            and said.texts
            and agent in self._authors
            and said.statuses()[topic, agent] == Status.OK
        ):
            own = said.texts[topic][agent]
        author = self._authors.get(agent, self._plain)
        prompt = author.question(name, topic, agent, own, self._roles.gate.room(model))
        self._shortened.append(prompt.shortened)
        call = self._call(agent, topic, f"question {name}")
        return Response(
            name, agent, topic, *self._answer(name, model, Role.RESPONDENT, prompt, call)
        )

    def _answer(self, name: str, model: str, role: Role, prompt: Prompt, call: Call) -> Answer:
        form = form_of(self._conditions.settings.questions[name])
        return self._roles.question(model, role, prompt, form, call)

    def of_utterances(self, said: RoundRecord) -> list[Response]:
        """Put this round's questions about each utterance to the coder."""
        record = said.utterances
        speakers = record.speakers(np.arange(record.opinion.shape[1]))
        asked = [
            _Asking(name, topic, column)
            for name, topic, whom in self._due(private=False)
            for column in np.flatnonzero(
                whom[speakers] & (record.statuses()[topic] == Status.OK)
            ).tolist()
        ]
        return self._roles.gate.map(partial(self._code, record), asked)

    def _code(self, record: RoundRecord, asking: _Asking) -> Response:
        name, topic, column = asking
        conditions = self._conditions
        question = conditions.settings.questions[name]
        agent = int(record.speakers(np.array(column)))
        meeting, turn = (
            -1 if each is None else int(each[0, column]) for each in (record.meeting, record.turn)
        )

        def value_of(placeholder: str) -> str:
            if placeholder == "text" and record.texts:
                return inert(record.texts[topic][column] or "")
            return about_topic(conditions, conditions.topics[topic], placeholder, name, column)

        form = form_of(question)
        allowed = form.allowed(option_order(conditions, len(form.points), name, topic, column))
        prompt = composed(None, Template(f"questions.{name}", question.text), value_of, allowed)
        where = f", meeting {meeting}, turn {turn}" if meeting >= 0 else ""
        call = self._call(agent, topic, f"question {name}{where}")
        answer = self._answer(name, self._roles.coder, Role.CODER, prompt, call)
        return Response(name, agent, topic, *answer, meeting, turn if meeting >= 0 else -1)


def take_as_opinions(
    conditions: Conditions, said: RoundRecord, answers: Sequence[Response]
) -> None:
    """Where a question stands for the opinion, that is known only in the rounds that ask it."""
    if said.unjudged is None:
        return
    said.opinion[said.unjudged] = np.nan
    for each in answers:
        question = conditions.settings.questions[each.question]
        if question.opinion and each.answer is not None and said.unjudged[each.topic, each.agent]:
            topic = whole(conditions, conditions.topics[each.topic])
            view = question.as_opinion(topic, each.value, list(each.shares))
            said.opinion[each.topic : each.topic + len(view), each.agent] = view
