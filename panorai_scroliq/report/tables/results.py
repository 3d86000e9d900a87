"""Runs and summaries as rows for programs, and as tables for people."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import xarray as xr

from ...core.errors import InputError, some
from ...core.metrics import BIN_DIM, BIN_EDGES, COUNTS, Scalar, bins_in
from ...core.notices import NOTICE, notices_of
from ...core.table import Aside, Heading, Table
from ...runs.citing.presets import Preset
from ...runs.citing.signatures import signed
from ...runs.evaluator import Evaluator
from ...runs.run import Figures, Run, Summary

Row = dict[str, Any]
_ARROWS = {"higher": " ↑", "lower": " ↓"}
# Each averaging as part of a title, and as the beginning of a sentence.
_AVERAGED = {
    "mean": ("mean over the samples", "Means over the samples"),
    "pooled": ("pooled over the samples", "Pooled over the samples"),
    "by protocol": ("", "Means or pooled, as each protocol holds"),
}


def _column(data: xr.Dataset, scalar: Scalar, suffix: str = "") -> xr.DataArray:
    column = data[scalar.metric.name + suffix]
    if scalar.label is None:
        return column
    return column.sel({scalar.metric.dims[0]: scalar.label}, drop=True)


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


def summary_rows(summary: Summary) -> list[Row]:
    """Return one row, or one for each group: the method, the figures and the counts."""
    data = summary.data
    columns = {n: xr.DataArray(data.attrs[n]) for n in ("how", "weighting") if n in data.attrs}
    columns |= {scalar.name: _column(data, scalar) for scalar in summary.scalars}
    columns |= {name: data[name] for name in COUNTS}
    columns |= {f"{f.name}_samples": _column(data, f, "_samples") for f in summary.scalars}
    return _rows(columns, data["expected"])


def sample_rows(run: Run) -> list[Row]:
    """Return a row for each sample or target: its status, figures and the counts behind them."""
    data, item = run.data, run.evaluator.item
    label = [] if run.label == item else [run.label]
    counts = [s.name for s in run.evaluator.statistics if s.counts and not s.dims]
    columns = {name: data[name] for name in (*label, "status")}
    columns |= {
        s.name: _column(data, s)
        for s in run.scalars
        if s.metric.name in data and not s.metric.reduces
    }
    columns |= {name: data[name].sum(bins_in(data.dims)) for name in counts if name in data}
    columns |= {name: data[name] for name in (*run.listed, "reason", NOTICE) if name in data}
    computed = xr.Dataset(columns).compute()
    ordered = {n: computed[n] for n in columns if n != NOTICE or notices_of(computed)}
    return _rows(ordered, computed["status"], item if label else "")


def heading(
    name: str,
    typeset: str,
    unit: str,
    better: str | None,
    preset: Preset | None = None,
    short: bool = False,
) -> Heading:
    """Write a figure's name with its unit, the way in which it is better, and a script's name.

    A ``short`` figure leaves out the samples that are missing or failed, and says so.
    """
    arrow = _ARROWS.get(better or "", "")
    own = preset.columns.get(name, name) if preset else name
    text = f"{name} ({unit})" if unit and not name.endswith(f"_{unit}") else name
    text += arrow + (f" [{own}]" if own != name else "")
    typeset += (f" ({unit.replace('degree', '°')})" if unit else "") + arrow
    of = ", of the evaluated" * short
    return Heading.of(text + of, typeset + of)


def _headings(figures: Figures, lacks_samples: bool = False) -> dict[str, str]:
    headings: dict[str, str] = {}
    for scalar, metric in ((scalar, scalar.metric) for scalar in figures.scalars):
        unit, short = metric.unit_in(figures.units), lacks_samples and metric.skips_missing
        headings[scalar.name] = heading(
            scalar.name, scalar.heading, unit, metric.better, figures.preset, short
        )
    return headings


def method(
    evaluator: Evaluator,
    figures: xr.Dataset,
    preset: Preset | None = None,
    *,
    sentence: bool = False,
) -> str:
    """Say whether a summary or a comparison is a mean or pooled, and how pixels were weighted."""
    if sentence and "folds" in figures.attrs:
        return (
            f"Rates are pooled over the folds that a run has, of {figures.attrs['folds']} (family "
            f"{figures.attrs['fold_family'][:8]}). Figures of a whole fit are their means."
        )
    if not evaluator.per_sample:
        # The sentence stands under tables that mix the rates of targets and of their pairs.
        return (
            "Rates are over all that was frozen."
            if sentence
            else f"over all frozen {evaluator.item}s"
        )
    words = _AVERAGED[figures.attrs["how"]][sentence]
    if weighting := figures.attrs.get("weighting"):
        words += f", weighted by {weighting.replace('_', ' ')}"
        words += f" in {preset.weighted}" if preset and preset.weighted else ""
    return f"{words}." if sentence else words


def completeness(summary: Summary) -> str:
    """Say how many rows were evaluated, missing and failed."""
    first_band = summary.data.isel(dict.fromkeys(bins_in(summary.data.dims), 0))
    expected, evaluated, missing, failed = (int(first_band[name].sum()) for name in COUNTS)
    item = summary.evaluator.item
    return (
        f"{evaluated:,} of {expected:,} {item}s evaluated, {missing:,} missing, {failed:,} failed."
    )


def table_of(rows: Sequence[Row], title: str = "", notes: Sequence[str] = ()) -> Table:
    """Lay rows out under their keys."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return Table(columns, [[row.get(name) for name in columns] for row in rows], title, notes)


def summary_table(summary: Summary, *, wide: bool = False, lacks_samples: bool = False) -> Table:
    """Return a line to each metric or, if ``wide`` or broken down, a column.

    With ``lacks_samples`` it gets the headings of an incomplete summary, to stand beside one.
    """
    rows, headings = (
        summary_rows(summary),
        _headings(summary, lacks_samples or not summary.complete),
    )
    title = f"{summary.evaluator.name}: {method(summary.evaluator, summary.data, summary.preset)}"
    title, counts = Heading.of(title, title[0].upper() + title[1:]), completeness(summary)
    notes = [Aside(counts) if summary.complete else counts, *summary.cautions]
    table = partial(Table, title=title, notes=notes, signatures={"": signed(summary)})
    groups = [str(dim) for dim in summary.data["expected"].dims]
    if not (wide or groups):
        (row,) = rows
        lines = [[text, row[name], row[f"{name}_samples"]] for name, text in headings.items()]
        counted = "samples" if summary.evaluator.per_sample else "count"
        return table(["metric", "value", counted], lines)
    for dim in bins_in(groups):
        for row in rows:
            row[dim] = " to ".join(
                f"{row[e]:g}{'°' if dim == BIN_DIM else ''}" for e in BIN_EDGES[dim]
            )
    names = [*groups, *headings, "evaluated", "expected"]
    lines = [[row[name] for name in names] for row in rows]
    return table([headings.get(name, name) for name in names], lines)


def sample_table(run: Run) -> Table:
    """Return a line to each sample or target. Reasons are long, and so are notes."""
    rows, headings = sample_rows(run), _headings(run)
    names = [
        name for name in rows[0] if name not in ("reason", NOTICE) and not name.endswith("_count")
    ]
    lines = [[row[name] for name in names] for row in rows]
    title = f"{run.evaluator.name}: each {run.evaluator.item}"
    notes = [f"{row[names[0]]}: {row['reason']}" for row in rows if row["reason"]]
    columns = [headings.get(name, name) for name in names]
    return Table(columns, lines, title, notes, signatures={"": signed(run)})
