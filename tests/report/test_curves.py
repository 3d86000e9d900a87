"""The curves hold the numbers that brute force gives."""

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.engine import blocks

from .scenes import legend, point_inputs, points, poses, ranges


def test_error_by_latitude_has_each_band_at_its_latitudes():
    reference = ps.erp(np.ones((2, 4, 8)), samples=["a", "b"])
    prediction = reference.assign(value=reference.value + np.array([4, 3, 2, 1])[:, None])
    result = ps.range_metrics(prediction.sel(sample=["a"]), reference, lat_bins=4)
    ax = ps.plot.error_by_latitude({"net": result})
    error, lat = ax.lines[0].get_data()
    np.testing.assert_allclose(error, [1, 1, 2, 2, 3, 3, 4, 4])
    assert lat.tolist() == [-90, -45, -45, 0, 0, 45, 45, 90]
    assert legend(ax) == ["net: only 1 of 2 samples evaluated"]


def test_the_area_under_the_recall_curve_is_the_auc():
    ax = ps.plot.pose_recall(poses([1, 3], 3), max_deg=5)
    angle, share = ax.lines[0].get_data()
    assert np.trapezoid(share, angle) / 5 == pytest.approx(0.5)
    assert legend(ax) == ["AUC to 5° is 0.500; 1 of 3 poses are missing or failed"]


def test_a_comparison_shows_its_intervals():
    rooms = list("abcd")
    runs = {
        "old": ranges([1, 5, 2, 9], rooms),
        "new": ranges([0.4, 4.5, 1.6, 8.5], rooms),
        "part": ranges([2, 3, 3, 9], rooms, present=3),
    }
    compared = ps.compare(runs)
    ax, mae = ps.plot.comparison(compared, "mae"), compared.sel(metric="mae", run="new")
    assert [float(mae.low), float(mae.high)] in [list(line.get_xdata()) for line in ax.lines]
    rows = [text.get_text() for text in ax.get_yticklabels()]
    assert rows == [
        "old\n4.25, baseline",
        "new\n3.75, better",
        "part\n2.667, unclear, incomplete",
    ]


@pytest.fixture(params=["in memory", "in lazy blocks"])
def scattered(request, rng, monkeypatch):
    xyz = rng.integers(0, 400, (3000, 3))
    errors = rng.lognormal(xyz[:, 2] / 400, 1)
    errors[:100], errors[100:150], errors[-300:] = 2, 0, np.nan
    result = points(xyz, errors)
    if request.param == "in memory":
        return result, xyz, errors
    monkeypatch.setattr(blocks, "BLOCK", 500)
    return result.chunk(target=700), xyz, errors


def test_the_residual_curve_is_over_all_frozen_targets(scattered):
    result, _, errors = scattered
    distance, share = ps.plot.residual_curve(result).lines[0].get_data()
    np.testing.assert_allclose(share, (errors[:, None] <= distance).mean(axis=0))
    assert share[distance == 2] == (errors <= 2).mean()
    assert share[-1] == 0.9


def test_residuals_along_z_are_the_quantiles_of_each_band(scattered):
    result, xyz, errors = scattered
    ax = ps.plot.residuals_along_z(result)
    z, medians = ax.lines[0].get_data()
    for (low, high), median, most in zip(
        z.reshape(-1, 2), medians[::2], ax.lines[1].get_ydata(), strict=True
    ):
        inside = errors[(xyz[:, 2] >= low) & ((xyz[:, 2] < high) | (high == z[-1]))]
        exact = np.nanquantile(inside, [0.5, 1], method="inverted_cdf")
        np.testing.assert_allclose([median, most], exact, rtol=0.024)
    assert "(300 in all)" in legend(ax)[-1]


def test_a_cross_section_keeps_to_its_slab(scattered):
    result, xyz, errors = scattered
    ax = ps.plot.residual_cross_section(result, z_range=(100, 101))
    inside = np.isin(xyz[:, 2], [100, 101])
    dots, crosses = ax.collections
    shown = np.c_[dots.get_offsets(), dots.get_array()].data
    expected = np.c_[xyz[:, :2], errors][inside & ~np.isnan(errors)]
    np.testing.assert_allclose(sorted(shown.tolist()), sorted(expected.tolist()))
    assert len(crosses.get_offsets()) == np.isnan(errors[inside]).sum() > 0


def test_a_residual_at_the_tolerance_has_the_colour_of_those_within():
    (dots,) = ps.plot.residual_cross_section(points([[0, 0, 0], [9, 9, 0]], [2, 2.01])).collections
    (red, _, blue, _), (red_beyond, _, blue_beyond, _) = dots.to_rgba(dots.get_array())
    assert blue > red and blue_beyond < red_beyond


def test_the_control_has_its_own_curve(rng):
    inputs = point_inputs(rng.integers(0, 99, (200, 3)), rng.uniform(0, 4, 200))
    result = ps.displaced_control(*inputs, distance=2).compute()
    ax = ps.plot.residual_curve(result)
    distance, share = ax.lines[1].get_data()
    assert share[distance == 2] == float((result.control_error_voxels <= 2).mean())
    assert legend(ax)[1].endswith(f"{float(result.control_rate):.1%}")


@pytest.mark.parametrize("errors", [[np.nan], [0], [1e30]])
def test_one_extreme_target_still_plots(errors):
    result = points([[1, 2, 3]], errors)
    for plot in (ps.plot.residual_curve, ps.plot.residuals_along_z, ps.plot.residual_cross_section):
        ax = plot(result)
        ax.figure.draw_without_rendering()
        assert np.isfinite(ax.axis()).all()


def test_refusals():
    one, scroll = ranges([1], ["a"]), points([[0, 0, 0]], [1])
    other_tolerance = {"a": scroll, "b": points([[0, 0, 0]], [1], tolerance=3)}
    for call, message in [
        (lambda: ps.plot.error_by_latitude(one), "lat_bins"),
        (lambda: ps.plot.error_by_latitude(one, "psnr"), "abs_rel"),
        (lambda: ps.plot.pose_recall(one), "range evaluator"),
        (lambda: ps.plot.comparison(one), "ps.compare"),
        (lambda: ps.plot.residual_curve(other_tolerance), "differ in tolerance_voxels"),
        (lambda: ps.plot.residual_curve(ps.summarize(scroll)), "unsummarised"),
        (lambda: ps.plot.residual_curve(scroll, ax=[]), "one matplotlib Axes"),
        (lambda: ps.plot.residuals_along_z(scroll.drop_vars("reference_xyz")), "reference_xyz"),
        (lambda: ps.plot.residual_cross_section(scroll, z_range=(5, 9)), "Widen z_range"),
    ]:
        with pytest.raises(ps.ScroliqError, match=message):
            call()
