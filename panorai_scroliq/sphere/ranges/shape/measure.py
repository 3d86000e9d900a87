"""The plan that turns prepared ranges into the statistics of their shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from ....core.errors import InputError
from ....core.metrics import Floats, Statistic, Sums
from ....mesh.boxes import build_tree
from ...geometry.boundaries import BoundaryMatcher, pack
from ...geometry.normals import angles_between, normals_of_rows, sin_cos
from ...panoramas.measure import Measure
from ...panoramas.tiles import (
    STRIP_PIXELS,
    RowWindow,
    Sample,
    Tile,
    as_floats,
    read_only,
    side_by_side,
)
from ..declaration import EVALUATOR, RangeOptions
from . import declaration as declared
from . import kernels as kernels


@dataclass(frozen=True)
class ShapeMeasure(Measure[RangeOptions]):
    """Edges, the seam, normals and points, of a sample that is capped, aligned and clipped."""

    evaluator = EVALUATOR

    def __post_init__(self) -> None:
        pixels = self.grid.height * self.grid.width
        if self._wants(declared.CLOUD_STATISTICS) and pixels > declared.MAX_CLOUD_PIXELS:
            raise InputError(
                f"Point clouds are held whole, up to {declared.MAX_CLOUD_PIXELS:,} pixels, and "
                f"this is {self.grid}. Leave those metrics out, or give resize_reference."
            )

    @cached_property
    def _statistics(self) -> list[Statistic]:
        return self.options.shape_statistics

    def _wants(self, statistics: Sequence[Statistic]) -> bool:
        return statistics[0] in self._statistics

    @property
    def _matcher(self) -> BoundaryMatcher:
        return BoundaryMatcher(self.grid, self.options.edge_tolerance_deg)

    def plan(self, sample: Sample) -> Any:
        """Score bands of rows with their halo, or the whole for point clouds."""
        if self._wants(declared.CLOUD_STATISTICS):
            return sample.gather(_planes_with_top, self._score_whole)
        halo = self._matcher.halo if self._wants(declared.EDGE_STATISTICS) else 0
        stages = (self._reduce_rows, 1), (self._sums, halo)
        return sample.windows(_planes, side_by_side, stages, self.merge)

    def _score_whole(self, tiles: list[Any]) -> Sums:
        """Join all tiles, since the nearest point may lie anywhere, and score the whole."""
        bands = groupby(tiles, key=lambda tile: tile[0])
        joined = (side_by_side([planes for _, planes in band]) for _, band in bands)
        planes = tuple(np.concatenate(pieces) for pieces in zip(*joined, strict=True))
        window = RowWindow(planes, 0, slice(0, self.grid.height))
        return self._sums(
            replace(window, planes=self._reduce_rows(window)), self._cloud_sums(window)
        )

    def _reduce_rows(self, window: RowWindow) -> tuple[Any, ...]:
        """Reduce ranges to each side's edges as bits, and the row sums of seam and normals."""
        height = window.rows.stop - window.rows.start
        edges = seam = normals = np.empty((2, height, 0))
        if self._wants(declared.EDGE_STATISTICS):
            ratio, wraps = self.options.edge_ratio, self.grid.wraps
            found = (kernels.edges(*side, ratio, wraps) for side in _sides(window))
            edges = np.stack([pack(side[window.scored_rows]) for side in found])
        if self._wants(declared.SEAM_STATISTICS):
            seam = self._seam_sums(window)[..., None]
        if self._wants(declared.NORMAL_STATISTICS):
            normals = self._normal_sums(window)[..., None]
        return edges, seam, normals

    def _sums(self, window: RowWindow, clouds: Any = ()) -> Sums:
        """Match the edges, and weigh and add up all the sums by row."""
        edges, seam, normals = window.planes
        found = [*zip(declared.CLOUD_STATISTICS, clouds, strict=False)]
        if edges.size:
            counts = self._matcher.counts(edges[0], edges[1], window.top, window.rows)
            found += zip(declared.EDGE_STATISTICS, counts, strict=True)
        for statistics, sums in (
            (declared.SEAM_STATISTICS, seam),
            (declared.NORMAL_STATISTICS, normals),
        ):
            if sums.size:
                found += zip(statistics, sums[:, window.scored_rows, 0], strict=True)
        weights = self.weights(window.rows)
        return self.total(window.rows, {own.name: (line.T * weights).T for own, line in found})

    def _seam_sums(self, window: RowWindow) -> Floats:
        predicted, true = (
            ends[:, 0] - ends[:, 1] for ends in _ranges(window, window.scored_rows, [0, -1])
        )
        known = ~np.isnan(predicted - true) & self.grid.wraps
        return np.stack([known, np.where(known, abs(predicted - true), 0)])

    def _normal_sums(self, window: RowWindow) -> Floats:
        rows, step, lat = window.rows, max(STRIP_PIXELS // self.grid.width, 4), self.grid.lat()
        sums, last = np.zeros((2, rows.stop - rows.start)), min(rows.stop, self.grid.height - 1)
        for start in range(max(rows.start, 1), last, step):
            stop = min(start + step, last)
            near = _ranges(window, slice(start - window.top - 1, stop - window.top + 1))
            found = (
                normals_of_rows(self.grid, r[:-2], r[1:-1], r[2:], lat[start:stop]) for r in near
            )
            predicted, true = map(read_only, found)
            angles = angles_between(predicted, true)
            # Ranges of 0 are valid and have no normal. That must not take them out of the mean.
            angles[~predicted.any(axis=0) & (abs(true).max(axis=0) > 0)] = 90
            known = ~np.isnan(angles)
            own = slice(start - rows.start, stop - rows.start)
            sums[:, own] = known.sum(axis=1), angles.sum(axis=1, where=known)
        return sums

    def _cloud_sums(self, window: RowWindow) -> Any:
        """Return the sums by row of ``CLOUD_STATISTICS``, from a search in each direction."""
        angles, sums, within = (sin_cos(self.grid.lat()), sin_cos(self.grid.lon())), [], []
        limits = np.array(self.options.fscore_thresholds) * (1 + 1e-12)
        ranges = _ranges(window)
        for own, other in (ranges, ranges[::-1]):
            points, boxes = kernels.blocks_of_points(other, *angles)
            distances = np.full(own.shape, np.nan)
            if len(points):
                distances = kernels.nearest_distances(own, *angles, points, *build_tree(boxes))
            sums.append(np.nansum(distances, axis=1))
            within.append(np.stack([(distances <= limit).sum(axis=1) for limit in limits], axis=1))
        return sums[0], (~np.isnan(distances)).sum(axis=1), sums[1], *within


def _planes(tile: Tile) -> tuple[Any, ...]:
    """Return the prediction with where it counts, and the reference with where it does."""
    supported, comparable = tile.masks()
    return as_floats(tile.prediction), comparable, as_floats(tile.reference), supported


def _sides(window: RowWindow) -> list[tuple[Any, Any]]:
    return [(read_only(window.planes[at]), read_only(window.planes[at + 1])) for at in (0, 2)]


def _ranges(window: RowWindow, *part: Any) -> list[Floats]:
    """Return a part of both sides in float64, with NaN where they do not count."""
    sides = window.planes[:2], window.planes[2:]
    return [np.where(counts[part], values[part], np.float64("nan")) for values, counts in sides]


def _planes_with_top(tile: Tile) -> tuple[int, tuple[Any, ...]]:
    return tile.top, _planes(tile)
