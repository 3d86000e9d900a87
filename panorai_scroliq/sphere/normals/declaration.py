"""The options, statistics and metrics of predicted normals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from ...core.metrics import Metric, Statistic, Sums, adds, quotient, ratio, score
from ...core.notices import Notice
from ...core.options import metric_thresholds
from ...runs.evaluator import SIDES, Evaluator
from .. import normals
from ..panoramas.declaration import (
    COMPARABLE_AREA,
    COMPARABLE_ONLY,
    COVERAGE,
    GRID_NOTICES,
    READING_FIELDS,
    SUPPORTED_AREA,
    NoticeContext,
    PanoramaOptions,
    Panoramas,
)
from .files import NormalReading

THRESHOLD_DIM = "angle_threshold"


@dataclass(frozen=True, kw_only=True)
class NormalOptions(PanoramaOptions):
    """Which angles are counted."""

    always_written = ("angle_thresholds",)

    angle_thresholds: Sequence[float] = (5.0, 7.5, 11.25, 22.5, 30.0)
    """The angles, in degrees, of metrics such as within_5."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("angle_thresholds", metric_thresholds, 180, above=True)


# In the order in which the kernel writes them.
SUMS = (
    SUPPORTED_AREA,
    COMPARABLE_AREA,
    Statistic("angle_sum", "weighted sum of the angles"),
    Statistic("squared_angle_sum", "weighted sum of their squares"),
)
WITHIN = Statistic("within_area", "area with an angle under a threshold", (THRESHOLD_DIM,))
OUTER = Statistic(
    "outer", "in some rows: the weighted sums of p rᵀ, of 1, of p and of r, for unit vectors"
)
_ANGLE = "atan2(|p × r|, p · r)"
MEDIAN = Metric(
    "median_angle_deg", "lower weighted median of it", "degree", "lower", rests_on="comparable_area"
)


def _rmse(sums: Sums) -> Any:
    return np.sqrt(ratio(sums["squared_angle_sum"], sums["comparable_area"]))


def _within(position: int, sums: Sums) -> Any:
    return ratio(sums["within_area"][..., position], sums["comparable_area"])


def _declare(options: NormalOptions) -> list[Metric]:
    mean, missed = quotient("angle_sum", "comparable_area"), adds(comparable_area="supported_area")
    return [
        Metric("mean_angle_deg", f"mean of {_ANGLE}", "degree", "lower", mean),
        Metric("rmse_angle_deg", "√ mean of its square", "degree", "lower", _rmse),
        MEDIAN,
        *(
            score(f"within_{t:g}", f"share under {t:g}°", partial(_within, position), missed)
            for position, t in enumerate(options.angle_thresholds)
        ),
        COVERAGE,
    ]


def _finds_other_axes(sums: Sums, given: NoticeContext) -> dict[str, Any] | None:
    """Find an order and signs of the prediction's channels that raise the mean cosine by far."""
    outer, weight = sums["outer"][:9].reshape(3, 3), sums["outer"][9]
    order = max(permutations(range(3)), key=lambda order: abs(outer[order, range(3)]).sum())
    agreement = outer[order, range(3)]
    if not abs(agreement).sum() > max(np.trace(outer) + 0.25 * weight, 0.6 * weight):
        return None
    declared = (given.prediction.reading.get("axes") or "x,y,z").split(",")
    words = (
        f"-{declared[i]}" if a < 0 else declared[i] for i, a in zip(order, agreement, strict=True)
    )
    return {"axes": ",".join(words).replace("--", "")}


def _finds_colors(sums: Sums, _: NoticeContext) -> dict[str, Any] | None:
    """Find a side that points along +x, +y and +z on the whole. A scene's normals cancel."""
    weight, means = sums["outer"][9], sums["outer"][10:].reshape(2, 3)
    sides = [side for side, mean in zip(SIDES, means, strict=True) if (mean > 0.4 * weight).all()]
    return {"sides": " and the ".join(sides)} if sides else None


OTHER_AXES = Notice(
    "The predicted normals would fit far better as {axes}.",
    "Declare that with --prediction-axes=..., or else the reference's own with --reference-axes.",
    _finds_other_axes,
)
NOT_DECODED = Notice(
    "The normals of the {sides} point one way in all channels, as colours do that are not decoded.",
    "Floats from 0 to 1 have the encoding rgb01 (--prediction-encoding, --reference-encoding).",
    _finds_colors,
)
EVALUATOR = Evaluator(
    "normal",
    NormalOptions,
    _declare,
    (*SUMS, WITHIN, OUTER),
    function=lambda: normals.normal_metrics,
    subject="surface normals",
    example="--reference-encoding rgb",
    inputs=Panoramas(
        meaning=lambda: normals.Normals,
        reading=NormalReading,
        own_dims=("channel",),
        reading_fields=("encoding", "axes", "dataset", *READING_FIELDS),
    ),
    flags=("dataset",),
    axes=lambda options: {THRESHOLD_DIM: options.angle_thresholds},
    notices=(OTHER_AXES, NOT_DECODED, *GRID_NOTICES),
    limitations=(COMPARABLE_ONLY, "Both sides' normals are taken to be in one frame."),
    views=lambda: normals.NormalViews,
)
