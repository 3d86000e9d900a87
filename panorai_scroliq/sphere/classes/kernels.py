"""The loop over labelled pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.jit import kernel
from ..histogram import LANES, add_row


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
    prediction: Any,
    reference: Any,
    supported: Any,
    valid: Any,
    weights: NDArray[np.float64],
    lowest: int,
    span: int,
    ignored: int,
) -> NDArray[np.float64]:
    """Give the area of each pair of a reference slot and a predicted slot.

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
