"""Pictures of a surface: unrolled, and cut at one height."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ...core.errors import InputError
from ...core.metrics import Bools, Floats
from ...core.options import choice, integer, number
from ...mesh.files.stamps import MAX_LEVEL
from ...mesh.measures import faces_in
from ...mesh.surface import Surface, SurfacePart
from ...report.plots import style
from ...report.runs import require_variables
from ...runs.evaluator import evaluator_of
from ..checks.declaration import CHECK, SUPPORT
from ..checks.results import PLACES, checked_surface
from ..checks.volumes import open_volume

_MOST_PIXELS = 600, 1600
_FAULTS = {"doubled": style.ORANGE, "crossing": style.VERMILION, "unsupported": style.VERMILION}
Marks = tuple[str, str, Floats]
"""The words for some points, their colour and their places."""


def unrolled(
    result: xr.Dataset,
    figure: str | None = None,
    *,
    targets: xr.Dataset | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a surface's grids side by side, coloured by a figure of each face or vertex.

    Where several share a pixel it shows their mean or, of a fault, whether any has it.

    Parameters
    ----------
    result
        From `surface_checks` or `volume_support`, of tifxyz meshes.
    figure
        Any variable over ``face`` or ``vertex``, by default ``gap_voxels`` or ``supported``.
    targets
        From `surface_residuals` or `judge_fit`. Each is marked at its nearest point.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> from pathlib import Path
    >>> from panorai_scroliq.demo.spiral import Spiral
    >>> Spiral(windings=3).write_fit(Path("fit"))
    >>> checks = ps.surface_checks(ps.read_surface("fit", volume_root="scan", level=0))
    >>> ps.plot.unrolled(checks, "stretch").get_title("left")
    'The unrolled surface'
    """
    evaluator_of(result, [CHECK, SUPPORT])
    detailed = (name for name, v in result.data_vars.items() if v.dims in [("face",), ("vertex",)])
    names = [str(name) for name in detailed if name not in PLACES]
    if not names:
        raise InputError(
            "This result has no faces or vertices, and an archived run keeps none. Give what "
            "ps.surface_checks or ps.volume_support returned."
        )
    usual = next((name for name in ("gap_voxels", "supported") if name in names), names[0])
    name = choice("figure", figure or usual, names)
    found = result[[name, "mesh", "row", "column"]].compute()
    if not (gridded := found["row"].values >= 0).any():
        raise InputError("The meshes have no grid to unroll. Use ps.plot.cut, or give tifxyz.")
    values, mesh, row, column = (found[n].values[gridded] for n in (name, "mesh", "row", "column"))
    np.maximum.at(widths := np.zeros(mesh.max() + 1, int), mesh, column + 2)
    starts = np.cumsum(widths) - widths
    column, size = column + starts[mesh], np.array([row.max() + 1, widths.sum()])
    step = -(-size // _MOST_PIXELS)
    shape, known = tuple(-(-size // step)), ~np.isnan(values)
    pixels = np.ravel_multi_index((row // step[0], column // step[1]), shape)[known]
    sums, counts = (np.bincount(pixels, w, np.prod(shape)) for w in (values[known], None))
    image = np.where(counts, sums > 0 if name in _FAULTS else sums / np.maximum(counts, 1), np.nan)

    ax = style.axes(ax, (10, 3.6))
    look: Any = {"vmin": 0, "vmax": 1} if values.dtype == bool else {}
    look |= {} if targets is None else {"cmap": "gray"}  # on which their colours stand out
    extent = 0, shape[1] * step[1], shape[0] * step[0], 0
    drawn = ax.imshow(
        image.reshape(shape), aspect="auto", interpolation="nearest", extent=extent, **look
    )
    ax.figure.colorbar(drawn, ax=ax, label=name)
    if targets is not None:
        require_variables(targets, "mesh", "row", "column")
        own = result.get_index("mesh_name").get_indexer(targets["mesh"].values.astype(object))
        places = np.c_[
            starts.take(own, mode="clip") + targets["column"].values, targets["row"].values
        ]
        kinds = _target_marks(targets, np.where(own[:, None] >= 0, places, np.nan))
        style.legend(ax, _scatter(ax, kinds), drop=60)
    shown = np.flatnonzero(widths)[:: len(widths) // 12 + 1]
    labels = [style.short(own) for own in result["mesh_name"].values[shown]]
    ax.set_xticks(starts[shown], labels, rotation=30, ha="right")
    style.literal(*ax.get_xticklabels())
    style.label(ax, "The unrolled surface", "columns of each mesh", "row", grid=False)
    return ax


def cut(
    surface: Surface,
    z: float,
    *,
    targets: xr.Dataset | None = None,
    checks: xr.Dataset | None = None,
    volume: Any = None,
    volume_level: int = 0,
    depth: float = 10,
    ax: Axes | None = None,
) -> Axes:
    """Plot where a surface passes one height, with the targets and the faults near it.

    Parameters
    ----------
    surface
        From `read_surface`.
    z, depth
        The height, and how far from it targets and faults are shown, in base voxels.
    targets
        A spec, or a result on it. Targets that are out of tolerance or a winding off stand out.
    checks
        From `surface_checks` or `volume_support`, for the faults.
    volume, volume_level
        As in `volume_support`, for the nearest slice as the background.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> from pathlib import Path
    >>> from panorai_scroliq.demo.spiral import Spiral
    >>> Spiral(windings=3).write_fit(Path("fit"))
    >>> ps.plot.cut(ps.read_surface("fit", volume_root="scan", level=0), 300).get_title("left")
    'The sheets at z = 300'
    """
    z, depth, parts = number("z", z), number("depth", depth, 0), checked_surface(surface).parts
    met = [p for p in parts if ((p.outline.tiles[:, 2] <= z) & (p.outline.tiles[:, 5] >= z)).any()]
    if not len(lines := np.concatenate([np.empty((0, 2, 2)), *(_section(p, z) for p in met)])):
        heights = np.vstack([part.outline.tiles[:, [2, 5]] for part in parts])
        raise InputError(
            f"No sheet passes z = {z:g}. Choose from {heights.min():g} to under {heights.max():g}."
        )
    for name, given, needed in ("targets", targets, "id"), ("checks", checks, "mesh_name"):
        if given is not None and not (isinstance(given, xr.Dataset) and needed in given):
            raise InputError(
                f"{name} has no {needed}. Give a spec as targets, and ps.surface_checks."
            )
    marks: list[Marks] = []
    if checks is not None:
        found = checks[["xyz", *(n for n in (*_FAULTS, "supported") if n in checks)]].compute()
        if "supported" in found:
            found["unsupported"] = ~found["supported"]
        marks += [
            (n, c, found["xyz"].values[found[n].values]) for n, c in _FAULTS.items() if n in found
        ]
    if targets is not None:
        xyz = targets["reference_xyz" if "reference_xyz" in targets else "xyz"].values
        marks += _target_marks(targets, xyz)

    ax = style.axes(ax, (6.4, 6), legend_rows=3)
    low, high = lines.min(axis=(0, 1)) - 10, lines.max(axis=(0, 1)) + 10
    if volume is not None:
        _draw_slice(ax, volume, integer("volume_level", volume_level, 0, MAX_LEVEL), z, low, high)
    sheets = ax.add_collection(
        LineCollection(list(lines), colors=style.BLUE, linewidths=0.8, rasterized=True)
    )
    near = [(words, color, xyz[abs(xyz[:, 2] - z) <= depth]) for words, color, xyz in marks]
    entries = [(sheets, "sheets"), *_scatter(ax, near)]
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    style.label(ax, f"The sheets at z = {z:g}", "x (voxels)", "y (voxels)", grid=False)
    style.legend(ax, entries)
    return ax


def targets_off(targets: xr.Dataset) -> Bools:
    """Mark the targets that are out of tolerance or a winding off. Those of a spec are not."""
    within = np.asarray(targets.get("within_tolerance", np.ones(targets["id"].size, bool)))
    return ~within | (np.asarray(targets.get("wraps_off", 0)) > 0)


def _target_marks(targets: xr.Dataset, places: Floats) -> list[Marks]:
    off = targets_off(targets)
    return [
        ("targets", style.GREEN, places[~off]),
        ("targets that are off", style.PURPLE, places[off]),
    ]


def _scatter(ax: Axes, marks: list[Marks]) -> list[style.Entry]:
    """Draw each kind of mark over those before it."""
    entries: list[style.Entry] = []
    for words, color, places in marks:
        if len(places := places[~np.isnan(places[:, 0])]):
            look: Any = {
                "zorder": 3,
                "edgecolors": "white",
                "linewidths": 0.3,
            }
            drawn = ax.scatter(places[:, 0], places[:, 1], 20, color, rasterized=True, **look)
            entries.append((drawn, f"{words} ({len(places):,})"))
    return entries


def _section(part: SurfacePart, z: float) -> Floats:
    """Return the segment in which each triangle meets a height, over (triangle, end, axis)."""
    faces = faces_in((mesh := part.load()).cut()[0])
    above = mesh.vertices[:, 2][faces] > z
    face, edge = np.nonzero(above != np.roll(above, -1, axis=1))
    a, b = mesh.vertices[faces[face, edge]], mesh.vertices[faces[face, (edge + 1) % 3]]
    return (a + (b - a) * (z - a[:, 2:]) / (b - a)[:, 2:])[:, :2].reshape(-1, 2, 2)


def _draw_slice(ax: Axes, source: Any, level: int, z: float, low: Floats, high: Floats) -> None:
    volume, scale = open_volume(source, level), 2**level
    first, last = (np.clip(end // scale, 0, volume.shape[:0:-1]).astype(int) for end in (low, high))
    if not 0 <= round(z / scale) < volume.shape[0] or (first >= last).any():
        raise InputError(f"{volume.name} does not reach this cut. Check volume_level.")
    step = int((last - first).max()) // _MOST_PIXELS[1] + 1
    image = volume[round(z / scale), first[1] : last[1] : step, first[0] : last[0] : step]
    (left, top), (right, bottom) = (
        (first + step * (np.array(n) - 0.5)) * scale for n in ((0, 0), image.shape[::-1])
    )
    ax.imshow(image, cmap="gray", extent=(left, right, bottom, top))
