"""The nine stances into which an opinion is binned before it is put into words."""

import numpy as np

from swaylab.numerics.arrays import Floats, Ints

EDGES = np.array([0, 0.10, 0.25, 0.40, 0.45, 0.55, 0.60, 0.75, 0.90, 1])
MIDPOINTS = (EDGES[:-1] + EDGES[1:]) / 2
STANCES = len(MIDPOINTS)
TORN = STANCES // 2


def stance_of(opinion: Floats) -> Ints:
    """From 0 to 8. An opinion on an edge takes the firmer stance, so that the sides mirror."""
    stance = np.zeros(np.shape(opinion), np.int8)
    for edge in EDGES[1:-1]:
        stance += opinion > edge + 1e-12 if edge < 0.5 else opinion >= edge - 1e-12
    return stance
