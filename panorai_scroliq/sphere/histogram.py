"""Weighted histograms, where the weight depends on the row alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.jit import kernel

# Neighbours mostly share a code. Counted in one place, each would wait for the one before.
LANES = 4


@kernel
def add_row(codes: Any, weight: float, counts: Any, histogram: Any) -> None:
    """Add one row's codes. Counting first keeps the rounding of the sums small.

    ``counts`` is scratch space of ``(LANES, len(histogram))`` zeros, and is left so.
    """
    whole = len(codes) - len(codes) % LANES
    for start in range(0, whole, LANES):
        for lane in range(LANES):
            counts[lane, codes[np.uintp(start + lane)]] += 1
    for code in codes[whole:]:
        counts[0, code] += 1
    few_cells = len(histogram) <= len(codes)
    for visit in range(len(histogram) if few_cells else len(codes)):
        cell = np.uintp(visit) if few_cells else np.uintp(codes[visit])
        count = 0
        for lane in range(LANES):
            count += counts[lane, cell]
            counts[lane, cell] = 0
        histogram[cell] += count * weight


@kernel
def add_rows(codes: Any, weights: NDArray[np.float64], counts: Any, histogram: Any) -> None:
    """Add several rows' codes."""
    for row in range(len(codes)):
        add_row(codes[row], weights[row], counts, histogram)
