"""The loops over labelled pixels: a histogram whose weight depends on the row alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.jit import kernel
from ...core.metrics import Bools, Floats

# Neighbours mostly share a code. Counted in one place, each would wait for the one before.
LANES = 8


@kernel
def add_row(
    codes: NDArray[np.uint32], weight: float, counts: NDArray[np.int32], histogram: Floats
) -> None:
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


@kernel
def _slot(label: Any, lowest: int, span: int, ignored: int) -> Any:
    # In 32 bits, so that twice as many fit in a vector. No wider label is declared.
    narrow = np.int32(label)
    fits = narrow == label
    offset = np.uint32(narrow - np.int32(lowest))
    other = np.uint32(span) if fits & (narrow == np.int32(ignored)) else np.uint32(span + 1)
    return offset if fits & (offset < np.uint32(span)) else other


@kernel
def label_pairs(
    prediction: NDArray[np.integer],
    reference: NDArray[np.integer],
    supported: Bools,
    valid: Bools,
    weights: Floats,
    lowest: int,
    span: int,
    ignored: int,
) -> Floats:
    """Return the area of each pair of a reference slot and a predicted slot.

    The labels from ``lowest`` on fill ``span`` slots. Three follow: the label ``ignored``, any
    other label, and masked out. A mask of one row stands for every row.
    """
    height, width = reference.shape
    slots, masked = np.uint32(span + 3), np.uint32(span + 2)
    areas = np.zeros(slots * slots)
    counts, codes = np.zeros(LANES * len(areas), np.int32), np.empty(width, np.uint32)
    for row in range(height):
        predicted, true = prediction[row], reference[row]
        true_ok, predicted_ok = supported[row % len(supported)], valid[row % len(valid)]
        for column in range(width):  # apart from the counting, so that it vectorises
            p = _slot(predicted[column], lowest, span, ignored)
            r = _slot(true[column], lowest, span, ignored)
            p = p if predicted_ok[column] else masked
            r = r if true_ok[column] else masked
            codes[column] = np.uint32(r * slots) + p
        add_row(codes, weights[row], counts, areas)
    return areas.reshape(span + 3, span + 3)
