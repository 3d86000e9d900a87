"""Joining grids whose end columns continue each other, and bridging the strip between them.

A fitter cuts one sheet into a grid for each winding, and leaves a strip one column wide between
them. Each join gives a seam, across which turns are counted, and a bridge, which fills that strip.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..core.metrics import Bools, Floats, Indices
from .numbering import WindingLayout
from .surface import GridMesh, Padding, Seam, SurfacePart
from .triangles import row_dots
from .turning import Rim, coinciding_edges

MAX_ANGLE_DEG = 30
MAX_STEPS = 2
"""A row may continue in an end that lies within that angle of it, and so many column steps on."""
MAX_NUMBERED_STEPS = 4
"""How many column steps apart consecutive windings may end, in any direction."""
_CANDIDATES = 12
_TIE = 1e-3  # of a column step: files round their coordinates
FIRST, LAST = 0, 1
"""The two sides of a grid: its first and its last column."""


@dataclass(frozen=True, slots=True)
class GridEnds:
    """The two end columns of a grid, which are all that joining needs, by side and row."""

    name: str
    folder: str
    layout: WindingLayout
    declared_inward: bool
    """Whether its files say that the columns run inward."""
    rows_reversed: bool
    """Whether its files say that the rows are reversed."""
    columns: int
    end_columns: tuple[int, int]
    """The first and the last column that have a quad."""
    xyz: Floats
    steps: NDArray[np.float32]
    """From the column before each end to that end."""
    median_step: float
    winding: Floats | None
    tips: Floats
    """Over (side, place or step, row, axis): where each row that has a quad ends, ragged or not."""
    padding: Padding
    """All the above count it, so that grids of one size match row by row. Cells do not."""

    @classmethod
    def of(
        cls,
        mesh: GridMesh,
        name: str,
        folder: str,
        layout: WindingLayout,
        declared: tuple[bool, bool],
    ) -> Self:
        """Keep the ends of a grid that has a quad. ``declared`` is (inward, rows reversed)."""
        valid = ~np.isnan(mesh.xyz[..., 0])
        edges = valid[1:] & valid[:-1]
        quads = edges[:, 1:] & edges[:, :-1]
        first, last = np.flatnonzero(quads.any(axis=0))[[0, -1]].tolist()
        top, bottom, left, right = mesh.padding
        ends, columns = (left + first, left + last + 1), left + mesh.xyz.shape[1] + right

        def in_all_rows(grid: Floats, *both: int) -> Floats:
            return Padding(top, bottom).restore(grid[:, both]).swapaxes(0, 1)

        xyz, winding = in_all_rows(mesh.xyz, first, last + 1), None
        steps = (xyz - in_all_rows(mesh.xyz, first + 1, last)).astype(np.float32)
        if mesh.winding is not None:
            winding = in_all_rows(mesh.winding[..., None], first, last + 1)[..., 0]
        lengths = np.linalg.norm(steps, axis=-1)
        median = float(np.median(lengths[~np.isnan(lengths)]))
        rest = median, winding, _row_tips(mesh.xyz, quads), mesh.padding
        return cls(*(name, folder, layout, *declared, columns, ends, xyz, steps, *rest))

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.xyz.shape[1]

    @property
    def outer_side(self) -> int:
        """The side at which the spiral goes on outward."""
        return FIRST if self.layout.inward else LAST

    @property
    def inner_side(self) -> int:
        """The other side."""
        return 1 - self.outer_side

    def cells(self, side: int, rows: Indices) -> Indices:
        """Return the quad at an end below each row, or above the last row."""
        top, bottom, left, right = self.padding
        rows = rows.clip(top, self.rows - bottom - 2) - top
        return rows * (self.columns - left - right) + self.end_columns[side] - left - side

    def downward(self, side: int, rows: Indices) -> Floats:
        """Return the direction in which the rows follow each other."""
        return np.nan_to_num(np.diff(self.xyz[side], axis=0))[rows.clip(0, self.rows - 2)]


def _row_tips(xyz: Floats, quads: Bools) -> Floats:
    rows, tips = np.flatnonzero(quads.any(axis=1)), []
    firsts, lasts = quads[rows].argmax(axis=1), quads.shape[1] - quads[rows, ::-1].argmax(axis=1)
    for ends, inward in (firsts, 1), (lasts, -1):
        edge, inner = ((xyz[rows, at] + xyz[rows + 1, at]) / 2 for at in (ends, ends + inward))
        # No bridge spans the strip beyond a ragged end, so its tips reach across.
        tips.append([edge + (1.25 if np.ptp(ends) else 0) * (edge - inner), edge - inner])
    return np.array(tips)


class _Join(NamedTuple):
    """Rows at one end of a grid, and those of another grid that continue them."""

    grids: tuple[int, int]
    sides: tuple[int, int]
    rows: tuple[Indices, Indices]
    weights: Floats


class JoinedGrids(NamedTuple):
    """What `join_grids` finds. The mappings are by the name of a grid."""

    layouts: dict[str, WindingLayout]
    """With the direction that a winding's neighbours show."""
    bridges: dict[str, list[SurfacePart]]
    seams: list[Seam]
    implied_bridges: int | None
    """How many bridges the names and metadata imply, or None if the geometry gave other ones."""
    continued: set[tuple[str, int]]
    """The ends, by name and side, most of whose rows go on straight ahead."""


def join_grids(grids: Sequence[GridEnds], overlaps: Sequence[Seam] = ()) -> JoinedGrids:
    """Join windings with consecutive numbers, and then every other end that another continues."""
    if len(grids) > 1 and any(g.layout.countdown and g.layout.numbering > 0 for g in grids):
        # Nothing tells whether they share one count, so only the geometry can compare them.
        grids = [
            replace(grid, layout=WindingLayout(inward=grid.layout.inward), winding=None)
            if grid.layout.number is None
            else grid
            for grid in grids
        ]
    index = {(grid.folder, grid.layout.number): i for i, grid in enumerate(grids)}
    consecutive = [
        (i, index[folder, number + 1])
        for (folder, number), i in index.items()
        if number is not None and (folder, number + 1) in index
    ]
    same_rows = [(i, j) for i, j in consecutive if grids[i].rows == grids[j].rows]
    grids = _orient_windings(grids, same_rows)
    by_number = [join for pair in same_rows for join in _join_by_number(grids, *pair)]
    taken = {end for join in by_number for end in zip(join.grids, join.sides, strict=True)}
    joins = [*by_number, *_join_by_geometry(grids, taken)]

    bridges, seams, continued = defaultdict(list), [], set()
    overlapping = {frozenset(seam.names) for seam in overlaps}
    implied = all(_meet_as_files_say(grids[i], grids[j]) for i, j in same_rows)
    for number, join in enumerate(joins):
        a, b = (grids[i] for i in join.grids)
        if _goes_ahead(a, b, join):
            continued |= {(a.name, join.sides[0]), (b.name, join.sides[1])}
        elif {a.name, b.name} in overlapping:  # a bridge would double back
            continue
        seams.append(_make_seam(a, b, join))
        bridge = _make_bridge(a, b, join)
        if bridge.outline.triangles:
            bridges[a.name].append(bridge)
            implied = implied and number < len(by_number)
    layouts = {grid.name: grid.layout for grid in grids}
    return JoinedGrids(layouts, bridges, seams, len(same_rows) if implied else None, continued)


def _goes_ahead(a: GridEnds, b: GridEnds, join: _Join) -> bool:
    (side, other), (rows, other_rows) = join.sides, join.rows
    gap = b.xyz[other, other_rows] - a.xyz[side, rows]
    ahead = row_dots(gap, a.steps[side, rows] - b.steps[other, other_rows]) >= -_TIE * a.median_step
    return bool(2 * ahead.sum() > min(a.tips.shape[2], b.tips.shape[2]))


def _match_rows(a: GridEnds, side: int, b: GridEnds, other: int) -> tuple[Indices, Floats]:
    """Return b's row for each of a's, and their gaps in column steps.

    The rows are in the order that the files declare, unless the opposite one brings them nearer.
    """
    declared = np.arange(a.rows)[:: -1 if a.rows_reversed != b.rows_reversed else 1]
    orders = np.stack([declared, declared[::-1]])
    gaps = np.linalg.norm(b.xyz[other, orders] - a.xyz[side], axis=-1)
    gaps /= (a.median_step + b.median_step) / 2 + 1e-30
    nearness = np.where(gaps <= MAX_NUMBERED_STEPS, MAX_NUMBERED_STEPS - gaps, 0).sum(axis=1)
    best = 1 if nearness[1] > nearness[0] + _TIE else 0
    return orders[best], gaps[best]


def _orient_windings(grids: Sequence[GridEnds], pairs: Sequence[tuple[int, int]]) -> list[GridEnds]:
    """Find which way each winding's columns run: the end that meets the next number is outer.

    Both neighbours of a winding vote, and the one that it meets more closely weighs more.
    """
    inward_votes = np.zeros(len(grids))
    for i, j in pairs:
        a, b, meetings = grids[i], grids[j], []
        for side, other in product((FIRST, LAST), repeat=2):
            rows, gaps = _match_rows(a, side, b, other)
            head_on = row_dots(a.steps[side], b.steps[other, rows]) < 0
            meeting = head_on & (gaps <= MAX_NUMBERED_STEPS)
            if meeting.any():
                unexpected_sides = (side != a.outer_side) + (other != b.inner_side)
                meetings.append((gaps[meeting].mean() + _TIE * unexpected_sides, side, other))
        if meetings:
            gap, outer_of_a, inner_of_b = min(meetings)
            inward_votes[i] += (1 if outer_of_a == FIRST else -1) / (1 + gap)
            inward_votes[j] += (1 if inner_of_b == LAST else -1) / (1 + gap)
    return [
        replace(grid, layout=replace(grid.layout, inward=bool(vote > 0)))
        if vote and not grid.layout.settled
        else grid
        for grid, vote in zip(grids, inward_votes, strict=True)
    ]


def _join_by_number(grids: Sequence[GridEnds], i: int, j: int) -> Iterator[_Join]:
    """Join the rows of a winding that end near the start of the next one, if any do."""
    sides = grids[i].outer_side, grids[j].inner_side
    rows, gaps = _match_rows(grids[i], sides[0], grids[j], sides[1])
    near = np.flatnonzero(gaps <= MAX_NUMBERED_STEPS)
    if len(near):
        yield _Join((i, j), sides, (near, rows[near]), np.ones(len(near)))


def _meet_as_files_say(a: GridEnds, b: GridEnds) -> bool:
    """Tell whether consecutive windings meet in every row, just as their metadata says."""
    rows, gaps = _match_rows(a, a.outer_side, b, b.inner_side)
    rows_agree = (rows[0] > 0) == (a.rows_reversed != b.rows_reversed)
    columns_agree = all(grid.layout.inward == grid.declared_inward for grid in (a, b))
    unpadded = all(grid.end_columns == (0, grid.columns - 1) for grid in (a, b))
    return rows_agree and columns_agree and unpadded and not (gaps > MAX_NUMBERED_STEPS).any()


def _join_by_geometry(grids: Sequence[GridEnds], taken: set[tuple[int, int]]) -> Iterator[_Join]:
    """Join the ends of rows that lie ahead of each other, where neither has a nearer partner."""
    ends = [end for end in product(range(len(grids)), (FIRST, LAST)) if end not in taken]
    if len({grid for grid, _ in ends}) < 2:
        return
    xyz = np.concatenate([grids[grid].xyz[side] for grid, side in ends])
    steps = np.concatenate([grids[grid].steps[side] for grid, side in ends])
    end_of = np.repeat(np.arange(len(ends)), [grids[grid].rows for grid, _ in ends])
    row_of = np.concatenate([np.arange(grids[grid].rows) for grid, _ in ends])
    a, b, distance = _candidate_pairs(xyz, steps, end_of)

    least = np.full(len(xyz), np.inf)
    np.minimum.at(least, np.concatenate([a, b]), np.tile(distance, 2))
    tie = _TIE * np.linalg.norm(steps[a], axis=1)
    mutually_nearest = (distance <= least[a] + tie) & (distance <= least[b] + tie)
    a, b = a[mutually_nearest], b[mutually_nearest]
    partners = np.bincount(np.concatenate([a, b]))
    weights = 1 / np.minimum(partners[a], partners[b])

    order = np.lexsort((a, end_of[b], end_of[a]))
    cuts = np.flatnonzero(np.diff(end_of[a[order]]) | np.diff(end_of[b[order]])) + 1
    for group in np.split(order, cuts):  # the rows that join the same two ends
        if len(group) > 1:
            (i, side), (j, other) = ends[end_of[a[group[0]]]], ends[end_of[b[group[0]]]]
            if i != j:  # the two ends of a ring compete with others, but it is not closed
                rows = row_of[a[group]], row_of[b[group]]
                yield _Join((i, j), (side, other), rows, weights[group])


def _candidate_pairs(
    xyz: Floats, steps: Floats, end_of: Indices
) -> tuple[Indices, Indices, Floats]:
    """Return the pairs of row ends that could join, each once, and how far apart they are."""
    lengths = np.linalg.norm(steps, axis=1)
    usable = np.flatnonzero(lengths > 0)
    tree, found = KDTree(xyz[usable]), [np.empty((2, 0), np.int64)]
    count = min(_CANDIDATES, len(usable))
    for start in range(0, len(usable), 20_000):
        rows = usable[start : start + 20_000]
        near = usable[tree.query(xyz[rows] + steps[rows] / 2, range(1, count + 1))[1]]
        a, b = rows.repeat(count), near.ravel()
        joinable = _continues(xyz[b] - xyz[a], steps[a], steps[b]) & (end_of[a] != end_of[b])
        found.append(np.sort([a[joinable], b[joinable]], axis=0))
    a, b = np.unique(np.hstack(found), axis=1)
    gap, way = xyz[b] - xyz[a], steps[a] / lengths[a, None] - steps[b] / lengths[b, None]
    # On a slope, the next layer's end can be as near as the true one, but it is off to the side.
    aside = np.linalg.norm(np.cross(gap, way), axis=1) / np.linalg.norm(way, axis=1)
    return a, b, np.linalg.norm(gap, axis=1) + aside


def _continues(gap: Floats, step: Floats, other_step: Floats) -> Bools:
    """Tell where a row that ends with ``step`` goes on in another, whose end is ``gap`` away."""
    distance, length = np.linalg.norm(gap, axis=1), np.linalg.norm(step, axis=1)
    straight_ahead = row_dots(gap, step) >= np.cos(np.radians(MAX_ANGLE_DEG)) * distance * length
    within_reach = distance <= (MAX_STEPS + _TIE) * length
    points_back = row_dots(gap, other_step) < 0
    shares_the_column = distance <= _TIE * length
    head_on = row_dots(step, other_step) < 0
    return head_on & (shares_the_column | (straight_ahead & within_reach & points_back))


def _make_seam(a: GridEnds, b: GridEnds, join: _Join) -> Seam:
    (side, other), (rows, other_rows) = join.sides, join.rows
    # Reversing a grid's rows turns its normals over, and so does reversing its columns.
    rows_opposed = bool(np.vdot(a.downward(side, rows), b.downward(other, other_rows)) < 0)
    columns_opposed = side == other
    cells = a.cells(side, rows), b.cells(other, other_rows)
    return Seam((a.name, b.name), cells, rows_opposed != columns_opposed, join.weights)


def _make_bridge(a: GridEnds, b: GridEnds, join: _Join) -> SurfacePart:
    """Span the strip up to the other grid, as one more column of the first one's own."""
    (side, other), (rows, other_rows) = join.sides, join.rows
    xyz = np.full((a.rows, 2, 3), np.nan)
    if (a.xyz[side, rows] != b.xyz[other, other_rows]).any():  # or they share the column
        xyz[rows, 1 - side], xyz[rows, side] = a.xyz[side, rows], b.xyz[other, other_rows]
    first_column, winding = a.end_columns[side] + side - 1, None
    if a.layout.number is not None:
        along = a.layout.position_at(first_column + np.arange(2.0), a.columns, a.layout.number)
        winding = np.tile(along, (a.rows, 1))
    elif a.winding is not None:
        winding = np.tile(a.winding[side, :, None], 2)
    bridge = SurfacePart.in_memory(a.name, GridMesh(xyz, winding))
    beside = a.cells(side, np.arange(a.rows))
    return replace(bridge, numbering=a.layout.numbering, first_column=first_column, beside=beside)


def join_triangle_meshes(rims: Mapping[str, Rim]) -> Iterator[Seam]:
    """Join meshes of triangles, by name, where their open edges coincide."""
    if not rims:
        return
    faces, corners = (np.concatenate(column) for column in zip(*rims.values(), strict=True))
    names, mesh = list(rims), np.repeat(np.arange(len(rims)), [len(r.faces) for r in rims.values()])
    a, b, same_way = coinciding_edges(corners)
    kinds, kind = np.unique([mesh[a], mesh[b], same_way], axis=1, return_inverse=True)
    for number, (i, j, flipped) in enumerate(kinds.T):
        cells = faces[a[kind == number]], faces[b[kind == number]]
        middles = corners[a[kind == number], :2].mean(axis=1)
        yield Seam((names[i], names[j]), cells, bool(flipped), np.ones(len(middles)), middles)
