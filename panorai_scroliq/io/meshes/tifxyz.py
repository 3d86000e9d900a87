"""tifxyz: a folder with one grid of vertices in ``x.tif``, ``y.tif`` and ``z.tif``.

The ``scale``, ``bbox`` and ``uuid`` of its ``meta.json`` are unreliable or mean something else, and
are never read.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import tifffile
from numpy.typing import NDArray

from ...core.canonical import parse_json
from ...core.errors import InputError
from ..pictures.formats.tiff import is_whole

Validity = Literal["tifxyz", "vc3d"]

REQUIRED_FILES = ("meta.json", "x.tif", "y.tif", "z.tif")
FILES = (*REQUIRED_FILES, "mask.tif")
MAX_VERTICES = 200_000_000
MAX_MASK_VALUES = 2_000_000_000


@dataclass(frozen=True)
class Tifxyz:
    """A decoded folder, in the files' own order of rows and columns."""

    xyz: NDArray[np.float64]
    """Over (row, column, axis), with NaN at invalid vertices."""
    inward: bool
    rows_reversed: bool
    disputed: int
    """The number of vertices on which the two rules of validity differ."""


def decode_tifxyz(files: Mapping[str, bytes], folder: str, validity: Validity) -> Tifxyz:
    """Decode the files of a folder, given by name."""
    if absent := [name for name in REQUIRED_FILES if name not in files]:
        raise InputError(f"{folder} has no {' or '.join(absent)}. Copy the whole tifxyz folder.")
    inward, rows_reversed = _orientation(files["meta.json"], f"{folder}/meta.json")
    x, y, z = (_coordinate(files[f"{axis}.tif"], f"{folder}/{axis}.tif") for axis in "xyz")
    if not x.shape == y.shape == z.shape:
        raise InputError(
            f"{folder} has grids of different sizes: x {x.shape}, y {y.shape}, z {z.shape}. "
            "Export the mesh again."
        )
    finite = np.isfinite(x) & np.isfinite(y) & np.isfinite(z)
    valid = {"tifxyz": finite & ((x != -1) | (y != -1) | (z != -1)), "vc3d": finite & (z > 0)}
    if "mask.tif" in files:
        blocks = _mask_blocks(files["mask.tif"], f"{folder}/mask.tif", x.shape)
        valid["tifxyz"] &= blocks.all(axis=(1, 3))
        valid["vc3d"] &= blocks.min(axis=(1, 3)) >= (1 if blocks.dtype == bool else 255)
    with np.errstate(invalid="ignore"):  # a signalling NaN is one more invalid vertex
        xyz = np.stack([x, y, z], axis=-1, dtype=np.float64)
    xyz[~valid[validity]] = np.nan
    disputed = int(np.count_nonzero(valid["tifxyz"] != valid["vc3d"]))
    return Tifxyz(xyz, inward, rows_reversed, disputed)


def _orientation(content: bytes, name: str) -> tuple[bool, bool]:
    """Tell whether the columns run inward, and whether the rows are reversed."""
    meta = parse_json(content, name)
    if not isinstance(meta, dict) or meta.get("format") != "tifxyz":
        raise InputError(f'{name} does not say "format": "tifxyz". Check that this is a mesh.')
    orientation = meta.get("grid_orientation")
    if orientation is None:
        return False, False
    key = "z_direction_is_top_to_bottom"
    top_to_bottom = (meta | (orientation if isinstance(orientation, dict) else {})).get(key)
    if not isinstance(top_to_bottom, bool | None):
        raise InputError(f"{name} has {key} = {top_to_bottom!r:.40}. Make it true or false.")
    return True, top_to_bottom is False


def _coordinate(content: bytes, name: str) -> NDArray[Any]:
    channels = _first_page(content, name, MAX_VERTICES)
    if channels.shape[-1] != 1 or channels.dtype.kind not in "fiu":
        raise InputError(
            f"{name} has {channels.shape[-1]} channels of {channels.dtype}, not one of numbers. "
            "Export the mesh again."
        )
    return channels[..., 0]


def _mask_blocks(content: bytes, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return the mask over (row, row in a vertex's block, column, column in that block)."""
    mask = _first_page(content, name, MAX_MASK_VALUES)[..., 0]
    rows, columns = shape
    if mask.shape[0] % rows or mask.shape[1] % columns:
        raise InputError(
            f"{name} has the size {mask.shape}, which is no whole multiple of the grid's {shape}. "
            "Make the mask again for this grid, or remove it."
        )
    return mask.reshape(rows, mask.shape[0] // rows, columns, mask.shape[1] // columns)


def _first_page(content: bytes, name: str, limit: int) -> NDArray[Any]:
    """Decode a TIFF over (row, column, channel)."""
    try:
        with tifffile.TiffFile(io.BytesIO(content)) as tiff:
            page = tiff.pages.first
            if not 0 < page.size <= limit:
                raise ValueError(f"it claims {page.size:,} values, and the limit is {limit:,}")
            if not is_whole(page, len(content)):
                raise ValueError("part of its data is missing")
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        return np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    except MemoryError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise InputError(f"{name} cannot be read as TIFF ({error}). Copy it again.") from None
