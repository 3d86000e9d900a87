import csv
import json

import numpy as np
import pytest
import xarray as xr
import zarr

import panorai_scroliq as ps
from panorai_scroliq.api import converting
from panorai_scroliq.io.store import datasets
from panorai_scroliq.scroll.files.specs import write_points

from ...io.store.test_stores import DAMAGE
from .scenes import points, scored
from .test_resume import stopped


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_runs_lists_finished_runs_and_cleans_only_when_told(command, rooms, place):
    archive = ps.Archive(place)
    archive.add(scored(rooms), name="depth", algorithm_id="=net")
    archive.add(ps.point_residuals(*points()), name="fit")
    stopped(archive, scored(rooms), name="half")

    shown = command("runs", place)
    assert shown.code == 0
    assert "range, protocol rooms" in shown.out
    assert "1.3750" in shown.out
    assert "within_tolerance_rate" in shown.out
    assert "half" not in shown.out
    assert "Unfinished: 'half'" in shown.err
    depth, fit = command("runs", place, "--json").json["runs"]
    assert (depth["mae"], fit["mae"], fit["missing"]) == (pytest.approx(1.375), None, 1)
    table = list(csv.DictReader(command("runs", place, "--format", "csv").out.splitlines()))
    assert [row["algorithm_id"] for row in table] == ["'=net", "undeclared"]
    assert command("runs", place, "--clean", "--json").json["removed"] == ["half"]
    assert archive.verify() == ["depth", "fit"]


def test_runs_of_an_archive_without_a_finished_one(command, rooms, place):
    stopped(ps.Archive(place), scored(rooms), name="half")
    assert command("runs", place).code == 0
    assert command("runs", place, "--json").json == {
        "runs": [],
        "unfinished": ["half"],
        "removed": [],
    }


@pytest.mark.parametrize("name", ["runs", "verify"])
def test_what_is_no_archive_exits_2(command, name, rooms, place):
    for path in (place, rooms, rooms / "reference" / "s00.npy", ""):
        ran = command(name, path)
        assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)


def test_verify_names_damage_in_archives_runs_and_stores(command, place, tmp_path):
    predictions, spec = points()
    ps.Archive(place).add(ps.point_residuals(predictions, spec), name="fit")
    ps.write_store(spec, tmp_path / "spec")
    paths = (place, place / "fit", tmp_path / "spec")
    assert [command("verify", path).code for path in paths] == [0, 0, 0]
    assert command("verify", place, "--json").json["whole"] == ["fit"]
    DAMAGE["flipped"](place / "fit/xyz/c/0/0")
    DAMAGE["deleted"](tmp_path / "spec/xyz/c/0/0")
    for path in paths:
        ran = command("verify", path)
        assert ran.code == 2
        assert "xyz/c/0/0" in ran.err


def test_verify_catches_a_spec_that_was_edited_with_valid_checksums(command, tmp_path):
    ps.write_store(points()[1], tmp_path / "spec")
    zarr.open_array(tmp_path / "spec" / "xyz")[0, 0] = 7
    ran = command("verify", tmp_path / "spec")
    assert ran.code == 2
    assert "content_sha256" in ran.err


def test_an_edited_or_trimmed_spec_is_not_stored(tmp_path):
    spec = points()[1]
    for changed in (spec.isel(target=slice(3)), spec.assign(xyz=spec.xyz + 1)):
        with pytest.raises(ps.InputError, match="content_sha256"):
            ps.write_store(changed, tmp_path / "spec")
    assert not list(tmp_path.iterdir())


def test_json_points_become_stores_and_come_back(command, tmp_path):
    predictions, spec = points()
    for name, write, read, given in (
        ("spec", write_points, ps.read_spec, spec),
        ("predictions", write_points, ps.read_predictions, predictions),
    ):
        first, store, last = (tmp_path / f"{name}.{end}" for end in ("JSON", "zarr", "2.json"))
        write(given, first)
        assert command("convert", first, store).code == 0
        xr.testing.assert_identical(read(store).compute(), read(first))
        assert command("convert", store, last).code == 0
        assert last.read_bytes() == first.read_bytes()


def test_a_folder_of_panoramas_becomes_a_store(command, rooms, tmp_path):
    (tmp_path / "split.txt").write_text("s01\ns02\n")
    flags = ["--scale", 0.5, "--units", "m", "--samples", tmp_path / "split.txt"]
    assert command("convert", rooms / "reference", tmp_path / "r.zarr", *flags).code == 0
    read = ps.read_panoramas(rooms / "reference", scale=0.5, units="m", samples=["s01", "s02"])
    xr.testing.assert_identical(ps.open_store(tmp_path / "r.zarr"), read)


def test_a_faulty_panorama_leaves_no_store(command, rooms, tmp_path):
    (rooms / "reference" / "s09.npy").write_bytes(b"")
    ran = command("convert", rooms / "reference", tmp_path / "r.zarr")
    assert ran.code == 2
    assert "s09.npy" in ran.err
    assert not (tmp_path / "r.zarr").exists()


def test_residuals_become_csv_and_json_block_by_block(command, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "ROWS_PER_CHUNK", 3)
    monkeypatch.setattr(converting, "ROWS_AT_ONCE", 2)
    ps.write_store(ps.point_residuals(*points(0.1)), tmp_path / "r.zarr")
    for name in ("r.csv", "r.json"):
        assert command("convert", tmp_path / "r.zarr", tmp_path / name).code == 0
    table, document = rows_of(tmp_path / "r.csv"), json.loads((tmp_path / "r.json").read_bytes())
    assert [row["id"] for row in table] == ["a", "'=b", "c\n", "dé"]
    assert [row["id"] for row in document["rows"]] == ["a", "=b", "c\n", "dé"]
    assert [row["offset[x]"] for row in table] == ["0", repr(3.1 - 3), "", ""]
    assert [row["offset[x]"] for row in document["rows"]] == [0, 3.1 - 3, None, None]
    assert [row["reason"] for row in table] == ["", "", "off the mesh", ""]
    assert document["attrs"]["tolerance_voxels"] == 2


def test_a_run_and_a_result_of_several_models_become_rows(command, rooms, place, tmp_path):
    result = scored(rooms).compute()
    ps.Archive(place).add(result, name="a")
    ps.write_store(result.isel(sample=0), tmp_path / "one")
    models = xr.concat([result, result.assign(mae=result.mae + 1)], "model", data_vars="all")
    ps.write_store(models.assign_coords(model=["x", "y"]), tmp_path / "two")
    for source in (place / "a", tmp_path / "one", tmp_path / "two"):
        assert command("convert", source, tmp_path / f"{source.name}.csv").code == 0
    run, one, two = (rows_of(tmp_path / f"{name}.csv") for name in ("a", "one", "two"))
    np.testing.assert_allclose([float(row["mae"]) for row in run], np.arange(12) / 4)
    assert one == run[:1]
    assert (len(two), two[13]["model"], two[13]["sample"]) == (24, "y", "s01")
    assert float(two[13]["mae"]) == pytest.approx(1.25)


def test_convert_explains_mistakes_and_writes_nothing(command, rooms, place, tmp_path):
    ps.Archive(place).add(scored(rooms), name="a")
    DAMAGE["flipped"](place / "a/mae/c/0")
    (tmp_path / "other.json").write_text('{"schema_version": 1}')
    before = set(tmp_path.iterdir())
    for source, destination, flags, message in [
        (place / "a", "new.csv", [], "mae/c/0"),
        (place, "new.csv", [], "add the name of one"),
        (place / "a", "other.json", [], "exists"),
        (place / "a", "new.zarr", ["--scale", 2], "do not apply"),
        (rooms / "reference", "new.csv", [], "no rows"),
        (tmp_path / "other.json", "new.zarr", [], "other.json"),
        (tmp_path / "absent.json", "new.zarr", [], "does not exist"),
    ]:
        ran = command("convert", source, tmp_path / destination, *flags)
        assert ran.code == 2
        assert message in ran.err
    assert set(tmp_path.iterdir()) == before
