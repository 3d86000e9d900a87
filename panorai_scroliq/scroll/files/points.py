"""Reading annotated points: VC3D's collections and fibres, or CSV with id, x, y and z."""

import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path, PurePath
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
from ...mesh.files.stamps import LEVEL_KEY, MAX_LEVEL, common_stamp, level_of, read_stamp
from ...mesh.surface import to_base_voxels

POINT_SUFFIXES = (".json", ".csv", ".tsv", ".txt")
_COLUMNS = ("id", "x", "y", "z")
VERSION_KEY = "vc_pointcollections_json_version"
MAX_COLLECTIONS_BYTES = 500_000_000
_WHOLE = re.compile(r"-?[0-9]{1,30}")
_ABSOLUTE = "winding_is_absolute"
# VC3D sets that flag by default, so the spiral fitter overwrites it by the name of the file.
_ABSOLUTE_BY_NAME = {"abs_winding": True} | dict.fromkeys(
    ("relative_windings", "same_windings", "drawn_control_points", "patch-overlap-pcls"), False
)
FIBRE_FOLDER = "fibers"
_FIBRE_TYPE = "vc3d_fiber"
_FIBRE_SCALE = 4


class Point(NamedTuple):
    """An annotated point."""

    id: str
    xyz: list[float]
    collection: str
    """``file/collection``, or empty for a point that stands alone."""
    collection_name: str
    order: int
    wind_a: float


class PointFile(NamedTuple):
    """What one file holds."""

    name: str
    points: list[Point]
    stamp: dict[str, Any]
    absolute: list[str]
    fibre: str = ""
    """The collection that the file is, if it is a fibre."""


def is_point_file(location: Location) -> bool:
    """Tell a file of points from a mesh or a folder of meshes."""
    return files.suffix_of(location) in POINT_SUFFIXES


def _stem(location: Location) -> str:
    return PurePath(files.file_name(location)).stem


def _show(sources: Sequence[Location]) -> str:
    return some(map(display_path, sources))


def _is_json(location: Location) -> bool:
    return files.suffix_of(location) == ".json"


def _in_fibre_folder(location: Location) -> bool:
    return PurePath(location).parent.name == FIBRE_FOLDER


def _is_fibre(document: Any, location: Location) -> bool:
    """Tell a fibre by its type, or as the fitter does. An umbilicus has control points too."""
    return isinstance(document, dict) and (
        document.get("type") == _FIBRE_TYPE
        or (_in_fibre_folder(location) and "control_points" in document)
    )


def holds_points(file: Path) -> bool:
    """Pass over notes, other JSON and tables without a z, which lie beside inputs too."""
    if _is_json(file):
        content = file.read_bytes()
        text = content.decode(json.detect_encoding(content), "replace")
        if VERSION_KEY in text:  # not parsed, so that a damaged file is refused and not passed over
            return True
        may_be_fibre = _in_fibre_folder(file) or _FIBRE_TYPE in text
        return may_be_fibre and _is_fibre(parse_json(content, display_path(file)), file)
    is_table = file.suffix.lower() in (".csv", ".tsv")
    return is_table and bool(re.search(r"(?i)(?<![a-z])z(?![a-z])", files.read_text(file)[: 2**16]))


def read_point_file(location: Location, storage_options: StorageOptions = None) -> PointFile:
    """Read one file of points, with its coordinates at the level of the collections."""
    stem, name = _stem(location), display_path(location)
    if not is_point_file(location):
        raise InputError(
            f"{display_path(location)} is no file of points. Name one of {some(POINT_SUFFIXES)}."
        )
    if not _is_json(location):
        return PointFile(name, list(_read_point_table(location, stem, storage_options)), {}, [])
    files.require_size(location, MAX_COLLECTIONS_BYTES, storage_options)
    document = parse_json(files.read_bytes(location, storage_options), name)
    if _is_fibre(document, location):
        return _decode_fibre(document, name, stem)
    if not isinstance(document, dict) or document.get(VERSION_KEY) not in ("1", 1):
        raise InputError(
            f'{name} does not say "{VERSION_KEY}": "1". Name a file of VC3D point collections.'
        )
    points = list(decode_collections(document, name, stem))
    absolute = [
        f"{stem}/{key}"
        for key, collection in document["collections"].items()
        if _is_absolute(collection, stem, f"{name}, collection {key}")
    ]
    return PointFile(name, points, read_stamp(document, name), absolute)


def _is_absolute(collection: dict[str, Any], stem: str, where: str) -> bool:
    if (by_name := _ABSOLUTE_BY_NAME.get(stem.lower())) is not None:
        return by_name
    metadata = collection.get("metadata")
    return isinstance(metadata, dict) and flag(
        f"{where}: {_ABSOLUTE}", metadata.get(_ABSOLUTE) or False
    )


def _decode_fibre(document: dict[str, Any], source: str, stem: str) -> PointFile:
    """Read what the fitter does: the control points, and neither ``line_points`` nor a stamp."""
    controls, collection = document.get("control_points", "absent") or [], f"{FIBRE_FOLDER}/{stem}"
    if not isinstance(controls, list):
        raise InputError(f'{source} has no list "control_points". Save the fibre again from VC3D.')
    points = []
    for order, control in enumerate(controls):
        xyz = [v / _FIBRE_SCALE for v in _xyz(control, source, f"control_points[{order}]")]
        points.append(Point(f"{collection}/{order}", xyz, collection, stem, order, math.nan))
    return PointFile(source, points, {}, [], collection)


def copy_without(location: Location, held_out: Container[str]) -> bytes:
    """Return a file of points in its own form, less some ``file/collection`` or lone points."""
    stem = _stem(location)
    if not _is_json(location):
        return _copy_table_without(location, stem, held_out)
    document = parse_json(files.read_bytes(location), display_path(location))
    collections = document["collections"].items()
    kept = {key: collection for key, collection in collections if f"{stem}/{key}" not in held_out}
    return json.dumps(document | {"collections": kept}).encode()


def read_points(
    path: Location | Iterable[Location],
    *,
    level: int | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    r"""Read VC3D point collections and fibres, or CSV points, into memory.

    Parameters
    ----------
    path
        A ``.json`` file of collections or of one fibre; or a CSV file with the columns ``id``,
        ``x``, ``y``, ``z`` and perhaps ``collection`` and ``wind_a``; or a list of such files.
    level
        The pyramid level of the coordinates, which are multiplied by ``2 ** level``. It may be
        left out if VC3D stamped every file with its level. A fibre is at four times the
        coordinates of that level, as for the spiral fitter, and is the collection ``fibers/file``.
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
    read = [read_point_file(source, storage_options) for source in sources]
    if (points := points_if_any(sources, read, level)) is None:
        raise InputError(f"There is no point in {_show(sources)}. Check the path.")
    return points


def points_if_any(
    sources: Sequence[Location], read: Sequence[PointFile], level: int | None
) -> xr.Dataset | None:
    """Join what was read from files of points, which may all be empty."""
    level = None if level is None else integer("level", level, 0, MAX_LEVEL)
    if twice := repeated(file.fibre or _stem(at) for at, file in zip(sources, read, strict=True)):
        raise InputError(f"Several files are named {some(twice)}, so IDs would clash. Rename one.")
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
    stamped = {file.stamp[LEVEL_KEY] for file in read if LEVEL_KEY in file.stamp}
    of_fibres = {LEVEL_KEY: stamped.pop()} if len(stamped) == 1 and level is None else {}
    xyz = [
        to_base_voxels(
            np.array([point.xyz for point in own]),
            level_of(of_fibres if fibre else stamp, level, name),
            name,
        )
        for name, own, stamp, _, fibre in read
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
    wind_a = point.get("wind_a")
    absent = wind_a is None or wind_a != wind_a  # Python's json writes NaN where VC3D writes null
    return (
        _xyz(point.get("p"), where, "p"),
        math.nan if absent else number(f"{where}: wind_a", wind_a),
    )


def _xyz(values: Any, where: str, key: str) -> list[float]:
    if not isinstance(values, list) or len(values) != 3:
        raise InputError(f"{where} has {key} = {values!r:.60}. Make it [x, y, z].")
    return [number(f"{where}: {key}", value) for value in values]
