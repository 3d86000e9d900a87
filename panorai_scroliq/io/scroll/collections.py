"""VC3D point collections."""

import json
import math
import re
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from ...core.canonical import parse_json
from ...core.errors import InputError
from ...core.options import number

VERSION_KEY = "vc_pointcollections_json_version"
MAX_COLLECTIONS_BYTES = 500_000_000

_WHOLE = re.compile(r"-?[0-9]{1,30}")


class Point(NamedTuple):
    """An annotated point."""

    id: str
    xyz: Any
    collection: str
    """``file/collection``, or empty for a point that stands alone."""
    collection_name: str
    order: int
    wind_a: float


def decode_collections(content: bytes, source: str, stem: str) -> Iterator[Point]:
    """Return the points, with collections and points in the numerical order of their IDs."""
    for key, collection in _sorted_members(
        _document(content, source)["collections"], source, "collection"
    ):
        where = f"{source}, collection {key}"
        name = collection.get("name")
        points = _sorted_members(collection.get("points", "absent") or {}, where, "point")
        for order, (point_key, point) in enumerate(points):
            xyz, wind_a = _point_numbers(point, f"{where}, point {point_key}")
            label = name if isinstance(name, str) else ""
            yield Point(f"{stem}/{key}/{point_key}", xyz, f"{stem}/{key}", label, order, wind_a)


def without_collections(content: bytes, source: str, stem: str, drop: Container[str]) -> bytes:
    """Write a file again, with all that it holds but some ``file/collection``."""
    document = _document(content, source)
    document["collections"] = {
        key: kept for key, kept in document["collections"].items() if f"{stem}/{key}" not in drop
    }
    return json.dumps(document).encode()


def _document(content: bytes, source: str) -> dict[str, Any]:
    document = parse_json(content, source)
    if not isinstance(document, dict) or document.get(VERSION_KEY) not in ("1", 1):
        raise InputError(
            f'{source} does not say "{VERSION_KEY}": "1". Name a file of VC3D point collections.'
        )
    return document | {"collections": document.get("collections")}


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
