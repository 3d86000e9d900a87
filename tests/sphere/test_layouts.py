"""Room layouts, against HorizonNet's figures and closed forms."""

import json
from pathlib import Path

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.sphere.datasets.presets import datasets

CASES = json.loads((Path(__file__).parents[1] / "vectors" / "layouts.json").read_text())
SHAPE = 512, 1024
BOX = np.array([[x, y] for x in (1, 257, 513, 769) for y in (180.0, 350)])
# The RMSE and δ₁ that HorizonNet's eval_general.py at c9a7df9 returns in float64.
RANGES = {
    "cuboid_same_from_another_corner": [0, 1],
    "cuboid_shifted_and_lower": [0.398824900, 0.503295898],
    "cuboid_turned_10_degrees": [0.123346314, 1],
    "l_shape_with_a_hidden_corner": [0.171123877, 1],
    "corner_across_the_seam": [0.014198758, 1],
    "four_corners_against_six": [0.401977748, 0.949626923],
    "ceiling_height_differs_by_corner": [0.282252520, 0.851957321],
    "same_room_from_a_lower_camera": [0.354777187, 0.674133301],
}
PLAN = np.array([[-1.0, 2], [3, 2], [3, -1], [1, -1], [1, -4], [-1, -4]])  # right and ahead, in m


def pixels_of(plan, camera=1.6, ceiling=2.8):
    return [
        [np.arctan2(x, z) / np.pi * 512 + 511.5, np.arctan2(np.hypot(x, z), y) / np.pi * 512 - 0.5]
        for x, z in plan
        for y in (ceiling - camera, -camera)
    ]


def layout_points(plan=PLAN, y=0, scale=1, **other):
    points = [{"xyz": [scale * x, y, -scale * z]} for x, z in plan]
    heights = {"cameraHeight": 1.6 * scale, "layoutHeight": 2.8 * scale}
    return json.dumps({"layoutPoints": {"points": points}, **heights, **other})


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def scored(command, folder, *flags):
    sides = "--prediction", folder / "p", "--reference", folder / "r"
    return command("score", "layout", *sides, *flags, "--json")


def read(path, corners, shape=SHAPE):
    np.savetxt(path, corners)
    return ps.read_layouts(path, shape=shape).assign_coords(sample=["room"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_horizonnets_figures(tmp_path, case):
    sides = (
        read(tmp_path / "a.txt", case[side], case["shape"]) for side in ("prediction", "reference")
    )
    names = ["iou_2d", "iou_3d", "rmse", "delta1"]
    found = ps.layout_metrics(*sides, metrics=names)
    assert [found[name].item() for name in names] == pytest.approx(
        [case["iou_2d"], case["iou_3d"], *RANGES[case["name"]]], abs=1e-6
    )


def test_horizonnets_range_from_outside_the_room(tmp_path):
    moved = PLAN + np.random.default_rng(0).normal([2, 0], 0.1, PLAN.shape)
    sides = read(tmp_path / "a.txt", pixels_of(moved)), read(tmp_path / "b.txt", pixels_of(PLAN))
    found = ps.layout_metrics(*sides, metrics=["rmse", "delta1"])
    assert [found.rmse.item(), found.delta1.item()] == pytest.approx(
        [0.86917633, 0.70380211], abs=1e-6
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


def test_layout_points_lie_on_horizonnets_corners(tmp_path):
    order = [2, 0, 1, 5, 3, 4]
    walls = {"walls": [{"pointsIdx": [order.index(i), None]} for i in range(6)]}
    files = {"dula.json": layout_points(), "lgt.json": layout_points(y=1.6, scale=3)}
    write(tmp_path, files | {"walls.json": layout_points(PLAN[order], layoutWalls=walls)})
    found = ps.read_layouts(tmp_path).lonlat.values
    assert np.tan(np.radians(found[0, 1, 1])) == pytest.approx([3 / 2, -1.6 / np.hypot(3, 2)])
    assert abs(found - read(tmp_path / "a.txt", pixels_of(PLAN)).lonlat.values).max() < 1e-6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (layout_points()[:-9], "JSON"),
        (layout_points(layoutHeight=1.2), "camera below the ceiling"),
        (layout_points(cameraHeight=None), "has neither"),
        (layout_points(PLAN[:2]), "3 to 1,024 walls"),
        (layout_points(layoutWalls={"walls": [{"pointsIdx": [0, 1]}]}), "Mend layoutWalls"),
        ("[1]", "has neither"),
    ],
    ids=range(6),
)
def test_bad_layout_points_are_named(tmp_path, text, cause):
    write(tmp_path, {"a.json": text})
    with pytest.raises(ps.InputError, match=f"a.json.*{cause}"):
        ps.read_layouts(tmp_path / "a.json")


def test_horizonnets_groups(tmp_path):
    for count in 3, 4, 6, 8, 10, 11, 12:
        angles = np.arange(count) * 2 * np.pi / count
        write(tmp_path, {f"{count:02}.json": layout_points(np.c_[np.sin(angles), np.cos(angles)])})
    groups = ps.read_layouts(tmp_path).corner_group.values.tolist()
    assert groups == ["odd", "4", "6", "8", "10+", "odd", "10+"]
    result = ps.layout_metrics(ps.read_layouts(tmp_path), ps.read_layouts(tmp_path))
    summary = ps.summarize(result, by="corner_group")
    assert [*summary.expected.to_series().items()] == [
        ("4", 1),
        ("6", 1),
        ("8", 1),
        ("10+", 2),
        ("odd", 2),
    ]
    parts = ps.compare({"a": result, "b": result}, by="corner_group")
    assert parts.corner_group.values.tolist() == summary.corner_group.values.tolist()


def test_matterportlayout_against_the_tools_own_names(command, tmp_path, monkeypatch):
    a, b, c = (f"7y3sRwLe3Va_{digit * 32}" for digit in "abc")
    write(tmp_path / "r", {f"{name}_label.json": layout_points() for name in (a, b, c)})
    names = f"{a}_pred.json", f"{b}_res.json"
    write(tmp_path / "p", dict.fromkeys(names, layout_points()) | {f"{a}_vp.txt": "0 0 1"})
    assert scored(command, tmp_path).json["summary"]["iou_3d"] == pytest.approx(2 / 3)
    np.savetxt(tmp_path / "p" / f"{c}.txt", pixels_of(PLAN))
    assert "--shape" in scored(command, tmp_path).err
    monkeypatch.setitem(datasets()["matterportlayout"].sizes, "test", 3)
    flags = "--dataset", "matterportlayout", "--split", "test", "--by", "corner_group"
    (row,) = scored(command, tmp_path, *flags).json["breakdown"]
    assert (row["corner_group"], row["iou_3d"]) == ("6", pytest.approx(1))
    write(tmp_path, {"list.txt": b.replace("_", " ")})
    how = {"kind": "layout", "samples": tmp_path / "list.txt"}
    assert ps.read_dataset("matterportlayout", tmp_path / "r", **how).sample.item() == b


def zind_home(flat=True):
    def pano(raw=PLAN, visible=PLAN[[0, 1, 2, 5]], **flags):
        plans = {"layout_raw": raw, "layout_visible": visible}
        return {
            **{key: {"vertices": (plan / [-1.6, 1.6]).tolist()} for key, plan in plans.items()},
            **{"camera_height": 1, "ceiling_height": 1.75, "is_ceiling_flat": flat},
            **{"is_primary": True, "is_inside": True, **flags},
        }

    crossed = PLAN[[0, 2, 1, 5]]
    panos = [pano(), pano(is_primary=False), pano(PLAN + 9, is_inside=False)]
    panos += [pano(is_ceiling_flat=False), pano(crossed, crossed)]
    room = {"partial_room_01": {f"pano_{i}": one for i, one in enumerate(panos)}}
    return json.dumps({"merger": {"floor_01": {"complete_room_01": room}}})


def test_zind_as_horizonnet_chooses(command, tmp_path, monkeypatch):
    homes = {"0000": zind_home(), "0010": zind_home(), "0011": zind_home(flat=False)}
    write(tmp_path / "r", {f"{home}/zind_data.json": text for home, text in homes.items()})
    names = (f"{home}_floor_01_partial_room_01_pano_{i}" for home in homes for i in range(2))
    write(tmp_path / "p", {f"{name}.json": layout_points(PLAN[[0, 1, 2, 5]]) for name in names})
    assert "zind-lgtnet" in scored(command, tmp_path).err
    found = scored(command, tmp_path, "--dataset", "zind").json["samples"]
    assert [row["iou_3d"] for row in found] == pytest.approx([1, 1])
    how = {"kind": "layout", "split": "test"}
    with pytest.raises(ps.InputError, match="2 home"):
        ps.read_dataset("zind", tmp_path / "r", **how)
    monkeypatch.setitem(datasets()["zind"].splits["test"], "least", 2)
    test = ps.read_dataset("zind", tmp_path / "r", **how)
    assert (test.home.item(), test.split.item()) == ("0010", "test")
    with pytest.raises(ps.InputError, match="passes the filters"):
        ps.read_dataset("zind", tmp_path / "r/0011/zind_data.json", kind="layout")


def test_zind_as_lgtnet_chooses(command, tmp_path):
    write(tmp_path, {"r/0010/zind_data.json": zind_home()})
    write(tmp_path / "p", {f"0010_pano_{i}_pred.json": layout_points() for i in range(5)})
    assert "simplicity_labels" in scored(command, tmp_path, "--dataset", "zind-lgtnet").err
    simple = {f"0010_floor_01_partial_room_01_pano_{i}": i > 0 for i in range(5)}
    write(tmp_path, {"r/room_shape_simplicity_labels.json": json.dumps(simple)})
    found = scored(command, tmp_path, "--dataset", "zind-lgtnet").json["samples"]
    assert {row["sample"][-1]: row["iou_3d"] for row in found} == pytest.approx({"1": 1, "3": 1})
    write(tmp_path, {"r/0010/zind_data.json": "{}"})
    assert "is not as ZInD" in scored(command, tmp_path, "--dataset", "zind-lgtnet").err
