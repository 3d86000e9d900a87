"""Protocols, records and runs of release 0.1.0 work on, and its two programs print the same."""

import json
import zipfile
from contextlib import chdir
from pathlib import Path

import pytest

import panorai_scroliq as ps

from . import release
from .pinned import archive_of, assert_equal_runs, assert_holds, pinned


@pytest.fixture(scope="module", autouse=True)
def _among_the_release_files(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("release")):
        with zipfile.ZipFile(release.PINNED / "files.zip") as packed:
            packed.extractall()
        yield


@pytest.mark.parametrize(("evaluator", "variant"), release.PROTOCOLS)
def test_the_same_call_freezes_the_same_protocol_but_for_the_rules(evaluator, variant):
    old = ps.EvaluationProtocol.load(f"protocols/{evaluator}-{variant}.json")
    assert old.fingerprint == pinned("protocols")[f"{evaluator}-{variant}"]["fingerprint"]
    new = release.freeze(evaluator, variant).to_dict()
    new["parameters"].pop("rules", None)
    new["parameters"].pop("reference_grid", None)  # which comes only with the rules
    assert new == old.to_dict()


@pytest.mark.parametrize(("evaluator", "variant"), release.PROTOCOLS)
def test_an_old_protocol_gives_its_figures_digests_and_record(evaluator, variant):
    name, result = f"{evaluator}-{variant}", release.scored(evaluator, variant).compute()
    assert_holds(release.summarized(result), pinned("protocols")[name]["figures"])

    text = Path(f"records/{name}.json").read_text(encoding="utf-8")
    assert ps.EvaluationRecord.from_json(text).to_json() == text
    old = json.loads(text)
    del old["package_version"], old["environment"], old["backend"]
    if evaluator == "class":  # whose own figures are the pooled ones
        old["metrics"] |= {n[7:]: v for n, v in old["metrics"].items() if n.startswith("pooled_")}
    assert_holds(json.loads(release.record(result).to_json()), old)


def test_old_runs_are_whole():
    names = {*pinned("runs").values(), *(f"{name}-ad-hoc" for name in release.FUNCTIONS)}
    archive = ps.Archive("runs.zarr")
    assert set(archive.verify()) >= names
    assert set(archive.runs().index) >= names


def test_an_old_fit_has_the_new_evidence_absent(command):
    listed = command("runs", "runs.zarr", "--json").json["runs"]
    (run,) = (run for run in listed if run["run"] == pinned("runs")["scroll"])
    verdicts = [run[name] for name in ("residuals", "sheets", "layers", "windings")]
    assert verdicts == ["fail", "fail", "absent", "absent"]


@pytest.mark.parametrize("evaluator", release.FUNCTIONS)
def test_an_old_run_compares_with_a_new_one_of_its_protocol(evaluator, tmp_path):
    old = pinned("runs")[f"{evaluator}-pinned"]
    archive, result = archive_of(tmp_path, old), release.scored(evaluator, "pinned")
    assert_equal_runs(archive, old, archive.add(result.compute(), name="new"))


@pytest.mark.parametrize("evaluator", release.FUNCTIONS)
def test_an_old_ad_hoc_run_compares_with_a_new_one_of_its_options(evaluator, tmp_path):
    archive = archive_of(tmp_path, old := f"{evaluator}-ad-hoc")
    assert_equal_runs(archive, old, archive.add(release.scored(evaluator, "ad-hoc"), name="new"))


@pytest.mark.parametrize("case", release.PROGRAMS)
def test_another_program_prints_the_same(case):
    ran = release.run(release.PROGRAMS[case])
    assert_holds(release.printed(*ran), pinned("output")[case], 1e-9)
    if case == "probe":
        assert_holds(json.loads(Path("split.json").read_bytes()), pinned("output")["split"])


@pytest.mark.parametrize("options", release.CONTROLS)
@pytest.mark.parametrize("evaluator", ["points", "surface"])
def test_a_seeded_control_draws_the_same(evaluator, options):
    figures = release.control(*release.sides(evaluator), **release.CONTROLS[options])
    assert_holds(figures, pinned("controls")[f"{evaluator}-{options}"])
