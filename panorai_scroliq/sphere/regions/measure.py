"""From tiles of two masks to the statistics of their areas and boundaries."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.jit import kernel
from ...core.metrics import Floats, Statistic, Sums
from ..geometry.boundaries import Bits, BoundaryMatcher, boundary, count_bits, pack, unpack
from ..panoramas.measure import Measure
from ..panoramas.tiles import RowWindow, Sample, Tile
from .declaration import (
    AREAS,
    BOUNDARY_AREAS,
    BOUNDARY_METRICS,
    EVALUATOR,
    OUTLINE_AREA,
    REFERENCE_AREAS,
    RegionOptions,
)


class RegionMeasure(Measure[RegionOptions]):
    """Scores binary regions. Each tile is packed into bits, and all else works on those."""

    evaluator = EVALUATOR

    @property
    def _with_boundaries(self) -> bool:
        return any(metric in BOUNDARY_METRICS for metric in EVALUATOR.metrics(self.options))

    @property
    def _matcher(self) -> BoundaryMatcher:
        return BoundaryMatcher(self.grid, self.options.boundary_tolerance_deg)

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the options need."""
        of_boundaries = (*BOUNDARY_AREAS, OUTLINE_AREA) if self._with_boundaries else ()
        return (*AREAS, *REFERENCE_AREAS, *of_boundaries)

    def plan(self, sample: Sample) -> Any:
        """Score bands of rows, each with a halo of the tolerance and one row to find edges in."""
        halo = self._matcher.halo + 1 if self._with_boundaries else 0
        return sample.windows(_bit_planes, _join_bit_planes, [(self._sums, halo)], self.merge)

    def _sums(self, window: RowWindow) -> Sums:
        own = window.scored_rows
        support, comparable, predicted, true, valid, region = window.planes
        counts = [_area_counts(support[own], comparable[own], predicted[own], true[own])]
        counts += [_row_counts(valid[own]), _row_counts(region[own])]
        if self._with_boundaries:
            outline = partial(boundary, width=self.grid.width, wraps=self.grid.wraps)
            edges = outline(predicted, comparable), outline(true, comparable)
            counts.append(self._matcher.counts(*edges, window.top, window.rows))
            whole = edges[1] if valid is comparable else outline(region, valid)
            counts.append(_row_counts(whole[own]))
        sums = self.weighted(window.rows, self.statistics(), np.vstack(counts))
        return self.total(window.rows, sums)


def _bit_planes(tile: Tile) -> tuple[tuple[Bits, ...], int]:
    """Pack a tile, and return its planes with their width.

    They are the support; the comparable pixels, and both regions inside them; and the pixels with a
    valid reference, and its region inside them.
    """
    height, width = tile.reference.shape
    if tile.support is None:
        support = np.repeat(pack(np.ones((1, width), bool)), height, axis=0)
    else:
        support = pack(tile.support)
    valid = support if tile.reference_valid is None else support & pack(tile.reference_valid)
    comparable = valid if tile.prediction_valid is None else valid & pack(tile.prediction_valid)
    predicted, region = pack(tile.prediction) & comparable, pack(tile.reference) & valid
    true = region if comparable is valid else region & comparable
    return (support, comparable, predicted, true, valid, region), width


@kernel
def _row_counts(plane: Bits) -> Floats:
    counts = np.zeros(len(plane))
    for row in range(len(plane)):
        count = 0
        for word in range(plane.shape[1]):
            count += count_bits(plane[row, word])
        counts[row] = count
    return counts


def _join_bit_planes(tiles: list[tuple[tuple[Bits, ...], int]]) -> tuple[Bits, ...]:
    """Join tiles from west to east. They are repacked, since a tile may end inside a word."""
    if len(tiles) == 1:
        return tiles[0][0]
    return tuple(
        pack(np.hstack([unpack(planes[plane], width) for planes, width in tiles]))
        for plane in range(len(tiles[0][0]))
    )


@kernel
def _area_counts(support: Bits, comparable: Bits, prediction: Bits, reference: Bits) -> Floats:
    """Count the pixels of each statistic in ``AREAS``, by row."""
    counts = np.zeros((6, len(support)))
    for row in range(len(support)):
        supported = compared = predicted = true = shared = 0
        for word in range(support.shape[1]):
            supported += count_bits(support[row, word])
            compared += count_bits(comparable[row, word])
            predicted += count_bits(prediction[row, word])
            true += count_bits(reference[row, word])
            shared += count_bits(prediction[row, word] & reference[row, word])
        counts[0, row], counts[1, row], counts[2, row] = supported, compared, predicted
        counts[3, row], counts[4, row], counts[5, row] = true, shared, predicted + true - shared
    return counts
