"""Scenes, whose parts are put in their places: glTF 2, GLB, and MeshLab's projects.

trimesh is not used here, since it passes over fans, skins and morphs without a word, and gives
zeros for compressed vertices.
"""

import base64
import struct
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from ...core.canonical import parse_json
from ...core.errors import InputError, some
from ...core.metrics import Floats
from ..surface import TriangleMesh
from .finding import MAX_MESH_BYTES
from .ply import decode_ply
from .polygons import decoding, validate_mesh

Beside = Callable[[str], bytes]
"""Reads a file that a scene names."""

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_HARMLESS = ("_materials_", "_texture_", "_lights_", "KHR_mesh_quantization")
"""Parts of the names of extensions that need nothing of us."""


def _placed(mesh: TriangleMesh, matrix: Floats, name: str) -> TriangleMesh:
    if not np.allclose(matrix[3], [0, 0, 0, 1]):
        raise ValueError("a transform's last row is not 0 0 0 1")
    linear, normals = matrix[:3, :3], mesh.normals
    if normals is not None:  # by the cofactors, which keep them normal under any scale
        normals = normals @ np.cross(linear[[1, 2, 0]], linear[[2, 0, 1]]).T
    vertices = mesh.vertices @ linear.T + matrix[:3, 3]
    validate_mesh(vertices, mesh.faces, name, 0)
    return TriangleMesh(vertices, mesh.faces, mesh.unfolded, normals=normals)


def decode_project(content: bytes, name: str, beside: Beside) -> list[TriangleMesh]:
    """Return the PLY files of a MeshLab project, such as ETH3D's ``scan_alignment.mlp``."""
    with decoding(name, "a MeshLab project"):
        try:
            entries = list(ElementTree.fromstring(content).iter("MLMesh"))
        except (ElementTree.ParseError, LookupError) as error:
            raise ValueError(error) from None
        parts = []
        for entry in entries:
            file, words = entry.get("filename", ""), entry.findtext("MLMatrix44", "").split()
            if len(words) != 16:
                raise ValueError(f"{file} has no matrix of 16 numbers")
            matrix = np.array(words, np.float64).reshape(4, 4)
            parts.append(_placed(decode_ply(beside(file), f"{file} of {name}"), matrix, name))
        return parts


def decode_gltf(content: bytes, name: str, beside: Beside) -> list[TriangleMesh]:
    """Return the triangles and the points of the scene, in the order of its nodes."""
    with decoding(name, "glTF"):
        try:
            text, chunk = _split_glb(content) if content.startswith(b"glTF") else (content, b"")
            return list(_scene(parse_json(text, name), chunk, name, beside))
        except (LookupError, TypeError, AttributeError, OverflowError, struct.error) as error:
            raise ValueError(f"a part of it is absent or malformed ({error})") from None


def _split_glb(content: bytes) -> tuple[bytes, bytes]:
    version, size, text_size = struct.unpack_from("<3I", content, 4)
    if version != 2:
        raise ValueError("it is not of version 2")
    if size != len(content):
        raise ValueError(f"it has {len(content):,} bytes, and its header declares {size:,}")
    return content[20 : 20 + text_size], content[28 + text_size :]


def _at(items: Any, index: int) -> Any:
    if index < 0:
        raise IndexError(index)
    return items[index]


def _scene(file: Any, chunk: bytes, name: str, beside: Beside) -> Iterator[TriangleMesh]:
    if not file["asset"]["version"].startswith("2."):
        raise ValueError("it is not of version 2")
    required = file.get("extensionsRequired", ())
    if needed := [one for one in required if not any(word in one for word in _HARMLESS)]:
        raise InputError(f"{name} needs {some(needed)}. Export it uncompressed, as plain glTF.")
    if "scene" not in file and len(scenes := file.get("scenes", ())) != 1:
        raise ValueError(f"it has {len(scenes)} scenes, and chooses none")

    @cache
    def buffer(index: int) -> bytes:
        if (uri := _at(file["buffers"], index).get("uri")) is None:
            return chunk
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2], validate=True)
        return beside(unquote(uri))

    roots = _at(file["scenes"], file.get("scene", 0)).get("nodes", ())
    pending, seen, size = [(root, np.eye(4)) for root in reversed(roots)], set(), 0
    while pending:
        index, matrix = pending.pop()
        if index in seen:
            raise ValueError(f"its node {index} has two parents")
        seen.add(index)
        node = _at(file["nodes"], index)
        matrix = matrix @ _transform(node)
        pending += [(child, matrix) for child in reversed(node.get("children", ()))]
        if "mesh" not in node:
            continue
        mesh = _at(file["meshes"], node["mesh"])
        morphed = any(node.get("weights", mesh.get("weights", ())))
        if morphed or "skin" in node or "EXT_mesh_gpu_instancing" in node.get("extensions", ()):
            raise InputError(f"{name} has a skin, morph or instances. Apply them, or export PLY.")
        for primitive in mesh["primitives"]:
            if part := _primitive(file, buffer, primitive):
                if (size := size + part.vertices.nbytes + part.faces.nbytes) > 2 * MAX_MESH_BYTES:
                    raise InputError(f"The scene of {name} is too large to hold. Split it.")
                yield _placed(part, matrix, name)


def _transform(node: Mapping[str, Any]) -> Floats:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    matrix, turn = np.eye(4), Rotation.from_quat(node.get("rotation", (0, 0, 0, 1)))
    matrix[:3, :3] = turn.as_matrix() * np.reshape(node.get("scale", (1, 1, 1)), 3)
    matrix[:3, 3] = np.reshape(node.get("translation", (0, 0, 0)), 3)
    return matrix


def _primitive(file: Any, buffer: Callable[[int], bytes], primitive: Any) -> TriangleMesh | None:
    """Read triangles or points. Lines are passed over."""
    mode, attributes = primitive.get("mode", _TRIANGLES), primitive["attributes"]
    if mode in (1, 2, 3):
        return None
    vertices = _accessor(file, buffer, attributes["POSITION"], "VEC3").astype(np.float64)
    corners = np.arange(len(vertices))
    if "indices" in primitive:
        corners = _accessor(file, buffer, primitive["indices"], "SCALAR").ravel()
        corners = corners.astype(np.int64, casting="safe")
    if not len(corners):
        return None
    if mode == _POINTS:
        if "NORMAL" not in attributes:
            return TriangleMesh.cloud(vertices[corners])
        normals = _accessor(file, buffer, attributes["NORMAL"], "VEC3").astype(np.float64)
        return TriangleMesh.cloud(vertices[corners], normals[corners])
    if mode == _TRIANGLES:
        return TriangleMesh(vertices, corners.reshape(-1, 3))
    steps = np.outer(np.arange(len(corners) - 2), {_STRIP: [1, 1, 1], _FAN: [0, 1, 1]}[mode])
    return TriangleMesh(vertices, corners[steps + np.arange(3)])


def _accessor(file: Any, buffer: Callable[[int], bytes], index: int, kind: str) -> NDArray[Any]:
    accessor = _at(file["accessors"], index)
    if accessor["type"] != kind or "sparse" in accessor or "bufferView" not in accessor:
        raise ValueError(f"its accessor {index} is sparse, compressed or no {kind}")
    view = _at(file["bufferViews"], accessor["bufferView"])
    dtype, width = np.dtype(_COMPONENTS[accessor["componentType"]]), 3 if kind == "VEC3" else 1
    count, row = accessor["count"], width * dtype.itemsize
    first, start = view.get("byteOffset", 0), accessor.get("byteOffset", 0)
    data = memoryview(buffer(view["buffer"]))[first : first + view["byteLength"]]
    stride = view.get("byteStride") or row
    if min(first, start, stride - row) < 0 or start + (count - 1) * stride + row > len(data):
        raise ValueError(f"its accessor {index} reaches beyond its buffer, which may be cut short")
    values = np.ndarray((count, width), dtype, data, start, (stride, dtype.itemsize))
    return np.maximum(values / np.iinfo(dtype).max, -1) if accessor.get("normalized") else values
