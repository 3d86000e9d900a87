"""Maps of one panorama: its error, and its regions and their boundaries."""

from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from ..core.metrics import ratio
from ..core.options import choice, number, takes
from ..sphere.engine import checked_sides
from ..sphere.grid import Grid
from ..sphere.ranges.declaration import RangeOptions
from ..sphere.ranges.labelled import range_measure, range_sides
from ..sphere.regions.declaration import RegionOptions
from . import cells, style
from .panoramas import Panoramas, measured_alone, one_sample, whole_sphere
from .projections import Projection, check_projection, draw, frame

Keys = Mapping[int, tuple[str, str]]
"""The colour and the words for each code of a cell."""

_SIZE = (8, 5)
# Values run from yellow to brown, so that grey and the blues are no value, to any eye.
_VALUES = ListedColormap(matplotlib.colormaps["YlOrBr"](np.linspace(0.05, 1, 256)))
_STATES: Keys = {
    cells.UNSUPPORTED: ("#b4b4b4", "unsupported"),
    cells.INVALID: (style.SKY, "invalid reference"),
    cells.MISSING: ("#3040d0", "missing or invalid prediction"),
}
_NEITHER = {cells.COMPARABLE: ("#ffffff", "in neither")}
_AREAS: Keys = {
    cells.BOTH: ("#f0dc6e", "in both"),
    cells.PREDICTION_ONLY: (style.VERMILION, "only predicted"),
    cells.REFERENCE_ONLY: (style.BLACK, "only in the reference"),
}
_BOUNDARIES: Keys = {
    cells.BOTH: ("#e6c229", "both boundaries"),
    cells.PREDICTION_ONLY: (style.VERMILION, "predicted boundary"),
    cells.REFERENCE_ONLY: (style.BLACK, "reference boundary"),
}
_SHOWN_AREA = 0.99
_CELLS_PER_LINE = 400


@takes(RangeOptions)
def error_map(
    prediction: Panoramas,
    reference: Panoramas,
    *,
    sample: Any = None,
    relative: bool = False,
    projection: Projection = "erp",
    vmax: float | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Map the range error of one panorama, as `range_metrics` scores it.

    The picture has at most 1024 x 512 cells. Each shows the weighted mean error of its comparable
    pixels, unless more of it is unsupported, or has an invalid reference or a missing prediction.
    The legend gives each of those as a share of all pixels, weighted as in scoring.

    Parameters
    ----------
    prediction, reference
        What `range_metrics` takes.
    sample
        The label of the sample to show, if there are several.
    relative
        Show ``|p - r| / r``, whose mean is ``abs_rel``, and not ``|p - r|``, whose mean is ``mae``.
    projection
        ``"erp"`` is the panorama as it is stored. ``"equal_area"`` (Mollweide) gives each pixel
        its true share of the sphere.
    vmax
        The error that gets the darkest colour. By default 1% of the area lies above it.
    ax
        The axes to draw in, if not those of a new figure.
    **options
        Those of `range_metrics`. A reference outside the caps shows as invalid, and the error is
        that of the aligned and clipped prediction.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> reference = ps.erp(np.ones((4, 8)), units="m")
    >>> ax = ps.plot.error_map(ps.erp(np.full((4, 8), 3.0)), reference, clip=(0, 1.5))
    >>> ax.get_title("left")
    'mae 0.5 m, coverage 100.0%'
    """
    check_projection(projection)
    vmax = None if vmax is None else number("vmax", vmax, 0, above=True)
    chosen = whole_sphere(RangeOptions.from_dict(options))
    ours, theirs = range_sides(*one_sample(prediction, reference, sample), chosen)
    grid, relative = theirs.grid, choice("relative", relative, (False, True))
    measure = cells.ErrorCells(chosen, grid, range_measure(chosen, ours, theirs), relative)
    result = measured_alone(measure, ours, theirs)
    layers = result[cells.CELLS.name].values
    state = _state(layers)
    error = ratio(layers[cells.ERROR], layers[cells.COMPARABLE] * (state == cells.COMPARABLE))
    shown = np.isfinite(error)
    if vmax is None and shown.any():
        weights = layers[cells.COMPARABLE][shown]
        usual = np.quantile(error[shown], _SHOWN_AREA, weights=weights, method="inverted_cdf")
        vmax = float(usual or error[shown].max())

    ax = style.axes(ax, _SIZE)
    image = draw(ax, error, grid, projection, cmap=_VALUES, vmin=0, vmax=vmax or 1)
    _draw_codes(ax, state, _STATES, grid, projection)
    unit = "" if relative or not theirs.units else style.short(theirs.units)
    name = "relative error, |p − r| / r" if relative else "absolute error"
    beyond = "max" if (error > (vmax or 1)).any() else "neither"
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.025, 1)), extend=beyond)
    style.literal(bar.ax.set_ylabel(name + (f" ({unit})" if unit else "")))
    metric = "abs_rel" if relative else "mae"
    figures = [f"{_figure(result, metric)} {unit}".strip()]
    figures += [f"after {chosen.align} alignment"] if chosen.align else []
    frame(ax, grid, projection, _title(result, " ".join(figures)))
    style.legend(ax, _keys(_STATES, layers), columns=3)
    return ax


@takes(RegionOptions)
def region_map(
    prediction: Panoramas,
    reference: Panoramas,
    *,
    sample: Any = None,
    projection: Projection = "erp",
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Lay a predicted region over its reference, as `region_metrics` scores them.

    The picture has at most 1024 x 512 cells, each in the colour of the largest part of it.

    Parameters
    ----------
    prediction, reference, **options
        What `region_metrics` takes.
    sample, projection, ax
        As in `error_map`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> west = np.tile(np.arange(8) < 4, (4, 1))
    >>> ps.plot.region_map(ps.erp(np.roll(west, 1, axis=1)), ps.erp(west)).get_title("left")
    'iou 0.6, coverage 100.0%'
    """
    result, grid = _regions(prediction, reference, sample, projection, options)
    layers = result[cells.CELLS.name].values
    state, areas = _state(layers), layers[cells.BOTH :]
    part = cells.COMPARABLE + np.argmax([layers[cells.COMPARABLE] - areas.sum(0), *areas], axis=0)

    ax, codes = style.axes(ax, _SIZE), np.where(state == cells.COMPARABLE, part, state)
    _draw_codes(ax, codes, {**_STATES, **_NEITHER, **_AREAS}, grid, projection)
    frame(ax, grid, projection, _title(result, _figure(result, "iou")))
    style.legend(ax, _in_two_rows(_keys(_AREAS, layers), _keys(_STATES, layers)), columns=3)
    return ax


@takes(RegionOptions)
def boundary_map(
    prediction: Panoramas,
    reference: Panoramas,
    *,
    sample: Any = None,
    projection: Projection = "erp",
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Lay the boundary of a predicted region over its reference's, as `region_metrics` finds them.

    Any boundary pixel colours its cell, and lines are thickened, so that none vanishes.

    Parameters
    ----------
    prediction, reference, **options
        What `region_metrics` takes.
    sample, projection, ax
        As in `error_map`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> west = ps.erp(np.tile(np.arange(8) < 4, (4, 1)))
    >>> ps.plot.boundary_map(west, west).get_title("left")
    'boundary_f1 1 within 1°, coverage 100.0%'
    """
    result, grid = _regions(prediction, reference, sample, projection, options)
    layers, edges = result[cells.CELLS.name].values, result[cells.BOUNDARIES.name].values > 0
    thickness = edges.shape[-1] // _CELLS_PER_LINE + 1
    ours, theirs = maximum_filter(edges, thickness, axes=(1, 2))
    codes = np.select([ours & theirs, ours, theirs], list(_BOUNDARIES), _state(layers))

    ax = style.axes(ax, _SIZE)
    _draw_codes(ax, codes, {**_STATES, **_NEITHER, **_BOUNDARIES}, grid, projection)
    figure = f"{_figure(result, 'boundary_f1')} within {result.boundary_tolerance_deg:g}°"
    frame(ax, grid, projection, _title(result, figure))
    style.legend(ax, _in_two_rows(_keys(_BOUNDARIES), _keys(_STATES, layers)), columns=3)
    return ax


def _regions(
    prediction: Any, reference: Any, sample: Any, projection: Any, options: Mapping[str, Any]
) -> tuple[xr.Dataset, Grid]:
    check_projection(projection)
    chosen = whole_sphere(RegionOptions.from_dict(options))
    selected = one_sample(prediction, reference, sample)
    ours, theirs = checked_sides(cells.RegionCells, *selected, chosen)
    return measured_alone(cells.RegionCells(chosen, theirs.grid), ours, theirs), theirs.grid


def _state(layers: NDArray[np.float64]) -> NDArray[np.intp]:
    """Give the state that most of each cell is in. A tie goes to the comparable."""
    return cells.COMPARABLE - layers[cells.COMPARABLE :: -1].argmax(axis=0)


def _draw_codes(ax: Axes, codes: NDArray[Any], keys: Keys, grid: Grid, projection: str) -> None:
    colours = [keys[code][0] if code in keys else "none" for code in range(max(keys) + 1)]
    shown = np.where(np.isin(codes, list(keys)), codes, np.nan)
    draw(ax, shown, grid, projection, cmap=ListedColormap(colours), vmin=-0.5, vmax=max(keys) + 0.5)


def _keys(keys: Keys, layers: NDArray[np.float64] | None = None) -> list[style.Entry]:
    entries: list[style.Entry] = []
    for code, (colour, words) in keys.items():
        if layers is not None:
            words += f": {style.percent(layers[code].sum() / layers[: cells.COMPARABLE + 1].sum())}"
        entries.append((Patch(facecolor=colour, edgecolor=style.GREY, linewidth=0.5), words))
    return entries


def _in_two_rows(upper: list[style.Entry], lower: list[style.Entry]) -> list[style.Entry]:
    return [entry for column in zip(upper, lower, strict=True) for entry in column]


def _figure(result: xr.Dataset, metric: str) -> str:
    value = result[metric].item()
    return f"{metric} {'undefined' if np.isnan(value) else format(value, '.4g')}"


def _title(result: xr.Dataset, figure: str) -> str:
    name = f"{style.short(result['sample'].item())}: " if "sample" in result.coords else ""
    return f"{name}{figure}, coverage {style.percent(result['coverage'].item())}"
