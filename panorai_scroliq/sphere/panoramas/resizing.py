"""Resampling a prediction onto another grid over the same area, which the user asks for."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.jit import kernel, pixel_step
from ...core.metrics import Bools, Floats
from ...engine.buffers import empty
from ..geometry.coordinates import GRID_COORDS, grid_coords, north_up
from ..geometry.grid import Grid
from .tiles import Mask, as_floats, as_mask


def resample(
    planes: Mapping[str, NDArray[Any]],
    valid: Mask,
    method: str,
    target: Grid,
    rows: slice,
    columns: slice,
) -> tuple[dict[str, Any], Mask]:
    """Fill a rectangle of the target grid from whole planes, matching pixel centres.

    A pixel is valid where the nearest source pixel is. A blend takes valid neighbours only.
    """
    height, width = planes["value"].shape[-2:]
    down, across = _centres(height, target.height)[rows], _centres(width, target.width)[columns]

    def nearest(plane: NDArray[Any]) -> NDArray[Any]:
        return plane.take(down.astype(np.intp), -2).take(across.astype(np.intp), -1)

    def blend(plane: NDArray[Any]) -> NDArray[Any]:
        neighbours = _neighbours(down, height, False), _neighbours(across, width, target.wraps)
        blended = empty((*plane.shape[:-2], len(down), len(across)))
        for channel in np.ndindex(plane.shape[:-2]):
            _blend(as_floats(plane[channel]), as_mask(valid, width), *neighbours, blended[channel])
        return blended

    resampled = {
        n: (nearest if method == "nearest" else blend)(plane) for n, plane in planes.items()
    }
    return resampled, None if valid is None else nearest(valid)


@pixel_step
def _between(first: float, second: float, first_weight: float, second_weight: float) -> float:
    """Blend two values. Equal ones stay exactly that, and one without weight is left out."""
    blended = first + second_weight / (first_weight + second_weight) * (second - first)
    return first if second_weight == 0 else second if first_weight == 0 else blended


@kernel
def _blend(
    plane: NDArray[np.floating], valid: Bools, down: Any, across: Any, blended: Floats
) -> None:
    """Blend two rows, and then the columns of the result."""
    values, weights = np.empty(plane.shape[1]), np.empty(plane.shape[1])
    wests, easts, east_shares = across
    for row in range(len(blended)):
        north, south, share = down[0][row], down[1][row], down[2][row]
        above, below, out = plane[north], plane[south], blended[row]
        above_ok, below_ok = valid[north % len(valid)], valid[south % len(valid)]
        for column in range(len(values)):
            upper, lower = (1 - share) * above_ok[column], share * below_ok[column]
            weights[column] = upper + lower
            values[column] = _between(np.float64(above[column]), below[column], upper, lower)
        for column in range(len(out)):
            west, east, share = wests[column], easts[column], east_shares[column]
            shares = (1 - share) * weights[west], share * weights[east]
            out[column] = _between(values[west], values[east], *shares)


def _centres(source: int, target: int) -> NDArray[np.float64]:
    """Return the target's pixel centres, in source pixels from the edge."""
    return (2 * np.arange(target) + 1) * source / (2 * target)


def _neighbours(centres: NDArray[np.float64], size: int, wraps: bool) -> tuple[Any, Any, Any]:
    """Return the source pixel before and after each centre, and the share of the second."""
    before, share = np.divmod(centres - 0.5, 1)
    first, second = (i % size if wraps else i.clip(0, size - 1) for i in (before, before + 1))
    return first.astype(np.uint32), second.astype(np.uint32), share


def resample_dataset(dataset: xr.Dataset, method: str, shape: tuple[int, int]) -> xr.Dataset:
    """Resample whole panoramas to another size. A lazy dataset stays lazy."""
    dataset, source = north_up(dataset, "prediction")
    target, core = replace(source, height=shape[0], width=shape[1]), ["lat", "lon"]
    masks = [dataset[name] for name in ("valid", "support") if name in dataset]
    valid = reduce(operator.and_, masks, xr.DataArray(np.ones(source.shape, bool), dims=core))
    valid = valid.all("channel") if "channel" in valid.dims else valid

    def resize(array: xr.DataArray, method: str) -> xr.DataArray:
        return xr.apply_ufunc(
            partial(_resample_plane, method, target),
            *(side.drop_vars(GRID_COORDS, errors="ignore") for side in (array, valid)),
            input_core_dims=[core, core],
            output_core_dims=[core],
            exclude_dims=set(core),
            vectorize=True,
            dask="parallelized",
            output_dtypes=[array.dtype if method == "nearest" else float],
            dask_gufunc_kwargs={
                "allow_rechunk": True,
                "output_sizes": dict(zip(core, shape, strict=True)),
            },
            keep_attrs=True,
        )

    planes = {
        n: resize(a, method)
        for n, a in dataset.data_vars.items()
        if a.dtype != bool or n == "value"
    }
    result = xr.Dataset(planes | {"valid": resize(valid, "nearest")}, attrs=dataset.attrs)
    return result.assign_coords(grid_coords(target))


def _resample_plane(method: str, target: Grid, plane: NDArray[Any], valid: Bools) -> NDArray[Any]:
    return resample({"value": plane}, valid, method, target, slice(None), slice(None))[0]["value"]
