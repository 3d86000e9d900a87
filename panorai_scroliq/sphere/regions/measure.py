"""From tiles of two masks to the statistics of their areas and boundaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.metrics import Statistic, Sums
from ..panoramas.measure import Measure
from ..panoramas.tiles import RowWindow, Sample, Tile
from .declaration import AREAS, BOUNDARY_AREAS, BOUNDARY_METRICS, EVALUATOR, RegionOptions
from .kernels import Bits, area_counts, boundary, pack, unpack
from .matching import Matching


class RegionMeasure(Measure[RegionOptions]):
    """Binary regions. A tile shrinks to bit planes at once, and the rest works on those."""

    evaluator = EVALUATOR

    @property
    def _with_boundaries(self) -> bool:
        return any(metric in BOUNDARY_METRICS for metric in EVALUATOR.metrics(self.options))

    @property
    def _matching(self) -> Matching:
        return Matching(self.grid, self.options.boundary_tolerance_deg)

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the options need."""
        return (*AREAS, *BOUNDARY_AREAS) if self._with_boundaries else AREAS

    def plan(self, sample: Sample) -> Any:
        """Score bands of rows, each with a halo of the tolerance and one row to find edges in."""
        halo = self._matching.halo + 1 if self._with_boundaries else 0
        return sample.windows(_bit_planes, _side_by_side, [(self._sums, halo)], self.merge)

    def _sums(self, window: RowWindow) -> Sums:
        own = window.own
        counts = area_counts(*(plane[own] for plane in window.planes))
        if self._with_boundaries:
            _, comparable, *regions = window.planes
            of_prediction, of_reference = (
                boundary(region, comparable, self.grid.width, self.grid.wraps) for region in regions
            )
            counts = np.vstack([counts, self._matching.counts(window, of_prediction, of_reference)])
        return self.total(window.rows, self.weighted(window.rows, self.statistics(), counts))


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
