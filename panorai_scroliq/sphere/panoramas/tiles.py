"""What the evaluators of panoramas work on: plain arrays, one rectangle of one sample at a time.

A `Measure` says, through the steps of `Sample`, how tiles turn into statistics. `WholeSample` takes
those steps at once, and `SplitSamples` builds a dask graph of them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from ...core.errors import SampleError

Mask = NDArray[np.bool_] | None
"""None is true everywhere."""
Step = Callable[..., Any]
"""A function in a plan. It may return a `StepResult`, to report a fault."""

STRIP_PIXELS = 2**16
"""Temporary arrays of this size stay in the processor's cache."""
BAND_PIXELS = 2**20
"""Threads share a panorama in memory in bands of this size or twice it, on any machine."""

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
    further: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Planes such as the prediction's ``confidence``. The reference's are ``reference_NAME``."""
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
        return intersect(self.support, self.reference_valid)

    def comparable(self) -> Mask:
        """Mark where there is support and both sides are valid."""
        return intersect(self.supported(), self.prediction_valid)

    def masks(self) -> tuple[NDArray[np.bool_], ...]:
        """Return the supported and the comparable pixels as arrays, even where all are."""
        masks, shape = (self.supported(), self.comparable()), self.reference.shape[-2:]
        return tuple(np.broadcast_to(True, shape) if mask is None else mask for mask in masks)

    def require_finite(self) -> str:
        """Refuse a reference that is not finite where it counts, and describe such a prediction."""
        if complaint := self.complaint("reference", ~np.isfinite(self.reference), self.supported()):
            self.refuse(complaint)
        return self.complaint("prediction", ~np.isfinite(self.prediction), self.comparable())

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
            further = {name: a[start : start + step] for name, a in self.further.items()}
            yield replace(self, top=self.top + start, further=further, **cut)

    def complaint(self, side: str, bad: NDArray[np.bool_], mask: Mask, way_out: str = "") -> str:
        """Describe the first bad pixel under a mask, if there is one."""
        found = bad if mask is None else bad & mask
        if not found.any():
            return ""
        index = np.unravel_index(found.argmax(), found.shape)
        owner = "reference" if side.startswith("reference") else "prediction"
        values = self.further[side] if side in self.further else getattr(self, side)
        return (
            f"The {side} is {values[index]} at row {self.top + index[-2]}, column "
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
class StepResult:
    """What a step gave, with the first fault of the prediction that was met on the way."""

    value: Any
    fault: str = ""


def take_step(function: Callable[..., Any], *inputs: Any) -> StepResult:
    """Call a function on tiles, parts and lists of parts, passing their faults on."""
    faults = []

    def unwrap(given: Any) -> Any:
        if isinstance(given, list):
            return [unwrap(item) for item in given]
        faults.append(given.fault)
        return given.value if isinstance(given, StepResult) else given

    result = function(*map(unwrap, inputs))
    value = unwrap(result) if isinstance(result, StepResult) else result
    return StepResult(value, next(filter(None, faults), ""))


def transform_tile(change: Step, tile: Tile, *given: StepResult) -> Tile:
    """Take a step from a tile to a tile, which keeps the first fault."""
    part = take_step(change, tile, *given)
    return replace(part.value, fault=part.fault)


@dataclass(frozen=True)
class RowWindow:
    """Full-width rows from ``top`` on. Those in ``rows`` are scored; the rest is their halo."""

    planes: tuple[NDArray[Any], ...]
    top: int
    rows: slice

    @property
    def own(self) -> slice:
        """Where the scored rows lie in the planes."""
        return slice(self.rows.start - self.top, self.rows.stop - self.top)


class Sample(Protocol):
    """The steps that a plan can take."""

    def gather(self, each: Step, merge: Step, *given: Any) -> Any:
        """Read the sample once: ``merge([each(tile, *given), ...], *given)``."""

    def then(self, change: Step, *given: Any) -> "Sample":
        """Return the sample whose tiles are ``change(tile, *given)``, such as aligned ones."""

    def windows(
        self, prepare: Step, join: Step, stages: Sequence[tuple[Step, int]], merge: Step
    ) -> Any:
        """Prepare tiles, join them into planes from west to east, and merge what the stages give.

        A stage is a function of a `RowWindow`, with its halo. All but the last return the next
        one's planes, for their own rows.
        """

    def combine(self, merge: Step, *given: Any) -> Any:
        """Return ``merge(*given)`` of what other steps gave, without reading the sample."""


@dataclass(frozen=True)
class WholeSample:
    """A sample that is one tile."""

    tile: Tile
    threads: int = 0
    """How many threads share a large tile. It is 0 where dask supplies them."""

    def gather(self, each: Step, merge: Step, *given: StepResult) -> StepResult:
        """See `Sample.gather`."""
        if not self.threads or (size := self.tile.reference.size) <= BAND_PIXELS:
            return take_step(merge, [take_step(each, self.tile, *given)], *given)
        with ThreadPoolExecutor(self.threads) as pool:
            # Each band costs some Python, and four threads take all that memory gives.
            bands = self.tile.strips(max(BAND_PIXELS, min(size // 4, 2 * BAND_PIXELS)))
            parts = list(pool.map(lambda band: take_step(each, band, *given), bands))
        return take_step(merge, parts, *given)

    def then(self, change: Step, *given: StepResult) -> "WholeSample":
        """See `Sample.then`."""
        return replace(self, tile=transform_tile(change, self.tile, *given))

    def windows(
        self, prepare: Step, join: Step, stages: Sequence[tuple[Step, int]], merge: Step
    ) -> StepResult:
        """See `Sample.windows`."""
        band = take_step(join, [take_step(prepare, self.tile)])
        for each, _ in stages:
            band = take_step(each, take_step(partial(RowWindow, top=0, rows=self.tile.rows), band))
        return take_step(merge, [band])

    def combine(self, merge: Step, *given: StepResult) -> StepResult:
        """See `Sample.combine`."""
        return take_step(merge, *given)


def side_by_side(tiles: list[tuple[NDArray[Any], ...]]) -> tuple[NDArray[Any], ...]:
    """Join the planes of a band's tiles."""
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
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def as_floats(array: NDArray[Any]) -> NDArray[Any]:
    """Prepare values for a kernel: as float32 if that loses nothing, or else as float64."""
    return read_only(array, np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


def as_mask(mask: Mask, width: int) -> NDArray[np.bool_]:
    """Prepare a mask for a kernel. One that is all true is a single row, used for every row."""
    return _true_row(width) if mask is None else read_only(mask)


@lru_cache(maxsize=16)
def _true_row(width: int) -> NDArray[np.bool_]:
    return read_only(np.ones((1, width), bool))
