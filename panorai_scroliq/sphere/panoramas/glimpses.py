"""A few pixels of each sample, in which an evaluator looks for what was left undeclared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.metrics import Bools, Floats
from ..geometry.grid import Grid
from .tiles import Tile, intersect

LATTICE = (32, 32)
"""About how many rows and columns are looked at."""


@dataclass(frozen=True)
class Glimpse:
    """The supported pixels of a lattice, along the last axis, before any step has changed them."""

    prediction: NDArray[Any]
    reference: NDArray[Any]
    comparable: Bools
    lat: Floats
    lon: Floats
    """Both in radians."""
    has_holes: bool
    """Whether any pixel of the reference, also off the lattice, is marked invalid."""

    @classmethod
    def of_tile(cls, grid: Grid, tile: Tile) -> "Glimpse":
        """Take a tile's share of the lattice."""
        down, across = (max(n // wanted, 1) for n, wanted in zip(grid.shape, LATTICE, strict=True))
        top, left = (down // 2 - tile.top) % down, (across // 2 - tile.left) % across
        lattice = np.s_[..., top::down, left::across]
        support, true_ok, predicted_ok = (
            None if mask is None else mask[lattice]
            for mask in (tile.support, tile.reference_valid, tile.prediction_valid)
        )
        reference = tile.reference[lattice]
        *channels, height, width = reference.shape
        lat = np.radians(grid.lat()[tile.top + top :: down][:height])
        lon = np.radians(grid.lon()[tile.left + left :: across][:width])
        arrays: list[Any] = [
            tile.prediction[lattice].reshape(*channels, height * width),
            reference.reshape(*channels, height * width),
            np.ones(height * width, bool) if predicted_ok is None else predicted_ok.ravel(),
            lat.repeat(width),
            lon[None].repeat(height, axis=0).ravel(),
        ]
        if (kept := intersect(support, true_ok)) is not None:
            arrays = [array.compress(kept.ravel(), axis=-1) for array in arrays]
        arrays.append(tile.reference_valid is not None and not tile.reference_valid.all())
        return cls(*arrays)

    @classmethod
    def joined(cls, parts: list["Glimpse"]) -> "Glimpse":
        """Join those of a sample's tiles."""
        *arrays, has_holes = zip(*(vars(part).values() for part in parts), strict=True)
        values: list[Any] = [*(np.concatenate(one, axis=-1) for one in arrays), any(has_holes)]
        return cls(*values)
