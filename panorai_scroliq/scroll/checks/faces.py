"""Each face of a surface check_against all the others, one pack of meshes at a time."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.metrics import Bools, Floats, Indices, Sums
from ...core.options import takes
from ...core.table import Columns
from ...mesh.boxes import build_tree
from ...mesh.contacts import Layers, lower_gaps, mark_crossings
from ...mesh.files.stamps import VOXEL_UM
from ...mesh.measures import face_areas, faces_in, weighted_median
from ...mesh.nearest import Pack, load_near, packs_of
from ...mesh.surface import GridMesh, Mesh, Surface, SurfacePart, concatenate_meshes
from ...mesh.triangles import Leaves
from .declaration import CHECK, CheckOptions
from .results import OF_FACES, checked_surface, in_grid, surface_result

Overlaps = Mapping[str, Sequence[tuple[int, Indices]]]
"""By mesh: the number of each of its ends that overlap, as `Layers` has it, and the cells."""


@takes(CheckOptions)
def surface_checks(surface: Surface, **options: Any) -> xr.Dataset:
    r"""Measure a surface's area, and where it crosses, doubles or stretches itself.

    A face crosses if it passes through one with which it shares no vertex. Its gap is the distance
    from its centre along its normal to the nearest other layer, on either side. A grid edge's
    stretch is ``length / median length of its direction in that mesh``. Bridges are no faces.
    Two ends that overlap are one layer.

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
    shared = dask.delayed((packs, _overlaps_by_mesh(surface), numbers, chosen), traverse=False)
    sizes = [sum(p.outline.triangles for p in pack.parts if p.beside is None) for pack in packs]
    blocks = [(size, dask.delayed(_check_pack)(i, shared)) for i, size in enumerate(sizes) if size]
    parts = [dask.delayed(_reduce_pack)(block) for _, block in blocks]
    figures = dask.delayed(_combine_packs)(parts, chosen.voxel_um or stamped or 0)
    return surface_result(CHECK, chosen, surface, figures, blocks, OF_FACES)


def soundness(surface: Surface, min_gap: float = CheckOptions.min_gap) -> Delayed:
    """Return, lazily, the ``area``, and the ``sound_area`` that neither crosses nor doubles.

    They are those of `surface_checks`, but no gap is measured, and nothing is kept of a face.
    """
    packs = packs_of(surface.parts)
    shared = dask.delayed((packs, _overlaps_by_mesh(surface)), traverse=False)
    sums = [dask.delayed(_sound_area)(own, shared, min_gap) for own in range(len(packs))]
    return dask.delayed(_add)(sums)


def _sound_area(own: int, shared: tuple[Sequence[Pack], Overlaps], min_gap: float) -> Sums:
    meshes, crossing, gaps = _search_pack(own, *shared, min_gap, every_gap=False)
    areas = [face_areas(mesh.vertices, faces_in(cut)) for _, mesh, cut in meshes]
    area = np.concatenate([[], *areas])
    return {"area": area.sum(), "sound_area": area[~crossing & (gaps >= min_gap)].sum()}


def _add(sums: Sequence[Sums]) -> dict[str, float]:
    return {name: float(sum(own[name] for own in sums)) for name in sums[0]}


def _search_pack(
    own: int, packs: Sequence[Pack], overlaps: Overlaps, max_gap: float, every_gap: bool = True
) -> tuple[list[tuple[SurfacePart, Mesh, Leaves]], Bools, Floats]:
    """Check the faces of one pack against themselves, and against the near tiles of all others.

    Return its meshes with their leaves, and for each face whether it crosses, and its gap.
    """
    parts = packs[own].parts
    meshes = [part.load() for part in parts]
    cuts = [mesh.cut()[0] for mesh in meshes]
    vertices, leaves = concatenate_meshes([mesh.vertices for mesh in meshes], cuts)
    layers = Layers.of(vertices, leaves, _overlaps_at_vertices(parts, meshes, overlaps))
    bits, gaps = np.zeros(len(leaves), np.uint8), np.full(leaves.shape[:2], np.inf)

    def check_against(others: Layers) -> Bools:
        mark_crossings(layers, others, others is layers, bits)
        crossing = np.unpackbits(bits[:, None], axis=1, bitorder="little").view(bool)
        if not every_gap:
            gaps[crossing] = 0  # which is searched no further
        lower_gaps(layers, others, others is layers, max_gap, gaps)
        return crossing

    crossing, tiles = check_against(layers), [part.outline.tiles[:, :6] for part in parts]
    reach = build_tree(np.vstack(tiles) + max_gap * np.repeat([-1, 1], 3))[0]
    for other in sorted(range(len(packs)), key=lambda other: abs(other - own))[1:]:
        if near := load_near(packs[other], reach):
            loaded = np.searchsorted(packs[other].numbers, near.parts[:, 0])
            ends = _overlaps_at_vertices(
                [packs[other].parts[i] for i in loaded], near.meshes, overlaps
            )
            crossing = check_against(Layers.of(near.vertices, near.leaves, ends))

    of_file = [part.beside is None for part in parts]  # a bridge has no faces
    is_face = np.repeat(of_file, list(map(len, cuts)))[:, None] & (leaves[..., 0] >= 0)
    files = list(compress(zip(parts, meshes, cuts, strict=True), of_file))
    return files, crossing[is_face], gaps[is_face]


def _overlaps_by_mesh(surface: Surface) -> Overlaps:
    found = defaultdict(list)
    for number, seam in enumerate(surface.seams, 1):
        if seam.overlaps:
            for name, cells, sign in zip(seam.names, seam.cells, (1, -1), strict=True):
                found[name].append((sign * number, cells))
    return dict(found)


def _overlaps_at_vertices(
    parts: Sequence[SurfacePart], meshes: Sequence[Mesh], overlaps: Overlaps
) -> NDArray[np.int32]:
    found = [np.zeros(len(mesh.vertices), np.int32) for mesh in meshes]
    for part, mesh, own in zip(parts, meshes, found, strict=True):
        for end, cells in overlaps.get(part.name, ()) if part.beside is None else ():
            if isinstance(mesh, GridMesh):
                own[np.add.outer(cells, [0, 1, mesh.xyz.shape[1], mesh.xyz.shape[1] + 1])] = end
            else:
                own[mesh.faces[cells]] = end
    return np.concatenate(found)


def _check_pack(
    own: int, shared: tuple[Sequence[Pack], Overlaps, dict[str, int], CheckOptions]
) -> Columns:
    packs, overlaps, numbers, options = shared
    meshes, crossing, gaps = _search_pack(own, packs, overlaps, options.max_gap)
    described = [_describe_faces(mesh, cut, numbers[part.name]) for part, mesh, cut in meshes]
    block = {name: np.concatenate([one[name] for one in described]) for name in described[0]}
    block |= {"crossing": crossing, "doubled": gaps < options.min_gap}
    block["gap_voxels"] = np.where(gaps < np.inf, gaps, np.nan)
    kinds = OF_FACES | {"edges": ("f4", "")}
    return {name: values.astype(kinds[name][0], copy=False) for name, values in block.items()}


def _describe_faces(mesh: Mesh, leaves: Leaves, number: int) -> dict[str, Any]:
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
    found["stretch"] = np.where(further, stretches[0], stretches[1])
    found["edges"] = np.concatenate(edges)
    return found | in_grid(mesh, number, quads)


def _reduce_pack(block: Columns) -> tuple[Sums, tuple[Floats, Floats], Floats]:
    """Keep of a pack's faces only the sums, the gaps with their areas, and the edges' stretch."""
    areas, known = block["face_area"], ~np.isnan(block["gap_voxels"])
    sums = {f"{name}_area": areas @ block[name] for name in ("crossing", "doubled")}
    sums |= {"area": areas.sum(), "crossing_count": block["crossing"].sum(dtype=float)}
    sums["sound_area"] = areas[~block["crossing"] & ~block["doubled"]].sum()
    return sums, (block["gap_voxels"][known], areas[known]), block["edges"]


def _combine_packs(
    packs: Sequence[tuple[Sums, tuple[Floats, Floats], Floats]], voxel_um: float
) -> Sums:
    sums, gaps, edges = zip(*packs, strict=True)
    figures = {name: sum(own[name] for own in sums) for name in sums[0]}
    stretch = np.concatenate([own[~np.isnan(own)] for own in edges])
    low, high = (
        np.percentile(stretch, [5, 95], overwrite_input=True) if len(stretch) else [np.nan] * 2
    )
    figures |= {"stretch_p05": low, "stretch_p95": high, "median_gap_voxels": weighted_median(gaps)}
    return figures | {"metric_area": figures["area"] * (voxel_um * 1e-4) ** 2}
