"""A mind with a parameter.

swaylab run town-hall --plugin examples/plugins/contrarian.py --set channel.kind=exact \
    --set groups.undecided.mind=contrarian --set "sweep.groups.undecided.spite=[0, 0.5]"
"""

import numpy as np
from numpy.typing import ArrayLike

import swaylab


@swaylab.register("contrarian")
class Contrarian(swaylab.Mind):
    """Follows those of its own group, and moves away from everyone else."""

    class Params(swaylab.Parameters):
        spite: swaylab.Trait = swaylab.Field(
            0.2, ge=0, le=1, description="How far outsiders repel."
        )

    def update(self, heard: swaylab.Heard) -> ArrayLike:
        """Half a step towards what its own group said, and a spiteful one away from the rest."""
        alike = heard.speaker_group == heard.group[heard.listener]
        pull = np.where(alike, 0.5, -heard.params.spite[heard.listener])
        gap = heard.evidence - heard.opinion[heard.listener]
        step = np.bincount(heard.listener, pull * heard.weight * gap, len(heard.opinion))
        return np.clip(heard.opinion + step, 0, 1)
