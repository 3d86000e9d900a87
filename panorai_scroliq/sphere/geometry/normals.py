"""The points and normals of a range map, and the angles between two maps of normals.

A map of normals is an array over (channel, row, column).
"""

import math
from typing import Any

import numpy as np

from ...core.jit import kernel, pixel_step, prefer_wide_vectors, summing_kernel
from ...core.metrics import Floats
from ...mesh.triangles import Vector, cross, dot, minus
from .angles import degrees_of
from .grid import Grid


def sin_cos(degrees: Floats) -> Floats:
    """Return the sines and the cosines of angles, as the two rows of one array."""
    return np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])


def normals_of_rows(grid: Grid, above: Floats, here: Floats, below: Floats, lat: Floats) -> Floats:
    """Return the normals of some rows of range, given the row above and the row below each."""
    step = np.radians(grid.lat_step)
    return _normals(above, here, below, np.radians(lat), step, sin_cos(grid.lon()), grid.wraps)


@pixel_step
def pixel_point(distance: float, lat: tuple[float, float], lon: Floats, x: int) -> Vector:
    """Return the 3D point in column ``x``. The angles are given as their sines and cosines."""
    return distance * lat[1] * lon[0, x], distance * lat[0], distance * lat[1] * lon[1, x]


@kernel
def _normals(
    above: Floats, here: Floats, below: Floats, lat: Floats, step: float, lon: Floats, wraps: bool
) -> Floats:
    """Return unit normals that face the camera, for rows of range with their neighbours.

    They are NaN where a range is, and 0 where the points span no plane.
    """
    prefer_wide_vectors()
    height, width = here.shape
    found = np.empty((3, height, width))
    # With a column more on each side, the loop needs no test for the seam.
    ring, beside = np.full(width + 2, np.nan), np.hstack((lon[:, -1:], lon, lon[:, :1]))
    for row in range(height):
        north = math.sin(lat[row] + step), math.cos(lat[row] + step)
        level = math.sin(lat[row]), math.cos(lat[row])
        south = math.sin(lat[row] - step), math.cos(lat[row] - step)
        ring[1:-1] = here[row]
        if wraps:
            ring[0], ring[-1] = ring[-2], ring[1]
        up, down, xs, ys, zs = above[row], below[row], found[0, row], found[1, row], found[2, row]
        for x in range(width):
            across = minus(
                pixel_point(ring[x + 2], level, beside, x + 2),
                pixel_point(ring[x], level, beside, x),
            )
            normal = cross(
                across,
                minus(pixel_point(down[x], south, lon, x), pixel_point(up[x], north, lon, x)),
            )
            length = math.sqrt(dot(normal, normal)) + 0 * ring[x + 1]
            away = dot(normal, pixel_point(1.0, level, lon, x)) > 0
            scale = 0.0 if length == 0 else (-1 if away else 1) / length
            xs[x], ys[x], zs[x] = normal[0] * scale, normal[1] * scale, normal[2] * scale
    return found


@summing_kernel
def _angles(p: Any, r: Any, row: int, angles: Floats) -> None:
    """Fill in a row's angles. One with a vector that is 0 or not finite is NaN."""
    prefer_wide_vectors()
    px, py, pz, rx, ry, rz = p[0, row], p[1, row], p[2, row], r[0, row], r[1, row], r[2, row]
    for i in range(len(angles)):
        a, b, c = np.float64(px[i]), np.float64(py[i]), np.float64(pz[i])
        d, e, f = np.float64(rx[i]), np.float64(ry[i]), np.float64(rz[i])
        x, y, z = b * f - c * e, c * d - a * f, a * e - b * d
        sine, cosine = math.sqrt(x * x + y * y + z * z), a * d + b * e + c * f
        angles[i] = degrees_of(sine, cosine) + 0 * (sine + cosine)


@summing_kernel
def angles_between(prediction: Any, reference: Any) -> Floats:
    """Return the angle in degrees between two maps of normals, at each pixel."""
    angles = np.empty(reference.shape[1:])
    for row in range(len(angles)):
        _angles(prediction, reference, row, angles[row])
    return angles
