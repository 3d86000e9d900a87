import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import panorai_scroliq as ps
from panorai_scroliq.cli import validate
from panorai_scroliq.cli.main import main
from panorai_scroliq.demo.spiral import Spiral, write_scroll, write_tifxyz
from panorai_scroliq.scroll.files.specs import write_points

from ..scroll.surface_cases import ROOT, flat, read, spec_of

SCAN = ["--volume-root", ROOT, "--level", "0"]
INPUTS = ["--inputs", "split/fit_inputs", "--inputs-level", 0]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scroll")
    write_scroll(folder)
    Spiral().write_fit(folder / "true")
    split = [
        "--share",
        "0.3",
        "--tolerance",
        "2",
        "--max-distance",
        "10",
        "--out",
        folder / "split",
    ]
    arguments = ["scroll", "targets", "--inputs", folder / "annotations.json", *SCAN, *split]
    assert main(list(map(str, arguments))) == 0
    return folder


@pytest.fixture
def scroll(command, prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(name, *flags, surface="true", spec="split/spec.json"):
        return command(
            "scroll", name, "--spec", spec, "--surface", surface, *SCAN, "--json", *flags
        )

    return run


def test_a_true_fit_becomes_one_run_with_all_the_evidence(scroll, tmp_path):
    (tmp_path / "config.json").write_text('{"steps": 30}')
    declared = ["--fitter", "spiral", "--revision", "abc1", "--config", "config.json"]
    ran = scroll("score", *INPUTS, "--archive", "runs.zarr", *declared)
    assert ran.code == 0
    assert all(
        ran.json[part]["passed"] for part in ("residuals", "control", "separation", "sheets")
    )
    archive, name = ps.Archive("runs.zarr"), ran.json["run"]["name"]
    record, run = archive.record(name), archive.open(name)
    assert record.to_dict()["algorithm_config"] == {
        "revision": "abc1",
        "config": {"steps": 30},
        "level": 0,
    }
    assert record.metrics["control_rate"] == ran.json["control"]["control_rate"]
    assert record.metrics["exact_pair_rate"] == 1
    assert run.separation_voxels.min() == ran.json["separation"]["smallest_separation_voxels"]
    assert scroll("score", *INPUTS, "--archive", "runs.zarr", *declared).json == ran.json
    assert archive.runs().index.tolist() == [name]


def test_the_demo_fit_has_small_residuals_and_slips_by_a_winding(scroll):
    ran = scroll("score", surface="fit")
    assert ran.code == 1
    assert ran.json["residuals"]["predicted_only_median_error_voxels"] < 1
    assert ran.json["sheets"]["one_wrap_off"] > 0
    assert ran.json["separation"]["passed"] is ran.json["run"]["revision"] is None
    alone = scroll("sheets", "--out", "pairs.csv", surface="fit")
    assert (alone.code, alone.json["sheets"]) == (1, ran.json["sheets"])
    spec, pair = ps.read_spec("split/spec.json"), pd.read_csv("pairs.csv").iloc[7]
    assert spec.xyz.values[spec.id.values == pair.second_id].tolist() == [[pair.x, pair.y, pair.z]]
    drop = scroll("control", surface="fit").json["control"]["control_drop"]
    assert drop == pytest.approx(ran.json["control"]["control_drop"])


def test_a_leak_fails_and_the_targets_that_lie_apart_get_their_own_figures(scroll, tmp_path):
    x, y, z = ps.read_spec("split/spec.json").xyz.values[0]
    (tmp_path / "leak.csv").write_text(f"id,x,y,z\nleak,{x},{y},{z + 0.5}\n")
    ran = scroll("score", "--inputs", "leak.csv", "--inputs-level", 0)
    found = ran.json["separation"]
    assert (ran.code, found["too_near"], found["apart_within_tolerance_rate"]) == (1, 1, 1)


def test_sheets_are_absent_from_a_score_and_refused_alone_without_collections(scroll, tmp_path):
    write_tifxyz(tmp_path / "patch", flat())
    write_points(spec_of([110, 110, 50], 1), "s.json")
    ran = scroll("score", "--allow", "control", surface="patch", spec="s.json")
    assert (ran.code, ran.json["sheets"]["passed"]) == (0, None)
    assert "no sheet pair" in ran.json["sheets"]["reason"]
    assert scroll("sheets", surface="patch", spec="s.json").code == 2


def test_what_is_required_must_be_shown(scroll, tmp_path):
    (tmp_path / "one.csv").write_text("id,x,y,z\nunrelated,1,1,1\n")
    unrelated = ["--inputs", "one.csv", "--inputs-level", 0]
    assert scroll("score", *unrelated).json["separation"]["verdict"] == "undecided"
    assert scroll("score", *unrelated, "--require", "sheets", "Layers", "--allow", "all").code == 0
    ran = scroll("score", *unrelated, "--require", "all")
    assert (ran.code, ran.json["conclusion"]["failed"]) == (1, ["separation", "windings"])
    assert scroll("score", "--require", "sheet").code == 2


def test_the_control_exits_1_under_the_least_drop(scroll):
    assert [scroll("control", "--min-drop", drop).code for drop in (0.5, 0.9)] == [0, 1]


def test_the_control_of_predicted_points(command, tmp_path):
    write_points(spec_of([[0, 0, 0], [9, 9, 9]], correspondence="point"), tmp_path / "s.json")
    spec = ps.read_spec(tmp_path / "s.json")
    points = ps.make_predictions(
        spec, spec.id, spec.xyz, checkpoint_sha256="0" * 64, used_fit_ids=["fit"]
    )
    write_points(points, tmp_path / "p.json")
    flags = [
        "scroll",
        "control",
        "--spec",
        tmp_path / "s.json",
        "--predictions",
        tmp_path / "p.json",
    ]
    flags += ["--allow", "control"]  # two targets are too few to decide it
    assert [command(*flags, "--distance", distance).code for distance in (24, 5)] == [0, 1]


def test_an_export_goes_through_the_validator(scroll, tmp_path, capsys):
    ran = scroll("export", "--out", "p.json", surface="fit")
    assert (ran.code, ran.json["export"]["failed"] > 0) == (1, True)
    assert json.loads((tmp_path / "p.json").read_text())["checkpoint_kind"] == "surface_files"
    assert validate.main(["--spec", "split/spec.json", "--predictions", "p.json"]) == 1
    report = json.loads(capsys.readouterr().out)
    result = ps.surface_residuals(read("fit"), ps.read_spec("split/spec.json")).compute()
    reported = {target["id"]: target.get("error_voxels", np.nan) for target in report["targets"]}
    np.testing.assert_allclose([reported[name] for name in result.id.values], result.error_voxels)
    assert report["within_tolerance"] == result.within_tolerance.sum()

    (tmp_path / "model.ckpt").write_bytes(b"weights")
    assert scroll("export", "--out", "true.json", "--checkpoint", "model.ckpt").code == 0
    assert validate.main(["--spec", "split/spec.json", "--predictions", "true.json"]) == 0
    assert hashlib.sha256(b"weights").hexdigest() in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "flags", "spec", "message"),
    [
        ("export", ["--out", "p.json"], {"correspondence": None}, "does not declare"),
        ("score", [], {"correspondence": "point"}, "does not declare"),
        ("score", [], {"volume_root": "other.zarr"}, "volume_root"),
        ("export", ["--out", "p.json", "--used-fit-ids", "t0"], {}, "used_fit_ids"),
        ("export", ["--out", "annotations.json"], {}, "exists"),
        ("score", ["--inputs", "annotations.json"], {}, "--inputs-level"),
        ("score", ["--run", "a"], {}, "--archive"),
        ("control", ["--predictions", "p.json"], {}, "either"),
    ],
)
def test_refusals(scroll, tmp_path, name, flags, spec, message):
    write_points(spec_of([1, 2, 3], **spec), "s.json")
    ran = scroll(name, *flags, spec="s.json")
    assert (ran.code, ran.out, (tmp_path / "p.json").exists()) == (2, "", False)
    assert message in ran.err


def test_the_commands_load_nothing_heavy_for_their_help():
    code = (
        "import sys, panorai_scroliq.cli.scroll, panorai_scroliq.cli.probe;"
        "print(*{'xarray', 'dask', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
