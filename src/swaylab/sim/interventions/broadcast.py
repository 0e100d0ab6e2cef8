"""The broadcast intervention: a message from outside the network."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from swaylab.sim.effects import Broadcast, Effect
from swaylab.sim.interventions.base import Plain, Scene
from swaylab.spec.registry import Parameters, register
from swaylab.spec.schema import InterventionSpec, Settings
from swaylab.spec.values import Opinion, Positive, Words


@register("broadcast")
class Broadcasting(Plain):
    """An extra speaker, `broadcast:NAME`, repeats a text, or voices an opinion or argument."""

    yields = (Broadcast,)

    class Params(Parameters):
        text: Words | None = Field(None, description="The text to repeat in every round.")
        opinion: Opinion = Field(None, description="The broadcaster's opinion.")
        argument: Words | None = Field(None, description="The name of an argument to make.")
        weight: Positive = Field(
            1.0, le=1e9, description="How many of a listener's neighbours it counts as."
        )

        @model_validator(mode="after")
        def _says_something(self) -> Self:
            if (self.text, self.opinion, self.argument) == (None, None, None):
                raise ValueError("broadcast needs text or opinion or argument")
            return self

    @property
    def message(self) -> Broadcast:
        """Return the broadcast without its audience, which depends on the run."""
        return Broadcast(np.zeros(0, np.int64), **dict(self.params))

    @property
    def argument(self) -> str | None:
        return self.params.argument

    def effects(self, scene: Scene) -> Iterator[Effect]:
        yield Broadcast(scene.audience, **dict(self.params))

    def idle(self, scene: Scene) -> str | None:
        """Report a broadcast with no words or argument, if only arguments move its audience."""
        settings, agents = scene.phase.settings, scene.phase.agents
        wordless = self.params.argument is None and settings.channel.simulated
        unmoved = agents.argument_agents[scene.audience] & ~(
            agents.trait("conformity")[0, scene.audience] > 0
        )
        if wordless and len(scene.audience) and unmoved.all():
            return "makes no argument, and so has no effect on argument agents"
        return super().idle(scene)

    def beyond_theory(self, settings: Settings) -> str | None:
        """Return why theory cannot treat the broadcaster as a committed neighbour, or None."""
        params = self.params
        if (params.text and params.opinion is None) or params.weight != 1:
            return "a broadcaster has a text of its own, or a weight unlike a neighbour's"
        on_one_topic = self.spec.topic or params.opinion is None
        if on_one_topic and any(link.strength for link in settings.links):
            return "a broadcaster speaks on only one of several linked topics"
        return None

    def without_arguments(self) -> InterventionSpec:
        """Drop the argument. If nothing is left, any opinion will do: a judge reads the text."""
        bare = self.params.opinion is None and not self.params.text
        return self.spec.model_copy(update={"argument": None} | ({"opinion": 0.5} if bare else {}))
