"""The vertices and faces of Wavefront OBJ, and the checks that those of any file get."""

import codecs
import re
from array import array

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError

_CONTINUED = re.compile(rb"\\[ \t]*\r?\n")
_COMMENT = re.compile(rb"#[^\r\n]*")


def decode_obj(content: bytes, name: str) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the vertices, and the triangles as vertex numbers from 0. A polygon becomes a fan.

    trimesh is not used here, since it gives wrong faces without a word: it counts negative indices
    from the end of the file instead of from their line, and it takes the index 0 for a vertex.
    """
    content = _COMMENT.sub(b"", content.removeprefix(codecs.BOM_UTF8))
    if bytes(4) in content:
        raise InputError(f"{name} has zero bytes, as a half-written file does. Copy it again.")
    content = content.lower().replace(b"_", b"?")  # Python would read 1_0 as 10
    coordinates, corners = array("d"), array("q")
    for number, line in enumerate(_CONTINUED.sub(b" ", content).splitlines(), 1):
        fields = line.split()
        try:
            if fields and fields[0] == b"v":
                coordinates.extend((float(fields[1]), float(fields[2]), float(fields[3])))
            elif fields and fields[0] == b"f":
                polygon = [int(corner.partition(b"/")[0]) for corner in fields[1:]]
                corners.extend(_triangulate(polygon, len(coordinates) // 3))
        except (ValueError, IndexError, OverflowError):
            shown = line[:80].decode(errors="replace")
            raise InputError(
                f"{name}, line {number} is {shown!r}. A vertex needs three numbers with decimal "
                "points, and a face three or more vertices. Mend the line."
            ) from None
    faces = np.frombuffer(corners, np.int64).reshape(-1, 3) - 1
    return validate_mesh(np.frombuffer(coordinates).reshape(-1, 3), faces, name, 1)


def validate_mesh(
    vertices: NDArray[np.float64], faces: NDArray[np.int64], name: str, first: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Refuse what is no surface. The file counts its vertices from ``first``."""
    if not len(faces):
        raise InputError(f"{name} has no face. Export it as a mesh, and any text in UTF-8.")
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(
            f"{name} has a face with a vertex outside its {len(vertices):,}, which count from "
            f"{first}. Export the mesh again."
        )
    if not (finite := np.isfinite(vertices).all(axis=1)).all():
        number = finite.argmin() + first
        raise InputError(f"{name}: vertex {number} is not finite. Mend or remove it.")
    return vertices, faces


def _triangulate(polygon: list[int], vertices_so_far: int) -> list[int]:
    if min(polygon) < 0:
        polygon = [i + vertices_so_far + 1 if i < 0 else i for i in polygon]
    triangles = [polygon[0], polygon[1], polygon[2]]
    for i in range(3, len(polygon)):
        triangles += polygon[0], polygon[i - 1], polygon[i]
    return triangles
