"""Meshes for the tests of surfaces, and a plain answer to check against."""

import numpy as np

import panorai_scroliq as ps
from panorai_scroliq.demo.spiral import write_tifxyz

ROOT = "scan.zarr"


def flat(z=50.0, xs=(100, 120), ys=(100, 120)):
    x, y = np.meshgrid(xs, ys)
    return np.stack([x, y, np.full(x.shape, z)], axis=-1).astype(float)


def read(path, level=0, **options):
    return ps.read_surface(path, volume_root=ROOT, level=level, **options)


def written(folder, grid, level=0, **meta):
    write_tifxyz(folder, grid, **meta)
    return read(folder, level)


def spec_of(xyz, tolerance=6.0, **more):
    xyz = xyz if hasattr(xyz, "dask") else np.array(xyz, float).reshape(-1, 3)
    ids = [f"t{i}" for i in range(len(xyz))]
    header = {"volume_root": ROOT, "fit_ids": ["fit"], "correspondence": "nearest_surface"}
    return ps.freeze_spec(ids, xyz, tolerance_voxels=tolerance, **header | more)


def errors(surface, xyz):
    return ps.surface_residuals(surface, spec_of(xyz)).error_voxels.values


def grid_triangles(grid):
    """The triangles of the quads with four corners, over (triangle, corner, axis)."""
    triangles = []
    for r, c in np.ndindex(grid.shape[0] - 1, grid.shape[1] - 1):
        if np.isfinite(grid[r : r + 2, c : c + 2]).all():
            triangles.append([grid[r + 1, c], grid[r, c], grid[r, c + 1]])
            triangles.append([grid[r + 1, c], grid[r, c + 1], grid[r + 1, c + 1]])
    return np.array(triangles).reshape(-1, 3, 3)


def brute_force(points, triangles):
    """The least distance to any edge, or to any plane whose least-squares foot is inside."""
    points = np.asarray(points)[:, None]
    a, b, c = triangles.transpose(1, 0, 2)
    best = np.inf
    for start, end in ((a, b), (b, c), (c, a)):
        step = end - start
        share = ((points - start) * step).sum(-1) / np.maximum((step**2).sum(-1), 1e-300)
        foot = start + np.clip(share, 0, 1)[..., None] * step
        best = np.minimum(best, np.linalg.norm(points - foot, axis=-1))
    basis = np.stack([b - a, c - a], axis=-1)
    weights = np.einsum("twx,ptx->ptw", np.linalg.pinv(basis), points - a)
    inside = (weights >= 0).all(-1) & (weights.sum(-1) <= 1)
    plane = np.linalg.norm(a + np.einsum("txw,ptw->ptx", basis, weights) - points, axis=-1)
    return np.minimum(best, np.where(inside, plane, np.inf)).min(axis=1)
