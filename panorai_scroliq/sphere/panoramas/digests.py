"""The digest of each panorama. docs/byte-formats.md spells its bytes out.

Archives and protocols keep these digests, so the bytes can never change.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise, product
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.canonical import UNREADABLE, header_bytes
from ...core.errors import SampleError
from ...core.pairing import over_items, pair
from ...engine.elements import fill_unreadable, map_blocks
from ...engine.internals import reread
from ...engine.layers import as_stored
from ...engine.sweeps import Operand, sweep
from .declaration import Panoramas
from .row_hashes import hash_rows, room_for_rows
from .sides import MASKS, PIXEL_DIMS, Side, is_constant_true
from .tiles import intersect

SEGMENT = 4096
"""Longer rows are hashed in pieces of this many columns, so that no task needs a whole row."""
_SLAB_PIXELS = 2**18  # with less, threads would wait for the GIL between NumPy's calls
_USUAL_DTYPES = {"numbers": ("f8", "f4", "u1"), "labels": ("i4", "i8", "u1", "u2"), "mask": ()}

Arrays = Mapping[str, NDArray[Any]]
Objects = NDArray[np.object_]


def sample_digests(
    inputs: Panoramas, data: Any, name: str, tolerate: bool, reference: Any = None
) -> xr.DataArray:
    """Return the SHA-256 of each sample. With ``tolerate``, an unreadable one does not raise.

    A prediction may be hashed in the order of its ``reference``, to be read once for its score too.
    """
    side = Side.from_input(data, name, inputs)
    dataset, grid = side.dataset, side.grid
    against = (
        dataset if reference is None else Side.from_input(reference, "reference", inputs).dataset
    )
    pairing = pair(dataset, against, PIXEL_DIMS)
    items = list(pairing.dims)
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
    lazy = [array for array in arrays.values() if isinstance(array, da.Array)]
    if lazy and all(math.prod(array.numblocks[len(items) :][:2]) == 1 for array in lazy):
        arrays["value"], factor = as_stored(arrays["value"])
        digest = partial(_hash_sample, header_bytes(header), numbers, factor)
        digests = sweep(digest, pairing, Operand(arrays, True, tolerate))
        return xr.DataArray(
            xr.Variable(items, digests),
            {n: c for n, c in pairing.coords.items() if n in (*items, "sample")},
        )
    hashes = _hashes_by_row(arrays, numbers, len(items) + 2, grid.width)
    if tolerate and isinstance(hashes, da.Array):
        hashes = fill_unreadable(hashes)
    axes, finish = tuple(range(hashes.ndim)), partial(_panorama_digests, header_bytes(header))
    digests = map_blocks(finish, {"hashes": (hashes, axes)}, axes[:-2], concatenate=True)
    return over_items(digests, items, dataset)


def digests_in_other_dtypes(inputs: Panoramas, reference: Any) -> Iterator[xr.DataArray]:
    """Yield a reference's digests in each other usual dtype that holds its values, named by it."""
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
                digests = sample_digests(inputs, dataset.assign(value=cast), "reference", False)
                yield digests.rename(dtype)


def _hash_sample(
    header: bytes, numbers: Sequence[str], factor: float | None, _: str, arrays: Any
) -> str:
    """Hash one sample of a sweep. Its value is as `as_stored` gave it, with that factor."""
    if arrays is None or isinstance(arrays, SampleError):
        return UNREADABLE if arrays else ""
    return hashlib.sha256(header + _hash_segments(numbers, arrays, factor).tobytes()).hexdigest()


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
        hash_block = partial(_hash_block, numbers, ndim)
        parts.append(map_blocks(hash_block, cut, (*range(ndim - 1), -1), **layout))
    return np.concatenate(parts, axis=-1)


def _segments(width: int) -> int:
    """Return how many segments a row has."""
    return -(-width // SEGMENT)


def _hash_slab(numbers: Sequence[str], slab: Arrays, factor: float | None) -> bytes:
    """Hash each row's masks and values. A value under a false mask is hashed as 0."""
    height, width = slab["value"].shape[:2]
    planes = [slab[name] for name in numbers]
    dtypes = [plane.dtype.newbyteorder("<") for plane in planes]
    dtypes[0] = dtypes[0] if factor is None else np.dtype("<f8")
    sizes = [
        plane.size // height * dtype.itemsize for plane, dtype in zip(planes, dtypes, strict=True)
    ]
    all_true = _packed_ones(width)
    edges = list(accumulate([len(all_true), len(all_true), *sizes]))
    rows, usable = room_for_rows(height, edges[-1]), None
    for name, part in zip(MASKS, (slice(edges[0]), slice(*edges[:2])), strict=True):
        rows[:, part] = np.packbits(slab[name], axis=1) if name in slab else all_true
        usable = intersect(usable, slab.get(name))
    for plane, dtype, (start, stop) in zip(planes, dtypes, pairwise(edges[1:]), strict=True):
        values = rows[:, start:stop].view(dtype).reshape(plane.shape)
        values[...] = plane
        if factor not in (None, 1) and start == edges[1]:
            with np.errstate(invalid="ignore", over="ignore"):
                values *= factor
        if usable is not None and not usable.all():
            np.copyto(values, dtype.type(0), where=~usable[(..., *[None] * (plane.ndim - 2))])
    return hash_rows(rows, edges[-1])


@lru_cache(maxsize=4)
def _packed_ones(width: int) -> NDArray[np.uint8]:
    return np.packbits(np.ones(width, bool))


def _hash_segments(numbers: Sequence[str], arrays: Arrays, factor: float | None = None) -> Any:
    """Return the hashes of one panorama, or of some of its rows, over (row, segment)."""
    height, width = arrays["value"].shape[:2]
    hashes = np.empty((height, _segments(width)), "V32")
    step = _SLAB_PIXELS // SEGMENT * max(SEGMENT // width, 1)
    for top, left in product(range(0, height, step), range(0, width, SEGMENT)):
        slab = {name: a[top : top + step, left : left + SEGMENT] for name, a in arrays.items()}
        found = _hash_slab(numbers, slab, factor)
        hashes[top : top + step, left // SEGMENT] = np.frombuffer(found, "V32")
    return hashes


def _hash_block(numbers: Sequence[str], ndim: int, arrays: Arrays) -> Objects:
    """Hash panoramas whose first ``ndim`` axes end with the columns, over (..., row, segment)."""
    *items, height, width = shape = np.broadcast_shapes(*(a.shape[:ndim] for a in arrays.values()))
    full = {name: np.broadcast_to(a, shape + a.shape[ndim:]) for name, a in arrays.items()}
    hashes = np.empty((*items, height, _segments(width)), object)
    for item in np.ndindex(*items):
        hashes[item] = _hash_segments(numbers, {name: array[item] for name, array in full.items()})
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
