"""The loops over normals, as (channel, row, column)."""

import math
from typing import Any

import numpy as np

from ...core.jit import kernel, prefer_wide_vectors, summing_kernel
from ...core.metrics import Bools, Floats
from ..geometry.angles import degrees_of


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
def angles_of(prediction: Any, reference: Any) -> Floats:
    """Return each pixel's angle in degrees."""
    angles = np.empty(reference.shape[1:])
    for row in range(len(angles)):
        _angles(prediction, reference, row, angles[row])
    return angles


@summing_kernel
def angle_sums(angles: Floats, supported: Bools, comparable: Bools, limits: Floats) -> Floats:
    """Return the lines of ``SUMS``, and then the count under each limit."""
    prefer_wide_vectors()
    sums = np.empty((4 + len(limits), len(angles)))
    for row in range(len(angles)):
        line, ok, total, squares = angles[row], comparable[row], 0.0, 0.0
        for i in range(len(line)):
            angle = line[i] if ok[i] else 0.0
            total, squares = total + angle, squares + angle * angle
        sums[0, row], sums[1, row] = supported[row].sum(), ok.sum()
        sums[2, row], sums[3, row] = total, squares
        for position, limit in enumerate(limits):
            count = 0
            for i in range(len(line)):
                count += ok[i] & (line[i] < limit)
            sums[4 + position, row] = count
    return sums


@kernel
def channels_first(vectors: Any) -> Any:
    """Return vectors that are over (row, column, channel) as three planes."""
    planes, flat = np.empty((3, *vectors.shape[:2]), vectors.dtype), vectors.ravel()
    xs, ys, zs = planes[0].ravel(), planes[1].ravel(), planes[2].ravel()
    for i in range(len(xs)):
        xs[i], ys[i], zs[i] = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
    return planes
