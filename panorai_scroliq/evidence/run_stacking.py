"""Comparable runs as one dataset along ``run``."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import xarray as xr

from ..scroll.headers import SPEC
from .comparable import require_comparable
from .evaluators import evaluator_of

_OF_THE_REFERENCE = ("id", "reference_xyz", "reference_digest", *SPEC.optional_columns)


def stack(runs: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Join what all the runs hold. Text attrs in which they differ become coordinates."""
    first_name, first = next(iter(runs.items()))
    dim, (rows, _) = evaluator_of(first).dim, require_comparable(dict(runs))
    if rows is not None and all(dim in run.dims for run in runs.values()):
        order = np.argsort(rows[first_name])
        labels = {dim: first[dim].variable} if dim in first.indexes else {}
        runs = {n: run.isel({dim: rows[n][order]}).assign_coords(labels) for n, run in runs.items()}
    common = [name for name in first.variables if all(name in run for run in runs.values())]
    ordered = [
        run.drop_vars(run.variables.keys() - set(common)).reindex(first.indexes)
        for run in runs.values()
    ]
    own = [name for name in common if not _is_shared(name, ordered)]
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


def _is_shared(name: Hashable, runs: Sequence[xr.Dataset]) -> bool:
    first, *others = (run.variables[name] for run in runs)
    return name in _OF_THE_REFERENCE or (first.chunks is None and all(map(first.equals, others)))
