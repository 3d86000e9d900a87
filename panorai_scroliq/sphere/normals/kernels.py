"""The loops over normals, as (channel, row, column)."""

from typing import Any

import numpy as np

from ...core.jit import kernel, prefer_wide_vectors, summing_kernel
from ...core.metrics import Bools, Floats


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
