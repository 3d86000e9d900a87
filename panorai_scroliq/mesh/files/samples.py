"""Meshes as labelled samples: a file, or each file and folder in a folder."""

import io
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import xarray as xr

from ...core.errors import InputError
from ...io.paths.files import Location, StorageOptions, file_name, filesystem, read_json
from ...io.paths.listing import File, list_files
from ...io.paths.splits import Samples, select_samples
from ...io.pictures.formats.npy import read_array
from ...runs.sources import Reference, Source
from ..comparing import Shape, meshes_dataset
from ..declaration import MeshReading
from .finding import MAX_MESH_BYTES, MeshFiles, find_meshes
from .stamps import SCAN_KEYS, read_stamp
from .surfaces import MeshLoader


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
    r"""Read OBJ, PLY and tifxyz meshes lazily, for `mesh_metrics`.

    Parameters
    ----------
    source
        One mesh, or a folder in which each mesh, and each folder of meshes, is a sample. A label is
        its name without the extension.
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
    reading = MeshReading(units=units, scale=scale, whole=whole, mask=str(mask) if mask else None)
    grouped = defaultdict(list)
    for files in find_meshes([source], storage_options, as_fit=bool(whole))[0]:
        entry, below, _ = files.name.partition("/")
        name = file_name(source) if whole else entry
        grouped[posixpath.splitext(name)[0] if files.single and not below else name].append(files)
    if twice := [
        own for own in grouped.values() if not whole and own[1:] and "/" not in own[0].name
    ]:
        raise InputError(f"{twice[0][0].name} and {twice[0][1].name} have one label. Remove one.")
    labels = sorted(grouped)
    if samples is not None:
        labels = select_samples(samples, labels, source, missing_ok=missing_ok)
    masks: dict[str, Any] = dict.fromkeys(labels)
    if mask:
        masks = list_files(mask, [".npy"], storage_options=storage_options)
        masks = (
            dict(zip(labels, masks.values(), strict=True))
            if len(masks) == len(grouped) == 1
            else masks
        )
        select_samples(labels, masks, mask)
    sources = {label: (grouped[label], masks[label]) for label in labels}
    stamps = {label: _stamp(grouped[label][0]) for label in labels}
    scans = {
        label: own.get(SCAN_KEYS[1], own.get(SCAN_KEYS[0], "")) for label, own in stamps.items()
    }
    stamp = all(stamps.values())
    units = reading.units or ("voxels" if stamp and not reading.scale else None)
    dataset = meshes_dataset(partial(_load, reading.scale or 1), sources, units)
    if any(scans.values()):
        dataset.coords["scan"] = "sample", list(scans.values())
    return dataset.assign_attrs(reading=reading.to_dict())


def _stamp(files: MeshFiles) -> Mapping[str, Any]:
    with suppress(InputError, KeyError, AttributeError):  # a faulty mesh fails when it is scored
        return read_stamp(read_json(files.files["meta.json"], files.storage_options), files.name)
    return {}


def _load(scale: float, label: str, source: tuple[Sequence[MeshFiles], File | None]) -> Shape:
    files, mask = source
    observed = mask and read_array(io.BytesIO(mask.read(files[0].storage_options)), MAX_MESH_BYTES)
    meshes = (MeshLoader(own, None, "tifxyz", otherwise=0)() for own in files)
    return Shape.of(meshes, files[0].name, observed, scale)


class MeshSource(Source):
    """Mesh files, and folders of them."""

    way_out = "Rename them, or take a folder as one sample (--prediction-whole, --reference-whole)"

    def files(
        self, reading: Mapping[str, Any], samples: Samples | None, against: Reference | None
    ) -> xr.Dataset:
        """See `Source.files`."""
        return read_meshes(self.path, samples=samples, missing_ok=against is not None, **reading)

    def _is_file(self) -> bool:
        system, path = filesystem(self.path)
        return bool(self.reading.get("whole")) or any(map(system.isfile, (path, f"{path}/x.tif")))
