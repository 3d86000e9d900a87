"""The loops that find the edges of a range map, and the nearest points of two range maps."""

import math
from typing import Any

import numpy as np

from ....core.jit import kernel, prefer_wide_vectors, summing_kernel
from ....core.metrics import Bools, Floats, Indices
from ....mesh.boxes import MAX_DEPTH
from ....mesh.triangles import Vector, to_node
from ...geometry.normals import pixel_point

BLOCK_ROWS, BLOCK_COLUMNS = 4, 8


@kernel
def _jumps(a: Floats, b: Floats, ratio: float, found: Bools) -> None:
    prefer_wide_vectors()
    for x in range(len(found)):
        found[x] = (a[x] > ratio * b[x]) | (b[x] > ratio * a[x])


@kernel
def _positive(ranges: Any, counts: Bools, found: Floats) -> None:
    prefer_wide_vectors()
    for x in range(len(found)):
        found[x] = ranges[x] if counts[x] & (ranges[x] > 0) else np.nan


@kernel
def edges(ranges: Any, counts: Bools, ratio: float, wraps: bool) -> Bools:
    """Mark the pixels whose range and a 4-neighbour's count, and differ by more than a ratio."""
    height, width = ranges.shape
    found, between = np.empty((height, width), np.bool_), np.zeros(width + 1, np.bool_)
    north, south = np.zeros(width, np.bool_), np.zeros(width, np.bool_)
    west, east, here, below = between[:-1], between[1:], np.empty(width), np.empty(width)
    _positive(ranges[0], counts[0], below)
    for row in range(height):
        line, further = found[row], min(row + 1, height - 1)
        north, south, here, below = south, north, below, here
        _positive(ranges[further], counts[further], below)
        _jumps(here, below, ratio, south)
        _jumps(here[:-1], here[1:], ratio, between[1:-1])
        if wraps:
            _jumps(here[-1:], here[:1], ratio, between[:1])
            between[-1] = between[0]
        for x in range(width):
            line[x] = north[x] | south[x] | west[x] | east[x]
    return found


@kernel
def blocks_of_points(ranges: Floats, lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
    """Return the points of each block of pixels that has any, over (block, axis, point), and boxes.

    A block repeats its first point in place of those that it lacks.
    """
    height, width = ranges.shape
    most = -(-height // BLOCK_ROWS) * -(-width // BLOCK_COLUMNS)
    points, boxes = np.empty((most, 3, BLOCK_ROWS * BLOCK_COLUMNS)), np.empty((most, 6))
    block = 0
    for top in range(0, height, BLOCK_ROWS):
        for left in range(0, width, BLOCK_COLUMNS):
            count = 0
            for row in range(top, min(top + BLOCK_ROWS, height)):
                for x in range(left, min(left + BLOCK_COLUMNS, width)):
                    if not math.isnan(ranges[row, x]):
                        point = pixel_point(ranges[row, x], (lat[0, row], lat[1, row]), lon, x)
                        for axis in range(3):
                            points[block, axis, count] = point[axis]
                        count += 1
            for axis in range(3 if count else 0):
                line = points[block, axis]
                line[count:] = line[0]
                boxes[block, axis], boxes[block, axis + 3] = line.min(), line.max()
            block += count > 0
    return points[:block], boxes[:block]


@summing_kernel
def _to_block(points: Floats, block: int, point: Vector) -> float:
    # The bits of positive floats ascend with them, and their minimum vectorises.
    least = np.int64(2**63 - 1)
    for i in range(BLOCK_ROWS * BLOCK_COLUMNS):
        x, y = points[block, 0, i] - point[0], points[block, 1, i] - point[1]
        z = points[block, 2, i] - point[2]
        least = min(least, np.float64(x * x + y * y + z * z).view(np.int64))
    return np.int64(least).view(np.float64)


@kernel
def nearest_distances(
    ranges: Floats, lat: Floats, lon: Floats, points: Floats, nodes: Floats, order: Indices
) -> Floats:
    """Return the distance from each pixel's point to the nearest of those in a tree of blocks."""
    distances = np.full(ranges.shape, np.nan)
    stack, gaps = np.empty((MAX_DEPTH, 3), np.int64), np.empty(MAX_DEPTH)
    nearest = 0
    for row in range(ranges.shape[0]):
        for x in range(ranges.shape[1]):
            if math.isnan(ranges[row, x]):
                continue
            point = pixel_point(ranges[row, x], (lat[0, row], lat[1, row]), lon, x)
            best = _to_block(points, nearest, point)  # the neighbour's answer is a tight bound
            seed, node, low, high, depth, gap = nearest, 0, 0, len(order), 0, 0.0
            while True:
                if gap < best and high - low > 1:  # enter the nearer child, and keep the other
                    middle = (low + high) // 2
                    left, right = node + 1, node + 2 * (middle - low)
                    to_left, to_right = to_node(nodes, left, point), to_node(nodes, right, point)
                    if to_left <= to_right:
                        stack[depth, 0], stack[depth, 1], stack[depth, 2] = right, middle, high
                        node, high = left, middle
                    else:
                        stack[depth, 0], stack[depth, 1], stack[depth, 2] = left, low, middle
                        node, low = right, middle
                    gap, gaps[depth] = min(to_left, to_right), max(to_left, to_right)
                    depth += gaps[depth] < best
                    continue
                if gap < best and order[low] != seed:
                    squared = _to_block(points, order[low], point)
                    if squared < best:
                        best, nearest = squared, order[low]
                if depth == 0:
                    break
                depth -= 1
                node, low, high = stack[depth, 0], stack[depth, 1], stack[depth, 2]
                gap = gaps[depth]
            distances[row, x] = math.sqrt(best)
    return distances
