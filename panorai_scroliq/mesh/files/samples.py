"""Meshes as labelled samples: a file, or each file and folder in a folder."""

import io
import posixpath
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.pairing import spelled_as
from ...io.paths.files import Location, StorageOptions, file_name, filesystem, read_json
from ...io.paths.listing import File, list_files, refuse_unread
from ...io.paths.readings import as_path
from ...io.paths.splits import Samples, select_samples
from ...io.pictures.formats.npy import read_array
from ...runs.sources import Reference, Source
from ..comparison.evaluate import Shape, meshes_dataset
from ..declaration import MeshReading
from ..measures import faces_in
from ..surface import GridMesh, Mesh, TriangleMesh, require_voxels
from . import lists, scenes
from .finding import ALIGNMENT, MAX_MESH_BYTES, OF_OTHER_TYPES, MeshFiles, find_meshes
from .ply import decode_ply
from .polygons import decode_obj
from .stamps import SOURCE_KEY, SPACE_KEY, Stamp, read_stamp
from .surfaces import MeshLoader

_SCENES = {"glb": scenes.decode_gltf, "gltf": scenes.decode_gltf, "mlp": scenes.decode_project}
_DECODERS: Mapping[str, Callable[[bytes, str], TriangleMesh]] = {
    "obj": decode_obj,
    "ply": decode_ply,
    "stl": lists.decode_stl,
    "off": lists.decode_off,
    "pcd": lists.decode_pcd,
    "xyz": lists.decode_xyz,
    "npy": lists.decode_npy,
}


def read_meshes(
    source: Location,
    *,
    units: str | None = None,
    scale: float | None = None,
    whole: bool | None = None,
    mask: Location | None = None,
    samples: Samples | None = None,
    missing_ok: bool = False,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    r"""Read meshes and point clouds lazily, for `mesh_metrics`.

    Parameters
    ----------
    source
        One mesh, or a folder in which each mesh, and each folder of meshes, is a sample. A label is
        its name without the extension. Meshes are tifxyz, OBJ, PLY, GLB, glTF, STL or OFF, and
        point clouds PLY, PCD, XYZ or npy.
    units, scale
        The coordinates are ``stored * scale``, in ``units``. A stamped level is applied first.
    whole
        Whether the folder is one sample.
    mask
        An npy file of a boolean for each vertex, true where it was observed; or a folder of those
        by label.
    samples, missing_ok, storage_options
        As in `read_panoramas`.

    Returns
    -------
    xarray.Dataset
        ``mesh`` over ``sample``.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("room.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3")
    >>> ps.read_meshes("room.obj", units="m").sample.values.tolist()
    ['room']
    """
    reading = MeshReading(
        units=units, scale=scale, whole=whole, mask=as_path(str(mask)) if mask else None
    )
    found, skipped = find_meshes([source], storage_options, as_fit=bool(whole), any_type=True)
    grouped = _group_by_label(found, source, bool(whole))
    labels = sorted(grouped)
    if samples is not None:
        labels = select_samples(samples, labels, source, missing_ok=missing_ok)
    all_count = whole or (samples is None and not missing_ok)  # and a sample's parts always do
    unread = skipped.get(OF_OTHER_TYPES, ())
    left_out = {path: path for path in unread if all_count or path.partition("/")[0] in labels}
    refuse_unread(source, left_out, {one.name: next(iter(one.files.values())) for one in found})
    masks: Mapping[str, File | None] = dict.fromkeys(labels)
    if mask:
        masks = list_files(mask, [".npy"], storage_options=storage_options)
        if len(masks) == len(grouped) == 1:  # one mesh and one mask need no common name
            masks = dict(zip(labels, masks.values(), strict=True))
        masks = dict(zip(spelled_as(masks, labels), masks.values(), strict=True))
        select_samples(labels, masks, mask)
    sources = {label: (grouped[label], masks[label]) for label in labels}
    stamps = [_read_stamp(grouped[label][0]) for label in labels]
    scans = [stamp.get(SPACE_KEY, stamp.get(SOURCE_KEY, "")) for stamp in stamps]
    units = reading.units or ("voxels" if all(stamps) and not reading.scale else None)
    dataset = meshes_dataset(partial(_load, reading.scale or 1), sources, units)
    if any(scans):
        dataset.coords["scan"] = "sample", scans
    return dataset.assign_attrs(reading=reading.to_dict())


def _group_by_label(
    found: Sequence[MeshFiles], source: Location, whole: bool
) -> dict[str, list[MeshFiles]]:
    """Return the meshes of each sample. Only a folder may hold several."""
    grouped = defaultdict(list)
    for files in found:
        entry, in_folder, _ = files.name.partition("/")
        name = file_name(source) if whole else entry
        label = posixpath.splitext(name)[0] if files.single and not in_folder else name
        grouped[label].append(files)
    for first, *others in grouped.values():
        if others and not whole and "/" not in first.name:
            raise InputError(f"{first.name} and {others[0].name} have one label. Remove one.")
    return grouped


def _read_stamp(files: MeshFiles) -> Stamp:
    with suppress(InputError, KeyError, AttributeError):  # a faulty mesh fails when it is scored
        return read_stamp(read_json(files.files["meta.json"], files.storage_options), files.name)
    return {}


def _load(scale: float, label: str, source: tuple[Sequence[MeshFiles], File | None]) -> Shape:
    files, mask = source
    observed = mask and read_array(io.BytesIO(mask.read(files[0].storage_options)), MAX_MESH_BYTES)
    parts = [part for one in files for part in _read_parts(one)]
    return Shape.of(parts, files[0].name, observed, scale)


def _read_parts(files: MeshFiles) -> Sequence[Mesh]:
    if not (kind := files.single):
        return [_read_grid(files)]
    content, name = files.read()[kind], files.name
    if kind not in _SCENES:
        parts = [_DECODERS[kind](content, name)]
    elif not (parts := _SCENES[kind](content, name, files.read_beside)):
        raise InputError(f"The scene of {name} has no face and no point. Export it again.")
    for part in parts:
        require_voxels(part.vertices, name)
    return parts


def _read_grid(files: MeshFiles) -> Mesh:
    """Read the faces that digests hold, and beside them those that the strict rules score."""
    mesh, grid, _ = MeshLoader(files, None, "tifxyz", needs_level=False, strict=False).read()
    if not grid or grid.faint is None:
        return mesh
    faces = faces_in(mesh.cut()[0])
    kept = faces_in(GridMesh(np.where(grid.faint[..., None], np.nan, grid.xyz)).cut()[0])
    return TriangleMesh(mesh.vertices, faces.astype(np.int64), kept.astype(np.int64))


class MeshSource(Source):
    """Mesh files, and folders of them."""

    way_out = "Rename them, or take a folder as one sample (--prediction-whole, --reference-whole)"

    def open_files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.open_files`."""
        return read_meshes(self.path, samples=samples, missing_ok=against is not None, **reading)

    def _is_file(self) -> bool:
        system, path = filesystem(self.path)
        marks = path, f"{path}/x.tif", f"{path}/{ALIGNMENT}"
        return bool(self.reading.get("whole")) or any(map(system.isfile, marks))
