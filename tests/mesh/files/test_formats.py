"""glTF, STL, OFF and the files of point clouds."""

import base64
import contextlib
import json
import struct

import numpy as np
import pytest
import trimesh

import panorai_scroliq as ps
from panorai_scroliq.io.ambiguity import as_declared
from panorai_scroliq.mesh.files import lists, scenes
from panorai_scroliq.mesh.files.ply import decode_ply

from ...io.picture_files import npy, put
from .test_ply import QUAD, ply

CORNERS = np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]], "<f4")
FACES = [[0, 1, 2], [0, 2, 3]]
PADDED = np.pad(CORNERS, ((0, 0), (1, 0))).tobytes()
BUFFER = PADDED + bytes([0, 1, 2, 0, 2, 3])


def load(folder, name, content, beside=()):
    put(folder, {name: content} | dict(beside))
    shape = ps.read_meshes(folder / name).mesh.compute(scheduler="sync").item()
    if isinstance(shape, Exception):
        raise shape
    return shape.mesh


def cloud_ply(rows):
    keys = ["x", "y", "z", "nx", "ny", "nz"][: rows.shape[1]]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    lines += [*(f"property double {key}" for key in keys), "element face 0", "end_header\n"]
    return "\n".join(lines).encode() + rows.astype("<f8").tobytes()


def gltf(mode=4, node=(), accessor=(), uri=None, parent=(), **changes):
    """A rectangle, turned a quarter about z after doubling x, in a parent that lifts it."""
    child = {"mesh": 0, "rotation": [0, 0, 0.5**0.5, 0.5**0.5], "scale": [2, 1, 1]}
    vertices = {"bufferView": 0, "byteOffset": 4, "componentType": 5126, "count": 4, "type": "VEC3"}
    document = {
        "asset": {"version": "2.0"},
        "scene": 1,
        "scenes": [{"nodes": [2]}, {"nodes": [0]}],
        "nodes": [
            {"matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 7, 1], "children": [1]}
            | dict(parent),
            child | {"translation": [5, 0, 0]} | dict(node),
            {"mesh": 0},
        ],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1, "mode": mode}]}],
        "accessors": [
            vertices | dict(accessor),
            {"bufferView": 1, "componentType": 5121, "count": 6, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteLength": 64, "byteStride": 16},
            {"buffer": 0, "byteOffset": 64, "byteLength": 6},
        ],
        "buffers": [{"uri": uri or "data:;base64," + base64.b64encode(BUFFER).decode()}],
    }
    return json.dumps(document | changes).encode()


def parts(*modes, **attributes):
    return {"primitives": [{"attributes": {"POSITION": 0} | attributes, "mode": m} for m in modes]}


def glb():
    text = gltf(buffers=[{}])
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", 70, b"BIN") + BUFFER
    return struct.pack("<4s2I", b"glTF", 2, 12 + len(body)) + body


def pcd(form):
    header = "# PCD\nFIELDS x y z _ normal_x normal_y normal_z\nSIZE 4 4 4 1 4 4 4\n"
    header += f"TYPE F F F U F F F\nCOUNT 1 1 1 2 1 1 1\nPOINTS 4\nDATA {form}\n"
    rows = [(*corner, 9, 9, 0, 0, 1) for corner in CORNERS.tolist()]
    if form == "ascii":
        return (header + "".join(" ".join(map(str, row)) + "\n" for row in rows)).encode()
    return header.encode() + b"".join(struct.pack("<3f2B3f", *row) for row in rows)


PLACED = [[5, 0, 7], [5, 4, 7], [4, 4, 7], [4, 0, 7]]
RECTANGLE = trimesh.Trimesh(CORNERS, FACES)
STL, TEXT_STL = RECTANGLE.export(file_type="stl"), RECTANGLE.export(file_type="stl_ascii").encode()
OFF = b"OFF\n# by hand\n4 1 0\n0 0 0\n2 0 0\n2 1 0 # a corner\n0 1 0\n4 0 1 2 3 255 0 0\n"
XYZ = b"0 0 0 9\n2 0 0 9\n2 1 0 9\n0 1 0 9\n"
MLP = b'<MeshLabProject><MLMesh filename="scan1.ply"><MLMatrix44>%s</MLMatrix44></MLMesh>'
MLP = MLP % b"0 -1 0 5\n2 0 0 0\n0 0 1 7\n0 0 0 1" + b"</MeshLabProject>"


@pytest.mark.parametrize(
    ("name", "content", "faces"),
    [
        ("a.glb", glb(), FACES),
        ("a.gltf", gltf(), FACES),
        ("a.gltf", b"\xef\xbb\xbf" + gltf(uri="data/my%20a.bin") + b"\r\n", FACES),
        ("a.gltf", gltf(meshes=[parts(1, 5)]), [[0, 1, 2], [3, 2, 1]]),
        ("a.gltf", gltf(meshes=[parts(0)], extensionsRequired=["KHR_materials_unlit"]), []),
        ("a.gltf", gltf(parent={"name": "world"}, node={"name": "7"}), FACES),
        ("a.gltf", gltf(parent={"camera": 0}, cameras=[{}]), FACES),
        ("a.gltf", gltf(parent={"mesh": 1}, meshes=[parts(5), parts(3)]), [[0, 1, 2], [3, 2, 1]]),
    ],
    ids=range(8),
)
def test_a_scene_is_put_in_its_place(tmp_path, name, content, faces):
    mesh = load(tmp_path, name, content, {"data/my a.bin": BUFFER})
    np.testing.assert_allclose(mesh.vertices, PLACED, atol=1e-12)
    assert mesh.faces.tolist() == faces


def test_parts_come_by_node_and_primitive_and_are_not_rounded(tmp_path):
    nodes = [
        {"mesh": at % 2, "translation": [0, 0, at], "scale": [1 + 1e-6] * 3} for at in range(12)
    ]
    scene = {"scene": 0, "scenes": [{"nodes": [5, *range(6, 12), *range(5)]}], "nodes": nodes}
    indexed = {"attributes": {"POSITION": 0}, "indices": 1}
    meshes = [{"primitives": [indexed, *parts(5)["primitives"]]}, parts(5)]
    mesh = load(tmp_path, "a.gltf", gltf(meshes=meshes, **scene))
    assert mesh.vertices[::4, 2].tolist() == np.repeat(range(12), [2, 1] * 6).tolist()
    assert (mesh.faces[1::2, 0] % 4).tolist() == [0, 3, 3] * 6
    assert mesh.vertices[1, 0] == 2 * (1 + 1e-6)


def test_points_keep_their_normals_and_their_scale(tmp_path):
    cloud = load(tmp_path, "a.gltf", gltf(scene=0, meshes=[parts(0, NORMAL=0)]))
    assert cloud.normals.tolist() == CORNERS.tolist()
    small = {"componentType": 5121, "normalized": True, "byteOffset": 5}  # 2.0 ends in the byte 64
    cloud = load(tmp_path, "a.gltf", gltf(scene=0, meshes=[parts(0, COLOR_0=0)], accessor=small))
    assert (cloud.vertices[1].tolist(), cloud.normals) == ([0, 0, 64 / 255], None)


def test_a_scene_of_many_copies_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "MAX_MESH_BYTES", 100)
    assert len(load(tmp_path, "a.gltf", gltf()).faces) == 2
    with pytest.raises(ps.InputError, match="too large"):
        load(tmp_path, "a.gltf", gltf(parent={"mesh": 0}))


def test_a_concave_face_of_an_off_file_keeps_its_area(tmp_path):
    floor = b"OFF\n6 1 0\n2 0 0\n2 1 0\n1 1 0\n1 2 0\n0 2 0\n0 0 0\n6 0 1 2 3 4 5\n"
    mesh = load(tmp_path, "a.off", floor)
    assert trimesh.triangles.area(mesh.vertices[mesh.unfolded]).sum() == 3
    assert trimesh.load_mesh(tmp_path / "a.off").area == 4  # the reason for our own reader


def test_the_scans_of_a_project_are_one_sample_in_their_places(tmp_path):
    scan = cloud_ply(np.c_[CORNERS, [[1, 1, 0]] * 4])
    mesh = load(tmp_path, "hall/scan_alignment.mlp", MLP, {"hall/scan1.ply": scan})
    assert (mesh.vertices.tolist(), mesh.normals[0].tolist()) == (PLACED, [-2, 1, 0])
    assert ps.read_meshes(tmp_path).mesh.sel(sample="hall").values.item().mesh.vertices.shape == (
        4,
        3,
    )


SAME = [
    ("a.stl", STL, FACES),
    ("a.STL", b"solid" + STL[5:], FACES),
    ("a.stl", b"\xef\xbb\xbf" + TEXT_STL.upper().replace(b"\n", b"\r\n"), FACES),
    ("a.stl", TEXT_STL.replace(b"solid", b"solid vertex \xe9").replace(b"\n", b"\r"), FACES),
    ("a.stl", TEXT_STL.replace(b"endfacet", b"endfacet\nendsolid a\nsolid a", 1), FACES),
    ("a.off", OFF, FACES),
    ("a.off", OFF.replace(b"\n# by hand\n", b""), FACES),  # as in ModelNet
    ("a.ply", cloud_ply(CORNERS), []),
    ("a.pcd", pcd("ascii"), []),
    ("a.pcd", pcd("binary") + bytes(99), []),
    ("a.xyz", XYZ, []),
    ("a.xyz", b"//X,Y,Z,R\r\n" + XYZ.replace(b" ", b","), []),
    ("a.npy", npy(CORNERS), []),
]


@pytest.mark.parametrize(("name", "content", "faces"), SAME, ids=range(len(SAME)))
def test_every_form_gives_one_rectangle(tmp_path, name, content, faces):
    mesh = load(tmp_path, name, content)
    assert (mesh.vertices.tolist(), mesh.faces.tolist()) == (CORNERS.tolist(), faces)
    assert mesh.normals.tolist() == [[0, 0, 1]] * 4 if "pcd" in name else mesh.normals is None


FAULTS = [
    ("a.glb", glb().replace(b"glTF\2", b"glTF\1"), "version 2"),
    ("a.glb", glb()[:-1], "its header declares"),
    ("a.gltf", gltf(extensionsRequired=["KHR_draco_mesh_compression"]), "needs 'KHR_draco"),
    ("a.gltf", gltf(accessor={"sparse": {}}), "sparse"),
    ("a.gltf", gltf(accessor={"count": 10**12}), "too large"),
    ("a.gltf", gltf(accessor={"count": 5}), "beyond its buffer"),
    ("a.gltf", gltf(6), "fans"),
    ("a.gltf", gltf(0), "indexed points"),
    ("a.gltf", gltf(asset={"version": "1.0"}), "version 2"),
    ("a.gltf", gltf().replace(b'"scene": 1,', b""), "2 scenes, and chooses none"),
    ("a.gltf", gltf().replace(b'"bufferView": 0,', b""), "compressed"),
    ("a.gltf", gltf(node={"extensions": {"EXT_mesh_gpu_instancing": {}}}), "instances"),
    ("a.gltf", gltf(node={"skin": 0}), "skin"),
    ("a.gltf", gltf(node={"weights": [1]}), "morph"),
    ("a.gltf", gltf(node={"children": [0]}), "two parents"),
    ("a.gltf", gltf(node={"mesh": -1}), "malformed"),
    ("a.gltf", gltf(meshes=[parts(0, 5)]), "both faces and a point cloud"),
    ("a.gltf", gltf(1), "no face and no point"),
    ("a.gltf", gltf(uri="a.bin"), "needs 'a.bin'"),
    ("a.gltf", gltf(uri="%2e%2e/a.bin"), "not in its folder"),
    ("a.gltf", gltf(uri="memory://a.bin"), "not in its folder"),
    ("a.stl", STL[:-1], "183 bytes where a binary file with its header has 184"),
    ("a.stl", TEXT_STL.partition(b"endsolid")[0], "cut short"),
    ("a.stl", TEXT_STL.replace(b"endloop", b"vertex 1 1 1 endloop", 1), "three vertices"),
    ("a.stl", TEXT_STL.replace(b"endloop", b"vertex 1 1 1\n" * 3, 1), "three vertices"),
    ("a.stl", TEXT_STL.replace(b"2.0", b"2,0"), "three numbers"),
    ("a.off", b"4" + OFF, "does not begin"),
    ("a.off", OFF[:-18], "declares 5 rows, and 4 follow"),
    ("a.obj", b"v 0 0 0\n", "Save a point cloud as PLY"),
    ("a.ply", ply(QUAD).replace(b"face", b"tristrips"), "strips"),
    ("a.ply", ply(QUAD).replace(b"face", b"polygon"), "no element 'face'"),
    ("a.pcd", pcd("binary_compressed"), "uncompressed"),
    ("a.xyz", b"1,5 2,5 3,5\n", "5 2"),
    ("a.xyz", XYZ[:-5], "number of columns changed"),
    ("a.npy", npy(np.ones((2, 2, 3))), r"Save points as \(n, 3\)"),
]


@pytest.mark.parametrize(("name", "content", "cause"), FAULTS, ids=range(len(FAULTS)))
def test_a_faulty_file_is_refused(tmp_path, name, content, cause):
    with pytest.raises(ps.InputError, match=f"{name}.*{cause}"):
        load(tmp_path, name, content)


@pytest.mark.thorough
def test_no_cut_or_changed_byte_gives_another_error():
    for decode, content in [
        (lambda *given: scenes.decode_gltf(*given, lambda _: b""), glb()),
        (lambda *given: scenes.decode_project(*given, lambda _: cloud_ply(CORNERS)), MLP),
        (decode_ply, ply([*QUAD, [1, 4, 2]], "binary_big_endian")),
        (lists.decode_stl, STL),
        (lists.decode_stl, TEXT_STL),
        (lists.decode_off, OFF),
        (lists.decode_pcd, pcd("binary")),
        (lists.decode_xyz, XYZ),
        (lists.decode_npy, npy(CORNERS)),
    ]:
        with pytest.raises(ps.InputError):
            decode(content[:-12] if content is not XYZ else b"", "mesh")
        for at in range(len(content)):
            for rest in b"", *(bytes([byte]) + content[at + 1 :] for byte in b"\xff9- "):
                with contextlib.suppress(ps.InputError):
                    decode(content[:at] + rest, "mesh")


def test_copies_and_masks_are_no_samples_nor_new_types_for_old_runs(tmp_path):
    put(tmp_path, {"a.ply": ply(QUAD), "a.stl": STL, "b.off": OFF, "seen.npy": npy(CORNERS)})
    assert ps.read_meshes(tmp_path).sample.values.tolist() == ["a", "b"]
    with as_declared():
        assert ps.read_meshes(tmp_path).sample.values.tolist() == ["a"]
        assert ps.read_meshes(tmp_path / "b.off").sample.values.tolist() == ["b"]
