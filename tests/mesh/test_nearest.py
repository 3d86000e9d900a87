import igl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from panorai_scroliq.mesh import nearest
from panorai_scroliq.mesh.surface import GridMesh, Outline, SurfacePart, TriangleMesh

from ..scroll.surface_cases import brute_force, flat, grid_triangles


def surface_of(*meshes):
    return [SurfacePart.in_memory(f"m{i}", mesh) for i, mesh in enumerate(meshes)]


def matched(parts, points):
    return nearest.match(parts, np.array(points, float)).compute(scheduler="sync")


def crumpled(rng, rows, columns, holes=0.1):
    grid = flat(0, np.arange(columns) * 9, np.arange(rows) * 9) + rng.normal(
        0, 4, (rows, columns, 3)
    )
    grid[rng.random((rows, columns)) < holes] = np.nan
    grid[:2, :2] = flat(0, (0, 9), (0, 9))
    return grid + rng.uniform(5000, 5100, 3)


@given(st.integers(0, 2**32), st.integers(2, 36), st.integers(2, 20))
def test_grids_with_holes_agree_with_brute_force(seed, rows, columns):
    rng = np.random.default_rng(seed)
    grids = [crumpled(rng, rows, columns), crumpled(rng, columns, rows)]
    points = rng.uniform(4950, 5300, (25, 3))
    found = matched(surface_of(*map(GridMesh, grids)), points)
    expected = brute_force(points, np.vstack([grid_triangles(grid) for grid in grids]))
    np.testing.assert_allclose(np.sqrt(found["squared"]), expected, rtol=0, atol=1e-9)
    reached = np.linalg.norm(found["xyz"] - points, axis=1)
    np.testing.assert_allclose(reached, expected, rtol=0, atol=1e-9)


@given(st.integers(0, 2**32), st.sampled_from([0.0, 1e-13, 1e-5, 1.0]))
def test_points_lines_and_slivers_agree_with_brute_force(seed, thickness):
    rng = np.random.default_rng(seed)
    vertices = rng.integers(0, 4, (12, 3)) + thickness * rng.normal(size=(12, 3))
    faces = rng.integers(0, 12, (rng.integers(1, 30), 3))
    points = rng.uniform(-1, 4, (30, 3))
    found = matched(surface_of(TriangleMesh(vertices, faces)), points)
    expected = brute_force(points, vertices[faces])
    np.testing.assert_allclose(np.sqrt(found["squared"]), expected, rtol=0, atol=1e-9)


def test_a_large_mesh_agrees_with_libigl(rng):
    grid = crumpled(rng, 150, 130)
    corners = grid_triangles(grid).reshape(-1, 3)
    points = rng.uniform((4900, 4900, 4980), (6500, 6500, 5120), (40_000, 3))
    faces = np.arange(len(corners)).reshape(-1, 3)
    expected = np.sqrt(igl.point_mesh_squared_distance(points, corners, faces)[0])
    for mesh in GridMesh(grid), TriangleMesh(corners, faces):
        found = np.sqrt(matched(surface_of(mesh), points)["squared"])
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


def test_the_grid_position_leads_back_to_the_point():
    grid = flat(7, np.arange(40) * 2, np.arange(20) * 5)
    found = matched(surface_of(GridMesh(grid)), [[61, 12.5, 9], [-4, 200, 0]])
    np.testing.assert_allclose(found["row"], [2.5, 19])
    np.testing.assert_allclose(found["column"], [30.5, 0])
    np.testing.assert_allclose(abs(found["normal"]), [[0, 0, 1]] * 2)


@pytest.mark.parametrize(("pack", "chunk"), [(1, 7), (1, 300), (700, 50)])
def test_ties_do_not_depend_on_packs_or_blocks(monkeypatch, rng, pack, chunk):
    steps = np.arange(18) * 2
    heights = [4, 0, 8, 4, 12]
    surface = surface_of(*(GridMesh(flat(z, steps, steps)) for z in heights))
    points = rng.integers((0, 0, 0), (34, 34, 13), (300, 3))
    whole = matched(surface, points)
    assert (whole["part"] == abs(points[:, 2:] - heights).argmin(axis=1)).all()
    monkeypatch.setattr(nearest, "PACK_TRIANGLES", pack)
    monkeypatch.setattr(nearest, "BLOCK_TARGETS", chunk)
    assert matched(surface, points).tobytes() == whole.tobytes()


def test_a_mesh_out_of_reach_is_never_loaded():
    def refuse():
        raise AssertionError("loaded")

    near = SurfacePart.in_memory("near", GridMesh(flat()))
    far = SurfacePart("far", refuse, Outline.of(GridMesh(flat(z=900))))
    surface = [far, near]
    assert matched(surface, [[110, 110, 53]])["squared"] == 9
    with pytest.raises(AssertionError, match="loaded"):
        matched(surface, [[110, 110, 800]])
