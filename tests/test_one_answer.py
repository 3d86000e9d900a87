"""One run has one figure and one name, whatever shows it, and content decides what is the same."""

import csv
import html
import io
import json
import re
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import xarray as xr
import zarr
from PIL import Image

import panorai_scroliq as ps
from panorai_scroliq.core.table import cell_text

from .cases import CASES, SPIRAL, write_case, write_supported_fit

MODELS = {"good": "Ours (ViT-L)", "worse": "Theirs & co."}


def keep(scene, side, archive, command):
    """Keep a run by its own command, and return its name and the headline that was printed."""
    if scene.evaluator.name == "sheets":  # whose command keeps no run
        result = scene.result(side)
        name = ps.Archive(archive).add(result, algorithm_id=MODELS[side])
        return name, scene.run_command(command, side).json["sheets"][scene.headline]
    before = set(ps.Archive(archive).runs().index)
    printed = scene.run_command(command, side, "--archive", archive, "--model", MODELS[side]).json
    (name,) = set(ps.Archive(archive).runs().index) - before
    figures = printed.get("summary") or next(iter(printed.values()))
    assert printed.get("model", MODELS[side]) == MODELS[side]
    return name, figures[scene.headline]


@pytest.mark.thorough
def test_a_run_has_one_figure_and_one_name_everywhere(scene, command, tmp_path):
    place, metric = tmp_path / "runs.zarr", scene.headline
    archive, kept = ps.Archive(place), {side: keep(scene, side, place, command) for side in MODELS}
    printed = {MODELS[side]: figure for side, (_, figure) in kept.items()}
    names = [name for name, _ in kept.values()]
    assert printed == pytest.approx({MODELS[s]: float(scene.summary(s)[metric]) for s in MODELS})

    listed = command("runs", place, "--json").json["runs"]
    compared = command("compare", place, "--baseline", MODELS["worse"], "--json").json
    (comparison,) = compared["comparisons"]
    cells = command("table", place, "--metrics", metric, "--json").json["cells"]
    opened = [archive.open(name) for name in names]
    in_python = ps.table(opened, metrics=[metric]).to_dict()["cells"]
    shown = {
        "runs": {row["algorithm_id"]: row[metric] for row in listed},
        "compare": {r["run"]: r["value"] for r in comparison["rows"] if r["metric"] == metric},
        "table": {cell["model"]: cell["value"] for cell in cells if cell["metric"] == metric},
        "ps.table": {
            cell["model"]: cell["value"] for cell in in_python if cell["metric"] == metric
        },
        "record": {r.algorithm_id: r.metrics[metric] for r in map(archive.record, names)},
        "ps.summarize": {run.algorithm_id: float(ps.summarize(run)[metric]) for run in opened},
    }
    assert shown == dict.fromkeys(shown, pytest.approx(printed, rel=1e-12))
    assert comparison["baseline"] == MODELS["worse"]

    assert command("report", place, "--out", tmp_path / "page.html").code in (0, 1)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(f"Where to look in {html.escape(model)}<" in page for model in printed)
    assert all(
        len(re.findall(f">{cell_text(figure)}[< ]", page)) >= 2 for figure in printed.values()
    )
    if scene.evaluator.how == "pooled":
        means = [float(ps.summarize(run, "mean")[metric]) for run in opened]
        assert means != pytest.approx(list(printed.values()), abs=1e-4)
        assert not any(f">{cell_text(mean)}<" in page for mean in means)


@pytest.mark.parametrize("scene", ["class"], indirect=True)
def test_a_run_keeps_the_averaging_that_it_was_scored_with(scene, command, tmp_path):
    flags = "--archive", tmp_path, "--how", "mean"
    mean = scene.run_command(command, "worse", *flags).json["summary"]["miou"]
    assert mean == pytest.approx(float(scene.result("worse").miou.mean()))
    assert ps.Archive(tmp_path).runs().miou.item() == mean
    assert ps.table(tmp_path).to_dict()["cells"][0]["value"] == mean

    scene.run_command(command, "good", "--archive", tmp_path)
    assert "how is mean against pooled" in command("compare", tmp_path).err
    assert command("compare", tmp_path, "--how", "pooled").code == 0


@pytest.mark.parametrize("scene", ["range", "surface", "check", "support"], indirect=True)
@pytest.mark.thorough
def test_a_command_prints_the_same_with_an_archive_and_under_its_frozen_options(
    scene, command, tmp_path
):
    def figures(ran):
        return ran.code, {k: v for k, v in ran.json.items() if k in ("summary", "control", name)}

    name, protocol = scene.evaluator.name, tmp_path / "protocol.json"
    pinned = ["--reference", scene.paths["reference"]] if name != "check" else []
    frozen = command("freeze", name, "--protocol-id", "p", "--out", protocol, *pinned, *scene.flags)
    assert frozen.code == 0, frozen.err
    alone = figures(scene.run_command(command, "worse"))
    kept = "--archive", tmp_path / "runs.zarr"
    assert alone[1]
    assert figures(scene.run_command(command, "worse", *kept)) == alone
    assert figures(scene.run_command(command, "worse", *kept, protocol=protocol)) == alone
    assert ps.Archive(kept[1]).runs().protocol_id.tolist() == ["ad-hoc", "p"]


@pytest.mark.parametrize("scene", ["surface"], indirect=True)
def test_a_protocol_freezes_the_rules_of_the_verdict(scene, command, tmp_path):
    command("freeze", "surface", "--protocol-id", "p", "--out", tmp_path / "p", "--min-drop", 1)
    control = scene.run_command(command, "good", protocol=tmp_path / "p").json["control"]
    assert (control["min_drop"], control["verdict"]) == (1, "fail")
    refused = scene.run_command(
        command, "good", "--min-drop", 0, protocol=tmp_path / "p", codes=[2]
    )
    assert "A protocol fixes every option" in refused.err


@pytest.mark.parametrize("scene", ["surface", "sheets"], indirect=True)
def test_undecided_pairs_stay_in_every_denominator(scene):
    options = {"sheets": True} if scene.evaluator.name == "surface" else {}
    result = ps.evaluate(
        ps.freeze_protocol(scene.evaluator.name, protocol_id="p", **options),
        scene.data["good"],
        scene.reference,
    ).compute()
    paired = result.pair_exact.notnull()
    undecided = paired & (paired.cumsum() % 2 == 0)
    result["pair_exact"] = result.pair_exact.where(~undecided, 0)
    result["pair_undecided"] = result.pair_undecided.where(~undecided, 1)
    assert (int(undecided.sum()), int(paired.sum())) == (8, 16)
    for run in result, result.fillna({"pair_exact": 0}), result.drop_vars("pair_undecided"):
        compared = ps.compare({"a": run, "b": run}, resamples=100).sel(metric="exact_pair_rate")
        assert float(ps.summarize(run).exact_pair_rate) == 0.5
        assert compared.value.values.tolist() == compared.paired_value.values.tolist() == [0.5] * 2


@pytest.mark.thorough
def test_a_volume_is_known_by_what_was_read_of_it(command, tmp_path):
    large = replace(CASES["support"], write=partial(write_supported_fit, spiral=SPIRAL))
    paths, place = write_case(large, tmp_path), tmp_path / "runs.zarr"

    def support(fit, volume):
        flags = "--level", 0, "--threshold", 100, "--tolerance", 1, "--archive", place, "--json"
        ran = command("scroll", "support", "--surface", paths[fit], "--volume", volume, *flags)
        name = ran.err.split("Kept as the run ")[1].split()[0].rstrip(".")
        share = ran.json["support"]["supported_share"]
        assert ps.Archive(place).record(name).metrics["supported_share"] == share
        return name, share

    first, share = support("good", paths["reference"])
    moved = shutil.copytree(paths["reference"], tmp_path / "moved")
    assert support("good", moved) == (first, share)
    assert command("compare", place, first, support("worse", moved)[0]).code == 0

    zarr.open(moved)[:128] = 0  # where no block is hashed ahead of the scoring
    changed, less = support("good", moved)
    assert changed != first and less < share
    assert "different references" in command("compare", place, first, changed).err


@pytest.fixture
def masked(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    for folder in "truth", "mask", "a", "b":
        (tmp_path / folder).mkdir()
        for sample in "xyz":
            if folder == "mask":
                Image.fromarray(rng.random((4, 8)) < 0.8).save(f"mask/{sample}.png")
            else:
                np.save(f"{folder}/{sample}_depth", rng.uniform(1, 5, (4, 8)).astype("f4"))
    shutil.copytree("mask", "elsewhere/copy")
    return tmp_path


PATTERNS = "--reference-pattern", "(.*)_depth", "--prediction-pattern", "(.*)_depth"


def test_the_content_of_masks_decides_and_no_path_does(masked, command):
    spellings, fingerprints = ["mask", "mask/", masked / "mask", "elsewhere/copy"], set()
    for number, mask in enumerate(spellings):
        reference = "--reference", "truth", "--reference-mask", mask, *PATTERNS[:2]
        frozen = command(
            "freeze", "range", *reference, "--protocol-id", "p", "--out", f"{number}.json"
        )
        fingerprints.add(frozen.out)
        model = "--prediction", "ab"[number % 2], "--model", f"m{number}", *PATTERNS[2:]
        assert command("score", "range", *reference, *model, "--archive", "runs.zarr").code == 0
    assert len(fingerprints) == 1
    assert {cell["group"] for cell in command("table", "runs.zarr", "--json").json["cells"]} == {
        "range"
    }

    score = "score", "range", "--protocol", "0.json", "--reference", "truth", "--prediction", "a"
    assert "(--reference-mask)" in command(*score, *PATTERNS[2:]).err
    assert command(*score, *PATTERNS[2:], "--reference-mask", "elsewhere/copy").code == 0
    Image.fromarray(np.ones((4, 8), bool)).save("mask/x.png")
    assert "content differs" in command(*score, *PATTERNS[2:], "--reference-mask", "mask").err


def test_a_mask_outside_the_working_folder_is_stored_by_name_and_found_again(
    masked, command, monkeypatch
):
    monkeypatch.chdir(masked / "elsewhere")
    sides = "--prediction", masked / "a", "--reference", masked / "truth"
    mask = "--reference-mask", masked / "mask"
    assert command("score", "range", *sides, *mask, *PATTERNS, "--archive", "runs.zarr").code == 0
    assert command("report", "runs.zarr", *sides).code == 0
    assert (
        command(
            "convert", masked / "truth", "t.zarr", "--mask", mask[1], "--pattern", PATTERNS[1]
        ).code
        == 0
    )
    written = [path for path in (masked / "elsewhere").rglob("*") if path.is_file()]
    assert not [path for path in written if masked.name.encode() in path.read_bytes()]


def test_a_pinned_reading_without_content_minds_the_mask(masked):
    def read(**more):
        return ps.read_panoramas("truth", pattern="(.*)_depth", **more)

    for frozen, other in [({}, {"mask": "mask"}), ({"mask": "mask"}, {})]:
        reading = read(**frozen).reading
        protocol = ps.freeze_protocol("range", protocol_id="p", reference_reading=reading)
        assert ps.evaluate(protocol, read(), read(**frozen)).mae.values.tolist() == [0] * 3
        with pytest.raises(ps.InputError, match="was read with mask="):
            ps.evaluate(protocol, read(), read(**other))


def test_equal_values_are_the_pinned_content(masked, command):
    files = ps.read_panoramas("truth", pattern="(.*)_depth")
    arrays = ps.erp(np.stack([np.load(f"truth/{x}_depth.npy") for x in "xyz"]), samples=list("xyz"))
    assert (files.value.dtype, arrays.value.dtype) == ("f8", "f4")
    for pinned, given in (files, arrays), (arrays, files):
        protocol = ps.freeze_protocol("range", protocol_id="p", reference=pinned)
        runs = {"a": ps.evaluate(protocol, files, given), "b": ps.evaluate(protocol, files, pinned)}
        xr.testing.assert_equal(runs["a"].reference_digest, runs["b"].reference_digest)
    with pytest.raises(ps.InputError, match="content differs"):  # though equal once rounded
        ps.evaluate(protocol, files, files.assign(value=files.value + 1e-12))

    ps.freeze_protocol("range", protocol_id="p", reference=files).save("p.json")
    ps.write_store(arrays, "narrow.zarr")
    (masked / "renamed").mkdir()
    for sample in "xyz":
        shutil.copy(f"truth/{sample}_depth.npy", f"renamed/{sample}.npy")
    for reference in "narrow.zarr", "renamed":
        sides = "--prediction", "renamed", "--reference", reference
        ran = command("score", "range", *sides, "--protocol", "p.json", "--archive", "runs.zarr")
        assert ran.code == 0, ran.err
    assert len(ps.Archive("runs.zarr").runs()) == 1


def test_lists_are_read_one_way(masked, command):
    sides = "--reference", "truth", "--reference-pattern", "(?P<house>.)_(?P<kind>depth)"
    score = "score", "range", *sides, "--prediction-pattern", "(.)_(depth)", "--prediction"
    for name in "pq":
        command("freeze", "range", "--protocol-id", name, "--out", name, *sides[2:])
    for model in "ab":
        command(*score, model, "--archive", "runs.zarr")
    for line, flag, items in [
        ((*score, "a"), "--by", ["house", "kind"]),
        ((*score, "a"), "--protocol", ["p", "q"]),
        ((*score, "a"), "--metrics", ["mae", "rmse"]),
        (("compare", "runs.zarr"), "--metrics", ["mae", "rmse"]),
        (("compare", "runs.zarr"), "--group", ["area", "house"]),
        (("table", "runs.zarr"), "--metrics", ["mae", "rmse"]),
        (("table", "runs.zarr"), "--group", ["area", "house"]),
    ]:
        spellings = [flag, *items], [flag, ",".join(items)], [flag, items[0], flag, items[1]]
        spaced, *others = (command(*line, *spelling, "--json") for spelling in spellings)
        assert spaced.code == 0, spaced.err
        assert [other.json for other in others] == [spaced.json] * 2


def test_a_label_stays_text_in_csv(tmp_path, command):
    labels = ["a\r=1+1", "\x1b[2J", "\r=2", "b\n=3"]
    ps.write_store(ps.erp(np.ones((4, 2, 4)), samples=labels), store := tmp_path / "s.zarr")
    sides = "--prediction", store, "--reference", store, "--archive", tmp_path / "r", "--run", "a"
    printed = command("score", "range", *sides, "--per-sample", "--format", "csv").out
    command("convert", tmp_path / "r" / "a", tmp_path / "a.csv")
    for text in printed, (tmp_path / "a.csv").read_bytes().decode():
        assert not set(text) & {"\r", "\x1b"}
        cells = [row["sample"] for row in csv.DictReader(io.StringIO(text))]
        assert cells == ["a\\r=1+1", "\\x1b[2J", "\\r=2", "b\n=3"]
    assert [
        row["sample"]
        for row in json.loads(command("score", "range", *sides, "--json").out)["samples"]
    ] == labels


def scored_with_errors(errors, **sides):
    reference = ps.erp(np.ones((len(errors), 10, 20)), samples=range(len(errors)), **sides)
    return ps.range_metrics(reference.value + np.reshape(errors, (-1, 1, 1)), reference)


def test_references_a_hundredth_apart_are_not_compared():
    valid = np.ones((3, 10, 20), bool)
    valid[1, 5, 0] = False
    runs = {"a": scored_with_errors([1, 2, 3]), "b": scored_with_errors([1, 2, 3], valid=valid)}
    with pytest.raises(ps.InputError, match="the content of the sample '1' differs"):
        ps.compare(runs)


def test_every_rank_that_an_interval_cannot_tell_from_the_best_is_marked(rng):
    noise = rng.uniform(0, 1, (3, 20))
    noise += np.array([[1], [1.001], [1.002]]) - noise.mean(axis=1, keepdims=True)
    runs = {
        name: scored_with_errors(e) for name, e in zip("abcd", [*noise, noise[0] + 5], strict=True)
    }
    cells = ps.table(runs, metrics=["mae"]).to_dict()["cells"]
    assert [(c["rank"], c["close"]) for c in cells] == [
        (1, False),
        (2, True),
        (3, True),
        (4, False),
    ]


@pytest.mark.parametrize("scene", ["surface"], indirect=True)
@pytest.mark.parametrize(
    ("control", "said"),
    [("pass", "better"), ("undecided", "may be chance"), ("fail", "may be chance")],
)
def test_a_fit_is_better_only_if_its_control_passed(scene, control, said):
    runs = {
        side: ps.judge_fit(scene.data[side], scene.reference).result for side in ("worse", "good")
    }
    verdicts = json.loads(runs["good"].verdicts)
    verdicts["control"]["verdict"] = control
    runs["good"] = runs["good"].assign_attrs(verdicts=json.dumps(verdicts))
    compared = ps.compare(runs, metrics=["predicted_only_median_error_voxels"])
    assert compared.high.sel(run="good").item() < 0
    (line,) = (x for x in repr(ps.plot.overview(compared)).splitlines() if x.startswith("good"))
    assert line.endswith(f"  {said}")


def test_a_key_is_no_path_though_a_folder_has_its_name(masked, command):
    (masked / "keyed").mkdir()
    np.savez("keyed/x", depth=np.ones((4, 8)), mask=np.ones((4, 8), bool))
    reading = "--reference", "keyed", "--reference-key", "depth", "--reference-mask", "mask"
    assert command("freeze", "range", *reading, "--protocol-id", "p", "--out", "p.json").code == 0
    assert ps.EvaluationProtocol.load("p.json").parameters["reference_reading"]["mask"] == "mask"


def test_a_scan_and_a_config_bring_no_secret_into_a_run(tmp_path, command):
    paths, config = write_case(CASES["surface"], tmp_path), tmp_path / "fit.json"
    config.write_text('{"scan": "https://me:SECRET@host/scan.zarr?token=SECRET", "steps": 3}')
    fit = "--surface", paths["good"], "--level", 0, "--archive", tmp_path / "runs.zarr"
    refused = command("scroll", "check", *fit, "--volume-root", "https://me:SECRET@host/scan")
    assert (refused.code, "SECRET" in refused.err) == (2, False)
    assert command("scroll", "check", *fit, "--volume-root", "https://host/scan").code == 0
    more = "--spec", paths["reference"], "--volume-root", "scan", "--config", config, "--run", "a"
    assert command("scroll", "score", *fit, *more, "--json").json["run"]["config"] == "fit.json"
    kept = ps.Archive(tmp_path / "runs.zarr").record("a").algorithm_config["config"]
    assert kept == {"scan": "https://host/scan.zarr", "steps": 3}


def test_results_in_several_folders_are_named_by_what_tells_them_apart(tmp_path, command):
    for folder, error in ("x", 1), ("y", 2):
        ps.write_store(scored_with_errors([error] * 3), tmp_path / folder / "a.zarr")
    cells = command("table", tmp_path / "x/a.zarr", tmp_path / "y/a.zarr", "--json").json["cells"]
    assert {cell["model"] for cell in cells} == {"x/a", "y/a"}
