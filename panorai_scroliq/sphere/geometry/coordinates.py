"""A grid as xarray coordinates, and back."""

from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Floats
from .grid import ROUNDING_DEG, Grid

# Bounds are coordinates, so that they follow a slice and give a strided one away.
BOUNDS = {"lat": ("lat_south", "lat_north"), "lon": ("lon_west", "lon_east")}
GRID_COORDS = ("lat", "lon", *BOUNDS["lat"], *BOUNDS["lon"])
_SPAN = {"lat": 180.0, "lon": 360.0}


@lru_cache(maxsize=16)
def grid_coords(grid: Grid) -> xr.Coordinates:
    """Return the centres and the edges of a grid's cells, with CF attrs."""
    lat, lon = {"units": "degrees_north"}, {"units": "degrees_east"}
    rows = {"standard_name": "latitude", "axis": "Y", "cell_size": grid.lat_step}
    columns = {"standard_name": "longitude", "axis": "X", "cell_size": grid.lon_step}
    coords = {
        "lat": ("lat", grid.lat(), lat | rows),
        "lon": ("lon", grid.lon(), lon | columns),
        "lat_north": ("lat", grid.lat(0), lat | {"long_name": "north edge of the row"}),
        "lat_south": ("lat", grid.lat(1), lat | {"long_name": "south edge of the row"}),
        "lon_west": ("lon", grid.lon(0), lon | {"long_name": "west edge of the column"}),
        "lon_east": ("lon", grid.lon(1), lon | {"long_name": "east edge of the column"}),
    }
    for _, degrees, _ in coords.values():  # which datasets share
        degrees.setflags(write=False)
    return xr.Coordinates(coords)


def north_up(dataset: xr.Dataset, name: str) -> tuple[xr.Dataset, Grid]:
    """Read a dataset's grid, and put north at the top and west on the left."""
    for dim in _SPAN:
        if not dataset.sizes.get(dim):
            raise InputError(
                f"The {name} has no rows or columns along {dim!r}: its dimensions are "
                f"{dict(dataset.sizes)}. Name them with ps.erp(..., dims=...), and select "
                f"with a slice, as in .isel({dim}=slice(3, 4))."
            )
    whole = Grid(dataset.sizes["lat"], dataset.sizes["lon"])
    if _has_coords_of(whole, dataset):
        return dataset, whole
    (south, north, south_up), (west, east, eastward) = (
        _read_extent(dataset, d, name) for d in _SPAN
    )
    if max(north, -south) > 90 + ROUNDING_DEG or east - west > 360 + ROUNDING_DEG:
        raise InputError(
            f"The {name}'s cells reach latitudes {north:g} to {south:g} and longitudes {west:g} "
            f"to {east:g}, which is more than the sphere. Coordinates must be cell centres in "
            "degrees: let ps.erp make them."
        )
    for dim, backward in (("lat", south_up is True), ("lon", eastward is False)):
        dataset = dataset.isel({dim: slice(None, None, -1)}) if backward else dataset
    return dataset, Grid(dataset.sizes["lat"], dataset.sizes["lon"], north, south, west, east)


def _has_coords_of(grid: Grid, dataset: xr.Dataset) -> bool:
    """Return whether a dataset has the coordinates of `grid_coords`, which need no checks."""
    expected, indexes = grid_coords(grid), dataset.xindexes
    for name, own in expected.variables.items():
        given = dataset.variables.get(name)
        if given is None or given.dims != own.dims or given.attrs != own.attrs:
            return False
        if name not in indexes and given.data is not own.data:
            return False
    return all(
        indexes[d].to_pandas_index().equals(_centres(grid)[d]) for d in _SPAN if d in indexes
    )


@lru_cache(maxsize=16)
def _centres(grid: Grid) -> dict[Any, Any]:
    return dict(grid_coords(grid).indexes)


def _read_extent(dataset: xr.Dataset, dim: str, name: str) -> tuple[float, float, bool | None]:
    """Return the outer edges along one axis, and whether it ascends, if it has an order."""
    span, size, variables = _SPAN[dim], dataset.sizes[dim], dataset.variables
    bounded = all(bound in variables for bound in BOUNDS[dim])
    if dim not in variables and not bounded:
        return -span / 2, span / 2, None

    def degrees(key: str) -> NDArray[np.float64]:
        radians = str(variables[key].attrs.get("units")).lower().startswith("rad")
        if radians or variables[key].dtype.kind not in "fiu" or variables[key].dims != (dim,):
            raise InputError(f"The {name}'s {key} is not degrees along {dim}. Let ps.erp make it.")
        return np.asarray(variables[key].values, np.float64)

    cell_size = variables[dim].attrs.get("cell_size") if dim in variables else None
    # `.chunk()` makes the bounds lazy too, and then the attr saves computing them.
    if bounded and not (cell_size and variables[BOUNDS[dim][0]].chunks):
        lower, upper = map(degrees, BOUNDS[dim])
        centres = degrees(dim) if dim in variables else (lower + upper) / 2
        cell, low, high = float(np.mean(upper - lower)), lower.min(), upper.max()
    elif cell_size or size > 1:
        centres = degrees(dim)
        cell = cell_size or np.ptp(centres) / (size - 1)
        low, high = centres.min() - cell / 2, centres.max() + cell / 2
    else:
        raise InputError(
            f"The {name} has one {dim} and no cell bounds, so its area is unknown. "
            "Build it with ps.erp, or keep the bounds when you slice."
        )
    low, high = _coarsened_edges(centres, cell, span) or (low, high)
    ascends = None if size == 1 else bool(centres[-1] > centres[0])
    step = (high - low) / size
    even = low + (np.arange(size) + 0.5) * step
    if not (step > 0 and np.abs(centres - (even if ascends else even[::-1])).max() <= ROUNDING_DEG):
        raise InputError(
            f"The {name}'s {dim} cells are uneven, or strided so that they leave gaps, and their "
            "solid angles would be wrong. Take a contiguous slice, or resample and label the "
            "plain .data with ps.erp."
        )
    return (*_exact_edges(float(low), float(high), size, span), ascends)


def _coarsened_edges(centres: Floats, cell: float, span: float) -> tuple[float, float] | None:
    """Return the outer edges if each cell is the mean of several original ones, or else None.

    ``coarsen(...).mean()`` leaves each centre in the middle of its cells. A strided slice does not.
    """
    step = np.ptp(centres) / max(len(centres) - 1, 1)
    if not step > 1.5 * cell > 0:
        return None
    low, high = centres.min() - step / 2, centres.max() + step / 2
    cells = np.array([step, low + span / 2]) / cell
    inside = low >= -span / 2 - ROUNDING_DEG and high <= span / 2 + ROUNDING_DEG
    return (low, high) if inside and np.allclose(cells, cells.round(), 0, 0.01) else None


def is_coarsened(dataset: xr.Dataset, grid: Grid) -> bool:
    """Return whether a dataset's cells are larger than when it was labelled."""
    steps = {"lat": grid.lat_step, "lon": grid.lon_step}
    sizes = {
        d: dataset.variables[d].attrs.get("cell_size") for d in steps if d in dataset.variables
    }
    return any(size and steps[dim] > 1.5 * size for dim, size in sizes.items())


def not_degrees(dataset: xr.Dataset) -> str | None:
    """Return "radians" or "pixel numbers" if coordinates without units look like those."""
    axes = [dataset.variables.get(dim) for dim in _SPAN]
    given = [
        axis for axis in axes if axis is not None and axis.dtype.kind in "fiu" and axis.size > 1
    ]
    in_degrees = any("deg" in str(axis.attrs.get("units")) for axis in given)
    if not given or in_degrees or "lat_north" in dataset.variables:
        return None
    numbered = [
        a for a in given if np.array_equal(np.sort(a.values), np.arange(a.size) + a.values.min())
    ]
    if any(0 <= axis.values.min() <= 1 and axis.size != 360 for axis in numbered):
        return "pixel numbers"
    return "radians" if all(np.abs(axis.values).max() <= 2 * np.pi for axis in given) else None


def _exact_edges(low: float, high: float, size: int, span: float) -> tuple[float, float]:
    """Restore the exact edges of cells that were cut from a whole panorama."""
    cells = max(round(span * size / (high - low)), 1)
    first = round((low / span + 0.5) * cells)
    exact = [span * (cell / cells - 0.5) for cell in (first, first + size)]
    near = max(abs(exact[0] - low), abs(exact[1] - high)) <= ROUNDING_DEG
    return (exact[0], exact[1]) if near else (low, high)
