import contextlib
import io
import re
import struct

import numpy as np
import pytest
import trimesh
from trimesh.exchange.ply import load_ply

import panorai_scroliq as ps
from panorai_scroliq.mesh.files.ply import decode_ply

from ...scroll.surface_cases import errors, read

VERTICES = [[0, 0, 5], [9, 0, 5], [9, 9, 5], [0, 9, 5], [20, 0, 5]]
TRIANGLES, QUAD = [[0, 1, 2], [0, 2, 3]], [[0, 1, 2, 3]]


def ply(faces, form="ascii", vertices=VERTICES):
    header = (
        f"ply\nformat {form} 1.0\ncomment by hand\nelement vertex {len(vertices)}\n"
        + "".join(f"property double {axis}\n" for axis in "xyz")
        + f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    if form == "ascii":
        rows = [*vertices, *([len(face), *face] for face in faces)]
        return (header + "".join(" ".join(map(str, row)) + "\n" for row in rows)).encode()
    order = "<" if "little" in form else ">"
    body = [struct.pack(f"{order}3d", *vertex) for vertex in vertices]
    body += [struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces]
    return header.encode() + b"".join(body)


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("faces", [TRIANGLES, QUAD])
def test_every_form_gives_one_square(tmp_path, form, faces):
    (tmp_path / "square.PLY").write_bytes(ply(faces, form))
    np.testing.assert_allclose(
        errors(read(tmp_path), [[1, 8, 8], [8, 1, 9], [20, 0, 5]]), [3, 4, 11]
    )


@pytest.mark.parametrize(
    "content",
    [
        ply([*QUAD, [1, 4, 2]]),
        ply([[1, 4, 2], *QUAD]),
        ply([*QUAD, [1, 4, 2]], "binary_little_endian"),
        ply([[1, 4, 2], *QUAD], "binary_big_endian"),
        ply([[0, 1, 4, 2, 3], [0, 1, 2]]),
        ply([*TRIANGLES, [1.0, 4.0, 2.0]]).replace(b"\n", b" \n\n").replace(b"5 ", b"5\t"),
        b"\xef\xbb\xbf" + ply([*TRIANGLES, [1, 4, 2]]).replace(b"\n", b"\r\n") + b"\r\n",
    ],
    ids=range(7),
)
def test_any_polygons_and_line_ends(tmp_path, content):
    (tmp_path / "mesh.ply").write_bytes(content)
    assert errors(read(tmp_path), [[1, 8, 8], [12, 1, 9]]) == pytest.approx([3, 4])


TEXT, BINARY = ply(TRIANGLES), ply(TRIANGLES, "binary_little_endian")
FAULTS = [
    (b"not a mesh", "does not begin"),
    (ply([]), "no face"),
    (ply([[0, 1, 7]]), "outside"),
    (ply([[0, 1, -1]]), "outside"),
    (ply([[0, 1, 2**32 + 2]]), "outside"),
    (ply([[0, 1, 2.7]]), "2.7, which is no index"),
    (ply([[0, 1, 2], [0, 2]]), "face 1 .*under three"),
    (TEXT[:-8], "declares 7 rows, and 6 follow"),
    (TEXT + b"3 1 4 2\n", "declares 7 rows, and 8 follow"),
    (TEXT[:-3], "face 1 .*not as many numbers"),
    (TEXT.replace(b"3 0 1 2", b"4 0 1 2"), "face 0 .*not as many numbers"),
    (TEXT.replace(b"3 0 1 2", b"3 0 1 2 3"), "face 0 .*more numbers"),
    (TEXT.replace(b"9 9 5", b"9 9"), "vertex 2 .*cut short"),
    (TEXT.replace(b"9 9 5", b"9,5 9 5"), "9,5"),
    (TEXT.replace(b"9 9 5", b"9 nan 5"), "not finite"),
    (TEXT.replace(b"double z", b"double w"), "lack x, y or z"),
    (TEXT.replace(b"double z", b"real z"), "header has the line"),
    (TEXT.replace(b"face 2", b"face -2"), "header has the line"),
    (TEXT[:70], "cut short within its header"),
    (BINARY[:70], "cut short within its header"),
    (BINARY[:-3], "cut short"),
    (BINARY[:-26], "cut short"),
    (BINARY.replace(b"vertex 5", b"vertex " + b"9" * 18), "cut short"),
    (BINARY + BINARY[-13:], "13 bytes more"),
    (ply([*QUAD, [1, 4, 2]], "binary_little_endian")[:-1], "cut short"),
    (ply([[0, 1, 2], *QUAD, [0, 1]], "binary_little_endian"), "face 2 .*under three"),
]


@pytest.mark.parametrize(("content", "cause"), FAULTS, ids=range(len(FAULTS)))
def test_a_faulty_file_is_refused(tmp_path, content, cause):
    (tmp_path / "mesh.ply").write_bytes(content)
    with pytest.raises(ps.InputError, match=rf"mesh\.ply.*{cause}"):
        read(tmp_path)


def test_no_cut_or_changed_byte_gives_another_error():
    for content in TEXT, BINARY:
        for at in range(len(content) - 1):
            with pytest.raises(ps.InputError):
                decode_ply(content[:at], "mesh")
            for byte in b"\xff9 \n":
                with contextlib.suppress(ps.InputError):
                    decode_ply(content[:at] + bytes([byte]) + content[at + 1 :], "mesh")


def test_the_same_numbers_as_trimesh_reads_and_digests_hold():
    ball = trimesh.creation.icosphere(1)
    ball.visual.face_colors = [1, 2, 3, 4]
    mixed = [*QUAD, [0, 1, 4, 2, 3], [1, 4, 2], [3, 2, 1, 0], [4, 3, 2, 1, 0, 2]]
    textured = TEXT.replace(b"end_h", b"property list uchar float texcoord\nend_h")
    textured = re.sub(rb"(?m)^3 0 .*", rb"\g<0> 6 0 0 0.5 1 1 1 9 9", textured)
    exported = [ball.export(file_type="ply", encoding=form) for form in ("ascii", "binary")]
    for content in *exported, ply(mixed), textured:
        expected = load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
        mesh = decode_ply(content, "mesh")
        np.testing.assert_array_equal(mesh.vertices, expected["vertices"])
        np.testing.assert_array_equal(mesh.faces, expected["faces"])
