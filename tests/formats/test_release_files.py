"""Protocols, records and runs of release 0.1.0 work on, and the commands print what it printed."""

import importlib
import json
import pkgutil
import re
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import pytest

import panorai_scroliq as ps

from . import interface, release
from .pinned import assert_holds, pinned

FROZEN_BY_COMMAND = [case for case in release.PROTOCOLS if case[0] in release.FILES]


@pytest.fixture(scope="module", autouse=True)
def _among_the_release_files(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("release")):
        with zipfile.ZipFile(release.PINNED / "files.zip") as packed:
            packed.extractall()
        yield


@pytest.fixture
def same_version(monkeypatch):
    """A run's name and its resumption depend on the version by design, so hold that still."""
    if ps.__version__ != "0.1.0":
        found = pkgutil.walk_packages(ps.__path__, f"{ps.__name__}.")
        names = [module.name for module in found if not module.name.endswith("__main__")]
        for module in [ps, *map(importlib.import_module, names)]:
            if "__version__" in vars(module):
                monkeypatch.setattr(module, "__version__", "0.1.0")


def archive_of(folder, *names):
    """Copy some of the old runs into an archive that a test may change."""
    shutil.copy("runs.zarr/zarr.json", folder)
    for name in names:
        shutil.copytree(f"runs.zarr/{name}", folder / name)
    return ps.Archive(folder)


def assert_equal_runs(archive, old, new):
    compared = ps.compare(archive.stack([old, new]), resamples=100)
    assert_holds(*release.plain(compared.value.sel(run=[new, old]).values))


@pytest.mark.parametrize(("evaluator", "variant"), release.PROTOCOLS)
def test_the_same_call_freezes_the_same_protocol(evaluator, variant):
    old = ps.EvaluationProtocol.load(f"protocols/{evaluator}-{variant}.json")
    new = release.freeze(evaluator, variant)
    assert new.to_dict() == old.to_dict()
    fingerprint = pinned("protocols")[f"{evaluator}-{variant}"]["fingerprint"]
    assert new.fingerprint == old.fingerprint == fingerprint


@pytest.mark.parametrize(("evaluator", "variant"), FROZEN_BY_COMMAND)
def test_the_same_command_freezes_the_same_protocol(evaluator, variant, command, tmp_path):
    ran = command(*release.freeze_line(evaluator, variant).split(), "--out", tmp_path / "new.json")
    fingerprint = pinned("protocols")[f"{evaluator}-{variant}"]["fingerprint"]
    assert (ran.code, ran.out) == (0, f"{fingerprint}\n")


@pytest.mark.parametrize(("evaluator", "variant"), release.PROTOCOLS)
def test_an_old_protocol_gives_its_figures_digests_and_record(evaluator, variant):
    name, result = f"{evaluator}-{variant}", release.scored(evaluator, variant).compute()
    assert_holds(release.summarized(result), pinned("protocols")[name]["figures"])

    text = Path(f"records/{name}.json").read_text(encoding="utf-8")
    assert ps.EvaluationRecord.from_json(text).to_json() == text
    old = json.loads(text)
    del old["package_version"], old["environment"], old["backend"]
    assert_holds(json.loads(release.record(result).to_json()), old)


def test_runs_are_compared_by_their_mean_by_default():
    assert_holds(release.default_averaging(), pinned("protocols")["averaging"], 1e-9)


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


@pytest.mark.usefixtures("same_version")
@pytest.mark.parametrize("evaluator", release.FUNCTIONS)
def test_an_old_run_compares_with_a_new_one_of_its_protocol(evaluator, tmp_path):
    old = pinned("runs")[f"{evaluator}-pinned"]
    archive, result = archive_of(tmp_path, old), release.scored(evaluator, "pinned")
    if evaluator not in release.FILES:  # the names of the others are tested with their commands
        assert archive.add(result, label="model") == old
    assert_equal_runs(archive, old, archive.add(result.compute(), name="new"))


@pytest.mark.parametrize("evaluator", release.FUNCTIONS)
def test_an_old_ad_hoc_run_compares_with_a_new_one_of_its_options(evaluator, tmp_path):
    archive = archive_of(tmp_path, old := f"{evaluator}-ad-hoc")
    assert_equal_runs(archive, old, archive.add(release.scored(evaluator, "ad-hoc"), name="new"))


def run_made_by(command, case, archive):
    ran = command(*release.ARCHIVED[case].split(), "--json", "--archive", archive)
    return release.run_name(ran.json)


@pytest.mark.usefixtures("same_version")
@pytest.mark.parametrize("case", release.ARCHIVED)
def test_the_same_command_names_and_accepts_its_old_run(case, command):
    name = pinned("runs")[case]
    before = Path(f"runs.zarr/{name}/zarr.json").read_bytes()
    assert run_made_by(command, case, "runs.zarr") == name
    assert Path(f"runs.zarr/{name}/zarr.json").read_bytes() == before


@pytest.mark.usefixtures("same_version")
@pytest.mark.parametrize("case", ["range", "pose", "scroll"])
def test_the_same_command_resumes_its_old_run(case, command, tmp_path):
    archive = archive_of(tmp_path, name := pinned("runs")[case])
    shutil.copytree(tmp_path / name, tmp_path / "old")
    (tmp_path / name / "zarr.json").unlink()
    shutil.rmtree(tmp_path / name / "status")
    assert archive.unfinished() == [name]
    assert run_made_by(command, case, tmp_path) == name
    assert_equal_runs(archive, "old", name)


@pytest.mark.parametrize("case", release.PRINTED)
def test_a_command_prints_the_same(case, command):
    ran = command(*release.PRINTED[case].split())
    new, old = release.printed(ran.code, ran.out), pinned("output")[case]
    if case.startswith("scroll"):
        new, old = without_new_evidence(new, old)
    assert_holds(new, old, 1e-9)


def wording(line):
    return re.sub(r"[\d.\s]", "", line)


def without_new_evidence(new, old):
    """Keep the rows that the release had. Two of its passes were wrong, and are now undecided.

    The control had four collections, and the inputs were not those that the spec declares.
    """
    corrected = ("control", "separation")
    if isinstance(old["out"], dict):
        return new, old | {
            "out": old["out"] | {n: old["out"][n] | {"passed": None} for n in corrected}
        }
    were = [re.sub(r"(verdict\W+)pass *", r"\1undecided", line) for line in old["out"]]
    lines = iter(new["out"])
    kept = [next(line for line in lines if wording(line) == wording(was)) for was in were]
    return new | {"out": kept}, old | {"out": were}


@pytest.mark.parametrize("case", release.PROGRAMS)
def test_another_program_prints_the_same(case):
    ran = interface.run(release.PROGRAMS[case])
    assert_holds(release.printed(*ran), pinned("output")[case], 1e-9)
    if case == "probe":
        assert_holds(json.loads(Path("split.json").read_bytes()), pinned("output")["split"])


@pytest.mark.parametrize("options", release.CONTROLS)
@pytest.mark.parametrize("evaluator", ["points", "surface"])
def test_a_seeded_control_draws_the_same(evaluator, options):
    figures = release.control(*release.sides(evaluator), **release.CONTROLS[options])
    assert_holds(figures, pinned("controls")[f"{evaluator}-{options}"])
