"""Reading a fitter's meshes as a surface, with bridges where one continues another."""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args

import dask.array as da
import numpy as np

from ...core.canonical import json_sha256
from ...core.errors import InputError, some
from ...core.notices import warn_of
from ...core.options import choice, integer, text
from ...engine.elements import elementwise
from ...io.paths.files import Location, StorageOptions, as_locations, display_path, noting_source
from ..joining import Ends, Joined, join, weld
from ..numbering import WindingLayout
from ..surface import GridMesh, Mesh, Outline, Surface, SurfacePart, TriangleMesh, to_base_voxels
from ..turning import Rim
from .finding import OBJ, MeshFiles, find_meshes
from .polygons import decode_obj, decode_ply
from .stamps import LEVEL_KEY, MAX_LEVEL, common_stamp, level_of
from .tifxyz import Tifxyz, Validity, decode_tifxyz

SURVEY_TASKS = 64


@dataclass(frozen=True, slots=True)
class MeshLoader:
    """Reads one mesh, wherever it is called."""

    files: MeshFiles
    level: int | None
    validity: Validity
    sha256: str | None = None
    layout: WindingLayout | None = None
    otherwise: int | None = None
    """The level of a mesh that has no stamp, if none is declared."""

    def __call__(self) -> Mesh:
        """Read it, with its stated windings."""
        mesh, grid, _ = self.read()
        if grid and self.layout:
            return GridMesh(grid.xyz, self.layout.positions(grid.xyz, grid.stated))
        return mesh

    def read(self) -> tuple[Mesh, Tifxyz | None, str]:
        """Return the mesh, what else its folder holds, and the digest of its files."""
        contents, location = self.files.read(), self.files.name
        sha256 = json_sha256({name: hashlib.sha256(b).hexdigest() for name, b in contents.items()})
        if self.sha256 not in (None, sha256):
            raise InputError(f"{location} has changed since it was read. Read the surface again.")
        if kind := self.files.single:
            vertices, faces = (decode_obj if kind == OBJ else decode_ply)(contents[kind], location)
            vertices = to_base_voxels(
                vertices, level_of({}, self.level, location, self.otherwise), location
            )
            return TriangleMesh(vertices, faces), None, sha256
        grid = decode_tifxyz(contents, location, self.validity)
        xyz = to_base_voxels(
            grid.xyz, level_of(grid.stamp, self.level, location, self.otherwise), location
        )
        stated = replace(grid.stated, number=self.files.winding)
        if len(stated.ranges) == 1:
            stated = replace(stated, number=stated.ranges[0][2], ranges=())
        return GridMesh(xyz), replace(grid, xyz=xyz, stated=stated), sha256


@dataclass(frozen=True, slots=True)
class _Survey:
    """What the first reading of a mesh keeps."""

    loader: MeshLoader
    outline: Outline
    ends: Ends | None = None
    stamp: Mapping[str, Any] = field(default_factory=dict)
    unlike: frozenset[str] = frozenset()
    mask_skipped: bool = False
    rim: Rim | None = None

    @property
    def name(self) -> str:
        return self.loader.files.name

    def part(self, layout: WindingLayout | None) -> SurfacePart:
        loader = replace(self.loader, layout=layout) if layout and layout.numbering else self.loader
        return SurfacePart(self.name, loader, self.outline, (layout or WindingLayout()).numbering)


def _survey(loader: MeshLoader, with_rim: bool) -> _Survey:
    with noting_source(loader.files.location):
        mesh, grid, sha256 = loader.read()
    loader, outline, ends = replace(loader, sha256=sha256), Outline.of(mesh), None
    if not grid:
        wanted = with_rim and outline.triangles
        rim = Rim.of(mesh) if wanted and isinstance(mesh, TriangleMesh) else None
        return _Survey(loader, outline, rim=rim)
    if outline.triangles:
        layout = WindingLayout.of(grid.xyz, outline, grid.stated, grid.inward)
        placed = GridMesh(grid.xyz, layout.positions(grid.xyz, grid.stated))
        name, folder = loader.files.name, posixpath.dirname(loader.files.location)
        ends = Ends.of(placed, name, folder, layout, (grid.inward, grid.rows_reversed))
    return _Survey(loader, outline, ends, grid.stamp, grid.unlike, grid.mask_skipped)


def _survey_all(loaders: Sequence[MeshLoader]) -> list[_Survey]:
    batches = da.from_array(np.array(loaders), len(loaders) // SURVEY_TASKS + 1, name=False)
    survey = partial(_survey, with_rim=sum(bool(one.files.single) for one in loaders) > 1)
    return list(elementwise(survey, batches, name="read-meshes").compute())


def read_surface(
    path: Location | Iterable[Location],
    *,
    volume_root: str,
    level: int | None = None,
    validity: Validity = "tifxyz",
    storage_options: StorageOptions = None,
) -> Surface:
    r"""Read one mesh, a folder of patches or a spiral fit.

    Every mesh is read once now, to check it, hash it and bound its tiles. Only those bounds stay
    in memory: a search reads again the meshes that its points can reach.

    Parameters
    ----------
    path
        A tifxyz folder, an OBJ or PLY file, a folder of these, or a fit: ``meshes/fitted`` with its
        ``wNNN`` folders, or a folder above it. Or a list of these. Grids that continue each other
        are bridged. ``_spliced`` windings, VC3D's autosaves and meshes without a valid quad are
        skipped with a warning.
    volume_root
        The scan that the meshes lie in, spelled as in the spec.
    level
        The pyramid level of the coordinates, which are multiplied by ``2 ** level``. It may be
        left out if VC3D stamped every mesh with its level.
    validity
        With "tifxyz", a vertex is invalid where z ≤ 0 or its mask is 0. With "vc3d", as in that
        viewer, where z ≤ 0 or its mask is under 255. With "spiral", as in that fitter, where x, y
        and z are all -1 or its mask is 0. A warning names the meshes on which they differ.
    storage_options
        For fsspec, if the path is a URL.

    Returns
    -------
    Surface
        What ``surface_residuals``, ``sheet_pairs`` and ``separation`` take.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("sheet.obj").write_text("v 0 0 5\nv 9 0 5\nv 9 9 5\nv 0 9 5\nf 1 2 3 4")
    >>> ps.read_surface("sheet.obj", volume_root="scan.zarr", level=0)
    <Surface in 'scan.zarr' (meshes: 1, triangles: 2)>
    """
    sources = as_locations(path)
    volume_root = text("volume_root", volume_root)
    level = None if level is None else integer("level", level, 0, MAX_LEVEL)
    validity = choice("validity", validity, get_args(Validity))
    meshes, skipped = find_meshes(sources, storage_options)
    surveys = _survey_all([MeshLoader(files, level, validity) for files in meshes])
    stamp = common_stamp((one.name, one.stamp) for one in surveys)
    joined = join([one.ends for one in surveys if one.ends])
    parts = [
        part
        for one in surveys
        if one.outline.triangles
        for part in (one.part(joined.layouts.get(one.name)), *joined.bridges.get(one.name, ()))
    ]
    if empty := [one.name for one in surveys if not one.outline.triangles]:
        skipped["have no valid quad"] = empty
    notes = [f"Skipped meshes that {why}: {_count(names)}." for why, names in skipped.items()]
    doubts = list(_doubts(surveys, joined, validity))
    if not parts:
        causes, shown = " ".join([*notes, *doubts]), some(map(display_path, sources))
        raise InputError(f"No surface is left of {shown}. {causes} Check the fit.")
    warn_of([*notes, *doubts])

    # Without the names, so that the digest does not depend on the folder that was named.
    files = json_sha256([(one.loader.files.winding, one.loader.sha256) for one in surveys])
    levels = {one.stamp.get(LEVEL_KEY, level) for one in surveys}
    reading: dict[str, Any] = {
        "level": levels.pop() if len(levels) == 1 else None,
        "validity": validity,
    }
    reading["files_sha256"] = files
    sha256 = json_sha256(reading | {"volume_root": volume_root} | _derived(surveys, joined))
    reading["skipped"] = {why: len(names) for why, names in skipped.items()}
    seams = (*joined.seams, *weld({one.name: one.rim for one in surveys if one.rim}))
    return Surface(tuple(parts), volume_root, sha256, reading, seams, stamp)


def _derived(surveys: Sequence[_Survey], joined: Joined) -> dict[str, Any]:
    """Describe the valid vertices and the bridges for the digest.

    Format version 1 called the rule "spiral" "tifxyz", and counted the bridges that were declared.
    A surface that is the same as it was then has the same digest.
    """
    validity: str = surveys[0].loader.validity
    if validity != "vc3d":
        validity = "z > 0" if any("spiral" in one.unlike for one in surveys) else "tifxyz"
    bridges = [part.load().vertices for parts in joined.bridges.values() for part in parts]
    digests = sorted(hashlib.sha256(np.nan_to_num(xyz).data).hexdigest() for xyz in bridges)
    return {"validity": validity, "bridges": joined.declared if joined.as_declared else digests}


def _doubts(surveys: Sequence[_Survey], joined: Joined, validity: Validity) -> Iterator[str]:
    if joined.unjoined:
        yield (
            "Not bridged to the next winding, which has other rows or begins elsewhere: "
            f"{_count(joined.unjoined)}."
        )
    if disputed := [one.name for one in surveys if one.unlike]:
        rules = " and ".join(sorted({rule for one in surveys for rule in one.unlike}))
        yield (
            f"The rules {validity} and {rules} keep different vertices of {_count(disputed)}. "
            f"The option validity chooses the rule, which is now {validity!r}."
        )
    if unmasked := [one.name for one in surveys if one.mask_skipped]:
        yield f"Skipped masks whose size does not fit, as VC3D does: {_count(unmasked)}."


def _count(names: Sequence[str]) -> str:
    return f"{some(names, 3)} ({len(names):,} in all)"
