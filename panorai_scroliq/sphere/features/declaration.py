"""The options, statistics and metrics of the feature evaluator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.metrics import Evaluator, Metric, Statistic, Sums, ratio
from ...core.options import Options, number

SCALE_METRICS = ("median_scale_error_levels", "maximum_scale_error_levels")


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(Options):
    """How features are matched."""

    always_written = ("threshold_deg",)

    threshold_deg: float
    """The largest angle between two matched features, in degrees."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(threshold_deg=number("threshold_deg", self.threshold_deg, 0, 180))


STATISTICS = (
    Statistic("predicted_count", "valid predicted features", counts=True),
    Statistic("reference_count", "valid reference features", counts=True, of_reference=True),
    Statistic("compared_count", "valid reference features of evaluated samples", counts=True),
    Statistic("matched_count", "matched pairs", counts=True),
    Statistic("scaled_count", "matched pairs that have scales", counts=True),
    Statistic("largest_angle_deg", "largest angle of a matched pair, or 0", merge="max"),
    Statistic("largest_scale_error", "largest scale error of a matched pair, or 0", merge="max"),
)


def _precision(sums: Sums) -> Any:
    # 0/0 is 1 for a detector that found nothing, but not for a set in which none was evaluated.
    evaluated = (sums["compared_count"] > 0) | (sums["reference_count"] == 0)
    return ratio(sums["matched_count"], sums["predicted_count"], np.where(evaluated, 1.0, np.nan))


def _repeatability(sums: Sums) -> Any:
    counts = sums["predicted_count"], sums["reference_count"]
    both_empty = np.maximum(*counts) == 0
    return ratio(sums["matched_count"], np.minimum(*counts), np.where(both_empty, 1.0, 0.0))


METRICS = (
    Metric(
        "coverage",
        "share of the reference features that lie in an evaluated sample",
        "",
        "higher",
        lambda s: ratio(s["compared_count"], s["reference_count"], 1.0),
        empty=1.0,
        coverage=True,
    ),
    Metric("precision", "matched / predicted features", "", "higher", _precision, empty=1.0),
    Metric(
        "recall",
        "matched / reference features",
        "",
        "higher",
        lambda s: ratio(s["matched_count"], s["reference_count"], 1.0),
        empty=1.0,
    ),
    Metric(
        "repeatability",
        "matched / the smaller of the two counts, and 0 if just one set is empty",
        "",
        "higher",
        _repeatability,
        empty=1.0,
    ),
    Metric("median_angular_error_deg", "median angle of the matched pairs", "degree", "lower"),
    Metric(
        "maximum_angular_error_deg",
        "largest angle of the matched pairs",
        "degree",
        "lower",
        lambda s: np.where(s["matched_count"] > 0, s["largest_angle_deg"], np.nan),
    ),
    Metric(
        "median_scale_error_levels",
        "median of |log2(predicted scale / reference scale)| over the matched pairs",
        "octave",
        "lower",
    ),
    Metric(
        "maximum_scale_error_levels",
        "largest |log2(predicted scale / reference scale)| of the matched pairs",
        "octave",
        "lower",
        lambda s: np.where(s["scaled_count"] > 0, s["largest_scale_error"], np.nan),
    ),
)

EVALUATOR = Evaluator("feature", FeatureOptions, lambda options: METRICS, STATISTICS)
