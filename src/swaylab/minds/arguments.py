"""Agents moved by arguments alone. One on side v with strength s weighs v ln(1 + s · uptake), and

logit(x) = logit(x₀) + Σ weights of those held now − Σ weights of those held at the start

With options, each one's own arguments add in this way to the log of its share, which is rescaled.
"""

import math

import numpy as np
from pydantic import Field
from scipy.special import expit, logit, softmax

from swaylab.dynamics.arrays import Flags, Floats, Ints
from swaylab.dynamics.hearing import Edges
from swaylab.errors import InputError
from swaylab.minds.base import Stated
from swaylab.minds.numeric import NumericMind
from swaylab.rounds.messages import Played
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.store.records import Agents
from swaylab.study.parameters import Parameters, Trait
from swaylab.study.registry import register
from swaylab.study.schema import Settings
from swaylab.study.topics import blocks

_ROUNDING = 1e-12  # the same weights, summed in another order


@register("arguments")
class Arguments(NumericMind):
    """Is moved by the arguments that it holds, and by nothing else."""

    argued = shares = True
    edgewise = False
    beyond_theory = "argument agents are moved by what they know, and not by others' opinions"

    class Params(Parameters):
        uptake: Trait = Field(0.4, ge=0, le=100, description="How far an argument moves it.")
        memory: Trait = Field(math.inf, ge=0, description="How many it holds on a topic.")
        bias: Trait = Field(
            0.0, ge=0, le=100, description="How readily it rejects the other side's."
        )

    def __init__(self, name: str, members: Flags, views: Views) -> None:
        super().__init__(name, members, views)
        self._uptake, self._at_start = np.zeros((2, *views.opinion.shape))

    @classmethod
    def check(cls, settings: Settings, agents: Agents, members: Flags) -> None:
        """There must be arguments, and a whole number of places for them."""
        if not agents.arguments:
            raise InputError(
                'Agents with mind = "arguments" need some. List [[arguments]], or set '
                "conversation.write_arguments."
            )
        if (agents.trait("bias")[[row.many for row in settings.held]][:, members] > 0).any():
            raise InputError(
                "bias favours one of two sides, so it cannot apply to three or more options."
            )
        memory = agents.trait("memory")[:, members]
        if ((memory < 1) | (memory > np.floor(memory))).any():
            raise InputError(
                "memory must be a whole number from 1 up. To vary it, use {choices = […]}."
            )

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        return (
            "Argument agents added ln(1 + strength × uptake) to their log-odds for each argument "
            f"held on a side, with uptake {stated.trait(name, 'uptake')}, memory "
            f"{stated.trait(name, 'memory')} and bias {stated.trait(name, 'bias')}."
        )

    def restage(self, stage: Stage) -> None:
        views, was_free = self.views, self.free
        super().restage(stage)
        going_on = was_free & self.free & (views.since < stage.round)
        self._blocks = blocks(stage.topics)
        now = self._held()
        if (dropped := going_on & (np.abs(now - views.opinion) > _ROUNDING)).any():  # by a debunk
            views.overwriting(dropped)
            views.opinion[dropped] = now[dropped]
        # Once freed, or under a new uptake, it goes on from where it stands, and does not jump.
        before, self._uptake = self._uptake, np.nan_to_num(self.trait(stage, "uptake"))
        fresh = self.free & ~(going_on & (before == self._uptake))
        views.set(fresh, views.opinion[fresh], stage.round)
        for topic, row in enumerate(fresh):
            self._at_start[topic, row] = views.knowledge.weigh(topic, self._uptake[topic])[row]

    def _held(self) -> Floats:
        weigh, held = self.views.knowledge.weigh, []
        gains = np.array([weigh(*each) for each in enumerate(self._uptake)]) - self._at_start
        for gain, start in ((gains[rows], self.views.prior[rows]) for rows in self._blocks):
            if len(gain) == 1:
                moved = expit(logit(start) + gain)
            else:
                with np.errstate(divide="ignore", invalid="ignore"):
                    moved = softmax(np.log(start) + gain, axis=0)
            held.append(np.where((np.abs(gain) < _ROUNDING).all(axis=0), start, moved))
        return np.vstack(held)

    def listen(self, played: Played, listeners: Ints | None) -> None:
        np.copyto(self.views.opinion, self._held(), where=self.free)

    def weights(self, topic: int, agent: int) -> Floats:
        knowledge = self.views.knowledge
        return knowledge.signs(topic) * np.log1p(knowledge.strengths * self._uptake[topic, agent])

    def counted(self, played: Played, topic: int, listeners: Ints) -> Edges:
        """The utterances that made an argument, each with the size of that argument's weight."""
        assert played.said.argument_read is not None
        listener, speaker, _ = super().counted(played, topic, listeners)
        read = played.said.argument_read[topic, speaker]
        listener, speaker, read = (column[read >= 0] for column in (listener, speaker, read))
        size = np.log1p(self.views.knowledge.strengths[read] * self._uptake[topic, listener])
        return Edges(listener, speaker, size)
