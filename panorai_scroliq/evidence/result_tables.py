"""Results and summaries as rows for programs, and as tables for people."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from ..core.errors import InputError, some
from ..core.metrics import Metric
from ..core.results import BIN_DIM
from ..core.summary import COUNTS
from ..io.tables import Table
from ..presets.papers import cautions_of, paper_of
from .evaluators import evaluator_of
from .figures import Figure, figures_of

Row = dict[str, Any]
_ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}


def _figures(data: xr.Dataset) -> list[Figure]:
    evaluator = evaluator_of(data)
    figures = figures_of(evaluator, evaluator.options_of(data.attrs))
    return [figure for figure in figures if figure.metric.name in data]


def _column(data: xr.Dataset, figure: Figure, suffix: str = "") -> xr.DataArray:
    column = data[figure.metric.name + suffix]
    return column if figure.label is None else column.sel(label=figure.label, drop=True)


def _rows(columns: Mapping[str, xr.DataArray], like: xr.DataArray) -> list[Row]:
    """Give a row for each element of ``like``: its labels, and then the columns."""
    labels = {str(dim): like[dim] for dim in like.dims if dim not in ("target", "pair")}
    if BIN_DIM in labels:
        labels |= {edge: like[edge] for edge in (f"{BIN_DIM}_north", f"{BIN_DIM}_south")}
    if taken := labels.keys() & columns.keys():
        raise InputError(f"The coordinate {some(taken)} has the name of a column. Rename it.")
    flat = {
        name: column.variable.set_dims(like.sizes).values.ravel().tolist()
        for name, column in (labels | dict(columns)).items()
    }
    return [dict(zip(flat, values, strict=True)) for values in zip(*flat.values(), strict=True)]


def summary_rows(summary: xr.Dataset) -> list[Row]:
    """Give one row, or one for each group: the method, the figures and the counts."""
    figures = _figures(summary)
    columns = {
        name: xr.DataArray(summary.attrs[name])
        for name in ("how", "weighting")
        if name in summary.attrs
    }
    columns |= {figure.name: _column(summary, figure) for figure in figures}
    columns |= {name: summary[name] for name in COUNTS}
    columns |= {f"{f.name}_samples": _column(summary, f, "_samples") for f in figures}
    return _rows(columns, summary["expected"])


def sample_rows(result: xr.Dataset) -> list[Row]:
    """Give a row for each sample or target: its status, its figures and the counts behind them."""
    evaluator = evaluator_of(result)
    if evaluator.dim == "sample":
        measured = {figure.name: _column(result, figure) for figure in _figures(result)}
        counts = [s.name for s in evaluator.statistics if s.counts and not s.dims]
        bands = [BIN_DIM] if BIN_DIM in result.dims else []
        measured |= {name: result[name].sum(bands) for name in counts if name in result}
    else:
        measured = {n: result[n] for n in ("error_voxels", "within_tolerance") if n in result}
    known = {name: result[name] for name in ["id"] * (evaluator.dim != "sample") + ["status"]}
    computed = xr.Dataset(known | measured | {"reason": result["reason"]}).compute()
    order = [*known, *measured, "reason"]
    return _rows({name: computed[name] for name in order}, computed["status"])


def heading(name: str, metric: Metric, units: str | None) -> str:
    """Write a figure's name with its unit, and the way in which it is better."""
    unit = metric.unit_in(units)
    return (
        name
        + (f" ({unit})" if unit and not name.endswith(f"_{unit}") else "")
        + _ARROWS[metric.better]
    )


def _headings(data: xr.Dataset) -> dict[str, str]:
    return {
        f.name: heading(f.name, f.metric, data.attrs.get("units")) + script_name(f.name, data.attrs)
        for f in _figures(data)
    }


def script_name(name: str, options: Mapping[Any, Any]) -> str:
    """Give what goes beside a figure that a preset's script has another name for."""
    own = paper.columns.get(name, name) if (paper := paper_of(options)) else name
    return "" if own == name else f" [{own}]"


def method(summary: xr.Dataset) -> str:
    """Say whether a summary is a mean or pooled, and how pixels were weighted."""
    item = evaluator_of(summary).dim
    if item != "sample":
        return f"over all frozen {item}s"
    how = "mean over the samples" if summary.attrs["how"] == "mean" else "pooled over the samples"
    weighting = summary.attrs.get("weighting")
    return f"{how}, weighted by {weighting.replace('_', ' ')}" if weighting else how


def _completeness(summary: xr.Dataset) -> str:
    item = evaluator_of(summary).dim
    first_band = summary.isel({BIN_DIM: 0}, missing_dims="ignore")
    expected, evaluated, missing, failed = (int(first_band[name].sum()) for name in COUNTS)
    return (
        f"{evaluated:,} of {expected:,} {item}s evaluated, {missing:,} missing, {failed:,} failed."
    )


def table_of(rows: Sequence[Row], title: str = "", notes: Sequence[str] = ()) -> Table:
    """Lay rows out under their keys."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return Table(columns, [[row.get(name) for name in columns] for row in rows], title, notes)


def summary_table(summary: xr.Dataset, *, wide: bool = False) -> Table:
    """Give a line to each metric or, if ``wide`` or broken down, a column."""
    rows, headings = summary_rows(summary), _headings(summary)
    title = f"{summary.attrs['evaluator']}: {method(summary)}"
    notes = [_completeness(summary), *cautions_of(summary.attrs)]
    groups = [str(dim) for dim in summary["expected"].dims]
    if not (wide or groups):
        (row,) = rows
        lines = [[text, row[name], row[f"{name}_samples"]] for name, text in headings.items()]
        counted = "samples" if evaluator_of(summary).dim == "sample" else "count"
        return Table(["metric", "value", counted], lines, title, notes)
    for row in rows if BIN_DIM in groups else ():
        row[BIN_DIM] = f"{row[BIN_DIM + '_north']:g}° to {row[BIN_DIM + '_south']:g}°"
    names = [*groups, *headings, "evaluated", "expected"]
    lines = [[row[name] for name in names] for row in rows]
    return Table([headings.get(name, name) for name in names], lines, title, notes)


def sample_table(result: xr.Dataset) -> Table:
    """Give a line to each sample or target. Reasons are long, and so are notes."""
    rows, headings = sample_rows(result), _headings(result)
    names = [name for name in rows[0] if name != "reason" and not name.endswith("_count")]
    lines = [[row[name] for name in names] for row in rows]
    title = f"{result.attrs['evaluator']}: each {evaluator_of(result).dim}"
    notes = [f"{row[names[0]]}: {row['reason']}" for row in rows if row["reason"]]
    return Table([headings.get(name, name) for name in names], lines, title, notes)
