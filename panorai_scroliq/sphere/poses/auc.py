"""The area under the recall curve of a set of pose errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, some
from ...core.metrics import pool
from ..geometry.arrays import real_array
from .declaration import AUC_STATISTICS, auc, check_thresholds
from .kernels import below_thresholds


def pose_auc(errors_deg: Any, thresholds_deg: Sequence[float] = (5, 10, 20)) -> xr.DataArray:
    """Return the area under the recall curve up to each threshold, from 0 to 1.

    The curve runs by trapezoids from (0, 0) through the sorted errors below the threshold, then
    flat. With k of n errors e below t, the area is (k t - sum(e) + max(e) / 2) / (n t).

    Parameters
    ----------
    errors_deg
        A result of `pose_metrics`, a DataArray over ``sample``, or a list of errors in degrees.
        NaN and inf are missing or failed pairs, which stay in the count.
    thresholds_deg
        Angles above 0 and up to 180.

    Returns
    -------
    xarray.DataArray
        Over ``threshold`` and any dimension but ``sample``. It is NaN for no errors at all.

    Examples
    --------
    >>> ps.pose_auc([1, 3, np.inf], thresholds_deg=[5]).values
    array([0.5])
    """
    thresholds = check_thresholds(thresholds_deg)
    expected: Any = True
    if isinstance(errors_deg, xr.Dataset):
        if "pose_error_deg" not in errors_deg:
            raise InputError(
                f"errors_deg has no pose_error_deg, only {some(errors_deg.data_vars)}. "
                "Give a result of ps.pose_metrics with that metric, or select one variable."
            )
        expected = errors_deg.get("reference_count", 1) > 0
        errors_deg = errors_deg["pose_error_deg"]
    if not (isinstance(errors_deg, xr.DataArray) and "sample" in errors_deg.dims):
        errors_deg = xr.DataArray(real_array("errors_deg", errors_deg, (None,)), dims="sample")
    real_array("errors_deg", errors_deg)
    expected = xr.ones_like(errors_deg, bool) & expected
    areas = xr.apply_ufunc(
        _areas,
        *(x.chunk(sample=-1) if x.chunks else x for x in (errors_deg, expected)),
        kwargs={"thresholds": thresholds},
        input_core_dims=[["sample"]] * 2,
        output_core_dims=[["threshold"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"threshold": len(thresholds)}},
        keep_attrs=False,
    )
    areas = areas.assign_coords(threshold=("threshold", list(thresholds), {"units": "degree"}))
    return areas.rename("auc").assign_attrs(long_name="area under the recall curve of pose errors")


def _areas(errors: Any, expected: Any, thresholds: Sequence[float]) -> NDArray[np.float64]:
    if (negative := errors < 0).any():
        raise InputError(f"errors_deg holds {errors[negative][0]}. Give angles of 0 or more.")
    errors = np.where(expected, errors, np.nan).astype(float)
    areas = []
    for threshold in thresholds:  # one at a time, since a curve may ask for hundreds
        sums = pool(AUC_STATISTICS, below_thresholds(errors, [threshold]), axis=-2)
        areas.append(auc(sums | {"reference_count": expected.sum(-1)}, threshold, 0))
    return np.stack(areas, axis=-1)
