import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral

from .surface_cases import flat, read, spec_of, written

SPIRAL = Spiral(windings=12, rows=20, columns=120)


def figures(control):
    control = control.compute()
    return [
        control[name].item() for name in ("within_tolerance_rate", "control_rate", "control_drop")
    ]


@pytest.fixture(scope="module", params=[False, True], ids=["outward", "inward"])
def fit(request, tmp_path_factory):
    SPIRAL.write_fit(folder := tmp_path_factory.mktemp("fit"), inward=request.param)
    return read(folder)


def targets(rng, outward=0.0):
    return SPIRAL.xyz(rng.uniform(3, 9, 2000), rng.uniform(150, 650, 2000), outward)


def test_a_true_fit_passes_at_a_tight_tolerance(fit, rng):
    rate, _, drop = figures(ps.displaced_control(fit, spec_of(targets(rng), 1)))
    assert (rate, drop) == (1, pytest.approx(0.75, abs=0.02))


def test_the_first_draw_looks_further_than_the_others_and_misses_nothing(tmp_path):
    spec = spec_of([[110, 110, 150]] * 4000, 1)
    control = ps.displaced_control(written(tmp_path, flat()), spec, distance=50)
    spread = np.quantile(control.control_error_voxels, [0, 0.5, 1])
    np.testing.assert_allclose(spread, [50, 100, 150], atol=5)


def test_unrelated_targets_fail(fit, rng):
    spec = spec_of(targets(rng, rng.uniform(-6.5, 6.5, 2000)), 3)
    rate, _, drop = figures(ps.displaced_control(fit, spec))
    assert rate > 0.4
    assert abs(drop) < 0.05


def test_a_tolerance_of_half_the_gap_fails(fit, rng):
    rate, _, drop = figures(ps.displaced_control(fit, spec_of(targets(rng), SPIRAL.gap / 2)))
    assert rate == 1
    assert drop < 0.01


def test_targets_move_along_the_normal_by_seeded_uniform_offsets(tmp_path):
    surface, spec = written(tmp_path, flat()), spec_of([[119.9, 110, 50]] * 4000, 1)
    first, again, other = (
        ps.displaced_control(surface, spec, distance=10, seed=seed).compute() for seed in (1, 1, 2)
    )
    quartiles = np.quantile(first.control_error_voxels, [0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, [2.5, 5, 7.5, 10], atol=0.25)
    assert first.control_rate == pytest.approx(0.1, abs=0.01)
    assert first.control_rate == pytest.approx(ps.summarize(first).control_rate)
    assert first.identical(again)
    assert (first.control_error_voxels != other.control_error_voxels).all()


def predicted(spec, rows, xyz):
    header = {"checkpoint_sha256": "0" * 64, "used_fit_ids": ["fit"]}
    return ps.make_predictions(spec, spec.id[rows], xyz, **header)


def test_predictions_move_by_the_distance_in_uniform_directions():
    spec = spec_of(np.zeros((4000, 3)), 2, correspondence="point")
    control = ps.displaced_control(predicted(spec, slice(None), spec.xyz), spec)
    np.testing.assert_allclose(control.control_error_voxels, 8)
    # From the rim of the tolerance, a step of its radius stays inside on a quarter of the sphere.
    half = predicted(spec, slice(2000), np.tile([0, 2, 0], (2000, 1)))
    assert figures(ps.displaced_control(half, spec, distance=2)) == pytest.approx(
        [0.5, 0.125, 0.375], abs=0.01
    )


def test_exported_points_cannot_stand_for_their_surface():
    spec = spec_of([1, 2, 3])
    with pytest.raises(ps.InputError, match="surface itself"):
        ps.displaced_control(predicted(spec, slice(None), spec.xyz), spec)


@pytest.mark.parametrize(
    "wrong", [{"distance": 0}, {"distance": np.nan}, {"draws": 0}, {"seed": -1}]
)
def test_faulty_options_are_refused(tmp_path, wrong):
    with pytest.raises(ps.InputError, match=next(iter(wrong))):
        ps.displaced_control(written(tmp_path, flat()), spec_of([1, 2, 3]), **wrong)
