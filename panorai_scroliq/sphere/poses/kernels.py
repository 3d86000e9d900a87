"""Checking and comparing poses, on plain arrays over (pose, ...)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.jit import kernel
from ...core.metrics import Floats
from ..geometry.angles import angle_between, unit
from ..geometry.arrays import for_kernel
from ..geometry.grid import TIE_DEG

ROTATION_TOLERANCE = 1e-2
_EXACT_ENOUGH = 1e-4  # which moves no angle by a hundredth of a degree
_SAME_PLACE = 1e-13  # of the distance from the origin: what rounding leaves of no baseline
FLIP = np.array([1, -1, -1], np.int8)
"""The signs that turn OpenGL's axes into OpenCV's, and back."""

SOUND, NOT_FINITE, NOT_ORTHONORMAL, REFLECTION, BAD_TRANSLATION, ZERO_TRANSLATION = range(6)
_ROUGH = -1
CAUSES = {
    NOT_FINITE: "has a rotation that is not finite",
    NOT_ORTHONORMAL: f"has a matrix that is not within {ROTATION_TOLERANCE:g} of orthonormal, so "
    "it is scaled or sheared, and no rotation",
    REFLECTION: "has a matrix of determinant -1, which is a reflection and no rotation",
    BAD_TRANSLATION: "has a translation that is not finite",
    ZERO_TRANSLATION: "has a translation of zero, which has no direction",
}


def validate_poses(
    rotation: Floats, translation: Floats | None = None
) -> tuple[Floats, NDArray[np.int8]]:
    """Return the nearest rotations, and each pose's key in ``CAUSES`` or ``SOUND``."""
    faults = _rotation_faults(rotation := for_kernel(rotation))
    if len(rough := np.flatnonzero(faults == _ROUGH)):
        left, _, right = np.linalg.svd(rotation[rough])
        rotation = rotation.copy()
        rotation[rough], faults[rough] = left @ right, SOUND
    if translation is not None:
        _add_translation_faults(for_kernel(translation), faults)
    return rotation, faults


@kernel
def _rotation_faults(matrices: Floats) -> NDArray[np.int8]:
    faults = np.zeros(len(matrices), np.int8)
    for n, m in enumerate(matrices):
        finite, deviation, determinant = True, 0.0, 0.0
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            finite &= math.isfinite(m[i, 0]) & math.isfinite(m[i, 1]) & math.isfinite(m[i, 2])
            square = m[i, 0] * m[i, 0] + m[i, 1] * m[i, 1] + m[i, 2] * m[i, 2]
            product = m[i, 0] * m[j, 0] + m[i, 1] * m[j, 1] + m[i, 2] * m[j, 2]
            deviation = max(deviation, abs(square - 1), abs(product))
            determinant += m[0, i] * (m[1, j] * m[2, k] - m[1, k] * m[2, j])
        if not finite:
            faults[n] = NOT_FINITE
        elif not deviation <= 2 * ROTATION_TOLERANCE:  # M Mᵀ is twice as far off as M
            faults[n] = NOT_ORTHONORMAL
        elif determinant < 0:
            faults[n] = REFLECTION
        elif deviation > 2 * _EXACT_ENOUGH:
            faults[n] = _ROUGH
    return faults


@kernel
def _add_translation_faults(vectors: Floats, faults: NDArray[np.int8]) -> None:
    for n in range(len(vectors)):
        x, y, z = vectors[n, 0], vectors[n, 1], vectors[n, 2]
        if faults[n] == SOUND and not (math.isfinite(x) and math.isfinite(y) and math.isfinite(z)):
            faults[n] = BAD_TRANSLATION
        elif faults[n] == SOUND and x == 0 and y == 0 and z == 0:
            faults[n] = ZERO_TRANSLATION


@kernel
def rotation_errors(predicted: Floats, truth: Floats) -> Floats:
    """Return the geodesic angles in degrees, from the sine and the cosine of each."""
    angles = np.empty(len(predicted))
    for n in range(len(predicted)):
        a, b = predicted[n], truth[n]
        x = y = z = trace = 0.0
        for i in range(3):
            x += a[i, 1] * b[i, 2] - a[i, 2] * b[i, 1]
            y += a[i, 2] * b[i, 0] - a[i, 0] * b[i, 2]
            z += a[i, 0] * b[i, 1] - a[i, 1] * b[i, 0]
            trace += a[i, 0] * b[i, 0] + a[i, 1] * b[i, 1] + a[i, 2] * b[i, 2]
        angles[n] = math.degrees(math.atan2(math.sqrt(x * x + y * y + z * z), trace - 1))
    return angles


@kernel
def direction_errors(predicted: Floats, truth: Floats, sign_invariant: bool) -> Floats:
    """Return the angles between vectors in degrees, and NaN where one has no direction."""
    angles = np.empty(len(predicted))
    for n in range(len(predicted)):
        a, b = predicted[n], truth[n]
        angle = angle_between(unit(a[0], a[1], a[2]), unit(b[0], b[1], b[2]))
        angles[n] = 180 - angle if sign_invariant and angle > 90 else angle
    return angles


def below_thresholds(errors: Floats, thresholds: Sequence[float]) -> dict[str, Any]:
    """Return each error's part in the AUC's statistics, by threshold. NaN is not below."""
    # An error at a threshold is not below it, as in the literature, however it was rounded.
    limits = np.array([max(t - TIE_DEG, t / 2) for t in thresholds])
    below = errors[..., None] < limits
    kept = np.where(below, errors[..., None], 0.0)
    return {"below_count": below, "below_sum_deg": kept, "below_max_deg": kept}


def in_whole_degrees(errors: Floats, thresholds: Sequence[float]) -> dict[str, Any]:
    """Do as `below_thresholds` for a cumulative histogram, whose last bin holds its upper edge."""
    limits, errors = np.array(thresholds), errors[..., None]
    below = errors <= limits + TIE_DEG
    bins = np.where(below, np.minimum(np.floor(errors + TIE_DEG), limits - 1), 0.0)
    return {"below_count": below, "below_sum_deg": bins, "below_max_deg": np.zeros(bins.shape)}


def invert_poses(rotation: Floats, translation: Floats | None) -> tuple[Floats, Floats | None]:
    """Return (Rᵀ, -Rᵀ t): the same poses in the other convention. ``translation`` may be None."""
    return rotation.mT, None if translation is None else -_rotate(rotation.mT, translation)


def _rotate(rotation: Floats, vectors: Floats) -> Floats:
    return np.einsum("...ij,...j->...i", rotation, vectors)


@np.errstate(all="ignore")  # invalid poses may hold anything
def relative_pose(*poses: Any, to_world: bool) -> tuple[Any, Any]:
    """Return the R and t of x_second = R x_first + t, from those of the two poses."""
    first, first_shift, second, second_shift = (np.asarray(x, float) for x in poses)
    ends: list[Any] = [
        (end.shape, *validate_poses(end.reshape(-1, 3, 3))) for end in (second, first)
    ]
    second, first = (nearest.reshape(shape) for shape, nearest, _ in ends)
    if to_world:
        rotation = second.mT @ first
        translation = _rotate(second.mT, first_shift - second_shift)
    else:
        rotation = second @ first.mT
        translation = second_shift - _rotate(rotation, first_shift)
    noise = _SAME_PLACE * np.abs(second_shift).max(-1, keepdims=True)
    translation[(np.abs(translation) < noise).all(-1)] = 0
    # Two matrices within the tolerance may have a product that is not: take one Newton step.
    rotation = 1.5 * rotation - 0.5 * rotation @ rotation.mT @ rotation
    for shape, end, faults in ends:  # a fault must stay one, though two reflections make a rotation
        faulty = faults.reshape(*shape[:-2], 1, 1) != SOUND
        rotation = np.where(faulty, end.reshape(shape), rotation)
    return np.broadcast_to(rotation, (*translation.shape, 3)), translation
