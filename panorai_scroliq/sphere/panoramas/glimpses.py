"""A few pixels of each sample, in which an evaluator looks for what was left undeclared."""

from dataclasses import dataclass
from functools import lru_cache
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
        lattice, lat, lon = _lattice(grid, tile.top, tile.left, tile.reference.shape[-2:])
        support, true_ok, predicted_ok = (
            None if mask is None else mask[lattice]
            for mask in (tile.support, tile.reference_valid, tile.prediction_valid)
        )
        arrays: list[Any] = []
        for plane, factor in zip((tile.prediction, tile.reference), tile.factors, strict=True):
            values = plane[lattice].reshape(*plane.shape[:-2], len(lat))
            arrays.append(values if factor == 1 else values * factor)
        arrays += [
            np.ones(len(lat), bool) if predicted_ok is None else predicted_ok.ravel(),
            lat,
            lon,
        ]
        kept = intersect(support, true_ok)
        indices = np.arange(len(lat)) if kept is None else np.flatnonzero(kept)
        arrays = [array.take(indices, axis=-1) for array in arrays]  # no view, to keep no tile
        arrays.append(tile.reference_valid is not None and not tile.reference_valid.all())
        return cls(*arrays)

    @classmethod
    def joined(cls, parts: list["Glimpse"]) -> "Glimpse":
        """Join those of a sample's tiles."""
        *arrays, has_holes = zip(*(vars(part).values() for part in parts), strict=True)
        values: list[Any] = [*(np.concatenate(one, axis=-1) for one in arrays), any(has_holes)]
        return cls(*values)


@lru_cache(maxsize=16)
def _lattice(grid: Grid, top: int, left: int, shape: tuple[int, ...]) -> tuple[Any, Floats, Floats]:
    """Return the index of a tile's share of the lattice, and the latitudes and longitudes there."""
    down, across = (max(n // wanted, 1) for n, wanted in zip(grid.shape, LATTICE, strict=True))
    rows = slice((down // 2 - top) % down, shape[0], down)
    columns = slice((across // 2 - left) % across, shape[1], across)
    angles = np.radians(grid.lat()[top:][rows]), np.radians(grid.lon()[left:][columns])
    lat, lon = np.meshgrid(*angles, indexing="ij")
    return (..., rows, columns), lat.ravel(), lon.ravel()
