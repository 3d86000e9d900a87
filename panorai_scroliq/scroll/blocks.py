"""Columns of equal length, worked on in blocks of a fixed size: in turn, or by dask."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from .checks import Columns, Names

BLOCK = 2**18
"""The rows in a block. The content digest depends on it, so it can never change."""


def is_lazy(*tables: Columns) -> bool:
    """Tell whether any column is a dask array."""
    return any(isinstance(column, da.Array) for table in tables for column in table.values())


def block_sizes(size: int) -> tuple[int, ...]:
    """Cut a number of rows into blocks."""
    return tuple(min(BLOCK, size - start) for start in range(0, size, BLOCK))


def block_rows(index: int, size: int) -> range:
    """Give the row numbers of a block that has ``size`` rows."""
    return range(index * BLOCK, index * BLOCK + size)


def chunked(column: Any) -> da.Array:
    """Give a column one dask chunk per block."""
    chunks = (BLOCK, *column.shape[1:])
    if isinstance(column, da.Array):
        return column.rechunk(chunks)
    return da.from_array(column, chunks, name=False)  # a name would cost a pass over the data


def naming(columns: Columns) -> dict[str, Any]:
    """Pick the IDs if it is cheap to read them only for the sake of messages."""
    ids = columns["id"]
    return {"id": ids} if len(ids) <= BLOCK or not isinstance(ids, da.Array) else {}


def names_of(block: Columns, index: int) -> Names:
    """Give what messages call the rows of a block: IDs if ``naming`` picked them, or numbers."""
    return block["id"] if "id" in block else block_rows(index, BLOCK)


def boxed(value: Any) -> NDArray[np.object_]:
    """Make a value the one element of an array."""
    box = np.empty(1, object)
    box[0] = value
    return box


def _apply(
    function: Callable[[Columns, int], Any], names: list[str], index: NDArray[Any], *arrays: Any
) -> NDArray[np.object_]:
    return boxed(function(dict(zip(names, arrays, strict=True)), int(index[0])))


def per_block(function: Callable[[Columns, int], Any], columns: Columns) -> Any:
    """Give ``function(block, index)`` for every block, as a NumPy or dask array of objects."""
    count = len(block_sizes(len(next(iter(columns.values())))))
    if not count or not is_lazy(columns):
        results = np.empty(count, object)
        for index in range(count):
            rows = slice(index * BLOCK, (index + 1) * BLOCK)
            results[index] = function({name: data[rows] for name, data in columns.items()}, index)
        return results
    arrays = [da.arange(count, chunks=1), *map(chunked, columns.values())]
    return da.blockwise(
        _apply,
        "t",
        dask.delayed(function, traverse=False),  # what it holds is in the graph once
        None,
        list(columns),
        None,
        *(part for array in arrays for part in (array, "ta"[: array.ndim])),
        token=getattr(function, "func", function).__name__.strip("_"),
        adjust_chunks={"t": 1},
        align_arrays=False,
        concatenate=True,
        meta=np.empty(0, object),
    )


def computed(results: Any) -> list[Any]:
    """Compute what ``per_block`` gave."""
    return list(np.asarray(results))


def _pick(name: str, box: NDArray[np.object_]) -> Any:
    return box[0][name]


def column_of(results: Any, name: str, like: Any, dtype: Any = None) -> Any:
    """Join one entry of every block's result into a column with the shape of another."""
    meta = np.empty((0, *like.shape[1:]), like.dtype if dtype is None else dtype)
    if not isinstance(results, da.Array):
        return np.concatenate([meta, *(result[name] for result in results)])
    return results.map_blocks(
        partial(_pick, name),
        token=name,
        chunks=(block_sizes(len(like)), *((length,) for length in like.shape[1:])),
        new_axis=list(range(1, like.ndim)),
        meta=meta,
    )
