"""Functions over blocks, and over arrays of Python objects, in NumPy and in dask alike.

Where the objects are tiles of panoramas, the last two axes are the tiles' rows and columns.
"""

import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import Task, TaskRef
from numpy.typing import DTypeLike, NDArray

from ..core.errors import SampleError
from .internals import block_values, catch_sample_errors, from_tasks

Axes = Sequence[Hashable]

SAMPLES_PER_CHUNK = 64
"""Many samples share a chunk of a result, because each variable costs one task for each chunk.

A larger set has between 64 and 128 chunks.
"""


def meta(ndim: int, dtype: DTypeLike = object) -> NDArray[Any]:
    """Describe a result to dask, so that it need not try the function out."""
    return np.empty((0,) * ndim, dtype)


def task_name(function: Callable[..., Any]) -> str:
    """Name tasks after their function, which may be private or a ``partial``."""
    return getattr(function, "func", function).__name__.strip("_")


def boxed(value: object) -> NDArray[np.object_]:
    """Return an array whose one element is the value."""
    return np.fromiter([value], object)


def blockwise(
    function: Callable[..., Any],
    axes: Axes,
    arrays: Iterable[tuple[Any, Axes | None]],
    dtype: DTypeLike = object,
    **layout: Any,
) -> da.Array:
    """Call dask's ``blockwise`` on pairs of an array and its axes, for a result of known dtype."""
    return da.blockwise(function, axes, *chain(*arrays), meta=meta(len(axes), dtype), **layout)


def map_blocks(
    function: Callable[[dict[Any, Any]], Any],
    arrays: Mapping[Any, tuple[Any, Axes | None]],
    axes: Axes,
    **layout: Any,
) -> Any:
    """Return ``function({name: block})`` for each block along ``axes``, as an array of objects.

    Each array comes with its axes, or with None if it is a constant. It is not split along an axis
    that ``axes`` lacks. If no array is lazy, the function is called once, now.
    """
    if not any(isinstance(array, da.Array) for array, _ in arrays.values()):
        return function({name: array for name, (array, _) in arrays.items()})
    indexed = []
    for array, own in arrays.values():
        if own is not None:
            array = array if isinstance(array, da.Array) else da.from_array(array, -1, name=False)
            array = array.rechunk({i: -1 for i, axis in enumerate(own) if axis not in axes})
        indexed.append((array, own))
    return blockwise(partial(_call_by_name, function, list(arrays)), axes, indexed, **layout)


def _call_by_name(function: Callable[[dict[Any, Any]], Any], names: list[Any], *blocks: Any) -> Any:
    # Without concatenate=True, which would copy it, a whole axis comes in a list of one.
    return function({n: next(flatten([block])) for n, block in zip(names, blocks, strict=True)})


def elementwise(function: Callable[..., Any], *arrays: da.Array, name: str = "score") -> da.Array:
    """Apply a function to each element of broadcast arrays. Dask fuses such steps into one task."""
    axes = tuple(range(arrays[0].ndim))
    return blockwise(partial(_each, function), axes, [(a, axes) for a in arrays], token=name)


def elementwise_with(
    function: Callable[..., Any], arrays: Sequence[Any], last: NDArray[Any]
) -> Any:
    """Do as `elementwise`, with a last argument that is in memory and has the full shape.

    Each task carries its own part of ``last``. As a dask array, it would cost a further task each.
    """
    if not isinstance(arrays[0], da.Array):
        return _each(function, *arrays, last)
    axes = tuple(range(last.ndim))
    common, alike = da.unify_chunks(*chain(*((array, axes) for array in arrays)))
    chunks = tuple(common[a] if sum(common[a]) == n else (1,) * n for a, n in enumerate(last.shape))
    parts = (last[part] for part in da.core.slices_from_chunks(chunks))
    values = block_values(chunks, dict(zip(np.ndindex(*map(len, chunks)), parts, strict=True)))
    # The values go first, because the result takes its chunks from the first argument with most.
    indexed = [(array, axes) for array in (values, *alike)]
    name = f"score-{uuid.uuid4().hex}"
    return blockwise(
        partial(_first_as_last, function), axes, indexed, align_arrays=False, name=name
    )


def _first_as_last(function: Callable[..., Any], first: Any, *blocks: Any) -> NDArray[Any]:
    return _each(function, *blocks, first)


def fill_unreadable(array: da.Array, instead: str | None = None) -> da.Array:
    """Fill a block that cannot be read with its error, or with ``instead``, and do not raise."""
    guarded = catch_sample_errors(array)
    if guarded is array:
        return array
    shapes = da.zeros(array.shape, chunks=array.chunks, dtype=bool)
    return da.map_blocks(partial(_fill_error, instead), guarded, shapes, meta=meta(array.ndim))


def _fill_error(instead: str | None, block: Any, like: NDArray[np.bool_]) -> Any:
    failed = isinstance(block, SampleError)
    return np.full(like.shape, instead or block, object) if failed else block


def drop_tile_axes(array: Any) -> Any:
    """Drop the last two axes, once each sample has a single element."""
    if not isinstance(array, da.Array):
        return array[..., 0, 0]
    array = batched(array, -3)  # first, to spare a task for each sample
    axes = tuple(range(array.ndim))
    squeeze = partial(np.squeeze, axis=(-2, -1))
    return blockwise(squeeze, axes[:-2], [(array, axes)], concatenate=True)


def _each(function: Callable[..., Any], *blocks: Any) -> NDArray[Any]:
    arrays = np.broadcast_arrays(*(np.asarray(block, object) for block in blocks))
    results = np.empty(arrays[0].shape, object)
    for index in np.ndindex(results.shape):
        results[index] = function(*(array[index] for array in arrays))
    return results


def collect(parts: da.Array, axes: int) -> da.Array:
    """Put the elements along the last one or two axes in a list, and leave those axes 1 long."""
    old, new = tuple(range(parts.ndim)), dict.fromkeys(range(parts.ndim, parts.ndim + axes), 1)
    layout: dict[str, Any] = {"new_axes": new, "concatenate": True, "token": "collect"}
    return blockwise(partial(_as_lists, axes), (*old[:-axes], *new), [(parts, old)], **layout)


def _as_lists(axes: int, block: NDArray[Any]) -> NDArray[Any]:
    lists = np.empty(block.shape[:-axes] + (1,) * axes, object)
    for index in np.ndindex(block.shape[:-axes]):
        lists[index + (0,) * axes] = block[index].ravel().tolist()
    return lists


def reduce_groups(pool: Callable[[list[Any]], Any], parts: da.Array, groups: Any) -> da.Array:
    """Give each element ``pool(the elements of its group)``.

    ``groups`` has the shape of ``parts``. ``pool`` takes a few at a time, also of its own results.
    """
    name, tasks, waiting = f"group-{uuid.uuid4().hex}", list[Task](), defaultdict(list)

    def add(function: Callable[..., Any], *inputs: Any) -> TaskRef:
        tasks.append(Task((f"pool-{name}", len(tasks)), function, *inputs))
        return TaskRef(tasks[-1].key)

    cuts = da.core.slices_from_chunks(parts.chunks)
    blocks = {at: groups[cut] for at, cut in zip(np.ndindex(parts.numblocks), cuts, strict=True)}
    for at, own in blocks.items():
        for group in np.unique(own):
            waiting[group].append(add(_pool_some, pool, TaskRef((parts.name, *at)), own == group))
    pooled = {}
    for group, level in waiting.items():
        while len(level) > 1:
            fours = (level[start : start + 4] for start in range(0, len(level), 4))
            level = [add(_call_with_list, pool, *four) for four in fours]
        pooled[group] = level[0]
    for at, own in blocks.items():
        found, places = np.unique(own, return_inverse=True)
        tasks.append(Task((name, *at), _take, places.reshape(own.shape), *map(pooled.get, found)))
    return from_tasks(name, tasks, [parts], parts.chunks)


def _pool_some(pool: Callable[[list[Any]], Any], block: NDArray[Any], which: NDArray[Any]) -> Any:
    return pool(block[which].tolist())


def _take(places: NDArray[Any], *values: Any) -> NDArray[Any]:
    return np.fromiter(values, object)[places]


def map_windows(array: da.Array, steps: Sequence[tuple[Callable[..., Any], range]]) -> da.Array:
    """For each band of rows, call its function with the elements in its range of bands."""
    name = f"window-{uuid.uuid4().hex}"
    tasks = []
    for samples in np.ndindex(array.numblocks[:-2]):
        for band, (function, reach) in enumerate(steps):
            near = (TaskRef((array.name, *samples, other, 0)) for other in reach)
            step = partial(_each, partial(_call_with_list, function))
            tasks.append(Task((name, *samples, band, 0), step, *near))
    return from_tasks(name, tasks, [array], array.chunks)


def _call_with_list(function: Callable[..., Any], *elements: Any) -> Any:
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
            tasks.append(Task(key, _stack_rows, so_far, TaskRef((bands.name, *samples, band, 0))))
            so_far = TaskRef(key)
        tasks.append(Task((name, *samples, 0, 0), _as_lists, 2, so_far))
    return from_tasks(name, tasks, [bands], (*bands.chunks[:-2], (1,), (1,)))


def _stack_rows(upper: NDArray[Any], lower: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([upper, lower], axis=-2)


def batched(outcomes: da.Array, axis: int) -> da.Array:
    """Merge small chunks along an axis, counted from the end, if there is such an axis."""
    if outcomes.ndim < -axis:
        return outcomes
    # A power of two, so that chunks which are one too are merged and never cut.
    length = max(SAMPLES_PER_CHUNK, 1 << max(outcomes.shape[axis].bit_length() - 7, 0))
    return outcomes.rechunk({axis: length}) if outcomes.chunksize[axis] < length else outcomes
