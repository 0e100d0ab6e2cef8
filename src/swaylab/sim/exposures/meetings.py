"""Agents meet in pairs or small groups. Only those who meet speak, and only to one another."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import Field

from swaylab.errors import InputError
from swaylab.numerics import meetings, rng
from swaylab.numerics.arrays import Ints
from swaylab.sim.exposures.base import Exposure, Occasion, exposures_of
from swaylab.sim.minds.named import mind_named
from swaylab.sim.records import Run
from swaylab.spec.parameters import Parameters
from swaylab.spec.registry import register
from swaylab.spec.values import Count


@register("meetings")
class Meetings(Exposure):
    """An agent meets others that it hears, drawn by trust. Nobody is in two meetings of a round."""

    beyond_theory = "meetings decide who is heard"
    selective = False

    class Params(Parameters):
        size: int = Field(2, ge=2, le=1000, description="The agents in each.")
        count: Count | None = Field(None, description="In a round; by default as many as fit.")

    @classmethod
    def check(cls, run: Run, rankings: Collection[str]) -> None:
        """Refuse what cannot meet, or would be heard outside a meeting."""
        size = run.settings.exposures[cls.name]["size"]
        count = run.settings.exposures[cls.name].get("count", 1)
        if size * count > run.size:
            raise InputError(
                f"meetings: {count:,} of {size:,} agents need {size * count:,}, and there are "
                f"{run.size:,}."
            )
        if run.control != "isolated" and run.phases[-1].network.degree.max() < size - 1:
            raise InputError(f"meetings.size: no agent hears {size - 1} others, so none can meet.")
        for name in run.phases[-1].agents.minds:
            if mind_named(name).judged:
                raise InputError(f"meetings are for minds that hold a number, not {name} agents.")
        for name, other in exposures_of(run.settings).items():
            if other.built_in() and other.takes("show"):
                raise InputError(f"Those who meet hear only one another, so [{name}] cannot apply.")

    @classmethod
    def most_heard(cls, table: Mapping[str, Any]) -> int:
        """The others in its meeting."""
        return table["size"] - 1

    def meet(self, occasion: Occasion) -> Ints:
        """Agents come up in a random order. Each that is free invites others who are free."""
        network = occasion.network
        count = occasion.params.count or network.size
        key = rng.stream(self.run.seed, "meetings", occasion.round)
        edges = network.starts, network.speakers, network.weights
        return meetings.drawn(*edges, occasion.params.size, count, key)
