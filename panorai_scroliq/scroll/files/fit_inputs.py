"""What a fit is given: files of points and folders of patches, read together and split."""

import json
import os
import re
import shutil
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import xarray as xr

from ...core.errors import InputError, some
from ...core.options import repeated
from ...io.paths.files import Location, as_locations, is_url, new_file, read_text, require_new
from ...mesh.files.finding import MESH_SUFFIXES, MeshFiles, find_meshes
from ...mesh.files.stamps import common_stamp
from ...mesh.files.surfaces import read_surface
from ...mesh.files.tifxyz import Validity
from ...mesh.surface import Surface
from .points import VERSION_KEY, copy_without, is_point_file, points_if_any, read_point_file
from .specs import write_points

SPEC_FILE = "spec.json"
REST_FOLDER = "fit_inputs"
PATCH_FOLDER = "patches"


@dataclass(frozen=True)
class FitInputs:
    """Points and patches, with the paths that they came from."""

    paths: Sequence[Location]
    point_files: Sequence[Location]
    points: xr.Dataset | None
    mesh_paths: Sequence[Location]
    patches: Surface | None

    @classmethod
    def read(
        cls, paths: Sequence[Location], volume_root: str, level: int | None, validity: Validity
    ) -> Self:
        """Read files of points and meshes. A local folder may hold both, as ``fit_inputs`` does."""
        point_files: list[Location] = []
        mesh_paths: list[Location] = []
        for path in as_locations(paths):
            files, meshes = ([path], []) if is_point_file(path) else _sort_folder(path)
            point_files += files
            mesh_paths += meshes
        points = points_if_any(point_files, level)
        patches = None
        if mesh_paths:
            patches = read_surface(
                mesh_paths, volume_root=volume_root, level=level, validity=validity
            )
        elif points is None:
            raise InputError(f"There is no point or mesh in {some(paths)}. Name what holds some.")
        return cls(as_locations(paths), point_files, points, mesh_paths, patches)

    @property
    def both(self) -> list[xr.Dataset | Surface]:
        """The points and the patches, as `separation` takes them."""
        return [given for given in (self.points, self.patches) if given is not None]

    def named_like(self, fit_ids: Collection[str]) -> set[str]:
        """Return the ``fit_ids`` that name a given folder, or a file that has a point."""
        return {
            name
            for path in (*self.paths, *self.point_files)
            for name in {Path(path).name, Path(path).stem}.intersection(fit_ids)
            if not is_point_file(path) or read_point_file(path).points
        }

    @property
    def stamp(self) -> dict[str, Any]:
        """What VC3D noted of the scan, in which all files agree."""
        stamps = (
            self.points.attrs if self.points else {},
            self.patches.stamp if self.patches else {},
        )
        return common_stamp(zip(("the points", "the patches"), stamps, strict=True))

    def write_split(
        self, spec: xr.Dataset, held_out: Collection[str], folder: Path, keep_tree: bool
    ) -> tuple[str, list[str]]:
        """Write the spec and all that is not held out, in one step.

        Return the spec's hash, and the files that were not read. Only ``keep_tree`` keeps those.
        """
        require_new(folder)
        meshes = find_meshes(self.mesh_paths)[0]
        tree = dict(self._list_tree([mesh for mesh in meshes if mesh.name in held_out]))
        read = {_absolute(mesh.location) for mesh in meshes} | set(map(_absolute, self.point_files))
        unread = [
            place.as_posix()
            for place, file in tree.items()
            if read.isdisjoint([file, *file.parents])
        ]
        with new_file(folder) as draft:
            (rest := draft / REST_FOLDER).mkdir(parents=True)
            if keep_tree:
                self._write_tree(tree, held_out, rest)
            else:
                self._write_rest([m for m in meshes if m.name not in held_out], held_out, rest)
            sha256 = write_points(spec, draft / SPEC_FILE)
        return sha256, unread

    def _list_tree(self, held: Sequence[MeshFiles]) -> Iterator[tuple[Path, Path]]:
        """Yield every file's place and path, but for held-out meshes and their autosaves."""
        gone = {_absolute(mesh.location) for mesh in held}
        names, roots = {path.name for path in gone}, list(map(_absolute, self.paths))
        if twice := repeated(root.name for root in roots):
            raise InputError(f"Several inputs are named {some(twice)}. Name a folder above them.")
        for root in roots:
            # The contents of a single folder go straight into the result, unless it is a mesh.
            unwrap = len(roots) == 1 and root.is_dir() and not (root / "x.tif").exists()
            for file in _walk(root):
                place = file.relative_to(root if unwrap else root.parent)
                is_autosave = any(a == "backups" and b in names for a, b in pairwise(place.parts))
                if not is_autosave and gone.isdisjoint([file, *file.parents]):
                    yield place, file

    def _write_tree(
        self, tree: Mapping[Path, Path], held_out: Container[str], folder: Path
    ) -> None:
        """Mirror the inputs' folders, with links where possible, and rewrite files of points."""
        point_files = set(map(_absolute, self.point_files))
        for place, file in tree.items():
            (target := folder / place).parent.mkdir(parents=True, exist_ok=True)
            if file in point_files:
                target.write_bytes(copy_without(file, held_out))
            elif file.is_dir():
                target.symlink_to(file, target_is_directory=True)
            else:
                try:
                    target.hardlink_to(file.resolve())
                except OSError:  # another disk, or another's file
                    shutil.copyfile(file, target)

    def _write_rest(
        self, kept: Sequence[MeshFiles], held_out: Container[str], folder: Path
    ) -> None:
        """Write the files of points side by side, and copy the patches into one folder."""
        for file in self.point_files:
            (folder / Path(file).name).write_bytes(copy_without(file, held_out))
        for mesh in kept:
            copied = folder / PATCH_FOLDER / mesh.name
            copied.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copyfile if mesh.single else shutil.copytree)(mesh.location, copied)


def _absolute(path: Location) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100, it takes out ".."


def _walk(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files below a path that are not hidden. A zarr volume counts as one."""
    if not path.is_dir() or path.suffix == ".zarr":
        if path.exists():
            yield path
    elif (real := path.resolve()) not in above:
        for entry in sorted(path.iterdir(), key=lambda entry: (entry.is_dir(), entry.name)):
            if not entry.name.startswith("."):
                yield from _walk(entry, above | {real})


def _sort_folder(path: Location) -> tuple[list[Location], list[Location]]:
    """Return the files of points in a folder, and the folder unless they are all it holds."""
    folder = Path(path).expanduser()
    if is_url(path) or not folder.is_dir():
        return [], [path]
    found = list(_walk(folder))
    grids = {file.parent for file in found if file.name == "x.tif"}
    meshes = grids or any(file.suffix.lower() in MESH_SUFFIXES for file in found)
    files: list[Location] = [f for f in found if f.parent not in grids and _holds_points(f)]
    return files, [path] if meshes or not files else []


def _holds_points(file: Path) -> bool:
    """Pass over notes, other JSON and tables without a z, which lie beside inputs too."""
    if file.suffix.lower() == ".json":
        # It is not parsed here, so that a damaged file of points is refused and not passed over.
        content = file.read_bytes()
        return VERSION_KEY in content.decode(json.detect_encoding(content), "replace")
    is_table = file.suffix.lower() in (".csv", ".tsv")
    return is_table and bool(re.search(r"(?i)(?<![a-z])z(?![a-z])", read_text(file)[: 2**16]))
