"""The digest of each pose or set of features. Its bytes, in docs/protocols.md, can never change."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.canonical import UNREADABLE, header_bytes
from ...core.evaluator import resolve
from ...core.pairing import over_items
from ...engine.elements import keeping_faults, map_blocks
from .dataset import vector_side
from .declaration import Vectors


def sample_digests(inputs: Vectors, data: Any, side: str, tolerate: bool) -> xr.DataArray:
    """Return the SHA-256 of each sample. With ``tolerate``, one may be unreadable."""
    dataset, variables = vector_side(inputs, data, side), inputs.variables
    own = {dim for dims in variables.values() for dim in dims}
    items = [dim for dim in dataset.dims if dim not in own]
    arrays = {
        name: (dataset[name].variable.set_dims([*items, *dims]).data, (*items, *dims))
        for name, dims in variables.items()
        if name in dataset
    }
    numbers = [name for name in arrays if name not in ("valid", "fault")]
    convention = inputs.convention and resolve(inputs.convention)(dataset)
    header = header_bytes({"numbers": numbers, "convention": convention})
    per_item = math.prod(dataset.sizes[dim] for dim in variables["valid"])
    hash_block = partial(_hash_items, header, numbers, len(items), per_item)
    digests = map_blocks(hash_block, arrays, tuple(items), token="hash")
    if tolerate and isinstance(digests, da.Array):
        digests = keeping_faults(digests, UNREADABLE)
    if side == "prediction" and "valid" in arrays and not variables["valid"]:
        digests = np.where(arrays["valid"][0], digests, "")  # such a sample is missing
    return over_items(digests, items, dataset)


def _hash_items(
    header: bytes, numbers: Sequence[str], ndim: int, per_item: int, blocks: Mapping[str, Any]
) -> NDArray[np.object_]:
    """Hash the items along the first ``ndim`` axes: their valid numbers, as float64."""
    arrays = {name: np.asarray(block) for name, block in blocks.items()}
    shape = np.broadcast_shapes(*(array.shape[:ndim] for array in arrays.values()))
    count = math.prod(shape)
    flat = {
        name: np.broadcast_to(array, shape + array.shape[ndim:]).reshape(count, *array.shape[ndim:])
        for name, array in arrays.items()
    }
    valid = flat.get("valid", np.ones((count, per_item), bool)).ravel()
    kept = [flat[name].reshape(len(valid), -1 if len(valid) else 1)[valid] for name in numbers]
    table = np.concatenate(kept, axis=1, dtype="<f8")
    content = table.tobytes()
    ends = (np.cumsum(valid.reshape(count, per_item).sum(1)) * 8 * table.shape[1]).tolist()
    digests = np.empty(count, object)
    digests[:] = [
        hashlib.sha256(header + content[start:end]).hexdigest()
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    if "fault" in flat:
        digests[flat["fault"] != ""] = UNREADABLE
    return digests.reshape(shape)
