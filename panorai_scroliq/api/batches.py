"""A training loop's batches of panoramas, which come as bare arrays.

Labelling a batch takes longer than scoring a small one. So only the first batch of each shape is
labelled, which checks all that can be checked without a pixel, and later ones reuse its plan.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike, fsdecode
from typing import Any, Self, cast
from zlib import crc32

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.arrays import on_host
from ..core.errors import InputError, InputTypeError
from ..core.options import sequence
from ..core.pairing import describe_item
from ..runs.evaluator import Evaluator
from ..runs.results import Outcome, ResultSchema
from ..sphere.geometry.arrays import as_array
from ..sphere.panoramas.cutting import Place
from ..sphere.panoramas.dataset import erp
from ..sphere.panoramas.declaration import Panoramas
from ..sphere.panoramas.scoring import sample_steps, schema_of, thread_count
from ..sphere.panoramas.tiles import BAND_PIXELS, STRIP_PIXELS

Arrays = dict[str, NDArray[Any]]
"""One side of a batch: its ``value`` and any other plane, with samples first and columns last."""


def as_batch(inputs: Panoramas, side: str, value: Any, **planes: Any) -> Arrays:
    """Bring one side's arrays to the axes (sample, [channel], lat, lon), without a copy."""
    value = _with_axes(np.asarray(as_array(value, f"The {side}")), bool(inputs.own_dims), side)
    arrays, shape = {"value": value}, (len(value), *value.shape[-2:])
    for name, given in planes.items():
        if given is None:
            continue
        plane: Any = np.asarray(as_array(given, name))
        if plane.ndim == 4 or (plane.ndim == 3 and plane.shape[1:] != shape[1:]):
            plane = _channels_first(plane)
        if plane.shape == value.shape[1:] and value.ndim == 4 and len(value) == 1:
            plane = plane[None]
        if plane.ndim == 4 and plane.shape[1] == 1:
            plane = plane[:, 0]
        elif plane.ndim == 4 and plane.dtype == bool:  # a pixel needs all its channels
            plane = plane.all(axis=1)
        if plane.shape not in (shape, shape[1:], (1, *shape[1:]), ()):
            raise InputError(
                f"{name} has the shape {np.shape(given)}, and the {side} is {len(value)} "
                f"panorama(s) of {shape[1:]}. Give one plane of that size for each, or one for all."
            )
        arrays[name] = plane if plane.shape == shape else np.broadcast_to(plane, shape)
    return arrays


def _channels_first(array: NDArray[Any]) -> NDArray[Any]:
    """Move channels that come last. A panorama has more columns than channels."""
    return np.moveaxis(array, -1, -3) if array.shape[-1] < min(array.shape[-2], 5) else array


def _with_axes(value: NDArray[Any], has_channels: bool, side: str) -> NDArray[Any]:
    if value.ndim == 4 or (value.ndim == 3 and has_channels):
        batch = _channels_first(value if value.ndim == 4 else value[None])
        if has_channels and (value.ndim == 4 or batch.shape[1] in (1, 3)):
            return batch
        if batch.shape[1] == 1:
            return batch[:, 0]
    elif value.ndim in (2, 3):
        batch = _channels_first(value) if value.shape[-1] == 1 and value.ndim == 3 else value
        return batch.reshape(-1, *[1] * has_channels, *batch.shape[-2:])
    wanted = (
        "(B, C, H, W) or (B, H, W, C), also for one channel"
        if has_channels
        else "(B, H, W) or (B, 1, H, W). Of logits, take the argmax or a threshold"
    )
    raise InputError(f"The {side} has the shape {value.shape}. Give a batch as {wanted}.")


def labelled(arrays: Arrays, samples: Sequence[Any], **declared: Any) -> xr.Dataset:
    """Label one side of a batch."""
    value, planes = arrays["value"], {n: a for n, a in arrays.items() if n != "value"}
    declared.update(planes)
    dims = ("sample", *["channel"] * (value.ndim - 3), "lat", "lon")
    return erp(value, samples=samples, dims=dims, **declared)


def sample_names(samples: Any, count: int) -> list[Any]:
    """Return names as a loader gives them, such as tensors or paths, as integers or as text."""
    samples = on_host([samples] if isinstance(samples, str | bytes | int | PathLike) else samples)
    given = samples.ravel().tolist() if hasattr(samples, "ravel") else samples
    names = [x.item() if hasattr(x, "item") else x for x in sequence("samples", given, count)]
    names = [fsdecode(x) if isinstance(x, bytes | PathLike) else x for x in names]
    if odd := [name for name in names if not isinstance(name, str | int | float)]:
        raise InputTypeError(f"samples has {odd[0]!r:.60}. Name each by one text or number.")
    return names


def spot_checks(truth: Arrays, names: Sequence[Any]) -> list[tuple[str, int]]:
    """Hash some pixels of each reference, which tells padding from two samples of one name."""
    height, width = truth["value"].shape[-2:]
    spots = truth["value"][..., :: height // 16 + 1, :: width // 16 + 1].astype("f4", order="C")
    return [(str(name), crc32(own)) for name, own in zip(names, spots, strict=True)]


def form_of(*sides: Arrays) -> tuple[Any, ...]:
    """Return all that decides how a batch is scored, which its length does not."""
    return tuple(tuple((n, a.shape[1:], a.dtype) for n, a in side.items()) for side in sides)


@dataclass(frozen=True)
class Plan:
    """Scores further batches of the form of one that was labelled."""

    score_sample: Callable[..., Outcome]
    schema: ResultSchema
    extent: tuple[slice, slice]

    @classmethod
    def of(cls, evaluator: Evaluator, options: Any, sides: Sequence[xr.Dataset]) -> Self | None:
        """Return None where the arrays are not scored as they come, as under resize_reference."""
        set_up = cast(Panoramas, evaluator.inputs).set_up
        if set_up is None or "confidence" in sides[0]:
            return None
        measure, *checked = set_up()(sides[0], sides[1], options)
        if any(a.dataset.sizes != b.sizes for a, b in zip(checked, sides, strict=True)):
            return None
        run = sample_steps(measure, checked[0], checked[1], "record", lazy=False)[-1]
        rows, columns = (slice(0, size) for size in measure.grid.shape)
        return cls(run, schema_of(measure, checked[1]), (rows, columns))

    def score(self, predicted: Arrays, truth: Arrays, labels: Sequence[Any]) -> list[Outcome]:
        """Return each sample's statistics."""

        def score_one(i: int) -> Outcome:
            place = Place(describe_item(None, [("sample", labels[i])]), True, *self.extent)
            pieces = ({n: array[i] for n, array in side.items()} for side in (predicted, truth))
            return self.score_sample(*pieces, place)

        # A small sample is mostly Python, and a large one is cut into bands for threads already.
        if len(labels) < 2 or not STRIP_PIXELS < truth["value"][0].size <= BAND_PIXELS:
            return list(map(score_one, range(len(labels))))
        with ThreadPoolExecutor(thread_count()) as pool:
            return list(pool.map(score_one, range(len(labels))))
