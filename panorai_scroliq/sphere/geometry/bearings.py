"""Conversions between ERP pixels, longitude and latitude, and bearings.

Angles are in degrees. A bearing's +X is right, +Y is up and +Z is at the centre of the image. Whole
pixel coordinates are pixel centres, so an image spans -0.5 to W - 0.5. NaN passes through.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.errors import InputError
from ...core.metrics import Floats
from .arrays import real_array
from .grid import ROUNDING_DEG, Grid

_FULL = (90.0, -90.0)


def _coordinates(**given: Any) -> Sequence[Floats]:
    arrays = [np.asarray(real_array(name, data), float) for name, data in given.items()]
    for name, array in zip(given, arrays, strict=True):
        if np.isinf(array).any():
            raise InputError(f"{name} holds an infinite value. Remove it, or make it NaN.")
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise InputError(f"{' and '.join(given)} have the shapes {shapes}. Match them.") from None


def _lonlat(lon: Any, lat: Any) -> Sequence[Floats]:
    lon, lat = _coordinates(lon=lon, lat=lat)
    if (beyond := np.abs(lat) > 90 + ROUNDING_DEG).any():
        raise InputError(
            f"A latitude of {lat[beyond][0]:g}° lies beyond the pole. Check that longitude and "
            "latitude (or column and row) are not swapped, and any image's shape (H, W)."
        )
    return lon, lat


def lonlat_to_bearings(lon: ArrayLike, lat: ArrayLike) -> Floats:
    """Return the unit vectors (cos lat sin lon, sin lat, cos lat cos lon).

    Parameters
    ----------
    lon, lat
        Degrees. They broadcast, and the result has a last axis of 3 besides.

    Examples
    --------
    >>> ps.lonlat_to_bearings([0, 90], 0).round(12)
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    east, up = np.radians(_lonlat(lon, lat))
    return np.stack([np.cos(up) * np.sin(east), np.sin(up), np.cos(up) * np.cos(east)], axis=-1)


def bearings_to_lonlat(bearings: ArrayLike) -> tuple[Floats, Floats]:
    """Return the longitude, in [-180, 180), and the latitude of vectors, in degrees.

    Parameters
    ----------
    bearings
        Vectors of any length along a last axis of 3. One that is zero or not finite gives NaN.

    Examples
    --------
    >>> ps.bearings_to_lonlat([[1, 0, 0], [0, 2, 2]])
    (array([90.,  0.]), array([ 0., 45.]))
    """
    vectors = np.asarray(real_array("bearings", bearings), float)
    if vectors.shape[-1:] != (3,):
        raise InputError(f"bearings has the shape {vectors.shape}. Its last axis must be x, y, z.")
    with np.errstate(invalid="ignore"):
        x, y, z = np.moveaxis(vectors / np.abs(vectors).max(-1, keepdims=True), -1, 0)
    lon, lat = np.degrees(np.arctan2(x, z)), np.degrees(np.arctan2(y, np.hypot(x, z)))
    return np.where(np.isnan(lat), np.nan, lon) - 360 * (lon >= 180), lat


def pixels_to_lonlat(
    column: ArrayLike, row: ArrayLike, shape: Sequence[int], *, lat_range: Sequence[float] = _FULL
) -> tuple[Floats, Floats]:
    """Return lon = (column + 0.5) 360 / W - 180 and lat = 90 - (row + 0.5) 180 / H, in degrees.

    Parameters
    ----------
    column, row
        Pixel coordinates, the x and y of OpenCV. Row 0 is at the top.
    shape
        The image's (H, W).
    lat_range
        The outer edges (north, south) of a band.

    Examples
    --------
    >>> ps.pixels_to_lonlat([0, 3], [0, 1], (2, 4))
    (array([-135.,  135.]), array([ 45., -45.]))
    """
    grid = Grid.band(shape, lat_range)
    x, y = _coordinates(column=column, row=row)
    return (x + 0.5) * grid.lon_step - 180, grid.north - (y + 0.5) * grid.lat_step


def lonlat_to_pixels(
    lon: ArrayLike, lat: ArrayLike, shape: Sequence[int], *, lat_range: Sequence[float] = _FULL
) -> tuple[Floats, Floats]:
    """Return the (column, row) of directions: the inverse of `pixels_to_lonlat`.

    Longitude wraps into the image. A latitude outside a band gives a row outside it.

    Examples
    --------
    >>> ps.lonlat_to_pixels([-135, 225], 45, (2, 4))
    (array([0., 0.]), array([0., 0.]))
    """
    grid = Grid.band(shape, lat_range)
    east, up = _lonlat(lon, lat)
    return (east + 180) % 360 / grid.lon_step - 0.5, (grid.north - up) / grid.lat_step - 0.5


def pixels_to_bearings(
    column: ArrayLike, row: ArrayLike, shape: Sequence[int], *, lat_range: Sequence[float] = _FULL
) -> Floats:
    """Return the unit vectors of pixels: `pixels_to_lonlat`, then `lonlat_to_bearings`.

    Examples
    --------
    >>> ps.pixels_to_bearings(511.5, 255.5, (512, 1024))
    array([0., 0., 1.])
    """
    return lonlat_to_bearings(*pixels_to_lonlat(column, row, shape, lat_range=lat_range))


def bearings_to_pixels(
    bearings: ArrayLike, shape: Sequence[int], *, lat_range: Sequence[float] = _FULL
) -> tuple[Floats, Floats]:
    """Return the (column, row) of vectors: `bearings_to_lonlat`, then `lonlat_to_pixels`.

    Examples
    --------
    >>> ps.bearings_to_pixels([[1, 0, 0]], (512, 1024))
    (array([767.5]), array([255.5]))
    """
    return lonlat_to_pixels(*bearings_to_lonlat(bearings), shape, lat_range=lat_range)
