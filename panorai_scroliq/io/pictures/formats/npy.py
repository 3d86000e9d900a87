"""NumPy's npy. Nothing is ever unpickled."""

import io
import math
from functools import lru_cache
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from ....core.errors import SampleError
from ..picture import Header, Picture, nonempty, raw_pixels

NAME = "npy"
SUFFIXES = (".npy",)
SIGNATURES = (b"\x93NUMPY",)


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return the shape, whether it is in Fortran order, and the dtype."""
    old = npy_format.read_magic(stream) == (1, 0)
    read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        raise SampleError("holds pickled objects, which are never loaded. Save a numeric array.")
    return shape, fortran, dtype


def _header_of(content: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """Do as `read_header`, and add where the numbers begin."""
    length = content[8:10] if content[6:7] == b"\1" else content[8:12]
    start = 8 + len(length) + int.from_bytes(length, "little")
    return *_parse_header(content[:start]), start


@lru_cache(maxsize=4)  # the files of a set mostly have one header, and parsing it is slow
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    return read_header(io.BytesIO(header))


def read_array(stream: IO[bytes], max_bytes: float = math.inf) -> NDArray[Any]:
    """Read a member of an npz file to its end, where its checksum is verified."""
    shape, fortran, dtype = read_header(stream)
    size = math.prod(shape) * dtype.itemsize
    if not 0 <= size <= max_bytes or not dtype.itemsize:
        raise SampleError(f"claims the shape {shape}, past {max_bytes:,} bytes. Split it.")
    flat = raw_pixels(stream.read(size + 1), 0, math.prod(shape), dtype)
    return flat.reshape(shape, order="F" if fortran else "C")


def shape_of(content: bytes, key: str | None) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the array's shape and dtype."""
    shape, _, dtype, _ = _header_of(content)
    return nonempty(shape), dtype


def describe(content: bytes, key: str | None) -> Header:
    """Read the header."""
    return Header.of_array(*shape_of(content, key))


def array(content: bytes, key: str | None) -> NDArray[Any]:
    """View the array, without a copy."""
    shape, fortran, dtype, start = _header_of(content)
    flat = raw_pixels(content, start, math.prod(shape), dtype)
    return flat.reshape(shape, order="F" if fortran else "C")


def decode(content: bytes, key: str | None) -> Picture:
    """View the pixels."""
    return Picture.of(array(content, key))
