"""Areas and normals of faces and vertices, and the median of what they weigh."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.jit import kernel
from ..core.metrics import Floats, Indices
from .surface import Mesh
from .triangles import Leaves, cross, dot, minus, vector_at

_BINS = 4096


def faces_in(leaves: Leaves) -> Leaves:
    """List the triangles of leaves, without their padding."""
    return leaves[leaves[..., 0] >= 0]


@kernel
def face_areas(vertices: Floats, faces: Leaves | Indices) -> Floats:
    """Return each triangle's area."""
    areas = np.empty(len(faces))
    for i in range(len(faces)):
        a = vector_at(vertices, faces[i, 0])
        b, c = vector_at(vertices, faces[i, 1]), vector_at(vertices, faces[i, 2])
        normal = cross(minus(b, a), minus(c, a))
        areas[i] = np.sqrt(dot(normal, normal)) / 2
    return areas


@kernel
def _at_vertices(vertices: Floats, faces: Leaves) -> Floats:
    """Sum the faces' normals, a third of their areas, and their number."""
    sums = np.zeros((len(vertices), 5))
    for i in range(len(faces)):
        a = vector_at(vertices, faces[i, 0])
        b, c = vector_at(vertices, faces[i, 1]), vector_at(vertices, faces[i, 2])
        normal = cross(minus(b, a), minus(c, a))
        third = np.sqrt(dot(normal, normal)) / 6
        for vertex in faces[i]:
            # Faces of a file may be wound either way, and must not cancel.
            side = -1.0 if dot(vector_at(sums, vertex), normal) < 0 else 1.0
            for axis in range(3):
                sums[vertex, axis] += side * normal[axis]
            sums[vertex, 3] += third
            sums[vertex, 4] += 1
    return sums


@dataclass(frozen=True)
class Vertices:
    """The vertices of a mesh that belong to a face."""

    numbers: Indices
    xyz: Floats
    areas: Floats
    """A third of the area of each one's triangles."""
    normals: Floats
    """Their mean normal by area, of length 1, or 0 if they have no area."""

    @classmethod
    def of(cls, mesh: Mesh, leaves: Leaves) -> Self:
        """Measure a mesh, given its leaves."""
        sums = _at_vertices(mesh.vertices, faces_in(leaves))
        numbers = np.flatnonzero(sums[:, 4])
        normals = sums[numbers, :3]
        normals /= np.sqrt(np.einsum("ij,ij->i", normals, normals))[:, None] + 1e-300
        return cls(numbers, mesh.vertices[numbers], sums[numbers, 3], normals)


def weighted_median(parts: Sequence[tuple[Floats, Floats]]) -> float:
    """Return the median of (values, weights) that are not negative, and midway at an exact half.

    A histogram narrows the values down, so that the parts are never joined or sorted whole.
    """
    scale = (_BINS - 1) / (max(values.max(initial=0) for values, _ in parts) or 1)
    counts = sum(np.bincount((v * scale).astype(int), w, _BINS) for v, w in parts)
    below = np.concatenate([[0], np.cumsum(counts)])
    if not below[-1]:
        return np.nan
    halves = below[-1] * (0.5 + np.array([-1e-12, 1e-12]))
    first, last = np.searchsorted(below, halves) - 1
    kept = [(v * scale >= first) & (v * scale < last + 1) & (w > 0) for v, w in parts]
    values, weights = (
        np.concatenate([part[i][own] for part, own in zip(parts, kept, strict=True)])
        for i in (0, 1)
    )
    order = np.argsort(values)
    places = np.searchsorted(below[first] + np.cumsum(weights[order]), halves)
    return float(values[order[places.clip(max=len(order) - 1)]].mean())
