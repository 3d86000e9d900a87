"""From prepared ranges to the statistics of their shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.metrics import Floats, Sums
from ...mesh.boxes import build_tree
from ..geometry.grid import Grid
from ..panoramas.measure import Measure
from ..panoramas.tiles import STRIP_PIXELS, RowWindow, Sample, Tile, side_by_side
from ..regions.kernels import pack
from ..regions.matching import Matching
from . import shape_kernels as kernels
from . import shape_metrics as declared
from .declaration import EVALUATOR, RangeOptions


def sines(degrees: Floats) -> Floats:
    """Return a line of sines and a line of cosines."""
    return np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])


def normals_of(grid: Grid, above: Floats, here: Floats, below: Floats, lat: Floats) -> Floats:
    """Return the normals of rows of range at some latitudes, given the rows beside them."""
    step = np.radians(grid.lat_step)
    return kernels.normals(above, here, below, np.radians(lat), step, sines(grid.lon()), grid.wraps)


@dataclass(frozen=True)
class ShapeMeasure(Measure[RangeOptions]):
    """Edges, the seam, normals and points, of a sample that is capped, aligned and clipped."""

    evaluator = EVALUATOR

    def __post_init__(self) -> None:
        if (
            self._wants(declared.CLOUD_STATISTICS)
            and np.prod(self.grid.shape) > declared.MAX_CLOUD_PIXELS
        ):
            raise InputError(
                f"Point clouds are held whole, up to {declared.MAX_CLOUD_PIXELS:,} pixels, and "
                f"this is {self.grid}. Leave those metrics out, or give resize_reference."
            )

    @cached_property
    def _statistics(self) -> list[Any]:
        return self.options.shape_statistics

    def _wants(self, statistics: Any) -> bool:
        return statistics[0] in self._statistics

    @property
    def _matching(self) -> Matching:
        return Matching(self.grid, self.options.edge_tolerance_deg)

    def plan(self, sample: Sample) -> Any:
        """Score bands of rows with their halo, or the whole for point clouds."""
        if self._wants(declared.CLOUD_STATISTICS):
            return sample.gather(_placed, self._of_whole)
        halo = 1 + (self._matching.halo if self._wants(declared.EDGE_STATISTICS) else 0)
        return sample.windows(_planes, side_by_side, self._sums, self.merge, halo)

    def _of_whole(self, tiles: list[Any]) -> Sums:
        whole = np.empty((2, *self.grid.shape))
        for top, left, (predicted, true) in tiles:
            whole[:, top : top + len(true), left : left + true.shape[1]] = predicted, true
        return self._sums(RowWindow(tuple(whole), 0, slice(0, self.grid.height)))

    def _sums(self, window: RowWindow) -> Sums:
        lines: dict[str, Any] = {}
        for statistics, measure in (
            (declared.EDGE_STATISTICS, self._edges),
            (declared.SEAM_STATISTICS, self._seam),
            (declared.NORMAL_STATISTICS, self._normals),
            (declared.CLOUD_STATISTICS, self._clouds),
        ):
            if self._wants(statistics):
                for statistic, line in zip(statistics, measure(window), strict=True):
                    lines[statistic.name] = (line.T * self.weights(window.rows)).T
        return self.total(window.rows, lines)

    def _edges(self, window: RowWindow) -> Any:
        ratio, wraps = self.options.edge_ratio, self.grid.wraps
        return self._matching.counts(
            window, *(pack(kernels.edges(p, ratio, wraps)) for p in window.planes)
        )

    def _seam(self, window: RowWindow) -> Any:
        own = window.own
        predicted, true = (plane[own, 0] - plane[own, -1] for plane in window.planes)
        known = ~np.isnan(predicted - true) & self.grid.wraps
        return known * 1.0, np.where(known, abs(predicted - true), 0)

    def _normals(self, window: RowWindow) -> Any:
        rows, step = window.rows, max(STRIP_PIXELS // self.grid.width, 1)
        sums, last = np.zeros((2, rows.stop - rows.start)), min(rows.stop, self.grid.height - 1)
        for start in range(max(rows.start, 1), last, step):
            stop, lat = min(start + step, last), self.grid.lat()
            near = [
                slice(start - window.top + shift, stop - window.top + shift) for shift in (-1, 0, 1)
            ]
            found = [
                normals_of(self.grid, p[near[0]], p[near[1]], p[near[2]], lat[start:stop])
                for p in window.planes
            ]
            sums[:, start - rows.start : stop - rows.start] = kernels.angle_sums(*found)
        return sums

    def _clouds(self, window: RowWindow) -> Any:
        angles, sums, within = (sines(self.grid.lat()), sines(self.grid.lon())), [], []
        limits = np.array(self.options.fscore_thresholds) * (1 + 1e-12)
        for own, other in (window.planes, window.planes[::-1]):
            points, boxes = kernels.blocks_of_points(other, *angles)
            distances = np.full(own.shape, np.nan)
            if len(points):
                distances = kernels.nearest_distances(own, *angles, points, *build_tree(boxes))
            sums.append(np.nansum(distances, axis=1))
            within.append(np.stack([(distances <= limit).sum(axis=1) for limit in limits], axis=1))
        return sums[0], (~np.isnan(distances)).sum(axis=1), sums[1], *within


def _planes(tile: Tile) -> tuple[Floats, ...]:
    """Return both ranges, with NaN where they do not count."""
    sides = (tile.prediction, tile.comparable()), (tile.reference, tile.supported())
    return tuple(
        np.ascontiguousarray(v if m is None else np.where(m, v, np.nan), float) for v, m in sides
    )


def _placed(tile: Tile) -> tuple[int, int, tuple[Floats, ...]]:
    return tile.top, tile.left, _planes(tile)
