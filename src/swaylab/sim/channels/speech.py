"""One round of the language channel in the making. Each turn fills in its own agent's cells."""

from functools import partial
from typing import NamedTuple

import numpy as np

from swaylab.llm.gate import Call
from swaylab.llm.speech.arguments import NONE, WITHHELD
from swaylab.llm.speech.drafts import Drafting, Kept
from swaylab.llm.speech.profile import Speaker
from swaylab.llm.speech.prompts import Cue
from swaylab.llm.speech.reader import Reader
from swaylab.llm.speech.replies import Said, Score, Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.stances import stance_of
from swaylab.sim.channels.cues import cues
from swaylab.sim.conditions import Conditions
from swaylab.sim.messages import Intent
from swaylab.sim.records import RoundRecord
from swaylab.sim.state import State
from swaylab.spec.topics import blocks


class Voice(NamedTuple):
    """How a run's words are written and read."""

    roles: Roles
    appraises: bool  # whether anyone needs evidence
    drafting: Drafting
    reader: Reader


class Turn(NamedTuple):
    """One agent's speaking in a round."""

    agent: int
    intent: Intent
    topic: int = -1  # of a drafted message; an utterance from stances may cover several


class Speech:
    """Gathers a round's texts and readings."""

    def __init__(self, voice: Voice, conditions: Conditions, state: State, stance: Ints) -> None:
        self._voice = voice
        self._conditions = conditions
        self._heard = state.heard
        self._blocks = blocks(conditions.topics)
        self._barred = state.knowledge.barred
        self.opinion = state.opinion.copy()
        self.stance = stance
        shape = stance.shape
        self._expressed = state.expressed
        self.raw: Floats = np.full(shape, np.nan)
        self.self_report: Floats = np.full(shape, np.nan)
        self.status: Ints = np.zeros(shape, np.int8)
        self.texts: list[list[str | None]] = [[None] * shape[1] for _ in range(shape[0])]
        self._cues = cues(conditions, state, stance) if conditions.settings.conversation else None
        if self._cues and state.heard and state.heard.said.texts is None:
            self._cues.reply_to[:] = -1  # a fork's simulated past has no words to answer
        self.read: Ints = np.full(shape, NONE, np.int16)
        self._drafts: Ints = np.full(shape, -1, np.int8)

    def record(self) -> RoundRecord:
        """As yet without the evidence that listeners get."""
        reports = self.self_report if self._voice.roles.spec.self_report else None
        said = RoundRecord(
            self.opinion, None, self.raw, self.stance, self.status, reports, self.texts
        )
        said.drafts = self._drafts
        if self._cues:
            said.reply_to = self._cues.reply_to
            if self._conditions.run.arguments:
                said.argument = self._cues.argument
                said.argument_read = self.read
        return said

    def take(self, turn: Turn) -> None:
        """Have one agent speak, and be read. Turns may be taken side by side."""
        agents = self._conditions.phase.agents
        roles = self._voice.roles
        speaker = Speaker(roles.spec.generator, "")
        if turn.agent < agents.size:
            kind = agents.kinds[agents.kind[turn.agent]]
            speaker = Speaker(kind["generator"] or speaker.generator, kind["persona"])
        elif self._conditions.seats is not None:
            roles = roles.seated(int(self._conditions.seats[turn.agent]))
        if turn.intent.draft:
            self._from_draft(turn, speaker.generator)
        else:
            self._from_stances(turn.agent, speaker, roles)

    def _call(self, agent: int, topic: int) -> Call:
        return Call(
            self._conditions.run.id,
            self._conditions.round,
            agent,
            self._conditions.topics[topic].question,
        )

    def _cue(self, topic: int, agent: int) -> Cue:
        if self._cues is None:
            return Cue()
        speaker, argument = (int(each[topic, agent]) for each in self._cues)
        return Cue(
            self._heard.said.audible(topic, speaker) if self._heard and speaker >= 0 else None,
            self._conditions.run.arguments[argument].text if argument >= 0 else None,
        )

    def _from_stances(self, agent: int, speaker: Speaker, roles: Roles) -> None:
        """A sentence for each topic spoken of makes one utterance, which is read for all topics."""
        topics = self._conditions.topics
        _, appraises, drafting, _ = self._voice
        drafting = drafting if appraises else drafting._replace(when_astray=0)
        several = len(self._blocks) > 1
        sentences = dict[int, Kept]()
        for rows in self._blocks:
            for index in (rows.start + np.flatnonzero(self.stance[rows, agent] >= 0)).tolist():
                about = (
                    topics[index].against_its_rival(self._expressed[rows, agent].tolist()),
                    int(self.stance[index, agent]),
                )
                call = self._call(agent, index)
                kept = drafting.speak(
                    roles, speaker, *about, self._cue(index, agent), call, several
                )
                self._drafts[rows, agent] = kept.drafts
                if kept.said.status is Status.OK:
                    sentences[rows.start] = kept
                else:
                    self._note(rows, agent, *kept.said)
                if roles.spec.self_report and appraises:
                    held = int(stance_of(self.opinion[index, agent]))  # whatever is carried
                    report = roles.self_report(
                        speaker.generator, about[0], held, speaker.persona, call
                    )
                    self.self_report[index, agent] = report.value
        text = " ".join(kept.said.text for kept in sentences.values())
        for rows in self._blocks:
            if not text or self.status[first := rows.start, agent]:
                continue
            score = sentences[first].score if list(sentences) == [first] else None
            if not appraises:
                score = Score(Status.OK if self.stance[first, agent] >= 0 else Status.NOT_ADDRESSED)
            score = score or roles.appraise(topics[first], text, self._call(agent, first), several)
            self._note(rows, agent, score.status, text)
            self.raw[rows, agent] = score.by_row(rows.stop - first)
            if score.status is Status.OK:
                self._read(first, agent, text, np.nan if score.shares else score.value)
                self.read[rows, agent] = self.read[first, agent]

    def _note(self, rows: slice, agent: int, status: Status, text: str) -> None:
        self.status[rows, agent] = status
        for texts in self.texts[rows]:
            texts[agent] = text

    def _from_draft(self, turn: Turn, model: str) -> None:
        assert turn.intent.draft
        roles = self._voice.roles
        at = (turn.topic, turn.agent)
        topic = self._conditions.topics[turn.topic]
        call = self._call(turn.agent, turn.topic)
        words, limit, self.stance[at] = turn.intent.draft(self._conditions, roles.prompts, *at)
        if isinstance(words, str):
            said = Said(Status.OK, words)
            verdict = None
        else:
            # Only a message that was told its side can be on the wrong one.
            allowed = self._voice.drafting.when_astray if self.stance[at] >= 0 else 0
            drafting = Drafting(allowed, counting=self._voice.drafting.counting)
            write = partial(roles.say, model, words, limit)
            read = partial(roles.judge, topic)
            said, verdict, self._drafts[at] = drafting.best(write, read, int(self.stance[at]), call)
        self.status[at], self.texts[turn.topic][turn.agent] = said
        self.opinion[at] = np.nan
        if said.status is not Status.OK:
            return
        # An unreadable verdict leaves the opinion missing. The message still stands and is heard.
        self.opinion[at] = (verdict or roles.judge(topic, said.text, call)).value
        if self._voice.appraises:
            self.raw[at] = roles.appraise(topic, said.text, call).value
        self._read(*at, said.text, (self.raw if self._voice.appraises else self.opinion)[at])

    def _read(self, topic: int, agent: int, text: str, evidence: float) -> None:
        about = self._conditions.topics[topic]
        call = self._call(agent, topic)
        made = self._voice.reader.read(topic, about, text, evidence, call)
        self.read[topic, agent] = WITHHELD if made >= 0 and self._barred[agent, made] else made
