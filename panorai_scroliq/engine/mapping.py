"""Calling a function on the matching blocks of several arrays."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from numpy.typing import NDArray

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
