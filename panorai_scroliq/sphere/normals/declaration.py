"""The options, statistics and metrics of predicted normals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ...core.metrics import Metric, Statistic, Sums, adds, quotient, ratio, score
from ...core.options import metric_thresholds
from ...runs.evaluator import Evaluator
from .. import normals
from ..panoramas.declaration import (
    COMPARABLE_AREA,
    COMPARABLE_ONLY,
    COVERAGE,
    FOR_METRICS,
    READING_FIELDS,
    SUPPORTED_AREA,
    PanoramaOptions,
    Panoramas,
)
from .files import NormalReading

THRESHOLD_DIM = "angle_threshold"


@dataclass(frozen=True, kw_only=True)
class NormalOptions(PanoramaOptions):
    """Which angles are counted."""

    always_written = ("angle_thresholds",)

    angle_thresholds: Sequence[float] = field(
        default=(5.0, 7.5, 11.25, 22.5, 30.0), metadata={FOR_METRICS: "within_"}
    )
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
_ANGLE = "atan2(|p × r|, p · r)"
MEDIAN = Metric(
    "median_angle_deg",
    "lower weighted median of it",
    "degree",
    "lower",
    rests_on="comparable_area",
    heading="median error",
)


def _rmse(sums: Sums) -> Any:
    return np.sqrt(ratio(sums["squared_angle_sum"], sums["comparable_area"]))


def _within(position: int, sums: Sums) -> Any:
    return ratio(sums["within_area"][..., position], sums["comparable_area"])


def _declare(options: NormalOptions) -> list[Metric]:
    mean, missed = quotient("angle_sum", "comparable_area"), adds(comparable_area="supported_area")
    return [
        Metric(
            "mean_angle_deg", f"mean of {_ANGLE}", "degree", "lower", mean, heading="mean error"
        ),
        Metric("rmse_angle_deg", "√ mean of its square", "degree", "lower", _rmse, heading="RMSE"),
        MEDIAN,
        *(
            score(
                f"within_{t:g}",
                f"share under {t:g}°",
                partial(_within, position),
                missed,
                heading=f"δ < {t:g}°",
            )
            for position, t in enumerate(options.angle_thresholds)
        ),
        COVERAGE,
    ]


EVALUATOR = Evaluator(
    "normal",
    NormalOptions,
    _declare,
    (*SUMS, WITHIN),
    function=lambda: normals.normal_metrics,
    subject="surface normals",
    example="--reference-encoding rgb",
    inputs=Panoramas(
        set_up=lambda: normals.set_up,
        meaning=lambda: normals.Normals,
        doubt=lambda: normals.doubt,
        reading=NormalReading,
        own_dims=("channel",),
        reading_fields=("encoding", "axes", "dataset", *READING_FIELDS),
    ),
    flags=("dataset",),
    axes=lambda options: {THRESHOLD_DIM: options.angle_thresholds},
    limitations=(COMPARABLE_ONLY, "Both sides' normals are taken to be in one frame."),
    views=lambda: normals.NormalViews,
)
