"""The result of a whole surface: its figures, its faces or vertices, and its verdict."""

from collections.abc import Mapping, Sequence
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from ...core.arrays import AXES
from ...core.errors import InputError, InputTypeError
from ...core.findings import Finding, verdict_on
from ...core.metrics import Sums
from ...core.options import Options
from ...core.pairing import Pairing
from ...mesh.surface import GridMesh, Mesh, Surface
from ...runs.evaluator import Evaluator, Inputs
from ...runs.finishing import finished
from ...runs.results import Outcome, ResultSchema
from ..declaration import MIN_DROP
from .declaration import CHECK, SUPPORT

Details = Mapping[str, tuple[str, str]]
"""The dtype and the meaning of each variable of the faces or vertices."""
PLACES: Details = {
    "xyz": ("f8", "position, in base voxels"),
    "mesh": ("i4", "the mesh's place in mesh_name"),
    "row": ("i4", "row in the mesh's grid, or -1 if it has none"),
    "column": ("i4", "column in the mesh's grid, or -1"),
}


def checked_surface(surface: Any) -> Surface:
    """Refuse anything but a surface."""
    if not isinstance(surface, Surface):
        raise InputTypeError(f"The surface is {surface!r:.80}. Read it with ps.read_surface.")
    return surface


def digest(inputs: Inputs, surface: Any, side: str, tolerate: bool) -> xr.DataArray:
    """Return the SHA-256 of a surface."""
    return xr.DataArray(np.array(checked_surface(surface).sha256, object))


def in_grid(mesh: Mesh, number: int, vertices: Any) -> dict[str, Any]:
    """Return the mesh, the row and the column of some vertices."""
    none = np.full(len(vertices), -1)
    row, column = (
        np.divmod(vertices, mesh.xyz.shape[1]) if isinstance(mesh, GridMesh) else (none, none)
    )
    return {"mesh": np.full(len(row), number), "row": row, "column": column}


def surface_result(
    evaluator: Evaluator,
    options: Options,
    surface: Surface,
    figures: Delayed,
    blocks: Sequence[tuple[int, Delayed]],
    details: Details,
) -> xr.Dataset:
    """Label lazy figures, and blocks of details with their lengths."""
    layout = ResultSchema(evaluator, options, evaluator.metrics(options), evaluator.statistics)
    outcome = da.from_delayed(dask.delayed(_outcome)(figures), (), meta=np.empty((), object))
    result, variables = layout.from_outcomes(outcome, Pairing({}, {}, {})), {}
    for name, (dtype, long_name) in details.items():
        own = (3,) * (name == "xyz")
        parts = [
            da.from_delayed(dask.delayed(getitem)(block, name), (length, *own), dtype)
            for length, block in blocks
        ]
        dims = (evaluator.rows.details, *["axis"] * len(own))
        variables[name] = xr.Variable(dims, da.concatenate(parts), {"long_name": long_name})
    coords = {"axis": list(AXES), "mesh_name": surface.names}
    result.attrs |= {"prediction_sha256": surface.sha256, "volume_root": surface.volume_root}
    for name in ("level", "validity"):  # so that a report can read the meshes again
        if surface.reading.get(name) is not None:
            result.attrs[f"surface_{name}"] = surface.reading[name]
    return finished(result.assign(variables).assign_coords(coords), evaluator)


def _outcome(figures: Sums) -> Any:
    if not figures["area"]:
        raise InputError("No face of the surface has an area. Check how it was exported.")
    return np.array(Outcome(figures), object)


def _figures(run: xr.Dataset, evaluator: Evaluator) -> dict[str, Any]:
    names = [metric.name for metric in evaluator.metrics_of(run.attrs)]
    found = run[[*names, *(statistic.name for statistic in evaluator.statistics)]].compute()
    return {str(name): values.item() for name, values in found.data_vars.items()}


def _shown(figures: Mapping[str, Any], evaluator: Evaluator) -> dict[str, Any]:
    return {n: v for n, v in figures.items() if n not in {s.name for s in evaluator.statistics}}


def check_findings(run: xr.Dataset) -> list[Finding]:
    """Judge a surface's own checks: no face may cross or be doubled."""
    figures = _figures(run, CHECK)
    count, share = figures["crossing_count"], figures["doubled_area"] / figures["area"]
    faults = [f"{count:,} face(s) pass through another."] * bool(count)
    faults += [f"{100 * share:.3g}% of the area is doubled."] * bool(share)
    verdict, reason = verdict_on(" ".join(faults), "", "No face crosses or is doubled.")
    shown = _shown(figures, CHECK) | (
        {"crossing_faces": count} if "crossing_faces" in figures else {}
    )
    return [Finding("check", verdict, shown, reason, CHECK.limitations)]


def support_findings(run: xr.Dataset) -> list[Finding]:
    """Judge the support: it must exceed what chance gets."""
    figures = _figures(run, SUPPORT)
    drop = (figures["supported_area"] - figures["control_area"]) / figures["area"]
    failed = f"The share less the control's is {drop:.3f}: the volume does not tell it from chance."
    passed = f"The share exceeds the control's by at least {MIN_DROP:g}."
    verdict, reason = verdict_on(failed * (drop < MIN_DROP), "", passed)
    return [Finding("support", verdict, _shown(figures, SUPPORT), reason, SUPPORT.limitations)]
