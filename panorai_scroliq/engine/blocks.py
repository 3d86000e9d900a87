"""Functions over columns of equal length, in blocks of a fixed size, in a loop or in dask."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from ..core.table import Columns
from .elements import boxed, map_blocks, meta, task_name

BLOCK = 2**18
"""The rows in a block. The content digest depends on it, so it can never change."""

_FUNCTION, _INDEX = range(2)  # keys that no column has


def is_lazy(*tables: Columns) -> bool:
    """Tell whether any column is a dask array."""
    return any(isinstance(column, da.Array) for table in tables for column in table.values())


def block_sizes(size: int) -> tuple[int, ...]:
    """Return the size of each block, for a number of rows."""
    return tuple(min(BLOCK, size - start) for start in range(0, size, BLOCK))


def block_rows(index: int, size: int) -> range:
    """Return the row numbers of a block that has ``size`` rows."""
    return range(index * BLOCK, index * BLOCK + size)


def chunked(column: Any) -> da.Array:
    """Rechunk a column to one dask chunk per block."""
    chunks = (BLOCK, *column.shape[1:])
    if isinstance(column, da.Array):
        return column.rechunk(chunks)
    return da.from_array(column, chunks, name=False)  # a name would cost a pass over the data


def _call_on_block(block: dict[Any, Any]) -> NDArray[np.object_]:
    function, index = block.pop(_FUNCTION), block.pop(_INDEX)
    return boxed(function(block, int(index[0])))


def per_block(function: Callable[[Columns, int], Any], columns: Columns) -> Any:
    """Return ``function(block, index)`` for every block, as a NumPy or dask array of objects."""
    count = len(block_sizes(len(next(iter(columns.values())))))
    if not count or not is_lazy(columns):
        results = np.empty(count, object)
        for index in range(count):
            rows = slice(index * BLOCK, (index + 1) * BLOCK)
            results[index] = function({name: data[rows] for name, data in columns.items()}, index)
        return results
    arrays: dict[Any, Any] = {
        _FUNCTION: (dask.delayed(function, traverse=False), None),  # in the graph once
        _INDEX: (da.arange(count, chunks=1), "t"),
        **{name: (chunked(column), "ta"[: column.ndim]) for name, column in columns.items()},
    }
    layout = {"adjust_chunks": {"t": 1}, "align_arrays": False, "concatenate": True}
    return map_blocks(_call_on_block, arrays, "t", token=task_name(function), **layout)


def total(function: Callable[[Columns, int], Any], columns: Columns) -> Any:
    """Add up what a function returns for every block, holding only a few at a time."""
    parts = per_block(function, columns)
    if isinstance(parts, da.Array):
        parts = da.reduction(
            parts, _sum_boxes, _sum_boxes, keepdims=True, dtype=object, split_every=4, meta=meta(1)
        )
    return sum(computed(parts))


def _sum_boxes(boxes: NDArray[np.object_], **_: object) -> NDArray[np.object_]:
    return boxed(sum(boxes))


def computed(results: Any) -> list[Any]:
    """Compute the results of `per_block`, and return them in a list."""
    return list(np.asarray(results))


def _take_entry(name: str, box: NDArray[np.object_]) -> Any:
    return box[0][name]


def column_of(results: Any, name: str, like: Any, dtype: Any = None) -> Any:
    """Join one entry of every block's result into a column with the shape of another."""
    empty = np.empty((0, *like.shape[1:]), like.dtype if dtype is None else dtype)
    if not isinstance(results, da.Array):
        return np.concatenate([empty, *(result[name] for result in results)])
    return results.map_blocks(
        partial(_take_entry, name),
        token=name,
        chunks=(block_sizes(len(like)), *((length,) for length in like.shape[1:])),
        new_axis=list(range(1, like.ndim)),
        meta=empty,
    )
