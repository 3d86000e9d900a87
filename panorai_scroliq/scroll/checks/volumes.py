"""Volumes in zarr, of which only the chunks that a surface reaches are read."""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.core.sync import sync
from zarr.storage import LocalStore

from ...core.canonical import json_sha256
from ...core.errors import InputError, InputTypeError, ScroliqError, StoreError, some
from ...core.options import takes
from ...io.paths.files import StorageOptions, describe_error, display_path, filesystem, is_url
from ...io.paths.splits import Samples
from ...io.store.folder import Folder
from ...io.store.foreign import zarr_store
from ...mesh.files.stamps import MAX_LEVEL
from ...mesh.surface import Surface
from ...runs.evaluator import Inputs
from ...runs.sources import Source
from . import results
from .declaration import SUPPORT, SupportOptions
from .support import support_of

MAX_CHUNK_BYTES, MAX_VOXELS = 2**30, 10**17
MAX_HASHED_VOXELS, _BLOCK = 2**26, 128


@dataclass(frozen=True)
class Volume:
    """An array over z, y and x, which names itself if it cannot be read."""

    array: Any
    name: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...]

    def __getitem__(self, key: Any) -> Any:
        with _store_errors(f"{self.name} could not be read", "Check the storage."):
            return np.asarray(self.array[key])

    def may_be_absent(self, values: Any) -> bool:
        """Tell whether values that were read are those of chunks that do not exist."""
        if not isinstance(self.array, zarr.Array):
            return False
        fill = np.broadcast_to(self.array.fill_value or 0, values.shape)
        return np.array_equal(values, fill, equal_nan=values.dtype.kind == "f")

    def require_a_chunk(self, at_any_level: bool = False) -> None:
        """Refuse bare metadata. Listing may be slow, so it is for when nothing else was read."""
        with _store_errors(f"{self.name} could not be listed", "Check the storage."):
            if not sync(_has_chunk(self.array, "" if at_any_level else self.array.path)):
                raise StoreError(
                    f"{self.name} has metadata, but no chunk of it was found. Its copy may be "
                    "unfinished, or name another dimension_separator. Copy it again."
                )


async def _has_chunk(array: Any, folder: str) -> bool:
    key = re.escape(array.metadata.encode_chunk_key((0, 0, 0))).replace("0", "[0-9]+")
    async for path in array.store.list_prefix(folder and f"{folder}/"):
        if re.fullmatch(f"(.*/)?{key}", path):
            return True
    return False


@contextmanager
def _store_errors(what: str, way_out: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ScroliqError):
        raise
    except Exception as error:  # zarr, each codec and each backend have errors of their own
        raise StoreError(f"{what} ({describe_error(error)}). {way_out}") from error


def open_volume(source: Any, level: int | None, storage_options: StorageOptions = None) -> Volume:
    """Take a path or a URL, a zarr array or pyramid, or a NumPy array. None is the finest level."""
    name, node = "The volume", source
    if isinstance(source, str | os.PathLike):
        name = f"The volume {display_path(source)}"
        own = str(source).rstrip("/").rpartition(".zarr/")[2]
        if own.isdecimal() and own != str(source) and level not in (None, int(own)):
            raise InputError(f"{name} is level {own} of a pyramid. Give that as volume_level too.")
    with _store_errors(f"{name} cannot be opened as zarr", "Check the path, or copy it again."):
        if isinstance(source, str | os.PathLike):
            node = zarr.open(zarr_store(Folder.at(source, storage_options)), mode="r")
        if isinstance(node, zarr.Group):
            node = _level_of(node, level, name)
    if not isinstance(node, zarr.Array | np.ndarray):
        raise InputTypeError(f"{name} is {node!r:.80}. Give a path, or a zarr or NumPy array.")
    if node.ndim != 3 or np.dtype(node.dtype).kind not in "buif":
        raise InputError(
            f"{name} has the shape {node.shape} of {node.dtype}, and must be numbers over z, y and "
            "x. It may be one slice, or have axes of time or channels. Save one channel as 3D."
        )
    chunks = getattr(node, "chunks", (128,) * 3)
    if not 0 < math.prod(node.shape) <= MAX_VOXELS or min(chunks) < 1:
        raise InputError(
            f"{name} has the shape {node.shape} in chunks of {chunks}, which no scan has. Mend its "
            "metadata, or save it again."
        )
    if math.prod(chunks) * np.dtype(node.dtype).itemsize > MAX_CHUNK_BYTES:
        raise InputError(f"{name} has chunks of {chunks}, over 1 GB. Save it in chunks of 128³.")
    return Volume(node, name, node.shape, chunks)


def _level_of(group: zarr.Group, level: int | None, name: str) -> Any:
    attrs: Any = group.attrs.asdict()
    try:
        pyramid = attrs.get("ome", attrs)["multiscales"][0]
        axes = [
            axis["name"] if isinstance(axis, dict) else axis for axis in pyramid.get("axes", "zyx")
        ]
        if sorted(axes) == list("xyz") and axes != list("zyx"):
            raise InputError(f"{name} declares the axes {', '.join(axes)}. Save it as z, y, x.")
        levels = pyramid["datasets"]
        paths = {int(p) if (p := one["path"]).isdecimal() else i: p for i, one in enumerate(levels)}
    except (LookupError, TypeError, AttributeError):
        paths = {n: str(n) for n in range(MAX_LEVEL + 1)}
    if level is None:
        level = next((n for n in sorted(paths) if paths[n] in group), 0)
    if level not in paths or (node := group.get(paths[level])) is None:
        raise InputError(
            f"{name} has no level {level}, only {some(sorted(group.keys())) or 'none'}. Choose one "
            "with volume_level (--volume-level), which an array that the path names needs too."
        )
    return node


def surface_or_volume_digest(
    inputs: Inputs, data: Any, side: str, tolerate: bool, _: Any = None
) -> xr.DataArray:
    """Hash a surface, or a volume's shape, type and content.

    Of a large stored volume, that is the content of 27 blocks. A run adds the chunks that it read.
    """
    if side == "prediction":
        return results.surface_digest(inputs, data, side, tolerate)
    volume, content = open_volume(data, None), hashlib.sha256()
    dtype, blocks = np.dtype(volume.array.dtype), [[slice(None)]] * 3
    if not isinstance(data, np.ndarray) and math.prod(volume.shape) > MAX_HASHED_VOXELS:
        starts = (
            sorted({n * quarter // 4 // _BLOCK * _BLOCK for quarter in (1, 2, 3)})
            for n in volume.shape
        )
        blocks = [[slice(start, start + _BLOCK) for start in own] for own in starts]
    absent = True
    for block in itertools.product(*blocks):
        content.update((values := volume[block]).tobytes())
        absent = absent and volume.may_be_absent(values)
    # Another level may be the one that was downloaded, and a remote pyramid is too large to list.
    if absent and isinstance(volume.array.store, LocalStore):
        volume.require_a_chunk(at_any_level=True)
    return xr.DataArray(
        np.array(json_sha256([volume.shape, dtype.str, content.hexdigest()]), object)
    )


def address_digest(inputs: Inputs, data: Any) -> Iterator[xr.DataArray]:
    """Yield the hash of a stored volume's address, by which protocols and runs of 0.1.0 know it."""
    if isinstance(data, str | os.PathLike):
        address = str(data if is_url(data) else filesystem(data)[1]).rstrip("/")
    else:
        address = str(getattr(data, "store_path", ""))
    yield xr.DataArray(np.array(json_sha256(address), object))


class VolumeSource(Source):
    """A volume that a protocol is to pin."""

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: Source | None = None
    ) -> Any:
        """Return the path, since `volume_support` opens it itself."""
        return self.path


@takes(SupportOptions)
def volume_support(
    surface: Surface, volume: Any, *, storage_options: StorageOptions = None, **options: Any
) -> xr.Dataset:
    r"""Measure how much of a surface lies on what a network or the scan marks as sheet.

    A vertex is supported if a trilinear sample along its normal, at steps of half a voxel of the
    volume within ± ``tolerance``, is above ``threshold``. ``supported_share`` is their area over
    all the area, inside the volume or not. ``control_share`` is the same after each vertex has
    moved along its normal by up to four tolerances.

    Parameters
    ----------
    surface
        From `read_surface`.
    volume
        The path or URL of a zarr array over z, y and x, or of an OME-Zarr pyramid; or such an
        array itself. A voxel's centre is at whole coordinates of its level.
    storage_options
        For fsspec, if that is a URL.
    **options
        ``threshold`` and ``tolerance`` (in base voxels) are required. ``volume_level`` chooses a
        pyramid's level or declares an array's. Also ``control_draws`` and ``control_seed``.

    Returns
    -------
    xarray.Dataset
        Lazy. The two shares and ``coverage``, the share inside the volume; and over ``vertex``:
        ``supported``, ``control``, ``inside``, ``vertex_area``, ``xyz``, ``mesh``, ``row``,
        ``column``.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("flat.obj").write_text("v 1 1 5\nv 8 1 5\nv 1 8 5\nf 1 2 3")
    >>> surface = ps.read_surface("flat.obj", volume_root="scan", level=0)
    >>> volume = np.zeros((10, 10, 10), np.uint8)
    >>> volume[6] = 255
    >>> float(ps.volume_support(surface, volume, threshold=128, tolerance=1).supported_share)
    1.0
    """
    chosen = SupportOptions.from_dict(options)
    opened = open_volume(volume, chosen.volume_level, storage_options)
    dtype = np.dtype(opened.array.dtype)
    if dtype.kind != "f" and chosen.threshold >= (1 if dtype.kind == "b" else np.iinfo(dtype).max):
        raise InputError(
            f"{opened.name} holds {dtype}, which is never above the threshold. Lower it."
        )
    result = support_of(results.checked_surface(surface), opened, chosen)
    public = display_path(volume) if isinstance(volume, str) else volume
    result.attrs[results.ADDRESS] = next(address_digest(SUPPORT.inputs, public)).item()
    return result
