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


def test_only_consecutive_windings_with_equal_rows_are_bridged(tmp_path):
    write_winding(tmp_path / "w001", (0, 10))
    write_winding(tmp_path / "w003", (20, 30))
    write_winding(tmp_path / "w004", (40, 50), ys=(0, 20))
    with pytest.warns(ps.InputWarning, match="Not bridged.*'w003'"):
        assert errors(read(tmp_path), [[15, 5, 50], [35, 5, 50]]).tolist() == [5, 5]


def test_a_fit_is_found_from_any_folder_above_it_without_what_is_spliced(tmp_path):
    fit = tmp_path / "run" / "meshes" / "fitted_v2"
    write_winding(fit / "w010_v2", (0, 10))
    write_winding(fit / "w011_v2", (20, 30))
    write_winding(fit / "w010_spliced_v2", (100, 110))
    write_winding(tmp_path / "run" / "inputs" / "patch", (100, 110))
    digests = set()
    for path in fit, fit.parent, tmp_path, sorted(fit.iterdir()):
        with pytest.warns(ps.InputWarning) as said:
            surface = read(path)
        assert any("pasted in" in str(w.message) and "spliced" in str(w.message) for w in said)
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
        with pytest.warns(ps.InputWarning, match="no valid quad: 'b/hollow'"):
            assert read(path).names == ["a/p", "b/p"]


def test_a_path_without_a_mesh_is_refused(tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    (tmp_path / "mesh.ply").write_text("ply")
    for name, message in [
        ("", "no tifxyz folder"),
        ("absent", "does not exist"),
        ("notes.json", "is no mesh"),
        ("mesh.ply", "no OBJ file"),
    ]:
        with pytest.raises(ps.InputError, match=message):
            read(tmp_path / name)
