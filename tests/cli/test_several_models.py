"""`score --prediction A B C`."""

import csv
import io
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.io.paths.listing import File
from panorai_scroliq.runs.models import model_names

from .test_score import here, save  # noqa: F401

SCORE = ["score", "range", "--reference", "r", "--reference-encoding", "structured3d"]
PATHS = ["pred/near/omni", "pred/far/omni"]
BOTH = [*SCORE, "--prediction", *PATHS]


@pytest.fixture(autouse=True)
def _folders(here):  # noqa: F811
    """References of 2 m, and two models that are 0.1 m and 0.4 m too far."""
    for label in "abc":
        save(here / f"r/{label}.png", np.full((4, 8), 2000, np.uint16))
        for path, error in zip(PATHS, (0.1, 0.4), strict=True):
            save(here / path / f"{label}.npy", np.full((4, 8), 2 + error))


def errors(ran):
    return {run["model"]: pytest.approx(run["summary"]["mae"]) for run in ran.json}


def test_each_model_is_the_run_that_it_is_alone_and_the_reference_is_read_once(
    command, monkeypatch
):
    reads, read = Counter(), File.read

    def counting(file, options=None, limit=None):
        reads[file.location] += limit is None
        return read(file, options, limit)

    monkeypatch.setattr(File, "read", counting)
    ran = command(*BOTH, "--archive", "runs.zarr", "--json")
    assert (ran.code, errors(ran)) == (0, {"near": 0.1, "far": 0.4})
    assert list(reads.values()) == [1] * 9
    alone = command(
        *SCORE, "--prediction", PATHS[1], "--model", "far", "--archive", "runs.zarr", "--json"
    )
    assert alone.json == ran.json[1]
    assert len(ps.Archive("runs.zarr").runs()) == 2


def test_every_format_names_the_models(command):
    lines = [line.split() for line in command(*BOTH).out.splitlines()]
    assert ["metric", "near", "far"] in lines
    assert ["mae", "(m)", "↓", "0.1000", "0.4000"] in lines
    rows = csv.DictReader(io.StringIO(command(*BOTH, "--format", "csv", "--per-sample").out))
    assert [row["model"] + row["sample"] for row in rows][2:4] == ["nearc", "fara"]
    assert "| far " in command(*BOTH, "--format", "markdown").out
    titles = command(*BOTH, "--paper", "unifuse", "hohonet").out
    assert "near, range of 3 samples" in titles
    assert "far, range of 3 samples" in titles


def test_a_fault_is_of_one_model_and_names_it(command, tmp_path):
    (tmp_path / PATHS[1] / "b.npy").write_bytes(b"")
    ran = command(*BOTH, "--json")
    assert [run["summary"]["failed"] for run in ran.json] == [0, 1]
    assert (ran.code, ran.err.split(".")[0]) == (1, "far, failed: b")
    save(tmp_path / PATHS[1] / "b.npy", np.full((4, 8), 2400.0))
    ran = command(*BOTH)
    assert ran.code == 2
    assert "In model 'far', sample 'b': The prediction is about 1000 times" in ran.err
    save(tmp_path / PATHS[1] / "d.npy", np.ones((4, 8)))
    assert PATHS[1] in command(*BOTH).err


def test_a_report_shows_a_sample_that_one_model_lacks(command, tmp_path):
    (tmp_path / PATHS[1] / "b.npy").unlink()
    assert command(*BOTH, "--report", "page.html").code == 1
    assert "far: missing" in (tmp_path / "page.html").read_text("utf-8")


def test_names_are_given_for_all_or_for_none(command):
    assert errors(command(*BOTH, "--model", "A net", "B", "--json")) == {"A net": 0.1, "B": 0.4}
    for flags, cause in [
        (["--model", "A"], "one name for each"),
        (["--model", "A", "A"], "its own name"),
        ([PATHS[0]], "each path once"),
        (["--archive", "runs.zarr", "--run", "x"], "--run names one run"),
    ]:
        ran = command(*BOTH, *flags)
        assert (ran.code, cause in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("out/net.v1.5", "net.v1.5"),
        ("a.zarr b.zip", "a b"),
        ("out/epoch.best out/epoch.last", "epoch.best epoch.last"),
        ("runs/a/x/1 runs/b/x/2", "a/1 b/2"),
        ("s3://lab/a/*.npy s3://lab/b/*.npy", "a b"),
        ("/home/me/work/a /data/lab/old/b", "a b"),
        ("/home/me/work/new/out old/out", "new/out old/out"),
    ],
)
def test_default_names_are_the_parts_that_differ(paths, names):
    assert model_names(paths.split(), None, xr.Dataset()) == names.split()


def test_a_zip_is_a_folder(command, tmp_path):
    shutil.make_archive("flat", "zip", PATHS[0])
    shutil.make_archive("omni", "zip", "pred/far")  # as compressing the folder itself gives
    with zipfile.ZipFile("omni.zip", "a") as zipped:
        zipped.writestr("__MACOSX/omni/._a.npy", b"attributes")
    both = [*SCORE, "--prediction", "flat.zip", "omni.zip", "--json"]
    assert errors(command(*both)) == {"flat": 0.1, "omni": 0.4}
    shutil.make_archive("flat", "zip", PATHS[1])
    assert errors(command(*both)) == {"flat": 0.4, "omni": 0.4}
    np.testing.assert_allclose(ps.read_panoramas("omni.zip").value, 2.4)

    content = (tmp_path / "flat.zip").read_bytes()
    (tmp_path / "flat.zip").write_bytes(content[:-40])
    ran = command(*both)
    assert (ran.code, "flat.zip is no whole zip file" in ran.err) == (2, True)


def test_no_folder_of_a_zip_drops_out():
    shutil.make_archive("near", "zip", "pred")
    assert ps.read_panoramas("near.zip").sizes["sample"] == 6


def test_a_zip_may_hold_a_store(command):
    ps.write_store(ps.read_panoramas(PATHS[0]), "net.zarr")
    shutil.make_archive("net.zarr", "zip", ".", "net.zarr")
    shutil.make_archive("flat", "zip", "net.zarr")
    ran = command(*SCORE, "--prediction", "net.zarr.zip", "flat.zip", "--json")
    assert list(errors(ran).values()) == [0.1, 0.1]
    np.testing.assert_allclose(ps.read_panoramas("flat.zip").value, 2.1)


def test_a_zip_may_hold_features_or_poses():
    with zipfile.ZipFile("set.zip", "w") as zipped:
        for label in "ab":
            with zipped.open(f"{label}.npz", "w") as file:
                np.savez(file, keypoints=[[3.5, 1.5]])
    with zipfile.ZipFile("poses.zip", "w") as zipped:
        for label in "ab":
            with zipped.open(f"{label}.pose.txt", "w") as file:
                np.savetxt(file, np.eye(4))
    for dataset in ps.read_features("set.zip", shape=(4, 8)), ps.read_poses("poses.zip"):
        assert dataset.sample.values.tolist() == ["a", "b"]


def test_a_damaged_member_fails_alone_and_an_unreadable_zip_says_why(command, tmp_path):
    def score(content):
        (tmp_path / "net.zip").write_bytes(content)
        return command(*SCORE, "--prediction", "net.zip", "--json")

    with zipfile.ZipFile("net.zip", "w") as zipped:
        for label in "abc":
            zipped.write(f"{PATHS[0]}/{label}.npy", f"{label}.npy")
    content = (tmp_path / "net.zip").read_bytes()
    ran = score(content.replace(np.float64(2.1).tobytes(), bytes(8), 1))
    assert (ran.json["summary"]["failed"], "a.npy is damaged in its zip" in ran.err) == (1, True)
    flags = content.index(b"PK\1\2") + 8
    assert "net.zip is encrypted" in score(content[:flags] + b"\1" + content[flags + 1 :]).err
    assert "net.zip is an empty zip" in score(b"PK\5\6" + bytes(18)).err
