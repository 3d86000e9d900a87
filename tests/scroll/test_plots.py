"""The pictures of a fit show its faults where they are, at any number of windings."""

import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral, write_tifxyz

from ..report.scenes import Page

SPIRAL = Spiral(windings=70, rows=3, columns=48)
MIDDLE = SPIRAL.bottom + SPIRAL.height / 2


def axes():
    return Figure((10, 8), layout="constrained").add_subplot()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """The second quarter of winding 40 lies a voxel from winding 41."""
    folder = tmp_path_factory.mktemp("many")
    SPIRAL.write_fit(
        folder / "fitted", lambda turns, z: (SPIRAL.gap - 1) * (abs(turns - 40.375) <= 0.125)
    )
    surface = ps.read_surface(folder, volume_root="scan", level=0)
    xyz = SPIRAL.xyz(np.array([10.75, 12.75, 20.125]), MIDDLE, np.array([0, 0, 5]))
    spec = ps.freeze_spec(
        list("abc"), xyz, collection=["pair", "pair", ""], wind_a=[0, 1, np.nan],
        volume_root="scan", tolerance_voxels=2, fit_ids=["p"],
    )  # fmt: skip
    targets = ps.judge_fit(surface, spec).result
    return surface, ps.surface_checks(surface).compute(), targets


def test_each_winding_is_a_strip_with_its_faults_and_targets(fit):
    _, checks, targets = fit
    ax = ps.plot.unrolled(checks, targets=targets, ax=axes())
    image = ax.images[0].get_array()
    strips, columns = np.nonzero((image != image[0, 0]).any(axis=-1))
    assert set(strips) == {40, 41}
    assert [columns.min(), columns.max() + 1] == pytest.approx([12, 24], abs=1)
    marks = [one.get_offsets() for one in ax.collections if len(one.get_offsets())]
    np.testing.assert_allclose(np.vstack(marks), [[0.75, 10], [0.125, 20], [0.75, 12]], atol=0.02)
    assert legend(ax)[-2:] == ["beyond the tolerance (1)", "a winding or more off (1)"]

    assert [name.get_text() for name in ax.get_yticklabels()][:2] == ["w000", "w005"]
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y1 <= ax.xaxis.get_tightbbox().y0


def test_overlaid_meshes_show_at_which_rows_the_faults_lie(fit):
    _, checks, targets = fit
    checks = checks.assign(doubled=checks.doubled & (checks.row == 1))
    ax = ps.plot.unrolled(checks, "doubled", targets=targets, overlaid=True, ax=axes())
    image = ax.images[0].get_array()
    assert (image[0].max(), image[1, 18], image[1, 30]) == (0, pytest.approx(2 / 70), 0)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[0.75, 0.5]], atol=0.02)


def test_one_faulty_face_among_many_is_seen(tmp_path):
    x, z = np.meshgrid(np.arange(2500.0), np.arange(1.0, 5))
    write_tifxyz(tmp_path, np.stack([x, 0 * x, z], -1))
    checks = ps.surface_checks(ps.read_surface(tmp_path, volume_root="scan", level=0)).compute()
    checks["crossing"][7000] = True
    ax = ps.plot.unrolled(checks, ax=axes())
    key = ax.get_legend().legend_handles[1].get_facecolor()
    _, columns = np.nonzero(np.isclose(ax.images[0].get_array(), to_rgba(key)).all(axis=-1))
    assert len(columns) >= 3
    assert 2.5 * columns.mean() == pytest.approx(int(checks.column[7000]), abs=4)


def test_a_cut_colours_the_faulty_sheets_and_numbers_some(fit):
    surface, checks, _ = fit
    ax = ps.plot.cut(surface, MIDDLE + 1, checks=checks, ax=axes())
    assert legend(ax) == ["sheets", "every 5th winding", "doubled"]
    assert [text.get_text() for text in ax.texts] == [str(n) for n in range(0, 70, 5)]
    doubled = np.concatenate(ax.collections[2].get_segments())
    due = SPIRAL.xyz(np.linspace(41.25, 41.5, 200), MIDDLE)[:, :2]
    assert np.linalg.norm(doubled[:, None] - due, axis=-1).min(axis=1).max() < SPIRAL.gap


def test_a_close_up_joins_the_ends_of_a_pair_that_is_off(fit):
    surface, checks, targets = fit
    ends = targets.reference_xyz.values[:2, :2]
    marked = {"targets": targets, "checks": checks, "width": 80}
    ax = ps.plot.cut(surface, MIDDLE + 1, around=ends.mean(axis=0), **marked, ax=axes())
    np.testing.assert_allclose(ax.collections[1].get_segments(), [ends])
    assert legend(ax)[1:] == ["targets within the tolerance (1)", "a winding or more off (1)"]
    assert legend(ps.plot.cut(surface, MIDDLE, around=(-500, 0), **marked, ax=axes())) == ["sheets"]


def test_y_runs_down_in_every_picture(fit):
    surface, checks, targets = fit
    assert ps.plot.cut(surface, MIDDLE, ax=axes()).yaxis_inverted()
    assert ps.plot.examined(targets, ax=axes()).yaxis_inverted()
    assert ps.plot.unrolled(checks, ax=axes()).yaxis_inverted()
    assert ps.plot.residual_cross_section(targets, ax=axes()).yaxis_inverted()


@pytest.mark.parametrize("by", ["winding", "z"])
def test_each_band_has_its_rate_beside_its_control(fit, by):
    rng = np.random.default_rng(0)
    xyz = SPIRAL.xyz(rng.uniform(1, 68, 300), rng.uniform(120, 680, 300), rng.uniform(0, 4, 300))
    ids = [str(n) for n in range(300)]
    spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=2, fit_ids=["p"])
    result = ps.surface_residuals(fit[0], spec).compute()
    place, ax = xyz[:, 2] if by == "z" else result.winding, ps.plot.rate_by(result, by, ax=axes())
    dots, width = ax.collections[1].get_offsets(), ax.patches[0].get_width() / 0.8
    for (x, rate), bar, count in zip(dots, ax.patches, ax.texts, strict=True):
        band = result.isel(target=np.asarray(abs(place - x) < width / 2))
        due = band.within_tolerance.mean(), band.control_within_tolerance.mean(), band.id.size
        assert (rate, bar.get_height(), int(count.get_text())) == pytest.approx([*map(float, due)])
    assert sum(int(count.get_text()) for count in ax.texts) == 300

    with pytest.raises(ps.InputError, match="Plot by z"):
        ps.plot.rate_by(result.assign(winding=result.winding * np.nan))
    with pytest.raises(ps.InputError, match="judge_fit"):
        ps.plot.examined(result)


def test_the_examined_cells_lie_where_the_pair_does(fit):
    (cells,) = ps.plot.examined(fit[2], ax=axes()).collections
    corners = cells.get_coordinates()
    middles = ((corners[1:, 1:] + corners[:-1, :-1]) / 2)[cells.get_array().filled(0) == 1]
    assert len(middles) in (1, 2)
    assert (abs(middles - [270, MIDDLE]) < [15, 40]).all()


def test_the_report_leads_with_the_scorecard_and_says_what_was_not_shown(fit, tmp_path):
    surface, _, targets = fit
    ps.plot.write_report(targets, tmp_path / "fit.html", inputs=(surface,))
    page = Page(html := (tmp_path / "fit.html").read_text("utf-8"))
    assert page.rows[0] == ["figure", "value", "95% interval", "by chance"]
    assert "NOT SHOWN: control" in html and "Complete" not in html
    for words in "by winding", "by z", "pairs examine", "The unrolled surface":
        assert words in str(page.pictures)
    assert str(page.pictures).count("The sheets at z") == 2


def test_runs_counts_nothing_as_failed_above_the_verdicts(fit, command, tmp_path):
    ps.Archive(tmp_path / "runs.zarr").add(fit[2])
    listed = command("runs", tmp_path / "runs.zarr").out
    assert "FAIL" in listed and "failed" not in listed
    assert command("runs", tmp_path / "runs.zarr", "--json").json["runs"][0]["failed"] == 0
