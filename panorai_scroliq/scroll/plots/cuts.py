"""A surface cut at one height, whole or close up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from ...core.errors import InputError
from ...core.metrics import Bools, Floats
from ...core.options import integer, number, sequence
from ...mesh.files.stamps import MAX_LEVEL
from ...mesh.measures import faces_in
from ...mesh.surface import Surface, SurfacePart
from ...report.plots import style
from ..checks.declaration import factors_by_axis
from ..checks.results import checked_surface
from ..checks.volumes import Volume, open_volume
from ..pairs import NoPairsError, find_pairs
from .marks import FAULTS, MISCOUNTED, fault_words, faults_in, kinds_of, mark_targets

_MOST_PIXELS = 1600
_MOST_NUMBERS = 16
_SHEET, _NUMBERED = "#8d99a6", "#1c2f45"


def cut(
    surface: Surface,
    z: float,
    *,
    around: tuple[float, float] | None = None,
    width: float = 300,
    targets: xr.Dataset | None = None,
    checks: xr.Dataset | None = None,
    volume: Any = None,
    volume_level: int = 0,
    volume_scale: float | Sequence[float] | None = None,
    depth: float = 10,
    ax: Axes | None = None,
) -> Axes:
    """Plot where a surface passes one height, with its faults and the targets near it.

    y runs down, as in a slice of the scan. Windings that the files state are numbered. Of many,
    only every second, fifth or tenth is, and those are darker.

    Parameters
    ----------
    surface
        From `read_surface`.
    z, depth
        The height, and how far from it targets are shown, in base voxels.
    around, width
        The x and y of the middle of a close-up, and its width, in base voxels.
    targets
        A spec, or a result on it. Targets that are out of tolerance or a winding off stand out,
        and a line joins the two ends of a pair that is a winding off.
    checks
        From `surface_checks` or `volume_support`, to colour the sheets where they have a fault.
    volume, volume_level, volume_scale
        As in `volume_support`, for the nearest slice as the background.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> from pathlib import Path
    >>> from panorai_scroliq.demo.spiral import Spiral
    >>> Spiral(windings=3).write_fit(Path("fit"))
    >>> surface = ps.read_surface("fit", volume_root="scan", level=0)
    >>> ps.plot.cut(surface, 300).get_title("left")
    'The sheets at z = 300'
    >>> ps.plot.cut(surface, 300, around=(300, 250), width=100).get_xlim() == (250, 350)
    True
    """
    z, depth = number("z", z), number("depth", depth, 0)
    for name, given, needed in ("targets", targets, "id"), ("checks", checks, "mesh_name"):
        if given is not None and not (isinstance(given, xr.Dataset) and needed in given):
            raise InputError(
                f"{name} has no {needed}. Give a spec as targets, and ps.surface_checks."
            )
    sheets = Sheets.at(checked_surface(surface), z)
    low, high = sheets.box
    if around is not None:
        middle = np.array([number("around", one) for one in sequence("around", around, 2)])
        half = number("width", width, 0, above=True) / 2
        low, high = middle - half, middle + half

    ax = style.axes(ax, (8, 7.5), legend_rows=3)
    if volume is not None:
        level = integer("volume_level", volume_level, 0, MAX_LEVEL)
        factors = None if volume_scale is None else factors_by_axis("volume_scale", volume_scale)
        _draw_slice(ax, open_volume(volume, level, factors), z, low, high)
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    entries = _draw_sheets(ax, sheets.within(low, high), low, high, checks, volume is not None)
    if targets is not None:
        xyz = targets["reference_xyz" if "reference_xyz" in targets else "xyz"].values
        near = (abs(xyz[:, 2] - z) <= depth) & ((xyz[:, :2] >= low) & (xyz[:, :2] <= high)).all(1)
        _join_pairs(ax, targets, xyz[:, :2], near & kinds_of(targets)[MISCOUNTED])
        entries += mark_targets(ax, targets, np.where(near[:, None], xyz[:, :2], np.nan))
    style.label(ax, f"The sheets at z = {z:g}", "x (voxels)", "y (voxels)", grid=False)
    style.legend(ax, entries, columns=3)
    return ax


@dataclass(frozen=True)
class Sheets:
    """The segments in which triangles meet a height."""

    lines: Floats
    """Over (triangle, end, axis), in x and y."""
    centres: Floats
    windings: Floats
    """The stated winding of each triangle, or NaN."""

    @classmethod
    def at(cls, surface: Surface, z: float) -> Self:
        """Cut the meshes that reach the height."""
        heights = [part.outline.tiles[:, [2, 5]] for part in surface.parts]
        found = [
            _section(part, z)
            for part, own in zip(surface.parts, heights, strict=True)
            if ((own[:, 0] <= z) & (own[:, 1] >= z)).any()
        ]
        if not any(len(lines) for lines, *_ in found):
            low, high = np.vstack(heights).min(), np.vstack(heights).max()
            raise InputError(f"No sheet passes z = {z:g}. Choose from {low:g} to under {high:g}.")
        return cls(*map(np.concatenate, zip(*found, strict=True)))

    @property
    def box(self) -> tuple[Floats, Floats]:
        """The corners of a box around all, with a margin."""
        low, high = self.lines.min(axis=(0, 1)), self.lines.max(axis=(0, 1))
        margin = max(10, (high - low).max() / 50)
        return low - margin, high + margin

    def within(self, low: Floats, high: Floats) -> Self:
        """Keep the segments that may reach into a box."""
        kept = ((self.lines.max(axis=1) >= low) & (self.lines.min(axis=1) <= high)).all(axis=1)
        return type(self)(self.lines[kept], self.centres[kept], self.windings[kept])

    def faults(self, checks: xr.Dataset) -> dict[str, Bools]:
        """Give each segment the faults of its face, or of the nearest vertex."""
        found = checks[["xyz", *(n for n in (*FAULTS, "supported") if n in checks)]].compute()
        xyz, z = found["xyz"].values, self.centres[:, 2]
        if not len(z):
            return {}
        gaps = abs(xyz[:, 2] - xyz[:, 2].clip(z.min(), z.max()))
        slab = np.flatnonzero(gaps <= gaps.min() + 2 * np.ptp(z) + 1)
        nearest = slab[KDTree(xyz[slab], balanced_tree=False).query(self.centres)[1]]
        return {name: faulty[nearest] for name, faulty in faults_in(found).items()}


def _section(part: SurfacePart, z: float) -> tuple[Floats, Floats, Floats]:
    faces = faces_in((mesh := part.load()).cut()[0])
    above = mesh.vertices[:, 2][faces] > z
    face, edge = np.nonzero(above != np.roll(above, -1, axis=1))
    a, b = mesh.vertices[faces[face, edge]], mesh.vertices[faces[face, (edge + 1) % 3]]
    lines = (a + (b - a) * (z - a[:, 2:]) / (b - a)[:, 2:])[:, :2].reshape(-1, 2, 2)
    met, stated = faces[face[::2]], getattr(mesh, "winding", None)
    windings = np.full(len(met), np.nan) if stated is None else stated.ravel()[met].min(axis=1)
    return lines, mesh.vertices[met].mean(axis=1), np.floor(windings)


def _draw_sheets(
    ax: Axes, sheets: Sheets, low: Floats, high: Floats, checks: xr.Dataset | None, on_slice: bool
) -> list[style.Entry]:
    """Draw lines so thin that there is more paper than ink between them."""
    lengths = np.linalg.norm(sheets.lines[:, 1] - sheets.lines[:, 0], axis=1)
    spacing = 400 * (high - low).prod() / (high - low).max() / max(lengths.sum(), 1e-9)  # in points
    thickness = float(np.clip(spacing / 8, 0.15, 1))

    def draw(chosen: Any, colour: str, points: float, words: str) -> style.Entry:
        look: Any = {"linewidths": points, "capstyle": "round", "rasterized": True}
        ax.add_collection(LineCollection(sheets.lines[chosen], colors=colour, **look), False)
        return Line2D([], [], color=colour, linewidth=max(points, 1.5)), words

    plain, dark = (style.SKY, style.GREEN) if on_slice else (_SHEET, _NUMBERED)
    stated = np.unique(sheets.windings[~np.isnan(sheets.windings)])
    step = int(np.diff(_round_numbers(len(stated)))[0])
    numbered = sheets.windings % step == 0
    entries = [draw(slice(None), plain, thickness, "sheets")]
    if step > 1:
        words = f"every {step}{'nd' if step == 2 else 'th'} winding"
        entries.append(draw(numbered, dark, 0.3 + thickness, words))
    for name, faulty in ({} if checks is None else sheets.faults(checks)).items():
        if faulty.any():  # the rarer a fault is, the bolder
            bold = np.clip(0.05 * lengths.sum() / max(lengths[faulty].sum(), 1e-9), 1, 3)
            entries.append(
                draw(
                    faulty, FAULTS[name], min(bold * (0.2 + 1.5 * thickness), 3), fault_words(name)
                )
            )
    _write_numbers(ax, sheets, numbered, low, high)
    return entries


def _round_numbers(count: int) -> Any:
    locator = MaxNLocator(_MOST_NUMBERS, steps=[1, 2, 5, 10], integer=True)
    return locator.tick_values(0, max(count, 2))


def _write_numbers(ax: Axes, sheets: Sheets, numbered: Bools, low: Floats, high: Floats) -> None:
    """Number each winding along a line beside the middle, where no other number stands."""
    places = (sheets.lines.mean(axis=1) - (low + high) / 2) / (high - low).max()
    free = (abs(places) < 0.47 * (high - low) / (high - low).max()).all(axis=1)
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for winding in np.unique(sheets.windings[numbered]):
        if len(own := np.flatnonzero(free & (sheets.windings == winding))):
            best = own[np.argmin(abs(places[own, 0] - 0.08) + places[own, 1] / 4)]
            free &= (abs(places - places[best]) > [0.04, 0.02]).any(axis=1)
            x, y = sheets.lines[best].mean(axis=0)
            look: Any = {"ha": "center", "va": "center", "fontsize": "small", "zorder": 3}
            ax.text(x, y, f"{winding:g}", path_effects=halo, **look)


def _join_pairs(ax: Axes, targets: xr.Dataset, places: Floats, seconds: Bools) -> None:
    if not 0 < seconds.sum() <= 200:
        return
    try:
        firsts = find_pairs(targets).first[seconds]
    except NoPairsError:  # only some of the targets were given
        return
    lines = list(np.stack([places[firsts], places[seconds]], axis=1))
    ax.add_collection(LineCollection(lines, colors=style.BLACK, linewidths=1, zorder=3.5), False)


def _draw_slice(ax: Axes, volume: Volume, z: float, low: Floats, high: Floats) -> None:
    ends = volume.indices(np.array([[*low, z], [*high, z]]))
    first, last = np.clip(ends[:, :0:-1], 0, volume.shape[:0:-1]).astype(int)
    if not 0 <= (plane := round(ends[0, 0])) < volume.shape[0] or (first >= last).any():
        raise InputError(f"{volume.name} does not reach this cut. Check volume_level.")
    step = int((last - first).max()) // _MOST_PIXELS + 1
    (image,) = volume[plane : plane + 1, first[1] : last[1] : step, first[0] : last[0] : step]
    (left, top), (right, bottom) = (
        (first + step * (np.array(n) - 0.5)) * volume.scale[:0:-1] + volume.origin[:0:-1]
        for n in ((0, 0), image.shape[::-1])
    )
    ax.imshow(image, cmap="gray", extent=(left, right, bottom, top))
