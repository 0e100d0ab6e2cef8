"""Numeric agents whom only arguments move.

An argument on side v (1 or −1) with strength s has the weight v ln(1 + s · uptake), and

    logit(x) = logit(x₀) + Σ weights of arguments held now − Σ weights of those held at the start

With options, an option's arguments add in this way to the log of its share. The shares are then
rescaled to sum to 1.
"""

import math

import numpy as np
import scipy
from pydantic import Field

from swaylab.errors import InputError
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.network import Edges
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundResult
from swaylab.sim.minds.base import Explanations, Stated, T
from swaylab.sim.minds.numeric import NumericMind
from swaylab.sim.population.roster import Agents
from swaylab.sim.state import State
from swaylab.spec.registry import Parameters, Trait, register
from swaylab.spec.schema import Settings
from swaylab.spec.topics import blocks
from swaylab.spec.topics.forms import Options, TwoSides

_ROUNDING = 1e-12  # the error from summing the same weights in another order


@register("arguments")
class Arguments(NumericMind):
    """A numeric agent that is moved by the arguments it holds, and by nothing else."""

    forms = (TwoSides, Options)
    beyond_theory = "argument agents are moved by what they know, and not by others' opinions"

    class Params(Parameters):
        uptake: Trait = Field(0.4, ge=0, le=100, description="How far one argument moves an agent.")
        memory: Trait = Field(
            math.inf, ge=0, description="How many arguments an agent holds per topic."
        )
        bias: Trait = Field(
            0.0,
            ge=0,
            le=100,
            description="How readily an agent rejects the other side's arguments.",
        )

    def __init__(self, name: str, members: Flags, state: State) -> None:
        super().__init__(name, members, state)
        self._uptake, self._at_start = np.zeros((2, *state.opinion.shape))

    @classmethod
    def check(cls, settings: Settings, agents: Agents, members: Flags) -> None:
        """Refuse a study without arguments, a bias among many options, or an invalid memory."""
        if not agents.arguments:
            raise InputError(
                'Agents with mind = "arguments" need some arguments. List [[arguments]], or set '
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

    def reconfigure(self, conditions: Conditions) -> None:
        state = self.state
        was_free = self.free
        super().reconfigure(conditions)
        going_on = was_free & self.free & (state.since < conditions.round)
        self._blocks = blocks(conditions.topics)
        now = self._held()
        dropped = going_on & (np.abs(now - state.opinion) > _ROUNDING)
        if dropped.any():  # by a debunk
            state.keep_replaced(dropped)
            state.opinion[dropped] = now[dropped]
        # A released agent, or an agent with a new uptake, goes on from its present opinion.
        before = self._uptake
        self._uptake = np.nan_to_num(self.trait(conditions, "uptake"))
        fresh = self.free & ~(going_on & (before == self._uptake))
        state.set(fresh, state.opinion[fresh], conditions.round)
        for topic, row in enumerate(fresh):
            self._at_start[topic, row] = state.knowledge.weigh(topic, self._uptake[topic])[row]

    def _held(self) -> Floats:
        weigh = self.state.knowledge.weigh
        held = []
        gains = np.array([weigh(*each) for each in enumerate(self._uptake)]) - self._at_start
        for gain, start in ((gains[rows], self.state.prior[rows]) for rows in self._blocks):
            if len(gain) == 1:
                moved = scipy.special.expit(scipy.special.logit(start) + gain)
            else:
                with np.errstate(divide="ignore", invalid="ignore"):
                    moved = scipy.special.softmax(np.log(start) + gain, axis=0)
            held.append(np.where((np.abs(gain) < _ROUNDING).all(axis=0), start, moved))
        return np.vstack(held)

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        np.copyto(self.state.opinion, self._held(), where=self.free)

    def weights(self, topic: int, agent: int) -> Floats:
        knowledge = self.state.knowledge
        return knowledge.signs(topic) * np.log1p(knowledge.strengths * self._uptake[topic, agent])

    def explain(self, ways: Explanations[T]) -> T:
        return ways.by_arguments(self.weights)

    def counted(self, played: RoundResult, topic: int, listeners: Ints) -> Edges:
        """Return the messages that made an argument, weighted by that argument's size."""
        assert played.messages.argument_read is not None
        listener, speaker, _ = super().counted(played, topic, listeners)
        read = played.messages.argument_read[topic, speaker]
        listener, speaker, read = (column[read >= 0] for column in (listener, speaker, read))
        size = np.log1p(self.state.knowledge.strengths[read] * self._uptake[topic, listener])
        return Edges(listener, speaker, size)
