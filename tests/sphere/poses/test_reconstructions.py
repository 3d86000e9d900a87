"""The files of COLMAP, nerfstudio and OpenSfM, and all pairs of their cameras."""

import json
import struct
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps

NAMES = ["f10", "f2", "f1", "f3"]
TURNS = Rotation.from_rotvec(np.random.default_rng(0).normal(size=(4, 3)))
SHIFTS = np.random.default_rng(1).normal(size=(4, 3))  # world to camera
APPLIED = np.array([[1, 0, 0, 0.5], [0, 0, 1, 0], [0, -1, 0, 2], [0, 0, 0, 1]])


def colmap():
    content = struct.pack("<Q", len(NAMES))
    for i, name in enumerate(NAMES):
        pose = *TURNS[i].as_quat(scalar_first=True), *SHIFTS[i]
        content += struct.pack("<I7dI", i + 1, *pose, 1) + f"{name}.JPG\0".encode()
        content += struct.pack("<Q", i) + struct.pack("<ddq", 1.5, 2.5, -1) * i
    return content


def nerfstudio(folder="./images", rows=range(4)):
    frames = []
    for i in rows:
        to_camera = np.block([[TURNS[i].as_matrix(), SHIFTS[i, :, None]], [0, 0, 0, 1]])
        matrix = APPLIED @ np.linalg.inv(to_camera) @ np.diag([1, -1, -1, 1])
        matrix[:3, 3] *= 3
        frames += [{"file_path": f"{folder}/{NAMES[i]}.png", "transform_matrix": matrix.tolist()}]
    return {"frames": frames, "applied_transform": APPLIED[:3].tolist(), "applied_scale": 3}


def opensfm(rows=range(4)):
    poses = zip(TURNS.as_rotvec().tolist(), SHIFTS.tolist(), strict=True)
    shots = [{"rotation": turn, "translation": shift} for turn, shift in poses]
    rig = {"left": {"rotation": [0, 1, 0], "translation": [1, 0, 0]}}  # which a shot includes
    return {"shots": {f"{NAMES[i]}.jpg": shots[i] for i in rows}, "rig_cameras": rig}


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return name


@pytest.fixture(autouse=True)
def projects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("colmap/sparse/0/images.bin", colmap())
    save("nerf/transforms.json", nerfstudio())
    save("sfm/reconstruction.json", [opensfm()])


@pytest.fixture
def score(command):
    def run(prediction, reference, *flags):
        sides = "--prediction", prediction, "--reference", reference
        return json.loads(command("score", "pose", *sides, *flags, "--format", "json").out)

    return run


@pytest.mark.parametrize("path", ["colmap", "colmap/sparse", "nerf", "sfm/reconstruction.json"])
def test_each_tool_gives_the_same_cameras(path):
    truth = ps.poses(TURNS, translation=SHIFTS, samples=NAMES, convention="world_to_camera")
    poses = ps.read_poses(path)
    assert ps.pose_metrics(poses, truth, compare_as="camera_to_world").pose_error_deg.max() < 1e-9
    ours, theirs = (ps.relative_poses(side, "all") for side in (poses, truth))
    assert_allclose(ours.translation, theirs.translation)
    assert ps.read_poses(path, **poses.reading).identical(poses)


def test_exported_cameras_of_nerfstudio():
    frames = [{"file_path": "/data/images_2/cam0/a.png", "transform": np.eye(4)[:3].tolist()}]
    poses = ps.read_poses(save("transforms_eval.json", frames))
    assert_allclose(poses.rotation.sel(sample="cam0/a"), np.diag([1, -1, -1]))
    assert_allclose(ps.read_poses("transforms_eval.json", axes="opencv").rotation[0], np.eye(3))


@pytest.mark.parametrize("pairs", [None, "all"])
def test_a_folder_that_one_side_names_is_no_obstacle(pairs):
    train, test = (save(f"{x}.json", nerfstudio(f"./{x}")) for x in ("train", "test"))
    train, test, bare = (ps.read_poses(path, pairs=pairs) for path in (train, test, "nerf"))
    for sides in (train, bare), (bare, train):
        assert ps.pose_metrics(*sides).pose_error_deg.max(skipna=False) < 1e-9
    with pytest.raises(ps.InputError, match="train/f1"):
        ps.pose_metrics(train, test)


def test_all_pairs_are_of_one_folder_and_in_order():
    labels = ["b/10", "a/2", "b/9", "a/1", "b/11", "alone/1"]
    poses = ps.poses([np.eye(3)] * 6, samples=labels, convention="camera_to_world")
    pairs = ps.relative_poses(poses, "all")
    assert list(pairs.sample.values) == ["a/1 -> a/2", "b/9 -> b/10", "b/9 -> b/11", "b/10 -> b/11"]
    assert list(pairs.sequence.values) == ["a", "b", "b", "b"]
    declared = ps.relative_poses(poses.assign_coords(sequence=("sample", [*"xxyzzw"])), "all")
    assert list(declared.sample.values) == ["a/1 -> b/11", "a/2 -> b/10"]
    listed = ps.read_poses("sfm", pairs="all", samples=NAMES).sample.values.tolist()
    assert listed == [f"{a} -> {b}" for a, b in combinations(NAMES, 2)]
    many = ps.poses([np.eye(3)] * 1001, convention="camera_to_world")
    with pytest.raises(ps.InputError, match="are 500,500, and the limit is 500,000"):
        ps.relative_poses(many, "all")


def test_the_command_pairs_the_frames_of_the_reference(score):
    found = score(save("a.json", nerfstudio("./train", [3, 0, 1])), "colmap", "--pairs", "all")
    assert (found["summary"]["expected"], found["summary"]["missing"]) == (6, 3)
    assert found["summary"]["auc_5"] == pytest.approx(0.5)


def test_the_signature_of_all_pairs_gives_them_again(score):
    found = score("nerf", "colmap", "--pairs", "all")
    assert found["signature"].startswith("pose|all_pairs:true")
    assert score("nerf", "colmap", "--protocol", found["signature"])["summary"] == found["summary"]
    under_a_preset = score("nerf", "colmap", "--pairs", "all", "--paper", "panovggt")
    assert under_a_preset["signature"].split()[0] == "panovggt-pose"


def test_a_report_of_poses_takes_no_inputs(command, score):
    score("nerf", "colmap", "--pairs", "all", "--archive", "runs.zarr")
    ran = command("report", "runs.zarr", "--prediction", "nerf", "--reference", "colmap")
    assert (ran.code, "Leave the paths out" in ran.err) == (2, True)


def test_a_project_with_other_names_asks_for_the_file():
    save("lego/transforms_val.json", nerfstudio())
    with pytest.raises(ps.InputError, match="under its usual name"):
        ps.read_poses("lego")


def test_two_reconstructions_are_two_worlds(score):
    split = save("split.json", [opensfm([0, 1, 2]), opensfm([3, 0])])
    with pytest.raises(ps.InputError, match=r"prediction holds 2 reconstructions.*--pairs all"):
        ps.pose_metrics(ps.read_poses(split), ps.read_poses("sfm"))
    assert score(split, "nerf", "--pairs", "all")["summary"]["auc_5"] == pytest.approx(0.5)
    as_reference = score("nerf", split, "--pairs", "all")["summary"]
    assert (as_reference["expected"], as_reference["auc_5"]) == (3, pytest.approx(1))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("images.bin", colmap()[:-1], "is cut off"),
        ("images.bin", colmap()[:90], "is cut off"),
        ("points3D.bin", b"\xff" * 200, "is not the images.bin"),
        ("a.json", b'{"frames": [', "not valid JSON"),
        ("a.json", {"camera_path": []}, "has 'frames'"),
        ("a.json", [], "holds no pose"),
        ("a.json", {"frames": [{"file_path": "x", "transform_matrix": [1]}]}, "'x'.* no whole"),
        ("a.json", [{"shots": {"x": {"rotation": [0, 0, 0]}}}], "'x'.* no whole"),
        ("a.json", nerfstudio() | {"applied_scale": 0}, "cannot be undone"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(name, content, cause):
    with pytest.raises(ps.InputError, match=f"{name}.*{cause}"):
        ps.read_poses(save(name, content))


def test_a_project_with_two_models_is_refused():
    save("colmap/sparse/1/images.bin", colmap())
    with pytest.raises(ps.InputError, match=r"sparse/0/images.bin.*sparse/1/images.bin.*Name one"):
        ps.read_poses("colmap")


def test_files_of_matrices_come_before_a_project():
    np.savetxt("nerf/a.pose.txt", np.eye(4))
    assert ps.read_poses("nerf").sample.values.tolist() == ["a"]
