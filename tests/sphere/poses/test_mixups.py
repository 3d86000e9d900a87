"""Axes, conventions and rows that may be other than they seem are refused until declared."""

import numpy as np
import pytest
import xarray as xr
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps

STEPS = np.arange(30)
TURNS = Rotation.from_rotvec(np.outer(STEPS / 15, [0.2, 1, 0.1])).as_matrix()
PLACES = np.c_[np.sin(STEPS / 9), STEPS / 7, STEPS + 1]
TO_WORLD = np.concatenate([np.dstack([TURNS, PLACES]), [[[0, 0, 0, 1]]] * 30], axis=1)
NOISE = np.tile(np.eye(4), (30, 1, 1))
NOISE[:, :3, :3] = Rotation.from_rotvec(np.sin(np.outer(STEPS, [1, 2, 3])) / 200).as_matrix()
OPENGL = np.diag([1.0, -1, -1, 1])


def poses(matrices, convention="camera_to_world", **declared):
    matrices = np.linalg.inv(matrices) if convention == "world_to_camera" else matrices
    turns, places = matrices[:, :3, :3], matrices[:, :3, 3]
    return ps.poses(turns, translation=places, samples=STEPS, convention=convention, **declared)


def mean_error(*sides, **options):
    return ps.summarize(ps.pose_metrics(*sides, **options)).pose_error_deg.item()


@pytest.fixture
def score(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)

    def run(prediction, *flags, reference=TO_WORLD[:, :3]):
        for name, matrices in ("p.txt", prediction), ("r.txt", reference):
            np.savetxt(name, matrices.reshape(len(matrices), -1))
        return command(
            *["score", "pose", "--prediction", "p.txt", "--reference", "r.txt", "--json"], *flags
        )

    return run


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("by_pairs", [False, True])
@pytest.mark.parametrize("convention", ["camera_to_world", "world_to_camera"])
def test_opengl_axes(convention, by_pairs, lazy):
    def side(matrices, **declared):
        found = poses(matrices, convention, **declared)
        found = ps.relative_poses(found, np.c_[STEPS[:-1], STEPS[1:]]) if by_pairs else found
        return found.chunk(sample=1) if lazy else found

    model, truth = TO_WORLD @ NOISE, side(TO_WORLD)
    with pytest.raises(ps.InputError, match="axes='opengl'"):
        mean_error(side(model @ OPENGL), truth, on_error="record")
    right = pytest.approx(mean_error(side(model), truth))
    assert mean_error(side(model @ OPENGL, axes="opengl"), truth) == right
    assert mean_error(side(model), side(TO_WORLD @ OPENGL, axes="opengl")) == right
    assert mean_error(side(model @ OPENGL, axes="opencv"), truth) > 90


def test_a_world_with_opengl_axes_and_one_model_of_many():
    flipped, truth = OPENGL @ TO_WORLD @ OPENGL, poses(TO_WORLD)
    with pytest.raises(ps.InputError, match="axes='opengl_world'"):
        ps.pose_metrics(xr.concat([*[truth] * 5, poses(flipped)], "model"), truth)
    assert mean_error(poses(flipped, axes="opengl_world"), truth) < 1e-6


@pytest.mark.parametrize("by_pairs", [(), ("--pairs-step", 1)])
def test_the_flags_settle_the_axes(score, by_pairs):
    flipped = (TO_WORLD @ OPENGL)[:, :3]
    assert "--prediction-axes opengl" in score(flipped, *by_pairs).err
    for ran in (
        score(flipped, *by_pairs, "--prediction-axes", "opengl"),
        score(TO_WORLD[:, :3], *by_pairs, "--reference-axes", "opengl", reference=flipped),
    ):
        assert ran.json["summary"]["pose_error_deg"] < 1e-6
    assert score(flipped, *by_pairs, "--prediction-axes", "opencv").code == 0


def test_flags_declare_a_store_too(tmp_path, command):
    ps.write_store(poses(TO_WORLD @ OPENGL, None), tmp_path / "p.zarr")
    ps.write_store(poses(TO_WORLD), tmp_path / "r.zarr")
    flags = ["score", "pose", "--prediction", tmp_path / "p.zarr", "--json"]
    flags += ["--reference", tmp_path / "r.zarr"]
    for way_out in "--prediction-convention=camera_to_world", "--prediction-axes=opengl":
        assert way_out.partition("=")[0] in command(*flags).err
        flags.append(way_out)
    assert command(*flags).json["summary"]["pose_error_deg"] < 1e-6


def test_inverted_poses_without_a_convention():
    with pytest.raises(ps.InputError, match="if inverted"):
        ps.pose_metrics(poses(np.linalg.inv(TO_WORLD), None), poses(TO_WORLD, None))
    sides = poses(TO_WORLD, "world_to_camera"), poses(TO_WORLD)
    assert mean_error(*sides, compare_as="camera_to_world") < 1e-6


@pytest.mark.parametrize(("spread", "size"), [(3, 4), (0.02, 3), (0.02, 30)])
def test_poor_models_are_scored(rng, spread, size):
    def side(*shape):
        turns = Rotation.from_rotvec(rng.normal(0, spread, (np.prod(shape), 3))).as_matrix()
        dims = ("model", "sample")[-len(shape) :]
        turns = xr.DataArray(turns.reshape(*shape, 3, 3), dims=(*dims, "row", "column"))
        return ps.poses(turns, translation=rng.normal(size=(*shape, 3)))

    assert (ps.pose_metrics(side(300, size), side(size)).status == "ok").all()


@pytest.mark.parametrize("more", [(), ("--pairs-step", 1)])
def test_rows_without_labels_must_be_as_many(score, more):
    whole = TO_WORLD[:, :3].reshape(30, 12)
    for ran in score(whole[3:], *more), score(whole, *more, reference=whole[3:]):
        assert "poses without labels" in ran.err
    for mended in np.r_[np.full((3, 12), np.nan), whole[3:]], np.c_[STEPS, whole][3:]:
        summary = score(mended, *more).json["summary"]
        assert summary["expected"] - summary["evaluated"] == 3
        assert summary["rotation_error_deg"] < 1e-6


def test_rows_without_labels_in_python(tmp_path):
    np.savez(tmp_path / "bare.npz", poses=TO_WORLD[3:])
    np.savez(tmp_path / "named.npz", poses=TO_WORLD[3:], frame=STEPS[3:])
    truth = poses(TO_WORLD, None).assign_coords(sample=STEPS.astype(str))
    bare = ps.read_poses(tmp_path / "bare.npz")
    with pytest.raises(ps.InputError, match="27 poses without labels and the reference 30"):
        ps.pose_metrics(bare, truth)
    for named in ps.read_poses(tmp_path / "named.npz"), bare.assign_coords(sample=truth.sample[3:]):
        assert mean_error(named, truth) < 1e-6


def test_poses_that_are_inverted_against_their_format(score):
    inverted = np.linalg.inv(TO_WORLD)[:, :3]
    assert "if inverted" in score(inverted).err
    declared = "--prediction-convention", "world_to_camera", "--compare-as", "camera_to_world"
    assert score(inverted, *declared).json["summary"]["pose_error_deg"] < 1e-5
    assert score(inverted, "--prediction-axes", "opencv").json["summary"]["pose_error_deg"] > 10


def test_a_row_of_nan_is_a_lost_frame(score):
    lost = score(np.where(STEPS[:, None, None] == 0, np.nan, TO_WORLD[:, :3]))
    assert (lost.code, lost.json["summary"]["evaluated"]) == (1, 29)
    assert "line 1" in lost.err and "delete" not in lost.err
