"""PLY, as text or binary: its vertices and faces, or the points and normals of a cloud.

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

from ...core.jit import kernel
from ...core.metrics import Floats, Indices
from ..surface import TriangleMesh
from .polygons import decoding, unfold_if_concave, validate_mesh

_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\r|\n)")
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "short": "i2", "int": "i4", "float": "f4", "double": "f8"}
_TYPES |= {"uchar": "u1", "ushort": "u2", "uint": "u4"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8", "f2")}
_INDICES = ("vertex_indices", "vertex_index")
NORMAL, _PCL_NORMAL = ("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z")
_SMALL_FANS = (3, [0, 1, 2]), (4, [0, 1, 2]), (4, [2, 3, 0])


@dataclass
class Element:
    """What the header declares of one kind of row."""

    name: str
    count: int
    properties: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    """The type of each one's length, if it is a list, and that of its values."""


_Rows = dict[str, tuple[Indices | None, NDArray[Any]]]
"""For each property, the lengths of its lists if it has any, and all its values in one row."""


def decode_ply(content: bytes, name: str) -> TriangleMesh:
    """Return the vertices and the triangles, or a point cloud."""
    with decoding(name, "PLY"):
        form, elements, body = _read_header(content.removeprefix(codecs.BOM_UTF8))
        if any(one.name == "tristrips" for one in elements):
            raise ValueError("it has strips in place of faces")
        return decode_rows(elements, body, form == "ascii", name)


def decode_rows(elements: list[Element], body: bytes, is_text: bool, name: str) -> TriangleMesh:
    """Read what follows a header. OFF and PCD have such rows too."""
    elements = [one for one in elements if one.count and one.properties]
    rows = _read_text(elements, body) if is_text else _read_binary(elements, body)
    vertex, face = rows.pop("vertex", {}), rows.pop("face", {})
    vertices = _vectors(vertex, ("x", "y", "z")) if vertex else np.empty((0, 3))
    if vertices is None:
        raise ValueError("its vertices lack x, y or z")
    lists = (own for key, own in face.items() if key in _INDICES or len(face) == 1)
    lengths, corners = next(lists, (None, np.empty(0)))
    if lengths is None:
        if face or any(key in _INDICES for own in rows.values() for key in own):
            raise ValueError("its faces are no element 'face' with a list 'vertex_indices'")
        normals = _vectors(vertex, NORMAL)
        normals = _vectors(vertex, _PCL_NORMAL) if normals is None else normals
        cloud = TriangleMesh.cloud(vertices, normals)
        validate_mesh(vertices, cloud.faces, name, 0)
        return cloud
    _require_rows(lengths >= 3, "face", "has under three vertices")
    faces = _triangulate(lengths, corners := _as_indices(corners))
    validate_mesh(vertices, faces, name, 0)
    if len(faces) == len(lengths):
        return TriangleMesh(vertices, faces)
    fans = corners[_fans(lengths.cumsum() - lengths, lengths)]
    return TriangleMesh(vertices, faces, unfold_if_concave(vertices, lengths, fans))


def _vectors(rows: _Rows, keys: tuple[str, ...]) -> Floats | None:
    if not all(key in rows and rows[key][0] is None for key in keys):
        return None
    return np.stack([rows[key][1] for key in keys], axis=1, dtype=np.float64)


def _read_header(content: bytes) -> tuple[str, list[Element], bytes]:
    """Return the format, the elements, and what follows the header."""
    if not content[:80].lstrip().lower().startswith(b"ply"):
        raise ValueError("it does not begin with 'ply'")
    if not (end := _END.search(content)):
        raise ValueError("it is cut short within its header, before 'end_header'")
    form, elements = "", list[Element]()
    for line in content[: end.start()].decode(errors="replace").splitlines():
        try:
            match line.split():
                case ["format", word, *_]:
                    order = _ORDERS[form := word.lower()]
                case ["element", kind, count] if count.isdecimal():
                    elements.append(Element(kind, int(count)))
                case ["property", "list", length, kind, key] if form:
                    elements[-1].properties[key] = order + _TYPES[length], order + _TYPES[kind]
                case ["property", kind, key] if form:
                    elements[-1].properties[key] = None, order + _TYPES[kind]
                case ["element" | "property", *_]:
                    raise LookupError
        except LookupError:
            raise ValueError(f"its header has the line {line!r:.80}") from None
    return form, elements, content[end.end() :]


def _read_text(elements: list[Element], body: bytes) -> dict[str, _Rows]:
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
            own[key] = lengths, values.astype(kind) if "f" in kind else values
        if key in _INDICES:  # after a colour, MeshLab may write more than it declares
            _require_rows(at == ends, element.name, "has more numbers than its first says")
    return found


def _read_binary(elements: list[Element], body: bytes) -> dict[str, _Rows]:
    start, found = 0, dict[str, _Rows]()
    for element in elements:
        read = _like_rows(element, body, start) or _unlike_rows(element, body, start)
        start, found[element.name] = read
    if body[start:].strip(b"\r\n"):
        raise ValueError(f"it has {len(body) - start:,} bytes more than its header declares")
    return found


def _like_rows(element: Element, body: bytes, start: int) -> tuple[int, _Rows] | None:
    """Return the end and the rows, if they are whole and all lists are as long as the first's."""
    fields: list[Any] = []
    try:
        for key, (length, kind) in element.properties.items():
            shape = 1
            if length:
                fields.append((f"length of {key}", length))
                shape = int(np.frombuffer(body, fields, 1, start)[f"length of {key}"][0])
            fields.append((key, kind, (shape,)))
        if start + element.count * np.dtype(fields).itemsize > len(body):
            return None
    except (ValueError, OverflowError):
        return None
    rows, own = np.frombuffer(body, fields, element.count, start), _Rows()
    for key, (length, _) in element.properties.items():
        lengths = rows[f"length of {key}"].astype(np.int64) if length else None
        if lengths is not None and (lengths != lengths[0]).any():
            return None
        own[key] = lengths, rows[key].ravel()
    return start + rows.nbytes, own


def _unlike_rows(element: Element, body: bytes, start: int) -> tuple[int, _Rows]:
    kinds, end = element.properties.values(), len(body) + 1
    sizes = np.array([[np.dtype(code).itemsize if code else 0 for code in two] for two in kinds])
    if sizes[:, 0].any() and element.count * len(sizes) <= len(body):
        is_big = any(kind[0] == ">" for _, kind in kinds)
        end, firsts, lengths = _walk(np.frombuffer(body, "u1"), start, element.count, sizes, is_big)
    if end > len(body):
        raise ValueError("it is cut short")
    own = _Rows()
    for i, (key, (length, kind)) in enumerate(element.properties.items()):
        at_each_byte = np.ndarray(max(len(body) - sizes[i, 1] + 1, 0), kind, body, strides=(1,))
        places = firsts[i].repeat(lengths[i]) + sizes[i, 1] * _positions(lengths[i])
        own[key] = lengths[i] if length else None, at_each_byte[places]
    return end, own


@kernel
def _walk(
    body: NDArray[np.uint8], at: int, count: int, sizes: Indices, is_big: bool
) -> tuple[int, Indices, Indices]:
    """Return the end, and over (property, row) the first byte and the number of the values."""
    firsts, lengths = np.empty((2, len(sizes), count), np.int64)
    for row in range(count):
        for i in range(len(sizes)):
            width, length = sizes[i, 0], int(sizes[i, 0] == 0)
            if at + width > len(body):
                return at + width, firsts, lengths
            for byte in range(width):
                length = 256 * length + body[at + (byte if is_big else width - 1 - byte)]
                length = min(length, len(body))
            firsts[i, row], lengths[i, row] = at + width, length
            at += width + length * sizes[i, 1]
    return at, firsts, lengths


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
