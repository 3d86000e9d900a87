"""How much of the scroll a fit fills, and how much of the fit the held-out pairs examine.

Residuals look only beside the targets. Here, rays run outward from the scroll's axis through the
whole span of the targets, and count the layers of the fit that they meet.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from ...core.jit import kernel
from ...core.metrics import Bools, Floats, Indices, ratio
from ...mesh.axis import ScrollAxis
from ...mesh.measures import face_areas, faces_in
from ...mesh.nearest import packs_of
from ...mesh.surface import GridMesh, Surface, SurfacePart
from ...mesh.triangles import Leaves
from ..counts import PIECES_AT_TARGETS
from ..pairs import Pairs

RAYS = (16, 128)
"""How many rays there are along the height, and round the axis."""
CELLS = (16, 24)
"""The same for the cells in which a fit counts as examined."""
_SECTORS = 16
_ONE_LAYER = 2.0
"""Unnumbered crossings within so many voxels of each other are one layer."""
_OFF_CENTRE = 0.4817  # so that rays miss the edges of regular grids


@dataclass(frozen=True)
class Cylindrical:
    """Points about a scroll's axis."""

    radius: Floats
    turns: Floats
    height: Floats

    @classmethod
    def of(cls, axis: ScrollAxis, xyz: Floats) -> Self:
        """Place points."""
        return cls(*axis.cylindrical(xyz))

    def turned_from(self, others: Indices) -> Floats:
        """Return the turns to each point from another of them, the shorter way round."""
        return (self.turns - self.turns[others] + 0.5) % 1 - 0.5


@dataclass(frozen=True)
class Layers:
    """Where rays cross a fit, by ray and then outward; and the fit's area in each cell."""

    ray: Indices
    radius: Floats
    winding: Floats
    """The stated position in the spiral, or NaN."""
    areas: Floats
    heights: Floats
    """The edges of the cells."""

    def distinct(self) -> Bools:
        """Tell which crossings are another layer than the one before on their ray."""
        by_winding = abs(np.diff(self.winding, prepend=np.nan))
        by_radius = np.diff(self.radius, prepend=0) > _ONE_LAYER
        is_first = np.diff(self.ray, prepend=-1) > 0
        return is_first | np.where(np.isnan(by_winding), by_radius, by_winding > 0.5)

    def pitch(self) -> float:
        """Return the mean radial step from one winding to the next, or NaN if none is seen."""
        kept = self.distinct()
        along_ray = np.diff(self.ray[kept]) == 0
        windings = np.nan_to_num(np.diff(self.winding[kept]), nan=1)[along_ray].sum()
        return float(ratio(np.diff(self.radius[kept])[along_ray].sum(), max(windings, 0.0)))


def cast_rays(surface: Surface, targets: Cylindrical) -> Delayed:
    """Return the `Layers` of a fit, lazily, on rays through the span of the targets."""
    turns = np.sort(targets.turns)
    gaps = np.diff(turns, append=turns[0] + 1)
    start, span = turns[(gaps.argmax() + 1) % len(turns)], 1 - gaps.max()
    along, around = ((np.arange(count) + _OFF_CENTRE) / count for count in RAYS)
    heights = targets.height.min() + np.ptp(targets.height) * along
    rays = heights, start, span * around

    boxes = np.vstack([part.outline.tiles[:, :6] for part in surface.parts])
    corners = np.vstack([boxes[:, axes] for axes in product((0, 3), (1, 4), (2, 5))])
    reach = Cylindrical.of(surface.axis, corners).height
    edges = np.linspace(reach.min(), reach.max(), CELLS[0] + 1)
    shared = dask.delayed((surface.axis, rays, edges), traverse=False)
    packs = (dask.delayed(pack.parts, traverse=False) for pack in packs_of(surface.parts))
    return dask.delayed(_join)([dask.delayed(_cast_on_pack)(pack, shared) for pack in packs], edges)


def _cast_on_pack(
    parts: Sequence[SurfacePart], shared: tuple[ScrollAxis, tuple[Floats, float, Floats], Floats]
) -> tuple[Floats, Floats]:
    axis, (heights, start, angles), edges = shared
    crossings, areas = [], np.zeros(math.prod(CELLS))
    for part in parts:
        mesh = part.load()
        faces, at = faces_in(mesh.cut()[0]), Cylindrical.of(axis, np.nan_to_num(mesh.vertices))
        stated = mesh.winding if isinstance(mesh, GridMesh) else None
        winding = np.full(len(at.radius), np.nan) if stated is None else stated.ravel()
        places = np.column_stack([at.height, (at.turns - start) % 1, at.radius, winding])
        crossings.append(_cross(places, faces, heights, angles))
        if part.beside is None:
            cells = _cells(at.height[faces].mean(axis=1), at.turns[faces[:, 0]], edges)
            areas += np.bincount(cells, face_areas(mesh.vertices, faces), len(areas))
    return np.vstack(crossings), areas


def _cells(heights: Floats, turns: Floats, edges: Floats) -> Indices:
    band = np.searchsorted(edges[1:-1], heights, "right")
    return band * CELLS[1] + (turns * CELLS[1]).astype(int) % CELLS[1]


@kernel
def _cross(places: Floats, faces: Leaves, heights: Floats, angles: Floats) -> Floats:
    """Return rows of (ray, radius, winding). ``places`` has (height, angle, radius, winding)."""
    found = [(0.0, 0.0, 0.0)]  # a first row gives the type
    for face in range(len(faces)):
        a, b, c = places[faces[face, 0]], places[faces[face, 1]], places[faces[face, 2]]
        first = np.searchsorted(heights, min(a[0], b[0], c[0]))
        if first == len(heights) or heights[first] > max(a[0], b[0], c[0]):
            continue
        to_b, to_c = (b[1] - a[1] + 0.5) % 1 - 0.5, (c[1] - a[1] + 0.5) % 1 - 0.5
        twice_area = (b[0] - a[0]) * to_c - (c[0] - a[0]) * to_b
        for column in range(len(angles)):
            across = (angles[column] - a[1] + 0.5) % 1 - 0.5
            if not min(0, to_b, to_c) <= across <= max(0, to_b, to_c):
                continue
            for row in range(first, len(heights)):
                up = heights[row] - a[0]
                u = (up * to_c - (c[0] - a[0]) * across) / twice_area
                v = ((b[0] - a[0]) * across - up * to_b) / twice_area
                if u >= 0 and v >= 0 and u + v <= 1:
                    radius = a[2] + u * (b[2] - a[2]) + v * (c[2] - a[2])
                    winding = a[3] + u * (b[3] - a[3]) + v * (c[3] - a[3])
                    found.append((float(row * len(angles) + column), radius, winding))
    return np.array(found)[1:]


def _join(packs: Sequence[tuple[Floats, Floats]], edges: Floats) -> Layers:
    ray, radius, winding = np.vstack([crossings for crossings, _ in packs]).T
    order, areas = np.lexsort((radius, ray)), np.sum([areas for _, areas in packs], axis=0)
    return Layers(ray[order].astype(int), radius[order], winding[order], areas, edges)


def filled_share(
    layers: Layers, targets: Cylindrical, nearest: Floats, result: xr.Dataset, pairs: Pairs
) -> float:
    """Return the mean over the rays of the layers that they meet, over those that are due.

    ``nearest`` is the radius of the fit's point beside each target. Where the fit states its
    position at them all, those tell how many layers are due. Otherwise the targets' radii do, in
    steps of the annotated pitch.
    """
    pitches, sectors = _pitch_by_sector(targets, pairs, layers.pitch()), _sectors(targets)
    # A target that is whole windings away from the fit lies on one that the fit lacks.
    away = np.nan_to_num((targets.radius - nearest) / pitches[sectors])
    windings = result["winding"].values + np.trunc(away)
    if np.isfinite(windings).all():
        inside = (layers.winding > windings.min() - 1) & (layers.winding < windings.max() + 1)
        met = np.unique(np.c_[layers.ray, _winding_numbers(layers)][inside], axis=0)[:, 0]
        due = np.ptp(windings)
    else:
        margin = np.nan_to_num(np.median(pitches), nan=np.inf)
        low, high = targets.radius.min() - margin, targets.radius.max() + margin
        inside = layers.distinct() & (layers.radius > low) & (layers.radius < high)
        met, radii = layers.ray[inside], layers.radius[inside]
        if not len(met):
            return 0.0
        widths = [np.ptp(targets.radius[sectors == s]) / pitches[s] for s in np.unique(sectors)]
        due, depth = np.median(widths), np.median(np.unique(met, return_counts=True)[1])
        if result[PIECES_AT_TARGETS] > depth + 1 or np.median(abs(away)) > 0.5:
            # Few targets in a sector understate the span, but the gaps on a ray show it.
            due = np.fmax(due, (radii - radii[np.searchsorted(met, met)]).max() / margin)
        elif result["predicted"].all():
            # A flattened or wrinkled sheet changes its radius by many pitches within a sector.
            due = np.fmin(due, depth + np.ptp(np.append(np.trunc(away), 0)))
    counts = np.bincount(met.astype(int), minlength=math.prod(RAYS))
    return float(np.minimum(counts / np.fmax(np.floor(due), 1), 1).mean())


def _winding_numbers(layers: Layers) -> Floats:
    """Count each crossing's windings from the first on its ray, so that a fold counts once."""
    stated = np.flatnonzero(np.isfinite(layers.winding))
    firsts = np.zeros(math.prod(RAYS))
    firsts[layers.ray[stated[::-1]]] = layers.winding[stated[::-1]]
    return np.rint(layers.winding - firsts[layers.ray])


def _sectors(targets: Cylindrical) -> Indices:
    return (targets.turns * _SECTORS).astype(int) % _SECTORS


def _pitch_by_sector(targets: Cylindrical, pairs: Pairs, otherwise: float) -> Floats:
    """Return the annotated radial step of a winding, which in a flattened scroll goes by angle."""
    second = np.flatnonzero(abs(pairs.reference) > 0.5)
    steps = abs(targets.radius[second] - targets.radius[pairs.first[second]])
    windings, sectors = abs(pairs.reference[second]), _sectors(targets)[second]
    overall = steps.sum() / windings.sum() if steps.any() else otherwise
    sums = (np.bincount(sectors, weights, _SECTORS) for weights in (steps, windings))
    return np.fmax(ratio(*sums), overall)


def spiral_agreement(targets: Cylindrical, pairs: Pairs, pitch: float) -> Floats:
    """Return how often a plain spiral gets each pair right, over all the ways to turn it.

    Its sheets lie at ``radius = pitch * (n + turns + phase)``. Two points that are d windings
    apart by that measure have nearest sheets n apart for the share ``1 - |d - n|`` of the phases.
    """
    turned = targets.turned_from(pairs.first)
    apart = (targets.radius - targets.radius[pairs.first]) / pitch - turned
    return np.maximum(1 - abs(apart - np.rint(pairs.reference)), 0)


def examined_cells(layers: Layers, targets: Cylindrical, pairs: Pairs) -> tuple[float, str]:
    """Return the share of the area in the cells that some pair spans, and the cells as JSON."""
    second, examined = pairs.second, np.zeros(math.prod(CELLS), bool)
    heights, turns = targets.height[pairs.first[second]], targets.turns[pairs.first[second]]
    rise, turned = targets.height[second] - heights, targets.turned_from(pairs.first)[second]
    for share in np.linspace(0, 1, 2 * max(CELLS) + 1):
        on_the_way = heights + share * rise
        within = (on_the_way >= layers.heights[0]) & (on_the_way <= layers.heights[-1])
        examined[_cells(on_the_way, (turns + share * turned) % 1, layers.heights)[within]] = True
    cells = {
        "z_edges": layers.heights.round(3).tolist(),
        "angle_edges_deg": np.linspace(0, 360, CELLS[1] + 1).tolist(),
        "area_voxels2": layers.areas.round().reshape(CELLS).tolist(),
        "examined": examined.reshape(CELLS).tolist(),
    }
    return float(ratio(layers.areas[examined].sum(), layers.areas.sum())), json.dumps(cells)
