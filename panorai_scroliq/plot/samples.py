"""Plots of results that have a row for each sample."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator, PercentFormatter
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.options import number
from ..core.results import BIN_DIM
from ..core.summary import Averaging
from ..evidence.comparable import Runs
from ..evidence.result_tables import method
from ..evidence.summaries import summarize
from ..sphere.poses.auc import pose_auc
from . import style
from .runs import Results, figure_axis, require_alike, require_variables, runs_of, sample_figure

_CURVE_POINTS = 2000
_NAMED_SAMPLES = 24


def error_by_latitude(
    results: Results,
    metric: str | None = None,
    *,
    how: Averaging | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a metric in each band of latitude, with north up, as ``summarize(by="lat_bin")`` has it.

    Parameters
    ----------
    results
        A result of panoramas that was scored with ``lat_bins``, or a mapping of names to such.
    metric
        By default ``abs_rel``, ``iou``, ``miou`` or ``ws_psnr``.
    how
        The mean of the per-sample metrics, or the metric of the pooled statistics. The default
        is what the protocol holds, and else the mean.
    ax
        The axes to draw in, if not those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> reference = ps.erp(np.ones((8, 16)), units="m")
    >>> result = ps.range_metrics(ps.erp(np.full((8, 16), 1.5)), reference, lat_bins=4)
    >>> ps.plot.error_by_latitude(result, "mae").get_xlabel()
    'mae (m), lower is better'
    """
    runs = runs_of(results, "range", "region", "class", "image")
    require_alike(runs, "evaluator", "units", "weighting")
    lines = {}
    for name, run in runs.items():
        figure = sample_figure(run, metric)
        if not figure.metric.formula:
            raise InputError(f"{figure.name} is not kept by latitude. Choose another metric.")
        metric, lines[name] = figure.name, summarize(run, how, by=BIN_DIM).sortby(BIN_DIM)

    require_alike(lines, "how")
    ax, entries = style.axes(ax, legend_rows=len(runs)), []
    for (name, summary), look in zip(lines.items(), style.run_styles(), strict=False):
        edges = np.c_[summary[f"{BIN_DIM}_south"], summary[f"{BIN_DIM}_north"]].ravel()
        (line,) = ax.plot(np.repeat(figure.of(summary), 2), edges, linewidth=2, **look)
        entries += _entry(line, name, summary.isel({BIN_DIM: 0}))
    ax.set_ylim(-90, 90)
    ax.set_xlim(left=min(ax.dataLim.x0, 0))
    ax.yaxis.set_major_locator(MultipleLocator(30))
    title = f"{metric} by latitude\n{method(summary)}"
    style.label(ax, title, figure_axis(figure, summary), "latitude (°)")
    style.legend(ax, entries, columns=1)
    return ax


def _entry(handle: Any, name: str, summary: xr.Dataset) -> list[style.Entry]:
    """Name a run in a legend, and say so if it is incomplete."""
    evaluated, expected = int(summary["evaluated"]), int(summary["expected"])
    lack = f"only {evaluated:,} of {expected:,} samples evaluated" if evaluated < expected else ""
    words = ": ".join(filter(None, [style.short(name), lack]))
    return [(handle, words)] if words else []


def pose_recall(results: Results, *, max_deg: float | None = None, ax: Axes | None = None) -> Axes:
    """Plot the share of all poses whose error is at most each angle: the curve under `pose_auc`.

    A missing or failed pose stays in the count, and keeps the curve below 100%.

    Parameters
    ----------
    results
        A result of `pose_metrics`, or a mapping of names to such.
    max_deg
        Where the plot ends, in degrees. By default at the result's largest threshold.
    ax
        The axes to draw in, if not those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> reference = ps.poses([np.eye(3)] * 2, samples=["a", "b"])
    >>> result = ps.pose_metrics(reference.sel(sample=["a"]), reference)
    >>> float(ps.plot.pose_recall(result).lines[0].get_ydata()[-1])
    0.5
    """
    runs = runs_of(results, "pose")
    if max_deg is None:
        max_deg = max(max(run.attrs["thresholds_deg"]) for run in runs.values())
    end = number("max_deg", max_deg, 0, 180, above=True)
    for name, run in runs.items():
        require_variables(run, "pose_error_deg", "reference_count")
        runs[name] = run[["pose_error_deg", "reference_count"]].compute()

    ax, entries = style.axes(ax, legend_rows=len(runs)), []
    for (name, run), look in zip(runs.items(), style.run_styles(), strict=False):
        errors = run["pose_error_deg"].values[run["reference_count"].values > 0]
        angles, shares = _cumulative(errors[errors < end], len(errors))
        shares = np.r_[0, shares]
        (line,) = ax.plot(np.r_[0, angles, end], np.r_[shares, shares[-1]], linewidth=2, **look)
        notes = [f"AUC to {end:g}° is {pose_auc(run, [end]).item():.3f}"]
        if lost := np.isnan(errors).sum():
            notes.append(f"{lost:,} of {len(errors):,} poses are missing or failed")
        entries.append((line, ": ".join(filter(None, [style.short(name), "; ".join(notes)]))))
    ax.set(xlim=(0, end), ylim=(0, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.label(ax, "Pose recall", "pose error (°)", "share of all poses within that error")
    style.legend(ax, entries, columns=1)
    return ax


def _cumulative(values: NDArray[Any], count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Give sorted values with the share of ``count`` that each reaches, thinned for drawing."""
    rows = np.linspace(0, len(values) - 1, min(len(values), _CURVE_POINTS)).round().astype(int)
    return np.sort(values)[rows], (rows + 1) / max(count, 1)


def sample_values(runs: Runs, ax: Axes) -> None:
    """Plot the most telling figure of each sample: by name or, for many, as a distribution."""
    first = next(iter(runs.values()))
    figure = sample_figure(first)
    values = xr.concat(
        [run[figure.metric.name].reset_coords(drop=True) for run in runs.values()],
        "run",
        join="outer",
    ).transpose("run", "sample", ...)
    table = figure.of(values.to_dataset())
    finite = np.ma.masked_invalid(table)
    few = table.shape[1] <= _NAMED_SAMPLES
    merit = table * (1 if figure.metric.better == "higher" else -1)
    worst_first = np.argsort(np.where(np.isnan(merit), -np.inf, merit).min(axis=0), kind="stable")

    entries = []
    for row, (name, look) in enumerate(zip(runs, style.run_styles(), strict=False)):
        if few:
            dots = (finite[row, worst_first], range(len(worst_first)), "osD^v"[row % 5])
            (line,) = ax.plot(*dots, color=look["color"], alpha=0.85)
        else:
            steps = _cumulative(finite[row].compressed(), table.shape[1])
            (line,) = ax.plot(*steps, drawstyle="steps-post", linewidth=2, **look)
        hidden = np.ma.count_masked(finite[row])
        note = f" ({hidden:,} without a finite value)" if hidden else ""
        entries.append((line, style.short(name or "samples") + note))
    axis = figure_axis(figure, first)
    ax.locator_params("x", nbins=5)
    if few:
        style.name_rows(ax, [style.short(s) for s in values.get_index("sample")[worst_first]])
        style.label(ax, f"{figure.name} of each sample, worst first", axis, "")
    else:
        ax.set_ylim(0, 1.02)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        style.label(ax, f"{figure.name} over the samples", axis, "share of all samples up to that")
    style.legend(ax, entries, columns=1)
