"""The speakers that broadcasts add. Each holds the view that it is given, and hears nobody."""

from swaylab.sim.conditions import Conditions
from swaylab.sim.minds.base import Mind


class Broadcaster(Mind):
    """It belongs to no group, so no study can name it."""

    def reconfigure(self, conditions: Conditions) -> None:
        """Take the views of those that are on the air."""
        for speaker, each in conditions.broadcasts.items():
            self.state.prior[:, speaker] = self.state.opinion[:, speaker] = each.opinion
