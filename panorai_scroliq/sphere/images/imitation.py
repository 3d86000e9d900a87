"""PSNR and SSIM as a paper's script computes them, by the rules of `Script`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ...core.metrics import Floats, Statistic, Sums, ratio
from ..panoramas.tiles import RowWindow, Sample, Tile, read_only, scaled, side_by_side
from .declaration import SCRIPT_STATISTICS, Script
from .kernels import RADIUS, error_sums, luma, ssim_constants, ssim_sums
from .measure import ImageMeasure

_STRIP_ROWS = 64
"""So many rows are widened to float64 at a time."""
_WINDOW_PIXELS = (2 * RADIUS + 1) ** 2


@dataclass(frozen=True)
class ScriptMeasure(ImageMeasure):
    """Follows ``options.script``."""

    factors: tuple[float, float]
    """What brings the prediction and the reference to the data range."""

    @property
    def script(self) -> Script:
        """The rules."""
        return cast(Script, self.options.script)

    def statistics(self) -> Sequence[Statistic]:
        """See `Measure.statistics`."""
        return SCRIPT_STATISTICS

    def plan(self, sample: Sample) -> Any:
        """Score bands of rows, each with a halo of half a window."""
        return sample.windows(self.planes, side_by_side, [(self._strips, RADIUS)], self._finish)

    def as_scored(self, tile: Tile, fit: Any = None) -> Tile:
        """See `Measure.as_scored`."""
        predicted, true = self._values((tile.prediction, tile.reference), "all")
        return replace(self.cropped(tile), prediction=predicted, reference=true)

    def _values(self, sides: Sequence[Any], *clamps: str) -> list[Any]:
        """Return both sides as they are compared, clamped if the script has such a clamp."""
        span, values = self.options.data_range, [*map(scaled, sides, self.factors)]
        for side in values if self.script.clamp in clamps else ():
            side.clip(0, span, out=side)
        return [luma(side, span) for side in values] if self.options.luma else values

    def _strips(self, window: RowWindow) -> list[Sums]:
        tops = range(window.rows.start, window.rows.stop, _STRIP_ROWS)
        return [self._strip(window, slice(t, min(t + _STRIP_ROWS, tops.stop))) for t in tops]

    def _strip(self, window: RowWindow, rows: slice) -> Sums:
        """Return the sums of some rows. Those of errors are by channel."""
        top, bottom = max(rows.start - RADIUS, 0), min(rows.stop + RADIUS, self.grid.height)
        *stored, supported, comparable = (
            plane[..., top - window.top : bottom - window.top, :] for plane in window.planes
        )
        own, masks = slice(rows.start - top, rows.stop - top), (supported, comparable)
        sides = self._values(stored, "all")
        plain = errors = _errors(sides, masks)[..., own]
        if self.script.clamp == "psnr" and any(side.dtype.kind != "u" for side in stored):
            plain = _errors(self._values(stored, "psnr"), masks)[..., own]
        windows, similarity = self._similarity(sides, comparable)[:, own]
        pixels, areas = errors[0, 1], self.weights(rows)
        of_pixels, of_windows = self._ws_weights(rows, 0), self._ws_weights(rows, RADIUS)
        return {
            "supported_area": errors[0, 0] @ areas,
            "comparable_area": pixels @ areas,
            "pixels": pixels.sum(),
            "plain_squared_error": plain[:, 2].sum(axis=1),
            "weight": pixels @ of_pixels,
            "squared_error": errors[:, 2] @ of_pixels,
            "plain_windows": windows.sum(),
            "plain_similarity": similarity.sum(),
            "window_area": windows @ of_windows,
            "similarity": similarity @ of_windows,
        }

    def _similarity(self, sides: Sequence[Floats], comparable: Any) -> Floats:
        script, pad = self.script, RADIUS * self.script.zero_padding
        if pad:  # above and below, a strip's own rows see the zeros only at the poles
            sides = [np.pad(side, ((0, 0), (pad, pad), (pad, pad))) for side in sides]
            comparable = np.pad(comparable, pad, constant_values=True)
        unbiased = _WINDOW_PIXELS / (_WINDOW_PIXELS - script.sample_variance)
        constants = ssim_constants(self.options.data_range, unbiased, script.window_sum)
        predicted, true, whole = map(read_only, (*sides, comparable))
        return ssim_sums(predicted, true, whole, False, constants)[:, pad:]

    def _ws_weights(self, rows: slice, margin: int) -> Floats:
        """Weigh the rows of a map that lacks a margin of rows at each end, and any crop."""
        if self.options.weighting == "pixel" or not self.script.stretched_weights:
            return self.weights(rows)
        margin += self.options.crop_border
        height = max(self.grid.height - 2 * margin, 1)
        return np.sin((np.arange(rows.start, rows.stop) - margin + 0.5) * np.pi / height)

    def _finish(self, bands: list[list[Sums]]) -> Sums:
        """Add up the strips, and state each error as the script's mean times the area."""
        strips = [strip for band in bands for strip in band]
        sums = {name: np.sum([strip[name] for strip in strips], axis=0) for name in strips[0]}
        for name, weight in (("plain_squared_error", "pixels"), ("squared_error", "weight")):
            means = sums[name] * ratio(sums["comparable_area"], sums.pop(weight), 0.0)
            # The mean in dB is the dB of the geometric mean.
            sums[name] = (
                np.prod(means ** (1 / len(means))) if self.script.by_channel else means.mean()
            )
        return sums


def _errors(sides: Sequence[Floats], masks: Sequence[Any]) -> Floats:
    """Return `error_sums` over (channel, statistic, row)."""
    channels = zip(*(read_only(side)[:, None] for side in sides), strict=True)
    supported, comparable = map(read_only, masks)
    return np.stack([error_sums(p, r, supported, comparable) for p, r in channels])
