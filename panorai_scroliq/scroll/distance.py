"""The residual and its verdict, on plain arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .spec.checks import Names, refuse_any

# The quick formula and math.dist are each within 2 ulps of the true distance.
_NEAR_TIE = 16 * np.finfo(np.float64).eps
_SQUARES_UNDERFLOW = 1e-140


def measure_residuals(
    reference_xyz: NDArray[Any], xyz: NDArray[Any], tolerance: float, names: Names
) -> dict[str, NDArray[Any]]:
    """Return ``offset``, ``error_voxels``, ``predicted`` and ``within_tolerance``.

    A row of NaN in ``xyz`` has no prediction. The verdict is that of ``math.dist``, which is asked
    wherever the quick formula could give another: near the tolerance, and where squares overflow
    or underflow.
    """
    tolerance = float(tolerance)
    with np.errstate(over="ignore", under="ignore"):
        offset = xyz - reference_xyz
        dx, dy, dz = offset.T
        error = np.sqrt(dx * dx + dy * dy + dz * dz)
        doubtful = np.isinf(error) | (np.abs(error - tolerance) <= _NEAR_TIE * tolerance)
    tiny = error < _SQUARES_UNDERFLOW
    doubtful[tiny] = offset[tiny].any(axis=1)
    error[doubtful] = list(map(math.dist, xyz[doubtful].tolist(), reference_xyz[doubtful].tolist()))
    fault = "has a residual that overflows. Check its xyz and its target's."
    refuse_any(np.isinf(error), "predictions", names, fault)
    return {
        "offset": offset,
        "error_voxels": error,
        "predicted": ~np.isnan(error),
        "within_tolerance": error <= tolerance,
    }
