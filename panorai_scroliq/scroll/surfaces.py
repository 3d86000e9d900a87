"""The residuals of held-out points against the nearest point of a surface."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, InputTypeError
from ..core.table import Columns
from ..engine.blocks import column_of, per_block
from ..io.paths.files import display_path
from ..mesh.files.stamps import require_one_scan
from ..mesh.nearest import match
from ..mesh.surface import Surface
from ..runs.run import as_result
from .counts import SheetCounts
from .declaration import CONTROL_DRAWS, MIN_DISTANCE, MIN_DROP, SURFACE, SurfaceOptions
from .displacement import with_surface_control
from .distance import measure_residuals
from .pairs import find_pairs
from .residuals import residual_result
from .spec.checks import TEXT
from .spec.columns import row_names
from .spec.digest import VerifiedPoints, verify_lazily

_PLACE = {
    "mesh": "name of the nearest mesh",
    "row": "row of the nearest point in that mesh's grid",
    "column": "column of the nearest point in that mesh's grid",
    "winding": "stated winding of that mesh, plus the share of a turn passed outward",
}


def check_surface(surface: Any, targets: VerifiedPoints) -> None:
    """Refuse what is no surface in the scan of the targets."""
    if not isinstance(surface, Surface):
        raise InputTypeError(
            f"The surface is a {type(surface).__name__}. Pass what ps.read_surface returned."
        )
    if surface.volume_root != display_path(targets.attrs["volume_root"]):
        raise InputError(
            f"The volume_root of the surface is {surface.volume_root!r}, and that of the spec "
            f"{targets.attrs['volume_root']!r}. They must be the same scan, spelled exactly alike."
        )
    require_one_scan({"the surface": surface.stamp, "the spec": targets.attrs})


def _describe_nearest(
    names: Sequence[str], limit: float | None, block: Columns, index: int
) -> Columns:
    found = block["found"]
    columns = {name: found[name].copy() for name in ("xyz", "normal", "row", "column", "winding")}
    columns["on_open_edge"] = found["on_open_edge"].copy()
    columns["distance"] = np.sqrt(found["squared"])
    # Before 2.2, NumPy garbles long text that is picked by any other type of index.
    columns["mesh"] = np.array(names, TEXT)[found["part"].astype(np.intp)]
    columns |= {"status": np.full(len(found), "ok", TEXT), "reason": np.zeros(len(found), TEXT)}
    if limit is not None:
        measured = measure_residuals(block["xyz"], found["xyz"], limit, row_names(block, index))
        far = ~measured["within_tolerance"]
        blanks = dict.fromkeys(("xyz", "row", "column", "winding"), np.nan)
        reason = f"no surface within max_distance ({limit:g} voxels)"
        for name, blank in {**blanks, "mesh": "", "status": "failed", "reason": reason}.items():
            columns[name][far] = blank
    return columns


def surface_residuals(
    surface: Surface,
    spec: xr.Dataset,
    *,
    control_distance: float | None = None,
    control_draws: int = CONTROL_DRAWS,
    control_seed: int = 0,
    sheets: bool = False,
    min_drop: float = MIN_DROP,
    min_distance: float = MIN_DISTANCE,
    metrics: Sequence[str] | None = None,
) -> xr.Dataset:
    r"""Measure how far each held-out target lies from the exact nearest point of a surface.

    The residual is ``min |p - target|`` over all points ``p`` of the valid triangles, in
    base-resolution voxels. Of equally near meshes, the lower winding or the earlier name wins. A
    target beyond the spec's ``max_distance``, if it has one, is failed.

    Nearly any point of a scroll is near some winding, so the result also holds the displaced
    control (see `displaced_control`). Every variable is lazy, and the control costs nothing until
    it is computed. A residual says nothing of readability, sheet identity or topology.

    Parameters
    ----------
    surface : Surface
        From `read_surface`, with the spec's ``volume_root``.
    spec : xarray.Dataset
        From `freeze_spec` or `read_spec`, of either correspondence.
    control_distance, control_draws, control_seed
        The ``distance``, ``draws`` and ``seed`` of `displaced_control`.
    sheets : bool
        Whether to add the variables and rates of `sheet_pairs`, each pair at its second target.
    min_drop, min_distance : float
        As in `judge_fit`, for the verdicts that an archive or a report gives the result.
    metrics : list of str, optional
        What `summarize` reports, if not every metric. The rate always brings its control.

    Returns
    -------
    xarray.Dataset
        What `point_residuals` gives, and: ``mesh``; ``row`` and ``column`` in its grid (NaN for
        OBJ); ``winding``, the stated position in the spiral; ``beyond_edge``, true for a miss whose
        nearest point is on an open edge of the surface, be it of a hole, and not at a seam;
        ``control_within_tolerance``, the share of the draws; ``within_tolerance_drop``; and
        ``control_error_voxels``, of the first.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("sheet.obj").write_text("v 0 0 5\nv 9 0 5\nv 9 9 5\nv 0 9 5\nf 1 2 3 4")
    >>> surface = ps.read_surface("sheet.obj", volume_root="scan.zarr", level=0)
    >>> spec = ps.freeze_spec(
    ...     ["a", "b"], [[4, 4, 8], [12, 4, 9]],
    ...     volume_root="scan.zarr", tolerance_voxels=4, fit_ids=["patch-1"],
    ... )
    >>> ps.surface_residuals(surface, spec).error_voxels.values
    array([3., 5.])
    """
    options = SurfaceOptions(
        control_distance=control_distance,
        control_draws=control_draws,
        control_seed=control_seed,
        sheets=sheets,
        min_drop=min_drop,
        min_distance=min_distance,
        metrics=metrics,
    )
    result = residuals_on(surface, spec, options)
    if options.sheets:
        result = result.assign(SheetCounts(surface, result, find_pairs(spec)).of_pairs())
    return as_result(result, SURFACE)


def residuals_on(surface: Surface, spec: xr.Dataset, options: SurfaceOptions) -> xr.Dataset:
    """Return the residuals and the control, not yet `finished`."""
    targets = verify_lazily(spec)
    check_surface(surface, targets)
    ids, xyz = targets.columns["id"], targets.columns["xyz"]
    names = [part.name for part in surface.parts]
    describe = partial(_describe_nearest, names, targets.attrs.get("max_distance"))
    blocks = per_block(describe, {"xyz": xyz, "found": match(surface.parts, xyz, surface.seams)})
    found = {
        n: column_of(blocks, n, xyz if n == "xyz" else ids) for n in ("xyz", "status", "reason")
    }
    made_by = {"prediction_sha256": surface.sha256}
    result = residual_result(spec, targets, found, SURFACE, options, made_by)
    for name, long_name in _PLACE.items():
        column = column_of(blocks, name, ids, TEXT if name == "mesh" else np.float64)
        result[name] = ("target", column, {"long_name": long_name})
    beyond = column_of(blocks, "on_open_edge", ids, np.bool_) & ~result["within_tolerance"].data
    result["beyond_edge"] = ("target", beyond, {"long_name": "missed, and nearest to an open edge"})
    nearest = {
        "xyz": xyz,
        "normal": column_of(blocks, "normal", xyz),
        "distance": column_of(blocks, "distance", ids, np.float64),
    }
    result = with_surface_control(result, surface, nearest, options)
    how_read = {k: v for k, v in surface.reading.items() if k != "fitter_satisfied_share"}
    result.attrs |= {f"surface_{name}": value for name, value in how_read.items()}
    return result
