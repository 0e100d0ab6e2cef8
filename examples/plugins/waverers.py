"""An analysis with a measure.

swaylab run town-hall --plugin examples/plugins/waverers.py --set channel.kind=exact \
    --set "sweep.analyses.waverers.within=[0.02, 0.2]"
"""

from typing import ClassVar

import numpy as np

import swaylab


@swaylab.register("waverers")
class Waverers(swaylab.Analysis):
    """How many agents ended near the middle."""

    title = "Who is still undecided"
    measures: ClassVar = {"waverer_share": swaylab.Measure("share of undecided agents", 0, 1)}

    class Params(swaylab.Parameters):
        within: float = swaylab.Field(0.1, ge=0, le=0.5, description="What counts as the middle.")

    def measure(self, history: swaylab.History) -> dict[str, float]:
        """Among those who have a final opinion."""
        final = history.final[~np.isnan(history.final)]
        return {"waverer_share": np.mean(np.abs(final - 0.5) <= self.params.within)}
