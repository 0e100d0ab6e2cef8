"""Which stance to speak, and how to read the result, so that the channel's bias cancels."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.dynamics.stances import MIDPOINTS, STANCES, stance_of
from swaylab.errors import StudyStopped

_MOST_CARRIED = 0.3
_LEAST_RANGE = 0.05


class Curve(NamedTuple):
    """The mean evidence for each stance in an audit, made monotone."""

    levels: Floats

    @classmethod
    def fit(cls, stances: Ints, evidence: Floats) -> "Curve":
        read = ~np.isnan(evidence)
        counts = np.bincount(stances[read], minlength=STANCES)
        if not counts.all():
            raise StudyStopped(
                f"The audit has no readable utterance at stance {np.argmin(counts) + 1}, so no "
                "correction can be fitted. Use other models, or a larger channel.per_stance."
            )
        means = np.bincount(stances[read], evidence[read], STANCES) / counts
        levels = isotonic_regression(means, weights=counts).x
        if levels[-1] - levels[0] < _LEAST_RANGE:
            raise StudyStopped(
                "In the audit, evidence does not rise with the stance, so there is nothing that a "
                "correction could recover. Use other models."
            )
        return cls(levels)

    def invert(self, evidence: Floats) -> Floats:
        """The belief that this evidence stands for. Stances that read alike share a midpoint."""
        levels, block = np.unique(self.levels, return_inverse=True)
        return np.interp(evidence, levels, np.bincount(block, MIDPOINTS) / np.bincount(block))

    def straddle(self, belief: Floats, draws: Floats) -> Ints:
        """One of two adjacent stances, at odds that make the expected evidence the belief."""
        upper = np.clip(np.searchsorted(self.levels, belief), 1, STANCES - 1)
        low, high = self.levels[upper - 1], self.levels[upper]
        return (upper - (belief - low <= draws * (high - low))).astype(np.int8)


class Correction:
    """`none`, `curve` or `feedback` for one topic. Only the speaker's choice of words uses its
    belief: listeners get a fixed function of what was read."""

    def __init__(self, kind: str, curve: Curve | None) -> None:
        self.kind, self.curve = kind, curve

    def stance(self, belief: Floats, carry: Floats, key: np.uint64) -> Ints:
        if self.kind == "curve" and self.curve is not None:
            return self.curve.straddle(belief, chance.uniform(key, len(belief)))
        return stance_of(belief + carry if self.kind == "feedback" else belief)

    def heard(self, evidence: Floats) -> Floats:
        if self.kind == "feedback" and self.curve is not None:
            return self.curve.invert(evidence)
        return evidence


def carried(belief: Floats, carry: Floats, heard: Floats) -> Floats:
    """What a speaker meant and was not heard to say, to be made up for next time."""
    error = np.clip(belief + carry - heard, -_MOST_CARRIED, _MOST_CARRIED)
    return np.where(np.isnan(error), carry, error)
