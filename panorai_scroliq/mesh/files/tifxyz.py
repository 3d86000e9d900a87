"""tifxyz: a folder with one grid of vertices in ``x.tif``, ``y.tif`` and ``z.tif``.

The ``bbox`` and ``uuid`` of its ``meta.json`` are unreliable, and are never read. Its ``scale``
moves no vertex: it says how large the flat sheet is.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import tifffile
from numpy.typing import NDArray

from ...core.canonical import parse_json
from ...core.errors import InputError, InputTypeError
from ...core.options import integer, number, sequence
from ...io.pictures.formats.tiff import is_whole
from ..numbering import ColumnRange, StatedWindings
from ..surface import Padding
from .stamps import Stamp, read_stamp

Validity = Literal["tifxyz", "vc3d", "spiral"]

REQUIRED_FILES = ("meta.json", "x.tif", "y.tif", "z.tif")
OVERLAP_MASK = "overlap_mask.tif"
FILES = (*REQUIRED_FILES, "mask.tif", "winding.tif", OVERLAP_MASK)
MAX_VERTICES = 200_000_000
MAX_MASK_VALUES = 2_000_000_000


@dataclass(frozen=True)
class Tifxyz:
    """A decoded folder, in the files' own order of rows and columns."""

    xyz: NDArray[np.float64]
    """Over (row, column, axis), with NaN at invalid vertices."""
    inward: bool
    rows_reversed: bool
    stated: StatedWindings
    stamp: Stamp
    dropped_by_z: bool
    """Whether the rule "tifxyz" was applied, and dropped a vertex that "spiral" keeps."""
    faint: NDArray[np.bool_] | None
    """Under that rule, the vertices that only a mask of 1 to 254 invalidates, if there are any."""
    in_mask: NDArray[np.bool_] | None = field(kw_only=True)
    """Where its overlap mask is above 0, as the tracer reads it."""
    steps: tuple[float, float]
    """1 / ``scale``: the file's voxels from column to column and from row to row, or NaN."""


def decode_tifxyz(
    files: Mapping[str, bytes],
    folder: str,
    validity: Validity,
    strict: bool = True,
    crop: bool = False,
) -> Tifxyz:
    """Decode the files of a folder, given by name. Unless ``strict``, faint vertices are kept."""
    if absent := [name for name in REQUIRED_FILES if name not in files]:
        raise InputError(f"{folder} has no {' or '.join(absent)}. Copy the whole tifxyz folder.")
    name = f"{folder}/meta.json"
    meta = parse_json(files["meta.json"], name)
    if not isinstance(meta, dict) or meta.get("format") != "tifxyz":
        raise InputError(f'{name} does not say "format": "tifxyz". Check that this is a mesh.')
    planes = {
        plane: _decode_plane(files[f"{plane}.tif"], f"{folder}/{plane}.tif")
        for plane in ("x", "y", "z", "winding")
        if f"{plane}.tif" in files
    }
    if len({values.shape for values in planes.values()}) > 1:
        sizes = ", ".join(f"{plane} {values.shape}" for plane, values in planes.items())
        raise InputError(f"{folder} has grids of different sizes: {sizes}. Export the mesh again.")
    x, y, z, winding = planes["x"], planes["y"], planes["z"], planes.get("winding")

    finite, mask = np.isfinite(x) & np.isfinite(y) & np.isfinite(z), None
    valid = {"spiral": finite & ((x != -1) | (y != -1) | (z != -1)), "vc3d": finite & (z > 0)}
    if "mask.tif" in files:
        mask = _mask_blocks(files["mask.tif"], f"{folder}/mask.tif", x.shape, validity)
    if mask is not None:
        valid["spiral"] &= mask.all(axis=(1, 3))
        valid["vc3d"] &= mask.min(axis=(1, 3)) >= (1 if mask.dtype == bool else 255)
    in_mask = None
    if OVERLAP_MASK in files:
        marks = _decode_tiff(files[OVERLAP_MASK], f"{folder}/{OVERLAP_MASK}", MAX_MASK_VALUES)
        if (in_mask := marks[..., 0] > 0).shape != x.shape:
            raise InputError(
                f"{folder}/{OVERLAP_MASK} has the size {in_mask.shape}, and the grid {x.shape}. "
                "Make it again for this grid, or remove it."
            )
    valid["tifxyz"] = valid["spiral"] & (z > 0)
    dropped_by_z = validity == "tifxyz" and bool((valid["spiral"] != valid["tifxyz"]).any())
    faint = valid["tifxyz"] & ~valid["vc3d"]
    if strict:
        valid["tifxyz"] &= ~faint

    ranges = _read_column_ranges(meta, name, x.shape[1])
    padding = Padding.around(valid[validity] | faint) if crop else Padding()
    x, y, z, faint = *map(padding.crop, (x, y, z)), padding.crop(faint).copy()
    winding, in_mask = (a if a is None else padding.crop(a).copy() for a in (winding, in_mask))
    with np.errstate(invalid="ignore"):  # a signalling NaN is one more invalid vertex
        xyz = np.stack([x, y, z], axis=-1, dtype=np.float64)
        if winding is not None:
            winding = np.where(np.isfinite(winding), winding, np.float64("nan"))
            if (winding[winding < 0] == -1).all():  # the mark of a hole, as in x, y and z
                winding[winding < 0] = np.nan
    xyz[~padding.crop(valid[validity])] = np.nan
    whole = str(meta.get("source")).startswith("fit_spiral")
    stated = StatedWindings(None, ranges, winding, whole=whole, padding=padding)
    orientation, stamp = _read_orientation(meta, name), read_stamp(meta, name)
    if_faint = faint if validity == "tifxyz" and faint.any() else None
    return Tifxyz(
        xyz, *orientation, stated, stamp, dropped_by_z, if_faint, _read_steps(meta), in_mask=in_mask
    )


def _read_steps(meta: dict[str, Any]) -> tuple[float, float]:
    """Only the isometry needs the scale, so a mesh without one is still read."""
    scale = meta.get("scale")
    try:
        both = sequence("scale", scale if isinstance(scale, list) else [scale] * 2, 2)
        across, down = (1 / number("scale", one, 1e-12, 1e12) for one in both)
    except (InputError, InputTypeError):
        return np.nan, np.nan
    return across, down


def _read_column_ranges(meta: dict[str, Any], name: str, columns: int) -> list[ColumnRange]:
    """Return the windings of a combined preview, from left to right."""
    spans_key, numbers_key = "winding_column_ranges", "component_winding_ids"
    if not (meta.get(spans_key) and meta.get(numbers_key)):
        return []
    numbers = sequence(f"{name}: {numbers_key}", meta[numbers_key])
    spans = sequence(f"{name}: {spans_key}", meta[spans_key], len(numbers))
    ranges, where = [], f"{name}: a range in {spans_key}"
    for span, winding in zip(spans, numbers, strict=True):
        start, stop = sequence(where, span, 2)
        stop = integer(where, stop, integer(where, start, 0) + 1, columns)
        winding = integer(f"{name}: {numbers_key}", winding, -(10**6), 10**6)
        ranges.append(ColumnRange(start, stop, winding))
    if any(left.stop > right.start for left, right in pairwise(sorted(ranges))):
        raise InputError(f"{name} has {spans_key} that overlap. Export the mesh again.")
    return sorted(ranges)


def _read_orientation(meta: dict[str, Any], name: str) -> tuple[bool, bool]:
    """Tell whether the columns are said to run inward, and whether the rows are reversed."""
    orientation = meta.get("grid_orientation")
    if orientation is None:
        return False, False
    key = "z_direction_is_top_to_bottom"
    top_to_bottom = (meta | (orientation if isinstance(orientation, dict) else {})).get(key)
    if not isinstance(top_to_bottom, bool | None):
        raise InputError(f"{name} has {key} = {top_to_bottom!r:.40}. Make it true or false.")
    return True, top_to_bottom is False


def _decode_plane(content: bytes, name: str) -> NDArray[Any]:
    channels = _decode_tiff(content, name, MAX_VERTICES)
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
    mask = _decode_tiff(content, name, MAX_MASK_VALUES)[..., 0]
    rows, columns = shape
    if mask.shape[0] % rows or mask.shape[1] % columns:
        if validity == "vc3d":  # which skips such a mask
            return None
        raise InputError(
            f"{name} has the size {mask.shape}, which is no whole multiple of the grid's {shape}. "
            "Make the mask again for this grid, remove it, or skip it as VC3D does (validity vc3d)."
        )
    return mask.reshape(rows, mask.shape[0] // rows, columns, mask.shape[1] // columns)


def _decode_tiff(content: bytes, name: str, limit: int) -> NDArray[Any]:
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
