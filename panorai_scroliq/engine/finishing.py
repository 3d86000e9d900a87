"""What every result gets before a user sees it, so that it survives xarray's own operations."""

from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..core.attrs import PortableAttrs, plain_attrs
from ..core.evaluator import Evaluator
from ..core.labels import SCORED_AS, settings_hash, with_derived
from ..core.notices import notices_of, warn_of
from ..core.results import STATUS_DTYPE
from .elements import meta
from .internals import set_attrs

DISTINCT = "distinct-"
"""How the name of lazy labels begins that are known not to repeat."""


def finished(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Stamp a new result and, unless it is lazy, warn of its notices."""
    if result["status"].chunks is None:
        warn_of(notices_of(result))
    return stamped(result, evaluator, distinct=True)


def stamped(result: xr.Dataset, evaluator: Evaluator, *, distinct: bool = False) -> xr.Dataset:
    """Put what must survive ``concat``, ``where`` and renamed labels into variables.

    ``distinct`` vouches that no row's label repeats.
    """
    attrs, rows, added = plain_attrs(result.attrs), evaluator.rows, {}
    coords = {SCORED_AS: xr.Variable((), settings_hash(evaluator, attrs))}
    if rows.out_of_core:
        for name, variable in result.data_vars.variables.items():
            if variable.dtype.kind == "T":  # xarray cannot blank or fill NumPy's own strings
                added[name] = variable.astype(STATUS_DTYPE if name == "status" else object)
        labels = added.get(rows.label, result.variables.get(rows.label))
        if distinct and labels is not None and labels.chunks:
            added[rows.label] = labels.copy(data=_named(labels.data, DISTINCT))
    for dim in {dim for metric in evaluator.metrics_of(attrs) for dim in metric.dims}:
        if dim in result.indexes and f"{dim}_number" not in result.coords:
            coords[f"{dim}_number"] = xr.Variable(dim, result[dim].values)
    return portable(with_derived(result, evaluator).assign(added).assign_coords(coords))


def portable(dataset: xr.Dataset) -> xr.Dataset:
    """Return a dataset whose attrs ``to_netcdf`` can write."""
    return set_attrs(dataset.copy(), PortableAttrs.of(dataset.attrs))


def _named(array: da.Array, prefix: str) -> Any:
    return array.map_blocks(
        np.asarray, name=f"{prefix}{array.name}", meta=meta(array.ndim, array.dtype)
    )
