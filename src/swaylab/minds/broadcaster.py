"""The speakers that broadcasts add. Each holds the view that it is given, and hears nobody."""

from swaylab.minds.base import Mind
from swaylab.rounds.stage import Stage


class Broadcaster(Mind):
    """It belongs to no group, so no study can name it."""

    def restage(self, stage: Stage) -> None:
        """Take the views of those that are on the air."""
        for speaker, each in stage.broadcasts.items():
            self.views.prior[:, speaker] = self.views.opinion[:, speaker] = each.opinion
