"""Where a run's mean opinion should end, from a fit to a pilot."""

import math
from collections.abc import Sequence

import numpy as np

from swaylab.analysis.fits.fit import Fit
from swaylab.analysis.fits.models import MODELS
from swaylab.analysis.fits.panel import Panel, Series
from swaylab.analysis.stats.estimates import Estimate, around, average
from swaylab.numerics.arrays import Floats, Matrix


def forecast(fit: Fit, starts: Sequence[tuple[Floats, Matrix]], rounds: int) -> Estimate:
    """With a band for the fit's uncertainty, the runs, and the held-out error."""
    name = "full" if fit.attracted else "fj"
    # The pilot's classes of agent are its own, and say nothing of the study's agents.
    found = fit.placing(None) if fit.attracted else fit.parameters(name)
    step = 1e-6
    padded = (np.pad(x[None], ((0, rounds), (0, 0)), constant_values=np.nan) for x, _ in starts)
    panel = Panel.of(
        [Series(x, [w], scored=False) for x, (_, w) in zip(padded, starts, strict=True)]
    )
    nudged = found.p[:, None] + step * np.eye(len(found.p) + 1)[1:]
    x = panel.start[:, None] + 0 * nudged[0]
    for x in found.model.roll(panel, nudged):  # noqa: B007
        pass
    means = np.bincount(panel.series, x[:, 0]) / np.bincount(panel.series)
    slope = (x[:, 1:] - x[:, :1]).mean(axis=0) / step
    errors = fit.errors(MODELS[name])
    missed = np.array(
        [average(errors[fit.panel.series == each]) for each in np.unique(fit.panel.series)]
    )
    variance = np.nan_to_num(slope @ found.covariance @ slope) + means.var() + average(missed**2)
    # Errors are squared about zero, so no degree of freedom goes to a mean. One run gives no band.
    runs = len(missed)
    freedom = runs if runs > 1 else 0
    return around(float(means.mean()), math.sqrt(variance), runs, freedom).within(0, 1)
