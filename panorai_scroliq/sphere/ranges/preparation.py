"""What happens to ranges before they are compared: caps, alignment and clipping, in that order.

`Preparation.fit` takes the passes that an alignment needs. What is left is a few numbers, which
a kernel applies as it reads, or which `Preparation.apply` turns into plain tiles for any other
figure or plot. Resizing comes before all this, in the engine, since every evaluator has it.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..panoramas.tiles import Sample, Tile
from .alignment import LeastSquares, MedianRatio
from .declaration import RangeOptions
from .kernels import Bounds, adjusted_planes

UNBOUNDED = (-math.inf, math.inf)
ANY_FINITE = -sys.float_info.max
_CLAMP = (
    "No range is negative. Clamp it with clip (--clip LOW HIGH), or mark such pixels invalid, with "
    "ps.erp(..., valid=) or prediction_validity=."
)
ScaleShift = tuple[float, float]
"""A scale and a shift, which are NaN where there was nothing to fit to."""


@dataclass(frozen=True)
class Preparation:
    """The steps from a sample's values to the ranges that are compared."""

    caps: Bounds | None = None
    alignment: LeastSquares | MedianRatio | None = None
    clip: Bounds | None = None
    clip_reference: Bounds | None = None
    lowest: float = 0.0
    """A prediction below this is a fault."""
    inverts: bool = False
    """Whether the prediction is a disparity that is inverted before it is scaled."""

    @classmethod
    def of(
        cls,
        options: RangeOptions,
        weights: NDArray[np.float64],
        width: int,
        disparity: bool,
        dtype: str | None,
    ) -> "Preparation":
        """Take the steps from the options, given the weight of one pixel in each row."""
        low, high, caps = options.min_range, options.max_range, None
        if low is not None or high is not None:
            caps = (-math.inf if low is None else low, math.inf if high is None else high)
            caps = (min(_spellings(caps[0], dtype)), max(_spellings(caps[1], dtype)))
        alignment: LeastSquares | MedianRatio | None = None
        if options.align == "median":
            alignment = MedianRatio.of(caps, weights, width)
        elif options.align:
            alignment = LeastSquares(options.align, caps, weights, disparity)
        lowest = ANY_FINITE if options.clip or options.align == "affine" else 0.0
        inverts = disparity and options.align != "inverse_affine"
        return cls(caps, alignment, options.clip, options.clip_reference, lowest, inverts)

    def by_range(self, edges: Sequence[float], dtype: str | None) -> list["Preparation"]:
        """Narrow the caps to each bin. A reference on an edge belongs to the bin above it."""
        low, high = self.caps or UNBOUNDED
        starts = [min(_spellings(edge, dtype)) for edge in edges[1:]]
        stops = [math.nextafter(start, 0) for start in starts]
        return [
            replace(self, caps=(max(low, start), min(high, stop)))
            for start, stop in zip([low, *starts], [*stops, high], strict=True)
        ]

    def fit(self, sample: Sample) -> tuple[Sample, list[Any]]:
        """Return the sample to go on with, and its fit in a list, which is empty without one."""
        sample = sample.then(_inverted) if self.inverts else sample
        return sample, [self.alignment.fit(sample)] if self.alignment else []

    def for_kernel(self, tile: Tile, fit: ScaleShift | None = None) -> tuple[Any, Any, Any, Any]:
        """Return the kernels' arguments ``planes``, ``caps``, ``inverse`` and ``linear``."""
        inverse = linear = None
        scale, shift = fit or (1.0, 0.0)
        alignment, clip = self.alignment, self.clip or UNBOUNDED
        if isinstance(alignment, LeastSquares) and alignment.method == "inverse_affine":
            bounds = 1 / clip[1], 1 / clip[0] if clip[0] else math.inf
            inverse, scale, shift = (not alignment.disparity, scale, shift, *bounds), 1.0, 0.0
        if fit or self.clip or self.clip_reference:
            linear = (float(scale), float(shift), *clip, *(self.clip_reference or UNBOUNDED))
        return _comparable_under(fit, tile).planes(), self.caps, inverse, linear

    def apply(self, tile: Tile, fit: ScaleShift | None = None) -> Tile:
        """Return a tile of the float64 ranges that are compared, with the caps in its validity."""
        prediction, reference, capped = adjusted_planes(*self.for_kernel(tile, fit))
        tile = _comparable_under(fit, tile)
        return replace(tile, prediction=prediction, reference=reference, reference_valid=capped)

    def fault(self, tile: Tile) -> str:
        """Refuse a bad reference, and describe a bad prediction."""

        def outside(values: NDArray[Any], low: float) -> NDArray[np.bool_]:
            return ~((values >= np.float64(low)) & (values < np.inf))

        tile = Preparation(self.caps).apply(tile) if self.caps else tile
        if complaint := tile.complaint("reference", outside(tile.reference, 0), tile.supported()):
            tile.refuse(complaint)
        if self.clip and self.clip[1] < np.inf and not isinstance(self.alignment, LeastSquares):
            tile = replace(tile, prediction=np.minimum(tile.prediction, 0))  # the clip takes +inf
        return tile.complaint(
            "prediction", outside(tile.prediction, ANY_FINITE), tile.comparable()
        ) or tile.complaint(
            "prediction", outside(tile.prediction, self.lowest), tile.comparable(), _CLAMP
        )


def _inverted(tile: Tile) -> Tile:
    with np.errstate(divide="ignore", over="ignore"):
        return replace(tile, prediction=1 / (tile.prediction.astype(np.float64) + 0.0))


def _spellings(cap: float, dtype: str | None) -> list[float]:
    """List how a reference may hold a cap: 3300 * 0.001 is not 3.3, nor is a float32 0.3 0.3."""
    with np.errstate(over="ignore"):
        narrow = [float(np.float32(cap)), float(np.float16(cap)) if dtype == "float16" else cap]
    if dtype is None or narrow == [cap, cap]:  # such as 10, which every type and scale hits
        return [cap]
    return [cap * (1 - 2**-51), cap * (1 + 2**-51), *filter(math.isfinite, narrow)]


def _comparable_under(fit: ScaleShift | None, tile: Tile) -> Tile:
    """Leave nothing comparable where nothing could be fitted."""
    if fit and math.isnan(fit[0]):
        return replace(tile, prediction_valid=np.zeros(tile.reference.shape, bool))
    return tile
