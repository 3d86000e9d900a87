"""Freezing held-out targets."""

from typing import Any

import numpy as np
import xarray as xr

from .columns import as_columns
from .digest import seal
from .headers import COORDINATE_SYSTEM, SCHEMA_VERSION, SPEC


def own(columns: dict[str, Any]) -> dict[str, Any]:
    """Copy what is in memory, so that the caller may go on changing their arrays."""
    return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in columns.items()}


def freeze_spec(
    ids: Any,
    xyz: Any,
    *,
    volume_root: str,
    tolerance_voxels: float,
    fit_ids: Any,
    correspondence: str | None = None,
    max_distance: float | None = None,
    collection: Any = None,
    order: Any = None,
    wind_a: Any = None,
) -> xr.Dataset:
    """Freeze held-out targets before fitting: check them, and give them a digest.

    Dask arrays are read once, block by block, and stay lazy in the result.

    Parameters
    ----------
    ids : list, NumPy or dask array of text, shape (n,)
        One ID per target. None is blank, repeated or among ``fit_ids``.
    xyz : list, NumPy or dask array, shape (n, 3)
        The reference points, in base-resolution voxels and XYZ order.
    volume_root : str
        The name of the scan. Predictions must spell it exactly alike.
    tolerance_voxels : float
        The largest residual that counts as within tolerance.
    fit_ids : list of str
        The inputs that the fit may use.
    correspondence : {"point", "nearest_surface"}, optional
        How a prediction is found for a target. Without it, the fitter predicts each point.
    max_distance : float, optional
        In voxels. A target that is further from every surface fails.
    collection, order, wind_a : list, NumPy or dask array, shape (n,), optional
        Each target's collection (text), its place there (from 0) and its annotated winding
        number. None, or in an array "", -1 and NaN, mean that a target has none.

    Returns
    -------
    xarray.Dataset
        ``id`` and ``xyz`` over ``(target, axis)``, with the header in attrs. Commit the attr
        ``spec_sha256`` before fitting. A spec that is changed afterwards is refused.

    Examples
    --------
    >>> spec = ps.freeze_spec(
    ...     ["a", "b"], [[0, 0, 0], [10, 20, 30]],
    ...     volume_root="scan.zarr", tolerance_voxels=5, fit_ids=["patch-1"],
    ... )
    >>> dict(spec.sizes), len(spec.attrs["spec_sha256"])
    ({'target': 2, 'axis': 3}, 64)
    """
    header = SPEC.header(
        {
            "schema_version": SCHEMA_VERSION,
            "volume_root": volume_root,
            "coordinate_system": COORDINATE_SYSTEM,
            "tolerance_voxels": tolerance_voxels,
            "fit_ids": fit_ids,
            "correspondence": correspondence,
            "max_distance": max_distance,
        }
    )
    optional = {"collection": collection, "order": order, "wind_a": wind_a}
    given = {"id": ids, "xyz": xyz} | {k: v for k, v in optional.items() if v is not None}
    return seal(own(as_columns(given, SPEC)), header, SPEC)
