"""The language channel, on which one model writes each message and another model reads it.

For a numeric agent, the channel turns a belief into text. For every agent, it turns text into
evidence. An LLM agent writes its own text, in `sim/agents/agent.py`.
"""

from collections.abc import Iterator

import numpy as np

from swaylab.llm.gate import Call
from swaylab.llm.speech.correction import APPROXIMATE, Curve, calibrated
from swaylab.llm.speech.drafts import Kept
from swaylab.llm.speech.prompts import Cue
from swaylab.llm.speech.quoting import inert
from swaylab.llm.speech.reader import DEBUNKED, NONE, Reader
from swaylab.llm.speech.replies import Score, Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.belief import stance_of
from swaylab.sim.agents.interview import opinion_questions
from swaylab.sim.channels.base import Channel
from swaylab.sim.channels.cues import cues
from swaylab.sim.channels.resources import ChannelFiles, ChannelResources
from swaylab.sim.channels.stance import StanceChannel, audited, speaker_of
from swaylab.sim.conditions import Conditions
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.log import Delivery, Messages, RoundRecord, message_ids
from swaylab.sim.minds.base import Voice, Written, call_about
from swaylab.sim.records import Run
from swaylab.sim.state import State
from swaylab.sim.turns import planned_messages
from swaylab.spec.model_schema import ChannelSpec, Correcting, Judging, Speaking
from swaylab.spec.registry import register
from swaylab.spec.schema import Settings
from swaylab.spec.templates import OF_AN_AGENT, OF_THE_CHANNEL
from swaylab.spec.topics import Dimension, blocks
from swaylab.spec.topics.forms import Estimation, Options, TwoSides


@register("language")
class Language(StanceChannel):
    """A language model writes every message, and another model reads and scores it."""

    forms = (TwoSides, Options, Estimation)
    stored_bytes = 1500

    class Params(Correcting, Judging, Speaking):
        """The language channel takes all the keys that channels share."""

    def __init__(self, run: Run, resources: ChannelResources) -> None:
        spec = run.settings.channel
        tau = None
        self.appraises = _needs_evidence(run)
        if self.appraises:
            tau = resources.saved.tau(spec, spec.appraiser)
            scripts = resources.scripts(run)
        else:
            texts = (message.text or "" for message in run.phases[-1].messages.values())
            scripts = {(text, t.name): Score(Status.OK) for text in texts for t in run.topics}

        def curve(row: Dimension) -> Curve:
            audit, self.sampled = resources.measure(run, [audited(run)], by_persona=False)
            own = audit.rows(row)
            return resources.fit(audit.stances()[own], calibrated(audit.raw()[own], tau))

        super().__init__(run, tau, scripts, curve)
        self.roles: Roles = resources.roles(run.settings, run.seed)
        self.drafting = resources.drafting(run.settings, tau)
        self.reader = Reader(self.roles, run.arguments, resources.former_reader)
        self.script_arguments = resources.carried(run, scripts)
        self._reopened: dict[int, RoundRecord] = {}

    @classmethod
    def open(cls, run: Run, resources: ChannelResources) -> Channel:
        return cls(run, resources)

    @classmethod
    def check(cls, settings: Settings, control: str, saved: ChannelFiles) -> None:
        super().check(settings, control, saved)
        if settings.channel.correction != "none":
            saved.reusable(settings.channel)

    @classmethod
    def reads(cls, spec: ChannelSpec) -> set[str]:
        """Add the prompts. The keys of an audit are read only if there is a correction."""
        keys = super().reads(spec) | {"context", "models", "conversation.redrafts"}
        prompts = (f"prompts.{name}" for name in (*OF_THE_CHANNEL, *OF_AN_AGENT))
        keys |= {"belief.topics_per_utterance", *prompts}
        if not spec.self_report:
            keys -= {"prompts.self_report"}
        if spec.correction == "none":
            keys -= {"channel.per_stance", "channel.profile"}
        return keys - {"channel.profile"} if spec.profile in APPROXIMATE else keys

    def reopen(self, round_: int, said: RoundRecord) -> None:
        self._reopened[round_] = said

    def voice(self, conditions: Conditions, state: State) -> Voice:
        ended = conditions.settings.until and not conditions.speaking.any()
        afresh = conditions.meetings or conditions.posting or ended
        earlier = None if afresh else self._reopened.get(conditions.round)
        return _RoundVoice(self, conditions, state, earlier)


class _RoundVoice:
    """The `Voice` of one round. Calls run side by side, and each fills in its own message.

    Args:
        channel: The run's channel.
        conditions: The round's conditions.
        state: The run's state.
        earlier: A stored record of this round, whose speakers are not asked to speak again.
    """

    def __init__(
        self, channel: Language, conditions: Conditions, state: State, earlier: RoundRecord | None
    ) -> None:
        self.conditions = conditions
        self.roles = channel.roles
        self.drafting = channel.drafting
        self._channel = channel
        self._state = state
        self._topics = blocks(conditions.topics)
        opinion = state.opinion.copy()
        messages = self._messages = planned_messages(conditions, opinion)
        self.said = RoundRecord(opinion, messages)
        speakers = messages.speakers(np.arange(len(messages)))

        stance = np.where(_spoken_of(conditions), channel.stances(conditions, state), np.int8(-1))
        stance[:, np.flatnonzero(conditions.phase.agents.llm_agents)] = -1
        shape = messages.opinion.shape
        self._stance: Ints = stance[:, speakers]
        self._raw: Floats = np.full(shape, np.nan)
        self._reports: Floats = np.full(shape, np.nan)
        self._status: Ints = np.zeros(shape, np.int8)
        self._texts: list[list[str | None]] = [[None] * shape[1] for _ in range(shape[0])]
        self._arguments_read: Ints = np.full(shape, NONE, np.int16)
        self._drafts: Ints = np.full(shape, -1, np.int8)
        self._parent: Ints = np.full(shape, -1, np.int64)
        self._shortened: list[bool] = []
        # The last message delivered to an agent in its meeting, by topic, agent and meeting.
        self._last_heard: dict[tuple[int, int, int], int] = {}
        messages.stance = self._stance
        messages.raw = self._raw
        messages.status = self._status
        messages.texts = self._texts
        messages.drafts = self._drafts
        messages.self_report = self._reports if self.roles.spec.self_report else None
        messages.parent = self._parent if conditions.meetings else None

        self._cues = cues(conditions, state, stance) if conditions.settings.conversation else None
        if self._cues:
            if conditions.meetings or (state.heard and state.heard.messages.texts is None):
                # A meeting answers itself, and a fork's simulated past has no words to answer.
                self._cues.reply_to[:] = -1
            self._cues.write_into(messages, conditions, state)
            messages.parent = self._parent if conditions.meetings else messages.parent
            messages.argument_read = self._arguments_read if conditions.run.arguments else None

        self._waiting = conditions.speaking.any(axis=0)
        if earlier is not None:
            spoke = earlier.messages.statuses().any(axis=0)
            messages.copy_from(earlier.messages, np.flatnonzero(spoke))
            self._waiting &= ~spoke

    def due(self, turn: Ints, members: Flags) -> Iterator[tuple[int, int]]:
        speakers = self._messages.speakers(turn)
        due = (members & self._waiting)[speakers]
        return zip(turn[due].tolist(), speakers[due].tolist(), strict=True)

    def say_belief(self, message: int) -> None:
        """Write a sentence for each topic spoken of. Together they are read for every topic."""
        conditions = self.conditions
        agent = self._messages.place(message).speaker
        if agent in conditions.scripts:
            self._repeat_script(message, agent)
            return
        roles = self.roles
        if agent >= conditions.run.size and conditions.seats is not None:
            roles = roles.seated(int(conditions.seats[agent]))
        appraises = self._channel.appraises
        speaker = speaker_of(conditions.phase, agent)
        drafting = self.drafting if appraises else self.drafting._replace(when_astray=0)
        several = len(self._topics) > 1
        sentences: dict[int, Kept] = {}
        for rows in self._topics:
            self._note_parent(message, rows)
            for row in (rows.start + np.flatnonzero(self._stance[rows, message] >= 0)).tolist():
                shares = self._state.expressed[rows, agent].tolist()
                topic = conditions.topics[row].against_its_rival(shares)
                stance = int(self._stance[row, message])
                call = self._call(message, row)
                cue = self._cue(message, row)
                kept = drafting.speak(roles, speaker, topic, stance, cue, call, several)
                self._drafts[rows, message] = kept.drafts
                if kept.said.status is Status.OK:
                    sentences[rows.start] = kept
                else:
                    self._store(message, rows, *kept.said)
                if roles.spec.self_report and appraises:
                    # The report is of the belief itself, and not of the corrected stance.
                    held = int(stance_of(self._messages.opinion[row, message]))
                    report = roles.self_report(
                        speaker.generator, topic, held, speaker.persona, call
                    )
                    self._reports[row, message] = report.value
        text = " ".join(kept.said.text for kept in sentences.values())
        for rows in self._topics:
            first = rows.start
            if not text or self._status[first, message]:
                continue
            score = sentences[first].score if list(sentences) == [first] else None
            if not appraises:
                spoken_of = (self._stance[rows, message] >= 0).any()
                score = Score(Status.OK if spoken_of else Status.NOT_ADDRESSED)
            call = self._call(message, first)
            score = score or roles.appraise(conditions.topics[first], text, call, several)
            self._store(message, rows, score.status, text)
            self._raw[rows, message] = score.by_row(rows.stop - first)
            if score.status is Status.OK:
                self._find_argument(message, rows, text, np.nan if score.shares else score.value)

    def _repeat_script(self, message: int, speaker: int) -> None:
        """Fill in a broadcast's fixed text, which was read once before the run began."""
        conditions = self.conditions
        text = conditions.scripts[speaker]
        for row in np.flatnonzero(conditions.speaking[:, speaker]).tolist():
            topic = conditions.topics[row]
            self._texts[row][message] = text
            argument = self._channel.script_arguments.get((text, row - topic.place), NONE)
            self._arguments_read[row, message] = argument
            if score := self._channel.scripts.get((text, topic.name)):
                self._status[row, message] = score.status
                self._raw[row, message] = score.value
                self._stance[row, message] = -1

    def read(self, message: int, rows: slice, written: Written) -> None:
        at = rows.start, message
        status, text = written.said
        self._store(message, rows, status, text)
        self._note_parent(message, rows)
        self._messages.opinion[rows, message] = written.opinion
        self._stance[at] = written.stance
        self._drafts[at] = written.drafts
        self._shortened.append(written.shortened)
        topic = self.conditions.topics[rows.start]
        if written.is_answer:
            self._raw[rows, message] = written.opinion
            self._find_argument(message, rows, text, np.nan)
        elif status is Status.OK and not topic.answered:
            evidence = self._messages.opinion[at]
            if self._channel.appraises:
                call = self._call(message, rows.start)
                evidence = self._raw[at] = self.roles.appraise(topic, text, call).value
            self._find_argument(message, rows, text, evidence)

    def end_turn(self) -> None:
        self._channel.calibrate(self.said)

    def observe(self, delivery: Delivery, turn: Ints) -> None:
        messages = self._messages
        if messages.meeting is None:
            return
        listeners, delivered, _ = delivery.to(np.arange(self.conditions.run.size))
        in_turn = np.isin(delivered, turn)
        for listener, message in zip(
            listeners[in_turn].tolist(), delivered[in_turn].tolist(), strict=True
        ):
            meeting = messages.place(message).meeting
            for rows in self._topics:
                if messages.audible(rows.start, message):
                    self._last_heard[rows.start, listener, meeting] = message

    def end_round(self) -> None:
        said, messages = self.said, self._messages
        said.shortened = sum(self._shortened)
        if messages.speaker is not None:
            spoke = np.unique(messages.speaker)
            said.opinion[:, spoke] = said.latest.opinion[:, spoke]
        elif self.conditions.final and not self._status.any():
            said.messages = Messages(said.opinion)
            said.flat = None

    def _call(self, message: int, row: int) -> Call:
        place = self._messages.place(message)
        return call_about(self.conditions, place.speaker, row, str(place))

    def _store(self, message: int, rows: slice, status: Status, text: str) -> None:
        self._status[rows, message] = status
        for texts in self._texts[rows]:
            texts[message] = text

    def _heard_before(self, message: int, row: int) -> int | None:
        """Return the last message that a message's speaker was delivered in the same meeting."""
        speaker, meeting, _ = self._messages.place(message)
        return self._last_heard.get((row - self.conditions.topics[row].place, speaker, meeting))

    def _note_parent(self, message: int, rows: slice) -> None:
        answered = self._heard_before(message, rows.start)
        if answered is not None:
            self._parent[rows, message] = message_ids(self.conditions.round, np.array(answered))

    def _cue(self, message: int, row: int) -> Cue:
        """Return the text that a numeric agent answers, and the argument that it is to make."""
        if self._cues is None:
            return Cue()
        speaker = self._messages.place(message).speaker
        answered, argument = (int(each[row, speaker]) for each in self._cues)
        heard = self._state.heard
        text = heard.messages.audible(row, answered) if heard and answered >= 0 else None
        if (in_meeting := self._heard_before(message, row)) is not None:
            text = inert(self._texts[row][in_meeting] or "")
        return Cue(text, self.conditions.run.arguments[argument].text if argument >= 0 else None)

    def _find_argument(self, message: int, rows: slice, text: str, evidence: float) -> None:
        """Read which argument a message makes. One that its speaker knows is debunked is hidden."""
        topic = self.conditions.topics[rows.start]
        call = self._call(message, rows.start)
        made = self._channel.reader.read(rows.start, topic, text, evidence, call)
        speaker = self._messages.place(message).speaker
        debunked = made >= 0 and self._state.knowledge.barred[speaker, made]
        self._arguments_read[rows, message] = DEBUNKED if debunked else made


def _needs_evidence(run: Run) -> bool:
    """Return whether messages must be appraised: for numeric listeners, or for a ranked feed."""
    if run.settings.topicless:
        return False
    asked = bool(opinion_questions(run.settings))
    selective = any(
        exposure.selects_by_content() for exposure in exposures_of(run.settings).values()
    )
    return not run.phases[-1].agents.llm_agents.all() or (asked and selective)


def _spoken_of(conditions: Conditions) -> Flags:
    """Return the rows that each speaker's message speaks of, which are drawn in each round."""
    firsts = np.array([row.place == 0 for row in conditions.topics])
    run = conditions.run
    speaking = conditions.speaking[firsts]
    draws = np.empty(speaking.shape)
    key = rng.stream(run.seed, "topics", conditions.round)
    draws[:, : run.size] = rng.uniform(key, len(speaking) * run.size).reshape(len(speaking), -1)
    for speaker, name in enumerate(run.broadcasters, run.size):
        key = rng.stream(run.seed, "topics", conditions.round, name)
        draws[:, speaker] = rng.uniform(key, len(speaking))
    rank = np.where(speaking, draws, 2).argsort(axis=0).argsort(axis=0)
    return (speaking & (rank < conditions.settings.belief.topics_per_utterance))[
        firsts.cumsum() - 1
    ]
