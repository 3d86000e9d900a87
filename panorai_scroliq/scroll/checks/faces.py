"""Each face of a surface checked against all the others, one pack of meshes at a time."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from ...core.errors import InputError
from ...core.metrics import Bools, Floats, Indices, Sums
from ...core.options import takes
from ...core.table import Columns
from ...mesh.boxes import build_tree
from ...mesh.contacts import BETWEEN, MASKED, WITHIN, Layers, lower_gaps, mark_crossings
from ...mesh.files.stamps import VOXEL_UM
from ...mesh.measures import face_areas, faces_in, weighted_median
from ...mesh.nearest import Pack, load_near, packs_of
from ...mesh.surface import GridMesh, Mesh, Surface, SurfacePart, concatenate_meshes
from ...mesh.triangles import Leaves
from .declaration import CHECK, CROSSINGS, CheckOptions
from .isometry import Flattening, by_mesh, measure_flattening, pooled, textured
from .results import OF_FACES, checked_surface, in_grid, surface_result

Overlaps = Mapping[str, Sequence[tuple[int, Indices]]]
"""By mesh: the number of each of its ends that overlap, as `Layers` has it, and the cells."""


class _Search(NamedTuple):
    """What each pack's task needs of the whole surface."""

    packs: Sequence[Pack]
    overlaps: Overlaps
    numbers: Mapping[str, int]
    """Of each mesh. Those of one number count as one mesh."""
    options: CheckOptions


@takes(CheckOptions)
def surface_checks(surface: Surface, **options: Any) -> xr.Dataset:
    r"""Measure a surface's area, and where it crosses, doubles or is badly flattened.

    A face crosses if it passes through one with which it shares no vertex. Its gap is the distance
    from its centre along its normal to the nearest other layer, on either side. It is isometric
    if both singular values of the map from the flat sheet (the grid at the step ``1 / scale``, or
    texture coordinates) are within 5% of 1. Bridges are no faces.
    Two ends that overlap are one layer. Two faces of which one is in an ``overlap_mask.tif``
    neither cross nor double each other, and a face that only this saves is ``excused``.

    Parameters
    ----------
    surface
        From `read_surface`.
    **options
        ``min_gap`` (2), under which a face is doubled, and ``max_gap`` (100), in voxels;
        ``voxel_um``, for ``area_cm2`` where the meshes have no stamp; ``min_isometric``, a share
        under which the verdict fails; ``texture_size``, in voxels; and ``metrics``.

    Returns
    -------
    xarray.Dataset
        Lazy. The figures by area, and over ``face``: ``face_area``, ``crossing``, ``gap_voxels``,
        ``self_crossing``, ``between_crossing``, ``overlap_crossing``, ``doubled``, ``excused``,
        ``stretch``, ``distorted``, ``face_scale``, ``face_angle_error_deg``,
        ``folded``, ``xyz``, ``mesh``, ``row`` and ``column``. Over ``mesh_name``:
        ``mesh_isometric_area_share``, and so on for the flattening's other figures.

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
    packs = packs_of(textured(surface, chosen))
    shared = dask.delayed(
        _Search(packs, _overlaps_by_mesh(surface), numbers, chosen), traverse=False
    )
    sizes = [sum(p.outline.triangles for p in pack.parts if p.beside is None) for pack in packs]
    blocks = [(size, dask.delayed(_check_pack)(i, shared)) for i, size in enumerate(sizes) if size]
    parts = [dask.delayed(_reduce_pack)(block) for _, block in blocks]
    flat = dask.delayed(sum)([block["flattenings"] for _, block in blocks], [])
    figures = dask.delayed(_combine_packs)(parts, flat, chosen.voxel_um or stamped or 0)
    return surface_result(
        CHECK, chosen, surface, figures, blocks, OF_FACES, **by_mesh(flat, surface.names)
    )


def soundness(surface: Surface) -> Delayed:
    """Return, lazily, the ``area``, the ``sound_area`` and the ``excused_area``.

    They are those of `surface_checks`, but no gap is measured, and nothing is kept of a face.
    """
    packs, options = packs_of(surface.parts), CheckOptions(max_gap=CheckOptions.min_gap)
    search = _Search(packs, _overlaps_by_mesh(surface), dict.fromkeys(surface.names, 0), options)
    shared = dask.delayed(search, traverse=False)
    return dask.delayed(_add)([dask.delayed(_sound_area)(i, shared) for i in range(len(packs))])


def _sound_area(own: int, search: _Search) -> Sums:
    meshes, found = _search_pack(own, search, every_gap=False)
    areas = [face_areas(mesh.vertices, faces_in(cut)) for _, mesh, cut in meshes]
    return _areas(np.concatenate([[], *areas]), found)


def _areas(areas: Floats, found: Columns) -> dict[str, Any]:
    sound = areas[~found["crossing"] & ~found["doubled"]].sum()
    return {"area": areas.sum(), "sound_area": sound, "excused_area": areas[found["excused"]].sum()}


def _add(sums: Sequence[Sums]) -> dict[str, float]:
    return {name: float(sum(own[name] for own in sums)) for name in sums[0]}


def _search_pack(
    own: int, search: _Search, every_gap: bool = True
) -> tuple[list[tuple[SurfacePart, Mesh, Leaves]], Columns]:
    """Check the faces of one pack against themselves, and against the near tiles of all others.

    Return its meshes with their leaves, and each face's faults and gap.
    """
    packs, min_gap, max_gap = search.packs, search.options.min_gap, search.options.max_gap
    parts = packs[own].parts
    meshes = [part.load() for part in parts]
    cuts = [mesh.cut()[0] for mesh in meshes]
    vertices, leaves = concatenate_meshes([mesh.vertices for mesh in meshes], cuts)
    layers = _layers(search, parts, meshes, vertices, leaves)
    bits, gaps = np.zeros((len(leaves), 3), np.uint8), np.full(leaves.shape[:2], np.inf)
    doubled = np.zeros(gaps.shape, bool)

    def unpacked(*kinds: int) -> Bools:
        either = np.bitwise_or.reduce(bits[:, kinds], axis=1, keepdims=True)
        return np.unpackbits(either, axis=1, bitorder="little").view(bool)

    def check_against(others: Layers) -> None:
        mark_crossings(layers, others, itself := others is layers, bits)
        if not every_gap:  # which are searched no further
            crossing = unpacked(WITHIN, BETWEEN)
            gaps[crossing], doubled[crossing] = 0, True
        were_excused = ((gaps < min_gap) & ~doubled).any()
        lower_gaps(layers.unmasked(), others.unmasked(), itself, max_gap, gaps)
        near = (gaps < min_gap) & ~doubled
        if were_excused or layers.masked.any() or others.masked.any():
            lower_gaps(layers, others, itself, min_gap, counted := np.where(near, np.inf, 0))
            near &= counted < min_gap
        doubled[near] = True

    check_against(layers)
    tiles = np.vstack([part.outline.tiles[:, :6] for part in parts])
    reach = build_tree(tiles + max_gap * np.repeat([-1, 1], 3))[0]
    for other in sorted(range(len(packs)), key=lambda other: abs(other - own))[1:]:
        if near := load_near(packs[other], reach):
            numbers = np.searchsorted(packs[other].numbers, near.parts[:, 0])
            loaded = [packs[other].parts[i] for i in numbers]
            check_against(_layers(search, loaded, near.meshes, near.vertices, near.leaves))

    found = {"gap_voxels": np.where(gaps < np.inf, gaps, np.nan), "doubled": doubled}
    found |= {name: unpacked(kind) for kind, name in enumerate(CROSSINGS)}
    found["crossing"] = unpacked(WITHIN, BETWEEN)
    found["excused"] = (unpacked(MASKED) | (gaps < min_gap)) & ~found["crossing"] & ~doubled
    of_file = [part.beside is None for part in parts]  # a bridge has no faces
    is_face = np.repeat(of_file, list(map(len, cuts)))[:, None] & (leaves[..., 0] >= 0)
    files = list(compress(zip(parts, meshes, cuts, strict=True), of_file))
    return files, {name: values[is_face] for name, values in found.items()}


def _overlaps_by_mesh(surface: Surface) -> Overlaps:
    found = defaultdict(list)
    for number, seam in enumerate(surface.seams, 1):
        if seam.overlaps:
            for name, cells, sign in zip(seam.names, seam.cells, (1, -1), strict=True):
                found[name].append((sign * number, cells))
    return dict(found)


def _layers(
    search: _Search,
    parts: Sequence[SurfacePart],
    meshes: Sequence[Mesh],
    vertices: Floats,
    leaves: Leaves,
) -> Layers:
    """Note whose the leaves of joined meshes are, and where their vertices are meant to overlap."""
    firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    ends, in_mask = np.zeros(len(vertices), np.int32), np.zeros(len(vertices), bool)
    for part, mesh, first in zip(parts, meshes, firsts, strict=False):
        if isinstance(mesh, GridMesh) and mesh.in_mask is not None:
            in_mask[first : first + mesh.in_mask.size] = mesh.in_mask.ravel()
        for end, cells in search.overlaps.get(part.name, ()) if part.beside is None else ():
            if isinstance(mesh, GridMesh):
                corners = np.add.outer(cells, [0, 1, mesh.xyz.shape[1], mesh.xyz.shape[1] + 1])
            else:
                corners = mesh.faces[cells]
            ends[first + corners] = end
    numbers = np.array([search.numbers[part.name] for part in parts])
    owners = numbers[np.searchsorted(firsts, leaves[:, 0, 0], "right") - 1]
    return Layers.of(vertices, leaves, ends, owners, in_mask)


def _check_pack(own: int, search: _Search) -> dict[str, Any]:
    meshes, found = _search_pack(own, search)
    described = [_describe_faces(*mesh, search) for mesh in meshes]
    flattenings = [one.pop("flattening") for one in described]
    block = {name: np.concatenate([one[name] for one in described]) for name in described[0]}
    block |= found
    kinds = OF_FACES | {"edges": ("f4", "")}
    block = {name: values.astype(kinds[name][0], copy=False) for name, values in block.items()}
    return block | {"flattenings": flattenings}


def _describe_faces(
    part: SurfacePart, mesh: Mesh, leaves: Leaves, search: _Search
) -> dict[str, Any]:
    faces, number = faces_in(leaves), search.numbers[part.name]
    found: dict[str, Any] = {"face_area": face_areas(mesh.vertices, faces), "edges": np.empty(0)}
    found["xyz"] = sum(mesh.vertices[corner] for corner in faces.T) / np.float64(3)
    found |= measure_flattening(part.name, mesh, faces, found["face_area"], search.options)
    if not isinstance(mesh, GridMesh):
        return found | in_grid(mesh, number, faces[:, 0])
    # A quad's first triangle has its top and left edges, and the second its bottom and right.
    columns = mesh.xyz.shape[1]
    quads, second = faces[:, 0] - columns, faces[:, 2] > faces[:, 0]
    edges = []
    for starts, step in (quads + second * columns, 1), (quads + second, columns):
        lengths = np.linalg.norm(mesh.vertices[step:] - mesh.vertices[:-step], axis=1)
        each_once = lengths[np.bincount(starts, minlength=len(lengths)) > 0]
        edges.append(each_once / (np.median(each_once) or np.nan))
    found["edges"] = np.concatenate(edges)
    return found | in_grid(mesh, number, quads)


def _reduce_pack(block: Columns) -> tuple[Sums, tuple[Floats, Floats], Floats]:
    """Keep of a pack's faces only the sums, the gaps with their areas, and the edges' stretch."""
    areas, known = block["face_area"], ~np.isnan(block["gap_voxels"])
    sums = {f"{name}_area": areas @ block[name] for name in ("crossing", "doubled")}
    sums |= {f"{name}_count": block[name].sum(dtype=float) for name in ("crossing", *CROSSINGS)}
    sums |= _areas(areas, block)
    return sums, (block["gap_voxels"][known], areas[known]), block["edges"]


def _combine_packs(
    packs: Sequence[tuple[Sums, tuple[Floats, Floats], Floats]],
    flat: Sequence[Flattening],
    voxel_um: float,
) -> Sums:
    sums, gaps, edges = zip(*packs, strict=True)
    figures = pooled(flat) | {name: sum(own[name] for own in sums) for name in sums[0]}
    stretch = np.concatenate([own[~np.isnan(own)] for own in edges])
    low, high = (
        np.percentile(stretch, [5, 95], overwrite_input=True) if len(stretch) else [np.nan] * 2
    )
    figures |= {"stretch_p05": low, "stretch_p95": high, "median_gap_voxels": weighted_median(gaps)}
    return figures | {"metric_area": figures["area"] * (voxel_um * 1e-4) ** 2}
