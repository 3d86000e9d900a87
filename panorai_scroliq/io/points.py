"""Reading annotated points."""

from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import PurePath

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..core.options import repeated
from ..scroll.meshes import checked_level, to_base_voxels
from .csv_columns import require_size
from .files import Location, StorageOptions, read_bytes
from .mesh_files import as_locations
from .point_collections import (
    MAX_COLLECTIONS_BYTES,
    Point,
    decode_collections,
    without_collections,
)
from .point_tables import read_point_table, without_rows

POINT_SUFFIXES = (".json", ".csv", ".tsv", ".txt")


def is_point_file(location: Location) -> bool:
    """Tell a file of points from a mesh or a folder of meshes."""
    return PurePath(location).suffix.lower() in POINT_SUFFIXES


def _is_json(location: Location) -> bool:
    return PurePath(location).suffix.lower() == ".json"


def _read(location: Location, storage_options: StorageOptions) -> Iterator[Point]:
    stem = PurePath(location).stem
    if not is_point_file(location):
        raise InputError(f"{location} is no file of points. Name one of {some(POINT_SUFFIXES)}.")
    if not _is_json(location):
        return read_point_table(location, stem, storage_options)
    require_size(location, MAX_COLLECTIONS_BYTES, storage_options)
    return decode_collections(read_bytes(location, storage_options), str(location), stem)


def without(location: Location, held_out: Container[str]) -> bytes:
    """Write a file of points again in its own form, less some collections or lone points."""
    stem = PurePath(location).stem
    if _is_json(location):
        return without_collections(read_bytes(location), str(location), stem, held_out)
    return without_rows(location, stem, held_out)


def read_points(
    path: Location | Iterable[Location], *, level: int = 0, storage_options: StorageOptions = None
) -> xr.Dataset:
    r"""Read VC3D point collections, or CSV points, into memory.

    Parameters
    ----------
    path
        A ``.json`` file of collections; or a CSV file with the columns ``id``, ``x``, ``y``, ``z``
        and perhaps ``collection`` and ``wind_a``; or a list of such files.
    level
        The pyramid level of the coordinates, which are multiplied by ``2 ** level``.
    storage_options
        For fsspec, if the path is a URL.

    Returns
    -------
    xarray.Dataset
        Over ``target``: ``xyz`` in base-resolution voxels; ``id``, which for VC3D is
        ``file/collection/point``, with the file's name less its extension; ``collection``, which
        is ``file/collection`` or empty; ``collection_name``; ``order`` within the collection; and
        ``wind_a``, NaN where there is none.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("marks.csv").write_text("id,x,y,z\na,1,2,3\nb,4,5,6\n")
    >>> ps.read_points("marks.csv", level=1).xyz.values
    array([[ 2.,  4.,  6.],
           [ 8., 10., 12.]])
    """
    sources = as_locations(path)
    if (points := points_if_any(sources, level, storage_options)) is None:
        raise InputError(f"There is no point in {some(sources)}. Check the path.")
    return points


def points_if_any(
    sources: Sequence[Location], level: int, storage_options: StorageOptions = None
) -> xr.Dataset | None:
    """Read files of points, which may all be empty."""
    level = checked_level(level)
    if twice := repeated(PurePath(source).stem for source in sources):
        raise InputError(f"Several files are named {some(twice)}, so IDs would clash. Rename one.")
    points = [point for source in sources for point in _read(source, storage_options)]
    if not points:
        return None
    ids, xyz, collections, names, orders, windings = zip(*points, strict=True)
    if twice := repeated(ids):
        raise InputError(
            f"The ID {some(twice)} repeats in {some(sources)}. Give each point its own."
        )
    try:
        texts = np.array([ids, collections, names], np.dtypes.StringDType())
    except UnicodeError:
        raise InputError(f"A name in {some(sources)} is not valid Unicode. Rename it.") from None
    variables = {
        "xyz": (("target", "axis"), to_base_voxels(np.array(xyz), level, some(sources))),
        "id": ("target", texts[0]),
        "collection": ("target", texts[1]),
        "collection_name": ("target", texts[2]),
        "order": ("target", np.array(orders, np.int64)),
        "wind_a": ("target", np.array(windings)),
    }
    return xr.Dataset(variables, {"axis": ["x", "y", "z"]})
