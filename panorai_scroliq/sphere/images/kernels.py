"""The loops over image pixels, as (channel, row, column). Each gives unweighted sums by row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter, uniform_filter

from ...core.jit import summing_kernel
from ...core.metrics import Bools, Floats

Pixels = NDArray[np.floating]
Constants = tuple[float, float, float]
RADIUS = 5
_SIZE = 2 * RADIUS + 1
_GAUSSIAN = np.exp(-(np.arange(-RADIUS, RADIUS + 1) ** 2) / (2 * 1.5**2))
_GAUSSIAN /= _GAUSSIAN.sum()


@summing_kernel
def error_sums(prediction: Pixels, reference: Pixels, supported: Bools, comparable: Bools) -> Any:
    """Return the lines of ``ERROR_STATISTICS``."""
    channels, height, width = reference.shape
    sums = np.zeros((3, height))
    for row in range(height):
        ok = comparable[row]
        sums[0, row], sums[1, row] = supported[row].sum(), ok.sum()
        for channel in range(channels):
            predicted, true, total = prediction[channel, row], reference[channel, row], 0.0
            for column in range(width):
                error = np.float64(predicted[column]) - np.float64(true[column])
                total += error * error if ok[column] else 0.0
            sums[2, row] += total / channels
    return sums


@summing_kernel
def _pad(line: NDArray[Any], wraps: bool) -> None:
    """Fill a line's margins from across the seam, or with zeros."""
    width = len(line) - 2 * RADIUS
    for offset in range(RADIUS):
        line[offset] = line[RADIUS + (offset - RADIUS) % width] if wraps else 0
        line[RADIUS + width + offset] = line[RADIUS + offset % width] if wraps else 0


@summing_kernel
def _whole_windows(
    comparable: Bools, row: int, wraps: bool, line: NDArray[Any], whole: Bools
) -> None:
    """Mark the columns of a row whose window is wholly comparable."""
    inner = line[RADIUS:-RADIUS]
    inner[:] = True
    for near in range(row - RADIUS, row + RADIUS + 1):
        ok = comparable[near]
        for column in range(len(inner)):
            inner[column] &= ok[column]
    _pad(line, wraps)
    for column in range(len(whole)):
        every = True
        for tap in range(_SIZE):
            every &= line[column + tap]
        whole[column] = every


@summing_kernel
def _blur_down(
    prediction: Pixels, reference: Pixels, wraps: bool, lines: tuple[Floats, ...]
) -> None:
    """Blur p, r, p² + r² and pr down one window's rows. SSIM needs only the sum of variances."""
    for column in range(reference.shape[1]):
        mean_p = mean_r = squares = product = 0.0
        for tap in range(_SIZE):
            p, r = np.float64(prediction[tap, column]), np.float64(reference[tap, column])
            mean_p += _GAUSSIAN[tap] * p
            mean_r += _GAUSSIAN[tap] * r
            squares += _GAUSSIAN[tap] * (p * p + r * r)
            product += _GAUSSIAN[tap] * (p * r)
        lines[0][RADIUS + column], lines[1][RADIUS + column] = mean_p, mean_r
        lines[2][RADIUS + column], lines[3][RADIUS + column] = squares, product
    for line in lines:
        _pad(line, wraps)


def ssim_constants(data_range: float, unbiased: float = 1, window_sum: float = 1) -> Constants:
    """Return SSIM's C1 and C2, adjusted for a factor on the variances, and the window's sum."""
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    return c1 / window_sum**2, c2 / (unbiased * window_sum), float(window_sum)


@summing_kernel
def _similarity(lines: tuple[Floats, ...], whole: Bools, constants: Constants) -> float:
    """Blur along the row, and sum the SSIM of its whole windows."""
    c1, c2, gain = constants
    total = 0.0
    for column in range(len(whole)):
        p = r = squares = product = 0.0
        for tap in range(_SIZE):
            p += _GAUSSIAN[tap] * lines[0][column + tap]
            r += _GAUSSIAN[tap] * lines[1][column + tap]
            squares += _GAUSSIAN[tap] * lines[2][column + tap]
            product += _GAUSSIAN[tap] * lines[3][column + tap]
        means = p * p + r * r
        ssim = (2 * p * r + c1) * (2 * (product - gain * p * r) + c2)
        ssim /= (means + c1) * (squares - gain * means + c2)
        total += ssim if whole[column] else 0.0
    return total


@summing_kernel
def ssim_sums(
    prediction: Pixels, reference: Pixels, comparable: Bools, wraps: bool, constants: Constants
) -> Floats:
    """Return the lines of ``SSIM_STATISTICS``. The first and the last rows have no window."""
    channels, height, width = reference.shape
    sums = np.zeros((2, height))
    padded = width + 2 * RADIUS
    lines = (np.empty(padded), np.empty(padded), np.empty(padded), np.empty(padded))
    line, whole = np.empty(padded, np.bool_), np.empty(width, np.bool_)
    for row in range(RADIUS, height - RADIUS):
        _whole_windows(comparable, row, wraps, line, whole)
        sums[0, row] = whole.sum()
        rows = slice(row - RADIUS, row + RADIUS + 1)
        for channel in range(channels):
            _blur_down(prediction[channel][rows], reference[channel][rows], wraps, lines)
            sums[1, row] += _similarity(lines, whole, constants) / channels
    return sums


def plain_ssim_sums(
    prediction: Pixels, reference: Pixels, comparable: Bools, data_range: float
) -> Floats:
    """Return the lines of ``PLAIN_STATISTICS``. Variances are a sample's, and nothing wraps."""
    whole = minimum_filter(comparable, 7, mode="constant", cval=False)
    p, r = (np.where(comparable, side, np.float64(0)) for side in (prediction, reference))
    p, r, squares, product = (uniform_filter(x, (1, 7, 7)) for x in (p, r, p * p + r * r, p * r))
    c1, c2, unbiased = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2, 49 / 48
    ssim = (2 * p * r + c1) * (2 * unbiased * (product - p * r) + c2)
    ssim /= (p * p + r * r + c1) * (unbiased * (squares - p * p - r * r) + c2)
    return np.stack([whole.sum(axis=1), ssim.mean(axis=0).sum(axis=1, where=whole)])


def luma(image: Pixels, data_range: float) -> Pixels:
    """Return BT.601's Y, which runs from 16 to 235 of 255. A grey image is its own."""
    if len(image) == 1:
        return image
    return (np.einsum("i,ijk->jk", [65.481, 128.553, 24.966], image)[None] + 16 * data_range) / 255
