"""From the winding numbers that files state to each vertex's position in the spiral.

The files give the numbers. The geometry gives the direction, and how many turns a mesh has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..core.jit import kernel
from ..core.metrics import Bools, Floats, Indices
from .axis import frame_about
from .centring import Sketch, find_direction
from .surface import GridMesh, Numbering, Padding
from .triangles import dot, minus, vector_at
from .turning import Turning, faces_outward

MIN_TURN, MAX_TURN = 0.75, 1.25
"""A mesh that turns by an amount in this range is taken for one whole winding."""


class ColumnRange(NamedTuple):
    """The columns of one winding, in a grid that has several side by side."""

    start: int
    stop: int
    number: int


@dataclass(frozen=True)
class StatedWindings:
    """What the files of a grid say about its windings."""

    number: int | None = None
    """The number of its innermost winding."""
    ranges: Sequence[ColumnRange] = ()
    values: Floats | None = None
    """A winding for each vertex."""
    shared: bool = False
    """Whether those values are declared to count alike in all meshes. VC3D's start at a seed."""
    whole: bool = False
    """Whether the spiral fitter wrote it, which makes each winding one turn, however wrinkled."""
    padding: Padding = field(default_factory=Padding)
    """What is cropped off the grid and the values. Ranges and layouts count the file's columns."""


@dataclass(frozen=True, slots=True)
class WindingLayout:
    """How the stated windings lie on a grid."""

    numbering: Numbering = Numbering.NONE
    inward: bool = False
    """Whether its columns run inward."""
    number: int | None = None
    """Its winding, if it is only one."""
    countdown: bool = False
    """Whether the stated values fall outward."""
    span: tuple[int, int] | None = None
    """The first of a winding's columns, and their number, if the others are only padding."""
    direction: Floats | None = field(default=None, compare=False)
    """The axis about which its turns were counted, if they were."""
    settled: bool = False
    """Whether the whole fit has decided which way its columns run."""

    @classmethod
    def of(
        cls,
        xyz: Floats,
        sketch: Sketch,
        stated: StatedWindings,
        inward: bool,
        direction: Floats | None = None,
    ) -> Self:
        """Measure a grid about an axis, or about its own.

        ``inward`` is what its files declare, and counts if nothing shows it.
        """
        if stated.number is None and stated.values is None and not stated.ranges:
            return cls(inward=inward)
        if stated.ranges:
            inward = stated.ranges[0].number > stated.ranges[-1].number
        if stated.whole and (stated.ranges or stated.number is not None):
            return cls(Numbering.POSITION, inward, None if stated.ranges else stated.number)
        direction = find_direction([sketch]) if direction is None else direction
        layout = partial(cls, direction=direction)
        cells = Turning.of(GridMesh(xyz), direction)
        turns = cells.turns.reshape(xyz.shape[:2])
        total, swept = _total_turn(turns), _swept_by_rows(xyz, sketch, direction)
        # Wrinkles make the normals lose or gain a turn, but not the rows.
        if abs(swept) >= MIN_TURN and (abs(swept) <= MAX_TURN or abs(swept) > abs(total)):
            total = swept
        if stated.values is None and abs(total) < MIN_TURN <= abs(_total_turn(turns.T)):
            return layout(inward=inward)  # its rows go round, so its columns give no position
        goes_round = abs(total) >= MIN_TURN * (len(stated.ranges) or 1)
        numbering = Numbering.POSITION if goes_round else Numbering.NUMBER
        if stated.ranges:  # several numbered windings, side by side
            return layout(numbering, inward)

        seen_inward = _runs_inward(cells, xyz.shape[1], np.sign(total))
        if seen_inward is not None:
            inward = seen_inward
        if stated.number is not None and abs(total) <= MAX_TURN:  # one winding, or a part of one
            first, last = np.flatnonzero(~np.isnan(xyz[..., 0]).all(axis=0))[[0, -1]].tolist()
            used, (*_, left, right) = last + 1 - first, stated.padding
            # Empty columns are padding if, filled in, they would make more than one winding.
            padded = goes_round and abs(total) * (left + xyz.shape[1] + right) > MAX_TURN * used
            return layout(
                numbering, inward, stated.number, span=(left + first, used) if padded else None
            )
        values = np.where(
            np.isnan(xyz[..., 0]), np.nan, np.nan if stated.values is None else stated.values
        )
        are_zero = not np.nan_to_num(values).any()  # which means only "one winding"
        if stated.number is not None and are_zero:  # several windings under one number
            return layout(Numbering.GEOMETRY, inward)
        numbering = Numbering.POSITION if (values % 1 > 0).any() else Numbering.NUMBER
        if are_zero or not (stated.shared or np.floor(np.nanmin(values)) == stated.number):
            numbering = Numbering(-numbering)
        # VC3D counts along the columns, whichever way they run.
        rise = np.nansum(np.diff(values))
        countdown = seen_inward is not None and (rise > 0 if seen_inward else rise < 0)
        return layout(numbering, inward if seen_inward is not None else rise < 0, None, countdown)

    def positions(self, xyz: Floats, stated: StatedWindings) -> Floats | None:
        """Return the position of each vertex, or NaN where it has none."""
        if not self.numbering:
            return None
        if self.numbering == Numbering.GEOMETRY and self.direction is not None:
            return (stated.number or 0) + _turns_outward(xyz, self.inward, self.direction)
        if stated.values is not None and self.number is None and not stated.ranges:
            values = np.where(np.isnan(xyz[..., 0]), np.nan, stated.values)
            return np.nanmin(values) + np.nanmax(values) - values if self.countdown else values
        *_, left, right = stated.padding
        positions = np.full(left + xyz.shape[1] + right, np.nan)
        ranges = stated.ranges or [ColumnRange(0, len(positions), self.number or 0)]
        for start, stop, number in ranges:
            positions[start:stop] = self.position_at(np.arange(stop - start), stop - start, number)
        return np.tile(positions[left : len(positions) - right], (len(xyz), 1))

    def position_at(self, column: Floats | Indices, columns: int, number: int) -> Floats:
        """Return a winding's number, plus the share of its columns passed outward."""
        if self.span:
            column, columns = column - self.span[0], self.span[1]
        return number + (columns - 1 - column if self.inward else column) / columns


def _total_turn(turns: Floats) -> float:
    """Return how far a grid turns along its columns, up to where a next grid would begin."""
    steps = np.diff(turns)
    rows = (~np.isnan(steps)).sum(axis=0)
    means = np.nansum(steps, axis=0)[rows > 0] / rows[rows > 0]
    # From the first quad to the last, half a step is missing at each end, and one in the gap.
    return float(means.sum() + 2 * np.median(means)) if len(means) else 0.0


def _swept_by_rows(xyz: Floats, sketch: Sketch, direction: Floats) -> float:
    """Return how far the rows of a tube go round their centroids, or 0 for any other grid."""
    steps = sketch.steps @ frame_about(direction).T
    if sketch.enclosure is None or abs(steps[:, 2]).sum() >= np.hypot(*steps.T[:2]).sum():
        return 0.0
    valid, totals = ~np.isnan(xyz[..., 0]), []
    for row in _long_rows(valid):
        points = xyz[row, valid[row]] @ frame_about(direction).T
        east, north, _ = (points - points.mean(axis=0)).T
        turns = np.unwrap(np.arctan2(north, east)) / (2 * np.pi)
        totals.append((turns[-1] - turns[0]) * len(turns) / max(len(turns) - 1, 1))
    return float(np.median(totals))


def _long_rows(valid: Bools) -> Indices:
    """Return up to eight rows that are about as long as any."""
    lengths = valid.sum(axis=1)
    rows = np.flatnonzero(lengths >= max(0.8 * lengths.max(), 1))
    return rows[:: len(rows) // 8 + 1]


def _runs_inward(cells: Turning, columns: int, direction: float) -> bool | None:
    """Tell whether the layer one turn further along the columns lies inside, if there is one."""
    valid = ~np.isnan(cells.turns).reshape(-1, columns)
    turns, votes = direction * cells.turns, np.zeros(cells.piece.max() + 1)
    for row in _long_rows(valid):
        own = row * columns + np.flatnonzero(valid[row])
        _vote_on_next_layer(own, cells.piece, turns, cells.centres, cells.normals, votes)
    vote = votes @ faces_outward(cells.moments())
    return bool(vote < 0) if vote else None


@kernel
def _vote_on_next_layer(
    row: Indices, piece: Indices, turns: Floats, centres: Floats, normals: Floats, votes: Floats
) -> None:
    """Let some cells of a row vote whether their normal points to the layer one turn further on.

    A cell to which that layer is nearer weighs more.
    """
    for a in row[:: len(row) // 16 + 1]:
        least, nearest = np.inf, -1
        for b in row:
            gap = minus(vector_at(centres, b), vector_at(centres, a))
            one_turn_on = piece[a] == piece[b] and abs(turns[b] - turns[a] - 1) < 0.25
            if one_turn_on and dot(gap, gap) < least:
                least, nearest = dot(gap, gap), b
        gap = minus(vector_at(centres, nearest), vector_at(centres, a))
        # Both normals, so that the bend between the two cells cancels.
        for cell in (a, nearest):
            normal = vector_at(normals, cell)
            if nearest >= 0 and least > 0 and dot(normal, normal) > 0:
                votes[piece[a]] += dot(gap, normal) / (np.sqrt(dot(normal, normal)) * least)


def _turns_outward(xyz: Floats, inward: bool, direction: Floats) -> Floats:
    """Count turns from a grid's inner end. A piece that is torn from that end gets NaN."""
    cells = Turning.of(GridMesh(xyz), direction)
    piece, turns = cells.piece.reshape(xyz.shape[:2]), cells.turns.reshape(xyz.shape[:2])
    end = np.flatnonzero((piece >= 0).any(axis=0))[-1 if inward else 0]
    innermost = np.bincount(piece[piece[:, end] >= 0, end]).argmax()
    turns = turns - np.median(turns[piece[:, end] == innermost, end])
    outward = np.sign(_total_turn(turns)) * (-1 if inward else 1)
    turns = np.where(piece == innermost, outward * turns, np.nan)
    for axis in 0, 1:  # from quads to the vertices below and right of them
        turns = np.where(np.isnan(turns), np.roll(turns, 1, axis), turns)
    return np.maximum(turns, 0)
