"""Which targets form sheet pairs, and how a pair is judged."""

from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from ..core.errors import InputError, some
from ..core.metrics import Floats, Indices
from ..engine.blocks import chunked
from ..mesh.surface import Surface

MAX_PAIRED_TARGETS = 20_000_000

_LONG_NAMES = {
    "reference_windings": "annotated difference in windings, from the pair's first point",
    "predicted_windings": "the fit's difference in windings, unless the pair is unscorable",
    "wraps_off": "by how many windings the two differ",
    "pair_exact": "1 where the pair is exact",
    "pair_one_wrap_off": "1 where the pair is one winding off",
    "pair_several_wraps_off": "1 where the pair is two or more windings off",
    "pair_unscorable": "1 where an end of the pair is beyond the tolerance",
}


class NoPairsError(InputError):
    """The surface or the spec gives no sheet pairs to judge."""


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


def find_pairs(surface: Surface, spec: xr.Dataset) -> Pairs:
    """Pair consecutive targets of each collection. This reads the spec's labels into memory."""
    if unnumbered := [part.name for part in surface.parts if part.winding is None]:
        raise NoPairsError(
            f"Sheet pairs need winding numbers, and there is none for {some(unnumbered, 3)}. "
            "Use a spiral fit, whose meshes are named wNNN."
        )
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
    wound = np.isin(collection, collection[~np.isnan(wind_a)])
    rows = np.flatnonzero((names != "") & ~(wound & np.isnan(wind_a)))
    rows = rows[np.lexsort((order[rows], collection[rows]))]
    together = collection[rows[:-1]] == collection[rows[1:]]
    a, b = rows[:-1][together], rows[1:][together]
    if not len(a):
        raise NoPairsError(
            "The spec has no sheet pair: no collection has two targets to compare. Freeze it with "
            "each target's collection, as `panorai-scroliq scroll targets` does."
        )
    # A collection without any order is taken as the spec lists it.
    if (unclear := ((order[a] < 0) | (order[a] == order[b])) & (order[b] >= 0)).any():
        raise NoPairsError(
            f"The order within the collection {some(dict.fromkeys(names[a[unclear]]))} repeats or "
            "is partly absent. Give every target of it an order of its own."
        )
    pairs = Pairs(np.arange(size), np.full(size, np.nan))
    pairs.first[b], pairs.reference[b] = a, np.where(wound[b], wind_a[b] - wind_a[a], 0.0)
    return pairs


def judge_pairs(pairs: Pairs, residuals: xr.Dataset) -> dict[str, Any]:
    """Return lazy variables over ``target``, each NaN where no pair ends."""
    position = residuals["winding"].where(residuals["within_tolerance"]).data
    reference = chunked(pairs.reference)
    paired = ~np.isnan(reference)
    predicted = np.where(paired, np.rint(position - chunked(position[pairs.first])), np.nan)
    off = np.floor(abs(predicted - reference) + 0.5)  # wind_a need not be whole
    outcomes = [off == 0, off == 1, off > 1, np.isnan(off)]
    columns = [reference, predicted + 0.0, off, *(np.where(paired, o, np.nan) for o in outcomes)]
    return {
        name: xr.Variable("target", column, {"long_name": long_name})
        for (name, long_name), column in zip(_LONG_NAMES.items(), columns, strict=True)
    }
