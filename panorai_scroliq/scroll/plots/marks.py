"""How faults and targets look, in every picture of a surface."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ...core.metrics import Bools, Floats
from ...report.plots import style

FAULTS = {
    "excused": "#56b4e9",
    "doubled": "#f5c233",
    "crossing": style.VERMILION,
    "self_crossing": "#6a1b9a",
    "unsupported": style.VERMILION,
}
"""The colour of each fault of a face or a vertex. A later one covers an earlier."""
DISTORTIONS = {
    "no scale": style.PURPLE,
    "shorter in 3D": style.BLUE,
    "longer in 3D": style.VERMILION,
    "folded": style.BLACK,
}
RIGHT, BEYOND, MISCOUNTED = "targets", "beyond the tolerance", "a winding or more off"
UNDECIDED = "pair undecided"
_LOOKS: dict[str, dict[str, Any]] = {
    RIGHT: {"marker": "o", "facecolors": style.BLUE, "edgecolors": "white"},
    BEYOND: {"marker": "o", "facecolors": "white", "edgecolors": style.BLACK},
    UNDECIDED: {"marker": "D", "facecolors": style.PURPLE, "edgecolors": style.BLACK},
    MISCOUNTED: {"marker": "X", "facecolors": style.BLACK, "edgecolors": "white"},
}
_CELLS = 400


def faults_in(checks: xr.Dataset) -> dict[str, Bools]:
    """Mark the faces or the vertices that have each fault."""
    if "supported" in checks:
        return {"unsupported": ~checks["supported"].values}
    found = {name: checks[name].values for name in FAULTS if name in checks}
    if {"crossing", "self_crossing"} <= found.keys():
        found["crossing"] = found["crossing"] & ~found["self_crossing"]
    return found


def fault_words(name: str) -> str:
    """Say what a face with that fault is."""
    return {"excused": "excused by a mask", "self_crossing": "self-crossing"}.get(name, name)


def distortions_in(checks: xr.Dataset) -> dict[str, Bools]:
    """Mark the faces that have each of `DISTORTIONS`."""
    stretch, off, folded = (checks[name].values for name in ("stretch", "distorted", "folded"))
    kinds = np.isnan(stretch), off & (stretch < 1), off & (stretch > 1), folded
    return dict(zip(DISTORTIONS, kinds, strict=True))


def kinds_of(targets: xr.Dataset) -> dict[str, Bools]:
    """Sort targets by how they fared, the worst kind last. Those of a spec are all of the first."""
    every = np.ones(targets["id"].size, bool)
    miscounted = every & (np.asarray(targets.get("wraps_off", 0)) > 0)
    within = every & np.asarray(targets.get("within_tolerance", True))
    # Only a pair whose ends are both within the tolerance is miscounted or undecided.
    undecided = every & (np.asarray(targets.get("pair_undecided", 0)) > 0)
    right = within & ~miscounted & ~undecided
    return {RIGHT: right, BEYOND: ~within, UNDECIDED: undecided, MISCOUNTED: miscounted}


def mark_targets(ax: Axes, targets: xr.Dataset, places: Floats) -> list[style.Entry]:
    """Mark the targets that have a place. The more of a kind there are, the smaller its marks."""
    entries: list[style.Entry] = []
    corners = np.array([ax.get_xlim(), ax.get_ylim()]).T
    cells = np.floor(_CELLS * (places - corners[0]) / (corners[1] - corners[0])) @ [1, 2 * _CELLS]
    for words, chosen in kinds_of(targets).items():
        if not len(rows := np.flatnonzero(chosen & ~np.isnan(cells))):
            continue
        x, y = places[rows[np.unique(cells[rows], return_index=True)[1]]].T
        size = np.clip(4000 / len(x), 2, 28)
        look: Any = _LOOKS[words] | {"linewidths": size**0.5 / (6 if words == BEYOND else 12)}
        size *= 2 if words == MISCOUNTED else 1
        ax.scatter(x, y, size, zorder=4, rasterized=True, **look)
        look["linewidths"] = 0.7
        key = ax.scatter([], [], 56 if words == MISCOUNTED else 28, **look)
        if words == RIGHT and "within_tolerance" in targets:
            words = "targets within the tolerance"
        entries.append((key, f"{words} ({len(rows):,})"))
    return entries
