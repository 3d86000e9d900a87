import math

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import Spiral, write_tifxyz
from panorai_scroliq.mesh import nearest
from panorai_scroliq.scroll import displacement

from .gauntlet import write_obj
from .surface_cases import ROOT, flat, read, spec_of, written


@pytest.fixture
def square(tmp_path):
    return written(tmp_path / "square", flat())


def test_it_gives_what_point_residuals_gives_with_the_place(square):
    spec = spec_of([[105, 115, 53], [130, 100, 50]])
    result = ps.surface_residuals(square, spec).compute()
    assert result.xyz.values.tolist() == [[105, 115, 50], [120, 100, 50]]
    assert result.mesh.values.tolist() == ["square"] * 2
    assert (result.row.values.tolist(), result.column.values.tolist()) == ([0.75, 0], [0.25, 1])
    points = ps.make_predictions(
        spec, spec.id, result.xyz, checkpoint_sha256="0" * 64, used_fit_ids=["fit"]
    )
    expected = ps.point_residuals(points, spec)
    xr.testing.assert_equal(*(r[list(expected)].drop_vars("scored_as") for r in (result, expected)))


def test_a_target_beyond_max_distance_fails_and_stays_in_the_denominator(square):
    spec = spec_of([[110, 110, 53], [110, 110, 60], [110, 110, 60.001]], max_distance=10)
    result = ps.surface_residuals(square, spec).compute()
    assert result.status.values.tolist() == ["ok", "ok", "failed"]
    assert "max_distance (10 voxels)" in result.reason.values[2]
    assert (result.mesh.values[2], np.isnan(result.xyz[2]).all()) == ("", True)
    summary = ps.summarize(result)
    assert (summary.failed, summary.within_tolerance_rate) == (1, 1 / 3)
    assert summary.predicted_only_max_error_voxels == 10


def test_the_verdict_at_the_tolerance_is_that_of_math_dist(square, rng):
    directions = rng.uniform(0.1, 1, (300, 3))
    xyz = [120, 120, 50] + 6 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    result = ps.surface_residuals(square, spec_of(xyz)).compute()
    expected = [math.dist(*pair) <= 6 for pair in zip(xyz, result.xyz.values, strict=True)]
    assert result.within_tolerance.values.tolist() == expected
    assert 0 < sum(expected) < 300


def test_another_scan_and_swapped_arguments_are_refused(square):
    with pytest.raises(ps.InputError, match="volume_root"):
        ps.surface_residuals(square, spec_of([1, 2, 3], volume_root=ROOT + "/"))
    with pytest.raises(ps.ScroliqError, match="spec must be a Dataset"):
        ps.surface_residuals(spec_of([1, 2, 3]), square)
    with pytest.raises(ps.InputError, match="no voxel"):
        ps.surface_residuals(square, spec_of([1, 2, 1e200])).compute()


def test_a_rate_never_comes_without_its_control(square):
    result = ps.surface_residuals(
        square, spec_of([110, 110, 53]), metrics=["within_tolerance_rate"]
    )
    summary = ps.summarize(result)
    assert summary.control_rate + summary.control_drop == summary.within_tolerance_rate == 1


def test_it_is_lazy_and_residuals_do_not_pay_for_the_control(square, no_compute, monkeypatch):
    def refuse(*args):
        raise AssertionError("drew the control")

    monkeypatch.setattr(displacement, "_move_targets", refuse)
    spec = spec_of([110, 110, 53])
    with no_compute():
        result = ps.surface_residuals(square, spec)
    assert result.error_voxels.values == 3
    with pytest.raises(AssertionError, match="drew the control"):
        result.control_error_voxels.compute()


def test_chunks_packs_and_worker_processes_change_nothing(tmp_path, rng, monkeypatch, cluster):
    spiral = Spiral(windings=4, rows=8, columns=40)
    spiral.write_fit(tmp_path)
    xyz = spiral.xyz(rng.uniform(0, 4, 200), rng.uniform(90, 710, 200), rng.normal(0, 4, 200))
    labels = {"collection": [f"c{i % 7}" for i in range(200)], "max_distance": 8}
    expected = ps.surface_residuals(
        read(tmp_path), spec_of(xyz, 2, **labels), sheets=True
    ).compute()
    monkeypatch.setattr(nearest, "BLOCK_TARGETS", 70)
    monkeypatch.setattr(nearest, "PACK_TRIANGLES", 1000)
    spec = spec_of(da.from_array(xyz, (33, 2)), 2, **labels)
    with Client(cluster):
        result = ps.surface_residuals(read(tmp_path), spec, sheets=True).compute()
    xr.testing.assert_identical(result, expected)


@pytest.mark.parametrize(
    ("evaluator", "options", "figure"),
    [
        ("surface", {"control_distance": 1, "sheets": True}, "control_rate"),
        ("sheets", {}, "one_wrap_off_rate"),
    ],
)
def test_a_protocol_runs_into_an_archive(tmp_path, evaluator, options, figure):
    write_tifxyz(tmp_path / "fit" / "w000", flat(50))
    write_tifxyz(tmp_path / "fit" / "w001", flat(70))
    spec = spec_of([[110, 110, 50], [110, 110, 70]], collection=["c", "c"])
    protocol = ps.freeze_protocol(evaluator, protocol_id="fits", reference=spec, **options)
    archive = ps.Archive(tmp_path / "runs.zarr")
    name = archive.add(ps.evaluate(protocol, read(tmp_path / "fit"), spec))
    assert archive.record(name).metrics[figure] == 1


@pytest.mark.parametrize(
    ("name", "figures"),
    [("same", (5920, 2, 2.3554, 1017.33)), ("relative", (25848, 22, 0.0422, 1141.681))],
)
def test_real_collections_against_real_patches(real_data, name, figures):
    folder = real_data / "scroll" / "pherc1218"
    points = ps.read_points(folder / f"{name}_windings.json", level=0)
    error = ps.surface_residuals(
        read(folder / "verified_patches"), spec_of(points.xyz)
    ).error_voxels.values
    assert (len(error), (error <= 6).sum()) == figures[:2]
    assert (round(error.min(), 4), round(np.median(error), 3)) == figures[2:]


@pytest.mark.parametrize("form", ["grid", "bridged", "obj", "two objs"])
def test_misses_beyond_an_open_edge_are_counted_apart(tmp_path, rng, form):
    """A roof over [0, 70] x [0, 50], whose ridge is the strip between x = 30 and 40."""
    grid = flat(50, range(0, 71, 10), range(0, 51, 10))
    grid[..., 2] -= 0.3 * np.maximum(abs(grid[..., 0] - 35) - 5, 0)
    if form == "grid":
        grid[2, 2] = np.nan
    cuts = {"bridged": [grid[:, :4], grid[:, 4:]], "two objs": [grid[:, :4], grid[:, 3:]]}
    for number, part in enumerate(cuts.get(form, [grid])):
        if "obj" in form:
            write_obj(tmp_path / f"{number}.obj", part)
        else:
            write_tifxyz(tmp_path / f"part{number}", part)
    spec = spec_of(rng.uniform([-20, -20, 45], [90, 70, 80], (1500, 3)))
    verdict = ps.judge_fit(read(tmp_path), spec, control_draws=1)
    x, y, _ = verdict.result.xyz.values.round(9).T
    on_edge = (x % 70 == 0) | (y % 50 == 0)
    if form == "grid":  # the hole
        on_edge |= np.maximum(abs(x - 20), abs(y - 20)) == 10
    expected = on_edge & ~verdict.result.within_tolerance.values
    assert (~on_edge & (x == 30)).any()
    np.testing.assert_array_equal(verdict.result.beyond_edge, expected)
    assert verdict.residuals.figures["beyond_edge"] == expected.sum()
    assert f"{expected.sum():,} lie beyond an edge" in verdict.residuals.reason
