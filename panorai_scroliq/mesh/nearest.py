"""The nearest triangle for each point, in dask: blocks of points against packs of meshes.

A block is sorted in space and finds the tiles that it can reach, from their bounds alone. One task
for each block and pack then loads the meshes that have such tiles, and searches only those tiles.
So a task holds one block and one pack, however many there are.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..core.metrics import Bools, Floats, Indices
from ..engine.blocks import BLOCK, chunked
from ..engine.layers import search_pairs
from .boxes import build_tree, enclose, morton_codes, touch_tree
from .surface import GridMesh, Mesh, Numbering, Seam, SurfacePart, TriangleMesh, require_voxels
from .triangles import LEAF_TRIANGLES, Leaves, leaf_boxes, locate, nearest_triangles
from .turning import Rim

BLOCK_TARGETS = 4 * BLOCK
BLOCK_POINTS = 20 * BLOCK
PACK_TRIANGLES = 2**21
GROUPS_PER_BLOCK = 2**16
_ON_EDGE = 1e-7  # of a triangle's size

DISTANCE = np.dtype([("squared", "f8"), ("part", "i4")])
MATCH = np.dtype(
    [
        *DISTANCE.descr,
        ("xyz", "f8", 3),
        ("normal", "f8", 3),
        ("row", "f8"),
        ("column", "f8"),
        ("winding", "f8"),
        ("on_open_edge", "?"),
    ]
)


@dataclass(frozen=True)
class Pack:
    """Parts that are searched together, with their numbers in the surface, in rising order."""

    numbers: Indices
    parts: Sequence[SurfacePart]
    one_mesh: bool = False
    """Whether the surface has no other mesh, so that windings from its own start compare too."""


@dataclass(frozen=True)
class _SortedBlock:
    """Points sorted in space, with a distance within which each one's answer lies."""

    shape: tuple[int, ...]
    order: Indices
    points: Floats
    reach: Floats
    groups: Floats
    """A box around all that each run of ``group_size`` points can reach."""
    group_size: int
    nodes: Floats
    """The tree of those boxes."""


class _Joined(NamedTuple):
    """Where others continue a part: beside quads of a grid, or at the middles of faces' edges."""

    cells: Indices = np.empty(0, np.int64)
    middles: Floats = np.empty((0, 3))


def packs_of(parts: Sequence[SurfacePart]) -> list[Pack]:
    """Group neighbours: windings by their number, and patches along a space-filling curve."""
    curve = morton_codes(np.array([part.outline.tiles[0, 6:] for part in parts]))
    order = np.argsort(np.where([part.numbering for part in parts], -1, curve), kind="stable")
    # A grid that is mostly holes still takes its full room.
    sizes = np.array([max(p.outline.triangles, 2 * p.outline.vertices) for p in parts])[order]
    pack_of = (np.cumsum(sizes) - sizes) // PACK_TRIANGLES
    groups = map(np.sort, np.split(order, np.flatnonzero(np.diff(pack_of)) + 1))
    one_mesh = len({part.name for part in parts}) == 1
    return [Pack(numbers, [parts[number] for number in numbers], one_mesh) for numbers in groups]


def _anchor_tree(packs: NDArray[Any]) -> KDTree:
    return KDTree(np.vstack([part.outline.tiles[:, 6:] for pack in packs for part in pack.parts]))


def _sort_block(xyz: Floats, anchors: KDTree) -> _SortedBlock:
    rows = xyz.reshape(-1, xyz.shape[-1])
    points = np.ascontiguousarray(rows[:, :3], np.float64)
    require_voxels(points, "A target")
    order = np.argsort(morton_codes(points))
    points = points[order]
    # Any vertex bounds the distance from above, so a roughly nearest one will do.
    reach = rows[order, 3] if rows.shape[1] > 3 else anchors.query(points, eps=0.5)[0]
    reach = reach * (1 + 1e-9) + 1e-3
    size = len(points) // GROUPS_PER_BLOCK + 1
    starts = np.arange(0, len(points), size)
    groups = enclose(points - reach[:, None], points + reach[:, None], starts)
    return _SortedBlock(xyz.shape[:-1], order, points, reach, groups, size, build_tree(groups)[0])


@dataclass(frozen=True)
class NearTiles:
    """The tiles of a pack that a block can reach, as one mesh."""

    vertices: Floats
    leaves: Leaves
    parts: NDArray[np.float64]
    """Per part: its number, first vertex, columns, and first column."""
    meshes: Sequence[Mesh]


def load_near(pack: Pack, nodes: Floats) -> NearTiles | None:
    """Load the tiles of a pack that touch a tree of boxes."""
    tiles = [part.outline.tiles for part in pack.parts]
    touched = touch_tree(nodes, np.vstack(tiles))
    each = np.split(touched, np.cumsum([len(own) for own in tiles[:-1]], dtype=int))
    vertices, leaves, parts, meshes, first = [], [], [], [], 0
    for number, part, reached in zip(pack.numbers, pack.parts, each, strict=True):
        if not reached.any():
            continue
        mesh = part.load()
        own, starts = mesh.cut()
        own = own[np.repeat(reached, np.diff(starts, append=len(own)))]
        leaves.append(np.add(own, first, out=own, where=own >= 0))
        vertices.append(mesh.vertices)
        columns = mesh.xyz.shape[1] if isinstance(mesh, GridMesh) else np.nan
        parts.append((number, first, columns, part.first_column))
        if isinstance(mesh, GridMesh) and part.numbering < Numbering.NONE and not pack.one_mesh:
            mesh = replace(mesh, winding=None)
        meshes.append(mesh)
        first += len(mesh.vertices)
    if not parts:
        return None
    return NearTiles(
        np.concatenate(vertices), np.concatenate(leaves), np.array(parts, np.float64), meshes
    )


def _search(
    block: _SortedBlock, pack: Pack, record: np.dtype[Any], joined: Mapping[int, _Joined]
) -> tuple[Indices, Any]:
    """Return the points that have a triangle of one pack within reach, and the nearest for each."""
    loaded = load_near(pack, block.nodes)
    if loaded is None:
        return np.empty(0, np.int64), np.empty(0, record)
    vertices, leaves = loaded.vertices, loaded.leaves
    nodes, order = build_tree(leaf_boxes(vertices, leaves))
    near = np.flatnonzero(
        touch_tree(nodes, block.groups).repeat(block.group_size)[: len(block.order)]
    )
    squared, triangle = nearest_triangles(
        block.points[near], block.reach[near], vertices, leaves, nodes, order
    )
    reached = triangle >= 0
    hit, squared, triangle = near[reached], squared[reached], triangle[reached]
    corners = leaves[np.divmod(triangle, LEAF_TRIANGLES)]
    owner = np.searchsorted(loaded.parts[:, 1], corners[:, 0], side="right") - 1
    found = np.empty(len(hit), record)
    found["squared"], found["part"] = squared, loaded.parts[owner, 0]
    if record == MATCH:
        _, first, columns, first_column = loaded.parts[owner].T
        found["xyz"], weights, found["normal"] = locate(block.points[hit], vertices, corners)
        index = corners - first[:, None]
        row = np.floor(index / columns[:, None])
        found["row"] = np.einsum("ij,ij->i", weights, row)
        found["column"] = np.einsum("ij,ij->i", weights, index - row * columns[:, None])
        found["winding"] = np.nan
        counts = np.bincount(owner, minlength=len(loaded.parts))
        rows = np.split(np.argsort(owner), counts.cumsum()[:-1])
        for own, mesh, number in zip(rows, loaded.meshes, loaded.parts[:, 0], strict=True):
            at, (cells, middles) = index[own].astype(int), joined.get(number, _Joined())
            if isinstance(mesh, GridMesh):
                on_edge = _on_grid_edge(mesh, cells, found["row"][own], found["column"][own])
                found["row"][own] += mesh.padding.top
                found["column"][own] += mesh.padding.left
                if mesh.winding is not None:
                    found["winding"][own] = interpolate(mesh.winding, at, weights[own])
            else:
                on_edge = _on_rim(mesh, middles, at, weights[own])
            found["on_open_edge"][own] = on_edge
        found["column"] += first_column
    return hit, found


def _on_grid_edge(mesh: GridMesh, joined: Indices, row: Floats, column: Floats) -> Bools:
    """Tell which places touch a missing quad. Beside a ``joined`` quad, its row goes on."""
    valid = np.pad(~np.isnan(mesh.xyz[..., 0]), 1)
    quads = valid[:-1, :-1] & valid[:-1, 1:] & valid[1:, :-1] & valid[1:, 1:]  # from (-1, -1) on
    at = np.array(np.divmod(joined, mesh.xyz.shape[1])) + 1
    r, c = at[:, quads[*at]]
    quads[r, c - 1] = quads[r, c + 1] = True
    r, c = (np.add.outer([1 - _ON_EDGE, 1 + _ON_EDGE], v).astype(int) for v in (row, column))
    return ~quads[r[:, None], c].all(axis=(0, 1))


def _on_rim(mesh: TriangleMesh, joined: Floats, corners: Indices, weights: Floats) -> Bools:
    """Tell which places lie on an edge of only one face, whose middle is not among ``joined``."""
    spanning = weights > _ON_EDGE
    on_side = spanning.sum(axis=1) < 3
    spanning, xyz = spanning[on_side, :, None], mesh.vertices[corners[on_side]]
    # Only the faces around those places matter. A vertex may be written several times.
    around = np.isin(mesh.vertices[:, 0], xyz[..., 0])[mesh.faces].any(axis=1)
    edges = Rim.of(TriangleMesh(mesh.vertices, mesh.faces[around])).corners[:, :2]
    edges = edges[~_among(edges.mean(axis=1), joined)]
    # A place is known by its vertex, or by the middle of its edge.
    places = (xyz * spanning).sum(axis=1) / spanning.sum(axis=1)
    on_side[on_side] = _among(places, np.vstack([edges.reshape(-1, 3), edges.mean(axis=1)]))
    return on_side


def _among(points: Floats, others: Floats) -> Bools:
    return KDTree(others).query(points, distance_upper_bound=_ON_EDGE)[0] == 0


def _joined_parts(parts: Sequence[SurfacePart], seams: Sequence[Seam]) -> dict[int, _Joined]:
    """Gather the seams by the number of their part. A bridge is continued in every row."""
    by_name = defaultdict(list)
    for seam in seams:
        for name, cells in zip(seam.names, seam.cells, strict=True):
            by_name[name].append((cells, seam.middles))
    return {
        number: _Joined(*map(np.concatenate, zip(*by_name[part.name], strict=True)))
        if part.beside is None
        else _Joined(np.arange(part.outline.vertices))
        for number, part in enumerate(parts)
        if part.name in by_name
    }


def interpolate(values: Floats, corners: Any, weights: Floats) -> Floats:
    """Interpolate a grid's values in triangles. Three equal values give exactly that value."""
    at = values.ravel()[corners]
    return at[:, 0] + np.einsum("ij,ij->i", weights, at - at[:, :1])


def _merge(block: _SortedBlock, hits: list[tuple[Indices, Any]], record: np.dtype[Any]) -> Any:
    """Keep each point's nearest answer. The earlier part wins a tie."""
    best = np.zeros(len(block.order), record)
    best["squared"] = np.inf
    for hit, found in hits:
        at = block.order[hit]
        squared, part = best["squared"][at], best["part"][at]
        tied = (found["squared"] == squared) & (found["part"] < part)
        nearer = (found["squared"] < squared) | tied
        best[at[nearer]] = found[nearer]
    return best.reshape(block.shape)


def _search_parts(
    parts: Sequence[SurfacePart], xyz: Any, record: np.dtype[Any], seams: Sequence[Seam] = ()
) -> da.Array:
    # Blocks are large, because each one reads the meshes that it reaches.
    size = min(BLOCK_TARGETS, BLOCK_POINTS // math.prod(xyz.shape[1:-1]))
    xyz = chunked(xyz).rechunk((size, *xyz.shape[1:]))
    return search_pairs(
        xyz,
        packs_of(parts),
        record,
        index=_anchor_tree,
        prepare=_sort_block,
        search=partial(_search, record=record, joined=_joined_parts(parts, seams)),
        merge=partial(_merge, record=record),
    )


def match(parts: Sequence[SurfacePart], xyz: Any, seams: Sequence[Seam] = ()) -> da.Array:
    """Return a ``MATCH`` record for each finite point over (target, axis).

    An edge is open where neither a triangle nor one of the ``seams`` continues the surface.
    """
    return _search_parts(parts, xyz, MATCH, seams)


def distances(parts: Sequence[SurfacePart], xyz: Any) -> da.Array:
    """Return the distance alone, for finite points over (target, axis) or (target, draw, axis).

    A fourth value along the axis says how far to look. A distance beyond that may be infinite.
    """
    return chunked(da.sqrt(_search_parts(parts, xyz, DISTANCE)["squared"]))
