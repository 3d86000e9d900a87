"""The options, statistics and metrics of binary regions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ...core.metrics import (
    Metric,
    Missed,
    Share,
    Statistic,
    Sums,
    adds,
    coverage,
    headed,
    quotient,
    ratio,
    score,
)
from ...core.options import digits, number
from ...runs.evaluator import Evaluator
from .. import regions
from ..panoramas.declaration import (
    COMPARABLE_ONLY,
    FOR_METRICS,
    READING_FIELDS,
    LabelOptions,
    Panoramas,
)


@dataclass(frozen=True, kw_only=True)
class RegionOptions(LabelOptions):
    """How near a boundary must be."""

    always_written = ("boundary_tolerance_deg",)

    boundary_tolerance_deg: float = field(default=1.0, metadata={FOR_METRICS: "boundary_"})
    """The great-circle distance within which two boundary pixels match, in degrees."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("boundary_tolerance_deg", number, 0, 180)

    @property
    def needs_latitudes(self) -> bool:
        """Boundaries need them too."""
        return super().needs_latitudes or self.computes("boundary_")

    def own_steps(self, unit: str) -> Iterator[str]:
        """See `Options.steps`."""
        if self.computes("boundary_"):
            yield f"match boundaries within {digits(self.boundary_tolerance_deg)}°"


# In the order in which the kernels write them. An area is in steradians, or in pixels.
AREAS = (
    Statistic("supported_area", "area with support", of_reference=True),
    Statistic("comparable_area", "supported area where both are valid"),
    Statistic("prediction_area", "comparable area of the predicted region"),
    Statistic("reference_area", "comparable area of the reference region"),
    Statistic("intersection_area", "comparable area in both regions"),
    Statistic("union_area", "comparable area in either region"),
)
BOUNDARY_AREAS = (
    Statistic("prediction_boundary_area", "area of the predicted boundary pixels"),
    Statistic("reference_boundary_area", "area of the reference boundary pixels"),
    Statistic("prediction_matched_area", "predicted boundary near the reference's"),
    Statistic("reference_matched_area", "reference boundary near the prediction's"),
)
# What there was to predict, whatever the prediction left out.
REFERENCE_AREAS = (
    Statistic("valid_area", "supported area with a valid reference", of_reference=True),
    Statistic("region_area", "area of the whole reference region", of_reference=True),
)
OUTLINE_AREA = Statistic("outline_area", "area of that region's boundary pixels", of_reference=True)
_MISSED_REGION = adds(
    union_area="region_area", reference_area="region_area", prediction_area="region_area"
)
_MISSED_OUTLINE = adds(
    reference_boundary_area="outline_area", prediction_boundary_area="outline_area"
)


def _score(
    name: str, definition: str, formula: Callable[[Sums], Any], missed: Missed = _MISSED_REGION
) -> Metric:
    """Declare a share that is 1 for two empty regions, and undefined with nothing to compare."""

    def where_comparable(sums: Sums) -> Any:
        return np.where(sums["comparable_area"] > 0, formula(sums), np.nan)

    return score(name, definition, where_comparable, missed, empty=1.0)


def _matched_share(sums: Sums, side: str, other: str) -> Any:
    """Return the share of a side's boundary that has a match. It is 1 if both have none."""
    both_empty = np.where(sums[f"{other}_boundary_area"] == 0, 1.0, 0.0)
    return ratio(sums[f"{side}_matched_area"], sums[f"{side}_boundary_area"], both_empty)


def _boundary_f1(sums: Sums) -> Any:
    precision = _matched_share(sums, "prediction", "reference")
    recall = _matched_share(sums, "reference", "prediction")
    return ratio(2 * precision * recall, precision + recall, 0.0)


def _dice(sums: Sums) -> Any:
    return ratio(
        2 * sums["intersection_area"], sums["prediction_area"] + sums["reference_area"], 1.0
    )


_overlap = partial(quotient, "intersection_area")

AREA_METRICS = headed(
    (
        _score("iou", "intersection / union", _overlap("union_area", 1.0)),
        _score(
            "dice",
            "2 × intersection / (prediction + reference)",
            _dice,
            adds(reference_area="region_area"),
        ),
        _score("precision", "intersection / prediction", _overlap("prediction_area", 1.0)),
        _score("recall", "intersection / reference", _overlap("reference_area", 1.0)),
        replace(
            coverage("comparable area / support", "comparable_area", "supported_area"),
            share=Share("comparable_area", "valid_area"),
        ),
    ),
    iou="IoU",
    dice="Dice",
)
BOUNDARY_METRICS = headed(
    (
        _score(
            "boundary_precision",
            "share of the predicted boundary within the tolerance of the reference's",
            lambda s: _matched_share(s, "prediction", "reference"),
            _MISSED_OUTLINE,
        ),
        _score(
            "boundary_recall",
            "share of the reference boundary within the tolerance of the prediction's",
            lambda s: _matched_share(s, "reference", "prediction"),
            _MISSED_OUTLINE,
        ),
        _score(
            "boundary_f1",
            "harmonic mean of boundary precision and recall",
            _boundary_f1,
            _MISSED_OUTLINE,
        ),
    ),
    boundary_f1="boundary F1",
)

EVALUATOR = Evaluator(
    "region",
    RegionOptions,
    lambda _: (*AREA_METRICS, *BOUNDARY_METRICS),
    (*AREAS, *BOUNDARY_AREAS, *REFERENCE_AREAS, OUTLINE_AREA),
    function=lambda: regions.region_metrics,
    subject="binary masks and their boundaries",
    example="--boundary-tolerance-deg 2",
    inputs=Panoramas(
        set_up=lambda: regions.set_up,
        meaning=lambda: regions.Region,
        holds="mask",
        reading_fields=("threshold", *READING_FIELDS),
    ),
    limitations=(COMPARABLE_ONLY, "Two empty regions count as a perfect overlap."),
    views=lambda: regions.RegionViews,
)
