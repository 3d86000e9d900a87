"""The base of every evaluator of panoramas: a plan from tiles to statistics, and their weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Statistic, Sums, pool
from ...runs.evaluator import Evaluator
from ..geometry.arrays import as_array, require_dtype
from ..geometry.grid import Grid, row_solid_angles
from .declaration import PanoramaOptions
from .tiles import Sample, Tile, WholeSample

OptionsType = TypeVar("OptionsType", bound=PanoramaOptions)


@dataclass(frozen=True)
class Measure(Generic[OptionsType]):
    """One evaluator with its options, on one grid."""

    options: OptionsType
    grid: Grid

    evaluator: ClassVar[Evaluator]

    def plan(self, sample: Sample) -> Any:
        """Take the steps from a sample's tiles to its statistics."""
        raise NotImplementedError

    def prepare(self, sample: Sample) -> tuple[Sample, Any]:
        """Return the sample as it is compared, and its statistics, for plots to go on from."""
        return sample, self.plan(sample)

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the plan gives."""
        return self.evaluator.statistics

    def coords(self) -> dict[str, Any]:
        """Label the dimensions that statistics and metrics add."""
        return {dim: list(labels) for dim, labels in self.evaluator.axes(self.options).items()}

    def sampled_rows(self, rows: slice) -> slice:
        """Return those of some rows that notices look at: about 32 of the whole panorama."""
        step = max(self.grid.height // 32, 1)
        return slice((step // 2 - rows.start) % step, None, step)

    def further_planes(self) -> Sequence[str]:
        """Name what the plan needs in `Tile.further`."""
        return ()

    def weights(self, rows: slice) -> NDArray[np.float64]:
        """Return the weight of one pixel in each of some rows."""
        if self.options.weighting == "pixel":
            return np.ones(rows.stop - rows.start)
        return row_solid_angles(self.grid)[rows]

    def by_band(self, rows: slice, sums: Callable[[slice], Sums]) -> Sums:
        """Sum some rows as a whole or, with ``lat_bins``, each band's share of them."""
        if self.options.lat_bins is None:
            return sums(slice(0, rows.stop - rows.start))
        starts = _first_rows(self.grid, self.options.lat_bins).clip(rows.start, rows.stop)
        starts = starts - rows.start
        return _stack([sums(slice(a, b)) for a, b in pairwise(starts)])

    def total(self, rows: slice, per_row: Mapping[str, NDArray[Any]]) -> Sums:
        """Add up statistics that are given, already weighted, for each row."""
        statistics = self.evaluator.statistics
        if self.options.lat_bins is None:
            return pool(statistics, per_row)
        return self.by_band(
            rows, lambda band: pool(statistics, {name: v[band] for name, v in per_row.items()})
        )

    def weighted(
        self, rows: slice, statistics: Sequence[Statistic], row_sums: NDArray[Any]
    ) -> dict[str, NDArray[np.float64]]:
        """Weigh and name what a kernel gave: one line of sums by row for each statistic."""
        lines = row_sums * self.weights(rows)
        return {statistic.name: line for statistic, line in zip(statistics, lines, strict=True)}

    def merge(self, parts: list[Sums], *_: Any) -> Sums:
        """Add up the statistics of tiles."""
        return parts[0] if len(parts) == 1 else pool(self.evaluator.statistics, _stack(parts))

    def of_item(self, tile: Tile) -> dict[str, Any]:
        """Return the statistics and the metrics of one whole sample, or raise its fault."""
        part = self.plan(WholeSample(tile))
        if part.fault:
            tile.refuse(part.fault)
        metrics = self.evaluator.metrics(self.options)
        return {m.name: m.formula(part.value) if m.formula else None for m in metrics} | part.value


def _stack(parts: Sequence[Sums]) -> Sums:
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


@lru_cache(maxsize=16)
def _first_rows(grid: Grid, edges: tuple[float, ...]) -> NDArray[np.intp]:
    """Return each band's first row. A centre that lies on an edge belongs to the south."""
    return np.searchsorted(-grid.lat().round(9), -np.round(edges, 9))


def _one_panorama(data: Any, name: str, holds: str, shape: tuple[int, ...] | None = None) -> Any:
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


def item_tile(prediction: Any, reference: Any, holds: str, *planes: Any) -> Tile:
    """Check the arguments of a one-item function: the two values, masks and the confidence."""
    reference = _one_panorama(reference, "reference", holds)
    names = "support", "prediction_validity", "reference_validity", "confidence"
    checked = {
        name.replace("validity", "valid"): _one_panorama(
            plane, name, "numbers" if name == "confidence" else "mask", reference.shape
        )
        for name, plane in zip(names, planes, strict=False)
        if plane is not None
    }
    further = {name: checked.pop(name) for name in checked.keys() & {"confidence"}}
    prediction = _one_panorama(prediction, "prediction", holds, reference.shape)
    return Tile(prediction, reference, further=further, **checked)
