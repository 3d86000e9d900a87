"""How far held-out targets lie from what the fit was given."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.arrays import in_xyz_order, require_unmasked
from ..core.canonical import json_sha256
from ..core.errors import InputError, InputTypeError
from ..mesh.files.stamps import require_one_scan
from ..mesh.nearest import PACK_TRIANGLES, distances
from ..mesh.surface import Surface, SurfacePart, TriangleMesh, require_voxels
from .spec.digest import verify_lazily
from .surfaces import check_surface


def point_parts(points: Any) -> list[SurfacePart]:
    """Make points searchable: a Dataset with ``xyz``, or an array over (point, axis)."""
    if isinstance(points, xr.Dataset) and "xyz" in points:
        points = points["xyz"]
    if isinstance(points, xr.DataArray) and "axis" in points.dims:
        points = points.transpose(..., "axis")
    points = in_xyz_order(points)
    require_unmasked(points, "A fit input")
    try:
        xyz = np.array(points, np.float64, order="C")
    except (TypeError, ValueError, NotImplementedError):
        raise InputTypeError(
            f"A fit input is {points!r:.80}. Pass what ps.read_points or ps.read_surface returned."
        ) from None
    if xyz.ndim != 2 or xyz.shape[1] != 3 or not np.isfinite(xyz).all():
        raise InputError(f"Fit inputs of shape {xyz.shape} are not finite points. Give (n, 3).")
    require_voxels(xyz, "A fit input")
    return [
        SurfacePart.in_memory("points", TriangleMesh.of_points(xyz[start : start + PACK_TRIANGLES]))
        for start in range(0, len(xyz), PACK_TRIANGLES)
    ]


def separation(inputs: Any, spec: xr.Dataset) -> xr.DataArray:
    """Return each target's exact distance to the nearest input of the fit.

    Disjoint IDs do not make points independent: a target beside an input is easy for any fit. The
    distance is ``min |p - target|`` over the input points and all points of the input surfaces, in
    base-resolution voxels.

    Parameters
    ----------
    inputs
        What `read_points` or `read_surface` gave, an array of shape (n, 3), or a list or a dict
        of these. Points are held in memory.
    spec : xarray.Dataset
        From `freeze_spec` or `read_spec`.

    Returns
    -------
    xarray.DataArray
        ``separation_voxels`` over ``target``, lazy, in the order of the spec and of its residuals.
        To summarise those by it, use ``residuals.assign_coords(apart=separation >= 2)`` and
        ``by="apart"``.

    Examples
    --------
    >>> ids, xyz = ["a", "b"], [[0, 0, 0], [10, 20, 30]]
    >>> spec = ps.freeze_spec(ids, xyz, volume_root="scan", tolerance_voxels=5, fit_ids=["p"])
    >>> ps.separation(np.array([[3, 4, 0], [10, 20, 30.5]]), spec).values
    array([5. , 0.5])
    """
    targets = verify_lazily(spec)
    parts: list[SurfacePart] = []
    for given in _list_inputs(inputs):
        if isinstance(given, Surface):
            check_surface(given, targets)
        require_one_scan({"the inputs": getattr(given, "attrs", {}), "the spec": targets.attrs})
        parts += given.meshes if isinstance(given, Surface) else point_parts(given)
    if not parts:
        raise InputError("There is no fit input to measure from. Give its points or surfaces.")
    attrs = {"long_name": "distance to the nearest input of the fit", "units": "voxels"}
    distance = distances(parts, targets.columns["xyz"])
    return xr.DataArray(distance, dims="target", name="separation_voxels", attrs=attrs)


def _list_inputs(inputs: Any) -> list[Any]:
    """List inputs that come alone, in a list or by name. A list of points is one input."""
    if isinstance(inputs, dict):
        return list(inputs.values())
    several = isinstance(inputs, list | tuple) and not any(
        isinstance(item, Sequence) or getattr(item, "ndim", 2) == 1 for item in inputs[:1]
    )
    return list(inputs) if several else [inputs]


def inputs_sha256(inputs: Any) -> str:
    """Return a digest of the coordinates of what `separation` takes."""
    points, surfaces = hashlib.sha256(), []
    for given in _list_inputs(inputs):
        if isinstance(given, Surface):
            surfaces.append(given.sha256)
        else:
            for part in point_parts(given):
                points.update(part.load().vertices.astype("<f8").data)
    return json_sha256([points.hexdigest(), *surfaces] if surfaces else [points.hexdigest(), None])


def unmatched_fit_ids(
    inputs: Any, fit_ids: Sequence[str], further: Collection[str] = ()
) -> list[str]:
    """List the ``fit_ids`` that name no collection, point, mesh or key among the inputs.

    A mesh's name depends on the folder that was read. So an ID also matches the last parts of a
    mesh's name, and a mesh matches the last parts of an ID, if those of no other ID.
    """
    names, meshes = {*further, *(inputs if isinstance(inputs, dict) else ())}, set()
    for given in _list_inputs(inputs):
        if isinstance(given, Surface):
            meshes.update(given.names)
        elif isinstance(given, xr.Dataset):
            names.update(*(given[n].values.tolist() for n in ("id", "collection") if n in given))
    names.update(end for mesh in meshes for end in _path_suffixes(mesh))
    claims = Counter(end for name in fit_ids for end in _path_suffixes(name))
    unambiguous = {mesh for mesh in meshes if claims[mesh] == 1}
    return [n for n in fit_ids if n not in names and unambiguous.isdisjoint(_path_suffixes(n))]


def _path_suffixes(path: str) -> list[str]:
    return [path.split("/", cut)[-1] for cut in range(path.count("/") + 1)]
