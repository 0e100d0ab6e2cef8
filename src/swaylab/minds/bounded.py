"""Bounded confidence (Hegselmann and Krause 2002).

An agent takes the mean of its own opinion and of all evidence within `bound` of that.
"""

import numpy as np
from pydantic import Field

from swaylab.dynamics.arrays import Floats
from swaylab.minds.base import Stated
from swaylab.minds.numeric import NumericMind
from swaylab.rounds.messages import Played
from swaylab.rounds.stage import Stage
from swaylab.study.parameters import Parameters, Trait
from swaylab.study.registry import register


@register("bounded")
class Bounded(NumericMind):
    """Averages what lies within its bound."""

    edgewise = False
    beyond_theory = "bounded agents ignore distant views, so their update is nonlinear"
    normalised = False

    class Params(Parameters):
        bound: Trait = Field(0.25, ge=0, le=1, description="Evidence further away is ignored.")

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        return (
            "Bounded agents averaged their opinion with all evidence within "
            f"{stated.trait(name, 'bound')} of it (Hegselmann and Krause 2002)."
        )

    def reach(self, stage: Stage, topic: int) -> Floats:
        own = self.trait(stage, "bound")[topic] + stage.settings.tolerance
        return np.minimum(own, super().reach(stage, topic))

    def moved(self, played: Played, topic: int) -> Floats:
        evidence, weight = self.sums(played, topic, own=1.0)
        return np.minimum(evidence / weight, 1)
