"""Region metrics of labelled panoramas."""

from typing import Any

import xarray as xr

from ...core.options import takes
from ...runs.results import OnError
from ..panoramas.dataset import PanoramaData
from ..panoramas.scoring import SetUp, score, validate_sides
from .declaration import EVALUATOR, RegionOptions
from .measure import RegionMeasure


@takes(RegionOptions)
def region_metrics(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    on_error: OnError = "raise",
    **options: Any,
) -> xr.Dataset:
    """Score binary regions and their boundaries, weighting each pixel by its solid angle.

    Inside the comparable pixels, ``iou = |P ∩ R| / |P ∪ R|``, with ``dice``, ``precision`` and
    ``recall`` likewise; 0/0 is 1. ``boundary_precision`` is the share of the predicted boundary
    that lies within the tolerance of the reference's, by great circle; ``boundary_recall`` is the
    reverse, and ``boundary_f1`` their harmonic mean. All run from 0 to 1.

    Parameters
    ----------
    prediction, reference
        Datasets with a boolean ``value``, or bare boolean DataArrays.
    on_error, **options
        ``boundary_tolerance_deg`` is 1 by default. See `range_metrics` for the rest.

    Returns
    -------
    xarray.Dataset
        As `range_metrics` gives it.

    Examples
    --------
    >>> reference = np.tile(np.arange(360) < 90, (180, 1))
    >>> prediction = np.roll(reference, -1, axis=1)  # by 1°, across the seam
    >>> result = ps.region_metrics(ps.erp(prediction), ps.erp(reference))
    >>> round(float(result.iou), 4), float(result.boundary_f1)
    (0.978, 1.0)
    """
    return score(*set_up(prediction, reference, RegionOptions.from_dict(options)), on_error)


def set_up(prediction: Any, reference: Any, options: RegionOptions) -> SetUp:
    """See `Panoramas.set_up`."""
    predicted, truth = validate_sides(EVALUATOR, prediction, reference, options)
    return RegionMeasure(options, truth.grid), predicted, truth
