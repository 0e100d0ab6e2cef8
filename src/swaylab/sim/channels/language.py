"""Every utterance is written by one model and read by another."""

from collections.abc import Sequence

import numpy as np

from swaylab.llm.speech.arguments import NONE
from swaylab.llm.speech.calibration import calibrated
from swaylab.llm.speech.correction import Curve
from swaylab.llm.speech.profile import APPROXIMATE
from swaylab.llm.speech.reader import Reader
from swaylab.llm.speech.replies import Score, Status
from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags
from swaylab.sim.channels.base import Channel
from swaylab.sim.channels.files import ChannelFiles
from swaylab.sim.channels.resources import ChannelResources
from swaylab.sim.channels.speakers import audited
from swaylab.sim.channels.speech import Speech, Turn, Voice
from swaylab.sim.channels.stance import StanceChannel
from swaylab.sim.conditions import Conditions
from swaylab.sim.messages import Intent
from swaylab.sim.minds.named import judged
from swaylab.sim.records import RoundRecord, Run
from swaylab.sim.state import State
from swaylab.spec.model_schema import PLACEHOLDERS, ChannelSpec, Correcting, Judging, Speaking
from swaylab.spec.registry import register
from swaylab.spec.schema import Settings
from swaylab.spec.topics import Dimension


@register("language")
class Language(StanceChannel):
    """Every utterance is written by one model and read by another."""

    worded = live = True
    stored_bytes = 1500

    class Params(Correcting, Judging, Speaking):
        """All the keys that channels share."""

    def __init__(self, run: Run, resources: ChannelResources) -> None:
        spec = run.settings.channel
        tau = None
        appraises = not judged(run.phases[-1].agents).all()  # if anyone needs evidence
        if appraises:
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
        roles = resources.roles(run.settings, run.seed)
        drafting = resources.drafting(run.settings, tau)
        self.voice = Voice(roles, appraises, drafting, Reader(roles, run.arguments))
        self._carried = resources.carried(run, scripts)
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
        """Its prompts too. Only a correction needs an audit."""
        keys = super().reads(spec) | {"context", "models", "conversation.redrafts"}
        keys |= {"belief.topics_per_utterance", *(f"prompts.{name}" for name in PLACEHOLDERS)}
        if not spec.self_report:
            keys -= {"prompts.self_report"}
        if spec.correction == "none":
            keys -= {"channel.per_stance", "channel.profile"}
        return keys - {"channel.profile"} if spec.profile in APPROXIMATE else keys

    def reopen(self, round_: int, said: RoundRecord) -> None:
        self._reopened[round_] = said

    def transmit(
        self, conditions: Conditions, state: State, intents: Sequence[Intent]
    ) -> RoundRecord:
        stance = np.where(_spoken_of(conditions), self.stances(conditions, state), np.int8(-1))
        speaking = conditions.speaking
        scripts = conditions.scripts
        turns = []
        for intent in intents:
            agents = np.flatnonzero(intent.speakers & speaking.any(axis=0)).tolist()
            if intent.draft:
                stance[:, agents] = -1
                turns += [
                    Turn(a, intent, topic)
                    for a in agents
                    for topic in np.flatnonzero(speaking[:, a]).tolist()
                ]
            elif not conditions.final:
                turns += [Turn(agent, intent) for agent in agents if agent not in scripts]
        if not turns and conditions.final:
            return RoundRecord(state.opinion.copy())
        speech = Speech(self.voice, conditions, state, stance)
        before = self._reopened.get(conditions.round)
        spoke = np.zeros(conditions.run.width, bool)
        if before is not None:
            spoke |= before.statuses().any(axis=0)
        turns = [turn for turn in sorted(turns, key=lambda t: t.agent) if not spoke[turn.agent]]
        self.voice.roles.gate.map(speech.take, turns)
        if not conditions.final:
            self.add_scripts(conditions, speech.raw, speech.stance, speech.status)
            for speaker, text in scripts.items():
                for topic in np.flatnonzero(speaking[:, speaker]).tolist():
                    speech.texts[topic][speaker] = text
                    speech.read[topic, speaker] = self._carried.get(
                        (text, topic - conditions.topics[topic].place), NONE
                    )
        said = speech.record()
        return self.read(said if before is None else said.with_speech_of(before, spoke))


def _spoken_of(conditions: Conditions) -> Flags:
    """The topics to which each speaker's utterance speaks, drawn anew each round."""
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
