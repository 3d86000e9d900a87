"""Range metrics of one panorama, on plain arrays."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from ...core.document import ItemResult
from ...core.options import text
from ..geometry.grid import Grid
from ..panoramas.measure import tile_from_arrays
from .declaration import CONFIDENCE_METRICS, EVALUATOR, RangeOptions
from .measure import RangeMeasure

_OPTIONS = RangeOptions(rules=1)  # under which a negative prediction is an error


@dataclass(frozen=True, kw_only=True)
class DepthEvaluation(ItemResult):
    """What `evaluate_radial_range` gives. An undefined metric is ``None``."""

    metric_names = tuple(m.name for m in (*EVALUATOR.metrics(_OPTIONS), *CONFIDENCE_METRICS))

    coverage: float
    mae: float | None
    rmse: float | None
    abs_rel: float | None
    delta1: float | None
    delta2: float | None
    delta3: float | None
    relative_coverage: float
    confidence_error_spearman: float | None = None
    top_confidence_quartile_mae: float | None = None
    bottom_confidence_quartile_mae: float | None = None
    comparable_count: int
    supported_count: int
    relative_count: int
    comparable_solid_angle_sr: float
    supported_solid_angle_sr: float
    units: str


def evaluate_radial_range(
    prediction: ArrayLike,
    reference: ArrayLike,
    *,
    units: str,
    support: ArrayLike | None = None,
    prediction_validity: ArrayLike | None = None,
    reference_validity: ArrayLike | None = None,
    confidence: ArrayLike | None = None,
) -> DepthEvaluation:
    """Score the radial range of one whole panorama, weighting each pixel by its solid angle.

    ``mae = mean |p - r|`` and ``rmse = √ mean (p - r)²`` run over comparable pixels;
    ``abs_rel = mean |p - r| / r`` and ``deltaK``, the share with ``max(p/r, r/p) < 1.25^K``, over
    those with r > 0.

    Parameters
    ----------
    prediction, reference
        H x W ranges, finite and not negative where they are valid and supported.
    units
        The units of both, and of ``mae`` and ``rmse``.
    support, prediction_validity, reference_validity
        Boolean H x W masks, all true by default. A pixel is comparable where all three are.
    confidence
        H x W, higher where the prediction is surer.

    Examples
    --------
    >>> result = ps.evaluation.evaluate_radial_range([[3, 3]], [[1, 1]], units="m")
    >>> result.rmse, result.delta1, result.confidence_error_spearman
    (2.0, 0.0, None)
    """
    masks = support, prediction_validity, reference_validity
    tile = tile_from_arrays("numbers", prediction, reference, *masks, confidence)
    units = text("units", units)
    values = RangeMeasure(_OPTIONS, Grid(*tile.reference.shape)).score_item(tile)
    for region in ("comparable", "supported"):
        values[f"{region}_solid_angle_sr"] = values[f"{region}_area"]
    return DepthEvaluation.from_values(values | {"units": units})
