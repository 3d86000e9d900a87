"""Weighted histograms, where the weight depends on the row alone."""

from typing import Any

import numpy as np

from ..core.jit import kernel

# Neighbours mostly share a code. Counted in one place, each would wait for the one before.
LANES = 8


@kernel
def add_row(codes: Any, weight: float, counts: Any, histogram: Any) -> None:
    """Add one row's codes. Counting first keeps the rounding of the sums small.

    ``counts`` is scratch space of ``LANES * len(histogram)`` zeros, and is left so.
    """
    # Unsigned indices spare each access the check for a negative one.
    groups = len(codes) // LANES
    for group in range(groups):
        for lane in range(LANES):
            counts[np.uintp(codes[np.uintp(group * LANES + lane)] * LANES + lane)] += 1
    for code in codes[groups * LANES :]:
        counts[code * LANES] += 1
    few_cells = len(histogram) <= len(codes)
    for visit in range(len(histogram) if few_cells else len(codes)):
        cell, count = visit if few_cells else np.intp(codes[visit]), 0
        for lane in range(LANES):
            count += counts[np.uintp(cell * LANES + lane)]
            counts[np.uintp(cell * LANES + lane)] = 0
        histogram[cell] += count * weight
