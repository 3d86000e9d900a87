"""The span that a surface encloses, and how much of the sheet in it the surface explains.

A voxel is enclosed if the line through it, along the normal of its nearest triangle, meets a layer
on each side, within 60 degrees of square on. That needs no axis and no numbers, and a hole in an
inner layer stays in the span. Meshes that are farther apart than they are wide enclose nothing.
The voxels are drawn before any is read, so the volume's chunks have no say.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.jit import kernel
from ...core.metrics import Bools, Floats, Indices, Sums
from ...mesh.boxes import MAX_DEPTH, build_tree
from ...mesh.surface import SurfacePart, concatenate_meshes
from ...mesh.triangles import (
    LEAF_TRIANGLES,
    Leaves,
    Vector,
    along,
    cross,
    dot,
    leaf_boxes,
    locate,
    minus,
    nearest_triangles,
    pierce,
    vector_at,
)
from ..declaration import CONTROL_TOLERANCES
from .declaration import SupportOptions

PROBES = 8
_LINES, _CELLS, _ROUNDS = 2**14, 2**13, 32
_CURLED = 0.05  # a mesh's depth over its size: an arc of about 35 degrees


class Layers(NamedTuple):
    """All triangles of a surface in one tree, and what tells its layers apart."""

    vertices: Floats
    leaves: Leaves
    nodes: Floats
    order: Indices
    mesh_of_leaf: Indices
    sizes: Floats
    """The root of each mesh's area."""
    outward: Floats
    """1 if a mesh curls away from its normals, -1 if toward them, and 0 if it is about flat."""

    @classmethod
    def of(cls, parts: Sequence[SurfacePart]) -> Self:
        """Load meshes and their bridges, without the padding of their grids."""
        vertices, leaves = zip(*map(_without_padding, parts), strict=True)
        _, firsts, meshes = np.unique([p.name for p in parts], True, True)
        area, depth, bend = np.array([_curl(vertices[i], leaves[i]) for i in firsts]).T
        outward = np.sign(depth) * ((abs(depth) > _CURLED * np.sqrt(area)) | (bend > 0.5))
        whole = concatenate_meshes(vertices, leaves)
        mesh_of_leaf = meshes.repeat([len(own) for own in leaves])
        return cls(*whole, *build_tree(leaf_boxes(*whole)), mesh_of_leaf, np.sqrt(area), outward)

    def nearest(self, xyz: Floats, reach: float) -> Indices:
        """Return each point's nearest triangle, or -1 if none is within reach."""
        return nearest_triangles(np.ascontiguousarray(xyz), np.full(len(xyz), reach), *self[:4])[1]

    def locate(self, xyz: Floats, triangles: Indices) -> tuple[Floats, Floats]:
        """Return the nearest point of each point's triangle, and its normal."""
        return locate(xyz, self.vertices, self.leaves.reshape(-1, 3)[triangles])[::2]

    def widest_gap(self) -> float:
        """Bound the search: half as much again as the widest gap beside many random places."""
        rng, faces = np.random.default_rng(0), self.leaves.reshape(-1, 3)
        triangles = np.sort(rng.choice(np.flatnonzero(faces[:, 0] >= 0), _LINES))
        weights = rng.dirichlet(np.ones(3), _LINES)
        xyz = np.einsum("ij,ijk->ik", weights, self.vertices[faces[triangles]])
        normals = self.locate(xyz, triangles)[1]
        xyz += rng.choice([-1e-3, 1e-3], (_LINES, 1)) * normals
        return 1.5 * float(_gaps(self, xyz, normals, self.sizes.max()).max())


def _without_padding(part: SurfacePart) -> tuple[Floats, Leaves]:
    leaves = (mesh := part.load()).cut()[0]
    used = ~np.isnan(mesh.vertices[:, 0])
    return mesh.vertices[used], np.append(used.cumsum() - 1, -1).astype(np.int32)[leaves]


@kernel
def _corners(vertices: Floats, leaves: Leaves, leaf: int, slot: int, origin: Vector) -> Any:
    return (
        minus(vector_at(vertices, leaves[leaf, slot, 0]), origin),
        minus(vector_at(vertices, leaves[leaf, slot, 1]), origin),
        minus(vector_at(vertices, leaves[leaf, slot, 2]), origin),
    )


@kernel
def _curl(vertices: Floats, leaves: Leaves) -> Vector:
    """Return a mesh's area, its mean height over its centroid, and how far its normals cancel."""
    area = height = 0.0
    normals = centres = (0.0, 0.0, 0.0)
    for leaf in range(len(leaves)):
        for slot in range(LEAF_TRIANGLES):
            if leaves[leaf, slot, 0] >= 0:
                a, b, c = _corners(vertices, leaves, leaf, slot, vector_at(vertices, 0))
                normal = cross(minus(b, a), minus(c, a))
                own = np.sqrt(dot(normal, normal)) / 2
                area, height = area + own, height + dot(normal, a) / 2
                normals = along(normals, 0.5, normal)
                centres = along(centres, own / 3, along(along(a, 1.0, b), 1.0, c))
    whole = max(area, 1e-300)
    depth = (height - dot(normals, centres) / whole) / whole
    return area, depth, 1 - np.sqrt(dot(normals, normals)) / whole


@kernel
def _first_hit(
    layers: Layers, start: Vector, step: Vector, near: float, far: float, stack: Indices
) -> tuple[float, int, float]:
    """Return the distance to the first triangle on a ray, its mesh or -1, and its cosine."""
    vertices, leaves, nodes, order = layers.vertices, layers.leaves, layers.nodes, layers.order
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, 0, len(order)
    depth, mesh, cosine = 1, -1, 0.0
    while depth:
        depth -= 1
        node, low, high = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        enter, leave = near, far
        for axis in range(3):
            one = (nodes[node, axis] - 1e-6 - start[axis]) / step[axis]
            other = (nodes[node, axis + 3] + 1e-6 - start[axis]) / step[axis]
            enter, leave = max(enter, min(one, other)), min(leave, max(one, other))
        if enter > leave:
            continue
        if high - low > 1:
            middle = (low + high) // 2
            left, right, lead = node + 1, node + 2 * (middle - low), 0.0
            for side in range(6):
                lead += (nodes[right, side] - nodes[left, side]) * step[side % 3]
            i, j = (depth + 1, depth) if lead > 0 else (depth, depth + 1)  # the nearer on top
            stack[i, 0], stack[i, 1], stack[i, 2] = left, low, middle
            stack[j, 0], stack[j, 1], stack[j, 2] = right, middle, high
            depth += 2
            continue
        for slot in range(LEAF_TRIANGLES):
            if leaves[order[low], slot, 0] >= 0:
                a, b, c = _corners(vertices, leaves, order[low], slot, start)
                distance = pierce(a, b, c, step)
                if near < distance < far:
                    normal = cross(minus(b, a), minus(c, a))
                    far, mesh = distance, layers.mesh_of_leaf[order[low]]
                    cosine = dot(normal, step) / np.sqrt(dot(normal, normal))
    return far, mesh, cosine


@kernel
def _gaps(layers: Layers, xyz: Floats, normals: Floats, widest: float) -> Floats:
    """Return the distance between the two layers on each line, or 0 if it lies between none."""
    gaps, stack = np.zeros(len(xyz)), np.empty((MAX_DEPTH, 3), np.int64)
    for i in range(len(xyz)):
        start, step = vector_at(xyz, i), vector_at(normals, i)
        if np.isnan(step[0]):
            continue
        ahead, a, cos_a = _first_hit(layers, start, step, -1e-9, widest, stack)
        back = minus((0.0, 0.0, 0.0), step)
        behind, b, cos_b = _first_hit(layers, start, back, 1e-9, widest - ahead, stack)
        if min(a, b) < 0 or min(abs(cos_a), abs(cos_b)) < 0.5:
            continue
        # The walls of a hollow core, or of a fold, both turn their inner side to the line.
        hollow = cos_a * cos_b * (1.0 if a == b else layers.outward[a] * layers.outward[b]) > 0
        if not hollow and ahead + behind <= max(layers.sizes[a], layers.sizes[b]):
            gaps[i] = ahead + behind
    return gaps


@dataclass(frozen=True)
class Span:
    """Voxels that were drawn evenly from all that a surface encloses."""

    layers: Layers
    xyz: Floats
    normals: Floats
    near: Bools
    """Whether each lies within the tolerance of the surface."""
    probes: Indices
    """Over (voxel, probe, zyx): itself, and voxels on its way to within the tolerance."""
    weight: float | None
    """How many voxels each stands for, or None if all were taken."""

    @classmethod
    def of(cls, parts: Sequence[SurfacePart], shared: tuple[Any, SupportOptions]) -> Self:
        """Draw voxels, with replacement, until enough are enclosed or the rounds are spent."""
        (volume, options), layers = shared, Layers.of(parts)
        wanted, widest = options.explained_samples, layers.widest_gap()
        cells, size = _cells_near(layers, volume, widest / 2)
        total, rng = len(cells) * size.prod(), np.random.default_rng([options.control_seed, 1])
        found, drawn, count = [], 0, -(-wanted // 4)
        for _ in range(_ROUNDS):
            if total <= wanted:
                numbers = np.arange(total)
            else:  # sorted, so that neighbours follow each other
                numbers = np.sort(rng.integers(total, size=count))
            cell, *within = np.unravel_index(numbers, (len(cells) or 1, *size))
            voxels = cells[cell] + np.stack(within, axis=1)
            xyz = volume.positions(voxels[(voxels < volume.shape).all(axis=1)])
            triangles = layers.nearest(xyz, widest / 2)
            xyz, triangles = xyz[triangles >= 0], triangles[triangles >= 0]
            feet, normals = layers.locate(xyz, triangles)
            found.append(np.stack([xyz, feet, normals])[:, _gaps(layers, xyz, normals, widest) > 0])
            drawn += len(numbers)
            if total <= wanted or sum(one.shape[1] for one in found) >= wanted:
                break
        xyz, feet, normals = np.concatenate(found, axis=1)
        distance, reach = np.linalg.norm(feet - xyz, axis=1), _widened(options.tolerance)
        way = (feet - xyz) * (1 - reach / np.maximum(distance, reach))[:, None]
        probes = volume.indices(xyz[:, None] + np.linspace(0, way, PROBES, axis=1)).round()
        probes = probes.clip(0, np.array(volume.shape) - 1).astype(np.int64)
        weight = None if total <= wanted else total / drawn
        return cls(layers, xyz, normals, distance <= reach, probes, weight)

    def figures(self, marked: Bools, options: SupportOptions) -> Sums:
        """Count the voxels of sheet, given which of the probes are above the threshold."""
        marked = marked.reshape(-1, PROBES)
        sheet, rng = marked[:, 0], np.random.default_rng([options.control_seed, 2])
        xyz, normals, control = self.xyz[sheet], self.normals[sheet], 0
        for _ in range(options.control_draws):
            shifts = rng.uniform(-1, 1, (len(xyz), 1)) * CONTROL_TOLERANCES * options.tolerance
            near = self.layers.nearest(xyz + shifts * normals, _widened(options.tolerance)) >= 0
            control += int(near.sum())
        counts = {
            "enclosed_sheet": len(xyz),
            "explained_sheet": self.near[sheet].sum(),
            "control_sheet": control / options.control_draws,
            "missed_sheet": (sheet & ~marked.all(axis=1)).sum(),
        }
        estimates = {name: count * (self.weight or 1.0) for name, count in counts.items()}
        return estimates | {"sheet_samples": len(xyz) if self.weight else 0}


def _widened(tolerance: float) -> float:
    """Keep a voxel at exactly the tolerance from falling outside it by rounding."""
    return tolerance + 1e-9


def _cells_near(layers: Layers, volume: Any, reach: float) -> tuple[Indices, Indices]:
    """Cover the voxels within reach of the surface with equal boxes: their corners and size."""
    low, high = volume.indices(layers.nodes[0].reshape(2, 3))
    low, high = np.ceil(low).clip(0), np.minimum(np.floor(high), np.array(volume.shape) - 1)
    if not reach or (low > high).any():
        return np.empty((0, 3), np.int64), np.ones(3, np.int64)
    cells, size = low[None].astype(np.int64), 2 ** np.ceil(np.log2(high - low + 1)).astype(np.int64)
    while len(cells) < _CELLS and (sides := (size - 1) * volume.scale).max() > reach:
        size[axis := sides.argmax()] //= 2
        cells = np.stack([cells, cells + size * (np.arange(3) == axis)], axis=1).reshape(-1, 3)
        cells, radius = cells[(cells <= high).all(axis=1)], np.linalg.norm(size * volume.scale) / 2
        cells = cells[layers.nearest(volume.positions(cells + (size - 1) / 2), reach + radius) >= 0]
    return cells, size
