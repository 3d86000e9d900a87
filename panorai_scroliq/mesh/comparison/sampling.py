"""Points spread over a surface, which depend on its shape and not on its triangles.

Each face is seen along the axis nearest to its normal, and is sampled where the lines of a square
lattice meet it. The lattice is fixed in space, so the parts of a subdivided face get the very same
points.
"""

import math

import numpy as np

from ...core.jit import kernel
from ...core.metrics import Bools, Floats, Indices
from ..measures import face_areas
from ..surface import TriangleMesh
from ..triangles import Vector, along, cross, dot, minus, vector_at

# Walls and their edges mostly follow the axes or the diagonals. The lattice has the golden slope,
# so that its rows follow none, and the axes differ in favour, so that rounding never chooses one.
_TURN = math.atan((math.sqrt(5) - 1) / 2)
_COS, _SIN = math.cos(_TURN), math.sin(_TURN)
_FAVOUR = 1.0, 1.0137, 1.0291
_MAX_ROWS = 2**27


def sample_area(
    mesh: TriangleMesh, observed: Bools | None, box: Floats, count: int
) -> tuple[Floats, Floats, Floats]:
    """Return up to about ``count`` points of the observed area, their normals and their areas.

    ``box`` bounds the faces. A point is observed if the corner that weighs most there is, which
    gives each vertex a third of its faces.
    """
    shares = np.ones(len(mesh.faces)) if observed is None else observed[mesh.faces].mean(axis=1)
    faces = mesh.faces if observed is None else mesh.faces[shares > 0]
    area = float(face_areas(mesh.vertices, mesh.faces) @ shares)
    if not area:
        return np.empty((0, 3)), np.empty((0, 3)), np.empty(0)
    # Faces that are lines but for rounding would have rows without end.
    finest = max(_length(mesh.vertices, faces) / _MAX_ROWS, np.ptp(box) * 2**-50)
    step = max(math.sqrt(area / count), finest)
    found, corners = _on_lattice(mesh.vertices, faces, tuple(box[:3]), step)
    found = found if observed is None else found[observed[corners]]
    weights = found[:, 6] * area / found[:, 6].sum()
    return found[:, :3].copy(), found[:, 3:6].copy(), weights


@kernel
def _length(vertices: Floats, faces: Indices) -> float:
    """Sum two edges of each face, which bounds how far the faces reach."""
    total = 0.0
    for i in range(len(faces)):
        for corner in (1, 2):
            edge = minus(vector_at(vertices, faces[i, corner]), vector_at(vertices, faces[i, 0]))
            total += np.sqrt(dot(edge, edge))
    return total


@kernel
def _seen_along(axis: int, offset: Vector, step: float) -> tuple[float, float]:
    """Return a point's column and row. The origin, often a vertex, lies on no line."""
    u, v = offset[(axis + 1) % 3] / step, offset[(axis + 2) % 3] / step
    return _COS * u + _SIN * v + 0.5, _COS * v - _SIN * u + 0.5


@kernel
def _on_lattice(
    vertices: Floats, faces: Indices, origin: Vector, step: float
) -> tuple[Floats, Indices]:
    """Return rows of a point, its unit normal and its relative area, and each one's main corner."""
    found, corners = [0.0], [0]
    for i in range(len(faces)):
        a = vector_at(vertices, faces[i, 0])
        b, c = vector_at(vertices, faces[i, 1]), vector_at(vertices, faces[i, 2])
        normal, axis = cross(minus(b, a), minus(c, a)), 0
        for other in (1, 2):
            if abs(normal[other]) * _FAVOUR[other] > abs(normal[axis]) * _FAVOUR[axis]:
                axis = other
        p = _seen_along(axis, minus(a, origin), step)
        q, r = _seen_along(axis, minus(b, origin), step), _seen_along(axis, minus(c, origin), step)
        size = np.sqrt(dot(normal, normal))
        turn = (q[0] - p[0]) * (r[1] - p[1]) - (q[1] - p[1]) * (r[0] - p[0])
        if size == 0 or turn == 0:
            continue
        for y in range(math.ceil(min(p[1], q[1], r[1])), math.ceil(max(p[1], q[1], r[1]))):
            left, right = np.inf, -np.inf
            for start, end in ((p, q), (q, r), (r, p)):
                if (start[1] <= y) != (end[1] <= y):
                    at = start[0] + (y - start[1]) * (end[0] - start[0]) / (end[1] - start[1])
                    left, right = min(left, at), max(right, at)
            for x in range(math.ceil(left), math.ceil(right)):
                v = ((x - p[0]) * (r[1] - p[1]) - (y - p[1]) * (r[0] - p[0])) / turn
                w = ((y - p[1]) * (q[0] - p[0]) - (x - p[0]) * (q[1] - p[1])) / turn
                for value in along(along(a, v, minus(b, a)), w, minus(c, a)):
                    found.append(value)
                for value in normal:
                    found.append(value / size)
                found.append(size / abs(normal[axis]))
                corners.append(faces[i, 0 if 1 - v - w > max(v, w) else 1 if v > w else 2])
    return np.array(found)[1:].reshape(-1, 7), np.array(corners)[1:]
