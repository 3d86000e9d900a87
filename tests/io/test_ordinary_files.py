"""Files as they come: other formats, masks and labels beside them, stacks, and trajectories."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy.io import savemat
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps

from .picture_files import npy, npz, pillow, put

TWO = np.full((2, 4), 2.0)
OFF = np.array([[3.0, 3, 3, 3], [3, 3, 9, 9]])


@pytest.fixture
def scored(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(flags, files=(), kind="range", code=0):
        put(tmp_path, {"r/a.npy": npy(TWO)} | dict(files))
        words = flags.split()
        for side in "prediction", "reference":
            words += [f"--{side}", side[0]] * (f"--{side}" not in words)
        ran = command("score", kind, *words, "--json")
        assert ran.code == code, ran.err
        return ran.err if code == 2 else ran.json["summary"] | {"err": ran.err}

    return run


def test_masks_in_a_key_or_a_folder(scored):
    files = {"p/a.npz": npz(depth=OFF, ok=OFF < 9, sure=-OFF), "m/a.png": pillow(OFF < 9)}
    found = scored("--prediction-key depth --prediction-mask ok", files)
    assert (found["mae"], found["coverage"]) == pytest.approx((1, 0.75))
    found = scored("--prediction-key depth --reference-mask m")
    assert (found["mae"], found["coverage"]) == pytest.approx((1, 1))
    found = scored("--prediction-key depth --prediction-confidence sure")
    assert found["confidence_error_spearman"] == pytest.approx(-1)


@pytest.mark.parametrize("labels", ["reduce_zero", "map.json"])
def test_labels_are_renumbered(scored, labels):
    files = {"t/a.png": pillow(np.uint8([[0, 1, 2, 2]] * 2)), "p/a.npy": npy([[1, 0, 1, 0]] * 2)}
    files["map.json"] = json.dumps({"0": None, "1": 0, "2": 1}).encode()
    flags = (
        f"--reference t --reference-labels {labels} --classes 2 --metrics accuracy mean_accuracy"
    )
    found = scored(flags, files, "class")
    assert (found["accuracy"], found["mean_accuracy"]) == pytest.approx((2 / 3, 0.75))


@pytest.mark.parametrize("name", ["t.zarr", "t.nc"])
def test_a_store_of_millimetres_with_holes(scored, name):
    if name == "t.nc":
        pytest.importorskip("h5netcdf")
    depth = np.where(OFF < 9, 2000, np.nan)[None]
    stored = xr.Dataset({"depth": (("sample", "lat", "lon"), depth)}, {"sample": ["a"]})
    stored = stored.assign_coords(sample=stored.sample.astype(object))
    stored.to_netcdf(name) if name == "t.nc" else stored.to_zarr(name, consolidated=False)
    flags = f"--reference {name} --reference-key depth --reference-scale 0.001"
    assert scored(f"{flags} --reference-invalid nan", {"p/a.npy": npy(OFF)})["mae"] == 1


def test_all_samples_in_one_array(scored):
    one = np.ones((4, 8))
    files = {"all.npy": npy([6 * one, 3 * one]), "t/a.npy": npy(2 * one), "t/b.npy": npy(6 * one)}
    flags = "--prediction all.npy --reference t --samples list.txt"
    assert scored(flags, files | {"list.txt": b"b\na\n"})["mae"] == pytest.approx(0.5)
    assert scored("--prediction all.npy --reference all.npy")["evaluated"] == 2


def test_other_formats(scored, tmp_path):
    grey = np.full((2, 4, 3), 30, "u1")
    put(
        tmp_path,
        {"bmp/a.bmp": pillow(grey, "BMP"), "webp/a.webp": pillow(grey, "WEBP", lossless=1)},
    )
    with pytest.importorskip("h5py").File("a.h5", "w") as file:
        file["depth"] = grey[..., 0]
    savemat("a.mat", {"depth": grey[..., 0] * 1.0})
    for source in "bmp", "webp", "a.h5", "a.mat":
        flags = f"--prediction {source} --prediction-scale 0.1 --reference r/a.npy"
        assert scored(flags)["mae"] == pytest.approx(1)
    assert "np.save" in scored("", {"p/a.pt": b"PK\3\4"}, code=2)


def test_several_sizes_a_band_and_letter_case(scored):
    files = {"p/a.npy": npy(TWO + 1), "p/b.npy": npy(np.full((4, 8), 5.0)), "r/b.npy": npy(TWO)}
    assert scored("--resize bilinear", files)["mae"] == pytest.approx(2)
    files = {"band/a.npy": npy(np.ones((2, 8))), "whole/a.npy": npy(np.full((4, 8), 2.0))}
    flags = "--prediction band --prediction-lat-range 45 -45 --reference whole"
    assert scored(flags, files)["coverage"] == pytest.approx(0.5**0.5)
    assert scored(f"{flags} --max-abs-lat 45")["coverage"] == pytest.approx(1)
    files = {"upper/A.npy": npy(TWO), "upper/B.npy": npy(TWO)}
    assert "--ignore-case" in scored("--prediction upper", files, code=2)
    assert scored("--prediction upper --ignore-case")["evaluated"] == 2


TURNS = Rotation.from_rotvec(np.outer(np.arange(40) / 50, [0.2, 1, 0.1]))
PLACES = np.c_[np.sin(np.arange(40) / 9), np.arange(40) / 7, np.ones(40)]
MATRICES = np.concatenate([np.dstack([TURNS.as_matrix(), PLACES]), [[[0, 0, 0, 1]]] * 40], 1)
TIMES = 1305031102 + np.arange(40) / 100


def write_tum(path, rows, late=0.0):
    np.savetxt(path, np.c_[TIMES + late, PLACES, TURNS.as_quat()][rows], "%.6f")


def test_poses_pair_at_the_nearest_time(scored, tmp_path):
    write_tum("r.tum", [*range(40), 7])
    write_tum("p.tum", slice(0, 30, 10), 4e-4)
    sides = "--prediction p.tum --reference r.tum"
    assert "--time-tolerance" in scored(sides, kind="pose", code=2)
    found = scored(flags := f"{sides} --time-tolerance 0.002", kind="pose", code=1)
    assert (found["coverage"], found["pose_error_deg"]) == (pytest.approx(20 / 39, abs=1e-4), 0)
    (tmp_path / "rgb.txt").write_text("".join(f"{t:.6f} rgb/{t:.6f}.png\n" for t in TIMES[::10]))
    for more, counts in ("", (4, 3)), ("--pairs-step 1", (3, 2)):
        found = scored(f"{flags} --samples rgb.txt {more}", kind="pose", code=1)
        assert (found["expected"], found["evaluated"]) == counts


def test_a_predicted_pose_serves_one_frame(tmp_path):
    write_tum(tmp_path / "p.tum", [5])
    frames = [f"{time:.2f}" for time in TIMES[3:8]]
    found = ps.read_poses(tmp_path / "p.tum", samples=frames, time_tolerance=1, missing_ok=True)
    assert found.sample.values.tolist() == ["1305031102.05"]


def write_poses(form):
    if form == "euroc.csv":
        names = (
            "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y []"
        )
        values = np.c_[PLACES, TURNS.as_quat(scalar_first=True), np.zeros((40, 9))].astype(str)
        rows = [",".join([str(1403636580838555648 + i), *row]) for i, row in enumerate(values)]
        return {form: "\n".join([names, *rows]).encode()}
    if form == "poses.npz":
        return {form: npz(poses=MATRICES.astype("f2"))}
    lines = {"kitti.txt": MATRICES[:, :3].reshape(-1, 12), "rows.txt": MATRICES.reshape(-1, 16)}
    texts = {name: [rows] for name, rows in lines.items()} | {"blocks.txt": [np.vstack(MATRICES)]}
    parts = texts.get(form, MATRICES * np.r_[[[1.0002] * 3 + [1]] * 3, [[1] * 4]])
    return {
        form + f"/frame-{i:06d}.pose.txt" * (form == "scenes"): "\r\n".join(
            "\t".join(row) + "\t" for row in part.astype(str)
        ).encode()
        for i, part in enumerate(parts)
    }


@pytest.mark.parametrize(
    "form", ["euroc.csv", "poses.npz", "kitti.txt", "rows.txt", "blocks.txt", "scenes"]
)
def test_pose_formats(tmp_path, form):
    put(tmp_path, write_poses(form))
    found = ps.read_poses(tmp_path / form, convention="camera_to_world", pairs_step=9)
    truth = ps.poses(TURNS, translation=PLACES, convention="camera_to_world", samples=range(40))
    truth = ps.relative_poses(truth, [(i, i + 9) for i in range(31)])
    errors = ps.pose_metrics(found, truth.assign_coords(sample=found.sample)).pose_error_deg
    assert errors.max() < (0.3 if form == "poses.npz" else 1e-5)


def test_a_transposed_matrix_is_refused(tmp_path):
    np.savez(tmp_path / "p.npz", poses=MATRICES.mT)
    with pytest.raises(ps.InputError, match="Transpose"):
        ps.read_poses(tmp_path / "p.npz")


def test_a_rough_rotation_counts_as_the_nearest():
    rough = Rotation.from_euler("z", 30, degrees=True).as_matrix() @ np.diag([1.009, 0.995, 1])
    error = ps.pose_metrics(ps.poses(rough), ps.poses(np.eye(3))).rotation_error_deg
    assert error == pytest.approx(30, abs=1e-12)


def test_a_stack_takes_numbers_for_labels_and_no_mask_from_elsewhere(scored):
    one = np.ones((4, 8))
    files = {f"t/{i}.npy": npy(one + i) for i in range(3)} | {"list.txt": b"2\n0\n1\n"}
    flags = "--prediction all.npy --reference t --samples list.txt"
    assert scored(flags, files | {"all.npy": npy([one + 2, one, one + 1])})["mae"] == 0
    assert "one npz" in scored(f"{flags} --prediction-mask t", code=2)


def test_steps_follow_the_numbers_within_each_sequence(tmp_path):
    eye = b"1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
    put(tmp_path, {f"{folder}/{i}.pose.txt": eye for folder in "ab" for i in (9, 10)})
    found = ps.read_poses(tmp_path, pairs_step=1).sample.values.tolist()
    assert found == ["a/9 -> a/10", "b/9 -> b/10"]


def test_a_protocol_brings_its_pairs_and_its_reading(scored, command, tmp_path):
    put(tmp_path, write_poses("kitti.txt"))
    freeze = ["--protocol-id", "p", "--reference"]
    command("freeze", "pose", *freeze, "kitti.txt", "--pairs-step", 30, "--out", "pairs.json")
    flags = "--prediction kitti.txt --reference kitti.txt --protocol pairs.json"
    assert scored(flags, kind="pose")["evaluated"] == 10
    stored = xr.Dataset({"mm": (("lat", "lon"), np.full((2, 4), 3000, "u2"))})
    stored.to_zarr("mm.zarr", consolidated=False)
    command("freeze", "range", *freeze, "mm.zarr", "--reference-scale", 1e-3, "--out", "mm.json")
    assert scored("--reference mm.zarr --protocol mm.json", {"p/0.npy": npy(TWO)})["mae"] == 1
