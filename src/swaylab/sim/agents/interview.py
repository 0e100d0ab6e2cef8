"""What models are asked in a round that no other agent hears.

That is an agent's notes, its first and final opinion, and the study's questions.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from swaylab.errors import StudyStopped
from swaylab.llm.base import Role
from swaylab.llm.speech.agent_prompts import Template, composed
from swaylab.llm.speech.answers import form_of
from swaylab.llm.speech.quoting import inert
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Flags, widened
from swaylab.sim.agents.agent import write
from swaylab.sim.agents.author import Author
from swaylab.sim.agents.memory import Listened, Memories
from swaylab.sim.agents.placeholders import about_topic, option_order, whole
from swaylab.sim.log import Note, Response, Statement
from swaylab.sim.minds.base import Mind, Voice, call_about
from swaylab.sim.population.roster import Agents
from swaylab.sim.records import Phase
from swaylab.sim.state import State
from swaylab.spec.checks import require
from swaylab.spec.schema import Settings
from swaylab.spec.templates import Question
from swaylab.spec.topics import blocks

_MOST_UNANSWERED = 30


class _Asking(NamedTuple):
    """One question on one topic."""

    name: str
    topic: int  # the topic's first row
    subject: int  # the agent who is asked, or the message that the question is about


def respondents(question: Question, agents: Agents) -> Flags:
    """Return whom a question concerns: its group, or else everyone. No confederate is surveyed."""
    if question.group is not None:
        return agents.having("group", question.group)
    return ~(agents.confederates & question.private)


def opinion_questions(settings: Settings) -> dict[str, Question]:
    """Return the questions whose answers stand for LLM agents' opinions, by name."""
    return {name: question for name, question in settings.questions.items() if question.opinion}


def check_respondents(phase: Phase) -> None:
    """Refuse a question for a group that neither the study nor its table of agents has."""
    settings = phase.settings
    groups = dict.fromkeys([*settings.groups, *(kind["group"] for kind in phase.agents.kinds)])
    for name, question in settings.questions.items():
        require(question.group, groups, f"questions.{name}.group", "group")


def idle_questions(
    settings: Settings, why_unasked: str | None, has_llm_agents: bool
) -> dict[str, str | None]:
    """Return questions' keys, each with words that complete "KEY has no effect ...", or None.

    Args:
        settings: The run's settings.
        why_unasked: Why the channel asks no questions, or None if the channel does ask them.
        has_llm_agents: Whether the run has agents whose opinion a question can stand for.
    """
    reasons: dict[str, str | None] = {}
    for name, question in settings.questions.items():
        key = f"questions.{name}"
        reasons[key] = why_unasked
        if why_unasked:
            continue
        if isinstance(question.rounds, list) and max(question.rounds) > settings.rounds:
            reasons[f"{key}.rounds"] = f"beyond round {settings.rounds}, the last"
        elif question.opinion and not has_llm_agents:
            reasons[f"{key}.opinion"] = "on numeric agents"
    return reasons


def keys_read_by_questions(settings: Settings) -> tuple[str, ...]:
    """Return the study's keys that matter for questions even where there are no LLM agents."""
    return ("channel.judge", "context.shuffle", "prompts.system") if settings.questions else ()


def prompts_describe_agents(phase: Phase) -> bool:
    """Return whether a prompt may hold agents' attributes: an LLM agent's prompt or a question."""
    return bool(phase.agents.llm_agents.any() or phase.settings.questions)


class Interview:
    """An Interview asks one round's private questions, and writes the answers into its record.

    Args:
        voice: The round's access to the models, and its record.
        state: The run's state.
        minds: The run's minds.
    """

    def __init__(self, voice: Voice, state: State, minds: Sequence[Mind]) -> None:
        conditions = self._conditions = voice.conditions
        self._voice = voice
        self._said = voice.said
        self._map = voice.roles.gate.map
        self._shortened: list[bool] = []
        self._answered: set[str] = set()  # the questions that have had a usable answer
        self._unanswered = Counter[str]()  # each question's unusable replies before that answer
        self._authors = [
            (mind.members, author) for mind in minds if (author := mind.author(conditions))
        ]
        nobody = np.zeros(conditions.present.shape, bool)
        self._llm_agents = np.any([nobody[0], *(members for members, _ in self._authors)], axis=0)
        # A numeric agent's prompt holds only its persona and its present view.
        self._plain = Author(conditions, state, Memories(nobody[0], 0), state.opinion, nobody)

    def _author_of(self, agent: int) -> Author:
        return next((author for members, author in self._authors if members[agent]), self._plain)

    def before_talk(self) -> None:
        """Have the agents who listened in the round before rewrite their notes."""
        said = self._said
        said.unjudged = self._given_by_questions()
        for members, author in self._authors:
            notes = self._map(partial(self._rewrite_notes, author), author.reflecting())
            said.notes = [*said.notes, *filter(None, notes)]
            author.memories.keep_private(said)
            if self._conditions.round == 0:
                viewless = widened(author.viewless, len(members), False)
                said.opinion[viewless & members & ~said.asked()] = np.nan

    def after_talk(self) -> None:
        """Ask for opinions and answers. No agent remembers this round's messages yet."""
        said = self._said
        if self._conditions.round == 0 or self._conditions.final:
            self._measure_unheard()
        answers = self._ask_agents()
        self._take_as_opinions(answers)
        said.answers = answers + self._map(self._ask_coder, self._due_about_messages())
        said.shortened = (said.shortened or 0) + sum(self._shortened) or None

    def _rewrite_notes(self, author: Author, listened: Listened) -> Note | None:
        topic, agent, guests, _ = listened
        roles = self._voice.roles
        model = self._conditions.phase.generator_of(agent)
        prompt, limit = author.reflection(listened, roles.gate)
        self._shortened.append(prompt.shortened)
        purpose = f", notes on {guests[0]}" if guests else ", notes"
        call = call_about(self._conditions, agent, topic, purpose)
        call = call._replace(guest=guests[0] if guests else None)
        status, text = roles.say(model, prompt, limit, call)
        return Note(agent, topic, guests, text) if status is Status.OK else None

    def _measure_unheard(self) -> None:
        """Measure each LLM agent's opinion as it was before the agent heard anything of the round.

        A message in the round's first turn shows that opinion. Any other agent states it in
        private. So a run's first opinions come before all its talk, and its final ones after.
        """
        conditions, said = self._conditions, self._said
        confederates = widened(conditions.phase.agents.confederates, conditions.run.width, False)
        due = conditions.present & self._llm_agents & ~confederates
        if said.unjudged is not None:
            due &= ~said.unjudged
        first = said.messages.latest(conditions.run.width, said.messages.turns()[:1])
        spoke_first = due & (first.statuses() != Status.SILENT)
        np.copyto(said.opinion, first.opinion, where=spoke_first)
        asked = [
            (rows, agent)
            for rows in blocks(conditions.topics)
            for agent in np.flatnonzero((due & ~spoke_first)[rows.start]).tolist()
        ]
        said.statements = self._map(self._state_opinion, asked)

    def _state_opinion(self, asked: tuple[slice, int]) -> Statement:
        rows, agent = asked
        call = call_about(self._conditions, agent, rows.start, ", in private")
        written = write(self._voice, self._author_of(agent).alone, rows.start, None, call)
        self._said.opinion[rows, agent] = written.opinion
        self._shortened.append(written.shortened)
        return Statement(agent, rows.start, *written.said)

    def _given_by_questions(self) -> Flags | None:
        """Return where a question stands for the opinion. No confederate is judged there either."""
        conditions = self._conditions
        agents = conditions.phase.agents
        unjudged = conditions.settings.topicless or conditions.settings.is_survey
        cells = np.full(conditions.present.shape, unjudged)
        for question in conditions.settings.questions.values():
            if question.opinion:
                rows = [question.topic in (None, row.topic) for row in conditions.topics]
                whom = respondents(question, agents) | agents.confederates
                cells |= np.outer(rows, widened(whom, conditions.run.width, False))
        cells &= self._llm_agents
        return cells if cells.any() else None

    def _take_as_opinions(self, answers: Sequence[Response]) -> None:
        """Set the opinions that questions give. They are missing in a round that does not ask."""
        conditions, said = self._conditions, self._said
        if said.unjudged is None:
            return
        said.opinion[said.unjudged] = np.nan
        for each in answers:
            question = conditions.settings.questions[each.question]
            answered = question.opinion and each.answer is not None
            if answered and said.unjudged[each.topic, each.agent]:
                topic = whole(conditions, conditions.topics[each.topic])
                view = question.as_opinion(topic, each.value, list(each.shares))
                said.opinion[each.topic : each.topic + len(view), each.agent] = view

    def _due(self, private: bool) -> Iterator[tuple[str, int, Flags]]:
        """Yield each question of this round, with a topic and the speakers whom it concerns."""
        conditions = self._conditions
        ended = conditions.settings.until and not (conditions.final or conditions.speaking.any())
        for name, question in conditions.settings.questions.items():
            due = question.due(conditions.round, conditions.run.settings.rounds)
            if due and not ended and question.private == private:
                whom = respondents(question, conditions.phase.agents)
                for rows in blocks(conditions.topics):
                    if question.topic in (None, conditions.topics[rows.start].topic):
                        present = conditions.present[rows.start]
                        yield name, rows.start, widened(whom, len(present), False) & present

    def _due_to_agents(self) -> list[_Asking]:
        return [
            _Asking(name, topic, agent)
            for name, topic, whom in self._due(private=True)
            for agent in np.flatnonzero(whom).tolist()
        ]

    def _due_about_messages(self) -> list[_Asking]:
        messages = self._said.messages
        speakers = messages.speakers(np.arange(len(messages)))
        spoken = messages.statuses() == Status.OK
        return [
            _Asking(name, topic, message)
            for name, topic, whom in self._due(private=False)
            for message in np.flatnonzero(whom[speakers] & spoken[topic]).tolist()
        ]

    def _ask_agents(self) -> list[Response]:
        """Ask the round's private questions. A question with `after` waits for earlier answers."""
        questions = self._conditions.settings.questions
        due = self._due_to_agents()
        answers: dict[_Asking, Response] = {}
        for waiting in (None, *(name for name in questions if questions[name].after)):
            now = [a for a in due if (a.name if questions[a.name].after else None) == waiting]
            replies = self._map(partial(self._ask_agent, answers), now)
            answers.update(zip(now, replies, strict=True))
        return [answers[asking] for asking in due]

    def _ask_agent(self, answers: Mapping[_Asking, Response], asking: _Asking) -> Response:
        """Ask an agent. Without meetings, its prompt quotes the message that it has just sent.

        A survey's first answers are given before any talk, so they quote no message.
        """
        name, topic, agent = asking
        conditions, messages, roles = self._conditions, self._said.messages, self._voice.roles
        just_said = None
        own_place = messages.speaker is None and not conditions.in_meetings
        before_talk = conditions.settings.is_survey and conditions.round == 0
        if messages.texts and own_place and self._llm_agents[agent] and not before_talk:
            spoke = messages.statuses()[topic, agent] == Status.OK
            just_said = messages.texts[topic][agent] if spoke else None
        model = conditions.phase.generator_of(agent)
        author = self._author_of(agent)
        question = conditions.settings.questions[name]
        earlier = {each: answers[asking._replace(name=each)].answer for each in question.after}
        prompt = author.question(name, question, topic, agent, just_said, roles.gate, earlier)
        self._shortened.append(prompt.shortened)
        form = form_of(question)
        call = call_about(conditions, agent, topic, f", question {name}")
        answer = roles.question(model, Role.RESPONDENT, prompt, form, call)
        response = Response(name, agent, topic, *answer)
        self._require_answers(response)
        return response

    def _require_answers(self, response: Response) -> None:
        """Stop the study before it pays for a whole survey, if a question gets no usable answer."""
        name = response.question
        if response.answer is not None:
            self._answered.add(name)
        elif name not in self._answered and self._conditions.settings.limits.max_missing < 1:
            self._unanswered[name] += 1
            if self._unanswered[name] >= _MOST_UNANSWERED:
                raise StudyStopped(
                    f"None of the first {_MOST_UNANSWERED} replies to the question “{name}” is an "
                    "answer that it allows. Read the replies with `swaylab export DIR calls`, and "
                    "reword the question, use another model, or set limits.max_missing = 1."
                )

    def _ask_coder(self, asking: _Asking) -> Response:
        """Ask the model that reads messages a question about one message."""
        name, topic, message = asking
        conditions, messages, roles = self._conditions, self._said.messages, self._voice.roles
        question = conditions.settings.questions[name]
        speaker, meeting, turn = place = messages.place(message)

        def value_of(placeholder: str) -> str:
            if placeholder == "text" and messages.texts:
                return inert(messages.texts[topic][message] or "")
            return about_topic(conditions, conditions.topics[topic], placeholder, name, message)

        form = form_of(question)
        order = option_order(conditions, len(form.points), name, topic, message)
        allowed = form.allowed(order, roles.phrasebook)
        prompt = composed(None, Template(f"questions.{name}", question.text), value_of, allowed)
        call = call_about(conditions, speaker, topic, f", question {name}{place}")
        answer = roles.question(roles.coder, Role.CODER, prompt, form, call)
        return Response(name, speaker, topic, *answer, meeting, turn if meeting >= 0 else -1)
