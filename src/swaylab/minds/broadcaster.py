"""The speakers that broadcasts add. Each holds the view that it is given, and hears nobody."""

import numpy as np

from swaylab.minds.base import Mind
from swaylab.rounds.stage import Stage


class Broadcaster(Mind):
    def restage(self, stage: Stage) -> None:
        for speaker, (act, *_) in stage.broadcasts.items():
            view = np.nan if act.opinion is None else act.opinion
            self.views.prior[:, speaker] = self.views.opinion[:, speaker] = view
