import itertools
import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment

import panorai_scroliq as ps
from panorai_scroliq.sphere.features import candidates, dataset
from panorai_scroliq.sphere.features.single import evaluate_features

from ..vector_cases import angles_between, cases_of, check_case


def equator(*lon):
    return ps.lonlat_to_bearings(np.array(lon, float), 0)


def size_and_total(prediction, reference, threshold):
    """Check that the matching is one, and give its size and total angle."""
    result = evaluate_features(prediction, reference, threshold_deg=threshold)
    rows, columns = np.array(result.matched_indices, int).reshape(-1, 2).T
    assert list(rows) == sorted(set(rows))
    assert len(set(columns)) == len(columns) == result.matched_count
    angles = angles_between(prediction, reference)[rows, columns]
    assert (angles <= threshold + 1e-9).all()
    if len(angles):
        assert result.median_angular_error_deg == pytest.approx(np.median(angles), abs=1e-10)
    return len(angles), angles.sum()


@cases_of(evaluate_features)
def test_vectors(case):
    check_case(evaluate_features, case)


# Few places, at the seam and at a pole too, so that duplicates and ties are the rule.
places = st.lists(
    st.tuples(st.sampled_from([-179, 178, 179, 180]), st.sampled_from([0, 1, 89, 90])), max_size=5
)


@settings(max_examples=300)
@given(places, places, st.sampled_from([0, 1, 2, 3, 89, 180]))
def test_matching_is_the_best_of_all_matchings(ours, theirs, threshold):
    ours, theirs = (ps.lonlat_to_bearings(*np.reshape(x, (-1, 2)).T) for x in (ours, theirs))
    angles = angles_between(ours, theirs)
    angles = angles if len(ours) <= len(theirs) else angles.T
    matchings = (
        [angle for angle in angles[range(len(angles)), order] if angle <= threshold + 1e-9]
        for order in map(list, itertools.permutations(range(angles.shape[1]), len(angles)))
    )
    best = max(matchings, key=lambda matching: (len(matching), -sum(matching)))
    assert size_and_total(ours, theirs, threshold) == pytest.approx(
        (len(best), sum(best)), abs=1e-9
    )


@pytest.mark.parametrize("threshold", [3, 8, 12, 18, 40, 180])
@pytest.mark.parametrize("counts", [(300, 300), (330, 280), (120, 400)])
def test_matching_agrees_with_a_dense_solver_from_lone_pairs_to_one_component(
    rng, counts, threshold
):
    ours, theirs = (rng.normal(size=(n, 3)) for n in counts)
    angles = angles_between(ours, theirs)
    chosen = angles[linear_sum_assignment(np.where(angles <= threshold, angles, 1e6))]
    chosen = chosen[chosen <= threshold]
    assert size_and_total(ours, theirs, threshold) == pytest.approx((len(chosen), chosen.sum()))


def test_one_long_chain_shifts_as_a_whole():
    steps = np.arange(20_000) * 0.01
    result = evaluate_features(equator(*steps + 0.009), equator(*steps), threshold_deg=0.0095)
    assert result.matched_count == 20_000
    assert result.median_angular_error_deg == pytest.approx(0.009)


def test_the_order_of_features_does_not_decide_between_equal_matchings(rng):
    ours, theirs = equator(*rng.integers(0, 30, 60)), equator(*rng.integers(0, 30, 50))
    scales = rng.choice([1, 2, 8], 60), rng.choice([1, 4], 50)
    results = set()
    for _ in range(5):
        a, b = rng.permutation(60), rng.permutation(50)
        sizes = {"predicted_scales": scales[0][a], "reference_scales": scales[1][b]}
        results.add(evaluate_features(ours[a], theirs[b], threshold_deg=4, **sizes).metrics)
    assert len(results) == 1


def test_a_set_matches_itself_where_features_differ_in_scale_alone():
    same = equator(5, 5, 5, 5)
    sizes = {"predicted_scales": [1, 2, 4, 8], "reference_scales": [8, 1, 4, 2]}
    assert evaluate_features(same, same, threshold_deg=0, **sizes).maximum_scale_error_levels == 0


def test_a_roll_in_longitude_changes_nothing(rng):
    lon, lat = rng.uniform(-180, 180, (2, 400)), rng.uniform(-90, 90, (2, 400))
    one, other = (
        evaluate_features(*ps.lonlat_to_bearings(lon + roll, lat), threshold_deg=9)
        for roll in (0, 133.3)
    )
    assert one.matched_indices == other.matched_indices != ()


@pytest.mark.parametrize("threshold", [1e-7, 1, 90, 179.9999])
def test_the_threshold_is_sharp(threshold):
    counts = [
        evaluate_features(equator(0), equator(threshold + beyond), threshold_deg=threshold)
        for beyond in (0, 5e-10, 3e-9)
    ]
    assert [result.matched_count for result in counts] == [1, 1, 0]


def test_invalid_features_have_no_effect_and_input_is_left_alone():
    ours = np.array([[np.nan, 0, 0], [0, 0, 1e-310], [1e308, 1e308, 0]])
    before = ours.copy()
    ours.flags.writeable = False
    result = evaluate_features(
        ours,
        [[1, 1, 0], [0, 0, 1]],
        threshold_deg=0,
        prediction_validity=[False, True, True],
        predicted_scales=[-1, 1, 1],
        reference_scales=[1, 1],
    )
    assert result.matched_indices == ((1, 1), (2, 0))
    assert pickle.loads(pickle.dumps(result)) == result
    np.testing.assert_array_equal(ours, before)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"predicted_bearings": [[0, 0, 1], [0, np.nan, 1]]}, ValueError, "feature 1 has"),
        ({"reference_bearings": [[np.inf, 0, 1]]}, ValueError, "reference_bearings"),
        ({"predicted_bearings": [0, 0, 1]}, ValueError, r"\(N, 3\)"),
        ({"predicted_bearings": [["0", "0", "1"]]}, TypeError, "numbers"),
        ({"prediction_validity": [1]}, TypeError, "boolean"),
        ({"prediction_validity": [True, True]}, ValueError, "shape"),
        ({"predicted_scales": [1]}, ValueError, "both or neither"),
        ({"predicted_scales": [0], "reference_scales": [1]}, ValueError, "positive"),
        ({"threshold_deg": 181}, ValueError, "threshold_deg"),
    ],
)
def test_bad_input_is_refused(change, error, message):
    sound = {"predicted_bearings": equator(0), "reference_bearings": equator(0), "threshold_deg": 1}
    with pytest.raises(error, match=message):
        evaluate_features(**sound | change)


def test_too_many_candidates_are_refused(rng):
    crowd = rng.normal(size=(100_000, 3))
    with pytest.raises(ps.InputError, match="50,000,000 candidate pairs"):
        evaluate_features(crowd, crowd, threshold_deg=90)


def test_crowds_just_out_of_reach_are_refused(monkeypatch):
    monkeypatch.setattr(candidates, "MAX_TESTS", 1000)
    with pytest.raises(ps.InputError, match="near misses"):
        evaluate_features(equator(*[0] * 50), equator(*[1.01] * 50), threshold_deg=1)


@pytest.fixture
def sets(rng):
    """Samples of different sizes, with an empty one on each side."""
    return [
        {name: rng.normal(size=(n, 3)) for name, n in zip("abcd", counts, strict=True)}
        for counts in ((30, 0, 12, 7), (25, 9, 40, 0))
    ]


def scales_of(bearings):
    return 1 + np.abs(bearings[:, 0])


def labelled(sets, names="abcd"):
    scales = [scales_of(sets[name]) for name in names]
    return ps.features([sets[name] for name in names], scales=scales, samples=list(names))


def test_many_samples_agree_with_one_at_a_time(sets):
    result = ps.feature_metrics(labelled(sets[0], "dbca"), labelled(sets[1]), threshold_deg=25)
    for name in "abcd":
        ours, theirs = sets[0][name], sets[1][name]
        sizes = {"predicted_scales": scales_of(ours), "reference_scales": scales_of(theirs)}
        for metric, value in evaluate_features(
            ours, theirs, threshold_deg=25, **sizes
        ).metrics.items():
            assert_allclose(result[metric].sel(sample=name), np.nan if value is None else value)
    assert (result.coverage == 1).all()


def test_models_chunks_and_dimension_order_change_nothing(sets, no_compute):
    models = [labelled(sets[0], "cab"), labelled(sets[1], "cab")]
    prediction = xr.concat(models, "model", join="outer", fill_value={"valid": False})
    reference = labelled(sets[1])
    eager = ps.feature_metrics(prediction, reference, threshold_deg=25)
    assert eager.recall.isel(model=1).values[:3].tolist() == [1, 1, 1]
    assert eager.status.isel(model=0).values.tolist() == ["ok", "ok", "ok", "missing"]
    split = prediction.chunk(model=1, sample=2, feature=7, axis=2).transpose("axis", "feature", ...)
    for theirs in (reference, reference.chunk(sample=3)):
        with no_compute():
            lazy = ps.feature_metrics(split, theirs, threshold_deg=25)
        xr.testing.assert_identical(lazy.compute(), eager)


def test_ragged_dask_arrays_stay_lazy(sets, no_compute):
    with no_compute():
        lazy = ps.features([da.from_array(x) for x in sets[0].values()], samples=list("abcd"))
    xr.testing.assert_identical(lazy.compute(), labelled(sets[0]).drop_vars("scale"))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("ours", "recall"), [([], 0), (equator(0), 0.5)])
def test_one_unlabelled_sample(ours, recall, lazy):
    ours = ps.features(ours).bearing
    result = ps.feature_metrics(
        ours.chunk() if lazy else ours, ps.features(equator(0, 9)), threshold_deg=1
    )
    assert result.recall.values == recall


def test_a_faulty_prediction_fails_alone_and_a_faulty_reference_never_does():
    sound = ps.features([equator(0), equator(0, 5), equator(0)], samples=list("abc"))
    faulty = ps.features([equator(0), [[0, 0, 0]]], samples=list("ab"))
    with pytest.raises(ps.InputError, match=r"prediction \(sample 'b'\), feature 0"):
        ps.feature_metrics(faulty, sound, threshold_deg=1)
    result = ps.feature_metrics(faulty, sound, threshold_deg=1, on_error="record")
    assert result.status.values.tolist() == ["ok", "failed", "missing"]
    assert result.coverage.values.tolist() == [1, 0, 0]
    assert "not zero" in result.reason.values[1]
    pooled = ps.summarize(result, how="pooled")
    assert (pooled.recall, pooled.precision, pooled.coverage) == (0.25, 0.25, 0.25)
    assert np.isnan(pooled.median_angular_error_deg)
    assert ps.summarize(result.isel(sample=[1, 2]), how="pooled").precision == 0
    with pytest.raises(ps.InputError, match="reference"):
        ps.feature_metrics(sound.isel(sample=[0]), faulty, threshold_deg=1, on_error="record")


def test_scales_on_one_side_are_refused_unless_unused():
    plain, scaled = ps.features(equator(0)), ps.features(equator(0), scales=[2])
    with pytest.raises(ps.InputError, match="Only the reference has a scale"):
        ps.feature_metrics(plain, scaled, threshold_deg=1)
    assert ps.feature_metrics(plain, scaled, threshold_deg=1, metrics=["recall"]).recall == 1


def test_named_axes_are_put_in_order():
    truth = ps.features(equator(0, 30))
    assert ps.feature_metrics(truth.sel(axis=list("zxy")), truth, threshold_deg=1).recall == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bearings": np.ones((2, 4, 2))}, "axis: 3"),
        ({"bearings": np.ones((2, 2, 4, 3))}, "shape"),
        ({"bearings": [np.eye(3)] * 2, "samples": ["a", "a"]}, "repeats"),
        ({"bearings": [np.eye(3)] * 2, "samples": ["a"]}, "2 values"),
        ({"bearings": [np.eye(3), np.ones((1, 3))], "scales": [[1], [1, 1, 1]]}, r"scales\[0\]"),
        ({"bearings": [np.ones((200, 3)), []]}, "batches"),
    ],
)
def test_bad_datasets_are_refused(arguments, message, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_PADDING", 100)
    with pytest.raises(ps.InputError, match=message):
        ps.features(**arguments)
