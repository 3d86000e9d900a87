import struct

import numpy as np
import pytest

import panorai_scroliq as ps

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
        ply([[0, 1, 4, 2, 3], [0, 1, 2]]),
        b"\xef\xbb\xbf" + ply([*TRIANGLES, [1, 4, 2]]).replace(b"\n", b"\r\n") + b"\r\n",
    ],
    ids=range(4),
)
def test_text_with_any_polygons_and_line_ends(tmp_path, content):
    (tmp_path / "mesh.ply").write_bytes(content)
    assert errors(read(tmp_path), [[1, 8, 8], [12, 1, 9]]) == pytest.approx([3, 4])


@pytest.mark.parametrize(
    "content",
    [
        b"not a mesh",
        ply([]),
        ply([[0, 1, 7]]),
        ply([[0, 1, -1]]),
        ply(TRIANGLES)[:-8],
        ply(TRIANGLES)[:-3],
        ply(TRIANGLES).replace(b"9 9 5", b"9,5 9 5"),
        ply(TRIANGLES).replace(b"9 9 5", b"9 nan 5"),
        ply(TRIANGLES, "binary_little_endian")[:-3],
        ply([*QUAD, [1, 4, 2]], "binary_little_endian"),
    ],
    ids=range(10),
)
def test_a_faulty_file_is_refused(tmp_path, content):
    (tmp_path / "mesh.ply").write_bytes(content)
    with pytest.raises(ps.InputError, match=r"mesh\.ply"):
        read(tmp_path)
