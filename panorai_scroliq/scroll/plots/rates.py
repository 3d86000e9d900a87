"""Where held-out targets tell a fit from chance, and where none looked."""

import json
from functools import partial
from typing import Any, Literal

import dask
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...core.errors import InputError
from ...core.metrics import Floats
from ...core.options import choice
from ...core.table import Columns, percent
from ...engine.blocks import total
from ...report.plots import style
from ...report.runs import one_run, require_variables
from ..declaration import EXAMINED_CELLS, SURFACE

_MOST_BANDS = 13
_FEW_TARGETS = 20
_CHANCE, _EXAMINED, _UNEXAMINED = "#c3cad1", style.BLUE, "#fbd9a5"


def rate_by(
    result: xr.Dataset, by: Literal["winding", "z"] = "winding", *, ax: Axes | None = None
) -> Axes:
    r"""Plot the share of targets within the tolerance beside its control, in about ten bands.

    The fit is told from chance only where a dot stands well above its bar. The number of targets is
    written over each band, and a band with under 20 has a hollow dot.

    Parameters
    ----------
    result
        Of `surface_residuals` or `judge_fit`.
    by
        The stated winding of each target's nearest sheet, or the target's z. A target whose sheet
        states none is left out.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("sheet.obj").write_text("v 0 5 1\nv 9 5 1\nv 9 5 9\nv 0 5 9\nf 1 2 3 4")
    >>> surface = ps.read_surface("sheet.obj", volume_root="scan", level=0)
    >>> ids, xyz = ["a", "b"], [[4, 5, 2], [4, 9, 8]]
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=1, fit_ids=["p"])
    >>> ps.plot.rate_by(ps.surface_residuals(surface, spec), "z").get_title("left")
    'Targets within the tolerance, by z'
    """
    run, by = one_run(result, [SURFACE]).data, choice("by", by, ("winding", "z"))
    names = "within_tolerance", "control_within_tolerance"
    require_variables(run, *names, "winding" if by == "winding" else "reference_xyz")
    place = run["winding"] if by == "winding" else run["reference_xyz"].isel(axis=2)
    low, high = np.floor(dask.compute(place.fillna(np.inf).min(), place.fillna(-np.inf).max()))
    if low > high:
        raise InputError("No target lies on a mesh that states its winding. Plot by z.")
    edges = MaxNLocator(_MOST_BANDS, steps=[1, 2, 5, 10], integer=True).tick_values(low, high + 1)
    columns = {"place": place.data} | {name: run[name].data for name in names}
    sums = total(partial(_band_sums, np.asarray(edges)), columns)
    counts, within, control = sums[:, sums[0] > 0]
    width, few = edges[1] - edges[0], counts < _FEW_TARGETS
    one_each = by == "winding" and width == 1
    x = np.asarray(edges)[:-1][sums[0] > 0] + (0 if one_each else width / 2)

    ax, rate, chance = style.axes(ax), within / counts, control / counts
    bars = ax.bar(x, chance, 0.8 * width, color=_CHANCE)
    ax.vlines(x, chance, rate, style.BLUE, linewidth=1.5)
    ax.scatter(x, rate, 45, np.where(few, "white", style.BLUE), edgecolors=style.BLUE, zorder=3)
    for at, count in zip(x, counts, strict=True):
        words = f"{count:.0f}" if count < 1e4 else f"{count / 1000:.0f}k"
        ax.text(at, 1.06, words, ha="center", fontsize="small", color=style.GREY)
    ax.set(ylim=(-0.03, 1.13), yticks=np.linspace(0, 1, 6))
    ax.xaxis.set_major_locator(
        MaxNLocator(_MOST_BANDS if one_each else 8, steps=[1, 2, 5, 10], integer=True)
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    across = "winding of the nearest sheet" if by == "winding" else "z (voxels)"
    style.label(ax, f"Targets within the tolerance, by {by}", across, "share of the band's targets")
    dot: Any = {"marker": "o", "linestyle": "", "color": style.BLUE}
    entries: list[style.Entry] = [(Line2D([], [], **dot), "the fit"), (bars[0], "by chance")]
    if few.any():
        entries.append((Line2D([], [], mfc="white", **dot), f"under {_FEW_TARGETS} targets"))
    style.legend(ax, entries, columns=3)
    return ax


def _band_sums(edges: Floats, block: Columns, index: int) -> Floats:
    known = ~np.isnan(block["place"] + block["control_within_tolerance"])  # a missing fold has none
    bands = np.searchsorted(edges[1:-1], block["place"][known], "right")
    summed = known, block["within_tolerance"], block["control_within_tolerance"]
    return np.array([np.bincount(bands, own[known], len(edges) - 1) for own in summed], float)


def examined(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Map the cells of height and angle in which some held-out pair examines the fit.

    In the others, all windings could slip together unseen. A cell takes in every winding, also
    those that its pairs do not reach.

    Parameters
    ----------
    result
        The ``result`` of `judge_fit`, or a run of ``scroll score``.
    ax
        The axes to draw in, if not those of a new figure.

    Examples
    --------
    >>> from pathlib import Path
    >>> from panorai_scroliq.demo.spiral import Spiral
    >>> spiral = Spiral(windings=3)
    >>> spiral.write_fit(Path("fit"))
    >>> spec = ps.freeze_spec(
    ...     ["a", "b"], spiral.xyz(np.array([0.4, 2.4]), 300), collection=["line"] * 2,
    ...     wind_a=[0, 2], volume_root="scan", tolerance_voxels=2, fit_ids=["patch-1"],
    ... )
    >>> verdict = ps.judge_fit(ps.read_surface("fit", volume_root="scan", level=0), spec)
    >>> ps.plot.examined(verdict.result).get_title("left")
    'What the held-out pairs examine'
    """
    if EXAMINED_CELLS not in (attrs := one_run(result, [SURFACE]).data.attrs):
        raise InputError("This result does not say what was examined. Score with ps.judge_fit.")
    cells = {name: np.array(own) for name, own in json.loads(attrs[EXAMINED_CELLS]).items()}
    areas, spanned = cells["area_voxels2"], cells["examined"]
    share = areas[spanned].sum() / max(areas.sum(), 1)

    ax, shown = style.axes(ax), spanned | (areas > 0)
    look: Any = {"edgecolors": "white", "linewidth": 0.4, "vmin": 0, "vmax": 1}
    ax.pcolormesh(
        cells["angle_edges_deg"],
        cells["z_edges"],
        np.where(shown, spanned, np.nan),
        cmap=ListedColormap([_UNEXAMINED, _EXAMINED]),
        **look,
    )
    ax.set_xticks(np.arange(0, 361, 90))
    ax.yaxis.set_inverted(True)
    across, down = "angle about the scroll's axis (degrees)", "height along that axis (voxels)"
    style.label(ax, "What the held-out pairs examine", across, down, grid=False)
    entries: list[style.Entry] = [
        (Patch(color=_EXAMINED), f"examined ({percent(share)} of the area)"),
        (Patch(color=_UNEXAMINED), "not examined"),
    ]
    if not shown.all():
        entries.append((Patch(facecolor="white", edgecolor=style.GREY), "no surface"))
    style.legend(ax, entries, columns=3)
    return ax
