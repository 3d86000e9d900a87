"""The options, statistics and metrics of the pose evaluator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from ...core.errors import InputError, InputTypeError
from ...core.evaluator import Evaluator
from ...core.metrics import Metric, Statistic, Sums, ratio
from ...core.options import Options, Reading, choice, number, sequence
from ..vectors.declaration import Variables, Vectors

Convention = Literal["camera_to_world", "world_to_camera"]
CONVENTIONS = get_args(Convention)
MAX_THRESHOLDS = 1000


VARIABLES: Variables = {
    "rotation": ("row", "column"),
    "translation": ("axis",),
    "valid": (),
    "fault": (),
}

PoseFormat = Literal["tum", "colmap", "csv", "npz"]


QuaternionOrder = Literal["wxyz", "xyzw"]


def check_thresholds(thresholds_deg: Any) -> tuple[float, ...]:
    """Check the thresholds of an AUC."""
    thresholds = tuple(
        number("A threshold in thresholds_deg", threshold, 0, 180, above=True)
        for threshold in sequence("thresholds_deg", thresholds_deg)
    )
    if not 0 < len(set(thresholds)) == len(thresholds) <= MAX_THRESHOLDS:
        raise InputError(
            f"thresholds_deg is {thresholds!r:.80}. Give 1 to {MAX_THRESHOLDS} different angles."
        )
    return thresholds


@dataclass(frozen=True, kw_only=True)
class PoseOptions(Options):
    """How poses are compared."""

    always_written = ("translation_sign_invariant", "thresholds_deg", "compare_as")

    translation_sign_invariant: bool = False
    """Count opposite translations as equal, as an essential matrix does."""
    thresholds_deg: Sequence[float] = (5.0, 10.0, 20.0)
    """The angles, in degrees, up to which the AUC is taken."""
    compare_as: Convention | None = None
    """Invert the poses that are stored in the other convention. Otherwise none is inverted."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.translation_sign_invariant, bool | np.bool_):
            raise InputTypeError(
                "translation_sign_invariant must be True or False, "
                f"not {self.translation_sign_invariant!r:.80}."
            )
        self._set(
            translation_sign_invariant=bool(self.translation_sign_invariant),
            thresholds_deg=tuple(sorted(check_thresholds(self.thresholds_deg))),
            compare_as=choice("compare_as", self.compare_as, (None, *CONVENTIONS)),
        )


@dataclass(frozen=True, kw_only=True)
class PoseReading(Reading):
    """What is declared about a file of poses."""

    always_written = ("format", "convention", "quaternion_order")

    format: PoseFormat | None = None
    """The file's format, where neither its name nor its header tells."""
    convention: Convention | None = None
    """What the poses of a CSV or npz file map from and to."""
    quaternion_order: QuaternionOrder | None = None
    """The order of the numbers in an npz array named quaternion."""

    def __post_init__(self) -> None:
        choice("format", self.format, (None, *get_args(PoseFormat)))
        choice("convention", self.convention, (None, *CONVENTIONS))
        choice("quaternion_order", self.quaternion_order, (None, *get_args(QuaternionOrder)))


ROTATION_STATISTICS = (
    Statistic("reference_count", "valid reference poses", counts=True, of_reference=True),
    Statistic("compared_count", "poses that were compared", counts=True),
    Statistic("rotation_sum_deg", "sum of the rotation errors"),
)
TRANSLATION_STATISTICS = (
    Statistic("direction_count", "translation directions that were compared", counts=True),
    Statistic("direction_sum_deg", "sum of the translation direction errors"),
    Statistic("pose_sum_deg", "sum of the pose errors"),
)
AUC_STATISTICS = (
    Statistic("below_count", "pose errors below the threshold", ("threshold",), counts=True),
    Statistic("below_sum_deg", "sum of the pose errors below the threshold", ("threshold",)),
    Statistic(
        "below_max_deg", "largest pose error below the threshold, or 0", ("threshold",), merge="max"
    ),
)


def auc(sums: Sums, threshold: float, position: int) -> Any:
    """Return the area under the recall curve, by trapezoids, as a share of the threshold.

    With k of n errors e below t, the trapezoids add up to (k t - sum(e) + max(e) / 2) / n.
    """
    count, total, largest = (sums[s.name][..., position] for s in AUC_STATISTICS)
    return ratio(count * threshold - total + largest / 2, sums["reference_count"] * threshold)


def _auc_metric(position: int, threshold: float) -> Metric:
    degrees = np.format_float_positional(threshold, trim="-")
    return Metric(
        f"auc_{degrees}",
        f"area under the recall curve of the pose error up to {degrees}°, from 0 to 1",
        "",
        "higher",
        partial(auc, threshold=threshold, position=position),
        of_set=True,
    )


METRICS = (
    Metric(
        "coverage",
        "share of the valid reference poses that were compared",
        "",
        "higher",
        lambda s: ratio(s["compared_count"], s["reference_count"], 0.0),
        empty=0.0,
        coverage=True,
    ),
    Metric(
        "rotation_error_deg",
        "geodesic angle between the two rotations",
        "degree",
        "lower",
        lambda s: ratio(s["rotation_sum_deg"], s["compared_count"]),
    ),
    Metric(
        "translation_direction_error_deg",
        "angle between the two translations",
        "degree",
        "lower",
        lambda s: ratio(s["direction_sum_deg"], s["direction_count"]),
    ),
    Metric(
        "pose_error_deg",
        "the larger of the rotation error and the translation direction error",
        "degree",
        "lower",
        lambda s: ratio(s["pose_sum_deg"], s["compared_count"]),
    ),
)


def _declare(options: PoseOptions) -> list[Metric]:
    return [*METRICS, *(_auc_metric(*item) for item in enumerate(options.thresholds_deg))]


INPUTS = Vectors(
    variables=VARIABLES,
    builder="ps.poses",
    reader="sphere.poses.files:read_poses",
    reading=PoseReading,
    convention="sphere.poses.dataset:convention_of",
    sample_per_file=False,
)
EVALUATOR = Evaluator(
    "pose",
    PoseOptions,
    _declare,
    ROTATION_STATISTICS + TRANSLATION_STATISTICS + AUC_STATISTICS,
    function="sphere.poses.evaluate:pose_metrics",
    inputs=INPUTS,
    headline="pose_error_deg",
    flags=("pairs",),
    limitations=("Translations are compared by direction, so this says nothing of their length.",),
    views="sphere.poses.plots:PoseViews",
)
