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
from .distance import measure_residuals
from .spec.columns import row_names


def _random_directions(rng: np.random.Generator, count: int) -> Floats:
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
            normals[degenerate] = _random_directions(rng, len(xyz))[degenerate]
        moved[:, draw, :3] = xyz + offsets * normals
        moved[:, draw, 3] = tolerance if draw else block["distance"] + abs(offsets[:, 0])
    return {"moved": moved}


def _move_predictions(
    options: SurfaceOptions, tolerance: float, block: Columns, index: int
) -> Columns:
    reference, xyz, distance = block["reference_xyz"], block["xyz"], options.distance_for(tolerance)
    errors = np.empty((len(xyz), options.control_draws))
    for draw in range(options.control_draws):
        moved = xyz + distance * _random_directions(
            np.random.default_rng([options.control_seed, index, draw]), len(xyz)
        )
        measured = measure_residuals(reference, moved, tolerance, row_names(block, index))
        errors[:, draw] = measured["error_voxels"]
    return {"errors": errors}


def _placeholder(*shape: int) -> Floats:
    """Stand for a column of this shape, without its memory."""
    return np.broadcast_to(0.0, shape)


def with_surface_control(
    result: xr.Dataset, surface: Surface, nearest: Columns, options: SurfaceOptions
) -> xr.Dataset:
    """Move each target along the surface's normal, and match it again.

    ``nearest`` has each target's ``xyz``, and the ``distance`` and ``normal`` of its triangle.
    """
    blocks = per_block(partial(_move_targets, options, result.attrs["tolerance_voxels"]), nearest)
    moved = column_of(
        blocks, "moved", _placeholder(result.sizes["target"], options.control_draws, 4)
    )
    errors = distances(surface.parts, moved)
    matched = errors <= result.attrs.get("max_distance", np.inf)
    return _with_control(result, np.where(matched, errors, np.nan))


def with_point_control(result: xr.Dataset, options: SurfaceOptions) -> xr.Dataset:
    """Move each prediction in a random direction, and measure it again."""
    columns = {name: result[name].data for name in ("reference_xyz", "xyz")}
    move = partial(_move_predictions, options, result.attrs["tolerance_voxels"])
    like = _placeholder(result.sizes["target"], options.control_draws)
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
