"""From tiles of two images to the statistics of their error and similarity."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.metrics import Statistic, Sums
from ..tiles import Measure, Part, Sample, Tile, Window, as_floats, frozen
from .declaration import ERROR_STATISTICS, EVALUATOR, SSIM_STATISTICS, ImageOptions
from .kernels import RADIUS, error_sums, ssim_sums


class ImageMeasure(Measure[ImageOptions]):
    """Image quality."""

    evaluator = EVALUATOR
    own_dims = ("channel",)

    @property
    def _with_ssim(self) -> bool:
        return "ws_ssim" in (self.options.metrics or ["ws_ssim"])

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the options need."""
        return (*ERROR_STATISTICS, *SSIM_STATISTICS) if self._with_ssim else ERROR_STATISTICS

    def plan(self, sample: Sample) -> Any:
        """Score bands of rows, each with a halo of half a window."""
        halo = RADIUS if self._with_ssim else 0
        return sample.windows(_checked_planes, _side_by_side, self._sums, self.merge, halo)

    def _sums(self, window: Window) -> Sums:
        values = as_floats(window.planes[0]), as_floats(window.planes[1])
        supported, comparable = map(frozen, window.planes[2:])
        sums = error_sums(*values, supported, comparable)
        if self._with_ssim:
            similarity = ssim_sums(*values, comparable, self.grid.wraps, self.options.data_range)
            sums = np.vstack([sums, similarity])
        own = sums[:, window.rows.start - window.top : window.rows.stop - window.top]
        return self.total(window.rows, self.weighted(window.rows, self.statistics(), own))


def _checked_planes(tile: Tile) -> Part:
    """Give both images, and the supported and the comparable pixels."""
    supported, comparable = tile.supported(), tile.comparable()
    if complaint := tile.complaint("reference", ~np.isfinite(tile.reference), supported):
        tile.refuse(complaint)
    fault = tile.complaint("prediction", ~np.isfinite(tile.prediction), comparable)
    shape = tile.reference.shape[-2:]
    masks = (np.broadcast_to(True, shape) if m is None else m for m in (supported, comparable))
    return Part((tile.prediction, tile.reference, *masks), fault)


def _side_by_side(tiles: list[tuple[NDArray[Any], ...]]) -> tuple[NDArray[Any], ...]:
    if len(tiles) == 1:
        return tiles[0]
    return tuple(np.concatenate(pieces, axis=-1) for pieces in zip(*tiles, strict=True))
