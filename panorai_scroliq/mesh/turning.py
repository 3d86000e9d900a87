"""How far a mesh turns about the scroll's axis.

The azimuth of the normal, unwrapped from cell to cell, grows by one turn for each winding, however
the scroll is squashed and wherever its centre lies. A cell is a grid's quad or a face.
"""

import heapq
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.jit import kernel
from ..core.metrics import Bools, Floats, Indices
from .axis import frame_about
from .surface import GridMesh, Mesh, TriangleMesh
from .triangles import cross, minus, vector_at

Neighbours = NDArray[np.int32]
"""For each side of a cell: twice the next cell's number, plus 1 if that faces the other way."""

EASY_STEP = 0.125
"""Steps of less than this many turns are taken first, so that a cut runs along the creases."""
MAX_STEP = 0.45
"""At a sharper fold, nothing tells which way the sheet turned."""
# A normal near the axis has no useful azimuth. Stricter limits are tried until no loop disagrees.
_LEAST_SINES = (0.3, 0.7, 0.9)


@dataclass(frozen=True)
class Turning:
    """How far each cell of a mesh has turned. A piece is a set of cells that hang together."""

    piece: Indices
    """-1 where a grid has no quad."""
    turns: Floats
    """NaN in a piece that closes on itself, as a tube does."""
    normals: Floats
    """As long as the cell's area, and to one side throughout a piece."""
    centres: Floats
    axis: Floats
    neighbours: Neighbours

    @classmethod
    def of(cls, mesh: Mesh, axis: Floats) -> Self:
        """Count the turns of a mesh about an axis."""
        if isinstance(mesh, GridMesh):
            normals, centres, neighbours = _describe_quads(mesh.vertices, mesh.xyz.shape[1])
        else:
            a, b, c = mesh.vertices[mesh.faces.T]
            normals, centres = np.cross(b - a, c - a) / 2, (a + b + c) / 3
            neighbours = _face_neighbours(mesh)
        x, y, up = (np.einsum("ij,j->i", normals, row) for row in frame_about(axis))
        azimuth, across_squared = np.arctan2(y, x) / (2 * np.pi), x * x + y * y
        for sine in _LEAST_SINES:
            upright = across_squared > sine**2 * (across_squared + up * up)
            piece, turns, flipped, closed = _unwrap(azimuth, upright, neighbours)
            if not len(closed):
                break
        else:
            turns[np.isin(piece, closed)] = np.nan
        normals[flipped] *= -1
        return cls(piece, turns, normals, centres, axis, neighbours)

    def moments(self) -> Floats:
        """Return the 8 sums of each piece that `faces_outward` takes.

        They are normal · centre, the normal (3), area times centre (3) and the area. Normals count
        without their part along the axis, so the first four change their sign with the normals.
        """
        return _sum_moments(self.piece, self.normals, self.centres, self.axis)


def faces_outward(moments: Floats) -> Floats:
    """Return 1 where normals point away from the centroid on the whole, and -1 where toward it.

    The moments of pieces may be added first. The answer is reliable from about a whole turn.
    """
    flux, normal, centre, area = np.split(moments, [1, 4, 7], axis=-1)
    return np.sign(flux[..., 0] * area[..., 0] - (normal * centre).sum(axis=-1))


@kernel
def _sum_moments(piece: Indices, normals: Floats, centres: Floats, axis: Floats) -> Floats:
    sums = np.zeros((piece.max() + 1, 8))
    for cell in range(len(piece)):
        if piece[cell] < 0:
            continue
        x, y, z = vector_at(normals, cell)
        area, up = np.sqrt(x * x + y * y + z * z), x * axis[0] + y * axis[1] + z * axis[2]
        for i in range(3):
            across = normals[cell, i] - up * axis[i]
            sums[piece[cell], 0] += across * centres[cell, i]
            sums[piece[cell], 1 + i] += across
            sums[piece[cell], 4 + i] += area * centres[cell, i]
        sums[piece[cell], 7] += area
    return sums


@kernel
def _describe_quads(vertices: Floats, columns: int) -> tuple[Floats, Floats, Neighbours]:
    """Describe the quad below and right of each vertex. Its normal is NaN if there is none."""
    count = len(vertices)
    normals, centres = np.full((count, 3), np.nan), np.full((count, 3), np.nan)
    neighbours = np.full((count, 4), -1, np.int32)
    for row in range(count // columns - 1):
        for cell in range(row * columns, (row + 1) * columns - 1):
            a, b = vector_at(vertices, cell), vector_at(vertices, cell + 1)
            c, d = vector_at(vertices, cell + columns), vector_at(vertices, cell + columns + 1)
            normal = cross(minus(d, a), minus(c, b))
            if np.isnan(normal[0] + normal[1] + normal[2]):
                continue
            for i in range(3):
                normals[cell, i], centres[cell, i] = normal[i] / 2, (a[i] + b[i] + c[i] + d[i]) / 4
            for side, other in enumerate((cell - 1, cell - columns)):
                if other >= 0 and not np.isnan(normals[other, 0]):
                    neighbours[cell, side], neighbours[other, side + 2] = 2 * other, 2 * cell
    return normals, centres, neighbours


def _face_neighbours(mesh: TriangleMesh) -> Neighbours:
    """Join faces that share an edge, and those whose open edges coincide, as at a texture seam."""
    start, end = mesh.faces.ravel(), np.roll(mesh.faces, -1, axis=1).ravel()
    neighbours = np.full(len(start), -1, np.int32)

    def link(a: Indices, b: Indices, same_way: Bools) -> None:
        neighbours[a], neighbours[b] = 2 * (b // 3) + same_way, 2 * (a // 3) + same_way

    a, b = _shared_edges(start, end)
    link(a, b, start[a] == start[b])
    edges = np.flatnonzero(neighbours < 0)
    a, b, same_way = coinciding_edges(Rim.at(mesh, edges).corners)
    link(edges[a], edges[b], same_way)
    return neighbours.reshape(-1, 3)


class Rim(NamedTuple):
    """Edges of a mesh of triangles that have no neighbour."""

    faces: Indices
    corners: Floats
    """Each edge's start and end, then the third corner of its face."""

    @classmethod
    def of(cls, mesh: TriangleMesh) -> Self:
        """Find all open edges of a mesh."""
        return cls.at(mesh, np.flatnonzero(_face_neighbours(mesh) < 0))

    @classmethod
    def at(cls, mesh: TriangleMesh, edges: Indices) -> Self:
        """Describe some edges. Face f has the edges 3f to 3f + 2."""
        corners = mesh.faces[edges[:, None] // 3, (edges[:, None] + np.arange(3)) % 3]
        return cls(edges // 3, mesh.vertices[corners])


def coinciding_edges(corners: Floats) -> tuple[Indices, Indices, Bools]:
    """Return the pairs of a rim's edges that continue each other, and which run the same way."""
    ends = corners[:, :2].reshape(-1, 3) + 0.0  # -0 becomes 0
    start, end = np.unique(ends, axis=0, return_inverse=True)[1].reshape(-1, 2).T
    a, b = _shared_edges(start, end)
    # Two layers that coincide have open edges in common too, but lie on one side of them.
    origin, along = corners[a, 0], corners[a, 1] - corners[a, 0]
    sides = [np.cross(along, corners[edge, 2] - origin) for edge in (a, b)]
    opposite = np.einsum("ij,ij->i", *sides) <= 0
    return a[opposite], b[opposite], (start[a] == start[b])[opposite]


def _shared_edges(start: Indices, end: Indices) -> tuple[Indices, Indices]:
    """Return the edges that occur exactly twice, in either direction."""
    keys = np.minimum(start, end) << 32 | np.maximum(start, end)
    order = np.argsort(keys)
    runs = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    firsts = runs[:-1][np.diff(runs) == 2]
    return order[firsts], order[firsts + 1]


@kernel
def _unwrap(
    azimuth: Floats, upright: Bools, neighbours: Neighbours
) -> tuple[Indices, Floats, Bools, Indices]:
    """Return each cell's piece, turns and whether it is flipped, and the pieces that close.

    A piece grows from a seed, and each new cell takes the count that is nearest to its neighbour's.
    Small steps between upright cells come first. The others wait in a heap, the smallest on top.
    A cell that is not upright has no useful azimuth, and keeps its neighbour's count.
    """
    count = len(azimuth)
    piece, turns, flipped = np.full(count, -1), np.full(count, np.nan), np.zeros(count, np.bool_)
    closed, easy, pieces = np.zeros(count, np.bool_), np.empty(count, np.int64), 0
    for seed in np.concatenate((np.flatnonzero(upright), np.flatnonzero(~upright))):
        if piece[seed] >= 0 or np.isnan(azimuth[seed]):
            continue
        hard = [(0.0, seed, azimuth[seed], False)]
        while hard:
            _, cell, value, flip = heapq.heappop(hard)
            if piece[cell] >= 0:
                continue
            piece[cell], turns[cell], flipped[cell] = pieces, value, flip
            easy[0], waiting = cell, 1
            while waiting:
                waiting -= 1
                cell = easy[waiting]
                for side in range(neighbours.shape[1]):
                    if neighbours[cell, side] < 0:
                        continue
                    other = np.int64(neighbours[cell, side] >> 1)
                    flip = flipped[cell] != (neighbours[cell, side] & 1 == 1)
                    step = azimuth[other] + 0.5 * flip - turns[cell] if upright[other] else 0.0
                    step -= np.rint(step)
                    value, both_upright = turns[cell] + step, upright[cell] and upright[other]
                    limit = MAX_STEP if both_upright else 2 * EASY_STEP
                    if both_upright and abs(step) < EASY_STEP:
                        if piece[other] < 0:
                            piece[other], turns[other], flipped[other] = pieces, value, flip
                            easy[waiting], waiting = other, waiting + 1
                        elif piece[other] == pieces and abs(turns[other] - value) > 0.5:
                            closed[pieces] = True  # two ways to one cell differ by a turn
                    elif piece[other] < 0 and abs(step) < limit:
                        heapq.heappush(hard, (abs(step) + (not both_upright), other, value, flip))
        pieces += 1
    return piece, turns, flipped, np.flatnonzero(closed)
