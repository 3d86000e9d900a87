"""NumPy's npz: its only array, or the one that ``key`` names."""

import io
import zipfile
from typing import IO

from ....core.errors import SampleError, some
from ..picture import Header, Picture
from . import npy

NAME = "npz"
SUFFIXES = (".npz",)
SIGNATURES = (b"PK\x03\x04",)


def describe(content: bytes, key: str | None) -> Header:
    """Read the array's header."""
    with _open_array(content, key) as stream:
        shape, _, dtype = npy.read_header(stream)
    return Header.of_array(shape, dtype)


def decode(content: bytes, key: str | None) -> Picture:
    """Read the array."""
    with _open_array(content, key) as stream:
        return Picture.of(npy.read_array(stream))


def _open_array(content: bytes, key: str | None) -> IO[bytes]:
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = {name.removesuffix(".npy"): name for name in archive.namelist()}
    if key is None and len(members) == 1:
        (key,) = members
    if key not in members:
        lacks = "" if key is None else f", and no {key!r}"
        raise SampleError(f"has the arrays {some(members)}{lacks}. Name one with key.")
    return archive.open(members[key])
