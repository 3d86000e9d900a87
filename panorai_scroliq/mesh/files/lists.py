"""The formats that are plain lists: STL and OFF of faces, and XYZ, PCD and npy of points."""

import codecs
import io
import re
from tokenize import TokenError

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...core.metrics import Floats
from ...io.pictures.formats.npy import read_array
from ..surface import TriangleMesh
from .finding import MAX_MESH_BYTES
from .ply import NORMAL, Element, decode_rows
from .polygons import decoding, validate_mesh

_OFF = re.compile(rb"\s*(?:ST)?C?(N?)C?OFF\s*(\d+)[ \t]+(\d+)(?:[ \t]+\d+)?[ \t]*[\r\n]", re.I)


def _text(content: bytes) -> bytes:
    """Drop a byte-order mark and comments."""
    if b"\0" in content:
        raise ValueError("it is not text in UTF-8")
    return re.sub(rb"#[^\r\n]*", b"", content.removeprefix(codecs.BOM_UTF8))


def decode_stl(content: bytes, name: str) -> TriangleMesh:
    """Return the triangles. Equal corners are one vertex, numbered as they first appear."""
    from trimesh.exchange.stl import load_stl

    with decoding(name, "STL"):
        size = 84 + 50 * int.from_bytes(content[80:84], "little")
        if size == len(content):
            corners = load_stl(io.BytesIO(content)).get("vertices", ())
        elif re.match(rb"(?i)(\xef\xbb\xbf)?\s*solid", content) and b"\0" not in content:
            corners = _text_corners(content.lower())
        else:
            raise ValueError(
                f"it is no 'solid' in UTF-8, and has {len(content):,} bytes where a binary file "
                f"with its header has {size:,}"
            )
    table = pd.DataFrame(corners := np.asarray(corners, np.float64).reshape(-1, 3))
    numbers = table.groupby([0, 1, 2], sort=False, dropna=False).ngroup().to_numpy(np.int64)
    vertices = np.empty((numbers.max(initial=-1) + 1, 3))
    vertices[numbers] = corners
    validate_mesh(vertices, numbers, name, 0)
    return TriangleMesh(vertices, numbers.reshape(-1, 3))


def _text_corners(content: bytes) -> Floats:
    from trimesh.exchange.stl import load_stl_ascii

    if b"endsolid" not in content.rpartition(b"endfacet")[2]:
        raise ValueError("it is cut short, before 'endsolid'")
    # As one solid without a name, which trimesh might search for keywords or fail to decode.
    body = re.sub(rb"solid.*", b"", content.replace(b"\r", b"\n"))
    text = re.sub(rb"normal.*", b"", body).decode("latin-1")
    try:
        corners = load_stl_ascii(io.StringIO(f"solid\n{text}\nendsolid")).get("vertices", ())
    except (ValueError, DeprecationWarning):  # the second from NumPy before 2.3
        corners = ()
    if not 2 * len(corners) == 2 * text.count("vertex") == 3 * text.count("facet"):
        raise ValueError("a facet is not three vertices, each a line of three numbers")
    return np.asarray(corners)


def decode_off(content: bytes, name: str) -> TriangleMesh:
    """Return the vertices and the triangles, or a point cloud. Colours are passed over.

    trimesh is not used here, since it cuts a concave polygon, such as an L-shaped floor, into
    triangles that reach outside it, and returns no polygons by which to notice that.
    """
    with decoding(name, "OFF"):
        if not (header := _OFF.match(content := _text(content))):
            raise ValueError("it does not begin with 'OFF' and the numbers of vertices and faces")
        keys = (*"xyz", *(NORMAL if header[1] else ()))
        vertex = Element("vertex", int(header[2]), dict.fromkeys(keys, (None, "f8")))
        face = Element("face", int(header[3]), {"corners": ("i8", "i8")})
        return decode_rows([vertex, face], content[header.end() :], True, name)


def decode_pcd(content: bytes, name: str) -> TriangleMesh:
    """Return the points of a file of PCL or Open3D, and any normals."""
    with decoding(name, "PCD"):
        if not (end := re.search(rb"(?m)^DATA[ \t]+(ascii|binary)[ \t]*\r?\n", content)):
            raise InputError(f"{name} has no DATA ascii or binary. Save it as uncompressed PCD.")
        lines = _text(content[: end.start()]).decode().splitlines()
        header = {words[0]: words[1:] for words in map(str.split, lines) if words}
        try:
            vertex = Element("vertex", int(header["POINTS"][0]))
            counts = header.get("COUNT", "1" * len(header["FIELDS"]))
            columns = zip(header["FIELDS"], header["TYPE"], header["SIZE"], counts, strict=True)
            for at, (key, kind, size, count) in enumerate(columns):
                for i in range(min(int(count), 4096)):  # all padding is called _
                    own = f"{at} {i}" if i or key == "_" else key
                    vertex.properties[own] = None, np.dtype(f"<{kind.lower()}{size}").str
        except (LookupError, TypeError):
            raise ValueError("its header lacks POINTS, FIELDS, TYPE or SIZE") from None
        body, is_text = content[end.end() :], end[1] == b"ascii"
        last = vertex.count * sum(int(kind[2:]) for _, kind in vertex.properties.values())
        padded = not is_text and not body[last:].strip(b"\0")  # PCL fills the last page
        return decode_rows([vertex], body[:last] if padded else body, is_text, name)


def decode_xyz(content: bytes, name: str) -> TriangleMesh:
    """Return the first three columns. Others may be colours or normals, and are passed over."""
    with decoding(name, "XYZ"):
        text = re.sub(rb"(?i)\A\s*(//)?\W*x\W+y\W+z\b[^\r\n]*", b"", _text(content)).decode()
        if not (lines := [line for line in text.splitlines() if line.strip()]):
            raise ValueError("it has no point")
        separator = next((one for one in ";," if one in lines[0]), None)
        try:
            table = np.loadtxt(lines, delimiter=separator, ndmin=2)
        except ValueError as error:  # without NumPy's advice on its own arguments
            raise ValueError(str(error).partition("; use")[0].rstrip(".")) from None
        if table.shape[1] < 3:
            raise ValueError("its rows have under three numbers")
    return _cloud(table[:, :3], name)


def decode_npy(content: bytes, name: str) -> TriangleMesh:
    """Return an array of points."""
    try:
        points = read_array(io.BytesIO(content), MAX_MESH_BYTES)
    except InputError as error:
        raise InputError(f"{name} {error}") from None
    except (ValueError, SyntaxError, TokenError):
        raise InputError(f"{name} is no whole npy file. Copy or save it again.") from None
    if points.shape[1:] != (3,) or points.dtype.kind not in "fiu":
        raise InputError(f"{name} is {points.shape} of {points.dtype}. Save points as (n, 3).")
    return _cloud(points, name)


def _cloud(points: Floats, name: str) -> TriangleMesh:
    cloud = TriangleMesh.cloud(np.ascontiguousarray(points, np.float64))
    validate_mesh(cloud.vertices, cloud.faces, name, 0)
    return cloud
