"""One pose against another."""

from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from ...core.document import ItemResult
from ...core.errors import InputError
from ...core.metrics import Floats
from ..geometry.arrays import both_or_neither, for_kernel, real_array, rotation_array
from .declaration import PoseOptions
from .kernels import CAUSES, direction_errors, rotation_errors, validate_poses


@dataclass(frozen=True, kw_only=True)
class PoseEvaluation(ItemResult):
    """What `evaluate_pose` gives. Without directions, their error is ``None``."""

    metric_names: ClassVar = ("rotation_error_deg", "translation_direction_error_deg")

    rotation_error_deg: float
    translation_direction_error_deg: float | None
    translation_sign_invariant: bool


def _validate_pose(side: str, rotation: Any, direction: Any) -> tuple[Floats, Any]:
    rotation = for_kernel(rotation_array(f"{side}_rotation", rotation, (3, 3)))[None]
    if direction is not None:
        direction = real_array(f"{side}_translation_direction", direction)
        # OpenCV's recoverPose gives a column.
        direction = direction.ravel() if direction.shape in ((3, 1), (1, 3)) else direction
        direction = for_kernel(real_array(f"{side}_translation_direction", direction, (3,)))[None]
    rotation, (fault,) = validate_poses(rotation, direction)
    if fault:
        raise InputError(f"The {side} pose {CAUSES[fault]}. Mend it.")
    return rotation, direction


def evaluate_pose(
    estimated_rotation: ArrayLike,
    reference_rotation: ArrayLike,
    *,
    estimated_translation_direction: ArrayLike | None = None,
    reference_translation_direction: ArrayLike | None = None,
    translation_sign_invariant: bool = False,
) -> PoseEvaluation:
    """Return the angle between two rotations, and between two directions of translation.

    Parameters
    ----------
    estimated_rotation, reference_rotation
        3 x 3 matrices within 1e-2 of a rotation. The error is the angle of R̂ᵀR, in degrees.
    estimated_translation_direction, reference_translation_direction
        Vectors of any length but zero, both or neither.
    translation_sign_invariant
        Whether the error is the smaller of θ and 180° - θ.

    Examples
    --------
    >>> evaluate_pose([[0, -1, 0], [1, 0, 0], [0, 0, 1]], np.eye(3)).metrics
    {'rotation_error_deg': 90.0, 'translation_direction_error_deg': None}
    """
    options = PoseOptions(translation_sign_invariant=translation_sign_invariant)
    both_or_neither(
        estimated_translation_direction=estimated_translation_direction,
        reference_translation_direction=reference_translation_direction,
    )
    predicted, direction = _validate_pose(
        "estimated", estimated_rotation, estimated_translation_direction
    )
    truth, true_direction = _validate_pose(
        "reference", reference_rotation, reference_translation_direction
    )
    invariant = options.translation_sign_invariant
    return PoseEvaluation(
        rotation_error_deg=rotation_errors(predicted, truth).item(),
        translation_direction_error_deg=(
            None
            if direction is None
            else direction_errors(direction, true_direction, invariant).item()
        ),
        translation_sign_invariant=invariant,
    )
