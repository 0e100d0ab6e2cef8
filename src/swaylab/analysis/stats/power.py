"""The pairs that a two-sided paired t test needs."""

from bisect import bisect_left

import numpy as np

from swaylab.dynamics.arrays import Floats

_MOST = 10**9


def pairs_needed(effect: float, sd: float, power: float, alpha: float) -> int:
    return _fewest(np.array([effect / sd]), power, alpha) if sd else 2


def pairs_needed_unsure(
    effect: float, sd: float, freedom: float, power: float, alpha: float
) -> int:
    """For that power on average over the standard deviations that could have given `sd`."""
    from scipy.stats import chi2

    shares = np.sqrt(chi2.ppf((np.arange(100) + 0.5) / 100, freedom) / freedom)
    return _fewest(effect / sd * shares, power, alpha) if sd else 2


def _fewest(sizes: Floats, power: float, alpha: float) -> int:
    from statsmodels.stats.power import TTestPower

    def enough(pairs: int) -> bool:
        # The noncentral t has no value far out in its tail, where the power is 1.
        return bool(np.nan_to_num(TTestPower().power(sizes, pairs, alpha), nan=1).mean() >= power)

    return 2 + bisect_left(range(2, _MOST), True, key=enough)
