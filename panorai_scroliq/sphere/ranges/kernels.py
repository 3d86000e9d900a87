"""The loops over range pixels. Each reads its arrays once, and gives unweighted sums by row.

They select and never branch, so that they vectorise, and they sum in float64. A mask of one row
stands for every row.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.jit import summing_kernel


@summing_kernel
def error_sums(
    prediction: Any, reference: Any, support: Any, reference_valid: Any, valid: Any, lowest: float
) -> tuple[NDArray[np.float64], bool]:
    """Give the lines of ``CORE_STATISTICS``, and whether some value may be no range."""
    height, width = reference.shape
    sums = np.empty((10, height))
    suspect = False
    for row in range(height):
        predicted, true = prediction[row], reference[row]
        covered = support[row % len(support)]
        true_ok = reference_valid[row % len(reference_valid)]
        predicted_ok = valid[row % len(valid)]
        supported = comparable = relative = within1 = within2 = within3 = 0
        absolute = squared = absolute_relative = squared_relative = witness = 0.0
        for column in range(width):
            p, r = np.float64(predicted[column]), np.float64(true[column])
            is_supported = covered[column] & true_ok[column]
            is_comparable = is_supported & predicted_ok[column]
            is_relative = is_comparable & (r > 0)
            suspect |= (is_supported & (r < 0)) | (is_comparable & (p < lowest))
            witness += r if is_supported else 0.0
            error = abs(p - r) if is_comparable else 0.0
            relative_error = error / r if is_relative else 0.0
            quotient = (p if p > r else r) / (r if p > r else p)
            positive = is_relative & (p > 0)
            supported += is_supported
            comparable += is_comparable
            relative += is_relative
            absolute += error
            squared += error * error
            absolute_relative += relative_error
            squared_relative += relative_error * error
            within1 += positive & (quotient < 1.25)
            within2 += positive & (quotient < 1.25**2)
            within3 += positive & (quotient < 1.25**3)
        # A NaN or an infinity shows in the sums, which is cheaper than testing each value.
        suspect |= not witness + absolute < np.inf
        sums[0, row], sums[1, row], sums[2, row] = supported, comparable, relative
        sums[3, row], sums[4, row] = absolute, squared
        sums[5, row], sums[6, row] = absolute_relative, squared_relative
        sums[7, row], sums[8, row], sums[9, row] = within1, within2, within3
    return sums, suspect


@summing_kernel
def log_sums(logarithm: Any, kept: Any) -> NDArray[np.float64]:
    """Give the lines of ``LOG_STATISTICS`` from ln(p / r)."""
    height, width = logarithm.shape
    sums = np.empty((5, height))
    for row in range(height):
        values, ok = logarithm[row], kept[row]
        count, total, absolute, squared, spread = 0, 0.0, 0.0, 0.0, 0.0
        for column in range(width):
            value = values[column] if ok[column] else 0.0
            count += ok[column]
            total += value
            absolute += abs(value)
            squared += value * value
        mean = total / max(count, 1)
        for column in range(width):
            deviation = values[column] - mean if ok[column] else 0.0
            spread += deviation * deviation
        sums[0, row], sums[1, row], sums[2, row] = count, total, absolute
        sums[3, row], sums[4, row] = squared, spread
    return sums


@summing_kernel
def moments(x: Any, y: Any, kept: Any) -> NDArray[np.float64]:
    """Give each row's count, means of x and y, and centred sums of x² and xy."""
    height, width = x.shape
    sums = np.empty((5, height))
    for row in range(height):
        xs, ys, ok = x[row], y[row], kept[row % len(kept)]
        count, total_x, total_y, xx, xy = 0, 0.0, 0.0, 0.0, 0.0
        for column in range(width):
            count += ok[column]
            total_x += xs[column] if ok[column] else 0.0
            total_y += ys[column] if ok[column] else 0.0
        mean_x, mean_y = total_x / max(count, 1), total_y / max(count, 1)
        for column in range(width):
            dx = xs[column] - mean_x if ok[column] else 0.0
            dy = ys[column] - mean_y if ok[column] else 0.0
            xx += dx * dx
            xy += dx * dy
        sums[0, row], sums[1, row], sums[2, row] = count, mean_x, mean_y
        sums[3, row], sums[4, row] = xx, xy
    return sums
