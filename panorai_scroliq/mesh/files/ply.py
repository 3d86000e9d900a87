"""PLY, as text or binary: its vertices and faces, and nothing else.

trimesh is not used here, since it checks no row against the header: it drops a face that is cut
short or one too many, and it takes the index 2.7 for 2.
"""

import codecs
import re
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Indices
from ..surface import TriangleMesh
from .polygons import unfold_if_concave, validate_mesh

_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\r|\n)")
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "short": "i2", "int": "i4", "float": "f4", "double": "f8"}
_TYPES |= {"uchar": "u1", "ushort": "u2", "uint": "u4"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8", "f2")}
_INDICES = ("vertex_indices", "vertex_index")
_SMALL_FANS = (3, [0, 1, 2]), (4, [0, 1, 2]), (4, [2, 3, 0])


@dataclass
class _Element:
    """What the header declares of one kind of row."""

    name: str
    count: int
    properties: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    """The type of each one's length, if it is a list, and that of its values."""


_Rows = dict[str, tuple[Indices | None, NDArray[Any]]]
"""For each property, the lengths of its lists if it has any, and all its values in one row."""


def decode_ply(content: bytes, name: str) -> TriangleMesh:
    """Return the vertices and the triangles."""
    try:
        form, elements, body = _read_header(content.removeprefix(codecs.BOM_UTF8))
        rows = _read_text(elements, body) if form == "ascii" else _read_binary(elements, body)
        vertex, face = rows.get("vertex", {}), rows.get("face", {})
        if vertex and not all(axis in vertex and vertex[axis][0] is None for axis in "xyz"):
            raise ValueError("its vertices lack x, y or z")
        with np.errstate(invalid="ignore"):  # a signalling NaN, which is refused below
            vertices = np.array([vertex[axis][1] if vertex else [] for axis in "xyz"], np.float64)
        lists = (own for key, own in face.items() if key in _INDICES or len(face) == 1)
        lengths, corners = next(lists, (None, np.empty(0)))
        lengths = np.empty(0, np.int64) if lengths is None else lengths
        _require_rows(lengths >= 3, "face", "has under three vertices")
        corners = _as_indices(corners)
    except ValueError as error:
        raise InputError(
            f"{name} cannot be read as PLY: {error!s:.200}. Copy or export it again."
        ) from None
    vertices, faces = np.ascontiguousarray(vertices.T), _triangulate(lengths, corners)
    validate_mesh(vertices, faces, name, 0)
    if len(faces) == len(lengths):
        return TriangleMesh(vertices, faces)
    fans = corners[_fans(lengths.cumsum() - lengths, lengths)]
    return TriangleMesh(vertices, faces, unfold_if_concave(vertices, lengths, fans))


def _read_header(content: bytes) -> tuple[str, list[_Element], bytes]:
    """Return the format, the elements that have rows, and what follows the header."""
    if not content[:80].lstrip().lower().startswith(b"ply"):
        raise ValueError("it does not begin with 'ply'")
    if not (end := _END.search(content)):
        raise ValueError("it is cut short within its header, before 'end_header'")
    form, elements = "", list[_Element]()
    for line in content[: end.start()].decode(errors="replace").splitlines():
        try:
            match line.split():
                case ["format", word, *_]:
                    order = _ORDERS[form := word.lower()]
                case ["element", kind, count] if count.isdecimal():
                    elements.append(_Element(kind, int(count)))
                case ["property", "list", length, kind, key] if form:
                    elements[-1].properties[key] = order + _TYPES[length], order + _TYPES[kind]
                case ["property", kind, key] if form:
                    elements[-1].properties[key] = None, order + _TYPES[kind]
                case ["element" | "property", *_]:
                    raise LookupError
        except LookupError:
            raise ValueError(f"its header has the line {line!r:.80}") from None
    return form, [one for one in elements if one.count and one.properties], content[end.end() :]


def _read_text(elements: list[_Element], body: bytes) -> dict[str, _Rows]:
    lines = body.replace(b"_", b"?").splitlines()  # Python would read 1_0 as 10
    widths = np.fromiter(map(len, map(bytes.split, lines)), np.int64, len(lines))
    widths = widths[widths > 0]
    if len(widths) != (declared := sum(element.count for element in elements)):
        raise ValueError(f"its header declares {declared:,} rows, and {len(widths):,} follow")
    numbers = np.fromiter(map(float, chain.from_iterable(map(bytes.split, lines))), np.float64)
    bounds, found = np.append(0, widths.cumsum()), dict[str, _Rows]()
    for element in elements:
        at, ends = bounds[: element.count], bounds[1 : element.count + 1]
        bounds, own = bounds[element.count :], found.setdefault(element.name, {})
        for key, (is_list, kind) in element.properties.items():
            _require_rows(at < ends, element.name, "is cut short")
            values, lengths, at = numbers[at], None, at + 1
            if is_list:
                fits = (values == values.round()) & (values >= 0) & (values <= ends - at)
                _require_rows(fits, element.name, "has not as many numbers as its first says")
                lengths = values.astype(np.int64)
                values, at = numbers[at.repeat(lengths) + _positions(lengths)], at + lengths
            with np.errstate(over="ignore"):
                own[key] = lengths, values.astype(kind) if "f" in kind else values
        if key in _INDICES:  # after a colour, MeshLab may write more than it declares
            _require_rows(at == ends, element.name, "has more numbers than its first says")
    return found


def _read_binary(elements: list[_Element], body: bytes) -> dict[str, _Rows]:
    start, found = 0, dict[str, _Rows]()
    for element in elements:
        fields: list[Any] = []
        for key, (length, kind) in element.properties.items():
            shape = 1
            if length:  # the first row gives it for all
                fields.append((f"length of {key}", length))
                shape = int(_records(body, fields, 1, start)[f"length of {key}"][0])
            fields.append((key, kind, (shape,)))
        rows = _records(body, fields, element.count, start)
        start, own = start + rows.nbytes, found.setdefault(element.name, {})
        for key, (length, _) in element.properties.items():
            lengths = rows[f"length of {key}"].astype(np.int64) if length else None
            if lengths is not None:
                unlike = "has another length than the first, which only a text file may"
                _require_rows(lengths == lengths[0], element.name, unlike)
            own[key] = lengths, rows[key].ravel()
    if body[start:].strip(b"\r\n"):
        raise ValueError(f"it has {len(body) - start:,} bytes more than its header declares")
    return found


def _records(body: bytes, fields: list[Any], count: int, start: int) -> NDArray[Any]:
    if start + count * np.dtype(fields).itemsize > len(body):
        raise ValueError("it is cut short, or its faces differ in length, as only text may")
    return np.frombuffer(body, fields, count, start)


def _require_rows(sound: Any, element: str, fault: str) -> None:
    if not sound.all():
        raise ValueError(f"{element} {sound.argmin():,} (from 0) {fault}")


def _positions(lengths: Indices) -> Indices:
    """Count from 0 within each of some consecutive runs."""
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)


def _as_indices(corners: Any) -> Indices:
    if corners.dtype.kind == "f":
        if not (whole := corners == corners.round()).all():
            raise ValueError(f"a face has the vertex {corners[whole.argmin()]}, which is no index")
        corners = corners.astype(np.float64).clip(-1, 2**53)
    return corners.astype(np.int64)


def _fans(firsts: Indices, lengths: Indices) -> Indices:
    """Return the places of the triangles' corners, for polygons that begin at ``firsts``."""
    steps = np.outer(_positions(lengths - 2), [0, 1, 1]) + np.arange(3)
    return firsts.repeat(lengths - 2)[:, None] + steps


def _triangulate(lengths: Indices, corners: Indices) -> Indices:
    """Cut polygons into fans. Digests hold the triangles, so their order must never change."""
    if len(lengths) and (lengths == lengths[0]).all():
        polygons = corners.reshape(len(lengths), -1)
        return np.concatenate([polygons[:, [0, i - 1, i]] for i in range(2, lengths[0])])
    firsts, large = lengths.cumsum() - lengths, lengths > 4
    places = [firsts[lengths == n, None] + own for n, own in _SMALL_FANS]
    return corners[np.vstack([*places, _fans(firsts[large], lengths[large])])]
