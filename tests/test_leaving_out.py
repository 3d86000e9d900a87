"""Leaving out pixels, samples or parts never raises a bounded score, and never wins a rank."""

import csv
import io
import shutil

import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.core.metrics import scalars_of

from .runs.scenes import frozen, labels, range_run

# What fails a sample that declares it valid.
FAULTS = {"value": np.nan, "lonlat": np.nan, "bearing": 0.0, "rotation": 0.0}


def remove(scene, rng, folder):
    """Return the worse prediction less some of its samples, targets or meshes."""
    whole = scene.data["worse"]
    if not isinstance(whole, xr.Dataset):
        shutil.copytree(scene.paths["worse"], folder)
        shutil.rmtree(rng.choice(sorted(folder.iterdir())))
        return scene.case.read(folder)
    (dim,) = {"sample", "target"} & set(whole.dims)
    size = whole.sizes[dim]
    kept = whole.isel({dim: np.sort(rng.choice(size, rng.integers(1, size), replace=False))})
    if dim == "sample":
        return kept
    header = {"checkpoint_sha256": "0f" * 32, "used_fit_ids": ["patch"]}
    return ps.make_predictions(scene.reference, kept.id.values, kept.xyz.values, **header)


def fail(scene, rng, _):
    """Spoil one sample, where values can be spoiled."""
    whole = scene.data["worse"]
    for name in FAULTS.keys() & getattr(whole, "data_vars", {}).keys():
        if whole[name].dtype.kind == "f":
            sound = whole["sample"] != rng.choice(whole["sample"])
            return whole.assign({name: whole[name].where(sound, FAULTS[name])})
    return None


def mask(scene, rng, _):
    """Declare one pixel of each panorama invalid, or one pose."""
    whole = scene.data["worse"]
    if scene.evaluator.name != "pose" and "lat" not in getattr(whole, "dims", ()):
        return None
    valid = whole.valid.values.copy()
    valid.flat[rng.integers(valid.size)] = False
    return whole.assign(valid=whole.valid.copy(data=valid))


@pytest.mark.thorough
@pytest.mark.parametrize("damage", [remove, fail, mask])
def test_leaving_out_raises_no_bounded_score_and_wins_no_rank(scene, damage, tmp_path):
    def score(prediction):
        return ps.evaluate(scene.protocol, prediction, scene.reference, on_error="record").compute()

    parts = [damage(scene, np.random.default_rng(seed), tmp_path / str(seed)) for seed in range(3)]
    if parts[0] is None:
        pytest.skip("Its input cannot be damaged in that way.")
    runs = {"whole": score(scene.data["worse"])}
    runs |= {str(seed): score(part) for seed, part in enumerate(parts)}
    metrics = scene.evaluator.metrics(scene.evaluator.options_of(scene.protocol.parameters))

    for how in ("mean", "pooled") if scene.evaluator.per_sample else (None,):
        compared = ps.compare(runs, how=how, resamples=100)
        whole, part = compared.sel(run="whole"), compared.drop_sel(run="whole")
        assert not (part.place < whole.place).any()
        assert not (part.place.notnull() & whole.place.isnull()).any()
        if isinstance(scene.data["worse"], xr.Dataset):  # whose reference shows what is lacking
            assert part.place.isnull().all()
        for scalar in scalars_of(metrics) if damage is not mask else ():
            if scalar.metric.worst is not None or scalar.name.startswith(
                ("auc", "within", "exact")
            ):
                gain = (part.value - whole.value).sel(metric=scalar.name)
                gain *= 1 if scalar.metric.better == "higher" else -1
                assert not (gain > 1e-12).any(), scalar.name


def hiding(share, **options):
    """Score an honest model, and the same one less the share of pixels where it errs most."""
    error = np.random.default_rng(0).exponential(0.3, (6, 8, 16))
    reference = ps.erp(np.full(error.shape, 2.0), samples=labels(6), units="m")
    kept = {"honest": None, "hider": error < np.quantile(error, 1 - share)}
    protocol = frozen("range", weighting="pixel", **options)
    return {
        name: ps.evaluate(
            protocol, ps.erp(2 + error, valid=valid, samples=labels(6), units="m"), reference
        )
        for name, valid in kept.items()
    }


@pytest.mark.parametrize("share", [0.79, 0.002])
def test_a_model_that_hides_its_worst_pixels_is_not_ranked(share, command, tmp_path):
    for model, run in hiding(share).items():
        ps.Archive(tmp_path).add(run, algorithm_id=model)
    cells = command("table", tmp_path, "--metrics", "rmse", "--json").json["cells"]
    rmse = {cell["model"]: cell for cell in cells if cell["metric"] == "rmse"}
    assert rmse["hider"]["value"] < rmse["honest"]["value"]
    assert (rmse["hider"]["rank"], rmse["honest"]["rank"]) == (None, 1)

    for baseline in "honest", "hider":
        compared = command("compare", tmp_path, "--baseline", baseline, "--json")
        verdicts = {
            row["verdict"]
            for row in compared.json["comparisons"][0]["rows"]
            if row["metric"] == "rmse"
        }
        assert compared.code == 1
        assert verdicts.isdisjoint({"better", "worse"})

    for models in ["hider"], []:
        for form in "table", "markdown", "latex", "csv", "json":
            shown = command("table", tmp_path, *models, "--metrics", "rmse", "--format", form).out
            assert "coverage" in shown, form
    rows = csv.DictReader(io.StringIO(command("table", tmp_path, "hider", "--format", "csv").out))
    (coverage,) = (float(v) for k, v in next(rows).items() if k.endswith(": coverage"))
    assert coverage == pytest.approx(1 - share, abs=1e-3)


@pytest.mark.parametrize(("least", "place"), [(0.2, 1), (0.22, np.nan)])
def test_a_protocol_admits_a_sparse_method_down_to_its_min_coverage(least, place):
    found = ps.compare(hiding(0.79, min_coverage=least)).place.sel(run="hider", metric="rmse")
    np.testing.assert_equal(float(found), place)


def test_the_exit_code_of_score_goes_by_samples(command, tmp_path):
    np.save(tmp_path / "r.npy", np.full((2, 4), 2.0))
    np.save(tmp_path / "p.npy", np.tile([2.0, -1], (2, 2)))
    sides = "--prediction", tmp_path / "p.npy", "--reference", tmp_path / "r.npy"
    ran = command("score", "range", *sides, "--prediction-invalid", -1, "--json")
    assert (ran.code, ran.json["summary"]["coverage"]) == (0, 0.5)


@pytest.mark.parametrize(("zeros", "ranked"), [(3199, False), (4, False), (3, True)])
def test_a_logarithm_may_miss_a_thousandth_of_the_pixels(zeros, ranked):
    reference = ps.erp(np.full((40, 80), 2.0), units="m")
    honest = 2 + np.random.default_rng(0).random((40, 80))
    zeroed = np.where(np.arange(3200).reshape(40, 80) < zeros, 0, honest)
    options = {"metrics": ["silog", "mae"], "weighting": "pixel"}
    runs = {
        name: ps.range_metrics(ps.erp(value, units="m"), reference, **options)
        for name, value in (("honest", honest), ("zeroed", zeroed))
    }
    place = ps.compare(runs).place.sel(run="zeroed")
    assert (bool(place.sel(metric="silog").notnull()), place.sel(metric="mae")) == (ranked, 2)


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_a_missing_sample_fails_every_delta_and_leaves_an_error_that_says_so(how):
    summary = ps.summarize(range_run([0.1, 0.1, 0.1, np.nan]), how)
    assert (summary.delta1, summary.mae) == pytest.approx((0.75, 0.1))
    assert "of the evaluated" in summary.mae.long_name
    assert "of the evaluated" not in summary.delta1.long_name
    assert "of the evaluated" not in ps.summarize(range_run([0.1]), how).mae.long_name


def test_pooled_the_whole_reference_of_a_missing_sample_is_missed():
    columns = np.array([[0, 0, 0, 1], [0, 1, 1, 1]])[:, None].repeat(2, axis=1)
    classes, regions = (ps.erp(x, samples=["a", "b"]) for x in (columns, columns > 0))
    pooled = ps.summarize(ps.region_metrics(regions.sel(sample=["a"]), regions), "pooled")
    assert (pooled.iou, pooled.recall, pooled.dice) == pytest.approx((1 / 4, 1 / 4, 2 / 5))
    pooled = ps.summarize(ps.class_metrics(classes.sel(sample=["a"]), classes, classes=2))
    assert [*pooled.iou.values, pooled.accuracy] == pytest.approx([3 / 4, 1 / 4, 1 / 2])


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_an_incomplete_run_changes_no_difference_between_the_others(how):
    easy = np.arange(24) < 10
    errors = {
        "a": np.full(24, 0.1),
        "b": np.where(easy, 0.05, 0.2),
        "c": np.where(easy, 0.1, np.nan),
    }
    runs = {name: range_run(own) for name, own in errors.items()}
    three, two = (ps.compare({n: runs[n] for n in names}, how=how) for names in ("abc", "ab"))
    columns = ["paired_value", "difference", "low", "high", "shared"]
    xr.testing.assert_allclose(three[columns].sel(run=["a", "b"]), two[columns])
    assert three.difference.sel(run="b", metric="mae") == pytest.approx(0.0375)

    partial = three.sel(run="c", metric=["mae", "delta1", "coverage"])
    assert partial.difference.values == pytest.approx([0, -14 / 24, -14 / 24])
    assert partial.shared.values.tolist() == [10, 24, 24]


def test_predicting_the_ignored_label_wins_no_iou(rng):
    truth, guess = rng.integers(0, 3, (2, 8, 16))
    runs = {
        name: ps.class_metrics(ps.erp(labels), ps.erp(truth), classes=3, ignore=255)
        for name, labels in (("honest", guess), ("void", np.where(guess == truth, guess, 255)))
    }
    void = ps.compare(runs).sel(run="void")
    assert void.difference.sel(metric="miou") > 0
    assert void.place.notnull().sel(metric=["miou", "iou[0]", "accuracy"]).values.tolist() == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize("paper", ["bifuse2", "omnifusion", "unifuse", "hohonet"])
@pytest.mark.parametrize("instead", [0, -1e-4])
def test_what_a_script_passes_over_wins_no_rank(paper, instead, rng):
    truth = rng.uniform(2, 4, (64, 128))
    off = rng.random(truth.shape) < 0.25
    reference, protocol = ps.erp(truth, units="m"), ps.paper_protocol(paper)
    runs = {
        name: ps.evaluate(protocol, ps.erp(np.where(off, bad, truth), units="m"), reference)
        for name, bad in (("honest", 1.5 * truth), ("hider", instead))
    }
    place = ps.compare(runs, resamples=100).place
    assert not (place.sel(run="hider") < place.sel(run="honest")).any()
