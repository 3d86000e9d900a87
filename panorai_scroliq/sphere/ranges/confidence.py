"""The metrics of a prediction's confidence: how well it ranks the pixels by their error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.jit import kernel
from ...core.metrics import Bools, Floats, Indices, ratio
from ...engine.buffers import empty
from ..panoramas.quantiles import SLACK
from ..panoramas.tiles import Tile, as_floats, read_only

CONFIDENCE, ERROR, WEIGHT, _ERROR_RANK = range(4)
"""The columns of a table with a row for each pixel, so that one pixel is one cache miss."""
_AHEAD = 256


def pixel_table(prepared: Tile, weights: Floats) -> Floats:
    """Return the table of a tile's comparable pixels, given the weight of one in each row."""
    kept, confidence = read_only(prepared.masks()[1]), as_floats(prepared.further["confidence"])
    table = empty((kept.size, 4))[: np.count_nonzero(kept)]
    p, r, weights = map(read_only, (prepared.prediction, prepared.reference, weights))
    _fill_table(table, confidence, p, r, weights, kept)
    return table


def confidence_fault(prepared: Tile) -> str:
    """Describe a confidence that is not finite where it counts."""
    bad = ~np.isfinite(prepared.further["confidence"])
    return prepared.describe_fault("confidence", bad, prepared.comparable())


def confidence_figures(table: Floats) -> tuple[float, float, float]:
    """Return Spearman's correlation, and the mean errors of the top and the bottom quartile."""
    if not len(table):
        return np.nan, np.nan, np.nan
    _rank_errors(table, *_sort_column(table, ERROR))
    total = table[:, WEIGHT].sum()
    moments, top, bottom = _sums_by_confidence(table, *_sort_column(table, CONFIDENCE), total)
    x, y, xx, yy, xy = np.array(moments) / total
    spearman = ratio(xy - x * y, np.sqrt((xx - x * x) * (yy - y * y)))
    return float(np.clip(spearman, -1, 1)), ratio(*top), ratio(*bottom)


def _sort_column(table: Floats, column: int) -> tuple[Indices, Bools]:
    """Return the order that sorts a column, and where each run of equal values ends in it.

    Sorting words that hold a value's first bits and its row is some times quicker than argsort.
    """
    rows = (1 << len(table).bit_length()) - 1
    words = _sort_keys(table, column, rows)
    words.sort()
    return words, _break_ties(table, column, rows, words)


@kernel
def _fill_table(
    table: Floats, confidence: NDArray[Any], p: Floats, r: Floats, weights: Floats, kept: Bools
) -> None:
    at = 0
    for row in range(kept.shape[0]):
        for x in range(kept.shape[1]):
            if kept[row, x]:
                table[at, CONFIDENCE] = confidence[row, x] + 0.0  # which turns -0 into 0
                table[at, ERROR], table[at, WEIGHT] = abs(p[row, x] - r[row, x]), weights[row]
                at += 1


@kernel
def _sort_keys(table: Floats, column: int, rows: int) -> Indices:
    """Pack the leading bits of each value and its row into one integer that sorts alike."""
    words = np.empty(len(table), np.int64)
    for row in range(len(table)):
        bits = np.float64(table[row, column]).view(np.int64)
        words[row] = (bits ^ (bits >> 63 & 0x7FFFFFFFFFFFFFFF)) & ~rows | row  # which ascends
    return words


@kernel
def _break_ties(table: Floats, column: int, rows: int, words: Indices) -> Bools:
    """Reduce sorted keys to their rows, sort keys that tie by value, and mark each run's end."""
    ends, start = np.ones(len(words), np.bool_), 0
    while start < len(words):
        stop, alike = start, words[start] | rows
        while stop < len(words) and words[stop] | rows == alike:
            words[stop] &= rows
            stop += 1
        equal = True
        for at in range(start + 1, stop):
            equal &= table[words[at], column] == table[words[start], column]
            ends[at - 1] = False
        if not equal:
            own = words[start:stop]
            values = np.array([table[row, column] for row in own])
            order, before = np.argsort(values, kind="mergesort"), own.copy()
            for at in range(len(own)):
                own[at] = before[order[at]]
                ends[start + at] = at + 1 == len(own) or values[order[at]] != values[order[at + 1]]
        start = stop
    return ends


@kernel
def _rank_errors(table: Floats, order: Indices, ends: Bools) -> None:
    """Give each pixel its average rank. They count from the middle, so that moments keep digits."""
    start = 0
    for last in range(len(order)):
        if ends[last]:
            for at in range(start, last + 1):
                table[order[at], _ERROR_RANK] = (start + last + 1 - len(order)) / 2
            start = last + 1


@kernel
def _sums_by_confidence(table: Floats, order: Indices, ends: Bools, total: float) -> Any:
    """Return the weighted sums of x, y, x², y² and xy of the ranks, and each quartile's sums."""
    sx = sy = sxx = syy = sxy = top = top_weight = bottom = bottom_weight = 0.0
    weight = error = run_y = passed = lost = 0.0
    start, in_bottom, ahead = 0, True, np.empty((_AHEAD, 3))
    for last in range(len(order)):
        if not last % _AHEAD:  # in a loop of their own, the cache misses overlap
            for at, row in enumerate(order[last : last + _AHEAD]):
                ahead[at] = table[row, WEIGHT], table[row, ERROR], table[row, _ERROR_RANK]
        w, e, y = ahead[last % _AHEAD, 0], ahead[last % _AHEAD, 1], ahead[last % _AHEAD, 2]
        weight, error, run_y = weight + w, error + w * e, run_y + w * y
        syy += w * y * y
        step = w - lost  # Kahan's sum, since a long plain one drifts past SLACK
        passed, lost = passed + step, (passed + step - passed) - step
        if ends[last]:
            x = (start + last + 1 - len(order)) / 2
            sx, sy, sxx, sxy = sx + weight * x, sy + run_y, sxx + weight * x * x, sxy + x * run_y
            if in_bottom:
                bottom, bottom_weight = bottom + error, bottom_weight + weight
                in_bottom = passed < (0.25 - SLACK) * total
            if passed >= (0.75 - SLACK) * total:
                top, top_weight = top + error, top_weight + weight
            weight, error, run_y, start = 0.0, 0.0, 0.0, last + 1
    return (sx, sy, sxx, syy, sxy), (top, top_weight), (bottom, bottom_weight)
