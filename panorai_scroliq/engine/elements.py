"""Functions over blocks, and over arrays of Python objects, in NumPy and in dask alike.

Where the objects are tiles, the last two axes count them, down and across.
"""

import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from ..core.errors import SampleError
from .internals import block_values, from_tasks, tolerant

Axes = Sequence[Hashable]


def meta(ndim: int, dtype: Any = object) -> NDArray[Any]:
    """Describe a result to dask, so that it need not try the function out."""
    return np.empty((0,) * ndim, dtype)


def boxed(value: object) -> NDArray[np.object_]:
    """Make a value the one element of an array."""
    box = np.empty(1, object)
    box[0] = value
    return box


def map_blocks(
    function: Callable[[dict[Any, Any]], Any],
    arrays: Mapping[Any, tuple[Any, Axes | None]],
    axes: Axes,
    **layout: Any,
) -> Any:
    """Return ``function({name: block})`` for each block along ``axes``, as an array of objects.

    Each array comes with its axes, and is whole along those that are not in ``axes``. With None for
    axes, it is a constant. If none is lazy, the function is called once, now. ``layout`` goes to
    ``dask.array.blockwise``.
    """
    if not any(isinstance(array, da.Array) for array, _ in arrays.values()):
        return function({name: array for name, (array, _) in arrays.items()})
    indexed = []
    for array, own in arrays.values():
        if own is not None:
            array = array if isinstance(array, da.Array) else da.from_array(array, -1, name=False)
            array = array.rechunk({i: -1 for i, axis in enumerate(own) if axis not in axes})
        indexed += [array, own]
    call = partial(_by_name, function, list(arrays))
    return da.blockwise(call, axes, *indexed, meta=meta(len(axes)), **layout)


def _by_name(function: Callable[[dict[Any, Any]], Any], names: list[Any], *blocks: Any) -> Any:
    # Without concatenate=True, which would copy it, a whole axis comes in a list of one.
    return function({n: next(flatten([block])) for n, block in zip(names, blocks, strict=True)})


def elementwise(function: Callable[..., Any], *arrays: da.Array, name: str = "score") -> da.Array:
    """Apply a function to each element of broadcast arrays. Dask fuses such steps into one task."""
    axes = tuple(range(arrays[0].ndim))
    indexed = [item for array in arrays for item in (array, axes)]
    return da.blockwise(partial(_each, function), axes, *indexed, meta=meta(len(axes)), token=name)


def with_known(function: Callable[..., Any], arrays: Sequence[Any], known: NDArray[Any]) -> Any:
    """Do as `elementwise`, with a last argument that is in memory and has the full shape.

    Each task carries its own part of that. As a dask array it would cost a further task each.
    """
    if not isinstance(arrays[0], da.Array):
        return _each(function, *arrays, known)
    axes = tuple(range(known.ndim))
    common, alike = da.unify_chunks(*(item for array in arrays for item in (array, axes)))
    chunks = tuple(
        common[a] if sum(common[a]) == n else (1,) * n for a, n in enumerate(known.shape)
    )
    parts = (known[part] for part in da.core.slices_from_chunks(chunks))
    by_block = dict(zip(np.ndindex(*map(len, chunks)), parts, strict=True))
    return da.blockwise(
        partial(_known_last, function),
        axes,
        # First, because the result takes its chunks from the first argument that has most.
        *(item for array in (block_values(chunks, by_block), *alike) for item in (array, axes)),
        align_arrays=False,
        meta=meta(len(axes)),
        name=f"score-{uuid.uuid4().hex}",
    )


def _known_last(function: Callable[..., Any], known: Any, *blocks: Any) -> NDArray[Any]:
    return _each(function, *blocks, known)


def keeping_faults(array: da.Array, instead: str | None = None) -> da.Array:
    """Fill a block that cannot be read with its error, or with ``instead``, and do not raise."""
    guarded = tolerant(array)
    if guarded is array:
        return array
    shapes = da.zeros(array.shape, chunks=array.chunks, dtype=bool)
    return da.map_blocks(partial(_or_filled, instead), guarded, shapes, meta=meta(array.ndim))


def _or_filled(instead: str | None, block: Any, like: NDArray[np.bool_]) -> Any:
    return (
        np.full(like.shape, instead or block, object) if isinstance(block, SampleError) else block
    )


def per_sample(array: Any) -> Any:
    """Drop the last two axes, once each sample has a single element."""
    if not isinstance(array, da.Array):
        return array[..., 0, 0]
    array = batched(array, -3)  # first, to spare a task for each sample
    axes = tuple(range(array.ndim))
    only = partial(np.squeeze, axis=(-2, -1))
    return da.blockwise(only, axes[:-2], array, axes, concatenate=True, meta=meta(len(axes) - 2))


def _each(function: Callable[..., Any], *blocks: Any) -> NDArray[Any]:
    arrays = np.broadcast_arrays(*(np.asarray(block, object) for block in blocks))
    results = np.empty(arrays[0].shape, object)
    for index in np.ndindex(results.shape):
        results[index] = function(*(array[index] for array in arrays))
    return results


def collect(parts: da.Array, axes: int) -> da.Array:
    """Put the elements along the last one or two axes in a list, and leave those axes 1 long."""
    kept, new = tuple(range(parts.ndim - axes)), tuple(range(parts.ndim, parts.ndim + axes))
    return da.blockwise(
        partial(_as_lists, axes),
        kept + new,
        parts,
        tuple(range(parts.ndim)),
        new_axes=dict.fromkeys(new, 1),
        concatenate=True,
        meta=meta(parts.ndim),
        token="collect",
    )


def _as_lists(axes: int, block: NDArray[Any]) -> NDArray[Any]:
    lists = np.empty(block.shape[:-axes] + (1,) * axes, object)
    for index in np.ndindex(block.shape[:-axes]):
        lists[index + (0,) * axes] = block[index].ravel().tolist()
    return lists


def sliding(array: da.Array, steps: Sequence[tuple[Callable[..., Any], range]]) -> da.Array:
    """Give each band of rows its own function, of a list of the elements in a range of bands."""
    name = f"window-{uuid.uuid4().hex}"
    tasks = []
    for samples in np.ndindex(array.numblocks[:-2]):
        for band, (function, reach) in enumerate(steps):
            near = (TaskRef((array.name, *samples, other, 0)) for other in reach)
            step = partial(_each, partial(_of_list, function))
            tasks.append(Task((name, *samples, band, 0), step, *near))
    return from_tasks(name, tasks, array, array.chunks)


def _of_list(function: Callable[..., Any], *elements: Any) -> Any:
    return function(list(elements))


def collect_in_order(bands: da.Array) -> da.Array:
    """Do as `collect` does for bands of rows, but one band after another.

    Dask would take them in any order, and each would wait in memory for its neighbours.
    """
    name = f"collect-{uuid.uuid4().hex}"
    tasks = []
    for samples in np.ndindex(bands.numblocks[:-2]):
        so_far: Any = TaskRef((bands.name, *samples, 0, 0))
        for band in range(1, bands.numblocks[-2]):
            key = (f"{name}-so-far", *samples, band, 0)
            tasks.append(Task(key, _below, so_far, TaskRef((bands.name, *samples, band, 0))))
            so_far = TaskRef(key)
        tasks.append(Task((name, *samples, 0, 0), _as_lists, 2, so_far))
    return from_tasks(name, tasks, bands, (*bands.chunks[:-2], (1,), (1,)))


def _below(upper: NDArray[Any], lower: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([upper, lower], axis=-2)


# Each variable costs one task per chunk, so that many samples share a chunk of the result.
SAMPLES_PER_CHUNK = 64


def batched(outcomes: da.Array, axis: int) -> da.Array:
    """Merge small chunks along an axis, counted from the end, if there is such an axis."""
    small = outcomes.ndim >= -axis and outcomes.chunksize[axis] < SAMPLES_PER_CHUNK
    return outcomes.rechunk({axis: SAMPLES_PER_CHUNK}) if small else outcomes
