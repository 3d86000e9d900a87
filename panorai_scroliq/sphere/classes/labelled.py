"""Class metrics of labelled panoramas."""

from typing import Any

import xarray as xr

from ...core.options import takes
from ...core.outcome import OnError
from ..engine import checked_sides, score
from .declaration import ClassOptions
from .measure import ClassMeasure


@takes(ClassOptions)
def class_metrics(
    prediction: xr.Dataset | xr.DataArray,
    reference: xr.Dataset | xr.DataArray,
    *,
    on_error: OnError = "raise",
    **options: Any,
) -> xr.Dataset:
    """Score semantic classes by a confusion matrix of solid angles.

    For each class, ``iou = hits / (reference + predicted - hits)``. ``miou`` is its mean over the
    classes that occur on either side, and ``accuracy`` the share with the right label. All run
    from 0 to 1. Papers report ``summarize(result, how="pooled")``.

    Parameters
    ----------
    prediction, reference
        Datasets with an integer ``value``, or bare integer DataArrays.
    on_error
        With ``"record"``, a faulty prediction fails its sample, and the rest is scored.
    **options
        ``classes`` is required: the labels, or their number if they run from 0. ``ignore`` is a
        label, or several, that is not scored in the reference and is a miss in the prediction.
        Any other label is an error. See `range_metrics` for the options of all panoramas.

    Returns
    -------
    xarray.Dataset
        The metrics, with ``iou`` over ``label`` and ``confusion`` (in steradians) over ``label``
        and ``predicted_label``. It is lazy if an input is.

    Examples
    --------
    >>> prediction, reference = ps.erp([[1, 0, 2, 2]]), ps.erp([[1, 1, 2, 2]])
    >>> result = ps.class_metrics(prediction, reference, classes=[1, 2], ignore=0)
    >>> float(result.miou), result.iou.values.tolist()
    (0.75, [0.5, 1.0])
    """
    chosen = ClassOptions.from_dict(options)
    ours, theirs = checked_sides(ClassMeasure, prediction, reference, chosen)
    return score(ClassMeasure(chosen, theirs.grid), ours, theirs, on_error)
