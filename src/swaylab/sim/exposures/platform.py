"""What a platform can see: the evidence read in texts, and never a hidden opinion."""

import numpy as np

from swaylab.numerics.arrays import Floats, widened
from swaylab.sim.minds.named import judged
from swaylab.sim.records import RoundRecord, Run


class Platform:
    """Arrays are (speakers, rows)."""

    def __init__(self, run: Run) -> None:
        self._judged = widened(judged(run.phases[0].agents), run.width, False)
        sizes = np.array([max(len(row.among), 1) for row in run.topics])
        self.scales = np.array([np.where(sizes > 1, 0.5, 1), 1 / sizes])  # see feed.Scoring
        self.neutral = np.where(sizes > 1, 1 / sizes, 0.5)
        self.evidence = self.latest = np.full((run.width, len(sizes)), np.nan)

    def see(self, said: RoundRecord) -> Floats:
        """Where no appraiser read a context agent's words, the judge's reading stands in.

        An answer that was given in private never does.
        """
        assert said.evidence is not None
        read = said.evidence
        if self._judged.any():
            public = self._judged if said.unjudged is None else self._judged & ~said.unjudged
            read = np.where(np.isnan(read) & public, said.opinion, read)
        self.evidence = np.ascontiguousarray(read.T)
        self.latest = np.where(np.isnan(self.evidence), self.latest, self.evidence)
        return self.evidence
