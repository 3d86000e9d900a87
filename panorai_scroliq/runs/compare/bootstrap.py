"""The paired bootstrap, on plain arrays.

A *unit* is what is drawn: a sample, or a group of samples. Each run is reduced to sums per unit,
so that a resample is one matrix product with the number of times that each unit was drawn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from ...core.canonical import Frozen
from ...core.metrics import Floats, Statistic, Sums, ratio
from ...core.options import integer, number

Estimator = Callable[[Floats], Floats]
"""From draw counts over (resample, unit) to figures over (resample, column)."""

MAX_UNITS, MAX_RESAMPLES = 1024, 20_000
_RESAMPLES_AT_ONCE = 256
# Medians are resampled from a histogram of the distance to the median, on a logarithmic scale.
_STEPS_PER_OCTAVE, _LOWEST_OCTAVE, _OCTAVES = 16, -22, 30
_SIDE = _STEPS_PER_OCTAVE * _OCTAVES
MEDIAN_BINS = 2 * _SIDE + 1


@dataclass(frozen=True)
class Bootstrap(Frozen):
    """The settings of an interval."""

    confidence: float = 0.95
    resamples: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        self._set(
            confidence=number("confidence", self.confidence, 0.5, 0.999),
            resamples=integer("resamples", self.resamples, 100, MAX_RESAMPLES),
            seed=integer("seed", self.seed, 0, 2**32 - 1),
        )

    def units(self, codes: NDArray[Any], count: int) -> NDArray[np.intp]:
        """Return the unit of samples or groups that are numbered below ``count``.

        Beyond ``MAX_UNITS`` they are bundled at random: bundles of independent things are
        independent too, and time and memory stay bounded.
        """
        if count <= MAX_UNITS:
            return codes.astype(np.intp)
        mixed = pd.util.hash_array(codes.astype(np.uint64) + np.uint64(self.seed << 32))
        return (mixed % MAX_UNITS).astype(np.intp)

    def half_widths(self, estimator: Estimator, sizes: Floats, *, smooth: bool = True) -> Floats:
        """Return half the width of each column's interval, or NaN with fewer than two units.

        This is the symmetric bootstrap-t interval, kept between once and twice Student's. A figure
        that is not ``smooth``, such as a median, gets Student's on the bootstrap's standard error.
        ``sizes`` counts the samples over (unit, column).
        """
        n = len(sizes)
        used = np.count_nonzero(sizes, axis=0)
        if n < 2:
            return np.full(used.shape, np.nan)
        rng = np.random.default_rng(self.seed)
        draws = rng.multinomial(n, np.full(n, 1 / n), self.resamples).astype(float)
        with np.errstate(all="ignore"):
            factor = special.stdtrit(used - 1, (1 + self.confidence) / 2)
            factor *= np.sqrt(used / (used - 1))
            if smooth:
                error, t = _studentised(estimator, sizes, draws)
                # A resample that misses the few units that differ has a t without bound.
                np.minimum(t, 2 * factor, out=t)
                factor = np.fmax(
                    factor, pd.DataFrame(t, copy=False).quantile(self.confidence).to_numpy()
                )
            else:
                error = pd.DataFrame(_in_batches(estimator, draws)).std(ddof=0).to_numpy()
            half = factor * error
        return np.where((used > 1) & np.isfinite(half), half, np.nan)


def _studentised(estimator: Estimator, sizes: Floats, draws: Floats) -> tuple[Floats, Floats]:
    """Return the standard error, and each resample's |t|, from the jackknife's linear scores."""
    n, total = len(sizes), sizes.sum(0)
    estimate = estimator(np.ones((1, n)))
    scores = (estimate - _in_batches(estimator, 1 - np.eye(n))) * (total - sizes)
    scores -= sizes * scores.sum(0) / total
    terms = np.hstack([sizes, scores, scores**2, scores * sizes, sizes**2])

    def t(batch: Floats) -> Floats:
        drawn, score, squares, products, squared_sizes = np.hsplit(batch @ terms, 5)
        shift = score / drawn
        spread = squares - 2 * shift * products + shift**2 * squared_sizes
        return np.abs(estimator(batch) - estimate) * drawn / np.sqrt(np.maximum(spread, 0))

    return np.sqrt((scores**2).sum(0)) / total, _in_batches(t, draws)


def _in_batches(estimator: Estimator, draws: Floats) -> Floats:
    starts = range(0, len(draws), _RESAMPLES_AT_ONCE)
    return np.concatenate([estimator(draws[i : i + _RESAMPLES_AT_ONCE]) for i in starts])


def unit_sums(values: NDArray[Any], units: NDArray[np.intp], count: int) -> Floats:
    """Add the rows of each unit."""
    rows = np.arange(len(units))
    membership = sparse.csr_array((np.ones(len(units)), (units, rows)), (count, len(units)))
    flat = values.reshape(len(units), np.prod(values.shape[1:], dtype=int))
    return (membership @ flat.astype(float)).reshape(count, *values.shape[1:])


def mean_estimator(sums: Floats, sizes: Floats) -> Estimator:
    """Resample means from their sums and counts over (unit, ...), which broadcast."""
    return lambda draws: ratio(np.tensordot(draws, sums, 1), np.tensordot(draws, sizes, 1))


def resampled_pool(
    statistics: Sequence[Statistic], parts: Sums, units: NDArray[np.intp], count: int
) -> Callable[[Floats], Sums]:
    """Return a function that pools per-sample statistics, each unit as often as it is drawn."""
    per_unit, centres = {}, {}
    for statistic in statistics:
        name, values = statistic.name, parts[statistic.name]
        if statistic.centred_on:  # moments about one centre add
            total, weight = (parts[other] for other in statistic.centred_on)
            centres[name] = ratio(total.sum(0), weight.sum(0), 0.0)
            values = values + weight * (ratio(total, weight, 0.0) - centres[name]) ** 2
        if statistic.merge == "max":
            per_unit[name] = np.zeros((count, *values.shape[1:]))
            np.maximum.at(per_unit[name], units, values)
        else:
            per_unit[name] = unit_sums(values, units, count)

    # One product for all that add is several times quicker than one for each.
    adding = {s.name: per_unit.pop(s.name) for s in statistics if s.merge == "sum"}
    columns = [own.reshape(count, -1) for own in adding.values()]
    matrix = np.hstack([np.empty((count, 0)), *columns])
    ends = np.cumsum([own.shape[1] for own in columns], dtype=int)

    def pool(draws: Floats) -> Sums:
        pooled = {
            name: np.stack([own[row > 0].max(0) for row in draws]) for name, own in per_unit.items()
        }
        for (name, own), sums in zip(adding.items(), np.hsplit(draws @ matrix, ends), strict=False):
            pooled[name] = sums.reshape(len(draws), *own.shape[1:])
        for s in statistics:
            if s.centred_on:
                total, weight = (pooled[other] for other in s.centred_on)
                excess = weight * (ratio(total, weight, 0.0) - centres[s.name]) ** 2
                pooled[s.name] = np.maximum(pooled[s.name] - excess, 0)
        return pooled

    return pool


def median_histogram(values: Floats, median: float, units: NDArray[np.intp], count: int) -> Floats:
    """Count values over (unit, bin), with one more row for the sum of each bin.

    Histograms of blocks add. A bin's width is 4% of its distance from the median, so a resampled
    median is as sharp among a hundred million values as among ten.
    """
    offsets = values - median
    with np.errstate(divide="ignore", over="ignore"):
        octaves = np.log2(np.abs(offsets) / (abs(median) or 1.0)) - _LOWEST_OCTAVE
    steps = np.clip(octaves * _STEPS_PER_OCTAVE, 1, _SIDE).astype(np.intp)
    bins = _SIDE + np.sign(offsets).astype(np.intp) * steps
    counts = np.bincount(units * MEDIAN_BINS + bins, minlength=count * MEDIAN_BINS)
    return np.vstack([counts.reshape(count, MEDIAN_BINS), np.bincount(bins, values, MEDIAN_BINS)])


def median_estimator(histogram: Floats) -> Estimator:
    """Resample a median from ``median_histogram``, with each bin at the mean of its values."""
    filled = histogram[:, histogram[:-1].any(0)]
    counts, centres = filled[:-1], filled[-1] / filled[:-1].sum(0)

    def medians(draws: Floats) -> Floats:
        below = np.cumsum(draws @ counts, axis=1)
        half = below[:, -1:] / 2
        middle = (centres[(below >= half).argmax(1)] + centres[(below > half).argmax(1)]) / 2
        return np.where(half > 0, middle[:, None], np.nan)

    return medians
