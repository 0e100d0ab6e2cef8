"""An exposure.

swaylab run town-hall --plugin examples/plugins/moderation.py --set channel.kind=exact \
    --set "sweep.moderation.limit=[0.5, 0.2]"
"""

import numpy as np

import swaylab


@swaylab.register("moderation")
class Moderation(swaylab.Exposure):
    """Hides every utterance that is read as too far from the middle."""

    class Params(swaylab.Parameters):
        limit: float = swaylab.Field(0.3, ge=0, le=0.5, description="How far is too far.")

    def show(self, occasion: swaylab.Occasion) -> swaylab.Network:
        """Only the edges whose speakers kept within the limit, on every topic."""
        extreme = (np.abs(occasion.evidence - 0.5) > occasion.params.limit).any(axis=1)
        return occasion.network.keeping(~extreme[occasion.network.edges().speaker])
