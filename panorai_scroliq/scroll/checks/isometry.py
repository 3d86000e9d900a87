"""How well each mesh is flattened: the map from its grid, or its texture coordinates, to 3D."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.jit import kernel
from ...core.metrics import Bools, Floats, Sums
from ...core.table import Columns, json_ready
from ...mesh.files.finding import OBJ
from ...mesh.files.surfaces import MeshLoader
from ...mesh.surface import GridMesh, Mesh, Surface, SurfacePart
from ...mesh.triangles import Leaves, Vector, along, cross, dot, minus, vector_at
from .declaration import ISOMETRY_METRICS, MAX_DISTORTION, CheckOptions
from .results import BY_MESH

_NO_SCALE = 'meta.json has no "scale" of two positive numbers. Add [1 / step, 1 / step] there'
_NO_TEXTURE = "the file has faces without texture coordinates. Give tifxyz, or an OBJ with them"
_NO_UNIT = (
    "the texture coordinates run from 0 to 1, which is no length. Export them in voxels, or give "
    "the flat sheet's width and height (--texture-size)"
)
_ORIGIN = (0.0, 0.0, 0.0)


def textured(surface: Surface, options: CheckOptions) -> list[SurfacePart]:
    """Return the parts, set to load their texture coordinates, which nothing else needs."""
    loaders = {
        part.name: replace(part.load, textured=True)
        for part in surface.meshes
        if isinstance(part.load, MeshLoader) and part.load.files.single == OBJ
    }
    if options.texture_size and not loaders:
        raise InputError("texture_size is for OBJ files, and the surface has none. Leave it out.")
    return [replace(part, load=loaders.get(part.name, part.load)) for part in surface.parts]


@dataclass(frozen=True)
class Flattening:
    """What is kept of a mesh's faces for its own figures, and for those of the whole."""

    name: str
    sums: Sums
    scales: NDArray[np.float32]
    cause: str
    """Why its lengths cannot be judged, if they cannot."""

    @classmethod
    def of(cls, name: str, faces: Columns, cause: str) -> Self:
        """Reduce what `_measure` gave, and the faces' areas."""
        area, angles = faces["face_area"], faces["face_angle_error_deg"]
        scaled, mapped = (~np.isnan(values) for values in (faces["stretch"], angles))
        sums = {"area": area.sum(), "folded_area": area[faces["folded"]].sum()}
        sums["isometric_area"] = area[scaled & ~faces["distorted"]].sum()
        sums["angle_error"] = (area * angles)[mapped].sum()
        sums |= {"unscaled_area": area[~scaled].sum(), "unmapped_area": area[~mapped].sum()}
        scales = faces["face_scale"]
        return cls(name, sums, scales[~np.isnan(scales)], cause if sums["unscaled_area"] else "")


def measure_flattening(
    name: str, mesh: Mesh, faces: Leaves, areas: Floats, options: CheckOptions
) -> dict[str, Any]:
    """Measure a mesh's faces, in the order of its leaves, and add its ``flattening``."""
    if isinstance(mesh, GridMesh):
        columns, steps, cause = mesh.xyz.shape[1], mesh.steps, _NO_SCALE
        corners, edges, count = np.empty((0, 3, 2)), np.empty((0, 3), int), 3 * len(mesh.vertices)
    else:
        columns, steps, cause = 0, mesh.steps, _NO_TEXTURE
        corners = np.full((len(faces), 3, 2), np.nan) if mesh.uv is None else mesh.uv[mesh.order]
        if _is_normalised(corners, mesh.vertices, steps[0]):
            width, height = options.texture_size or (np.nan, np.nan)
            steps, cause = (width, height), cause if options.texture_size else _NO_UNIT
        edges, count = _shared_edges(mesh.vertices, faces, corners, mesh.uv is not None)
    values, folded = _measure(mesh.vertices, faces, columns, corners, *steps, edges, count)
    stretch, scale, angle = values
    found: dict[str, Any] = {"stretch": stretch, "face_scale": scale, "face_angle_error_deg": angle}
    found |= {"distorted": abs(stretch - 1) > MAX_DISTORTION + 1e-6, "folded": folded}
    flattening = Flattening.of(name, found | {"face_area": areas}, cause)
    if flattening.cause and options.min_isometric is not None:
        raise InputError(f"{name} cannot be held to min_isometric: {flattening.cause}.")
    cells = np.broadcast_to(np.int32(-1), (2, len(faces))) if columns else _texture_cells(corners)
    return found | {"flattening": flattening, "texture_column": cells[0], "texture_row": cells[1]}


def _texture_cells(corners: Floats) -> Floats:
    """Place the faces in a grid so coarse that few of its cells stay empty, for the plots."""
    a, b, c = np.ascontiguousarray(corners.transpose(1, 2, 0))
    centres, sizes = (a + b + c) / 3, (abs(a - b) + abs(b - c) + abs(c - a)) / 2
    size = np.nansum(sizes, axis=1) / max(np.isfinite(sizes[0]).sum(), 1)
    cells = (centres.T - np.fmin.reduce(centres, axis=1)) / np.where(size, size, 1)
    return np.nan_to_num(cells.T + 1e-6, nan=-1).clip(max=2**30)


def _is_normalised(corners: Floats, vertices: Floats, voxel: float) -> bool:
    """Tell whether the flat sheet is about one voxel wide, though the mesh is much larger."""
    span = max(np.fmax.reduce(own) - np.fmin.reduce(own) for own in corners.reshape(-1, 2).T)
    return bool(span < 1.1 and np.ptp(vertices, axis=0).max() > 2 * voxel)


def _shared_edges(vertices: Floats, faces: Leaves, corners: Floats, has_uv: bool) -> Any:
    """Number each face's edges by their middles in space and on the flat sheet.

    So faces are neighbours though a file repeats its vertices, but not across a seam.
    """
    if not has_uv:
        return np.zeros(faces.shape, int), 1
    x, y, z = vertices.T
    keys = (x + np.pi * y + np.e * z)[faces] + 1j * (corners[..., 0] + np.pi * corners[..., 1])
    numbers, middles = pd.factorize((keys + keys[:, [1, 2, 0]]).ravel())
    return numbers.reshape(-1, 3), len(middles)


@kernel
def _measure(
    vertices: Floats,
    faces: Leaves,
    columns: int,
    corners: Floats,
    step_u: float,
    step_v: float,
    edges: Any,
    edge_count: int,
) -> tuple[NDArray[np.float32], Bools]:
    """Give each face's stretch, scale and angle error, and whether it is folded.

    A grid has ``columns``, and any other mesh its faces' flat ``corners`` and numbered ``edges``.
    """
    values, folded = np.full((3, len(faces)), np.nan, np.float32), np.zeros(len(faces), np.bool_)
    normals, seen = np.empty((len(faces), 3)), np.zeros(edge_count, np.int32)
    for i in range(len(faces)):
        first, second, third = faces[i, 0] + 0, faces[i, 1] + 0, faces[i, 2] + 0  # in 64 bits
        a, b = vector_at(vertices, first), vector_at(vertices, second)
        c = vector_at(vertices, third)
        # A grid's edges are 3 × the vertex to their left or above, + 0 across, 1 down, 2 diagonal.
        if not columns:
            u, v = _tangents(minus(b, a), minus(c, a), corners[i])
            own = edges[i, 0], edges[i, 1], edges[i, 2]
        elif third < first:  # bottom left, top left, top right
            u, v, own = minus(c, b), minus(a, b), (3 * second, 3 * second + 1, 3 * first + 2)
        else:  # bottom left, top right, bottom right
            u, v, own = minus(c, a), minus(c, b), (3 * first, 3 * second + 1, 3 * first + 2)
        if np.isnan(u[0]):
            continue
        normal = cross(u, v)
        size, skew = np.sqrt(dot(normal, normal)), dot(u, v)
        values[2, i] = np.degrees(np.arctan2(abs(skew), size)) if size else 90
        # The singular values' sum and difference, from the first fundamental form.
        e, g, area = dot(u, u) / step_u**2, dot(v, v) / step_v**2, size / (step_u * step_v)
        both = np.sqrt(e + g + 2 * area)
        apart = np.hypot(e - g, 2 * skew / (step_u * step_v)) / both if both else 0.0
        values[0, i], values[1, i] = (both + (apart if both > 2 else -apart)) / 2, np.sqrt(area)
        if not size:
            continue
        normals[i, 0], normals[i, 1], normals[i, 2] = along(_ORIGIN, 1 / size, normal)
        for edge in own:
            other, seen[edge] = seen[edge] - 1, i + 1
            if other >= 0 and dot(vector_at(normals, i), vector_at(normals, other)) < -1e-3:
                folded[i] = folded[other] = True
    return values, folded


@kernel
def _tangents(ab: Vector, ac: Vector, flat: Floats) -> tuple[Vector, Vector]:
    """Return the steps in space for one unit of u and of v, or 0 if the flat face has no area."""
    bu, bv = flat[1, 0] - flat[0, 0], flat[1, 1] - flat[0, 1]
    cu, cv = flat[2, 0] - flat[0, 0], flat[2, 1] - flat[0, 1]
    det = bu * cv - cu * bv
    if det == 0:
        return _ORIGIN, _ORIGIN
    u = along(along(_ORIGIN, cv / det, ab), -bv / det, ac)
    return u, along(along(_ORIGIN, bu / det, ac), -cu / det, ab)


def pooled(meshes: Sequence[Flattening]) -> dict[str, Any]:
    """Add the sums of some meshes, and find the median of their scales."""
    sums = {name: sum(mesh.sums[name] for mesh in meshes) for name in meshes[0].sums}
    scales = np.concatenate([mesh.scales for mesh in meshes])
    is_known = len(scales) and not sums["unscaled_area"]
    return sums | {"scale_ratio": np.median(scales, overwrite_input=True) if is_known else np.nan}


def by_mesh(meshes: Delayed, names: Sequence[str]) -> dict[str, xr.Variable]:
    """Label each mesh's figures: over ``mesh_name``, and as one text, which an archive keeps."""
    found, variables = dask.delayed(_tabulate)(meshes, tuple(names)), {}
    for metric in ISOMETRY_METRICS:
        values = da.from_delayed(dask.delayed(getitem)(found, metric.name), (len(names),), float)
        attrs = {"long_name": metric.definition}
        variables[f"mesh_{metric.name}"] = xr.Variable("mesh_name", values, attrs)
    text = da.from_delayed(dask.delayed(getitem)(found, BY_MESH), (), meta=np.empty((), object))
    return variables | {BY_MESH: xr.Variable((), text, {"long_name": "each mesh's figures"})}


def _tabulate(meshes: Sequence[Flattening], names: Sequence[str]) -> Mapping[str, Any]:
    rows: dict[str, dict[str, Any]] = {name: {} for name in names}
    for mesh in meshes:
        sums, row = pooled([mesh]), rows[mesh.name]
        for m in ISOMETRY_METRICS:
            row[m.name] = float(m.formula(sums) if m.formula else sums[m.name])
        row |= {"area_voxels2": sums["area"], "not_measured": mesh.cause or None}
    columns = {m.name: np.array([row[m.name] for row in rows.values()]) for m in ISOMETRY_METRICS}
    return columns | {BY_MESH: np.array(json.dumps(json_ready(rows)), object)}
