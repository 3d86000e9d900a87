"""A spiral fit: one tifxyz mesh per winding, and the bridges between them."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...mesh.surface import GridMesh, Part
from .finding import MeshFiles
from .tifxyz import Tifxyz


@dataclass(frozen=True)
class Winding:
    """What a winding's neighbours need of it. The rows of its two ends are never reversed."""

    name: str
    folder: str
    number: int
    columns: int
    inward: bool
    row_step: int
    inner_end: NDArray[np.float64]
    outer_end: NDArray[np.float64]

    @classmethod
    def of(cls, files: MeshFiles, number: int, grid: Tifxyz) -> Self:
        """Keep the layout of a decoded winding, and its two ends."""
        row_step = -1 if grid.rows_reversed else 1
        inner, outer = (-1, 0) if grid.inward else (0, -1)
        ends = (grid.xyz[::row_step, column].copy() for column in (inner, outer))
        folder = posixpath.dirname(files.location)
        return cls(files.name, folder, number, grid.xyz.shape[1], grid.inward, row_step, *ends)

    @property
    def position(self) -> tuple[float, float]:
        """The position in the spiral at column 0, and what each column adds to it."""
        share = 1 / self.columns
        return (self.number + 1 - share, -share) if self.inward else (self.number, share)

    def bridge_to(self, outer: "Winding") -> Part:
        """Span the strip up to the next winding, as one more column of this one's own grid."""
        ends = np.stack([self.outer_end, outer.inner_end], axis=1)
        grid = GridMesh(ends[:: self.row_step, :: -1 if self.inward else 1].copy())
        first_column = -1 if self.inward else self.columns - 1
        return Part.holding(self.name, grid, first_column=first_column, winding=self.position)


def bridges(windings: Sequence[Winding]) -> tuple[dict[str, Part], list[str]]:
    """Bridge consecutive windings, by the inner one's name. List those whose rows do not match."""
    by_place = {(winding.folder, winding.number): winding for winding in windings}
    built, unequal = {}, []
    for inner in windings:
        outer = by_place.get((inner.folder, inner.number + 1))
        if outer and len(outer.inner_end) == len(inner.outer_end):
            built[inner.name] = inner.bridge_to(outer)
        elif outer:
            unequal.append(inner.name)
    return built, unequal
