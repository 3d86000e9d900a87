"""Room layouts, against HorizonNet's figures and closed forms."""

import json
from pathlib import Path

import numpy as np
import pytest

import panorai_scroliq as ps

CASES = json.loads((Path(__file__).parents[1] / "vectors" / "layouts.json").read_text())
SHAPE = 512, 1024
BOX = np.array([[x, y] for x in (1, 257, 513, 769) for y in (180.0, 350)])


def read(path, corners, shape=SHAPE):
    np.savetxt(path, corners)
    return ps.read_layouts(path, shape=shape).assign_coords(sample=["room"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_horizonnets_ious(tmp_path, case):
    sides = (
        read(tmp_path / "a.txt", case[side], case["shape"]) for side in ("prediction", "reference")
    )
    found = ps.layout_metrics(*sides)
    assert [found.iou_2d.item(), found.iou_3d.item()] == pytest.approx(
        [case["iou_2d"], case["iou_3d"]], abs=1e-6
    )


def test_corners_pair_across_the_seam_and_in_either_direction(tmp_path):
    turned = ((BOX - [3, 0]) % 1024).reshape(4, 2, 2)[[2, 1, 0, 3]].reshape(-1, 2)
    sides = read(tmp_path / "a.txt", turned), read(tmp_path / "b.txt", BOX)
    lat = np.pi * (0.5 - (BOX[:2, 1] + 0.5) / 512)
    angles = np.degrees(2 * np.arcsin(np.cos(lat) * np.sin(np.pi * 3 / 1024)))
    found = ps.layout_metrics(*sides, threshold_deg=angles.mean())
    assert [found.corner_error_deg.item(), found.corner_f1.item()] == pytest.approx(
        [angles.mean(), 0.5]
    )


def test_the_pixel_error_is_the_solid_angle_between_two_ceilings(tmp_path):
    higher = BOX - [[0, 60], [0, 0]] * 4
    found = ps.layout_metrics(read(tmp_path / "a.txt", higher), read(tmp_path / "b.txt", BOX))
    slopes = 1 / np.tan(np.pi * (0.5 - np.array([120.5, 180.5]) / 512))
    shares = np.arcsin(slopes**2 / (slopes**2 + 2)) / np.pi  # of a square, seen from its axis
    assert found.pixel_error.item() == pytest.approx(
        shares[1] - shares[0], abs=1e-3
    )  # rows are rounded


def test_files_faults_and_groups(command, tmp_path):
    rooms = {
        "1": BOX,
        "2": BOX,
        "3": BOX,
        "4": np.insert(BOX, 2, BOX[:2] + np.array([99, 0]), axis=0),
    }
    for name, corners in rooms.items():
        (folder := tmp_path / f"d/scene_03250/2D_rendering/{name}/panorama").mkdir(parents=True)
        np.savetxt(folder / "layout.txt", corners)
    (out := tmp_path / "p" / "scene_03250").mkdir(parents=True)
    (out / "1.json").write_text(json.dumps({"uv": (BOX / [1024, 512]).tolist(), "z0": 50}))
    np.savetxt(out / "2.txt", BOX[[0, 1, 4, 5, 2, 3, 6, 7]])
    (out / "4.txt").write_bytes(
        b"\xef\xbb\xbfx;y\r\n" + b"\r\n".join(b"%d;%d" % (x, y) for x, y in BOX)
    )
    flags = ["score", "layout", "--prediction", out.parent, "--reference", tmp_path / "d"]
    assert "--shape" in command(*flags).err
    found = command(*flags, "--dataset", "structured3d", "--by", "corners", "--json").json
    assert [row["status"] for row in found["samples"]] == ["ok", "failed", "missing", "ok"]
    assert "crosses itself" in found["samples"][1]["reason"]
    assert [(row["corners"], row["corner_error_deg"]) for row in found["breakdown"]] == [
        (4, 0),
        (5, None),
    ]
    named = {"name": "structured3d", "root": tmp_path / "d", "kind": "layout"}
    sides = ps.read_dataset(**named, predictions=out.parent), ps.read_dataset(**named)
    result = ps.layout_metrics(*sides, on_error="record")
    assert result.status.values.tolist() == ["ok", "failed", "missing", "ok"]


def test_a_room_that_crosses_itself_counts_as_missed(tmp_path):
    for side, second in ("p", BOX[[0, 1, 4, 5, 2, 3, 6, 7]]), ("r", BOX):
        (tmp_path / side).mkdir()
        np.savetxt(tmp_path / side / "a.txt", BOX)
        np.savetxt(tmp_path / side / "b.txt", second)
    sides = (ps.read_layouts(tmp_path / side, shape=SHAPE) for side in "pr")
    result = ps.layout_metrics(*sides, on_error="record")
    for how in "mean", "pooled":
        summary = ps.summarize(result, how=how)
        found = [summary[name].item() for name in ("iou_2d", "iou_3d", "pixel_error")]
        assert found == pytest.approx([0.5] * 3)


def test_the_real_files(real_data):
    rooms = ps.read_layouts(real_data / "sphere" / "layouts", shape=SHAPE)
    assert ps.layout_metrics(rooms, rooms).iou_3d.values == pytest.approx([1, 1])


def test_both_sides_have_one_shape_and_a_bad_room_fails_alone(command, tmp_path):
    beyond = np.vstack([[BOX[0, 0], -1], BOX[1:]])
    for name, corners in {"r/a": BOX, "r/b": BOX, "p/a": [*BOX, *BOX[:2]], "p/b": beyond}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savetxt(tmp_path / f"{name}.txt", corners)
    flags = ["score", "layout", "--prediction", tmp_path / "p", "--reference", tmp_path / "r"]
    found = command(*flags, "--reference-shape", *SHAPE, "--shape", 600, 1200, "--json").json
    assert [row["status"] for row in found["samples"]] == ["ok", "failed"]
    assert [found["summary"][name] for name in ("iou_3d", "corner_f1")] == pytest.approx([0.5, 0.5])


def test_a_corner_that_is_no_number_is_named(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"uv": [[0.5, None]] * 8}))
    with pytest.raises(ps.InputError, match="no finite number"):
        ps.read_layouts(tmp_path / "a.json", shape=(512, 1024))
