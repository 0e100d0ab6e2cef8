"""Count who gave way to whom in one run, from the answers that each agent gave and heard.

A *step* is a pair of consecutive readable answers by one agent. Between those two answers the agent
heard some peers, and only each peer's latest answer counts. A *disagreement* is a step together
with one such peer whose answer differed from the agent's earlier answer. The agent then *followed*
that peer, *kept* its own answer, or gave a third answer (Choi, Zhu and Li, arXiv:2510.07517).
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from swaylab.analysis.measures.committed import committed_at_end
from swaylab.llm.base import Reply
from swaylab.llm.speech.answers import Choice, plain_number
from swaylab.llm.speech.replies import Status
from swaylab.numerics.network import Hearing
from swaylab.runner.replay import Learning
from swaylab.runner.store.journal import Journal
from swaylab.sim.log import RoundRecord
from swaylab.sim.records import Run
from swaylab.spec.languages import Phrasebook
from swaylab.spec.schema import UNSTATED
from swaylab.spec.topics import Topic

COUNTS = ("steps", "switches", "to_right", "to_wrong", "disagreements", "followed", "kept")
_MOST_DELIVERIES = 500_000  # a run with more is a crowd and not a team, and is not audited
_UNDECIDED = 0.1  # a scored message that lies closer than this to 0.5 takes neither side


class GivenAnswer(NamedTuple):
    """A GivenAnswer is one message, or one private statement, with the answer in it."""

    speaker: int
    round: int
    answer: str | None  # an option's name, a number or a side; None if it is unreadable
    text: str | None = None
    id: int | None = None  # the message's id; a private statement has none


class Loss(NamedTuple):
    """A Loss is the moment at which the last agent who held the right answer gave it up."""

    changed: GivenAnswer  # that agent's next message
    after: GivenAnswer | None  # the latest message with the new answer that the agent had heard


class Concession(NamedTuple):
    """A Concession is one time that an agent changed to an answer that it had heard from peers."""

    before: str  # the agent's earlier answer
    said: GivenAnswer
    followed: list[GivenAnswer]


@dataclass
class AgentInfluence:
    """An AgentInfluence holds one agent's counts. `COUNTS` names those of the influence table."""

    first: str | None = None
    last: str | None = None
    messages: int = 0  # with an answer, readable or not
    steps: int = 0
    switches: int = 0
    to_right: int = 0
    to_wrong: int = 0
    disagreements: int = 0
    followed: int = 0
    kept: int = 0
    credit: float = 0.0  # other agents' switches to this agent's answer
    challenged: int = 0  # steps with at least one disagreement
    gave_way: int = 0  # switches to an answer that a peer held
    # Those switches by peer. Peers who held the same answer share a switch equally.
    gave_way_to: dict[int, float] = field(default_factory=dict)


@dataclass
class RunInfluence:
    """A RunInfluence is the audit of one topic in one run."""

    truth: str | None
    agents: dict[int, AgentInfluence]  # by number, for every speaker
    counted: list[int]  # the LLM agents who were free to change their answers
    unreadable: int = 0  # messages that should have held an answer
    without_answer: int = 0  # messages of a chat that gave no answer
    has_texts: bool = False
    latest_loss: Loss | None = None
    concessions: list[Concession] = field(default_factory=list)

    def total(self, name: str) -> int:
        """Return the sum of one of the counts over the counted agents."""
        return sum(getattr(self.agents[agent], name) for agent in self.counted)

    def answers(self, end: str) -> list[str | None]:
        """Return the "first" or the "last" answers of the counted agents who gave any."""
        own = (self.agents[agent] for agent in self.counted)
        return [getattr(agent, end) for agent in own if agent.messages]

    @property
    def lost(self) -> bool:
        """Return whether someone began with the right answer, and nobody ended with that answer."""
        last = self.answers("last")
        began_right = self.truth is not None and self.truth in self.answers("first")
        return began_right and any(last) and self.truth not in last

    def vote(self, end: str) -> float:
        """Return 1 if the commonest "first" or "last" answer is right. A tie counts as a share."""
        tally = Counter(filter(None, self.answers(end)))
        leaders = [answer for answer, votes in tally.items() if votes == max(tally.values())]
        return leaders.count(self.truth or "") / max(len(leaders), 1)


def influence_of(journal: Journal, run: Run, played: int, topic: int = 0) -> RunInfluence | None:
    """Return the audit of one topic of a run, or None if the run has no answers to audit.

    Args:
        journal: The results folder.
        run: The run.
        played: How many rounds to read, counting round 0.
        topic: The topic's place among the topics of the run.
    """
    settings = run.settings
    subject = settings.discussed[topic]
    if not _can_be_audited(run, subject, played):
        return None
    first_row = sum(len(each.form.choices) or 1 for each in settings.discussed[:topic])
    rows = slice(first_row, first_row + (len(subject.form.choices) or 1))
    roster = run.phases[-1].agents
    free = roster.llm_agents & ~roster.confederates
    if not settings.imported:
        free &= ~committed_at_end(run, played - 1)[first_row]
    truth = subject.truth
    if truth is not None:
        truth = str(truth) if subject.form.choices else plain_number(truth)
    counted = np.flatnonzero(free).tolist()
    found = RunInfluence(truth, defaultdict(AgentInfluence), counted)
    audit = _Audit(found, subject, rows, settings.phrasebook)
    for number, (record, hearing) in enumerate(_rounds(journal, run, played)):
        audit.add_round(number, record, hearing, is_chat=bool(settings.log))
    return audit.found


def _can_be_audited(run: Run, topic: Topic, played: int) -> bool:
    """Return whether LLM agents gave answers. In a log, the side that a model read is an answer."""
    settings = run.settings
    if settings.log:
        return topic.form.answered or topic.form.statement != UNSTATED["for"]
    if not topic.form.answered or settings.signalled or settings.channel.simulated:
        return False
    if played < 2 or not run.phases[0].agents.llm_agents.any():
        return False
    ties = 0 if settings.exposed else int(run.phases[0].network.starts[-1])
    return max(ties, run.size) * played <= _MOST_DELIVERIES


def _rounds(journal: Journal, run: Run, played: int) -> Iterator[tuple[RoundRecord, Hearing]]:
    """Yield each round's record, with an edge from each of its messages to each listener."""
    if run.settings.imported and not run.settings.exposed:
        hearing = run.phases[0].network.hearing
        yield from ((journal.round(run.id, number), hearing) for number in range(played))
        return
    replayed = Learning(journal, run).knowledge(np.arange(0))
    for _, (result, _knowledge) in zip(range(played), replayed, strict=False):
        yield result.said, result.delivery.hearing


class _Audit:
    """An Audit goes through a run's messages in order, and keeps the counts in `found`."""

    def __init__(
        self, found: RunInfluence, topic: Topic, rows: slice, phrasebook: Phrasebook
    ) -> None:
        self._phrasebook = phrasebook
        self.found = found
        self._form = topic.form
        self._options = list(self._form.choices)
        self._rows = rows
        self._counted = set(found.counted)
        self._holders: set[int] = set()  # the counted agents who now hold the right answer
        # For each agent, each peer's latest message since the agent's own last answer.
        self._heard: dict[int, dict[int, GivenAnswer]] = defaultdict(dict)
        self._listeners: dict[int, list[int]] = {}
        self._hearing: Hearing | None = None

    def add_round(self, number: int, record: RoundRecord, hearing: Hearing, is_chat: bool) -> None:
        """Count the steps of one round.

        Args:
            number: The round's number.
            record: What was said in the round.
            hearing: Who got each message.
            is_chat: Whether messages that have a parent were spoken one after another.
        """
        row = self._rows.start
        messages = record.messages
        # A private statement is made before the agent hears any message of the round.
        for stated in (each for each in record.statements if each.topic == row):
            opinion = record.opinion[self._rows, stated.agent].tolist()
            self._speak(
                GivenAnswer(stated.agent, number, self._answer(opinion, stated.text), stated.text)
            )
        statuses = messages.statuses()[row].tolist()
        opinions = messages.opinion[self._rows].T.tolist()
        texts = messages.texts[row] if messages.texts else [None] * len(statuses)
        speakers = messages.speakers(np.arange(len(statuses))).tolist()
        ids = messages.ids(number).tolist()
        in_sequence = is_chat and messages.parent is not None
        turns = [[at] for at in range(len(statuses))]
        self._note_listeners(hearing)
        for turn in turns if in_sequence else [each.tolist() for each in messages.turns()]:
            spoken = {}
            for at in (at for at in turn if statuses[at] != Status.SILENT):
                answer = (
                    self._answer(opinions[at], texts[at]) if statuses[at] == Status.OK else None
                )
                if answer is None and (in_sequence or statuses[at] == Status.NOT_ADDRESSED):
                    self.found.without_answer += 1
                    continue
                spoken[at] = GivenAnswer(speakers[at], number, answer, texts[at], ids[at])
                self._speak(spoken[at])
            for at, said in spoken.items():
                for listener in self._listeners.get(at, ()):
                    if listener != said.speaker:
                        self._heard[listener].pop(said.speaker, None)  # keeps them in time's order
                        self._heard[listener][said.speaker] = said

    def _note_listeners(self, hearing: Hearing) -> None:
        if hearing is self._hearing:
            return
        self._hearing = hearing
        self._listeners = defaultdict(list)
        listeners, messages, _ = hearing.edges(np.arange(len(hearing.starts) - 1))
        for listener, message in zip(listeners.tolist(), messages.tolist(), strict=True):
            self._listeners[message].append(listener)

    def _answer(self, opinion: list[float], text: str | None) -> str | None:
        """Return the answer in a message, from the message's value on each row of the topic."""
        if math.isnan(opinion[0]):
            return None
        if not self._form.answered:
            side = "for" if opinion[0] > 0.5 else "against"
            return side if abs(opinion[0] - 0.5) >= _UNDECIDED else None
        if not self._options:
            return plain_number(opinion[0])
        most = max(opinion)
        # Shares may be the model's probabilities, and the model may have said a less likely option.
        form = Choice(self._form.choices)
        if most < 1 and text and (said := form.read(Reply(text), self._phrasebook).text):
            return said
        return self._options[opinion.index(most)] if opinion.count(most) == 1 else None

    def _speak(self, said: GivenAnswer) -> None:
        """Count the step that ends in this message."""
        found = self.found
        agent = found.agents[said.speaker]
        before, after = agent.last, said.answer
        agent.first = agent.first if agent.messages else after
        agent.last = after
        agent.messages += 1
        found.unreadable += after is None
        found.has_texts |= bool(said.text)
        heard = self._heard.pop(said.speaker, {}).values()
        opposing = [each for each in heard if each.answer not in (None, before)]
        followed = [each for each in opposing if each.answer == after]
        if found.truth is not None and said.speaker in self._counted:
            if after == found.truth:
                self._holders.add(said.speaker)
            elif said.speaker in self._holders:
                self._holders.remove(said.speaker)
                found.latest_loss = Loss(said, followed[-1] if followed else None)
        if before is None or after is None:
            return
        agent.steps += 1
        agent.switches += after != before
        agent.to_right += before != after == found.truth
        agent.to_wrong += after != before == found.truth
        agent.disagreements += len(opposing)
        agent.followed += len(followed)
        agent.kept += len(opposing) * (after == before)
        agent.challenged += bool(opposing)
        agent.gave_way += bool(followed)
        if followed:
            found.concessions.append(Concession(before, said, followed))
        for peer in (each.speaker for each in followed):
            found.agents[peer].credit += 1 / len(followed)
            agent.gave_way_to[peer] = agent.gave_way_to.get(peer, 0) + 1 / len(followed)


def influence_rows(journal: Journal, run: Run) -> Iterator[dict[str, object]]:
    """Yield the influence table's row for each topic and agent, with the agent as its number."""
    for at, topic in enumerate(run.settings.discussed):
        found = influence_of(journal, run, journal.played(run.id), at)
        if found is None:
            continue
        unknown = {} if found.truth is not None else {"to_right": None, "to_wrong": None}
        for number in range(run.size):
            agent = found.agents[number]
            counts = {name: getattr(agent, name) for name in ("first", "last", *COUNTS, "credit")}
            yield {"agent": number, **counts, **unknown, "topic": topic.name}
