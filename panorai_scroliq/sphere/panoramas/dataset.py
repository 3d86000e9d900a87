"""`erp`, which labels arrays as panoramas, and the solid angles of their pixels."""

from collections.abc import Hashable, Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ...core.errors import InputError, some
from ...core.options import repeated, sample_labels, sequence, text
from ...core.pairing import DECLARED, declared_coords, read_declared, with_declared_coords
from ...engine.marks import Mark
from ..geometry.arrays import as_array, require_dtype
from ..geometry.coordinates import GRID_COORDS, grid_coords, north_up, not_degrees
from ..geometry.grid import Grid, row_solid_angles

NOT_GIVEN = "undeclared"
"""The attr that marks ``valid`` or ``lat`` as a default, which the user did not give."""
NOT_2_TO_1 = "not 2:1"
_RELABEL = (
    "Give lat_range (--{name}-lat-range), such as 90 and -90, to put its rows there. If they are "
    "the degrees of a small patch, give lat the units 'degrees_north'."
)
GRID_DOUBTS = {
    NOT_2_TO_1: (
        "The {name} is {width}x{height}, not 2:1, so it may be a band of latitudes. Give both "
        "sides its north and south edges as lat_range (--reference-lat-range, "
        "--prediction-lat-range), which are 90 and -90 for a whole sphere."
    ),
    "radians": "The {name}'s coordinates look like radians, and must be degrees. " + _RELABEL,
    "pixel numbers": "The {name}'s coordinates look like pixel numbers, not degrees. " + _RELABEL,
}


class _DefaultEdges(tuple[int, int]):
    """The default of ``lat_range``, which can be told by identity from the same edges given."""


_WHOLE = _DefaultEdges((90, -90))
PanoramaData = xr.Dataset | xr.DataArray


def erp(
    value: Any,
    *,
    valid: Any = None,
    support: Any = None,
    confidence: Any = None,
    units: str | None = None,
    samples: Sequence[Any] | None = None,
    dims: Sequence[str] | None = None,
    lat_range: tuple[float, float] = _WHOLE,
) -> xr.Dataset:
    """Label equirectangular (ERP) panoramas, with row 0 at the top.

    Pixel centres lie at ``lat = 90 - (r + 0.5) * 180 / H`` and
    ``lon = (c + 0.5) * 360 / W - 180`` degrees. Nothing is copied, and dask input stays lazy.

    Parameters
    ----------
    value
        The measurement: H x W, or a batch such as (B, H, W) or (B, 1, H, W) with ``samples``.
    valid, support
        Boolean masks, all true by default: the datum is usable; the geometry covers the pixel.
        Each has the shape of ``value``, with or without its channels, or is H x W.
        ``valid=True`` declares that there are no holes, so that a range of 0 counts.
    confidence
        A prediction's confidence per pixel, higher where it is surer.
    units
        The units of a range, such as ``"m"``. A prediction may be in ``"relative"`` or
        ``"disparity"``.
    samples
        The labels of the leading axis, by which predictions meet their references.
    dims
        The names of the axes of anything else, such as ``("lat", "lon", "channel")``.
    lat_range
        The outer edges ``(north, south)`` of a latitude band, in degrees. A reference that
        is not 2:1 needs them, which are ``(90, -90)`` for a whole sphere.

    Returns
    -------
    xarray.Dataset
        ``value``, ``valid``, ``support`` and perhaps ``confidence``, with the cells' centres and
        edges as coordinates.

    Examples
    --------
    >>> batch = ps.erp(np.ones((2, 1, 4, 8)), samples=["hall", "attic"], units="m")
    >>> batch.value.dims, batch.lat.values.tolist()
    (('sample', 'lat', 'lon'), [67.5, 22.5, -22.5, -67.5])
    """
    labels = None if samples is None else sample_labels(samples)
    labelled = _name_axes(value, labels, dims)
    variables = {"value": labelled.variable}
    pixels = labelled.variable.isel(channel=0, missing_dims="ignore")
    for name, data in {"valid": valid, "support": support, "confidence": confidence}.items():
        if data is True and name != "confidence":
            variables[name] = _all_true(pixels)
        elif data is not None:
            variables[name] = _broadcast_plane(data, name, labelled, pixels)
            require_dtype(variables[name], name, "numbers" if name == "confidence" else "mask")
        elif name != "confidence":
            variables[name] = _all_true(pixels)
    if valid is None:
        variables["valid"].attrs[NOT_GIVEN] = "true everywhere, since no mask was given"
    if units is None:
        units = read_declared(labelled.to_dataset(name="value"), "value", "units", "value")
    else:
        units = text("units", units)
    attrs = {"units": units} if units else {}
    variables["value"] = xr.Variable(labelled.dims, labelled.data, attrs)
    coords: xr.Coordinates = labelled.drop_vars(f"{DECLARED}units", errors="ignore").coords
    grid = Grid.band((labelled.sizes["lat"], labelled.sizes["lon"]), lat_range)
    if coords.keys() & GRID_COORDS:
        dataset = xr.Dataset(variables, coords, attrs)
        stated = None if lat_range is _WHOLE else grid
        return with_declared_coords(_use_own_coordinates(dataset, stated), "units")
    # In one step, since each `assign_coords` aligns everything, which a training loop would feel.
    cells, scalars = grid_coords(grid), declared_coords(attrs, "units")
    coords = xr.Coordinates(
        {**coords.variables, **cells.variables, **scalars}, {**coords.xindexes, **cells.xindexes}
    )
    dataset = xr.Dataset(variables, coords, attrs)
    return with_doubt(dataset, NOT_2_TO_1 if lat_range is _WHOLE and grid.may_be_band else None)


def _use_own_coordinates(dataset: xr.Dataset, stated: Grid | None) -> xr.Dataset:
    """Put north up by the coordinates that a value came with, and make them exact."""
    doubt = doubt_of_grid(dataset)
    if doubt and stated:
        if "lat" in dataset.indexes:  # pixel numbers count from the top, and angles from the south
            ascends = dataset.indexes["lat"].is_monotonic_increasing
            upright = ascends == (doubt == "pixel numbers")
            dataset = dataset if upright else dataset.isel(lat=slice(None, None, -1))
        return dataset.drop_vars(GRID_COORDS, errors="ignore").assign_coords(grid_coords(stated))
    dataset, own = north_up(dataset, "value")
    if stated and stated != Grid(*stated.shape) and not own.covers_same_area(stated):
        raise InputError(f"value has coordinates of {own}, against lat_range. Give one only.")
    return with_doubt(dataset.assign_coords(grid_coords(own)), doubt)


def with_doubt(dataset: xr.Dataset, doubt: str | None) -> xr.Dataset:
    """Note on ``lat``, which selections and stores keep, why it is only assumed."""
    if not doubt:
        return dataset
    lat = dataset.variables["lat"]
    return dataset.assign_coords(lat=("lat", lat.values, {**lat.attrs, NOT_GIVEN: doubt}))


def doubt_of_grid(dataset: xr.Dataset) -> str | None:
    """Return why a dataset's latitudes are only assumed, as a key of `GRID_DOUBTS`, or None."""
    lat, sizes = dataset.variables.get("lat"), dataset.sizes
    if lat is not None:
        noted = str(lat.attrs.get(NOT_GIVEN) or dataset.attrs.get("notices"))  # as 0.1.0 stored it
        return next((doubt for doubt in GRID_DOUBTS if doubt in noted), None) or not_degrees(
            dataset
        )
    may_be_band = Grid(sizes.get("lat", 1), sizes.get("lon", 2)).may_be_band
    unbounded = "lat_north" not in dataset.variables
    return not_degrees(dataset) or (NOT_2_TO_1 if may_be_band and unbounded else None)


def refuse_grid(doubt: str | None, name: str, grid: Grid) -> None:
    """Raise if there is a doubt about a grid."""
    if doubt:
        raise InputError(GRID_DOUBTS[doubt].format(name=name, **vars(grid)))


def solid_angle(dataset: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """Return the solid angle of one pixel in each row, for a weighted reduction of your own.

    It is ``Δlon * (sin north - sin south)`` steradians, with Δlon in radians.

    Parameters
    ----------
    dataset
        Anything over ``lat`` and ``lon``, such as a dataset from `erp` or a slice of one.

    Returns
    -------
    xarray.DataArray
        The weights over ``lat``.

    Examples
    --------
    >>> top = ps.erp(np.arange(6)[:, None] < np.full((6, 12), 2))
    >>> round(float(top.value.weighted(ps.solid_angle(top)).mean()), 12)
    0.25
    """
    if isinstance(dataset, xr.DataArray):
        dataset = dataset.to_dataset(name="value")
    upright, grid = north_up(dataset, "dataset")
    refuse_grid(doubt_of_grid(dataset), "reference", grid)
    attrs = {"units": "sr", "long_name": "solid angle of one pixel"}
    weights = xr.DataArray(row_solid_angles(grid).copy(), dims="lat", name="solid_angle")
    if "lat" in dataset.coords:
        weights = weights.assign_coords(lat=upright.lat.variable).sel(lat=dataset.indexes["lat"])
    return weights.assign_attrs(attrs)


def _name_axes(value: Any, labels: list[Any] | None, dims: Any) -> xr.DataArray:
    """Return the value as a DataArray, with names for its axes and labels for its samples."""
    if isinstance(value, list | tuple) and value and all(hasattr(one, "lat") for one in value):
        value = xr.concat(value, "sample", coords="different", compat="equals", join="exact")
    if isinstance(value, xr.DataArray):  # their coordinates may say that south is up
        value = value.rename({d: d[:3] for d in ("latitude", "longitude") if d in value.dims})
    if isinstance(value, xr.DataArray) and dims is None and {"lat", "lon"} <= set(value.dims):
        labelled = value
    else:
        named = isinstance(value, xr.DataArray)
        data = as_array(value.data if named else value, "value")
        if dims is None and labels is not None and data.ndim == 4 and data.shape[1] == 1:
            data, named = data[:, 0], False
        labelled = xr.DataArray(data, dims=_axis_names(data.shape, labels, dims)).rename(None)
        if named:
            kept = [d for d in labelled.dims if d in value.indexes]
            labelled = labelled.assign_coords({d: value[d].variable for d in kept})
            labelled.attrs = value.attrs
    if labels is None:
        return labelled
    if "sample" not in labelled.dims:
        labelled = labelled.expand_dims("sample")
    if len(labels) != labelled.sizes["sample"]:
        raise InputError(
            f"There are {len(labels)} labels in samples and {labelled.sizes['sample']} samples "
            f"in value, of the shape {labelled.shape}. Give one label for each."
        )
    if not labelled.coords:  # nothing to align the labels with
        return xr.DataArray(labelled.variable, {"sample": labels})
    own = labelled.indexes["sample"].tolist() if "sample" in labelled.indexes else []
    if own != labels and set(own) & set(labels):
        raise InputError(
            f"value has the samples {some(own)}, and samples is {some(labels)}. "
            "Leave samples out, or put value in that order with .sel."
        )
    return labelled.assign_coords(sample=labels)


def _axis_names(shape: tuple[int, ...], labels: Any, dims: Any) -> tuple[Hashable, ...]:
    names = ("lat", "lon") if dims is None else sequence("dims", dims)
    if labels is not None and "sample" not in names and len(shape) == len(names) + 1:
        names = ("sample", *names)
    if len(names) != len(shape) or repeated(names) or not {"lat", "lon"} <= set(names):
        raise InputError(
            f"value has the shape {shape}, which the axes {names} do not describe. Label a batch "
            "with samples=, or name every axis once, 'lat' and 'lon' among them, as in "
            "dims=('lat', 'lon', 'channel')."
        )
    return names


def _broadcast_plane(data: Any, name: str, value: xr.DataArray, pixels: xr.Variable) -> xr.Variable:
    """Give a mask or the confidence the axes of the value."""
    if isinstance(data, xr.DataArray) and {"lat", "lon"} <= set(data.dims) <= set(value.dims):
        try:
            xr.align(data, value, join="exact", copy=False)
        except ValueError as error:
            raise InputError(f"{name} has other labels than value. Align them: {error}") from None
        variable = xr.Variable(data.dims, data.data)
    else:
        for dim, index in getattr(data, "indexes", {}).items():
            if dim in value.indexes and not index.equals(value.indexes[dim]):
                raise InputError(f"{name} has other labels than value along {dim!r}. Align them.")
        array = as_array(data.data if isinstance(data, xr.DataArray) else data, name)
        plane = {dim: n for dim, n in value.sizes.items() if dim in ("lat", "lon")}
        if array.ndim == 4 and array.shape[1] == 1 and array.shape != value.shape:
            array = array[:, 0]
        for sizes in (value.sizes, pixels.sizes, plane):
            if array.shape == tuple(sizes.values()):
                variable = xr.Variable(tuple(sizes), array)
                break
        else:
            raise InputError(
                f"{name} has the shape {array.shape} and value {value.shape}. "
                f"Give it that shape, or {tuple(plane.values())} for all samples."
            )
    # Over every sample, because xarray.concat would keep only the first of two shared masks.
    return variable.set_dims(value.sizes if "channel" in variable.dims else pixels.sizes)


def _all_true(like: xr.Variable) -> xr.Variable:
    """Make a mask that takes no memory, and that the kernels know to skip."""
    if like.chunks:
        ones = da.ones(like.shape, dtype=bool, chunks=like.chunks)
        return xr.Variable(like.dims, Mark.ALL_TRUE.add_to(ones))
    return xr.Variable(like.dims, np.broadcast_to(True, like.shape))
