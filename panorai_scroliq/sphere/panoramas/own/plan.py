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

_PROBED = 37
"""About how many pixels of a tile are given to a pixel metric again, on their own."""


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
        if tile.fault or not np.any(scored["comparable_area"]):
            return StepResult(None)
        sums: dict[str, Any] = {}
        fault, planes = "", None
        for one in self._of_kind("pixel"):
            line = self._sum_by_row(one, tile, fit) * self.measure.weights(tile.rows)
            add_up = partial(_add_rows, one.statistic.name, line)
            sums |= self.measure.sum_by_band(tile.rows, add_up)
            if len(rows := np.nonzero(np.isnan(line))[-1]):
                fault = fault or _undefined(one, f" in row {tile.top + rows.min()}")
        if self._of_kind("sample"):
            whole = self.measure.as_scored(tile, *fit)
            planes = whole.prediction, whole.reference, whole.masks()[1]
        return StepResult((tile.name, tile.top, sums, planes), fault)

    def _sum_by_row(self, metric: OwnMetric, tile: Tile, fit: Sequence[Any]) -> Floats:
        """Return a pixel metric's sums over (row), or over (bin, row)."""
        sums, probed = [], False
        for strip in tile.strips():
            planes, bins = self.measure.as_scored(strip, *fit), self.measure.bin_masks(strip, *fit)
            comparable = planes.masks()[1]
            values = read_only(np.zeros(comparable.size, bool))
            if comparable.any():
                sides = _pixels(planes, comparable)
                some = slice(None, None, comparable.size // _PROBED + 2)
                few = [] if probed else [side[some].copy() for side in sides]
                values, probed = _of_pixels(metric, tile.name, *sides), True
                if few:
                    _require_local(metric, values[some], _of_pixels(metric, tile.name, *few))
            masks = [comparable & mask for mask in bins] or [comparable]
            lines = [_sum_rows(values.reshape(mask.shape), read_only(mask)) for mask in masks]
            sums.append(lines if bins else lines[0])
        return np.concatenate(sums, axis=-1)

    def _of_sample(self, tiles: list[Any], scored: Sums, *_: Any) -> StepResult:
        if any(tile is None for tile in tiles):
            blank = {one.statistic.name: 0.0 for one in self._of_kind("pixel")}
            return StepResult(blank | {one.name: np.nan for one in self._of_kind("sample")})
        share = self.measure.comparable_share(scored)
        found = {name: share * sum(tile[2][name] for tile in tiles) for name in tiles[0][2]}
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


def _pixels(tile: Tile, comparable: Bools) -> list[NDArray[Any]]:
    """List the pixels of both sides, with any channels last. This writes into the tile.

    A comparable pixel stands in for all others, which is quicker than taking those out.
    """
    sides = [side.reshape(*side.shape[:-2], -1) for side in (tile.prediction, tile.reference)]
    if not comparable.all():
        first, others = comparable.argmax(), ~comparable.ravel()
        for side in sides:
            np.copyto(side, side[..., first, None].copy(), where=others)
    return [side.T for side in sides]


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
def _sum_rows(values: NDArray[Any], mask: Bools) -> Floats:
    sums = np.empty(len(mask))
    for row in range(len(mask)):
        line, counts, total = values[row], mask[row], 0.0
        for column in range(len(line)):
            value = np.float64(line[column])
            total += value if counts[column] else 0.0
        sums[row] = total
    return sums
