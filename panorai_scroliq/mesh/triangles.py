"""Kernels on triangles: cutting a grid into leaves, and the nearest point in a tree of leaves.

A leaf is up to ``LEAF_TRIANGLES`` neighbouring triangles, as vertex numbers; -1 ends a short one.
"""

import numpy as np
from numpy.typing import NDArray

from ..core.jit import kernel
from ..core.metrics import Floats, Indices
from .boxes import MAX_DEPTH

Leaves = NDArray[np.int32]
Vector = tuple[float, float, float]

LEAF_TRIANGLES = 8  # 2 x 2 quads
TILE_QUADS = 16
TILE_LEAVES = 64
# Far more than rounding can move a distance. A bound is widened by this share, so that it never
# hides a triangle that ties, and the answer does not depend on the order of the search.
SLACK = 1e-12


def row_dots(a: Floats, b: Floats) -> Floats:
    """Return the dot product of each row of one array with the same row of another."""
    return np.einsum("ij,ij->i", a, b)


@kernel
def grid_leaves(valid: NDArray[np.bool_]) -> tuple[Leaves, Indices]:
    """Triangulate the quads with four valid corners. Give the leaves, and each tile's first."""
    rows, columns = valid.shape
    leaves = np.full(((rows // 2) * (columns // 2) + 1, LEAF_TRIANGLES, 3), -1, np.int32)
    starts = np.empty((rows // TILE_QUADS + 1) * (columns // TILE_QUADS + 1) + 1, np.int64)
    leaf = tile = 0
    for top in range(0, rows - 1, TILE_QUADS):
        for left in range(0, columns - 1, TILE_QUADS):
            starts[tile] = leaf
            for row in range(top, min(top + TILE_QUADS, rows - 1), 2):
                for column in range(left, min(left + TILE_QUADS, columns - 1), 2):
                    leaf += _fill_leaf(leaves, leaf, valid, row, column)
            tile += leaf > starts[tile]
    return leaves[:leaf], starts[:tile]


@kernel
def _fill_leaf(leaves: Leaves, leaf: int, valid: NDArray[np.bool_], top: int, left: int) -> bool:
    rows, columns = valid.shape
    filled = 0
    for r in range(top, min(top + 2, rows - 1)):
        for c in range(left, min(left + 2, columns - 1)):
            if valid[r, c] and valid[r, c + 1] and valid[r + 1, c] and valid[r + 1, c + 1]:
                top_left, bottom_left = r * columns + c, (r + 1) * columns + c
                for second in range(2):
                    leaves[leaf, filled, 0] = bottom_left
                    leaves[leaf, filled, 1] = top_left + second
                    leaves[leaf, filled, 2] = bottom_left + 1 if second else top_left + 1
                    filled += 1
    return filled > 0


@kernel
def leaf_boxes(vertices: Floats, leaves: Leaves) -> Floats:
    """Bound each leaf."""
    boxes = np.empty((len(leaves), 6))
    for leaf in range(len(leaves)):
        x0 = y0 = z0 = np.inf
        x1 = y1 = z1 = -np.inf
        for slot in range(LEAF_TRIANGLES):
            if leaves[leaf, slot, 0] < 0:
                break
            for corner in range(3):
                x, y, z = vector_at(vertices, leaves[leaf, slot, corner])
                x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
                x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
        pad = SLACK * max(x1 - x0, y1 - y0, z1 - z0)
        boxes[leaf, 0], boxes[leaf, 1], boxes[leaf, 2] = x0 - pad, y0 - pad, z0 - pad
        boxes[leaf, 3], boxes[leaf, 4], boxes[leaf, 5] = x1 + pad, y1 + pad, z1 + pad
    return boxes


@kernel
def vector_at(vectors: Floats, i: int) -> Vector:
    """Return a row as three numbers."""
    return vectors[i, 0], vectors[i, 1], vectors[i, 2]


@kernel
def minus(a: Vector, b: Vector) -> Vector:
    """Return a - b."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def along(a: Vector, share: float, b: Vector) -> Vector:
    """Return a + share * b."""
    return a[0] + share * b[0], a[1] + share * b[1], a[2] + share * b[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    """Return the dot product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _on_edge(start: Vector, step: Vector) -> tuple[float, float]:
    """Return the squared distance from the origin to an edge, and how far along it that is."""
    length = dot(step, step)
    share = min(max(-dot(start, step) / length, 0.0), 1.0) if length > 0 else 0.0
    nearest = along(start, share, step)
    return dot(nearest, nearest), share


@kernel
def on_triangle(a: Vector, b: Vector, c: Vector) -> tuple[float, float, float]:
    """Return the squared distance from the origin to a triangle, and the weights of b and c there.

    Every candidate is a point of the triangle, so a sliver or a line can never seem too near.
    """
    ab, ac = minus(b, a), minus(c, a)
    best, v = _on_edge(a, ab)
    w = 0.0
    squared, share = _on_edge(a, ac)
    if squared < best:
        best, v, w = squared, 0.0, share
    squared, share = _on_edge(b, minus(c, b))
    if squared < best:
        best, v, w = squared, 1.0 - share, share
    normal = cross(ab, ac)
    area = dot(normal, normal)
    of_b, of_c = dot(cross(ac, a), normal), dot(cross(a, ab), normal)
    if of_b > 0 and of_c > 0 and of_b + of_c < area:
        inside = along(along(a, of_b / area, ab), of_c / area, ac)
        if dot(inside, inside) <= best:
            return dot(inside, inside), of_b / area, of_c / area
    return best, v, w


@kernel
def to_corners(a: Vector, b: Vector, c: Vector) -> float:
    """Return a lower bound of the squared distance from the origin to a triangle, from its box."""
    total = 0.0
    for axis in range(3):
        low, high = min(a[axis], b[axis], c[axis]), max(a[axis], b[axis], c[axis])
        total += max(max(low, -high) - SLACK * (high - low), 0.0) ** 2
    return total


@kernel
def to_node(nodes: Floats, node: int, point: Vector) -> float:
    """Return the squared distance from a point to a box."""
    x = max(nodes[node, 0] - point[0], point[0] - nodes[node, 3], 0.0)
    y = max(nodes[node, 1] - point[1], point[1] - nodes[node, 4], 0.0)
    z = max(nodes[node, 2] - point[2], point[2] - nodes[node, 5], 0.0)
    return x * x + y * y + z * z


@kernel
def nearest_triangles(
    points: Floats, reach: Floats, vertices: Floats, leaves: Leaves, nodes: Floats, order: Indices
) -> tuple[Floats, Indices]:
    """Return each point's squared distance and nearest triangle, or -1 if none is within reach.

    Triangles are numbered ``leaf * LEAF_TRIANGLES + slot``, and the lowest wins a tie.
    """
    distances = np.empty(len(points))
    triangles = np.empty(len(points), np.int64)
    ranges = np.empty((MAX_DEPTH, 3), np.int64)
    gaps = np.empty(MAX_DEPTH)
    for i in range(len(points)):
        point = vector_at(points, i)
        best, found = reach[i] ** 2, -1
        bound = best * (1 + SLACK)
        node, low, high, depth = 0, 0, len(order), 0
        gap = to_node(nodes, 0, point)
        while True:
            if gap <= bound and high - low > 1:  # enter the nearer child, and keep the other
                middle = (low + high) // 2
                left, right = node + 1, node + 2 * (middle - low)
                to_left, to_right = to_node(nodes, left, point), to_node(nodes, right, point)
                if to_left <= to_right:
                    ranges[depth, 0], ranges[depth, 1], ranges[depth, 2] = right, middle, high
                    node, high = left, middle
                else:
                    ranges[depth, 0], ranges[depth, 1], ranges[depth, 2] = left, low, middle
                    node, low = right, middle
                gap, gaps[depth] = min(to_left, to_right), max(to_left, to_right)
                depth += gaps[depth] <= bound
                continue
            leaf = order[low]
            for slot in range(LEAF_TRIANGLES if gap <= bound else 0):
                if leaves[leaf, slot, 0] < 0:
                    break
                a = minus(vector_at(vertices, leaves[leaf, slot, 0]), point)
                b = minus(vector_at(vertices, leaves[leaf, slot, 1]), point)
                c = minus(vector_at(vertices, leaves[leaf, slot, 2]), point)
                if to_corners(a, b, c) > bound:
                    continue
                squared, triangle = on_triangle(a, b, c)[0], leaf * LEAF_TRIANGLES + slot
                if squared < best or (squared == best and (found < 0 or triangle < found)):
                    best, found, bound = squared, triangle, squared * (1 + SLACK)
            if depth == 0:
                break
            depth -= 1
            node, low, high, gap = ranges[depth, 0], ranges[depth, 1], ranges[depth, 2], gaps[depth]
        distances[i], triangles[i] = best, found
    return distances, triangles


@kernel
def locate(points: Floats, vertices: Floats, corners: Leaves) -> tuple[Floats, Floats, Floats]:
    """Return the nearest point of each point's triangle, its corners' weights and its unit normal.

    A degenerate triangle has the normal NaN.
    """
    nearest, weights, normals = np.empty((3, len(points), 3))
    for i in range(len(points)):
        point = vector_at(points, i)
        a = minus(vector_at(vertices, corners[i, 0]), point)
        b = minus(vector_at(vertices, corners[i, 1]), point)
        c = minus(vector_at(vertices, corners[i, 2]), point)
        _, v, w = on_triangle(a, b, c)
        ab, ac = minus(b, a), minus(c, a)
        offset, normal = along(along(a, v, ab), w, ac), cross(ab, ac)
        size = dot(normal, normal)
        flat = size <= SLACK**2 * dot(ab, ab) * dot(ac, ac)
        weights[i, 0], weights[i, 1], weights[i, 2] = 1 - v - w, v, w
        for axis in range(3):
            nearest[i, axis] = point[axis] + offset[axis]
            normals[i, axis] = np.nan if flat else normal[axis] / np.sqrt(size)
    return nearest, weights, normals


@kernel
def pierce(a: Vector, b: Vector, c: Vector, step: Vector) -> float:
    """Return the multiple of ``step`` at which a line from the origin meets a triangle, or NaN.

    The edges count, so that no line slips between two triangles.
    """
    ab, ac = minus(b, a), minus(c, a)
    normal = cross(ab, ac)
    facing = dot(normal, step)
    of_b, of_c = dot(cross(ac, a), step) / facing, dot(cross(a, ab), step) / facing
    inside = of_b >= -1e-9 and of_c >= -1e-9 and of_b + of_c <= 1 + 1e-9
    return dot(normal, a) / facing if inside else np.nan
