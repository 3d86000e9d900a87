"""All that the second release stored still opens, and gives the figures that it gave."""

import json
import shlex
import tarfile
from contextlib import chdir
from pathlib import Path

import pytest

import panorai_scroliq as ps

from . import release, second_release
from .pinned import archive_of, assert_equal_runs, assert_holds

RUNS = [*dict.fromkeys([*second_release.PROTOCOLS, *second_release.COMMANDS]), "sheets-ad-hoc"]


@pytest.fixture(scope="module", autouse=True)
def pinned(tmp_path_factory):
    """Work among the release's files, and give its figures."""
    with chdir(tmp_path_factory.mktemp("second-release")):
        with tarfile.open(second_release.PINNED / "files.tar.xz") as packed:
            packed.extractall(filter="data")
        second_release.serve_volume()
        yield json.loads(Path("figures.json").read_bytes())


def assert_same_figures_and_digests(result, old):
    assert_holds(second_release.summaries(result), old["summaries"], 1e-9)
    assert_holds(second_release.digests(result), old["digests"])


def test_the_archive_is_whole(pinned):
    assert sorted(pinned["runs"]) == sorted(RUNS)
    assert ps.Archive("runs.zarr").verify() == sorted(r["name"] for r in pinned["runs"].values())


def test_runs_are_listed_with_their_models_counts_and_verdicts(pinned, command):
    listed = {run["run"]: run for run in command("runs", "runs.zarr", "--json").json["runs"]}
    for case, run in pinned["runs"].items():
        # A listed figure depends on the default averaging.
        facts = {name: fact for name, fact in run["listed"].items() if not isinstance(fact, float)}
        assert_holds(listed[run["name"]], facts, where=case)
    assert listed[pinned["runs"]["named"]["name"]]["algorithm_id"] == "Ours (ViT-L)"
    assert listed[pinned["runs"]["undecided"]["name"]]["sheets"] == "undecided"


@pytest.mark.parametrize("case", RUNS)
def test_a_run_gives_its_figures_digests_and_record(case, pinned):
    archive, old = ps.Archive("runs.zarr"), pinned["runs"][case]
    run = archive.open(old["name"]).compute()
    assert set(run.variables) >= set(old["variables"])
    assert_same_figures_and_digests(run, old)

    text = Path(f"records/{case}.json").read_text(encoding="utf-8")
    assert ps.EvaluationRecord.from_json(text).to_json() == text
    assert archive.record(old["name"]).to_json() == text


def test_a_run_whose_reason_holds_an_absolute_path_keeps_its_failure(pinned):
    hall = ps.Archive("runs.zarr").open(pinned["runs"]["faulty"]["name"]).sel(sample="hall")
    assert hall.status.values == "failed"
    assert "hall.npy is cut off" in str(hall.reason.values)


@pytest.mark.parametrize("name", second_release.PROTOCOLS)
@pytest.mark.thorough
def test_a_protocol_scores_the_same_and_its_old_run_compares(name, pinned, tmp_path):
    old, result = pinned["protocols"][name], second_release.scored(name).compute()
    assert ps.EvaluationProtocol.load(f"protocols/{name}.json").fingerprint == old["fingerprint"]
    assert result.protocol_fingerprint == old["fingerprint"]
    if name == "any-volume":  # which pins no address, and so is now known by its content
        old["digests"].pop("reference_digest")
    assert_same_figures_and_digests(result, old)

    archive = archive_of(tmp_path, old_run := pinned["runs"][name]["name"])
    assert_equal_runs(archive, old_run, archive.add(result, name="new"))


@pytest.mark.parametrize("case", second_release.COMMANDS)
@pytest.mark.thorough
def test_a_run_compares_with_a_new_one_of_its_command(case, pinned, command, tmp_path):
    archive = archive_of(tmp_path, old := pinned["runs"][case]["name"])
    line = shlex.split(second_release.COMMANDS[case])
    ran = command(*line, "--archive", tmp_path, "--run", "new")
    assert ran.code in (0, 1), ran.err
    if case == "mesh-ad-hoc":  # which was taken at the vertices
        assert "area_points" in command("compare", tmp_path, old, "new").err
    else:
        assert_equal_runs(archive, old, "new")


@pytest.mark.parametrize("name", ["panoramas", "poses", "spec", "predictions", "result"])
def test_a_store_holds_what_its_files_hold(name, command):
    assert command("verify", f"stores/{name}.zarr").code == 0
    stored, fresh = ps.open_store(f"stores/{name}.zarr"), second_release.store_contents()[name]
    stored = stored.drop_vars("notice", errors="ignore")  # which no new run has
    assert_holds(release.figures(fresh), release.figures(stored), 1e-9)


def test_stores_are_scored_and_summarized_as_their_files_were(pinned):
    def store(name):
        return ps.open_store(f"stores/{name}.zarr")

    assert_same_figures_and_digests(store("result").compute(), pinned["protocols"]["range"])
    for name, reference in ("range", "panoramas"), ("pose", "poses"), ("surface", "spec"):
        protocol = ps.EvaluationProtocol.load(f"protocols/{name}.json")
        result = ps.evaluate(protocol, second_release.sides(name)[0], store(reference))
        assert_same_figures_and_digests(result.compute(), pinned["protocols"][name])


def test_a_stored_run_keeps_its_notices(pinned, command, tmp_path):
    """The release kept a sample's notices in a variable that new runs do not have."""
    words, archive = "The reference holds zeros.", ps.Archive(tmp_path / "runs.zarr")
    old = ps.Archive("runs.zarr").open(pinned["runs"]["range"]["name"]).compute()
    new = old.drop_vars("notice")
    old["notice"][1] = words
    archive.add(new, name="new", algorithm_id="new")
    archive.add(old, name="old", algorithm_id="old")

    with pytest.warns(ps.InputWarning, match=words):
        assert ps.summarize(archive.open("old")).notices == words
    assert "notices" not in ps.summarize(archive.open("new")).attrs
    stacked = archive.stack(["new", "old"])
    assert (stacked.notice == words).sum("sample").values.tolist() == [0, 1]
    for line in ["runs"], ["compare"], ["report", "--out", tmp_path / "a.html"]:
        assert f"old: {words}" in command(line[0], tmp_path / "runs.zarr", *line[1:]).err
    assert words in (tmp_path / "a.html").read_text("utf-8")
