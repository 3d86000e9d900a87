"""What every result gets before a user sees it, so that it survives xarray's own operations."""

from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..core.attrs import PortableAttrs, plain_attrs
from ..core.notices import notices_of, warn_of
from ..engine.elements import meta
from ..engine.internals import set_attrs
from .evaluator import Evaluator
from .labels import SCORED_AS, settings_hash, with_derived
from .results import STATUS_DTYPE

DISTINCT = "distinct-"
"""How the name of lazy labels begins that are known not to repeat."""


def finished(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Stamp a new result and, unless it is lazy, warn of its notices."""
    if not isinstance(result.variables["status"].data, da.Array):
        warn_of(notices_of(result))
    return stamped(result, evaluator, distinct=True, new=True)


def stamped(
    result: xr.Dataset, evaluator: Evaluator, *, distinct: bool = False, new: bool = False
) -> xr.Dataset:
    """Put what must survive ``concat``, ``where`` and renamed labels into variables.

    ``distinct`` vouches that no row's label repeats, and ``new`` that nobody else holds it.
    """
    attrs, rows, added = plain_attrs(result.attrs), evaluator.rows, {}
    settings, had = settings_hash(evaluator, attrs), result.variables.get(SCORED_AS)
    known = had is not None and had.values.tolist() == settings
    coords = {} if known else {SCORED_AS: xr.Variable((), settings)}
    if rows.out_of_core:
        for name, variable in result.variables.items():  # a coordinate stays one when assigned
            if variable.dtype.kind == "T":  # xarray cannot blank or fill NumPy's own strings
                added[name] = variable.astype(STATUS_DTYPE if name == "status" else object)
        labels = added.get(rows.label, result.variables.get(rows.label))
        if distinct and labels is not None and labels.chunks:
            added[rows.label] = labels.copy(data=_named(labels.data, DISTINCT))
    if unnumbered := {d for d in result.xindexes if d != rows.dim and f"{d}_number" not in result}:
        for dim in unnumbered.intersection(d for m in evaluator.metrics_of(attrs) for d in m.dims):
            coords[f"{dim}_number"] = xr.Variable(dim, result[dim].values)
    result = with_derived(result, evaluator)
    # Each of xarray's assignments takes as long as scoring a small panorama.
    result = result.assign(added) if added else result
    result = result.assign_coords(coords) if coords else result
    return set_attrs(result, PortableAttrs.of(attrs)) if new else portable(result)


def portable(dataset: xr.Dataset) -> xr.Dataset:
    """Return a dataset whose attrs ``to_netcdf`` can write."""
    return set_attrs(dataset.copy(), PortableAttrs.of(dataset.attrs))


def _named(array: da.Array, prefix: str) -> Any:
    return array.map_blocks(
        np.asarray, name=f"{prefix}{array.name}", meta=meta(array.ndim, array.dtype)
    )
