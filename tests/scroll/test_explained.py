"""From the volume to the surface, against brute force and closed forms."""

from collections import Counter

import igl
import numpy as np
import pytest
import zarr
from scipy.spatial.transform import Rotation

import panorai_scroliq as ps
from panorai_scroliq.scroll.checks.volumes import Volume

from .gauntlet import write_tifxyz
from .surface_cases import flat, grid_triangles, read

OPTIONS = {"threshold": 128, "tolerance": 2, "explained_samples": 8000}
PITCH, CORE, MIDDLE = 10, 12, 100


def fit_of(folder, grids):
    for number, grid in grids.items():
        write_tifxyz(folder / f"w{number:03}", grid)
    return read(folder)


def scroll(folder, windings, squash=1.0, tilt=0, pieces=1, thickness=3):
    """Return a fit of some windings of an Archimedean spiral, and a volume with all eight."""
    turn = Rotation.from_euler("x", tilt, degrees=True).as_matrix()
    centre, grids = np.array([MIDDLE, MIDDLE, 20]), {}
    heights = np.linspace(-1, 1, 7) * (90 if tilt else 18)
    for number in (winding * pieces + piece for winding in windings for piece in range(pieces)):
        turns, z = np.meshgrid((number + np.linspace(0, 1, 60)) / pieces, heights)
        at = (CORE + PITCH * turns) * np.exp(2j * np.pi * turns)
        grids[number] = np.stack([at.real, at.imag * squash, z], axis=-1) @ turn.T + centre
    x, y, _ = ((np.indices((40, 200, 200), "f4")[::-1].T - centre) @ turn).T
    phase = np.arctan2(y / squash, x) / (2 * np.pi) % 1
    place = (np.hypot(x, y / squash) - CORE) / PITCH - phase
    sheet = (abs(place - place.round()) * PITCH < thickness / 2) & (abs(place - 3.5) < 4)
    return fit_of(folder, grids), sheet.astype("u1") * 255


def planes(heights):
    volume = np.zeros((70, 60, 60), "u1")
    volume[np.add.outer(heights, [-1, 0, 1])] = 255
    return volume


def patch(z):
    return flat(z, np.linspace(4.5, 54.5, 11), np.linspace(4.5, 54.5, 11))


@pytest.mark.parametrize(
    ("step", "share", "code"), [pytest.param(1, 1, 0, marks=pytest.mark.thorough), (2, 0.5, 1)]
)
def test_a_fit_without_every_second_winding_is_told_so(tmp_path, command, step, share, code):
    _, volume = scroll(tmp_path / "fit", range(0, 8, step))
    zarr.create_array(tmp_path / "v", data=volume, chunks=(40, 64, 64))
    flags = ["--surface", tmp_path / "fit", "--level", 0, "--volume", tmp_path / "v"]
    ran = command("scroll", "support", *flags, "--threshold", 128, "--tolerance", 2, "--json")
    found = ran.json["support"]
    assert found["supported_share"] == pytest.approx(1, abs=0.01)
    assert found["explained_share"] == pytest.approx(share, abs=0.03)
    assert found["explained_control"] < 0.6 * share
    assert (ran.code, "leaves out sheets" in ran.out) == (code, bool(code))


@pytest.mark.thorough
@pytest.mark.parametrize("shape", [{}, {"tilt": 35}, {"squash": 0.5}, {"pieces": 4}])
@pytest.mark.parametrize(("windings", "missed"), [((4, 5, 6), 0), ((2, 4, 6), 0.5)])
def test_the_core_and_the_outside_of_a_few_wraps_do_not_count(tmp_path, shape, windings, missed):
    found = ps.volume_support(*scroll(tmp_path, windings, **shape), **OPTIONS).compute()
    assert found.explained_share == pytest.approx(1 - missed, abs=0.04)
    assert found.missed_share == pytest.approx(missed, abs=0.04)


def test_a_thick_sheet_is_not_missed(tmp_path):
    surface, volume = scroll(tmp_path, (3, 4, 5), thickness=6)
    found = ps.volume_support(surface, volume, **OPTIONS | {"tolerance": 1}).compute()
    assert [found.explained_share, found.missed_share] == pytest.approx([1 / 3, 0], abs=0.03)


def test_one_layer_encloses_nothing(tmp_path):
    found = ps.volume_support(fit_of(tmp_path, {0: patch(20)}), planes([20, 30]), **OPTIONS)
    found = found.compute()
    assert (np.isnan(found.explained_share), found.enclosed_voxels) == (True, 0)


def test_a_stack_with_a_hole_agrees_with_brute_force_in_any_chunks(tmp_path, monkeypatch):
    grids = {0: patch(10.25), 1: patch(20.25), 2: patch(30.25)[::-1].copy()}
    grids[1][4:7, 4:7] = -1
    surface, rng = fit_of(tmp_path, grids), np.random.default_rng(0)
    volume = planes([10, 20, 30, 40]) | (rng.random((70, 60, 60)) < 0.02) * np.uint8(255)
    xyz = np.argwhere(volume)[:, ::-1].astype(float)
    xyz = xyz[((xyz > [4.5, 4.5, 10.25]) & (xyz < [54.5, 54.5, 30.25])).all(axis=1)]
    triangles = np.vstack([grid_triangles(grid) for grid in map(patch, (10.25, 20.25, 30.25))])
    in_hole = (abs(triangles.mean(axis=1) - [29.5, 29.5, 20.25]) < [10, 10, 1]).all(axis=1)
    corners = triangles[~in_hole].reshape(-1, 3).astype(float)
    squared = igl.point_mesh_squared_distance(xyz, corners, np.arange(len(corners)).reshape(-1, 3))
    share = np.mean(squared[0] <= 4)
    exact = ps.volume_support(surface, volume, **OPTIONS | {"explained_samples": 10**6}).compute()
    assert exact.enclosed_voxels == len(xyz)
    assert [exact.explained_low, exact.explained_high] == pytest.approx([share] * 2)
    reads, read_chunk = Counter(), Volume.__getitem__
    drawn = ps.volume_support(surface, volume, **OPTIONS).compute()
    assert drawn.explained_low < share < drawn.explained_high < drawn.explained_low + 0.05
    assert drawn.enclosed_voxels == pytest.approx(len(xyz), rel=0.08)
    monkeypatch.setattr(
        Volume, "__getitem__", lambda v, key: reads.update([repr(key)]) or read_chunk(v, key)
    )
    stored = zarr.create_array({}, data=volume, chunks=(7, 32, 25))
    chunked = ps.volume_support(surface, stored, **OPTIONS).compute()
    assert set(reads.values()) == {1}
    assert chunked.drop_vars("volume_chunks").equals(drawn.drop_vars("volume_chunks"))


def test_a_placed_pyramid_gives_the_same_share(tmp_path):
    surface = fit_of(tmp_path / "fit", {n: patch(110.25 + 20 * n) for n in range(3)})
    steps = [
        {"type": "scale", "scale": [1, 4, 2]},
        {"type": "translation", "translation": [100, 0, 0]},
    ]
    levels = [{"datasets": [{"path": "0", "coordinateTransformations": steps}]}]
    group = zarr.create_group(tmp_path / "v.zarr", attributes={"multiscales": levels})
    group.create_array("0", data=planes([10, 20, 30, 40, 50, 60])[:, ::4, ::2])
    found = ps.volume_support(surface, group, **OPTIONS | {"explained_samples": 10**6}).compute()
    assert (found.explained_share, found.missed_share) == (0.5, 0.5)
    assert found.enclosed_voxels == 12 * 12 * 25


def test_a_rival_that_skips_the_span_hides_nothing_of_the_others(tmp_path):
    fits = {"skips": (2, 0), "whole": (3, 8000), "cut": (2, 8000)}
    runs = {
        name: ps.volume_support(
            fit_of(tmp_path / name, {n: patch(10.25 + 10 * n) for n in range(layers)}),
            planes([10, 20, 30]),
            **OPTIONS | {"explained_samples": samples},
        )
        for name, (layers, samples) in fits.items()
    }
    explained = ps.compare(runs, baseline="whole").sel(metric="explained_share")
    assert explained.value.values == pytest.approx([np.nan, 1, 1], nan_ok=True)
    assert explained.place.dropna("run").run.values.tolist() == ["whole"]
