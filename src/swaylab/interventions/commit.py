"""Making agents committed."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from swaylab.interventions.base import Plain
from swaylab.interventions.scene import Scene
from swaylab.rounds.effects import Effect, Hold, SetOpinion
from swaylab.study.checks import check_view
from swaylab.study.parameters import Parameters
from swaylab.study.registry import register
from swaylab.study.schema import Settings
from swaylab.study.values import view


@register("commit")
class Committing(Plain):
    """Agents stop moving. Afterwards they go on from there."""

    moves_alone = True

    class Params(Parameters):
        opinion: Annotated[Any, view()] = Field(None, description="The view that they take first.")

    def effects(self, scene: Scene) -> Iterator[Effect]:
        """Hold them, at a new view if one is given."""
        yield Hold(scene.audience)
        if self.params.opinion is not None:
            yield SetOpinion(scene.audience, self.params.opinion)

    def check(self, settings: Settings, place: str) -> None:
        """Its opinion must suit its topics."""
        for topic in settings.questions:
            if self.params.opinion is not None and self.spec.topic in (None, topic.name):
                check_view(topic, self.params.opinion, f"{place}.opinion")
