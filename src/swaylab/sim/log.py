"""The message log of a run: what was said in each round, what was read in it, and who got it.

The log is kept in arrays, so that a million agents need no Python object for each message. Most
arrays have the shape (rows, messages). A row is a two-sided topic, or one option of a topic with
options. A message is named by its place in these arrays, and in tables by `message_ids`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from swaylab.llm.speech.reader import DEBUNKED
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Flags, Floats, Ints, Matrix, widened
from swaylab.numerics.network import Edges, Hearing, Network
from swaylab.sim.conditions import Conditions

_IDS_PER_ROUND = 10**8
# The arrays of `Messages` that have a column for each message, with the value of a silent one.
_MESSAGE_BLANKS: Mapping[str, Any] = {
    **dict.fromkeys(("opinion", "evidence", "raw", "self_report", "payoff"), np.nan),
    **dict.fromkeys(("stance", "picks", "reply_to", "parent", "drafts"), -1),
    **dict.fromkeys(("argument", "argument_read"), -1),
    "status": Status.SILENT,
}
# The arrays of `RoundRecord` that have a column for each speaker, with the value of a silent one.
_SPEAKER_BLANKS: Mapping[str, Any] = {
    **dict.fromkeys(("opinion", "replaced", "expressed"), np.nan),
    "unjudged": False,
    "meeting": -1,
}


def message_ids(round_: int, messages: Ints) -> Ints:
    """Return the ids of a round's messages. An id is unique in its run, and a fork keeps it."""
    return round_ * _IDS_PER_ROUND + messages.astype(np.int64)


@dataclass(eq=False)
class Messages:
    """The messages of one round, and what was read in them.

    Usually every speaker has one message, at the speaker's own place, and `speaker`, `meeting` and
    `turn` are None. When agents take turns in meetings, those three say whose each message is.
    An array that does not apply is None, and a negative whole number stands for "none".

    Attributes:
        opinion: The speaker's opinion. For an LLM agent, it is what was read in this message.
        evidence: The number that listeners get, or NaN. It is None if nobody spoke.
        raw: The evidence before calibration and correction.
        stance: Which of the nine stances the speaker was told to take.
        status: A `Status`. If it is None, a message is OK wherever it has evidence.
        self_report: The speaker's own rating of its view.
        texts: The words, as a list for each row.
        picks: The places of the texts in a pool, when they were drawn from one.
        pool: The digest under which that pool is stored.
        reply_to: In a conversation, the speaker of the round before who is being answered.
        parent: The id of the message that is being answered.
        argument: The number of the argument that the speaker meant to make.
        argument_read: The number of the argument that was read in the message.
        drafts: How many drafts were written.
        payoff: The points that the speaker gained, on its last message of a meeting.
        speaker: Who wrote each message, with the shape (messages,).
        meeting: The meeting of each message, or −1 for a broadcast.
        turn: The turn of each message in its meeting. Agents who speak at once share a turn.
        id: For messages of earlier rounds that a world shows again, the id of each.
    """

    opinion: Floats
    evidence: Floats | None = None
    raw: Floats | None = None
    stance: Ints | None = None
    status: Ints | None = None
    self_report: Floats | None = None
    texts: list[list[str | None]] | None = None
    picks: Ints | None = None
    pool: str | None = None
    reply_to: Ints | None = None
    parent: Ints | None = None
    argument: Ints | None = None
    argument_read: Ints | None = None
    drafts: Ints | None = None
    payoff: Floats | None = None
    speaker: Ints | None = None
    meeting: Ints | None = None
    turn: Ints | None = None
    id: Ints | None = None

    def __len__(self) -> int:
        return self.opinion.shape[-1]

    def speakers(self, messages: Ints) -> Ints:
        """Return who wrote each of the given messages."""
        return messages if self.speaker is None else self.speaker[messages]

    def ids(self, round_: int) -> Ints:
        """Return the id of every message, given the round that this is."""
        return message_ids(round_, np.arange(len(self))) if self.id is None else self.id

    def only(self, speakers: Ints) -> "Messages":
        """Return just the messages of some speakers, where each speaker has a place of its own."""
        return replace(self._taken(speakers), speaker=speakers.astype(np.int32))

    def written_by(self, speakers: Ints) -> Ints:
        """Return the messages of the given speakers."""
        if self.speaker is None:
            return speakers
        return np.flatnonzero(np.isin(self.speaker, speakers))

    def place(self, message: int) -> "Place":
        """Return who wrote one message, and where."""
        if self.speaker is None:
            return Place(message)
        if self.meeting is None or self.turn is None:
            return Place(int(self.speaker[message]))
        return Place(
            int(self.speaker[message]), int(self.meeting[message]), int(self.turn[message])
        )

    def turns(self) -> list[Ints]:
        """Return the messages of each turn, in order. Broadcasts follow the meetings' last turn."""
        if self.meeting is None or self.turn is None:
            return [np.arange(len(self))]
        turn = np.where(self.meeting < 0, self.turn.max() + 1, self.turn)
        order = np.argsort(turn, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(turn[order])) + 1)

    def statuses(self) -> Ints:
        """Return the `Status` of each message on each row."""
        if self.status is not None:
            return self.status
        if self.evidence is None:
            return np.zeros(self.opinion.shape, np.int8)
        return np.where(np.isnan(self.evidence), Status.SILENT, Status.OK).astype(np.int8)

    def parents(self, round_: int) -> Ints | None:
        """Return the id of the message that each message answers, given the round that this is."""
        if self.parent is not None or self.reply_to is None:
            return self.parent
        return np.where(self.reply_to < 0, -1, message_ids(round_ - 1, self.reply_to))

    def audible(self, row: int, message: int) -> str | None:
        """Return the words that a message's listeners are shown, if they are shown any."""
        if self.texts is None or self.status is None or self.status[row, message] != Status.OK:
            return None
        debunked = self.argument_read is not None and self.argument_read[row, message] == DEBUNKED
        return None if debunked else self.texts[row][message]

    def last_by_speaker(self, width: int, turns: Sequence[Ints] = ()) -> Ints:
        """Return each speaker's last message, or −1 for a speaker who has none.

        Args:
            width: The number of speakers.
            turns: The messages of the turns to look in. By default all turns are looked in.
        """
        among = np.concatenate(turns) if turns else np.arange(len(self))
        last = np.full(width, -1)
        np.maximum.at(last, self.speakers(among), among)
        return last

    def latest(self, width: int, turns: Sequence[Ints] = ()) -> "Messages":
        """Return the messages that `last_by_speaker` names, each at its speaker's own place."""
        return self if self.speaker is None else self._taken(self.last_by_speaker(width, turns))

    def _taken(self, messages: Ints) -> "Messages":
        """Return the given messages, with a silent one in the place of each −1."""
        arrays: dict[str, Any] = {
            name: widened(array, len(self) + 1, blank)[:, messages]
            for name, blank in _MESSAGE_BLANKS.items()
            if (array := getattr(self, name)) is not None
        }
        if self.texts is not None:
            padded = (np.array([*row, None], object) for row in self.texts)
            arrays["texts"] = [row[messages].tolist() for row in padded]
        return Messages(**arrays, pool=self.pool)

    def copy_from(self, other: "Messages", messages: Ints) -> None:
        """Overwrite the given messages with those of another log of the same round."""
        for name in _MESSAGE_BLANKS:
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours is not None and theirs is not None:
                ours[:, messages] = theirs[:, messages]
        for our_row, their_row in zip(self.texts or (), other.texts or (), strict=False):
            for message in messages.tolist():
                our_row[message] = their_row[message]

    def resized(self, speakers: int) -> "Messages":
        """Return the messages as they would be among so many speakers, the new ones silent."""
        if self.speaker is not None or speakers == len(self):
            return self
        places = np.arange(speakers)
        return self._taken(np.where(places < len(self), places, -1))


class Place(NamedTuple):
    """The speaker of one message, with the meeting and the turn in which it was said."""

    speaker: int
    meeting: int = -1
    turn: int = 0

    def __str__(self) -> str:
        """Return the meeting and turn as words that label a model call, or nothing outside one."""
        return f", meeting {self.meeting}, turn {self.turn}" if self.meeting >= 0 else ""


class Response(NamedTuple):
    """An answer to one of the study's questions."""

    question: str
    agent: int  # the agent who was asked, or whose message the question is about
    topic: int  # the topic's first row
    status: int
    answer: str | None
    value: float  # NaN for a choice
    shares: Sequence[float]  # the probability of each choice
    meeting: int = -1  # these two say which message the question is about
    turn: int = -1


class Note(NamedTuple):
    """An agent's private notes, as the agent rewrote them after the round before."""

    agent: int
    topic: int  # the topic's first row
    guests: Sequence[int]  # if the agent is a host, the guests whom the notes are about
    text: str


class Statement(NamedTuple):
    """An LLM agent's opinion in its own words, which no other agent hears."""

    agent: int
    topic: int  # the topic's first row
    status: int
    text: str


@dataclass(eq=False)
class RoundRecord:
    """Everything that is stored of one round. Arrays have the shape (rows, speakers).

    The speakers are the agents, and then the broadcasters.

    Attributes:
        opinion: Each speaker's opinion. Where each speaker has one message, this is the very
            array that `messages.opinion` is.
        messages: What was said.
        expressed: What each speaker meant to say, if any speaker's differs from its opinion.
        replaced: The opinions that interventions overwrote as the round began, and otherwise NaN.
        unjudged: Where a private question gives the opinion, so that no judge reads the messages.
        meeting: Each speaker's meeting as one row. It is −1 for a speaker who is in no meeting,
            and for a host, who is in several.
        shown: In imported data, the mean opinion that each agent was shown, if that is known.
        flat: The rows whose scores barely follow opinions, so that their bias cannot be corrected.
        picked: Whom a user's own ranking picked, as (agents, places), with −1 for an empty place.
        decided: The arrays in which users' own exposures gave their decisions.
        answers: The answers to the study's questions.
        notes: The notes that agents rewrote.
        statements: The first or final opinions that LLM agents gave in private.
        shortened: The number of prompts from which old history was dropped so that they fit.
        actions: What agents did in the world, as the columns that `actions.as_columns` gives.
        ties: The ties that the world changed, as rows of listener, speaker and whether tied.
        world: The numbers that the world reported. In the last round they are its measures.
    """

    opinion: Floats
    messages: Messages
    expressed: Floats | None = None
    replaced: Floats | None = None
    unjudged: Flags | None = None
    meeting: Ints | None = None
    shown: Floats | None = None
    flat: list[int] | None = None
    picked: Ints | None = None
    decided: dict[str, Any] = field(default_factory=dict)
    answers: Sequence[Response] = ()
    notes: Sequence[Note] = ()
    statements: Sequence[Statement] = ()
    shortened: int | None = None
    actions: dict[str, Any] = field(default_factory=dict)
    ties: Ints | None = None
    world: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, messages: Messages) -> "RoundRecord":
        """Return the record of a round in which each speaker had one message."""
        return cls(messages.opinion, messages)

    @property
    def latest(self) -> Messages:
        """Each speaker's last message of the round, at the speaker's own place."""
        return self.messages.latest(self.opinion.shape[1])

    @property
    def meant(self) -> Floats:
        """The opinion that each speaker set out to express."""
        return self.opinion if self.expressed is None else self.expressed

    @property
    def reached(self) -> Floats:
        """Each opinion as the round before left it, before any intervention replaced it."""
        if self.replaced is None:
            return self.opinion
        return np.where(np.isnan(self.replaced), self.opinion, self.replaced)

    def asked(self) -> Flags:
        """Return where a speaker was asked for a message or for a private statement."""
        asked = self.latest.statuses() != Status.SILENT
        for each in self.statements:
            asked[each.topic, each.agent] = True
        return asked

    def missing(self, judged: Flags) -> Flags:
        """Return which messages never came, were unreadable or off topic, or got no verdict.

        Args:
            judged: For each speaker, whether its opinion is read from its messages.

        Returns:
            Flags with the shape (rows, messages).
        """
        messages = self.messages
        status = messages.statuses()
        judged = judged[None] if self.unjudged is None else judged & ~self.unjudged
        judged = judged[:, messages.speakers(np.arange(len(messages)))]
        lost = (status >= Status.REFUSED) | (
            (status == Status.OK) & judged & np.isnan(messages.opinion)
        )
        if messages.stance is not None:
            lost |= (status == Status.NOT_ADDRESSED) & (messages.stance >= 0)
        return lost

    def resized(self, speakers: int) -> "RoundRecord":
        """Return the record among so many speakers, since a fork can add a broadcaster."""
        if speakers == self.opinion.shape[1]:
            return self
        arrays: dict[str, Any] = {
            name: widened(array[:, :speakers], speakers, blank)
            for name, blank in _SPEAKER_BLANKS.items()
            if (array := getattr(self, name)) is not None
        }
        messages = self.messages.resized(speakers)
        if messages.speaker is None:
            arrays["opinion"] = messages.opinion
        return replace(self, messages=messages, **arrays)


@dataclass(eq=False)
class Delivery:
    """Which listener gets which message of a round.

    Attributes:
        network: Who hears whom, among the agents and then the broadcasters.
        hearing: An edge from each message to each of its listeners. Each weight is divided by
            the mean weight of the listener's neighbours.
        weights: The weight of each edge of `hearing` in the network's own units, or None for all 1.
        credit: For each edge of `hearing`, the fraction of trust that remains after discrediting.
        unscaled: What `hearing` would be without broadcasts' weights and without discrediting.
        standing: All the ties of the network, if messages went along only some of them.
        shown: Messages of earlier rounds, if a world delivers those in place of this round's.
    """

    network: Network
    hearing: Hearing
    weights: Floats | None = None
    credit: Floats | None = None
    unscaled: Hearing | None = None
    standing: Network | None = None
    shown: Messages | None = None

    @classmethod
    def along(cls, network: Network) -> "Delivery":
        """Return the delivery in which each speaker's one message goes along all its edges."""
        return cls(network, network.hearing, network.weights)

    @property
    def ties(self) -> Network:
        """The ties that stand in this round. It is the same object while they do not change."""
        return self.standing or self.network

    @cached_property
    def trust(self) -> Matrix:
        """The matrix W of each listener's trust in each speaker, with no weight on oneself."""
        return self.network.trust()

    def to(self, listeners: Ints) -> Edges:
        """Return the deliveries to these listeners. The column `speaker` holds message numbers."""
        return self.hearing._replace(weights=self.weights).edges(listeners)

    def by_topic(self, speaking: Flags) -> list["Delivery"]:
        """Return a delivery for each row, without the speakers who speak only on other rows."""

        def only(speakers: Flags) -> Delivery:
            matrix = (self.network.matrix() * speakers).tocsr()
            return Delivery.along(Network.from_matrix(matrix, True))

        return [self if row[speaking.any(axis=0)].all() else only(row) for row in speaking]


class RoundResult(NamedTuple):
    """A round up to the moment at which its listeners update: what was said, and who got it."""

    conditions: Conditions
    said: RoundRecord
    delivery: Delivery

    @property
    def messages(self) -> Messages:
        """The messages that are delivered: the round's own, or earlier ones that a world shows."""
        return self.said.messages if self.delivery.shown is None else self.delivery.shown

    @property
    def evidence(self) -> Floats:
        """The number that listeners get from each message, as (rows, messages)."""
        if self.messages.evidence is None:
            raise ValueError(f"Nobody spoke in round {self.conditions.round}.")
        return self.messages.evidence
