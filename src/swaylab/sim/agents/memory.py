"""Each LLM agent's memory of past messages, built from its own messages and its deliveries.

Memory is never stored. When a run is resumed or forked, it is rebuilt from the message log.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from swaylab.llm.speech.quoting import inert
from swaylab.llm.speech.replies import Status
from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags, Ints
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import Messages, Place, RoundRecord, RoundResult
from swaylab.spec.topics import blocks

_AFTER_THE_MEETING = 2**30  # the turn that a broadcast has among a meeting's messages
Guests = tuple[int, ...]  # the guests of a host's meeting; empty for an agent who is no host


class Line(NamedTuple):
    """A Line is one message, ready to be quoted in a prompt."""

    turn: int
    speaker: int
    text: str
    message: int  # its place in its round's log
    weight: float = 1.0  # the listener's trust in the speaker


@dataclass(slots=True, eq=False)
class Episode:
    """An Episode is what an agent said and heard in a round or meeting, in the order shown."""

    round: int
    lines: Sequence[Line]
    payoff: float = math.nan
    # Its text in prompts, with the first round of the phase under whose settings it was worded.
    worded: tuple[int, str] = (-1, "")


class Abridged(NamedTuple):
    """Abridged is what stands for an agent's earliest episodes while calls are only counted."""

    first: Episode | None = None
    episodes: int = 0
    text: str = ""


@dataclass
class Memory:
    """A Memory is one agent's record of one topic. A host has a separate Memory for each guest."""

    episodes: deque[Episode] = field(default_factory=deque)
    unanswered: list[Line] = field(default_factory=list)  # heard since the agent last spoke
    own: str | None = None  # the agent's last message
    spoke_in: int = -1  # the round of that message
    notes: str = ""
    stated: str | None = None  # the agent's first opinion, if it gave that in private
    abridged: Abridged = field(default_factory=Abridged)


class Company(NamedTuple):
    """A Company is a meeting, as a member finds the meeting when the member's turn comes."""

    place: tuple[int, int]  # the numbers of the meeting and of the turn
    partners: Sequence[int]
    guests: Guests  # empty unless the member is the host
    said: Sequence[Line]  # the meeting's messages so far


class Listened(NamedTuple):
    """Listened names an episode of the round before in which an agent heard something."""

    topic: int
    agent: int
    guests: Guests
    episode: Episode


def in_order(conditions: Conditions, listener: int, lines: Iterable[Line]) -> list[Line]:
    """Return lines turn by turn. Within a turn the listener's own is first, and others shuffled.

    Args:
        conditions: The round's conditions, which give the seed and say whether to shuffle.
        listener: The agent who will be shown the lines.
        lines: The lines of one round or meeting.
    """
    ordered: list[Line] = []
    for turn, same in groupby(sorted(lines, key=lambda line: line[:2]), attrgetter("turn")):
        others: list[Line] = []
        for line in same:
            (ordered if line.speaker == listener else others).append(line)
        if conditions.settings.context.shuffle and len(others) > 1:
            key = rng.stream(conditions.run.seed, "messages", conditions.round, listener, turn)
            others = [others[at] for at in rng.permutation(key, len(others)).tolist()]
        ordered += others
    return ordered


class Memories:
    """Memories holds the memory of each LLM agent of a run, by the topic's first row."""

    def __init__(self, members: Flags, most: float) -> None:
        self._members = members
        self._most = None if math.isinf(most) else int(most)
        self._held: dict[tuple[int, int], dict[int | None, Memory]] = defaultdict(dict)
        # The lines of the present round, by topic, agent and meeting.
        self._open: dict[tuple[int, int, int], list[Line]] = defaultdict(list)
        self.scores: dict[tuple[int, int], float] = defaultdict(float)  # by topic and agent
        self.latest: list[Listened] = []
        self._ended = 0  # the last round that has been turned into episodes

    def _for_guests(self, topic: int, agent: int, guests: Guests) -> list[Memory]:
        held = self._held[topic, agent]
        for guest in guests or (None,):
            if guest not in held:
                held[guest] = Memory(deque(maxlen=self._most))
        return [held[guest] for guest in guests or (None,)]

    def of(self, topic: int, agent: int, guests: Guests = ()) -> Memory:
        """Return what an agent remembers of the rounds before this one.

        Args:
            topic: The topic's first row.
            agent: The agent.
            guests: The guests that a host is meeting. Without any, a host recalls all its guests.
        """
        held = self._held.get((topic, agent), {})
        parts = [held[guest] for guest in guests or held if guest in held]
        if len(parts) <= 1:
            return parts[0] if parts else Memory()
        episodes = dict.fromkeys(episode for part in parts for episode in part.episodes)
        last = max(parts, key=attrgetter("spoke_in"))
        notes = " ".join(dict.fromkeys(part.notes for part in parts if part.notes))
        ordered = deque(sorted(episodes, key=attrgetter("round")))
        return Memory(ordered, last.unanswered, last.own, last.spoke_in, notes)

    def companies(self, conditions: Conditions) -> Callable[[int, Place], Company | None]:
        """Return a function that finds a message's meeting, from its topic row and its place."""
        meetings = conditions.meetings

        def company_of(topic: int, place: Place) -> Company | None:
            speaker, meeting, turn = place
            if meeting < 0:
                return None
            host, guests = meetings[meeting]
            partners = [each for each in (host, *guests) if each is not None and each != speaker]
            hosted = guests if host == speaker else ()
            return Company((meeting, turn), partners, hosted, self.so_far(topic, speaker, meeting))

        return company_of

    def so_far(self, topic: int, agent: int, meeting: int) -> Sequence[Line]:
        """Return what an agent has said and been delivered in a meeting that is still going on.

        Args:
            topic: The topic's first row.
            agent: The agent.
            meeting: The number of the meeting in the present round.
        """
        return self._open.get((topic, agent, meeting), ())

    def keep_private(self, said: RoundRecord) -> None:
        """Take agents' rewritten notes and private statements from a round's record."""
        for agent, topic, guests, text in said.notes:
            for memory in self._for_guests(topic, agent, tuple(guests)):
                memory.notes = text
        for agent, topic, status, text in said.statements:
            if status == Status.OK:
                self._for_guests(topic, agent, ())[0].stated = text

    def skip_to(self, round_: int) -> None:
        """Fill the rounds that a count of calls has left out with copies of the last round."""
        skipped = range(self._ended + 1, round_)[-(self._most or 0) :]
        for held in self._held.values() if skipped else ():
            for episodes in (memory.episodes for memory in held.values()):
                if episodes and (last := episodes[-1]).round == self._ended:
                    episodes.extend(Episode(each, last.lines, last.payoff) for each in skipped)
        self._ended = max(self._ended, round_ - 1)

    def observe(self, played: RoundResult, turn: Ints) -> None:
        """Add the messages of one turn for their speakers, and for those they were delivered to."""
        conditions, _, delivery = played
        messages = played.messages
        delivered = delivery.to(np.flatnonzero(self._members))
        in_turn = np.isin(delivered.speaker, turn)
        deliveries = list(zip(*(column[in_turn].tolist() for column in delivered), strict=True))
        places = {message: messages.place(message) for message in turn.tolist()}
        attended = _attended(conditions)
        for topic in (rows.start for rows in blocks(conditions.topics)):
            lines = _lines(messages, topic, turn)
            for message, line in lines.items():
                if self._members[line.speaker] and delivery.shown is None:
                    self._open[topic, line.speaker, places[message].meeting].append(line)
            audible = {message for message in lines if messages.audible(topic, message)}
            for listener, message, weight in deliveries:
                if message in audible:
                    line = Line(*lines[message][:4], weight)
                    own_meetings = attended.get(listener, (-1,))
                    meeting = places[message].meeting
                    # A host hears a broadcast in each of its meetings.
                    for each in [meeting] if meeting in own_meetings else own_meetings:
                        self._open[topic, listener, each].append(line)

    def end_round(self, played: RoundResult) -> None:
        """Turn the lines of the round into episodes, which later prompts can show."""
        conditions, messages = played.conditions, played.said.messages
        assert messages.texts is not None
        attended = _attended(conditions)
        self.latest = []
        self._ended = conditions.round
        for (topic, agent, meeting), lines in sorted(self._open.items()):
            own = [line.message for line in lines if line.speaker == agent]
            payoff = math.nan
            if own and messages.payoff is not None:
                payoff = float(messages.payoff[topic, own[-1]])
            episode = Episode(conditions.round, in_order(conditions, agent, lines), payoff)
            self.scores[topic, agent] += 0 if math.isnan(payoff) else payoff
            guests = attended[agent][meeting] if meeting >= 0 else ()
            for memory in self._for_guests(topic, agent, guests):
                memory.episodes.append(episode)
                if own:
                    memory.own = messages.texts[topic][own[-1]]
                    memory.spoke_in = conditions.round
                    memory.unanswered = []
                memory.unanswered += [line for line in episode.lines if line.speaker != agent]
            if len(own) < len(lines):
                self.latest.append(Listened(topic, agent, guests, episode))
        self._open.clear()


def _lines(messages: Messages, topic: int, turn: Ints) -> dict[int, Line]:
    """Return a line for each message of a turn that was really spoken on a topic."""
    assert messages.texts is not None
    lines = {}
    for message in turn[messages.statuses()[topic, turn] == Status.OK].tolist():
        speaker, meeting, number = messages.place(message)
        if messages.meeting is not None and meeting < 0:
            number = _AFTER_THE_MEETING
        lines[message] = Line(number, speaker, inert(messages.texts[topic][message] or ""), message)
    return lines


def _attended(conditions: Conditions) -> dict[int, dict[int, Guests]]:
    """Return each agent's meetings by their numbers, with the guests of those that it hosts."""
    attended: dict[int, dict[int, Guests]] = defaultdict(dict)
    for number, (host, guests) in conditions.meetings.items():
        for guest in guests:
            attended[guest][number] = ()
        if host is not None:
            attended[host][number] = guests
    return attended
