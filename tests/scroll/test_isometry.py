"""Flattening, against the SVD and closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_tifxyz

from .surface_cases import flat, grid_triangles, read, written

NAMES = ["isometric_area_share", "scale_ratio", "angle_error_deg", "folded_area_share"]
SHEET = flat(50, np.arange(0, 70, 10), np.arange(0, 50, 10))
SCALE = [0.1, 0.1]


def figures(surface, **options):
    return ps.surface_checks(surface, **options)[NAMES].to_dataarray().values.tolist()


def near(*values):
    return pytest.approx(values, abs=1e-4, nan_ok=True)


def obj(path, triangles, uv):
    """Write a soup, with every second face wound the other way."""
    numbers = 1 + np.arange(3 * len(triangles)).reshape(-1, 3)
    numbers[::2] = numbers[::2, ::-1]
    with path.open("w") as file:
        np.savetxt(file, triangles.reshape(-1, 3), "v %.17g %.17g %.17g")
        np.savetxt(file, uv.reshape(-1, 2)[::-1], "vt %.17g %.17g")
        np.savetxt(file, np.dstack([numbers, -numbers]).reshape(-1, 6), "f %d/%d %d/%d %d/%d")
    return path


@pytest.mark.parametrize(("form", "level"), [("tifxyz", 0), ("tifxyz", 2), ("obj", 1)])
def test_each_face_has_the_singular_values_of_its_map(tmp_path, form, level):
    plane = flat(50, np.arange(0, 200, 10), np.arange(0, 100, 4))
    grid = (plane + np.random.default_rng(0).normal(0, 0.15, plane.shape)).astype("f4").astype("f8")
    grid[3, 4] = plane[3, 4] = np.nan
    triangles, uv = grid_triangles(grid), grid_triangles(plane)[..., :2]
    if form == "obj":
        surface = read(obj(tmp_path / "a.obj", triangles, uv), level)
    else:
        surface = written(tmp_path / "a", grid, level, scale=[0.1, 0.25])
    sides = triangles[:, 1:] - triangles[:, :1]
    maps = np.linalg.solve(uv[:, 1:] - uv[:, :1], sides)
    values = np.linalg.svd(maps, compute_uv=False)
    area = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    cosine = (maps[:, 0] * maps[:, 1]).sum(1) / np.linalg.norm(maps, axis=2).prod(1)
    share = np.average((abs(values - 1) <= 0.05).all(1), weights=area)
    angle = np.average(abs(np.degrees(np.arccos(cosine)) - 90), weights=area)
    assert 0.3 < share < 0.8
    assert figures(surface) == near(share, np.median(values.prod(1) ** 0.5), angle, 0)
    found = ps.surface_checks(surface)[["stretch", "xyz"]].compute()
    ours, theirs = (np.argsort(xyz[:, 0]) for xyz in (found.xyz.values, triangles.mean(1)))
    further = values[np.arange(len(values)), abs(values - 1).argmax(1)]
    np.testing.assert_allclose(found.stretch[ours], further[theirs], 1e-6)


def test_a_cylinder_is_isometric_up_to_its_chords(tmp_path):
    angle, z = np.meshgrid(np.arange(12) * 0.4, 10 + np.arange(5) * 7.0)
    grid = np.dstack([50 * np.cos(angle), 50 * np.sin(angle), z])
    surface = written(tmp_path / "a", grid, scale=[1 / 20, 1 / 7])
    assert figures(surface) == near(1, (np.sin(0.2) / 0.2) ** 0.5, 0, 0)


def test_a_spheres_cap_is_isometric_near_its_pole(tmp_path):
    """Flattened with true radii, its circles shrink by sin(t) / t, which is 0.95 at t = 0.5519."""
    u, v, _ = np.moveaxis(flat(0, *[np.linspace(-0.9, 0.9, 120)] * 2), -1, 0)
    t = np.where(np.hypot(u, v) < 0.9, np.hypot(u, v), np.nan)
    grid = 100 * np.dstack([u * np.sin(t) / t, v * np.sin(t) / t, np.cos(t)])
    found = ps.surface_checks(written(tmp_path / "a", grid, scale=[119 / 180] * 2)).compute()
    assert found.isometric_area == pytest.approx(2e4 * np.pi * (1 - np.cos(0.5519)), rel=0.01)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[0.5, 0], [0, 1]], (0, 0.5**0.5, 0, 0)),
        ([[1, 0], [1, 1]], (0, 1, 45, 0)),
        ([[0, 1], [1, 0]], (1, 1, 0, 0)),
    ],
)
def test_a_squashed_a_sheared_and_a_mirrored_sheet(tmp_path, matrix, expected):
    grid = np.dstack([SHEET[..., :2] @ matrix, SHEET[..., 2]])
    assert figures(written(tmp_path / "a", grid, scale=SCALE)) == near(*expected)


def test_both_sides_of_a_crease_are_folded(tmp_path):
    grid = flat(50, [0, 10, 20, 10, 0], [0, 10, 20])
    triangles, uv = grid_triangles(grid), grid_triangles(SHEET[:3, :5])[..., :2]
    assert figures(written(tmp_path / "a", grid, scale=SCALE)) == near(1, 1, 0, 1 / 4)
    assert figures(read(obj(tmp_path / "a.obj", triangles, uv))) == near(1, 1, 0, 1 / 4)
    folded_flat = obj(tmp_path / "b.obj", grid_triangles(SHEET[:3, :5]), triangles[..., :2])
    assert figures(read(folded_flat)) == near(1, 1, 0, 1 / 4)


def test_texture_coordinates_without_a_unit_decide_only_angles_and_folds(tmp_path, command):
    triangles = grid_triangles(SHEET)
    path = obj(tmp_path / "a.obj", triangles, triangles[..., :2] / [60, 40])
    assert figures(read(path)) == near(np.nan, np.nan, 0, 0)
    image = ps.plot.unrolled(ps.surface_checks(read(path)), "face_area").images[0].get_array()
    assert image.tolist() == [[50] * 6] * 4
    line = "scroll", "check", "--surface", path, "--level", 0, "--json"
    assert "--texture-size" in command(*line).json["check"]["notes"][0]
    assert command(*line, "--texture-size", 60, 40).json["check"]["isometric_area_share"] == 1


def test_a_concave_polygon_keeps_its_texture_and_a_bare_face_has_none(tmp_path):
    corners = [(20, 0), (20, 10), (10, 10), (10, 20), (0, 20), (0, 0)]
    text = "".join(f"v {x} {y} 5\nvt {y} {x}\n" for x, y in corners) + "f 1/1 2/2 3/3 4/4 5/5 6/6\n"
    (path := tmp_path / "a.obj").write_text(text)
    assert figures(read(path)) == near(1, 1, 0, 0)
    path.write_bytes(text.replace("f 1/1 ", " F\t1/+1/1  ").replace("\n", " # 3/4\r\n").encode())
    assert figures(read(path)) == near(1, 1, 0, 0)
    path.write_text(text + "v 0 0 90\nf 1//1 6//1 7//1\n")
    assert np.isnan(figures(read(path))).all()


@pytest.mark.parametrize("scale", [None, [0, 1], [0.1]])
def test_a_mesh_without_a_scale_is_named_and_still_checked(tmp_path, command, scale):
    write_tifxyz(tmp_path / "good", SHEET, scale=SCALE)
    write_tifxyz(tmp_path / "bare", SHEET + 500, scale=scale)
    line = "scroll", "check", "--surface", tmp_path, "--level", 0, "--json"
    ran = command(*line)
    assert (ran.code, [ran.json["check"][name] for name in NAMES]) == (0, [None, None, 0, 0])
    assert "'bare': meta.json has no" in ran.json["check"]["notes"][0]
    assert ran.json["meshes"]["good"]["isometric_area_share"] == 1
    ran = command(*line, "--min-isometric", 0.1)
    assert (ran.code, "bare cannot be held" in ran.err) == (2, True)


def test_each_mesh_is_shown_judged_kept_and_reviewed(tmp_path, command):
    write_tifxyz(tmp_path / "fit/good", SHEET, scale=SCALE)
    write_tifxyz(tmp_path / "fit/squashed", SHEET * [0.5, 1, 9], scale=SCALE)
    line = "scroll", "check", "--surface", tmp_path / "fit", "--level", 0
    ran = command(*line, "--min-isometric", 0.6, "--archive", tmp_path / "runs", "--run", "a")
    assert (ran.code, "stretch" in ran.out) == (0, False)
    assert ran.out.index("squashed") < ran.out.index("good")
    kept = json.loads(ps.Archive(tmp_path / "runs").open("a").isometry_by_mesh.values.item())
    assert kept["squashed"]["scale_ratio"] == pytest.approx(0.5**0.5)
    table = command("table", tmp_path / "runs").out
    assert ("isometric" in table.lower(), "stretch" in table.lower()) == (True, False)

    ran = command(*line, "--min-isometric", 0.7, "--review", tmp_path / "review")
    assert (ran.code, "66.67% of the area is isometric" in ran.out) == (1, True)
    faults = pd.read_csv(tmp_path / "review/faults.csv")
    assert faults[["fault", "mesh", "figure"]].values.tolist() == [["distorted", "squashed", 0.5]]
    assert (tifffile.imread(tmp_path / "review/meshes/squashed/stretch.tif")[:-1, :-1] == 0.5).all()

    checks = ps.surface_checks(read(tmp_path / "fit")).compute()
    assert checks.mesh_isometric_area_share.to_series().to_dict() == {"good": 1, "squashed": 0}
    assert ps.plot.unrolled(checks, "flattening").images[0].get_array().shape[-1] == 4


def test_a_real_wrap_and_its_coarser_copy(real_data, tmp_path):
    wrap = read(real_data / "scroll/pherc0343p/w22")
    assert figures(wrap)[0] == pytest.approx(0.65, abs=0.01)
    xyz = np.dstack([tifffile.imread(real_data / f"scroll/pherc0343p/w22/{a}.tif") for a in "xyz"])
    assert figures(written(tmp_path / "a", xyz[:, ::2], scale=[0.2, 0.2]))[0] < 0.001


def test_a_rival_without_a_scale_takes_no_figure_from_the_others(tmp_path):
    scales = {"good": SCALE, "bare": None, "squashed": [0.05, 0.1]}
    runs = {
        name: ps.surface_checks(written(tmp_path / name, SHEET, scale=scale))
        for name, scale in scales.items()
    }
    difference = ps.compare(runs).difference.sel(metric="isometric_area_share")
    assert difference.values.tolist() == near(0, np.nan, -1)
