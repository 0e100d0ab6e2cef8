"""An intervention.

swaylab run town-hall --plugin examples/plugins/deplatform.py --set channel.kind=exact \
    --set interventions.ban.kind=deplatform --set "sweep.interventions.ban.above=[1, 0.8]"
"""

from collections.abc import Iterator

import swaylab
from swaylab import effects


@swaylab.register("deplatform")
class Deplatform(swaylab.Intervention):
    """Silences those of its audience who started out far on the side for the first topic."""

    class Params(swaylab.Parameters):
        above: float = swaylab.Field(0.8, ge=0, le=1, description="The view that gets one banned.")

    def effects(self, scene: swaylab.Scene) -> Iterator[effects.Silence]:
        """They go on listening."""
        extreme = scene.start[0, scene.audience] > self.params.above
        yield effects.Silence(scene.audience[extreme])
