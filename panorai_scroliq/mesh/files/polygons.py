"""Wavefront OBJ and PLY: their vertices and faces, and nothing else."""

import codecs
import io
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
    return _validate_mesh(np.frombuffer(coordinates).reshape(-1, 3), faces, name, 1)


def decode_ply(content: bytes, name: str) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the vertices and triangles of a PLY file, binary or text."""
    from trimesh.exchange.ply import load_ply

    try:
        found = load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
        elements = found["metadata"]["_ply_raw"]
        polygons = found.get("faces", ())
        if len(found["vertices"]) < elements["vertex"]["length"] or (
            len(polygons) < elements.get("face", {}).get("length", 0)
        ):
            raise ValueError("it ends early")
        faces = np.asarray(polygons, np.int64)
        fans = [faces[:, [0, i - 1, i]] for i in range(2, faces.shape[-1])]
        vertices = np.ascontiguousarray(found["vertices"], np.float64)
    except MemoryError:
        raise
    except Exception as error:  # the library has no error of its own
        raise InputError(
            f"{name} cannot be read as PLY ({error}). Export it again, as triangles."
        ) from None
    return _validate_mesh(vertices, np.concatenate([np.empty((0, 3), np.int64), *fans]), name, 0)


def _validate_mesh(
    vertices: NDArray[np.float64], faces: NDArray[np.int64], name: str, first: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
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
