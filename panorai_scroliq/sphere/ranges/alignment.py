"""Fitting a prediction to its reference, per sample, also when the sample is split over tiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..histogram import LANES, add_rows
from ..tiles import Part, Sample, Tile, as_mask, both, frozen
from .kernels import moments
from .quantiles import SLACK, distinct, reached

CONSTANT = 1e-12
"""A prediction whose variance is at most this share of its squared mean is constant."""
_BINS = 2**16
_NO_FIT = (np.nan, np.nan)


@dataclass(frozen=True)
class Alignment:
    """One of the four alignments. A fit is a pair (scale, shift), NaN with nothing to fit to."""

    method: str
    disparity: bool
    strips: Callable[[Tile], Iterator[Tile]]
    """Cuts a tile into float64 strips, with the caps applied."""
    weights: Callable[[slice], NDArray[np.float64]]

    def fit(self, sample: Sample) -> Any:
        """Read the sample once for least squares, and twice for the medians."""
        if self.method != "median":
            return sample.gather(self._moments, self._least_squares)
        # No tile is kept: a histogram finds each median's bin, and that bin alone is sorted.
        bins = sample.gather(self._histograms, _median_bins)
        return sample.gather(self._inside_bins, _ratio_of_medians, bins)

    def apply(self, prediction: NDArray[Any], fit: Any, clip: Any) -> NDArray[Any]:
        """Give the aligned range."""
        scale, shift = fit
        if self.method != "inverse_affine":
            return scale * prediction + shift
        low, high = np.array(clip)
        return 1 / np.clip(scale * self._inverse(prediction) + shift, 1 / high, 1 / low)

    def _inverse(self, prediction: NDArray[Any]) -> NDArray[Any]:
        """Invert a range. One of 0 or less has no inverse, and counts as the nearest there is."""
        if self.disparity:
            return prediction
        return 1 / np.maximum(prediction, np.finfo(float).tiny)

    def _moments(self, tile: Tile) -> tuple[NDArray[np.float64], bool]:
        """Give the moments by row, and whether any pixel is comparable."""
        lines, comparable = [], False
        for strip in self.strips(tile):
            x, y, kept = strip.prediction, strip.reference, strip.comparable()
            comparable = comparable or kept is None or bool(kept.any())
            if self.method == "inverse_affine":
                kept = both(kept, y > 0 if self.disparity else (x > 0) & (y > 0))
                with np.errstate(all="ignore"):
                    x, y = self._inverse(x), 1 / y
            sums = moments(frozen(x), frozen(y), as_mask(kept, x.shape[-1]))
            sums[[0, 3, 4]] *= self.weights(strip.rows)
            lines.append(sums)
        return np.concatenate(lines, axis=1), comparable

    def _least_squares(self, parts: list[Any]) -> Any:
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

    def _histograms(self, tile: Tile) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        histograms, counts = np.zeros((2, _BINS + 1)), np.zeros(LANES * (_BINS + 1), np.int32)
        for strip in self.strips(tile):
            weights = frozen(self.weights(strip.rows))
            for histogram, (_, codes) in zip(histograms, _binned(strip), strict=True):
                add_rows(codes, weights, counts, histogram)
        return [(np.flatnonzero(h[:_BINS]), h[:_BINS][h[:_BINS] != 0]) for h in histograms]

    def _inside_bins(self, tile: Tile, bins: Any) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        found: list[list[Any]] = [[], []]
        for strip in self.strips(tile) if bins else ():
            for side, (values, codes), (code, _) in zip(found, _binned(strip), bins, strict=True):
                inside = codes == code
                weights = np.repeat(self.weights(strip.rows), inside.sum(axis=1))
                side.append(distinct(values[inside], weights))
        return [_merged(side) for side in found if side]


def _binned(strip: Tile) -> Iterator[tuple[NDArray[Any], NDArray[np.uint32]]]:
    """Give both sides with an ascending 16-bit code of each value, or _BINS if it is left out."""
    comparable = strip.comparable()
    for values in (strip.prediction, strip.reference):
        with np.errstate(all="ignore"):
            bits = values.astype(np.float32).view(np.int32) >> 16
        codes = ((bits ^ (bits >> 16 & 0x7FFF)) + _BINS // 2).view(np.uint32)
        yield values, codes if comparable is None else np.where(comparable, codes, _BINS)


def _merged(parts: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    return distinct(*map(np.concatenate, zip(*parts, strict=True)))


def _median_bins(parts: list[Any]) -> tuple[tuple[int, float], ...]:
    """Give each side's bin that holds the median, and the weight still to go inside it."""
    bins = []
    for side in zip(*parts, strict=True):
        codes, weights = _merged(side)
        if len(codes):
            goal = (0.5 - SLACK) * weights.sum()
            position = reached(weights, goal)
            bins.append((int(codes[position]), goal - weights[:position].sum()))
    return tuple(bins)


def _ratio_of_medians(parts: list[Any], bins: Any) -> Any:
    if not bins:
        return _NO_FIT
    sides = map(_merged, zip(*parts, strict=True))
    predicted, true = (
        float(values[reached(weights, goal)])
        for (values, weights), (_, goal) in zip(sides, bins, strict=True)
    )
    if predicted <= 0:
        return _no_solution("median", f"has the median {predicted:g}")
    return true / predicted, 0.0


def _no_solution(method: str, cause: str) -> Part:
    return Part(
        _NO_FIT,
        f"The prediction {cause} where it is comparable, so align={method!r} has no solution. "
        "Check the model's output, or choose another alignment.",
    )
