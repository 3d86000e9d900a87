"""Tiles, and the steps that turn a sample's tiles into statistics.

A tile holds the plain arrays of one rectangle of one sample. Most samples are a single tile, and a
panorama that is split over dask chunks is several. An evaluator writes its plan once, with the
steps of `Sample`. `WholeSample` runs those steps at once, and `SplitSamples` makes them a graph.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ...core.errors import SampleError
from ...engine.buffers import copied

Mask = NDArray[np.bool_] | None
"""A mask of None is true everywhere."""
Step = Callable[..., Any]
"""A function in a plan. It may return a `StepResult`, to report a fault."""

STRIP_PIXELS = 2**16
"""Temporary arrays of this size stay in the processor's cache."""
BAND_PIXELS = 2**20
"""A larger panorama in memory is cut into bands for threads, the same way on any machine."""


@dataclass(frozen=True)
class Tile:
    """A prediction and its reference over one rectangle, whose corner is ``(top, left)``.

    A pixel is *supported* where the geometry covers it and the reference is valid. It is
    *comparable* where the prediction is valid too.
    """

    prediction: NDArray[Any]
    reference: NDArray[Any]
    prediction_valid: Mask = None
    reference_valid: Mask = None
    support: Mask = None
    further: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Planes such as the prediction's ``confidence``. The reference's are ``reference_NAME``."""
    top: int = 0
    left: int = 0
    name: str = ""
    """The sample's name in messages."""
    fault: str = ""
    """What is wrong with the prediction, if anything. An unreadable one is invalid everywhere."""
    factors: tuple[float, float] = (1.0, 1.0)
    """What the prediction and the reference are yet to be multiplied by. See `Measure.scales`."""

    @property
    def rows(self) -> slice:
        """The rows of the panorama that this tile covers."""
        return slice(self.top, self.top + self.reference.shape[-2])

    def supported(self) -> Mask:
        """Return the mask of the supported pixels."""
        return intersect(self.support, self.reference_valid)

    def comparable(self) -> Mask:
        """Return the mask of the comparable pixels."""
        return intersect(self.supported(), self.prediction_valid)

    def masks(self) -> tuple[NDArray[np.bool_], ...]:
        """Return the supported and the comparable pixels as arrays, never as None."""
        masks, shape = (self.supported(), self.comparable()), self.reference.shape[-2:]
        return tuple(np.broadcast_to(True, shape) if mask is None else mask for mask in masks)

    def scaled(self) -> "Tile":
        """Return the tile with its ``factors`` applied."""
        if self.factors == (1, 1):
            return self
        prediction, reference = map(scaled, (self.prediction, self.reference), self.factors)
        return replace(self, prediction=prediction, reference=reference, factors=(1.0, 1.0))

    def require_finite(self) -> str:
        """Raise if a reference pixel is not finite, and return such a fault of the prediction."""
        sides = self.prediction, self.reference
        if all(side.dtype.kind != "f" or np.isfinite(side).all() for side in sides):
            return ""
        self.reject_reference(~np.isfinite(self.reference))
        return self.describe_fault("prediction", ~np.isfinite(self.prediction), self.comparable())

    def kernel_arrays(self) -> tuple[Any, ...]:
        """Return both sides and the three masks in the types of the kernels, and the factors."""
        sides = zip((self.prediction, self.reference), self.factors, strict=True)
        planes = [as_floats(plane) if factor == 1 else read_only(plane) for plane, factor in sides]
        width = self.reference.shape[-1]
        masks = self.support, self.reference_valid, self.prediction_valid
        return *planes, *[as_mask(mask, width) for mask in masks], *self.factors

    def strips(self, pixels: int = STRIP_PIXELS) -> Iterator["Tile"]:
        """Cut the tile into strips of whole rows, each of about this many pixels."""
        height, width = self.reference.shape[-2:]
        step = max(pixels // width, 1)
        arrays = {name: a for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        for start in range(0, height, step):
            cut: Any = {name: a[..., start : start + step, :] for name, a in arrays.items()}
            further = {name: a[start : start + step] for name, a in self.further.items()}
            yield replace(self, top=self.top + start, further=further, **cut)

    def describe_fault(
        self, plane: str, bad: NDArray[np.bool_], mask: Mask, way_out: str = ""
    ) -> str:
        """Describe the first bad pixel of a named plane under a mask, or return "" for none."""
        found = bad if mask is None else bad & mask
        if not found.any():
            return ""
        index = np.unravel_index(found.argmax(), found.shape)
        side = "reference" if plane.startswith("reference") else "prediction"
        values = self.further[plane] if plane in self.further else getattr(self, plane)
        way_out = way_out or (
            f"Mark such pixels invalid, with ps.erp(..., valid=), {side}_validity= or "
            f"--{side}-invalid."
        )
        return (
            f"The {plane} is {values[index]} at row {self.top + index[-2]}, column "
            f"{self.left + index[-1]}, where it is valid and supported. {way_out}"
        )

    def reject_reference(self, bad: NDArray[np.bool_], way_out: str = "") -> None:
        """Raise if a supported pixel is bad, since a fault in the reference stops the whole run."""
        if fault := self.describe_fault("reference", bad, self.supported(), way_out):
            raise sample_error(self.name, fault)


def sample_error(name: str, reason: str) -> SampleError:
    """Return an error whose message begins with the sample's name, if it has one."""
    return SampleError(f"In {name}: {reason}" if name else reason)


@dataclass(frozen=True)
class StepResult:
    """The value that a step returned, and the first fault of the prediction that was found."""

    value: Any
    fault: str = ""


def run_step(function: Callable[..., Any], *inputs: Any) -> StepResult:
    """Call a function on tiles, on the results of earlier steps, or on lists of those.

    The function gets plain values. The result carries the first fault of an input, or else its own.
    """
    faults = []

    def unwrap(given: Any) -> Any:
        if isinstance(given, list):
            return [unwrap(item) for item in given]
        faults.append(given.fault)
        return given.value if isinstance(given, StepResult) else given

    result = function(*map(unwrap, inputs))
    value = unwrap(result) if isinstance(result, StepResult) else result
    return StepResult(value, next(filter(None, faults), ""))


def transform_tile(transform: Step, tile: Tile, *given: StepResult) -> Tile:
    """Run a step that returns a tile, and store the first fault in that tile."""
    result = run_step(transform, tile, *given)
    return replace(result.value, fault=result.fault)


@dataclass(frozen=True)
class RowWindow:
    """Full-width rows of a panorama, for a score that looks at a pixel's neighbours.

    The planes begin at row ``top``. Only ``rows`` are scored, and the rows above and below them,
    the halo, are there to be looked at.
    """

    planes: tuple[NDArray[Any], ...]
    top: int
    rows: slice

    @property
    def scored_rows(self) -> slice:
        """The rows to score, counted from the first row of the planes."""
        return slice(self.rows.start - self.top, self.rows.stop - self.top)


class Sample(Protocol):
    """The steps from which a `Measure` builds its plan.

    The result of a step may be lazy, so a plan can only hand it to later steps, as ``given``.
    """

    def gather(self, each: Step, merge: Step, *given: Any) -> Any:
        """Read the sample once: ``merge([each(tile, *given), ...], *given)``."""

    def then(self, change: Step, *given: Any) -> "Sample":
        """Return a sample whose tiles are ``change(tile, *given)``, such as aligned ones."""

    def windows(
        self, prepare: Step, join: Step, stages: Sequence[tuple[Step, int]], merge: Step
    ) -> Any:
        """Read the sample once, for a score that looks at a pixel's neighbours.

        ``prepare`` turns each tile into planes, and ``join`` joins those from west to east. A stage
        is a function of a `RowWindow`, and the height of the halo that it needs. Each stage returns
        the next one's planes for its scored rows, and ``merge`` gets what the last one returns.
        """

    def combine(self, merge: Step, *given: Any) -> Any:
        """Return ``merge(*given)`` of earlier results, without reading the sample."""


@dataclass(frozen=True)
class WholeSample:
    """A sample that is one tile, on which each step runs at once."""

    tile: Tile
    threads: int = 0
    """How many threads share a large tile. It is 0 inside a dask task."""

    def gather(self, each: Step, merge: Step, *given: StepResult) -> StepResult:
        """See `Sample.gather`."""
        size = self.tile.reference.size
        if not self.threads or size <= BAND_PIXELS:
            return run_step(merge, [run_step(each, self.tile, *given)], *given)
        with ThreadPoolExecutor(self.threads) as pool:
            # Each band has an overhead in Python, and four threads already saturate the memory.
            bands = self.tile.strips(max(BAND_PIXELS, min(size // 4, 2 * BAND_PIXELS)))
            parts = list(pool.map(lambda band: run_step(each, band, *given), bands))
        return run_step(merge, parts, *given)

    def then(self, change: Step, *given: StepResult) -> "WholeSample":
        """See `Sample.then`."""
        return replace(self, tile=transform_tile(change, self.tile, *given))

    def windows(
        self, prepare: Step, join: Step, stages: Sequence[tuple[Step, int]], merge: Step
    ) -> StepResult:
        """See `Sample.windows`."""
        band = run_step(join, [run_step(prepare, self.tile)])
        for each, _ in stages:
            band = run_step(each, run_step(partial(RowWindow, top=0, rows=self.tile.rows), band))
        return run_step(merge, [band])

    def combine(self, merge: Step, *given: StepResult) -> StepResult:
        """See `Sample.combine`."""
        return run_step(merge, *given)


def side_by_side(tiles: list[tuple[NDArray[Any], ...]]) -> tuple[NDArray[Any], ...]:
    """Join the planes of tiles that lie in one band of rows, from west to east."""
    if len(tiles) == 1:
        return tiles[0]
    return tuple(np.concatenate(pieces, axis=-1) for pieces in zip(*tiles, strict=True))


def intersect(first: Mask, second: Mask) -> Mask:
    """Intersect two masks."""
    if first is None or second is None:
        return second if first is None else first
    return first & second


def read_only(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """Return a contiguous, read-only view, so that each kernel is compiled for few types."""
    dtype = dtype or array.dtype
    view = (
        array.view() if array.dtype == dtype and array.flags.c_contiguous else copied(array, dtype)
    )
    view.setflags(write=False)
    return view


def scaled(stored: NDArray[Any], factor: float) -> NDArray[np.float64]:
    """Multiply stored numbers by a factor, in float64."""
    values = copied(stored, np.float64)
    if factor != 1:
        with np.errstate(invalid="ignore", over="ignore"):  # which is reported with its pixel
            values *= factor
    return values


def as_floats(array: NDArray[Any]) -> NDArray[Any]:
    """Convert values for a kernel: to float32 if that loses nothing, or else to float64."""
    return read_only(array, np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def as_mask(mask: Mask, width: int) -> NDArray[np.bool_]:
    """Convert a mask for a kernel. None becomes one true row, which stands for every row."""
    return _true_row(width) if mask is None else read_only(mask)


@lru_cache(maxsize=16)
def _true_row(width: int) -> NDArray[np.bool_]:
    return read_only(np.ones((1, width), bool))
