"""Reducing per-sample results to the figures of a set."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, get_args

import numpy as np
import xarray as xr

from .errors import InputError, some
from .evaluator import Evaluator
from .labels import loaded, values_over
from .metrics import BIN_DIM, COUNTS, Averaging, Metric, metric_attrs, pool, ratio
from .notices import NOTICE, notices_attr, notices_of
from .options import choice, repeated, sequence


def averaging(how: str | None, result: xr.Dataset) -> Averaging:
    """Return the averaging that was asked for, or else the protocol's, or else the mean."""
    return choice(
        "how", result.attrs.get("how", "mean") if how is None else how, get_args(Averaging)
    )


def _joined_batches(batches: Sequence[xr.Dataset], evaluator: Evaluator) -> xr.Dataset:
    """Concatenate the results of batches that were scored alike."""
    settings = ["evaluator", "units", "how", *evaluator.options.names()]
    first = batches[0].attrs
    for batch in batches:
        if differ := [name for name in settings if batch.attrs.get(name) != first.get(name)]:
            raise InputError(
                f"The results differ in {some(differ)}, so they are not one set. "
                "Score every batch with the same options."
            )
    batches = [evaluator.rows.expanded(batch) for batch in batches]
    if not all(NOTICE in batch for batch in batches):  # as in a run of an earlier release
        batches = [
            b if NOTICE in b else b.assign({NOTICE: xr.zeros_like(b.status)}) for b in batches
        ]
    try:
        return xr.concat(
            batches, "sample", data_vars="all", coords="different", compat="equals", join="exact"
        )
    except ValueError as error:
        raise InputError(f"The results do not fit together: {error}. Label them alike.") from None


def summarize_samples(
    batches: Sequence[xr.Dataset], evaluator: Evaluator, how: str, by: Any
) -> xr.Dataset:
    """Reduce ``sample``, as a whole or within latitude bins and groups of samples."""
    result = batches[0] if len(batches) == 1 else _joined_batches(batches, evaluator)
    if isinstance(by, xr.DataArray):
        result, by = result.assign_coords({by.name or "group": by}), [by.name or "group"]
    by = sequence("by", [] if by is None else [by] if isinstance(by, str) else by)
    metrics = evaluator.metrics_of(result.attrs)
    statistics = [s.name for s in evaluator.statistics]
    kept = [*(metric.name for metric in metrics), *statistics, "status", NOTICE]
    needed = ["status", *(metric.name for metric in metrics if not metric.of_set)]
    if absent := [name for name in needed if name not in result]:
        raise InputError(f"The result lacks {some(absent)}. Pass it whole, and unsummarised.")
    result = evaluator.rows.expanded(result)
    check_groups(result, by)
    groups = [name for name in by if name != BIN_DIM]
    result = result.set_coords(groups)
    result = loaded(result[[name for name in kept if name in result]], evaluator)
    _require_one_set(result, BIN_DIM in by)
    if BIN_DIM in by:
        result["status"] = result.status.expand_dims({BIN_DIM: result.sizes[BIN_DIM]}, axis=-1)

    try:
        summary = _grouped(result, groups, lambda part: _reduce(part, evaluator, metrics, how))
    except KeyError as name:  # which statistics a formula needs shows only when it runs
        raise InputError(f"The result lacks the statistic {name}. Pass it whole.") from None
    for metric in metrics:
        summary[metric.name].attrs = metric_attrs(metric, result.attrs.get("units"))
    summary.attrs = result.attrs | {"how": how} | notices_attr(notices_of(result))
    return summary


def _require_one_set(result: xr.Dataset, by_latitude: bool) -> None:
    """Refuse what concatenating or selecting left of results, where it would bend a figure."""
    if "sample" in result.indexes and not (labels := result.indexes["sample"]).is_unique:
        raise InputError(
            f"The results repeat the sample {some(labels[labels.duplicated()].unique())}, which "
            "would count twice. Give each sample its own label, and score it once."
        )
    edges = result.attrs.get("lat_bins")
    if BIN_DIM in result.indexes and not result.indexes[BIN_DIM].is_unique:
        raise InputError("The result repeats a latitude band, which would count twice. Keep one.")
    if edges is not None and not by_latitude and result.sizes.get(BIN_DIM) != len(edges) - 1:
        raise InputError(
            "Some latitude bands were dropped, and the samples' metrics are still of all. "
            "Summarize the whole result with by='lat_bin', and select from that."
        )


def check_groups(result: xr.Dataset, by: Sequence[Hashable]) -> None:
    """Refuse a breakdown that a result does not allow."""
    if twice := repeated(by):
        raise InputError(f"by repeats {some(twice)}. Give each name once.")
    if BIN_DIM in by and BIN_DIM not in result.dims:
        raise InputError("The result has no latitude bands. Score, or freeze, with lat_bins=6.")
    for name in set(by) - {BIN_DIM}:
        if name not in result.variables or result[name].dims != ("sample",):
            known = [key for key, coord in result.coords.items() if coord.dims == ("sample",)]
            raise InputError(
                f"by={name!r} is not a coordinate of sample. Choose from {some(known, 20)}, or "
                f"add it with .assign_coords({name}=('sample', values))."
            )
        if result[name].isnull().any():
            raise InputError(f"Some samples have no {name}, and would drop out. Give each one.")


def _grouped(
    result: xr.Dataset, groups: Sequence[Hashable], reduce: Callable[[xr.Dataset], xr.Dataset]
) -> xr.Dataset:
    if not groups:
        return reduce(result)
    name, *further = groups
    members = result[name].to_series().reset_index(drop=True)
    positions = members.groupby(members, observed=True).indices
    parts = [_grouped(result.isel(sample=rows), further, reduce) for rows in positions.values()]
    # Where two groupings do not meet there are no samples: counts of 0, and undefined metrics.
    counts = {key: 0 for key, variable in parts[0].data_vars.items() if variable.dtype.kind == "i"}
    summary = xr.concat(parts, name, data_vars="all", join="outer", fill_value=counts)
    return summary.assign_coords({name: list(positions)})


def _reduce(
    result: xr.Dataset, evaluator: Evaluator, metrics: Sequence[Metric], how: str
) -> xr.Dataset:
    others = [dim for dim in result.status.dims if dim != "sample"]
    by_latitude = BIN_DIM in others

    def values_of(name: str, own_dims: Sequence[str] = ()) -> Any:
        bins = [BIN_DIM] * (BIN_DIM in result.variables[name].dims and not by_latitude)
        return values_over(result, name, (*bins, "sample", *others, *own_dims))

    statistics = [s for s in evaluator.statistics if s.name in result]
    per_sample = {s.name: values_of(s.name, s.dims) for s in statistics}
    if BIN_DIM in result.dims and not by_latitude:
        per_sample = pool(statistics, per_sample)
    pooled = pool(statistics, per_sample)
    status = values_of("status")
    ok = status == "ok"

    figures, rests_on = {}, {}
    for metric in metrics:
        evaluated = ok[(..., *[None] * len(metric.dims))]
        blank = metric.blank
        if metric.of_set:
            each = np.zeros(ok.shape + tuple(result.sizes[dim] for dim in metric.dims))
        elif not by_latitude:
            each = values_of(metric.name, metric.dims)
        else:
            each = np.where(
                evaluated, metric.formula(per_sample) if metric.formula else blank, blank
            )
        count = (~np.isnan(each)).sum(0)
        if metric.of_set and metric.formula:
            figure = metric.formula(pooled)
        elif how == "mean":
            figure = ratio(np.nansum(each, 0), count)
        elif metric.formula:
            figure = np.where(evaluated.any(0), metric.formula(pooled), blank)
        else:
            figure, count = np.full(count.shape, np.nan), np.zeros_like(count)
        dims = (*others, *metric.dims)
        figures[metric.name] = (dims, figure)
        rests_on[f"{metric.name}_samples"] = (dims, count)

    tallies = (np.ones_like(ok), ok, status == "missing", status == "failed")
    counts = {name: (others, tally.sum(0)) for name, tally in zip(COUNTS, tallies, strict=True)}
    summary = xr.Dataset(figures | counts | rests_on)
    coords = {n: c.variable for n, c in result.coords.items() if set(c.dims) <= set(summary.dims)}
    return summary.assign_coords(coords)
