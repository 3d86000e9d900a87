"""Fitting each prediction's scale and shift to its reference, also over tiles and scenes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine.buffers import empty
from ..panoramas.quantiles import SLACK, first_reaching, merge_equal_values
from ..panoramas.tiles import Sample, Step, StepResult, Tile
from . import kernels
from .kernels import Bounds

if TYPE_CHECKING:
    from ..panoramas.split import SplitSamples

CONSTANT = 1e-12
"""A prediction whose variance is at most this share of its squared mean is constant."""
_MOST_KEPT = 2**18
_NO_FIT = (np.nan, np.nan)
_AS_IT_IS = (1.0, 0.0)
_Weighted = tuple[NDArray[Any], NDArray[Any]]
"""Values, or the numbers of bins, and the weight of each."""


class _Search(NamedTuple):
    """Where one side's median lies."""

    bins: NDArray[Any]
    """The first and the last bin that can hold it."""
    goals: list[Any]
    """For each middle value, the cumulative weight within those bins at which it lies."""


@dataclass(frozen=True)
class LeastSquares:
    """Fits a scale, or a scale and a shift, in one pass over the sample."""

    method: str
    caps: Bounds | None
    weights: NDArray[np.float64]
    """The weight of one pixel in each row."""
    disparity: bool = False
    lenient: bool = False
    """Whether a prediction that settles no scale is scored, and is no fault."""

    def fit(self, sample: Sample) -> Any:
        """Return (scale, shift), or NaN if no pixel is comparable."""
        return sample.gather(self._row_moments, self._solve)

    def fit_scenes(self, samples: "SplitSamples", checked: Step) -> Any:
        """Do as `fit` for each scene. ``checked(step, tile)`` finds the samples to leave out."""
        return samples.gather_scenes(partial(checked, self._row_moments), _pool_rows, self._solve)

    def _row_moments(self, tile: Tile) -> tuple[NDArray[np.float64], bool]:
        """Return a tile's weighted moments by row, and whether it has a comparable pixel."""
        is_range = not self.disparity if self.method == "inverse_affine" else None
        sums, comparable = kernels.moments(tile.kernel_arrays(), self.caps, is_range)
        sums[[0, 3, 4]] *= self.weights[tile.rows]  # the count and the sums, but not the means
        return sums, comparable

    def _solve(self, parts: list[Any]) -> Any:
        """Combine the moments of all rows into the scale and the shift."""
        lines, comparable = zip(*parts, strict=True)
        weight, x, y, xx, xy = np.concatenate(lines, axis=1)
        total = weight.sum()
        if not total:
            if not any(comparable):
                return _NO_FIT
            cause = "or its reference is 0 or less"
            return _AS_IT_IS if self.lenient else _no_solution(self.method, cause)
        with np.errstate(all="ignore"):  # bad values are reported by the pass that scores them
            # A fit through the origin measures from there, and the others from the means.
            mean_x, mean_y = (0, 0) if self.method == "scale" else weight @ np.c_[x, y] / total
            variance = (xx + weight * (x - mean_x) ** 2).sum() / total
            covariance = (xy + weight * (x - mean_x) * (y - mean_y)).sum() / total
            if variance <= CONSTANT * mean_x**2:
                if self.lenient:  # every best fit gives the reference's mean, or 0 without a shift
                    return 0.0, float(mean_y)
                return _no_solution(self.method, "is constant" if mean_x else "is 0 everywhere")
            scale = covariance / variance
            return scale, mean_y - scale * mean_x


def _pool_rows(parts: Sequence[Any]) -> tuple[NDArray[np.float64], bool]:
    """Combine moments into those of a single row."""
    weight, x, y, xx, xy = np.concatenate([np.zeros((5, 1)), *(sums for sums, _ in parts)], axis=1)
    with np.errstate(all="ignore"):
        mean_x, mean_y = weight @ np.c_[x, y] / (weight.sum() or 1)
        xx, xy = xx + weight * (x - mean_x) ** 2, xy + weight * (x - mean_x) * (y - mean_y)
        return np.c_[[weight.sum(), mean_x, mean_y, xx.sum(), xy.sum()]], any(c for _, c in parts)


@dataclass(frozen=True)
class ReweightedScale:
    """Steps from the ratio of the means towards the scale of least absolute error, a pass each."""

    steps: int
    caps: Bounds | None
    weights: NDArray[np.float64]

    def fit(self, sample: Sample) -> Any:
        """Return (scale, 0). A prediction that settles no scale stays as it is."""
        fit = sample.gather(self._sums, _next_scale)
        for _ in range(self.steps):
            fit = sample.gather(self._sums, _next_scale, fit)
        return sample.combine(_at_least_a_thousandth, fit)

    def fit_scenes(self, samples: "SplitSamples", checked: Step) -> Any:
        """See `LeastSquares.fit_scenes`."""
        fit = samples.gather_scenes(partial(checked, self._sums), sum, _next_scale)
        for _ in range(self.steps):
            fit = samples.gather_scenes(self._sums, sum, _next_scale, fit)
        return samples.combine(_at_least_a_thousandth, fit)

    def _sums(self, tile: Tile, scale: float = math.nan) -> NDArray[np.float64]:
        sums = kernels.reweighted_sums(tile.kernel_arrays(), self.caps, scale)
        return sums @ self.weights[tile.rows]


def _next_scale(parts: list[Any], _: float = math.nan) -> float:
    above, below = sum(parts, np.zeros(2)).tolist()
    return above / below if 0 < below < math.inf else 1.0


def _at_least_a_thousandth(scale: float) -> tuple[float, float]:
    return max(scale, 1e-3), 0.0


@dataclass(frozen=True)
class MedianRatio:
    """The ratio of the exact weighted medians, in two passes that keep no tile.

    A histogram finds each median's bin, and a selection among that bin's values finds the median.
    """

    caps: Bounds | None
    weights: NDArray[np.int64]
    """The weight of one pixel in each row, as a whole number, so that sums are exact."""
    lenient: bool
    """Whether a prediction whose median gives no scale is scored as it is, and is no fault."""
    midpoint: bool = False
    """Whether two middle values give their mean, and not the lower."""

    @classmethod
    def for_rows(
        cls, caps: Bounds | None, weights: NDArray[np.float64], width: int, lenient: bool
    ) -> "MedianRatio":
        """Scale the weight of one pixel in each row so that all pixels add up to 2^62."""
        whole = np.rint(weights * (2.0**62 / (weights.sum() * width))).astype(np.int64)
        return cls(caps, whole, lenient)

    def fit(self, sample: Sample) -> Any:
        """Return (scale, 0), or NaN if no pixel is comparable."""
        searches = sample.gather(self._histograms, self._find_median_bins)
        return sample.gather(self._values_in_bins, self._divide_medians, searches)

    def fit_scenes(self, samples: "SplitSamples", checked: Step) -> Any:
        """See `LeastSquares.fit_scenes`.

        A bin's values grow with the scene. So a further pass finds the median as float32, of which
        a bin holds at most 2^16, and the last keeps only the values that round to that.
        """
        gather = samples.gather_scenes
        bins = gather(partial(checked, self._histograms), _pool_weights, self._narrow)
        rounded = gather(self._rounded_values, _pool_weights, self._narrow, bins)
        return gather(self._exact_values, _pool_weights, self._divide_middles, rounded)

    def _narrow(self, parts: list[Any], levels: Sequence[list[_Search]] = ()) -> list[Any]:
        """Add, to the searches of earlier passes, where each side's median lies in this one."""
        searches = []
        for number, (keys, weights) in enumerate(side for side in parts[0] if len(side[0])):
            goals = levels[-1][number].goals if levels else self._shares * weights.sum()
            found = [first_reaching(weights, goal) for goal in goals]
            before = weights[: found[0]].sum()
            searches.append(_Search(keys[found][[0, -1]], [goal - before for goal in goals]))
        return [*levels, searches]

    def _rounded_values(self, tile: Tile, levels: list[list[_Search]]) -> list[_Weighted]:
        return [(_rounded(v), weights) for v, weights in self._values_in_bins(tile, levels[0])]

    def _exact_values(self, tile: Tile, levels: list[list[_Search]]) -> list[_Weighted]:
        sides = zip(self._values_in_bins(tile, levels[0]), levels[1], strict=True)
        return [(v[kept := np.isin(_rounded(v), own.bins)], w[kept]) for (v, w), own in sides]

    def _divide_middles(self, parts: list[Any], levels: list[list[_Search]]) -> Any:
        middles = [own.bins.mean() for own in self._narrow(parts, levels)[-1]]
        return self._divide(*middles) if middles else _NO_FIT

    @property
    def _shares(self) -> Any:
        """The share of the weight at which each middle value lies."""
        return 0.5 + SLACK * np.array([-1, 1] if self.midpoint else [-1])

    def _histograms(self, tile: Tile) -> list[_Weighted]:
        """Return the bins that are not empty, of the prediction and of the reference."""
        found = empty((2, kernels.BINS + 1), np.int64)
        kernels.histograms(tile.kernel_arrays(), self.caps, self.weights[tile.rows], found)
        used = [np.flatnonzero(side[:-1] != 0) for side in found]
        return [(bins, side[bins]) for side, bins in zip(found, used, strict=True)]

    def _find_median_bins(self, tiles: list[list[_Weighted]]) -> list[_Search]:
        """Add up the tiles' histograms, and return each side's search, or none if all are empty."""
        searches = []
        for side in zip(*tiles, strict=True):
            bins, weights = side[0] if len(side) == 1 else merge_equal_values(*_concatenate(side))
            if len(bins):
                cumulative = np.cumsum(weights)
                goals = [math.ceil(share * int(cumulative[-1])) for share in self._shares]
                found = np.searchsorted(cumulative, goals)[[0, -1]]
                before = int(weights[: found[0]].sum())
                searches.append(_Search(bins[found], [goal - before for goal in goals]))
        return searches

    def _values_in_bins(self, tile: Tile, searches: list[_Search]) -> list[_Weighted]:
        """Return each side's values that lie in the bins of its median."""
        if not searches:
            return []
        bins = np.array([search.bins for search in searches])
        # Room that is never written to takes no memory.
        room = (empty((2, tile.reference.size), dtype) for dtype in (np.float64, np.int64))
        found = kernels.inside_bins(
            tile.kernel_arrays(), self.caps, self.weights[tile.rows], bins, *room
        )
        # A huge, flat scene has most of its pixels in one bin, and they must not all be kept.
        return [merge_equal_values(*side) if len(side[0]) > _MOST_KEPT else side for side in found]

    def _divide_medians(self, tiles: list[list[_Weighted]], searches: list[_Search]) -> Any:
        if not searches:
            return _NO_FIT
        medians = []
        for side, search in zip(zip(*tiles, strict=True), searches, strict=True):
            values, weights = _concatenate(side)
            middles = [kernels.select(values, weights, goal) for goal in search.goals]
            medians.append(sum(middles) / len(middles))
        return self._divide(*medians)

    def _divide(self, predicted: float, true: float) -> Any:
        if predicted <= 0 or predicted == math.inf:
            cause = f"has the median {predicted:g}"
            return _AS_IT_IS if self.lenient else _no_solution("median", cause)
        return true / predicted, 0.0


def _pool_weights(parts: Sequence[list[_Weighted]]) -> list[_Weighted]:
    """Add up each side's weights by value, as floats, since whole numbers would overflow."""
    sides = map(_concatenate, zip(*filter(None, parts), strict=True))
    return [merge_equal_values(keys, w.astype(float)) for keys, w in sides]


def _rounded(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _concatenate(tiles: Sequence[_Weighted]) -> _Weighted:
    values, weights = map(np.concatenate, zip(*tiles, strict=True))
    return values, weights


def _no_solution(method: str, cause: str) -> StepResult:
    return StepResult(
        _NO_FIT,
        f"The prediction {cause} where it is comparable, so align={method!r} has no solution. "
        "Check the model's output, or choose another alignment.",
    )
