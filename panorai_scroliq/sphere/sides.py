"""Checking one side's dataset, and cutting it into the pieces of tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.pairing import Pairing, as_dataset
from .arrays import require_dtype
from .chunked import objects
from .coordinates import north_up
from .dataset import ALL_TRUE
from .grid import Grid

_HOLDS = {"valid": "mask", "support": "mask", "confidence": "numbers"}


@dataclass(frozen=True)
class Side:
    """The prediction or the reference: checked, and with north up."""

    dataset: xr.Dataset
    grid: Grid
    units: str | None

    @classmethod
    def of(cls, data: Any, name: str, holds: str, own_dims: Sequence[str] = ()) -> "Side":
        """Check a Dataset or a bare DataArray, without reading a pixel."""
        dataset = as_dataset(data, name, "value", "ps.erp")
        if set(dataset.data_vars) != (used := dataset.variables.keys() & {"value", *_HOLDS}):
            dataset = dataset.reset_coords(used & set(dataset.coords))[sorted(map(str, used))]
        if "channel" in dataset.dims and "channel" not in own_dims:
            raise InputError(f"The {name} has channels. Select one, with .isel(channel=0).")
        for key, kind in {"value": holds, **_HOLDS}.items():
            if key in used:
                require_dtype(dataset.variables[key], f"The {name}'s {key}", kind)
        # The dataset's own attr comes first: it is the one that users set after a conversion.
        units = dataset.attrs.get("units") or dataset.variables["value"].attrs.get("units")
        return cls(*north_up(dataset, name), units)

    def arrays(
        self, pairing: Pairing, own_dims: Sequence[str], with_confidence: bool
    ) -> dict[str, Any]:
        """Give each variable over the result's dimensions, then rows and columns."""
        plane = dict(zip(("lat", "lon"), self.grid.shape, strict=True))
        arrays = {}
        for key, variable in self.dataset.data_vars.variables.items():
            if key == "confidence" and not with_confidence:
                continue
            if key != "value" and "channel" in variable.dims:
                variable = variable.all("channel")
            if not plane.keys() <= set(variable.dims):
                variable = variable.set_dims({**variable.sizes, **plane})
            if key in ("valid", "support") and known_true(variable.data):
                continue
            array = pairing.arrange(variable, *(own_dims if key == "value" else ()), *plane)
            arrays[str(key)] = array
        return arrays


def known_true(mask: Any) -> bool:
    """Tell a broadcast True, which costs nothing to check, from a mask that must be read."""
    if isinstance(mask, da.Array):
        return mask.name.startswith(ALL_TRUE)
    if not isinstance(mask, np.ndarray) or mask.ndim < 2 or any(mask.strides[-2:]):
        return False
    return bool(mask[..., 0, 0].all())


def cut(
    arrays: Mapping[str, Any], own_axes: int, tiling: tuple[tuple[int, ...], ...] | None
) -> Any:
    """Give an array of objects with, for each sample and tile, its arrays by name.

    Without a tiling, the arrays are NumPy's and each sample is one tile.
    """
    split = partial(_by_sample, tuple(arrays), own_axes)
    if tiling is None:
        return split(*arrays.values())
    ndim = arrays["value"].ndim - own_axes
    axes, indexed = tuple(range(ndim)), []
    for key, array in arrays.items():
        own = tuple(range(ndim, ndim + own_axes)) if key == "value" else ()
        chunks = {-2: tiling[0], -1: tiling[1]} | {-3 - axis: -1 for axis in range(len(own))}
        if isinstance(array, da.Array):
            array = array.rechunk(chunks)
        else:
            layout = (1,) * (ndim - 2) + (-1,) * len(own) + tiling
            array = da.from_array(array, layout, name=False)
        indexed += [array, axes[:-2] + own + axes[-2:]]
    ones = {ndim - 2: 1, ndim - 1: 1}
    return da.blockwise(
        split, axes, *indexed, adjust_chunks=ones, concatenate=True, meta=objects(axes), token="cut"
    )


def _by_sample(names: Sequence[str], own_axes: int, *blocks: NDArray[Any]) -> NDArray[Any]:
    cores = [2 + own_axes * (name == "value") for name in names]
    shape = np.broadcast_shapes(*(b.shape[:-n] for b, n in zip(blocks, cores, strict=True)))
    arrays = {
        name: np.broadcast_to(block, shape + block.shape[-n:])
        for name, block, n in zip(names, blocks, cores, strict=True)
        if name in ("value", "confidence") or not known_true(block)
    }
    pieces = np.empty((*shape, 1, 1), object)
    for index in np.ndindex(shape):
        pieces[(*index, 0, 0)] = {name: array[index] for name, array in arrays.items()}
    return pieces
