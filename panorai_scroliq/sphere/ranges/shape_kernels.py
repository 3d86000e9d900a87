"""Loops over planes of range in which NaN is invalid: edges, normals and nearest points."""

import math

import numpy as np

from ...core.jit import kernel, pixel_step, prefer_wide_vectors, summing_kernel
from ...core.metrics import Bools, Floats, Indices
from ...mesh.boxes import MAX_DEPTH
from ...mesh.triangles import Vector, cross, dot, minus, to_node
from ..geometry.angles import degrees_of

BLOCK_ROWS, BLOCK_COLUMNS = 4, 8


@kernel
def _jumps(a: Floats, b: Floats, ratio: float, found: Bools) -> None:
    prefer_wide_vectors()
    for x in range(len(found)):
        found[x] = (a[x] > 0) & (b[x] > 0) & ((a[x] > ratio * b[x]) | (b[x] > ratio * a[x]))


@kernel
def edges(ranges: Floats, ratio: float, wraps: bool) -> Bools:
    """Mark the pixels whose range and a 4-neighbour's differ by more than a ratio."""
    height, width = ranges.shape
    found, between = np.empty((height, width), np.bool_), np.zeros(width + 1, np.bool_)
    north, south = np.zeros(width, np.bool_), np.zeros(width, np.bool_)
    west, east = between[:-1], between[1:]
    for row in range(height):
        here, line = ranges[row], found[row]
        north, south = south, north
        _jumps(here, ranges[min(row + 1, height - 1)], ratio, south)
        _jumps(here[:-1], here[1:], ratio, between[1:-1])
        if wraps:
            _jumps(here[-1:], here[:1], ratio, between[:1])
            between[-1] = between[0]
        for x in range(width):
            line[x] = north[x] | south[x] | west[x] | east[x]
    return found


@pixel_step
def _point(distance: float, lat: tuple[float, float], lon: Floats, x: int) -> Vector:
    """Take a latitude's sine and cosine, and those of each column's longitude."""
    return distance * lat[1] * lon[0, x], distance * lat[0], distance * lat[1] * lon[1, x]


@kernel
def normals(
    above: Floats, here: Floats, below: Floats, lat: Floats, step: float, lon: Floats, wraps: bool
) -> Floats:
    """Return unit normals that face the camera, or NaN, for rows of range with their neighbours."""
    height, width = here.shape
    found = np.full((height, width, 3), np.nan)
    for row in range(height):
        north, level, south = [
            (math.sin(a), math.cos(a)) for a in lat[row] + step * np.arange(1, -2, -1)
        ]
        for x in range(not wraps, width - (not wraps)):
            west, east = (x - 1) % width, (x + 1) % width
            across = minus(
                _point(here[row, east], level, lon, east), _point(here[row, west], level, lon, west)
            )
            down = minus(_point(below[row, x], south, lon, x), _point(above[row, x], north, lon, x))
            normal = cross(across, down)
            length = math.sqrt(dot(normal, normal))
            length = -length if dot(normal, _point(1.0, level, lon, x)) > 0 else length
            for axis in range(0 if math.isnan(here[row, x]) else 3):
                found[row, x, axis] = normal[axis] / length
    return found


@kernel
def angle_sums(prediction: Floats, reference: Floats) -> Floats:
    """Return the lines of ``NORMAL_STATISTICS``."""
    sums = np.zeros((2, len(reference)))
    for row in range(len(reference)):
        for x in range(reference.shape[1]):
            p = prediction[row, x, 0], prediction[row, x, 1], prediction[row, x, 2]
            r = reference[row, x, 0], reference[row, x, 1], reference[row, x, 2]
            between = cross(p, r)
            angle = degrees_of(math.sqrt(dot(between, between)), dot(p, r))
            if not math.isnan(angle):
                sums[0, row] += 1
                sums[1, row] += angle
    return sums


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
                        point = _point(ranges[row, x], (lat[0, row], lat[1, row]), lon, x)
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
    waiting, gaps = np.empty((MAX_DEPTH, 3), np.int64), np.empty(MAX_DEPTH)
    nearest = 0
    for row in range(ranges.shape[0]):
        for x in range(ranges.shape[1]):
            if math.isnan(ranges[row, x]):
                continue
            point = _point(ranges[row, x], (lat[0, row], lat[1, row]), lon, x)
            best = _to_block(points, nearest, point)  # the neighbour's answer is a tight bound
            seed, node, low, high, depth, gap = nearest, 0, 0, len(order), 0, 0.0
            while True:
                if gap < best and high - low > 1:  # enter the nearer child, and keep the other
                    middle = (low + high) // 2
                    left, right = node + 1, node + 2 * (middle - low)
                    to_left, to_right = to_node(nodes, left, point), to_node(nodes, right, point)
                    if to_left <= to_right:
                        waiting[depth, 0], waiting[depth, 1], waiting[depth, 2] = (
                            right,
                            middle,
                            high,
                        )
                        node, high = left, middle
                    else:
                        waiting[depth, 0], waiting[depth, 1], waiting[depth, 2] = left, low, middle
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
                node, low, high = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2]
                gap = gaps[depth]
            distances[row, x] = math.sqrt(best)
    return distances
