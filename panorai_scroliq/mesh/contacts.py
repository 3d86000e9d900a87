"""Kernels on one mesh or two: triangles that cross, and the gaps between layers."""

import numpy as np
from numpy.typing import NDArray

from ..core.jit import kernel
from ..core.metrics import Floats, Indices
from .boxes import MAX_DEPTH, touching
from .triangles import LEAF_TRIANGLES, Leaves, Vector, along, cross, dot, minus, pierce, vector_at

Triangle = tuple[Vector, Vector, Vector]
TOUCH = 1e-9
"""A triangle that reaches through another by less than this share of its size only touches it."""


@kernel
def _triangle(vertices: Floats, leaves: Leaves, leaf: int, slot: int) -> Triangle:
    return (
        vector_at(vertices, leaves[leaf, slot, 0]),
        vector_at(vertices, leaves[leaf, slot, 1]),
        vector_at(vertices, leaves[leaf, slot, 2]),
    )


@kernel
def _unit(v: Vector) -> Vector:
    """Return a direction, which is NaN if there is none."""
    length = np.sqrt(dot(v, v))
    return v[0] / length, v[1] / length, v[2] / length


@kernel
def _normal(t: Triangle) -> Vector:
    return _unit(cross(minus(t[1], t[0]), minus(t[2], t[0])))


@kernel
def _span(
    t: Triangle, on: Vector, normal: Vector, line: Vector, touch: float
) -> tuple[float, float]:
    """Return where along a line a triangle passes through a plane. It is empty if it does not."""
    heights = (
        dot(minus(t[0], on), normal),
        dot(minus(t[1], on), normal),
        dot(minus(t[2], on), normal),
    )
    low, high = np.inf, -np.inf
    if min(heights) < -touch and max(heights) > touch:
        for i in range(3):
            j = (i + 1) % 3
            if (heights[i] > 0) != (heights[j] > 0):
                share = heights[i] / (heights[i] - heights[j])
                place = dot(along(t[i], share, minus(t[j], t[i])), line)
                low, high = min(low, place), max(high, place)
    return low, high


@kernel
def _passes_through(a: Triangle, b: Triangle) -> bool:
    for i in range(3):
        if a[i] == b[0] or a[i] == b[1] or a[i] == b[2]:
            return False
    # From a corner, since coordinates are far larger than triangles.
    b = minus(b[0], a[0]), minus(b[1], a[0]), minus(b[2], a[0])
    a = (0.0, 0.0, 0.0), minus(a[1], a[0]), minus(a[2], a[0])
    touch = TOUCH * np.sqrt(max(dot(a[1], a[1]), dot(a[2], a[2]), dot(b[0], b[0])))
    of_a, of_b = _normal(a), _normal(b)
    line = _unit(cross(of_a, of_b))
    low, high = _span(a, b[0], of_b, line, touch)
    if not low < high:
        return False
    other_low, other_high = _span(b, a[0], of_a, line, touch)
    return min(high, other_high) - max(low, other_low) > touch


@kernel
def _shared_vertices(leaves: Leaves, leaf: int, slot: int, other: int, its: int) -> int:
    shared = 0
    for i in range(3):
        for j in range(3):
            shared += leaves[leaf, slot, i] == leaves[other, its, j]
    return shared


@kernel
def _bound(vertices: Floats, leaves: Leaves, leaf: int, boxes: Floats) -> int:
    """Fill in the box of each triangle of a leaf, and count them."""
    for slot in range(LEAF_TRIANGLES):
        if leaves[leaf, slot, 0] < 0:
            return slot
        a, b, c = _triangle(vertices, leaves, leaf, slot)
        for axis in range(3):
            boxes[slot, axis] = min(a[axis], b[axis], c[axis])
            boxes[slot, axis + 3] = max(a[axis], b[axis], c[axis])
    return LEAF_TRIANGLES


@kernel
def mark_crossings(
    vertices: Floats,
    leaves: Leaves,
    boxes: Floats,
    others: tuple[Floats, Leaves, Floats, Indices],
    itself: bool,
    crossing: NDArray[np.bool_],
) -> None:
    """Mark the triangles that pass through one of ``others``: vertices, leaves and their tree."""
    their_vertices, their_leaves, nodes, order = others
    found, (own, their) = np.empty(len(order), np.int64), np.empty((2, LEAF_TRIANGLES, 6))
    for leaf in range(len(leaves)):
        count = _bound(vertices, leaves, leaf, own)
        for at in range(touching(nodes, boxes, leaf, found)):
            other = order[found[at]]
            if itself and other < leaf:
                continue
            for its in range(_bound(their_vertices, their_leaves, other, their)):
                for slot in range(count):
                    apart = False
                    for axis in range(3):
                        apart |= own[slot, axis] > their[its, axis + 3]
                        apart |= own[slot, axis + 3] < their[its, axis]
                    if apart or (itself and _shared_vertices(leaves, leaf, slot, other, its) > 0):
                        continue
                    a = _triangle(vertices, leaves, leaf, slot)
                    if _passes_through(a, _triangle(their_vertices, their_leaves, other, its)):
                        crossing[leaf, slot] = True
                        if itself:
                            crossing[other, its] = True


@kernel
def _on_line(nodes: Floats, node: int, start: Vector, inverse: Vector, reach: float) -> bool:
    """Tell whether a line meets a box within some distance, on either side."""
    low, high = -reach, reach
    for axis in range(3):
        a = (nodes[node, axis] - start[axis] - TOUCH) * inverse[axis]
        b = (nodes[node, axis + 3] - start[axis] + TOUCH) * inverse[axis]
        low, high = max(low, min(a, b)), min(high, max(a, b))
    return low <= high


@kernel
def lower_gaps(
    vertices: Floats,
    leaves: Leaves,
    others: tuple[Floats, Leaves, Floats, Indices],
    itself: bool,
    limit: float,
    gaps: Floats,
) -> None:
    """Lower each triangle's gap to the distance along its normal to one of ``others``."""
    their_vertices, their_leaves, nodes, order = others
    highs, last = np.empty(MAX_DEPTH, np.int64), limit
    for leaf in range(len(leaves)):
        for slot in range(LEAF_TRIANGLES):
            if leaves[leaf, slot, 0] < 0:
                break
            t = _triangle(vertices, leaves, leaf, slot)
            normal, bound = _normal(t), min(gaps[leaf, slot], limit)
            if np.isnan(normal[0]):
                continue
            start = along(along(t[0], 1 / 3, minus(t[1], t[0])), 1 / 3, minus(t[2], t[0]))
            inverse = 1 / (normal[0] + 1e-300), 1 / (normal[1] + 1e-300), 1 / (normal[2] + 1e-300)
            # The neighbour's gap is a good guess, and a short line meets few boxes.
            guess = min(bound, 1.25 * last + 0.5)
            for attempt in range(1 + (guess < bound)):
                reach = bound if attempt else guess
                met = False
                node, low, depth, highs[0] = 0, 0, 1, len(order)
                while depth:
                    high = highs[depth - 1]
                    if _on_line(nodes, node, start, inverse, reach):
                        if high - low > 1:
                            highs[depth], depth, node = (low + high) // 2, depth + 1, node + 1
                            continue
                        other = order[low]
                        for its in range(LEAF_TRIANGLES):
                            if their_leaves[other, its, 0] < 0:
                                break
                            if itself:  # a neighbour is no other layer, but a copy is
                                shared = _shared_vertices(leaves, leaf, slot, other, its)
                                if 0 < shared < 3 or (other == leaf and its == slot):
                                    continue
                            a, b, c = _triangle(their_vertices, their_leaves, other, its)
                            a, b, c = minus(a, start), minus(b, start), minus(c, start)
                            gap = abs(pierce(a, b, c, normal))
                            if gap <= reach:
                                gaps[leaf, slot], reach, met = gap, gap, True
                    node, low, depth = node + 2 * (high - low) - 1, high, depth - 1
                last = reach
                if met:
                    break
