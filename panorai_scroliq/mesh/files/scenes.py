"""Scenes, whose parts are put in their places: glTF 2, GLB, and MeshLab's projects."""

import io
import json
import struct
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np

from ...core.canonical import parse_json
from ...core.errors import InputError, some
from ...core.metrics import Floats
from ..surface import TriangleMesh
from .finding import MAX_MESH_BYTES
from .ply import decode_ply
from .polygons import decoding, validate_mesh

Beside = Callable[[str], bytes]
"""Reads a file that a scene names."""

_POINTS, _LINES, _TRIANGLES, _STRIP = 0, (1, 2, 3), 4, 5
_MALFORMED = LookupError, TypeError, AttributeError, NameError, OverflowError, struct.error
_PLACEMENT = ("children", "matrix", "translation", "rotation", "scale")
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
    """Return the scene's triangles and points, by the numbers of their nodes and primitives."""
    from trimesh.exchange.gltf import load_gltf

    with decoding(name, "glTF"):
        try:
            text, chunk = _split_glb(content) if content.startswith(b"glTF") else (content, b"")
            file: Any = parse_json(text, name)
            _require_plain(file, name)
            _keep_geometry(file)
            buffers = {}  # all that trimesh can open
            for buffer in file.get("buffers", ()):
                if not (uri := buffer.setdefault("uri", "")).startswith("data:"):
                    buffers[uri] = memoryview(beside(unquote(uri)) if uri else chunk)
            scene = load_gltf(io.StringIO(json.dumps(file)), buffers, skip_materials=True)
            return list(_parts(file, scene, name))
        except AssertionError:
            raise ValueError("its data reach beyond its buffer, which may be cut short") from None
        except _MALFORMED as error:
            raise ValueError(f"a part of it is absent or malformed ({error})") from None


def _split_glb(content: bytes) -> tuple[bytes, bytes]:
    version, size, text_size = struct.unpack_from("<3I", content, 4)
    if version != 2:
        raise ValueError("it is not of version 2")
    if size != len(content):
        raise ValueError(f"it has {len(content):,} bytes, and its header declares {size:,}")
    return content[20 : 20 + text_size], content[28 + text_size :]


def _require_plain(file: Any, name: str) -> None:
    """Refuse what trimesh would misread or pass over without a word."""
    if not file["asset"]["version"].startswith("2."):
        raise ValueError("it is not of version 2")
    required = file.get("extensionsRequired", ())
    if needed := [one for one in required if not any(word in one for word in _HARMLESS)]:
        raise InputError(f"{name} needs {some(needed)}. Export it uncompressed, as plain glTF.")
    if "scene" not in file and len(scenes := file.get("scenes", ())) != 1:
        raise ValueError(f"it has {len(scenes)} scenes, and chooses none")
    meshes, accessors = (dict(enumerate(file.get(key, ()))) for key in ("meshes", "accessors"))
    _require_room(12 * sum(abs(one["count"]) for one in accessors.values()), name)
    placed = [*file["scenes"][file.get("scene", 0)].get("nodes", ())]
    for node in file.get("nodes", ()):
        placed += node.get("children", ())
        mesh = meshes[node["mesh"]] if "mesh" in node else {}
        morphed = any(node.get("weights", mesh.get("weights", ())))
        if morphed or "skin" in node or "EXT_mesh_gpu_instancing" in node.get("extensions", ()):
            raise InputError(f"{name} has a skin, morph or instances. Apply them, or export PLY.")
        for one in mesh.get("primitives", ()):
            if (mode := one.get("mode", _TRIANGLES)) in _LINES:
                continue
            if mode not in (_TRIANGLES, _STRIP) and (mode != _POINTS or "indices" in one):
                raise InputError(f"{name} has fans or indexed points. Export triangles, or PLY.")
            for index in one["attributes"]["POSITION"], one.get("indices"):
                own = None if index is None else accessors[index]
                if own and ("sparse" in own or "bufferView" not in own):
                    raise ValueError(f"its accessor {index} is sparse or compressed")
    if len(set(placed)) < len(placed):
        raise ValueError("a node has two parents")


def _require_room(size: int, name: str) -> None:
    if size > 2 * MAX_MESH_BYTES:
        raise InputError(f"The scene of {name} is too large to hold. Split it.")


def _keep_geometry(file: Any) -> None:
    """Drop names, cameras and lines, at which trimesh loses or misplaces what lies below."""
    for mesh in file.setdefault("meshes", []):
        kept = None, _POINTS, _TRIANGLES, _STRIP
        mesh["primitives"] = [one for one in mesh["primitives"] if one.get("mode") in kept]
        for one in mesh["primitives"]:
            if "NORMAL" in one["attributes"]:  # of points, trimesh hands on the colours alone
                one["attributes"]["COLOR_0"] = one["attributes"]["NORMAL"]
            else:
                one["attributes"].pop("COLOR_0", None)
    for node in file.get("nodes", ()):
        has_parts = "mesh" in node and file["meshes"][node["mesh"]]["primitives"]
        for key in node.keys() - {*_PLACEMENT, *(["mesh"] if has_parts else [])}:
            del node[key]


def _parts(file: Any, scene: Any, name: str) -> Iterator[TriangleMesh]:
    """Place each part. A ``trimesh.Scene`` would round transforms that are nearly rigid."""
    primitives = [one for mesh in file["meshes"] for one in mesh["primitives"]]
    numbers = dict(zip(scene["geometry"], range(len(primitives)), strict=True))
    matrices, found, size = {scene["base_frame"]: np.eye(4)}, [], 0
    for edge in scene["graph"]:
        parent, child = edge["frame_from"], edge["frame_to"]
        matrices[child] = matrices[parent] @ edge["matrix"]
        if key := edge.get("geometry"):  # a node's several parts are children with random names
            found.append((int(child if child.isdecimal() else parent), numbers[key], key, child))
            size += 8 * sum(np.size(scene["geometry"][key].get(k)) for k in ("vertices", "faces"))
    _require_room(size, name)
    for _, number, key, child in sorted(found):
        part, position = scene["geometry"][key], primitives[number]["attributes"]["POSITION"]
        vertices = part["vertices"].astype(np.float64)
        if file["accessors"][position].get("normalized"):
            vertices = np.maximum(vertices / np.iinfo(part["vertices"].dtype).max, -1)
        if "faces" in part:
            mesh = TriangleMesh(vertices, part["faces"].astype(np.int64, casting="safe"))
        else:
            mesh = TriangleMesh.cloud(vertices, part.get("vertex_colors"))
        if len(part.get("faces", vertices)):
            yield _placed(mesh, matrices[child], name)
