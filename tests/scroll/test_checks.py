"""A surface without annotations, against brute force, libigl and SciPy."""

import json
from collections import Counter
from itertools import combinations

import igl.copyleft.cgal
import numpy as np
import pandas as pd
import pytest
import tifffile
import trimesh
import zarr
from scipy.ndimage import map_coordinates

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_scroll
from panorai_scroliq.mesh import contacts, nearest
from panorai_scroliq.scroll.checks.faces import soundness
from panorai_scroliq.scroll.checks.volumes import Volume

from .gauntlet import Scroll, write_tifxyz
from .surface_cases import flat, grid_triangles, read, written


def soup(path, triangles):
    with path.open("w") as file:
        np.savetxt(file, np.reshape(triangles, (-1, 3)), "v %.17g %.17g %.17g")
        np.savetxt(file, 1 + np.arange(np.size(triangles) // 3).reshape(-1, 3), "f %d %d %d")
    return path


def pierces(start, step, triangle):
    """Solve for where a line meets a triangle's inside, in multiples of its step."""
    a, b, c = triangle
    try:
        t, u, v = np.linalg.solve(np.c_[-step, b - a, c - a], start - a)
    except np.linalg.LinAlgError:
        return np.nan
    return t if min(u, v, 1 - u - v) > 0 else np.nan


def brute_force(triangles, limit):
    crossing, gaps = np.zeros(len(triangles), bool), np.full(len(triangles), np.nan)
    for pair in combinations(range(len(triangles)), 2):
        for i, j in pair, pair[::-1]:
            one, other = triangles[i], triangles[j]
            if {*map(tuple, one)}.isdisjoint(map(tuple, other)):
                edges = zip(one, np.roll(one, 1, axis=0) - one, strict=True)
                crossing[[i, j]] |= any(0 < pierces(*edge, other) < 1 for edge in edges)
            normal = np.cross(*(one[1:] - one[0]))
            gap = abs(pierces(one.mean(axis=0), normal / np.linalg.norm(normal), other))
            gaps[i] = np.fmin(gaps[i], gap if gap <= limit else np.nan)
    return crossing, gaps


def by_place(xyz):
    return np.lexsort(np.round(xyz, 6).T)


@pytest.mark.parametrize("tangle", [0, 1000])
@pytest.mark.parametrize("pack", [40, 2**21])
def test_faces_agree_with_brute_force(tmp_path, rng, monkeypatch, pack, tangle):
    monkeypatch.setattr(contacts, "TANGLE", tangle)
    monkeypatch.setattr(nearest, "PACK_TRIANGLES", pack)
    loose = rng.uniform(100, 130, (40, 1, 3)) + rng.normal(0, 5, (40, 3, 3))
    grid = flat(115, range(100, 131, 6), range(100, 131, 6)) + rng.normal(0, 1, (6, 6, 3))
    grid = grid.astype("f4").astype(float)
    grid[2, 3] = np.nan
    write_tifxyz(tmp_path / "grid", np.nan_to_num(grid, nan=-1))
    soup(tmp_path / "a.obj", loose[:20]), soup(tmp_path / "b.obj", loose[20:])
    triangles = np.concatenate([loose, grid_triangles(grid)])
    triangles = triangles[~np.isnan(triangles).any(axis=(1, 2))]
    triangles = triangles[by_place(triangles.mean(axis=1))]
    crossing, gaps = brute_force(triangles, 9)
    found = ps.surface_checks(read(tmp_path), max_gap=9).compute()
    faces = found.isel(face=by_place(found.xyz.values))
    assert 10 < crossing.sum() < 70
    np.testing.assert_array_equal(faces.crossing, crossing)
    np.testing.assert_allclose(faces.gap_voxels, gaps, atol=1e-9)
    areas, known = trimesh.triangles.area(triangles), ~np.isnan(gaps)
    expected = {
        "area_voxels2": areas.sum(),
        "crossing_faces": crossing.sum(),
        "crossing_area_share": np.average(crossing, weights=areas),
        "doubled_area_share": np.average(gaps < 2, weights=areas),
        "sound_area": areas[~crossing & ~(gaps < 2)].sum(),
        "median_gap_voxels": np.quantile(
            gaps[known], 0.5, weights=areas[known], method="inverted_cdf"
        ),
    }
    assert {name: float(found[name]) for name in expected} == pytest.approx(
        {name: float(value) for name, value in expected.items()}
    )
    sound = {"area": areas.sum(), "sound_area": expected["sound_area"], "excused_area": 0}
    assert soundness(read(tmp_path)).compute() == pytest.approx(sound)


@pytest.mark.parametrize("pack", [40, 2**21])
def test_kinds_of_crossing_agree_with_brute_force(tmp_path, rng, monkeypatch, pack):
    monkeypatch.setattr(nearest, "PACK_TRIANGLES", pack)
    triangles, masked = [], []
    for name in "abc":
        grid = flat(115, range(100, 119, 6), range(100, 125, 6)) + rng.normal(0, 4, 3)
        grid = (grid + rng.normal(0, 3.5, grid.shape)).astype("f4").astype(float)
        write_tifxyz(tmp_path / name, grid)
        mask = np.zeros(grid.shape, "u1")
        if name == "b":
            mask[:, :3] = 255
            tifffile.imwrite(tmp_path / name / "overlap_mask.tif", mask[..., 0])
        triangles.extend(grid_triangles(grid))
        masked.extend(grid_triangles(mask).all(axis=(1, 2)))
    triangles, masked = np.array(triangles), np.array(masked)
    mesh = np.arange(len(triangles)) // (len(triangles) // 3)
    crosses, near = np.zeros((2, len(mesh), len(mesh)), bool)
    for i, j in combinations(range(len(mesh)), 2):
        crossing, gaps = brute_force(triangles[[i, j]], 2)
        crosses[[i, j], [j, i]] = crossing
        if mesh[i] != mesh[j] or {*map(tuple, triangles[i])}.isdisjoint(map(tuple, triangles[j])):
            near[[i, j], [j, i]] = gaps < 2
    meant, same = masked[:, None] | masked, mesh[:, None] == mesh
    faulty = ((crosses | near) & ~meant).any(axis=1)
    expected = {
        "self_crossing": (crosses & same & ~meant).any(axis=1),
        "between_crossing": (crosses & ~same & ~meant).any(axis=1),
        "overlap_crossing": (crosses & meant).any(axis=1),
        "doubled": (near & ~meant).any(axis=1),
        "excused": (crosses | near).any(axis=1) & ~faulty,
    }
    found = ps.surface_checks(read(tmp_path)).compute()
    ours, theirs = by_place(found.xyz.values), by_place(triangles.mean(axis=1))
    for name, faces in expected.items():
        assert faces.any(), name
        np.testing.assert_array_equal(found[name][ours], faces[theirs], name)
    areas = trimesh.triangles.area(triangles)
    sums = {"sound_area": areas[~faulty].sum(), "excused_area": areas[expected["excused"]].sum()}
    assert soundness(read(tmp_path)).compute() == pytest.approx(sums | {"area": areas.sum()})
    assert float(found.excused_area) == pytest.approx(sums["excused_area"])


def test_an_overlap_mask_fails_nothing_and_wins_no_rank(command, tmp_path):
    grid = flat(50, range(10, 60, 5), range(10, 60, 5))
    for fit, lift in ("apart", 9), ("masked", 0):
        write_tifxyz(tmp_path / fit / "a", grid)
        write_tifxyz(tmp_path / fit / "b", grid + (lift + (grid[..., :1] - 33) / 9) * [0, 0, 1])
    check = ("scroll", "check", "--level", 0, "--json", "--surface")
    ran = command(*check, tmp_path / "masked")
    assert (ran.code, "Intended overlap is not among" in ran.out) == (1, True)
    mask = tmp_path / "masked" / "b" / "overlap_mask.tif"
    tifffile.imwrite(mask, np.full((3, 3), 255, "u1"))
    assert "overlap_mask.tif has the size (3, 3)" in command(*check, tmp_path / "masked").err
    tifffile.imwrite(mask, np.full(grid.shape[:2], 255, "u1"))
    for fit in "apart", "masked":
        ran = command(*check, tmp_path / fit, "--archive", tmp_path / "runs", "--model", fit)
        assert ran.code == 0
    assert ran.json["check"]["overlap_crossing_faces"] == 36
    assert ran.json["check"]["excused_area_share"] > 0.5
    cells = command("table", tmp_path / "runs", "--json").json["cells"]
    ranked = {c["model"] for c in cells if c["rank"] and c["metric"] == "sound_area_share"}
    assert ranked == {"apart"}
    ran = command("table", tmp_path / "runs", "--metrics", "overlap_crossing_faces", "--json")
    assert sorted(c["value"] for c in ran.json["cells"] if "crossing" in c["metric"]) == [0, 36]


def test_crossings_are_those_of_libigl(tmp_path, rng):
    triangles = rng.uniform(0, 100, (2000, 1, 3)) + rng.normal(0, 3, (2000, 3, 3))
    triangles = triangles[by_place(triangles.mean(axis=1))]
    mesh = triangles.reshape(-1, 3), np.arange(6000).reshape(-1, 3)
    pairs = igl.copyleft.cgal.remesh_self_intersections(*mesh, detect_only=True)[2]
    found = ps.surface_checks(read(soup(tmp_path / "a.obj", triangles))).compute()
    crossing = found.crossing.values[by_place(found.xyz.values)]
    np.testing.assert_array_equal(np.flatnonzero(crossing), np.unique(pairs))


BASE = [[0, 0, 0], [9, 0, 0], [0, 9, 0]]


@pytest.mark.parametrize(
    ("other", "crossing"),
    [
        ([[1, 1, -1], [1, 1, 1], [2, 2, 1]], 2),
        ([[1, 1, 0], [1, 1, 1], [2, 2, 1]], 0),  # a corner touches
        ([[1, 1, 0], [2, 2, 0], [2, 2, 1]], 0),  # an edge touches
        ([[1, 1, 0], [20, 1, 0], [1, 20, 0]], 0),  # coplanar
        ([[0, 0, 0], [2, 2, -1], [2, 2, 1]], 0),  # shares a vertex
        ([[1, 1, -1], [1, 1, 1], [1, 1, 2]], 0),  # has no area
    ],
)
def test_what_only_touches_does_not_cross(tmp_path, other, crossing):
    assert (
        ps.surface_checks(read(soup(tmp_path / "a.obj", [BASE, other]))).crossing_faces == crossing
    )


def test_a_sphere_a_plane_and_a_copy(command, tmp_path):
    trimesh.creation.icosphere(3, 30).export(tmp_path / "ball.ply")
    ran = command("scroll", "check", "--surface", tmp_path / "ball.ply", "--level", 0, "--json")
    assert (ran.code, ran.json["check"]["median_gap_voxels"]) == (0, pytest.approx(60, rel=0.01))
    grid = flat(50, [0, 10, 20, 30, 60], [0, 10, 20])
    plane = ps.surface_checks(written(tmp_path / "two" / "a", grid), voxel_um=100).compute()
    assert [plane.area_cm2, plane.stretch_p05, plane.stretch_p95] == pytest.approx([0.12, 1, 3])
    assert (plane.doubled_area_share, bool(plane.median_gap_voxels.isnull())) == (0, True)
    write_tifxyz(tmp_path / "two" / "b", grid)
    twice = ps.surface_checks(read(tmp_path / "two"))
    assert (twice.doubled_area_share, twice.crossing_faces) == (1, 0)


@pytest.mark.parametrize("form", ["numbered", "whole", "renamed", "obj"])
def test_the_gauntlets_swap_crosses_and_its_exact_fit_does_not(tmp_path, form):
    for fit in "exact", "swaps":
        Scroll(windings=6, fault_at=2.4).write(tmp_path / fit, fit, form)
    exact, swaps = (ps.surface_checks(read(tmp_path / fit)) for fit in ("exact", "swaps"))
    assert (exact.crossing_faces, exact.doubled_area_share) == (0, 0)
    assert swaps.crossing_faces > 0


def reviewed(folder, level=0):
    document = json.loads((folder / "faults.json").read_text("utf-8"))
    points = [key for own in document["collections"].values() for key in own["points"]]
    assert max(Counter(map(int, points)).values()) == 1
    for own in document["collections"].values():
        assert (len(own["color"]), own["metadata"]) == (3, {"winding_is_absolute": False})
    table, points = pd.read_csv(folder / "faults.csv"), ps.read_points(folder / "faults.json")
    first = table[table.fault == points.collection_name.values[0]]
    assert abs(first[["x", "y", "z"]].values * 2**level - points.xyz.values[0]).sum(1).min() < 1e-6
    return table, points


@pytest.mark.parametrize("level", [0, 1])
def test_the_demos_slip_is_found_and_sent_back(command, tmp_path, level):
    write_scroll(tmp_path)
    before = sorted((tmp_path / "fit").rglob("*"))
    flags = ["--surface", tmp_path / "fit", "--level", level, "--review", tmp_path / "out"]
    ran = command("scroll", "check", *flags, "--archive", tmp_path / "runs", "--json")
    assert (ran.code, sorted((tmp_path / "fit").rglob("*"))) == (1, before)
    table, points = reviewed(tmp_path / "out", level)
    assert set(points.collection_name.values) == {"crossing", "doubled", "distorted"}
    assert (table.fault == "crossing").sum() == ran.json["check"]["crossing_faces"]
    assert table[table.fault != "distorted"].z.min() > 380
    assert read(tmp_path / "out" / "meshes").names == sorted(set(table.mesh))
    worst = table[table.fault == "doubled"].iloc[0]
    gaps = tifffile.imread(tmp_path / "out" / "meshes" / worst.mesh / "gap.tif")
    assert gaps[worst.row, worst.column] == pytest.approx(worst.figure) == np.nanmin(gaps)
    assert command("scroll", "check", *flags).code == 2
    assert "FAIL" in command("runs", tmp_path / "runs").out


def test_the_faults_of_a_verdict_are_sent_back(command, demo_run, tmp_path):
    scroll = demo_run[0] / "panorai-demo" / "scroll"
    flags = ["--spec", scroll / "split" / "spec.json", "--surface", scroll / "fit", "--level", 0]
    flags += ["--volume-root", "demo-scroll.zarr", "--review", tmp_path / "out", "--json"]
    found, (table, _) = command("scroll", "score", *flags).json, reviewed(tmp_path / "out")
    counts = table.fault.value_counts()
    assert counts["sheets"] == found["sheets"]["one_wrap_off"]
    assert (
        counts["residuals"]
        == found["residuals"]["expected"] - found["residuals"]["within_tolerance"]
    )


@pytest.fixture
def scan(rng, tmp_path):
    """A tilted, bent patch with a hole that leaves a noisy volume, half of which is empty."""
    grid = flat(0, np.linspace(-3, 45, 17), np.linspace(2, 30, 11))
    grid[..., 2] = 6 + 0.4 * grid[..., 0] + 3 * np.sin(grid[..., 1] / 5)
    grid[4, 4] = -1
    values = rng.integers(0, 256, (30, 34, 41), "u1")
    values[:, 16:24] = 0
    return (
        written(tmp_path / "patch", grid),
        np.where(grid == -1, np.nan, grid.astype("f4")),
        values,
    )


def supported_by_scipy(grid, values, xyz, level):
    triangles = grid_triangles(grid.astype(float))
    triangles = triangles[~np.isnan(triangles).any(axis=(1, 2))]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals *= np.sign(normals[:, 2:])
    at = (triangles[None] == xyz[:, None, None]).all(axis=3).any(axis=2)
    unit = (own := at @ normals) / np.linalg.norm(own, axis=1)[:, None]
    steps = np.arange(-2, 2.1, 0.5 * 2**level)
    samples = (xyz[:, None] + steps[:, None] * unit[:, None]) / 2**level
    found = map_coordinates(values.astype(float), samples.T[::-1], order=1)
    return (found > 170).any(axis=0), at @ np.linalg.norm(normals, axis=1) / 6


@pytest.mark.parametrize("form", ["numpy", "zarr 2", "shards", "pyramid", "s3"])
def test_support_agrees_with_scipy(scan, tmp_path, request, form):
    (surface, grid, values), where, level = scan, str(tmp_path / "v.zarr"), int(form == "pyramid")
    layout, remote = {"data": values, "chunks": (8, 8, 8)}, {}
    if form == "zarr 2":
        layout |= {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}}
    elif form == "shards":
        layout["shards"] = (16, 16, 16)
    elif form == "pyramid":
        levels = [{"datasets": [{"path": "s0"}, {"path": "s1"}]}]
        zarr.create_group(where, attributes={"ome": {"multiscales": levels}})
        layout["name"] = "s1"
    elif form == "s3":
        bucket = request.getfixturevalue("s3")
        where, remote = f"{bucket.url}/v.zarr", {"storage_options": bucket.options}
    zarr.create_array(where, **layout, **remote)
    options = {"threshold": 170, "tolerance": 2, "volume_level": level}
    found = ps.volume_support(surface, values if form == "numpy" else where, **options, **remote)
    found = found.compute()
    supported, areas = supported_by_scipy(grid, values, found.xyz.values, level)
    assert 0.2 < supported.mean() < 0.8
    np.testing.assert_array_equal(found.supported, supported)
    assert found.supported_share == pytest.approx(np.average(supported, weights=areas))
    assert found.control_share == ps.volume_support(surface, values, **options).control_share
    assert found.coverage < 1


def test_each_chunk_that_is_reached_is_read_once_and_the_control_is_chance(tmp_path, monkeypatch):
    volume = zarr.create_array({}, shape=(400, 400, 400), chunks=(32,) * 3, dtype="u1")
    volume[64, :100, :100] = 255
    reads, read_chunk = Counter(), Volume.__getitem__
    monkeypatch.setattr(
        Volume, "__getitem__", lambda v, key: reads.update([repr(key)]) or read_chunk(v, key)
    )
    surface = written(tmp_path / "patch", flat(64, range(5, 60), range(5, 60)))
    found = ps.volume_support(surface, volume, threshold=127.5, tolerance=2).compute()
    assert list(reads.values()) == [1] * 8
    assert [found.supported_share, found.control_share] == pytest.approx([1, 2.5 / 8], abs=0.02)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((9, 9), "one slice"),
        ((1, 2, 99, 99, 99), "channels"),
        ((130, 130, 60), "z, y, x"),
        ((40,) * 3, "level 2"),
    ],
)
def test_a_volume_that_does_not_fit_is_named(tmp_path, shape, cause):
    with pytest.raises(ps.InputError, match=cause):
        ps.volume_support(written(tmp_path, flat()), np.zeros(shape), threshold=1, tolerance=1)


def test_the_plots(scan):
    surface, _, values = scan
    checks = ps.surface_checks(surface).compute()
    image = ps.plot.unrolled(checks, "face_area").images[0].get_array()
    assert (image.mask[3:5, 3:5].all(), 2 * image.sum()) == (
        True,
        pytest.approx(checks.area_voxels2),
    )
    ax = ps.plot.cut(surface, 15, checks=checks, volume=values)
    x, y = np.concatenate(ax.collections[0].get_segments()).T
    np.testing.assert_allclose(6 + 0.4 * x + 3 * np.sin(y / 5), 15, atol=0.15)
    left, right, bottom, top = (round(edge + 0.5) for edge in ax.images[0].get_extent())
    np.testing.assert_array_equal(ax.images[0].get_array(), values[15, top:bottom, left:right])


def test_the_real_patches(command, real_data, tmp_path):
    patches = real_data / "scroll" / "pherc1218" / "verified_patches"
    flags = ["--surface", patches, "--level", 0]
    found = command("scroll", "check", *flags, "--json").json["check"]
    assert (found["crossing_faces"], found["area_voxels2"] > 1e6) == (0, True)
    empty = zarr.create_array(
        tmp_path / "v", shape=(24000, 8000, 8000), chunks=(128,) * 3, dtype="u1"
    )
    empty[0, 0, 0] = 1
    flags += ["--volume", tmp_path / "v", "--threshold", 0, "--tolerance", 2]
    ran = command("scroll", "support", *flags, "--review", tmp_path / "out", "--json")
    assert (ran.code, ran.json["support"]["coverage"]) == (1, pytest.approx(1))
    assert read(tmp_path / "out" / "meshes").sha256 == read(patches).sha256
    assert set(reviewed(tmp_path / "out")[1].collection_name.values) == {"unsupported"}
    sides = ["--prediction", patches, "--reference", patches, "--threshold", 1e-6, "--json"]
    summary = command("score", "mesh", *sides).json["summary"]
    assert (summary["evaluated"], summary["fscore"]) == (25, pytest.approx(1))


def test_a_face_that_is_listed_twice_is_doubled_whatever_lies_beside_it(command, tmp_path):
    (tmp_path / "fit").mkdir()
    (tmp_path / "fit" / "a_0.5.obj").write_text("v 0 0 5\nv 9 0 5\nv 0 9 5\nf 1 2 3\nf 3 2 1")
    (tmp_path / "fit" / "a.obj.json").write_text("{}")
    values = np.full((9, 12, 12), np.nan)
    values[5] = 1
    zarr.create_array(tmp_path / "v.zarr", name="0", data=values)
    flags = ["--surface", tmp_path / "fit", "--level", 0, "--archive", tmp_path / "runs", "--json"]
    assert command("scroll", "check", *flags).json["check"]["doubled_area_share"] == 1
    flags += ["--volume", tmp_path / "v.zarr", "--threshold", 0.5, "--tolerance", 1]
    assert command("scroll", "support", *flags).json["support"]["supported_share"] == 1
    assert command("runs", tmp_path / "runs").code == 0
