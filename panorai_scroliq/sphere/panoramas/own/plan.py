"""The steps that add own metrics to a measure's plan."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ....core.arrays import on_host
from ....core.errors import InputError
from ....core.jit import summing_kernel
from ....core.metrics import Bools, Floats, Sums
from ..tiles import Sample, StepResult, Tile, read_only, side_by_side
from .metric import OwnMetric

if TYPE_CHECKING:
    from ..measure import Measure

_PROBED = 16
"""How many pixels of a tile are given to a pixel metric again, on their own."""


@dataclass(frozen=True)
class OwnPlan:
    """Reads a sample once more, after the measure has found any fault in it."""

    measure: "Measure[Any]"

    def __post_init__(self) -> None:
        if absent := [one.name for one in self.measure.options.own_metrics if one.code is None]:
            raise InputError(
                f"The protocol keeps only a hash of the own metric {', '.join(absent)}. Give it "
                f"again, with metrics=[{absent[0]}] or --metrics FILE.py:{absent[0]}."
            )

    def _of_kind(self, kind: str) -> list[OwnMetric]:
        return [one for one in self.measure.options.own_metrics if one.kind == kind]

    def run(self, sample: Sample) -> Any:
        """Return the measure's statistics with those of the own metrics."""
        sample, scored, fit = self.measure.stages(sample)
        with_faults = sample.then(_unchanged, scored)
        own = with_faults.gather(self._of_tile, self._of_sample, scored, *fit)
        return sample.combine(operator.or_, scored, own)

    def _of_tile(self, tile: Tile, scored: Sums, *fit: Any) -> StepResult:
        """Return the sums of the pixel metrics, and the planes if a sample metric needs them."""
        metrics, is_scored = self._of_kind("pixel"), bool(np.any(scored["comparable_area"]))
        if tile.fault or not is_scored:
            return StepResult(None)
        sums: dict[str, Any] = {}
        fault, planes = "", None
        if metrics:
            unprobed = {one.name for one in metrics}
            strips = [self._of_strip(strip, fit, metrics, unprobed) for strip in tile.strips()]
            lines = np.concatenate(strips, axis=-1) * self.measure.weights(tile.rows)
            for one, line in zip(metrics, lines, strict=True):
                add_up = partial(_add_rows, one.statistic.name, line)
                sums |= self.measure.sum_by_band(tile.rows, add_up)
                if len(rows := np.nonzero(np.isnan(line))[-1]):
                    fault = fault or _undefined(one, f" in row {tile.top + rows.min()}")
        if self._of_kind("sample"):
            whole = self.measure.as_scored(tile, *fit)
            planes = whole.prediction, whole.reference, whole.masks()[1]
        return StepResult((tile.name, tile.top, sums, planes), fault)

    def _of_strip(
        self, strip: Tile, fit: Sequence[Any], metrics: list[OwnMetric], unprobed: set[str]
    ) -> Floats:
        """Return sums over (metric, row), or over (metric, bin, row)."""
        planes, bins = self.measure.as_scored(strip, *fit), self.measure.bin_masks(strip, *fit)
        comparable = planes.masks()[1]
        masks = [comparable & mask for mask in bins] or [read_only(comparable)]
        sums = np.zeros((len(metrics), len(masks), len(comparable)))
        for place, mask in enumerate(masks):
            for line, one in zip(sums[:, place], metrics if mask.any() else (), strict=False):
                pixels = partial(_pixels, planes, read_only(mask))
                values = _of_pixels(one, strip.name, *pixels())
                if one.name in unprobed:
                    unprobed.remove(one.name)
                    few = (side[:_PROBED] for side in pixels())
                    _require_local(one, values[:_PROBED], _of_pixels(one, strip.name, *few))
                _sum_rows(values, read_only(mask), line)
        return sums if bins else sums[:, 0]

    def _of_sample(self, tiles: list[Any], *_: Any) -> StepResult:
        if any(tile is None for tile in tiles):
            blank = {one.statistic.name: 0.0 for one in self._of_kind("pixel")}
            return StepResult(blank | {one.name: np.nan for one in self._of_kind("sample")})
        found = {name: sum(tile[2][name] for tile in tiles) for name in tiles[0][2]}
        for one in self._of_kind("sample"):
            bands = groupby(tiles, key=lambda tile: tile[1])
            joined = (side_by_side([tile[3] for tile in band]) for _, band in bands)
            # Each function gets its own copies, which it may write into.
            planes = [np.concatenate(pieces, axis=-2) for pieces in zip(*joined, strict=True)]
            planes = [np.moveaxis(plane, 0, -1) if plane.ndim > 2 else plane for plane in planes]
            value = _numbers(one, tiles[0][0], *planes)
            if value.size != 1:
                raise InputError(
                    f"The metric {one.name} returned the shape {value.shape}, and must return one "
                    "number. For a number at each pixel, use ps.pixel_metric."
                )
            found[one.name] = float(value.item())
        for one in self.measure.options.own_metrics:
            if np.isnan(np.sum(found[one.name if one.kind == "sample" else one.statistic.name])):
                return StepResult(found, _undefined(one))
        return StepResult(found)


def _unchanged(tile: Tile, _: Sums) -> Tile:
    return tile


def _add_rows(name: str, line: Floats, rows: slice) -> Sums:
    return {name: line[..., rows].sum(axis=-1)}


def _undefined(metric: OwnMetric, where: str = "") -> str:
    return f"The metric {metric.name} is NaN{where}. Make it return a number there."


def _pixels(tile: Tile, mask: Bools) -> list[NDArray[Any]]:
    """Copy the pixels under a mask from both sides, with any channels last."""
    return [
        side[mask] if side.ndim == 2 else np.array([channel[mask] for channel in side]).T
        for side in (tile.prediction, tile.reference)
    ]


def _numbers(metric: OwnMetric, sample: str, *planes: NDArray[Any]) -> NDArray[Any]:
    """Call a function. Its errors are no fault of a sample, and stop the run."""
    try:
        returned = metric(*planes)
        values = np.asarray(on_host(returned))
    except Exception as error:
        raise InputError(
            f"The metric {metric.name} raised {type(error).__name__}: {error}. It was given arrays "
            f"of the shape {planes[0].shape}{f' from {sample}' if sample else ''}."
        ) from error
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"The metric {metric.name} returned {returned!r:.60}. It must return real numbers or "
            "booleans."
        )
    return np.where(returned.mask, np.nan, values) if np.ma.is_masked(returned) else values


def _of_pixels(metric: OwnMetric, sample: str, *sides: NDArray[Any]) -> NDArray[Any]:
    values, shape = _numbers(metric, sample, *sides), sides[0].shape
    if values.shape not in (shape, shape[:1]):
        raise InputError(
            f"The metric {metric.name} returned the shape {values.shape} for pixels of the shape "
            f"{shape}. Return a value for each pixel, or use ps.sample_metric."
        )
    values = values.mean(axis=1, dtype=float) if values.ndim > 1 else values
    return read_only(values, bool if values.dtype == bool else np.float64)


def _require_local(metric: OwnMetric, among_others: NDArray[Any], alone: NDArray[Any]) -> None:
    """Refuse a function whose figure would depend on how a panorama is cut."""
    if not np.allclose(among_others, alone, rtol=1e-4, atol=1e-6, equal_nan=True):
        raise InputError(
            f"The metric {metric.name} gives a pixel a value that depends on other pixels, and a "
            "pixel metric gets them in parts. Use ps.sample_metric, which gets the whole."
        )


@summing_kernel
def _sum_rows(values: NDArray[Any], mask: Bools, sums: Floats) -> None:
    """Add up, for each row of a mask, the values of its pixels."""
    start = 0
    for row in range(len(mask)):
        count, total, line = 0, 0.0, mask[row]
        for column in range(len(line)):
            count += line[column]
        own = values[start : start + count]
        for pixel in range(count):
            total += own[pixel]
        sums[row], start = total, start + count
