"""A speaker has one stance on a topic with options. It stands in the row of the one spoken for."""

from collections.abc import Iterator

import numpy as np

from swaylab.numerics import options
from swaylab.numerics.arrays import Floats, Ints
from swaylab.sim.conditions import Conditions
from swaylab.spec.topics import blocks


def optioned(conditions: Conditions) -> Iterator[slice]:
    """The rows of each topic that has options."""
    return (rows for rows in blocks(conditions.topics) if conditions.topics[rows.start].option)


def spoken(stance: Ints, values: np.ndarray) -> np.ndarray:
    """Of one topic's rows, each speaker's value in the row of its stance."""
    return np.take_along_axis(values, (stance >= 0).argmax(axis=0)[None], axis=0)[0]


def shared_out(conditions: Conditions, stance: Ints, raw: Floats) -> Floats:
    """From the lean that was drawn in the row of each stance, evidence for every option."""
    for rows in optioned(conditions):
        lead = (stance[rows] >= 0).argmax(axis=0)
        lean = spoken(stance[rows], raw[rows])
        many = conditions.topics[rows.start].many
        raw[rows] = options.shares_of(lead, lean, len(raw[rows])) if many else [lean, 1 - lean]
    return raw
