"""Every utterance is written by one model and read by another."""

from collections.abc import Sequence

import numpy as np

from swaylab.channel.base import Channel
from swaylab.channel.saved import Saved
from swaylab.channel.speakers import audited
from swaylab.channel.speech import Speech, Turn, Voice
from swaylab.channel.stanced import Stanced
from swaylab.channel.supplies import Supplies
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Flags
from swaylab.minds.registry import judged
from swaylab.rounds.messages import Intent
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.speech.arguments import NONE
from swaylab.speech.calibration import calibrated
from swaylab.speech.correction import Curve
from swaylab.speech.profile import APPROXIMATE
from swaylab.speech.reader import Reader
from swaylab.speech.replies import Score, Status
from swaylab.store.records import Round, Run
from swaylab.study.model_schema import PLACEHOLDERS, ChannelSpec, Correcting, Judging, Speaking
from swaylab.study.registry import register
from swaylab.study.schema import Settings
from swaylab.study.topics import Row


@register("language")
class Language(Stanced):
    """Every utterance is written by one model and read by another."""

    worded = live = True
    stored_bytes = 1500

    class Params(Correcting, Judging, Speaking):
        """All the keys that channels share."""

    def __init__(self, run: Run, supplies: Supplies) -> None:
        spec, tau = run.settings.channel, None
        appraises = not judged(run.phases[-1].agents).all()  # if anyone needs evidence
        if appraises:
            tau, scripts = supplies.saved.tau(spec, spec.appraiser), supplies.scripts(run)
        else:
            texts = (message.text or "" for message in run.phases[-1].messages.values())
            scripts = {(text, t.name): Score(Status.OK) for text in texts for t in run.topics}

        def curve(row: Row) -> Curve:
            audit, self.sampled = supplies.measure(run, [audited(run)], by_persona=False)
            own = audit.rows(row)
            return supplies.fit(audit.stances()[own], calibrated(audit.raw()[own], tau))

        super().__init__(run, tau, scripts, curve)
        roles, drafting = (
            supplies.roles(run.settings, run.seed),
            supplies.drafting(run.settings, tau),
        )
        self.voice = Voice(roles, appraises, drafting, Reader(roles, run.arguments))
        self._carried = supplies.carried(run, scripts)
        self._reopened: dict[int, Round] = {}

    @classmethod
    def open(cls, run: Run, supplies: Supplies) -> Channel:
        return cls(run, supplies)

    @classmethod
    def check(cls, settings: Settings, control: str, saved: Saved) -> None:
        super().check(settings, control, saved)
        if settings.channel.correction != "none":
            saved.reusable(settings.channel)

    @classmethod
    def reads(cls, spec: ChannelSpec) -> set[str]:
        """Its prompts too. Only a correction needs an audit."""
        keys = super().reads(spec) | {"context", "models", "conversation.redrafts"}
        keys |= {"belief.topics_per_utterance", *(f"prompts.{name}" for name in PLACEHOLDERS)}
        if not spec.self_report:
            keys -= {"prompts.self_report"}
        if spec.correction == "none":
            keys -= {"channel.per_stance", "channel.profile"}
        return keys - {"channel.profile"} if spec.profile in APPROXIMATE else keys

    def reopen(self, round_: int, said: Round) -> None:
        self._reopened[round_] = said

    def transmit(self, stage: Stage, views: Views, intents: Sequence[Intent]) -> Round:
        stance = np.where(_spoken_of(stage), self.stances(stage, views), np.int8(-1))
        speaking, scripts, turns = stage.speaking, stage.scripts, []
        for intent in intents:
            agents = np.flatnonzero(intent.speakers & speaking.any(axis=0)).tolist()
            if intent.draft:
                stance[:, agents] = -1
                turns += [
                    Turn(a, intent, topic)
                    for a in agents
                    for topic in np.flatnonzero(speaking[:, a]).tolist()
                ]
            elif not stage.final:
                turns += [Turn(agent, intent) for agent in agents if agent not in scripts]
        if not turns and stage.final:
            return Round(views.opinion.copy())
        speech = Speech(self.voice, stage, views, stance)
        before = self._reopened.get(stage.round)
        spoke = np.zeros(stage.run.width, bool)
        if before is not None:
            spoke |= before.statuses().any(axis=0)
        turns = [turn for turn in sorted(turns, key=lambda t: t.agent) if not spoke[turn.agent]]
        self.voice.roles.gate.map(speech.take, turns)
        if not stage.final:
            self.add_scripts(stage, speech.raw, speech.stance, speech.status)
            for speaker, text in scripts.items():
                for topic in np.flatnonzero(speaking[:, speaker]).tolist():
                    speech.texts[topic][speaker] = text
                    speech.read[topic, speaker] = self._carried.get(
                        (text, topic - stage.topics[topic].place), NONE
                    )
        said = speech.record()
        return self.read(said if before is None else said.with_speech_of(before, spoke))


def _spoken_of(stage: Stage) -> Flags:
    """The topics to which each speaker's utterance speaks, drawn anew each round."""
    firsts = np.array([row.place == 0 for row in stage.topics])
    run, speaking = stage.run, stage.speaking[firsts]
    draws = np.empty(speaking.shape)
    key = chance.stream(run.seed, "topics", stage.round)
    draws[:, : run.size] = chance.uniform(key, len(speaking) * run.size).reshape(len(speaking), -1)
    for speaker, name in enumerate(run.broadcasters, run.size):
        key = chance.stream(run.seed, "topics", stage.round, name)
        draws[:, speaker] = chance.uniform(key, len(speaking))
    rank = np.where(speaking, draws, 2).argsort(axis=0).argsort(axis=0)
    return (speaking & (rank < stage.settings.belief.topics_per_utterance))[firsts.cumsum() - 1]
