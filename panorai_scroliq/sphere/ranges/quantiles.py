"""Weighted quantiles, and what a prediction's confidence says about its error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.metrics import ratio

SLACK = 1e-12
"""A cumulative weight that misses a quantile by this share of the total has reached it."""


def reached(weights: NDArray[Any], goal: float) -> int:
    """Return the first position at which the cumulative weight reaches a goal."""
    cumulative = np.cumsum(weights, dtype=np.longdouble)  # a long float64 sum drifts past SLACK
    return min(int(np.searchsorted(cumulative, goal)), len(weights) - 1)


def distinct(values: NDArray[Any], weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct values in ascending order, and the weight of each."""
    order, starts = _runs(values)
    return values[order[starts]], np.add.reduceat(weights[order], starts)


def _runs(values: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the order that sorts values, and where each run of equal ones starts in it."""
    order = np.argsort(values)
    ascending = values[order]
    changes = np.concatenate([np.ones(min(len(values), 1), bool), ascending[1:] != ascending[:-1]])
    return order, np.flatnonzero(changes)


def _average_ranks(order: NDArray[np.intp], starts: NDArray[np.intp]) -> NDArray[np.float64]:
    lengths = np.diff(starts, append=len(order))
    ranks = np.empty(len(order))
    ranks[order] = np.repeat(starts + (lengths - 1) / 2, lengths)
    return ranks


def confidence_figures(
    confidence: NDArray[Any], error: NDArray[Any], weights: NDArray[Any]
) -> tuple[float, float, float]:
    """Return Spearman's correlation, and the mean errors of the top and the bottom quartile."""
    if not len(error):
        return np.nan, np.nan, np.nan
    total = weights.sum()
    by_confidence, by_error = _runs(confidence), _runs(error)

    spearman = np.nan
    if len(by_confidence[1]) > 1 and len(by_error[1]) > 1:
        x, y = (_average_ranks(*runs) for runs in (by_confidence, by_error))
        x -= (weights * x).sum() / total
        y -= (weights * y).sum() / total
        spread = np.sqrt((weights * x * x).sum() * (weights * y * y).sum())
        spearman = np.clip((weights * x * y).sum() / spread, -1, 1)

    order, starts = by_confidence
    run_weights = np.add.reduceat(weights[order], starts)
    run_errors = np.add.reduceat((weights * error)[order], starts)
    low, high = (reached(run_weights, (q - SLACK) * total) for q in (0.25, 0.75))
    top, bottom = (
        ratio(run_errors[part].sum(), run_weights[part].sum())
        for part in (slice(high, None), slice(low + 1))
    )
    return spearman, top, bottom
