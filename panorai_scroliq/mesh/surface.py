"""A surface: meshes that are loaded when a search reaches them, and the bounds of their tiles."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.errors import InputError
from ..core.metrics import Floats, Indices
from .boxes import enclose, morton_codes
from .triangles import LEAF_TRIANGLES, TILE_LEAVES, Leaves, grid_leaves, leaf_boxes

MAX_COORDINATE = 1e12
MAX_LEVEL = 10


def require_voxels(xyz: Floats, name: str, limit: float = MAX_COORDINATE) -> None:
    """Refuse coordinates that no scan has, and whose products would lose all precision."""
    if (np.abs(xyz) > limit).any():
        raise InputError(
            f"{name} has a coordinate beyond {limit:g}, which is no voxel of a scan. "
            "Check its units and level."
        )


def to_base_voxels(xyz: Floats, level: int, name: str) -> Floats:
    """Scale coordinates from a pyramid level."""
    require_voxels(xyz, name, MAX_COORDINATE / 2**level)
    return xyz * 2**level if level else xyz


@dataclass(frozen=True)
class GridMesh:
    """Vertices over (row, column, axis), with NaN where there is none."""

    xyz: Floats

    @property
    def vertices(self) -> Floats:
        """The vertices, row by row."""
        return self.xyz.reshape(-1, 3)

    def cut(self) -> tuple[Leaves, Indices]:
        """Return the valid triangles in leaves, and the first leaf of each tile."""
        return grid_leaves(~np.isnan(self.xyz[..., 0]))


@dataclass(frozen=True)
class TriangleMesh:
    """Vertices, and three vertex numbers for each triangle."""

    vertices: Floats
    faces: Indices

    @classmethod
    def of_points(cls, xyz: Floats) -> Self:
        """Take each point as a triangle of no size."""
        return cls(xyz, np.broadcast_to(np.arange(len(xyz))[:, None], (len(xyz), 3)))

    def cut(self) -> tuple[Leaves, Indices]:
        """Return the triangles in leaves, and the first leaf of each tile."""
        count = -(-len(self.faces) // LEAF_TRIANGLES)
        leaves = np.full((count, LEAF_TRIANGLES, 3), -1, np.int32)
        if count:
            centres = sum(self.vertices[corner] for corner in self.faces.T)
            order = np.argsort(morton_codes(np.asarray(centres)), kind="stable")
            leaves.reshape(-1, 3)[: len(order)] = self.faces[order]
        return leaves, np.arange(0, count, TILE_LEAVES)


Mesh = GridMesh | TriangleMesh


@dataclass(frozen=True, slots=True)
class Outline:
    """What is kept of a mesh between searches: about a byte for every seven triangles."""

    triangles: int
    vertices: int
    tiles: Floats
    """Each tile's box, then one of its vertices, which bounds the distance from above."""

    @classmethod
    def of(cls, mesh: Mesh) -> Self:
        """Bound the tiles of a mesh."""
        leaves, starts = mesh.cut()
        boxes = leaf_boxes(mesh.vertices, leaves)
        central = (starts + np.append(starts[1:], len(leaves))) // 2
        anchors = mesh.vertices[leaves[central, 0, 0]]
        tiles = np.hstack([enclose(boxes[:, :3], boxes[:, 3:], starts), anchors])
        return cls(int(np.count_nonzero(leaves[..., 0] >= 0)), len(mesh.vertices), tiles)


@dataclass(frozen=True, slots=True)
class Part:
    """One mesh of a surface, or the bridge from a winding to the next."""

    name: str
    load: Callable[[], Mesh]
    """Picklable, so that a worker reads the files itself."""
    outline: Outline
    first_column: int = 0
    """Where its grid starts in the columns of the mesh that it belongs to."""
    winding: tuple[float, float] | None = None
    """The position in the spiral at that mesh's column 0, and what each column adds to it."""

    @classmethod
    def holding(cls, name: str, mesh: Mesh, **place: Any) -> Self:
        """Make a part that keeps its mesh in memory."""
        return cls(name, partial(_held, mesh), Outline.of(mesh), **place)


def _held(mesh: Mesh) -> Mesh:
    return mesh


@dataclass(frozen=True, eq=False, repr=False)
class Surface:
    """The meshes of a fit, in base-resolution voxels. ``read_surface`` makes one."""

    parts: tuple[Part, ...]
    volume_root: str
    sha256: str
    """The digest of the geometry's source and of how it was read."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The level, the rule of validity, the files' digest and the meshes that were skipped."""

    @property
    def names(self) -> list[str]:
        """The names of the meshes."""
        return list(dict.fromkeys(part.name for part in self.parts))

    @property
    def triangles(self) -> int:
        """The number of valid triangles, those of bridges included."""
        return sum(part.outline.triangles for part in self.parts)

    def __repr__(self) -> str:
        size = f"meshes: {len(self.names):,}, triangles: {self.triangles:,}"
        return f"<Surface in {self.volume_root!r} ({size})>"
