"""The loops over range pixels. Each reads a tile once, and prepares its pixels on the way.

They select and never branch, so that they vectorise, and they sum in float64. They take:

- ``planes``: the prediction, the reference, the support, and the validity of the reference and of
  the prediction, and then the factor of each side. A mask of one row stands for every row.
- ``caps``: the least and the greatest valid reference.
- ``inverse``: whether the prediction is a range, a scale and a shift of its inverse, and the low
  and high bounds of the result.
- ``linear``: a scale and a shift of the prediction, its bounds, and the reference's bounds.

A step that is None is compiled away. A *line* is one statistic's sum for each row of a tile.
"""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.jit import kernel, pixel_step, prefer_wide_vectors, summing_kernel, trailing_zeros
from ...core.metrics import Floats, Indices

Bounds = tuple[float, float]
Planes = tuple[Any, ...]
Adjustment = tuple[float, ...] | None
Bins = NDArray[np.uint32]

CORE_LINES, LOG_LINES = 10, 5
BINS = 2**16
TINY = sys.float_info.min
_LN_2 = math.log(2)


@pixel_step
def _within(r: float, caps: Bounds | None) -> Any:
    """Test the caps. NaN is outside none, and so stays an error."""
    return True if caps is None else (not r < caps[0]) & (not r > caps[1])


@pixel_step
def _clamp(value: float, low: float, high: float) -> Any:
    value = low if value < low else value
    return high if value > high else value


@pixel_step
def _adjust(p: float, r: float, inverse: Adjustment, linear: Adjustment) -> Any:
    """Apply the alignment and the clipping to one pixel."""
    if inverse is not None:
        is_range, scale, shift, low, high = inverse
        # A range of 0 or less has no inverse, and counts as the nearest there is.
        p = 1 / _clamp(p, TINY, np.inf) if is_range else p
        p = 1 / _clamp(scale * p + shift, low, high)
    if linear is not None:
        scale, shift, low, high, reference_low, reference_high = linear
        p, r = _clamp(scale * p + shift, low, high), _clamp(r, reference_low, reference_high)
    return p, r


@pixel_step
def _is_float32(plane: Any) -> Any:
    """Tell, while compiling, whether a plane is float32."""
    return plane.dtype.type(1 + 2**-30) == 1 and plane.dtype.type(0.5) != 0


@pixel_step
def _value(row: Any, column: int, factor: float) -> Any:
    """Return one pixel. Only integers have a factor, and that test is compiled away."""
    return row[column] * factor if row.dtype.type(0.5) == 0 else np.float64(row[column])


@pixel_step
def _rows(planes: Planes, row: int) -> Any:
    """Return one row of each of the planes."""
    p, r, support, true_ok, pred_ok, _, _ = planes
    masks = support[row % len(support)], true_ok[row % len(true_ok)], pred_ok[row % len(pred_ok)]
    return p[row], r[row], masks[0], masks[1], masks[2]


@kernel
def adjusted_planes(
    planes: Planes, caps: Bounds | None, inverse: Adjustment, linear: Adjustment, out: Planes
) -> None:
    """Write out both sides as `error_sums` sees them, and where the reference is valid."""
    prefer_wide_vectors()
    shape, (prediction, reference, capped) = planes[1].shape, out
    for row in range(shape[0]):
        predicted, true, _, true_ok, _ = _rows(planes, row)
        for column in range(shape[1]):
            p, r = _value(predicted, column, planes[5]), _value(true, column, planes[6])
            capped[row, column] = true_ok[column] & _within(r, caps)
            prediction[row, column], reference[row, column] = _adjust(p, r, inverse, linear)


@summing_kernel
def error_sums(
    planes: Planes,
    caps: Bounds | None,
    inverse: Adjustment,
    linear: Adjustment,
    lowest: float | None,
    log_floor: float | None,
    ratios: Floats,
) -> tuple[Floats, bool, int, float]:
    """Return unweighted sums over (statistic, row), and three facts about the raw values.

    They are whether some value may be no range, how many references are 0, and the largest one.

    The lines are those of ``CORE_STATISTICS``, then of ``LOG_STATISTICS`` over the predictions
    above ``log_floor``, then a count for each of the ``ratios``. No prediction may be below
    ``lowest``.
    """
    prefer_wide_vectors()
    height, width = planes[1].shape
    sums = np.empty((CORE_LINES + LOG_LINES + len(ratios), height))
    # One prepared row, which stays in the cache for the logarithms and the further ratios.
    p_row, r_row, scratch = np.empty(width), np.empty(width), np.empty(width)
    # 1.25³ times a float32 is exact in float64, so the deltas then need no division.
    exact_products = (
        inverse is None and linear is None and _is_float32(planes[0]) and _is_float32(planes[1])
    )
    suspect, zeros, peak_bits = False, 0, np.uint64(0)
    for row in range(height):
        predicted, true, support, true_ok, pred_ok = _rows(planes, row)
        supported = comparable = relative = within1 = within2 = within3 = 0
        absolute = squared = absolute_relative = squared_relative = finite_check = 0.0
        for column in range(width):
            p, r = _value(predicted, column, planes[5]), _value(true, column, planes[6])
            is_supported = support[column] & true_ok[column] & _within(r, caps)
            is_comparable = is_supported & pred_ok[column]
            if lowest is not None:
                suspect |= is_comparable & (p < lowest)
            zeros += is_supported & (r == 0)
            # The bits of ranges ascend with them. Those of NaN and of negative numbers follow.
            peak_bits = max(
                peak_bits, np.float64(r if is_supported & (r != 0) else 0.0).view(np.uint64)
            )
            if linear is not None:  # whose bounds would hide an infinity
                finite_check += p if is_comparable else 0.0
            p, r = _adjust(p, r, inverse, linear)
            is_relative = is_comparable & (r > 0)
            error = abs(p - r) if is_comparable else 0.0
            relative_error = error / r if is_relative else 0.0
            larger, smaller = (p if p > r else r), (r if p > r else p)
            if not exact_products:
                larger, smaller = larger / smaller, 1.0
            positive = is_relative & (p > 0)
            counted = (
                is_comparable if exact_products else positive
            )  # no product of 0 or less passes
            supported += is_supported
            comparable += is_comparable
            relative += is_relative
            absolute += error
            squared += error * error
            absolute_relative += relative_error
            squared_relative += relative_error * error
            within1 += counted & (larger < 1.25 * smaller)
            within2 += counted & (larger < 1.25**2 * smaller)
            within3 += counted & (larger < 1.25**3 * smaller)
            if log_floor is not None:
                p_row[column], r_row[column] = p if positive else 0.0, r
        # A NaN or an infinity shows in the sums, which is cheaper than testing each value.
        suspect |= not abs(finite_check) + absolute < np.inf
        line = sums[:, row]
        line[0], line[1], line[2] = supported, comparable, relative
        line[3], line[4], line[5], line[6] = absolute, squared, absolute_relative, squared_relative
        line[7], line[8], line[9] = within1, within2, within3
        if log_floor is not None:
            if log_floor < np.inf:
                _log_sums(p_row, r_row, log_floor, scratch, line[CORE_LINES:])
            if len(ratios):
                _count_within(p_row, r_row, ratios, scratch, line[CORE_LINES + LOG_LINES :])
    peak = np.uint64(peak_bits).view(np.float64)
    return sums, suspect or not 0 <= peak < np.inf, zeros, peak


@summing_kernel
def _log_sums(p_row: Floats, r_row: Floats, floor: float, logs: Floats, line: Floats) -> None:
    """Sum ln(p / r). ``math.log`` would keep the loop from vectorising, so it is a series.

    The bits of p and r give a power of two that brings p / r within 2^±0.6 of 1. There,
    ln(x) = 2 atanh(s) with s = (x - 1) / (x + 1), and ten terms reach the last bit.
    """
    prefer_wide_vectors()
    count, total, absolute, squared = 0, 0.0, 0.0, 0.0
    for column in range(len(p_row)):
        p = p_row[column]
        p_bits, r_bits = np.float64(p).view(np.int64), np.float64(r_row[column]).view(np.int64)
        power = (p_bits - r_bits + 2**51) >> 52
        near = np.int64(r_bits + (power << 52)).view(np.float64)
        s = (p - near) / (p + near)
        s2 = s * s
        s4 = s2 * s2
        even = 2 + s4 * (2 / 5 + s4 * (2 / 9 + s4 * (2 / 13 + s4 * (2 / 17))))
        odd = 2 / 3 + s4 * (2 / 7 + s4 * (2 / 11 + s4 * (2 / 15 + s4 * (2 / 19))))
        log = power * _LN_2 + s * (even + s2 * odd) if p > floor else 0.0
        logs[column] = log
        count += p > floor
        total += log
        absolute += abs(log)
        squared += log * log
    mean = total / max(count, 1)
    spread = squared - total * mean
    if spread < squared / 100:  # the difference has lost digits
        spread = 0.0
        for column in range(len(p_row)):
            deviation = logs[column] - mean if p_row[column] > floor else 0.0
            spread += deviation * deviation
    line[0], line[1], line[2], line[3], line[4] = count, total, absolute, squared, spread


@kernel
def _count_within(
    p_row: Floats, r_row: Floats, ratios: Floats, quotients: Floats, line: Floats
) -> None:
    """Count a row's pixels whose max(p/r, r/p) is under each of the ratios."""
    for column in range(len(p_row)):
        p, r = p_row[column], r_row[column]
        quotients[column] = (p if p > r else r) / (r if p > r else p) if p > 0 else np.inf
    for position, ratio in enumerate(ratios):
        count = 0
        for column in range(len(p_row)):
            count += quotients[column] < ratio
        line[position] = count


@summing_kernel
def moments(planes: Planes, caps: Bounds | None, is_range: bool | None) -> tuple[Floats, bool]:
    """Return each row's count, means of x and y, and centred sums of x² and xy.

    x is the prediction and y the reference. Unless ``is_range`` is None, y is the inverse, and so
    is x if it is true. Also tell whether any pixel is comparable.
    """
    prefer_wide_vectors()
    height, width = planes[1].shape
    sums, xs, ys = np.empty((5, height)), np.empty(width), np.empty(width)
    kept, any_comparable = np.empty(width, np.bool_), False
    for row in range(height):
        predicted, true, support, true_ok, pred_ok = _rows(planes, row)
        count, total_x, total_y, xx, xy = 0, 0.0, 0.0, 0.0, 0.0
        for column in range(width):
            x, y = _value(predicted, column, planes[5]), _value(true, column, planes[6])
            ok = support[column] & true_ok[column] & pred_ok[column] & _within(y, caps)
            any_comparable |= ok
            if is_range is not None:
                ok &= (y > 0) & ((x > 0) | (not is_range))
                x, y = 1 / _clamp(x, TINY, np.inf) if is_range else x, 1 / y
            xs[column], ys[column], kept[column] = x, y, ok
            count += ok
            total_x += x if ok else 0.0
            total_y += y if ok else 0.0
        mean_x, mean_y = total_x / max(count, 1), total_y / max(count, 1)
        for column in range(width):
            dx = xs[column] - mean_x if kept[column] else 0.0
            dy = ys[column] - mean_y if kept[column] else 0.0
            xx += dx * dx
            xy += dx * dy
        sums[0, row], sums[1, row], sums[2, row] = count, mean_x, mean_y
        sums[3, row], sums[4, row] = xx, xy
    return sums, any_comparable


@summing_kernel
def reweighted_sums(planes: Planes, caps: Bounds | None, scale: float) -> Floats:
    """Return each row's sums of w·r and w·p, with w = p / |scale·p - r|, or 1 for a scale of NaN.

    A prediction that is negative, or not finite, counts as 0.
    """
    prefer_wide_vectors()
    height, width = planes[1].shape
    sums, first = np.empty((2, height)), math.isnan(scale)
    for row in range(height):
        predicted, true, support, true_ok, pred_ok = _rows(planes, row)
        above, below = 0.0, 0.0
        for column in range(width):
            p, r = _value(predicted, column, planes[5]), _value(true, column, planes[6])
            ok = support[column] & true_ok[column] & pred_ok[column] & _within(r, caps)
            p = p if (p > 0) & (p < np.inf) else 0.0
            weight = 1.0 if first else p / _clamp(abs(scale * p - r), 1e-8, np.inf)
            above += weight * r if ok else 0.0
            below += weight * p if ok else 0.0
        sums[0, row], sums[1, row] = above, below
    return sums


@pixel_step
def _bin(value: float) -> Any:
    """Return the first 16 bits of a value as float32, in a form that ascends with it."""
    bits = np.float32(value).view(np.int32) >> 16
    return np.uint32((bits ^ (bits >> 16 & 0x7FFF)) + BINS // 2)


@kernel
def _bin_row(planes: Planes, caps: Bounds | None, row: int, p_bins: Bins, r_bins: Bins) -> None:
    """Find the bins of one row. What is not comparable gets the bin ``BINS``."""
    prefer_wide_vectors()
    predicted, true, support, true_ok, pred_ok = _rows(planes, row)
    for column in range(len(true)):
        p, r = _value(predicted, column, planes[5]), _value(true, column, planes[6])
        ok = support[column] & true_ok[column] & pred_ok[column] & _within(r, caps)
        p_bins[column] = _bin(p) if ok else np.uint32(BINS)
        r_bins[column] = _bin(r) if ok else np.uint32(BINS)


@kernel
def histograms(planes: Planes, caps: Bounds | None, weights: Indices, found: Indices) -> None:
    """Find the weight in each bin, of the prediction and of the reference."""
    height, width = planes[1].shape
    quarter = (width + 3) // 4
    found[:] = 0
    p_bins, r_bins = np.full(4 * quarter, BINS, np.uint32), np.full(4 * quarter, BINS, np.uint32)
    p_found, r_found = found[0], found[1]
    p_parts, r_parts = p_bins.reshape(4, quarter), r_bins.reshape(4, quarter)
    for row in range(height):
        _bin_row(planes, caps, row, p_bins, r_bins)
        weight = weights[row]
        # Neighbours mostly share a bin, and each would wait for the one before.
        for column in range(quarter):
            for part in range(4):
                p_found[p_parts[part, column]] += weight
                r_found[r_parts[part, column]] += weight


@kernel
def inside_bins(
    planes: Planes, caps: Bounds | None, weights: Indices, bins: Any, values: Floats, held: Indices
) -> Any:
    """List each side's values from one bin to another, with their weights, by way of some room."""
    height, width = planes[1].shape
    p_bins, r_bins = np.empty(width, np.uint32), np.empty(width, np.uint32)
    inside, p_count, r_count = np.zeros(-(-width // 8) * 8, np.uint8), 0, 0
    for row in range(height):
        _bin_row(planes, caps, row, p_bins, r_bins)
        p, r, weight = planes[0][row], planes[1][row], weights[row]
        p_count = _append(
            p, planes[5], p_bins, bins[0], weight, values[0], held[0], inside, p_count
        )
        r_count = _append(
            r, planes[6], r_bins, bins[1], weight, values[1], held[1], inside, r_count
        )
    return (
        (values[0, :p_count].copy(), held[0, :p_count].copy()),
        (values[1, :r_count].copy(), held[1, :r_count].copy()),
    )


@kernel
def _append(
    row: Any,
    factor: float,
    bins: Any,
    wanted: Indices,
    weight: int,
    values: Floats,
    held: Indices,
    inside: Any,
    at: int,
) -> int:
    first, span = np.uint32(wanted[0]), np.uint32(wanted[1] - wanted[0])
    for column in range(len(row)):
        inside[column] = np.uint32(bins[column] - first) <= span
    words = inside.view(np.uint64)  # few pixels are inside, so eight are skipped at a time
    for number, word in enumerate(words):
        while word:
            column = 8 * number + int(np.int64(trailing_zeros(word))) // 8
            values[at], held[at] = _value(row, column, factor), weight
            at, word = at + 1, word & (word - np.uint64(1))
    return at


@kernel
def select(values: Floats, weights: Indices, goal: int) -> float:
    """Return the least value with at least the weight ``goal`` at or below it, by quickselect."""
    values, weights, count = values.copy(), weights.copy(), len(values)
    pivot, state = np.nan, 1
    while count:
        state = state * 48271 % (2**31 - 1)  # a fixed place would be slow on a wall's profile
        pivot, below, equal = values[state % count], 0, 0
        for i in range(count):
            below += weights[i] if values[i] < pivot else 0
            equal += weights[i] if values[i] == pivot else 0
        if below < goal <= below + equal:
            break
        lower, kept = goal <= below, 0
        goal -= 0 if lower else below + equal
        for i in range(count):
            value = values[i]
            values[kept], weights[kept] = value, weights[i]
            kept += value < pivot if lower else value > pivot
        count = kept
    return pivot
