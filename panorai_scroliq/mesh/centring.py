"""Estimating the scroll's axis from a coarse sketch of each mesh of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..core.metrics import Floats, Indices
from .axis import ScrollAxis, frame_about
from .surface import GridMesh, Mesh
from .triangles import row_dots

SKETCH_CELLS = 120_000
"""About how many cells the sketches of a whole fit have, and at most a tenth for one mesh."""
MAX_BANDS = 24
"""At how many heights the centre line is placed."""


@dataclass(frozen=True)
class Sketch:
    """A few cells that stand for a mesh: the quads of a thinned grid, or a sample of faces."""

    centres: Floats
    normals: Floats
    """As long as the area that the cell stands for."""
    steps: Floats
    """From one column of a grid to the next. They are 0 for faces."""
    edges: Floats
    """The mean of ``outer(edge, edge)``, which tells how far a cell reaches in any direction."""

    @classmethod
    def of(cls, mesh: Mesh, cells: int = SKETCH_CELLS) -> Self:
        """Sketch a mesh that has a triangle, in about so many cells."""
        cells = min(max(cells, 64), SKETCH_CELLS // 10)
        if isinstance(mesh, GridMesh):
            valid = ~np.isnan(mesh.xyz[..., 0])
            rows, columns = (np.flatnonzero(valid.any(axis=side)) for side in (1, 0))
            share = np.sqrt(cells / np.count_nonzero(valid))
            rows = _spaced(rows, max(share * len(rows), 9))
            grid = mesh.xyz[np.ix_(rows, _spaced(columns, max(share * len(columns), 17)))]
            a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
            whole = ~np.isnan((a + b + c + d)[..., 0])
            if whole.any():
                a, b, c, d = a[whole], b[whole], c[whole], d[whole]
                across, down = (b - a + d - c) / 2, (c - a + d - b) / 2
                edges = (across.T @ across + down.T @ down) / len(a)
                return cls((a + b + c + d) / 4, np.cross(across, down), across, edges)
            faces: Indices = mesh.cut()[0].reshape(-1, 3).astype(int)  # too many holes to thin it
            faces = faces[faces[:, 0] >= 0]
        else:
            faces = mesh.faces
        # Steps of the golden ratio fall in with no pattern in the order of the faces.
        chosen = (np.arange(cells) * 0.6180339887498949 % 1 * len(faces)).astype(int)
        a, b, c = mesh.vertices[(faces[chosen] if cells < len(faces) else faces).T]
        normals = np.cross(b - a, c - a) * len(faces) / (2 * len(a))
        edges = ((b - a).T @ (b - a) + (c - a).T @ (c - a)) / len(a)
        return cls((a + b + c) / 3, normals, np.zeros_like(a), edges)

    @cached_property
    def areas(self) -> Floats:
        """The area of each cell, and never 0."""
        return np.sqrt(row_dots(self.normals, self.normals)) + 1e-30

    @cached_property
    def enclosure(self) -> Floats | None:
        """The sum of ``outer(place, outward normal)``, if the mesh goes round an axis.

        By the divergence theorem, for a tube that is its volume across the axis and 0 along it,
        however the tube is flattened or wrinkled.
        """
        if np.linalg.norm(self.normals.sum(axis=0)) > 0.7 * self.areas.sum():  # a patch or a bowl
            return None
        places = self.centres - self.areas @ self.centres / self.areas.sum()
        moment = places.T @ self.normals
        plane = np.linalg.svd(moment)[0][:, :2]
        across, block = self.normals @ plane, plane.T @ moment @ plane
        areas, volume = np.hypot(*across.T), block.trace() / 2
        is_tube = (
            np.hypot(*across.sum(axis=0)) < 0.3 * areas.sum()  # three quarters of a turn
            and abs(volume) > 0.02 * areas @ np.sqrt(row_dots(places, places))
            and np.linalg.norm(block - volume * np.eye(2)) < 0.7 * abs(volume)
        )
        return moment * np.sign(volume) if is_tube else None


def _spaced(used: Indices, count: float) -> Indices:
    """Return numbers from the first that is used to the last, in up to ``count`` even steps."""
    span = int(used[-1] - used[0])
    steps = min(int(count), span)
    return used[0] + np.arange(steps + 1) * span // steps


def estimate_axis(sketches: Sequence[Sketch], direction: Floats | None = None) -> ScrollAxis:
    """Find the direction, unless it is given, and the centre line. The sense is left open."""
    centres = np.concatenate([sketch.centres for sketch in sketches])
    normals = np.concatenate([sketch.normals for sketch in sketches])
    tubes = _tubes(sketches)
    direction = find_direction(sketches) if direction is None else direction
    frame = frame_about(direction)
    centres, normals = centres @ frame.T, (normals @ frame.T)[:, :2]
    low, high = centres[:, 2].min(), centres[:, 2].max()
    cell_height = np.sqrt(np.median([direction @ one.edges @ direction for one in sketches]))
    bands = min((high - low) / (2 * cell_height + 1e-9), len(centres) / 200, MAX_BANDS)
    heights = np.linspace(low, high + 1e-6, max(int(bands), 2))
    line = _innermost_rings(tubes, frame, heights)
    if len(line) < len(heights) / 2:
        line = _meeting_of_normals(centres, normals, heights, bool(tubes))
    if not len(line):
        return _axis_beside(centres, normals, frame)
    return ScrollAxis(frame, extend_line(line, low - cell_height, high + cell_height), 0, True)


def extend_line(line: Floats, low: float, high: float) -> Floats:
    """Continue the first and the last stretch of a line to two heights beyond its ends."""
    if len(line) < 2:
        return line
    first, last = (step / step[2] for step in (line[1] - line[0], line[-1] - line[-2]))
    below, above = line[0] + first * (low - line[0, 2]), line[-1] + last * (high - line[-1, 2])
    return np.vstack([below, line, above])


def _tubes(sketches: Sequence[Sketch]) -> list[Sketch]:
    """Return the meshes that go round an axis, unless they are only a small part of the fit."""
    tubes = [sketch for sketch in sketches if sketch.enclosure is not None]
    areas = [sum(sketch.areas.sum() for sketch in some) for some in (tubes, sketches)]
    return tubes if areas[0] > areas[1] / 4 else []


def find_direction(sketches: Sequence[Sketch]) -> Floats:
    """Return the direction in which the tubes are open, or else the one that the normals avoid."""
    if tubes := _tubes(sketches):
        direction = np.linalg.svd(sum(np.asarray(tube.enclosure) for tube in tubes))[0][:, 2]
    else:
        spread = np.sum([one.normals.T @ (one.normals / one.areas[:, None]) for one in sketches], 0)
        sizes, directions = np.linalg.eigh(spread)
        # Scrolls are scanned upright, so it takes clear evidence to leave z.
        is_clear = sizes[1] > 10 * sizes[0] + 0.1 * sizes[2]
        if not is_clear and spread[2, 2] <= spread.trace() / 4:
            return np.eye(3)[2]
        if sizes[1] < 0.001 * sizes[2]:  # any direction within a flat patch will do
            return frame_about(directions[:, 2])[0]
        direction = directions[:, 0]
    centres = np.concatenate([sketch.centres for sketch in sketches])
    nearest = np.abs(direction).argmax()
    # Fits are cut along the scan's own axes, and then are no taller along that axis.
    no_taller = np.ptp(centres[:, nearest]) <= 1.05 * np.ptp(centres @ direction)
    if abs(direction[nearest]) > np.cos(np.radians(10)) and no_taller:
        return np.eye(3)[nearest]
    return direction * np.sign(direction[nearest])


def _band_weights(height: Floats, heights: Floats) -> Floats:
    """Share each cell between the two nearest of evenly spaced heights, over (band, cell)."""
    return np.maximum(1 - abs(height - heights[:, None]) / (heights[1] - heights[0]), 0)


def _innermost_rings(tubes: Sequence[Sketch], frame: Floats, heights: Floats) -> Floats:
    """Return the centroid of the smallest single winding that is whole, at each height with one."""
    line, least = np.zeros((len(heights), 3)), np.full(len(heights), np.inf)
    for tube in tubes:
        centres, normals = tube.centres @ frame.T, tube.normals @ frame[:2].T
        bands, areas = _band_weights(centres[:, 2], heights), np.hypot(*normals.T)
        area = bands @ areas + 1e-30
        centroids = bands @ (centres * areas[:, None]) / area[:, None]
        east, north = (centres[:, i] - centroids[:, i, None] for i in (0, 1))
        squared = east * east + north * north + 1e-30
        swept = (bands * (east * normals[:, 0] + north * normals[:, 1]) / squared).sum(axis=1)
        turns = abs(swept) / (2 * np.pi * (heights[1] - heights[0]))
        turns[[0, -1]] *= 2  # the outer bands are half as tall
        size = (bands * squared) @ areas / area
        lopsided = bands @ normals * (np.sign(swept) / area)[:, None]
        centroids[:, :2] -= lopsided * np.sqrt(size)[:, None]  # as a circle with a gap needs
        whole = (np.hypot(*lopsided.T) < 0.1) & (turns > 0.6) & (turns < 1.7)
        better = whole & (size < least)
        line[better], least[better] = centroids[better], size[better]
    line = line[least < np.inf]
    return line[np.unique(line[:, 2], return_index=True)[1]]


def _meeting_of_normals(
    centres: Floats, normals: Floats, heights: Floats, is_wound: bool
) -> Floats:
    """Return the point to which the normals lead, at each height where there is one."""
    line = []
    for band in _band_weights(centres[:, 2], heights):
        own = np.flatnonzero((band > 0) & normals.any(axis=1))
        own = own[:: len(own) // 4000 + 1 | 1]
        weighted, areas = normals[own] * band[own, None], np.hypot(*normals[own].T) * band[own]
        sizes, directions = np.linalg.eigh(weighted.T @ (weighted / areas[:, None]))
        if sizes[0] <= 0.01 * sizes[1]:
            continue
        # The second try first stretches a flattened cross-section until it is round.
        stretches = np.eye(2), directions * (sizes / sizes[1]) ** 0.35
        tries = [_meet(centres[own, :2], weighted, stretch) for stretch in stretches]
        agreement, centre = max(tries, key=lambda found: found[0])
        if is_wound or agreement > 0.8:
            line.append([*centre, areas @ centres[own, 2] / areas.sum()])
    found = np.reshape(line if len(line) >= len(heights) / 2 else [], (-1, 3))
    return found[np.unique(found[:, 2], return_index=True)[1]]


def _meet(places: Floats, normals: Floats, stretch: Floats) -> tuple[float, Floats]:
    """Return the mean cos² between normals and radii, and the centre that about maximises it."""
    back = np.linalg.inv(stretch)
    places, normals = places @ stretch, normals @ back.T
    weights = areas = np.hypot(*normals.T)
    tangents = normals[:, ::-1] * [1, -1] / areas[:, None]
    for _ in range(6):  # the inner windings come to weigh most, since the core may lie off centre
        weighted = tangents.T * weights
        centre = np.linalg.lstsq(weighted @ tangents, weighted @ row_dots(tangents, places))[0]
        radii = places - centre
        squared = row_dots(radii, radii) + 1e-30
        weights = areas / (squared + np.quantile(squared, 0.05)) ** 1.5
    return 1 - areas @ (row_dots(tangents, radii) ** 2 / squared) / areas.sum(), centre @ back


def _axis_beside(centres: Floats, normals: Floats, frame: Floats) -> ScrollAxis:
    """Put a line well behind a surface, with the surface at half a turn, far from 0 and 1."""
    east = np.linalg.eigh(normals.T @ normals)[1][:, 1]
    turn = np.array([[*east, 0], [-east[1], east[0], 0], [0, 0, 1]])
    centres = centres @ turn.T
    behind = centres[:, 0].max() + 4 * np.ptp(centres, axis=0).max() + 1
    return ScrollAxis(turn @ frame, np.array([[behind, centres[:, 1].mean(), 0]]))


def column_sense(axis: ScrollAxis, sketch: Sketch) -> int:
    """Return 1 or -1 as the axis's turns grow or fall along a grid's columns."""
    ahead, behind = (axis.cylindrical(sketch.centres + sketch.steps / n)[1] for n in (2, -2))
    return int(np.sign((ahead - behind - np.rint(ahead - behind)).sum()))
