"""Kernels on one mesh or two: triangles that cross, and the gaps between layers."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.jit import kernel, pixel_step, trailing_zeros
from ..core.metrics import Bools, Floats, Indices
from .boxes import MAX_DEPTH, build_tree, touching
from .triangles import (
    LEAF_TRIANGLES,
    Leaves,
    Vector,
    along,
    cross,
    dot,
    leaf_boxes,
    minus,
    pierce,
    vector_at,
)

Triangle = tuple[Vector, Vector, Vector]
TOUCH = 1e-9
"""A triangle that reaches through another by less than this share of its size only touches it."""
TANGLE = 30
"""In a tangle, a point of the surface lies in the boxes of so many leaves."""
WITHIN, BETWEEN, MASKED = range(3)
"""The kinds of crossing: within one mesh, between two, and with a face in an overlap mask."""


class Layers(NamedTuple):
    """Triangles in leaves, ready to be searched."""

    vertices: Floats
    leaves: Leaves
    boxes: Floats
    triangle_boxes: NDArray[np.float32]
    """Over (leaf, bound, slot). In a tangle, a leaf's box says little about its triangles."""
    nodes: Floats
    order: Indices
    overlaps: NDArray[np.int32]
    """For each vertex: n and -n on the two ends that the nth overlap joins, and else 0."""
    owners: Indices
    """For each leaf: the number of its mesh."""
    masked: NDArray[np.uint8]
    """For each leaf: a bit for each triangle whose corners are all in an overlap mask."""

    @classmethod
    def of(
        cls,
        vertices: Floats,
        leaves: Leaves,
        overlaps: NDArray[np.int32],
        owners: Indices,
        in_mask: Bools,
    ) -> Self:
        """Bound the triangles, and build the tree of the leaves. ``in_mask`` is by vertex."""
        boxes, small = leaf_boxes(vertices, leaves), _triangle_boxes(vertices, leaves)
        masked = np.zeros(len(leaves), np.uint8)
        if in_mask.any():
            inside = np.append(in_mask, False)[leaves].all(axis=2)
            masked = np.packbits(inside, axis=1, bitorder="little").ravel()
        tree = _tree_like(boxes, boxes)
        return cls(vertices, leaves, boxes, small, *tree, overlaps, owners, masked)

    def unmasked(self) -> Self:
        """Leave the overlap masks out."""
        return self._replace(masked=np.zeros_like(self.masked))


def _tree_like(boxes: Floats, typical: Floats) -> tuple[Floats, Indices]:
    """Build a tree in units of the typical box, or only that box's long axis is ever halved."""
    size = (typical[:, 3:] - typical[:, :3]).mean(axis=0)
    unit = np.tile(2.0 ** np.frexp(size + size.max() / 64)[1], 2)
    nodes, order = build_tree(boxes / unit)
    nodes *= unit
    return nodes, order


@pixel_step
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


@pixel_step
def _on_one_side(t: Triangle, on: Vector, normal: Vector) -> bool:
    """Tell, quickly, whether a triangle keeps to one side of a plane."""
    a, b, c = (
        dot(minus(t[0], on), normal),
        dot(minus(t[1], on), normal),
        dot(minus(t[2], on), normal),
    )
    return ((a >= 0) & (b >= 0) & (c >= 0)) | ((a <= 0) & (b <= 0) & (c <= 0))


@pixel_step
def _shared_vertices(leaves: Leaves, leaf: int, slot: int, other: int, its: int) -> int:
    shared = 0
    for i in range(3):
        for j in range(3):
            shared += leaves[leaf, slot, i] == leaves[other, its, j]
    return shared


@pixel_step
def _overlap_of(overlaps: NDArray[np.int32], leaves: Leaves, leaf: int, slot: int) -> int:
    a, b = overlaps[leaves[leaf, slot, 0]], overlaps[leaves[leaf, slot, 1]]
    return a if a == b == overlaps[leaves[leaf, slot, 2]] else 0


@kernel
def _triangle_boxes(vertices: Floats, leaves: Leaves) -> NDArray[np.float32]:
    boxes = np.full((len(leaves), 6, LEAF_TRIANGLES), np.nan, np.float32)
    for leaf in range(len(leaves)):
        for slot in range(LEAF_TRIANGLES):
            if leaves[leaf, slot, 0] < 0:
                break
            a, b, c = _triangle(vertices, leaves, leaf, slot)
            for axis in range(3):
                low, high = min(a[axis], b[axis], c[axis]), max(a[axis], b[axis], c[axis])
                pad = 2e-7 * (abs(low) + abs(high))  # more than float32 rounds
                boxes[leaf, axis, slot], boxes[leaf, axis + 3, slot] = low - pad, high + pad
    return boxes


@pixel_step
def _in_box(boxes: NDArray[np.float32], leaf: int, low: Vector, high: Vector) -> int:
    """Return a bit for each triangle of a leaf whose box touches a box."""
    x0, y0, z0 = np.float32(low[0]), np.float32(low[1]), np.float32(low[2])
    x1, y1, z1 = np.float32(high[0]), np.float32(high[1]), np.float32(high[2])
    bits = 0
    for i in range(LEAF_TRIANGLES):
        above = (boxes[leaf, 3, i] >= x0) & (boxes[leaf, 4, i] >= y0) & (boxes[leaf, 5, i] >= z0)
        below = (boxes[leaf, 0, i] <= x1) & (boxes[leaf, 1, i] <= y1) & (boxes[leaf, 2, i] <= z1)
        bits |= int(above & below) << i
    return bits


@kernel
def mark_crossings(own: Layers, their: Layers, itself: bool, crossing: NDArray[np.uint8]) -> None:
    """Set a bit, by leaf, kind and slot, for the triangles that pass through one of ``their``."""
    vertices, leaves, boxes, small, _, _, overlaps, owners, masked = own
    their_vertices, their_leaves, their_boxes, their_small, nodes, order = their[:6]
    their_overlaps, their_owners, their_masked = their[6:]
    found = np.empty(len(order), np.int64)
    for leaf in range(len(leaves)):
        for at in range(touching(nodes, boxes, leaf, found)):
            other = order[found[at]]
            if itself and other < leaf:
                continue
            plain = WITHIN if owners[leaf] == their_owners[other] else BETWEEN
            slots = 255
            # In a tangle, most pairs can tell nothing new.
            if (crossing[other, plain] == 255 or not itself) and not their_masked[other]:
                slots = (255 - int(crossing[leaf, plain])) | int(masked[leaf])
                if not slots:
                    continue
            far = their_boxes[other, 3], their_boxes[other, 4], their_boxes[other, 5]
            slots &= _in_box(small, leaf, vector_at(their_boxes, other), far)
            while slots:
                slot, slots = trailing_zeros(slots), slots & (slots - 1)
                low = small[leaf, 0, slot], small[leaf, 1, slot], small[leaf, 2, slot]
                high = small[leaf, 3, slot], small[leaf, 4, slot], small[leaf, 5, slot]
                near = _in_box(their_small, other, low, high)
                excused = 255 if masked[leaf] >> slot & 1 else int(their_masked[other])
                if crossing[leaf, plain] >> slot & 1:
                    near &= excused | (255 - int(crossing[other, plain]) if itself else 0)
                if not near:
                    continue
                a = _triangle(vertices, leaves, leaf, slot)
                of_a = cross(minus(a[1], a[0]), minus(a[2], a[0]))
                if not _cuts(their_boxes, other, a[0], of_a):
                    continue
                while near:
                    its, near = trailing_zeros(near), near & (near - 1)
                    b = _triangle(their_vertices, their_leaves, other, its)
                    if _on_one_side(b, a[0], of_a):
                        continue
                    of_b = cross(minus(b[1], b[0]), minus(b[2], b[0]))
                    if _on_one_side(a, b[0], of_b) or not _passes_through(a, b):
                        continue
                    end = _overlap_of(overlaps, leaves, leaf, slot)
                    if not end or end != -_overlap_of(their_overlaps, their_leaves, other, its):
                        kind = MASKED if excused >> its & 1 else plain
                        crossing[leaf, kind] |= 1 << slot
                        if itself:
                            crossing[other, kind] |= 1 << its


@pixel_step
def _around(start: Vector, normal: Vector, reach: float) -> tuple[Vector, Vector]:
    """Return the box of a line, as far as ``reach`` on either side."""
    half = abs(normal[0]), abs(normal[1]), abs(normal[2])
    return along(start, -reach, half), along(start, reach, half)


@pixel_step
def _meets(nodes: Floats, node: int, low: Vector, high: Vector) -> bool:
    below = (nodes[node, 0] <= high[0]) & (nodes[node, 1] <= high[1]) & (nodes[node, 2] <= high[2])
    return (
        below & (nodes[node, 3] >= low[0]) & (nodes[node, 4] >= low[1]) & (nodes[node, 5] >= low[2])
    )


@pixel_step
def _normal_line(t: Triangle) -> tuple[Vector, Vector]:
    return along(along(t[0], 1 / 3, minus(t[1], t[0])), 1 / 3, minus(t[2], t[0])), _normal(t)


@pixel_step
def _gap_to(t: Triangle, start: Vector, normal: Vector) -> float:
    return abs(pierce(minus(t[0], start), minus(t[1], start), minus(t[2], start), normal))


@pixel_step
def _is_other_layer(
    own: Layers, leaf: int, slot: int, their: Layers, other: int, its: int, itself: bool
) -> bool:
    """Tell whether a triangle is no neighbour, and not meant to overlap this one. A copy counts."""
    if (own.masked[leaf] >> slot | their.masked[other] >> its) & 1:
        return False
    end = _overlap_of(own.overlaps, own.leaves, leaf, slot)
    if end and end == -_overlap_of(their.overlaps, their.leaves, other, its):
        return False
    if not itself:
        return True
    shared = _shared_vertices(own.leaves, leaf, slot, other, its)
    return shared == 0 or (shared >= 3 and (other != leaf or its != slot))


def lower_gaps(own: Layers, their: Layers, itself: bool, limit: float, gaps: Floats) -> None:
    """Lower each triangle's gap to the distance along its normal to one of ``their``.

    In a tangle a point lies in the boxes of hundreds of long triangles, and their tree rules out
    little. There the triangles search a tree of the normals instead, whose boxes are small.
    """
    some = own.leaves[:: len(own.leaves) // 64 + 1, 0]
    places = np.tile(own.vertices[some].mean(axis=1), 2)
    found = np.empty(len(their.order), np.int64)
    if np.mean([touching(their.nodes, places, i, found) for i in range(len(some))]) < TANGLE:
        _gaps_from_normals(own, their, itself, limit, gaps)
        return
    done, reach = 0.0, min(2.0, limit)
    while len(faces := np.argwhere((gaps > done) & (own.leaves[..., 0] >= 0))):
        lines, boxes = _normal_lines(own, faces, reach)
        tree = _tree_like(boxes, their.boxes)
        _gaps_from_triangles(own, their, itself, faces, lines, *tree, reach, gaps)
        if reach == limit:
            break
        done, reach = reach, min(4 * reach, limit)


@kernel
def _gaps_from_normals(
    own: Layers, their: Layers, itself: bool, limit: float, gaps: Floats
) -> None:
    nodes, order = their.nodes, their.order
    highs, last = np.empty(MAX_DEPTH, np.int64), limit
    for leaf in range(len(own.leaves)):
        for slot in range(LEAF_TRIANGLES):
            if own.leaves[leaf, slot, 0] < 0:
                break
            start, normal = _normal_line(_triangle(own.vertices, own.leaves, leaf, slot))
            if np.isnan(normal[0]) or gaps[leaf, slot] == 0:
                continue
            # The neighbour's gap is a good guess, and a short line meets few boxes.
            bound = min(gaps[leaf, slot], limit)
            reach, met = min(bound, 1.25 * last + 0.5), False
            while True:
                lowest, highest = _around(start, normal, reach + TOUCH)
                node, low, depth, highs[0] = 0, 0, 1, len(order)
                while depth:
                    high = highs[depth - 1]
                    if _meets(nodes, node, lowest, highest):
                        if high - low > 1:
                            highs[depth], depth, node = (low + high) // 2, depth + 1, node + 1
                            continue
                        other = order[low]
                        near = _in_box(their.triangle_boxes, other, lowest, highest)
                        while near:
                            its, near = trailing_zeros(near), near & (near - 1)
                            t = _triangle(their.vertices, their.leaves, other, its)
                            gap = _gap_to(t, start, normal)
                            if gap <= reach and _is_other_layer(
                                own, leaf, slot, their, other, its, itself
                            ):
                                gaps[leaf, slot], reach, met = gap, gap, True
                                lowest, highest = _around(start, normal, reach + TOUCH)
                    node, low, depth = node + 2 * (high - low) - 1, high, depth - 1
                if met or reach == bound:
                    break
                reach = min(bound, 4 * reach)
            last = reach


@kernel
def _normal_lines(own: Layers, faces: Indices, reach: float) -> tuple[Floats, Floats]:
    """Return the centre and the normal of each (leaf, slot), and the box of that line."""
    lines, boxes = np.empty((len(faces), 2, 3)), np.empty((len(faces), 6))
    for i, (leaf, slot) in enumerate(faces):
        start, normal = _normal_line(_triangle(own.vertices, own.leaves, leaf, slot))
        low, high = (start, start) if np.isnan(normal[0]) else _around(start, normal, reach + TOUCH)
        for axis in range(3):
            lines[i, 0, axis], lines[i, 1, axis] = start[axis], normal[axis]
            boxes[i, axis], boxes[i, axis + 3] = low[axis], high[axis]
    return lines, boxes


@pixel_step
def _cuts(nodes: Floats, node: int, on: Vector, normal: Vector) -> bool:
    """Tell whether a plane passes through a box."""
    low = high = 0.0
    for axis in range(3):
        a = (nodes[node, axis] - on[axis]) * normal[axis]
        b = (nodes[node, axis + 3] - on[axis]) * normal[axis]
        low, high = low + min(a, b), high + max(a, b)
    return (low <= TOUCH) & (high >= -TOUCH)


@kernel
def _gaps_from_triangles(
    own: Layers,
    their: Layers,
    itself: bool,
    faces: Indices,
    lines: Floats,
    nodes: Floats,
    order: Indices,
    reach: float,
    gaps: Floats,
) -> None:
    highs, small = np.empty(MAX_DEPTH, np.int64), their.triangle_boxes
    for other in their.order:
        for its in range(LEAF_TRIANGLES):
            if their.leaves[other, its, 0] < 0:
                break
            t = _triangle(their.vertices, their.leaves, other, its)
            lowest = small[other, 0, its], small[other, 1, its], small[other, 2, its]
            highest = small[other, 3, its], small[other, 4, its], small[other, 5, its]
            plane, node, low, depth, highs[0] = _normal(t), 0, 0, 1, len(order)
            while depth:
                high = highs[depth - 1]
                if _meets(nodes, node, lowest, highest) and _cuts(nodes, node, t[0], plane):
                    if high - low > 1:
                        highs[depth], depth, node = (low + high) // 2, depth + 1, node + 1
                        continue
                    i = order[low]
                    start = lines[i, 0, 0], lines[i, 0, 1], lines[i, 0, 2]
                    gap = _gap_to(t, start, (lines[i, 1, 0], lines[i, 1, 1], lines[i, 1, 2]))
                    leaf, slot = faces[i, 0], faces[i, 1]
                    if gap <= reach and _is_other_layer(own, leaf, slot, their, other, its, itself):
                        gaps[leaf, slot] = min(gaps[leaf, slot], gap)
                node, low, depth = node + 2 * (high - low) - 1, high, depth - 1
