"""One array of our stores: its zarr metadata, and its chunks.

Chunks go straight through numcodecs. zarr's own reader takes a missing chunk for the fill value,
does not say which chunk failed its checksum, and costs a copy and a trip through its event loop.
"""

import json
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import dask.array as da
import google_crc32c
import numpy as np
from numcodecs import Blosc, VLenUTF8
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from ...core.errors import InputTypeError, StoreError
from ...engine.buffers import empty
from ...engine.layers import map_indices
from .folder import MANIFEST, DamageError, Folder

Index = tuple[int, ...]

TEXT_KINDS = "UTO"
_COMPRESSION: dict[str, Any] = {"cname": "lz4", "clevel": 5}
_CHECKSUM_BYTES = 4
_FILL_VALUES = {"b": False, "f": "NaN", "c": [0.0, 0.0], "M": -(2**63), "m": -(2**63)}
_WRITES: list[str] = []
"""The store of each chunk that a thread of this process is writing."""
_WRITE_ENDED = threading.Condition()


@contextmanager
def _track_write(store_id: str) -> Iterator[None]:
    _WRITES.append(store_id)
    try:
        yield
    finally:
        with _WRITE_ENDED:
            _WRITES.remove(store_id)
            _WRITE_ENDED.notify_all()


def await_writes(store_id: str) -> None:
    """Wait for the chunks that are being written. When a task fails, dask does not wait."""
    with _WRITE_ENDED:
        _WRITE_ENDED.wait_for(lambda: store_id not in _WRITES)


class MissingChunkError(DamageError):
    """A chunk has no file."""


@dataclass(frozen=True)
class StoredArray:
    """A variable's entry in the manifest, and the store that it lies in."""

    folder: Folder
    store_id: str
    name: str
    dims: list[str]
    shape: list[int]
    chunks: list[int]
    dtype: str
    """As NumPy spells it. All kinds of text are stored alike, and come back as they were."""
    attrs: dict[str, Any]
    coordinate: bool

    @cached_property
    def _is_text(self) -> bool:
        return np.dtype(self.dtype).kind in TEXT_KINDS

    @property
    def _chunk_sizes(self) -> tuple[tuple[int, ...], ...]:
        return da.core.normalize_chunks(tuple(self.chunks), tuple(self.shape))

    @property
    def grid(self) -> list[int]:
        """The number of chunks along each dimension."""
        return [-(-n // c) for n, c in zip(self.shape, self.chunks, strict=True)]

    def indices(self) -> Iterator[Index]:
        """List the chunks."""
        return product(*map(range, self.grid))

    def key(self, index: Index) -> str:
        """Name the file of a chunk."""
        return "/".join([self.name, "c", *map(str, index)])

    def region(self, index: Index) -> tuple[Any, ...]:
        """Return the part of the array that a chunk holds."""
        slices = (slice(i * n, (i + 1) * n) for i, n in zip(index, self.chunks, strict=True))
        return (*slices, ...)

    def metadata(self) -> bytes:
        """Describe the array to any zarr reader, in the bytes that zarr 3.1 would write."""
        dtype = np.dtype(self.dtype)
        size = 1 if self._is_text else dtype.itemsize
        data_type: Any = "string" if self._is_text else dtype.name
        if dtype.kind in "Mm":
            unit, scale = np.datetime_data(dtype)
            data_type = _named(f"numpy.{dtype.type.__name__}", unit=unit, scale_factor=scale)
        serializer = _named("bytes", endian="little") if size > 1 else {"name": "bytes"}
        document = {
            "shape": self.shape,
            "data_type": data_type,
            "chunk_grid": _named("regular", chunk_shape=self.chunks),
            "chunk_key_encoding": _named("default", separator="/"),
            "fill_value": "" if self._is_text else _FILL_VALUES.get(dtype.kind, 0),
            "codecs": [
                _named("vlen-utf8") if self._is_text else serializer,
                _named("blosc", typesize=size, **_COMPRESSION, shuffle="shuffle", blocksize=0),
                {"name": "crc32c"},
            ],
            "attributes": self.attrs,
            **({"dimension_names": self.dims} if self.dims else {}),
            "zarr_format": 3,
            "node_type": "array",
            "storage_transformers": [],
        }
        return json.dumps(document, indent=2).encode()

    def write(self, values: Any, index: Index) -> NDArray[np.bool_]:
        """Write one chunk, unless another writer of the same run has written it."""
        values = np.asarray(values)
        self._validate_block(values, index)
        values = values.astype(object if self._is_text else self.dtype, copy=False)
        if values.shape != tuple(self.chunks):  # zarr stores edge chunks at full size
            padded = np.full(self.chunks, "" if self._is_text else 0, values.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        plain = self._encode_text(values) if self._is_text else values.ravel()
        packed = Blosc(**_COMPRESSION, shuffle=Blosc.SHUFFLE).encode(plain)
        # A task can outlive a failed write, and must not write into what takes its place.
        with _track_write(self.store_id):
            if self.store_id.encode() not in (self.folder.read(MANIFEST) or b""):
                raise StoreError(f"{self.folder} was removed while it was written. Write it again.")
            self.folder.create(self.key(index), packed + _checksum(packed))
        return np.ones((1,) * len(index), bool)

    def _validate_block(self, values: NDArray[Any], index: Index) -> None:
        """Refuse a block whose shape or dtype is not the one that its dask array declares."""
        shape, dtype = self._chunk_shape(index), np.dtype(self.dtype)
        if dtype.kind == "U" and values.dtype != dtype:
            fits = np.array_equal(values.astype(dtype), values)
        else:
            fits = self._is_text or np.can_cast(values.dtype, dtype, "same_kind")
        if values.shape != shape or not fits:
            raise InputTypeError(
                f"A block of {self.name!r} is {values.dtype} of shape {values.shape}, and its dask "
                f"array declares {dtype} of shape {shape}. Correct the array's dtype or chunks."
            )

    def _encode_text(self, values: NDArray[Any]) -> Any:
        texts = values.flatten()
        if infer_dtype(texts, skipna=False) == "string":  # the codec would take None and 0 for ""
            with suppress(UnicodeError):
                return VLenUTF8().encode(texts)
        raise InputTypeError(
            f"The variable {self.name!r} holds something that is not Unicode text. "
            "Convert it to numbers or text, or drop it."
        )

    def _chunk_shape(self, index: Index) -> tuple[int, ...]:
        along = zip(index, self.chunks, self.shape, strict=True)
        return tuple(min(chunk, size - i * chunk) for i, chunk, size in along)

    def _damage_error(self, index: Index, fault: str) -> DamageError:
        return (MissingChunkError if fault == "missing" else DamageError)(
            f"The chunk {self.key(index)} of {self.folder} is {fault}. "
            "Restore it from a copy, or write the store again."
        )

    def _read_compressed(self, index: Index) -> NDArray[np.uint8]:
        content = self.folder.read(self.key(index))
        if content is None:
            raise self._damage_error(index, "missing")
        packed = np.frombuffer(content, np.uint8)[:-_CHECKSUM_BYTES]
        if not packed.size or _checksum(packed) != content[-_CHECKSUM_BYTES:]:
            raise self._damage_error(index, "damaged (its checksum does not match)")
        # Blosc's header has the unpacked size. It would fill a part of a larger array in silence.
        size = math.prod(self.chunks) * np.dtype(self.dtype).itemsize
        if not self._is_text and int.from_bytes(content[4:8], "little") != size:
            raise self._damage_error(index, "not one of this array")
        return packed

    def read(self, index: Index) -> NDArray[Any]:
        """Read one chunk."""
        packed = self._read_compressed(index)
        try:
            if self._is_text:
                values = VLenUTF8().decode(Blosc().decode(packed)).reshape(self.chunks)
            else:
                values = empty(tuple(self.chunks), self.dtype)
                Blosc().decode(packed, values.reshape(-1).view(np.uint8))
        except (ValueError, RuntimeError):
            raise self._damage_error(index, "not one of this array") from None
        inside = values[(*map(slice, self._chunk_shape(index)), ...)]
        return np.asarray(inside, self.dtype, order="C")

    def load(self) -> NDArray[Any]:
        """Read the whole array now, without dask."""
        values = np.empty(self.shape, self.dtype)
        for index in self.indices():
            values[self.region(index)] = self.read(index)
        return values

    def read_lazily(self) -> da.Array:
        """Return the array, with one task to read each chunk."""
        if not math.prod(self.shape):
            return da.from_array(self.load(), chunks=self._chunk_sizes, name=False)
        return map_indices(self.read, self._chunk_sizes, self.dtype)

    @property
    def _one_per_chunk(self) -> tuple[tuple[int, ...], ...]:
        return tuple((1,) * len(sizes) for sizes in self._chunk_sizes)

    def write_lazily(self, values: da.Array) -> da.Array:
        """Return an array with one block for each chunk. Computing a block writes that chunk."""
        return map_indices(self.write, self._one_per_chunk, bool, values.rechunk(self._chunk_sizes))

    def check(self, index: Index) -> NDArray[Any]:
        """Return the ``DamageError`` of one chunk, or None, as an array's only element."""
        fault = None
        try:
            self._read_compressed(index)
        except DamageError as error:
            fault = error.with_traceback(None)
        return np.full((1,) * len(index), fault, object)

    def check_lazily(self) -> da.Array:
        """Return a dask array with the ``DamageError`` of each chunk, or None."""
        return map_indices(self.check, self._one_per_chunk, object)


def _named(name: str, **configuration: Any) -> dict[str, Any]:
    return {"name": name, "configuration": configuration}


def _checksum(content: Any) -> bytes:
    return google_crc32c.value(content).to_bytes(_CHECKSUM_BYTES, "little")
