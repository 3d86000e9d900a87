"""Checking and matching the features of one sample, on plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import SampleError
from ...core.jit import kernel
from ...core.metrics import Bools, Floats
from ..geometry.angles import unit
from ..geometry.arrays import for_kernel
from .candidates import SearchGrid
from .matching import best_matching


@dataclass(frozen=True)
class FeatureSet:
    """The valid features of one sample."""

    bearings: Floats
    levels: Floats | None
    """The base-2 logarithm of each scale."""
    numbers: NDArray[np.intp]
    """Where each stood among the caller's features."""

    def __len__(self) -> int:
        return len(self.numbers)

    def in_order_of(self, cells: SearchGrid) -> "FeatureSet":
        """Sort by value alone, so that the caller's order cannot decide between equal matchings."""
        order = cells.order(self.bearings, *([] if self.levels is None else [self.levels]))
        levels = None if self.levels is None else self.levels[order]
        return FeatureSet(self.bearings.take(order, 0), levels, self.numbers[order])


@kernel
def _unit_vectors(bearings: Floats, numbers: NDArray[np.intp]) -> Floats:
    units = np.empty((len(numbers), 3))
    for i, j in enumerate(numbers):
        units[i, 0], units[i, 1], units[i, 2] = unit(bearings[j, 0], bearings[j, 1], bearings[j, 2])
    return units


def valid_features(name: str, bearings: Any, valid: Any = None, scales: Any = None) -> FeatureSet:
    """Take the valid features of the input called ``name``, and check their values."""
    numbers = np.arange(len(bearings)) if valid is None else np.flatnonzero(valid)

    def require(good: Bools, what: str, values: Any, rule: str) -> None:
        if not good.all():
            first = numbers[good.argmin()]
            raise SampleError(
                f"In {name}, feature {first} has the {what} {np.asarray(values)[first].tolist()}, "
                f"which must be finite and {rule}. Mend it, or make its validity False."
            )

    units = _unit_vectors(for_kernel(bearings), numbers)
    require(np.isfinite(units[:, 0]), "bearing", bearings, "not zero")
    if scales is None:
        return FeatureSet(units, None, numbers)
    kept = np.asarray(scales, float)[numbers]
    require((kept > 0) & (kept < np.inf), "scale", scales, "positive")
    return FeatureSet(units, np.log2(kept), numbers)


def match(
    prediction: FeatureSet, reference: FeatureSet, threshold_deg: float
) -> tuple[dict[str, Any], NDArray[np.intp]]:
    """Return the statistics and medians, and the (predicted, reference) pairs in no set order."""
    cells = SearchGrid(threshold_deg)
    prediction, reference = prediction.in_order_of(cells), reference.in_order_of(cells)
    candidates = cells.candidates(prediction.bearings, reference.bearings)
    rows, columns = best_matching(candidates)
    angles = candidates[rows, columns] if len(rows) else np.empty(0)
    scale_errors = np.empty(0)
    if prediction.levels is not None and reference.levels is not None:
        scale_errors = np.abs(prediction.levels[rows] - reference.levels[columns])
    values = {
        "predicted_count": len(prediction),
        "reference_count": len(reference),
        "compared_count": len(reference),
        "matched_count": len(angles),
        "scaled_count": len(scale_errors),
        "largest_angle_deg": angles.max(initial=0),
        "largest_scale_error": scale_errors.max(initial=0),
        "median_angular_error_deg": np.median(angles) if len(angles) else np.nan,
        "median_scale_error_levels": np.median(scale_errors) if len(scale_errors) else np.nan,
    }
    return values, np.stack([prediction.numbers[rows], reference.numbers[columns]], axis=1)
