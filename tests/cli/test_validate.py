import copy
import hashlib
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

import panorai_scroliq as ps
from panorai_scroliq.cli.validate import main

from ..scroll.held_out import CASES, case_name, save, unchecked

GOOD = CASES[0]
PROSE = ("fit_input_check", "limitations")
MODULE = [sys.executable, "-m", "panorai_scroliq.cli.validate"]
# A column has one dtype, and a store from another writer is known by its content digest.
ONLY_JSON = {"numeric ID", "boolean coordinate", "text coordinate", "two coordinates"}
CAUSES = {
    "no targets": "no targets",
    "no fit IDs": "fit_ids is empty",
    "no used fit IDs": "used_fit_ids is empty",
    "repeated fit ID": "fit_ids repeats 'fit-a'",
    "repeated target": "In targets, the id 't2' is repeated",
    "repeated prediction": "In predictions, the id 't2' is repeated",
    "unknown ID": "ID 'T10' is not a target",
    "blank ID": "row 0 has a blank id",
    "numeric ID": "row 0 has the id 2",
    "target declared for fitting": "'t2' is among the fit_ids",
    "target used in fitting": "used_fit_ids has 't2'",
    "undeclared fit ID": "used_fit_ids has 'fit-c'",
    "volume alias": "volume_root",
    "changed spec": "spec has changed",
    "ZYX": "coordinate_system",
    "version true": "schema_version",
    "version 2": "schema_version",
    "zero tolerance": "tolerance_voxels",
    "upper-case checkpoint": "checkpoint_sha256",
    "boolean coordinate": "ID 't2' has the xyz [True, 0, 0]",
    "text coordinate": "ID 't2' has the xyz ['3', 4, 0]",
    "two coordinates": "ID 't2' has the xyz [3, 4]",
    "failure with xyz": "ID 't2' failed, yet has an xyz",
    "failure without a reason": "ID 't2' failed without a reason",
    "other status": "ID 't2' has the status 'missing'",
    "overflow": "ID 't2' has a residual that overflows",
}


@pytest.fixture
def validate(capsys):
    def run(spec, predictions=None, *flags):
        task = ["--predictions", predictions] if predictions else ["--print-spec-hash"]
        code = main([str(word) for word in ("--spec", spec, *task, *flags)])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


def as_json(folder, case=GOOD):
    return save(folder / "s.json", case["spec"]), save(folder / "p.json", case["predictions"])


def as_stores(folder, spec, predictions):
    ps.write_store(ps.read_spec(spec), folder / "s.zarr")
    ps.write_store(ps.read_predictions(predictions), folder / "p.zarr")
    return folder / "s.zarr", folder / "p.zarr"


def assert_report(printed, expected):
    found = json.loads(printed)
    assert all(found.pop(name).endswith(".") for name in PROSE)
    assert list(found) == list(expected)
    pairs = zip(found.pop("targets", []), expected.get("targets", []), strict=True)
    for ours, theirs in [(found, expected), *pairs]:
        assert list(ours) == [name for name in theirs if name != "targets"]
        for name, value in ours.items():
            close = name.endswith("error_voxels") and value is not None
            assert value == (pytest.approx(theirs[name], 1e-12) if close else theirs[name])
            assert type(value) is type(theirs[name])


def without_targets(report):
    return {name: value for name, value in report.items() if name != "targets"}


def assert_refused(ran, cause):
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert cause in ran.err
    assert "unexpected" not in ran.err


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_vectors_as_json(case, tmp_path, validate):
    ran = validate(*as_json(tmp_path, case))
    if case["exit"] == 2:
        assert_refused(ran, CAUSES[case["name"]])
    else:
        assert (ran.code, ran.err) == (case["exit"], "")
        assert_report(ran.out, case["report"])


@pytest.mark.parametrize("case", [c for c in CASES if c["exit"] < 2], ids=case_name)
def test_vectors_as_stores(case, tmp_path, validate):
    ran = validate(*as_stores(tmp_path, *as_json(tmp_path, case)))
    assert (ran.code, ran.err) == (case["exit"], "")
    assert_report(ran.out, without_targets(case["report"]))


@pytest.mark.parametrize(
    "case", [c for c in CASES if c["exit"] == 2 and c["name"] not in ONLY_JSON], ids=case_name
)
def test_refused_vectors_as_stores_of_another_writer(case, tmp_path, validate):
    ps.write_store(unchecked(case["spec"], "targets"), tmp_path / "s.zarr")
    predictions = unchecked(case["predictions"], "predictions")
    digest = validate(tmp_path / "s.zarr").out.strip()
    if digest and case["name"] != "changed spec":
        predictions.attrs["spec_sha256"] = digest
    ps.write_store(predictions, tmp_path / "p.zarr")
    assert_refused(validate(tmp_path / "s.zarr", tmp_path / "p.zarr"), CAUSES[case["name"]])


def test_real_points_as_json_stores_and_both(real_data, tmp_path, validate):
    folder = real_data / "scroll" / "held_out"
    expected = json.loads((folder / "expected.json").read_text())
    files = folder / "spec.json", folder / "predictions.json"
    ran = validate(*files)
    assert ran.code == 1
    assert_report(ran.out, expected)
    stores = as_stores(tmp_path, *files)
    for inputs in (stores, (files[0], stores[1]), (stores[0], files[1])):
        ran = validate(*inputs)
        assert ran.code == 1
        assert_report(ran.out, without_targets(expected))


def test_the_hash_is_that_of_any_document_and_stays_with_a_store(tmp_path, validate):
    ran = validate(save(tmp_path / "any.json", [{"b": 1e-5, "a": "è"}]))
    assert ran.out == hashlib.sha256(rb'[{"a":"\u00e8","b":1e-05}]').hexdigest() + "\n"
    store, _ = as_stores(tmp_path, *as_json(tmp_path))
    assert validate(store).out == GOOD["report"]["spec_sha256"] + "\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(encoding, tmp_path, validate):
    spec, predictions = as_json(tmp_path, CASES[3])
    text = json.dumps(CASES[3]["spec"], indent="\t", ensure_ascii=False, sort_keys=True)
    spec.write_text(text, encoding, newline="\r\n")
    assert_report(validate(spec, predictions).out, CASES[3]["report"])


def test_ids_sort_by_code_point_and_print_as_ascii(tmp_path, validate):
    ids = ["\U0001f4dc", "\uff5e", "a\0c", "a\0b", "a", "a\0", " a", "Z"]
    spec = GOOD["spec"] | {"targets": [{"id": name, "xyz": [0, 0, 0]} for name in ids]}
    spec = save(tmp_path / "s.json", spec | {"correspondence": "nearest_surface"})
    bound = {"spec_sha256": validate(spec).out.strip(), "predictions": []}
    ran = validate(spec, save(tmp_path / "p.json", GOOD["predictions"] | bound))
    assert ran.out.isascii()
    report = json.loads(ran.out)
    assert [target["id"] for target in report["targets"]] == sorted(ids)
    assert report["correspondence"] == "nearest_surface"


def test_another_correspondence_and_swapped_files_are_refused(tmp_path, validate):
    case = copy.deepcopy(GOOD)
    case["predictions"]["correspondence"] = "nearest_surface"
    spec, predictions = as_json(tmp_path, case)
    assert_refused(validate(spec, predictions), "correspondence")
    assert_refused(validate(predictions, spec), "swapped")


def test_out_is_the_report_and_is_never_overwritten(tmp_path, validate):
    files, out = as_json(tmp_path), tmp_path / "new" / "report.json"
    printed = validate(*files, "--out", out).out
    assert out.read_text() == printed
    assert_refused(validate(*files, "--out", out), "exists")
    assert [path.read_text() for path in out.parent.iterdir()] == [printed]


@pytest.mark.parametrize("stores", [False, True])
def test_out_zarr_holds_the_residuals(stores, tmp_path, validate):
    files = as_json(tmp_path)
    ran = validate(
        *(as_stores(tmp_path, *files) if stores else files), "--out", tmp_path / "r.zarr"
    )
    assert (ran.code, "targets" in json.loads(ran.out)) == (0, not stores)
    assert ps.open_store(tmp_path / "r.zarr").error_voxels.values.tolist() == [5, 1]


@pytest.mark.parametrize("out", ["r.json", "r.zarr"])
def test_a_late_refusal_leaves_no_output(out, tmp_path, validate):
    stores = as_stores(tmp_path, *as_json(tmp_path, CASES[-1]))
    assert_refused(validate(*stores, "--out", tmp_path / out), "overflows")
    assert not (tmp_path / out).exists()


@pytest.mark.parametrize("variable", ["id", "xyz", "status", "reason"])
def test_a_damaged_chunk_is_never_a_score(variable, tmp_path, validate):
    spec, predictions = as_stores(tmp_path, *as_json(tmp_path))
    chunk = next(path for path in (predictions / variable / "c").rglob("*") if path.is_file())
    chunk.write_bytes(chunk.read_bytes()[:-1])
    assert_refused(validate(spec, predictions), "damaged")


def test_mistakes_on_the_command_line(tmp_path, validate, capsys):
    spec, predictions = as_json(tmp_path)
    assert_refused(validate(tmp_path / "none.json", predictions), "does not exist")
    assert_refused(validate(spec, tmp_path), "no zarr store")
    assert_refused(validate(spec, None, "--out", "x"), "--out")
    assert_refused(validate(spec, predictions, "--out", ""), "empty")
    assert_refused(validate(spec, predictions, "--print-spec-hash"), "not allowed")
    assert (main([]), main(["--help"])) == (2, 0)
    assert "--print-spec-hash" in capsys.readouterr().out


@pytest.mark.parametrize("error", [MemoryError(), ImportError("numpy"), SystemExit(1)])
def test_a_crash_never_exits_1(error, tmp_path, validate, monkeypatch):
    def crash(*arguments):
        raise error

    monkeypatch.setattr("panorai_scroliq.scroll.validation.full_report", crash)
    ran = validate(*as_json(tmp_path))
    assert (ran.code, ran.out) == (2, "")


def test_a_closed_pipe_exits_2(tmp_path):
    spec, predictions = as_json(tmp_path)
    arguments = [*MODULE, "--spec", spec, "--predictions", predictions]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
    assert process.returncode == 2


def test_json_needs_nothing_heavy(tmp_path):
    spec, predictions = as_json(tmp_path)
    arguments = ["-X", "importtime", *MODULE[1:], "--spec", spec, "--predictions", predictions]
    ran = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"xarray", "dask", "numba", "cyclopts", "rich", "pandas", "pyarrow"}
