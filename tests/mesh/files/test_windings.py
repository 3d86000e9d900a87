import shutil

import numpy as np
import pytest

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_tifxyz

from ...scroll.surface_cases import errors, flat, read, spec_of

LAYOUTS = {
    "outward": (1, 1, {}),
    "inward": (1, -1, {"grid_orientation": {"z_direction_is_top_to_bottom": True}}),
    "rows reversed": (-1, -1, {"grid_orientation": {"z_direction_is_top_to_bottom": False}}),
}


def write_winding(folder, xs, layout="outward", ys=(0, 10, 20)):
    rows, columns, meta = LAYOUTS[layout]
    write_tifxyz(folder, flat(50, xs, ys)[::rows, ::columns], **meta)


@pytest.mark.parametrize("outer", LAYOUTS)
@pytest.mark.parametrize("inner", LAYOUTS)
def test_the_bridge_belongs_to_the_inner_winding(tmp_path, inner, outer):
    write_winding(tmp_path / "w007", (0, 10, 20, 30), inner)
    write_winding(tmp_path / "w008", (40, 50), outer)
    spec = spec_of([[10, 5, 51], [35, 1, 51], [45, 5, 51]])
    result = ps.surface_residuals(read(tmp_path), spec).compute()
    np.testing.assert_allclose(result.error_voxels, 1)
    assert result.mesh.values.tolist() == ["w007", "w007", "w008"]
    np.testing.assert_allclose(result.winding, [7.25, 7.875, 8.25])
    np.testing.assert_allclose(result.column[1], 3.5 if inner == "outward" else -0.5)
    np.testing.assert_allclose(result.row[1], 1.9 if inner == "rows reversed" else 0.1)


@pytest.mark.parametrize(
    ("name", "x", "y", "bridged"),
    [
        ("w002", 50, 0, True),
        ("w002", 20, 30, True),
        ("w002", 51, 0, False),
        ("w002", 6000, 0, False),
        ("w003", 30, 0, True),
        ("other", 30, 0, True),
        ("other", 31, 0, False),
        ("other", 20, 5.7, True),
        ("other", 20, 5.9, False),
    ],
)
def test_only_ends_that_continue_each_other_are_bridged(tmp_path, name, x, y, bridged):
    write_winding(tmp_path / "w001", (0, 10), ys=(0, 100))
    write_winding(tmp_path / name, (x, x + 10), ys=(y, y + 100))
    surface = read(tmp_path)
    assert surface.triangles == 4 + 2 * bridged
    assert (errors(surface, [(10 + x) / 2, 50, 50]) == 0) == bridged


def test_the_nearest_end_wins_and_both_grids_must_lie_beyond_the_gap(tmp_path):
    for name, xs in {"a": (0, 10), "near": (18, 28), "far": (24, 34), "back": (15, 5)}.items():
        write_winding(tmp_path / name, xs)
    assert {seam.names for seam in read(tmp_path).seams if "a" in seam.names} <= {("a", "near")}
    shutil.rmtree(tmp_path / "back")
    assert [seam.names for seam in read(tmp_path).seams] == [("a", "near")]


def test_autosaves_are_skipped(tmp_path):
    write_tifxyz(tmp_path / "patch", flat())
    for number in 0, 11:
        write_tifxyz(tmp_path / "backups" / "patch" / str(number), flat(70))
    assert read(tmp_path).names == ["patch"]
    assert errors(read(tmp_path / "backups" / "patch" / "11"), [110, 110, 70]) == 0


@pytest.mark.parametrize(
    ("spans", "numbers", "message"),
    [
        ([[0, 1], [1, 2]], [1], "must have 1 values"),
        ([[0, 3]], [1], "a range in"),
        ([[0, 2], [1, 2]], [1, 2], "overlap"),
        ([[0, 2]], ["a"], "must be an integer"),
    ],
)
def test_a_faulty_combined_preview_is_refused(tmp_path, spans, numbers, message):
    write_tifxyz(tmp_path, flat(), winding_column_ranges=spans, component_winding_ids=numbers)
    with pytest.raises(ps.ScroliqError, match=f"meta.json.*{message}"):
        read(tmp_path)


def test_a_fit_is_found_from_any_folder_above_it_without_what_is_spliced(tmp_path):
    fit = tmp_path / "run" / "meshes" / "fitted_v2"
    write_winding(fit / "w010_v2", (0, 10))
    write_winding(fit / "w011_v2", (20, 30))
    write_winding(fit / "w010_spliced_v2", (100, 110))
    write_winding(tmp_path / "run" / "inputs" / "patch", (100, 110))
    digests = set()
    for path in fit, fit.parent, tmp_path, sorted(fit.iterdir()):
        surface = read(path)
        assert surface.reading["skipped"]["have the fit's inputs pasted in"] == 1
        assert errors(surface, [[15, 5, 50], [105, 5, 50]]).tolist() == [0, 75]
        digests.add(surface.sha256)
    assert len(digests) == 1
    with pytest.raises(ps.InputError, match="pasted in"):
        read(fit / "w010_spliced_v2")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["meshes/fitted/w001", "meshes/fitted_b/w001_b"], "several fits"),
        (["w001", "w001_b"], "winding 1 twice"),
    ],
)
def test_two_fits_are_never_mixed(tmp_path, folders, message):
    for folder in folders:
        write_winding(tmp_path / folder, (0, 10))
    with pytest.raises(ps.InputError, match=message):
        read(tmp_path)


def test_patches_are_told_apart_by_their_folders(tmp_path):
    for folder, z in ("a/p", 50), ("b/p", 70):
        write_tifxyz(tmp_path / folder, flat(z), uuid="same")
    write_tifxyz(tmp_path / "b" / "hollow", np.full((2, 2, 3), -1))
    for path in tmp_path, [tmp_path / "b", tmp_path / "a"]:
        assert read(path).names == ["a/p", "b/p"]


def test_a_path_without_a_mesh_is_refused(tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    (tmp_path / "mesh.stl").write_text("solid")
    for name, message in [
        ("", "no tifxyz folder"),
        ("absent", "does not exist"),
        ("notes.json", "is no mesh"),
        ("mesh.stl", "OBJ or PLY"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            read(tmp_path / name)
