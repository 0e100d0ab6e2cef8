"""Everyone's opinions. Each mind moves those of its own agents."""

import numpy as np

from swaylab.dynamics.arrays import Flags, Floats, widened
from swaylab.rounds.stage import Stage
from swaylab.store.records import Run


class Views:
    """Arrays are (topics, speakers)."""

    def __init__(self, run: Run) -> None:
        self.prior = widened(run.phases[0].agents.prior, run.width, np.nan).copy()  # as last set
        self.opinion = self.prior.copy()
        self.since = np.zeros(self.prior.shape, np.int32)  # the round in which it was set
        self.replaced: Floats | None = None  # what interventions overwrote in this round

    def begin(self, stage: Stage) -> None:
        self.replaced = None
        if stage.changed and stage.new_views:
            touched = np.any([where for where, _ in stage.new_views], axis=0)
            self.replaced = np.where(touched, self.opinion, np.nan)
            for where, opinion in stage.new_views:
                self.set(where, opinion, stage.round)

    def set(self, where: Flags, opinion: Floats | float, round_: int) -> None:
        self.prior[where] = self.opinion[where] = opinion
        self.since[where] = round_
