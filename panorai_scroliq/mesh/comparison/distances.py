"""The distances from the points that stand for one mesh to the faces of another."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.jit import kernel
from ...core.metrics import Bools, Floats, Indices
from ..boxes import build_tree, morton_codes, touching
from ..declaration import MeshOptions
from ..measures import Vertices, face_areas, weighted_median
from ..surface import TriangleMesh
from ..triangles import (
    LEAF_TRIANGLES,
    SLACK,
    Leaves,
    cross,
    dot,
    leaf_boxes,
    locate,
    minus,
    nearest_triangles,
    on_triangle,
    row_dots,
    vector_at,
)
from .sampling import sample_area

_ROUNDING = 1e-13
"""A point of a face is computed to within this share of the largest coordinate."""


@dataclass(frozen=True)
class IndexedMesh:
    """The weighted points that stand for a mesh, and the tree of its faces."""

    name: str
    points: Floats
    normals: Floats
    weights: Floats
    tree: tuple[Floats, Leaves, Floats, Indices]
    masked: bool
    area: float
    """That of all its faces, observed or not."""

    @property
    def reach(self) -> float:
        """The largest coordinate of a face."""
        return float(abs(self.tree[2][0]).max())


def index_mesh(
    name: str, mesh: TriangleMesh, observed: Bools | None, options: MeshOptions
) -> IndexedMesh | None:
    """Prepare a mesh for both directions of the search. Without an observed area, give None."""
    if options.strict and mesh.unfolded is not None:
        mesh = TriangleMesh(mesh.vertices, mesh.unfolded)
    # One face to a leaf: neighbours along a space-filling curve may lie on several windings.
    leaves = np.full((len(mesh.faces), 2, 3), -1, np.int32)
    leaves[:, 0] = mesh.faces
    nodes, order = build_tree(leaf_boxes(mesh.vertices, leaves))
    if options.area_points:
        points, normals, weights = sample_area(mesh, observed, nodes[0], options.area_points)
    else:
        own = Vertices.of(mesh, leaves)
        kept = np.argsort(morton_codes(own.xyz))
        kept = kept if observed is None else kept[observed[own.numbers[kept]]]
        points, normals, weights = own.xyz[kept], own.normals[kept], own.areas[kept]
    if not weights.any():
        return None
    weights = weights if options.weighting == "area" else np.ones(len(weights))
    tree, area = (mesh.vertices, leaves, nodes, order), face_areas(mesh.vertices, mesh.faces).sum()
    return IndexedMesh(name, points, normals, weights, tree, observed is not None, area)


class Distances(NamedTuple):
    """Weighted figures of the distances from one mesh to the other."""

    weight: float
    total: float
    near_weight: float
    median: float
    normal_weight: float
    cosines: float


def measure_distances(
    start: IndexedMesh, end: IndexedMesh, options: MeshOptions, with_normals: bool
) -> Distances:
    """Search from each point of one mesh for the nearest point of the other."""
    squared, found = nearest_triangles(start.points, np.full(len(start.points), np.inf), *end.tree)
    rounding = _ROUNDING * min(start.reach, end.reach) if options.area_points else 0.0
    distances, weights = np.sqrt(squared), start.weights
    distances[distances <= rounding] = 0
    cosines = np.full(len(weights), np.nan)
    if with_normals:
        corners = end.tree[1][np.divmod(found, LEAF_TRIANGLES)]
        nearest, shares, normals = locate(start.points, end.tree[0], corners)
        cosines = np.where(start.normals.any(axis=1), abs(row_dots(start.normals, normals)), np.nan)
        if options.area_points:
            edge = (shares.min(axis=1) < 1e-9) | np.isnan(cosines)
            within = _ROUNDING * end.reach
            cosines[edge] = _best_cosines(nearest[edge], start.normals[edge], within, *end.tree)
    known = ~np.isnan(cosines)
    return Distances(
        weight=weights.sum(),
        total=(weights * distances).sum(),
        near_weight=weights[distances <= options.threshold * (1 + 1e-12) + rounding].sum(),
        median=weighted_median([(distances, weights)]),
        normal_weight=weights[known].sum(),
        cosines=(weights * cosines.clip(max=1))[known].sum(),
    )


@kernel
def _best_cosines(
    points: Floats,
    normals: Floats,
    within: float,
    vertices: Floats,
    leaves: Leaves,
    nodes: Floats,
    order: Indices,
) -> Floats:
    """Return the |cosine| with the best aligned of the faces that meet at each point, or NaN.

    At an edge several are equally near, and their order in the file must not choose among them.
    """
    boxes = np.hstack((points - within, points + within))
    cosines, found = np.full(len(points), np.nan), np.empty(len(order), np.int64)
    for i in range(len(points)):
        point = vector_at(points, i)
        for at in range(touching(nodes, boxes, i, found)):
            leaf = order[found[at]]
            a = minus(vector_at(vertices, leaves[leaf, 0, 0]), point)
            b = minus(vector_at(vertices, leaves[leaf, 0, 1]), point)
            c = minus(vector_at(vertices, leaves[leaf, 0, 2]), point)
            ab, ac = minus(b, a), minus(c, a)
            normal = cross(ab, ac)
            size = dot(normal, normal)
            if size > SLACK**2 * dot(ab, ab) * dot(ac, ac) and on_triangle(a, b, c)[0] <= within**2:
                cosine = abs(dot(normal, vector_at(normals, i))) / np.sqrt(size)
                cosines[i] = np.fmax(cosines[i], cosine)
    return cosines
