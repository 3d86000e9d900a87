"""Exact medians by group, of more values than fit in memory.

Each block sorts its values and keeps the two ends of every run of ``stride`` of them. The medians
of all lower and of all upper ends enclose the true one. With a stride of 1 they are equal. If they
differ, a second pass clips the values to them. That moves no median, and leaves so few distinct
values that all can be kept.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

GroupCodes = NDArray[np.intp]


class Stretches(NamedTuple):
    """Stretches of sorted values: the group, the least, the greatest and the number of them."""

    group: GroupCodes
    low: NDArray[Any]
    high: NDArray[Any]
    size: GroupCodes


def _sorted(values: NDArray[Any], codes: GroupCodes) -> tuple[NDArray[Any], GroupCodes]:
    if not codes.any():
        return np.sort(values), codes
    order = np.lexsort((values, codes))
    return values[order], codes[order]


def _runs(values: NDArray[Any], codes: GroupCodes, begins: NDArray[np.bool_]) -> Stretches:
    begins[:1] = True
    begins[1:] |= codes[1:] != codes[:-1]
    starts = np.flatnonzero(begins)
    count = np.diff(starts, append=len(values))
    return Stretches(codes[starts], values[starts], values[starts + count - 1], count)


def sketch(values: NDArray[Any], codes: GroupCodes, stride: int) -> Stretches:
    """Sum up a block's values, none of which is NaN, in runs of at most ``stride``."""
    begins = np.zeros(len(values), bool)
    begins[::stride] = True
    return _runs(*_sorted(values, codes), begins)


def clipped(
    values: NDArray[Any], codes: GroupCodes, low: NDArray[Any], high: NDArray[Any]
) -> Stretches:
    """Clip a block's values to the bounds of their groups, and count each distinct one."""
    values, codes = _sorted(np.clip(values, low[codes], high[codes]), codes)
    begins = np.zeros(len(values), bool)
    begins[1:] = values[1:] != values[:-1]
    return _runs(values, codes, begins)


def middles(parts: Sequence[Stretches], groups: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return lower and upper bounds on the two middle values of each group, each as (2, groups)."""
    runs = Stretches(*map(np.concatenate, zip(*parts, strict=True)))
    sizes = np.bincount(runs.group, runs.size, groups).astype(np.int64)
    filled = sizes > 0
    ranks = (np.cumsum(sizes) - sizes + np.stack([(sizes - 1) // 2, sizes // 2]))[:, filled]

    def select(values: NDArray[Any]) -> NDArray[Any]:
        order = np.argsort(values) if groups == 1 else np.lexsort((values, runs.group))
        found = np.full((2, groups), np.nan)
        found[:, filled] = values[order[np.cumsum(runs.size[order]).searchsorted(ranks, "right")]]
        return found

    low = select(runs.low)
    return low, low if np.array_equal(runs.low, runs.high) else select(runs.high)


def halfway(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Average the two middle values, even where their sum overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = first + second
        return np.where(np.isinf(total), first / 2 + second / 2, total / 2)
