"""NumPy's npz: its only array, or the one that ``key`` names."""

import io
import zipfile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ....core.errors import SampleError
from ...paths.listing import IS_PICKLED
from ..picture import Header, Picture, choose_array, nonempty
from . import npy

NAME = "npz"
SUFFIXES = (".npz",)
SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")  # the second is of an empty one


def shape_of(content: bytes, key: str | None) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the array's shape and dtype."""
    with _open_array(content, key) as stream:
        shape, _, dtype = npy.read_header(stream)
    return nonempty(shape), dtype


def array(content: bytes, key: str | None) -> NDArray[Any]:
    """Read the array."""
    with _open_array(content, key) as stream:
        return npy.read_array(stream)


def describe(content: bytes, key: str | None) -> Header:
    """Read the array's header."""
    return Header.of_array(*shape_of(content, key))


def decode(content: bytes, key: str | None) -> Picture:
    """Read the pixels."""
    return Picture.of(array(content, key))


def _open_array(content: bytes, key: str | None) -> IO[bytes]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if any(name.endswith("/data.pkl") for name in archive.namelist()):
        raise SampleError(IS_PICKLED)
    members = {name[:-4]: name for name in archive.namelist() if name.endswith(".npy")}
    return archive.open(members[choose_array(dict.fromkeys(members), key)])
