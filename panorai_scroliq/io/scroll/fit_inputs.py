"""What a fit is given: files of points and folders of patches, read together and split."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import xarray as xr

from ...core.canonical import json_sha256
from ...core.errors import InputError, some
from ...mesh.surface import Surface
from ..meshes.finding import OBJ, find_meshes
from ..meshes.surfaces import read_surface
from ..meshes.tifxyz import Validity
from ..paths.files import Location, as_locations, is_url, require_new
from .points import VERSION_KEY, is_point_file, points_if_any, without
from .specs import write_points

SPEC_FILE = "spec.json"
REST_FOLDER = "fit_inputs"
PATCH_FOLDER = "patches"


@dataclass(frozen=True)
class FitInputs:
    """Points and patches, with the paths that they came from."""

    point_files: Sequence[Location]
    points: xr.Dataset | None
    mesh_paths: Sequence[Location]
    patches: Surface | None

    @classmethod
    def read(
        cls, paths: Sequence[Location], volume_root: str, level: int, validity: Validity
    ) -> Self:
        """Read files of points and meshes. A local folder may hold both, as ``fit_inputs`` does."""
        point_files: list[Location] = []
        mesh_paths: list[Location] = []
        for path in as_locations(paths):
            files, meshes = ([path], []) if is_point_file(path) else _contents(path)
            point_files += files
            mesh_paths += meshes
        points = points_if_any(point_files, level)
        patches = None
        if mesh_paths:
            patches = read_surface(
                mesh_paths, volume_root=volume_root, level=level, validity=validity
            )
        elif points is None:
            raise InputError(f"There is no point in {some(paths)}. Check the path.")
        return cls(point_files, points, mesh_paths, patches)

    @property
    def both(self) -> list[xr.Dataset | Surface]:
        """What ``separation`` takes."""
        return [given for given in (self.points, self.patches) if given is not None]

    @property
    def sha256(self) -> str:
        """A digest of the coordinates."""
        xyz = b"" if self.points is None else self.points["xyz"].values.astype("<f8").tobytes()
        return json_sha256([hashlib.sha256(xyz).hexdigest(), self.patches and self.patches.sha256])

    def write_split(self, spec: xr.Dataset, held_out: Container[str], folder: Path) -> str:
        """Write the spec and all that is not held out, in one step. Return the spec's hash."""
        require_new(folder)
        draft = folder.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            (draft / REST_FOLDER).mkdir(parents=True)
            self._write_rest(held_out, draft / REST_FOLDER)
            sha256 = write_points(spec, draft / SPEC_FILE)
            require_new(folder)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return sha256

    def _write_rest(self, held_out: Container[str], folder: Path) -> None:
        for file in self.point_files:
            (folder / Path(file).name).write_bytes(without(file, held_out))
        for mesh in find_meshes(self.mesh_paths)[0]:
            if mesh.name not in held_out:
                copied = folder / PATCH_FOLDER / mesh.name
                copied.parent.mkdir(parents=True, exist_ok=True)
                copy = shutil.copyfile if OBJ in mesh.files else shutil.copytree
                copy(mesh.location, copied)


def _contents(path: Location) -> tuple[list[Location], list[Location]]:
    """Return the files of points in a folder, and the folder unless they are all it holds."""
    folder = Path(path).expanduser()
    if is_url(path) or not folder.is_dir():
        return [], [path]
    files: list[Location] = []
    meshes = False
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        shown = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        meshes |= "x.tif" in names or any(file.suffix.lower() == ".obj" for file in shown)
        files += [file for file in shown if "x.tif" not in names and _holds_points(file)]
    return files, [path] if meshes or not files else []


def _holds_points(file: Path) -> bool:
    """Pass over notes and other JSON, which lie beside inputs too."""
    if file.suffix.lower() == ".json":
        return VERSION_KEY.encode() in file.read_bytes().replace(b"\0", b"")  # UTF-16 too
    return file.suffix.lower() in (".csv", ".tsv")
