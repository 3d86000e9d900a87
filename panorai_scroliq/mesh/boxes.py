"""Trees of axis-aligned boxes. A box is (x, y, z low, x, y, z high).

A tree over n boxes has 2n - 1 nodes in preorder. The node for the boxes ``order[low:high]`` splits
them at the middle, so its children need no pointers.
"""

import numpy as np
from numpy.typing import NDArray

from ..core.jit import kernel
from ..core.metrics import Floats, Indices

MAX_DEPTH = 64


@kernel
def _select(keys: Floats, order: Indices, low: int, high: int, middle: int) -> None:
    """Move the smaller keys before ``middle``, and ``order`` with them (Hoare's selection)."""
    high -= 1
    while low < high:
        first, central, last = keys[low], keys[middle], keys[high]
        pivot = max(min(first, central), min(max(first, central), last))
        i, j = low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        if j < middle:
            low = i
        if middle < i:
            high = j


@kernel
def build_tree(boxes: Floats) -> tuple[Floats, Indices]:
    """Return the nodes' boxes and the order of the given ones, halved along the long axis."""
    count = len(boxes)
    nodes = np.empty((2 * count - 1, 6))
    order = np.arange(count)
    keys = np.empty(count)
    pending = [(0, 0, count)]
    while pending:
        node, low, high = pending.pop()
        x0 = y0 = z0 = np.inf
        x1 = y1 = z1 = -np.inf
        for at in range(low, high):
            i = order[at]
            x0, y0, z0 = min(x0, boxes[i, 0]), min(y0, boxes[i, 1]), min(z0, boxes[i, 2])
            x1, y1, z1 = max(x1, boxes[i, 3]), max(y1, boxes[i, 4]), max(z1, boxes[i, 5])
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = x0, y0, z0
        nodes[node, 3], nodes[node, 4], nodes[node, 5] = x1, y1, z1
        if high - low == 1:
            continue
        longest = max(x1 - x0, y1 - y0, z1 - z0)
        axis = 0 if longest == x1 - x0 else 1 if longest == y1 - y0 else 2
        for at in range(low, high):
            keys[at] = boxes[order[at], axis] + boxes[order[at], axis + 3]
        middle = (low + high) // 2
        _select(keys, order, low, high, middle)
        pending.append((node + 2 * (middle - low), middle, high))
        pending.append((node + 1, low, middle))
    return nodes, order


@kernel
def _apart(nodes: Floats, node: int, boxes: Floats, box: int) -> bool:
    apart = False
    for axis in range(3):
        apart |= nodes[node, axis] > boxes[box, axis + 3]
        apart |= nodes[node, axis + 3] < boxes[box, axis]
    return apart


@kernel
def touching(nodes: Floats, boxes: Floats, box: int, found: Indices) -> int:
    """Fill ``found`` with the places in the tree's order that touch a box, and count them.

    The search ends when ``found`` is full.
    """
    node, low, count = 0, 0, 0
    highs = np.empty(MAX_DEPTH, np.int64)
    highs[0], depth = (len(nodes) + 1) // 2, 1
    while depth and count < len(found):
        high = highs[depth - 1]
        if not _apart(nodes, node, boxes, box):
            if high - low > 1:
                highs[depth], depth, node = (low + high) // 2, depth + 1, node + 1
                continue
            found[count], count = low, count + 1
        node, low, depth = node + 2 * (high - low) - 1, high, depth - 1
    return count


@kernel
def touch_tree(nodes: Floats, boxes: Floats) -> NDArray[np.bool_]:
    """Tell which boxes touch any box of a tree."""
    first, touched = np.empty(1, np.int64), np.empty(len(boxes), np.bool_)
    for box in range(len(boxes)):
        touched[box] = touching(nodes, boxes, box, first)
    return touched


@kernel
def _spread(bits: int) -> int:
    """Put two zeros between each of 21 bits."""
    bits = (bits | bits << 32) & 0x1F00000000FFFF
    bits = (bits | bits << 16) & 0x1F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249


@kernel
def morton_codes(points: Floats) -> Indices:
    """Return keys that sort points along a space-filling curve."""
    low = points.min()
    scale = (2**21 - 1) / max(points.max() - low, 1.0)
    codes = np.zeros(len(points), np.int64)
    for i in range(len(points)):
        for axis in range(3):
            codes[i] |= _spread(int((points[i, axis] - low) * scale)) << axis
    return codes


def enclose(low: Floats, high: Floats, starts: Indices) -> Floats:
    """Return the box around each run of corners, from one start to the next."""
    return np.hstack([np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)])
