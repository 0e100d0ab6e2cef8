"""What a study will ask of its models, counted without making a call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from swaylab.channel.language import UTTERANCE_TOKENS, message_tokens
from swaylab.channel.prompts import Heard, Messages, Prompts
from swaylab.dynamics.stances import STANCES, TORN
from swaylab.models.base import estimate_tokens
from swaylab.simulation.channels import batches, sample_key, speakers_of
from swaylab.simulation.inputs import Inputs
from swaylab.simulation.world import topics_of
from swaylab.store.records import Agents, Phase
from swaylab.study.schema import Settings, Topic

_UTTERANCE = "word " * 28  # about 40 tokens
_TOKENS_A_WORD = 1.35
_SCORE = (4, 64)  # tokens in a number: usual, and at most


@dataclass(frozen=True)
class Ask:
    """So many calls of one kind."""

    role: str
    model: str
    calls: float
    read: int  # tokens in a usual prompt
    written: int
    limit: int
    longest: int = 0  # tokens in the longest prompt, if that is much more
    fresh: int | None = None  # tokens that no cached prefix covers, if fewer than all


@dataclass
class Demand:
    """Counts runs one after another, and each shared audit or pool once."""

    inputs: Inputs
    entails: Callable[[str], bool]
    _sampled: set[str] = field(default_factory=set)

    def of(self, phase: Phase, control: str, rounds: int | None = None) -> list[Ask]:
        settings = phase.settings
        rounds = settings.rounds - phase.start if rounds is None else rounds
        if settings.channel.kind not in ("language", "pool"):
            return []
        topics = topics_of(settings, control)
        asks = list(self._shared(settings, phase.agents, topics))
        if settings.channel.kind == "language":
            asks += self._beliefs(phase, topics, rounds)
            asks += self._contexts(phase, topics, rounds)
        return [ask for ask in asks if ask.calls]

    def _reading(self, settings: Settings, role: str, topic: Topic, text: str, calls: float) -> Ask:
        channel, prompts = settings.channel, Prompts(settings.prompts)
        model = (channel.judge if role == "judge" else None) or channel.appraiser
        if self.entails(model):
            return Ask(role, model, calls, 3 * estimate_tokens(text + topic.for_) - 24, 0, 0)
        messages = (
            prompts.judge(topic, text) if role == "judge" else prompts.appraiser(topic, text, True)
        )
        return Ask(role, model, calls, _tokens(messages), *_SCORE)

    def _speaking(
        self, settings: Settings, topic: Topic, speaker: tuple[str, str], calls: float
    ) -> Ask:
        messages = Prompts(settings.prompts).generator(topic, TORN + 1, speaker[1])
        usual = estimate_tokens(_UTTERANCE) - 8
        return Ask(
            "generator", speaker[0], calls, _tokens(messages), usual, UTTERANCE_TOKENS, fresh=0
        )

    def _shared(self, settings: Settings, agents: Agents, topics: list[Topic]) -> Iterator[Ask]:
        for topic in topics:
            for batch in batches(settings, agents):
                key = sample_key(settings, topic, batch)
                if key not in self._sampled and not self.inputs.reused(settings, topic, batch):
                    self._sampled.add(key)
                    calls = STANCES * settings.channel.per_stance
                    for speaker in batch:
                        yield self._speaking(settings, topic, speaker, calls / len(batch))
                    yield self._reading(settings, "appraiser", topic, _UTTERANCE, calls)
            for act in settings.interventions.values():
                key = f"{settings.channel.appraiser} {topic} {act.text}"
                if act.text and act.topic in (None, topic.name) and key not in self._sampled:
                    self._sampled.add(key)
                    yield self._reading(settings, "appraiser", topic, act.text, 1)

    def _beliefs(self, phase: Phase, topics: list[Topic], rounds: int) -> Iterator[Ask]:
        settings, agents = phase.settings, phase.agents
        turns = (np.bincount(agents.kind, minlength=len(agents.kinds)) * rounds).tolist()
        acts = [a for a in settings.interventions.values() if a.kind == "broadcast" and not a.text]
        turns.append(sum(a.active(phase.start + r) for a in acts for r in range(rounds)))
        spoken_of = min(settings.belief.topics_per_utterance, len(topics))
        for speaker, count in zip(speakers_of(settings, agents), turns, strict=True):
            if speaker is None:
                continue
            yield self._speaking(settings, topics[0], speaker, count * spoken_of)
            readings = len(topics)
            if len(topics) > 1 and self.entails(settings.channel.appraiser):
                readings += spoken_of  # it is asked first whether a topic is addressed
            yield self._reading(
                settings, "appraiser", topics[0], _UTTERANCE * spoken_of, count * readings
            )
            if settings.channel.self_report:
                messages = Prompts(settings.prompts).self_report(topics[0], TORN, speaker[1])
                yield Ask("self_report", speaker[0], count * spoken_of, _tokens(messages), *_SCORE)

    def _contexts(self, phase: Phase, topics: list[Topic], rounds: int) -> Iterator[Ask]:
        settings, agents = phase.settings, phase.agents
        words, prompts = settings.context.words, Prompts(settings.prompts)
        usual, limit = round(0.9 * words * _TOKENS_A_WORD), message_tokens(words)
        extra = sum(len(a.add) + (a.kind == "broadcast") for a in settings.interventions.values())
        for index, kind in enumerate(agents.kinds):
            degree = phase.network.degree[agents.kind == index] if kind["mind"] == "context" else ()
            if not len(degree):
                continue
            model, count = (
                kind["generator"] or settings.channel.generator,
                len(degree) * len(topics),
            )
            opening = _tokens(prompts.opening(topics[0], 0, kind["persona"], words))
            frame = _tokens(
                prompts.revision(
                    topics[0], kind["persona"], "open-minded", 0.6, "", [Heard("", 1)], words
                )
            )
            read = frame + round((np.mean(degree) + 1) * usual)
            longest = frame + (int(np.max(degree)) + extra + 1) * (limit + 8)
            yield Ask("generator", model, count * (phase.start == 0), opening, usual, limit)
            yield Ask("generator", model, count * rounds, read, usual, limit, longest)
            mixed = any(other["mind"] == "belief" for other in agents.kinds)
            for role in ("judge", "appraiser")[: 1 + mixed]:
                calls = count * (rounds + (phase.start == 0))
                yield self._reading(settings, role, topics[0], "word" * usual, calls)


def _tokens(messages: Messages) -> int:
    return sum(estimate_tokens(turn["content"]) - 4 for turn in messages) + 4
