"""Reducing a panorama of any size to the cells of a picture, on the evaluators' own engine.

A map is a `Measure` that adds the statistic `CELLS` to an evaluator's. So pairing, resizing, caps,
alignment and the checks of values are the very ones that scoring uses, tile by tile.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....core.metrics import Statistic, Sums
from ....runs.evaluator import Evaluator
from ...geometry.grid import Grid
from ..measure import Measure
from ..tiles import Sample, Tile

MAX_CELLS = (512, 1024)
CELLS = Statistic("cells", "weighted sums over each cell", ("layer", "cell_row", "cell_column"))

UNSUPPORTED, INVALID, MISSING, COMPARABLE = range(4)
"""The first layers of `CELLS`. Every pixel lies in one of them."""
ERROR = 4

CellSums = tuple[int, int, NDArray[np.float64]]
"""Sums over (layer, row, column) of some cells, after the row and the column of the first."""


def cell_shape(grid: Grid) -> tuple[int, int]:
    """Return the numbers of rows and of columns of cells."""
    return min(grid.height, MAX_CELLS[0]), min(grid.width, MAX_CELLS[1])


@lru_cache(maxsize=256)
def _starts(first: int, size: int, pixels: int, cells: int) -> tuple[int, NDArray[np.intp]]:
    """Return the cell of the first of some pixels, and where each cell begins among them."""
    codes = (2 * np.arange(first, first + size) + 1) * cells // (2 * pixels)
    return int(codes[0]), np.flatnonzero(np.diff(codes, prepend=-1))


def cell_sums(measure: Measure[Any], top: int, left: int, layers: Sequence[Any]) -> CellSums:
    """Sum layers of weighted pixels, whose corner is ``(top, left)``, by cell."""
    grid, (height, width) = measure.grid, layers[0].shape
    cell_rows, cell_columns = cell_shape(grid)
    row, down = _starts(top, height, grid.height, cell_rows)
    column, across = _starts(left, width, grid.width, cell_columns)
    by_row = np.zeros((len(layers), height, len(across)))
    for sums, layer in zip(by_row, layers, strict=True):
        if layer.dtype.kind == "f" or layer.any():  # most strips lack most states
            sums[:] = np.add.reduceat(layer, across, axis=1, dtype=float)
    by_row *= measure.weights(slice(top, top + height))[:, None]
    return row, column, np.add.reduceat(by_row, down, axis=1)


def joined_cells(patches: Iterable[CellSums]) -> CellSums:
    """Add up the cells of neighbouring rectangles."""
    rows, columns, blocks = zip(*patches, strict=True)
    corners = np.c_[rows, columns]
    origin = corners.min(axis=0)
    ends = corners + [block.shape[1:] for block in blocks]
    total = np.zeros((len(blocks[0]), *(ends.max(axis=0) - origin)))
    for (top, left), (bottom, right), block in zip(
        corners - origin, ends - origin, blocks, strict=True
    ):
        total[:, top:bottom, left:right] += block
    return int(origin[0]), int(origin[1]), total


def with_cells(patches: list[CellSums], scored: Sums) -> Sums:
    """Add a sample's cells to its statistics."""
    return {**scored, CELLS.name: joined_cells(patches)[2]}


def pixel_states(strip: Tile) -> list[NDArray[np.bool_]]:
    """Return the masks of the four states."""
    support, supported, comparable = (
        np.ones(strip.reference.shape[-2:], bool) if mask is None else mask
        for mask in (strip.support, strip.supported(), strip.comparable())
    )
    return [~support, support & ~supported, supported & ~comparable, comparable]


def cell_coords(grid: Grid, layers: int) -> dict[str, Any]:
    """Number the layers and the cells."""
    return dict(zip(CELLS.dims, map(np.arange, (layers, *cell_shape(grid))), strict=True))


@dataclass(frozen=True)
class Beside(Measure[Any]):
    """A further statistic of what was compared, beside those that score it."""

    scoring: Measure[Any]

    @property
    def evaluator(self) -> Evaluator:  # type: ignore[override]
        """That of the scoring."""
        return self.scoring.evaluator

    def plan(self, sample: Sample) -> Any:
        """Score the sample, and then read it again as it was scored."""
        sample, scored, fit = self.scoring.stages(sample)
        return sample.then(self.scoring.as_scored, *fit).gather(
            self.of_tile, self.of_sample, scored
        )

    def of_tile(self, prepared: Tile, scored: Sums) -> Any:
        """Reduce one tile."""
        raise NotImplementedError

    def of_sample(self, tiles: list[Any], scored: Sums) -> Sums:
        """Add the further statistic to the sample's."""
        raise NotImplementedError


@dataclass(frozen=True)
class Painted:
    """What a strip of a sample looks like. Pixels that do not count may hold anything."""

    strip: Tile
    """Its masks say which pixels count."""
    error: NDArray[Any]
    prediction: NDArray[Any]
    """Over (channel, row, column): one value, or red, green and blue from 0 to 1."""
    reference: NDArray[Any]


@dataclass(frozen=True)
class Cells(Beside):
    """Each cell's weight by state, and its weighted sums of errors and of each side's channels."""

    paint: Callable[[Tile], Painted]
    channels: int = 0
    """How many channels of each side follow the layer `ERROR`, the prediction's first."""

    def statistics(self) -> Sequence[Statistic]:
        """Add the cells."""
        return (*self.scoring.statistics(), CELLS)

    def coords(self) -> dict[str, Any]:
        """Number the cells."""
        return self.scoring.coords() | cell_coords(self.grid, ERROR + 1 + 2 * self.channels)

    def of_tile(self, prepared: Tile, scored: Sums) -> CellSums:
        """Sum one tile's cells."""
        with np.errstate(all="ignore"):  # what lies under a false mask may be anything
            return joined_cells(self._of_strip(self.paint(strip)) for strip in prepared.strips())

    def of_sample(self, tiles: list[CellSums], scored: Sums) -> Sums:
        """Join the tiles' cells."""
        return with_cells(tiles, scored)

    def _of_strip(self, one: Painted) -> CellSums:
        states, (supported, comparable) = pixel_states(one.strip), one.strip.masks()
        layers = [np.where(comparable, v, 0) for v in (one.error, *one.prediction[: self.channels])]
        layers += [np.where(supported, values, 0) for values in one.reference[: self.channels]]
        return cell_sums(self, one.strip.top, one.strip.left, [*states, *layers])
