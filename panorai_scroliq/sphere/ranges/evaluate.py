"""Range metrics of labelled panoramas."""

from dataclasses import replace
from typing import Any

import xarray as xr

from ...core.errors import InputError
from ...core.options import takes
from ...runs.results import OnError
from ..panoramas.dataset import PanoramaData
from ..panoramas.scoring import SetUp, require_same_units, score, validate_sides
from ..panoramas.sides import Side
from .declaration import CONFIDENCE_METRICS, EVALUATOR, UNSCALED, RangeOptions
from .doubts import refuse_inverse_units
from .measure import RangeMeasure
from .papers.imitation import ScriptMeasure

_METRES = ("m", "metre", "metres", "meter", "meters")


def range_sides(prediction: Any, reference: Any, options: RangeOptions) -> tuple[Side, Side]:
    """Validate both inputs and their units, without reading a pixel."""
    predicted, truth = validate_sides(EVALUATOR, prediction, reference, options)
    if truth.units == "disparity":
        raise InputError("The reference is a disparity. Give it as a range, with its units.")
    if options.strict:
        refuse_inverse_units(predicted.units, truth.units)
    if predicted.units not in UNSCALED:
        require_same_units(predicted, truth)
    return predicted, truth


def range_measure(options: RangeOptions, prediction: Side, reference: Side) -> RangeMeasure:
    """Return the ordinary measure, or the one that follows a paper's script."""
    if options.script is None:
        return RangeMeasure(options, reference.grid, prediction.units, reference.declared.dtype)
    for units in (reference.units, prediction.units):
        if units not in (None, *_METRES, *UNSCALED):
            raise InputError(
                f"The script of {options.script.paper} takes metres, and an input is in "
                f"{units!r}. Scale it to metres, and declare the units 'm'."
            )
    return ScriptMeasure(options, reference.grid, prediction.units)


def set_up(prediction: Any, reference: Any, options: RangeOptions) -> SetUp:
    """See `Panoramas.set_up`."""
    sides = range_sides(prediction, reference, options)
    return range_measure(options, *sides), *sides


@takes(RangeOptions)
def range_metrics(
    prediction: PanoramaData,
    reference: PanoramaData,
    *,
    on_error: OnError = "raise",
    **options: Any,
) -> xr.Dataset:
    """Score radial range, weighting each pixel by its solid angle.

    Over comparable pixels, ``mae = mean |p - r|`` and ``rmse = √ mean (p - r)²``, in the
    reference's units. Over those with r > 0, ``abs_rel = mean |p - r| / r``, and ``deltaK`` is
    the share with ``max(p/r, r/p) < 1.25^K``. ``coverage`` is the comparable share of the valid
    reference. A prediction with a ``confidence`` also gets its rank correlation with the error,
    and the mean error of its top and bottom quartile.

    Parameters
    ----------
    prediction, reference
        Datasets from `erp`, `read_panoramas` or `open_store`, or bare DataArrays.
    on_error
        With ``"record"``, a faulty prediction fails its sample, and the rest is scored.
    **options
        Applied in this order, and all off by default:

        - ``min_range``, ``max_range``: a reference outside them is invalid.
        - ``align``: ``"median"``, ``"scale"``, ``"affine"`` or ``"inverse_affine"``, per sample,
          or for all that share the reference's coordinate ``align_by``, such as ``"scene"``.
        - ``clip``, ``clip_reference``: ``(low, high)`` bounds to clamp each side to.
        - ``metrics``: those to compute, also ``sq_rel``, ``mse``, ``rmse_log``, ``rmse_log10``,
          ``log10`` and ``silog``. ``delta_thresholds`` adds metrics such as ``delta_1.05``.
        - On request, ``edge_f1`` (``edge_ratio``, ``edge_tolerance_deg``), ``seam_error``,
          ``normal_error_deg``, ``chamfer`` and ``fscore`` (``fscore_thresholds``). Unlike
          Pano3D's, edges match by great circle and across the seam. Unlike UniK3D's, the F-score
          compares distances that are not squared.
        - ``range_bins``: edges of the reference's range, for ``summarize(by="range_bin")``.

        Every evaluator of panoramas takes ``weighting`` (``"solid_angle"`` or ``"pixel"``),
        ``max_abs_lat`` (degrees), ``lat_bins`` (a number of bands, or their edges), ``resize``
        (``"nearest"`` or ``"bilinear"``) and ``resize_reference`` (height, width).

    Returns
    -------
    xarray.Dataset
        The metrics, their statistics, ``status`` and ``reason``, over ``sample`` and any other
        dimension. It is lazy if an input is.

    Examples
    --------
    An error in the top quarter of the rows covers 15% of the sphere:

    >>> reference = np.ones((4, 8))
    >>> prediction = reference + (np.arange(4) == 0)[:, None]
    >>> result = ps.range_metrics(ps.erp(prediction, units="m"), ps.erp(reference, units="m"))
    >>> round(float(result.mae), 4)
    0.1464
    """
    chosen = RangeOptions.from_dict(options)
    predicted, truth = range_sides(prediction, reference, chosen)
    has_confidence = "confidence" in predicted.dataset
    if has_confidence and chosen.metrics is None:
        usual = (*EVALUATOR.metrics(chosen), *CONFIDENCE_METRICS)
        chosen = replace(chosen, metrics=[metric.name for metric in usual])
    if chosen.strict and chosen.asks_for(CONFIDENCE_METRICS) and not has_confidence:
        raise InputError(
            "A metric of confidence is asked for, and the prediction has no confidence. Give it, "
            "with confidence= (--prediction-confidence), or leave the metric out."
        )
    return score(range_measure(chosen, predicted, truth), predicted, truth, on_error)
