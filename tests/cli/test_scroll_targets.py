import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_tifxyz
from panorai_scroliq.scroll.files.version_1 import hash_of

from ..scroll.cases import Spiral, collections_file
from ..scroll.surface_cases import ROOT, flat, read


@pytest.fixture
def targets(command, tmp_path, monkeypatch):
    """Ten collections of four points: collection c is at x = 100 c, with z from 0 to 30."""
    monkeypatch.chdir(tmp_path)
    collections = {
        str(c): {
            "name": f"line {c}",
            "color": [c, 0, 0],
            "points": {str(i): {"p": [100 * c, 0, 10 * i], "wind_a": i} for i in range(4)},
        }
        for c in range(10)
    }
    document = {"vc_pointcollections_json_version": "1", "collections": collections}
    (tmp_path / "marks.json").write_text(json.dumps(document))

    def run(*flags, inputs=("marks.json",), out="split", level=0):
        common = ["--volume-root", ROOT, "--level", level, "--tolerance", 3, "--json"]
        return command("scroll", "targets", "--inputs", *inputs, *common, "--out", out, *flags)

    return run


def ids(folder="split"):
    return ps.read_spec(f"{folder}/spec.json").id.values.tolist()


def test_whole_collections_are_held_out_and_the_rest_keeps_its_form(targets, tmp_path):
    ran = targets("--hold-out", "line 2", "marks/7", "--z-range", -10, 50, "--max-distance", 50)
    assert ran.code == 0
    assert ids() == ["marks/2/1", "marks/2/2", "marks/7/1", "marks/7/2"]
    spec = ps.read_spec("split/spec.json")
    assert ran.json["split"]["spec_sha256"] == spec.spec_sha256 == hash_of("split/spec.json")
    assert ran.json["split"]["dropped_outside_z_range"] == 4
    assert (spec.correspondence, spec.max_distance) == ("nearest_surface", 50)
    assert (spec.wind_a.values.tolist(), len(spec.fit_ids)) == ([1, 2, 1, 2], 8)
    original = json.loads((tmp_path / "marks.json").read_text())
    del original["collections"]["2"], original["collections"]["7"]
    assert json.loads((tmp_path / "split/fit_inputs/marks.json").read_text()) == original


def test_least_rates_are_frozen_and_reach_every_result(targets, tmp_path):
    rates = {"min_within_tolerance_rate": 0.9, "min_exact_pair_rate": 0.75}
    flags = ["--min-within-tolerance-rate", 0.9, "--min-exact-pair-rate", 0.75]
    targets("--share", 0.3, *flags), targets("--share", 0.3, out="plain")
    spec, plain = ps.read_spec("split/spec.json"), ps.read_spec("plain/spec.json")
    assert spec.spec_sha256 != plain.spec_sha256
    write_tifxyz(tmp_path / "fit", flat(50))
    surface = ps.read_surface("fit", volume_root=ROOT, level=0)
    for score in ps.surface_residuals, ps.sheet_pairs, lambda *given: ps.judge_fit(*given).result:
        assert rates.items() <= score(surface, spec).attrs.items()
        assert rates.keys().isdisjoint(score(surface, plain).attrs)
    with pytest.raises(ps.InputError, match="no longer holds"):
        ps.surface_residuals(surface, spec.assign_attrs(min_exact_pair_rate=0.5))


@pytest.mark.parametrize(
    ("flags", "kept"), [([], "1"), (["--z-margin", 10], "012"), (["--z-margin", 0], "0123")]
)
def test_targets_keep_a_margin_from_both_ends_of_the_range(targets, flags, kept):
    targets("--hold-out", "line 2", "--z-range", -10, 40, *flags)
    assert ids() == [f"marks/2/{point}" for point in kept]


def test_a_fit_that_is_trimmed_to_the_range_reaches_every_target(targets):
    Path("a.json").write_text(json.dumps(collections_file(Spiral().collections())))
    Spiral().write(Path("fit"), "trimmed")
    for margin, reached in (20, True), (0, False):
        flags = ["--share", 0.4, "--z-range", 1030, 1370, "--z-margin", margin]
        targets(*flags, inputs=["a.json"], out=f"m{margin}")
        result = ps.surface_residuals(read("fit"), ps.read_spec(f"m{margin}/spec.json"))
        assert (result.error_voxels.values <= 2).all() == reached


def test_a_unique_name_is_enough_for_a_patch(targets):
    for z, name in enumerate(["a/one", "a/done", "a/two", "b/two"]):
        write_tifxyz(Path("data", name), flat(50 + 20 * z))
    assert "'a/two', 'b/two'" in targets("--hold-out", "two", inputs=["data"]).err
    assert targets("--hold-out", "one", "b/two", inputs=["data"]).code == 0
    assert ps.read_spec("split/spec.json").fit_ids == ["a/done", "a/two"]


def test_a_patch_without_a_quad_is_not_held_out(targets):
    write_tifxyz(Path("data/line"), flat(50, (0, 10, 20), (0,)))
    write_tifxyz(Path("data/whole"), flat(90))
    assert "'line' has no quad" in targets("--hold-out", "line", inputs=["data"]).err
    targets("--share", 1, "--fit-id", "tracks", inputs=["data"])
    assert {name.split("/")[0] for name in ids()} == {"whole"}


def test_every_real_patch_lies_on_itself(targets, real_data):
    patches = sorted((real_data / "scroll/pherc1218/verified_patches").iterdir())
    assert len(patches) == 25
    for patch in patches:
        targets("--share", 1, "--fit-id", "none", inputs=[patch], out=patch.name)
        result = ps.surface_residuals(read(patch), ps.read_spec(f"{patch.name}/spec.json"))
        assert result.error_voxels.values.max() < 1e-9


def test_no_margin_gives_the_split_of_the_real_fits(command, real_data, tmp_path):
    frozen = ps.read_spec(real_data / "scroll/pherc1218-fits/spec.json")
    flags = ["--volume-root", frozen.volume_root, "--level", 0, "--tolerance", 4, "--share", 0.2]
    flags += ["--z-range", 9700, 10500, "--z-margin", 0, "--out", tmp_path / "split", "--json"]
    ran = command("scroll", "targets", "--inputs", real_data / "scroll/pherc1218", *flags)
    assert ran.json["split"]["spec_sha256"] == frozen.spec_sha256


def files(folder):
    return {
        Path(top, name).relative_to(folder).as_posix()
        for top, _, names in os.walk(folder, followlinks=True)
        for name in names
    }


@pytest.fixture
def dataset(targets):
    """The spiral fitter's folder, with a fibre through the first two points of "line 2"."""
    meshes = ["verified_patches/a", "unverified_patches/b", "outer_shell"]
    for z, name in enumerate([*meshes, "spiral_output/run/meshes/fitted/w010"]):
        write_tifxyz(Path("data", name), flat(50 + 20 * z))
    shutil.copy("marks.json", "data/relative_windings.json")
    others = {
        "fibers/f.json": {"control_points": [[800, 0, 0], [800, 0, 40]]},
        "umbilicus.json": {"control_points": [{"x": 1, "y": 2, "z": 3}]},
        "tracks/surf.dbm": {},
        "lasagna_inputs/nx.ome.zarr/zarr.json": {},
        "relative_windings.json.bak": {},
    }
    for name, content in others.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(json.dumps(content))
    return lambda *flags, **more: targets(*flags, inputs=["data"], **more)


def test_a_dataset_folder_stays_one(dataset):
    for out, flags, left in (
        ("split", [], ["relative_windings.json.bak"]),
        ("all", ["--keep-tree"], []),
    ):
        assert dataset("--hold-out", "line 1", "b", *flags, out=out).code == 0
        gone = ("unverified_patches/b/", "spiral_output/", *left)
        assert files(f"{out}/fit_inputs") == {n for n in files("data") if not n.startswith(gone)}
        assert Path(out, "fit_inputs/unverified_patches").is_dir()


@pytest.mark.parametrize("whole", [True, False])
def test_neither_the_shell_nor_a_fibre_is_drawn(dataset, whole):
    if not whole:
        Path("data/umbilicus.json").unlink()
    assert "outer shell" in dataset("--hold-out", "outer_shell").err
    dataset("--share", 1)
    assert ps.read_spec("split/spec.json").fit_ids == ["fibers/f", "outer_shell"]
    assert {"outer_shell/x.tif", "fibers/f.json"} <= files("split/fit_inputs")
    dataset("--hold-out", "f", "line 2", out="named")
    assert {"fibers/f/0", "fibers/f/1"} <= set(ids("named"))
    assert "fibers/f.json" not in files("named/fit_inputs")


def test_a_fibre_through_the_targets_is_no_leak(dataset, targets, command):
    dataset("--hold-out", "line 2")
    assert ids() == ["relative_windings/2/2", "relative_windings/2/3"]
    targets("--hold-out", "line 2", out="blind")
    check = ["scroll", "separation", "--level", 0, "--json", "--inputs", "split/fit_inputs"]
    found = [command(*check, "--spec", f"{out}/spec.json").json for out in ("split", "blind")]
    assert [(f["separation"]["verdict"], f["separation"]["too_near"]) for f in found] == [
        ("pass", 0),
        ("fail", 2),
    ]


def test_a_share_is_seeded(targets):
    for out, seed in ("a", 1), ("b", 1), ("c", 2):
        assert targets("--share", 0.3, "--seed", seed, out=out).json["split"]["targets"] == 12
    assert ids("a") == ids("b") != ids("c")


def test_targets_near_other_points_or_patches_are_dropped(targets, command, tmp_path):
    (tmp_path / "more.csv").write_text("id,x,y,z\nnear,200,1,0\nat the limit,200,2,10\n")
    write_tifxyz(tmp_path / "patches" / "p", flat(31, (150, 250), (-50, 50)))
    ran = targets("--hold-out", "line 2", inputs=["marks.json", "more.csv", "patches"])
    assert (ids(), ran.json["split"]["dropped_too_near"]) == (["marks/2/1", "marks/2/2"], 2)
    check = ["scroll", "separation", "--spec", "split/spec.json", "--level", 0, "--json"]
    rest = command(*check, "--inputs", "split/fit_inputs", "--out", "distances.csv")
    assert (rest.code, rest.json["separation"]["smallest_separation_voxels"]) == (0, 2)
    assert (tmp_path / "distances.csv").read_text().split()[1:] == [
        "marks/2/1,2.0",
        f"marks/2/2,{104**0.5}",
    ]
    assert command(*check, "--inputs", "split/fit_inputs", "--min-distance", 2.1).code == 1
    assert command(*check, "--inputs", "marks.json").json["separation"]["too_near"] == 2


def test_a_patch_is_one_collection(targets, tmp_path):
    grid = flat(50, (0, 10, 20, 30), (0, 10))
    grid[0, 3] = -1  # which leaves the vertex below it in no quad
    write_tifxyz(tmp_path / "patches" / "held", grid)
    write_tifxyz(tmp_path / "patches" / "kept", flat(90))
    assert targets("--share", 0.5, "--z-range", 0, 140, inputs=["patches"], level=1).code == 0
    assert ids() == ["held/0/0", "held/0/1", "held/0/2", "held/1/2", "held/1/1", "held/1/0"]
    np.testing.assert_equal(ps.read_spec("split/spec.json").xyz[3].values, [40, 20, 100])
    rest = tmp_path / "split" / "fit_inputs" / "patches"
    assert [folder.name for folder in rest.iterdir()] == ["kept"]
    assert (rest / "kept/x.tif").read_bytes() == (tmp_path / "patches/kept/x.tif").read_bytes()


def test_csv_points_without_collections_stand_alone(targets, tmp_path):
    (tmp_path / "more.csv").write_text("id,x,y,z\na,0,0,0\nb,9,9,9\n")
    assert targets("--hold-out", "b", inputs=["more.csv"]).code == 0
    assert ids() == ["b"]
    assert (tmp_path / "split/fit_inputs/more.csv").read_text() == "id,x,y,z\na,0,0,0\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--share", 0.3, "--z-range", 500, 600], "No target is left"),
        (["--hold-out", "line 1", "--z-range", 500, 600], "No target is left"),
        (["--hold-out", "line 1", "--min-distance", 101], "No target is left"),
        (["--hold-out", "line 11"], "No collection is called 'line 11'"),
        (["--share", 1], "nothing is left to fit"),
        (["--share", 30], "--share"),
        (["--share", 0.3, "--z-range", 9, 1], "--z-range"),
        (["--share", 0.3, "--hold-out", "line 1"], "either"),
        (["--share", 0.3, "--max-distance", 0], "max_distance"),
        (["--share", 0.3, "--min-exact-pair-rate", 90], "min_exact_pair_rate"),
        (["--share", 0.3, "--z-range", 0, 40], "leaves nothing of --z-range 0 40"),
        (["--share", 0.3, "--z-margin", -1], "--z-margin"),
        ([], "either"),
    ],
)
def test_a_refusal_writes_nothing(targets, tmp_path, flags, message):
    ran = targets(*flags)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["marks.json"]


def test_a_split_is_never_overwritten(targets):
    assert [targets("--share", 0.3, "--seed", seed).code for seed in (1, 2)] == [0, 2]


def test_the_fitter_gets_its_own_tree_without_what_is_held_out(targets, command, tmp_path):
    data = tmp_path / "data"
    for z, name in enumerate(["held", "kept", "backups/held/0", "backups/kept/0"]):
        write_tifxyz(data / "verified_patches" / name, flat(50 + 20 * z))
    shutil.copy("marks.json", data)
    (data / "umbilicus.json").write_text("{}")
    (data / "normals.zarr").mkdir()
    (data / "normals.zarr" / "0").write_text("chunk")
    flags = ["--hold-out", "verified_patches/held", "line 2", "--fit-id", "tracks"]

    notes = targets(*flags, "--keep-tree", inputs=["data"]).json["split"]["notes"]
    assert files("split/fit_inputs") == {name for name in files(data) if "/held/" not in name}
    assert notes[0].startswith("Passed on unread: 'umbilicus.json', 'normals.zarr'")
    assert len(ps.read_points("split/fit_inputs/marks.json", level=0).id) == 36
    assert len(ps.read_points("data/marks.json", level=0).id) == 40
    assert "Left behind: 'normals.zarr'" in targets(*flags, inputs=["data"], out="flat").out

    (tmp_path / "tracks.csv").write_text("id,x,y,z\na,900,900,900\n")
    for out in "split", "flat":
        check = ["scroll", "separation", "--spec", f"{out}/spec.json", "--level", 0, "--json"]
        found = [
            command(*check, "--inputs", f"{out}/fit_inputs", *more) for more in ([], ["tracks.csv"])
        ]
        assert [ran.json["separation"]["verdict"] for ran in found] == ["undecided", "pass"]


@pytest.mark.parametrize("typed", ["Inner é", "inner  É", "inneré", "inner e\u0301"])
def test_a_row_typed_otherwise_does_not_go_to_the_fitter(targets, typed):
    names = ["inner é", " inner é ", typed, "outer"]
    rows = [f"p{i},{10 * i},0,5,{name}" for i, name in enumerate(names)]
    Path("a.csv").write_text("\n".join(["id,x,y,z,collection", *rows]), encoding="utf-8")
    for choice in ["--hold-out", "inner é"], ["--hold-out", "a/inner é"]:
        refused = targets(*choice, inputs=["a.csv"])
        assert (refused.code, Path("split").exists()) == (2, False)
        assert "would go to the fitter" in refused.err
    for seed in range(4):
        drawn = targets("--share", 0.34, "--seed", seed, inputs=["a.csv"], out=f"s{seed}")
        assert drawn.code == 2 or ids(f"s{seed}") == ["p3"]
    targets("--hold-out", "inner é", typed, inputs=["a.csv"], out="both")
    targets("--hold-out", "inner é", "--fit-id", f"a/{typed}", inputs=["a.csv"], out="two")
    assert (ids("both"), ids("two")) == (["p0", "p1", "p2"], ["p0", "p1"])


def test_each_collection_is_held_out_in_one_fold_and_fitted_in_the_others(targets, tmp_path):
    ran = targets("--folds", 3)
    folders = ps.write_folds(
        "marks.json", "again", 3, volume_root=ROOT, tolerance_voxels=3.0, level=0
    )
    held, every = [], {f"marks/{c}" for c in range(10)}
    for fold in (1, 2, 3):
        spec = ps.read_spec(f"split/fold-{fold}/spec.json")
        rest = ps.read_points(f"split/fold-{fold}/fit_inputs/marks.json", level=0)
        held += (own := set(spec.collection.values))
        assert set(rest.collection.values) == set(spec.fit_ids) == every - own
        assert (spec.fold, spec.folds, len(own)) == (fold, 3, 4 if fold == 1 else 3)
        assert spec.fold_family == ran.json["split"]["fold_family"]
        assert spec.spec_sha256 == ran.json["split"][f"fold_{fold}_spec_sha256"]
        assert spec.spec_sha256 == hash_of(folders[fold - 1] / "spec.json")
    assert sorted(held) == sorted(every)
    other = targets("--folds", 3, "--seed", 1, out="other")
    assert other.json["split"]["fold_family"] != spec.fold_family


def test_folds_drop_the_targets_beside_another_folds_collection(targets, tmp_path):
    (tmp_path / "near.csv").write_text("id,x,y,z,collection\np,0,1,0,c\nq,0,90,0,c")
    ran = targets("--folds", 11, inputs=["marks.json", "near.csv"])
    every = [name for fold in range(1, 12) for name in ids(f"split/fold-{fold}")]
    assert (len(every), ran.json["split"]["dropped_too_near"]) == (40, 2)
    assert not {"marks/0/0", "p"} & set(every)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--folds", 11], "--folds 11 is more than the 10 collection(s)"),
        (["--folds", 10, "--fit-id", "marks/3"], "more than the 9 collection(s)"),
        (["--folds", 2, "--z-range", 500, 900], "0 collection(s) that can be held out within"),
        (["--folds", 1], "--folds"),
        (["--folds", 2, "--share", 0.5], "give either"),
        (["--folds", 10, "--min-distance", 101], "No target is left in a fold"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(targets, tmp_path, flags, cause):
    ran = targets(*flags)
    assert ran.code == 2
    assert cause in " ".join(ran.err.split())
    assert list(tmp_path.iterdir()) == [tmp_path / "marks.json"]


def test_no_fold_is_left_if_the_last_cannot_be_written(targets, tmp_path, monkeypatch):
    write = Path.write_bytes

    def until_the_disk_is_full(path, content):
        if len(list(tmp_path.glob(".*/fold-*"))) == 2:
            raise OSError("No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_the_disk_is_full)
    assert targets("--folds", 3).code == 2
    assert list(tmp_path.iterdir()) == [tmp_path / "marks.json"]


@pytest.mark.parametrize("below", ["spec.json", "fold-1/spec.json"])
def test_a_split_s_folder_is_told_from_its_spec(tmp_path, below):
    (tmp_path / below).parent.mkdir(exist_ok=True)
    (tmp_path / below).touch()
    with pytest.raises(ps.InputError, match=f"no spec. Name one, such as .*{below}"):
        ps.read_spec(tmp_path)
