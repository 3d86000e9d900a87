"""Results and summaries as rows for programs, and as tables for people."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from ...core.errors import InputError, some
from ...core.metrics import BIN_DIM, BIN_EDGES, COUNTS, Scalar, bins_in
from ...core.notices import NOTICE, notices_of
from ...core.table import Table
from ...registry import evaluator_of
from ...sphere.ranges.papers.presets import cautions_of, paper_of

Row = dict[str, Any]
_ARROWS = {"higher": " ↑", "lower": " ↓"}
# Each averaging as part of a title, and as the beginning of a sentence.
_AVERAGED = {
    "mean": ("mean over the samples", "Means over the samples"),
    "pooled": ("pooled over the samples", "Pooled over the samples"),
    "by protocol": ("", "Means or pooled, as each protocol holds"),
}


def _scalars(data: xr.Dataset) -> list[Scalar]:
    return [s for s in evaluator_of(data).scalars_of(data.attrs) if s.metric.name in data]


def _column(data: xr.Dataset, scalar: Scalar, suffix: str = "") -> xr.DataArray:
    column = data[scalar.metric.name + suffix]
    return (
        column
        if scalar.label is None
        else column.sel({scalar.metric.dims[0]: scalar.label}, drop=True)
    )


def _rows(
    columns: Mapping[str, xr.DataArray], like: xr.DataArray, unlabelled: str = ""
) -> list[Row]:
    """Return a row for each element of ``like``: its labels, and then the columns."""
    labels = {str(dim): like[dim] for dim in like.dims if dim != unlabelled}
    labels |= {edge: like[edge] for dim in bins_in(labels) for edge in BIN_EDGES[dim]}
    if taken := labels.keys() & columns.keys():
        raise InputError(f"The coordinate {some(taken)} has the name of a column. Rename it.")
    flat = {
        name: column.variable.set_dims(like.sizes).values.ravel().tolist()
        for name, column in (labels | dict(columns)).items()
    }
    return [dict(zip(flat, values, strict=True)) for values in zip(*flat.values(), strict=True)]


def summary_rows(summary: xr.Dataset) -> list[Row]:
    """Return one row, or one for each group: the method, the figures and the counts."""
    scalars = _scalars(summary)
    columns = {
        name: xr.DataArray(summary.attrs[name])
        for name in ("how", "weighting")
        if name in summary.attrs
    }
    columns |= {scalar.name: _column(summary, scalar) for scalar in scalars}
    columns |= {name: summary[name] for name in COUNTS}
    columns |= {f"{f.name}_samples": _column(summary, f, "_samples") for f in scalars}
    return _rows(columns, summary["expected"])


def sample_rows(result: xr.Dataset) -> list[Row]:
    """Return a row for each sample or target: its status, figures and the counts behind them."""
    evaluator = evaluator_of(result)
    rows, bands = evaluator.rows, bins_in(result.dims)
    measured = {s.name: _column(result, s) for s in _scalars(result) if not s.metric.reduces}
    counts = [s.name for s in evaluator.statistics if s.counts and not s.dims]
    measured |= {name: result[name].sum(bands) for name in counts if name in result}
    measured |= {name: result[name] for name in rows.listed if name in result}
    label = [rows.label] if rows.label != rows.dim else []
    columns = {name: result[name] for name in (*label, "status")} | measured
    columns |= {name: result[name] for name in ("reason", NOTICE) if name in result}
    computed = xr.Dataset(columns).compute()
    ordered = {n: computed[n] for n in columns if n != NOTICE or notices_of(computed)}
    return _rows(ordered, computed["status"], rows.dim if label else "")


def heading(name: str, unit: str, better: str | None, options: Mapping[Any, Any]) -> str:
    """Write a figure's name with its unit, the way in which it is better, and a script's name."""
    own = paper.columns.get(name, name) if (paper := paper_of(options)) else name
    return (
        name
        + f" ({unit})" * bool(unit)
        + _ARROWS.get(better or "", "")
        + f" [{own}]" * (own != name)
    )


def _headings(data: xr.Dataset) -> dict[str, str]:
    units = ((s, s.metric.unit_in(data.attrs.get("units"))) for s in _scalars(data))
    return {
        s.name: heading(s.name, "" if s.name.endswith(f"_{u}") else u, s.metric.better, data.attrs)
        for s, u in units
    }


def method(data: xr.Dataset, *, sentence: bool = False) -> str:
    """Say whether a summary or a comparison is a mean or pooled, and how pixels were weighted."""
    rows = evaluator_of(data).rows
    # The sentence stands under tables that mix the rates of targets and of their pairs.
    words = "Rates are over all that was frozen" if sentence else f"over all frozen {rows.dim}s"
    if rows.averaged:
        words, weighting = _AVERAGED[data.attrs["how"]][sentence], data.attrs.get("weighting")
        words += f", weighted by {weighting.replace('_', ' ')}" if weighting else ""
    return words + "." * sentence


def _completeness(summary: xr.Dataset) -> str:
    item = evaluator_of(summary).rows.dim
    first_band = summary.isel(dict.fromkeys(bins_in(summary.dims), 0))
    expected, evaluated, missing, failed = (int(first_band[name].sum()) for name in COUNTS)
    return (
        f"{evaluated:,} of {expected:,} {item}s evaluated, {missing:,} missing, {failed:,} failed."
    )


def table_of(rows: Sequence[Row], title: str = "", notes: Sequence[str] = ()) -> Table:
    """Lay rows out under their keys."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return Table(columns, [[row.get(name) for name in columns] for row in rows], title, notes)


def summary_table(summary: xr.Dataset, *, wide: bool = False) -> Table:
    """Return a line to each metric or, if ``wide`` or broken down, a column."""
    rows, headings = summary_rows(summary), _headings(summary)
    title = f"{summary.attrs['evaluator']}: {method(summary)}"
    notes = [_completeness(summary), *cautions_of(summary.attrs)]
    groups = [str(dim) for dim in summary["expected"].dims]
    if not (wide or groups):
        (row,) = rows
        lines = [[text, row[name], row[f"{name}_samples"]] for name, text in headings.items()]
        counted = "samples" if evaluator_of(summary).rows.averaged else "count"
        return Table(["metric", "value", counted], lines, title, notes)
    for dim in bins_in(groups):
        for row in rows:
            row[dim] = " to ".join(f"{row[e]:g}{'°' * (dim == BIN_DIM)}" for e in BIN_EDGES[dim])
    names = [*groups, *headings, "evaluated", "expected"]
    lines = [[row[name] for name in names] for row in rows]
    return Table([headings.get(name, name) for name in names], lines, title, notes)


def sample_table(result: xr.Dataset) -> Table:
    """Return a line to each sample or target. Reasons are long, and so are notes."""
    rows, headings = sample_rows(result), _headings(result)
    names = [
        name for name in rows[0] if name not in ("reason", NOTICE) and not name.endswith("_count")
    ]
    lines = [[row[name] for name in names] for row in rows]
    title = f"{result.attrs['evaluator']}: each {evaluator_of(result).rows.dim}"
    notes = [f"{row[names[0]]}: {row['reason']}" for row in rows if row["reason"]]
    return Table([headings.get(name, name) for name in names], lines, title, notes)
