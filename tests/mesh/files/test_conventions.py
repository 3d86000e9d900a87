"""The conventions of the spiral fitter, of VC3D and of the formats."""

import numpy as np
import pytest
import tifffile

import panorai_scroliq as ps
from panorai_scroliq.mesh.files.surfaces import reopen_surface
from panorai_scroliq.mesh.surface import Numbering

from ...scroll.cases import pairs_on
from ...scroll.gauntlet import write_tifxyz
from ...scroll.surface_cases import errors, flat, read, spec_of
from ..test_axis import SHAPES, sheet, spiral, write_fit


def outcomes(surface, ends, apart=1):
    xyz = np.reshape(ends, (-1, 3))
    names = [f"c{i // 2}" for i in range(len(xyz))]
    spec = spec_of(xyz, 2, collection=names, wind_a=[0, apart] * (len(xyz) // 2))
    return set(ps.sheet_pairs(surface, spec).outcome.values.tolist())


def test_pairs_placed_on_a_real_fit_are_exact(real_data):
    fit = real_data / "scroll" / "pherc1218-fits" / "fitB"
    surface = read(fit)
    assert {mesh.numbering for mesh in surface.meshes} == {Numbering.POSITION}
    assert outcomes(surface, [ends for ends, _ in pairs_on(fit)]) == {"exact"}


@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize("name", ["round", "tilted"])
def test_deeply_wrinkled_windings_are_whole_turns(tmp_path, name, sense):
    shape = SHAPES[name] | {"wrinkle": 0.5, "sense": sense}
    surface = read(write_fit(tmp_path, **shape))
    assert {mesh.numbering for mesh in surface.meshes} == {Numbering.POSITION}
    turns = np.arange(3, 7, 0.1)[:, None] + [0, 1]
    assert outcomes(surface, spiral(turns, 50.0, **shape)) == {"exact"}


def test_a_winding_without_neighbours_takes_the_sense_of_the_fit(tmp_path):
    write_fit(tmp_path)
    grid = sheet(12)
    grid[:, -20:] = sheet(10)[:, -20:]  # it ends inside its own start, as if it ran inward
    write_tifxyz(tmp_path / "w012", grid)
    found = ps.surface_residuals(read(tmp_path), spec_of(spiral(12.25, 0.0)))
    assert found.winding.values == pytest.approx(12.25)


def write_patches(folder, values_of):
    for number in 4, 5, 7:
        write_tifxyz(folder / f"patch{number}", grid := sheet(number, 0.3))
        values = values_of(number) + np.zeros(grid.shape[:2])
        tifffile.imwrite(folder / f"patch{number}" / "winding.tif", values.astype("f4"))
    return folder


@pytest.mark.parametrize(
    ("values_of", "if_shared"),
    [
        (lambda number: 0, "undecided"),
        (lambda number: np.arange(18) / 60 - 0.1, "one wrap off"),
        (lambda number: np.arange(18) / 60 + number, "exact"),
    ],
)
def test_winding_tif_compares_meshes_only_if_declared_shared(tmp_path, values_of, if_shared):
    ends = spiral(np.array([4.1, 5.1]), 0.0)
    surface = read(write_patches(tmp_path, values_of))
    assert outcomes(surface, ends) == outcomes(surface, ends, apart=0) == {"undecided"}
    assert np.isnan(ps.surface_residuals(surface, spec_of(ends)).winding.values).all()
    assert outcomes(surface, spiral(np.array([4.1, 4.2]), 0.0), apart=0) == {"exact"}
    assert outcomes(read(tmp_path, shared_windings=True), ends) == {if_shared}


def test_winding_tif_holds_across_a_tear_but_is_not_absolute(tmp_path):
    grid = sheet(4, 2)
    grid[:, 40:45] = -1
    write_tifxyz(tmp_path / "torn", grid)
    values = np.arange(120) / 60 - 0.7 + np.zeros(grid.shape[:2])
    tifffile.imwrite(tmp_path / "torn" / "winding.tif", values.astype("f4"))
    write_tifxyz(tmp_path / "other", sheet(8, 0.3))
    surface, ends = read(tmp_path), spiral(np.array([4.2, 5.2]), 0.0)
    assert outcomes(surface, ends) == {"exact"}
    spec = spec_of(ends, 2, collection=["c"] * 2, wind_a=[4, 5], absolute_collections=["c"])
    assert ps.judge_fit(surface, spec, control_draws=1).windings.verdict == "undecided"


def write_faint(folder):
    write_tifxyz(folder, flat(xs=(100, 120, 140)))
    tifffile.imwrite(folder / "mask.tif", np.array([[255, 255, 254]] * 2, np.uint8))
    return folder, [130, 110, 50], 10


def write_concave(folder):
    corners = (20, 10), (10, 10), (10, 20), (0, 20), (0, 0), (20, 0)
    rows = "".join(f"{x} {y} 5\n" for x, y in corners)
    if folder.suffix == ".obj":
        folder.write_text("".join(f"v {row}\n" for row in rows.splitlines()) + "f 1 2 3 4 5 6")
    else:
        vertex = "".join(f"property float {name}\n" for name in "xyz")
        face = "element face 1\nproperty list uchar int vertex_indices\n"
        header = f"ply\nformat ascii 1.0\nelement vertex 6\n{vertex}{face}end_header\n"
        folder.write_text(f"{header}{rows}6 0 1 2 3 4 5\n")
    return folder, [13, 13, 5], 3


@pytest.mark.parametrize(
    ("write", "name"), [(write_faint, "grid"), (write_concave, "l.obj"), (write_concave, "l.ply")]
)
def test_faint_masks_and_concave_corners_are_no_surface_but_in_stored_runs(tmp_path, write, name):
    path, point, distance = write(tmp_path / name)
    surface = read(path)
    result = ps.surface_residuals(surface, spec_of(point))
    assert result.error_voxels.values == pytest.approx(distance)
    assert reopen_surface(path, result.attrs).sha256 == surface.sha256
    earlier = {key: value for key, value in result.attrs.items() if key != "surface_strict"}
    reopened = reopen_surface(path, earlier)
    assert errors(reopened, point) == 0
    assert reopened.sha256 != surface.sha256


@pytest.mark.parametrize(("rules", "distance"), [(1, 0), (2, 10)])
def test_mesh_figures_follow_the_mask_rule_of_their_protocol(tmp_path, rules, distance):
    write_tifxyz(tmp_path / "b" / "grid", flat(xs=(130, 130.001)))
    write_faint(tmp_path / "a" / "grid")
    meshes = [ps.read_meshes(tmp_path / side, units="voxels") for side in "ba"]
    result = ps.mesh_metrics(*meshes, rules=rules, threshold=1)
    assert ps.summarize(result)["accuracy_mean"].values == pytest.approx(distance, abs=0.01)
