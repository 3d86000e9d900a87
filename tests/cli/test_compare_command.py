import csv
import io

import numpy as np
import pytest

import panorai_scroliq as ps

from ..runs.scenes import frozen, labels, range_run


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """One model errs at the pole and one at the equator, each under two weightings."""
    path = tmp_path_factory.mktemp("compare") / "runs.zarr"
    reference = ps.erp(np.ones((4, 8, 16)), samples=labels(4), units="m")
    reference = reference.assign_coords(building=("sample", list("xxyy")))
    row, size = np.arange(8)[:, None], np.array([0.9, 1, 1, 1.1])[:, None, None]
    errors = {"polar": (row == 0) * size, "level": (row == 4) * size / 2}
    for weighting in ("solid_angle", "pixel"):
        protocol = frozen("range", protocol_id=weighting, weighting=weighting, metrics=["mae"])
        for label, error in errors.items():
            result = ps.evaluate(protocol, reference.value + error, reference)
            naming = {"label": label} if label == "polar" else {"name": f"{label} {weighting}"}
            ps.Archive(path).add(result, **naming)
    ps.Archive(path).add(range_run([1, 2]), name="other")
    return path


def test_an_archive_is_compared_within_and_across_protocols(command, archive):
    ran = command("compare", archive, "--json")
    assert ran.code == 0
    by_pixel = ran.json["comparisons"][1]
    assert by_pixel["protocol"]["protocol_id"] == "pixel"
    assert by_pixel["rows"][-1]["difference"] == pytest.approx(1 / 16 - 1 / 8)
    flips = ran.json["sensitivities"][0]["flips"]
    assert flips == {"coverage": [], "mae": [["polar", "level solid_angle"]]}
    assert ran.json["not_compared"] == ["other"]
    assert "'other'" in ran.err


def test_the_table_says_which_is_better_and_where_that_flips(command, archive):
    flags = "--baseline", "level pixel", "--metrics", "mae", "--group", "sample"
    out = command("compare", archive, *flags).out
    verdicts = [line.split()[-1] for line in out.splitlines() if line.startswith("polar ")]
    assert verdicts == ["better", "worse"]
    assert "the protocol decides between polar and level" in out


def test_a_label_selects_its_runs_and_csv_is_one_table(command, archive):
    names = ["polar", "level pixel", "level solid_angle"]
    ran = command("compare", archive, *names, "--group", "building", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(ran.out)))
    assert len(rows) == 8
    assert {row["drawn"] for row in rows} == {"2"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["level pixel", "level solid_angle"], "weighting is pixel against solid_angle"),
        (["other"], "at least two"),
        (["other", "absent"], "no run 'absent'"),
        (["--baseline", "absent"], "baseline"),
    ],
)
def test_runs_that_cannot_be_compared_exit_2(command, archive, arguments, message):
    ran = command("compare", archive, *arguments)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def test_stores_compare_names_stay_text_and_an_incomplete_run_exits_1(command, tmp_path):
    stores = [tmp_path / "[red].zarr", tmp_path / "=1+1.zarr"]
    ps.write_store(range_run([1, 2, 3]), stores[0])
    ps.write_store(range_run([1, 2, np.nan]), stores[1])
    ran = command("compare", *stores)
    assert ran.code == 1
    assert "Differences from [red]" in ran.out
    assert "not ranked: '=1+1'" in ran.out
    assert ",'=1+1," in command("compare", *stores, "--format", "csv").out


def test_what_is_no_result_is_named(command, tmp_path):
    ps.write_store(ps.erp(np.ones((2, 4))), tmp_path / "input.zarr")
    for source in (tmp_path / "input.zarr", tmp_path / "absent", tmp_path):
        ran = command("compare", source)
        assert ran.code == 2
        assert f"{source} is no stored result" in ran.err
