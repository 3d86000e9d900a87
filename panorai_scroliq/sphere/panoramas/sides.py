"""Checking one side's dataset, and cutting it into the pieces of tiles."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.notices import notices_in
from ...core.pairing import DECLARED, Pairing, as_dataset, read_declared
from ...engine.elements import map_blocks
from ..geometry.arrays import require_dtype
from ..geometry.coordinates import is_coarsened, north_up, not_degrees
from ..geometry.grid import Grid
from .dataset import ALL_TRUE, NOT_GIVEN, is_odd_shape
from .declaration import NOT_2_TO_1, NOT_DEGREES, Declared, Panoramas

MASKS = ("valid", "support")


@dataclass(frozen=True)
class Side:
    """The prediction or the reference: checked, and with north up."""

    dataset: xr.Dataset
    grid: Grid
    declared: Declared
    notices: tuple[str, ...]

    @property
    def units(self) -> str | None:
        """The units of its values."""
        return self.declared.units

    @classmethod
    def of(cls, data: Any, name: str, inputs: Panoramas) -> "Side":
        """Check a Dataset or a bare DataArray, without reading a pixel."""
        dataset = as_dataset(data, name, "value", "ps.erp")
        kinds = {"value": inputs.holds} | dict.fromkeys(MASKS, "mask")
        kinds |= dict.fromkeys(inputs.planes, "numbers")
        if set(dataset.data_vars) != (used := dataset.variables.keys() & kinds):
            dataset = dataset.reset_coords(used & set(dataset.coords))[sorted(map(str, used))]
        if "channel" in dataset.dims and "channel" not in inputs.own_dims:
            raise InputError(f"The {name} has channels. Select one, with .isel(channel=0).")
        upright, grid = north_up(dataset, name)
        if is_coarsened(dataset, grid):  # a mean that takes in an invalid pixel is invalid
            upright = upright.assign({mask: upright[mask] == 1 for mask in used & {*MASKS}})
        for key, kind in kinds.items():
            if key in used:
                require_dtype(upright.variables[key], f"The {name}'s {key}", kind)
        notices = notices_in(dataset.attrs)
        if kind_of_coordinates := not_degrees(dataset):
            notices.append(NOT_DEGREES.text(name=name, kind=kind_of_coordinates))
        elif "lat" not in dataset.coords and is_odd_shape(grid):
            notices.append(NOT_2_TO_1.text(name=f"The {name}", **vars(grid)))
        return cls(upright, grid, _declared(dataset, name), tuple(notices))

    def arrays(
        self, pairing: Pairing, own_dims: Sequence[str], further: Collection[str]
    ) -> dict[str, Any]:
        """Return each variable over the result's dimensions, then rows and columns."""
        plane = dict(zip(("lat", "lon"), self.grid.shape, strict=True))
        arrays = {}
        for key, variable in self.dataset.data_vars.variables.items():
            if key not in ("value", *MASKS, *further):
                continue
            if key != "value" and "channel" in variable.dims:
                variable = variable.all("channel")
            if not plane.keys() <= set(variable.dims):
                variable = variable.set_dims({**variable.sizes, **plane})
            if key in MASKS and known_true(variable.data):
                continue
            array = pairing.arrange(variable, *(own_dims if key == "value" else ()), *plane)
            arrays[str(key)] = array
        return arrays


def _declared(dataset: xr.Dataset, name: str) -> Declared:
    reading, valid = dataset.attrs.get("reading") or {}, dataset.variables.get("valid")
    has_validity = valid is not None and NOT_GIVEN not in valid.attrs
    if reading:
        has_validity = (
            has_validity or bool(reading.get("encoding")) or reading.get("invalid") is not None
        )
    units, at_first = (
        read_declared(dataset, "value", "units", name),
        dataset.variables.get(f"{DECLARED}units"),
    )
    converted = at_first is not None and not at_first.ndim and at_first.values != units
    dtype = dataset.variables["value"].dtype.name
    encoding = reading.get("encoding") or (has_validity and reading.get("dataset")) or None
    return Declared(
        units, dtype, has_validity, encoding, reading.get("scale"), bool(converted), reading
    )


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
    """Return an array of objects with, for each sample and tile, its arrays by name.

    Without a tiling, the arrays are NumPy's and each sample is one tile.
    """
    split = partial(_by_sample, own_axes)
    if tiling is None:
        return split(arrays)
    ndim = arrays["value"].ndim - own_axes
    axes, indexed = tuple(range(ndim)), {}
    for key, array in arrays.items():
        own = tuple(range(ndim, ndim + own_axes)) if key == "value" else ()
        if isinstance(array, da.Array):
            array = array.rechunk({-2: tiling[0], -1: tiling[1]})
        else:
            layout = (1,) * (ndim - 2) + (-1,) * len(own) + tiling
            array = da.from_array(array, layout, name=False)
        indexed[key] = array, axes[:-2] + own + axes[-2:]
    ones = {ndim - 2: 1, ndim - 1: 1}
    return map_blocks(split, indexed, axes, adjust_chunks=ones, concatenate=True, token="cut")


def _by_sample(own_axes: int, blocks: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    cores = {name: 2 + own_axes * (name == "value") for name in blocks}
    shape = np.broadcast_shapes(*(block.shape[: -cores[name]] for name, block in blocks.items()))
    arrays = {
        name: np.broadcast_to(block, shape + block.shape[-cores[name] :])
        for name, block in blocks.items()
        if name not in MASKS or not known_true(block)
    }
    pieces = np.empty((*shape, 1, 1), object)
    for index in np.ndindex(shape):
        pieces[(*index, 0, 0)] = {name: array[index] for name, array in arrays.items()}
    return pieces
