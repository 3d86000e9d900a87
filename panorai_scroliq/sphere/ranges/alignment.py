"""Fitting a prediction to its reference, per sample, also when the sample is split over tiles."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..panoramas.quantiles import SLACK, merge_equal_values
from ..panoramas.tiles import Sample, StepResult, Tile
from . import kernels
from .kernels import Bounds

CONSTANT = 1e-12
"""A prediction whose variance is at most this share of its squared mean is constant."""
_MOST_KEPT = 2**18
_NO_FIT = (np.nan, np.nan)


@dataclass(frozen=True)
class LeastSquares:
    """The fit of a scale, or of a scale and a shift, in one pass over the sample."""

    method: str
    caps: Bounds | None
    weights: NDArray[np.float64]
    """Of one pixel in each row."""
    disparity: bool = False

    def fit(self, sample: Sample) -> Any:
        """Return (scale, shift), which are NaN with nothing to fit to."""
        return sample.gather(self._moments, self._solve)

    def _moments(self, tile: Tile) -> tuple[NDArray[np.float64], bool]:
        is_range = not self.disparity if self.method == "inverse_affine" else None
        sums, comparable = kernels.moments(tile.planes(), self.caps, is_range)
        sums[[0, 3, 4]] *= self.weights[tile.rows]
        return sums, comparable

    def _solve(self, parts: list[Any]) -> Any:
        lines, comparable = zip(*parts, strict=True)
        weight, x, y, xx, xy = np.concatenate(lines, axis=1)
        total = weight.sum()
        if not total:
            cause = "or its reference is 0 or less"
            return _no_solution(self.method, cause) if any(comparable) else _NO_FIT
        with np.errstate(all="ignore"):  # bad values are reported by the pass that scores them
            # A fit through the origin measures from there, and the others from the means.
            mean_x, mean_y = (0, 0) if self.method == "scale" else weight @ np.c_[x, y] / total
            variance = (xx + weight * (x - mean_x) ** 2).sum() / total
            covariance = (xy + weight * (x - mean_x) * (y - mean_y)).sum() / total
            if variance <= CONSTANT * mean_x**2:
                return _no_solution(self.method, "is constant" if mean_x else "is 0 everywhere")
            scale = covariance / variance
            return scale, mean_y - scale * mean_x


@dataclass(frozen=True)
class MedianRatio:
    """The ratio of the exact weighted medians, in two passes that keep no tile.

    A histogram finds each median's bin, and a selection among that bin's values finds the median.
    """

    caps: Bounds | None
    weights: NDArray[np.int64]
    """Whole numbers, so that their sums are exact in any order."""
    midpoint: bool
    """Whether two middle values give their mean, and not the lower."""

    @classmethod
    def of(
        cls, caps: Bounds | None, weights: NDArray[np.float64], width: int, midpoint: bool = False
    ) -> "MedianRatio":
        """Spread 2^62 over the pixels, given the weight of one in each row."""
        whole = np.rint(weights * (2.0**62 / (weights.sum() * width))).astype(np.int64)
        return cls(caps, whole, midpoint)

    def fit(self, sample: Sample) -> Any:
        """Return (scale, 0), or NaN with nothing to fit to."""
        return sample.gather(self._inside, self._ratio, sample.gather(self._histograms, self._bins))

    def _histograms(self, tile: Tile) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        found = kernels.histograms(tile.planes(), self.caps, self.weights[tile.rows])
        return [(bins := np.flatnonzero(side != 0), side[bins]) for side in found]

    def _bins(self, parts: list[Any]) -> tuple[tuple[Any, list[int]], ...]:
        """Return each side's first and last bin of interest, and the weights to reach in them."""
        sides = []
        for side in zip(*parts, strict=True):
            bins, weights = _joined(side) if len(side) == 1 else merge_equal_values(*_joined(side))
            if len(bins):
                cumulative = np.cumsum(weights)
                shares = (0.5 - SLACK, 0.5 + SLACK)[: 1 + self.midpoint]
                goals = [math.ceil(share * int(cumulative[-1])) for share in shares]
                found = np.searchsorted(cumulative, goals)[[0, -1]]
                before = int(weights[: found[0]].sum())
                sides.append((bins[found], [goal - before for goal in goals]))
        return tuple(sides)

    def _inside(self, tile: Tile, sides: Any) -> Any:
        if not sides:
            return ()
        bins = np.array([bins for bins, _ in sides])
        found = kernels.inside_bins(tile.planes(), self.caps, self.weights[tile.rows], bins)
        # A huge, flat scene has most of its pixels in one bin, and they must not all be kept.
        return [merge_equal_values(*side) if len(side[0]) > _MOST_KEPT else side for side in found]

    def _ratio(self, parts: list[Any], sides: Any) -> Any:
        if not sides:
            return _NO_FIT
        predicted, true = (
            sum(kernels.select(values, weights, goal) for goal in goals) / len(goals)
            for (values, weights), (_, goals) in zip(
                map(_joined, zip(*parts, strict=True)), sides, strict=True
            )
        )
        if predicted <= 0 or predicted == math.inf:
            return _no_solution("median", f"has the median {predicted:g}")
        return true / predicted, 0.0


def _joined(parts: Any) -> tuple[NDArray[Any], ...]:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _no_solution(method: str, cause: str) -> StepResult:
    return StepResult(
        _NO_FIT,
        f"The prediction {cause} where it is comparable, so align={method!r} has no solution. "
        "Check the model's output, or choose another alignment.",
    )
