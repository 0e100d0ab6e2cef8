"""Short names for array types, and two small helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Matrix = Any  # a SciPy sparse array or LinearOperator; SciPy ships no types


def widened(array: NDArray[Any], width: int, fill: float) -> NDArray[Any]:
    """With more columns, as for the broadcasters who follow the agents."""
    if array.shape[-1] == width:
        return array
    room = np.full((*array.shape[:-1], width - array.shape[-1]), fill, array.dtype)
    return np.concatenate([array, room], axis=-1)


def typical(values: Floats, most: int) -> Ints:
    """Positions of values that stand for equal shares of all, so that any first few are fair."""
    order = np.argsort(values, kind="stable")
    parts = min(most, len(values))
    middles = order[((np.arange(parts) + 0.5) * len(values) / parts).astype(int)]
    return middles[np.argsort((np.arange(parts) - parts // 2) * 0.618034 % 1, kind="stable")]


def evenly(size: int, most: int) -> Ints:
    """Every position, or so many of them evenly spaced."""
    if size <= most:
        return np.arange(size)
    return np.linspace(0, size - 1, most).round().astype(np.int64)
