"""Decoding the bytes of a file in any of the formats."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

from numba.core.errors import NumbaError

from ...core.errors import SampleError, ScroliqError
from ..paths.listing import ARRAY_SUFFIXES, IS_PICKLED
from .formats import dpt, exr, hdf5, jpeg, npy, npz, pfm, pillow, png, tiff
from .picture import Header, Picture

FORMATS = (png, tiff, jpeg, npy, npz, exr, pfm, dpt, hdf5, pillow)
SUFFIXES = frozenset(suffix for module in FORMATS for suffix in module.SUFFIXES)
_WITH_KEYS = (npz, exr, hdf5)
OTHER_SUFFIXES = (
    *(".gif", ".avif", ".heic", ".heif", ".jxl", ".jp2", ".pgm", ".ppm", ".pnm", ".pbm", ".hdr"),
    *(".tga", ".dng", ".psd", ".dds", ".nc", ".fits", *ARRAY_SUFFIXES),
)
"""The extensions of files that may be panoramas too, and are not read."""


def needs_whole_file(beginning: bytes) -> bool:
    """Tell whether a file's format may keep its directory at the end."""
    return beginning.startswith(
        tiff.SIGNATURES + npz.SIGNATURES + hdf5.SIGNATURES + pillow.SIGNATURES
    )


def describe(content: bytes, key: str | None, layers: Sequence[str] = ()) -> Header:
    """Read and check a header. Without a key, an EXR file gives the first of ``layers``."""
    with format_of(content) as module:
        if key is not None and module not in _WITH_KEYS:
            raise SampleError(
                f"is a {module.NAME} file, which has no parts to name. Leave key out."
            )
        return (
            exr.describe(content, key, layers) if module is exr else module.describe(content, key)
        )


def decode(content: bytes, key: str | None, layers: Sequence[str] = ()) -> Picture:
    """Read the pixels of a file whose header has been checked."""
    with format_of(content) as module:
        return exr.decode(content, key, layers) if module is exr else module.decode(content, key)


@contextmanager
def format_of(content: bytes) -> Iterator[ModuleType]:
    """Tell the format by its signature, and blame the file for whatever its decoder raises.

    Decoders work on bytes in memory, so an outage can never pass for a faulty file here.
    """
    module = next((module for module in FORMATS if content.startswith(module.SIGNATURES)), None)
    if module is None and content.startswith(b"\x80"):
        raise SampleError(IS_PICKLED)
    if module is None:
        names = ", ".join(module.NAME for module in FORMATS)
        fault = f"is in none of the formats {names}" if content else "is empty"
        raise SampleError(f"{fault}. Copy or export it again.")
    try:
        yield module
    except (ScroliqError, MemoryError, NumbaError):
        raise
    except Exception as error:
        if getattr(error, "errno", None):  # the system's, and no fault of the file
            raise
        raise SampleError(
            f"is a damaged or cut-off {module.NAME} file ({error!s:.200}). Copy or export it again."
        ) from error
