"""From the winding numbers that files state to each vertex's position in the spiral.

The files give the numbers. The geometry gives the direction, and how many turns a mesh has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..core.jit import kernel
from ..core.metrics import Floats, Indices
from .surface import GridMesh, Numbering, Outline
from .triangles import dot, minus, vector_at
from .turning import Turning, faces_outward, scroll_axis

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

    @classmethod
    def of(cls, xyz: Floats, outline: Outline, stated: StatedWindings, inward: bool) -> Self:
        """Measure a grid. ``inward`` is what its files declare, and counts if nothing shows it."""
        if stated.number is None and stated.values is None and not stated.ranges:
            return cls(inward=inward)
        cells = Turning.of(GridMesh(xyz), scroll_axis(outline.spread))
        turns = cells.turns.reshape(xyz.shape[:2])
        total = _total_turn(turns)
        if stated.values is None and abs(total) < MIN_TURN <= abs(_total_turn(turns.T)):
            return cls(inward=inward)  # its rows go round, so its columns give no position
        seen_inward = _runs_inward(cells, xyz.shape[1], np.sign(total))
        if seen_inward is not None:
            inward = seen_inward
        goes_round = abs(total) >= MIN_TURN * (len(stated.ranges) or 1)
        numbering = Numbering.POSITION if goes_round else Numbering.NUMBER

        if stated.ranges:  # several numbered windings, side by side
            return cls(numbering, inward=stated.ranges[0].number > stated.ranges[-1].number)
        if stated.number is not None and abs(total) <= MAX_TURN:  # one winding, or a part of one
            first, last = np.flatnonzero(~np.isnan(xyz[..., 0]).all(axis=0))[[0, -1]].tolist()
            used = last + 1 - first
            # Empty columns are padding if, filled in, they would make more than one winding.
            padded = goes_round and abs(total) * xyz.shape[1] > MAX_TURN * used
            return cls(numbering, inward, stated.number, span=(first, used) if padded else None)
        if stated.values is None:  # several windings under one number
            return cls(Numbering.GEOMETRY, inward)
        values = np.where(np.isnan(xyz[..., 0]), np.nan, stated.values)
        fractional = (values % 1 > 0).any()
        # VC3D counts along the columns, whichever way they run.
        rise = np.nansum(np.diff(values))
        countdown = seen_inward is not None and (rise > 0 if seen_inward else rise < 0)
        return cls(Numbering.POSITION if fractional else Numbering.NUMBER, inward, None, countdown)

    def positions(self, xyz: Floats, stated: StatedWindings) -> Floats | None:
        """Return the position of each vertex, or NaN where it has none."""
        if not self.numbering:
            return None
        if self.numbering == Numbering.GEOMETRY:
            return (stated.number or 0) + _turns_outward(xyz, self.inward)
        if stated.values is not None and self.number is None and not stated.ranges:
            values = np.where(np.isnan(xyz[..., 0]), np.nan, stated.values)
            return np.nanmin(values) + np.nanmax(values) - values if self.countdown else values
        positions = np.full(xyz.shape[:2], np.nan)
        ranges = stated.ranges or [ColumnRange(0, xyz.shape[1], self.number or 0)]
        for start, stop, number in ranges:
            positions[:, start:stop] = self.position_at(
                np.arange(stop - start), stop - start, number
            )
        return positions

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


def _runs_inward(cells: Turning, columns: int, direction: float) -> bool | None:
    """Tell whether the layer one turn further along the columns lies inside, if there is one."""
    valid = ~np.isnan(cells.turns).reshape(-1, columns)
    lengths = valid.sum(axis=1)
    long_rows = np.flatnonzero(lengths >= max(0.8 * lengths.max(), 1))
    turns, votes = direction * cells.turns, np.zeros(cells.piece.max() + 1)
    for row in long_rows[:: len(long_rows) // 8 + 1]:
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


def _turns_outward(xyz: Floats, inward: bool) -> Floats:
    """Count turns from a grid's inner end. A piece that is torn from that end gets NaN."""
    mesh = GridMesh(xyz)
    cells = Turning.of(mesh, scroll_axis(Outline.of(mesh).spread))
    piece, turns = cells.piece.reshape(xyz.shape[:2]), cells.turns.reshape(xyz.shape[:2])
    end = np.flatnonzero((piece >= 0).any(axis=0))[-1 if inward else 0]
    innermost = np.bincount(piece[piece[:, end] >= 0, end]).argmax()
    turns = turns - np.median(turns[piece[:, end] == innermost, end])
    outward = np.sign(_total_turn(turns)) * (-1 if inward else 1)
    turns = np.where(piece == innermost, outward * turns, np.nan)
    for axis in 0, 1:  # from quads to the vertices below and right of them
        turns = np.where(np.isnan(turns), np.roll(turns, 1, axis), turns)
    return np.maximum(turns, 0)
