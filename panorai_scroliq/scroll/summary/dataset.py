"""The summary of a result that has one row per target or pair."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import dask
import numpy as np
import xarray as xr

from ...core.errors import InputError, InputTypeError, some
from ...core.metrics import metric_attrs
from ...core.table import Columns
from ...engine.blocks import BLOCK, computed, per_block
from ...runs.evaluator import Evaluator
from ...runs.finishing import DISTINCT
from ..declaration import PAIR_METRICS
from ..spec.checks import check_unique
from ..spec.columns import arrow_text
from .reductions import BY, reduce_rows

_PERSISTED_ROWS = 2**25
_COUNTS = {
    "expected": "frozen {}s",
    "evaluated": "{}s that were measured",
    "missing": "{}s without a prediction",
    "failed": "{}s that failed",
}


class _Passes:
    """Runs the passes of a summary. The first keeps what a second needs, if that is small."""

    def __init__(self, columns: Columns, read_twice: Collection[str]) -> None:
        self._columns = dict(columns)
        small = len(columns["status"]) <= _PERSISTED_ROWS
        self._keep = [name for name in read_twice if small and name in columns]

    def __call__(
        self, function: Callable[[Columns, int], Any], names: Collection[str]
    ) -> list[Any]:
        results = per_block(function, {name: self._columns[name] for name in names})
        if self._keep:  # or a shuffle, or a search of surfaces, would run again
            results, *kept = dask.persist(results, *(self._columns[name] for name in self._keep))
            self._columns.update(zip(self._keep, kept, strict=True))
            self._keep = []
        return computed(results)


def _labels(result: xr.Dataset, by: Any, dim: str) -> xr.DataArray:
    """Find what gives each row its group."""
    if isinstance(by, str):
        if by not in result.variables:
            names = [name for name, found in result.variables.items() if found.dims == (dim,)]
            raise InputError(
                f"The result has no {by!r} to summarise by, only {some(names, 20)}. "
                "Add it with .assign_coords."
            )
        by = result[by]
    if not isinstance(by, xr.DataArray):
        raise InputTypeError(f"by must be a name or a DataArray over {dim!r}, not {by!r:.80}.")
    if by.sizes != {dim: result.sizes[dim]}:
        raise InputError(
            f"by has the sizes {dict(by.sizes)}. Give one label for each of the "
            f"{result.sizes[dim]} rows along {dim!r}."
        )
    return by


def _summarize(result: xr.Dataset, evaluator: Evaluator, by: xr.DataArray | None) -> xr.Dataset:
    if further := [dim for dim in result["status"].dims if dim != evaluator.rows.dim]:
        dim = further[0]  # such as the runs of an archive
        each = [_summarize(result.isel({dim: i}), evaluator, by) for i in range(result.sizes[dim])]
        labels = {name: c.variable for name, c in result.coords.items() if c.dims == (dim,)}
        return xr.concat(each, dim, data_vars="all", join="exact").assign_coords(labels)

    columns = {
        str(name): variable.data
        for name, variable in result.variables.items()
        if variable.dims == (evaluator.rows.dim,) and name != BY
    }
    dims: tuple[Hashable, ...] = ()
    if by is not None:
        columns[BY] = by.data if hasattr(by.data, "dask") else np.asarray(by.data)

    metrics = evaluator.metrics_of(result.attrs)
    twice = {m.reduces[1] for m in metrics if m.reduces and m.reduces[0] == "median"}
    groups, found = reduce_rows(metrics, columns, _Passes(columns, twice))
    if evaluator.rows.label in columns:
        _require_distinct(columns[evaluator.rows.label])
    attrs = {name: {"long_name": text.format(evaluator.rows.dim)} for name, text in _COUNTS.items()}
    attrs |= {metric.name: metric_attrs(metric, None) for metric in metrics}
    if by is not None:
        dims = ("group" if by.name is None or by.name in found else by.name,)
    variables = {
        name: xr.Variable(dims, values if dims else values[0], attrs.get(name))
        for name, values in found.items()
    }
    header = result.attrs | {"metrics": [m.name for m in metrics if m.name in found]}
    return xr.Dataset(variables, dict.fromkeys(dims, groups), header)


def restore_targets(result: xr.Dataset, evaluator: Evaluator) -> xr.Dataset:
    """Blank the residuals and pairs that ``fillna`` gave a value, and undo what ``where`` did."""
    restored = {}
    for name in result.data_vars.keys() & {"predicted", "within_tolerance", "scorable"}:
        if result[name].dtype != bool:
            restored[name] = result[name] == 1
    if "error_voxels" in result and "predicted" in result:
        restored["error_voxels"] = result["error_voxels"].where(
            restored.get("predicted", result["predicted"])
        )
    elif "error_voxels" in result:
        restored["error_voxels"] = result["error_voxels"].where(result["status"] == "ok")
    if all(m.variable in result for m in PAIR_METRICS if m.default):
        outcomes = [m.variable for m in PAIR_METRICS if m.variable in result]
        paired = sum(result[name] for name in outcomes) == 1
        restored |= {name: result[name].where(paired) for name in outcomes}
    return result.assign(restored)


def _require_distinct(ids: Any) -> None:
    """Refuse a result that was joined to itself, or to another on the same targets."""
    if getattr(ids, "name", "").startswith(DISTINCT):
        return
    if len(ids) <= BLOCK:
        check_unique(np.asarray(ids).tolist(), "the result")
    else:
        from ..spec.ids import finish_unique, hash_ids

        hashes = per_block(
            lambda rows, _: {"hashes": hash_ids(arrow_text(rows["id"]))}, {"id": ids}
        )
        finish_unique(hashes, ids, "the result")


def summarize_whole(
    results: Sequence[xr.Dataset], evaluator: Evaluator, how: str, by: Any
) -> xr.Dataset:
    """Reduce a geometry result as its metrics declare, out of core and with exact medians.

    ``by`` is the name of a coordinate or variable, or a DataArray, with one label per row. It
    becomes the summary's dimension, sorted, with any NaN last. Besides the metrics, the summary
    has ``expected``, ``evaluated``, ``missing``, ``failed``, ``<metric>_samples``, and the count of
    each boolean variable that a metric averages, such as ``within_tolerance``.
    """
    result, *others = results
    if others:
        raise InputError("A spec is frozen as a whole. Summarize each result on its own.")
    by = by[0] if isinstance(by, list | tuple) and len(by) == 1 else by
    if "status" not in result or not result["status"].sizes.get(evaluator.rows.dim):
        raise InputError(
            f"The result has no status along {evaluator.rows.dim!r}, so there is nothing to "
            "summarise. Keep that variable, and at least one row."
        )
    labels = None if by is None else _labels(result, by, evaluator.rows.dim)
    return _summarize(result, evaluator, labels)
