"""Reducing per-sample results to the figures of a set."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..core.metrics import (
    BIN_DIM,
    BIN_EDGES,
    COUNTS,
    RANGE_BIN_DIM,
    Metric,
    Statistic,
    Sums,
    bins_in,
    metric_attrs,
    pool,
    ratio,
)
from ..core.notices import NOTICE, notices_attr, notices_of
from ..core.options import repeated, sequence
from ..core.pairing import number_groups
from .labels import values_over
from .run import Run, with_rows

_BINS = {BIN_DIM: "latitude band", RANGE_BIN_DIM: "range bin"}


def summarize_samples(run: Run, by: Any) -> xr.Dataset:
    """Reduce ``sample``, as a whole or within bins and groups of samples."""
    data = run.data
    if isinstance(by, xr.DataArray):
        data, by = data.assign_coords({by.name or "group": by}), [by.name or "group"]
    by = sequence("by", [] if by is None else [by] if isinstance(by, str) else by)
    if absent := [m.name for m in run.metrics if not m.of_set and m.name not in data]:
        raise InputError(f"The result lacks {some(absent)}. Pass it whole, and unsummarised.")
    data = with_rows(data)
    require_groups(data, by)
    groups = [name for name in by if name not in BIN_EDGES]
    data, metrics = data.set_coords(groups), run.metrics
    assigned = [n for n in run.assigned if n in data.data_vars and is_figure(data[n])]
    metrics = [*metrics, *(_as_metric(data, name) for name in assigned)]
    needed = [m.name for m in metrics] + [s.name for s in run.statistics]
    data = run.with_data(data).select([*needed, "status", NOTICE]).load().data
    _require_one_set(data, by)
    for dim in bins_in(by):
        data["status"] = data.status.expand_dims({dim: data.sizes[dim]}, axis=-1)
    try:
        summary = _reduce(data, run.statistics, metrics, run.how, groups)
    except KeyError as name:  # which statistics a formula needs shows only when it runs
        raise InputError(f"The result lacks the statistic {name}. Pass it whole.") from None
    lacks_samples = (
        summary.variables["evaluated"].values < summary.variables["expected"].values
    ).any()
    for metric in metrics[len(run.metrics) :]:
        summary.variables[metric.name].attrs = data.variables[metric.name].attrs
    for metric in run.metrics:
        attrs = metric_attrs(metric, run.units)
        if metric.skips_missing and lacks_samples:
            attrs["long_name"] += ", of the evaluated samples alone"
        summary.variables[metric.name].attrs = attrs
    summary.attrs = data.attrs | {"how": run.how} | notices_attr(notices_of(data))
    return summary


def is_figure(variable: xr.DataArray) -> bool:
    """Tell whether a variable that a user assigned has a mean, and a free name for it."""
    is_free = variable.name not in COUNTS and not str(variable.name).endswith("_samples")
    return is_free and variable.dtype.kind in "biuf" and not bins_in(variable.dims)


def _as_metric(data: xr.Dataset, name: str) -> Metric:
    dims = tuple(str(dim) for dim in data[name].dims if dim not in data["status"].dims)
    return Metric(name, name, "", None, dims=dims, always_mean=True)


def _require_one_set(result: xr.Dataset, by: Sequence[Hashable]) -> None:
    """Refuse what concatenating or selecting left of results, where it would bend a figure."""
    indexes = result.indexes
    if "sample" in indexes and not (labels := indexes["sample"]).is_unique:
        raise InputError(
            f"The results repeat the sample {some(labels[labels.duplicated()].unique())}, which "
            "would count twice. Give each sample its own label, and score it once. If a sampler "
            "pads its batches, pass duplicates='first'."
        )
    for dim in BIN_EDGES:
        edges, what = result.attrs.get(f"{dim}s"), _BINS[dim]
        if dim in indexes and not indexes[dim].is_unique:
            raise InputError(f"The result repeats a {what}, which would count twice. Keep one.")
        # The last bin of range has no upper edge.
        if edges and dim not in by and result.sizes.get(dim) != len(edges) - (dim == BIN_DIM):
            raise InputError(
                f"Some {what}s were dropped, and the samples' metrics are still of all. "
                f"Summarize the whole result with by={dim!r}, and select from that."
            )


def require_groups(result: xr.Dataset, by: Sequence[Hashable]) -> None:
    """Refuse a breakdown that a result does not allow."""
    if twice := repeated(by):
        raise InputError(f"by repeats {some(twice)}. Give each name once.")
    for dim in set(bins_in(by)).difference(result.dims):
        example = "6 (--lat-bins 6)" if dim == BIN_DIM else "[2, 5] (--range-bins 2 5)"
        raise InputError(
            f"The result has no {_BINS[dim]}s. Score, or freeze, with {dim}s={example}."
        )
    for name in set(by).difference(BIN_EDGES):
        if name not in result.variables or result[name].dims != ("sample",):
            known = [key for key, coord in result.coords.items() if coord.dims == ("sample",)]
            raise InputError(
                f"by={name!r} is not a coordinate of sample. Choose from {some(known, 20)}, or "
                f"add it with .assign_coords({name}=('sample', values)), or as a group "
                f"(?P<{name}>...) of --reference-pattern."
            )
        if result[name].isnull().any():
            raise InputError(f"Some samples have no {name}, and would drop out. Give each one.")


def _reduce(
    result: xr.Dataset,
    statistics: Sequence[Statistic],
    metrics: Sequence[Metric],
    how: str,
    groups: Sequence[Hashable],
) -> xr.Dataset:
    """Reduce ``sample`` within each group. Any other dimension of ``status`` stays."""
    others = [dim for dim in result.variables["status"].dims if dim != "sample"]
    by_bin = bool(bins_in(others))

    def values_of(name: str, own_dims: Sequence[str] = ()) -> Any:
        bins = [] if by_bin else bins_in(result.variables[name].dims)
        return values_over(result, name, (*bins, "sample", *others, *own_dims))

    statistics = [s for s in statistics if s.name in result]
    per_sample = {s.name: values_of(s.name, s.dims) for s in statistics}
    if bins_in(result.dims) and not by_bin:
        per_sample = pool(statistics, per_sample)
    status, each = values_of("status"), {}
    for metric in metrics:
        if metric.of_set:
            each[metric.name] = np.zeros(status.shape + tuple(result.sizes[d] for d in metric.dims))
        elif not by_bin:
            each[metric.name] = values_of(metric.name, metric.dims)
        else:
            evaluated = (status == "ok")[(..., *[None] * len(metric.dims))]
            shape = status.shape + tuple(result.sizes[dim] for dim in metric.dims)
            own = metric.formula(per_sample) if metric.formula else np.full(shape, np.nan)
            each[metric.name] = np.where(evaluated, own, metric.blank)
            if RANGE_BIN_DIM in others:  # a small room has nothing far away to cover
                each[metric.name][per_sample["supported_area"] == 0] = np.nan

    def figures(rows: Any) -> Sums:
        parts, is_missed = (
            {n: values[rows] for n, values in per_sample.items()},
            status[rows] != "ok",
        )
        of_rows = {name: values[rows] for name, values in each.items()}
        missed = {}
        if how == "pooled" and is_missed.any():
            missed = {
                n: x.sum(0) for n, x in missed_references(statistics, parts, is_missed).items()
            }
        return _figures(metrics, how, status[rows], of_rows, pool(statistics, parts), missed)

    factors = [number_groups(result[name].to_series()) for name in groups]
    found = _of_groups(figures, factors) if groups else figures(slice(None))
    own_dims = {m.name + suffix: m.dims for m in metrics for suffix in ("", "_samples")}
    variables = {n: ((*groups, *others, *own_dims.get(n, ())), v) for n, v in found.items()}
    kept = {*others, *(dim for metric in metrics for dim in metric.dims)}
    coords: Any = {n: c for n, c in result.coords.variables.items() if set(c.dims) <= kept}
    coords |= {name: labels.tolist() for name, (_, labels) in zip(groups, factors, strict=True)}
    return xr.Dataset(variables, coords)


def missed_references(statistics: Sequence[Statistic], each: Sums, is_missed: Any) -> Sums:
    """Return the reference's statistics of each sample that is missing or failed, and else 0."""
    found = {"samples": 1.0 * is_missed}
    for s in (s for s in statistics if s.of_reference):
        found[s.name] = each[s.name] * is_missed[(..., *[None] * len(s.dims))]
    return found


def pooled_figure(metric: Metric, sums: Sums, missed: Sums) -> Any:
    """Apply a metric's formula. In a score that has a bound, what was left out counts as missed."""
    assert metric.formula
    if not missed or metric.worst is None:
        return metric.formula(sums)
    if metric.missed:
        return metric.formula({**sums, **metric.missed(sums, missed)})
    evaluated = 1 - ratio(missed["supported_area"], sums["supported_area"], 0.0)
    return metric.worst + (metric.formula(sums) - metric.worst) * evaluated


def _figures(
    metrics: Sequence[Metric], how: str, status: Any, each: Sums, pooled: Sums, missed: Sums
) -> Sums:
    """Reduce the first axis of each sample's status and metrics."""
    ok, figures, rests_on = status == "ok", {}, {}
    for metric in metrics:
        count = (~np.isnan(each[metric.name])).sum(0)
        if metric.of_set and metric.formula:
            figure = metric.formula(pooled)
        elif (how == "mean" and not metric.weighted) or metric.always_mean:
            figure = ratio(np.nansum(each[metric.name], 0), count)
        elif metric.formula:
            evaluated = ok[(..., *[None] * len(metric.dims))].any(0)
            figure = np.where(evaluated, pooled_figure(metric, pooled, missed), metric.blank)
            figure = np.where(count > 0, figure, np.nan) if metric.optional else figure
        else:
            figure, count = np.full(count.shape, np.nan), np.zeros_like(count)
        figures[metric.name], rests_on[f"{metric.name}_samples"] = figure, count
    tallies = (np.ones_like(ok), ok, status == "missing", status == "failed")
    return figures | {n: tally.sum(0) for n, tally in zip(COUNTS, tallies, strict=True)} | rests_on


def _of_groups(figures: Callable[[Any], Sums], factors: Sequence[Any]) -> Sums:
    """Reduce all groups of one size at once. Where two groupings do not meet, counts are 0."""
    shape = tuple(len(labels) for _, labels in factors)
    cells = np.ravel_multi_index([codes for codes, _ in factors], shape)
    order = np.argsort(cells, kind="stable")
    cells, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
    found: dict[str, Any] = {}
    for size in np.unique(sizes):
        alike = sizes == size
        places = np.unravel_index(cells[alike], shape)
        for name, values in figures(order[starts[alike] + np.arange(size)[:, None]]).items():
            if name not in found:
                blank = 0 if values.dtype.kind == "i" else np.nan
                found[name] = np.full(shape + values.shape[1:], blank)
            found[name][places] = values
    return found
