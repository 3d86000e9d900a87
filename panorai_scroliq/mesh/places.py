"""Every layer of a surface that lies near a point, and every one that a segment passes through.

Each mesh is searched on its own, with its bridges, against one tree of all the points. The seams
then join the meshes' pieces into sheets, on which turns can be compared.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..core.jit import kernel
from ..core.metrics import Bools, Floats, Indices
from .boxes import build_tree, touching
from .nearest import interpolate
from .surface import GridMesh, Mesh, Seam, Surface, SurfacePart
from .triangles import (
    LEAF_TRIANGLES,
    Leaves,
    cross,
    dot,
    leaf_boxes,
    locate,
    minus,
    on_triangle,
    pierce,
    to_corners,
    vector_at,
)
from .turning import MAX_STEP, Neighbours, Turning, faces_outward

TASKS = 64
_LEAVES_AT_ONCE = 2**14
PLACE = np.dtype(
    [
        *[("point", "i4"), ("squared", "f8"), ("mesh", "i4"), ("sheet", "i4"), ("turns", "f8")],
        *[("normal", "f4", 3), ("winding", "f8"), ("numbering", "i1")],
    ]
)
"""Where a layer passes a point, at the ``squared`` distance.

A ``sheet`` is all of the surface that hangs together, across seams too. ``turns`` is how often the
normal has turned about the scroll's axis, and compares only within one sheet. The ``normal`` points
outward, if the sheet goes all the way round. ``winding`` is the position in the spiral that the
files state, and ``numbering`` is how much that says.
"""
CROSSING = np.dtype([("point", "i4"), ("distance", "f8"), ("cosine", "f4")])
"""How far from a point its segment meets a triangle, and how squarely."""
Places = NDArray[Any]
Crossings = NDArray[Any]
SeamCells = Mapping[tuple[int, int], Indices]
"""A mesh's cells along each of its seams, by the seam's number and the mesh's side of it."""


@dataclass(frozen=True)
class Probes:
    """Points with a radius, each with a segment that may have no length."""

    points: Floats
    steps: Floats
    radius: float
    nodes: Floats
    order: Indices

    @classmethod
    def of(cls, points: Floats, ends: Indices, radius: float) -> Self:
        """Build the tree of their boxes. Each point's segment runs to the point in ``ends``."""
        points = np.ascontiguousarray(points, np.float64)
        radius, far = radius * (1 + 1e-9), points[ends]
        boxes = np.hstack([np.minimum(points - radius, far), np.maximum(points + radius, far)])
        return cls(points, far - points, radius, *build_tree(boxes))


@dataclass(frozen=True)
class Hits:
    """What `probe` finds."""

    probes: Probes
    places: Places
    """Sorted by point, and the nearest first."""
    nearest: Places
    """One for each point: its nearest place, or NaN where no layer is within the radius."""
    crossings: Crossings
    """Sorted by point and distance."""
    seam_meshes: Indices
    """The two meshes of each seam."""
    pieces: int
    """How many connected pieces the whole surface has, across seams, and folds however sharp."""

    def are_joined(self, a: Indices, b: Indices) -> Bools:
        """Tell which pairs of meshes have a seam."""
        seams = np.concatenate([self.seam_meshes, self.seam_meshes[:, ::-1]]) @ [2**32, 1]
        return np.isin(a.astype(np.int64) << 32 | b, seams)


@dataclass(frozen=True)
class _MeshHits:
    """The hits on one mesh. Until the meshes are joined, a place's sheet is a piece of the mesh."""

    places: Places
    crossings: Crossings
    moments: Floats
    at_seams: Mapping[tuple[int, int], tuple[Indices, Floats]]
    """The pieces and the turns along a seam, by its number and side."""
    folds: Indices
    """The pairs of pieces that hang together by a fold, across which no turns can be counted."""


def probe(surface: Surface, points: Floats | da.Array, ends: Indices, radius: float) -> Delayed:
    """Search a surface within ``radius`` of each point, and along its segment to ``points[ends]``.

    Return `Hits`, lazily. All points are held in memory, but only one mesh at a time.
    """
    index = {name: number for number, name in enumerate(surface.names)}
    parts: list[list[SurfacePart]] = [[] for _ in index]
    seams: list[dict[tuple[int, int], Indices]] = [{} for _ in index]
    for part in surface.parts:
        parts[index[part.name]].append(part)
    for number, seam in enumerate(surface.seams):
        for side, name in enumerate(seam.names):
            seams[index[name]][number, side] = seam.cells[side]
    seam_meshes = np.array([[index[n] for n in s.names] for s in surface.seams], int).reshape(-1, 2)
    jobs = [(*job, surface.axis.direction) for job in zip(parts, seams, strict=True)]
    size = len(jobs) // TASKS + 1
    probes = dask.delayed(Probes.of)(points, dask.delayed(ends, traverse=False), radius)
    batches = [
        dask.delayed(_search_batch)(
            probes, dask.delayed(jobs[start : start + size], traverse=False)
        )
        for start in range(0, len(jobs), size)
    ]
    joins = dask.delayed((surface.seams, seam_meshes), traverse=False)
    return dask.delayed(_join_into_sheets)(probes, batches, joins)


def _search_batch(
    probes: Probes, jobs: Sequence[tuple[Sequence[SurfacePart], SeamCells, Floats]]
) -> list[_MeshHits]:
    return [_search_mesh(probes, *job) for job in jobs]


def _search_mesh(
    probes: Probes, parts: Sequence[SurfacePart], seams: SeamCells, axis: Floats
) -> _MeshHits:
    places, crossings = [np.empty(0, PLACE)], [np.empty(0, CROSSING)]
    meshes = [part.load() for part in parts]
    turning = Turning.of(meshes[0], axis)
    for part, mesh in zip(parts, meshes, strict=True):
        for near, cells, crossed in _probe_mesh(probes, mesh):
            if part.beside is not None:  # a bridge turns as the quads beside it do
                cells = part.beside[cells // 2]
            near["sheet"], near["turns"] = turning.piece[cells], turning.turns[cells]
            normals = turning.normals[cells]
            near["normal"] = normals / (np.linalg.norm(normals, axis=1)[:, None] + 1e-300)
            near["numbering"] = np.where(np.isnan(near["winding"]), 0, part.numbering)
            places.append(_nearest_of_each_layer(near[near["sheet"] >= 0]))
            crossings.append(crossed)
    at_seams = {key: (turning.piece[cells], turning.turns[cells]) for key, cells in seams.items()}
    found = np.concatenate(places), np.concatenate(crossings)
    return _MeshHits(*found, turning.moments(), at_seams, _folds(turning.piece, turning.neighbours))


@kernel
def _folds(piece: Indices, neighbours: Neighbours) -> Indices:
    pairs = [(0, 0)]  # a first row gives them their type
    for cell in range(len(piece)):
        for other in neighbours[cell]:
            if other >= 0 and piece[other >> 1] < piece[cell]:
                pairs.append((piece[other >> 1], piece[cell]))
    return np.array(pairs)[1:]


def _probe_mesh(probes: Probes, mesh: Mesh) -> Iterator[tuple[Places, Indices, Crossings]]:
    """Yield places with their cells, and crossings, for some leaves at a time."""
    leaves = mesh.cut()[0]
    for start in range(0, len(leaves), _LEAVES_AT_ONCE):
        some = leaves[start : start + _LEAVES_AT_ONCE]
        near, through = _probe_leaves(
            probes.points,
            probes.steps,
            probes.radius,
            probes.nodes,
            probes.order,
            mesh.vertices,
            some,
        )
        places, crossings = np.zeros(len(near), PLACE), np.zeros(len(through), CROSSING)
        places["point"], places["squared"], places["winding"] = near[:, 0], near[:, 2], np.nan
        crossings["point"], crossings["distance"], crossings["cosine"] = through.T
        triangles = near[:, 1].astype(np.int64) + start * LEAF_TRIANGLES
        if isinstance(mesh, GridMesh) and mesh.winding is not None:
            corners = leaves.reshape(-1, 3)[triangles]
            weights = locate(probes.points[places["point"]], mesh.vertices, corners)[1]
            places["winding"] = interpolate(mesh.winding, corners, weights)
        yield places, mesh.cells(leaves, triangles), crossings


@kernel
def _probe_leaves(
    points: Floats,
    steps: Floats,
    radius: float,
    nodes: Floats,
    order: Indices,
    vertices: Floats,
    leaves: Leaves,
) -> tuple[Floats, Floats]:
    """Return rows of (point, triangle, squared distance), and of `CROSSING`'s fields."""
    near, through = [(0.0, 0.0, 0.0)], [(0.0, 0.0, 0.0)]  # a first row gives them their type
    boxes, found = leaf_boxes(vertices, leaves), np.empty(len(order), np.int64)
    for leaf in range(len(leaves)):
        for at in range(touching(nodes, boxes, leaf, found)):
            i = order[found[at]]
            point, step = vector_at(points, i), vector_at(steps, i)
            length = np.sqrt(dot(step, step))
            for slot in range(LEAF_TRIANGLES):
                if leaves[leaf, slot, 0] < 0:
                    break
                a = minus(vector_at(vertices, leaves[leaf, slot, 0]), point)
                b = minus(vector_at(vertices, leaves[leaf, slot, 1]), point)
                c = minus(vector_at(vertices, leaves[leaf, slot, 2]), point)
                squared = on_triangle(a, b, c)[0] if to_corners(a, b, c) <= radius**2 else np.inf
                if squared <= radius**2:
                    near.append((float(i), float(leaf * LEAF_TRIANGLES + slot), squared))
                share = pierce(a, b, c, step) if length > 0 else np.nan
                if share >= 0 and share <= 1:
                    normal = cross(minus(b, a), minus(c, a))
                    cosine = abs(dot(normal, step)) / (length * np.sqrt(dot(normal, normal)))
                    through.append((float(i), share * length, cosine))
    return np.array(near)[1:], np.array(through)[1:]


def _nearest_of_each_layer(places: Places) -> Places:
    """Keep the nearest of a point's places in each quarter of a turn, which is one layer."""
    quarters = (np.floor(4 * np.nan_to_num(places[name])) for name in ("turns", "winding"))
    keys = np.array([*quarters, places["sheet"], places["point"]])
    order = np.lexsort((places["squared"], *keys))
    return places[order[np.diff(keys[:, order], prepend=np.nan).any(axis=0)]]


def _join_into_sheets(
    probes: Probes, batches: Sequence[list[_MeshHits]], joins: tuple[Sequence[Seam], Indices]
) -> Hits:
    """Join the pieces of all meshes along their seams, with one count of turns for each sheet."""
    meshes, (seams, seam_meshes) = [mesh for batch in batches for mesh in batch], joins
    first_piece = np.cumsum([0, *(len(mesh.moments) for mesh in meshes)])
    votes = _vote_on_shifts(meshes, first_piece, seams, seam_meshes)
    sheet, half_turns = _grow_sheets(votes, first_piece[-1])

    # A piece that was shifted by an odd number of half turns faces the other way than its sheet.
    signs = np.where(half_turns % 2, -1, 1)
    moments = np.concatenate([mesh.moments for mesh in meshes])
    moments[:, :4] *= signs[:, None]
    sheet_moments = np.zeros_like(moments)
    np.add.at(sheet_moments, sheet, moments)
    signs[faces_outward(sheet_moments)[sheet] < 0] *= -1

    places = np.concatenate([mesh.places for mesh in meshes])
    places["mesh"] = np.repeat(np.arange(len(meshes)), [len(mesh.places) for mesh in meshes])
    piece = places["sheet"] + first_piece[places["mesh"]]
    places["sheet"] = sheet[piece]
    places["turns"] += half_turns[piece] / 2
    places["normal"] *= signs[piece, None]
    places = places[np.lexsort((places["squared"], places["point"]))]

    nearest = np.zeros(len(probes.points), PLACE)
    nearest["turns"] = nearest["winding"] = nearest["normal"] = np.nan
    firsts = places[np.diff(places["point"], prepend=-1) > 0]
    nearest[firsts["point"]] = firsts
    crossings = np.concatenate([mesh.crossings for mesh in meshes])
    crossings = crossings[np.lexsort((crossings["distance"], crossings["point"]))]
    pieces = _count_pieces(meshes, first_piece, seam_meshes)
    return Hits(probes, places, nearest, crossings, seam_meshes, pieces)


def _count_pieces(meshes: Sequence[_MeshHits], first_piece: Indices, seam_meshes: Indices) -> int:
    links = [mesh.folds + first for mesh, first in zip(meshes, first_piece, strict=False)]
    for number, both in enumerate(seam_meshes):
        rows = np.transpose([meshes[i].at_seams[number, side][0] for side, i in enumerate(both)])
        links.append(rows[(rows >= 0).all(axis=1)] + first_piece[both])
    pairs = np.concatenate(links)
    graph = coo_array((np.ones(len(pairs)), pairs.T), (first_piece[-1],) * 2)
    return int(connected_components(graph, directed=False)[0])


def _vote_on_shifts(
    meshes: Sequence[_MeshHits], first_piece: Indices, seams: Sequence[Seam], seam_meshes: Indices
) -> Mapping[tuple[int, int, int], float]:
    """Let each row of a seam vote on how many half turns the count of the second piece is behind.

    Each piece counts its turns from a start of its own. The keys are (piece, piece, half turns).
    """
    votes: dict[tuple[int, int, int], float] = defaultdict(float)
    for number, (seam, (i, j)) in enumerate(zip(seams, seam_meshes, strict=True)):
        (a, turns), (b, other) = meshes[i].at_seams[number, 0], meshes[j].at_seams[number, 1]
        behind = turns - other - seam.flipped / 2
        smooth = abs(behind - np.rint(behind)) < MAX_STEP
        half_turns = 2 * np.rint(behind) + seam.flipped
        rows = np.array([a + first_piece[i], b + first_piece[j], half_turns]).T[smooth]
        keys, key = np.unique(rows.astype(int), axis=0, return_inverse=True)
        weights = np.bincount(key.ravel(), seam.weights[smooth])
        for key, weight in zip(keys.tolist(), weights, strict=True):
            votes[tuple(key)] += weight
    return votes


def _grow_sheets(
    votes: Mapping[tuple[int, int, int], float], pieces: int
) -> tuple[Indices, Indices]:
    """Return each piece's sheet, and the half turns to add to its count.

    A sheet grows along the best supported link first, which so wins where two links disagree.
    """
    around = defaultdict(list)
    for (a, b, shift), weight in votes.items():
        around[a].append((weight, b, shift))
        around[b].append((weight, a, -shift))
    sheet, half_turns, seen = np.arange(pieces), np.zeros(pieces, np.int64), set()
    for root in around:
        waiting = [(0.0, root, 0)]
        while waiting:
            _, piece, shift = heapq.heappop(waiting)
            if piece not in seen:
                seen.add(piece)
                sheet[piece], half_turns[piece] = root, shift
                for weight, other, further in around[piece]:
                    heapq.heappush(waiting, (-weight, other, shift + further))
    return sheet, half_turns
