"""From the tiles of two images to their statistics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.metrics import Statistic, Sums
from ..panoramas.measure import Measure
from ..panoramas.tiles import (
    RowWindow,
    Sample,
    StepResult,
    Tile,
    as_floats,
    intersect,
    read_only,
    side_by_side,
)
from .declaration import (
    ERROR_STATISTICS,
    EVALUATOR,
    PLAIN_STATISTICS,
    SSIM_STATISTICS,
    ImageOptions,
)
from .kernels import RADIUS, error_sums, luma, plain_ssim_sums, ssim_constants, ssim_sums


class ImageMeasure(Measure[ImageOptions]):
    """Image quality."""

    evaluator = EVALUATOR

    @property
    def _with_ws_ssim(self) -> bool:
        return "ws_ssim" in (self.options.metrics or ["ws_ssim"])

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the options need."""
        return (*self._weighted_statistics, *(PLAIN_STATISTICS if self._with_plain_ssim else ()))

    @property
    def _with_plain_ssim(self) -> bool:
        return "ssim" in (self.options.metrics or ())

    @property
    def _weighted_statistics(self) -> Sequence[Statistic]:
        return (*ERROR_STATISTICS, *(SSIM_STATISTICS if self._with_ws_ssim else ()))

    def plan(self, sample: Sample) -> Any:
        """Score bands of rows, each with a halo of half a window."""
        halo = RADIUS if self._with_ws_ssim or self._with_plain_ssim else 0
        return sample.windows(self.planes, side_by_side, [(self._sums, halo)], self.merge)

    def as_scored(self, tile: Tile, fit: Any = None) -> Tile:
        """Reduce both sides to their luma, if that is compared."""
        if self.options.luma:
            sides = map(as_floats, (tile.prediction, tile.reference))
            predicted, true = (luma(side, self.options.data_range) for side in sides)
            tile = replace(tile, prediction=predicted, reference=true)
        return super().as_scored(self.cropped(tile))

    def cropped(self, tile: Tile) -> Tile:
        """Take ``crop_border`` out of a tile's support."""
        if not (border := self.options.crop_border):
            return tile
        sizes = zip((tile.top, tile.left), tile.reference.shape[-2:], self.grid.shape, strict=True)
        rows, columns = (
            abs(np.arange(a, a + n) + 0.5 - end / 2) < end / 2 - border for a, n, end in sizes
        )
        return replace(tile, support=intersect(tile.support, np.outer(rows, columns)))

    def planes(self, tile: Tile) -> StepResult:
        """Return both images and the two masks, with the fault of a value that is not finite."""
        tile = self.cropped(tile)
        return StepResult((tile.prediction, tile.reference, *tile.masks()), tile.require_finite())

    def _sums(self, window: RowWindow) -> Sums:
        span, given = self.options.data_range, tuple(map(as_floats, window.planes[:2]))
        predicted, true = (luma(side, span) if self.options.luma else side for side in given)
        supported, comparable = map(read_only, window.planes[2:])
        sums = error_sums(predicted, true, supported, comparable)
        if self._with_ws_ssim:
            similarity = ssim_sums(
                predicted, true, comparable, self.grid.wraps, ssim_constants(span)
            )
            sums = np.vstack([sums, similarity])
        own = window.scored_rows
        per_row = self.weighted(window.rows, self._weighted_statistics, sums[:, own])
        if self._with_plain_ssim:
            lines = plain_ssim_sums(predicted, true, comparable, span)[:, own]
            per_row |= {s.name: line for s, line in zip(PLAIN_STATISTICS, lines, strict=True)}
        return self.total(window.rows, per_row)
