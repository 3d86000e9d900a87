import contextlib
import io
import json
import zipfile

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import panorai_scroliq as ps
from panorai_scroliq.sphere.poses.text_formats import read_pairs

from ...io.mutations import damaged

# The quaternion w = 0.8, z = 0.6 turns about z, with cosine 0.28 and sine 0.96.
ROTATIONS = [np.eye(3), [[0.28, -0.96, 0], [0.96, 0.28, 0], [0, 0, 1]]]
TRANSLATIONS = [[1, 2, 3], [4, 5, 6.5]]
TUM = "# timestamp tx ty tz qx qy qz qw\n1.50 1 2 3 0 0 0 1\n2.0 4 5 6.5 0 0 0.6 0.8\n"
COLMAP = (
    "# IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME\n"
    "7 1 0 0 0 1 2 3 1 1.5.jpg\n\n"
    "3 0.8 0 0 0.6 4 5 6.5 1 2.PNG\n10.5 20.5 -1 3 4 7 1 1 -1 2 2 5 8 8 -1\n"
)
CSV = "sample,qw,qx,qy,qz,tx,ty,tz\n1.5,1,0,0,0,1,2,3\n2,0.8,0,0,0.6,4,5,6.5\n"


def npz(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


NPZ = npz(sample=["1.5", "2"], rotation=ROTATIONS, translation=TRANSLATIONS, extra=[None])
WXYZ = npz(timestamp=[1.5, 2], quaternion=[[1, 0, 0, 0], [0.8, 0, 0, 0.6]], t=TRANSLATIONS)


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("poses")

    def write(name, content):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return write


@pytest.mark.parametrize(
    ("name", "content", "options", "convention"),
    [
        ("a.txt", TUM, {}, "camera_to_world"),
        ("a.txt", "\ufeffRun 3\r\n" + TUM.replace("\n", "\r\n\r\n"), {}, "camera_to_world"),
        ("a.txt", TUM.replace(" ", "\t").replace(".", ","), {}, "camera_to_world"),
        ("a.tum", TUM.replace(" ", ", ").replace("1.50", "1.5e+00"), {}, "camera_to_world"),
        ("a.txt", TUM.partition("\n")[2], {"format": "tum"}, "camera_to_world"),
        ("images.txt", COLMAP, {}, "world_to_camera"),
        ("a.txt", COLMAP.partition("\n")[2].replace("\n\n", "\n"), {}, "world_to_camera"),
        ("a.csv", CSV, {}, None),
        ("a.CSV", CSV.upper().replace(",", ";").replace("0.", "0,").replace("6.", "6,"), {}, None),
        (
            "a.csv",
            "id,name,r11,r12,r13,r21,r22,r23,r31,r32,r33,x,y,z\n"
            "9,1.5.jpg,1,0,0,0,1,0,0,0,1,1,2,3\n8,2.jpg,0.28,-0.96,0,0.96,0.28,0,0,0,1,4,5,6.5",
            {"convention": "world_to_camera"},
            "world_to_camera",
        ),
        ("a.npz", NPZ, {}, None),
        ("a.npz", WXYZ, {"quaternion_order": "wxyz"}, None),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_every_format_gives_the_same_poses(write, name, content, options, convention):
    path = write(name, content)
    poses = ps.read_poses(path, **options)
    assert poses.sample.values.tolist() == ["1.5", "2"]
    assert_allclose(poses.rotation, ROTATIONS, atol=1e-15)
    assert_allclose(poses.translation, TRANSLATIONS)
    assert poses.attrs.get("convention") == convention
    xr.testing.assert_identical(ps.read_poses(path, **json.loads(json.dumps(poses.reading))), poses)


def test_a_colmap_folder_and_names_with_spaces(tmp_path):
    (tmp_path / "images.bin").touch()
    with pytest.raises(ps.InputError, match="is cut off"):
        ps.read_poses(tmp_path)
    (tmp_path / "images.txt").write_text(COLMAP.replace("1.5.jpg", "day 1/a b c.jpg"))
    assert ps.read_poses(tmp_path).sample.values.tolist() == ["day 1/a b c", "2"]


def huge_npz():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in ("sample.npy", "rotation.npy"):
            with archive.open(name, "w") as member:
                header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3, 3)}
                np.lib.format.write_array_header_1_0(member, header)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", TUM.partition("\n")[2], {}, "never guessed"),
        ("a.tum", TUM.replace("qx qy qz qw", "qw qx qy qz"), {}, "heading with tx ty tz qw"),
        ("a.csv", "id,qw,qx,qy,qz\na,1,0,0,0\na,1,0,0,0", {}, "line 3 repeats .*'a' of .*line 2"),
        ("a.txt", TUM.replace("0.8", "8"), {}, "line 3 has a quaternion of length 8"),
        ("a.txt", TUM.replace(" 0.8", ""), {}, "line 3, column qw is empty"),
        ("a.txt", TUM.replace("1.50", "one"), {}, "line 2 begins with 'one'"),
        ("a.tum", "# nothing\n", {}, "holds no pose"),
        ("images.txt", COLMAP.replace(" 1 2.PNG", ""), {}, "line 4 is neither"),
        ("images.txt", TUM.partition("\n")[2], {}, "line 1 is neither"),
        ("a.csv", CSV.replace("qw,qx,qy,qz", "q0,q1,q2,q3"), {}, "no header"),
        ("a.csv", CSV.replace("tz", "height"), {}, "named 'tz'"),
        ("a.csv", CSV.replace("sample", "what"), {}, "no column of labels"),
        ("a.csv", CSV, {"quaternion_order": "xyzw"}, "no array 'quaternion'"),
        ("a.npz", WXYZ, {}, "never guessed"),
        ("a.npz", NPZ[:200], {}, "cut off"),
        ("a.npz", huge_npz(), {}, "claims the shape"),
        ("a.npz", npz(sample=np.array(["a"], object), rotation=[np.eye(3)]), {}, "pickled"),
        ("a.npz", npz(sample=["a"], rotation=ROTATIONS), {}, "rotation in the shape"),
        ("a.npz", npz(other=[np.eye(4)]), {}, "has the arrays 'other'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_is_ambiguous_or_faulty_is_refused_by_name(write, name, content, options, message):
    with pytest.raises(ps.InputError, match=f"{name}.*{message}"):
        ps.read_poses(write(name, content), **options)


def test_a_faulty_row_can_fail_its_sample_alone(write, tmp_path):
    sound = ps.read_poses(write("a.txt", TUM))
    path = write("b.txt", TUM.replace("6.5", "nan"))
    faulty = ps.read_poses(path, on_error="record")
    ps.write_store(faulty, tmp_path / "kept.zarr")
    for poses in (faulty, ps.open_store(tmp_path / "kept.zarr")):
        result = ps.pose_metrics(poses, sound, on_error="record").compute()
        assert result.status.values.tolist() == ["ok", "failed"]
        assert "b.txt, line 3, column tz" in result.reason.values[1]
    for sides, on_error in (((faulty, sound), "raise"), ((sound, faulty), "record")):
        with pytest.raises(ps.InputError, match="line 3"):
            ps.pose_metrics(*sides, on_error=on_error)
    assert ps.read_poses(path, samples=["1.5"]).sizes["sample"] == 1


def test_one_model_s_fault_is_not_another_s(write):
    sound = ps.read_poses(write("a.txt", TUM))
    faulty = ps.read_poses(write("b.txt", TUM.replace("6.5", "?")), on_error="record")
    result = ps.pose_metrics(xr.concat([sound, faulty], "model"), sound, on_error="record")
    assert result.status.values.tolist() == [["ok", "ok"], ["ok", "failed"]]


def test_rows_marked_invalid_may_hold_anything(write):
    poses = ps.read_poses(write("a.csv", "sample,qw,qx,qy,qz,valid\na,1,0,0,0,TRUE\nb,,,,,0"))
    assert poses.valid.values.tolist() == [True, False]


def test_samples_are_selected_by_label_or_as_they_are_written(write):
    path = write("a.txt", TUM)
    for samples in (["2", "1.5"], [2.0, "1.50"], write("split.txt", "2.0\n1.5\n")):
        assert ps.read_poses(path, samples=samples).sample.values.tolist() == ["2", "1.5"]
    with pytest.raises(ps.InputError, match="lacks 1"):
        ps.read_poses(path, samples=["2", "9"])
    assert ps.read_poses(path, samples=["2", "9"], missing_ok=True).sizes["sample"] == 1


@pytest.mark.parametrize(
    "text",
    [
        'a.jpg b.jpg\n"c d" a.jpg\n',
        '\ufeff# pairs\r\nimage0 image1\r\na.jpg\tb.jpg 0 0 1.5e3\r\n\r\n"c d",a.jpg',
        "My pairs\nscore;Second;First\n1;b.jpg;a.jpg\n2;a.jpg;c d\n",
    ],
)
def test_lists_of_pairs(write, text):
    assert read_pairs(write("pairs.txt", text)) == [("a.jpg", "b.jpg"), ("c d", "a.jpg")]


@pytest.mark.parametrize("line", ["c", "c d e"])
def test_a_line_that_is_no_pair_is_refused(write, line):
    with pytest.raises(ps.InputError, match="line 2"):
        read_pairs(write("pairs.txt", f"a b\n{line}\n"))


def test_pairs_of_a_model_meet_a_file_of_relative_poses(write):
    pairs = write("pairs.txt", "1.5.jpg 2.png\n2.png 1.5.jpg\n")
    reference = ps.read_poses(write("images.txt", COLMAP), pairs=pairs)
    # t = (4, 5, 6.5) - R (1, 2, 3)
    table = "first,second,qw,qx,qy,qz,tx,ty,tz\n1.5.jpg,2.png,0.8,0,0,0.6,5.64,3.48,3.5\n"
    prediction = ps.read_poses(
        write("a.csv", table), convention="world_to_camera", pairs=pairs, missing_ok=True
    )
    assert_allclose(ps.pose_metrics(prediction, reference).pose_error_deg, [0, np.nan], atol=1e-12)


def test_a_faulty_row_fails_the_pairs_that_use_it(write):
    text, pairs = TUM + "3 0 0 0 0 0 0 1\n", [(1.5, 3), (3, 2), (1.5, 4)]
    reference = ps.read_poses(write("a.txt", text + "4 1 0 0 0 0 0 1"), pairs=pairs)
    faulty = write("b.txt", text.replace("6.5", "?"))
    prediction = ps.read_poses(faulty, pairs=pairs, missing_ok=True, on_error="record")
    result = ps.pose_metrics(prediction, reference, on_error="record")
    assert result.status.values.tolist() == ["ok", "failed", "missing"]
    assert "line 3" in result.reason.values[1]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.tum", TUM), ("images.txt", COLMAP), ("a.csv", CSV), ("a.npz", NPZ)],
    ids=["tum", "colmap", "csv", "npz"],
)
@settings(max_examples=100)
@given(st.data())
def test_a_damaged_file_gives_poses_or_our_error(write, name, content, data):
    path = write(name, data.draw(damaged(content if name == "a.npz" else content.encode())))
    with contextlib.suppress(ps.InputError):
        poses = ps.read_poses(path)
        assert_allclose(np.linalg.det(poses.rotation), 1)


@settings(max_examples=100)
@given(damaged(b"first,second\na,b\n") | damaged(b'a b\n"c d" e 1\n'))
def test_a_damaged_list_gives_pairs_or_our_error(write, content):
    with contextlib.suppress(ps.InputError):
        assert all(len(pair) == 2 for pair in read_pairs(write("pairs.txt", content)))
