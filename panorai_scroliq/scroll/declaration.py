"""The metrics of held-out points."""

from ..core.metrics import Evaluator, Metric
from ..core.options import Options

RESIDUAL_METRICS = (
    Metric(
        "within_tolerance_rate",
        "targets whose residual is at most the tolerance, over all frozen targets",
        "",
        "higher",
        reduces=("mean", "within_tolerance"),
    ),
    Metric(
        "predicted_only_median_error_voxels",
        "median residual of the targets that have a prediction",
        "voxels",
        "lower",
        reduces=("median", "error_voxels"),
    ),
    Metric(
        "predicted_only_max_error_voxels",
        "largest residual of the targets that have a prediction",
        "voxels",
        "lower",
        reduces=("max", "error_voxels"),
    ),
    Metric(
        "coverage",
        "targets that have a prediction, over all frozen targets",
        "",
        "higher",
        coverage=True,
        reduces=("mean", "predicted"),
    ),
)


def _declare(options: Options) -> tuple[Metric, ...]:
    return RESIDUAL_METRICS


# The tolerance is no option: it is frozen with the spec.
POINTS = Evaluator("points", Options, _declare, dim="target")
