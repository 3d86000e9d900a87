"""Joining grids whose end columns continue each other, and bridging the strip between them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..core.metrics import Floats, Indices
from .numbering import WindingLayout
from .surface import GridMesh, Seam, SurfacePart
from .turning import Rim, coinciding

MAX_ANGLE_DEG = 30
MAX_STEPS = 2
MAX_NUMBERED_STEPS = 4
"""How many column steps apart consecutive windings may end, in any direction."""
_CANDIDATES = 12
_TIE = 1e-3  # of a column step: files round their coordinates
FIRST, LAST = 0, 1


@dataclass(frozen=True, slots=True)
class Ends:
    """What joining needs of a grid. Arrays are over (side, row), from the first valid column."""

    name: str
    folder: str
    layout: WindingLayout
    declared: tuple[bool, bool]
    """Whether its files say that the columns run inward, and that the rows are reversed."""
    columns: int
    at: tuple[int, int]
    """The first and the last column that have a quad."""
    xyz: Floats
    steps: NDArray[np.float32]
    """From the column before each end to that end."""
    step: float
    """Their median length."""
    winding: Floats | None

    @classmethod
    def of(
        cls,
        mesh: GridMesh,
        name: str,
        folder: str,
        layout: WindingLayout,
        declared: tuple[bool, bool],
    ) -> Self:
        """Keep the ends of a grid that has a quad."""
        valid = ~np.isnan(mesh.xyz[..., 0])
        edges = valid[1:] & valid[:-1]
        first, last = np.flatnonzero((edges[:, 1:] & edges[:, :-1]).any(axis=0))[[0, -1]].tolist()
        at = first, last + 1
        xyz = mesh.xyz[:, at].swapaxes(0, 1)
        steps = (xyz - mesh.xyz[:, [first + 1, last]].swapaxes(0, 1)).astype(np.float32)
        winding = None if mesh.winding is None else mesh.winding[:, at].T
        lengths = np.linalg.norm(steps, axis=-1)
        step = float(np.median(lengths[~np.isnan(lengths)]))
        return cls(name, folder, layout, declared, mesh.xyz.shape[1], at, xyz, steps, step, winding)

    def cells(self, side: int, rows: Indices) -> Indices:
        """Return the quad at an end below each row, or above the last row."""
        return np.minimum(rows, self.xyz.shape[1] - 2) * self.columns + self.at[side] - side

    def downward(self, side: int, rows: Indices) -> Floats:
        """Return the direction in which the rows follow each other."""
        return np.nan_to_num(np.diff(self.xyz[side], axis=0))[rows.clip(0, len(self.xyz[0]) - 2)]


class _Join(NamedTuple):
    """Rows at one end of a grid, and those of another grid that continue them."""

    grids: tuple[int, int]
    sides: tuple[int, int]
    rows: tuple[Indices, Indices]
    weights: Floats


@dataclass
class Joined:
    """The grids of a surface, joined."""

    layouts: dict[str, WindingLayout] = field(default_factory=dict)
    """With the direction that a winding's neighbours show."""
    bridges: dict[str, list[SurfacePart]] = field(default_factory=lambda: defaultdict(list))
    seams: list[Seam] = field(default_factory=list)
    unjoined: list[str] = field(default_factory=list)
    """The windings that nothing joins to the next number."""
    declared: int = 0
    """The number of bridges that the names and the metadata alone would give."""
    as_declared: bool = True
    """Whether the bridges are exactly those."""


def join(grids: Sequence[Ends]) -> Joined:
    """Join consecutive windings, and then every other end that another continues."""
    if len(grids) > 1 and any(grid.layout.countdown for grid in grids):
        # Nothing tells whether they share one count, so only the geometry can compare them.
        grids = [
            replace(g, layout=WindingLayout(inward=g.layout.inward), winding=None)
            if g.layout.number is None
            else g
            for g in grids
        ]
    places = {(g.folder, g.layout.number): i for i, g in enumerate(grids)}
    following = [
        (i, places[folder, number + 1])
        for (folder, number), i in places.items()
        if number is not None and (folder, number + 1) in places
    ]
    alike = [(i, j) for i, j in following if grids[i].xyz.shape == grids[j].xyz.shape]
    grids = _directed(grids, alike)
    joined, joins = Joined({grid.name: grid.layout for grid in grids}, declared=len(alike)), []
    for i, j in alike:
        one, as_declared = _consecutive(grids, i, j)
        joins += [one] * bool(len(one.weights))
        joined.as_declared &= as_declared
    numbered = len(joins)
    joins += _continuing(grids, {end for j in joins for end in zip(j.grids, j.sides, strict=True)})
    for number, one in enumerate(joins):
        a, b = (grids[i] for i in one.grids)
        joined.seams.append(_seam(a, b, one))
        if (bridge := _bridge(a, b, one)).outline.triangles:
            joined.bridges[a.name].append(bridge)
            joined.as_declared &= number < numbered
    linked = {frozenset(one.grids) for one in joins if (np.diff(one.rows[0]) == 1).any()}
    joined.unjoined = [grids[i].name for i, j in following if {i, j} not in linked]
    return joined


def _facing(a: Ends, side: int, b: Ends, other: int) -> tuple[Indices, Floats]:
    """Return b's row for each of a's, in the order that fits, and their gaps in column steps."""
    rows = np.arange(a.xyz.shape[1])[:: -1 if a.declared[1] != b.declared[1] else 1]
    both = np.stack([rows, rows[::-1]])
    gaps = np.linalg.norm(b.xyz[other, both] - a.xyz[side], axis=-1)
    gaps /= (a.step + b.step) / 2 + 1e-30
    declared, reverse = np.where(gaps <= MAX_NUMBERED_STEPS, MAX_NUMBERED_STEPS - gaps, 0).sum(1)
    return both[best := int(reverse > declared + _TIE)], gaps[best]


def _directed(grids: Sequence[Ends], following: Sequence[tuple[int, int]]) -> list[Ends]:
    """Take the end of a winding that meets the next number for its outer one."""
    votes = np.zeros(len(grids))
    for i, j in following:
        a, b, meetings = grids[i], grids[j], []
        for side, other in product((FIRST, LAST), repeat=2):
            rows, gaps = _facing(a, side, b, other)
            opposed = np.einsum("ij,ij->i", a.steps[side], b.steps[other, rows]) < 0
            if (near := opposed & (gaps <= MAX_NUMBERED_STEPS)).any():
                unusual = (side == a.layout.inward) + (other != b.layout.inward)
                meetings.append((gaps[near].mean() + _TIE * unusual, side, other))
        if meetings:
            gap, side, other = min(meetings)
            votes[[i, j]] += np.array([0.5 - side, other - 0.5]) / (1 + gap)
    return [
        replace(grid, layout=replace(grid.layout, inward=bool(vote > 0))) if vote else grid
        for grid, vote in zip(grids, votes, strict=True)
    ]


def _consecutive(grids: Sequence[Ends], i: int, j: int) -> tuple[_Join, bool]:
    """Join the rows of a winding that end near the next one. Tell whether that is as declared."""
    a, b = grids[i], grids[j]
    sides = int(not a.layout.inward), int(b.layout.inward)
    rows, gaps = _facing(a, sides[0], b, sides[1])
    near = np.flatnonzero(gaps <= MAX_NUMBERED_STEPS)
    as_declared = (
        not (gaps > MAX_NUMBERED_STEPS).any()
        and (rows[0] > 0) == (a.declared[1] != b.declared[1])
        and all(g.layout.inward == g.declared[0] and g.at == (0, g.columns - 1) for g in (a, b))
    )
    return _Join((i, j), sides, (near, rows[near]), np.ones(len(near))), bool(as_declared)


def _continuing(grids: Sequence[Ends], taken: set[tuple[int, int]]) -> Iterator[_Join]:
    """Join each row's end to the nearest that lies ahead of it, if that has no nearer one."""
    ends = [end for end in product(range(len(grids)), (FIRST, LAST)) if end not in taken]
    if len({grid for grid, _ in ends}) < 2:
        return
    xyz = np.concatenate([grids[grid].xyz[side] for grid, side in ends])
    steps = np.concatenate([grids[grid].steps[side] for grid, side in ends])
    starts = np.cumsum([0, *(grids[grid].xyz.shape[1] for grid, _ in ends)])
    a, b, score = _ahead(xyz, steps, starts)
    best = np.full(len(xyz), np.inf)
    np.minimum.at(best, np.concatenate([a, b]), np.tile(score, 2))
    tie = _TIE * np.linalg.norm(steps[a], axis=1)
    nearest = (score <= best[a] + tie) & (score <= best[b] + tie)
    a, b = a[nearest], b[nearest]
    end_a, end_b = (starts.searchsorted(rows, "right") - 1 for rows in (a, b))
    ties = np.bincount(np.concatenate([a, b]))
    order = np.lexsort((a, end_b, end_a))
    cuts = np.flatnonzero(np.diff(end_a[order]) | np.diff(end_b[order])) + 1
    for group in np.split(order, cuts) if len(order) else ():
        own, other = end_a[group[0]], end_b[group[0]]
        (i, side), (j, other_side) = ends[own], ends[other]
        if i != j and len(group) > 1:  # a ring's ends compete, but it is not closed
            rows = a[group] - starts[own], b[group] - starts[other]
            yield _Join((i, j), (side, other_side), rows, 1 / np.minimum(ties[a], ties[b])[group])


def _ahead(xyz: Floats, steps: Floats, starts: Indices) -> tuple[Indices, Indices, Floats]:
    """Return the pairs of row ends that could join, each once, and how far apart they are."""
    lengths = np.linalg.norm(steps, axis=1)
    usable = np.flatnonzero(lengths > 0)
    tree, found = KDTree(xyz[usable]), [np.empty((2, 0), np.int64)]
    for rows in np.array_split(usable, len(usable) // 20_000 + 1) if len(usable) > 1 else ():
        count = min(_CANDIDATES, len(usable))
        near = usable[tree.query(xyz[rows] + steps[rows] / 2, range(1, count + 1))[1]]
        a, b = rows.repeat(count), near.ravel()
        gap = xyz[b] - xyz[a]
        size, forward = np.linalg.norm(gap, axis=1), np.einsum("ij,ij->i", gap, steps[a])
        ahead = forward >= np.cos(np.radians(MAX_ANGLE_DEG)) * size * lengths[a]
        ahead &= size <= (MAX_STEPS + _TIE) * lengths[a]
        ahead &= np.einsum("ij,ij->i", gap, steps[b]) < 0
        ahead |= size <= _TIE * lengths[a]  # they share the column
        ahead &= np.einsum("ij,ij->i", steps[a], steps[b]) < 0
        ahead &= starts.searchsorted(a, "right") != starts.searchsorted(b, "right")
        found.append(np.sort([a[ahead], b[ahead]], axis=0))
    a, b = np.unique(np.hstack(found), axis=1)
    gap, way = xyz[b] - xyz[a], steps[a] / lengths[a, None] - steps[b] / lengths[b, None]
    # On a slope, the next layer's end can be as near as the true one, but it is off to the side.
    aside = np.linalg.norm(np.cross(gap, way), axis=1) / np.linalg.norm(way, axis=1)
    return a, b, np.linalg.norm(gap, axis=1) + aside


def _seam(a: Ends, b: Ends, join: _Join) -> Seam:
    (side, other), (rows, other_rows) = join.sides, join.rows
    reverse = np.vdot(a.downward(side, rows), b.downward(other, other_rows)) < 0
    cells = a.cells(side, rows), b.cells(other, other_rows)
    return Seam((a.name, b.name), cells, bool(reverse) != (side == other), join.weights)


def _bridge(a: Ends, b: Ends, join: _Join) -> SurfacePart:
    """Span the strip up to the other grid, as one more column of the first one's own."""
    (side, other), (rows, other_rows) = join.sides, join.rows
    xyz = np.full((a.xyz.shape[1], 2, 3), np.nan)
    if (a.xyz[side, rows] != b.xyz[other, other_rows]).any():
        xyz[rows, 1 - side], xyz[rows, side] = a.xyz[side, rows], b.xyz[other, other_rows]
    first, winding = a.at[side] + side - 1, None
    if a.layout.number is not None:
        along = a.layout.along(first + np.arange(2.0), a.columns, a.layout.number)
        winding = np.tile(along, (len(xyz), 1))
    elif a.winding is not None:
        winding = np.tile(a.winding[side, :, None], 2)
    place = {"first_column": first, "beside": a.cells(side, np.arange(len(xyz)))}
    return SurfacePart.holding(
        a.name, GridMesh(xyz, winding), numbering=a.layout.numbering, **place
    )


def weld(rims: Mapping[str, Rim]) -> Iterator[Seam]:
    """Join meshes of triangles, by name, where their open edges coincide."""
    if not rims:
        return
    faces, corners = (np.concatenate(column) for column in zip(*rims.values(), strict=True))
    names, mesh = list(rims), np.repeat(np.arange(len(rims)), [len(r.faces) for r in rims.values()])
    a, b, same_way = coinciding(corners)
    kinds, kind = np.unique([mesh[a], mesh[b], same_way], axis=1, return_inverse=True)
    for number, (i, j, flipped) in enumerate(kinds.T):
        cells = faces[a[kind == number]], faces[b[kind == number]]
        yield Seam((names[i], names[j]), cells, bool(flipped), np.ones(len(cells[0])))
