"""Volumes in zarr, of which only the chunks that a surface reaches are read."""

import asyncio
import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.core.sync import sync
from zarr.storage import FsspecStore, LocalStore

from ...core.canonical import json_sha256
from ...core.errors import InputError, InputTypeError, ScroliqError, StoreError, some
from ...core.metrics import Floats
from ...core.options import takes
from ...io.paths.files import (
    StorageOptions,
    describe_error,
    display_path,
    filesystem,
    is_url,
    split_url,
)
from ...io.paths.splits import Samples
from ...io.store.folder import Folder, is_store
from ...io.store.foreign import zarr_store
from ...mesh.surface import Surface
from ...runs.evaluator import Inputs
from ...runs.sources import Source
from . import results
from .declaration import MIN_VOLUME_SCALE, SUPPORT, SupportOptions
from .pyramids import Pyramid
from .support import support_of

MAX_CHUNK_BYTES, MAX_VOXELS = 2**30, 10**17
MAX_HASHED_VOXELS, _BLOCK = 2**26, 128
_PROBES = 1024
_LEVEL_PATH = re.compile(r"(.+)/(s?\d+|scale\d+/[^/]+)")


@dataclass(frozen=True)
class Volume:
    """An array seen over z, y and x, which names itself if it cannot be read."""

    array: Any
    name: str
    zyx: tuple[int, ...]
    """The places of z, y and x among the array's axes, from the end. Any others have length 1."""
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    """A voxel's size in base voxels, as z, y, x."""
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    """The centre of the first voxel, likewise."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of z, y and x."""
        return tuple(self.array.shape[axis] for axis in self.zyx)

    @property
    def chunks(self) -> tuple[int, ...]:
        """Those of a chunk."""
        return tuple(
            getattr(self.array, "chunks", (_BLOCK,) * self.array.ndim)[a] for a in self.zyx
        )

    def __getitem__(self, box: tuple[slice, ...]) -> Any:
        key: list[Any] = [0] * self.array.ndim
        for axis, span in zip(self.zyx, box, strict=True):
            key[axis] = span
        with _store_errors(f"{self.name} could not be read", "Check the storage."):
            values = np.asarray(self.array[tuple(key)])
        return values.transpose([sorted(self.zyx).index(axis) for axis in self.zyx])

    def indices(self, xyz: Floats) -> Floats:
        """Turn base voxels as x, y, z into its own as z, y, x."""
        return (xyz[..., ::-1] - self.origin) / self.scale

    def positions(self, indices: Any) -> Floats:
        """Undo `indices`."""
        return np.ascontiguousarray((indices * np.array(self.scale) + self.origin)[..., ::-1])

    def may_be_absent(self, values: Any) -> bool:
        """Tell whether values that were read are those of chunks that do not exist."""
        if not isinstance(self.array, zarr.Array):
            return False
        fill = np.broadcast_to(self.array.fill_value or 0, values.shape)
        return np.array_equal(values, fill, equal_nan=values.dtype.kind == "f")

    def require_a_chunk(self, at_any_level: bool = False) -> None:
        """Refuse bare metadata. Looking may be slow, so it is for when nothing else was read."""
        with _store_errors(f"{self.name} could not be listed", "Check the storage."):
            remote = isinstance(self.array.store, FsspecStore)
            if (remote and sync(_finds_chunk(self.array))) or sync(
                _lists_chunk(self.array, "" if at_any_level else self.array.path)
            ):
                return
        unlisted = " If its server lists nothing, it may also be nearly empty." if remote else ""
        raise StoreError(
            f"{self.name} has metadata, but no chunk of it was found. Its copy may be "
            f"unfinished, or name another dimension_separator. Copy it again.{unlisted}"
        )


async def _finds_chunk(array: Any) -> bool:
    """Ask for some chunks by name, since a server may list nothing, or millions of them."""
    grid = -(-np.array(array.shape) // (array.shards or array.chunks))
    numbers = np.random.default_rng(0).choice(grid.prod(), min(grid.prod(), _PROBES), replace=False)
    for batch in np.array_split(numbers, -(-len(numbers) // 16)):
        keys = map(
            array.metadata.encode_chunk_key, zip(*np.unravel_index(batch, grid), strict=True)
        )
        if any(await asyncio.gather(*((array.store_path / key).exists() for key in keys))):
            return True
    return False


async def _lists_chunk(array: Any, folder: str) -> bool:
    key = re.escape(array.metadata.encode_chunk_key((0,) * array.ndim)).replace("0", "[0-9]+")
    with suppress(PermissionError):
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


def open_volume(
    source: Any,
    level: int | None,
    first_factor: Sequence[float] | None = None,
    storage_options: StorageOptions = None,
) -> Volume:
    """Take a path or a URL, a zarr array or pyramid, or a NumPy array, and place it in the scan.

    A ``level`` of None is the finest, for its content alone: it is not placed.
    """
    is_path = isinstance(source, str | os.PathLike)
    name, node = f"The volume {display_path(source)}" if is_path else "The volume", source
    with _store_errors(f"{name} cannot be opened as zarr", "Check the path, or copy it again."):
        pyramid = None
        if is_path:
            node = zarr.open(zarr_store(folder := Folder.at(source, storage_options)), mode="r")
        if isinstance(node, zarr.Group):
            pyramid = Pyramid.of(node, name)
            node = _level_of(pyramid, pyramid.finest() if level is None else level)
        elif is_path:
            pyramid = _pyramid_around(folder, level, name)
        volume = _checked_volume(node, name, pyramid)
        if level is None:
            return volume
        if pyramid is None:
            scale, origin = np.full(3, 2.0**level) * (first_factor or 1), np.zeros(3)
        else:
            scale, origin = pyramid.placement(level, volume.zyx, first_factor)
    if scale.min() < MIN_VOLUME_SCALE:
        raise InputError(
            f"{name} has voxels of {scale.tolist()} base voxels, far finer than the scan. Declare "
            "those of its first level with volume_scale (--volume-scale)."
        )
    return replace(volume, scale=tuple(scale.tolist()), origin=tuple(origin.tolist()))


def _level_of(pyramid: Pyramid, level: int) -> Any:
    if (array := pyramid.array(level)) is None:
        found = [str(n) for n in pyramid.levels if pyramid.array(n) is not None]
        raise InputError(
            f"{pyramid.name} has no level {level}, only "
            f"{some(found or sorted(pyramid.group.keys())) or 'none'}. Choose one with "
            "volume_level (--volume-level), which an array that the path names needs too."
        )
    return array


def _pyramid_around(folder: Folder, level: int | None, name: str) -> Pyramid | None:
    """Return the pyramid of which a path names one level, since that says where the level lies."""
    path, query, outer = split_url(folder.location)
    if not (match := _LEVEL_PATH.fullmatch(path)):
        return None
    above, inside = match.groups()
    parent, pyramid = replace(folder, location=above + query + outer), None
    own = int(inside) if inside.isdecimal() and above.endswith(".zarr") else None
    if is_store(parent.location, parent.storage_options):
        found = Pyramid.of(zarr.open_group(zarr_store(parent), mode="r"), name)
        for number, dataset in found.levels.items():
            if dataset["path"] == inside and (found.multiscale or own is not None):
                pyramid, own = found, number
    if own is not None and level not in (None, own):
        raise InputError(f"{name} is level {own} of a pyramid. Give that as volume_level too.")
    return pyramid


def _checked_volume(array: Any, name: str, pyramid: Pyramid | None) -> Volume:
    if not isinstance(array, zarr.Array | np.ndarray):
        raise InputTypeError(f"{name} is {array!r:.80}. Give a path, or a zarr or NumPy array.")
    named = [axis["name"] for axis in pyramid.axes()] if pyramid else []
    named = named or getattr(getattr(array, "metadata", None), "dimension_names", None) or []
    axes = [str(axis).lower() for axis in named]
    zyx = [axes.index(a) - len(axes) for a in "zyx"] if set("zyx") <= set(axes) else [-3, -2, -1]
    if (
        array.ndim < -min(zyx)
        or any(n != 1 for n in np.delete(array.shape, zyx))
        or np.dtype(array.dtype).kind not in "buif"
        or any(axes[a] in ("t", "c") for a in zyx if -a <= len(axes))
    ):
        raise InputError(
            f"{name} has the shape {array.shape} of {array.dtype}, and must be numbers over z, y "
            "and x. It may be one slice, or have several times or channels. Save one channel as 3D."
        )
    volume = Volume(array, name, tuple(zyx))
    if not 0 < math.prod(volume.shape) <= MAX_VOXELS or min(chunks := volume.chunks) < 1:
        raise InputError(
            f"{name} has the shape {volume.shape} in chunks of {volume.chunks}, which no scan has. "
            "Mend its metadata, or save it again."
        )
    if math.prod(chunks) * np.dtype(array.dtype).itemsize > MAX_CHUNK_BYTES:
        raise InputError(f"{name} has chunks of {chunks}, over 1 GB. Save it in chunks of 128³.")
    return volume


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

    ``explained_share`` looks the other way: of the voxels above ``threshold`` between the
    surface's layers, it is the share within ``tolerance`` of the surface. ``missed_share`` leaves
    out the rest of a thick sheet that the surface follows. Both are NaN for a single layer.

    Parameters
    ----------
    surface
        From `read_surface`.
    volume
        The path or URL of a zarr array over z, y and x, or of an OME-Zarr pyramid, whose
        scales and translations are applied; or such an array or group itself.
    storage_options
        For fsspec, if that is a URL.
    **options
        ``threshold`` and ``tolerance`` (in base voxels) are required. ``volume_level`` chooses a
        pyramid's level or declares an array's, and ``volume_scale`` declares how many base voxels
        a voxel of the first level spans. Also ``control_draws``, ``control_seed`` and
        ``explained_samples``.

    Returns
    -------
    xarray.Dataset
        Lazy. The shares and ``coverage``, the share inside the volume; and over ``vertex``:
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
    opened = open_volume(volume, chosen.volume_level, chosen.volume_scale, storage_options)
    dtype = np.dtype(opened.array.dtype)
    if dtype.kind != "f" and chosen.threshold >= (1 if dtype.kind == "b" else np.iinfo(dtype).max):
        raise InputError(
            f"{opened.name} holds {dtype}, which is never above the threshold. Lower it."
        )
    result = support_of(results.checked_surface(surface), opened, chosen)
    public = display_path(volume) if isinstance(volume, str) else volume
    result.attrs[results.ADDRESS] = next(address_digest(SUPPORT.inputs, public)).item()
    return result
