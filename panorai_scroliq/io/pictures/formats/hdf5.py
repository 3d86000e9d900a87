"""HDF5 and MATLAB files: their only array, or the one that ``key`` names."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....core.errors import SampleError, import_extra
from ..picture import Header, Picture, choose_array, nonempty

NAME = "HDF5 or MATLAB"
SUFFIXES = (".h5", ".hdf5", ".mat")
SIGNATURES = (b"\x89HDF\r\n\x1a\n", b"MATLAB")
_BEFORE_HDF5 = b"MATLAB 5"
_MAX_DEPTH = 64  # each level slows the search of all below it
_LEAST_WRITTEN = 0.01


@contextmanager
def _open_array(content: bytes, key: str | None) -> Iterator[Any]:
    h5py = import_extra("h5py", extra="hdf5", purpose="Reading HDF5 and MATLAB 7.3 files")
    arrays = {}

    def note(name: str, item: Any) -> None:
        if name.count("/") > _MAX_DEPTH:
            raise SampleError(f"has groups over {_MAX_DEPTH} deep. Save the array near the top.")
        # Only numbers in this very file: HDF5 can point to others.
        if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual):
            arrays[name] = item

    with h5py.File(io.BytesIO(content)) as file:
        file.visititems(note)
        shapes = {name: array.shape for name, array in arrays.items() if array.shape is not None}
        chosen = arrays[choose_array(shapes, key and key.strip("/"))]
        _require_written(chosen)
        yield chosen


def _require_written(stored: Any) -> None:
    """Refuse an array that was only declared. HDF5 would fill it in, at any size."""
    shape = nonempty(stored.shape)
    if stored.chunks:
        chunks = math.prod(-(-n // step) for n, step in zip(shape, stored.chunks, strict=True))
        written = stored.id.get_num_chunks() / chunks
    else:
        written = stored.id.get_storage_size() / stored.nbytes
    if written < _LEAST_WRITTEN:
        raise SampleError(
            f"declares an array of shape {shape}, of which next to nothing was written. "
            "Export it again, with its numbers."
        )


def shape_of(content: bytes, key: str | None) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the array's shape and dtype."""
    if content.startswith(_BEFORE_HDF5):
        from scipy.io import whosmat

        found = {name: (shape, kind) for name, shape, kind in whosmat(io.BytesIO(content))}
        shape, kind = found[choose_array({name: own[0] for name, own in found.items()}, key)]
        return nonempty(shape), np.dtype(
            {"logical": "u1", "cell": "O", "struct": "O", "char": "U1"}.get(kind, kind)
        )
    with _open_array(content, key) as stored:
        return stored.shape[:: -1 if content.startswith(b"MATLAB") else 1], stored.dtype


def array(content: bytes, key: str | None) -> NDArray[Any]:
    """Read the array. MATLAB keeps its axes in the reverse order."""
    if content.startswith(_BEFORE_HDF5):
        from scipy.io import loadmat, whosmat

        name = choose_array({n: shape for n, shape, _ in whosmat(io.BytesIO(content))}, key)
        found = loadmat(io.BytesIO(content), variable_names=[name])[name]
        return found.astype(shape_of(content, key)[1], casting="same_kind")
    with _open_array(content, key) as stored:
        return stored[()].T if content.startswith(b"MATLAB") else stored[()]


def describe(content: bytes, key: str | None) -> Header:
    """Read the array's header."""
    return Header.of_array(*shape_of(content, key))


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels."""
    return Picture.of(array(content, key))
