"""From tiles of range to statistics."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.metrics import BIN_EDGES, RANGE_BIN_DIM, Statistic, Sums, pool
from ..panoramas.measure import Measure
from ..panoramas.tiles import Sample, StepResult, Tile
from . import declaration
from .confidence import confidence_fault, confidence_figures, pixel_table
from .declaration import CONFIDENCE_METRICS, EVALUATOR, LOG_METRICS, RangeOptions
from .kernels import CORE_LINES, LOG_LINES, TINY, error_sums, raw_moments
from .notices import EVIDENCE
from .preparation import Preparation, ScaleShift

UNSCALED = ("relative", "disparity")
"""The units of a prediction that is a range only after alignment."""
_RANKED = "ranked"


@dataclass(frozen=True)
class RangeMeasure(Measure[RangeOptions]):
    """Radial range. After any alignment is fitted, one kernel reads each tile once."""

    prediction_units: str | None = None
    reference_dtype: str | None = None
    """With it, a reference that rounding has put just beyond a cap is on the cap."""

    evaluator = EVALUATOR

    def __post_init__(self) -> None:
        if need := self.options.unmet_need(self.prediction_units):
            raise InputError(need)
        _ = self._shape  # which refuses what is too large

    @cached_property
    def _shape(self) -> Measure[RangeOptions] | None:
        if not self.options.shape_statistics:
            return None
        from .shape.measure import ShapeMeasure

        return ShapeMeasure(self.options, self.grid)

    @cached_property
    def preparation(self) -> Preparation:
        """The caps, the alignment and the clipping."""
        weights = self.weights(slice(0, self.grid.height))
        disparity = self.prediction_units == "disparity"
        return Preparation.of(
            self.options, weights, self.grid.width, disparity, self.reference_dtype
        )

    @cached_property
    def bins(self) -> list[Preparation]:
        """The preparation of each bin of range, if there are bins."""
        edges = self.options.range_bins
        return self.preparation.by_range(edges, self.reference_dtype) if edges else []

    def coords(self) -> dict[str, Any]:
        """Add the edges of any bins. Each is labelled by its lower one."""
        if not (low := list(self.options.range_bins or ())):
            return super().coords()
        edges = zip(BIN_EDGES[RANGE_BIN_DIM], (low, [*low[1:], math.inf]), strict=True)
        labels = {name: (RANGE_BIN_DIM, values) for name, values in edges}
        return super().coords() | {RANGE_BIN_DIM: low} | labels

    @cached_property
    def _log_floor(self) -> float:
        """Predictions above this have a logarithm. It is infinite where none is wanted."""
        return TINY if self.options.asks_for(LOG_METRICS) else math.inf

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the options need."""
        logs = declaration.LOG_STATISTICS if self.options.asks_for(LOG_METRICS) else ()
        deltas = (declaration.DELTA_AREA,) if self.options.delta_thresholds else ()
        further = *logs, *deltas, *self.options.shape_statistics
        return (*declaration.CORE_STATISTICS, *declaration.PIXEL_COUNTS, *further)

    def further_planes(self) -> Sequence[str]:
        """Ask for the confidence, if a metric ranks by it."""
        return ("confidence",) if self.options.asks_for(CONFIDENCE_METRICS) else ()

    def plan(self, sample: Sample) -> Any:
        """Fit the alignment, if there is one, and then sum the errors."""
        sample, fit = self.preparation.fit(sample)
        scored = self.scored(sample, fit)
        if self._shape is None:
            return scored
        shape = self._shape.plan(sample.then(self._once_scored, scored, *fit))
        return sample.combine(operator.or_, scored, shape)

    def prepare(self, sample: Sample) -> tuple[Sample, Any]:
        """Apply the caps, the alignment and the clipping."""
        sample, fit = self.preparation.fit(sample)
        scored = self.scored(sample.then(partial(replace, further={})), fit)
        return sample.then(self.preparation.apply, *fit), scored

    def _once_scored(self, tile: Tile, scored: Sums, fit: ScaleShift | None = None) -> Tile:
        """Prepare a tile once it is ``scored``, so that tiles need not wait in memory for both."""
        steps = self.preparation
        unchanged = not (fit or steps.caps or steps.clip or steps.clip_reference)
        return tile if unchanged else steps.apply(tile, fit)

    def scored(self, sample: Sample, fit: Sequence[Any]) -> Any:
        """Sum the errors of what `Preparation.fit` gave."""
        return sample.gather(self._of_tile, self._of_sample, *fit)

    def sums(
        self, tile: Tile, preparation: Preparation, fit: ScaleShift | None = None
    ) -> StepResult:
        """Return the statistics of one tile, with any fault of its prediction."""
        ratios, logs = np.array(self.options.delta_thresholds, float), self._log_floor < math.inf
        log_floor = self._log_floor if logs or len(ratios) else None
        steps = preparation.for_kernel(tile, fit)
        lines, suspect, zeros, peak = error_sums(*steps, preparation.lowest, log_floor, ratios)
        core, logarithms, within = np.split(lines, [CORE_LINES, CORE_LINES + LOG_LINES])
        per_row = self.weighted(tile.rows, declaration.CORE_STATISTICS, core)
        for count, line in zip(declaration.PIXEL_COUNTS, core[:3].astype(np.int64), strict=True):
            per_row[count.name] = line
        if logs:
            per_row |= self.weighted(tile.rows, declaration.LOG_STATISTICS, logarithms)
        if len(ratios):
            per_row[declaration.DELTA_AREA.name] = (within * self.weights(tile.rows)).T
        suspect = suspect or bool(fit and math.isnan(fit[0]))  # a bad value spoils a fit
        probed = range(len(tile.reference))[self.sampled_rows(tile.rows)]
        evidence = {
            "raw_zeros": zeros,
            "raw_peak": peak,
            "any_invalid": tile.reference_valid is not None and not tile.reference_valid.all(),
            "raw_moments": raw_moments(*steps[:2], probed.start, probed.step),
        }
        fault = preparation.fault(tile) if suspect else ""
        return StepResult({**self.total(tile.rows, per_row), **evidence}, fault)

    def _by_range(self, tile: Tile, fit: ScaleShift | None) -> StepResult:
        parts = [self.sums(tile, own, fit) for own in self.bins]
        stacked = {name: np.stack([part.value[name] for part in parts]) for name in parts[0].value}
        fault = self.preparation.fault(tile) if any(part.fault for part in parts) else ""
        return StepResult(stacked | pool(EVIDENCE, stacked), fault)

    def _of_tile(self, tile: Tile, fit: ScaleShift | None = None) -> StepResult:
        part = self._by_range(tile, fit) if self.bins else self.sums(tile, self.preparation, fit)
        if "confidence" not in tile.further:
            return part
        tile = self.preparation.apply(tile, fit)
        ranked = {_RANKED: pixel_table(tile, self.weights(tile.rows))}
        return StepResult({**part.value, **ranked}, part.fault or confidence_fault(tile))

    def _of_sample(self, parts: list[Sums], fit: ScaleShift | None = None) -> Sums:
        ranked = [part[_RANKED] for part in parts if _RANKED in part]
        if ranked:
            parts = [{name: v for name, v in part.items() if name != _RANKED} for part in parts]
        values = dict(self.merge(parts))
        if ranked:
            figures = confidence_figures(np.concatenate(ranked))
            values.update(zip((m.name for m in CONFIDENCE_METRICS), figures, strict=True))
        if fit:
            values["align_scale"], values["align_shift"] = fit
        return values
