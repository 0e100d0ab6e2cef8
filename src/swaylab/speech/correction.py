"""Which stance to speak, and how to read the result, so that the channel's bias cancels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from swaylab.dynamics.arrays import Flags, Floats, Ints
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
    """No correction, for one topic; and the interface of those below.

    Only the speaker's choice of words uses its belief: listeners get a fixed function of what was
    read.
    """

    def stance(self, belief: Floats, draws: Callable[[], Floats]) -> Ints:
        return stance_of(belief)

    def heard(self, evidence: Floats) -> Floats:
        return evidence

    def forget(self, speakers: Flags) -> None:
        """These speakers were given a new view."""

    def note(self, belief: Floats, heard: Floats) -> None:
        """What each speaker was heard to say this round; NaN if nothing."""


class Straddling(Correction):
    def __init__(self, curve: Curve, speakers: int) -> None:
        self._curve = curve

    def stance(self, belief: Floats, draws: Callable[[], Floats]) -> Ints:
        return self._curve.straddle(belief, draws())


class Feedback(Correction):
    """A speaker makes up next time for what it meant and was not heard to say."""

    def __init__(self, curve: Curve, speakers: int) -> None:
        self._curve, self._carry = curve, np.zeros(speakers)

    def stance(self, belief: Floats, draws: Callable[[], Floats]) -> Ints:
        return stance_of(belief + self._carry)

    def heard(self, evidence: Floats) -> Floats:
        return self._curve.invert(evidence)

    def forget(self, speakers: Flags) -> None:
        self._carry[speakers] = 0

    def note(self, belief: Floats, heard: Floats) -> None:
        error = np.clip(belief + self._carry - heard, -_MOST_CARRIED, _MOST_CARRIED)
        self._carry = np.where(np.isnan(error), self._carry, error)


CORRECTIONS: dict[str, Callable[[Curve, int], Correction]] = {
    "curve": Straddling,
    "feedback": Feedback,
}
