"""Finding ends that overlap, where one sheet is written twice.

Each of two meshes ends on the other, they end in opposite directions, and all the way between the
two ends they lie on each other. Meshes are read again only where their tips allow that.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import NamedTuple, Self

import dask
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ...core.jit import kernel
from ...core.metrics import Bools, Floats, Indices
from ..boxes import build_tree, touch_tree, touching
from ..measures import face_areas, faces_in
from ..surface import Mesh, Seam, SurfacePart
from ..triangles import (
    LEAF_TRIANGLES,
    Leaves,
    dot,
    leaf_boxes,
    locate,
    minus,
    nearest_triangles,
    row_dots,
    vector_at,
)
from ..turning import Rim

MAX_APART = 3.0
"""Two copies of a sheet are at most so many voxels apart."""
MIN_COSINE = 0.8
"""Between their normals."""
MIN_TIPS = 0.4
"""The share of the shorter end that must lie on the other mesh. In a tangle, a quarter may."""
MAX_AREA = 1 / 3
"""A mesh that shares more of its area with another is a copy of it."""


class Tips(NamedTuple):
    """Points along the open ends of a mesh, and the steps that lead out of it there."""

    xyz: Floats
    steps: Floats

    @classmethod
    def of_rim(cls, rim: Rim, is_open: Bools, axis: Floats) -> Self:
        """Take the open edges at which a mesh of triangles ends on its way round the axis."""
        start, end, inner = rim.corners[is_open].swapaxes(0, 1)
        edges, steps = end - start, start - inner
        steps -= edges * (row_dots(steps, edges) / (row_dots(edges, edges) + 1e-300))[:, None]
        return cls((start + end) / 2, steps).where(2 * (steps @ axis) ** 2 < row_dots(steps, steps))

    def where(self, chosen: Bools | Indices) -> Self:
        """Keep some."""
        return type(self)(self.xyz[chosen], self.steps[chosen])

    def boxes(self, reach: float = MAX_APART) -> Floats:
        """Return a box around each."""
        return np.hstack([self.xyz - reach, self.xyz + reach])


@dataclass(frozen=True)
class OpenMesh:
    """A mesh with ends that nothing continues so far."""

    part: SurfacePart
    tips: Tips
    tips_per_end: int
    number: int | None


def find_overlaps(meshes: Sequence[OpenMesh]) -> list[Seam]:
    """Return a seam for each overlap of two ends. Where three meshes meet so, nothing is joined."""
    near = _tips_in_tiles(meshes)
    visitors: dict[int, dict[int, Tips]] = defaultdict(dict)
    for (i, j), tips in near.items():
        numbers = meshes[i].number, meshes[j].number
        may_meet = numbers[0] is None or numbers[1] is None or abs(numbers[0] - numbers[1]) <= 1
        some = tips.where(np.arange(0, len(tips.xyz), len(tips.xyz) // 32 | 1))
        if may_meet and (j, i) in near and _have_passed(some, near[j, i]).any():
            visitors[j][i] = tips
    tasks = {j: partial(_tips_on, meshes[j].part, tips) for j, tips in visitors.items()}
    (landed,) = dask.compute({j: dask.delayed(task)() for j, task in tasks.items()})
    jobs = [
        partial(_overlap, (meshes[i], meshes[j]), (tips, landed[i][j]))
        for j in sorted(landed)
        for i, tips in landed[j].items()
        if i < j and j in landed.get(i, ())
    ]
    seams = [seam for seam in dask.compute(*(dask.delayed(job)() for job in jobs)) if seam]
    return list(_without_rivals(seams))


def _tips_in_tiles(meshes: Sequence[OpenMesh]) -> Mapping[tuple[int, int], Tips]:
    """Return, by (i, j), the tips of mesh i that lie in the box of a tile of mesh j."""
    near: dict[tuple[int, int], Tips] = {}
    if len(meshes) > 1:
        tips = Tips(*map(np.concatenate, zip(*(mesh.tips for mesh in meshes), strict=True)))
        owner = np.repeat(np.arange(len(meshes)), [len(mesh.tips.xyz) for mesh in meshes])
        (nodes, order), found = build_tree(boxes := tips.boxes()), np.empty(len(owner), np.int64)
        for j, mesh in enumerate(meshes):
            tiles = build_tree(np.ascontiguousarray(mesh.part.outline.tiles[:, :6]))[0]
            inside = np.sort(order[found[: touching(nodes, tiles, 0, found)]])
            inside = inside[touch_tree(tiles, boxes[inside]) & (owner[inside] != j)]
            for own in np.split(inside, np.flatnonzero(np.diff(owner[inside])) + 1):
                if len(own) > 1:
                    near[int(owner[own[0]]), j] = tips.where(own)
    return near


@kernel
def _have_passed(tips: Tips, others: Tips) -> Bools:
    """Tell which tips have gone past the nearest of the others that faces the opposite way."""
    passed = np.zeros(len(tips.xyz), np.bool_)
    for i in range(len(passed)):
        place, step, least = vector_at(tips.xyz, i), vector_at(tips.steps, i), np.inf
        for j in range(len(others.xyz)):
            gap, other_step = minus(vector_at(others.xyz, j), place), vector_at(others.steps, j)
            if dot(gap, gap) < least and dot(step, other_step) < 0:
                least, passed[i] = dot(gap, gap), dot(gap, minus(step, other_step)) < 0
    return passed


class _Faces(NamedTuple):
    """The triangles of a mesh that are near some tips."""

    vertices: Floats
    leaves: Leaves
    cells: Indices
    """By leaf and slot."""

    @classmethod
    def near(cls, mesh: Mesh, boxes: Floats) -> Self:
        leaves = mesh.cut()[0]
        near = np.flatnonzero(touch_tree(build_tree(boxes)[0], leaf_boxes(mesh.vertices, leaves)))
        triangles = near[:, None] * LEAF_TRIANGLES + np.arange(LEAF_TRIANGLES)
        cells = mesh.cells(leaves, np.where(leaves[near, :, 0] < 0, 0, triangles))
        return cls(mesh.vertices, leaves[near], cells)

    def under(self, xyz: Floats, reach: Floats | float) -> tuple[Indices, Floats]:
        """Return the triangle in whose plane each point lies, or -1, and its normal."""
        if not len(self.leaves):
            return np.full(len(xyz), -1), xyz * np.nan
        tree, reach = build_tree(leaf_boxes(self.vertices, self.leaves)), np.full(len(xyz), reach)
        found = nearest_triangles(xyz, reach, self.vertices, self.leaves, *tree)[1]
        foot, _, normals = locate(xyz, self.vertices, self.leaves.reshape(-1, 3)[found])
        return np.where(abs(row_dots(xyz - foot, normals)) <= MAX_APART, found, -1), normals


def _tips_on(part: SurfacePart, visitors: Mapping[int, Tips]) -> dict[int, Tips]:
    """Keep of each visitor's tips those that lie on a mesh."""
    faces = _Faces.near(part.load(), np.vstack([tips.boxes() for tips in visitors.values()]))
    on = {i: tips.where(faces.under(tips.xyz, MAX_APART)[0] >= 0) for i, tips in visitors.items()}
    return {i: tips for i, tips in on.items() if len(tips.xyz) > 1}


def _overlap(pair: Sequence[OpenMesh], landed: Sequence[Tips]) -> Seam | None:
    """Return the seam of two meshes, some of whose tips lie on each other, if they overlap."""
    tips = []
    for own, other in permutations(landed):
        beside = other.steps[KDTree(other.xyz).query(own.xyz)[1]]  # a copy ends the same way
        tips.append(own.where(_have_passed(own, other) & (row_dots(own.steps, beside) < 0)))
    least = max(MIN_TIPS * min(mesh.tips_per_end for mesh in pair), 2)
    if min(len(own.xyz) for own in tips) < least:
        return None
    step = max(np.median(np.linalg.norm(own.steps, axis=1)) for own in tips)
    width = max(KDTree(tips[i].xyz).query(tips[1 - i].xyz)[0].max() for i in (0, 1))
    boxes = np.vstack([own.boxes(width + 3 * step) for own in tips])
    meshes = [mesh.part.load() for mesh in pair]
    near = [_Faces.near(mesh, boxes) for mesh in meshes]
    cells, cosines = [], []
    for i, mesh in enumerate(meshes):
        *both, cosine, area = _between_tips(near[i], near[1 - i], (tips[i], tips[1 - i]), step)
        if not 0 < area <= MAX_AREA * face_areas(mesh.vertices, faces_in(mesh.cut()[0])).sum():
            return None
        cells.append(both[::-1] if i else both)
        cosines.append(cosine)
    a, b = np.unique(np.hstack(cells), axis=1)
    names = pair[0].part.name, pair[1].part.name
    return Seam(names, (a, b), bool(sum(cosines) < 0), np.ones(len(a)), overlaps=True)


def _between_tips(
    own: _Faces, other: _Faces, tips: Sequence[Tips], step: float
) -> tuple[Indices, Indices, float, float]:
    """Find the faces that lie on another mesh, in stretches that reach from one end to the other.

    Return their cells, the cells under them, the sum of the normals' cosines, and their area.
    """
    faces, cells = faces_in(own.leaves), own.cells[own.leaves[..., 0] >= 0]
    corners = own.vertices[faces]
    centres = corners.mean(axis=1)
    radii = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
    under, normals = other.under(centres, radii + step + MAX_APART)  # also beside the other's edge
    cosines = row_dots(normals, locate(centres, own.vertices, faces)[2])
    on = np.flatnonzero((under >= 0) & (abs(cosines) >= MIN_COSINE))
    if len(on):
        # By their coordinates, since a file may repeat a vertex for each face.
        vertex = np.unique(corners[on].reshape(-1, 3), axis=0, return_inverse=True)[1].reshape(
            -1, 3
        )
        links = vertex[:, :2].ravel(), vertex[:, 1:].ravel()
        graph = coo_array((np.ones(2 * len(on)), links), (vertex.max() + 1,) * 2)
        stretch = connected_components(graph, directed=False)[1][vertex[:, 0]]
        stretch_of = np.full(own.cells.size + 1, -1)  # by triangle, and one more for none
        stretch_of[np.flatnonzero(own.leaves[..., 0] >= 0)[on]] = stretch
        ends = tips[0].xyz - 1.5 * tips[0].steps, tips[1].xyz  # both within this mesh
        first, last = (stretch_of[own.under(xyz, MAX_APART)[0]] for xyz in ends)
        on = on[np.isin(stretch, np.intersect1d(first, last))]
    area = face_areas(own.vertices, faces[on]).sum()
    return cells[on], other.cells.ravel()[under[on]], cosines[on].sum(), area


def _without_rivals(seams: Sequence[Seam]) -> Iterator[Seam]:
    """Yield the seams that share no cell with another."""
    by_mesh = defaultdict(list)
    for number, seam in enumerate(seams):
        for name, cells in zip(seam.names, seam.cells, strict=True):
            by_mesh[name].append((number, cells))
    rivals = {
        number
        for own in by_mesh.values()
        for (number, cells), (_, other) in permutations(own, 2)
        if np.isin(cells, other).any()
    }
    return (seam for number, seam in enumerate(seams) if number not in rivals)
