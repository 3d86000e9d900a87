"""A few pixels of each sample, in which an evaluator looks for what was left undeclared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.metrics import Bools, Indices
from ..geometry.grid import Grid
from .tiles import Tile

LATTICE = (32, 64)
"""About how many rows and columns are looked at."""


@dataclass(frozen=True)
class Glimpse:
    """The supported pixels of a lattice, along the last axis, before any step has changed them."""

    prediction: NDArray[Any]
    reference: NDArray[Any]
    comparable: Bools
    rows: Indices
    columns: Indices
    has_holes: bool
    """Whether any pixel of the reference, also off the lattice, is marked invalid."""

    @classmethod
    def of_tile(cls, grid: Grid, tile: Tile) -> "Glimpse":
        """Take a tile's share of the lattice."""
        down, across = (max(n // wanted, 1) for n, wanted in zip(grid.shape, LATTICE, strict=True))
        top, left = (down // 2 - tile.top) % down, (across // 2 - tile.left) % across
        lattice = np.s_[..., top::down, left::across]
        prediction, reference = tile.prediction[lattice], tile.reference[lattice]
        support, true_ok, predicted_ok = (
            np.ones(reference.shape[-2:], bool) if mask is None else mask[lattice]
            for mask in (tile.support, tile.reference_valid, tile.prediction_valid)
        )
        kept = support & true_ok
        rows, columns = np.nonzero(kept)
        return cls(
            prediction[..., kept],
            reference[..., kept],
            predicted_ok[kept],
            tile.top + top + rows * down,
            tile.left + left + columns * across,
            tile.reference_valid is not None and not tile.reference_valid.all(),
        )

    @classmethod
    def joined(cls, parts: list["Glimpse"]) -> "Glimpse":
        """Join those of a sample's tiles."""
        *arrays, has_holes = zip(*(vars(part).values() for part in parts), strict=True)
        values: list[Any] = [*(np.concatenate(one, axis=-1) for one in arrays), any(has_holes)]
        return cls(*values)
