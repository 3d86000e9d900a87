"""tifxyz: a folder with one grid of vertices in ``x.tif``, ``y.tif`` and ``z.tif``.

The ``scale``, ``bbox`` and ``uuid`` of its ``meta.json`` are unreliable or mean something else, and
are never read.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import tifffile
from numpy.typing import NDArray

from ...core.canonical import parse_json
from ...core.errors import InputError
from ...core.options import integer, sequence
from ...io.pictures.formats.tiff import is_whole
from ..numbering import Stated
from .stamps import read_stamp

Validity = Literal["tifxyz", "vc3d", "spiral"]

REQUIRED_FILES = ("meta.json", "x.tif", "y.tif", "z.tif")
FILES = (*REQUIRED_FILES, "mask.tif", "winding.tif")
MAX_VERTICES = 200_000_000
MAX_MASK_VALUES = 2_000_000_000


@dataclass(frozen=True)
class Tifxyz:
    """A decoded folder, in the files' own order of rows and columns."""

    xyz: NDArray[np.float64]
    """Over (row, column, axis), with NaN at invalid vertices."""
    inward: bool
    rows_reversed: bool
    stated: Stated
    stamp: Mapping[str, Any]
    unlike: frozenset[str]
    """The rules of validity that would keep other vertices."""
    mask_skipped: bool


def decode_tifxyz(files: Mapping[str, bytes], folder: str, validity: Validity) -> Tifxyz:
    """Decode the files of a folder, given by name."""
    if absent := [name for name in REQUIRED_FILES if name not in files]:
        raise InputError(f"{folder} has no {' or '.join(absent)}. Copy the whole tifxyz folder.")
    meta = parse_json(files["meta.json"], name := f"{folder}/meta.json")
    if not isinstance(meta, dict) or meta.get("format") != "tifxyz":
        raise InputError(f'{name} does not say "format": "tifxyz". Check that this is a mesh.')
    x, y, z = (_coordinate(files[f"{axis}.tif"], f"{folder}/{axis}.tif") for axis in "xyz")
    values = files.get("winding.tif")
    winding = x if values is None else _coordinate(values, f"{folder}/winding.tif")
    if not x.shape == y.shape == z.shape == winding.shape:
        raise InputError(
            f"{folder} has grids of different sizes: x {x.shape}, y {y.shape}, z {z.shape}"
            f"{f', winding {winding.shape}' * (values is not None)}. Export the mesh again."
        )
    finite, blocks = np.isfinite(x) & np.isfinite(y) & np.isfinite(z), None
    valid = {"spiral": finite & ((x != -1) | (y != -1) | (z != -1)), "vc3d": finite & (z > 0)}
    if "mask.tif" in files:
        blocks = _mask_blocks(files["mask.tif"], f"{folder}/mask.tif", x.shape, validity)
    if blocks is not None:
        valid["spiral"] &= blocks.all(axis=(1, 3))
        valid["vc3d"] &= blocks.min(axis=(1, 3)) >= (1 if blocks.dtype == bool else 255)
    valid["tifxyz"] = valid["spiral"] & (z > 0)
    with np.errstate(invalid="ignore"):  # a signalling NaN is one more invalid vertex
        xyz = np.stack([x, y, z], axis=-1, dtype=np.float64)
        winding = np.where(np.isfinite(winding), winding, np.float64("nan")) if values else winding
    xyz[~valid[validity]] = np.nan
    if values and (winding[winding < 0] == -1).all():  # the mark of a hole, as in x, y and z
        winding[winding < 0] = np.nan
    stated = Stated(None, _ranges(meta, name, x.shape[1]), winding if values else None)
    unlike = frozenset(rule for rule, kept in valid.items() if (kept != valid[validity]).any())
    skipped = blocks is None and "mask.tif" in files
    return Tifxyz(xyz, *_orientation(meta, name), stated, read_stamp(meta, name), unlike, skipped)


def _ranges(meta: dict[str, Any], name: str, columns: int) -> list[tuple[int, int, int]]:
    """Return the windings of a combined preview, from left to right."""
    keys = "winding_column_ranges", "component_winding_ids"
    if not all(meta.get(key) for key in keys):
        return []
    spans, numbers = (sequence(f"{name}: {key}", meta[key]) for key in keys)
    ranges = []
    for span, number in zip(
        sequence(f"{name}: {keys[0]}", spans, len(numbers)), numbers, strict=True
    ):
        start, stop = sequence(where := f"{name}: a range in {keys[0]}", span, 2)
        stop = integer(where, stop, integer(where, start, 0) + 1, columns)
        ranges.append((start, stop, integer(f"{name}: {keys[1]}", number, -(10**6), 10**6)))
    if any(left[1] > right[0] for left, right in pairwise(sorted(ranges))):
        raise InputError(f"{name} has {keys[0]} that overlap. Export the mesh again.")
    return sorted(ranges)


def _orientation(meta: dict[str, Any], name: str) -> tuple[bool, bool]:
    """Tell whether the columns are said to run inward, and whether the rows are reversed."""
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


def _mask_blocks(
    content: bytes, name: str, shape: tuple[int, ...], validity: Validity
) -> NDArray[Any] | None:
    """Return the mask over (row, row in a vertex's block, column, column in that block)."""
    mask = _first_page(content, name, MAX_MASK_VALUES)[..., 0]
    rows, columns = shape
    if mask.shape[0] % rows or mask.shape[1] % columns:
        if validity == "vc3d":  # which skips such a mask
            return None
        raise InputError(
            f"{name} has the size {mask.shape}, which is no whole multiple of the grid's {shape}. "
            "Make the mask again for this grid, remove it, or skip it as VC3D does (validity vc3d)."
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
