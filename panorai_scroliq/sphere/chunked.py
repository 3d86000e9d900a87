"""Taking a plan's steps over arrays of Python objects, in NumPy or in dask alike.

The last two axes count a sample's tiles, down and across. The axes before them are the result's.
"""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.layers import ArrayValuesDep
from numpy.typing import NDArray

from ..core.faults import tolerant
from ..core.rereading import first, reread
from ..core.results import batched
from .tiles import Window, changed, take_step


def elementwise(function: Callable[..., Any], *arrays: da.Array, name: str = "score") -> da.Array:
    """Apply a function to each element of broadcast arrays. Dask fuses such steps into one task."""
    axes = tuple(range(arrays[0].ndim))
    indexed = [item for array in arrays for item in (array, axes)]
    return da.blockwise(partial(_each, function), axes, *indexed, meta=objects(axes), token=name)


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
        *(item for array in (ArrayValuesDep(chunks, by_block), *alike) for item in (array, axes)),
        align_arrays=False,
        meta=objects(axes),
        name=f"score-{uuid.uuid4().hex}",
    )


def _known_last(function: Callable[..., Any], known: Any, *blocks: Any) -> NDArray[Any]:
    return _each(function, *blocks, known)


def keeping_faults(array: da.Array) -> da.Array:
    """Put the error in each element of a block that cannot be read, and do not raise it."""
    guarded = tolerant(array)
    if guarded is array:
        return array
    shaped = da.zeros(array.shape, chunks=array.chunks, dtype=bool)
    return elementwise(first, guarded, shaped, name="faults")


def per_sample(array: Any) -> Any:
    """Drop the last two axes, once each sample has a single element."""
    if not isinstance(array, da.Array):
        return array[..., 0, 0]
    array = batched(array, -3)  # first, to spare a task for each sample
    axes = tuple(range(array.ndim))
    only = partial(np.squeeze, axis=(-2, -1))
    return da.blockwise(only, axes[:-2], array, axes, concatenate=True, meta=objects(axes[:-2]))


def objects(axes: Sequence[int]) -> NDArray[Any]:
    """Describe an array of objects to dask, so that it need not try a function out."""
    return np.empty((0,) * len(axes), object)


def _each(function: Callable[..., Any], *blocks: Any) -> NDArray[Any]:
    arrays = np.broadcast_arrays(*(np.asarray(block, object) for block in blocks))
    results = np.empty(arrays[0].shape, object)
    for index in np.ndindex(results.shape):
        results[index] = function(*(array[index] for array in arrays))
    return results


def _collect(parts: da.Array, axes: int) -> da.Array:
    """Put the elements along the last one or two axes in a list, and leave those axes 1 long."""
    kept, new = tuple(range(parts.ndim - axes)), tuple(range(parts.ndim, parts.ndim + axes))
    return da.blockwise(
        partial(_as_lists, axes),
        kept + new,
        parts,
        tuple(range(parts.ndim)),
        new_axes=dict.fromkeys(new, 1),
        concatenate=True,
        meta=parts._meta,
        token="collect",
    )


def _as_lists(axes: int, block: NDArray[Any]) -> NDArray[Any]:
    lists = np.empty(block.shape[:-axes] + (1,) * axes, object)
    for index in np.ndindex(block.shape[:-axes]):
        lists[index + (0,) * axes] = block[index].ravel().tolist()
    return lists


class SplitSamples:
    """Samples whose panoramas are split over chunks. It has the steps of `tiles.Sample`."""

    def __init__(self, read: Callable[[da.Array | None], da.Array], heights: Sequence[int]) -> None:
        self._read, self._heights = read, heights

    @classmethod
    def of(cls, tiles: da.Array, heights: Sequence[int]) -> "SplitSamples":
        """Take tiles that are read anew for each pass, or all would wait in memory for the next."""
        unread = [tiles]
        return cls(lambda after: unread.pop() if unread else reread(tiles, after), heights)

    def then(self, change: Any, *given: da.Array) -> "SplitSamples":
        """See `tiles.Sample.then`."""

        def read(after: da.Array | None) -> da.Array:
            tiles = self._read(next(iter(given), None) if after is None else after)
            return elementwise(partial(changed, change), tiles, *given, name="change")

        return SplitSamples(read, self._heights)

    def gather(self, each: Any, merge: Any, *given: da.Array) -> da.Array:
        """See `tiles.Sample.gather`."""
        parts = elementwise(partial(take_step, each), self._read(next(iter(given), None)), *given)
        return elementwise(partial(take_step, merge), _collect(parts, 2), *given, name="merge")

    def windows(self, prepare: Any, join: Any, each: Any, merge: Any, halo: int) -> da.Array:
        """See `tiles.Sample.windows`."""
        prepared = elementwise(partial(take_step, prepare), self._read(None), name="prepare")
        bands = elementwise(partial(take_step, join), _collect(prepared, 1), name="join")
        tops, scored = [0, *accumulate(self._heights)], []
        for top, bottom in pairwise(tops):
            reach = slice(max(top - halo, 0), min(bottom + halo, tops[-1]))
            north, south = np.searchsorted(tops, [reach.start, reach.stop - 1], "right") - 1
            step = partial(_in_window, each, tops[north : south + 1], reach, slice(top, bottom))
            near = _collect(bands[..., north : south + 1, :], 2)
            scored.append(elementwise(partial(take_step, step), near))
        parts = _collect(da.concatenate(scored, axis=-2), 2)
        return elementwise(partial(take_step, merge), parts, name="merge")


def _in_window(each: Any, tops: Sequence[int], reach: slice, rows: slice, bands: Any) -> Any:
    cuts = [slice(max(reach.start - top, 0), reach.stop - top) for top in tops]
    planes = tuple(
        np.concatenate([piece[..., cut, :] for piece, cut in zip(pieces, cuts, strict=True)], -2)
        for pieces in zip(*bands, strict=True)
    )
    return each(Window(planes, reach.start, rows))
