"""Plots of results that have a row for each sample."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator, PercentFormatter
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import BIN_DIM
from ...runs.run import Runs
from ..runs import axis_name, require_alike, sample_scalar
from ..tables.results import method
from . import style

_CURVE_POINTS = 2000
_NAMED_SAMPLES = 24


def latitude_profile(runs: Runs, metric: str | None, ax: Axes | None) -> Axes:
    """Plot a metric of each run in each band of latitude, with north up."""
    require_alike(runs, "evaluator", "units", "weighting")
    summaries = {}
    for name, run in runs.items():
        scalar = sample_scalar(run, metric)
        if not scalar.metric.formula:
            raise InputError(f"{scalar.name} is not kept by latitude. Choose another metric.")
        metric, summaries[name] = scalar.name, run.summarize(BIN_DIM)

    require_alike(summaries, "how")
    ax, entries = style.axes(ax, legend_rows=len(runs)), []
    for (name, summary), look in zip(summaries.items(), style.run_styles(), strict=False):
        bands = summary.data.sortby(BIN_DIM)
        edges = np.c_[bands[f"{BIN_DIM}_south"], bands[f"{BIN_DIM}_north"]].ravel()
        (line,) = ax.plot(np.repeat(scalar.of(bands), 2), edges, linewidth=2, **look)
        entries += _legend_entry(line, name, bands.isel({BIN_DIM: 0}))
    ax.set_ylim(-90, 90)
    ax.set_xlim(left=min(ax.dataLim.x0, 0))
    ax.yaxis.set_major_locator(MultipleLocator(30))
    title = f"{metric} by latitude\n{method(summary.evaluator, summary.data)}"
    style.label(ax, title, axis_name(scalar, summary.units), "latitude (°)")
    style.legend(ax, entries, columns=1)
    return ax


def _legend_entry(handle: Any, name: str, summary: xr.Dataset) -> list[style.Entry]:
    """Name a run in a legend, and say so if it is incomplete."""
    evaluated, expected = int(summary["evaluated"]), int(summary["expected"])
    lack = f"only {evaluated:,} of {expected:,} samples evaluated" if evaluated < expected else ""
    words = ": ".join(filter(None, [style.short(name), lack]))
    return [(handle, words)] if words else []


def cumulative(values: NDArray[Any], count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return sorted values with the share of ``count`` that each reaches, thinned for drawing."""
    rows = np.linspace(0, len(values) - 1, min(len(values), _CURVE_POINTS)).round().astype(int)
    return np.sort(values)[rows], (rows + 1) / max(count, 1)


def sample_values(runs: Runs, ax: Axes) -> None:
    """Plot the most telling figure of each sample: by name or, for many, as a distribution."""
    first = next(iter(runs.values()))
    scalar = sample_scalar(first)
    values = xr.concat(
        [run.data[scalar.metric.name].reset_coords(drop=True) for run in runs.values()],
        "run",
        join="outer",
    ).transpose("run", "sample", ...)
    table = scalar.of(values.to_dataset())
    finite = np.ma.masked_invalid(table)
    few = table.shape[1] <= _NAMED_SAMPLES
    merit = table * (1 if scalar.metric.better == "higher" else -1)
    worst_first = np.argsort(np.where(np.isnan(merit), -np.inf, merit).min(axis=0), kind="stable")

    entries = []
    for row, (name, look) in enumerate(zip(runs, style.run_styles(), strict=False)):
        if few:
            dots = (finite[row, worst_first], range(len(worst_first)), "osD^v"[row % 5])
            (line,) = ax.plot(*dots, color=look["color"], alpha=0.85)
        else:
            steps = cumulative(finite[row].compressed(), table.shape[1])
            (line,) = ax.plot(*steps, drawstyle="steps-post", linewidth=2, **look)
        hidden = np.ma.count_masked(finite[row])
        note = f" ({hidden:,} without a finite value)" if hidden else ""
        entries.append((line, style.short(name or "samples") + note))
    axis = axis_name(scalar, first.units)
    ax.locator_params("x", nbins=5)
    if few:
        style.name_rows(ax, [style.short(s) for s in values.get_index("sample")[worst_first]])
        style.label(ax, f"{scalar.name} of each sample, worst first", axis, "")
    else:
        ax.set_ylim(0, 1.02)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        style.label(ax, f"{scalar.name} over the samples", axis, "share of all samples up to that")
    style.legend(ax, entries, columns=1)


def share_bars(runs: Runs, rows: dict[str, list[float]], title: str, axis: str, ax: Axes) -> None:
    """Draw shares from 0 to 1: in each row, a bar for each run."""
    values, thickness, entries = np.array(list(rows.values())), 0.8 / len(runs), []
    for number, (name, look) in enumerate(zip(runs, style.run_styles(), strict=False)):
        positions = np.arange(len(rows)) - 0.4 + (number + 0.5) * thickness
        bars = ax.barh(positions, np.nan_to_num(values[:, number]), thickness, color=look["color"])
        written = ["n/a" if np.isnan(value) else f"{value:.3f}" for value in values[:, number]]
        ax.bar_label(bars, written, padding=3, fontsize="small")
        entries.append((bars[0], style.short(name)))
    ax.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 6))
    style.name_rows(ax, list(rows))
    style.label(ax, title, axis, "")
    style.legend(ax, entries if len(runs) > 1 else [], columns=1)
