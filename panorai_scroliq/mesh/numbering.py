"""From the winding numbers that files state to each vertex's position in the spiral.

The files give the numbers. The geometry gives the direction, and how many turns a mesh has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.jit import kernel
from ..core.metrics import Floats, Indices
from .surface import GridMesh, Numbering, Outline
from .triangles import dot, minus, vector_at
from .turning import Turning, axis_of, faces_outward

ONE_TURN = (0.75, 1.25)
"""A mesh that turns by an amount in this range is taken for one whole winding."""


@dataclass(frozen=True)
class Stated:
    """What the files of a grid say about its windings."""

    number: int | None = None
    """Of its innermost winding."""
    ranges: Sequence[tuple[int, int, int]] = ()
    """The first column, the column after the last, and the number of each of several windings."""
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
    def of(cls, xyz: Floats, outline: Outline, stated: Stated, inward: bool) -> Self:
        """Measure a grid. ``inward`` is what its files declare, for where that cannot be seen."""
        if stated.number is None and stated.values is None and not stated.ranges:
            return cls(inward=inward)
        cells = Turning.of(GridMesh(xyz), axis_of(outline.spread))
        turned = _turned(turns := cells.turns.reshape(xyz.shape[:2]))
        if stated.values is None and abs(turned) < ONE_TURN[0] <= abs(_turned(turns.T)):
            return cls(inward=inward)  # its rows go round, so its columns give no position
        seen = _runs_inward(cells, xyz.shape[1], np.sign(turned))
        inward = inward if seen is None else seen
        whole = abs(turned) >= ONE_TURN[0] * (len(stated.ranges) or 1)
        numbering = Numbering.POSITION if whole else Numbering.NUMBER
        if stated.ranges:
            return cls(numbering, stated.ranges[0][2] > stated.ranges[-1][2])
        if stated.number is not None and abs(turned) <= ONE_TURN[1]:
            first, last = np.flatnonzero(~np.isnan(xyz[..., 0]).all(axis=0))[[0, -1]].tolist()
            padded = whole and abs(turned) * xyz.shape[1] > ONE_TURN[1] * (last + 1 - first)
            span = (first, last + 1 - first) if padded else None
            return cls(numbering, inward, stated.number, span=span)
        if stated.values is None:
            return cls(Numbering.GEOMETRY, inward)
        values = np.where(np.isnan(xyz[..., 0]), np.nan, stated.values)
        fine = (values % 1 > 0).any()
        # VC3D counts along the columns, whichever way they run.
        countdown = seen is not None and np.nansum(np.diff(values)) * (-1) ** seen < 0
        return cls(Numbering.POSITION if fine else Numbering.NUMBER, inward, None, countdown)

    def positions(self, xyz: Floats, stated: Stated) -> Floats | None:
        """Return the position of each vertex, or NaN where it has none."""
        if not self.numbering:
            return None
        if self.numbering == Numbering.GEOMETRY:
            return (stated.number or 0) + _turns_outward(xyz, self.inward)
        if stated.values is not None and self.number is None and not stated.ranges:
            values = np.where(np.isnan(xyz[..., 0]), np.nan, stated.values)
            return np.nanmin(values) + np.nanmax(values) - values if self.countdown else values
        positions = np.full(xyz.shape[:2], np.nan)
        for start, stop, number in stated.ranges or [(0, xyz.shape[1], self.number or 0)]:
            positions[:, start:stop] = self.along(np.arange(stop - start), stop - start, number)
        return positions

    def along(self, column: Floats, columns: int, number: int) -> Floats:
        """Return a winding's number, plus the share of its columns passed outward."""
        if self.span:
            column, columns = column - self.span[0], self.span[1]
        return number + (columns - 1 - column if self.inward else column) / columns


def _turned(turns: Floats) -> float:
    """Return how far a grid turns along its columns, with the step to a next grid."""
    steps = np.diff(turns)
    known = ~np.isnan(steps)
    means = np.where(known, steps, 0).sum(axis=0)[(rows := known.sum(axis=0)) > 0] / rows[rows > 0]
    return float(means.sum() + 2 * np.median(means)) if len(means) else 0.0


def _runs_inward(cells: Turning, columns: int, direction: float) -> bool | None:
    """Tell whether the layer one turn further along the columns lies inside, if there is one."""
    valid = ~np.isnan(cells.turns).reshape(-1, columns)
    rows = np.flatnonzero(valid.sum(axis=1) >= max(0.8 * valid.sum(axis=1).max(), 1))
    turns, votes = direction * cells.turns, np.zeros(cells.piece.max() + 1)
    for row in rows[:: len(rows) // 8 + 1]:
        own = row * columns + np.flatnonzero(valid[row])
        _vote(own, cells.piece, turns, cells.centres, cells.normals, votes)
    vote = votes @ faces_outward(cells.moments())
    return bool(vote < 0) if vote else None


@kernel
def _vote(
    row: Indices, piece: Indices, turns: Floats, centres: Floats, normals: Floats, votes: Floats
) -> None:
    """Add on which side of some cells of a row the next layer lies. Near ones weigh most."""
    for a in row[:: len(row) // 16 + 1]:
        least, nearest = np.inf, -1
        for b in row:
            gap = minus(vector_at(centres, b), vector_at(centres, a))
            if (
                piece[a] == piece[b]
                and abs(turns[b] - turns[a] - 1) < 0.25
                and dot(gap, gap) < least
            ):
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
    cells = Turning.of(mesh, axis_of(Outline.of(mesh).spread))
    piece, turns = cells.piece.reshape(xyz.shape[:2]), cells.turns.reshape(xyz.shape[:2])
    end = np.flatnonzero((piece >= 0).any(axis=0))[-1 if inward else 0]
    innermost = np.bincount(piece[piece[:, end] >= 0, end]).argmax()
    turns = turns - np.median(turns[piece[:, end] == innermost, end])
    turns = np.where(piece == innermost, turns * np.sign(_turned(turns)) * (-1) ** inward, np.nan)
    for axis in 0, 1:  # from quads to the vertices below and right of them
        turns = np.where(np.isnan(turns), np.roll(turns, 1, axis), turns)
    return np.maximum(turns, 0)
