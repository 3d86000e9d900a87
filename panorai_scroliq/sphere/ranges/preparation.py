"""What happens to ranges before they are compared: caps, alignment and clipping, in that order.

`Preparation.fit` makes the passes that an alignment needs. After that, all three steps are a few
numbers, which the scoring kernel applies as it reads. `Preparation.apply` writes the prepared
ranges out, for other metrics and for plots. Any resizing has already happened.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...engine.buffers import empty
from ..panoramas.tiles import Sample, Step, StepResult, Tile
from .alignment import LeastSquares, MedianRatio, ReweightedScale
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
    """A reference outside these is invalid."""
    alignment: LeastSquares | MedianRatio | ReweightedScale | None = None
    clip: Bounds | None = None
    clip_reference: Bounds | None = None
    lowest: float = 0.0
    """A prediction below this is a fault."""
    inverts: bool = False
    """Whether the prediction is a disparity that is inverted before it is scaled."""

    @classmethod
    def from_options(
        cls,
        options: RangeOptions,
        weights: NDArray[np.float64],
        width: int,
        disparity: bool,
        dtype: str | None,
    ) -> "Preparation":
        """Build the steps from the options, given the weight of one pixel in each row."""
        low, high, caps = options.min_range, options.max_range, None
        if low is not None or high is not None:
            caps = (-math.inf if low is None else low, math.inf if high is None else high)
            caps = (min(_roundings(caps[0], dtype)), max(_roundings(caps[1], dtype)))
        alignment: LeastSquares | MedianRatio | None = None
        if options.align == "median":
            alignment = MedianRatio.for_rows(caps, weights, width, options.strict)
        elif options.align:
            alignment = LeastSquares(options.align, caps, weights, disparity, options.strict)
        lowest = ANY_FINITE if options.strict or options.clip or options.align == "affine" else 0.0
        inverts = disparity and options.align != "inverse_affine"
        return cls(caps, alignment, options.clip, options.clip_reference, lowest, inverts)

    def split_by_range(self, edges: Sequence[float], dtype: str | None) -> list["Preparation"]:
        """Return a copy for each bin, capped to it. An edge belongs to the bin above it."""
        low, high = self.caps or UNBOUNDED
        starts = [min(_roundings(edge, dtype)) for edge in edges[1:]]
        stops = [math.nextafter(start, 0) for start in starts]
        return [
            replace(self, caps=(max(low, start), min(high, stop)))
            for start, stop in zip([low, *starts], [*stops, high], strict=True)
        ]

    def fit(
        self, sample: Any, by_scene: bool, known: ScaleShift | None
    ) -> tuple[Sample, list[Any]]:
        """Fit the alignment, unless it is known, and return the sample to score with the fit.

        The fit is in a list, which is empty without an alignment, to be passed on as ``*fit``.
        """
        sample = sample.then(_invert_prediction) if self.inverts else sample
        if known:
            return sample, [sample.gather(lambda _: None, lambda _: known)]
        if self.alignment and by_scene:
            return sample, [self.alignment.fit_scenes(sample, self._unless_faulty)]
        return sample, [self.alignment.fit(sample)] if self.alignment else []

    def _unless_faulty(self, step: Step, tile: Tile) -> StepResult:
        """Run a step on a tile, and report now what would fail the sample when it is scored."""
        sides = (tile.prediction, self.lowest), (tile.reference, 0)
        is_plain = all(float(side.min()) >= low and side.max() < np.inf for side, low in sides)
        fault = "" if is_plain else self.find_fault(tile)
        return StepResult(None if fault else step(tile), fault)

    def kernel_arguments(
        self, tile: Tile, fit: ScaleShift | None = None
    ) -> tuple[Any, Any, Any, Any]:
        """Return the kernels' arguments ``planes``, ``caps``, ``inverse`` and ``linear``."""
        inverse = linear = None
        scale, shift = fit or (1.0, 0.0)
        alignment, clip = self.alignment, self.clip or UNBOUNDED
        if isinstance(alignment, LeastSquares) and alignment.method == "inverse_affine":
            bounds = 1 / clip[1], 1 / clip[0] if clip[0] else math.inf
            inverse = (not alignment.disparity, scale, shift, *bounds)
            scale, shift = 1.0, 0.0  # the fit applies to the inverse, and not again to the range
        if fit or self.clip or self.clip_reference:
            linear = (float(scale), float(shift), *clip, *(self.clip_reference or UNBOUNDED))
        return invalidate_if_unfitted(tile, fit).kernel_arrays(), self.caps, inverse, linear

    def apply(self, tile: Tile, fit: ScaleShift | None = None) -> Tile:
        """Return a tile of the float64 ranges that are compared, with the caps in its validity."""
        shape = tile.reference.shape
        prediction, reference, capped = out = empty(shape), empty(shape), empty(shape, bool)
        adjusted_planes(*self.kernel_arguments(tile, fit), out)
        tile = replace(invalidate_if_unfitted(tile, fit), factors=(1.0, 1.0))
        return replace(tile, prediction=prediction, reference=reference, reference_valid=capped)

    def find_fault(self, tile: Tile) -> str:
        """Raise if the reference holds a value that is no range, and describe such a prediction."""

        def outside(values: NDArray[Any], low: float) -> NDArray[np.bool_]:
            return ~((values >= np.float64(low)) & (values < np.inf))

        tile = Preparation(self.caps).apply(tile) if self.caps else tile.scaled()
        tile.reject_reference(outside(tile.reference, 0))
        if self.clip and self.clip[1] < np.inf and not isinstance(self.alignment, LeastSquares):
            tile = replace(tile, prediction=np.minimum(tile.prediction, 0))  # +inf is clipped
        values, comparable = tile.prediction, tile.comparable()
        not_finite = tile.describe_fault("prediction", outside(values, ANY_FINITE), comparable)
        return not_finite or tile.describe_fault(
            "prediction", outside(values, self.lowest), comparable, _CLAMP
        )


def _invert_prediction(tile: Tile) -> Tile:
    tile = tile.scaled()
    with np.errstate(divide="ignore", over="ignore"):
        # Adding 0 turns -0 into 0, whose inverse is +inf.
        return replace(tile, prediction=1 / (tile.prediction.astype(np.float64) + 0.0))


def _roundings(cap: float, dtype: str | None) -> list[float]:
    """List the values that a cap may have in a file, where 3300 * 0.001 is not quite 3.3."""
    with np.errstate(over="ignore"):
        narrow = [float(np.float32(cap)), float(np.float16(cap)) if dtype == "float16" else cap]
    if dtype is None or narrow == [cap, cap]:  # such as 10, which every type and scale hits
        return [cap]
    return [cap * (1 - 2**-51), cap * (1 + 2**-51), *filter(math.isfinite, narrow)]


def fit_failed(fit: ScaleShift | None) -> bool:
    """Return whether an alignment was asked for, and none was found."""
    return fit is not None and math.isnan(fit[0])


def invalidate_if_unfitted(tile: Tile, fit: ScaleShift | None) -> Tile:
    """Mark the whole prediction invalid if its alignment failed."""
    if fit_failed(fit):
        return replace(tile, prediction_valid=np.zeros(tile.reference.shape, bool))
    return tile
