"""Drawing the cells of a panorama in plain axes, as they are stored or with true areas."""

from typing import Any, Literal, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ...core.options import choice
from ...sphere.geometry.grid import Grid
from . import style

Projection = Literal["erp", "equal_area"]
_MOLLWEIDE_PIXELS = (600, 1200)
_FLATTEST = 0.3


def check_projection(projection: Any) -> None:
    """Refuse a projection that there is not."""
    choice("projection", projection, get_args(Projection))


def draw(ax: Axes, cells: NDArray[Any], grid: Grid, projection: str, **colours: Any) -> AxesImage:
    """Draw a value for each cell. NaN is clear."""
    extent: Any = np.round([grid.west, grid.east, grid.south, grid.north], 9)
    if projection != "erp":
        cells, extent = _mollweide(cells, grid), (-2, 2, -1, 1)
    # No blending, which would invent colours between a value and a state.
    return ax.imshow(cells, extent=extent, origin="upper", interpolation="nearest", **colours)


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


def frame(ax: Axes, grid: Grid, projection: str, title: str) -> None:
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
