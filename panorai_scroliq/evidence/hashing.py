"""The bytes of a sample's digest, on plain arrays. docs/protocols.md spells them out.

Archives and protocols keep these digests, so the bytes can never change.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.canonical import canonical_json

UNREADABLE = "unreadable"
SEGMENT = 4096
"""Longer rows are hashed in pieces of this many columns, so that no task needs a whole row."""
_SLAB_PIXELS = 2**16  # so that the bytes are still in the cache when they are hashed

Arrays = Mapping[str, NDArray[Any]]
Objects = NDArray[np.object_]


def header_bytes(header: Mapping[str, Any]) -> bytes:
    """Write what every sample's hash begins with."""
    return canonical_json(header).encode() + b"\n"


def segments(width: int) -> int:
    """Count the pieces of a row."""
    return -(-width // SEGMENT)


def _row_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Give the little-endian bytes of each element of the first axis."""
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return flat.reshape(len(array), -1).view(np.uint8)


def _hash_rows(slab: Arrays) -> list[bytes]:
    everywhere = np.ones(slab["value"].shape[:2], bool)
    masks = [slab.get(name, everywhere) for name in ("valid", "support")]
    usable = masks[0] & masks[1]
    whole = usable.all()
    parts = [np.packbits(mask, axis=1) for mask in masks]
    for name in ("value", "confidence"):
        if (data := slab.get(name)) is not None:
            if not whole:
                kept = usable if data.ndim == 2 else usable[..., None]
                data = np.where(kept, data, data.dtype.type(0))
            parts.append(_row_bytes(data))
    return [hashlib.sha256(row).digest() for row in np.concatenate(parts, axis=1)]


def segment_hashes(arrays: Arrays, ndim: int) -> Objects:
    """Hash panoramas whose first ``ndim`` axes end with the rows, over (..., row, segment)."""
    ndim += 1
    *items, height, width = shape = np.broadcast_shapes(*(a.shape[:ndim] for a in arrays.values()))
    full = {name: np.broadcast_to(a, shape + a.shape[ndim:]) for name, a in arrays.items()}
    hashes = np.empty((*items, height, segments(width)), object)
    step = _SLAB_PIXELS // min(width, SEGMENT)
    for *item, segment in np.ndindex(*items, hashes.shape[-1]):
        columns = slice(segment * SEGMENT, (segment + 1) * SEGMENT)
        for top in range(0, height, step):
            rows = (*item, slice(top, top + step))
            slab = {name: array[(*rows, columns)] for name, array in full.items()}
            hashes[(*rows, segment)] = _hash_rows(slab)
    return hashes


def panorama_digests(header: bytes, hashes: Objects) -> Objects:
    """Hash each panorama's segment hashes, which are None where reading failed."""
    digests = np.empty(hashes.shape[:-2], object)
    for item in np.ndindex(digests.shape):
        own = hashes[item].ravel().tolist()
        digests[item] = (
            hashlib.sha256(header + b"".join(own)).hexdigest() if all(own) else UNREADABLE
        )
    return digests


def vector_digests(header: bytes, numbers: Sequence[str], arrays: Arrays, ndim: int) -> Objects:
    """Hash poses or sets of features over their first ``ndim`` axes: the valid ones, as float64."""
    shape = np.broadcast_shapes(*(array.shape[:ndim] for array in arrays.values()))
    count = int(np.prod(shape))
    flat = {
        name: np.broadcast_to(array, shape + array.shape[ndim:]).reshape(count, *array.shape[ndim:])
        for name, array in arrays.items()
    }
    per_item = flat["bearing"].shape[1] if "bearing" in flat else 1
    valid = flat.get("valid", np.ones((count, per_item), bool)).ravel()
    kept = [flat[name].reshape(len(valid), -1 if len(valid) else 1)[valid] for name in numbers]
    table = np.concatenate(kept, axis=1, dtype="<f8")
    content = table.tobytes()
    ends = (np.cumsum(valid.reshape(count, per_item).sum(1)) * 8 * table.shape[1]).tolist()
    sha256 = hashlib.sha256
    digests = np.empty(count, object)
    digests[:] = [
        sha256(header + content[start:end]).hexdigest()
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    if "fault" in flat:
        digests[flat["fault"] != ""] = UNREADABLE
    return digests.reshape(shape)
