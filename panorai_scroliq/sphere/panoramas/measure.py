"""`Measure`, the base class through which an evaluator turns tiles into statistics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...core.errors import InputError, SampleError
from ...core.metrics import Statistic, Sums, pool
from ...runs.evaluator import Evaluator
from ..geometry.arrays import as_array, require_dtype
from ..geometry.grid import TIE_DEG, Grid, row_solid_angles
from .declaration import PanoramaOptions, Panoramas
from .own.plan import OwnPlan
from .tiles import Sample, Tile, WholeSample, scaled

OptionsType = TypeVar("OptionsType", bound=PanoramaOptions)


@dataclass(frozen=True)
class Measure(Generic[OptionsType]):
    """How one evaluator scores a sample, under given options and on a given grid.

    A subclass writes `plan`. It returns statistics, which are weighted sums that can be added over
    tiles and over samples. The metrics are formulas of them, in the evaluator's declaration.
    """

    options: OptionsType
    grid: Grid

    evaluator: ClassVar[Evaluator]

    def plan(self, sample: Sample) -> Any:
        """Return a sample's statistics, by the steps of `Sample`."""
        raise NotImplementedError

    def stages(self, sample: Sample) -> tuple[Sample, Any, Sequence[Any]]:
        """Run the plan. Return a sample, its statistics, and what `as_scored` needs for a tile."""
        return sample, self.plan(sample), ()

    def as_scored(self, tile: Tile, fit: Any = None) -> Tile:
        """Return a tile with the masks, and new arrays of the very values, that are compared."""
        if cast(Panoramas, self.evaluator.inputs).holds != "numbers":
            return replace(tile, prediction=tile.prediction.copy(), reference=tile.reference.copy())
        prediction, reference = map(scaled, (tile.prediction, tile.reference), tile.factors)
        return replace(tile, prediction=prediction, reference=reference, factors=(1.0, 1.0))

    def as_in(self, row: Any) -> Self:
        """Return a measure that scores one sample alone as it was scored in a result's row."""
        return self

    def bin_masks(self, tile: Tile, fit: Any = None) -> list[Any]:
        """Return the pixels of each bin, if statistics are kept by bins that are not bands."""
        return []

    def comparable_share(self, sums: Sums) -> Any:
        """Return ``comparable_area`` over the area that `as_scored` marks as comparable."""
        return 1.0

    def score(self, sample: Sample) -> Any:
        """Run the plan, and then any own metrics."""
        return OwnPlan(self).run(sample) if self.options.own_metrics else self.plan(sample)

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the result keeps."""
        return self.evaluator.statistics

    def coords(self) -> dict[str, Any]:
        """Return the labels of the dimensions that statistics and metrics add."""
        return {dim: list(labels) for dim, labels in self.evaluator.axes(self.options).items()}

    def kept_rows(self) -> NDArray[np.bool_]:
        """Mark the rows within ``max_abs_lat``, which must be set."""
        return np.abs(self.grid.lat()) <= cast(float, self.options.max_abs_lat) + TIE_DEG

    @property
    def scales(self) -> bool:
        """Whether the plan applies `Tile.factors`, so that it needs no widened copy of a file."""
        return False

    def further_planes(self) -> Sequence[str]:
        """Return the names of the planes that the plan needs in `Tile.further`."""
        return ()

    def weights(self, rows: slice) -> NDArray[np.float64]:
        """Return the weight of one pixel in each of some rows."""
        if self.options.weighting == "pixel":
            return np.ones(rows.stop - rows.start)
        return row_solid_angles(self.grid)[rows]

    def sum_by_band(self, rows: slice, sums: Callable[[slice], Sums]) -> Sums:
        """Call ``sums`` on all of a tile's rows or, with ``lat_bins``, on each band's share."""
        if self.options.lat_bins is None:
            return sums(slice(0, rows.stop - rows.start))
        starts = _first_rows(self.grid, self.options.lat_bins).clip(rows.start, rows.stop)
        starts = starts - rows.start
        return stack_sums([sums(slice(a, b)) for a, b in pairwise(starts)])

    def total(self, rows: slice, per_row: Mapping[str, NDArray[Any]]) -> Sums:
        """Add up weighted statistics over a tile's rows, by band if there are ``lat_bins``."""
        statistics = self.evaluator.statistics
        if self.options.lat_bins is None:
            return pool(statistics, per_row)
        return self.sum_by_band(
            rows, lambda band: pool(statistics, {name: v[band] for name, v in per_row.items()})
        )

    def weighted(
        self, rows: slice, statistics: Sequence[Statistic], row_sums: NDArray[Any]
    ) -> dict[str, NDArray[np.float64]]:
        """Weigh and name a kernel's sums, which are over (statistic, row)."""
        lines = row_sums * self.weights(rows)
        return {statistic.name: line for statistic, line in zip(statistics, lines, strict=True)}

    def merge(self, parts: list[Sums], *_: Any) -> Sums:
        """Add up the statistics of tiles."""
        return parts[0] if len(parts) == 1 else pool(self.evaluator.statistics, stack_sums(parts))

    def score_item(self, tile: Tile) -> dict[str, Any]:
        """Return the statistics and the metrics of one whole sample, or raise its fault."""
        result = self.score(WholeSample(tile))
        if result.fault:
            raise SampleError(result.fault)
        sums, metrics = result.value, self.evaluator.metrics(self.options)
        return {m.name: m.formula(sums) if m.formula else None for m in metrics} | sums


def stack_sums(parts: Sequence[Sums]) -> Sums:
    """Stack each statistic of several parts along a new first axis."""
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


@lru_cache(maxsize=16)
def _first_rows(grid: Grid, edges: tuple[float, ...]) -> NDArray[np.intp]:
    """Return each band's first row. A centre that lies on an edge belongs to the south."""
    return np.searchsorted(-grid.lat().round(9), -np.round(edges, 9))


def tile_from_arrays(
    holds: str,
    prediction: ArrayLike,
    reference: ArrayLike,
    support: ArrayLike | None,
    prediction_validity: ArrayLike | None,
    reference_validity: ArrayLike | None,
    confidence: ArrayLike | None = None,
) -> Tile:
    """Validate the arrays that a function of `ps.evaluation` was given, and make them a tile."""
    truth = _validate_plane(reference, "reference", holds)

    def optional(data: ArrayLike | None, name: str, kind: str = "mask") -> Any:
        return None if data is None else _validate_plane(data, name, kind, truth.shape)

    return Tile(
        reference=truth,
        support=optional(support, "support"),
        prediction_valid=optional(prediction_validity, "prediction_validity"),
        reference_valid=optional(reference_validity, "reference_validity"),
        further={}
        if confidence is None
        else {"confidence": optional(confidence, "confidence", "numbers")},
        prediction=_validate_plane(prediction, "prediction", holds, truth.shape),
    )


def _validate_plane(
    data: ArrayLike, name: str, holds: str, shape: tuple[int, ...] | None = None
) -> NDArray[Any]:
    array = np.asarray(as_array(data, name))
    if array.ndim != 2 or not array.size:
        raise InputError(
            f"{name} has the shape {array.shape}, and must be one H x W panorama. "
            "Score batches with the labelled functions."
        )
    if shape and array.shape != shape:
        raise InputError(
            f"{name} has the shape {array.shape} and the reference {shape}. "
            "Nothing is resampled unasked: give both on one grid."
        )
    require_dtype(array, name, holds)
    return array
