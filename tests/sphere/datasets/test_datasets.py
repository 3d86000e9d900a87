"""Public datasets by name, on trees with their real names."""

import re

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.sphere.datasets.presets import datasets

from ...io.picture_files import exr, npy, pillow, put
from .test_splits import as_first_released

A = "0123456789abcdef" * 2
CAMERA = "camera_{}_hallway_1_frame_equirectangular_domain"
DEPTH = np.float32([[2, 2, 2, 2], [2, 2, 2, 0]])


def png(per_metre, hole=0):
    return pillow(np.where(DEPTH, DEPTH * per_metre, hole).astype("u2"))


def floats(hole):
    return np.where(DEPTH, DEPTH, np.float32(hole))


RGB = pillow(np.zeros((2, 4, 3), "u1"))
DPT = np.float32(202021.25).tobytes() + np.int32([4, 2]).tobytes() + DEPTH.tobytes()
ROOM = "scene_03250/2D_rendering/859972"
VIEW = f"21_{A}1_%s_0_%s_0.0"
# For each dataset: the range's path and content, what lies beside it, its label, and other names.
TREES = {
    "stanford2d3d": (
        f"area_5a/pano/depth/{CAMERA.format(A)}_depth.png",
        png(512, 65535),
        [
            f"area_5a/pano/rgb/{CAMERA.format(A)}_rgb.png",
            f"area_5a/data/depth/camera_{A}_depth.png",
        ],
        f"area_5a_camera_{A}_hallway_1",
        [f"{CAMERA.format(A)}_rgb", f"camera_{A}_hallway_1"],
    ),
    "stanford2d3d-hohonet": (
        f"area_5a/depth/{CAMERA.format(A)}_depth.png",
        png(512, 65535),
        [f"area_5a/semantic/{CAMERA.format(A)}_rgb.png"],
        f"area_5a_camera_{A}_hallway_1",
        [f"{CAMERA.format(A)}_depth"],
    ),
    "matterport3d": (
        f"2t7WUuJeko7/pano_depth/{A}.png",
        png(4000),
        [f"2t7WUuJeko7/pano_skybox_color/{A}.jpg"],
        f"2t7WUuJeko7_{A}",
        [A, f"2t7WUuJeko7/{A}"],
    ),
    "matterport3d-hohonet": (
        f"2t7WUuJeko7/{A}/depth.npy",
        npy(floats(0.01)),
        [f"2t7WUuJeko7/{A}/color.jpg"],
        f"2t7WUuJeko7_{A}",
        [A],
    ),
    "matterport3d-dpt": (
        f"part/data/2t7WUuJeko7/{A}_depth.dpt",
        DPT,
        [f"part/data/2t7WUuJeko7/{A}_{name}.png" for name in ("rgb", "vis")],
        f"2t7WUuJeko7_{A}",
        [f"{A}_rgb"],
    ),
    "structured3d": (
        f"{ROOM}/panorama/full/depth.png",
        png(1000),
        [f"{ROOM}/panorama/full/rgb_rawlight.png", f"{ROOM}/panorama/empty/depth.png"],
        "scene_03250_859972",
        ["scene_03250/859972"],
    ),
    "3d60": (
        f"Matterport3D/{VIEW % ('depth', 'Left_Down')}.exr",
        exr(**dict.fromkeys("RGB", floats(1e10))),
        [
            f"Matterport3D/{VIEW % ('color', 'Left_Down')}.png",
            f"Matterport3D/{VIEW % ('normal', 'Left_Down')}.exr",
            f"Matterport3D/{VIEW % ('depth', 'Up')}.exr",
        ],
        f"21_{A}1_0",
        [VIEW % ("color", "Left_Down")],
    ),
    "pano3d": (
        "2t7WUuJeko7/0_spherical_1_depth_center_0.exr",
        exr(Y=floats(1e10)),
        ["2t7WUuJeko7/0_spherical_1_emission_center_0.png"],
        "2t7WUuJeko7_0_spherical_1",
        ["0_spherical_1_emission_center_0"],
    ),
}


def test_every_dataset_of_ranges_has_a_tree():
    assert set(TREES) == {name for name, one in datasets().items() if "range" in one.kinds}


def score(command, prediction, reference, name, *flags, kind="range"):
    sides = ["--prediction", prediction, "--reference", reference, "--dataset", name]
    return command("score", kind, *sides, *flags, "--json")


@pytest.mark.parametrize("name", TREES)
def test_a_name_is_all_that_a_reference_needs(command, tmp_path, name):
    path, content, beside, label, spellings = TREES[name]
    put(tmp_path / "data", {path: content} | dict.fromkeys(beside, RGB))
    assert ps.read_dataset(name, tmp_path / "data").sample.values.tolist() == [label]
    in_tree = [given.rpartition(".")[0] for given in (path, beside[0])]
    in_tree = in_tree[: 1 if name == "stanford2d3d-hohonet" else 2]
    for number, spelling in enumerate([label, *in_tree, *spellings]):
        put(tmp_path / str(number), {f"{spelling}.npy": npy(np.full((2, 4), 2.5))})
        ran = score(command, tmp_path / str(number), tmp_path / "data", name)
        assert ran.code == 0, (spelling, ran.err)
        assert ran.json["summary"]["abs_rel"] == pytest.approx(0.25)


def test_a_tree_that_does_not_fit_shows_both_paths(command, tmp_path):
    put(tmp_path, {TREES["matterport3d"][0]: png(4000)})
    err = score(command, tmp_path, tmp_path, "structured3d").err
    assert all(part in err for part in ("panorama/full/depth.png", "pano_depth", "matterport3d"))


def test_an_ambiguous_name_is_refused(command, tmp_path):
    view = "0_spherical_1_depth_center_0"
    put(tmp_path / "data", {f"{house}/{view}.exr": exr(Y=DEPTH) for house in ("one", "two")})
    put(tmp_path / "p", {f"{view}.npy": npy(DEPTH)})
    ran = score(command, tmp_path / "p", tmp_path / "data", "pano3d")
    assert (ran.code, "ambiguous" in ran.err) == (2, True)


def test_a_rotated_copy_is_rolled_to_the_right(tmp_path):
    row = np.float32([[1, 2, 3, 4]] * 2)
    put(tmp_path, {TREES["3d60"][0]: exr(Y=row)})
    listed = [TREES["3d60"][0].replace("_0.0", angle) for angle in ("_0.0", "_90.0", "_270.0")]
    found = ps.read_dataset("3d60", tmp_path, samples=listed).value.values[:, 0]
    assert found.tolist() == [[1, 2, 3, 4], [4, 1, 2, 3], [2, 3, 4, 1]]


def test_stanfords_colours_are_indices_into_its_list(command, tmp_path):
    index = np.array([[1, 159, 160, 9815], [0, 9816, 0x0D0D0D, 7308]])
    colours = np.stack([index >> 16, index >> 8 & 255, index & 255], -1).astype("u1")
    put(tmp_path / "d", {f"area_5b/pano/semantic/{CAMERA.format(A)}_semantic.png": pillow(colours)})
    put(tmp_path / "d", {f"area_5b/pano/rgb/{CAMERA.format(A)}_rgb.png": pillow(colours | 1)})
    put(tmp_path / "p", {f"{CAMERA.format(A)}_rgb.png": pillow(np.uint8([[0, 0, 1, 12], [5] * 4]))})
    ran = score(command, tmp_path / "p", tmp_path / "d", "stanford2d3d", kind="class")
    assert ran.json["summary"]["accuracy"] == pytest.approx(4 / 5)


def _tree_of(name, text):
    """List the files that a real split names, by plain patterns of this test's own."""
    if name == "3d60":
        views = re.findall(r"([^/\\ ]+)_color_0_Left_Down", text)
        return {f"Matterport3D/{view}_depth_0_Left_Down_0.0.exr" for view in views}
    if name == "pano3d":
        houses = re.findall(r"(\w+):\n((?:  - .*\n?)+)", text)
        views = [(house, view) for house, own in houses for view in re.findall(r"- (.*)_emi", own)]
        return {f"{house}/{view}_depth_center_0.exr" for house, view in views}
    if name == "stanford2d3d":
        found = re.findall(r"(area_\w+)/\S*/(camera\S*)_rgb.png", text)
        return {f"{area}/pano/depth/{camera}_depth.png" for area, camera in found}
    if name == "structured3d":
        return {f"{room}/full/depth.png" for room in re.findall(r"scene_\S*/panorama", text)}
    return set(re.findall(r"\S*pano_depth\S*", text)) or {
        f"{house}/pano_depth/{A}.png" for house in text.split()
    }


def test_every_real_split_file(real_data, tmp_path):
    files = [file for file in (real_data / "splits").iterdir() if file.suffix != ".md"]
    assert len(files) == 13
    for file in files:
        names = ("3d60", "pano3d", "stanford2d3d", "structured3d")
        name = next((name for name in names if name in file.name), "matterport3d")
        text = file.read_text("utf-8")
        put(tmp_path / file.stem, dict.fromkeys(_tree_of(name, text), TREES[name][1]))
        found = ps.read_dataset(name, tmp_path / file.stem, samples=file)
        lines = [line for line in text.splitlines() if line.strip() and not line.endswith(":")]
        assert found.sizes["sample"] == len(lines), file.name
        assert (found.value.isel(lat=0) == 2).all(), file.name


def test_a_frozen_split_holds_and_masks_take_any_name(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other, guess = A[::-1], np.array([[9.0, 3, 3, 3]] * 2)
    put(tmp_path, {f"d/{TREES['matterport3d'][0]}": png(4000), f"p/{A}.npy": npy(guess)})
    put(
        tmp_path,
        {f"d/2azQ1b91cZZ/pano_depth/{other}.png": png(4000), f"m/{A}.png": pillow(guess < 9)},
    )
    command("freeze", "range", "--protocol-id", "p", "--split", "test", "--out", "p.json")
    flags = ["--protocol", "p.json", "--reference-mask", "m"]
    assert "the split has 2,014" in score(command, "p", "d", "matterport3d", *flags).err
    monkeypatch.setitem(datasets()["matterport3d"].sizes, "test", 1)
    summary = score(command, "p", "d", "matterport3d", *flags).json["summary"]
    assert (summary["expected"], summary["mae"]) == (1, pytest.approx(1))
    assert (
        "Leave --split out"
        in score(command, "p", "d", "matterport3d", *flags, "--split", "val").err
    )


@pytest.mark.parametrize("start", ["SunCG/", "/SunCG/", "D:\\Data\\3D60\\SunCG\\"])
def test_suncg_names_have_no_leading_number(command, tmp_path, start):
    name = f"{A}1_%s_0_Left_Down_%d.0"
    put(tmp_path, {f"d/SunCG/{name % ('depth', 0)}.exr": TREES["3d60"][1]})
    put(tmp_path, {f"p/{name % ('color', a)}.npy": npy(np.full((2, 4), 2.5)) for a in (0, 90)})
    lines = [f"{start}{name % ('color', a)}.png {start}{name % ('depth', a)}.exr" for a in (0, 90)]
    (listed := tmp_path / "test.txt").write_text("\n".join(lines))
    ran = score(command, tmp_path / "p", tmp_path / "d", "3d60", "--samples", listed)
    assert [ran.json["summary"][key] for key in ("evaluated", "abs_rel")] == [2, 0.25]


def under_the_first_release(command, folder, name, kind, *flags):
    """Score the folders p and d under a protocol as 0.1.0 froze it, and return the summary."""
    path = folder / "first.json"
    options = {"classes": 13, "ignore": 255} if kind == "class" else {}
    frozen = ps.freeze_protocol(kind, protocol_id="first", **options)
    path.write_text(frozen.to_json())
    as_first_released(path)
    flags = "--protocol", path, *flags
    return score(command, folder / "p", folder / "d", name, *flags, kind=kind).json["summary"]


def test_pano3ds_holes_count_under_a_protocol_of_the_first_release(command, tmp_path):
    path, content, _, label, _ = TREES["pano3d"]
    put(tmp_path, {f"d/{path}": content, f"p/{label}.npy": npy(np.full((2, 4), 2.0))})
    summary = under_the_first_release(command, tmp_path, "pano3d", "range")
    assert summary["mae"] == pytest.approx((1e10 - 2) / 8)


@pytest.mark.parametrize(
    ("name", "labels", "image", "ceiling"),
    [
        ("stanford2d3d", "pano/semantic/{}_semantic", "pano/rgb/{}_rgb", (0, 4, 0)),
        ("stanford2d3d-hohonet", "semantic/{}_rgb", "rgb/{}_rgb", (4, 4, 4)),
    ],
)
def test_stanfords_black_pixels_have_no_class(command, tmp_path, name, labels, image, ceiling):
    labels, image = (f"d/area_1/{path.format(CAMERA.format(A))}.png" for path in (labels, image))
    seen = np.array([[False, False, True, True], [True] * 4])
    put(tmp_path, {labels: pillow(np.full((2, 4, 3), ceiling, "u1"))})
    put(tmp_path, {f"p/{CAMERA.format(A)}_rgb.png": pillow(np.uint8(3 * seen))})
    put(tmp_path, {f"m/{CAMERA.format(A)}_rgb.png": pillow(seen)})
    sides = command, tmp_path / "p", tmp_path / "d", name
    assert "has no image of" in score(*sides, kind="class").err
    masked = score(*sides, "--reference-mask", tmp_path / "m", kind="class")
    assert masked.json["summary"]["accuracy"] == 1
    put(tmp_path, {image: pillow(np.uint8(seen[..., None] * [0, 0, 1]))})
    assert score(*sides, kind="class").json["summary"]["accuracy"] == 1
    assert (ps.read_dataset(name, tmp_path / "d", kind="class").valid[0] == seen).all()
    summary = under_the_first_release(command, tmp_path, name, "class")
    assert summary["accuracy"] == pytest.approx(0.75)


def test_stanfords_normals_are_refused_unless_read_in_the_worlds_frame(command, tmp_path):
    name, stored = f"{CAMERA.format(A)}_normals", np.full((2, 4, 3), (255, 100, 30), "u1")
    put(tmp_path, {f"d/area_1/pano/normal/{name}.png": pillow(stored)})
    put(tmp_path, {f"p/{name}.npy": npy(stored / 127.5 - 1)})
    ran = score(command, tmp_path / "p", tmp_path / "d", "stanford2d3d", kind="normal")
    assert (ran.code, "world's frame" in ran.err) == (2, True)
    with pytest.raises(ps.InputError, match="world's frame"):
        ps.read_dataset("stanford2d3d", tmp_path / "d", kind="normal")
    sides = ["--prediction", tmp_path / "p", "--reference", tmp_path / "d/area_1/pano/normal"]
    ran = command("score", "normal", *sides, "--reference-encoding", "stanford2d3d", "--json")
    first = under_the_first_release(command, tmp_path, "stanford2d3d", "normal")
    for summary in ran.json["summary"], first:
        assert summary["mean_angle_deg"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("grey", [127, 128])
def test_structured3ds_grey_normals_are_void(command, tmp_path, grey):
    stored = np.full((2, 4, 3), (128, 255, 128), "u1")
    stored[0, 0] = grey
    put(tmp_path, {f"d/{ROOM}/panorama/full/normal.png": pillow(stored)})
    put(tmp_path, {"p/scene_03250_859972.npy": npy(np.full((2, 4, 3), (0.0, 1, 0)))})
    ran = score(command, tmp_path / "p", tmp_path / "d", "structured3d", kind="normal")
    assert ran.json["summary"]["mean_angle_deg"] == 0
    if grey == 127:
        first = under_the_first_release(command, tmp_path, "structured3d", "normal")
        assert first["mean_angle_deg"] == pytest.approx(np.degrees(np.arccos(-(3**-0.5))) / 8)
