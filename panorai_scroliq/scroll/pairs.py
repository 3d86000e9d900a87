"""Which targets form sheet pairs: those that follow each other in a collection."""

from dataclasses import dataclass
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
import pyarrow.compute as pc
import xarray as xr
from numpy.typing import NDArray

from ..core.errors import InputError, some
from ..core.metrics import Floats, Indices
from .spec.columns import arrow_text

MAX_PAIRED_TARGETS = 20_000_000


class NoPairsError(InputError):
    """The spec gives no sheet pairs to judge."""


@dataclass(frozen=True)
class Pairs:
    """For each target, the pair that ends at it."""

    first: Indices
    """The row of the pair's other target, or the target's own where no pair ends at it."""
    reference: Floats
    """The annotated difference in windings, or NaN where no pair ends."""

    @property
    def second(self) -> Indices:
        """The rows at which a pair ends."""
        return np.flatnonzero(~np.isnan(self.reference))

    @classmethod
    def none(cls, size: int) -> Self:
        """Pair no targets."""
        return cls(np.arange(size), np.full(size, np.nan))


def find_pairs(spec: xr.Dataset) -> Pairs:
    """Pair consecutive targets of each collection. This reads the spec's labels into memory."""
    size = spec.sizes["target"]
    if size > MAX_PAIRED_TARGETS:
        raise NoPairsError(
            f"The spec has {size:,} targets, and sheet pairs are limited to "
            f"{MAX_PAIRED_TARGETS:,}. Freeze the collections in a spec of their own."
        )
    absent = {"collection": "", "order": -1, "wind_a": np.nan}
    names, order, wind_a = dask.compute(
        *(spec[name].data if name in spec else np.full(size, absent[name]) for name in absent)
    )
    collection = pd.factorize(names.astype(object))[0]
    # A collection with any wind_a runs across sheets, and one with none follows a single sheet.
    across_sheets = np.isin(collection, collection[~np.isnan(wind_a)])
    winding_unknown = across_sheets & np.isnan(wind_a)
    rows = np.flatnonzero((names != "") & ~winding_unknown)
    rows = rows[np.lexsort((order[rows], collection[rows]))]
    same_collection = collection[rows[:-1]] == collection[rows[1:]]
    a, b = rows[:-1][same_collection], rows[1:][same_collection]
    # A collection without any order is taken as the spec lists it.
    unclear = (order[b] >= 0) & ((order[a] < 0) | (order[a] == order[b]))
    if unclear.any():
        raise NoPairsError(
            f"The order within the collection {some(dict.fromkeys(names[a[unclear]]))} repeats or "
            "is partly absent. Give every target of it an order of its own."
        )
    a, b = _keep_grid_neighbours(spec["id"].values, names, collection, a, b)
    if not len(a):
        raise NoPairsError(
            "The spec has no sheet pair: no collection has two targets to compare. Freeze it with "
            "each target's collection, as `panorai-scroliq scroll targets` does."
        )
    pairs = Pairs.none(size)
    pairs.first[b], pairs.reference[b] = a, np.where(across_sheets[b], wind_a[b] - wind_a[a], 0.0)
    return pairs


def _keep_grid_neighbours(
    ids: NDArray[Any], names: NDArray[Any], collection: Indices, a: Indices, b: Indices
) -> tuple[Indices, Indices]:
    """Pair the vertices of a held-out patch, whose IDs are ``patch/row/column``, with neighbours.

    Across a hole, the next vertex may be half a turn away. It is paired with the one above instead,
    or else with none.
    """
    found = pc.extract_regex(arrow_text(ids), r"(?s)^(?P<patch>.*)/(?P<r>\d{1,7})/(?P<c>\d{1,7})$")
    patch, *place = found.flatten()
    is_vertex = pc.equal(patch, arrow_text(names)).fill_null(False).to_numpy(zero_copy_only=False)
    if not is_vertex.any():
        return a, b
    row, column = (pc.cast(digits, "int64").fill_null(0).to_numpy() for digits in place)
    grid_distance = abs(row[a] - row[b]) + abs(column[a] - column[b])
    across_hole = is_vertex[a] & is_vertex[b] & (grid_distance > 1)
    rows, far = np.flatnonzero(is_vertex), b[across_hole]
    vertices = pd.MultiIndex.from_arrays([collection[rows], row[rows], column[rows]])
    wanted = pd.MultiIndex.from_arrays([collection[far], row[far] - 1, column[far]])
    above = pd.Series(rows, vertices)[~vertices.duplicated()].reindex(wanted, fill_value=-1)
    a = a.copy()
    a[across_hole] = above
    return a[a >= 0], b[a >= 0]
