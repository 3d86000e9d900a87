"""Each face of a surface against all the others, one pack of meshes at a time."""

import math
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.metrics import Floats, Sums
from ...core.options import takes
from ...core.table import Columns
from ...mesh.boxes import build_tree
from ...mesh.contacts import lower_gaps, mark_crossings
from ...mesh.files.stamps import VOXEL_UM
from ...mesh.measures import face_areas, faces_in, weighted_median
from ...mesh.nearest import Pack, load_near, packs_of
from ...mesh.surface import GridMesh, Mesh, Surface
from ...mesh.triangles import leaf_boxes
from .declaration import CHECK, CheckOptions
from .results import PLACES, checked_surface, in_grid, surface_result

_DETAILS = {
    "face_area": ("f8", "area, in square voxels"),
    "crossing": ("?", "whether it passes through another face"),
    "gap_voxels": ("f8", "distance along the normal to another layer, or NaN beyond max_gap"),
    "doubled": ("?", "whether that is under min_gap"),
    "stretch": ("f4", "of its two grid edges, the stretch that is further from 1"),
}


@takes(CheckOptions)
def surface_checks(surface: Surface, **options: Any) -> xr.Dataset:
    r"""Measure a surface's area, and where it crosses, doubles or stretches itself.

    A face crosses if it passes through one with which it shares no vertex. Its gap is the distance
    from its centre along its normal to the nearest other layer, on either side. A grid edge's
    stretch is ``length / median length of its direction in that mesh``. Bridges are no faces.

    Parameters
    ----------
    surface
        From `read_surface`.
    **options
        ``min_gap`` (2), under which a face is doubled, and ``max_gap`` (100), in voxels;
        ``voxel_um``, for ``area_cm2`` where the meshes have no stamp; and ``metrics``.

    Returns
    -------
    xarray.Dataset
        Lazy. The figures by area, and over ``face``: ``face_area``, ``crossing``, ``gap_voxels``,
        ``doubled``, ``stretch``, ``xyz``, ``mesh``, ``row`` and ``column``.

    Examples
    --------
    >>> from pathlib import Path
    >>> corners = "".join(f"v 0 0 {z}\nv 4 0 {z}\nv 0 4 {z}\nf -3 -2 -1\n" for z in (5, 6))
    >>> _ = Path("twice.obj").write_text(corners)
    >>> checks = ps.surface_checks(ps.read_surface("twice.obj", volume_root="scan", level=0))
    >>> float(checks.area_voxels2), float(checks.doubled_area_share), checks.gap_voxels.values
    (16.0, 1.0, array([1., 1.]))
    """
    chosen, stamped = CheckOptions.from_dict(options), checked_surface(surface).stamp.get(VOXEL_UM)
    if chosen.voxel_um and stamped and not math.isclose(chosen.voxel_um, stamped, rel_tol=0.01):
        raise InputError(
            f"The meshes are stamped with voxels of {stamped:g} µm. Leave voxel_um out."
        )
    numbers = {name: number for number, name in enumerate(surface.names)}
    packs = packs_of(surface.parts)
    shared = dask.delayed((packs, numbers, chosen), traverse=False)
    sizes = [sum(p.outline.triangles for p in pack.parts if p.beside is None) for pack in packs]
    blocks = [(size, dask.delayed(_check_pack)(i, shared)) for i, size in enumerate(sizes) if size]
    parts = [dask.delayed(_for_figures)(block) for _, block in blocks]
    figures = dask.delayed(_figures)(parts, chosen.voxel_um or stamped or 0)
    return surface_result(CHECK, chosen, surface, figures, blocks, _DETAILS | dict(PLACES))


def _check_pack(own: int, shared: tuple[Sequence[Pack], dict[str, int], CheckOptions]) -> Columns:
    packs, numbers, options = shared
    meshes = [(part, mesh := part.load(), mesh.cut()[0]) for part in packs[own].parts]
    firsts = np.cumsum([0, *(len(mesh.vertices) for _, mesh, _ in meshes)], dtype=np.int32)
    vertices = np.concatenate([mesh.vertices for _, mesh, _ in meshes])
    cut = [cut for *_, cut in meshes]
    leaves = np.concatenate([np.where(c < 0, c, c + n) for c, n in zip(cut, firsts, strict=False)])
    boxes, tiles = leaf_boxes(vertices, leaves), [p.outline.tiles[:, :6] for p in packs[own].parts]
    crossing, gaps = np.zeros(leaves.shape[:2], bool), np.full(leaves.shape[:2], np.inf)

    def against(
        their_vertices: Floats, their_leaves: Any, their_boxes: Floats, itself: bool
    ) -> None:
        others = their_vertices, their_leaves, *build_tree(their_boxes)
        mark_crossings(vertices, leaves, boxes, others, itself, crossing)
        lower_gaps(vertices, leaves, others, itself, options.max_gap, gaps)

    against(vertices, leaves, boxes, True)
    reach = build_tree(np.vstack(tiles) + options.max_gap * np.repeat([-1, 1], 3))[0]
    for other in sorted(range(len(packs)), key=lambda other: abs(other - own))[1:]:
        if near := load_near(packs[other], reach):
            against(near.vertices, near.leaves, leaf_boxes(near.vertices, near.leaves), False)

    real = np.repeat([part.beside is None for part, *_ in meshes], list(map(len, cut)))
    real = real[:, None] & (leaves[..., 0] >= 0)
    described = [_faces(m, c, numbers[p.name]) for p, m, c in meshes if p.beside is None]
    block = {name: np.concatenate([one[name] for one in described]) for name in described[0]}
    block |= {"crossing": crossing[real], "doubled": gaps[real] < options.min_gap}
    block["gap_voxels"] = np.where(gaps[real] < np.inf, gaps[real], np.nan)
    kinds = _DETAILS | dict(PLACES) | {"edges": ("f4", "")}
    return {name: values.astype(kinds[name][0], copy=False) for name, values in block.items()}


def _faces(mesh: Mesh, leaves: Any, number: int) -> dict[str, Any]:
    faces = faces_in(leaves)
    found: dict[str, Any] = {"face_area": face_areas(mesh.vertices, faces), "edges": np.empty(0)}
    found["xyz"] = sum(mesh.vertices[corner] for corner in faces.T) / np.float64(3)
    if not isinstance(mesh, GridMesh):
        return found | in_grid(mesh, number, faces[:, 0]) | {"stretch": np.full(len(faces), np.nan)}
    # A quad's first triangle has its top and left edges, and the second its bottom and right.
    columns = mesh.xyz.shape[1]
    quads, second = faces[:, 0] - columns, faces[:, 2] > faces[:, 0]
    stretches, edges = [], []
    for starts, step in (quads + second * columns, 1), (quads + second, columns):
        lengths = np.linalg.norm(mesh.vertices[step:] - mesh.vertices[:-step], axis=1)
        each_once = lengths[np.bincount(starts, minlength=len(lengths)) > 0]
        median = np.median(each_once) or np.nan
        stretches.append(lengths[starts] / median)
        edges.append(each_once / median)
    further = abs(stretches[0] - 1) > abs(stretches[1] - 1)
    found |= {
        "stretch": np.where(further, stretches[0], stretches[1]),
        "edges": np.concatenate(edges),
    }
    return found | in_grid(mesh, number, quads)


def _for_figures(block: Columns) -> tuple[Floats, tuple[Floats, Floats], Floats]:
    areas, known = block["face_area"], ~np.isnan(block["gap_voxels"])
    sums = [
        areas.sum(),
        block["crossing"].sum(),
        areas @ block["crossing"],
        areas @ block["doubled"],
    ]
    return np.array(sums), (block["gap_voxels"][known], areas[known]), block["edges"]


def _figures(parts: Sequence[Any], voxel_um: float) -> Sums:
    sums, gaps, edges = zip(*parts, strict=True)
    figures = dict(
        zip(
            ("area", "crossing_count", "crossing_area", "doubled_area"),
            np.sum(sums, 0),
            strict=True,
        )
    )
    stretch = np.concatenate([own[~np.isnan(own)] for own in edges])
    low, high = (
        np.percentile(stretch, [5, 95], overwrite_input=True) if len(stretch) else [np.nan] * 2
    )
    figures |= {"stretch_p05": low, "stretch_p95": high, "median_gap_voxels": weighted_median(gaps)}
    return figures | {"metric_area": figures["area"] * (voxel_um * 1e-4) ** 2}
