"""The pairs that a two-sided paired t test needs."""

from bisect import bisect_left

import numpy as np
from scipy import special

from swaylab.numerics.arrays import Floats

_MOST = 10**9


def pairs_needed(effect: float, sd: float, power: float, alpha: float) -> int:
    """For that power, if the differences have this standard deviation."""
    return _fewest(np.array([effect / sd]), power, alpha) if sd else 2


def pairs_needed_unsure(
    effect: float, sd: float, freedom: float, power: float, alpha: float
) -> int:
    """For that power on average over the standard deviations that could have given `sd`."""
    shares = np.sqrt(special.chdtri(freedom, (np.arange(100) + 0.5) / 100) / freedom)
    return _fewest(effect / sd * shares, power, alpha) if sd else 2


def _fewest(sizes: Floats, power: float, alpha: float) -> int:
    def enough(pairs: int) -> bool:
        critical = special.stdtrit(pairs - 1, 1 - alpha / 2)
        below, above = special.nctdtr(pairs - 1, sizes * pairs**0.5, [[-critical], [critical]])
        # The noncentral t has no value far out in its tails, where nothing is left.
        missed = np.nan_to_num(above) - np.nan_to_num(below)
        return bool(1 - missed.mean() >= power)

    return 2 + bisect_left(range(2, _MOST), True, key=enough)
