"""The speakers that broadcasts add. Each holds the view that it is given, and hears nobody."""

from swaylab.minds.base import Mind
from swaylab.rounds.stage import Stage


class Broadcaster(Mind):
    def restage(self, stage: Stage) -> None:
        for speaker, (*_, view) in stage.broadcasts.items():
            self.views.prior[:, speaker] = self.views.opinion[:, speaker] = view
