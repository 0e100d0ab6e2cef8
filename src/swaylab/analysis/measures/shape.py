"""How opinions lie: in camps, in clusters, and along edges."""

import math

import numpy as np

from swaylab.analysis.stats.estimates import average
from swaylab.dynamics.arrays import Flags, Floats, Matrix
from swaylab.rounds.messages import Delivery

APART, WITHIN = 0.02, 0.05  # clusters are further apart than the first, and within the second


def bimodality(opinions: Floats) -> float:
    """(skewness² + 1) / kurtosis: 1 for two camps, 5/9 for an even spread, 1/3 for one bell."""
    centred = opinions - average(opinions)
    squared = centred * centred
    variance = float(average(squared))
    if not variance > 1e-16:
        return math.nan
    return float(
        (average(squared * centred) ** 2 / variance**3 + 1)
        * variance**2
        / average(squared * squared)
    )


def edge_agreement(delivery: Delivery, opinions: Floats) -> float:
    """The correlation between a listener's opinion and a speaker's, over edges by trust."""
    trust: Matrix = delivery.trust
    x = np.pad(
        opinions - average(opinions), (0, trust.shape[0] - len(opinions)), constant_values=np.nan
    )
    known: Flags = ~np.isnan(x)
    x, listens = np.where(known, x, 0), known & (delivery.network.degree > 0)
    weight, heard, heard_squared = (listens * (trust @ each) for each in (known * 1.0, x, x * x))
    if (total := weight.sum()) <= 0:
        return math.nan
    own, other = weight @ x / total, heard.sum() / total
    scale = (weight @ (x * x) / total - own**2) * (heard_squared.sum() / total - other**2)
    return (
        float((x @ heard / total - own * other) / math.sqrt(scale)) if scale > 1e-32 else math.nan
    )


def clusters(opinions: Floats) -> Floats | None:
    """The centres of tight groups with gaps between them, if opinions have fallen into such."""
    ordered = np.sort(opinions[~np.isnan(opinions)])
    firsts = np.flatnonzero(np.diff(ordered, prepend=-1) > APART)
    sizes = np.diff(firsts, append=len(ordered))
    if not 0 < 2 * len(firsts) <= len(ordered):
        return None
    if (ordered[firsts + sizes - 1] - ordered[firsts] > WITHIN).any():
        return None
    return np.add.reduceat(ordered, firsts) / sizes
