"""What exact weighted quantiles need, such as the medians of ranges and of angles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SLACK = 1e-12
"""A cumulative weight that misses a quantile by this share of the total has reached it."""


def first_reaching(weights: NDArray[Any], goal: float) -> int:
    """Return the first position at which the cumulative weight reaches a goal."""
    cumulative = np.cumsum(weights, dtype=np.longdouble)  # a long float64 sum drifts past SLACK
    return min(int(np.searchsorted(cumulative, goal)), len(weights) - 1)


def merge_equal_values(
    values: NDArray[Any], weights: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct values in ascending order, and the weight of each."""
    order = np.argsort(values)
    found, starts = np.unique(values[order], return_index=True)
    return found, np.add.reduceat(weights[order], starts)
