"""Reading annotated points: VC3D's collections, or CSV with the columns id, x, y and z."""

import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import count
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...core.arrays import safe_text
from ...core.canonical import parse_json
from ...core.errors import InputError, some
from ...core.options import flag, integer, number, repeated
from ...io.paths import files
from ...io.paths.files import Location, StorageOptions, as_locations, display_path
from ...io.tables.csv import read_columns
from ...io.tables.table import Faults, TextTable
from ...mesh.files.stamps import MAX_LEVEL, common_stamp, level_of, read_stamp
from ...mesh.surface import to_base_voxels

POINT_SUFFIXES = (".json", ".csv", ".tsv", ".txt")
_COLUMNS = ("id", "x", "y", "z")
VERSION_KEY = "vc_pointcollections_json_version"
MAX_COLLECTIONS_BYTES = 500_000_000
_WHOLE = re.compile(r"-?[0-9]{1,30}")
_ABSOLUTE = "winding_is_absolute"


class Point(NamedTuple):
    """An annotated point."""

    id: str
    xyz: list[float]
    collection: str
    """``file/collection``, or empty for a point that stands alone."""
    collection_name: str
    order: int
    wind_a: float


class _PointFile(NamedTuple):
    name: str
    points: list[Point]
    stamp: dict[str, Any]
    absolute: list[str]


def is_point_file(location: Location) -> bool:
    """Tell a file of points from a mesh or a folder of meshes."""
    return files.suffix_of(location) in POINT_SUFFIXES


def _stem(location: Location) -> str:
    return PurePath(files.file_name(location)).stem


def _show(sources: Sequence[Location]) -> str:
    return some(map(display_path, sources))


def _is_json(location: Location) -> bool:
    return files.suffix_of(location) == ".json"


def read_point_file(location: Location, storage_options: StorageOptions = None) -> _PointFile:
    """Read one file of points, with its coordinates as they are stored."""
    stem, name = _stem(location), display_path(location)
    if not is_point_file(location):
        raise InputError(
            f"{display_path(location)} is no file of points. Name one of {some(POINT_SUFFIXES)}."
        )
    if not _is_json(location):
        return _PointFile(name, list(_read_point_table(location, stem, storage_options)), {}, [])
    files.require_size(location, MAX_COLLECTIONS_BYTES, storage_options)
    document = _parse_collections(files.read_bytes(location, storage_options), name)
    points = list(decode_collections(document, name, stem))
    absolute = [
        f"{stem}/{key}"
        for key, collection in document["collections"].items()
        if isinstance(metadata := collection.get("metadata"), dict)
        and flag(f"{name}, collection {key}: {_ABSOLUTE}", metadata.get(_ABSOLUTE) or False)
    ]
    return _PointFile(name, points, read_stamp(document, name), absolute)


def copy_without(location: Location, held_out: Container[str]) -> bytes:
    """Return a file of points in its own form, less some ``file/collection`` or lone points."""
    stem = _stem(location)
    if not _is_json(location):
        return _copy_table_without(location, stem, held_out)
    document = _parse_collections(files.read_bytes(location), str(location))
    collections = document["collections"].items()
    kept = {key: collection for key, collection in collections if f"{stem}/{key}" not in held_out}
    return json.dumps(document | {"collections": kept}).encode()


def read_points(
    path: Location | Iterable[Location],
    *,
    level: int | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    r"""Read VC3D point collections, or CSV points, into memory.

    Parameters
    ----------
    path
        A ``.json`` file of collections; or a CSV file with the columns ``id``, ``x``, ``y``, ``z``
        and perhaps ``collection`` and ``wind_a``; or a list of such files.
    level
        The pyramid level of the coordinates, which are multiplied by ``2 ** level``. It may be
        left out if VC3D stamped every file with its level.
    storage_options
        For fsspec, if the path is a URL.

    Returns
    -------
    xarray.Dataset
        Over ``target``: ``xyz`` in base-resolution voxels; ``id``, which for VC3D is
        ``file/collection/point``, with the file's name less its extension; ``collection``, which
        is ``file/collection`` or empty; ``collection_name``; ``order`` within the collection; and
        ``wind_a``, NaN where there is none. The attrs have VC3D's stamp, and any
        ``absolute_collections``: both are for `freeze_spec`.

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
        raise InputError(f"There is no point in {_show(sources)}. Check the path.")
    return points


def points_if_any(
    sources: Sequence[Location], level: int | None, storage_options: StorageOptions = None
) -> xr.Dataset | None:
    """Read files of points, which may all be empty."""
    level = None if level is None else integer("level", level, 0, MAX_LEVEL)
    if twice := repeated(map(_stem, sources)):
        raise InputError(f"Several files are named {some(twice)}, so IDs would clash. Rename one.")
    read = [read_point_file(source, storage_options) for source in sources]
    if not (points := [point for file in read for point in file.points]):
        return None
    ids, _, collections, names, orders, windings = zip(*points, strict=True)
    if twice := repeated(ids):
        raise InputError(
            f"The ID {some(twice)} repeats in {_show(sources)}. Give each point its own."
        )
    try:
        texts = safe_text(np.array([ids, collections, names], np.dtypes.StringDType()))
    except UnicodeError:
        raise InputError(f"A name in {_show(sources)} is not valid Unicode. Rename it.") from None
    xyz = [
        to_base_voxels(np.array([point.xyz for point in own]), level_of(stamp, level, name), name)
        for name, own, stamp, _ in read
        if own
    ]
    attrs = common_stamp((file.name, file.stamp) for file in read)
    if absolute := [name for file in read for name in file.absolute]:
        attrs["absolute_collections"] = absolute
    variables = {
        "xyz": (("target", "axis"), np.concatenate(xyz)),
        "id": ("target", texts[0]),
        "collection": ("target", texts[1]),
        "collection_name": ("target", texts[2]),
        "order": ("target", np.array(orders, np.int64)),
        "wind_a": ("target", np.array(windings)),
    }
    return xr.Dataset(variables, {"axis": ["x", "y", "z"]}, attrs)


def _read_point_table(source: Location, stem: str, options: StorageOptions) -> Iterator[Point]:
    """Return the points. The rows of a collection are in its order."""
    columns = read_columns(source, _COLUMNS, storage_options=options)
    orders: dict[str, Iterator[int]] = defaultdict(count)
    for point_id, xyz, name, wind_a in zip(
        columns.labels("id"),
        columns.coordinates("x", "y", "z").tolist(),
        _collections(columns),
        _windings(columns),
        strict=True,
    ):
        order = next(orders[name]) if name else 0
        yield Point(point_id, xyz, name and f"{stem}/{name}", name, order, wind_a)


def _copy_table_without(source: Location, stem: str, drop: Container[str]) -> bytes:
    """Write a file again, less the lines of some ``file/collection`` or of some lone points."""
    columns = read_columns(source, _COLUMNS)
    lines = list(io.StringIO(files.read_text(source), newline=""))
    for row, (point_id, name) in enumerate(
        zip(columns.labels("id"), _collections(columns), strict=True)
    ):
        if (f"{stem}/{name}" if name else point_id) in drop:
            first, last = columns.lines[row]
            lines[first - 1 : last] = [""] * (last - first + 1)
    return "".join(lines).encode()


def _collections(columns: TextTable) -> list[str]:
    return columns.labels("collection") if "collection" in columns else [""] * len(columns)


def _windings(columns: TextTable) -> list[float]:
    if "wind_a" not in columns:
        return [np.nan] * len(columns)
    faults: Faults = {}
    values, cells = columns.numbers("wind_a", faults=faults), columns.cells("wind_a")
    if wrong := [row for row in faults if cells[row].lower() not in ("", "nan", "null")]:
        raise InputError(faults[min(wrong)])
    return values[:, 0].tolist()


def decode_collections(document: dict[str, Any], source: str, stem: str) -> Iterator[Point]:
    """Return the points, with collections and points in the numerical order of their IDs."""
    for key, collection in _sorted_members(document.get("collections"), source, "collection"):
        where = f"{source}, collection {key}"
        name = collection.get("name")
        points = _sorted_members(collection.get("points", "absent") or {}, where, "point")
        for order, (point_key, point) in enumerate(points):
            xyz, wind_a = _point_numbers(point, f"{where}, point {point_key}")
            label = name if isinstance(name, str) else ""
            yield Point(f"{stem}/{key}/{point_key}", xyz, f"{stem}/{key}", label, order, wind_a)


def _parse_collections(content: bytes, source: str) -> dict[str, Any]:
    document = parse_json(content, source)
    if not isinstance(document, dict) or document.get(VERSION_KEY) not in ("1", 1):
        raise InputError(
            f'{source} does not say "{VERSION_KEY}": "1". Name a file of VC3D point collections.'
        )
    return document


def _sorted_members(members: Any, where: str, kind: str) -> list[tuple[str, dict[str, Any]]]:
    if not isinstance(members, dict):
        raise InputError(f'{where} has no object "{kind}s". Save the file again from VC3D.')
    for key, member in members.items():
        if not _WHOLE.fullmatch(key) or not isinstance(member, dict):
            raise InputError(
                f"{where}: the {kind} {key!r:.40} must be an object with a whole number as its ID. "
                "Save the file again from VC3D."
            )
    return sorted(members.items(), key=lambda member: (int(member[0]), member[0]))


def _point_numbers(point: dict[str, Any], where: str) -> tuple[list[float], float]:
    xyz, wind_a = point.get("p"), point.get("wind_a")
    if not isinstance(xyz, list) or len(xyz) != 3:
        raise InputError(f'{where} has "p": {xyz!r:.60}. Make it [x, y, z].')
    absent = wind_a is None or wind_a != wind_a  # Python's json writes NaN where VC3D writes null
    return (
        [number(f"{where}: p", value) for value in xyz],
        math.nan if absent else number(f"{where}: wind_a", wind_a),
    )
