"""The language channel: every utterance is written by one model and read by another."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from swaylab.channel.language import Language, message_tokens
from swaylab.channel.prompts import Heard
from swaylab.channel.replies import Said, Status
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Flags, Floats, Ints
from swaylab.dynamics.stances import stance_of
from swaylab.models.gate import Call
from swaylab.simulation.population import SELF_WEIGHTS
from swaylab.simulation.voices import Reading
from swaylab.simulation.world import World
from swaylab.store.records import Round

BROADCASTER: dict[str, Any] = {"persona": "", "generator": None}


def character_of(kind: dict[str, Any], self_weight: float) -> str:
    by_weight = "self-confident" if self_weight > SELF_WEIGHTS["open-minded"] else "open-minded"
    return kind["character"] or by_weight


def audible(record: Round, topic: int, speaker: int) -> str | None:
    """What a context agent is shown of a speaker's round."""
    if record.texts is None or record.status is None or record.status[topic, speaker] != Status.OK:
        return None
    return record.texts[topic][speaker]


@dataclass(frozen=True)
class Spoken:
    language: Language
    reading: Reading

    def express(self, world: World, round_: int, final: bool) -> Round:
        turn = _Turn(self, world, round_)
        on_air, scripts = world.stage.on_air, world.stage.scripts
        tasks: list[tuple[int, int | None]] = []
        for agent in np.flatnonzero(on_air.any(axis=0)).tolist():
            if world.context[agent]:
                tasks += [(agent, topic) for topic in range(len(on_air))]
            elif not final and agent not in scripts:
                tasks.append((agent, None))
        if not tasks and final:
            return Round(turn.opinion)
        self.language.gate.map(turn.take, tasks)
        if not final:
            self.reading.add_scripts(world, turn.raw, turn.stance, turn.status)
            for speaker, act in scripts.items():
                for topic in np.flatnonzero(on_air[:, speaker]):
                    turn.texts[topic][speaker] = act.text
        return Round(
            turn.opinion,
            self.reading.evidence(turn.raw),
            turn.raw,
            turn.stance,
            turn.status,
            turn.self_report if self.language.spec.self_report else None,
            turn.texts,
        )


class _Turn:
    """One round in the making. Each task fills in its own agent's cells."""

    def __init__(self, voice: Spoken, world: World, round_: int) -> None:
        self.language, self.world, self.round = voice.language, world, round_
        self.stage, self.opinion = world.stage, world.beliefs.opinion.copy()
        shape = self.opinion.shape
        self.raw: Floats = np.full(shape, np.nan)
        self.self_report: Floats = np.full(shape, np.nan)
        self.status: Ints = np.zeros(shape, np.int8)
        self.texts: list[list[str | None]] = [[None] * shape[1] for _ in range(shape[0])]
        spoken_of = self._topics_spoken_of() & ~world.context
        self.stance: Ints = np.where(spoken_of, voice.reading.stances(world, round_), np.int8(-1))

    def _topics_spoken_of(self) -> Flags:
        on_air = self.stage.on_air
        key = chance.stream(self.world.run.seed, "topics", self.round)
        draws = np.where(on_air, chance.uniform(key, on_air.size).reshape(on_air.shape), 2)
        rank = draws.argsort(axis=0).argsort(axis=0)
        return on_air & (rank < self.stage.settings.belief.topics_per_utterance)

    def take(self, task: tuple[int, int | None]) -> None:
        agent, topic = task
        agents = self.stage.phase.agents
        kind = agents.kinds[agents.kind[agent]] if agent < agents.size else BROADCASTER
        model = kind["generator"] or self.language.spec.generator
        if topic is None:
            self._from_belief(agent, kind["persona"], model)
        else:
            self._from_context(agent, topic, kind, model)

    def _call(self, agent: int, topic: int) -> Call:
        return Call(self.world.run.id, self.round, agent, self.stage.topics[topic].name)

    def _from_belief(self, agent: int, persona: str, model: str) -> None:
        """A sentence for each topic spoken of makes one utterance, which is read for all topics."""
        topics, language, sentences = self.stage.topics, self.language, []
        for index in np.flatnonzero(self.stance[:, agent] >= 0).tolist():
            about = (model, topics[index], int(self.stance[index, agent]), persona)
            said = language.speak(*about, self._call(agent, index))
            if said.status is Status.OK:
                sentences.append(said.text)
            else:
                self.status[index, agent], self.texts[index][agent] = said
            if language.spec.self_report:
                report = language.self_report(*about, self._call(agent, index))
                self.self_report[index, agent] = report.value
        text = " ".join(sentences)
        for index, topic in enumerate(topics):
            if text and not self.status[index, agent]:
                score = language.appraise(topic, text, self._call(agent, index), len(topics) > 1)
                self.status[index, agent], self.raw[index, agent] = score.status, score.value
                self.texts[index][agent] = text

    def _from_context(self, agent: int, index: int, kind: dict[str, Any], model: str) -> None:
        topic, call, at = self.stage.topics[index], self._call(agent, index), (index, agent)
        said = self._message(agent, index, kind, model)
        self.status[at], self.texts[index][agent] = said
        self.opinion[at] = np.nan
        if said.status is not Status.OK:
            return
        # An unreadable verdict leaves the opinion missing. The message still stands and is heard.
        self.opinion[at] = self.language.judge(topic, said.text, call).value
        if not self.world.context[: self.world.size].all():
            self.raw[at] = self.language.appraise(topic, said.text, call).value

    def _message(self, agent: int, index: int, kind: dict[str, Any], model: str) -> Said:
        world, stage, prompts = self.world, self.stage, self.language.prompts
        topic, context = stage.topics[index], stage.settings.context
        own = world.messages[index].get(agent)
        if own is None or world.since[index, agent] == self.round:
            stance = self.stance[index, agent] = int(stance_of(world.beliefs.prior[index, agent]))
            messages = prompts.opening(topic, stance, kind["persona"], context.words)
        elif stage.committed[index, agent]:
            return Said(Status.OK, own)
        else:
            assert world.previous is not None
            record, network = world.previous
            heard = [
                (text, weight)
                for speaker, weight in zip(*network.heard_by(agent), strict=True)
                if (text := audible(record, index, speaker))
            ]
            total, self_weight = sum(weight for _, weight in heard), stage.self_weight[agent]
            messages = prompts.revision(
                topic,
                kind["persona"],
                character_of(kind, self_weight),
                self_weight if context.weighted else None,
                own,
                [Heard(text, weight / total) for text, weight in heard],
                context.words,
            )
        return self.language.say(
            model, messages, message_tokens(context.words), self._call(agent, index)
        )
