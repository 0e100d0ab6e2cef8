"""The base classes of channels that call no model, and compute or draw their evidence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from swaylab.errors import StudyStopped
from swaylab.llm.speech.correction import Approximation, Deck
from swaylab.llm.speech.replies import Status
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats, Ints, widened
from swaylab.sim.channels.base import Channel
from swaylab.sim.channels.cues import with_cues
from swaylab.sim.channels.resources import ChannelResources
from swaylab.sim.channels.stance import StanceChannel, evidence_for_each_option
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import Messages, RoundRecord
from swaylab.sim.records import Run
from swaylab.sim.state import State
from swaylab.spec.registry import guarded


class NumericChannel(Channel):
    """A Channel turns opinions into evidence without words. Subclass it, and write `evidence`.

    The results are labelled as a dry run.

    Args:
        params: The channel's `Params`, as the study gave them under [channel].

    >>> @register("noisy")
    ... class Noisy(Channel):
    ...     class Params(Parameters):
    ...         noise: float = Field(0.1, ge=0)
    ...     def evidence(self, expressed, rng):
    ...         return np.clip(rng.normal(expressed, self.params.noise), 0, 1)
    >>> run(Study("town-hall").set({"channel.kind": "noisy"})).findings()["notes"][0][:37]
    'This was a dry run: the channel noisy'
    """

    def __init__(self, params: Any = None) -> None:
        self.params = params

    @classmethod
    def open(cls, run: Run, resources: ChannelResources) -> Channel:
        return cls(run.settings.channel.params)

    def evidence(self, expressed: Floats, rng: np.random.Generator) -> ArrayLike:
        """Return what listeners get of each opinion (topics, speakers): 0 to 1, or NaN if lost."""
        raise NotImplementedError("a channel needs a method evidence(expressed, rng)")

    def transmit(self, conditions: Conditions, state: State) -> RoundRecord:
        """Return the round's record. In a conversation, arguments reach listeners unchanged."""
        return with_cues(conditions, state, self.opinions(conditions, state))

    def opinions(self, conditions: Conditions, state: State) -> RoundRecord:
        """Return the round's record with opinions and evidence, but no replies or arguments."""
        opinion = state.opinion.copy()
        if conditions.final:
            return RoundRecord.of(Messages(opinion))
        evidence = opinion if state.expressed is state.opinion else state.expressed
        evidence = self._read(conditions, evidence)
        if not conditions.speaking.all():
            evidence = np.where(conditions.speaking, evidence, np.nan)
        return RoundRecord.of(Messages(opinion, evidence))

    def _read(self, conditions: Conditions, expressed: Floats) -> Floats:
        who = f"In round {conditions.round} of run {conditions.run.id}, the channel {self.name!r}"
        random = np.random.default_rng(
            int(rng.stream(conditions.run.seed, "channel", conditions.round))
        )
        with guarded(who):
            evidence = np.array(self.evidence(expressed.copy(), random), float)
        if evidence.shape != expressed.shape or ((evidence < 0) | (evidence > 1)).any():
            raise StudyStopped(f"{who} must return {expressed.shape} numbers from 0 to 1, or NaN.")
        return evidence


class SampledChannel(StanceChannel):
    """A SampledChannel draws each message's evidence from a source for the message's topic."""

    sources: Sequence[Deck | Approximation]  # by topic
    places: Ints  # each kind of agent's place in a deck; the last is the broadcasters'
    pool: str | None = None  # the digest under which the texts are stored, if there are any

    def transmit(self, conditions: Conditions, state: State) -> RoundRecord:
        opinion = state.opinion.copy()
        if conditions.final:
            return RoundRecord.of(Messages(opinion))
        stance = self.stances(conditions, state)
        speakers = self.places[widened(conditions.phase.agents.kind, opinion.shape[1], -1)]
        drawn = [
            source.draw(speakers, np.maximum(stance[topic], 0), conditions.draws("draw", topic))
            for topic, source in enumerate(self.sources)
        ]
        raw = evidence_for_each_option(conditions, stance, np.array([each.raw for each in drawn]))
        status = np.where(np.isnan(raw), np.int8(Status.UNREADABLE), np.int8(Status.OK))
        if conditions.seats is not None or not conditions.speaking.all():
            silent = ~conditions.speaking
            raw[silent] = np.nan
            stance[silent] = -1
            status[silent] = Status.SILENT
            self.add_scripts(conditions, raw, stance, status)
        record = RoundRecord.of(Messages(opinion, raw=raw, stance=stance, status=status))
        self.calibrate(record)
        if self.pool:
            picks = np.array([each.picks for each in drawn])
            record.messages.picks = np.where(stance < 0, -1, picks).astype(np.int32)
            record.messages.pool = self.pool
        return with_cues(conditions, state, record)
