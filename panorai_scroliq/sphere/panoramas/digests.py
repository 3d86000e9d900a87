"""The digest of each panorama. docs/byte-formats.md spells its bytes out.

Archives and protocols keep these digests, so the bytes can never change.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.canonical import UNREADABLE, header_bytes
from ...core.pairing import over_items
from ...engine.elements import fill_unreadable, map_blocks
from ...engine.internals import reread
from .declaration import Panoramas
from .sides import MASKS, Side, is_constant_true

SEGMENT = 4096
"""Longer rows are hashed in pieces of this many columns, so that no task needs a whole row."""
_SLAB_PIXELS = 2**16  # so that the bytes are still in the cache when they are hashed
_USUAL_DTYPES = {"numbers": ("f8", "f4", "u1"), "labels": ("i4", "i8", "u1", "u2"), "mask": ()}

Arrays = Mapping[str, NDArray[Any]]
Objects = NDArray[np.object_]


def sample_digests(inputs: Panoramas, data: Any, name: str, tolerate: bool) -> xr.DataArray:
    """Return the SHA-256 of each sample. With ``tolerate``, an unreadable one does not raise."""
    side = Side.from_input(data, name, inputs)
    dataset, grid = side.dataset, side.grid
    items = [dim for dim in dataset.dims if dim not in ("lat", "lon", "channel")]
    plane = {"lat": grid.height, "lon": grid.width}
    arrays = {}
    for key, variable in dataset.data_vars.variables.items():
        if key in MASKS and is_constant_true(variable.data):
            continue
        if key in MASKS and "channel" in variable.dims:
            variable = variable.all("channel")
        channel = ["channel"] if "channel" in variable.dims else []
        variable = variable.set_dims({**variable.sizes, **plane})
        arrays[str(key)] = variable.set_dims([*items, *plane, *channel]).data
    numbers = [key for key in ("value", *inputs.planes) if key in arrays]
    header = {
        "shape": [*grid.shape, dataset.sizes.get("channel", 1)],
        "edges": [round(edge * 1000) for edge in (grid.north, grid.south, grid.west, grid.east)],
        "dtypes": {key: arrays[key].dtype.name for key in numbers},
        "units": side.units,
    }
    hashes = _hashes_by_row(arrays, numbers, len(items) + 2, grid.width)
    if tolerate and isinstance(hashes, da.Array):
        hashes = fill_unreadable(hashes)
    axes, finish = tuple(range(hashes.ndim)), partial(_panorama_digests, header_bytes(header))
    digests = map_blocks(finish, {"hashes": (hashes, axes)}, axes[:-2], concatenate=True)
    return over_items(digests, items, dataset)


def digests_in_other_dtypes(inputs: Panoramas, reference: Any) -> Iterator[xr.DataArray]:
    """Yield the digests that a reference has in each other usual dtype that holds its values."""
    dataset = Side.from_input(reference, "reference", inputs).dataset
    value, ignored = (
        dataset["value"],
        ~(dataset.get("valid", True) & dataset.get("support", True) & xr.DataArray(True)),
    )
    for dtype in _USUAL_DTYPES[inputs.holds]:
        with np.errstate(all="ignore"):
            cast = value.astype(dtype)
            lossless = dtype != value.dtype and ((cast == value) | ignored).all()
            if lossless:
                yield sample_digests(inputs, dataset.assign(value=cast), "reference", False)


def _hashes_by_row(arrays: Mapping[str, Any], numbers: Sequence[str], ndim: int, width: int) -> Any:
    """Return the hashes over (..., row, segment). A task takes whole rows, or one segment."""
    tiled = any(a.numblocks[ndim - 1] > 1 for a in arrays.values() if isinstance(a, da.Array))
    if tiled:  # a tile that is shared with the scoring would wait in memory for its neighbours
        arrays = {name: reread(a) if isinstance(a, da.Array) else a for name, a in arrays.items()}
    step, parts = SEGMENT if tiled else width, []
    layout = {"new_axes": {-1: _segments(step)}, "token": "hash"}
    for start in range(0, width, step):
        columns = (*[slice(None)] * (ndim - 1), slice(start, start + step))
        cut = {name: (array[columns], tuple(range(array.ndim))) for name, array in arrays.items()}
        hash_block = partial(_segment_hashes, numbers, ndim)
        parts.append(map_blocks(hash_block, cut, (*range(ndim - 1), -1), **layout))
    return np.concatenate(parts, axis=-1)


def _segments(width: int) -> int:
    """Return how many segments a row has."""
    return -(-width // SEGMENT)


def _hash_rows(numbers: Sequence[str], slab: Arrays) -> list[bytes]:
    """Hash each row's masks and values. A value under a false mask is hashed as 0."""
    everywhere = np.ones(slab["value"].shape[:2], bool)
    masks = [slab.get(name, everywhere) for name in MASKS]
    usable = masks[0] & masks[1]
    whole = usable.all()
    parts = [np.packbits(mask, axis=1) for mask in masks]
    for data in (slab[name] for name in numbers):
        if not whole:
            data = np.where(
                usable if data.ndim == 2 else usable[..., None], data, data.dtype.type(0)
            )
        little_endian = np.ascontiguousarray(data, data.dtype.newbyteorder("<"))
        parts.append(little_endian.reshape(len(data), -1).view(np.uint8))
    return [hashlib.sha256(row).digest() for row in np.concatenate(parts, axis=1)]


def _segment_hashes(numbers: Sequence[str], ndim: int, arrays: Arrays) -> Objects:
    """Hash panoramas whose first ``ndim`` axes end with the columns, over (..., row, segment)."""
    *items, height, width = shape = np.broadcast_shapes(*(a.shape[:ndim] for a in arrays.values()))
    full = {name: np.broadcast_to(a, shape + a.shape[ndim:]) for name, a in arrays.items()}
    hashes = np.empty((*items, height, _segments(width)), object)
    step = _SLAB_PIXELS // min(width, SEGMENT)
    for *item, segment in np.ndindex(*items, hashes.shape[-1]):
        columns = slice(segment * SEGMENT, (segment + 1) * SEGMENT)
        for top in range(0, height, step):
            rows = (*item, slice(top, top + step))
            slab = {name: array[(*rows, columns)] for name, array in full.items()}
            hashes[(*rows, segment)] = _hash_rows(numbers, slab)
    return hashes


def _panorama_digests(header: bytes, block: Arrays) -> Objects:
    """Hash each panorama's segment hashes, which are errors where reading failed."""
    hashes = block["hashes"]
    digests = np.empty(hashes.shape[:-2], object)
    for item in np.ndindex(digests.shape):
        own = hashes[item].ravel().tolist()
        digests[item] = (
            hashlib.sha256(header + b"".join(own)).hexdigest()
            if set(map(type, own)) == {bytes}
            else UNREADABLE
        )
    return digests
