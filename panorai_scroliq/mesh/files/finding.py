"""Which meshes a path holds: one mesh, a folder of patches, or the windings of a spiral fit."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...core.errors import InputError, some
from ...core.options import repeated
from ...io.ambiguity import is_as_declared
from ...io.paths.files import (
    Location,
    StorageOptions,
    display_path,
    file_name,
    file_size,
    read_bytes,
    require_size,
    split_url,
)
from ...io.paths.listing import File, list_files
from . import tifxyz

OBJ, PLY = "obj", "ply"
MESH_SUFFIXES = (f".{OBJ}", f".{PLY}")
_FURTHER = (".glb", ".gltf", ".stl", ".off", ".pcd", ".xyz")
_IF_ALONE = (".npy", ".mlp")
"""Beside meshes, these are their masks and their viewer's projects."""
ALIGNMENT = "scan_alignment.mlp"
"""ETH3D's project, which places the scans of its folder."""
_UNREAD = (
    *(*_FURTHER, ".fbx", ".dae", ".3ds", ".3mf", ".usd", ".usdz", ".vtk", ".vtp", ".wrl", ".x3d"),
    *(".drc", ".las", ".laz", ".e57", ".obj.gz", ".ply.gz"),
)
OF_OTHER_TYPES = "are of a type that is not read"
MAX_MESH_BYTES = 2_000_000_000
_AUTOSAVE = re.compile(r"(?:.*/)?backups/[^/]+/[0-9]+")
_WINDING = re.compile(r"w([0-9]{1,6})(?:[_.].*)?")
FIT_FOLDER = re.compile(r"(?:.*/)?fitted(?:_[^/]*)?")


@dataclass(frozen=True, slots=True)
class MeshFiles:
    """Where one mesh is."""

    name: str
    location: str
    files: Mapping[str, File]
    """Each file of a tifxyz folder by its name, or one file by its type."""
    storage_options: StorageOptions = None

    @property
    def single(self) -> str | None:
        """The type of a mesh that is one file."""
        return next((kind for kind in self.files if "." not in kind), None)

    @property
    def winding(self) -> int | None:
        """The number in a folder named ``wNNN[_spliced][_tag]``."""
        match = _WINDING.fullmatch(posixpath.basename(self.location))
        return int(match[1]) if match and not self.single else None

    @property
    def spliced(self) -> bool:
        """Whether it is a winding with the fit's inputs pasted in."""
        return self.winding is not None and "_spliced" in posixpath.basename(self.location)

    def read(self) -> dict[str, bytes]:
        """Read the files."""
        if self.single:
            require_size(self.files[self.single], MAX_MESH_BYTES, self.storage_options)
        return {name: read_bytes(at, self.storage_options) for name, at in self.files.items()}

    def read_beside(self, name: str) -> bytes:
        """Read a file that this one names, which must lie in its folder or below."""
        if name.startswith("/") or ".." in name.split("/") or re.search(r"[:?\\\0]", name):
            raise InputError(
                f"{self.name} names {name!r:.80}, which is not in its folder. Put that file "
                "beside it, and name it without a folder."
            )
        path, query, outer = split_url(self.location)
        location = path.removesuffix(path.rpartition("/")[2]) + name + query + outer
        if not file_size(location, self.storage_options):
            raise InputError(f"{self.name} needs {name!r:.80}. Copy that file beside it.")
        require_size(location, MAX_MESH_BYTES, self.storage_options)
        return read_bytes(location, self.storage_options)


def find_meshes(
    sources: Sequence[Location],
    storage_options: StorageOptions = None,
    as_fit: bool = True,
    as_inputs: bool = False,
    any_type: bool = False,
) -> tuple[list[MeshFiles], dict[str, list[str]]]:
    """Return the meshes to read, windings first and in order, and those left out, by the reason.

    ``as_inputs`` takes all but autosaves, since a fitter does, whatever they are called.
    ``any_type`` takes more than a scroll's tifxyz, OBJ and PLY.
    """
    meshes: list[MeshFiles] = []
    skipped: dict[str, list[str]] = defaultdict(list)
    for source in sources:
        found, unread = _list_meshes(source, len(sources) > 1, any_type, storage_options)
        if unread:
            skipped[OF_OTHER_TYPES] += unread
        if autosaves := [mesh.name for mesh in found if _AUTOSAVE.fullmatch(mesh.name)]:
            skipped["are VC3D's autosaves"] += autosaves
            found = [mesh for mesh in found if not _AUTOSAVE.fullmatch(mesh.name)]
        fit = _find_fit_folder(found, source) if as_fit and not as_inputs else None
        for mesh in found:
            if mesh.spliced and not as_inputs:
                skipped["have the fit's inputs pasted in"].append(mesh.name)
            elif fit and (mesh.winding is None or posixpath.dirname(mesh.location) != fit):
                skipped["are no windings of the fit"].append(mesh.name)
            else:
                meshes.append(mesh)
    if twice := repeated(mesh.name for mesh in meshes):
        raise InputError(f"Several meshes are named {some(twice)}. Give each once, or rename it.")
    places = [(posixpath.dirname(m.location), m.winding) for m in meshes if m.winding is not None]
    if not as_inputs and (twice := repeated(places)):
        folder, winding = twice[0]
        raise InputError(
            f"{display_path(folder)} has winding {winding} twice. Keep one fit in each folder."
        )
    meshes.sort(key=lambda mesh: (mesh.winding is None, mesh.winding or 0, mesh.name))
    return meshes, dict(skipped)


def _list_meshes(
    source: Location, qualify: bool, any_type: bool, storage_options: StorageOptions
) -> tuple[list[MeshFiles], list[str]]:
    """List every mesh below a path, and the paths of those whose type is not read.

    With ``qualify``, names begin with the path's last part.
    """
    if posixpath.splitext(source)[1].lower() in (".tif", ".json"):
        raise InputError(
            f"{display_path(source)} is no mesh. Name a tifxyz folder, a fit, OBJ or PLY."
        )
    # With the extension, since a texture may share a mesh's stem.
    listed = list_files(
        source,
        (".tif", ".json", ".gz", *MESH_SUFFIXES, *_UNREAD, *(_IF_ALONE if any_type else ())),
        with_extension=True,
        storage_options=storage_options,
    )
    folders: dict[str, dict[str, File]] = defaultdict(dict)
    for path, file in listed.items():
        folder, name = posixpath.split(path)
        if name in tifxyz.FILES:
            folders[folder][name] = file
    grids = {
        folder: (posixpath.dirname(split_url(next(iter(files.values())))[0]), files)
        for folder, files in folders.items()
        if files.keys() & {"x.tif", "y.tif", "z.tif"}
    }
    loose = [path for path in listed if "" not in grids and posixpath.dirname(path) not in grids]
    chosen = _of_type(loose, MESH_SUFFIXES)
    if any_type and not (is_as_declared() and (chosen or grids)):  # 0.1.0 passed over the others
        aligned = {posixpath.dirname(p): p for p in loose if posixpath.basename(p) == ALIGNMENT}
        loose = [path for path in loose if posixpath.dirname(path) not in aligned]
        chosen = _of_type(loose, MESH_SUFFIXES)
        stems = {*grids, *(listed[path].name for path in chosen)}  # whose copies are no samples
        chosen += [path for path in _of_type(loose, _FURTHER) if listed[path].name not in stems]
        chosen = [*chosen, *aligned.values()] or ([] if grids else _of_type(loose, _IF_ALONE))
    singles = {p: (listed[p].location, {p.rpartition(".")[2].lower(): listed[p]}) for p in chosen}
    found = {"": grids[""]} if "" in grids else grids | singles
    if not found:
        types = "GLB, glTF, STL, OFF, PCD, XYZ, npy, " if any_type else ""
        raise InputError(
            f"{display_path(source)} holds no tifxyz folder, {types}OBJ or PLY. Check the path, or "
            "convert it."
        )
    unread = [path for path in _of_type(loose, _UNREAD) if path not in singles]
    meshes = []
    for path, (location, files) in found.items():
        top = file_name(split_url(location)[0].removesuffix(path) or location)
        within = qualify and not str(source).lower().endswith(MESH_SUFFIXES)
        name = f"{top}/{path}" if path and within else path or top
        meshes.append(MeshFiles(name, location, files, storage_options))
    return meshes, unread


def _of_type(paths: Sequence[str], suffixes: tuple[str, ...]) -> list[str]:
    return [path for path in paths if path.lower().endswith(suffixes)]


def _find_fit_folder(meshes: Sequence[MeshFiles], source: Location) -> str | None:
    """Find a fitter's ``fitted[_tag]`` folder. Refuse to mix the windings of several folders."""
    folders = {posixpath.dirname(mesh.location) for mesh in meshes if mesh.winding is not None}
    fits = sorted(filter(FIT_FOLDER.fullmatch, folders))
    if len(rivals := fits or sorted(folders)) > 1:
        raise InputError(
            f"{display_path(source)} holds several fits: "
            f"{some(map(display_path, rivals))}. Name one of them."
        )
    return fits[0] if fits else None
