"""Sampling a volume along a surface's normals, with each chunk that they reach read once.

Interpolation is linear. So a sample among the voxels of several chunks is the sum of what each of
them gives, and no chunk needs its neighbours.
"""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import dask
import dask.array as da
import google_crc32c
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.canonical import canonical_json
from ...core.errors import InputError
from ...core.jit import kernel
from ...core.metrics import Bools, Floats, Indices, Sums
from ...core.table import Columns
from ...mesh.measures import Vertices
from ...mesh.surface import Surface, SurfacePart
from ..declaration import CONTROL_TOLERANCES
from .declaration import SUPPORT, SupportOptions
from .results import CHUNKS_READ, OF_VERTICES, PLACEMENT, in_grid, surface_result
from .span import Span

TASKS = 64


@dataclass(frozen=True)
class _Plan:
    """All vertices, and which of them reach each chunk."""

    columns: Columns
    lines: tuple[Floats, Floats, Floats, Floats]
    """In the volume's voxels, as z, y, x: starts, directions, each draw's shift, and the steps."""
    chunks: Indices
    members: Sequence[Indices]
    probes: Indices
    """The single voxels that the span asks for."""
    probes_in: Sequence[Indices]


def support_of(surface: Surface, volume: Any, options: SupportOptions) -> xr.Dataset:
    """Return the lazy result. The volume is what ``open_volume`` gives."""
    _require_overlap(surface, volume, options.volume_level)
    shared = dask.delayed((volume, options), traverse=False)
    meshes = [dask.delayed(part, traverse=False) for part in surface.meshes]
    parts = dask.delayed(surface.parts, traverse=False)
    span = dask.delayed(Span.of)(parts, shared) if options.explained_samples else None
    plan = dask.delayed(_plan)(
        [dask.delayed(_vertices)(m, i) for i, m in enumerate(meshes)], span, shared
    )
    tasks = [dask.delayed(_sample, nout=4)(plan, task, shared) for task in range(TASKS)]
    found, marked, checksums, absent = zip(*tasks, strict=True)
    block = dask.delayed(_gather)(plan, found, absent, shared)
    count = sum(part.outline.corners for part in surface.meshes)
    figures = dask.delayed(_figures)(block, span, marked, shared)
    read = da.from_delayed(dask.delayed(_as_json)(checksums, shared), (), meta=np.empty((), object))
    further = {CHUNKS_READ: xr.Variable((), read, {"long_name": "CRC32C of each chunk read"})}
    return surface_result(
        SUPPORT, options, surface, figures, [(count, block)], OF_VERTICES, **further
    )


def _as_json(checksums: Sequence[dict[str, int]], shared: tuple[Any, SupportOptions]) -> Any:
    volume, options = shared
    read: dict[str, Any] = dict(ChainMap(*checksums))
    if volume.scale != (2**options.volume_level,) * 3 or any(volume.origin):
        read[PLACEMENT] = {"scale": list(volume.scale), "origin": list(volume.origin)}
    return np.array(canonical_json(read), object)


def _require_overlap(surface: Surface, volume: Any, level: int) -> None:
    tiles = np.vstack([part.outline.tiles[:, :6] for part in surface.meshes])
    low, high = volume.indices(tiles[:, :3]), volume.indices(tiles[:, 3:])

    def meets(shape: Sequence[int], factor: int = 1) -> bool:
        return bool(((low <= (np.array(shape) - 1) * factor) & (high >= 0)).all(axis=1).any())

    if meets(shape := volume.shape):
        return
    causes = ["its axes may be x, y, z, and must be z, y, x"] if meets(shape[::-1]) else []
    levels = [n for n in range(level + 1, 11) if meets(shape, 2 ** (n - level))]
    causes += [
        f"it may be of level {n} or above (--volume-level, or --volume-scale for a pyramid that "
        "starts coarse), or --level too high"
        for n in levels[:1]
    ]
    raise InputError(
        f"The surface, from {tiles[:, :3].min(0).round().tolist()} in x, y, z, lies wholly outside "
        f"the volume of the shape {shape} at level {level}, whose voxels of {volume.scale} start "
        f"at {volume.origin} in z, y, x: {'; or '.join(causes) or 'it may be of another scan'}."
    )


def _vertices(part: SurfacePart, number: int) -> Columns:
    found = Vertices.of(mesh := part.load(), mesh.cut()[0])
    places = {n: v.astype("i4") for n, v in in_grid(mesh, number, found.numbers).items()}
    return places | {"xyz": found.xyz, "vertex_area": found.areas, "normal": found.normals}


def _plan(
    meshes: Sequence[Columns], span: Span | None, shared: tuple[Any, SupportOptions]
) -> _Plan:
    volume, options = shared
    columns = {name: np.concatenate([mesh[name] for mesh in meshes]) for name in meshes[0]}
    shape, size, scale = np.array(volume.shape), np.array(volume.chunks), min(volume.scale)
    # Steps are counted in the shortest side of a voxel, and along the scan's own normal.
    normals = np.ascontiguousarray(columns.pop("normal")[:, ::-1] * np.divide(scale, volume.scale))
    starts = volume.indices(columns["xyz"])
    columns["inside"] = ((starts >= 0) & (starts <= shape - 1)).all(axis=1)
    reach, rng = options.tolerance / scale, np.random.default_rng(options.control_seed)
    shifts = rng.uniform(-1, 1, (len(starts), 1 + options.control_draws))
    shifts *= CONTROL_TOLERANCES * reach
    shifts[:, 0] = 0
    steps = np.arange(-int(2 * reach), int(2 * reach) + 1) / 2
    lines = np.ascontiguousarray(starts), normals, shifts, steps
    chunks, vertices = _reached(lines, shape, size)
    probes = span.probes.reshape(-1, 3) if span else np.empty((0, 3), np.int64)
    probed = np.ravel_multi_index(tuple((probes // size).T), grid := -(-shape // size))
    needed = np.union1d(chunks, probed)

    def by_chunk(items: Indices, own: Indices) -> list[Indices]:
        order = np.argsort(own, kind="stable")
        return np.split(items[order], np.searchsorted(own[order], needed[1:]))

    corners = np.stack(np.unravel_index(needed, grid), axis=1) * size
    probes_in = by_chunk(np.arange(len(probes)), probed)
    return _Plan(columns, lines, corners, by_chunk(vertices, chunks), probes, probes_in)


@kernel
def _reached(lines: Any, shape: Indices, size: Indices) -> tuple[Indices, Indices]:
    """Pair each vertex with the chunks that the box of its samples meets."""
    starts, normals, shifts, steps = lines
    chunks, vertices, grid = [0], [0], -(-shape // size)
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for i in range(len(starts)):
        back, ahead = shifts[i].min() + steps[0], shifts[i].max() + steps[-1]
        for axis in range(3):
            a, b = (
                starts[i, axis] + back * normals[i, axis],
                starts[i, axis] + ahead * normals[i, axis],
            )
            low[axis] = max(np.floor(min(a, b)), 0) // size[axis]
            high[axis] = min(np.ceil(max(a, b)), shape[axis] - 1) // size[axis] + 1
        for z in range(low[0], high[0]):
            for y in range(low[1], high[1]):
                for x in range(low[2], high[2]):
                    chunks.append((z * grid[1] + y) * grid[2] + x)
                    vertices.append(i)
    return np.array(chunks)[1:], np.array(vertices)[1:]


def _above(threshold: float) -> float:
    """Keep a value that equals the threshold from passing it by rounding."""
    return threshold + 1e-12 * abs(threshold)


def _sample(
    plan: _Plan, task: int, shared: tuple[Any, SupportOptions]
) -> tuple[list[Any], list[Indices], dict[str, int], bool]:
    """Sample some chunks. Add the probes on sheet, the checksums, and whether none may exist."""
    volume, options = shared
    found, marked, checksums, absent = [], [], {}, True
    for i in np.array_split(np.arange(len(plan.chunks)), TASKS)[task]:
        corner = plan.chunks[i]
        values = volume[tuple(map(slice, corner.tolist(), (corner + volume.chunks).tolist()))]
        box = " ".join(f"{low}+{size}" for low, size in zip(corner, values.shape, strict=True))
        checksums[box] = google_crc32c.value(np.ravel(values).view(np.uint8))
        absent = absent and volume.may_be_absent(values)
        if options.threshold < 0 or values.any():
            values = values if values.dtype in ("u1", "u2", "f4") else values.astype(np.float64)
            values = np.nan_to_num(values) if values.dtype.kind == "f" else values
            where = corner, np.array(volume.shape), plan.members[i]
            values, limit = np.ascontiguousarray(values), _above(options.threshold)
            found.append((plan.members[i], *_in_chunk(values, *where, plan.lines, limit)))
            own = plan.probes_in[i]
            marked.append(own[values[*(plan.probes[own] - corner).T].astype(float) > limit])
    return found, marked, checksums, absent


@kernel
def _in_chunk(
    values: NDArray[Any],
    corner: Indices,
    shape: Indices,
    members: Indices,
    lines: Any,
    limit: float,
) -> tuple[Bools, Indices, Floats]:
    """Return which draws are supported here, and the numbers and parts of samples on a border."""
    starts, normals, shifts, steps = lines
    draws, (depth, height, width) = shifts.shape[1], values.shape
    supported, samples, parts = np.zeros((len(members), draws), np.bool_), [0], [0.0]
    for row, i in enumerate(members):
        for draw in range(draws):
            for number, step in enumerate(steps):
                t = shifts[i, draw] + step
                z = starts[i, 0] + t * normals[i, 0]
                y = starts[i, 1] + t * normals[i, 1]
                x = starts[i, 2] + t * normals[i, 2]
                if min(z, y, x) < 0 or z > shape[0] - 1 or y > shape[1] - 1 or x > shape[2] - 1:
                    continue
                c, b, a = int(z) - corner[0], int(y) - corner[1], int(x) - corner[2]
                z, y, x = z - int(z), y - int(y), x - int(x)
                total, found = 0.0, 0
                for k in range(max(c, 0), min(c + 2, depth)):
                    for j in range(max(b, 0), min(b + 2, height)):
                        weight = (z if k > c else 1 - z) * (y if j > b else 1 - y)
                        for h in range(max(a, 0), min(a + 2, width)):
                            total += weight * (x if h > a else 1 - x) * values[k, j, h]
                            found += 1
                if found == 8 and total > limit:
                    supported[row, draw] = True
                    break
                if 0 < found < 8 and (total != 0 or limit < 0):
                    samples.append((i * draws + draw) * len(steps) + number)
                    parts.append(total)
    return supported, np.array(samples)[1:], np.array(parts)[1:]


def _gather(
    plan: _Plan,
    tasks: Sequence[list[Any]],
    absent: Sequence[bool],
    shared: tuple[Any, SupportOptions],
) -> Columns:
    volume, threshold = shared[0], shared[1].threshold
    if len(plan.chunks) and all(absent):
        volume.require_a_chunk()
    _, _, shifts, steps = plan.lines
    supported, chunks = np.zeros(shifts.shape, bool), [one for task in tasks for one in task]
    for members, own, _, _ in chunks:
        supported[members] |= own
    if chunks:
        samples, parts = (np.concatenate([one[i] for one in chunks]) for i in (2, 3))
        samples, which = np.unique(samples, return_inverse=True)
        supported.flat[samples[np.bincount(which, parts) > _above(threshold)] // len(steps)] = True
    return {**plan.columns, "supported": supported[:, 0], "control": supported[:, 1:].mean(axis=1)}


def _figures(
    block: Columns,
    span: Span | None,
    tasks: Sequence[list[Indices]],
    shared: tuple[Any, SupportOptions],
) -> Sums:
    areas = block["vertex_area"]
    parts = {f"{name}_area": areas @ block[name] for name in ("inside", "supported", "control")}
    if span:
        marked = np.zeros(span.probes.size // 3, bool)
        for own in chain(*tasks):
            marked[own] = True
        parts |= span.figures(marked, shared[1])
    return parts | {"area": areas @ np.ones(len(areas))}
