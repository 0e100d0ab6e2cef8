"""Bounded confidence (Hegselmann and Krause 2002).

An agent takes the mean of its own opinion and of all evidence within `bound` of that.
"""

import numpy as np
from pydantic import Field

from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Edges
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundResult
from swaylab.sim.minds.base import Stated
from swaylab.sim.minds.numeric import NumericMind
from swaylab.spec.registry import Parameters, Trait, register


@register("bounded")
class Bounded(NumericMind):
    """A numeric agent that averages its opinion with the messages close to that opinion."""

    beyond_theory = "bounded agents ignore distant views, so their update is nonlinear"

    class Params(Parameters):
        bound: Trait = Field(
            0.25,
            ge=0,
            le=1,
            description="Messages further than this from one's opinion are ignored.",
        )

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        return (
            "Bounded agents averaged their opinion with all evidence within "
            f"{stated.trait(name, 'bound')} of it (Hegselmann and Krause 2002)."
        )

    def reach(self, conditions: Conditions, topic: int) -> Floats:
        own = self.trait(conditions, "bound")[topic] + conditions.settings.tolerance
        return np.minimum(own, super().reach(conditions, topic))

    def counted(self, played: RoundResult, topic: int, listeners: Ints) -> Edges:
        """Return the messages in reach. The agent's own opinion shares their total weight."""
        return self.within_reach(played, topic, listeners)

    def moved(self, played: RoundResult, topic: int) -> Floats:
        evidence, weight = self.sums(played, topic, own=1.0)
        return np.minimum(evidence / weight, 1)
