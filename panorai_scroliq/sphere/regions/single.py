"""Region metrics of one panorama, on plain arrays."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from ...core.document import ItemResult
from ..geometry.grid import Grid
from ..panoramas.measure import tile_from_arrays
from .declaration import AREAS, EVALUATOR, RegionOptions
from .measure import RegionMeasure


@dataclass(frozen=True, kw_only=True)
class BinaryRegionEvaluation(ItemResult):
    """What `evaluate_binary_regions` gives. With nothing comparable, a metric is ``None``."""

    metric_names = tuple(metric.name for metric in EVALUATOR.metrics(RegionOptions()))

    iou: float | None
    dice: float | None
    precision: float | None
    recall: float | None
    coverage: float
    boundary_precision: float | None
    boundary_recall: float | None
    boundary_f1: float | None
    supported_solid_angle_sr: float
    comparable_solid_angle_sr: float
    prediction_solid_angle_sr: float
    reference_solid_angle_sr: float
    intersection_solid_angle_sr: float
    union_solid_angle_sr: float
    boundary_tolerance_deg: float


def evaluate_binary_regions(
    prediction: ArrayLike,
    reference: ArrayLike,
    *,
    support: ArrayLike | None = None,
    prediction_validity: ArrayLike | None = None,
    reference_validity: ArrayLike | None = None,
    boundary_tolerance_deg: float = 1.0,
) -> BinaryRegionEvaluation:
    """Score the region of one whole panorama, weighting each pixel by its solid angle.

    ``iou = |P ∩ R| / |P ∪ R|`` inside the comparable pixels, where 0/0 is 1. A boundary pixel has
    a comparable 4-neighbour of the other value, and matches if the other boundary has a pixel
    within the tolerance. All metrics run from 0 to 1.

    Parameters
    ----------
    prediction, reference
        Boolean H x W regions.
    support, prediction_validity, reference_validity
        Boolean H x W masks, all true by default. A pixel is comparable where all three are.
    boundary_tolerance_deg
        The great-circle distance between pixel centres, from 0 to 180 degrees.

    Examples
    --------
    >>> result = ps.evaluation.evaluate_binary_regions([[True, False]], [[True, True]])
    >>> result.iou, result.precision, result.boundary_f1
    (0.5, 1.0, 0.0)
    """
    options = RegionOptions(boundary_tolerance_deg=boundary_tolerance_deg)
    masks = support, prediction_validity, reference_validity
    tile = tile_from_arrays("mask", prediction, reference, *masks)
    values = RegionMeasure(options, Grid(*tile.reference.shape)).score_item(tile)
    values |= {area.name.replace("area", "solid_angle_sr"): values[area.name] for area in AREAS}
    return BinaryRegionEvaluation.from_values(values | options.to_dict())
