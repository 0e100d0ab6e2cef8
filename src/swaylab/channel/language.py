"""Every utterance is written by one model and read by another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from swaylab.channel.base import Channel
from swaylab.channel.saved import Saved
from swaylab.channel.speakers import audited
from swaylab.channel.stanced import Stanced
from swaylab.channel.supplies import WORDED_KEYS, Supplies, sampling_keys
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Flags, Floats, Ints
from swaylab.minds.registry import judged
from swaylab.models.gate import Call
from swaylab.rounds.messages import Intent
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.speech.calibration import calibrated
from swaylab.speech.profile import Speaker
from swaylab.speech.replies import Said, Score, Status
from swaylab.speech.roles import Roles
from swaylab.store.records import Round, Run
from swaylab.study.schema import ChannelSpec, Settings


class Language(Stanced):
    worded = live = True
    stored_bytes = 1500

    def __init__(self, run: Run, supplies: Supplies) -> None:
        spec, curves = run.settings.channel, None
        self.roles, tau = supplies.roles(run.settings, run.seed), None
        self.appraises = not judged(run.phases[-1].agents).all()  # if anyone needs evidence
        if self.appraises:
            tau, scripts = supplies.saved.tau(spec, spec.appraiser), supplies.scripts(run)
        else:
            texts = (act.text or "" for act in run.settings.interventions.values())
            scripts = {(text, t.name): Score(Status.OK) for text in texts for t in run.topics}
        if self.appraises and spec.corrected:
            audit = supplies.measure(run, [audited(run)], by_persona=False).profile
            stances, evidence = audit.stances(), calibrated(audit.raw(), tau)
            curves = [supplies.fit(stances[r], evidence[r]) for r in map(audit.rows, run.topics)]
        super().__init__(run, tau, curves, scripts)

    @classmethod
    def open(cls, run: Run, supplies: Supplies) -> Channel:
        return cls(run, supplies)

    @classmethod
    def check(cls, settings: Settings, control: str, saved: Saved) -> None:
        super().check(settings, control, saved)
        if settings.channel.corrected:
            saved.reusable(settings.channel)

    @classmethod
    def reads(cls, spec: ChannelSpec) -> set[str]:
        keys = WORDED_KEYS | {"channel.judge", "channel.self_report", "context"}
        keys |= {"prompts.opening", "prompts.revision", "prompts.judge"}
        keys |= {"belief.topics_per_utterance"}
        if spec.self_report:
            keys |= {"prompts.self_report"}
        return keys | sampling_keys(spec) if spec.corrected else keys

    def transmit(self, stage: Stage, views: Views, intents: Sequence[Intent]) -> Round:
        speech, on_air, scripts = _Speech(self, stage, views), stage.on_air, stage.scripts
        turns = []
        for intent in intents:
            agents = np.flatnonzero(intent.speakers & on_air.any(axis=0)).tolist()
            if intent.draft:
                speech.stance[:, agents] = -1
                turns += [_Turn(a, intent, topic) for a in agents for topic in range(len(on_air))]
            elif not stage.final:
                turns += [_Turn(agent, intent) for agent in agents if agent not in scripts]
        if not turns and stage.final:
            return Round(speech.opinion)
        self.roles.gate.map(speech.take, sorted(turns, key=lambda turn: turn.agent))
        if not stage.final:
            self.add_scripts(stage, speech.raw, speech.stance, speech.status)
            for speaker, text in scripts.items():
                for topic in np.flatnonzero(on_air[:, speaker]):
                    speech.texts[topic][speaker] = text
        return Round(
            speech.opinion,
            self.evidence(speech.raw),
            speech.raw,
            speech.stance,
            speech.status,
            speech.self_report if self.roles.spec.self_report else None,
            speech.texts,
        )


class _Turn(NamedTuple):
    agent: int
    intent: Intent
    topic: int = -1  # of a drafted message; an utterance from stances may cover several


class _Speech:
    """One round in the making. Each turn fills in its own agent's cells."""

    def __init__(self, channel: Language, stage: Stage, views: Views) -> None:
        self._roles, self._appraises, self._stage = channel.roles, channel.appraises, stage
        self.opinion = views.opinion.copy()
        shape = self.opinion.shape
        self.raw: Floats = np.full(shape, np.nan)
        self.self_report: Floats = np.full(shape, np.nan)
        self.status: Ints = np.zeros(shape, np.int8)
        self.texts: list[list[str | None]] = [[None] * shape[1] for _ in range(shape[0])]
        self.stance: Ints = np.where(_spoken_of(stage), channel.stances(stage, views), np.int8(-1))

    def take(self, turn: _Turn) -> None:
        agents, roles = self._stage.phase.agents, self._roles
        speaker = Speaker(roles.spec.generator, "")
        if turn.agent < agents.size:
            kind = agents.kinds[agents.kind[turn.agent]]
            speaker = Speaker(kind["generator"] or speaker.generator, kind["persona"])
        elif self._stage.seats is not None:
            roles = roles.seated(int(self._stage.seats[turn.agent]))
        if turn.intent.draft:
            self._from_draft(turn, speaker.generator)
        else:
            self._from_stances(turn.agent, speaker, roles)

    def _call(self, agent: int, topic: int) -> Call:
        return Call(self._stage.run.id, self._stage.round, agent, self._stage.topics[topic].name)

    def _from_stances(self, agent: int, speaker: Speaker, roles: Roles) -> None:
        """A sentence for each topic spoken of makes one utterance, which is read for all topics."""
        topics, sentences = self._stage.topics, []
        for index in np.flatnonzero(self.stance[:, agent] >= 0).tolist():
            about = (speaker.generator, topics[index], int(self.stance[index, agent]))
            said = roles.speak(*about, speaker.persona, self._call(agent, index))
            if said.status is Status.OK:
                sentences.append(said.text)
            else:
                self.status[index, agent], self.texts[index][agent] = said
            if roles.spec.self_report and self._appraises:
                report = roles.self_report(*about, speaker.persona, self._call(agent, index))
                self.self_report[index, agent] = report.value
        text = " ".join(sentences)
        for index, topic in enumerate(topics):
            if not text or self.status[index, agent]:
                continue
            if self._appraises:
                score = roles.appraise(topic, text, self._call(agent, index), len(topics) > 1)
            else:
                score = Score(Status.OK if self.stance[index, agent] >= 0 else Status.NOT_ADDRESSED)
            self.status[index, agent], self.raw[index, agent] = score.status, score.value
            self.texts[index][agent] = text

    def _from_draft(self, turn: _Turn, model: str) -> None:
        assert turn.intent.draft
        roles, at = self._roles, (turn.topic, turn.agent)
        topic, call = self._stage.topics[turn.topic], self._call(turn.agent, turn.topic)
        words, limit, self.stance[at] = turn.intent.draft(self._stage, roles.prompts, *at)
        if isinstance(words, str):
            said = Said(Status.OK, words)
        else:
            said = roles.say(model, words, limit, call)
        self.status[at], self.texts[turn.topic][turn.agent] = said
        self.opinion[at] = np.nan
        if said.status is not Status.OK:
            return
        # An unreadable verdict leaves the opinion missing. The message still stands and is heard.
        self.opinion[at] = roles.judge(topic, said.text, call).value
        if self._appraises:
            self.raw[at] = roles.appraise(topic, said.text, call).value


def _spoken_of(stage: Stage) -> Flags:
    """The topics to which each speaker's utterance speaks, drawn anew each round."""
    run, on_air = stage.run, stage.on_air
    names = list(run.broadcasters)
    shared = np.append(np.ones(run.size, bool), [name in run.counted for name in names]).astype(
        bool
    )
    draws = np.empty(on_air.shape)
    key = chance.stream(run.seed, "topics", stage.round)
    draws[:, shared] = chance.uniform(key, len(on_air) * shared.sum()).reshape(len(on_air), -1)
    for speaker in np.flatnonzero(~shared):
        key = chance.stream(run.seed, "topics", stage.round, names[speaker - run.size])
        draws[:, speaker] = chance.uniform(key, len(on_air))
    rank = np.where(on_air, draws, 2).argsort(axis=0).argsort(axis=0)
    return on_air & (rank < stage.settings.belief.topics_per_utterance)
