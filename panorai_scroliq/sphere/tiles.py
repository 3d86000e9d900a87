"""What the evaluators of panoramas work on: plain arrays, one rectangle of one sample at a time.

An evaluator is a `Measure`. Its ``plan`` says, through the steps of `Sample`, how tiles turn into
statistics. `WholeSample` takes those steps at once, and ``chunked.py`` builds a graph of them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, ClassVar, Generic, NoReturn, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.errors import SampleError
from ..core.metrics import Evaluator, Statistic, Sums, pool
from .grid import Grid, row_solid_angles
from .options import PanoramaOptions

Mask = NDArray[np.bool_] | None
"""None is true everywhere."""
STRIP_PIXELS = 2**16
"""Temporary arrays of this size stay in the processor's cache."""
BAND_PIXELS = 2**20
"""A panorama in memory is shared among threads in bands of this size, on every machine alike."""
OptionsType = TypeVar("OptionsType", bound=PanoramaOptions)

# glibc returns freed memory to the system unless it has seen a larger block freed, and then each
# panorama's arrays cost more in page faults than in arithmetic. This is the largest that it heeds.
np.empty(2**25 - 2**13, np.uint8)


@dataclass(frozen=True)
class Tile:
    """A prediction and its reference over one rectangle, whose corner is ``(top, left)``."""

    prediction: NDArray[Any]
    reference: NDArray[Any]
    prediction_valid: Mask = None
    reference_valid: Mask = None
    support: Mask = None
    confidence: NDArray[Any] | None = None
    top: int = 0
    left: int = 0
    name: str = ""
    fault: str = ""
    """The first fault of the prediction. One that could not be read is invalid everywhere."""

    @property
    def rows(self) -> slice:
        """The rows of the panorama that this tile covers."""
        return slice(self.top, self.top + self.reference.shape[-2])

    def supported(self) -> Mask:
        """Mark where there is support and a valid reference."""
        return both(self.support, self.reference_valid)

    def comparable(self) -> Mask:
        """Mark where there is support and both sides are valid."""
        return both(self.supported(), self.prediction_valid)

    def planes(self) -> tuple[NDArray[Any], ...]:
        """Prepare for a kernel: both sides' numbers, the support, and both sides' validity."""
        masks = self.support, self.reference_valid, self.prediction_valid
        ready = (as_mask(mask, self.reference.shape[-1]) for mask in masks)
        return as_floats(self.prediction), as_floats(self.reference), *ready

    def strips(self, pixels: int = STRIP_PIXELS) -> Iterator["Tile"]:
        """Cut the tile into a few rows at a time."""
        height, width = self.reference.shape[-2:]
        step = max(pixels // width, 1)
        arrays = {name: a for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        for start in range(0, height, step):
            cut: Any = {name: a[..., start : start + step, :] for name, a in arrays.items()}
            yield replace(self, top=self.top + start, **cut)

    def complaint(self, side: str, bad: NDArray[np.bool_], mask: Mask, way_out: str = "") -> str:
        """Describe the first bad pixel under a mask, if there is one."""
        found = bad if mask is None else bad & mask
        if not found.any():
            return ""
        index = np.unravel_index(found.argmax(), found.shape)
        owner = "prediction" if side == "confidence" else side
        return (
            f"The {side} is {getattr(self, side)[index]} at row {self.top + index[-2]}, column "
            f"{self.left + index[-1]}, where it is valid and supported. "
        ) + (
            way_out
            or f"Mark such pixels invalid, with ps.erp(..., valid=), {owner}_validity= or "
            f"--{owner}-invalid."
        )

    def refuse(self, reason: str) -> NoReturn:
        """Stop the whole run, as a fault in the reference must."""
        raise sample_error(self.name, reason)


def sample_error(name: str, reason: str) -> SampleError:
    """Put the sample's name, if it has one, before a reason."""
    return SampleError(f"In {name}: {reason}" if name else reason)


@dataclass(frozen=True)
class Part:
    """What a step gave, with the first fault of the prediction that was met on the way."""

    value: Any
    fault: str = ""


def take_step(function: Callable[..., Any], *inputs: Any) -> Part:
    """Call a function on tiles, parts and lists of parts, passing their faults on."""
    faults = []

    def unwrap(given: Any) -> Any:
        if isinstance(given, list):
            return [unwrap(item) for item in given]
        faults.append(given.fault)
        return given.value if isinstance(given, Part) else given

    result = function(*map(unwrap, inputs))
    value = unwrap(result) if isinstance(result, Part) else result
    return Part(value, next(filter(None, faults), ""))


def changed(change: Callable[..., Any], tile: Tile, *given: Part) -> Tile:
    """Take a step from a tile to a tile, which keeps the first fault."""
    part = take_step(change, tile, *given)
    return replace(part.value, fault=part.fault)


@dataclass(frozen=True)
class Window:
    """Full-width rows from ``top`` on. Those in ``rows`` are scored; the rest is their halo."""

    planes: tuple[NDArray[Any], ...]
    top: int
    rows: slice


class Sample(Protocol):
    """The steps that a plan can take. Each function may return a `Part`, to report a fault."""

    def gather(self, each: Callable[..., Any], merge: Callable[..., Any], *given: Any) -> Any:
        """Read the sample once: ``merge([each(tile, *given), ...], *given)``."""

    def then(self, change: Callable[..., Any], *given: Any) -> "Sample":
        """Give the sample whose tiles are ``change(tile, *given)``, such as aligned ones."""

    def windows(
        self,
        prepare: Callable[[Tile], Any],
        join: Callable[[list[Any]], tuple[NDArray[Any], ...]],
        each: Callable[[Window], Any],
        merge: Callable[[list[Any]], Any],
        halo: int,
    ) -> Any:
        """Prepare tiles, join them from west to east, and merge what each window gives."""


@dataclass(frozen=True)
class WholeSample:
    """A sample that is one tile."""

    tile: Tile
    threads: int = 0
    """How many threads share a large tile. It is 0 where dask supplies them."""

    def gather(self, each: Any, merge: Any, *given: Part) -> Part:
        """See `Sample.gather`."""
        if not self.threads or self.tile.reference.size <= BAND_PIXELS:
            return take_step(merge, [take_step(each, self.tile, *given)], *given)
        with ThreadPoolExecutor(self.threads) as pool:
            bands = self.tile.strips(BAND_PIXELS)
            parts = list(pool.map(lambda band: take_step(each, band, *given), bands))
        return take_step(merge, parts, *given)

    def then(self, change: Any, *given: Part) -> "WholeSample":
        """See `Sample.then`."""
        return replace(self, tile=changed(change, self.tile, *given))

    def windows(self, prepare: Any, join: Any, each: Any, merge: Any, halo: int) -> Part:
        """See `Sample.windows`."""
        band = take_step(join, [take_step(prepare, self.tile)])
        scored = take_step(lambda planes: each(Window(planes, 0, self.tile.rows)), band)
        return take_step(merge, [scored])


@dataclass(frozen=True)
class Measure(Generic[OptionsType]):
    """One evaluator with its options, on one grid."""

    options: OptionsType
    grid: Grid

    evaluator: ClassVar[Evaluator]
    holds: ClassVar[str] = "numbers"
    """What the values are: ``numbers``, ``labels`` or a ``mask``."""
    own_dims: ClassVar[tuple[str, ...]] = ()
    """The axes of a value before its rows and columns."""

    def plan(self, sample: Sample) -> Any:
        """Take the steps from a sample's tiles to its statistics."""
        raise NotImplementedError

    def statistics(self) -> Sequence[Statistic]:
        """List the statistics that the plan gives."""
        return self.evaluator.statistics

    def coords(self) -> dict[str, Any]:
        """Label the dimensions that statistics and metrics add."""
        return {}

    def weights(self, rows: slice) -> NDArray[np.float64]:
        """Give the weight of one pixel in each of some rows."""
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
        """Give the statistics and the metrics of one whole sample, or raise its fault."""
        part = self.plan(WholeSample(tile))
        if part.fault:
            tile.refuse(part.fault)
        metrics = self.evaluator.metrics(self.options)
        return {m.name: m.formula(part.value) if m.formula else None for m in metrics} | part.value


def _stack(parts: Sequence[Sums]) -> Sums:
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


@lru_cache(maxsize=16)
def _first_rows(grid: Grid, edges: tuple[float, ...]) -> NDArray[np.intp]:
    """Give each band's first row. A centre that lies on an edge belongs to the south."""
    return np.searchsorted(-grid.lat().round(9), -np.round(edges, 9))


def both(first: Mask, second: Mask) -> Mask:
    """Intersect two masks."""
    if first is None or second is None:
        return second if first is None else first
    return first & second


def frozen(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """Give a contiguous, read-only view, so that each kernel is compiled for few types."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def as_floats(array: NDArray[Any]) -> NDArray[Any]:
    """Prepare values for a kernel: as float32 if that loses nothing, or else as float64."""
    return frozen(array, np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def as_mask(mask: Mask, width: int) -> NDArray[np.bool_]:
    """Prepare a mask for a kernel. One that is all true is a single row, used for every row."""
    return _true_row(width) if mask is None else frozen(mask)


@lru_cache(maxsize=16)
def _true_row(width: int) -> NDArray[np.bool_]:
    return frozen(np.ones((1, width), bool))
