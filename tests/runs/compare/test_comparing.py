import dask
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import panorai_scroliq as ps
from panorai_scroliq.core.metrics import pool
from panorai_scroliq.engine.blocks import BLOCK
from panorai_scroliq.registry import EVALUATORS, KNOWN
from panorai_scroliq.report.tables.comparisons import cautions
from panorai_scroliq.runs.compare import bootstrap
from panorai_scroliq.runs.compare.comparison import Comparison

from ..scenes import PER_SAMPLE, frozen, points_run, random_side, range_run, spec_of

MEDIAN, MAXIMUM = (f"predicted_only_{kind}_error_voxels" for kind in ("median", "max"))


def half_width(one):
    return float(one.high - one.low) / 2


def test_the_interval_of_normal_differences_is_that_of_the_paired_t_test(rng):
    old = rng.uniform(5, 50, 60)
    new = old + rng.normal(-0.5, 1, 60)
    mae = ps.compare({"old": range_run(old), "new": range_run(new)}).sel(metric="mae")
    expected = stats.ttest_rel(new, old).confidence_interval()
    assert mae.value.values == pytest.approx([old.mean(), new.mean()])
    assert mae.difference.values == pytest.approx([0, np.mean(expected)])
    assert 1 - 1e-9 < half_width(mae.sel(run="new")) / (np.ptp(expected) / 2) < 1.05
    assert mae.place.values.tolist() == [2, 1]
    assert (mae.units.item(), mae.better.item()) == ("m", "lower")


def test_models_that_differ_on_two_samples_get_an_interval_of_that_size(rng):
    new = 1 + rng.normal(0, 1e-4, 20) + (np.arange(20) < 2)
    mae = ps.compare({"old": range_run(np.ones(20)), "new": range_run(new)}).sel(metric="mae")
    assert -0.25 < mae.low[1] < 0 < mae.high[1] < 0.45


def test_only_the_seed_changes_an_interval(rng):
    runs = {name: range_run(rng.random(20)) for name in "ab"}
    expected = ps.compare(runs)
    shuffled = {name: run.isel(sample=rng.permutation(20)) for name, run in runs.items()}
    stack = xr.concat(runs.values(), "model").assign_coords(model=list(runs))
    listed = [run.chunk(sample=3).assign_attrs(run=name) for name, run in runs.items()]
    for form in (shuffled, stack, listed):
        xr.testing.assert_identical(ps.compare(form), expected)
    assert not ps.compare(runs, seed=1).low.equals(expected.low)
    from_b = ps.compare(runs, baseline="b")
    assert from_b.low.sel(run="a").values == pytest.approx(-expected.high.sel(run="b").values)


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_dropping_the_hard_sample_wins_nothing(how):
    runs = {"honest": range_run([1, 2, 3, 90]), "choosy": range_run([2, 3, 4, np.nan])}
    comparison = ps.compare(runs, how=how)
    mae = comparison.sel(metric="mae")
    assert mae.value.values == pytest.approx([24, 3])
    assert mae.difference.values == pytest.approx([0, 1])
    assert mae.paired == 3
    np.testing.assert_array_equal(mae.place, [1, np.nan])
    assert mae.complete.values.tolist() == [True, False]
    assert "not ranked: 'choosy'" in cautions(Comparison.of(comparison, KNOWN))[0]


def test_dropped_pixels_are_flagged_even_where_mean_coverage_is_equal():
    masks = np.ones((2, 2, 2, 4), bool)
    masks[0, 0, 0, 0] = masks[1, 1, 0, 0] = False
    runs = {name: range_run([1, 2], valid=mask) for name, mask in zip("ab", masks, strict=True)}
    assert ps.compare(runs).unequal_coverage.values.tolist() == [True, True]
    runs["a"] = range_run([1, 2])
    assert ps.compare(runs).unequal_coverage.values.tolist() == [False, True]


def test_a_sample_that_one_run_masks_wholly_leaves_the_mean_of_both():
    valid = np.ones((3, 2, 4), bool)
    valid[2] = False
    both = ps.compare({"a": range_run([1, 1, 9]), "b": range_run([2, 2, 9], valid=valid)})
    assert both.difference.sel(run="b", metric=["mae", "coverage"]).values == pytest.approx(
        [1, -1 / 3]
    )
    assert both.paired.sel(metric=["mae", "coverage"]).values.tolist() == [2, 3]


@pytest.mark.parametrize("how", ["mean", "pooled"])
@pytest.mark.parametrize(("errors", "difference"), [([2, np.nan], 1), ([np.nan, 2], np.nan)])
def test_fewer_than_two_shared_samples_give_no_interval(how, errors, difference):
    runs = {"a": range_run([1, np.nan]), "b": range_run(errors)}
    mae = ps.compare(runs, how=how).sel(run="b", metric="mae")
    np.testing.assert_allclose([mae.difference, mae.low], [difference, np.nan])


@pytest.mark.parametrize("how", ["mean", "pooled"])
@pytest.mark.parametrize("evaluator", PER_SAMPLE)
def test_paired_values_are_the_summaries_of_the_shared_samples(evaluator, how):
    options = {"range": {"metrics": ["rmse", "silog"], "lat_bins": 2}}.get(evaluator, {})
    protocol, reference = frozen(evaluator, **options), random_side(evaluator, 0, 6)
    a = ps.evaluate(protocol, random_side(evaluator, 1, 6), reference)
    b = ps.evaluate(protocol, random_side(evaluator, 2, 5), reference)
    comparison = ps.compare({"a": a, "b": b, "copy": a}, how=how)

    def figures(run):
        """Errors are of the five samples that both evaluated, and scores of all six."""
        five, six = (ps.summarize(part, how) for part in (run.isel(sample=slice(5)), run))
        errors = [
            name for name, v in ps.summarize(b, how).items() if "evaluated samples" in str(v.attrs)
        ]
        return np.hstack([(five if name in errors else six)[name] for name in six.attrs["metrics"]])

    np.testing.assert_allclose(comparison.paired_value.sel(run="b"), figures(b), rtol=1e-12)
    np.testing.assert_allclose(
        comparison.difference.sel(run="b"), figures(b) - figures(a), atol=1e-12
    )
    assert not comparison.high.sel(run="copy").fillna(0).any()
    assert (comparison.high > comparison.low).sel(run="b").any()


@pytest.mark.parametrize("evaluator", ["range", "pose"])
def test_a_resample_pools_as_the_repeated_samples_would(evaluator, rng):
    options = {"range": {"metrics": ["silog"]}}.get(evaluator, {})
    sides = random_side(evaluator, 1, 6), random_side(evaluator, 0, 6)
    result = ps.evaluate(frozen(evaluator, **options), *sides)
    statistics = [s for s in EVALUATORS[evaluator].statistics if s.name in result]
    parts = {s.name: result[s.name].values for s in statistics}
    units, draws = np.array([0, 0, 1, 2, 2, 2]), np.array([[2, 0, 1], [0, 3, 0]])
    resampled = bootstrap.resampled_pool(statistics, parts, units, 3)(draws.astype(float))
    for i, times in enumerate(draws):
        repeated = {name: np.repeat(values, times[units], 0) for name, values in parts.items()}
        for name, expected in pool(statistics, repeated).items():
            np.testing.assert_allclose(resampled[name][i], expected, rtol=1e-9)


def test_infinite_psnr_has_a_place_and_no_interval():
    reference = random_side("image", 0)
    runs = {
        name: ps.image_metrics(random_side("image", seed), reference, data_range=1)
        for name, seed in (("noisy", 1), ("perfect", 0))
    }
    psnr = ps.compare(runs).sel(run="perfect", metric="ws_psnr")
    np.testing.assert_array_equal([psnr.place, psnr.difference, psnr.low], [1, np.inf, np.nan])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: range_run([1, 2], frozen("range", max_range=9)), "max_range is None against 9.0"),
        (lambda: range_run([1, 2], frozen("range", version=2)), "version is 1 against 2"),
        (lambda: range_run([1, 2, 3]), "only one has the sample 's0002'.*common=True"),
        (lambda: range_run([1, 2], truth=[1, 5]), "content of the sample 's0001'"),
        (lambda: range_run([1, 2]).assign_attrs(units="mm"), "has the attrs of another"),
        (
            lambda: range_run([1, 2]).drop_vars("scored_as").assign_attrs(units="mm"),
            "units is m against mm",
        ),
        (lambda: range_run([1, 2]).isel(sample=[0, 1, 1]), "repeats"),
        (lambda: points_run(spec_of(2), [1, 2]), "evaluator is range against points"),
        (lambda: ps.summarize(range_run([1, 2])), "unsummarised"),
        (lambda: range_run([1, 2])[["mae", "status"]], "lacks 'coverage'"),
        (lambda: "b.zarr", "not a result"),
    ],
)
def test_what_differs_is_named(other, message):
    with pytest.raises(ps.ScroliqError, match=message):
        ps.compare({"a": range_run([1, 2]), "b": other()})


@pytest.mark.parametrize(
    "setting",
    [
        {"baseline": "c"},
        {"group": "room"},
        {"metrics": ["iou"]},
        {"confidence": 95},
        {"how": "sum"},
    ],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(ps.InputError, match=r"baseline|room|iou|confidence|how"):
        ps.compare({"a": range_run([1, 2]), "b": range_run([2, 3])}, **setting)


def test_a_sample_without_a_group_is_drawn_alone():
    run = range_run([1, 2, 3, 4]).assign_coords(building=("sample", ["x", "", "x", ""]))
    assert ps.compare({"a": run, "b": run}).drawn.sel(metric="mae") == 3


def test_results_without_digests_are_told_apart_by_the_area_of_their_reference():
    whole = random_side("range", 0)
    cropped = whole.assign(valid=whole.valid & (whole.lat < 60))
    runs = {name: ps.range_metrics(random_side("range", 1), whole) for name in "ab"}
    assert ps.compare(runs).difference.sel(metric="mae").values.tolist() == [0, 0]
    runs["b"] = ps.range_metrics(random_side("range", 1), cropped)
    with pytest.raises(ps.InputError, match="different references"):
        ps.compare(runs)


def test_a_test_set_that_grew_compares_on_what_stayed():
    old = range_run([1, 2, 3], frozen("range", samples=["s0000", "s0001", "s0002"]))
    new = range_run([2, 3, 50, 70], frozen("range", version=2), truth=[1, 1, 5, 1])
    comparison = ps.compare({"old": old, "new": new}, common=True)
    assert comparison.value.sel(metric="mae").values == pytest.approx([1.5, 2.5])
    assert comparison.left_out == 2
    with pytest.raises(ps.InputError, match="align"):
        ps.compare({"a": old, "b": range_run([1], frozen("range", align="scale"))}, common=True)


def test_points_compare_by_collection_as_a_plain_bootstrap_does(rng):
    collection = np.repeat(np.arange(40), 5)
    spec = spec_of(200, collection=[f"c{i}" for i in collection])
    a = rng.uniform(1, 3, 40)[collection] + rng.random(200)
    b = a * rng.uniform(0.7, 1.1, 40)[collection]
    b[:5] = np.nan
    runs = {"a": points_run(spec, a), "b": points_run(spec, b)}
    found = ps.compare(runs, group="collection").sel(run="b")
    assert found.value.sel(metric="within_tolerance_rate") == (b <= 2).sum() / 200
    for metric, figure, count in [
        ("within_tolerance_rate", lambda x: (x <= 2).mean((-2, -1)), 40),
        (MEDIAN, lambda x: np.median(x, (-2, -1)), 39),
    ]:
        a, b = (x.reshape(-1, 5)[-count:] for x in (a, b))
        one, draws = found.sel(metric=metric), rng.integers(0, count, (4000, count))
        assert one.difference == pytest.approx(figure(b) - figure(a))
        error = np.std(figure(b[draws]) - figure(a[draws]))
        assert half_width(one) == pytest.approx(2.05 * error, rel=0.15)
        assert (one.paired, one.drawn) == (5 * count, count)
    assert found.difference.sel(metric=MAXIMUM) == pytest.approx(b.max() - a.max())
    assert np.isnan(found.low.sel(metric=MAXIMUM))


def test_many_points_stream_in_blocks_to_the_interval_of_the_closed_form(rng, monkeypatch):
    count = BLOCK + 1000
    template = points_run(spec_of(1), [1])[["status", "id"]].isel(target=np.zeros(count, int))
    template["id"] = "target", np.arange(count).astype(str).astype(object)
    runs = {}
    for name, mean in (("a", 10), ("b", 11)):
        error = ("target", rng.normal(mean, 1, count))
        runs[name] = template.assign(error_voxels=error, predicted=template.status == "ok")
    in_memory = ps.compare(runs, metrics=[MEDIAN, "coverage"])
    median = in_memory.sel(run="b", metric=MEDIAN)
    assert half_width(median) == pytest.approx(1.96 * np.sqrt(np.pi / count), rel=0.15)
    monkeypatch.setattr("panorai_scroliq.scroll.summary.run.ROWS_IN_MEMORY", 0)
    with dask.config.set(scheduler="sync"):
        chunked = {name: run.chunk(target=100_000) for name, run in runs.items()}
        xr.testing.assert_allclose(ps.compare(chunked, metrics=[MEDIAN, "coverage"]), in_memory)


def test_points_of_another_spec_need_common():
    runs = {"a": points_run(spec_of(2), [1, 3]), "b": points_run(spec_of(3), [1, 1, 9])}
    with pytest.raises(ps.InputError, match="spec_sha256"):
        ps.compare(runs)
    rate = ps.compare(runs, common=True).value.sel(metric="within_tolerance_rate")
    assert rate.values.tolist() == [0.5, 1]
    runs["b"] = points_run(spec_of(3, tolerance=5), [1, 1, 9])
    with pytest.raises(ps.InputError, match="tolerance_voxels is 2 against 5"):
        ps.compare(runs, common=True)


def test_points_pair_by_id_and_not_by_position():
    run = points_run(spec_of(4), [1, 3, 1, 3])
    comparison = ps.compare({"a": run, "reversed": run.isel(target=slice(None, None, -1))})
    assert not comparison.high.fillna(0).any()


def test_sensitivity_finds_the_pair_that_alignment_reverses():
    truth = np.array([1.0, 2.0])[:, None] * np.ones((2, 2, 4))
    reference = ps.erp(truth, samples=["a", "b"])
    wobble = np.array([0.1, -0.1, 0.1, -0.1])
    models = {"scaled": truth * 2, "noisy": truth + wobble, "bad": truth * 9 + 30 * wobble}
    runs = {
        str(align): {
            name: ps.range_metrics(ps.erp(value, samples=["a", "b"]), reference, align=align)
            for name, value in models.items()
        }
        for align in (None, "scale")
    }
    runs["scale"]["late"] = runs["scale"]["bad"]
    table = ps.sensitivity(runs)
    assert "align_scale" not in table.metric
    mae = table.sel(metric="mae")
    np.testing.assert_array_equal(mae.place, [[2, 1, 3, np.nan], [1, 2, 3, 3]])
    assert np.argwhere(mae.flipped.values).tolist() == [[0, 1], [1, 0]]
    assert (mae.flips, table.flips.sel(metric="coverage")) == (1, 0)


@pytest.mark.parametrize("name", ["house", "scene", "room", "collection"])
def test_the_groups_that_the_data_names_are_drawn_whole(name, command, tmp_path):
    """The house decides which model wins, so 180 panoramas are six pieces of evidence."""
    house = np.arange(180) // 30
    lead = np.array([0.1, -0.06, 0.08, -0.07, 0.09, -0.04])[house]
    for model, errors in {"a": np.full(180, 0.5), "b": 0.5 + lead}.items():
        run = range_run(errors).assign_coords({name: ("sample", house)})
        ps.Archive(tmp_path).add(run, algorithm_id=model)

    def row(*flags):
        found = command("compare", tmp_path, "--metrics", "mae", "--json", *flags).json
        rows = found["comparisons"][0]["rows"]
        return next(row for row in rows if (row["run"], row["metric"]) == ("b", "mae"))

    assert row() == row("--group", name)
    assert (row()["verdict"], row("--group", "sample")["verdict"]) == ("unclear", "worse")
    assert "†" in command("table", tmp_path, "--metrics", "mae").out
    assert "†" not in command("table", tmp_path, "--metrics", "mae", "--group", "sample").out


@pytest.mark.parametrize(("apart", "places"), [(1e-9, [1, 1]), (1e-5, [1, 2])])
def test_rounding_noise_is_equal_and_figures_that_print_alike_share_their_mark(apart, places):
    errors = np.linspace(0.1, 0.312, 8)
    runs = {"a": range_run(errors), "b": range_run(errors + apart)}
    compared = ps.compare(runs).sel(metric="mae")
    assert compared.place.values.tolist() == places
    assert (compared.low == compared.high).all() or places == [1, 2]
    assert (
        ps.table({"rooms": runs}, metrics=["mae"], decimals=3).to_markdown().count("**0.206**") == 2
    )


def test_each_column_of_a_table_is_marked_against_its_own_best():
    errors = {"even": [1] * 12, "spiky": [0] * 9 + [3] * 3, "far": [5] * 12}
    runs = {name: range_run(own) for name, own in errors.items()}
    cells = ps.table(runs, metrics=["mae", "rmse"], how="pooled").to_dict()["cells"]
    best = [(cell["model"], cell["metric"]) for cell in cells if cell["rank"] == 1]
    close = [(cell["model"], cell["metric"]) for cell in cells if cell["close"]]
    assert best == [("even", "rmse"), ("spiky", "mae")]
    assert close == [("even", "mae"), ("spiky", "rmse")]
