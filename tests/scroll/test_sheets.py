import json

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral, write_tifxyz

from .surface_cases import flat, read, spec_of, written

SPIRAL = Spiral(windings=10, rows=20, columns=120)
either_order = pytest.mark.parametrize("inward", [False, True])


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    path = tmp_path_factory.mktemp("annotations") / "marks.json"
    path.write_text(json.dumps(SPIRAL.collections(count=40, noise=0.2)))
    points = ps.read_points(path, level=0)
    labels = {name: points[name] for name in ("collection", "order", "wind_a")}
    return lambda tolerance: spec_of(points.xyz, tolerance, **labels)


@pytest.fixture
def stack(tmp_path):
    """Flat windings 0, 2, 4 and 6, at z = 50, 70, 90 and 110."""
    for i in range(4):
        write_tifxyz(tmp_path / f"w{2 * i:03d}", flat(50 + 20 * i))
    return read(tmp_path)


def on(*heights, **labels):
    return spec_of(
        [[110, 110, z] for z in heights], **{"collection": ["c"] * len(heights)} | labels
    )


def test_a_same_sheet_pair_on_two_windings_is_one_wrap_off(tmp_path):
    write_tifxyz(tmp_path / "w000", flat(50))
    write_tifxyz(tmp_path / "w001", flat(70))
    surface, spec = read(tmp_path), on(50, 70)
    assert ps.surface_residuals(surface, spec).error_voxels.values.tolist() == [0, 0]
    assert ps.sheet_pairs(surface, spec).outcome.values.tolist() == ["one wrap off"]


def test_every_outcome_stays_in_the_denominator(stack):
    spec = on(50, 70, 90, 50, 60, wind_a=[5, 7, 8, 8, 8])
    result = ps.sheet_pairs(stack, spec).compute()
    assert result.outcome.values.tolist() == [
        "exact",
        "one wrap off",
        "several wraps off",
        "unscorable",
    ]
    np.testing.assert_equal(result.predicted_windings.values, [2, 2, -4, np.nan])
    assert result.status.values.tolist() == ["ok", "ok", "ok", "failed"]
    alone, within = (
        ps.summarize(result),
        ps.summarize(ps.surface_residuals(stack, spec, sheets=True)),
    )
    assert (alone.expected, alone.failed, alone.coverage) == (4, 1, 0.75)
    for name in "exact_pair", "one_wrap_off", "several_wraps_off", "unscorable":
        assert alone[f"{name}_rate"] == within[f"{name}_rate"] == 0.25


def test_pairs_follow_the_order_and_leave_out_points_without_a_winding(stack):
    spec = on(
        *(90, 50, 110, 70, 50, 110, 50),
        collection=["a", "b", "a", "a", "b", None, None],
        order=[10, 1, 5, 2, 0, None, None],
        wind_a=[2.3, None, None, 0.3, None, None, None],
    )
    result = ps.sheet_pairs(stack, spec).compute()
    assert result.id.values.tolist() == ["t3 -> t0", "t4 -> t1"]
    assert result.outcome.values.tolist() == ["exact", "exact"]
    assert ps.summarize(result, by="collection").expected.values.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"collection": None}, "no sheet pair"),
        ({"collection": ["a", "b"]}, "no sheet pair"),
        ({"order": [3, 3]}, "order within the collection 'c'"),
        ({"order": [3, None]}, "order within the collection 'c'"),
    ],
)
def test_a_spec_without_clear_pairs_is_refused(stack, labels, message):
    with pytest.raises(ps.InputError, match=message):
        ps.sheet_pairs(stack, on(50, 70, **labels))


def test_a_pair_on_unconnected_unnumbered_meshes_is_undecided(tmp_path):
    written(tmp_path / "a", flat(50))
    written(tmp_path / "b", flat(70))
    result = ps.sheet_pairs(
        read(tmp_path), on(50, 51, 70), metrics=["exact_pair_rate", "undecided_rate"]
    )
    assert result.outcome.values.tolist() == ["exact", "undecided"]
    summary = ps.summarize(result)
    assert (summary.exact_pair_rate, summary.undecided_rate, summary.coverage) == (0.5, 0.5, 1)


def judged(folder, spec, misfit, inward):
    SPIRAL.write_fit(folder, misfit, inward)
    return ps.summarize(ps.surface_residuals(read(folder), spec, sheets=True))


@either_order
def test_a_true_fit_passes_at_the_seam_too(tmp_path, annotated, inward):
    summary = judged(tmp_path, annotated(1.5), None, inward)
    assert summary.within_tolerance_rate == summary.exact_pair_rate == 1
    turns = np.array([2.8, 2.996, 3.0, 3.004, 3.2, 3.996, 5.004])
    seam = spec_of(SPIRAL.xyz(turns, 333), 0.3, collection=["c"] * 7, wind_a=[0] * 5 + [1, 2])
    result = ps.surface_residuals(read(tmp_path), seam, sheets=True).compute()
    assert result.within_tolerance.all()
    np.testing.assert_allclose(result.winding, turns, atol=1e-3)
    assert result.pair_exact.sum() == 6


@either_order
def test_a_planted_jump_keeps_small_residuals_and_is_caught(tmp_path, annotated, inward):
    def jump(turns, z):
        return -SPIRAL.gap * (turns > 4.4)  # so one winding is run through twice

    summary = judged(tmp_path, annotated(1.5), jump, inward)
    assert summary.predicted_only_median_error_voxels < 0.5
    assert summary.within_tolerance_rate > 0.85
    assert summary.one_wrap_off_rate > 0.02


@either_order
def test_a_fit_wound_too_tightly_is_caught(tmp_path, annotated, inward):
    class Tight(Spiral):
        def xyz(self, turns, z, outward=0.0):
            return SPIRAL.xyz(turns, z, -SPIRAL.gap * turns / 2)

    Tight(windings=21, rows=20, columns=120).write_fit(tmp_path, inward=inward)
    summary = ps.summarize(ps.surface_residuals(read(tmp_path), annotated(4), sheets=True))
    assert summary.within_tolerance_rate == 1
    assert summary.one_wrap_off_rate > 0.15
    assert summary.control_drop < 0.1
