import json
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from panorai_scroliq.core.errors import InputError

from ..scroll.gauntlet import write_obj, write_tifxyz
from ..scroll.surface_cases import flat, read

MIDDLE = np.array([3000.0, 3000, 3000])
SHAPES = {
    "round": {},
    "clockwise": {"sense": -1},
    "flattened": {"squash": 0.25},
    "bent": {"bend": 60},
    "wrinkled": {"wrinkle": 0.3},
    "off centre": {"drift": 14},
    "tilted": {"tilt": (25, -20, 0), "squash": 0.5},
    "along x": {"tilt": (0, 90, 0), "sense": -1},
}


def spiral(turns, z, sense=1, squash=1, bend=0, wrinkle=0, drift=0, tilt=(0, 0, 0)):
    """Points of a scroll whose core is at turn 0."""
    radius, angle = 20 * turns * (1 + wrinkle * np.sin(z / 12)), sense * 2 * np.pi * turns
    x = radius * np.cos(angle) + bend * np.sin(z / 150) + drift * turns
    xyz = np.stack(np.broadcast_arrays(x, squash * radius * np.sin(angle), z), -1)
    return MIDDLE + xyz @ Rotation.from_euler("xyz", tilt, degrees=True).as_matrix().T


def sheet(first, turns=1, **shape):
    along = first + np.arange(int(60 * turns)) / 60
    return spiral(*np.meshgrid(along, np.arange(-200, 201, 10.0)), **shape)


def write_fit(folder, name="w{:03d}", **shape):
    for number in range(2, 9):
        write_tifxyz(folder / name.format(number), sheet(number, **shape))
    return folder


@pytest.mark.parametrize("form", ["windings", "renamed", "one grid", "obj"])
@pytest.mark.parametrize("name", SHAPES)
def test_the_centre_line_lies_within_the_innermost_winding(tmp_path, name, form):
    shape = SHAPES[name]
    if form == "obj":
        write_obj(tmp_path / "fit.obj", sheet(2, 7, **shape))
    elif form == "one grid":
        write_tifxyz(tmp_path / "w002", sheet(2, 7, **shape))
    else:
        write_fit(tmp_path, "w{:03d}" if form == "windings" else "part{}", **shape)
    axis = pickle.loads(pickle.dumps(read(tmp_path).axis))
    up = Rotation.from_euler("xyz", shape.get("tilt", (0, 0, 0)), degrees=True).apply([0, 0, 1])
    assert axis.is_known
    assert axis.direction @ up > np.cos(np.radians(2))
    for z in -180.0, 0.0, 130.0:
        turns = axis.cylindrical(spiral(np.linspace(2.5, 8.5, 900), z, **shape))[1]
        assert ((turns >= 0) & (turns < 1)).all()
        swept = np.ptp(np.unwrap(turns, period=1)[[0, -1]])
        assert swept == pytest.approx(6, abs=0.3)
        if axis.sense:
            assert np.median(np.diff(turns)) > 0
    if form in ("windings", "one grid"):
        assert axis.sense == shape.get("sense", 1)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_flat_patch_has_coordinates_along_and_across_it(tmp_path, order):
    grid = flat(50, np.arange(100, 200, 10), np.arange(100, 200, 10))[..., order]
    write_tifxyz(tmp_path / "patch", grid)
    axis = read(tmp_path).axis
    assert (axis.is_known, axis.sense) == (False, 0)
    radius, turns, height = axis.cylindrical(grid.reshape(-1, 3))
    assert np.ptp(radius) < 5
    assert np.ptp(turns) * 2 * np.pi * radius.mean() == pytest.approx(90, rel=0.02)
    assert np.ptp(height) == pytest.approx(90)


def test_a_stated_umbilicus_is_at_the_level_of_the_meshes_and_runs_on(tmp_path):
    points = [{"x": 3010, "y": 3000, "z": 3100}, {"x": 3000, "y": 3000, "z": 3000}]
    (path := tmp_path / "umbilicus.json").write_text(json.dumps({"control_points": points}))
    fit = write_fit(tmp_path / "fit", sense=-1)
    axis = read(fit, level=1, umbilicus=path).axis
    found = axis.cylindrical(np.array([[6040.0, 5990, 6400]]))
    np.testing.assert_allclose(np.ravel(found), [10, 0.25, 6400])
    assert read(fit, axis="y").axis.direction.tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="runs along z"):
        read(fit, umbilicus=path, axis="x")
    for document in [], {"control_points": []}, {"control_points": [{"x": 1, "y": None, "z": 2}]}:
        path.write_text(json.dumps(document))
        with pytest.raises(InputError, match="is no umbilicus"):
            read(fit, umbilicus=path)


def test_the_fitters_own_share_is_quoted_and_changes_no_digest(tmp_path):
    folder = write_fit(tmp_path / "meshes" / "fitted_cpu")
    before = read(tmp_path)
    assert "fitter_satisfied_share" not in before.reading
    counts = [{"satisfied_points": n, "total_points": 4} for n in (4, 1)]
    (tmp_path / "satisfied_fitted.json").write_text(json.dumps({"pcls": counts}))
    for path in tmp_path, folder.parent, folder, folder / "..":
        surface = read(path)
        assert surface.reading == {**before.reading, "fitter_satisfied_share": 5 / 8}
        assert surface.sha256 == before.sha256


@pytest.mark.parametrize(("name", "share"), [("fitA", 0.35), ("fitB", 0.94)])
def test_real_fits_are_wound_about_the_real_umbilicus(real_data, name, share):
    fits = real_data / "scroll" / "pherc1218-fits"
    surface = read(fits / name)
    points = json.loads((fits / "umbilicus.json").read_text())["control_points"]
    line = np.array([[p[key] for key in "xyz"] for p in points if 9700 < p["z"] < 10500])
    assert (surface.axis.direction.tolist(), surface.axis.sense) == ([0, 0, 1], 1)
    assert np.median(surface.axis.cylindrical(line)[0]) < 20
    assert surface.reading["fitter_satisfied_share"] == pytest.approx(share, abs=0.005)
