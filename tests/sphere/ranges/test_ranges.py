import numpy as np
import pytest
import xarray as xr

import panorai_scroliq as ps
from panorai_scroliq.sphere.panoramas import tiles

from .. import brute_force
from ..brute_force import assert_close, sphere

EVERY = ["mae", "rmse", "abs_rel", "delta1", "delta2", "delta3", "relative_coverage"]
EVERY += ["sq_rel", "mse", "rmse_log", "rmse_log10", "log10", "silog"]
CHUNKS = [None, {}, {"lat": 5}, {"lat": 4, "lon": 7}]


def chunked(dataset, chunks):
    return dataset if chunks is None else dataset.chunk(chunks)


def declared(ranges):
    return sphere(ranges, valid=True, units="m")


def score(prediction, reference, **options):
    return ps.range_metrics(*map(declared, (prediction, reference)), **options)


@pytest.fixture
def scene(rng):
    reference = rng.uniform(0.5, 12, (12, 20))
    prediction = 0.7 * reference * rng.lognormal(0, 0.2, reference.shape) + 0.1
    support, known, valid = rng.random((3, 12, 20)) < 0.85
    return prediction, reference, support, known, valid


@pytest.mark.parametrize("chunks", CHUNKS, ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weighting": "pixel", "max_abs_lat": 52.5},
        {"min_range": 1, "max_range": 10, "clip": (2, 8), "clip_reference": (2, 9)},
        {"align": "median", "max_range": 10},
        {"align": "median", "weighting": "pixel"},
        {"align": "scale"},
        {"align": "affine", "clip": (0, 11)},
        {"align": "inverse_affine", "clip": (0.1, 10)},
    ],
    ids=str,
)
def test_options_agree_with_brute_force(scene, options, chunks):
    p, r, support, known, valid = scene
    prediction = sphere(np.where(valid, p, np.nan), valid=valid)
    reference = sphere(np.where(known & support, r, -np.inf), valid=known, support=support)
    result = ps.range_metrics(
        chunked(prediction, chunks), reference, metrics=EVERY, delta_thresholds=[1.05], **options
    ).compute()

    w = brute_force.weights(r.shape, pixel="weighting" in options)
    supported = support & known & (r >= options.get("min_range", 0))
    supported &= r <= options.get("max_range", np.inf)
    supported &= (abs(reference.lat.values) <= options.get("max_abs_lat", 90))[:, None]
    if "align" in options:
        p = brute_force.aligned(p, r, w, supported & valid, options["align"], options.get("clip"))
    p, r = p.clip(*options.get("clip", ())), r.clip(*options.get("clip_reference", ()))
    assert_close(result, brute_force.range_metrics(p, r, w, supported, valid))


@pytest.mark.parametrize("chunks", CHUNKS, ids=str)
@pytest.mark.parametrize("options", [{}, {"clip": (0, 99)}], ids=str)
def test_confidence_with_ties(scene, rng, chunks, options):
    p, r, _, _, valid = scene
    p, r, confidence = p.round(), r.round(), rng.integers(0, 6, r.shape)
    prediction = sphere(p, valid=valid, confidence=np.where(valid, confidence, np.nan))
    result = ps.range_metrics(chunked(prediction, chunks), declared(r), **options).compute()
    w = brute_force.weights(r.shape)[valid]
    assert_close(result, brute_force.confidence_metrics(confidence[valid], abs(p - r)[valid], w))


@pytest.mark.parametrize("step", [2.0**-52, 2.0**-44, 0.1])
def test_confidence_that_differs_in_its_last_bits_or_in_its_sign(rng, step):
    shape = 16, 32
    confidence = (1 + step * rng.integers(0, 9, shape)) * rng.choice([-1, -0.0, 0, 1], shape)
    p, r = 3 + 2 * step * rng.integers(0, 300, shape), np.full(shape, 2.0)
    result = ps.range_metrics(sphere(p, confidence=confidence), sphere(r))
    columns = (x.ravel() for x in (confidence, p - r, brute_force.weights(shape)))
    assert_close(result, brute_force.confidence_metrics(*columns))


@pytest.mark.parametrize("align", ["median", "affine"])
def test_threads_that_share_a_panorama_change_nothing(scene, monkeypatch, align):
    p, r, *_ = scene
    sides, options = (sphere(p, confidence=r), sphere(r)), {"align": align, "lat_bins": 3}
    whole = ps.range_metrics(*sides, **options)
    monkeypatch.setattr(tiles, "BAND_PIXELS", 100)
    xr.testing.assert_allclose(ps.range_metrics(*sides, **options), whole, rtol=1e-12)
    p[7, 3] = p[11, 0] = np.nan
    with pytest.raises(ps.InputError, match="row 7, column 3"):
        ps.range_metrics(*sides, **options)


@pytest.mark.parametrize("spread", [1e-9, 1e-3, 1, 30])
def test_logarithms_are_right_to_the_last_digits(rng, spread):
    r = rng.lognormal(0, 30, (3, 37))
    p = r * rng.lognormal(0, spread, r.shape)
    logs = np.log(p.astype(np.longdouble) / r)
    result = score(p, r, metrics=["rmse_log", "silog"], weighting="pixel")
    expected = [np.sqrt((logs**2).mean()), 100 * logs.std()]
    np.testing.assert_allclose([result.rmse_log, result.silog], expected, 1e-14 + 1e-19 / spread)


@pytest.mark.parametrize("chunks", CHUNKS, ids=str)
@pytest.mark.parametrize("kind", ["ties", "one bin", "beyond float32", "signed"])
def test_a_median_is_exact(rng, kind, chunks):
    p, r = {
        "ties": rng.integers(1, 4, (2, 12, 20)),
        "one bin": 1 + 1e-13 * rng.random((2, 12, 20)),
        "beyond float32": rng.lognormal(0, 1, (2, 12, 20)) * [[[1e-60]], [[1e60]]],
        "signed": rng.uniform([[[-1]], [[0]]], 9, (2, 12, 20)),
    }[kind]
    sides = (chunked(declared(side), chunks) for side in (p, r))
    result = ps.range_metrics(*sides, align="median", clip=(0, 1e99)).compute()
    w = brute_force.weights(r.shape).ravel()
    ours, theirs = (brute_force.quantile(side.ravel(), w, 0.5) for side in (p, r))
    assert result.align_scale == theirs / ours


def test_bilinear_resizing_keeps_a_constant_exactly():
    result = score(np.full((7, 13), 0.1), np.full((16, 32), 0.1), resize="bilinear")
    assert result.mae == 0


def test_strips_of_a_large_panorama_add_up(rng):
    p, r = rng.uniform(1, 2, (2, 300, 600))
    result = score(p, r, align="affine", metrics=EVERY, delta_thresholds=[1.05])
    w, everywhere = brute_force.weights(r.shape), np.ones(r.shape, bool)
    p = brute_force.aligned(p, r, w, everywhere, "affine", None)
    assert_close(result, brute_force.range_metrics(p, r, w, everywhere, everywhere))


def test_small_cases():
    assert score([[3]], [[1]]).rmse == 2
    masked = sphere([[2, 0]], valid=[[True, False]])
    assert ps.range_metrics(sphere([[3, 9]]), masked).mae == 1
    reference = np.arange(1.0, 9).reshape(2, 4)
    logs = score(np.e * reference, reference, metrics=["rmse_log", "rmse_log10", "silog"])
    assert_close(logs, {"rmse_log": 1, "rmse_log10": np.log10(np.e), "silog": 0, "log_coverage": 1})
    fitted = score([[1, 2, 3]], [[1, 1, 10]], align="affine")
    assert_close(fitted, {"align_scale": 4.5, "align_shift": -5, "delta1": 1 / 3, "coverage": 1})


def test_a_median_at_exactly_half_the_weight_is_the_lower_value():
    reference = np.where(np.arange(512)[:, None] < 256, 2.0, np.full((512, 1000), 6.0))
    halves = sphere(reference).chunk({"lat": 100})
    result = ps.range_metrics(sphere(np.ones_like(reference)), halves, align="median")
    assert result.align_scale.compute() == 2


def test_a_disparity_of_any_sign_is_aligned_in_inverse_range(scene):
    r = scene[1]
    prediction, reference = sphere(3 - 5 / r, units="disparity"), sphere(r, units="m")
    result = ps.range_metrics(prediction, reference, align="inverse_affine", clip=(0.1, 20))
    assert_close(result, {"mae": 0, "align_scale": -0.2, "align_shift": 0.6})
    assert result.mae.units == "m"


@pytest.mark.parametrize(
    ("units", "options", "words"),
    [
        ("disparity", {"align": "affine"}, "inverse_affine"),
        ("relative", {}, "alignment"),
        ("mm", {"align": "median"}, "'mm' and the reference in 'm'"),
        ("m", {"align": "inverse_affine"}, "clip"),
        ("m", {"clip": (5, 1)}, "high bound"),
        ("m", {"min_range": 5, "max_range": 1}, "max_range"),
        ("m", {"delta_thresholds": [1]}, "delta_thresholds"),
        ("m", {"metrics": ["absrel"]}, "no metric 'absrel'"),
        ("m", {"cap": 10}, "Unknown option 'cap'"),
        ("m", {"max_abs_lat": 10}, "No row"),
    ],
)
def test_refusals_come_at_once(units, options, words, no_compute):
    prediction, reference = (sphere(np.ones((2, 4)), units=u).chunk() for u in (units, "m"))
    with no_compute(), pytest.raises(ps.InputError, match=words):
        ps.range_metrics(prediction, reference, **options)


@pytest.mark.parametrize(
    ("align", "value", "aligned"),
    [("affine", 0.1, 3), ("scale", 0, 0.1), ("median", -1, 0.1), ("inverse_affine", 5, 8 / 3)],
)
def test_a_prediction_that_settles_no_scale_is_scored(align, value, aligned):
    reference, options = np.array([[2.0, 4.0]]), {"align": align, "clip": (0.1, 20)}
    result = score(np.full_like(reference, value), reference, **options)
    assert_close(result, {"coverage": 1, "mae": abs(aligned - reference).mean()})
    with pytest.raises(ps.InputError, match="no solution"):
        score(np.full_like(reference, value), reference, rules=1, **options)


@pytest.mark.parametrize("align", ["median", "scale", "affine"])
def test_alignment_with_nothing_comparable_is_undefined(align):
    prediction = sphere(np.ones((2, 4)), valid=np.zeros((2, 4), bool))
    result = ps.range_metrics(prediction, sphere(np.ones((2, 4))), align=align)
    assert result.status == "ok"
    assert_close(result, {"coverage": 0, "mae": np.nan, "align_scale": np.nan})


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("align", [None, "median", "scale"])
def test_a_bad_value_is_never_a_score(scene, bad, align):
    good, spoiled = scene[1], scene[1].copy()
    spoiled[9, 15] = bad
    split = sphere(spoiled, samples=["hall"]).chunk({"lat": 4, "lon": 7})
    whole = sphere(good, samples=["hall"])
    with pytest.raises(ValueError, match=r"'hall': The prediction is .* row 9, column 15"):
        ps.range_metrics(split, whole, align=align).compute()
    with pytest.raises(ValueError, match=r"'hall': The reference is .* row 9, column 15"):
        ps.range_metrics(whole, split, align=align, on_error="record").compute()


def test_a_negative_prediction_is_a_poor_one():
    result = score([[-1e-4, 2, 2, 2]], [[2, 2, 2, 2]], metrics=EVERY, delta_thresholds=[9])
    expected = {"abs_rel": 2.0001 / 8, "delta3": 0.75, "delta_9.0": 0.75, "log_coverage": 0.75}
    assert_close(result, expected | {"coverage": 1, "rmse_log": 0})
    with pytest.raises(ps.InputError, match="reference is -1"):
        score([[1, 1]], [[-1, 1]])
    with pytest.raises(ps.InputError, match="No range is negative"):
        ps.evaluation.evaluate_radial_range([[-1, 1]], [[1, 1]], units="m")


def test_a_negative_prediction_is_allowed_where_it_is_clipped_or_shifted():
    assert score([[-1, 3]], [[1, 3]], clip=(1, 9)).mae == 0
    assert score([[-1, 3]], [[1, 3]], align="affine").mae == pytest.approx(0, abs=1e-12)
