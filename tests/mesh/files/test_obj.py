import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import panorai_scroliq as ps
from panorai_scroliq.mesh.files.polygons import decode_obj

from ...scroll.surface_cases import errors, read, spec_of

SQUARE = "v 0 0 5\nv 9 0 5\nv 9 9 5\nv 0 9 5\n"


def test_a_triangle_that_is_a_line(tmp_path):
    (tmp_path / "line.OBJ").write_text("v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n")
    (tmp_path / "line.tif").write_bytes(b"a texture")
    result = ps.surface_residuals(read(tmp_path), spec_of([1.5, 1, 0])).compute()
    assert (result.error_voxels.item(), result.mesh.item()) == (1, "line.OBJ")
    assert np.isnan([result.row, result.column, result.winding]).all()
    assert np.isfinite(result.control_error_voxels).all()


def test_a_level_scales_the_vertices(tmp_path):
    (tmp_path / "square.obj").write_text(SQUARE + "f 1 2 3 4")
    assert errors(read(tmp_path / "square.obj", level=1), [17, 1, 14]) == 4


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + "f 1 2 3\nf 1 3 4",
        SQUARE + "f 1 2 3 4",
        SQUARE + "vt 0 0\nf 1/1 2/1 3/1\nf 1//1 3/1/1 4//1",
        "v 0 0 5\nvn 0 0 1\nv 9 0 5\nv 9 9 5\nf -3 -2 -1\nv 0 9 5\nf -4 3 -1",
        "\ufeff" + SQUARE.replace("\n", " 1 0 0\r\n\r\n") + "g f_1\r\n\tf  1 2 \\\r\n3 4 # é\r\n",
        "# C:\\scans\\\n" + SQUARE + "mtllib a/b.mtl\nf 1 2 3 4",
    ],
)
def test_every_spelling_gives_one_square(text):
    mesh = decode_obj(text.encode(), "mesh")
    assert mesh.vertices.tolist() == [[0, 0, 5], [9, 0, 5], [9, 9, 5], [0, 9, 5]]
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no face"),
        ("f 1 2", "line 5"),
        ("f 1 2 x", "line 5"),
        ("f 1 2 2.7", "line 5"),
        ("f 1 2 3\nf 1/1 3/1 ", "line 6"),
        ("f 1 2 3\nv 1 2", "line 6"),
        ("f 1 2 3\n" + "\0" * 9, "half-written"),
        ("v 1,5 2 3", "line 5.*decimal points"),
        ("v 1_0 2 3", "line 5"),
        ("v 1/2 2 3", "line 5"),
        ("f 1 2 " + "9" * 30, "line 5"),
        ("f 0 1 2", "outside"),
        ("f 1 2 5", "outside"),
        ("f 1 2 -5", "outside"),
        ("v nan 0 0\nf 1 2 3", "vertex 5 is not finite"),
        ("v 1e200 0 0\nf 1 2 5", "no voxel"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, text, message):
    (tmp_path / "mesh.obj").write_text(SQUARE + text)
    with pytest.raises(ps.InputError, match=f"mesh.obj.*{message}"):
        read(tmp_path / "mesh.obj")


WORDS = st.sampled_from([b"1", b"2", b"-1", b"0", b"3/1", b"2//", b"1e999", b".", b"\\", b"#"])
LINES = st.tuples(
    st.sampled_from([b"v", b"f", b"vn"]), st.lists(WORDS | st.binary(max_size=2), max_size=5)
)


@settings(max_examples=300)
@given(st.lists(LINES, max_size=3))
def test_any_file_gives_a_sound_mesh_or_our_error(lines):
    content = b"\n".join(b" ".join([keyword, *words]) for keyword, words in lines)
    with contextlib.suppress(ps.InputError):
        mesh = decode_obj(f"{SQUARE}f 1 2 3\n".encode() + content, "mesh")
        assert mesh.faces.min() >= 0
        assert np.isfinite(mesh.vertices[mesh.faces]).all()
