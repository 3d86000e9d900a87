"""From tiles of range to statistics."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Statistic, Sums
from ..tiles import Measure, Part, Sample, Tile, as_floats, as_mask, both, frozen
from .alignment import Alignment
from .declaration import (
    CONFIDENCE_METRICS,
    CORE_STATISTICS,
    COUNTS,
    DELTA_AREA,
    EVALUATOR,
    LOG_METRICS,
    LOG_STATISTICS,
    THRESHOLD_DIM,
    RangeOptions,
)
from .kernels import error_sums, log_sums
from .quantiles import confidence_figures

UNSCALED = ("relative", "disparity")
"""The units of a prediction that is a range only after alignment."""
_ANY_FINITE = -sys.float_info.max
_RANKED = "ranked"


@dataclass(frozen=True)
class RangeMeasure(Measure[RangeOptions]):
    """Radial range. Without options, one kernel reads each tile once."""

    prediction_units: str | None = None

    evaluator = EVALUATOR

    def __post_init__(self) -> None:
        align, units = self.options.align, self.prediction_units
        if units == "disparity" and align != "inverse_affine":
            raise InputError(
                "The prediction is a disparity, known up to a scale and a shift. "
                "Give align='inverse_affine' and clip=(low, high)."
            )
        if units == "relative" and not align:
            raise InputError("The prediction is relative. Give an alignment, as in align='median'.")

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the options need."""
        logs = LOG_STATISTICS if self.options.asks_for(LOG_METRICS) else ()
        deltas = (DELTA_AREA,) if self.options.delta_thresholds else ()
        return (*CORE_STATISTICS, *COUNTS, *logs, *deltas)

    def coords(self) -> dict[str, Any]:
        """Label the further thresholds."""
        thresholds = self.options.delta_thresholds
        return {THRESHOLD_DIM: list(thresholds)} if thresholds else {}

    def plan(self, sample: Sample) -> Any:
        """Fit the alignment, if there is one, and then sum the errors."""
        options = self.options
        capped = options.min_range is not None or options.max_range is not None
        adjusted = capped or options.align or options.clip or options.clip_reference
        if not (adjusted or options.delta_thresholds or options.asks_for(LOG_METRICS)):
            return sample.gather(self._plain_sums, self._finish)
        fit = [self._alignment.fit(sample)] if options.align else []
        return sample.gather(self._adjusted_sums, self._finish, *fit)

    @property
    def _alignment(self) -> Alignment:
        disparity = self.prediction_units == "disparity"
        return Alignment(str(self.options.align), disparity, self._capped_strips, self.weights)

    def _plain_sums(self, tile: Tile) -> Part:
        per_row, suspect = self._core_sums(tile, lowest=0.0)
        fault = self._check(tile, lowest=0.0) if suspect else ""
        return self._with_confidence(tile, self.total(tile.rows, per_row), fault)

    def _adjusted_sums(self, tile: Tile, *fit: Any) -> Part:
        options = self.options
        signed = options.clip or options.align == "affine"
        parts = []
        for strip in self._capped_strips(tile):
            fault = self._check(strip, _ANY_FINITE if signed else 0.0)
            # What lies under a false mask may overflow or be NaN.
            with np.errstate(all="ignore"):
                strip = self._adjust(strip, *fit)
                per_row = self._core_sums(strip, _ANY_FINITE)[0] | self._further_sums(strip)
            parts.append(self._with_confidence(strip, per_row, fault))
        per_row = {name: np.concatenate([p.value[name] for p in parts]) for name in parts[0].value}
        ranked = {_RANKED: per_row.pop(_RANKED)} if _RANKED in per_row else {}
        faults = (part.fault for part in parts if part.fault)
        return Part({**self.total(tile.rows, per_row), **ranked}, next(faults, ""))

    def _capped_strips(self, tile: Tile) -> Iterator[Tile]:
        low, high = self.options.min_range, self.options.max_range
        for strip in tile.strips():
            reference, valid = frozen(strip.reference, np.float64), strip.reference_valid
            # NaN is outside no cap, and stays an error.
            valid = both(valid, None if low is None else ~(reference < low))
            valid = both(valid, None if high is None else ~(reference > high))
            prediction = frozen(strip.prediction, np.float64)
            yield replace(strip, prediction=prediction, reference=reference, reference_valid=valid)

    def _adjust(self, strip: Tile, fit: Any = None) -> Tile:
        options, prediction, reference = self.options, strip.prediction, strip.reference
        valid = strip.prediction_valid
        if fit:
            prediction = self._alignment.apply(prediction, fit, options.clip)
            if np.isnan(fit[0]):  # nothing could be fitted, so nothing is comparable
                valid = np.zeros(prediction.shape, bool)
        if options.clip:
            prediction = prediction.clip(*options.clip)
        if options.clip_reference:
            reference = reference.clip(*options.clip_reference)
        return replace(strip, prediction=prediction, reference=reference, prediction_valid=valid)

    def _core_sums(self, tile: Tile, lowest: float) -> tuple[dict[str, Any], bool]:
        width = tile.reference.shape[1]
        sums, suspect = error_sums(
            as_floats(tile.prediction),
            as_floats(tile.reference),
            as_mask(tile.support, width),
            as_mask(tile.reference_valid, width),
            as_mask(tile.prediction_valid, width),
            lowest,
        )
        per_row = self.weighted(tile.rows, CORE_STATISTICS, sums)
        for count, line in zip(COUNTS, sums[:3].astype(np.int64), strict=True):
            per_row[count.name] = line
        return per_row, suspect

    def _further_sums(self, strip: Tile) -> dict[str, Any]:
        options, p, r = self.options, strip.prediction, strip.reference
        logs, per_row = options.asks_for(LOG_METRICS), {}
        if logs or options.delta_thresholds:
            positive = as_mask(both(strip.comparable(), (p > 0) & (r > 0)), r.shape[1])
        if logs:
            per_row = self.weighted(strip.rows, LOG_STATISTICS, log_sums(np.log(p / r), positive))
        if options.delta_thresholds:
            quotient = np.maximum(p, r) / np.minimum(p, r)
            counts = [(positive & (quotient < t)).sum(axis=1) for t in options.delta_thresholds]
            per_row[DELTA_AREA.name] = (np.array(counts) * self.weights(strip.rows)).T
        return per_row

    def _check(self, tile: Tile, lowest: float) -> str:
        """Refuse a bad reference, and describe a bad prediction."""

        def outside(values: NDArray[Any], low: float) -> NDArray[np.bool_]:
            return ~((values >= np.float64(low)) & (values < np.inf))

        if complaint := tile.complaint("reference", outside(tile.reference, 0), tile.supported()):
            tile.refuse(complaint)
        return tile.complaint("prediction", outside(tile.prediction, lowest), tile.comparable())

    def _with_confidence(self, tile: Tile, sums: Sums, fault: str) -> Part:
        """Add the confidence, error and weight of each comparable pixel, for ranking."""
        if tile.confidence is None:
            return Part(sums, fault)
        comparable = tile.comparable()
        fault = fault or tile.complaint("confidence", ~np.isfinite(tile.confidence), comparable)
        kept = np.broadcast_to(True if comparable is None else comparable, tile.reference.shape)
        with np.errstate(invalid="ignore"):
            error = np.abs(np.subtract(tile.prediction[kept], tile.reference[kept], dtype=float))
        weights = np.repeat(self.weights(tile.rows), kept.sum(axis=1))
        ranked = np.column_stack([tile.confidence[kept], error, weights])
        return Part({**sums, _RANKED: ranked}, fault)

    def _finish(self, parts: list[Sums], fit: Any = None) -> Sums:
        ranked = [part[_RANKED] for part in parts if _RANKED in part]
        if ranked:
            parts = [{name: v for name, v in part.items() if name != _RANKED} for part in parts]
        values = dict(self.merge(parts))
        if ranked:
            figures = confidence_figures(*np.concatenate(ranked).T.copy())
            values.update(zip((m.name for m in CONFIDENCE_METRICS), figures, strict=True))
        if fit:
            values["align_scale"], values["align_shift"] = fit
        return values
