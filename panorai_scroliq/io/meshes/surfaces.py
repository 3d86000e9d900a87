"""Reading a fitter's meshes as a surface, with bridges between consecutive windings."""

import hashlib
import posixpath
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, get_args

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from ...core.canonical import json_sha256
from ...core.errors import InputError, InputWarning, some
from ...core.options import choice, integer, text
from ...engine.elements import elementwise
from ...mesh.surface import (
    MAX_LEVEL,
    GridMesh,
    Mesh,
    Outline,
    Part,
    Surface,
    TriangleMesh,
    to_base_voxels,
)
from ..paths.files import Location, StorageOptions, as_locations
from .finding import OBJ, MeshFiles, find_meshes
from .obj import decode_obj
from .tifxyz import Tifxyz, Validity, decode_tifxyz


@dataclass(frozen=True)
class Winding:
    """What a winding's neighbours need of it. The rows of its two ends are never reversed."""

    name: str
    folder: str
    number: int
    columns: int
    inward: bool
    row_step: int
    inner_end: NDArray[np.float64]
    outer_end: NDArray[np.float64]

    @classmethod
    def of(cls, files: MeshFiles, number: int, grid: Tifxyz) -> Self:
        """Keep the layout of a decoded winding, and its two ends."""
        row_step = -1 if grid.rows_reversed else 1
        inner, outer = (-1, 0) if grid.inward else (0, -1)
        ends = (grid.xyz[::row_step, column].copy() for column in (inner, outer))
        folder = posixpath.dirname(files.location)
        return cls(files.name, folder, number, grid.xyz.shape[1], grid.inward, row_step, *ends)

    @property
    def position(self) -> tuple[float, float]:
        """The position in the spiral at column 0, and what each column adds to it."""
        share = 1 / self.columns
        return (self.number + 1 - share, -share) if self.inward else (self.number, share)

    def bridge_to(self, outer: "Winding") -> Part:
        """Span the strip up to the next winding, as one more column of this one's own grid."""
        ends = np.stack([self.outer_end, outer.inner_end], axis=1)
        grid = GridMesh(ends[:: self.row_step, :: -1 if self.inward else 1].copy())
        first_column = -1 if self.inward else self.columns - 1
        return Part.holding(self.name, grid, first_column=first_column, winding=self.position)


def bridges(windings: Sequence[Winding]) -> tuple[dict[str, Part], list[str]]:
    """Bridge consecutive windings, by the inner one's name. List those whose rows do not match."""
    by_place = {(winding.folder, winding.number): winding for winding in windings}
    built, unequal = {}, []
    for inner in windings:
        outer = by_place.get((inner.folder, inner.number + 1))
        if outer and len(outer.inner_end) == len(inner.outer_end):
            built[inner.name] = inner.bridge_to(outer)
        elif outer:
            unequal.append(inner.name)
    return built, unequal


SURVEY_TASKS = 64


@dataclass(frozen=True, slots=True)
class _Loader:
    """Reads one mesh, wherever it is called."""

    files: MeshFiles
    level: int
    validity: Validity
    sha256: str | None = None

    def __call__(self) -> Mesh:
        return self.read()[0]

    def read(self) -> tuple[Mesh, Tifxyz | None, str]:
        contents, location = self.files.read(), self.files.location
        sha256 = json_sha256({name: hashlib.sha256(b).hexdigest() for name, b in contents.items()})
        if self.sha256 not in (None, sha256):
            raise InputError(f"{location} has changed since it was read. Read the surface again.")
        if OBJ in contents:
            vertices, faces = decode_obj(contents[OBJ], location)
            return TriangleMesh(to_base_voxels(vertices, self.level, location), faces), None, sha256
        grid = decode_tifxyz(contents, location, self.validity)
        grid = replace(grid, xyz=to_base_voxels(grid.xyz, self.level, location))
        return GridMesh(grid.xyz), grid, sha256


@dataclass(frozen=True, slots=True)
class _Survey:
    """What the first reading of a mesh keeps."""

    part: Part
    sha256: str
    winding: Winding | None
    disputed: bool


def _survey(loader: _Loader) -> _Survey:
    mesh, grid, sha256 = loader.read()
    files, number = loader.files, loader.files.winding
    winding = Winding.of(files, number, grid) if grid and number is not None else None
    position = winding.position if winding else None
    part = Part(files.name, replace(loader, sha256=sha256), Outline.of(mesh), winding=position)
    return _Survey(part, sha256, winding, bool(grid and grid.disputed))


def _survey_all(loaders: Sequence[_Loader]) -> list[_Survey]:
    batches = da.from_array(np.array(loaders), len(loaders) // SURVEY_TASKS + 1, name=False)
    return list(elementwise(_survey, batches, name="read-meshes").compute())


def read_surface(
    path: Location | Iterable[Location],
    *,
    volume_root: str,
    level: int,
    validity: Validity = "tifxyz",
    storage_options: StorageOptions = None,
) -> Surface:
    r"""Read one mesh, a folder of patches or a spiral fit.

    Every mesh is read once now, to check it, hash it and bound its tiles. Only those bounds stay
    in memory: a search reads again the meshes that its points can reach.

    Parameters
    ----------
    path
        A tifxyz folder, an OBJ file, a folder of either, or a fit: ``meshes/fitted`` with its
        ``wNNN`` folders, or a folder above it. Or a list of these. Consecutive windings are
        bridged. ``_spliced`` windings, and meshes without a valid quad, are skipped with a warning.
    volume_root
        The scan that the meshes lie in, spelled as in the spec. The files do not record it.
    level
        The pyramid level of the coordinates, which are multiplied by ``2 ** level``.
    validity
        With "tifxyz", a vertex is invalid where x, y and z are all -1 or its mask is 0. With
        "vc3d", as in that viewer, where z ≤ 0 or its mask is under 255. A warning names the
        meshes on which the two differ.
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
    volume_root, level = text("volume_root", volume_root), integer("level", level, 0, MAX_LEVEL)
    validity = choice("validity", validity, get_args(Validity))
    meshes, skipped = find_meshes(sources, storage_options)
    surveys = _survey_all([_Loader(files, level, validity) for files in meshes])
    bridge_of, unbridged = bridges([survey.winding for survey in surveys if survey.winding])
    parts = [
        part
        for survey in surveys
        for part in (survey.part, bridge_of.get(survey.part.name))
        if part and part.outline.triangles
    ]
    if empty := [survey.part.name for survey in surveys if not survey.part.outline.triangles]:
        skipped["have no valid quad"] = empty
    notes = [f"Skipped meshes that {why}: {_count(names)}." for why, names in skipped.items()]
    if not parts:
        raise InputError(f"No surface is left of {some(sources)}. {' '.join(notes)} Check the fit.")
    if unbridged:
        notes.append(f"Not bridged to the next winding, whose rows differ: {_count(unbridged)}.")
    if disputed := [survey.part.name for survey in surveys if survey.disputed]:
        notes.append(
            f"The tifxyz and vc3d rules keep different vertices of {_count(disputed)}. "
            f"The option validity chooses the rule, which is now {validity!r}."
        )
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    # Without the names, so that the digest does not depend on the folder that was named.
    files = json_sha256([(m.winding, s.sha256) for m, s in zip(meshes, surveys, strict=True)])
    reading = {"level": level, "validity": validity, "files_sha256": files}
    sha256 = json_sha256(reading | {"volume_root": volume_root, "bridges": len(bridge_of)})
    reading["skipped"] = {why: len(names) for why, names in skipped.items()}
    return Surface(tuple(parts), volume_root, sha256, reading)


def _count(names: Sequence[str]) -> str:
    return f"{some(names, 3)} ({len(names):,} in all)"
