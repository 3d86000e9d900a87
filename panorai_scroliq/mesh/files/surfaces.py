"""Reading a fitter's meshes as a surface, with bridges where one continues another."""

import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, get_args

import dask.array as da
import numpy as np

from ...core.canonical import json_sha256
from ...core.errors import InputError, some
from ...core.metrics import Floats
from ...core.options import choice, flag, integer
from ...engine.elements import elementwise
from ...io.paths.files import (
    Location,
    StorageOptions,
    as_locations,
    display_path,
    noting_source,
    public_name,
)
from ..axis import ScrollAxis
from ..centring import SKETCH_CELLS, Sketch, column_sense, estimate_axis, extend_line
from ..joining import GridEnds, JoinedGrids, join_grids, join_triangle_meshes
from ..numbering import WindingLayout
from ..surface import (
    HOW_READ,
    GridMesh,
    Mesh,
    Numbering,
    Outline,
    Seam,
    Surface,
    SurfacePart,
    TriangleMesh,
    to_base_voxels,
)
from ..turning import Rim
from .finding import OBJ, MeshFiles, find_meshes
from .fitter import read_satisfied_share, read_umbilicus
from .overlaps import OpenMesh, Tips, find_overlaps
from .ply import decode_ply
from .polygons import decode_obj
from .stamps import LEVEL_KEY, MAX_LEVEL, Stamp, common_stamp, level_of
from .tifxyz import OVERLAP_MASK, Tifxyz, Validity, decode_tifxyz

SURVEY_TASKS = 64
KEPT_VERTICES = 2**22
"""Grids that are mostly padding cost far more to read than to keep. So many vertices are kept."""


@dataclass(frozen=True, slots=True)
class MeshLoader:
    """Reads one mesh from its files. It is small, and is sent to the worker that needs the mesh."""

    files: MeshFiles
    level: int | None
    validity: Validity
    sha256: str | None = None
    layout: WindingLayout | None = None
    needs_level: bool = True
    """If not, a mesh without a stamp is taken as it is."""
    strict: bool = True
    """If not, as for some stored runs: polygons are cut as fans, only a mask of 0 drops, and no
    overlap mask is read."""
    kept: tuple[Mesh, Tifxyz] | None = field(default=None, compare=False, kw_only=True)
    textured: bool = False
    """Whether to read an OBJ's texture coordinates too."""

    def __call__(self) -> Mesh:
        """Read it, with its stated windings."""
        mesh, grid = self.kept or self.read(crop=True)[:2]
        if isinstance(mesh, GridMesh) and grid and self.layout:
            return replace(mesh, winding=self.layout.positions(grid.xyz, grid.stated))
        return mesh

    def read(self, crop: bool = False) -> tuple[Mesh, Tifxyz | None, str]:
        """Return the mesh, what else its folder holds, and the digest of its files."""
        contents, location = self.files.read(), self.files.name
        if not self.strict:
            contents.pop(OVERLAP_MASK, None)
        sha256 = json_sha256({name: hashlib.sha256(b).hexdigest() for name, b in contents.items()})
        if self.sha256 not in (None, sha256):
            raise InputError(f"{location} has changed since it was read. Read the surface again.")
        if kind := self.files.single:
            obj = partial(decode_obj, textured=self.textured, fans=not self.strict)
            mesh = (obj if kind == OBJ else decode_ply)(contents[kind], location)
            if not len(mesh.faces):
                raise InputError(f"{location} has no face. Export it as a mesh.")
            if self.strict and mesh.unfolded is not None:
                mesh = replace(mesh, faces=mesh.unfolded)
            xyz = to_base_voxels(mesh.vertices, level := self._level({}), location)
            return replace(mesh, vertices=xyz, steps=(2.0**level, 2.0**level)), None, sha256
        grid = decode_tifxyz(contents, location, self.validity, self.strict, crop)
        xyz = to_base_voxels(grid.xyz, level := self._level(grid.stamp), location)
        steps = grid.steps[0] * 2**level, grid.steps[1] * 2**level
        stated = replace(grid.stated, number=self.files.winding)
        if len(stated.ranges) == 1:
            stated = replace(stated, number=stated.ranges[0].number, ranges=())
        placed = GridMesh(xyz, None, steps, in_mask=grid.in_mask, padding=stated.padding)
        return placed, replace(grid, xyz=xyz, stated=stated), sha256

    def _level(self, stamp: Stamp) -> int:
        name = self.files.name
        return level_of(stamp, self.level, name) if self.needs_level else stamp.get(LEVEL_KEY, 0)


@dataclass(frozen=True, slots=True)
class _Survey:
    """What the first reading of a mesh keeps."""

    loader: MeshLoader
    outline: Outline
    sketch: Sketch | None
    ends: GridEnds | None = None
    stamp: Stamp = field(default_factory=dict)
    dropped_by_z: bool = False
    rim: Rim | None = None
    depends_on_strict: bool = False

    @property
    def name(self) -> str:
        return self.loader.files.name

    def part(self, layout: WindingLayout | None) -> SurfacePart:
        loader = replace(self.loader, layout=layout) if layout and layout.numbering else self.loader
        return SurfacePart(self.name, loader, self.outline, (layout or WindingLayout()).numbering)


def _survey(
    loader: MeshLoader, with_rim: bool, meshes: int, shared: bool, direction: Floats | None
) -> _Survey:
    """Read a mesh for the first time. Its rim is needed only to join it to other OBJ or PLY."""
    with noting_source(loader.files.location):
        mesh, grid, sha256 = loader.read(crop=True)
    loader, outline, ends = replace(loader, sha256=sha256), Outline.of(mesh), None
    sketch = Sketch.of(mesh, SKETCH_CELLS // meshes) if outline.triangles else None
    if isinstance(mesh, TriangleMesh):
        rim, is_concave = Rim.of(mesh) if with_rim else None, mesh.unfolded is not None
        return _Survey(loader, outline, sketch, rim=rim, depends_on_strict=is_concave)
    assert grid
    if any(mesh.padding) and outline.vertices * meshes <= KEPT_VERTICES:
        loader = replace(loader, kept=(mesh, grid))
    if sketch:
        stated = replace(grid.stated, shared=shared)
        layout = WindingLayout.of(grid.xyz, sketch, stated, grid.inward, direction)
        placed = replace(mesh, winding=layout.positions(grid.xyz, grid.stated))
        name, folder = loader.files.name, posixpath.dirname(loader.files.location)
        ends = GridEnds.of(placed, name, folder, layout, (grid.inward, grid.rows_reversed))
    is_faint = grid.faint is not None or grid.in_mask is not None
    return _Survey(loader, outline, sketch, ends, grid.stamp, grid.dropped_by_z, None, is_faint)


def _survey_all(loaders: Sequence[MeshLoader], **options: Any) -> list[_Survey]:
    batches = da.from_array(np.array(loaders), len(loaders) // SURVEY_TASKS + 1, name=False)
    return list(elementwise(partial(_survey, **options), batches, name="read-meshes").compute())


def read_surface(
    path: Location | Iterable[Location],
    *,
    volume_root: str,
    level: int | None = None,
    validity: Validity = "tifxyz",
    umbilicus: Location | None = None,
    axis: Literal["x", "y", "z"] | None = None,
    shared_windings: bool = False,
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
        skipped.
    volume_root
        The scan that the meshes lie in, spelled as in the spec.
    level
        The pyramid level of the coordinates, which are multiplied by ``2 ** level``. It may be
        left out if VC3D stamped every mesh with its level.
    validity
        With "tifxyz", a vertex is invalid where z ≤ 0 or its mask is under 255. "vc3d" also skips
        a mask that does not fit, as that viewer does. With "spiral", as in that fitter, a vertex is
        invalid where x, y and z are all -1 or its mask is 0.
    umbilicus
        The fitter's ``umbilicus.json``, at the meshes' level. It states the scroll's centre line.
    axis
        The direction of the scroll's axis. What is not stated is estimated from the whole fit.
    shared_windings
        Whether the values of every ``winding.tif`` are the scroll's own winding numbers. Otherwise
        they count only within one mesh, since VC3D counts from each mesh's own seed.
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
    volume_root = public_name("volume_root", volume_root)
    how: dict[str, Any] = {
        "level": None if level is None else integer("level", level, 0, MAX_LEVEL),
        "validity": choice("validity", validity, get_args(Validity)),
        "axis": None if axis is None else choice("axis", axis, tuple("xyz")),
        "shared_windings": flag("shared_windings", shared_windings),
        "strict": True,
    }
    if umbilicus is not None:
        if axis not in (None, "z"):
            raise InputError(f"An umbilicus runs along z, but the axis is {axis}. Give only one.")
        how["umbilicus"] = read_umbilicus(umbilicus, storage_options).tolist()
    return _read(as_locations(path), volume_root, how, storage_options)


def read_input_meshes(
    paths: Sequence[Location], volume_root: str, level: int | None, validity: Validity
) -> Surface:
    """Read what a fit is given, which may be the windings of an earlier fit."""
    how = dict.fromkeys(HOW_READ) | {"validity": validity, "strict": True}
    how["level"] = None if level is None else integer("level", level, 0, MAX_LEVEL)
    return _read(paths, public_name("volume_root", volume_root), how, None, as_inputs=True)


def reopen_surface(path: Location, attrs: Mapping[str, Any]) -> Surface:
    """Read meshes as the run with these attrs read them."""
    how = {key: attrs.get(f"surface_{key}") for key in HOW_READ}
    how["validity"] = how["validity"] or "tifxyz"
    return _read(as_locations(path), attrs.get("volume_root", "undeclared"), how, None)


def _read(
    sources: Sequence[Location],
    volume_root: str,
    how: Mapping[str, Any],
    storage_options: StorageOptions,
    as_inputs: bool = False,
) -> Surface:
    """Read a surface. ``how`` has the keys of `HOW_READ`."""
    level, validity, strict = how["level"], how["validity"], bool(how["strict"])
    meshes, skipped = find_meshes(sources, storage_options, as_inputs=as_inputs)
    survey = partial(
        _survey_all,
        with_rim=sum(bool(files.single) for files in meshes) > 1,
        meshes=len(meshes),
        shared=bool(how["shared_windings"]),
    )
    stated = "z" if how.get("umbilicus") else how["axis"]
    direction = np.eye(3)["xyz".index(stated)] if stated else None
    loaders = [MeshLoader(files, level, validity, strict=strict) for files in meshes]
    surveys = survey(loaders, direction=direction)
    stamp = common_stamp((one.name, one.stamp) for one in surveys)
    if empty := [one.name for one in surveys if not one.sketch]:
        skipped["have no valid quad"] = empty
    if len(empty) == len(surveys):
        causes = (f"Skipped meshes that {why}: {some(names, 3)}." for why, names in skipped.items())
        hint = " It keeps a mask only at 255, and 'spiral' wherever it is not 0."
        raise InputError(
            f"No surface is left of {some(map(display_path, sources))}. {' '.join(causes)} Check "
            f"the fit, and the rule of validity, which is {validity!r} (--validity)."
            + (hint if any(one.depends_on_strict for one in surveys) else "")
        )
    levels = {one.stamp.get(LEVEL_KEY, level) for one in surveys}
    level = levels.pop() if len(levels) == 1 else None

    if not how.get("umbilicus"):
        axis = estimate_axis([one.sketch for one in surveys if one.sketch], direction)
    elif level is None:
        raise InputError("The meshes have several levels, so the umbilicus has none. Leave it out.")
    else:
        line = to_base_voxels(np.array(how["umbilicus"]), level, "The umbilicus")
        axis = ScrollAxis(line=extend_line(line, -1e7, 1e7), is_known=True)
    if astray := [one.loader for one in surveys if _was_measured_about_another(axis, one)]:
        again = {one.name: one for one in survey(astray, direction=axis.direction)}
        surveys = [again.get(one.name, one) for one in surveys]
    joined, sense = _join_in_one_sense(surveys, axis)
    edges = list(join_triangle_meshes({one.name: one.rim for one in surveys if one.rim}))
    if overlaps := find_overlaps(list(_open_meshes(surveys, joined, edges, axis))):
        joined, sense = _join_in_one_sense(surveys, axis, overlaps)
    parts = [
        part
        for one in surveys
        if one.sketch
        for part in (one.part(joined.layouts.get(one.name)), *joined.bridges.get(one.name, ()))
    ]

    # Without the names, so that the digest does not depend on the folder that was named.
    files = json_sha256([(one.loader.files.winding, one.loader.sha256) for one in surveys])
    reading: dict[str, Any] = {"level": level, "validity": validity, "files_sha256": files}
    if strict and any(one.depends_on_strict for one in surveys):
        reading["strict"] = True
    counted = {"overlaps": len(overlaps)} if overlaps else {}
    sha256 = _hash_surface(reading | counted | {"volume_root": volume_root}, surveys, joined)
    reading |= {key: how[key] for key in ("axis", "umbilicus", "shared_windings") if how.get(key)}
    reading["skipped"] = {why: len(names) for why, names in skipped.items()}
    if (satisfied := read_satisfied_share(meshes)) is not None:
        reading["fitter_satisfied_share"] = satisfied
    seams, axis = (*joined.seams, *edges, *overlaps), replace(axis, sense=sense)
    return Surface(tuple(parts), volume_root, sha256, reading, seams, stamp, axis)


def _was_measured_about_another(axis: ScrollAxis, one: _Survey) -> bool:
    """Tell whether a mesh on its own suggested an axis over 25° from the whole fit's."""
    own = one.ends.layout.direction if one.ends else None
    return own is not None and bool(abs(own @ axis.direction) < 0.9)


def _join_in_one_sense(
    surveys: Sequence[_Survey], axis: ScrollAxis, overlaps: Sequence[Seam] = ()
) -> tuple[JoinedGrids, int]:
    """Join the grids, and find the sense of most windings. The others are then read in it too."""
    grids = [(one.ends, one.sketch) for one in surveys if one.ends and one.sketch]
    joined = join_grids([ends for ends, _ in grids], overlaps)
    senses = {
        ends.name: column_sense(axis, sketch) * (-1 if layout.inward else 1)
        for ends, sketch in grids
        if axis.is_known and abs((layout := joined.layouts[ends.name]).numbering) > Numbering.NUMBER
    }
    votes = sum(senses.values())
    sense = int(np.sign(votes)) if abs(votes) > len(senses) / 3 else 0  # two thirds agree
    if not sense or -sense not in senses.values():
        return joined, sense
    settled = []
    for ends, sketch in grids:
        layout, own = ends.layout, senses.get(ends.name)
        if own and layout.number is not None and sketch.enclosure is not None:
            inward = joined.layouts[ends.name].inward != (own != sense)
            layout = replace(layout, inward=inward, settled=True)
        settled.append(replace(ends, layout=layout))
    return join_grids(settled, overlaps), sense


def _open_meshes(
    surveys: Sequence[_Survey], joined: JoinedGrids, edges: Sequence[Seam], axis: ScrollAxis
) -> Iterator[OpenMesh]:
    """Yield each mesh with the tips that no bridge and no shared edge continues."""
    shared: dict[str, list[int]] = defaultdict(list)
    for seam in edges:
        for name, faces in zip(seam.names, seam.cells, strict=True):
            shared[name].extend(faces)
    for one in surveys:
        if one.ends:
            sides = [side for side in (0, 1) if (one.name, side) not in joined.continued]
            tips = Tips(*one.ends.tips[sides].swapaxes(0, 1).reshape(2, -1, 3))
            per_end = one.ends.tips.shape[2]
        elif one.rim:
            tips = Tips.of_rim(one.rim, ~np.isin(one.rim.faces, shared[one.name]), axis.direction)
            per_end = len(tips.xyz) // 2
        else:
            continue
        if len(tips.xyz):
            yield OpenMesh(one.part(None), tips, per_end, one.loader.files.winding)


def _hash_surface(reading: dict[str, Any], surveys: Sequence[_Survey], joined: JoinedGrids) -> str:
    """Hash how a surface was read, which vertices that kept, and which bridges it added.

    Stored runs are known by this hash, so the words and numbers that enter it must never change.
    """
    validity = reading["validity"]
    if validity != "vc3d":  # "tifxyz" and "spiral" hash alike, unless z > 0 dropped a vertex
        validity = "z > 0" if any(one.dropped_by_z for one in surveys) else "tifxyz"
    bridges: int | list[str] | None = joined.implied_bridges
    if bridges is None:
        vertices = [part.load().vertices for parts in joined.bridges.values() for part in parts]
        bridges = sorted(hashlib.sha256(np.nan_to_num(xyz).data).hexdigest() for xyz in vertices)
    return json_sha256(reading | {"validity": validity, "bridges": bridges})
