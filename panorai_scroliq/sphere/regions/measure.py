"""From tiles of two masks to the statistics of their areas and boundaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...core.metrics import Statistic, Sums
from ..geometry.grid import TIE_DEG
from ..panoramas.measure import Measure
from ..panoramas.tiles import RowWindow, Sample, Tile
from .declaration import AREAS, BOUNDARY_AREAS, BOUNDARY_METRICS, EVALUATOR, RegionOptions
from .kernels import Bits, area_counts, boundary, matched_counts, pack, unpack


class RegionMeasure(Measure[RegionOptions]):
    """Binary regions. A tile shrinks to bit planes at once, and the rest works on those."""

    evaluator = EVALUATOR

    @property
    def _with_boundaries(self) -> bool:
        return any(metric in BOUNDARY_METRICS for metric in EVALUATOR.metrics(self.options))

    @property
    def _rows_in_reach(self) -> int:
        reach = (self.options.boundary_tolerance_deg + TIE_DEG) / self.grid.lat_step
        return min(int(reach), self.grid.height - 1)

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the options need."""
        return (*AREAS, *BOUNDARY_AREAS) if self._with_boundaries else AREAS

    def plan(self, sample: Sample) -> Any:
        """Score bands of rows, each with a halo of the tolerance and one row to find edges in."""
        halo = self._rows_in_reach + 1 if self._with_boundaries else 0
        return sample.windows(_bit_planes, _side_by_side, self._sums, self.merge, halo)

    def _sums(self, window: RowWindow) -> Sums:
        own = slice(window.rows.start - window.top, window.rows.stop - window.top)
        counts = area_counts(*(plane[own] for plane in window.planes))
        if self._with_boundaries:
            _, comparable, *regions = window.planes
            of_prediction, of_reference = (
                boundary(region, comparable, self.grid.width, self.grid.wraps) for region in regions
            )
            period = float(self.grid.width if self.grid.wraps else 360 / self.grid.lon_step)
            geometry = own.start, period * self._reaches(window.rows), period
            predicted = matched_counts(of_prediction, of_reference, *geometry)
            true = matched_counts(of_reference, of_prediction, *geometry)
            counts = np.vstack([counts, predicted[0], true[0], predicted[1], true[1]])
        return self.total(window.rows, self.weighted(window.rows, self.statistics(), counts))

    def _reaches(self, rows: slice) -> Any:
        """Return, as a share of 360°, the Δλ that each row reaches in each of the rows around it.

        At a distance t, for latitudes with the difference d and the sum s, ``tan²(Δλ/2)`` is
        ``sin((t+d)/2) sin((t-d)/2)`` over ``cos((s+t)/2) cos((s-t)/2)``. Where the latter is not
        positive, the reach passes over a pole and takes in the whole row. This is the haversine
        formula, in a form that is accurate at every angle.
        """
        grid, halo = self.grid, self._rows_in_reach
        t = np.radians(min(self.options.boundary_tolerance_deg + TIE_DEG, 180))
        d = np.radians(np.arange(-halo, halo + 1) * grid.lat_step)
        row_sums = np.arange(2 * rows.start - halo, 2 * rows.stop + halo - 1)
        s = np.radians(2 * grid.north - (row_sums + 1) * grid.lat_step)
        apart = np.sqrt(np.maximum(np.sin((t + d) / 2) * np.sin((t - d) / 2), 0))
        over_pole = np.abs(s) + t >= np.pi
        opposite = np.sqrt(np.where(over_pole, 0, np.cos((s + t) / 2) * np.cos((s - t) / 2)))
        return np.arctan2(apart, sliding_window_view(opposite, len(d))[::2]) / np.pi


def _bit_planes(tile: Tile) -> tuple[tuple[Bits, ...], int]:
    """Return the support, the comparable pixels and both regions inside them, with their width."""
    height, width = tile.reference.shape
    if tile.support is None:
        support = np.repeat(pack(np.ones((1, width), bool)), height, axis=0)
    else:
        support = pack(tile.support)
    comparable = support
    for valid in (tile.prediction_valid, tile.reference_valid):
        comparable = comparable if valid is None else comparable & pack(valid)
    regions = pack(tile.prediction), pack(tile.reference)
    for region in regions:
        region &= comparable
    return (support, comparable, *regions), width


def _side_by_side(tiles: list[tuple[tuple[Bits, ...], int]]) -> tuple[Bits, ...]:
    if len(tiles) == 1:
        return tiles[0][0]
    return tuple(
        pack(np.hstack([unpack(planes[plane], width) for planes, width in tiles]))
        for plane in range(len(tiles[0][0]))
    )
