"""The commit intervention: agents hold their opinion whatever they hear."""

from collections.abc import Iterator

from pydantic import Field

from swaylab.sim.effects import Effect, Hold, SetOpinion
from swaylab.sim.interventions.base import Plain, Scene
from swaylab.spec.registry import Parameters, register
from swaylab.spec.values import Opinion


@register("commit")
class Committing(Plain):
    """Agents' opinions are held fixed. Afterwards the agents go on from those opinions."""

    yields = (Hold, SetOpinion)

    class Params(Parameters):
        opinion: Opinion = Field(
            None, description="An opinion to give the agents before they are held."
        )

    def effects(self, scene: Scene) -> Iterator[Effect]:
        """Hold the audience still, at a new opinion if the study gives one."""
        yield Hold(scene.audience)
        if self.params.opinion is not None:
            yield SetOpinion(scene.audience, self.params.opinion)
