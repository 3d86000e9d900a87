"""Rows over seeds, parts of the test set, sorted tables and progress, against plain NumPy."""

import csv
import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import panorai_scroliq as ps

from ..scenes import frozen, labels, lazy, points_run, random_side, spec_of

COUNT = 12
HARDNESS = np.linspace(0, 0.1, COUNT)
TRUTH = ps.erp(np.ones((COUNT, 2, 4)), samples=labels(COUNT), units="m").assign_coords(
    light=("sample", ["day", "night", "day"] * 4)
)
# The worse model has the best run.
SEEDS = {"steady": [0.30, 0.31, 0.32], "lucky": [0.2, 0.5, 0.5]}


@ps.pixel_metric(better="lower")
def too_near(prediction, reference):
    return prediction < 0.9 * reference


def scored(errors, count=COUNT, **tags):
    prediction = TRUTH.value + np.reshape(errors + HARDNESS, (-1, 1, 1))
    result = ps.range_metrics(prediction[:count], TRUTH, metrics=["mae", "delta1"])
    return result.assign_attrs(tags=tags)


@pytest.fixture(scope="module")
def seeds():
    return {
        model: [scored(error, seed=seed) for seed, error in enumerate(errors)]
        for model, errors in SEEDS.items()
    }


def cells(runs, **options):
    found = ps.table(runs, metrics=["mae"], **options).to_dict()["cells"]
    return {cell["model"]: cell for cell in found if cell["metric"] == "mae"}


def test_a_row_is_the_mean_and_the_deviation_of_its_seeds(seeds):
    table = ps.table(seeds, metrics=["mae"], over="seed", decimals=2)
    assert r"\textbf{0.36 $\pm$ 0.01}" in table.to_latex()
    assert "| lucky | <u>0.45 ± 0.17</u>† |" in table.to_markdown()
    assert "0.45 ± 0.17" in table._repr_html_() and "over seed (runs: 3 each)" in str(table)
    rows = list(csv.reader(io.StringIO(table.to_csv())))[1:]
    expected = [[np.mean(own) + 0.05, np.std(own, ddof=1), 3] for own in SEEDS.values()]
    np.testing.assert_allclose(np.array([row[1:4] for row in rows], float), expected)
    np.testing.assert_allclose(table.to_dataframe(), expected)


@pytest.mark.parametrize(("how", "count"), [("mean", 1), ("pooled", 2), ("mean", 3)])
def test_an_interval_adds_the_seeds_to_the_samples(seeds, how, count):
    noise = np.random.default_rng(0).uniform(0, 0.1, (count, COUNT))
    errors = np.array(SEEDS["lucky"])[:count, None] + noise
    runs = seeds | {"lucky": [scored(own, seed=seed) for seed, own in enumerate(errors)]}
    options = {"metrics": ["mae"], "how": how, "resamples": 200}
    found = ps.compare(runs, over="seed", **options).isel(metric=0, run=1)
    averages = {"steady": scored(0.31), "lucky": scored(errors.mean(0))}
    of_samples = ps.compare(averages, **options).isel(metric=0, run=1)
    steady = stats.t.ppf(0.975, 2) * 0.01
    lucky = stats.t.ppf(0.975, count - 1) * errors.mean(1).std(ddof=1) if count > 1 else steady
    squares = (of_samples.high - of_samples.difference) ** 2 + steady**2 / 3 + lucky**2 / count
    assert float(found.difference) == pytest.approx(errors.mean() - 0.31)
    assert float(found.high - found.difference) == pytest.approx(float(squares) ** 0.5)


def test_other_tags_and_untagged_runs_have_rows_of_their_own(seeds):
    assert list(cells(seeds))[2:4] == ["steady seed=2", "lucky seed=0"]
    steps = [scored(0.1 * seed, seed=seed, step=step) for step in (10, 20) for seed in (1, 2)]
    rows = cells({"net": [*steps, scored(1)], "classic": scored(2)}, over="seed")
    assert {name: cell["repeats"] for name, cell in rows.items()} == {
        "net step=10": 2,
        "net step=20": 2,
        "net (no seed)": 1,
        "classic": 1,
    }
    assert cells({"net": steps}, over=["seed", "step"])["net"]["repeats"] == 4


def test_one_incomplete_seed_costs_the_rank_and_sorts_last(seeds):
    runs = {"partial": [scored(0, seed=1), scored(0, COUNT - 1, seed=2)]} | seeds
    rows = cells(dict(reversed(runs.items())) | {"bad": scored(3)}, over="seed", sort="mae")
    assert list(rows) == ["steady", "lucky", "bad", "partial"]
    assert (rows["partial"]["rank"], rows["partial"]["complete"]) == (None, False)
    by_light = ps.table(runs, over="seed", by="light").to_dict()
    assert {cell["rank"] for cell in by_light["cells"] if cell["model"] == "partial"} == {None}
    assert sum("'partial seed=2'" in note for note in by_light["notes"]) == 1
    assert list(cells(seeds, over="seed", sort="delta1")) == ["lucky", "steady"]


def test_refusals(seeds):
    apart = {"a": seeds["lucky"][0], "b": seeds["lucky"][1]}
    for runs, options, message in [
        (seeds, {"over": "sed"}, "No run has the tag 'sed'. Choose from 'seed'"),
        (apart, {"over": "seed"}, "No two runs differ in seed alone"),
        (apart, {"sort": "meh"}, "No run has the metric 'meh'"),
        (apart, {"by": "dark"}, "not a coordinate of sample.*'light'"),
        (apart, {"by": "lat_bin"}, "lat_bins=6"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            ps.table(runs, **options)
    with pytest.raises(ps.InputError, match="all one row"):
        ps.compare({"lucky": seeds["lucky"]}, over="seed")


@pytest.mark.parametrize("how", ["mean", "pooled"])
@pytest.mark.parametrize("by", ["light", "lat_bin", "range_bin"])
def test_parts_have_the_figures_of_a_summary(rng, by, how):
    truth = TRUTH.assign(value=TRUTH.value * rng.uniform(1, 3, (COUNT, 2, 4)))
    truth.value[0] = 1.5  # nothing of it is far
    bins = {"lat_bin": {"lat_bins": 2}, "range_bin": {"range_bins": [2]}}.get(by, {})
    noisy = [truth.value * rng.uniform(0.7, 1.4, (COUNT, 2, 4)) for _ in "ab"]
    runs = {
        name: ps.range_metrics(own, truth, metrics=["rmse", "delta1", too_near], **bins)
        for name, own in zip("ab", (noisy[0], noisy[1][:-1]), strict=True)
    }
    runs["b"] = runs["b"].isel(sample=slice(None, None, -1))
    compared = ps.compare(runs, by=by, how=how, resamples=100)
    for name, run in runs.items():
        summary = ps.summarize(run, how, by)[compared.metric.values.tolist()]
        np.testing.assert_allclose(compared.value.sel(run=name).T, summary.to_dataarray())
        assert compared[by].values.tolist() == summary[by].values.tolist()
    assert (compared.high > compared.low).sel(run="b", metric="rmse").all()


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["range", "region", "class", "image"])
@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_bands_of_lazy_seeds_have_the_mean_of_their_summaries(kind, how):
    protocol, truth = frozen(kind, lat_bins=2), random_side(kind, 0)
    sides = [lazy(random_side(kind, seed), sample=2) for seed in (1, 2, 3)]
    runs = [
        ps.evaluate(protocol, own, truth).assign_attrs(tags={"seed": i})
        for i, own in enumerate(sides)
    ]
    compared = ps.compare(
        {"a": runs[:2], "b": runs[2]}, over="seed", by="lat_bin", how=how, resamples=100
    )
    first, second = (ps.summarize(run, how, "lat_bin") for run in runs[:2])
    for name in set(compared.metric.values) & set(first):
        mean = compared.value.sel(run="a", metric=name)
        np.testing.assert_allclose(mean, (first[name] + second[name]) / 2, err_msg=name)


def test_a_part_has_the_interval_of_its_samples_alone(rng):
    runs = {name: scored(rng.uniform(0, 1, COUNT)) for name in "ab"}
    night = {name: run.isel(sample=run.light == "night") for name, run in runs.items()}
    part = ps.compare(runs, by="light").sel(light="night")
    np.testing.assert_allclose(part.high, ps.compare(night).high)
    assert "Differences" in str(ps.plot.overview(part))


def test_targets_are_cut_by_z():
    spec = spec_of(40)
    runs = {"a": points_run(spec, np.arange(40) / 10), "b": points_run(spec, np.ones(40))}
    rate = "within_tolerance_rate"
    compared = ps.compare(runs, by="z", metrics=[rate], resamples=100)
    summary = ps.summarize(runs["a"], by="z")
    np.testing.assert_allclose(compared.value.sel(run="a", metric=rate), summary[rate])


def test_medians_and_maxima_are_means_over_seeds():
    spec, errors = spec_of(20), np.arange(20) / 10
    fits = [points_run(spec, errors * k).assign_attrs(tags={"seed": k}) for k in (1, 2)]
    compared = ps.compare({"a": points_run(spec, errors), "b": fits}, over="seed", resamples=100)
    median, largest = (
        compared.sel(run="b", metric=f"predicted_only_{name}_error_voxels")
        for name in ("median", "max")
    )
    assert [median.difference, largest.difference] == pytest.approx([0.95 / 2, 1.9 / 2])
    assert median.low < 0 < median.high and np.isnan(largest.low)


def test_progress_has_a_line_and_a_band_for_each_model():
    points = [(1, 10, 0.4), (2, 10, 0.6), (1, 5, 0.7), (2, 5, 0.9), (1, 20, 0.2)]
    net = [scored(error, seed=seed, step=step, epoch=step // 5) for seed, step, error in points]
    ax = ps.plot.progress({"net": net, "classic": scored(1)}, "step", ax=Figure().add_subplot())
    line, level = ax.lines
    np.testing.assert_allclose(line.get_xydata(), [[5, 0.85], [10, 0.55], [20, 0.25]])
    np.testing.assert_allclose(level.get_ydata(), 1.05)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(0.85 + np.std([0.7, 0.9], ddof=1))
    assert [text.get_text() for text in ax.get_legend().texts][:2] == ["net", "classic"]


@pytest.mark.thorough
def test_the_commands(command, seeds, tmp_path):
    archive = ps.Archive(path := tmp_path / "runs.zarr")
    for model, runs in seeds.items():
        for run in runs:
            archive.add(run, algorithm_id=model, tags=run.attrs["tags"])
    found = command("table", path, "--over", "seed", "--by", "light", "--sort", "delta1", "--json")
    night = [cell for cell in found.json["cells"] if cell["group"].endswith("light night")]
    means = [np.mean(SEEDS[model]) + HARDNESS[1::3].mean() for model in ("lucky", "steady")]
    assert [cell["value"] for cell in night if cell["metric"] == "mae"] == pytest.approx(means)
    compared = command("compare", path, "--over", "seed", "--by", "light", "--baseline", "lucky")
    assert compared.code == 0 and "By light" in compared.out and "unclear" in compared.out
    assert command("report", path, "--over", "seed", "--out", page := tmp_path / "r.html").code == 0
    assert "0.4500 ± 0.1732" in page.read_text("utf-8")
    archive.add(scored(0.7), algorithm_id="lucky", tags={"seed": 1})
    twice = command("table", path, "--over", "seed")
    assert twice.code == 2 and "count twice" in twice.err


def test_the_notes_count_unequal_runs_and_name_small_parts_once():
    truth = ps.erp(np.ones((4, 2, 4)), samples=list("abcd"), units="m")
    truth = truth.assign_coords(floor=("sample", [1, 1, 2, 2]))
    runs = {
        model: [
            ps.range_metrics(truth.value + error + seed, truth).assign_attrs(tags={"seed": seed})
            for seed in range(count)
        ]
        for model, error, count in (("a", 1, 2), ("b", 2, 2), ("c", 3, 1))
    }
    notes = " ".join(ps.table(runs, over="seed", by="floor").to_dict()["notes"])
    assert "(runs: 2 each, but 1 for c)" in notes
    assert notes.count("to draw from") == 2
