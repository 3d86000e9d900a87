"""What a fit is given: files of points and folders of patches, read together and split."""

import os
import shutil
from collections.abc import Collection, Container, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import xarray as xr

from ...core.errors import InputError, some
from ...core.options import repeated
from ...io.paths.files import Location, as_locations, is_url, new_file, require_new
from ...mesh.files.finding import MESH_SUFFIXES, MeshFiles, find_meshes
from ...mesh.files.stamps import common_stamp
from ...mesh.files.surfaces import read_input_meshes
from ...mesh.files.tifxyz import Validity
from ...mesh.surface import Surface
from .points import (
    FIBRE_FOLDER,
    copy_without,
    holds_points,
    is_point_file,
    points_if_any,
    read_point_file,
)
from .specs import SPEC_FILE, write_points

REST_FOLDER = "fit_inputs"
PATCH_FOLDER = "patches"
# The spiral fitter's dataset folder:
SHELL_FOLDER = "outer_shell"
_REQUIRED = ("umbilicus.json", "verified_patches")
_PATCH_FOLDERS = ("verified_patches", "unverified_patches")
_NO_ANNOTATIONS = ("umbilicus.json", "lasagna_inputs", "tracks")
_OUTPUT_FOLDER = "spiral_output"


@dataclass(frozen=True)
class FitInputs:
    """Points and patches, with the paths that they came from."""

    paths: Sequence[Location]
    point_files: Sequence[Location]
    fibres: Mapping[Path, str]
    """The collection of each of those files that is a fibre."""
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
            files, meshes = sort_input(path)
            point_files += files
            mesh_paths += meshes
        read = list(map(read_point_file, point_files))
        fibres = {
            _absolute(at): f.fibre for at, f in zip(point_files, read, strict=True) if f.fibre
        }
        points = points_if_any(point_files, read, level)
        patches = None
        if mesh_paths:
            patches = read_input_meshes(mesh_paths, volume_root, level, validity)
        elif points is None:
            raise InputError(f"There is no point or mesh in {some(paths)}. Name what holds some.")
        return cls(as_locations(paths), point_files, fibres, points, mesh_paths, patches)

    @cached_property
    def meshes(self) -> list[MeshFiles]:
        """The files of every mesh, also of those that have no valid quad."""
        return find_meshes(self.mesh_paths, as_inputs=True)[0]

    @property
    def unfit_for_targets(self) -> dict[str, str]:
        """The meshes that are never held out, each with the reason."""
        with_quads = set(self.patches.names if self.patches else ())
        no_quad = "has no quad with four valid corners (see --validity), and so no surface"
        return {mesh.name: no_quad for mesh in self.meshes if mesh.name not in with_quads} | {
            mesh.name: "is the scroll's outer shell, which bounds the fit and is no sheet"
            for mesh in filter(_is_shell, self.meshes)
        }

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
    ) -> tuple[str, list[str], list[str]]:
        """Write the spec and all that is not held out, in one step.

        Return the spec's hash, and the files that were not read: those passed on, and the others.
        """
        require_new(folder)
        roots = list(map(_absolute, self.paths))
        is_dataset = len(roots) == 1 and all((roots[0] / name).exists() for name in _REQUIRED)
        gone = {_absolute(mesh.location) for mesh in self.meshes if mesh.name in held_out}
        gone |= {file for file, collection in self.fibres.items() if collection in held_out}
        read = {_absolute(at) for at in (*self.point_files, *(m.location for m in self.meshes))}
        tree, passed_on, left = {}, [], []
        for place, file in _list_tree(roots, gone):
            if read.isdisjoint([file, *file.parents]):
                if not (keep_tree or (is_dataset and place.parts[0] in _NO_ANNOTATIONS)):
                    left.append(place.as_posix())
                    continue
                passed_on.append(place.as_posix())
            tree[place] = file
        with new_file(folder) as draft:
            (rest := draft / REST_FOLDER).mkdir(parents=True)
            if is_dataset:
                for name in _PATCH_FOLDERS:  # the fitter lists both, even if they are empty
                    (rest / name).mkdir()
            if keep_tree or is_dataset:
                self._write_tree(tree, held_out, rest)
            else:
                self._write_rest(held_out, rest)
            sha256 = write_points(spec, draft / SPEC_FILE)
        return sha256, passed_on, left

    def _write_tree(
        self, tree: Mapping[Path, Path], held_out: Container[str], folder: Path
    ) -> None:
        """Mirror the inputs' folders, with links where possible, and rewrite files of points."""
        point_files = set(map(_absolute, self.point_files)).difference(self.fibres)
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

    def _write_rest(self, held_out: Container[str], folder: Path) -> None:
        """Write the files of points side by side, and copy patches and fibres into folders."""
        copies = {
            Path("" if _is_shell(mesh) else PATCH_FOLDER, mesh.name): Path(mesh.location)
            for mesh in self.meshes
            if mesh.name not in held_out
        }
        for file in map(_absolute, self.point_files):
            if file not in self.fibres:
                (folder / file.name).write_bytes(copy_without(file, held_out))
            elif self.fibres[file] not in held_out:
                copies[Path(FIBRE_FOLDER, file.name)] = file
        for place, source in copies.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / place)


def _list_tree(roots: Sequence[Path], gone: Set[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield every file's place and path, but for what is held out and its autosaves."""
    names = {path.name for path in gone}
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


def _is_shell(mesh: MeshFiles) -> bool:
    return SHELL_FOLDER in (Path(mesh.location).name, *mesh.name.split("/"))


def _absolute(path: Location) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100, it takes out ".."


def _walk(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files below a path that are not hidden. A zarr volume counts as one.

    The fitter's output is no input, and an earlier fit has seen what is now held out.
    """
    if not path.is_dir() or path.suffix == ".zarr":
        if path.exists():
            yield path
    elif (real := path.resolve()) not in above:
        for entry in sorted(path.iterdir(), key=lambda entry: (entry.is_dir(), entry.name)):
            if not entry.name.startswith(".") and entry.name != _OUTPUT_FOLDER:
                yield from _walk(entry, above | {real})


def sort_input(path: Location) -> tuple[list[Location], list[Location]]:
    """Return the files of points at a path, and the path unless they are all it holds."""
    if is_point_file(path):
        return [path], []
    folder = Path(path).expanduser()
    if is_url(path) or not folder.is_dir():
        return [], [path]
    found = list(_walk(folder))
    grids = {file.parent for file in found if file.name == "x.tif"}
    meshes = grids | {file for file in found if file.suffix.lower() in MESH_SUFFIXES}
    files: list[Location] = [f for f in found if f.parent not in grids and holds_points(f)]
    if meshes and (folder / _OUTPUT_FOLDER).exists():
        return files, [*sorted({folder / mesh.relative_to(folder).parts[0] for mesh in meshes})]
    return files, [path] if meshes or not files else []
