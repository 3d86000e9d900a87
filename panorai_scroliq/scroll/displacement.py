"""The displaced control: seeded moves, and what is still within tolerance after them.

The draws of a target depend on the seed and on its row in the spec, never on chunks.
"""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..core.metrics import Floats
from ..core.table import Columns
from ..engine.blocks import column_of, per_block
from ..mesh.nearest import distances
from ..mesh.surface import Surface
from .declaration import SurfaceOptions
from .distance import residuals_of
from .spec.columns import names_of


def _directions(rng: np.random.Generator, count: int) -> Floats:
    vectors = rng.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _move_targets(options: SurfaceOptions, tolerance: float, block: Columns, index: int) -> Columns:
    """Return the moved points, and how far to look from each. Only draw 0 keeps residuals."""
    xyz, normals, distance = block["xyz"], block["normal"].copy(), options.distance_for(tolerance)
    degenerate = np.isnan(normals[:, 0])
    moved = np.empty((len(xyz), options.control_draws, 4))
    for draw in range(options.control_draws):
        rng = np.random.default_rng([options.control_seed, index, draw])
        offsets = rng.uniform(-distance, distance, (len(xyz), 1))
        if degenerate.any():  # a line or a point has no normal, so any direction will do
            normals[degenerate] = _directions(rng, len(xyz))[degenerate]
        moved[:, draw, :3] = xyz + offsets * normals
        moved[:, draw, 3] = tolerance if draw else block["distance"] + abs(offsets[:, 0])
    return {"moved": moved}


def _move_predictions(
    options: SurfaceOptions, tolerance: float, block: Columns, index: int
) -> Columns:
    reference, xyz, distance = block["reference_xyz"], block["xyz"], options.distance_for(tolerance)
    errors = np.empty((len(xyz), options.control_draws))
    for draw in range(options.control_draws):
        moved = xyz + distance * _directions(
            np.random.default_rng([options.control_seed, index, draw]), len(xyz)
        )
        measured = residuals_of(reference, moved, tolerance, names_of(block, index))
        errors[:, draw] = measured["error_voxels"]
    return {"errors": errors}


def _shaped(*shape: int) -> Floats:
    """Stand for a column of this shape, without its memory."""
    return np.broadcast_to(0.0, shape)


def with_surface_control(
    result: xr.Dataset, surface: Surface, nearest: Columns, options: SurfaceOptions
) -> xr.Dataset:
    """Move each target along the surface's normal, and match it again.

    ``nearest`` has each target's ``xyz``, and the ``distance`` and ``normal`` of its triangle.
    """
    blocks = per_block(partial(_move_targets, options, result.attrs["tolerance_voxels"]), nearest)
    moved = column_of(blocks, "moved", _shaped(result.sizes["target"], options.control_draws, 4))
    errors = distances(surface.parts, moved)
    matched = errors <= result.attrs.get("max_distance", np.inf)
    return _with_control(result, np.where(matched, errors, np.nan))


def with_point_control(result: xr.Dataset, options: SurfaceOptions) -> xr.Dataset:
    """Move each prediction in a random direction, and measure it again."""
    columns = {name: result[name].data for name in ("reference_xyz", "xyz")}
    move = partial(_move_predictions, options, result.attrs["tolerance_voxels"])
    like = _shaped(result.sizes["target"], options.control_draws)
    return _with_control(result, column_of(per_block(move, columns), "errors", like))


def _with_control(result: xr.Dataset, errors: Any) -> xr.Dataset:
    """Add the columns of the control, from its residuals over (target, draw)."""
    share = (errors <= result.attrs["tolerance_voxels"]).mean(axis=1)
    first = {"long_name": "residual in the control's first draw", "units": "voxels"}
    within = {"long_name": "share of the control's draws that are within tolerance"}
    drop = {"long_name": "within_tolerance less control_within_tolerance"}
    return result.assign(
        control_error_voxels=("target", errors[:, 0], first),
        control_within_tolerance=("target", share, within),
        within_tolerance_drop=("target", result["within_tolerance"].data - share, drop),
    )
