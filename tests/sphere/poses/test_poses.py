import pickle

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps
from panorai_scroliq.sphere.poses.single import evaluate_pose

from ..vector_cases import angles_between, cases_of, check_case

EYE, MIRROR = np.eye(3), np.diag([1.0, 1, -1])


def turns(*degrees):
    return Rotation.from_rotvec(np.outer(degrees, [0.6, 0, 0.8]), degrees=True).as_matrix()


def random_poses(rng, count, convention=None):
    return ps.poses(
        Rotation.random(count, rng=rng),
        translation=rng.normal(size=(count, 3)),
        samples=[f"s{i}" for i in range(count)],
        convention=convention,
    )


def homogeneous(poses):
    matrices = np.tile(np.eye(4), (poses.sizes["sample"], 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = poses.rotation, poses.translation
    return matrices


def from_homogeneous(matrices, like, convention):
    rotation, translation = matrices[:, :3, :3], matrices[:, :3, 3]
    return ps.poses(rotation, translation=translation, samples=like.sample, convention=convention)


def auc_by_trapezoids(errors, threshold):
    below = sorted(error for error in errors if error < threshold)
    recall = np.arange(len(below) + 1) / len(errors)
    return np.trapezoid([*recall, recall[-1]], [0, *below, threshold]) / threshold


@cases_of(evaluate_pose)
def test_vectors(case):
    check_case(evaluate_pose, case)


def test_float32_rotations_and_opencv_columns_are_accepted():
    result = evaluate_pose(
        turns(40)[0].astype(np.float32),
        Rotation.from_matrix(turns(10)[0]),
        estimated_translation_direction=[[1e-320], [0], [0]],
        reference_translation_direction=[-1e308, 0, 0],
    )
    assert result.rotation_error_deg == pytest.approx(30, abs=1e-4)
    assert result.translation_direction_error_deg == 180
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    ("rotation", "directions", "message"),
    [
        (EYE * 1.011, (None, None), "scaled"),
        (EYE * 1e200, (None, None), "scaled"),
        ([[1, 0.03, 0], [0, 1, 0], [0, 0, 1]], (None, None), "sheared"),
        (EYE * np.nan, (None, None), "not finite"),
        (np.eye(4), (None, None), r"\(3, 3\)"),
        (EYE, ([1, 0, 0], None), "both or neither"),
        (EYE, ([1, 0, 0], [0, 0, 0]), "reference pose has a translation of zero"),
        (EYE, ([np.inf, 0, 0], [1, 0, 0]), "estimated pose has a translation that is not"),
    ],
)
def test_what_is_no_pose_is_refused(rotation, directions, message):
    with pytest.raises(ValueError, match=message):
        evaluate_pose(
            rotation,
            EYE,
            estimated_translation_direction=directions[0],
            reference_translation_direction=directions[1],
        )


@pytest.mark.parametrize("invariant", [False, True])
def test_errors_agree_with_scipy_in_any_order_of_samples(rng, invariant):
    ours, theirs = random_poses(rng, 200), random_poses(rng, 200)
    shuffled = ours.isel(sample=rng.permutation(200))
    result = ps.pose_metrics(shuffled, theirs, translation_sign_invariant=invariant)
    a, b = (Rotation.from_matrix(side.rotation.values) for side in (ours, theirs))
    rotation = np.degrees((a.inv() * b).magnitude())
    direction = angles_between(ours.translation.values, theirs.translation.values).diagonal()
    direction = np.minimum(direction, 180 - direction) if invariant else direction
    assert_allclose(result.rotation_error_deg, rotation, rtol=1e-11)
    assert_allclose(result.translation_direction_error_deg, direction, rtol=1e-11)
    assert_allclose(result.pose_error_deg, np.maximum(rotation, direction), rtol=1e-11)


@pytest.fixture
def two_models(rng):
    models = xr.concat([random_poses(rng, 9), random_poses(rng, 9)], "model")
    models["rotation"][1, 4] = MIRROR
    return models.assign_coords(model=["p", "q"]).isel(sample=[7, 0, 3, 4, 5]), random_poses(rng, 9)


def test_models_chunks_and_dimension_order_change_nothing(two_models, no_compute):
    ours, theirs = two_models
    eager = ps.pose_metrics(ours, theirs, on_error="record")
    assert "model 'q', sample 's4'" in eager.reason.values[1, 4]
    split = ours.chunk(model=1, sample=2, row=2, axis=1).transpose("column", "axis", "row", ...)
    for reference in (theirs, theirs.chunk(sample=4)):
        with no_compute():
            lazy = ps.pose_metrics(split, reference, on_error="record")
            areas = ps.pose_auc(lazy, [170])
        xr.testing.assert_identical(lazy.compute(), eager)
        assert lazy.compute().dtypes == eager.dtypes
        xr.testing.assert_identical(areas.compute(), ps.pose_auc(eager, [170]))


def test_worker_processes_give_the_same(two_models, cluster):
    ours, theirs = two_models
    with Client(cluster):
        remote = ps.pose_metrics(ours.chunk(sample=2), theirs, on_error="record").compute()
    xr.testing.assert_identical(remote, ps.pose_metrics(ours, theirs, on_error="record"))


@pytest.mark.parametrize("lazy", [False, True])
def test_one_unlabelled_pose(lazy):
    ours = ps.poses(turns(20)[0]).rotation
    result = ps.pose_metrics(ours.chunk() if lazy else ours, ps.poses(EYE))
    assert result.pose_error_deg.values == pytest.approx(20)
    assert np.isnan(result.translation_direction_error_deg)


def test_missing_failed_and_invalid_poses_stay_in_the_count():
    ours = ps.poses(
        [*turns(1, 3), MIRROR, EYE * np.nan, *turns(0)],
        valid=[True, True, True, False, True],
        samples=list("abcdf"),
    )
    theirs = ps.poses(
        [EYE] * 5 + [EYE + np.inf], valid=[True] * 5 + [False], samples=list("abcdef")
    )
    with pytest.raises(ps.InputError, match=r"prediction \(sample 'c'\).*reflection"):
        ps.pose_metrics(ours, theirs)
    result = ps.pose_metrics(ours, theirs, thresholds_deg=[5, 2.5], on_error="record")
    assert result.status.values.tolist() == ["ok", "ok", "failed", "missing", "missing", "ok"]
    assert_allclose(result.pose_error_deg, [1, 3] + [np.nan] * 4)
    expected = [auc_by_trapezoids([1, 3, np.inf, np.inf, np.inf], t) for t in (2.5, 5)]
    assert_allclose(ps.pose_auc(result, [2.5, 5]), expected)
    batches = [result.isel(sample=[0, 2]), result.isel(sample=[1, 3, 4, 5])]
    for summary in (ps.summarize(result), ps.summarize(batches, how="pooled")):
        assert_allclose([summary["auc_2.5"], summary["auc_5"]], expected)
        assert_allclose(summary.rotation_error_deg, 2)
    assert ps.summarize(result, how="pooled").coverage == 0.4


def test_a_faulty_reference_always_raises():
    theirs = ps.poses([EYE, MIRROR], samples=["a", "b"])
    with pytest.raises(ps.InputError, match=r"reference \(sample 'b'\)"):
        ps.pose_metrics(ps.poses(EYE, samples=["a"]), theirs, on_error="record")


def test_no_direction_is_due_where_the_reference_stands_still():
    ours = ps.poses(turns(2, 2, 2), translation=[[0, 0, 0], [1, 0, 0], [0, 0, 0]])
    theirs = ps.poses(turns(0, 0, 0), translation=[[0, 0, 0], [0, 0, 0], [1, 0, 0]])
    result = ps.pose_metrics(ours, theirs, on_error="record")
    assert result.status.values.tolist() == ["ok", "ok", "failed"]
    assert result.translation_direction_error_deg.isnull().all()
    assert_allclose(result.pose_error_deg, [2, 2, np.nan])


def test_a_prediction_cannot_gain_by_leaving_out_translations():
    ours, theirs = ps.poses(EYE), ps.poses(EYE, translation=[1, 0, 0])
    for metrics in (None, ["auc_5"]):
        with pytest.raises(ps.InputError, match="Only the reference has a translation"):
            ps.pose_metrics(ours, theirs, metrics=metrics)
    result = ps.pose_metrics(ours, theirs, metrics=["rotation_error_deg"])
    assert ps.summarize(result.expand_dims("sample"), how="pooled").rotation_error_deg == 0


def test_two_conventions_are_never_compared_silently(rng):
    to_world = random_poses(rng, 5, "camera_to_world")
    to_camera = from_homogeneous(np.linalg.inv(homogeneous(to_world)), to_world, "world_to_camera")
    for sides in ((to_camera, to_world), (to_camera.rotation, to_world.rotation)):
        with pytest.raises(ps.InputError, match="compare_as"):
            ps.pose_metrics(*sides)
    for convention in ("camera_to_world", "world_to_camera"):
        assert (
            ps.pose_metrics(to_camera, to_world, compare_as=convention).pose_error_deg.max() < 1e-10
        )
    for wanted in None, "camera_to_world":
        with pytest.raises(ps.InputError, match="no declared convention"):
            ps.pose_metrics(random_poses(rng, 5), to_world, compare_as=wanted)


PAIRS = [("s0", "s1"), ("s3", "s1"), ("s1", "s0")]


@pytest.mark.parametrize("lazy", [False, True])
def test_relative_poses_map_the_first_camera_to_the_second(rng, lazy, no_compute):
    to_world = random_poses(rng, 4, "camera_to_world")
    matrices = homogeneous(to_world)
    expected = np.linalg.inv(matrices[[1, 1, 0]]) @ matrices[[0, 3, 1]]
    elsewhere = homogeneous(random_poses(rng, 1)) @ matrices
    to_camera = from_homogeneous(np.linalg.inv(elsewhere), to_world, "world_to_camera")
    for poses in (to_world, to_camera):
        with no_compute():
            relative = ps.relative_poses(poses.chunk(sample=2, row=1) if lazy else poses, PAIRS)
        assert relative.sample.values.tolist() == ["s0 -> s1", "s3 -> s1", "s1 -> s0"]
        assert relative.convention == "world_to_camera"
        assert_allclose(homogeneous(relative), expected, atol=1e-13)


def test_relative_poses_keep_models_apart(rng):
    models = [random_poses(rng, 4, "camera_to_world").drop_vars("translation") for _ in range(2)]
    both = ps.relative_poses(xr.concat(models, "model"), PAIRS)
    xr.testing.assert_allclose(both.isel(model=1), ps.relative_poses(models[1], PAIRS))


def test_a_camera_that_only_turns_has_no_direction():
    rotation = turns(10, 70)
    poses = ps.poses(rotation, translation=rotation @ [3.1, 4.7, 9], convention="world_to_camera")
    assert not ps.relative_poses(poses, [(0, 1)]).translation.any()


def test_pairs_of_faulty_poses_fail_and_pairs_of_rounded_ones_do_not():
    def relative(*rotations):
        poses = ps.poses(rotations, convention="camera_to_world")
        return ps.relative_poses(poses, [(0, 1), (2, 3)])

    ours = relative(MIRROR, MIRROR, EYE * 1.00009, EYE * 1.00009)
    result = ps.pose_metrics(ours, relative(*[EYE] * 4), on_error="record")
    assert result.status.values.tolist() == ["failed", "ok"]
    assert "reflection" in result.reason.values[0]


def test_a_pair_without_a_pose_is_an_error_or_missing(rng):
    theirs = random_poses(rng, 4, "camera_to_world")
    ours = theirs.isel(sample=[0, 1])
    with pytest.raises(ps.InputError, match="without a pose: 's3'"):
        ps.relative_poses(ours, PAIRS)
    result = ps.pose_metrics(
        ps.relative_poses(ours, PAIRS, missing_ok=True), ps.relative_poses(theirs, PAIRS)
    )
    assert result.status.values.tolist() == ["ok", "missing", "ok"]


@pytest.mark.parametrize(
    ("convention", "pairs", "message"),
    [
        (None, PAIRS, "no declared convention"),
        ("camera_to_world", PAIRS * 2, "repeats"),
        ("camera_to_world", [("s0", "s0")], "with itself"),
        ("camera_to_world", [], "empty"),
    ],
)
def test_bad_pairs_are_refused(rng, convention, pairs, message):
    with pytest.raises(ps.InputError, match=message):
        ps.relative_poses(random_poses(rng, 4, convention), pairs)


@given(st.lists(st.sampled_from([0, 1, 1.5, 5, 7, 19.9, 180, np.inf, np.nan]), min_size=1))
def test_auc_is_the_area_by_trapezoids(errors):
    expected = [auc_by_trapezoids(errors, threshold) for threshold in (5, 10, 20)]
    assert_allclose(ps.pose_auc(errors), expected, atol=1e-14)


def test_auc_of_small_cases():
    assert ps.pose_auc([1, 3, np.inf], [5]).sel(threshold=5) == 0.5
    assert ps.pose_auc([5 - 1e-13, 5 + 1e-13], [5]) == 0
    assert ps.pose_auc([]).isnull().all()


@pytest.mark.parametrize(
    ("errors", "thresholds"), [([-1], [5]), ([1], [0]), ([1], [5, 5]), ([1], []), ([[1]], [5])]
)
def test_bad_auc_input_is_refused(errors, thresholds):
    with pytest.raises(ps.InputError):
        ps.pose_auc(errors, thresholds)
