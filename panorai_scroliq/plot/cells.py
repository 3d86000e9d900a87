"""Reducing a panorama of any size to the cells of a picture, on the evaluators' own engine.

Each class here is a `Measure` that adds one statistic to an evaluator's. So pairing, resizing,
caps, alignment and the checks of values are the very ones that scoring uses, tile by tile.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.metrics import Statistic, Sums
from ..sphere.grid import Grid
from ..sphere.ranges.declaration import RangeOptions
from ..sphere.ranges.measure import RangeMeasure
from ..sphere.regions.kernels import boundary, unpack
from ..sphere.regions.measure import RegionMeasure
from ..sphere.tiles import STRIP_PIXELS, Measure, Sample, Tile, Window, both

MAX_CELLS = (512, 1024)
CELLS = Statistic("cells", "weighted sums over each cell", ("layer", "cell_row", "cell_column"))
BOUNDARIES = Statistic("boundaries", "weight of each side's boundary", ("side", *CELLS.dims[1:]))

UNSUPPORTED, INVALID, MISSING, COMPARABLE = range(4)
"""The first layers of `CELLS`. Every pixel lies in one of them."""
ERROR = 4
BOTH, PREDICTION_ONLY, REFERENCE_ONLY = range(4, 7)

Patch = tuple[int, int, NDArray[np.float64]]
"""Sums over (layer, row, column) of some cells, after the row and the column of the first."""


def cell_shape(grid: Grid) -> tuple[int, int]:
    """Give the numbers of rows and of columns of cells."""
    return min(grid.height, MAX_CELLS[0]), min(grid.width, MAX_CELLS[1])


@lru_cache(maxsize=256)
def _starts(first: int, size: int, pixels: int, cells: int) -> tuple[int, NDArray[np.intp]]:
    """Give the cell of the first of some pixels, and where each cell begins among them."""
    codes = (2 * np.arange(first, first + size) + 1) * cells // (2 * pixels)
    return int(codes[0]), np.flatnonzero(np.diff(codes, prepend=-1))


def _patch(measure: Measure[Any], top: int, left: int, layers: Sequence[Any]) -> Patch:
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


def _joined(patches: Iterable[Patch]) -> Patch:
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


def _with_cells(patches: list[Patch], scored: Sums) -> Sums:
    return {**scored, CELLS.name: _joined(patches)[2]}


def _states(strip: Tile) -> list[NDArray[np.bool_]]:
    support, supported, comparable = (
        np.ones(strip.reference.shape, bool) if mask is None else mask
        for mask in (strip.support, strip.supported(), strip.comparable())
    )
    return [~support, support & ~supported, supported & ~comparable, comparable]


def _coords(grid: Grid, layers: int) -> dict[str, Any]:
    return dict(zip(CELLS.dims, map(np.arange, (layers, *cell_shape(grid))), strict=True))


@dataclass(frozen=True)
class BesideRange(Measure[RangeOptions]):
    """A further statistic of the prepared ranges, beside those that score them."""

    scoring: RangeMeasure

    evaluator = RangeMeasure.evaluator

    def plan(self, sample: Sample) -> Any:
        """Score the sample, and then read it again as it was prepared."""
        preparation = self.scoring.preparation
        sample, fit = preparation.fitted(sample)
        scored = self.scoring.scored(sample.then(_without_confidence), fit)
        return sample.then(preparation.applied, *fit).gather(self.of_tile, self.of_sample, scored)

    def of_tile(self, prepared: Tile, scored: Sums) -> Any:
        """Reduce one tile."""
        raise NotImplementedError

    def of_sample(self, tiles: list[Any], scored: Sums) -> Sums:
        """Add the further statistic to the sample's."""
        raise NotImplementedError


def _without_confidence(tile: Tile) -> Tile:
    return replace(tile, confidence=None)


@dataclass(frozen=True)
class ErrorCells(BesideRange):
    """Each cell's weight by state, and its weighted sum of errors."""

    relative: bool = False

    def statistics(self) -> Sequence[Statistic]:
        """Add the cells."""
        return (*self.scoring.statistics(), CELLS)

    def coords(self) -> dict[str, Any]:
        """Number the cells."""
        return self.scoring.coords() | _coords(self.grid, ERROR + 1)

    def of_tile(self, prepared: Tile, scored: Sums) -> Patch:
        """Sum one tile's cells."""
        with np.errstate(all="ignore"):  # what lies under a false mask may be anything
            return _joined(map(self._of_strip, prepared.strips()))

    def of_sample(self, tiles: list[Patch], scored: Sums) -> Sums:
        """Join the tiles' cells."""
        return _with_cells(tiles, scored)

    def _of_strip(self, strip: Tile) -> Patch:
        error = np.abs(strip.prediction - strip.reference)
        if self.relative:
            error /= strip.reference
            strip = replace(strip, reference_valid=both(strip.reference_valid, strip.reference > 0))
        states = _states(strip)
        error[~states[COMPARABLE]] = 0
        return _patch(self, strip.top, strip.left, [*states, error])


class RegionCells(RegionMeasure):
    """Each cell's weight by state, in each region, and on each boundary."""

    def statistics(self) -> Sequence[Statistic]:
        """Add the cells."""
        return (*super().statistics(), CELLS, BOUNDARIES)

    def coords(self) -> dict[str, Any]:
        """Number the cells."""
        return _coords(self.grid, REFERENCE_ONLY + 1) | {"side": ["prediction", "reference"]}

    def plan(self, sample: Sample) -> Any:
        """Score the sample, keeping its boundaries, and then read it again for the areas."""
        return sample.gather(self._cells, _with_cells, super().plan(sample))

    def _cells(self, tile: Tile, scored: Sums) -> Patch:
        return _joined(map(self._of_strip, tile.strips()))

    def _of_strip(self, strip: Tile) -> Patch:
        states = _states(strip)
        ours, theirs = (states[COMPARABLE] & side for side in (strip.prediction, strip.reference))
        layers = [*states, ours & theirs, ours & ~theirs, theirs & ~ours]
        return _patch(self, strip.top, strip.left, layers)

    def _sums(self, window: Window) -> Sums:
        _, comparable, *regions = window.planes
        width, step = self.grid.width, STRIP_PIXELS // self.grid.width + 1
        edges = [boundary(region, comparable, width, self.grid.wraps) for region in regions]
        patches = []
        for top in range(window.rows.start, window.rows.stop, step):
            rows = slice(top - window.top, min(top + step, window.rows.stop) - window.top)
            patches.append(_patch(self, top, 0, [unpack(side[rows], width) for side in edges]))
        sums = RegionMeasure(self.options, self.grid)._sums(window)
        return {**sums, BOUNDARIES.name: _joined(patches)}

    def merge(self, parts: list[Sums], *_: Any) -> Sums:
        """Add up the statistics of windows, and join their boundaries."""
        name = BOUNDARIES.name
        sums = super().merge([{k: v for k, v in part.items() if k != name} for part in parts])
        return {**sums, name: _joined(part[name] for part in parts)[2]}
