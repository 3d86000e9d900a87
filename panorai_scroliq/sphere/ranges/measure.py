"""The plan that turns tiles of range into statistics."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ...core.errors import InputError
from ...core.metrics import BIN_EDGES, RANGE_BIN_DIM, Floats, Statistic, Sums, pool
from ..panoramas.measure import Measure, stack_sums
from ..panoramas.tiles import Sample, StepResult, Tile
from .confidence import confidence_fault, confidence_figures, pixel_table
from .declaration import (
    CONFIDENCE_METRICS,
    CORE_STATISTICS,
    DELTA_AREA,
    EVALUATOR,
    EVIDENCE,
    LOG_METRICS,
    LOG_STATISTICS,
    PIXEL_COUNTS,
    RangeOptions,
)
from .kernels import CORE_LINES, LOG_LINES, TINY, error_sums
from .preparation import ANY_FINITE, Preparation, ScaleShift, fit_failed

UNSCALED_REFERENCE = "unscaled_reference"
"""The plane in which a script that rescales the reference keeps it as it was."""
_PIXEL_TABLE = "pixel_table"
_CORE_NAMES = [statistic.name for statistic in (*CORE_STATISTICS, *PIXEL_COUNTS)]
_LOG_NAMES = [statistic.name for statistic in LOG_STATISTICS]


@dataclass(frozen=True)
class RangeMeasure(Measure[RangeOptions]):
    """Scores radial range. After any alignment is fitted, one kernel reads each tile once."""

    prediction_units: str | None = None
    reference_dtype: str | None = None
    """If it is given, a reference that was rounded to just beyond a cap counts as on the cap."""
    known_fit: ScaleShift | None = None
    """The alignment, if it was fitted before."""

    evaluator = EVALUATOR

    def __post_init__(self) -> None:
        if problem := self.options.unmet_need(self.prediction_units):
            raise InputError(problem)
        _ = self._shape_measure  # so that a grid that is too large for it is refused now

    @cached_property
    def _shape_measure(self) -> Measure[RangeOptions] | None:
        if not self.options.shape_statistics:
            return None
        from .shape.measure import ShapeMeasure  # here, because few runs need its kernels

        return ShapeMeasure(self.options, self.grid)

    @cached_property
    def preparation(self) -> Preparation:
        """The caps, the alignment and the clipping."""
        weights = self.weights(slice(0, self.grid.height))
        disparity = self.prediction_units == "disparity"
        return Preparation.from_options(
            self.options, weights, self.grid.width, disparity, self.reference_dtype
        )

    @cached_property
    def bin_preparations(self) -> list[Preparation]:
        """For each of the ``range_bins``, the preparation whose caps are the bin's edges."""
        edges = self.options.range_bins
        return self.preparation.split_by_range(edges, self.reference_dtype) if edges else []

    @cached_property
    def _log_floor(self) -> float:
        """Only predictions above this enter the log errors. It is infinite if none is wanted."""
        return TINY if self.options.asks_for(LOG_METRICS) else math.inf

    def coords(self) -> dict[str, Any]:
        """Add the edges of any range bins. A bin is labelled by its lower edge."""
        if not self.options.range_bins:
            return super().coords()
        low = list(self.options.range_bins)
        edges = zip(BIN_EDGES[RANGE_BIN_DIM], (low, [*low[1:], math.inf]), strict=True)
        labels = {name: (RANGE_BIN_DIM, values) for name, values in edges}
        return super().coords() | {RANGE_BIN_DIM: low} | labels

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the options need."""
        logs = LOG_STATISTICS if self.options.asks_for(LOG_METRICS) else ()
        deltas = (DELTA_AREA,) if self.options.delta_thresholds else ()
        return (*CORE_STATISTICS, *PIXEL_COUNTS, *logs, *deltas, *self.options.shape_statistics)

    @property
    def scales(self) -> bool:
        """See `Measure.scales`."""
        return self._shape_measure is None

    def further_planes(self) -> Sequence[str]:
        """Ask for the confidence, if a metric needs it."""
        return ("confidence",) if self.options.asks_for(CONFIDENCE_METRICS) else ()

    def plan(self, sample: Sample) -> Any:
        """See `stages`."""
        return self.stages(sample)[1]

    def stages(self, sample: Sample) -> tuple[Sample, Any, Sequence[Any]]:
        """Fit any alignment, sum the errors, and then add the statistics of any shape metric."""
        sample, fit = self.preparation.fit(sample, bool(self.options.align_by), self.known_fit)
        sums = self.sum_errors(sample, fit)
        if self._shape_measure is None:
            return sample, sums, fit
        shape_sums = self._shape_measure.plan(sample.then(self._prepare_for_shape, sums, *fit))
        return sample, sample.combine(operator.or_, sums, shape_sums), fit

    def as_in(self, row: Any) -> Self:
        """Take the fit of the sample's scene."""
        if not self.options.align_by:
            return self
        fit = row["align_scale"].item(), row["align_shift"].item()
        return replace(self, options=replace(self.options, align_by=None), known_fit=fit)

    def as_scored(self, tile: Tile, fit: ScaleShift | None = None) -> Tile:
        """Apply the caps, the alignment and the clipping."""
        return self.preparation.apply(tile, fit)

    def bin_masks(self, tile: Tile, fit: ScaleShift | None = None) -> list[Any]:
        """Return the pixels of each of the ``range_bins``."""
        return [one.apply(tile, fit).supported() for one in self.bin_preparations]

    def _prepare_for_shape(self, tile: Tile, _: Sums, fit: ScaleShift | None = None) -> Tile:
        """Prepare a tile. It takes the sums only to run after them, so that no tile is held."""
        steps = self.preparation
        unchanged = not (fit or steps.caps or steps.clip or steps.clip_reference)
        return tile if unchanged else steps.apply(tile, fit)

    def sum_errors(self, sample: Sample, fit: Sequence[Any]) -> Any:
        """Sum the errors of the sample, under the fit, that `Preparation.fit` returned."""
        return sample.gather(self._score_tile, self._merge_tiles, *fit)

    def _score_tile(self, tile: Tile, fit: ScaleShift | None = None) -> StepResult:
        """Return a tile's statistics and, if it has a confidence, the table of its pixels."""
        if self.bin_preparations:
            result = self._run_kernel_by_bin(tile, fit)
        else:
            result = self._run_kernel(tile, self.preparation, fit)
        if "confidence" not in tile.further:
            return result
        tile = self.preparation.apply(tile, fit)
        sums = {**result.value, _PIXEL_TABLE: pixel_table(tile, self.weights(tile.rows))}
        return StepResult(sums, result.fault or confidence_fault(tile))

    def _run_kernel(
        self, tile: Tile, preparation: Preparation, fit: ScaleShift | None = None
    ) -> StepResult:
        """Run `error_sums` on a tile, and weigh and add up its sums by row."""
        ratios = np.array(self.options.delta_thresholds, float)
        log_floor = self._log_floor if self._log_floor < math.inf or len(ratios) else None
        planes, caps, inverse, linear = preparation.kernel_arguments(tile, fit)
        lowest = None if preparation.lowest == ANY_FINITE else preparation.lowest
        row_sums, suspect, zeros, peak = error_sums(
            planes, caps, inverse, linear, lowest, log_floor, ratios
        )
        sums = self.sum_by_band(
            tile.rows, partial(self._add_rows, row_sums, self.weights(tile.rows))
        )
        if (unscaled := tile.further.get(UNSCALED_REFERENCE)) is not None:
            peak = unscaled.max(initial=0, where=tile.masks()[0])
        evidence = {"raw_zeros": zeros, "raw_peak": peak}
        # The kernel only suspects a bad value, which also spoils a fit. A slower pass finds it.
        fault = preparation.find_fault(tile) if suspect or fit_failed(fit) else ""
        return StepResult({**sums, **evidence}, fault)

    def _add_rows(self, row_sums: Floats, weights: Floats, rows: slice) -> Sums:
        """Weigh, add up and name what `error_sums` gave for some rows."""
        lines, logs_end = row_sums[:, rows], CORE_LINES + LOG_LINES
        core = (lines[:CORE_LINES] * weights[rows]).sum(axis=1)
        counts = lines[: len(PIXEL_COUNTS)].sum(axis=1).astype(np.int64)
        sums = dict(zip(_CORE_NAMES, [*core, *counts], strict=True))
        if self._log_floor < math.inf:
            logs = zip(_LOG_NAMES, lines[CORE_LINES:logs_end] * weights[rows], strict=True)
            sums |= pool(LOG_STATISTICS, dict(logs))
        if self.options.delta_thresholds:
            sums[DELTA_AREA.name] = (lines[logs_end:] * weights[rows]).sum(axis=1)
        return sums

    def _run_kernel_by_bin(self, tile: Tile, fit: ScaleShift | None) -> StepResult:
        """Run the kernel once for each range bin, and stack the statistics along the bins."""
        bins = [self._run_kernel(tile, preparation, fit) for preparation in self.bin_preparations]
        stacked = stack_sums([result.value for result in bins])
        fault = self.preparation.find_fault(tile) if any(result.fault for result in bins) else ""
        return StepResult({**stacked, **pool(EVIDENCE, stacked)}, fault)

    def _merge_tiles(self, tiles: list[Sums], fit: ScaleShift | None = None) -> dict[str, Any]:
        """Add up the tiles' statistics, and add the figures that are not sums."""
        tables = [sums[_PIXEL_TABLE] for sums in tiles if _PIXEL_TABLE in sums]
        if tables:
            tiles = [{k: v for k, v in sums.items() if k != _PIXEL_TABLE} for sums in tiles]
        values = dict(self.merge(tiles))
        if tables:
            figures = confidence_figures(np.concatenate(tables) if tables[1:] else tables[0])
            values.update(zip((m.name for m in CONFIDENCE_METRICS), figures, strict=True))
        if fit:
            values["align_scale"], values["align_shift"] = fit
        return values
