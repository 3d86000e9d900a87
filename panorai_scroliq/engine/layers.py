"""The layers that readers, stores and searches add to a dask graph."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, cast

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import List, Task, TaskRef
from numpy.typing import DTypeLike, NDArray

from .elements import blockwise, meta
from .internals import Chunks, block_indices, from_tasks
from .marks import Mark

Array = NDArray[Any]


def read_each(
    read: Callable[[Any], Array], files: Sequence[object], shape: tuple[int, ...], token: str
) -> da.Array:
    """Stack the pictures that ``read(file)`` gives, or raises ``SampleError`` for.

    Each keeps the dtype of its file, so only `map_bands` and `as_stored` can use them.
    """
    # Plain tasks, because dask would fuse a blockwise layer into each band and read again.
    name, corner, read_block = (
        Mark.FALLIBLE.layer_name(token),
        (0,) * len(shape),
        partial(_as_block, read),
    )
    tasks = (Task((name, i, *corner), read_block, file) for i, file in enumerate(files))
    return from_tasks(name, tasks, [], ((1,) * len(files), *((n,) for n in shape)))


def _as_block(read: Callable[[Any], Array], file: object) -> Array:
    return read(file)[None]


class _Bands(MaterializedLayer):
    """The layer of `map_bands`."""

    pictures: da.Array
    factor: float | None


def map_bands(
    convert: Callable[[Array], Array],
    pictures: da.Array,
    chunks: Chunks,
    dtype: DTypeLike,
    name: str,
    factor: float | None = None,
) -> da.Array:
    """Convert what `read_each` read, in bands of rows. ``chunks`` are those of one picture.

    Give ``factor`` if ``convert`` only multiplies by that, in float64.
    """
    name, others = f"{name}-{pictures.name}", (0,) * (len(chunks) - 1)
    edges, corner = pairwise([0, *accumulate(chunks[0])]), (0,) * (pictures.ndim - 1)
    bands = [partial(_convert_band, convert, slice(*rows)) for rows in edges]
    tasks = (
        Task((name, i, number, *others), band, TaskRef((pictures.name, i, *corner)))
        for i in range(len(pictures))
        for number, band in enumerate(bands)
    )
    layer = _Bands({task.key: task for task in tasks})
    layer.pictures, layer.factor = pictures, factor
    graph = HighLevelGraph.from_collections(name, layer, [cast(Any, pictures)])
    return da.Array(graph, name, (pictures.chunks[0], *chunks), meta=meta(len(chunks) + 1, dtype))


def as_stored(values: Any) -> tuple[Any, float | None]:
    """Return the files' own numbers and their factor, if that is all there is to some values.

    Any other values are returned as they are, with None.
    """
    layer = values.dask.layers.get(values.name) if isinstance(values, da.Array) else None
    if isinstance(layer, _Bands) and layer.factor is not None:
        return layer.pictures, layer.factor
    return values, None


def _convert_band(convert: Callable[[Array], Array], rows: slice, picture: Array) -> Array:
    # The evaluators report what is not finite, with its pixel.
    with np.errstate(invalid="ignore", over="ignore"):
        return convert(picture[0, rows])[None]


def map_indices(
    function: Callable[..., Array], chunks: Chunks, dtype: DTypeLike, *arrays: da.Array
) -> da.Array:
    """Return an array whose blocks are ``function(*blocks, index)``, in a layer that dask fuses."""
    axes = tuple(range(len(chunks)))
    return blockwise(
        function,
        axes,
        [(array, axes) for array in (*arrays, block_indices(chunks))],
        dtype,
        adjust_chunks=dict(enumerate(chunks)),
        align_arrays=False,
        # With a repeated name, a cluster could answer with what an earlier store there held.
        name=f"store-{function.__name__}-{uuid.uuid4().hex}",
    )


def compute_blocks(wanted: Sequence[tuple[da.Array, Iterable[tuple[int, ...]]]]) -> None:
    """Compute the blocks of each array that have these indices, in one graph, and discard them."""
    name = f"compute-{uuid.uuid4().hex}"
    blocks = List(*(TaskRef((array.name, *index)) for array, own in wanted for index in own))
    from_tasks(name, [Task((name,), len, blocks)], [a for a, _ in wanted], (), int).compute()


def search_pairs(
    points: da.Array,
    items: Sequence[object],
    dtype: DTypeLike,
    *,
    index: Callable[[Array], object],
    prepare: Callable[[Array, Any], object],
    search: Callable[[Any, Any], object],
    merge: Callable[[Any, list[Any]], Array],
) -> da.Array:
    """Search each item for each block of points, in one task for each pair.

    ``index(items)`` runs once, and ``prepare(points, index)`` once for each block. ``merge(block,
    found)`` gets what ``search(block, item)`` found in every item, and drops the points' last axis.
    """
    axes = "td"[: points.ndim - 1]  # target and draw; "a" is the last axis, and "i" the item
    apply = partial(blockwise, align_arrays=False)
    each_item = da.from_array(np.array(items), 1, name=False)
    shared = apply(index, "", [(each_item, "i")], concatenate=True)
    blocks = apply(prepare, "t", [(points, axes + "a"), (shared, "")], concatenate=True)
    found = apply(partial(_search_item, search), "ti", [(blocks, "t"), (each_item, "i")])
    draws = dict(zip(axes[1:], points.shape[1:-1], strict=True))
    return apply(merge, axes, [(blocks, "t"), (found, "ti")], dtype, new_axes=draws)


def _search_item(search: Callable[[Any, Any], object], block: object, items: Array) -> object:
    return search(block, items[0])
