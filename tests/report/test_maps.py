"""A map shows the pixels and the errors that were scored."""

import numpy as np
import pytest
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.sphere.panoramas.plots import cells

from .scenes import legend, panoramas


def picture(ax, layer=0):
    return ax.images[layer].get_array().astype(float).filled(np.nan)


def colours(ax):
    """The colour of each cell's state or region, and that of each line of the legend."""
    image = ax.images[-1]
    keys = zip(legend(ax), ax.get_legend().legend_handles, strict=True)
    by_words = {words.split(":")[0]: np.array(key.get_facecolor()) for words, key in keys}
    drawn = image.to_rgba(image.get_array())
    return {words: (drawn == colour).all(axis=-1) for words, colour in by_words.items()}


def test_each_pixel_has_its_error_or_its_state(rng):
    prediction, reference = panoramas(rng)
    ax = ps.plot.error_map(prediction, reference, max_range=8)
    p, r, support = prediction.value.values, reference.value.values, reference.support.values
    supported = support & (r <= 8)
    np.testing.assert_allclose(picture(ax), np.where(supported, abs(p - r), np.nan))
    drawn = colours(ax)
    assert (drawn["unsupported"] == ~support).all()
    assert (drawn["invalid reference"] == support & ~supported).all()
    assert (drawn["missing or invalid prediction"] == supported & np.isnan(p)).all()
    share = ps.evaluation.solid_angle_weights(r.shape)[~support].sum() / (4 * np.pi)
    assert legend(ax)[0] == f"unsupported: {share:.1%}"


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"align": "median", "min_range": 2, "max_range": 7},
        {"align": "affine", "clip": (2, 6), "clip_reference": (2, 8), "max_abs_lat": 50},
        {"align": "inverse_affine", "clip": (1, 9), "weighting": "pixel", "lat_bins": 3},
        {"align": "scale", "metrics": ["mae", "abs_rel"], "delta_thresholds": [1.1]},
    ],
)
def test_the_mean_of_the_map_is_the_score(rng, options, relative):
    prediction, reference = panoramas(rng)
    chunked = prediction.chunk(lat=13, lon=31)
    shown = picture(ps.plot.error_map(chunked, reference, relative=relative, **options))
    by_pixel = options.get("weighting") == "pixel"
    weights = np.ones(shown.shape) if by_pixel else ps.evaluation.solid_angle_weights(shown.shape)
    kept = ~np.isnan(shown)
    score = ps.range_metrics(prediction, reference, **options)["abs_rel" if relative else "mae"]
    assert np.average(shown[kept], weights=weights[kept]) == pytest.approx(float(score), rel=1e-9)


def test_a_large_panorama_is_averaged_in_cells_whatever_its_chunks(rng, monkeypatch):
    monkeypatch.setattr(cells, "MAX_CELLS", (6, 8))
    prediction, reference = panoramas(rng)
    error = abs(prediction.value - reference.value).where(reference.support)
    weights = ps.solid_angle(reference) * error.notnull()
    sums, totals = (x.coarsen(lat=4, lon=6).sum().values for x in (error * weights, weights))
    whole = picture(ps.plot.error_map(prediction, reference))
    shown = ~np.isnan(whole)
    assert shown.sum() > 40
    np.testing.assert_allclose(whole[shown], (sums / totals)[shown])
    split = ps.plot.error_map(prediction.chunk(lat=7, lon=17), reference.chunk(lat=11))
    np.testing.assert_allclose(picture(split), whole)


def test_a_map_is_the_same_on_a_cluster_and_south_up(rng, cluster):
    prediction, reference = panoramas(rng)
    expected = picture(ps.plot.error_map(prediction, reference))
    south_up = reference.isel(lat=slice(None, None, -1))
    with Client(cluster):
        ax = ps.plot.error_map(prediction.chunk(lat=12), south_up)
    np.testing.assert_allclose(picture(ax), expected)


def test_the_equal_area_map_gives_each_part_its_share_of_the_sphere():
    reference = ps.erp(np.ones((36, 72)))
    cap_and_lune = (reference.lat > 30) & (reference.lon > 90)
    prediction = reference.assign(value=reference.value + cap_and_lune)
    shown = picture(ps.plot.error_map(prediction, reference, projection="equal_area"))
    assert np.nanmean(shown) == pytest.approx(0.25 * 0.25, abs=1e-3)
    rows, columns = np.nonzero(shown == 1)
    assert rows.max() < shown.shape[0] / 2 and columns.min() >= shown.shape[1] / 2


def test_a_band_lies_at_its_latitudes():
    band = ps.erp(np.ones((6, 72)), lat_range=(30, 0))
    assert list(ps.plot.error_map(band, band).images[0].get_extent()) == [-180, 180, 0, 30]
    shown = picture(ps.plot.error_map(band, band, projection="equal_area"))
    assert np.isfinite(shown).mean() / (np.pi / 4) == pytest.approx(0.25, abs=3e-3)


def test_regions_and_boundaries_across_the_seam(rng):
    true = np.zeros((16, 80), bool)
    true[3:11, :9] = True
    predicted = np.roll(true, (2, -4), (0, 1))
    inputs = ps.erp(predicted).chunk(lat=5, lon=33), ps.erp(true, lat_range=(90, -90))
    drawn = colours(ps.plot.region_map(*inputs))
    assert (drawn["in both"] == predicted & true).all()
    assert (drawn["only predicted"] == predicted & ~true).all()
    assert (drawn["only in the reference"] == true & ~predicted).all()

    def edge(mask):
        steps = [(1, 0), (-1, 0), (0, 1), (0, -1)]
        return np.any([mask != np.roll(mask, step, (0, 1)) for step in steps], axis=0)

    drawn = colours(ps.plot.boundary_map(*inputs))
    assert (drawn["both boundaries"] == edge(predicted) & edge(true)).all()
    assert (drawn["predicted boundary"] == edge(predicted) & ~edge(true)).all()
    assert (drawn["reference boundary"] == edge(true) & ~edge(predicted)).all()


@pytest.mark.parametrize("chunks", [None, {"sample": 1, "lat": 17}])
def test_confidence_groups_agree_with_sorting_every_pixel(rng, chunks):
    prediction, reference = panoramas(rng, (3, 40, 80), samples=["a", "b", "c"])
    error = abs(prediction.value - reference.value).where(reference.support)
    prediction["confidence"] = (1e6 + 1 / (1 + error)).fillna(0)
    prediction = prediction.sel(sample=["a", "c"])
    given = prediction.chunk(chunks) if chunks else prediction
    ax = ps.plot.error_by_confidence(given, reference, weighting="pixel")
    errors = error.sel(sample=["a", "c"]).values
    groups = np.array_split(np.sort(errors[~np.isnan(errors)])[::-1], 20)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [g.mean() for g in groups], rtol=0.02)
    assert ax.lines[1].get_ydata()[0] == pytest.approx(np.nanmean(errors))


def test_a_constant_confidence_is_one_point(rng):
    prediction, reference = panoramas(rng)
    prediction["confidence"] = 0 * prediction.confidence + 0.1
    ax = ps.plot.error_by_confidence(prediction.chunk(lat=5), reference)
    assert ax.lines[0].get_xdata().tolist() == [0.1]


def test_nothing_comparable_is_a_map_of_states():
    reference = ps.erp(np.ones((4, 8)))
    ax = ps.plot.error_map(reference.assign(valid=~reference.valid), reference, align="median")
    assert colours(ax)["missing or invalid prediction"].all()
    assert "mae undefined" in ax.get_title("left")


def test_refusals(rng):
    prediction, reference = panoramas(rng, (2, 4, 8), samples=["a", "b"])
    for given, options, message in [
        (prediction, {}, "sample='a'"),
        (prediction, {"sample": "z"}, "no sample 'z'"),
        (prediction.expand_dims(model=["x", "y"]), {"sample": "a"}, "model='x'"),
        (prediction, {"sample": "a", "projection": "cube"}, "equal_area"),
        (prediction, {"sample": "a", "max_rang": 3}, "max_rang"),
        (ps.erp(prediction.value, units="mm"), {"sample": "a"}, "Nothing is converted"),
        (prediction.drop_vars("valid"), {"sample": "a"}, "The prediction is nan"),
    ]:
        with pytest.raises(ps.ScroliqError, match=message):
            ps.plot.error_map(given, reference, **options)
    with pytest.raises(ps.InputError, match="no confidence"):
        ps.plot.error_by_confidence(prediction.drop_vars("confidence"), reference)
    with pytest.raises(ps.InputError, match="confidence is inf"):
        ps.plot.error_by_confidence(
            prediction.assign(confidence=prediction.lat * np.inf), reference
        )


def test_a_common_confidence_keeps_a_point_of_its_own():
    confidence = np.repeat([[0.0, 0.5, 0.75, 1.0]], [30, 938, 2, 30], axis=1)
    prediction = ps.erp(2 - confidence, confidence=confidence)
    ax = ps.plot.error_by_confidence(prediction, ps.erp(np.ones((1, 1000))))
    x, y = ax.lines[0].get_data()
    assert x[:2].tolist() == [0, 0.5] and x[-1] > 0.9
    np.testing.assert_allclose(y, 1 - x)
