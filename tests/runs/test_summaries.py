import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps

from ..sphere import brute_force
from ..sphere.brute_force import assert_close

METRICS = ["mae", "rmse", "delta1", "silog"]


@pytest.fixture
def sides(rng):
    shape, labels = (6, 8, 16), list("abcdef")
    valid = rng.random(shape) < np.linspace(0.3, 1, 6)[:, None, None]
    prediction = ps.erp(rng.uniform(1, 2, shape) * np.arange(1, 7)[:, None, None], samples=labels)
    reference = ps.erp(rng.uniform(1, 4, shape), valid=valid, samples=labels, units="m")
    return prediction, reference.assign_coords(building=("sample", list("xyxyxx")))


def test_pooled_is_the_metric_of_all_pixels(sides):
    summary = ps.summarize(ps.range_metrics(*sides, metrics=METRICS, lat_bins=3), "pooled")
    p, r, known = sides[0].value.values, sides[1].value.values, sides[1].valid.values
    w = np.broadcast_to(brute_force.weights(p.shape[1:]), p.shape)
    expected = brute_force.range_metrics(p, r, w, known, known)
    assert_close(summary, {name: expected[name] for name in METRICS})
    assert (summary.how, summary.weighting, summary.mae.units) == ("pooled", "solid_angle", "m")


def test_missing_and_failed_samples_lower_coverage(sides):
    prediction, reference = sides
    prediction = prediction.drop_sel(sample="a").copy(deep=True)
    prediction.value[0] = np.nan
    result = ps.range_metrics(prediction, reference, on_error="record")
    counts = {"expected": 6, "evaluated": 4, "missing": 1, "failed": 1, "mae_samples": 4}
    assert_close(ps.summarize(result), counts | {"coverage": 4 / 6, "mae": result.mae[2:].mean()})
    area = ps.solid_angle(reference).dot(reference.valid.sum("lon"))
    assert_close(ps.summarize(result, "pooled"), counts | {"coverage": area[2:].sum() / area.sum()})


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_nothing_evaluated_is_the_worst_and_never_perfect(how):
    masks = ps.erp(np.zeros((2, 2, 4), bool), samples=["a", "b"])
    result = ps.region_metrics(masks.sel(sample=["a"]), masks).sel(sample=["b"])
    assert_close(ps.summarize(result, how), {"iou": 0, "coverage": 0})


def test_what_cannot_be_pooled_is_not_averaged(sides):
    result = ps.range_metrics(*sides, align="median")
    assert_close(ps.summarize(result, "pooled"), {"align_scale": np.nan, "align_scale_samples": 0})
    assert_close(ps.summarize(result), {"align_scale": result.align_scale.mean()})


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_breakdowns_equal_scoring_each_part_alone(sides, how):
    result = ps.range_metrics(*sides, metrics=METRICS, lat_bins=2)
    summary = ps.summarize(result.chunk(sample=2), how, by=["building", "lat_bin"])
    part = [side.sel(sample=["b", "d"], lat=slice(0, -90)) for side in sides]
    alone = ps.summarize(ps.range_metrics(*part, metrics=METRICS), how)
    assert_close(summary.sel(building="y", lat_bin=-45), {name: alone[name] for name in alone})


def test_groups_that_do_not_meet_are_empty(sides):
    result = ps.range_metrics(*sides).assign_coords(floor=("sample", [0, 0, 1, 0, 1, 1]))
    summary = ps.summarize(result, by=["building", "floor"])
    assert summary.expected.values.tolist() == [[1, 3], [2, 0]]
    assert np.isnan(summary.mae.sel(building="y", floor=1))


@pytest.mark.parametrize("how", ["mean", "pooled"])
def test_batches_summarize_like_the_whole(sides, how):
    parts = [slice(0, 4), 4, slice(5, 6)]
    batches = [ps.range_metrics(*(side.isel(sample=part) for side in sides)) for part in parts]
    whole = ps.summarize(ps.range_metrics(*sides), how, by="building")
    xr.testing.assert_allclose(ps.summarize(batches, how, by="building"), whole)


def test_classes_pool_their_confusion():
    reference = ps.erp([[[0, 0]], [[0, 1]]], samples=["a", "b"])
    result = ps.class_metrics(
        ps.erp([[[0, 0]], [[1, 1]]], samples=["a", "b"]), reference, classes=2
    )
    assert_close(ps.summarize(result), {"iou": [2 / 3, 1 / 2], "miou": 7 / 12})
    assert_close(
        ps.summarize(result, "mean"), {"iou": [0.5, 0.5], "iou_samples": [2, 1], "miou": 0.625}
    )


def test_refusals(sides):
    result = ps.range_metrics(*sides)
    for arguments, words in [
        (([result, result],), "repeat the sample 'a'"),
        (([result, ps.range_metrics(*sides, max_range=3)],), "differ in 'max_range'"),
        ((sides[0],), "not a result"),
        (([],), "empty"),
        ((xr.concat([result, result], "sample"),), "repeat the sample 'a'"),
        ((xr.concat([result, result.isel(sample=[0])], "model", join="outer"),), "no status"),
        ((ps.range_metrics(*sides, lat_bins=2).isel(lat_bin=0),), "bands were dropped"),
        ((ps.summarize(result),), "no status"),
        ((result.drop_vars("squared_error"), "pooled"), "lacks the statistic 'squared_error'"),
        ((result, "median"), "how must be"),
        ((result, "mean", "room"), "'building'"),
        ((result, "mean", "lat_bin"), "lat_bins="),
    ]:
        with pytest.raises(ps.InputError, match=words):
            ps.summarize(*arguments)
