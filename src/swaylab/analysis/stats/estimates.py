"""Means with their 95% intervals, tests, and the number of runs that a test needs."""

import math
import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, SupportsFloat

import numpy as np
import scipy

from swaylab.numerics.arrays import Floats

ALPHA = 0.05
_ROUNDING = 1e-12


class Estimate(NamedTuple):
    """An Estimate is a mean with its 95% interval. Anything that is unknown is NaN."""

    mean: float
    low: float
    high: float
    error: float  # the standard error
    runs: int
    freedom: float  # the degrees of freedom
    among: int = 0  # the number of replicates, including any that gave no value

    def __format__(self, spec: str) -> str:
        spec = re.sub(r"^(\+?)(?=[.,])", r"\1z", spec or ".2f")  # never a negative zero
        if math.isnan(self.mean):
            return "unknown"
        varies = self.high - self.low > _ROUNDING  # runs that all agree give no interval
        interval = f" [{self.low:{spec}}, {self.high:{spec}}]" if varies else ""
        fewer = f" (in {self.runs:,} of {self.among:,} runs)" if self.among > self.runs else ""
        return f"{self.mean:{spec}}{interval}{fewer}"

    def scaled(self, by: float, plus: float = 0) -> "Estimate":
        """Return the estimate in other units: multiplied by `by`, with `plus` added."""
        low, high = sorted([plus + by * self.low, plus + by * self.high])
        return self._replace(
            mean=plus + by * self.mean, low=low, high=high, error=abs(by) * self.error
        )

    def within(self, low: float, high: float) -> "Estimate":
        """Return the estimate with its interval cut to the possible values."""
        return self._replace(low=max(self.low, low), high=min(self.high, high))

    def columns(self, name: str) -> dict[str, float]:
        """Return the mean and the ends of the interval as three columns of a table."""
        return {name: self.mean, f"{name}_low": self.low, f"{name}_high": self.high}

    @property
    def p(self) -> float:
        """Return the p-value of a two-sided t test that the mean is 0."""
        if not self.error > 0:
            return math.nan if math.isnan(self.error) else float(self.mean == 0)
        return float(2 * scipy.special.stdtr(self.freedom, -abs(self.mean) / self.error))


def around(mean: float, error: float, runs: int, freedom: float | None = None) -> Estimate:
    """Return a mean with its t interval.

    Args:
        mean: The mean.
        error: The standard error of the mean.
        runs: The number of independent values behind the mean.
        freedom: The degrees of freedom, by default one less than `runs`.
    """
    freedom = runs - 1 if freedom is None else freedom
    half = float(scipy.special.stdtrit(freedom, 1 - ALPHA / 2)) * error if freedom > 0 else math.nan
    return Estimate(mean, mean - half, mean + half, error, runs, freedom)


def estimate(values: Iterable[float | None]) -> Estimate:
    """Return the mean of independent values, leaving out any that are missing."""
    known = np.array(list(values), float)
    known = known[np.isfinite(known)]
    if len(known) < 2:
        return around(float(known[0]) if len(known) else math.nan, math.nan, len(known))
    return around(float(known.mean()), float(known.std(ddof=1)) / math.sqrt(len(known)), len(known))


class Refitted(NamedTuple):
    """A Refitted is the seed of a forecast's run, with the number of the fitted rule it used."""

    seed: int
    refit: int
    pilot_runs: int


def clustered(values: Iterable[tuple[Hashable, float]]) -> Estimate:
    """Return the mean of (seed, value) pairs. Each seed counts once, with its mean value."""
    by_seed: dict[Hashable, list[float]] = {}
    for seed, value in values:
        if math.isfinite(value):
            by_seed.setdefault(seed, []).append(value)
    means = {seed: sum(same) / len(same) for seed, same in by_seed.items()}
    found = estimate(means.values())
    refitted = {seed: mean for seed, mean in means.items() if isinstance(seed, Refitted)}
    return _with_doubt(found, refitted) if refitted else found


def _with_doubt(found: Estimate, values: dict[Refitted, float]) -> Estimate:
    """Return the estimate, widened by the variance between refits, which more runs cannot cut."""
    _, refit, sizes = np.unique([seed.refit for seed in values], False, True, True)
    if len(sizes) < 2:
        return found
    each = np.array(list(values.values()))
    means = np.bincount(refit, each) / sizes
    chance = ((each - means[refit]) ** 2).sum() / max(len(each) - len(sizes), 1)
    doubt = max(means.var(ddof=1) - chance * np.mean(1 / sizes), 0)
    freedom = min(len(sizes), next(iter(values)).pilot_runs) - 1
    return around(found.mean, math.sqrt(found.error**2 + doubt), found.runs, freedom)


def difference(a: Estimate, b: Estimate) -> Estimate:
    """Return a − b for independent samples, with Welch's degrees of freedom."""
    error = math.hypot(a.error, b.error)
    runs = min(a.runs, b.runs)
    if not error > 0:
        return around(a.mean - b.mean, error, runs)
    freedom = error**4 / (a.error**4 / a.freedom + b.error**4 / b.freedom)
    return around(a.mean - b.mean, error, runs, freedom)


def stepwise(paired: Estimate, values: Iterable[float]) -> Estimate:
    """Return a paired difference, widened because the `values` move in coarse steps.

    With values such as counts of right answers, most pairs tie, and the few other pairs understate
    the variance. So half a pair that is one step up and half a pair that is one step down are added
    (after Agresti and Min 2005).
    """
    levels = np.unique([settled(each) for each in values if math.isfinite(each)])
    if not 1 < len(levels) < paired.runs:
        return paired
    error = math.hypot(paired.error, np.diff(levels).min() / paired.runs)
    wider = around(paired.mean, error, paired.runs, paired.freedom)
    # An error of 0 still marks that every pair tied, which leaves nothing to test.
    return wider._replace(error=error if paired.error else 0.0, among=paired.among)


def allowing_for_ties(
    paired: Estimate, differences: Iterable[tuple[Hashable, float]], values: Sequence[float]
) -> Estimate:
    """Return a paired difference, widened if the two runs of some pair ended exactly alike.

    Two runs of a seed are identical until their conditions differ, and some conditions differ in
    only a few seeds. A t interval is then too narrow, and has no width if all pairs tie. So up to
    half a pair is added on each side, as in `stepwise`, in proportion to the share of ties. Its
    size is the root mean square of the other differences, with the usual difference between two
    independent runs counted as one of them.

    Args:
        paired: The mean of the differences.
        differences: Each difference, after the seed of its pair.
        values: The values that were subtracted from each other.
    """
    by_seed: dict[Hashable, list[float]] = {}
    for seed, difference in differences:
        by_seed.setdefault(seed, []).append(settled(difference))
    untied = np.array([sum(same) / len(same) for same in by_seed.values() if any(same)])
    if paired.runs < 2 or len(untied) == len(by_seed):
        return paired
    step = math.sqrt((untied @ untied + 2 * spread(np.array(values)) ** 2) / (len(untied) + 1))
    plain = estimate([*untied, *[0] * (len(by_seed) - len(untied))])
    tied_share = 1 - len(untied) / len(by_seed)
    error = settled(math.hypot(plain.error, math.sqrt(tied_share) * step / paired.runs))
    wider = around(paired.mean, max(error, paired.error), paired.runs, paired.freedom)
    return paired._replace(
        low=min(wider.low, paired.low),
        high=max(wider.high, paired.high),
        error=paired.error and wider.error,  # 0 still marks that every pair tied
    )


def paired_effect(
    differences: Iterable[tuple[Hashable, float]],
    limit: float = math.inf,
    steps: Iterable[float] | None = None,
) -> Estimate:
    """Return the mean of paired differences. Every paired effect that is printed comes from here.

    Args:
        differences: Each difference, after the seed of its pair.
        limit: The largest size that a difference can have. The interval is cut there.
        steps: The values that were subtracted from each other, if they can be so coarse that a few
            pairs agree by chance. The interval then allows for that.
    """
    found = clustered((seed, settled(value)) for seed, value in differences)
    if steps is not None:
        if found.error < _ROUNDING:  # pairs that all agree are about as sure as in a sign test
            found = around(found.mean, abs(found.mean) / math.sqrt(found.runs), found.runs)
        found = stepwise(found, steps)
    return found.within(-limit, limit)


def proportion(share: float, runs: int) -> Estimate:
    """Return a share of runs with Wilson's interval, which has width even if all runs agree."""
    found = around(share, math.nan, runs)
    if runs < 2:
        return found
    added = float(scipy.special.ndtri(1 - ALPHA / 2)) ** 2 / runs
    centre = (share + added / 2) / (1 + added)
    half = math.sqrt(added * share * (1 - share) + added**2 / 4) / (1 + added)
    return found._replace(low=settled(centre - half), high=settled(centre + half))


def as_share(found: Estimate) -> Estimate:
    """Return a mean of shares, with Wilson's interval at the effective sample size.

    Near 0 or 1, a t interval covers the truth too seldom, and has no width if all runs agree. The
    method is that of Korn and Graubard (1998).
    """
    if found.runs < 2:
        return found
    variance = found.mean * (1 - found.mean)
    if not (found.error > 0 and variance > 0):
        return found if variance > 0 else proportion(found.mean, found.runs)._replace(error=0.0)
    added = ((found.high - found.mean) ** 2) / variance
    centre = (found.mean + added / 2) / (1 + added)
    half = math.sqrt(added * variance + added**2 / 4) / (1 + added)
    return found._replace(low=centre - half, high=centre + half)


def ratio(tops: Floats, bottoms: Floats) -> Estimate:
    """Return Σ tops / Σ bottoms with Fieller's interval. Each run gives one top and one bottom."""
    runs = len(tops)
    covariance = np.cov(tops, bottoms) / runs if runs > 1 else np.full((2, 2), np.nan)
    return fieller(float(tops.mean()), float(bottoms.mean()), covariance, runs)


def fieller(top: float, bottom: float, covariance: Floats, runs: int) -> Estimate:
    """Return a ratio with Fieller's interval, or with no interval if the bottom could be 0.

    The interval holds each value for which a t test accepts that top − value · bottom is 0.

    Args:
        top: The estimate of the numerator.
        bottom: The estimate of the denominator.
        covariance: The 2 × 2 covariance matrix of those two estimates.
        runs: The number of independent runs behind them.
    """
    value = around(top / bottom if bottom else math.nan, math.nan, runs)
    mix = np.array([[1, -value.mean], [0, 1]])
    (residual, shared), (_, unsure) = mix @ covariance @ mix.T * around(0, 1, runs).high ** 2
    sure = bottom**2 - unsure
    if not sure > 0:
        return value
    centre = value.mean - shared / sure
    half = math.sqrt(max(shared**2 + sure * residual, 0)) / sure
    return value._replace(low=float(centre - half), high=float(centre + half))


def holm(family: Sequence[Estimate]) -> list[float]:
    """Return each estimate's p-value after Holm's adjustment.

    An estimate that has no test, or that is 0 in every run, does not count towards the family.
    """
    ps = np.array([each.p for each in family])
    tested = ~np.isnan(ps) & np.array([bool(each.mean or each.error) for each in family], bool)
    rising = np.flatnonzero(tested)[np.argsort(ps[tested])]
    ps[rising] = np.minimum(np.maximum.accumulate(ps[rising] * np.arange(len(rising), 0, -1)), 1)
    return ps.tolist()


def settled(difference: SupportsFloat) -> float:
    """Return a difference without its rounding error, which would look like a reliable effect."""
    return round(float(difference), 12) + 0.0


def average(values: Floats, axis: int = -1) -> Floats:
    """Return the mean of the known values along an axis, or NaN where no value is known."""
    absent = np.isnan(values)
    if values.size and not absent.any():
        return values.mean(axis)
    with np.errstate(invalid="ignore"):
        return np.where(absent, 0, values).sum(axis) / (~absent).sum(axis)


def spread(values: Floats) -> Floats:
    """Return the standard deviation of the known values along the last axis."""
    return np.sqrt(average((values - average(values)[..., None]) ** 2))


def rmse(a: Floats, b: Floats) -> float:
    """Return the root mean square difference, over the places where both values are known."""
    return float(np.sqrt(average((a - b).ravel() ** 2)))


def pearson(a: Floats, b: Floats) -> float:
    """Return the correlation, over the places where both values are known."""
    known = ~np.isnan(a + b)
    if known.sum() < 3:
        return math.nan
    a = a[known] - a[known].mean()
    b = b[known] - b[known].mean()
    scale = math.sqrt((a @ a) * (b @ b))
    return float(a @ b) / scale if scale > 1e-20 else math.nan


def spearman(a: Floats, b: Floats) -> float:
    """Return the rank correlation, over the places where both values are known."""

    def ranks(values: Floats) -> Floats:
        _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (np.cumsum(counts) - (counts - 1) / 2)[place]

    known = ~(np.isnan(a) | np.isnan(b))
    return pearson(ranks(a[known]), ranks(b[known]))


def r_squared(observed: Floats, predicted: Floats) -> float:
    """Return the share of the observed variance that the predictions explain."""
    total = float(spread(observed)) ** 2
    return 1 - rmse(observed, predicted) ** 2 / total if total > 1e-20 else math.nan


def p_text(p: float) -> str:
    """Return a p-value as words for a sentence, such as "p = 0.012"."""
    return (
        "too few runs for a test" if math.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
    )


_MOST = 10**9


def pairs_needed(effect: float, sd: float, power: float, alpha: float) -> int:
    """Return how many pairs a two-sided paired t test needs.

    Args:
        effect: The true mean difference to detect.
        sd: The standard deviation of the differences.
        power: The chance of detecting the effect, from 0 to 1.
        alpha: The significance level.
    """
    return _fewest(np.array([effect / sd]), power, alpha) if sd else 2


def pairs_needed_unsure(
    effect: float, sd: float, freedom: float, power: float, alpha: float
) -> int:
    """Return how many pairs are needed if the standard deviation is only an estimate.

    The power is averaged over the true standard deviations that could have given the estimate.

    Args:
        effect: The true mean difference to detect.
        sd: The estimated standard deviation of the differences.
        freedom: The degrees of freedom of that estimate.
        power: The chance of detecting the effect, from 0 to 1.
        alpha: The significance level.
    """
    shares = np.sqrt(scipy.special.chdtri(freedom, (np.arange(100) + 0.5) / 100) / freedom)
    return _fewest(effect / sd * shares, power, alpha) if sd else 2


def _fewest(sizes: Floats, power: float, alpha: float) -> int:
    def enough(pairs: int) -> bool:
        critical = scipy.special.stdtrit(pairs - 1, 1 - alpha / 2)
        below, above = scipy.special.nctdtr(
            pairs - 1, sizes * pairs**0.5, [[-critical], [critical]]
        )
        # The noncentral t has no value far out in its tails, where nothing is left.
        missed = np.nan_to_num(above) - np.nan_to_num(below)
        return bool(1 - missed.mean() >= power)

    return 2 + bisect_left(range(2, _MOST), True, key=enough)
