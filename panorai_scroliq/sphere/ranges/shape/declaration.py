"""The metrics of a range map's shape: its edges, its seam, its normals and its points."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ....core.metrics import Metric, Share, Statistic, Sums, adds, quotient, ratio, score
from ...regions.declaration import BOUNDARY_AREAS, BOUNDARY_METRICS

FSCORE_DIM = "fscore_threshold"
MAX_CLOUD_PIXELS = 2**25

EDGE_STATISTICS = BOUNDARY_AREAS
SEAM_STATISTICS = (
    Statistic("seam_weight", "weight of the rows whose first and last pixels are comparable"),
    Statistic("seam_sum", "weighted sum of their errors in the step across the seam"),
)
NORMAL_STATISTICS = (
    Statistic("normal_area", "area where both sides have a normal"),
    Statistic("normal_angle", "weighted sum of the angles between them"),
)
CLOUD_STATISTICS = (
    Statistic("accuracy_sum", "weighted sum of the distances from the predicted points"),
    Statistic("searched_area", "supported area of the samples that have a predicted point"),
    Statistic("completeness_sum", "weighted sum of the distances from the reference points"),
    Statistic("precise_area", "area of the predicted points within a threshold", (FSCORE_DIM,)),
    Statistic("recalled_area", "area of the reference points within a threshold", (FSCORE_DIM,)),
)
STATISTICS = (*EDGE_STATISTICS, *SEAM_STATISTICS, *NORMAL_STATISTICS, *CLOUD_STATISTICS)


def _error(
    name: str, definition: str, unit: str, formula: Any, share: Share | None = None
) -> Metric:
    return Metric(name, definition, unit, "lower", formula, default=False, share=share)


def _of_edges(formula: Any, sums: Sums) -> Any:
    """Count a reference's edges as missed even where nothing is comparable, unlike a region's."""
    judged = sums["comparable_area"] + sums["reference_boundary_area"]
    return formula({**sums, "comparable_area": judged})


EDGE_METRICS = tuple(
    replace(
        metric,
        name=metric.name.replace("boundary", "edge"),
        definition=metric.definition.replace("boundary", "edge"),
        formula=partial(_of_edges, metric.formula),
        heading=metric.heading.replace("boundary", "edge"),
        default=False,
        missed=None,
    )
    for metric in BOUNDARY_METRICS
)
SEAM_METRICS = (
    _error(
        "seam_error",
        "mean error of the step from a row's last pixel to its first",
        "{units}",
        quotient("seam_sum", "seam_weight"),
    ),
)
NORMAL_METRICS = (
    _error(
        "normal_error_deg",
        "mean angle between the normals of the two ranges",
        "degree",
        quotient("normal_angle", "normal_area"),
        Share("normal_area", None, slack=1e-3),
    ),
)
_accuracy = quotient("accuracy_sum", "comparable_area")
_completeness = quotient("completeness_sum", "searched_area")


def _fscore(position: int, sums: Sums) -> Any:
    precision = ratio(sums["precise_area"][..., position], sums["comparable_area"], 0.0)
    recall = ratio(sums["recalled_area"][..., position], sums["supported_area"])
    return ratio(2 * precision * recall, precision + recall, 0.0)


def cloud_metrics(thresholds: Sequence[float]) -> list[Metric]:
    """Declare the distances between the two point clouds, and an F-score for each threshold."""
    nearest = "mean distance from a {} point to the nearest {} one"
    return [
        _error("accuracy_distance", nearest.format("predicted", "reference"), "{units}", _accuracy),
        _error(
            "completeness_distance",
            nearest.format("reference", "predicted"),
            "{units}",
            _completeness,
        ),
        _error(
            "chamfer",
            "mean of those two, not squared",
            "{units}",
            lambda s: (_accuracy(s) + _completeness(s)) / 2,
        ),
        *(
            score(
                f"fscore_{t:g}",
                f"harmonic mean of each side's share of points within {t:g} of the other",
                partial(_fscore, position),
                adds(comparable_area="supported_area"),
                default=False,
                heading=f"F-score@{t:g}",
            )
            for position, t in enumerate(thresholds)
        ),
    ]
