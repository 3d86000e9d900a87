"""Following a paper's script: its own steps before the kernel, and its own means after it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ....core.errors import InputError
from ....core.metrics import Statistic, Sums, ratio
from ...panoramas.tiles import Sample, StepResult, Tile
from ..alignment import LeastSquares, MedianRatio, ReweightedScale
from ..declaration import DISPARITY_STATISTICS, LOG_METRICS
from ..kernels import TINY
from ..measure import UNSCALED_REFERENCE, RangeMeasure
from ..preparation import (
    ANY_FINITE,
    UNBOUNDED,
    Preparation,
    ScaleShift,
    fit_failed,
    invalidate_if_unfitted,
)
from .script import Script

_DELTAS = ("delta1_area", "delta2_area", "delta3_area", "delta_area")
_LOGS = ("absolute_log_error", "squared_log_error")
_BY_MAXIMA = ("relative_error", "squared_relative_error", *_LOGS)
_largest = partial(np.max, axis=0)


@dataclass(frozen=True, kw_only=True)
class ScriptPreparation(Preparation):
    """The steps of a script that changes ranges before its last alignment."""

    script: Script
    masking: Preparation
    """The caps and the floors, which are applied before anything else."""
    first_fit: LeastSquares | None
    """A fit in inverse range that comes before the alignment by medians."""

    def fit(
        self, sample: Any, by_scene: bool, known: ScaleShift | None
    ) -> tuple[Sample, list[Any]]:
        """Take the script's steps, and then the ordinary ones."""
        sample = sample.then(self._apply_mask)
        if self.script.reference_peak:
            sample = sample.then(self._rescale_reference, sample.gather(_reference_peak, _largest))
        if self.first_fit:
            sample = sample.then(self._apply_first_fit, self.first_fit.fit(sample))
        return super().fit(sample, by_scene, known)

    def _apply_mask(self, tile: Tile) -> StepResult:
        # The steps that follow could hide a value that is no number.
        finite = np.isfinite(tile.prediction).all() and np.isfinite(tile.reference).all()
        fault = "" if finite else self.masking.find_fault(tile)
        masked = self.masking.apply(tile)
        if far := self.script.far_reference:
            masked.reference[masked.prediction > far] = far
        return StepResult(masked, fault)

    def _rescale_reference(self, tile: Tile, peak: float) -> Tile:
        factor = ratio(self.script.reference_peak, float(peak), 1.0)
        further = {**tile.further, UNSCALED_REFERENCE: tile.reference}
        return replace(tile, reference=tile.reference * factor, further=further)

    def _apply_first_fit(self, tile: Tile, fit: ScaleShift) -> Tile:
        """Replace the prediction by the range that the fit in inverse range gives."""
        if fit_failed(fit):
            return invalidate_if_unfitted(tile, fit)
        is_disparity = self.first_fit and self.first_fit.disparity
        with np.errstate(all="ignore"):
            inverse = tile.prediction if is_disparity else 1 / np.maximum(tile.prediction, TINY)
            ranges = 1 / (fit[0] * inverse + fit[1])
        ranges[np.isposinf(ranges)] = 0
        return replace(tile, prediction=ranges.clip(0, self.script.median_after_fit, out=ranges))


def _reference_peak(tile: Tile) -> float:
    return _peak(tile.reference, tile.supported())


def _peak(values: Any, mask: Any) -> float:
    return float(values.max(initial=0, where=True if mask is None else mask))


class ScriptMeasure(RangeMeasure):
    """Range under a script. Each sum is scaled so that it gives the script's mean of its image.

    Areas stay as they are. So coverage counts as everywhere else, and pooling weighs each image's
    mean by its mask, as the scripts do.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.script.stereo:
            span, (height, width) = self.script.stereo[1] - self.script.stereo[2], self.grid.shape
            if abs(width * span / 360 - height) >= 1:
                raise InputError(
                    f"The script of {self.script.paper} takes a band of {span:g}°, as 1920 x "
                    f"{1920 * span / 360:g} pixels are, and the reference is {width} x {height}. "
                    "For its errors of range alone, give weighting='pixel' (--weighting pixel) "
                    "without a preset."
                )

    @property
    def script(self) -> Script:
        """The script's rules."""
        return cast(Script, self.options.script)

    @cached_property
    def preparation(self) -> Preparation:
        """The ordinary steps, with the script's bounds, median and further steps."""
        script, plain = self.script, super().preparation
        low, high = plain.caps or UNBOUNDED
        high = math.nextafter(high, 0) if script.open_caps == "both" else high
        caps, alignment = (math.nextafter(max(low, 0), math.inf), high), plain.alignment
        if isinstance(alignment, MedianRatio):
            alignment = replace(alignment, midpoint=script.midpoint_median)
        clip = _narrow(plain.clip, script.prediction_floor, math.inf)
        steps: dict[str, Any] = {
            "clip": _narrow(clip, -math.inf, script.ceiling),
            "clip_reference": _narrow(plain.clip_reference, script.reference_floor, math.inf),
            "lowest": ANY_FINITE if script.negative or script.floor else plain.lowest,
        }
        if script.reweighted_steps and isinstance(alignment, LeastSquares):
            scale = ReweightedScale(script.reweighted_steps, (TINY, high), alignment.weights)
            return Preparation(caps, scale, **steps)
        before_fit = script.floor, script.far_reference, script.reference_peak
        if not any(before_fit) and not script.median_after_fit:
            return Preparation(caps, alignment and replace(alignment, caps=caps), **steps)
        alignment, first_fit = alignment and replace(alignment, caps=None), None
        if script.median_after_fit and isinstance(alignment, LeastSquares):
            first_fit = alignment
            alignment = MedianRatio.for_rows(
                None, first_fit.weights, self.grid.width, first_fit.lenient
            )
        floors = _narrow(None, script.floor, math.inf)
        masking = Preparation(caps, None, floors, floors, steps["lowest"])
        return ScriptPreparation(
            None, alignment, **steps, script=script, masking=masking, first_fit=first_fit
        )

    @cached_property
    def _log_floor(self) -> float:
        return (self.script.log_floor or TINY) if self.options.asks_for(LOG_METRICS) else math.inf

    def statistics(self) -> Sequence[Statistic]:
        """Add those of any disparity."""
        return (*super().statistics(), *(DISPARITY_STATISTICS if self.script.stereo else ()))

    def _run_kernel(
        self, tile: Tile, preparation: Preparation, fit: ScaleShift | None = None
    ) -> StepResult:
        """Add the errors of any disparity d, from range = baseline · (sin θ / tan d + cos θ)."""
        result = super()._run_kernel(tile, preparation, fit)
        if not self.script.stereo:
            return result
        (baseline, top, bottom), tile = self.script.stereo, preparation.apply(tile, fit)
        rows, _ = kept = np.nonzero(tile.masks()[1])
        polar = np.radians(top + (bottom - top) * (tile.top + rows + 0.5) / self.grid.height)
        ranges = np.array([tile.prediction[kept], tile.reference[kept]])
        with np.errstate(all="ignore"):  # the kernel has reported bad values
            p, r = np.degrees(np.arctan2(np.sin(polar), ranges / baseline - np.cos(polar)))
            errors = np.abs(p - r), (p - r) ** 2, np.abs(p - r) / r
        by_row = np.array([np.bincount(rows, one, len(tile.reference)) for one in errors])
        sums = self.total(tile.rows, self.weighted(tile.rows, DISPARITY_STATISTICS, by_row))
        return StepResult({**result.value, **sums}, result.fault)

    def sum_errors(self, sample: Sample, fit: Sequence[Any]) -> Any:
        """Sum the errors, and give them the script's means."""
        if self.script.zero_prediction:
            sample = sample.then(self._replace_zeros)
        if self.script.by_maxima:
            peaks = sample.gather(self._find_peaks, _largest)
            return sample.gather(self._score_by_maxima, self._merge_by_maxima, peaks)
        return sample.gather(self._score_with_negatives, self._merge_with_negatives, *fit)

    def as_scored(self, tile: Tile, fit: ScaleShift | None = None) -> Tile:
        """Also replace the zeros, and fill what is outside the mask, if the script does."""
        tile = self._replace_zeros(tile) if self.script.zero_prediction else tile
        tile = super().as_scored(tile, fit)
        if not self.script.fill:
            return tile
        supported, comparable = tile.masks()
        tile.prediction[~supported] = tile.reference[~supported] = self.script.fill
        valid = comparable | ~supported
        return replace(tile, support=None, reference_valid=None, prediction_valid=valid)

    def comparable_share(self, sums: Sums) -> Any:
        """See `Measure.comparable_share`."""
        area = sums["comparable_area"]
        return ratio(area, area + self._filled_area(sums), 1.0)

    def _replace_zeros(self, tile: Tile) -> Tile:
        if not (zeros := tile.prediction == 0).any():
            return tile
        tile, tiny = tile.scaled(), np.float64(self.script.zero_prediction)
        return replace(tile, prediction=np.where(zeros, tiny, tile.prediction))

    def _score_with_negatives(self, tile: Tile, fit: ScaleShift | None = None) -> StepResult:
        """Return a tile's statistics, and the area of its negative predictions."""
        result = self._score_tile(tile, fit)
        if self.bin_preparations:
            area = np.array([self._negative_area(tile, own, fit) for own in self.bin_preparations])
        else:
            area = self._negative_area(tile, self.preparation, fit)
        return StepResult((result.value, area), result.fault)

    def _negative_area(self, tile: Tile, preparation: Preparation, fit: ScaleShift | None) -> Any:
        """Return the area whose prediction the script's deltas pass, or leave out, for its sign."""
        negatives = np.zeros(len(tile.reference))
        if self.script.negative and _may_reach_zero(tile, fit):
            prepared = preparation.apply(tile, fit)
            below = np.less if self.script.negative == "passes" else np.less_equal
            negatives = (below(prepared.prediction, 0) & prepared.comparable()).sum(axis=1)
        negatives = negatives * self.weights(tile.rows)
        return self.sum_by_band(tile.rows, lambda rows: {"area": negatives[rows].sum()})["area"]

    def _merge_with_negatives(self, parts: list[Any], fit: ScaleShift | None = None) -> Sums:
        sums, negatives = zip(*parts, strict=True)
        return self._to_script_means(self._merge_tiles(list(sums), fit), sum(negatives))

    def _find_peaks(self, tile: Tile) -> tuple[float, float, float]:
        """Return the maximum of each side, and the fill if a pixel takes it."""
        masked = self.preparation.apply(tile)
        supported: Any = masked.supported()
        fill = 0.0 if supported.all() else self.script.fill or 0.0
        return _peak(masked.prediction, masked.comparable()), _reference_peak(masked), fill

    def _score_by_maxima(self, tile: Tile, peaks: Any) -> StepResult:
        """Score a tile, with the relative and log errors of each side over its own maximum."""
        predicted, true = np.maximum(peaks[:2], peaks[2]).tolist()
        result = self._score_tile(tile)
        scaled = self._run_kernel(tile, self.preparation, (ratio(true, predicted), 0.0)).value
        rescaled = {name: scaled[name] for name in _BY_MAXIMA if name in scaled}
        fault = ""
        if not predicted and np.any(result.value["comparable_count"]):
            fault = "The prediction is 0 everywhere, and the script divides by its maximum."
        return StepResult({**result.value, **rescaled}, result.fault or fault)

    def _merge_by_maxima(self, parts: list[Sums], peaks: Any) -> Sums:
        """Merge the tiles, and add the errors that the fill has once each side is rescaled."""
        sums, (predicted, true) = self._merge_tiles(parts), np.maximum(peaks[:2], peaks[2])
        if peaks[2] and 0 < predicted < math.inf and sums["comparable_count"]:
            filled = self._filled_area(sums)
            quotient, log = true / predicted, math.log(true / predicted)
            errors = abs(quotient - 1), (quotient - 1) ** 2 * peaks[2], abs(log), log**2
            for name, error in zip(_BY_MAXIMA, errors, strict=True):
                if name in sums:
                    sums[name] += filled * error
        sums["squared_relative_error"] = ratio(sums["squared_relative_error"], true, 0.0)
        return self._to_script_means(sums, 0.0)

    def _filled_area(self, sums: Sums) -> Any:
        """Return the area outside the mask, if the script fills and counts it."""
        whole = self.weights(slice(0, self.grid.height)).sum() * self.grid.width
        return max(whole - sums["supported_area"], 0.0) if self.script.fill else 0.0

    def _to_script_means(self, sums: dict[str, Any], negatives: Any) -> Sums:
        """Rescale each sum, so that dividing it by its usual area gives the script's mean."""
        script, filled = self.script, self._filled_area(sums)
        area = sums["comparable_area"]  # every reference in the mask is above 0
        rescale = partial(_rescale, sums)
        rescale(("absolute_error", "squared_error", *_BY_MAXIMA[:2]), area, area + filled)
        if "log_area" in sums:
            logged = sums["log_area"]
            rescale(_LOGS, area if script.log_floor else logged, logged + filled)
            if not script.negative:  # nothing guards the logarithm of 0
                sums |= {n: np.where(logged < area * (1 - 1e-12), np.inf, sums[n]) for n in _LOGS}
        perfect = 0.0 if script.by_maxima else filled
        passed, left_out = (negatives, 0.0) if script.negative == "passes" else (0.0, negatives)
        rescale(_DELTAS, area, area + perfect - left_out, added=perfect + passed)
        sums["squared_error"] = sums["squared_error"] + (script.root_offset or 0.0) * area
        return sums


def _narrow(bounds: Any, low: float | None, high: float | None) -> Any:
    """Narrow an option's bounds by a script's. A script's bound of None changes nothing."""
    if low is None or high is None:
        return bounds
    own = bounds or UNBOUNDED
    return max(own[0], low), min(own[1], high)


def _may_reach_zero(tile: Tile, fit: ScaleShift | None) -> bool:
    """Return whether an aligned prediction can be 0 or less, which is quicker than counting."""
    scale, shift = fit or (1.0, 0.0)
    extreme = tile.prediction.min() if scale > 0 else tile.prediction.max()
    return not scale * (float(extreme) * tile.factors[0]) + shift > 0


def _rescale(
    sums: dict[str, Any], names: Sequence[str], area: Any, counted: Any, added: Any = 0.0
) -> None:
    """Make ``sum / area`` the mean over ``counted``, which is undefined if that is nothing."""
    factor = np.where(area > 0, ratio(area, counted), 0.0)
    for name in sums.keys() & names:
        own_axes = (..., None) if name == "delta_area" else ...
        sums[name] = (sums[name] + np.asarray(added)[own_axes]) * factor[own_axes]
