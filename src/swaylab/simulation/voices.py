"""The channels that call no model in a round: exact, profile and pool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from swaylab.channel.calibration import calibrated
from swaylab.channel.correction import Correction
from swaylab.channel.profile import Deck, Levels
from swaylab.channel.replies import Score, Status
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.simulation.world import World
from swaylab.store.records import Round


class Exact:
    """Evidence is the speaker's belief."""

    def express(self, world: World, round_: int, final: bool) -> Round:
        opinion, on_air = world.beliefs.opinion.copy(), world.stage.on_air
        if final:
            return Round(opinion)
        return Round(opinion, opinion if on_air.all() else np.where(on_air, opinion, np.nan))


@dataclass(frozen=True)
class Reading:
    """The way from belief to stance, and from raw evidence to what listeners get."""

    tau: float | None
    corrections: list[Correction]  # by topic
    scripts: dict[tuple[str, str], Score]  # broadcast texts as read, by text and topic

    def stances(self, world: World, round_: int) -> Ints:
        rows = []
        for index, correction in enumerate(self.corrections):
            key = chance.stream(world.run.seed, "stance", round_, world.stage.topics[index].name)
            rows.append(correction.stance(world.beliefs.opinion[index], world.carry[index], key))
        return np.array(rows)

    def evidence(self, raw: Floats) -> Floats:
        if self.tau is None and all(
            correction.kind != "feedback" for correction in self.corrections
        ):
            return raw
        rows = zip(self.corrections, calibrated(raw, self.tau), strict=True)
        return np.array([correction.heard(row) for correction, row in rows])

    def add_scripts(self, world: World, raw: Floats, stance: Ints, status: Ints) -> None:
        """Put in what the broadcasters' own texts were read to say."""
        stage = world.stage
        for speaker, act in stage.scripts.items():
            for index in np.flatnonzero(stage.on_air[:, speaker]):
                if score := self.scripts.get((act.text or "", stage.topics[index].name)):
                    at = (index, speaker)
                    status[at], raw[at], stance[at] = score.status, score.value, -1


@dataclass(frozen=True)
class Drawn:
    """Evidence drawn from a profile, or real utterances drawn from a pool."""

    reading: Reading
    sources: Sequence[Deck | Levels]  # by topic
    speakers: Ints  # each kind of agent's place in a deck; the last is the broadcasters'
    pool: str | None = None  # the digest under which the pool is stored

    def express(self, world: World, round_: int, final: bool) -> Round:
        opinion, stage = world.beliefs.opinion.copy(), world.stage
        if final:
            return Round(opinion)
        stance = self.reading.stances(world, round_)
        speakers = self.speakers[world.widen(stage.phase.agents.kind, -1)]
        drawn = [
            source.draw(speakers, row, chance.stream(world.run.seed, "draw", round_, topic.name))
            for source, row, topic in zip(self.sources, stance, stage.topics, strict=True)
        ]
        raw = np.array([values for values, _ in drawn])
        status = np.where(np.isnan(raw), np.int8(Status.UNREADABLE), np.int8(Status.OK))
        if world.broadcasters:
            raw[~stage.on_air], stance[~stage.on_air], status[~stage.on_air] = (
                np.nan,
                -1,
                Status.SILENT,
            )
            self.reading.add_scripts(world, raw, stance, status)
        record = Round(opinion, self.reading.evidence(raw), raw, stance, status)
        if self.pool:
            record.picks = np.where(stance < 0, -1, np.array([picks for _, picks in drawn])).astype(
                np.int32
            )
            record.pool = self.pool
        return record
