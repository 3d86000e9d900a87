"""Plots of the residuals of any number of held-out targets, which are binned block by block."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Floats
from ...core.options import number, sequence
from ...core.table import Columns, percent
from ...engine.blocks import computed, per_block, total
from ...report.plots import style
from ...report.runs import one_run, require_alike, require_variables
from ...runs.stacks import Results, one_or_more_runs
from ..declaration import POINTS, SURFACE

WITH_RESIDUALS = (POINTS, SURFACE)
_RESIDUAL = "residual (voxels, log scale)"
_TARGETS_PER_BAND = 10
_STEPS = 10 ** (np.arange(-300, 601) / 100)
"""The upper edges of the bins of residuals, in tolerances. The tolerance itself is one."""
Z_BANDS = 40
SECTION_CELLS = 160
# Blue up to the tolerance, which lies in the middle, and orange beyond it.
_ABOUT_THE_TOLERANCE = LinearSegmentedColormap.from_list(
    "residual", [(0, "#a6d4f2"), (0.5, style.BLUE), (0.5, "#fdae42"), (1, "#7f1d00")]
)


def residual_curve(results: Results, *, ax: Axes | None = None) -> Axes:
    """Plot the share of all frozen targets whose residual is at most each distance.

    At the tolerance the curve is ``within_tolerance_rate``. Missing and failed targets keep it
    below 100%. Where a result has the displaced control, its curve shows what chance gets.

    Parameters
    ----------
    results
        A result of `point_residuals`, `surface_residuals` or `displaced_control`, or a mapping of
        names to such.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> ids, xyz = ["a", "b"], [[0, 0, 0], [10, 20, 30]]
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=5, fit_ids=["p"])
    >>> predictions = ps.make_predictions(
    ...     spec, ["a"], [[3, 4, 0]], checkpoint_sha256="0f" * 32, used_fit_ids=["p"]
    ... )
    >>> ax = ps.plot.residual_curve(ps.point_residuals(predictions, spec))
    >>> ax.get_legend().get_texts()[0].get_text()
    'fit: 50.0% of 2 within tolerance, 1 missing or failed'
    """
    require_alike(given := one_or_more_runs(results, WITH_RESIDUALS), "tolerance_voxels")
    runs = {name: run.data for name, run in given.items()}
    first = next(iter(runs.values()))
    tolerance, edges = first.attrs["tolerance_voxels"], residual_edges(first)
    found = {name: Histograms.of(run) for name, run in runs.items()}

    ax, drawn = style.axes(ax, legend_rows=2 * len(runs)), []
    entries: list[style.Entry] = []
    for (name, counts), look in zip(found.items(), style.run_styles(), strict=False):
        targets, lost = int(counts.fit.sum()), int(counts.fit[-1])
        rate = percent(counts.fit[:-1][edges <= tolerance].sum() / targets)
        words = f"{style.short(name) or 'fit'}: {rate} of {targets:,} within tolerance"
        if counts.control is None and runs[name].attrs.get("correspondence") == "nearest_surface":
            words += " (no control: this may be chance)"
        curves = [(counts.fit, look, words + (f", {lost:,} missing or failed" if lost else ""))]
        if counts.control is not None:
            chance = f"its displaced control (chance): {percent(counts.control_rate)}"
            curves.append((counts.control, look | {"linestyle": ":"}, chance))
        for histogram, kind, words in curves:
            shares = histogram[:-1].cumsum() / targets
            (line,) = ax.plot(edges, shares, drawstyle="steps-post", linewidth=2, **kind)
            entries.append((line, words))
            drawn.append(histogram)
    entries.append(_tolerance(ax.axvline, tolerance))
    ax.set(xscale="log", xlim=_span(edges, sum(drawn), tolerance), ylim=(0, 1.02))
    _plain_numbers(ax.xaxis)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.label(ax, "Targets within each distance", _RESIDUAL, "share of all frozen targets")
    style.legend(ax, entries, columns=1)
    return ax


def _tolerance(draw: Any, tolerance: float) -> style.Entry:
    return draw(tolerance, color=style.GREY, linewidth=1.2), f"tolerance: {tolerance:g} voxels"


def _span(edges: Floats, counts: Any, tolerance: float) -> tuple[float, float]:
    """Take in the tolerance, the largest residual, and all but the smallest 2%."""
    reached = counts[:-1].cumsum()
    if not reached[-1]:
        return tolerance / 10, tolerance * 3
    low, high = edges[np.searchsorted(reached, [0.02 * reached[-1], reached[-1]])]
    return min(low, tolerance / 10), max(high * 1.5, tolerance * 3)


def _plain_numbers(axis: Any) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 2000 else (1,)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def residuals_along_z(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Plot the median, the spread and the largest of the residuals in bands along the scroll.

    They are of the targets that have a prediction, to within 2.4%. A cross marks each band that
    has a missing or failed target.

    Parameters
    ----------
    result
        Of `point_residuals` or `surface_residuals`.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> ids, xyz = ["a", "b"], np.array([[0, 0, 0], [10, 20, 30]])
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=5, fit_ids=["p"])
    >>> moved = ps.make_predictions(
    ...     spec, ids, xyz + 1, checkpoint_sha256="0f" * 32, used_fit_ids=["p"]
    ... )
    >>> ps.plot.residuals_along_z(ps.point_residuals(moved, spec)).get_xlabel()
    'z (voxels)'
    """
    run = one_run(result, WITH_RESIDUALS).data
    tolerance, edges = run.attrs["tolerance_voxels"], residual_edges(run)
    z, counts = along_z(run, min(run.sizes["target"] // _TARGETS_PER_BAND + 1, Z_BANDS))
    reached = counts[:, :-1].cumsum(axis=1)
    predicted, lost, centres = reached[:, -1], counts[:, -1], (z[:-1] + z[1:]) / 2

    def quantile(share: float) -> Floats:
        bins = (reached < share * predicted[:, None]).sum(axis=1)
        return np.where(predicted > 0, edges[bins], np.nan)

    ax, steps = style.axes(ax), np.repeat(z, 2)[1:-1]
    low, median, high = (np.repeat(quantile(share), 2) for share in (0.1, 0.5, 0.9))
    spread = ax.fill_between(steps, low, high, color=style.SKY, alpha=0.4, linewidth=0)
    entries: list[style.Entry] = [
        (ax.plot(steps, median, color=style.BLUE, linewidth=2)[0], "median"),
        (spread, "10% to 90% of the residuals"),
        (ax.plot(centres, quantile(1), "^", color=style.VERMILION, markersize=4)[0], "largest"),
        _tolerance(ax.axhline, tolerance),
    ]
    bottom, top = _span(edges, counts.sum(axis=0), tolerance)
    bottom = np.fmin.reduce(median / 1.5, initial=bottom)
    if lost.any():
        marks = ax.plot(centres[lost > 0], np.full((lost > 0).sum(), top), "x", color=style.BLACK)
        entries.append((marks[0], f"band with missing or failed targets ({lost.sum():,} in all)"))
        top *= (top / bottom) ** 0.05
    ax.set(yscale="log", ylim=(bottom, top), xlim=(z[0], z[-1]))
    _plain_numbers(ax.yaxis)
    style.label(ax, "Residuals along the scroll", "z (voxels)", _RESIDUAL)
    style.legend(ax, entries)
    return ax


def residual_cross_section(
    result: xr.Dataset, *, z_range: tuple[float, float] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the targets as seen along z: blue within the tolerance, and orange beyond it.

    Targets that share one of 160 x 160 cells are one dot, with their mean residual. A cell in
    which most are missing or failed is a cross.

    Parameters
    ----------
    result
        Of `point_residuals` or `surface_residuals`.
    z_range
        The lowest and the highest z to show, in voxels. By default all.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> ids, xyz = ["a", "b"], np.array([[0, 0, 0], [10, 20, 30]])
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=5, fit_ids=["p"])
    >>> moved = ps.make_predictions(
    ...     spec, ids, xyz + [3, 0, 0], checkpoint_sha256="0f" * 32, used_fit_ids=["p"]
    ... )
    >>> ax = ps.plot.residual_cross_section(ps.point_residuals(moved, spec), z_range=(20, 40))
    >>> ax.collections[0].get_array().tolist()
    [3.0]
    """
    run = one_run(result, WITH_RESIDUALS).data
    tolerance, low, high = run.attrs["tolerance_voxels"], -np.inf, np.inf
    if z_range is not None:
        low, high = (number("z_range", z) for z in sequence("z_range", z_range, 2))
    cells = Section.of(run, (low, high))
    shown = 2 * cells.predicted >= cells.targets
    x, y, mean = cells.x[shown], cells.y[shown], cells.error_sum[shown] / cells.predicted[shown]
    worst_on_top = np.argsort(mean)

    ax, size = style.axes(ax, (6.4, 5.6)), np.clip(30_000 / len(shown), 5, 16)
    dots = ax.scatter(
        x[worst_on_top],
        y[worst_on_top],
        size,
        mean[worst_on_top],
        cmap=_ABOUT_THE_TOLERANCE,
        vmin=0,
        vmax=2 * tolerance * (1 + 1e-9),  # a residual equal to the tolerance is within
        linewidths=0,
        rasterized=True,
    )
    name = f"mean residual (voxels), with a tolerance of {tolerance:g}"
    ax.figure.colorbar(dots, ax=ax, extend="max", label=name, ticks=tolerance * np.arange(5) / 2)
    if lost := int((cells.targets - cells.predicted).sum()):
        where = (cells.x[~shown], cells.y[~shown], size)
        crosses = ax.scatter(*where, style.BLACK, marker="x", linewidths=0.8, rasterized=True)
        style.legend(ax, [(crosses, f"mostly missing or failed ({lost:,} targets in all)")])
    ax.set_aspect("equal", "datalim")
    ax.yaxis.set_inverted(True)  # as in a slice of the scan
    low, high = cells.box[:, 2] if z_range is None else (low, high)
    title = f"Cross-section, z from {low:.0f} to {high:.0f}\n{cells.targets.sum():,.0f} targets"
    style.label(ax, title, "x (voxels)", "y (voxels)", grid=False)
    return ax


def residual_edges(result: xr.Dataset) -> Floats:
    """Return the largest residual of each bin. One more bin holds what has no finite residual."""
    return result.attrs["tolerance_voxels"] * _STEPS


def _residual_bins(edges: Floats, errors: Floats) -> NDArray[np.intp]:
    return np.where(np.isnan(errors), len(edges), np.searchsorted(edges[:-1], errors))


def _columns(result: xr.Dataset, *names: str) -> Columns:
    require_variables(result, *names)
    return {name: result[name].transpose("target", ...).data for name in names}


@dataclass(frozen=True)
class Histograms:
    """The number of targets in each bin of residuals."""

    fit: Floats
    control: Floats | None
    """Of the control's first draw."""
    control_rate: float
    """Of all its draws."""

    @classmethod
    def of(cls, result: xr.Dataset) -> "Histograms":
        """Read the residuals once."""
        controlled = "control_error_voxels" in result
        names = ("control_error_voxels", "control_within_tolerance") if controlled else ()
        count = partial(_histograms, residual_edges(result))
        fit, control, within = total(count, _columns(result, "error_voxels", *names))
        return cls(fit, control if controlled else None, within[0] / fit.sum())


def _histograms(edges: Floats, block: Columns, index: int) -> Floats:
    lines = np.zeros((3, len(edges) + 1))
    for line, name in enumerate(("error_voxels", "control_error_voxels")):
        if name in block:
            lines[line] = np.bincount(_residual_bins(edges, block[name]), minlength=len(edges) + 1)
    lines[2, 0] = np.nansum(block.get("control_within_tolerance", 0))
    return lines


def _inside(z_range: tuple[float, float], block: Columns) -> Any:
    z = block["reference_xyz"][:, 2]
    return (z >= z_range[0]) & (z <= z_range[1])


def _corners(z_range: tuple[float, float], block: Columns, index: int) -> Floats:
    axes = block["reference_xyz"].T.compress(_inside(z_range, block), axis=1)
    return np.array([axes.min(axis=1, initial=np.inf), axes.max(axis=1, initial=-np.inf)])


def bounds(result: xr.Dataset, z_range: tuple[float, float] = (-np.inf, np.inf)) -> Floats:
    """Return the low and the high corner of a box around the targets, at least a voxel thick."""
    corners = np.array(
        computed(per_block(partial(_corners, z_range), _columns(result, "reference_xyz")))
    )
    low, high = corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)
    if not (low <= high).all():
        raise InputError(f"No target has a z from {z_range[0]:g} to {z_range[1]:g}. Widen z_range.")
    padding = np.maximum(1 - (high - low), 0) / 2
    return np.array([low - padding, high + padding])


def _cells(values: Floats, low: float, size: float, count: int) -> NDArray[np.intp]:
    return np.minimum(((values - low) * (count / size)).astype(np.intp), count - 1)


def along_z(result: xr.Dataset, bands: int) -> tuple[Floats, Floats]:
    """Return the edges of bands of z, and each band's histogram of residuals."""
    low, high = bounds(result)[:, 2]
    count = partial(_along_z, residual_edges(result), low, high - low, bands)
    counts = total(count, _columns(result, "reference_xyz", "error_voxels"))
    return np.linspace(low, high, bands + 1), counts


def _along_z(edges: Floats, low: float, size: float, bands: int, block: Columns, index: int) -> Any:
    band, width = _cells(block["reference_xyz"][:, 2], low, size, bands), len(edges) + 1
    codes = band * width + _residual_bins(edges, block["error_voxels"])
    return np.bincount(codes, minlength=bands * width).reshape(bands, width)


@dataclass(frozen=True)
class Section:
    """The square cells of the xy plane that hold targets."""

    x: Floats
    y: Floats
    """The mean position of each cell's targets."""
    targets: Floats
    predicted: Floats
    error_sum: Floats
    box: Floats

    @classmethod
    def of(cls, result: xr.Dataset, z_range: tuple[float, float]) -> "Section":
        """Read the positions twice, and the residuals once."""
        box = bounds(result, z_range)
        sums = total(
            partial(_section, z_range, box), _columns(result, "reference_xyz", "error_voxels")
        )
        targets, x, y, predicted, error_sum = sums[:, sums[0] > 0]
        return cls(x / targets, y / targets, targets, predicted, error_sum, box)


def _section(z_range: tuple[float, float], box: Floats, block: Columns, index: int) -> Floats:
    kept = _inside(z_range, block)
    x, y, errors = (v[kept] for v in (*block["reference_xyz"].T[:2], block["error_voxels"]))
    size, count = (box[1] - box[0])[:2].max(), SECTION_CELLS
    codes = _cells(y, box[0, 1], size, count) * count + _cells(x, box[0, 0], size, count)
    predicted = ~np.isnan(errors)
    summed = (None, x, y, predicted, np.where(predicted, errors, 0))
    return np.array([np.bincount(codes, weights, count**2) for weights in summed], float)
