"""The vertices and faces of Wavefront OBJ, and what the polygons of any file need."""

import codecs
import re
from array import array
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.jit import kernel
from ...core.metrics import Floats, Indices
from ..surface import TriangleMesh
from ..triangles import Vector, along, cross, dot, minus, vector_at

_CONTINUED = re.compile(rb"\\[ \t]*\r?\n")
_COMMENT = re.compile(rb"#[^\r\n]*")


def decode_obj(
    content: bytes, name: str, textured: bool = False, fans: bool = False
) -> TriangleMesh:
    """Return the vertices, and the triangles as vertex numbers from 0.

    If ``textured``, add the texture coordinates of the unfolded faces, or else of the ``fans``.

    trimesh is not used here, since it gives wrong faces without a word: it counts negative indices
    from the end of the file instead of from their line, and it takes the index 0 for a vertex.
    """
    content = _COMMENT.sub(b"", content.removeprefix(codecs.BOM_UTF8))
    if bytes(4) in content:
        raise InputError(f"{name} has zero bytes, as a half-written file does. Copy it again.")
    content = content.lower().replace(b"_", b"?")  # Python would read 1_0 as 10
    coordinates, corners, lengths = array("d"), array("q"), array("q")
    flat, face_lines, flat_so_far = array("d"), list[bytes](), array("q")
    textured = textured and b"vt" in content
    for number, line in enumerate(_CONTINUED.sub(b" ", content).splitlines(), 1):
        fields = line.split()
        try:
            if fields and fields[0] == b"v":
                coordinates.extend((float(fields[1]), float(fields[2]), float(fields[3])))
            elif fields and fields[0] == b"f":
                polygon = [int(corner.partition(b"/")[0]) for corner in fields[1:]]
                corners.extend(_triangulate(polygon, len(coordinates) // 3))
                lengths.append(len(polygon))
                if textured:
                    face_lines.append(line)
                    flat_so_far.append(len(flat))
            elif textured and fields and fields[0] == b"vt":
                flat.extend((float(fields[1]), float(fields[2]) if len(fields) > 2 else 0))
        except (ValueError, IndexError, OverflowError):
            shown = line[:80].decode(errors="replace")
            raise InputError(
                f"{name}, line {number} is {shown!r}. A vertex needs three numbers with decimal "
                "points, a texture coordinate two, and a face three or more vertices. Mend the "
                "line."
            ) from None
    faces = np.frombuffer(corners, np.int64).reshape(-1, 3) - 1
    vertices = np.frombuffer(coordinates).reshape(-1, 3)
    if not len(faces):  # which come last, so that a cut file would pass for a point cloud
        raise InputError(
            f"{name} has no face. Export it again, as UTF-8. Save a point cloud as PLY or XYZ."
        )
    validate_mesh(vertices, faces, name, 1)
    polygons = len(faces) > len(lengths)
    unfolded = unfold_if_concave(vertices, np.array(lengths), faces) if polygons else None
    if flat[2:] == flat[:-2]:  # none, or the same placeholder throughout
        return TriangleMesh(vertices, faces, unfolded)
    uv = np.r_[[np.nan] * 2, flat].reshape(-1, 2)
    text = np.frombuffer(b" \n".join([*face_lines, b""]), np.uint8)
    used = _texture_numbers(text, np.array(flat_so_far) // 2, len(faces))
    uv = np.where(np.isfinite(uv), uv, np.nan)[np.where((used > 0) & (used < len(uv)), used, 0)]
    if unfolded is not None and not fans:
        each = np.arange(faces.size).reshape(-1, 3)
        uv = uv.reshape(-1, 2)[_unfold(vertices[faces.ravel()], np.array(lengths), each)]
    return TriangleMesh(vertices, faces, unfolded, uv)


@kernel
def _texture_numbers(lines: NDArray[np.uint8], so_far: Indices, triangles: int) -> Indices:
    """Read the t of each corner v/t/n of the faces' fans, or 0. Python takes ten times as long."""
    fans, face, line = np.zeros((triangles, 3), np.int64), 0, 0
    word = first = last = value = slashes = 0
    sign, in_word = 1, False
    for byte in lines:
        if byte > ord(" "):
            slashes, in_word = slashes + (byte == ord("/")), True
            if slashes == 1 and byte == ord("-"):
                sign = -1
            elif slashes == 1 and byte not in (ord("/"), ord("+")):
                is_digit = ord("0") <= byte <= ord("9")
                value = min(10 * value + byte - ord("0"), 2**50) if is_digit else 2**50
        elif in_word:
            value = value if sign > 0 else so_far[line] + 1 - value
            if word > 2:
                fans[face, 0], fans[face, 1], fans[face, 2] = first, last, value
                face += 1
            first, last = value if word == 1 else first, value
            word, value, slashes, sign, in_word = word + 1, 0, 0, 1, False
        elif byte == ord("\n"):
            word, line = 0, line + 1
    return fans


@contextmanager
def decoding(name: str, form: str) -> Iterator[None]:
    """Name the file in a ``ValueError``, whose words say what is wrong with it."""
    try:
        with np.errstate(invalid="ignore", over="ignore"):  # what is not finite is refused later
            yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"{name} cannot be read as {form}: {error!s:.200}. Copy or export it again."
        ) from None


def validate_mesh(vertices: Floats, faces: Indices, name: str, first: int) -> None:
    """Refuse what is no surface or point cloud. The file counts its vertices from ``first``."""
    if not len(vertices) and not len(faces):
        raise InputError(f"{name} has no face and no point. Export it again.")
    if faces.min(initial=0) < 0 or faces.max(initial=0) >= len(vertices):
        raise InputError(
            f"{name} has a face with a vertex outside its {len(vertices):,}, which count from "
            f"{first}. Export the mesh again."
        )
    if not (finite := np.isfinite(vertices).all(axis=1)).all():
        number = finite.argmin() + first
        raise InputError(f"{name}: vertex {number} is not finite. Mend or remove it.")


def _triangulate(polygon: list[int], vertices_so_far: int) -> list[int]:
    if min(polygon) < 0:
        polygon = [i + vertices_so_far + 1 if i < 0 else i for i in polygon]
    triangles = [polygon[0], polygon[1], polygon[2]]
    for i in range(3, len(polygon)):
        triangles += polygon[0], polygon[i - 1], polygon[i]
    return triangles


def unfold_if_concave(vertices: Floats, lengths: Indices, fans: Indices) -> Indices | None:
    """Return faces that keep within the polygons, or None if their fans do."""
    faces = _unfold(vertices, lengths, fans)
    return None if np.array_equal(faces, fans) else faces


@kernel
def _unfold(vertices: Floats, lengths: Indices, fans: Indices) -> Indices:
    """Cut each polygon whose fan folds over, such as an L-shaped floor, by clipping its ears."""
    faces, last = fans.copy(), 0
    for length in lengths:
        first, last, normal = last, last + length - 2, (0.0, 0.0, 0.0)
        for i in range(first, last):
            normal = along(normal, 1.0, _normal(vertices, fans[i, 0], fans[i, 1], fans[i, 2]))
        folds = False
        for i in range(first, last):
            folds |= dot(normal, _normal(vertices, fans[i, 0], fans[i, 1], fans[i, 2])) < 0
        if not folds:
            continue
        ring = [int(corner) for corner in np.append(fans[first, :2], fans[first:last, 2])]
        at = tried = 0
        while first < last:
            at %= len(ring)
            a, b, c = ring[at - 1], ring[at], ring[(at + 1) % len(ring)]
            # A polygon that crosses itself may have no ear.
            if tried > 2 * length or _is_ear(vertices, ring, a, b, c, normal):
                faces[first, 0], faces[first, 1], faces[first, 2] = a, ring.pop(at), c
                first, tried = first + 1, tried if tried > 2 * length else 0
            at, tried = at + 1, tried + 1
    return faces


@kernel
def _normal(vertices: Floats, a: int, b: int, c: int) -> Vector:
    corner = vector_at(vertices, a)
    return cross(minus(vector_at(vertices, b), corner), minus(vector_at(vertices, c), corner))


@kernel
def _is_ear(vertices: Floats, ring: list[int], a: int, b: int, c: int, normal: Vector) -> bool:
    """Tell whether a corner is convex, and has no other within its triangle or on its edges."""
    size = dot(normal, _normal(vertices, a, b, c))
    if size < 0:
        return False
    corners = vector_at(vertices, a), vector_at(vertices, b), vector_at(vertices, c)
    for other in ring:
        point, inside = vector_at(vertices, other), size > 0
        for start, end in ((a, b), (b, c), (c, a)):
            inside &= dot(normal, _normal(vertices, start, end, other)) >= -1e-9 * size
        if inside and point != corners[0] and point != corners[1] and point != corners[2]:
            return False
    return True
