"""What channels share whose evidence is a function of the number that was expressed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from swaylab.channel.base import Channel
from swaylab.channel.cues import rehearsed
from swaylab.channel.supplies import Supplies
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats
from swaylab.errors import StudyStopped
from swaylab.rounds.messages import Intent
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.store.records import Round, Run
from swaylab.study.registry import guarded


class NumericChannel(Channel):
    """How what is meant becomes evidence, with no words. Derive from it, and write `evidence`.

    Its results are labelled as simulated.

    Args:
        params: Its `Params`, as the study gave them under [channel].

    >>> @register("noisy")
    ... class Noisy(Channel):
    ...     class Params(Parameters):
    ...         noise: float = Field(0.1, ge=0)
    ...     def evidence(self, expressed, rng):
    ...         return np.clip(rng.normal(expressed, self.params.noise), 0, 1)
    >>> run(Study("town-hall").set({"channel.kind": "noisy"})).findings()["notes"]
    ['Simulated channel: evidence came from the channel noisy, and no model spoke.']
    """

    def __init__(self, params: Any = None) -> None:
        self.params = params

    @classmethod
    def open(cls, run: Run, supplies: Supplies) -> Channel:
        """It needs only its parameters."""
        return cls(run.settings.channel.params)

    def evidence(self, expressed: Floats, rng: np.random.Generator) -> ArrayLike:
        """What listeners get of each opinion in (topics, speakers): from 0 to 1, or NaN if lost."""
        raise NotImplementedError("a channel needs a method evidence(expressed, rng)")

    def transmit(self, stage: Stage, views: Views, intents: Sequence[Intent]) -> Round:
        """In a conversation, arguments pass as they are."""
        return rehearsed(stage, views, self.opinions(stage, views))

    def opinions(self, stage: Stage, views: Views) -> Round:
        """The round without any conversation."""
        opinion = views.opinion.copy()
        if stage.final:
            return Round(opinion)
        evidence = opinion if views.expressed is views.opinion else views.expressed
        if not self.faithful:
            evidence = self._read(stage, evidence.copy())
        if not stage.speaking.all():
            evidence = np.where(stage.speaking, evidence, np.nan)
        return Round(opinion, evidence)

    def _read(self, stage: Stage, expressed: Floats) -> Floats:
        who = f"In round {stage.round} of run {stage.run.id}, the channel {self.name!r}"
        rng = np.random.default_rng(int(chance.stream(stage.run.seed, "channel", stage.round)))
        with guarded(who):
            evidence = np.array(self.evidence(expressed, rng), float)
        if evidence.shape != expressed.shape or ((evidence < 0) | (evidence > 1)).any():
            raise StudyStopped(f"{who} must return {expressed.shape} numbers from 0 to 1, or NaN.")
        return evidence
