"""Statistics over a survey's respondents: weighted means, and their correction by real answers.

Every estimate carries each respondent's contribution to its error. The error of a difference
follows from subtracting those contributions, so one rule serves conditions that share all, some or
none of their respondents.

The correction is prediction-powered inference with a tuned weight (PPI++; Angelopoulos, Duchi and
Zrnic, arXiv:2311.01453). The worth of a simulation follows Broska, Howes and van Loon, "The Mixed
Subjects Design".
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from swaylab.analysis.stats.estimates import ALPHA, Estimate, around, estimate, settled
from swaylab.numerics.arrays import Flags, Floats

FEWEST_REAL = 3  # real answers; fewer give no interval, and their mean would expose a person
ENOUGH_REAL = 50  # with fewer real answers, intervals cover less than they claim
_DRAWS = 100_000


class Mean(NamedTuple):
    """A Mean is an estimate over respondents, or a difference between such estimates."""

    estimate: Estimate
    influence: Floats  # each respondent's contribution; the squares sum to the squared error
    members: Flags  # the respondents on whom the estimate rests
    effective: float  # the size of an unweighted sample that would be as precise


def weighted_mean(values: Floats, weights: Floats) -> Mean:
    """Return a weighted mean with its t interval. Missing values and weights of 0 are left out."""
    members = ~np.isnan(values) & (weights > 0)
    size = int(members.sum())
    influence = np.zeros(len(values))
    if not size:
        return Mean(around(math.nan, math.nan, 0), influence, members, 0)
    shares = weights[members] / weights[members].sum()
    mean = float(shares @ values[members])
    deviations = (values[members] - mean) * (np.ptp(values[members]) > 0)  # no rounding error
    influence[members] = shares * deviations * math.sqrt(size / max(size - 1, 1))
    error = _length(influence) if size > 1 else math.nan
    return Mean(around(mean, error, size), influence, members, float(1 / (shares @ shares)))


def minus(first: Mean, second: Mean) -> Mean:
    """Return first − second. Respondents whom the two estimates share are paired."""
    a, b = first.estimate, second.estimate
    influence = first.influence - second.influence
    error = settled(_length(influence)) if a.error + b.error >= 0 else math.nan
    paired = (first.members & second.members).any()
    freedom = min(a.freedom, b.freedom) if paired else _welch(a, b)
    members = first.members | second.members
    found = around(settled(a.mean - b.mean), error, int(members.sum()), freedom)
    return Mean(found, influence, members, math.nan)


def _length(influence: Floats) -> float:
    return math.sqrt(influence @ influence)


def _welch(a: Estimate, b: Estimate) -> float:
    """Return the degrees of freedom of a sum of two independent errors."""
    if not (a.error + b.error > 0 and min(a.freedom, b.freedom) > 0):
        return min(a.freedom, b.freedom)
    return (a.error**2 + b.error**2) ** 2 / (a.error**4 / a.freedom + b.error**4 / b.freedom)


class CorrectedMean(NamedTuple):
    """A CorrectedMean is a prediction-powered mean, with what the simulation contributed to it."""

    mean: Mean
    trust: float  # λ, the weight of the simulated answers, from 0 to 1
    correlation: float  # between real and simulated answers; 0 if negative or undefined


def prediction_powered(real: Floats, simulated: Floats, weights: Floats) -> CorrectedMean:
    """Return the mean of real answers, made more precise by simulated answers.

    The estimate is the real mean, plus λ times the difference in simulated answers between the
    respondents without a real answer and those with one. So a bias of the model cancels.

    Args:
        real: Each respondent's real answer, or NaN. At least `FEWEST_REAL` must be known.
        simulated: Each respondent's simulated answer, or NaN. The mean stands in for a missing
            one, so that no real answer is lost.
        weights: Each respondent's weight, which is 0 for those outside the condition.
    """
    people = weighted_mean(real, weights)
    known = people.members
    # Uneven weights make the variance as uncertain as it would be in a smaller sample.
    freedom = max(round(people.effective, 9), FEWEST_REAL) - 1
    mean, _, _, error, n, *_ = people.estimate
    alone = people._replace(estimate=around(mean, error, n, freedom))
    unknown = ~known & (weights > 0)
    everyone = weighted_mean(simulated, weights).estimate
    if not everyone.error > 0:
        return CorrectedMean(alone, 0, 0)
    simulated = np.where(np.isnan(simulated), everyone.mean, simulated)
    twins, others = (weighted_mean(simulated, weights * part) for part in (known, unknown))
    covariance = float(people.influence @ twins.influence)  # of the two means
    errors = people.estimate.error * twins.estimate.error
    correlation = min(max(covariance / errors, 0), 1) if errors else 0
    more = others.estimate.runs
    if more < 2 or not correlation:
        return CorrectedMean(alone, 0, correlation)
    if np.ptp(weights[weights > 0]):
        best = covariance / (twins.estimate.error**2 + others.estimate.error**2)
    else:  # the published form, which pools the variance of all simulated answers
        best = covariance * (n - 1) / ((1 + n / more) * simulated[weights > 0].var(ddof=1))
    trust = min(float(best), 1)
    influence = people.influence + trust * (others.influence - twins.influence)
    value = mean + trust * (others.estimate.mean - twins.estimate.mean)
    error = _length(influence)
    gain = 1 / (1 - correlation**2 * others.effective / (people.effective + others.effective))
    if best > 1:  # the formula holds at the best λ, and promises too much where λ is capped
        gain = min(gain, max((people.estimate.error / error) ** 2, 1))
    found = around(value, error, n + more, freedom - 1)
    corrected = Mean(found, influence, known | unknown, people.effective * gain)
    return CorrectedMean(corrected, trust, correlation)


def chances_of_best(means: Sequence[Mean]) -> Floats:
    """Return each mean's probability of being the highest. Ties are split.

    The means are drawn from their joint normal distribution, whose covariance comes from the
    respondents that they share. The probabilities are NaN if a mean has no known error.
    """
    if len(means) < 2 or any(math.isnan(each.estimate.error) for each in means):
        return np.full(len(means), np.nan)
    influences = np.array([each.influence for each in means])
    variances, axes = np.linalg.eigh(influences @ influences.T)
    spread = axes * np.sqrt(np.where(variances > 1e-12 * variances.max(), variances, 0))
    noise = np.random.default_rng(0).standard_normal((_DRAWS, len(means)))
    draws = np.array([each.estimate.mean for each in means]) + noise @ spread.T
    wins = draws >= draws.max(axis=1, keepdims=True) - 1e-9
    return (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0)


def after_talk(value: Mean, by_seed: Floats, before: Mean | None = None) -> Estimate:
    """Return an estimate for respondents who have talked, and so are no longer independent.

    Its error has two parts: how much whole discussions differ, and which respondents were drawn.
    Talk can make respondents alike while their starting views still decide the result, so the
    second part is never taken as smaller than it was before the talk.

    Args:
        value: The estimate as if the respondents were independent.
        by_seed: The same quantity in each repeat of the discussion. One repeat gives no interval.
        before: The same quantity before the talk, if it was measured then.
    """
    repeats = estimate(by_seed)
    drawn = value.estimate
    if before and before.estimate.error > drawn.error:
        drawn = before.estimate
    error = math.hypot(drawn.error, repeats.error)
    return around(value.estimate.mean, error, drawn.runs, _welch(drawn, repeats))


def people_needed(
    sd: float, correlation: float, respondents: int, margin: float, power: float = 0.5
) -> int:
    """Return how many real answers bring half of a mean's 95% interval down to `margin`.

    Args:
        sd: The standard deviation of real answers, times the root of any design effect.
        correlation: The correlation between real and simulated answers.
        respondents: How many respondents are simulated, including those with a real answer.
        margin: The wanted half-width, or the true value that a test should detect.
        power: The chance of detecting that value. At 0.5, `margin` is the half-width.
    """

    def enough(people: int) -> bool:
        explained = correlation**2 * max(1 - people / respondents, 0)
        error = sd * math.sqrt((1 - explained) / people)
        return bool(
            error * scipy.special.stdtrit(people - 2, [1 - ALPHA / 2, power]).sum() <= margin
        )

    return bisect_left(range(2**62), True, lo=FEWEST_REAL, key=enough)
