"""A named split is whole, and a dataset's neighbours are drawn together."""

import json
from pathlib import Path

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.sphere.datasets.presets import datasets

from ...io.picture_files import exr, npy, pillow, put

DEPTH = pillow(np.full((2, 4), 1024, "u2"))
GUESS = npy(np.full((2, 4), 2.5))
BOX = "".join(f"{x} {y}\n" for x in (128, 384, 640, 896) for y in (180, 350))
CROSSED = "".join(f"{x} {y}\n" for x in (128, 640, 384, 896) for y in (180, 350))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stanford(area, number, room="office_1"):
    camera = f"camera_{number:032x}_{room}"
    return f"{area}/pano/depth/{camera}_frame_equirectangular_domain_depth.png"


def score(command, name, *flags, kind="range", prediction="p", reference="d"):
    named = ["--dataset", name] if name else []
    sides = ["--prediction", prediction, "--reference", reference]
    return command("score", kind, *sides, *named, *flags)


def titles(runs):
    return list(ps.table(runs).to_dataframe().columns.unique(0))


def as_first_released(path):
    document = json.loads(Path(path).read_text("utf-8"))
    del document["parameters"]["rules"]
    Path(path).write_text(json.dumps(document), "utf-8")
    return ps.EvaluationProtocol.load(path)


@pytest.fixture
def small_split(monkeypatch):
    """Stanford2D3D, as if its test split had three panoramas. It returns their paths."""
    monkeypatch.setitem(datasets()["stanford2d3d"].sizes, "test", 3)
    paths = [stanford("area_5a", number) for number in range(3)]
    put(Path("d"), dict.fromkeys([*paths, stanford("area_1", 9)], DEPTH))
    put(Path("p"), {path.replace(".png", ".npy"): GUESS for path in paths})
    Path("part.txt").write_text("\n".join(paths[:2]))
    return paths


def test_a_part_of_a_split_is_refused_everywhere(command):
    paths = [f"2t7WUuJeko7/pano_depth/{number:032x}.png" for number in range(180)]
    put(Path("d"), dict.fromkeys(paths, DEPTH))
    named = ["--dataset", "matterport3d", "--split", "test"]
    freeze = ["freeze", "range", "--protocol-id", "p", "--out", "p.json", "--reference", "d"]
    for ran in (
        score(command, None, *named),
        command("convert", "d", "d.zarr", *named),
        command(*freeze, *named),
    ):
        assert (ran.code, "180 samples, and the split has 2,014" in ran.err) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["d"]
    for more in {}, {"predictions": "d"}:
        with pytest.raises(ps.InputError, match="2,014"):
            ps.read_dataset("matterport3d", "d", split="test", **more)


def test_only_the_whole_split_has_its_title(command, small_split):
    for archive, flags, title in [
        ("whole", ["--split", "TEST"], "stanford2d3d test"),
        ("part", ["--split", "test", "--samples", "part.txt"], "stanford2d3d"),
    ]:
        assert score(command, "stanford2d3d", *flags, "--archive", archive).code == 0
        assert titles(archive) == [title]
    Path("d", small_split[2]).unlink()
    assert score(command, "stanford2d3d", "--split", "test").code == 2
    flags = ["--split", "test", "--samples", "part.txt", "--archive", "rest"]
    assert score(command, "stanford2d3d", *flags).code == 0
    assert titles("rest") == ["stanford2d3d"]
    assert ps.read_dataset("stanford2d3d", "d").sizes["sample"] == 3


def test_a_selection_of_a_store_or_a_result_loses_the_title(command, small_split):
    named = ["--dataset", "stanford2d3d", "--split", "test"]
    assert command("convert", "d", "d.zarr", *named).code == 0
    whole = ps.open_store("d.zarr")
    ps.write_store(whole.isel(sample=[0, 1]), "part.zarr")
    ps.write_store(whole.isel(sample=[0, 1]).assign_coords(split="test"), "older.zarr")
    Path("labels.txt").write_text("\n".join(whole.sample.values[:2]))
    for number, (store, flags, title) in enumerate(
        [
            ("d.zarr", [], "stanford2d3d test"),
            ("d.zarr", ["--samples", "labels.txt"], "stanford2d3d"),
            ("part.zarr", [], "stanford2d3d"),
            ("older.zarr", [], "stanford2d3d"),
        ]
    ):
        ran = score(command, None, *flags, "--archive", number, prediction=store, reference=store)
        assert (ran.code, titles(str(number))) == (0, [title])
    result = ps.range_metrics(whole, whole).compute()
    assert titles({"a": result}) == ["stanford2d3d test"]
    assert titles({"a": [result.isel(sample=[i]) for i in range(3)]}) == ["stanford2d3d test"]
    assert titles({"a": result.isel(sample=[0, 1])}) == ["stanford2d3d"]


def test_a_protocol_of_the_first_release_scores_a_part(command, small_split):
    named = ["--dataset", "stanford2d3d", "--split", "test"]
    command("freeze", "range", "--protocol-id", "p", "--out", "p.json", *named)
    Path("d", small_split[2]).unlink()
    assert score(command, None, "--protocol", "p.json").code == 2
    protocol = as_first_released("p.json")
    summary = score(command, None, "--protocol", "p.json", "--json").json["summary"]
    assert (summary["expected"], summary["mae"]) == (2, pytest.approx(0.5))
    found = ps.read_dataset("stanford2d3d", "d", split="test", protocol=protocol)
    assert found.sizes["sample"] == 2


def test_without_a_published_size_every_house_is_needed():
    houses = datasets()["matterport3d"].splits["test"]["values"].split("|")
    put(Path("d"), {f"{house}/{'a' * 32}/depth.npy": GUESS for house in houses})
    assert ps.read_dataset("matterport3d-hohonet", "d", split="test").split == "test"
    Path("d", houses[0], "a" * 32, "depth.npy").unlink()
    with pytest.raises(ps.InputError, match=r"17 house\(s\), and the split needs 18"):
        ps.read_dataset("matterport3d-hohonet", "d", split="test")


def test_layouts_need_nine_scenes_in_ten_and_leave_the_errata_out(command):
    rooms = {(scene, 1): BOX for scene in range(3250, 3475)} | {(3327, 315045): CROSSED}
    for (scene, room), text in rooms.items():
        put(Path("d"), {f"scene_0{scene}/2D_rendering/{room}/panorama/layout.txt": text.encode()})
    put(Path("p"), {f"scene_0{s}_{r}.txt": BOX.encode() for s, r in list(rooms)[-2:]})
    for flags in ["--split", "test"], []:  # scene_03398 is invalid as a whole
        found = score(command, "structured3d", *flags, "--json", kind="layout").json
        assert (found["summary"]["expected"], found["errata"]) == (224, 2)
    ran = score(command, "structured3d", "--split", "test", "--archive", "a", kind="layout")
    assert "2 more sample(s) are among the dataset's errata" in ran.out
    assert titles("a") == ["structured3d test"]
    with pytest.raises(ps.InputError, match="all among the errata"):
        ps.read_layouts("d/scene_03398", dataset="structured3d")
    assert ps.read_layouts("d", dataset="structured3d", samples=["scene_03398"]).corners == 4
    Path("d/scene_03250/2D_rendering/1/panorama/layout.txt").unlink()
    with pytest.raises(ps.InputError, match=r"224 scene\(s\), and the split needs 225"):
        ps.read_layouts("d", dataset="structured3d", split="test")


def view(name):
    return f"{name}_depth_0_Left_Down_0.0.exr"


# Six files of each dataset, in three groups.
NEIGHBOURS = {
    "stanford2d3d": (
        "room",
        [
            stanford(area, 2 * i + twin, room)
            for i, (area, room) in enumerate(
                [("area_5a", "office_1"), ("area_5a", "office_12"), ("area_1", "office_1")]
            )
            for twin in (0, 1)
        ],
    ),
    "3d60": (
        "scene",
        [
            *(view(f"Matterport3D/{number}_{'a' * 32}1") for number in (1, 21, 30)),
            *(view(f"Stanford2D3D/area3/{number}_area_31") for number in (1, 2)),
            view(f"SunCG/{'7' * 32}1"),
        ],
    ),
    "matterport3d": ("house", [f"h{i % 3}/pano_depth/{i:032x}.png" for i in range(6)]),
    "structured3d": (
        "scene",
        [f"scene_0000{i % 3}/2D_rendering/{i}/panorama/full/depth.png" for i in range(6)],
    ),
    "pano3d": ("house", [f"h{i % 3}/{i}_spherical_1_depth_center_0.exr" for i in range(6)]),
}


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_compare_draws_a_datasets_own_groups(command, name, rng):
    group, paths = NEIGHBOURS[name]
    content = exr(Y=np.full((2, 4), 2, "f4")) if paths[0].endswith("exr") else DEPTH
    put(Path("d"), dict.fromkeys(paths, content))
    for model in "ab":
        guesses = {f"{path[:-4]}.npy": npy(np.full((2, 4), rng.uniform(1, 3))) for path in paths}
        put(Path(model), guesses)
        assert score(command, name, "--archive", "runs", prediction=model).code == 0
    assert len(set(ps.read_dataset(name, "d")[group].values)) == 3
    usual, named, singly = (
        command("compare", "runs", *flags, "--format", "csv").out
        for flags in ([], ["--group", group], ["--group", "sample"])
    )
    assert usual == named != singly
