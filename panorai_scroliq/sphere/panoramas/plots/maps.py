"""What maps of one panorama share: the choice of the sample, projections, colours and legends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast, get_args

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ....core.errors import InputError, some
from ....core.metrics import Floats, ratio
from ....core.options import Options, choice, number
from ....core.table import percent
from ....report.plots import style
from ....runs.evaluator import Evaluator
from ....runs.terms import Terms
from ...geometry.grid import Grid
from ..dataset import PanoramaData
from ..measure import Measure
from ..planes import frozen_terms, set_up, settled
from ..scoring import SetUp, measure_samples
from ..sides import Side
from .cells import COMPARABLE, ERROR, INVALID, MISSING, UNSUPPORTED

Keys = Mapping[int, tuple[str, str]]
"""The colour and the words for each code of a cell."""

MAP_SIZE = (8, 5)
STATES: Keys = {
    UNSUPPORTED: ("#b4b4b4", "unsupported"),
    INVALID: (style.SKY, "invalid reference"),
    MISSING: ("#3040d0", "missing or invalid prediction"),
}
ERRORS = ListedColormap(matplotlib.colormaps["YlOrBr"](np.linspace(0.05, 1, 256)))
"""From yellow to brown, so that grey and the blues are no error, to any eye."""
SHOWN_AREA = 0.99
"""A colour scale that nobody chose covers this share of the area."""


def main_state(layers: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the state that most of each cell is in. A tie goes to the comparable."""
    return COMPARABLE - layers[COMPARABLE::-1].argmax(axis=0)


def usual(values: Floats, weights: Floats, share: float = SHOWN_AREA) -> float:
    """Return the value that a share of the weight does not exceed."""
    if not len(values):
        return 0.0
    found = np.quantile(values, share, weights=weights, method="inverted_cdf")
    return float(found or (values.max() if share > 0.5 else 0))


def legend_keys(keys: Keys, layers: NDArray[np.float64] | None = None) -> list[style.Entry]:
    """Return a legend's lines, with each code's share of the weight if there are layers."""
    entries: list[style.Entry] = []
    for code, (colour, words) in keys.items():
        if layers is not None:
            words += f": {percent(layers[code].sum() / layers[: COMPARABLE + 1].sum())}"
        entries.append((Patch(facecolor=colour, edgecolor=style.GREY, linewidth=0.5), words))
    return entries


def metric_text(result: xr.Dataset, metric: str) -> str:
    """Write a metric with its value."""
    value = result[metric].item()
    return f"{metric} {'undefined' if np.isnan(value) else format(value, '.4g')}"


def whole_sphere(options: Options, metrics: Sequence[Any] | None = None) -> Any:
    """Drop the bins and choose other metrics, which changes no pixel."""
    bins: Any = dict.fromkeys({"lat_bins", "range_bins"}.intersection(options.names()))
    return replace(options, metrics=metrics, **bins)


def set_up_map(
    evaluator: Evaluator, sides: Sequence[Any], protocol: Any, options: Mapping[str, Any]
) -> SetUp:
    """Check two sides as they are scored under a protocol, or else under some options."""
    if protocol is None:
        terms = Terms.of_options(evaluator, options)
    elif (other := getattr(protocol, "evaluator", evaluator.name)) != evaluator.name:
        raise InputError(
            f"This plot is of {evaluator.name}, and the protocol of {other:.80}. Give another."
        )
    else:
        terms = frozen_terms(protocol, options, [evaluator])
    return set_up(evaluator, sides[0], settled(terms, sides[1]), whole_sphere(terms.options))


def one_sample(prediction: Any, reference: Any, sample: Any) -> tuple[Any, Any]:
    """Select a sample by its label, on each side that has several."""
    if sample is None:
        return prediction, reference
    if np.size(sample) != 1:
        raise InputError(f"A map shows one sample, and sample is {sample!r:.80}. Give one label.")
    sample = np.ravel(sample)[0]
    return _selected(prediction, "prediction", sample), _selected(reference, "reference", sample)


def _selected(data: Any, side: str, sample: Any) -> Any:
    if not isinstance(data, PanoramaData):
        return data  # the evaluator says what it needs
    if "sample" not in data.dims:
        data = data.expand_dims("sample")
    labels = data.get_index("sample")
    if not len(rows := np.flatnonzero(labels == sample)):
        raise InputError(f"The {side} has no sample {some([sample])}. It has {some(labels)}.")
    return data.isel(sample=rows)


def measured_alone(measure: Measure[Any], predicted: Side, truth: Side) -> xr.Dataset:
    """Compute the statistics of the one panorama that a map has room for."""
    for side in (truth, predicted):
        for dim, size in side.dataset.sizes.items():
            if size > 1 and dim not in ("lat", "lon", "channel"):
                label = side.dataset.get_index(dim).tolist()[0]
                choose = f"sample={label!r}" if dim == "sample" else f".sel({dim}={label!r})"
                raise InputError(
                    f"A map shows one panorama, and there are {size} along {dim!r}. "
                    f"Choose one, as with {choose}."
                )
    result = measure_samples(measure, predicted, truth, "raise")
    return result.squeeze(result["status"].dims).compute()


Projection = Literal["erp", "equal_area"]
_MOLLWEIDE_PIXELS = (600, 1200)
_FLATTEST = 0.3


@dataclass(frozen=True)
class Canvas:
    """Where and how a map is drawn. A bare one has the pixels alone."""

    ax: Axes
    grid: Grid
    projection: Projection
    bare: bool

    @classmethod
    def of(cls, ax: Axes | None, grid: Grid, projection: Projection, bare: bool) -> "Canvas":
        """Take the given axes, or make a figure, which a bare map fills."""
        choice("projection", projection, get_args(Projection))
        if not choice("bare", bare, (False, True)) or ax is not None:
            return cls(style.axes(ax, MAP_SIZE), grid, projection, bare)
        shape = (grid.north - grid.south) / (grid.east - grid.west) if projection == "erp" else 0.5
        ax = style.axes(None, (MAP_SIZE[0] / max(shape, 1), MAP_SIZE[0] * min(shape, 1)))
        ax.set_position((0, 0, 1, 1))
        cast(Any, ax.figure).set_layout_engine("none")
        return cls(ax, grid, projection, bare)

    def draw(self, cells: NDArray[Any], **colours: Any) -> AxesImage:
        """Draw a value for each cell. NaN is clear."""
        grid = self.grid
        extent: Any = np.round([grid.west, grid.east, grid.south, grid.north], 9)
        if self.projection != "erp":
            cells, extent = _mollweide(cells, grid), (-2, 2, -1, 1)
        # No blending, which would invent colours between a value and a state.
        return self.ax.imshow(
            cells, extent=extent, origin="upper", interpolation="nearest", **colours
        )

    def draw_codes(self, codes: NDArray[Any], keys: Keys) -> None:
        """Colour each cell by its code. A code without a key is clear."""
        colours = [keys[code][0] if code in keys else "none" for code in range(max(keys) + 1)]
        shown = np.where(np.isin(codes, list(keys)), codes, np.nan)
        self.draw(shown, cmap=ListedColormap(colours), vmin=-0.5, vmax=max(keys) + 0.5)

    def draw_errors(self, layers: Floats, name: str, vmax: float | None) -> None:
        """Draw each cell's mean error or its state, beside a scale."""
        state = main_state(layers)
        error = ratio(layers[ERROR], layers[COMPARABLE] * (state == COMPARABLE))
        if vmax is None:
            vmax = usual(error[shown := np.isfinite(error)], layers[COMPARABLE][shown]) or 1
        image = self.draw(error, cmap=ERRORS, vmin=0, vmax=number("vmax", vmax, 0, above=True))
        self.draw_codes(state, STATES)
        if not self.bare:
            beside = self.ax.inset_axes((1.02, 0, 0.025, 1))
            self.ax.figure.colorbar(
                image, beside, extend="max" if (error > vmax).any() else "neither"
            )
            style.literal(beside.set_ylabel(name))

    def finish(self, result: xr.Dataset, figure: str, keys: Sequence[style.Entry]) -> Axes:
        """Add the axes, a legend, and a title with the sample's name, a figure and its coverage."""
        if self.bare:
            self.ax.set_axis_off()
            return self.ax
        name = f"{style.short(result['sample'].item())}: " if "sample" in result.coords else ""
        title = f"{name}{figure}, coverage {percent(result['coverage'].item())}"
        _frame(self.ax, self.grid, self.projection, title)
        style.legend(self.ax, keys, columns=3)
        return self.ax


def _mollweide(cells: NDArray[Any], grid: Grid) -> NDArray[np.float64]:
    """Look up, for each pixel of an ellipse about the grid's middle meridian, its cell."""
    height, width = _MOLLWEIDE_PIXELS
    theta = np.arcsin(1 - (2 * np.arange(height)[:, None] + 1) / height)
    lat = np.degrees(np.arcsin((2 * theta + np.sin(2 * theta)) / np.pi))
    lon = 180 * ((2 * np.arange(width) + 1) / width - 1) / np.cos(theta)
    down, across = (grid.north - lat) / (grid.north - grid.south), lon / (grid.east - grid.west)
    inside = (down >= 0) & (down < 1) & (np.abs(across) < 0.5)
    row, column = (
        (share * size).astype(int).clip(0, size - 1)
        for share, size in zip((down, across + 0.5), cells.shape, strict=True)
    )
    return np.where(inside, cells[row, column], np.nan)


def _frame(ax: Axes, grid: Grid, projection: str, title: str) -> None:
    """Add the title, and the scales of longitude and latitude."""
    if projection == "erp":
        shape = (grid.north - grid.south) / (grid.east - grid.west)
        if not _FLATTEST <= shape <= 1:  # a thin slice is stretched, or it would be a line
            ax.set(aspect="auto", box_aspect=np.clip(shape, _FLATTEST, 1))
        for axis, bins in (
            (ax.xaxis, 6 if shape < 1 else 4),
            (ax.yaxis, 6 if shape > _FLATTEST else 3),
        ):
            axis.set_major_locator(MaxNLocator(bins, steps=[1, 1.5, 3, 4.5, 6, 9, 10]))
        style.label(ax, title, "longitude (°)", "latitude (°)", grid=False)
        return
    theta = np.linspace(-np.pi / 2, np.pi / 2, 181)
    lat = np.degrees(np.arcsin(((2 * theta + np.sin(2 * theta)) / np.pi).clip(-1, 1)))
    parallels, meridians = np.arange(-60, 61, 30), np.arange(-180, 181, 60)
    heights = np.interp(parallels, lat, np.sin(theta))
    faint: Any = {"color": style.BLACK, "linewidth": 0.5, "alpha": 0.3}
    ax.hlines(heights, -2 * np.sqrt(1 - heights**2), 2 * np.sqrt(1 - heights**2), **faint)
    for lon in meridians:
        ax.plot(lon / 90 * np.cos(theta), np.sin(theta), **faint)
    middle = (grid.west + grid.east) / 2
    ax.set_xticks(meridians / 90, [_degrees(middle + lon) for lon in meridians])
    ax.set_yticks(heights, [_degrees(value) for value in parallels.tolist()])
    ax.set(xlim=(-2.01, 2.01), ylim=(-1.01, 1.01), frame_on=False)
    x_name = "longitude at the equator (°), in Mollweide's equal-area projection"
    style.label(ax, title, x_name, "latitude (°)", grid=False)


def _degrees(value: float) -> str:
    return f"{value:.4g}".replace("-", "\N{MINUS SIGN}")
