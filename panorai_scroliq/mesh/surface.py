"""A surface: meshes that are loaded when a search reaches them, and the bounds of their tiles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.errors import InputError
from ..core.metrics import Bools, Floats, Indices
from .axis import ScrollAxis
from .boxes import enclose, morton_codes
from .triangles import LEAF_TRIANGLES, TILE_LEAVES, TILE_QUADS, Leaves, grid_leaves, leaf_boxes

MAX_COORDINATE = 1e12
HOW_READ = ("level", "validity", "strict", "axis", "umbilicus", "shared_windings")
"""The keys of `Surface.reading` that a run keeps, so that its meshes can be read again."""


class Padding(NamedTuple):
    """The rows and columns of a file's grid that were cropped off, since they have no vertex."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    @classmethod
    def around(cls, valid: Bools) -> Self:
        """Find it, if it is most of a grid. An empty rim stays, and tiles keep their places."""
        ends = []
        for used in valid.any(axis=1), valid.any(axis=0):
            before, after = (max(int(one.argmax()) - 1, 0) for one in (used, np.flip(used)))
            ends += [before - before % TILE_QUADS, after]
        found = cls(*ends)
        return found if 2 * found.crop(valid).size < valid.size else cls()

    def crop(self, grid: Any) -> Any:
        """Cut it off an array over (row, column, ...)."""
        return grid[self.top : len(grid) - self.bottom, self.left : grid.shape[1] - self.right]

    def restore(self, xyz: Floats) -> Floats:
        """Put it back round vertices over (row, column, axis)."""
        return np.pad(xyz, (self[:2], self[2:], (0, 0)), constant_values=np.nan)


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
    winding: Floats | None = None
    """Each vertex's position in the spiral, if the files state one. It grows outward."""
    in_mask: Bools | None = field(default=None, kw_only=True)
    """The vertices at which ``overlap_mask.tif`` says that overlap is intended."""
    padding: Padding = field(default=Padding(), kw_only=True)
    """Vertices and cells are numbered without it. Rows and columns that users see count it."""
    steps: tuple[float, float] = (np.nan, np.nan)
    """The base voxels from column to column and from row to row on the flat sheet, if stated."""

    @property
    def vertices(self) -> Floats:
        """The vertices, row by row."""
        return self.xyz.reshape(-1, 3)

    def cut(self) -> tuple[Leaves, Indices]:
        """Return the valid triangles in leaves, and the first leaf of each tile."""
        return grid_leaves(~np.isnan(self.xyz[..., 0]))

    def cells(self, leaves: Leaves, triangles: Indices) -> Indices:
        """Return the quad of triangles in `cut`'s leaves, as the number of its top left vertex."""
        return leaves.reshape(-1, 3)[triangles, 0].astype(np.int64) - self.xyz.shape[1]


@dataclass(frozen=True)
class TriangleMesh:
    """Vertices, and three vertex numbers for each triangle. Without any, it is a point cloud."""

    vertices: Floats
    faces: Indices
    unfolded: Indices | None = None
    """Faces that keep within the file's polygons, where ``faces`` are their fans, which digests
    hold and which reach beyond a concave one. For a grid, the faces that its mask keeps in full."""
    uv: Floats | None = None
    """Texture coordinates over (face, corner, axis), or NaN, if they were asked for."""
    steps: tuple[float, float] = (1.0, 1.0)
    """The base voxels in a voxel of the file, which is taken for the unit of ``uv``."""
    normals: Floats | None = field(default=None, kw_only=True)
    """Those that the file of a point cloud states, of any length."""

    @classmethod
    def cloud(cls, xyz: Floats, normals: Floats | None = None) -> Self:
        """Take points without faces."""
        return cls(xyz, np.empty((0, 3), np.int64), normals=normals)

    @classmethod
    def of_points(cls, xyz: Floats) -> Self:
        """Take each point as a triangle of no size."""
        return cls(xyz, np.broadcast_to(np.arange(len(xyz))[:, None], (len(xyz), 3)))

    @cached_property
    def order(self) -> Indices:
        """The faces, as they lie in the leaves."""
        centres = sum(self.vertices[corner] for corner in self.faces.T)
        return np.argsort(morton_codes(np.asarray(centres)), kind="stable")

    def cut(self) -> tuple[Leaves, Indices]:
        """Return the triangles in leaves, and the first leaf of each tile."""
        count = -(-len(self.faces) // LEAF_TRIANGLES)
        leaves = np.full((count, LEAF_TRIANGLES, 3), -1, np.int32)
        if count:
            leaves.reshape(-1, 3)[: len(self.faces)] = self.faces[self.order]
        return leaves, np.arange(0, count, TILE_LEAVES)

    def cells(self, leaves: Leaves, triangles: Indices) -> Indices:
        """Return the face of triangles in `cut`'s leaves."""
        return self.order[triangles]


Mesh = GridMesh | TriangleMesh


def concatenate_meshes(vertices: Sequence[Floats], faces: Sequence[Any]) -> tuple[Floats, Any]:
    """Join the vertices of meshes, and renumber their faces or leaves. The padding stays -1."""
    firsts = accumulate(map(len, vertices), initial=0)
    renumbered = [np.where(own < 0, own, own + n) for own, n in zip(faces, firsts, strict=False)]
    return np.concatenate(vertices), np.concatenate(renumbered)


@dataclass(frozen=True, slots=True)
class Outline:
    """The sizes and bounds that are kept of a mesh between searches.

    They take about a byte for every seven triangles. A tile is some hundreds of nearby triangles.
    """

    triangles: int
    vertices: int
    corners: int
    """How many of the vertices belong to a triangle."""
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
        used = np.zeros(len(mesh.vertices) + 1, bool)  # and one for the padding, at -1
        used[leaves] = True
        triangles = int(np.count_nonzero(leaves[..., 0] >= 0))
        return cls(triangles, len(mesh.vertices), int(used[:-1].sum()), tiles)


class Numbering(IntEnum):
    """How much the files of a mesh say about where in the spiral a vertex is."""

    OWN_POSITION = -3
    OWN_NUMBER = -1
    """As `POSITION` and `NUMBER`, but counted from a start of the mesh's own."""
    NONE = 0
    NUMBER = 1
    """Only which winding it is, as for a patch that covers part of a turn."""
    GEOMETRY = 2
    """The winding, and roughly how far round it the vertex is, from the turn of the normals."""
    POSITION = 3
    """The winding, and how far round it the vertex is, from its column or a stated value."""


@dataclass(frozen=True, slots=True)
class SurfacePart:
    """One mesh of a surface, or a bridge from it to the mesh that continues it."""

    name: str
    load: Callable[[], Mesh]
    """Picklable, so that a worker reads the files itself."""
    outline: Outline
    numbering: Numbering = Numbering.NONE
    first_column: int = 0
    """Where its grid starts in the columns of the mesh that it belongs to."""
    beside: Indices | None = None
    """For a bridge: the quad of that mesh beside each of its rows."""

    @classmethod
    def in_memory(cls, name: str, mesh: Mesh) -> Self:
        """Make a part that keeps its mesh in memory."""
        return cls(name, partial(_identity, mesh), Outline.of(mesh))


@dataclass(frozen=True, slots=True)
class Seam:
    """The rows or edges in which one mesh continues another."""

    names: tuple[str, str]
    cells: tuple[Indices, Indices]
    """The quads or faces on either side."""
    flipped: bool
    """Whether the two grids' normals point to opposite sides of the sheet."""
    weights: Floats
    """For each row, 1 over the number of joins that it ties with."""
    middles: Floats = field(default_factory=lambda: np.empty((0, 3)))
    """Between faces: the middle of each edge that they share."""
    overlaps: bool = False
    """Whether the cells lie on each other, as one sheet that is written twice."""


def _identity(mesh: Mesh) -> Mesh:
    return mesh


@dataclass(frozen=True, eq=False, repr=False)
class Surface:
    """The meshes of a fit, in base-resolution voxels. ``read_surface`` makes one."""

    parts: tuple[SurfacePart, ...]
    volume_root: str
    sha256: str
    """The digest of the geometry's source and of how it was read."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The level, the rule of validity, the files' digest and the meshes that were skipped."""
    seams: tuple[Seam, ...] = ()
    stamp: Mapping[str, Any] = field(default_factory=dict)
    """What VC3D noted of the scan in the files, under its own keys."""
    axis: ScrollAxis = field(default_factory=ScrollAxis)
    """The line about which the whole fit is wound, as stated or as estimated."""

    @property
    def meshes(self) -> list[SurfacePart]:
        """The parts that are files, and no bridges."""
        return [part for part in self.parts if part.beside is None]

    @property
    def names(self) -> list[str]:
        """The names of the meshes."""
        return [part.name for part in self.meshes]

    @property
    def triangles(self) -> int:
        """The number of valid triangles, those of bridges included."""
        return sum(part.outline.triangles for part in self.parts)

    def __repr__(self) -> str:
        size = f"meshes: {len(self.names):,}, triangles: {self.triangles:,}"
        return f"<Surface in {self.volume_root!r} ({size})>"
