"""A run's start and its end, like with like: the same agents, and spreads of single rounds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swaylab.analysis.measures.shape import polarisation
from swaylab.analysis.stats.estimates import average, settled, spread
from swaylab.numerics.arrays import Flags, Floats, Ints

_LAST_ROUNDS = 10


def window(rounds: int, scored: Flags) -> int:
    """A judge's scores are noisy, so the end of a run in which it scored is so many rounds."""
    return min(max(rounds // 8, 1), _LAST_ROUNDS) if scored.any() else 1


@dataclass
class Ends:
    """Of one topic. An agent who lacks an opinion at either end is NaN at both."""

    start: Floats  # by agent
    last: Floats  # (rounds of the window, agents)
    left: int = 0  # agents with an opinion at the start and none at the end
    joined: int = 0  # the reverse

    @classmethod
    def of(cls, start: Floats, last: Floats, judged: Flags) -> "Ends":
        """From the first opinions, and those of the rounds that make up the end."""
        last = np.where(judged, last, last[-1]) if len(last) > 1 else last
        began = ~np.isnan(start)
        ended = ~np.isnan(last).all(axis=0)
        both = began & ended
        if both.all():
            return cls(start, last)
        counts = int((began & ~ended).sum()), int((ended & ~began).sum())
        return cls(np.where(both, start, np.nan), np.where(both, last, np.nan), *counts)

    def among(self, agents: Flags | Ints) -> "Ends":
        """The same of some agents."""
        return Ends(self.start[agents], self.last[:, agents])

    @cached_property
    def final(self) -> Floats:
        """Each agent's mean over those rounds."""
        return self.last[0] if len(self.last) == 1 else average(self.last, 0)

    @cached_property
    def rounds(self) -> Floats:
        """The window, with an agent's own mean in its gaps."""
        return np.where(np.isnan(self.last), self.final, self.last)

    @cached_property
    def final_sd(self) -> float:
        """Within rounds. The spread of means over rounds would take noise for agreement."""
        if len(self.last) == 1:
            return float(spread(self.final))
        squares = (self.last - average(self.rounds)[:, None]) ** 2
        return float(np.sqrt(average(average(squares, 0))))

    def outcomes(self) -> dict[str, float]:
        """The measures on which conditions are compared."""
        several = np.count_nonzero(~np.isnan(self.start)) > 1
        return {
            "final_mean": float(average(self.final)),
            "change": settled(average(self.final) - average(self.start)),
            "final_sd": self.final_sd if several else np.nan,
            "polarisation": float(np.mean(polarisation(self.rounds))) if several else np.nan,
        }
