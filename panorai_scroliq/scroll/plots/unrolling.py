"""A surface unrolled, with a strip for each mesh."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb, to_rgba
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import ndimage

from ...core.errors import InputError
from ...core.metrics import Bools, Floats, Indices
from ...core.options import choice
from ...core.table import percent
from ...report.plots import style
from ...report.runs import require_variables
from ...runs.evaluator import evaluator_of
from ..checks.declaration import CHECK, SUPPORT
from ..checks.results import PLACES
from .marks import DISTORTIONS, FAULTS, distortions_in, fault_words, faults_in, mark_targets

_HEIGHT, _WIDTH = 600, 1000
"""The most pixels, so that each is seen on a screen."""
MOST_WITH_ROWS = 60
"""In more strips than these, the rows would be mere hatching."""
_LEAST_OVERLAID_ROWS = 32
_SOUND = "#dde2e7"
_FAINTEST = 0.15
"""The opacity of a pixel in which few faces have a fault."""
_MOST_NAMES = 26
_OF_FLATTENING = ["stretch", "distorted", "folded", "face_area"]


def unrolled(
    result: xr.Dataset,
    figure: str | None = None,
    *,
    targets: xr.Dataset | None = None,
    overlaid: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot a surface's grids one below the other, with their faults or another figure.

    Each mesh is stretched to the whole width. So a spiral fit has its windings from top to bottom,
    and one turn from left to right. Where several faces or vertices share a pixel, it shows their
    mean. A fault is paler where few of them have it, and never vanishes.

    Parameters
    ----------
    result
        From `surface_checks` or `volume_support`, of tifxyz meshes. The checks of an OBJ are
        laid out by its texture coordinates, in cells as large as its faces.
    figure
        Any variable over ``face`` or ``vertex``, such as ``gap_voxels``, in place of the faults.
        Or "flattening": where the sheet is folded, or over 5% longer or shorter than when flat.
    targets
        From `surface_residuals` or `judge_fit`. Each is marked at its nearest point.
    overlaid
        Lay the meshes over each other and average them, to see at which rows the faults lie.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> from pathlib import Path
    >>> from panorai_scroliq.demo.spiral import Spiral
    >>> Spiral(windings=3).write_fit(Path("fit"))
    >>> checks = ps.surface_checks(ps.read_surface("fit", volume_root="scan", level=0))
    >>> [name.get_text() for name in ps.plot.unrolled(checks).get_yticklabels()]
    ['w000', 'w001', 'w002']
    """
    evaluator_of(result, [CHECK, SUPPORT])
    detailed = (name for name, v in result.data_vars.items() if v.dims in [("face",), ("vertex",)])
    names = [str(name) for name in detailed if name not in PLACES and "texture" not in str(name)]
    if not names:
        raise InputError(
            "This result has no faces or vertices, and an archived run keeps none. Give what "
            "ps.surface_checks or ps.volume_support returned."
        )
    if targets is not None:
        require_variables(targets, "mesh", "row", "column")
    of_faults = [name for name in (*FAULTS, "supported", "face_area") if name in names]
    views = {None: of_faults} | ({"flattening": _OF_FLATTENING} if "folded" in names else {})
    shown = views.get(figure) or [choice("figure", figure, [*names, *filter(None, views)])]
    found = result[[*shown, "mesh", "row", "column"]]
    if "texture_row" in result and targets is None:  # which have no place in a texture
        found = found.assign(
            {n: np.maximum(found[n], result[f"texture_{n}"]) for n in ("row", "column")}
        )
    found = found.compute()
    strips = _Strips.of(
        found, result.get_index("mesh_name"), choice("overlaid", overlaid, (False, True))
    )

    ax = style.axes(ax, (10, unrolled_height(1 if overlaid else len(strips.names))))
    placed: Any = {"aspect": "auto", "interpolation": "nearest", "extent": strips.extent}
    entries: list[style.Entry] = []
    if figure in views:
        image, entries = _faults(strips, found)
        ax.imshow(image, **placed)
    else:
        means = strips.means(found[figure].values)
        look = _scale(means) if found[figure].dtype != bool else {"vmin": 0, "vmax": 1}
        drawn = ax.imshow(means, **placed, **look)
        beyond = [(means < look["vmin"]).any(), (means > look["vmax"]).any()]
        extend = ("neither", "min", "max", "both")[beyond[0] + 2 * beyond[1]]
        ax.figure.colorbar(drawn, ax=ax, label=figure, extend=extend, aspect=35, pad=0.02)
    ax.autoscale(False)
    if targets is not None:
        entries += mark_targets(ax, targets, strips.places(targets))
    _label(ax, strips)
    style.legend(ax, entries, columns=4)
    return ax


def unrolled_height(meshes: int) -> float:
    """Return the inches that a plot of so many meshes needs."""
    return float(np.clip(3.5 + meshes / 8, 5, 9))


@dataclass(frozen=True)
class _Strips:
    """Where the faces or the vertices of each grid lie in the picture."""

    names: Any
    first: Indices
    size: Indices
    """The first row and column of each mesh that have a face, and their numbers from there on."""
    cells: Indices
    """For each face, the cell that it counts in. One without a grid has the cell after the last."""
    cell_of_pixel: Indices
    """Over (mesh, row, column)."""
    overlaid: bool

    @classmethod
    def of(cls, found: xr.Dataset, names: Any, overlaid: bool) -> Self:
        if not (gridded := found["row"].values >= 0).any():
            raise InputError("The meshes have no grid to unroll. Use ps.plot.cut, or give tifxyz.")
        mesh, *places = (found[name].values[gridded] for name in ("mesh", "row", "column"))
        present = np.bincount(mesh, minlength=len(names)) > 0
        strip, count = (np.cumsum(present) - 1)[mesh], int(present.sum())
        first, last = np.full((2, count), 2**31 - 1, np.int32), np.zeros((2, count), np.int32)
        for axis, place in enumerate(places):
            np.minimum.at(first[axis], strip, place)
            np.maximum.at(last[axis], strip, place)
        size = (last - first + 1).astype(np.int64)
        rows = _HEIGHT // count if count <= MOST_WITH_ROWS else 1
        rows = max(rows, _LEAST_OVERLAID_ROWS) if overlaid else rows
        width = min(_WIDTH, 4 * _HEIGHT * _WIDTH // (count * rows) + 1)
        pixels = np.minimum(size.max(axis=1), [rows, width])
        own = np.minimum(size, pixels[:, None])  # a cell of a small mesh fills several pixels
        row, column = (
            (place - first[axis, strip]) * own[axis, strip] // size[axis, strip]
            for axis, place in enumerate(places)
        )
        cells = np.full(len(gridded), count * pixels.prod())
        cells[gridded] = (strip * pixels[0] + row) * pixels[1] + column
        row, column = (
            (2 * np.arange(n) + 1) * own[axis, :, None] // (2 * n) for axis, n in enumerate(pixels)
        )
        row = row + pixels[0] * np.arange(count)[:, None]
        of_pixel = row[:, :, None] * pixels[1] + column[:, None]
        return cls(names[present], first.T.astype(np.int64), size.T, cells, of_pixel, overlaid)

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """A single mesh keeps its rows and columns. Of several, each is one unit high and wide."""
        if len(self.names) > 1:
            return (0, 1, 1, 0) if self.overlaid else (0, 1, len(self.names) - 0.5, -0.5)
        (top, left), (bottom, right) = self.first[0], self.first[0] + self.size[0]
        return left, right, bottom, top

    def means(self, values: Floats | Bools) -> Floats:
        """Average some values in each pixel. It is NaN where there are none."""
        known = ~np.isnan(values)
        sums, counts = (
            np.bincount(self.cells[known], weights, self.cell_of_pixel.size)[self.cell_of_pixel]
            for weights in (values[known], None)
        )
        sums, counts = (a.sum(0) if self.overlaid else np.concatenate(a) for a in (sums, counts))
        return sums / np.where(counts, counts, np.nan)

    def places(self, targets: xr.Dataset) -> Floats:
        """Return the x and the y of the targets' nearest points, or NaN."""
        strip = self.names.get_indexer(targets["mesh"].values.astype(object))
        places = np.c_[targets["row"].values, targets["column"].values]
        if len(self.names) > 1:
            places = ((places - self.first[strip]) / self.size[strip]).clip(0, 1)
            places[:, 0] += 0 if self.overlaid else strip - 0.5
        return np.where(strip[:, None] >= 0, places[:, ::-1], np.nan)


def _faults(strips: _Strips, found: xr.Dataset) -> tuple[Floats, list[style.Entry]]:
    """Paint each fault over the sound surface, and leave the holes clear."""
    has_surface = ~np.isnan(strips.means(np.zeros(len(strips.cells))))
    image = np.where(has_surface[..., None], to_rgba(_SOUND), 0.0)
    sound = "supported" if "supported" in found else "sound"
    faults, colors = faults_in(found), FAULTS
    if "stretch" in found:
        sound, faults, colors = "isometric", distortions_in(found), DISTORTIONS
    entries: list[style.Entry] = [(Patch(color=_SOUND), sound)]
    for name, faulty in faults.items():
        if not faulty.any():
            continue
        share = np.nan_to_num(strips.means(faulty))
        opacity = np.where(share > 0, _FAINTEST + (1 - _FAINTEST) * share**0.5, 0)
        if (share > 0).mean() < 0.002:  # so few pixels would be overlooked
            opacity = ndimage.maximum_filter(share > 0, np.array(share.shape) // 300 * 2 + 1)
        image[..., :3] += opacity[..., None] * (to_rgb(colors[name]) - image[..., :3])
        words = f"{faulty.sum():,} {'faces' if 'face' in found.dims else 'vertices'}"
        if "face_area" in found:
            of_area = np.average(faulty, weights=found["face_area"].values)
            words = f"{percent(of_area)} of the area" if of_area >= 0.001 else words
        entries.append((Patch(color=colors[name]), f"{fault_words(name)} ({words})"))
    if not has_surface.all():
        entries.append((Patch(facecolor="white", edgecolor=style.GREY), "no surface"))
    return image, entries


def _scale(means: Floats) -> dict[str, Any]:
    """Cover all but the extremes, which would leave one colour for the rest."""
    known = means[np.isfinite(means)]
    low, high = np.percentile(known, [1, 99]) if len(known) else (0, 1)
    margin = max(0.05 * abs(high) - (high - low), 0) / 2  # rounding is no pattern
    return {"vmin": low - margin, "vmax": high + margin}


def _label(ax: Axes, strips: _Strips) -> None:
    names, count = list(strips.names), len(strips.names)
    if count == 1:
        title = f"The unrolled surface: {style.short(names[0])}"
        style.label(ax, title, "column", "row", grid=False)
        return
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    across = "share of each mesh's columns"
    if strips.overlaid:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        title = f"The unrolled surface, with its {count:,} meshes laid over each other"
        style.label(ax, title, across, "share of each mesh's rows", grid=False)
        return
    if len(set(last_parts := [name.rpartition("/")[2] for name in names])) == count:
        names = last_parts
    ticks = MaxNLocator(_MOST_NAMES, steps=[1, 2, 5, 10], integer=True).tick_values(0, count - 1)
    named = [int(tick) for tick in ticks if 0 <= tick < count]
    ax.set_yticks(named, [style.short(names[strip]) for strip in named], fontsize="small")
    style.literal(*ax.get_yticklabels())
    if count <= MOST_WITH_ROWS:
        ax.hlines(np.arange(1, count) - 0.5, 0, 1, style.GREY, linewidth=0.4)
    down = "mesh, with its rows " + ("running down" if count <= MOST_WITH_ROWS else "averaged")
    style.label(ax, "The unrolled surface", across, down, grid=False)
