"""Comparable runs as one dataset along ``run``."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import xarray as xr

from ...registry import evaluator_of
from ..compare.matching import require_comparable


def stack(runs: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Join what all the runs hold. Text attrs in which they differ become coordinates."""
    first_name, first = next(iter(runs.items()))
    declared, (rows, _) = evaluator_of(first).rows, require_comparable(dict(runs))
    dim, shared = declared.dim, ("reference_digest", *declared.of_reference)
    if rows is not None and all(dim in run.dims for run in runs.values()):
        order = np.argsort(rows[first_name])
        labels = {dim: first[dim].variable} if dim in first.indexes else {}
        runs = {n: run.isel({dim: rows[n][order]}).assign_coords(labels) for n, run in runs.items()}
    common = [name for name in first.variables if all(name in run for run in runs.values())]
    ordered = [
        run.drop_vars(run.variables.keys() - set(common)).reindex(first.indexes)
        for run in runs.values()
    ]
    own = [name for name in common if name not in shared and not _is_equal(name, ordered)]
    stacked = xr.concat(
        ordered,
        "run",
        data_vars=[name for name in own if name in first.data_vars],
        coords=[name for name in own if name in first.coords],
        compat="override",
        join="exact",
        combine_attrs="drop_conflicts",
    )
    attrs = {key: [run.attrs.get(key) for run in ordered] for key in first.attrs}
    same = {key for key, values in attrs.items() if values.count(values[0]) == len(values)}
    same -= {"run", "time"}
    stacked.attrs = {key: value for key, value in first.attrs.items() if key in same}
    return stacked.assign_coords(
        {
            key: ("run", values)
            for key, values in attrs.items()
            if key not in same and key not in common and all(isinstance(v, str) for v in values)
        }
    )


def _is_equal(name: Hashable, runs: Sequence[xr.Dataset]) -> bool:
    first, *others = (run.variables[name] for run in runs)
    return first.chunks is None and all(map(first.equals, others))
