"""The distances from the points that stand for one mesh to the faces or points of another."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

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


class FaceTree(NamedTuple):
    """What `nearest_triangles` searches."""

    vertices: Floats
    leaves: Leaves
    nodes: Floats
    order: Indices

    @classmethod
    def of(cls, mesh: TriangleMesh) -> Self:
        """Give each face a leaf: neighbours along a space-filling curve may lie on two windings."""
        leaves = np.full((len(mesh.faces), 2, 3), -1, np.int32)
        leaves[:, 0] = mesh.faces
        return cls(mesh.vertices, leaves, *build_tree(leaf_boxes(mesh.vertices, leaves)))

    def nearest(self, points: Floats) -> tuple[Floats, Leaves]:
        """Return each point's distance, and the corners of its nearest face."""
        squared, found = nearest_triangles(points, np.full(len(points), np.inf), *self)
        return np.sqrt(squared), self.leaves[found // LEAF_TRIANGLES, 0]


class PointTree(NamedTuple):
    """All points of a cloud, observed or not, and their unit normals or zeros."""

    points: KDTree
    normals: Floats


@dataclass(frozen=True)
class IndexedMesh:
    """The weighted points that stand for a mesh, and the tree of its faces or, if none, points."""

    name: str
    points: Floats
    normals: Floats
    weights: Floats
    tree: FaceTree | PointTree
    box: Floats
    masked: bool
    area: float
    """That of all its faces, observed or not."""

    @property
    def reach(self) -> float:
        """The largest coordinate of a face or point."""
        return float(abs(self.box).max())

    @property
    def span(self) -> float:
        """The diagonal of its box."""
        return float(np.linalg.norm(self.box[3:] - self.box[:3]))


def index_mesh(
    name: str, mesh: TriangleMesh, observed: Bools | None, options: MeshOptions
) -> IndexedMesh | None:
    """Prepare a mesh for both directions of the search. Without an observed area, give None."""
    if not len(mesh.faces):
        return _index_cloud(name, mesh, observed)
    if options.strict and mesh.unfolded is not None:
        mesh = TriangleMesh(mesh.vertices, mesh.unfolded)
    tree = FaceTree.of(mesh)
    if options.area_points:
        points, normals, weights = sample_area(mesh, observed, tree.nodes[0], options.area_points)
    else:
        own = Vertices.of(mesh, tree.leaves)
        kept = np.argsort(morton_codes(own.xyz))
        kept = kept if observed is None else kept[observed[own.numbers[kept]]]
        points, normals, weights = own.xyz[kept], own.normals[kept], own.areas[kept]
    if not weights.any():
        return None
    weights = weights if options.weighting == "area" else np.ones(len(weights))
    box, area = tree.nodes[0], face_areas(mesh.vertices, mesh.faces).sum()
    return IndexedMesh(name, points, normals, weights, tree, box, observed is not None, area)


def _index_cloud(name: str, cloud: TriangleMesh, observed: Bools | None) -> IndexedMesh | None:
    # In this order, building and searching stay within the processor's cache.
    order = np.argsort(morton_codes(cloud.vertices - cloud.vertices[0]))
    points, normals = cloud.vertices.take(order, 0), np.zeros((len(order), 3))
    if cloud.normals is not None:
        normals = cloud.normals.take(order, 0)
        normals /= np.sqrt(row_dots(normals, normals))[:, None] + 1e-300
    # Copies of a point, such as a depth map's zeros, would be one leaf, and be searched one by one.
    new = np.r_[True, (points[1:] != points[:-1]).any(axis=1)]
    kept = slice(None) if new.all() else new
    tree = PointTree(KDTree(points[kept], 24, balanced_tree=False), normals[kept])
    if observed is not None:
        points, normals = points[observed[order]], normals[observed[order]]
    box, masked = np.r_[tree.points.mins, tree.points.maxes], observed is not None
    indexed = IndexedMesh(name, points, normals, np.ones(len(points)), tree, box, masked, 0.0)
    return indexed if len(points) else None


class Distances(NamedTuple):
    """Weighted figures of the distances from one mesh to the other."""

    weight: float
    total: float
    near_weight: float
    median: float
    normal_weight: float
    cosines: float

    def weighing(self, weight: float) -> "Distances":
        """Scale the weights to another total."""
        scaled = Distances(*(value * (weight / self.weight) for value in self))
        return scaled._replace(median=self.median)


def measure_distances(
    start: IndexedMesh, end: IndexedMesh, options: MeshOptions, with_normals: bool
) -> Distances:
    """Search from each point of one mesh for the nearest point of the other."""
    tree, weights = end.tree, start.weights
    search = tree.points.query if isinstance(tree, PointTree) else tree.nearest
    distances, found = search(start.points)
    rounding = _ROUNDING * min(start.reach, end.reach) if options.area_points else 0.0
    distances[distances <= rounding] = 0
    cosines = np.full(len(weights), np.nan)
    if with_normals and start.normals.any():
        if isinstance(tree, PointTree):
            normals = tree.normals[found]
            cosines = np.where(normals.any(axis=1), abs(row_dots(start.normals, normals)), np.nan)
        else:
            nearest, shares, normals = locate(start.points, tree.vertices, found)
            cosines = abs(row_dots(start.normals, normals))
            if options.area_points:
                edge = (shares.min(axis=1) < 1e-9) | np.isnan(cosines)
                within = _ROUNDING * end.reach
                cosines[edge] = _best_cosines(nearest[edge], start.normals[edge], within, *tree)
        cosines[~start.normals.any(axis=1)] = np.nan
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
