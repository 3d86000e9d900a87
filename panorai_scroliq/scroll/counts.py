"""The variables of ``sheets``, ``layers`` and ``windings``, from one lazy search of the fit."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from ..core.metrics import Floats
from ..core.table import Columns
from ..engine.blocks import chunked
from ..mesh.places import Hits, probe
from ..mesh.surface import Surface
from .layers import count_layers
from .pairs import Pairs
from .windings import pair_windings, winding_offset

PIECES_AT_TARGETS = "pieces_at_targets"
"""Over how many pieces the targets are spread: 1 / Σ share², so that stray islands count little."""
_ON_THE_FIT = 1e-3
_PAIR_NAMES = {
    "reference_windings": "annotated difference in windings, from the pair's first point",
    "predicted_windings": "the fit's difference in windings, unless unscorable or undecided",
    "wraps_off": "by how many windings the two differ",
    "pair_exact": "1 where the pair is exact",
    "pair_one_wrap_off": "1 where the pair is one winding off",
    "pair_several_wraps_off": "1 where the pair is two or more windings off",
    "pair_unscorable": "1 where an end of the pair is beyond the tolerance",
    "pair_undecided": "1 where the fit does not tell how many windings apart the ends are",
}
_LAYER_NAMES = {
    "extra_layers": "crossings of the fit on the way from the pair's first point, less those due",
    "layers_undecided": "1 where the geometry cannot tell whether the layers are right",
    "doubled": "1 where the target lies on two layers of one surface, or of numbered windings",
    "overlapping": "1 where the target lies on separate patches, which may overlap",
}
_WINDING_NAMES = {
    "absolute_winding": "annotated winding of the scroll",
    "winding_offset": "the fit's stated winding less absolute_winding",
}


class SheetCounts:
    """Searches a fit around every target, and along every pair that runs across sheets."""

    def __init__(self, surface: Surface, residuals: xr.Dataset, pairs: Pairs) -> None:
        self._residuals, self._pairs = residuals, pairs
        across_sheets = abs(pairs.reference) > 0.5
        ends = np.where(across_sheets, pairs.first, np.arange(len(pairs.first)))
        tolerance = residuals.attrs["tolerance_voxels"]
        self._hits = probe(surface, residuals["reference_xyz"].data, ends, tolerance)
        self._counts = dask.delayed(_count)(self._hits, dask.delayed(pairs, traverse=False))

    def of_pairs(self) -> dict[str, xr.Variable]:
        """Return the variables of the sheet pairs, each NaN where no pair ends."""
        within, reference = self._residuals["within_tolerance"].data, chunked(self._pairs.reference)
        # As one chunk, since dask would take each row's partner chunk by chunk.
        first = da.from_array(self._pairs.first, -1, name=False)
        first_within = da.map_blocks(np.take, within.rechunk(-1), first, meta=np.empty(0, bool))
        scorable = within & chunked(first_within)
        predicted = np.where(scorable, self._column(self._counts["predicted_windings"]), np.nan)
        off = np.floor(abs(predicted - reference) + 0.5)  # wind_a need not be whole
        outcomes = {
            "pair_exact": off == 0,
            "pair_one_wrap_off": off == 1,
            "pair_several_wraps_off": off > 1,
            "pair_unscorable": ~scorable,
            "pair_undecided": scorable & np.isnan(off),
        }
        columns = {name: np.where(np.isnan(reference), np.nan, o) for name, o in outcomes.items()}
        counts = {"reference_windings": reference, "predicted_windings": predicted}
        return _variables({**counts, "wraps_off": off, **columns}, _PAIR_NAMES)

    def of_layers(self) -> dict[str, xr.Variable]:
        """Return the variables of the layers, and of any absolute windings."""
        columns = {name: self._column(self._counts[name]) for name in _LAYER_NAMES}
        absolute = self._residuals.attrs.get("absolute_collections")
        if not absolute or "wind_a" not in self._residuals.coords:
            return _variables(columns, _LAYER_NAMES)
        names, wind_a = (chunked(self._residuals[name].data) for name in ("collection", "wind_a"))
        is_absolute = names.map_blocks(lambda own: pd.Index(own, object).isin(absolute), dtype=bool)
        annotated = da.where(is_absolute, np.floor(wind_a), np.nan)
        offset = dask.delayed(winding_offset)(self._hits.nearest, annotated)
        columns.update(absolute_winding=annotated, winding_offset=self._column(offset))
        return _variables(columns, _LAYER_NAMES | _WINDING_NAMES)

    def of_fit(self) -> dict[str, xr.Variable]:
        """Return the number of the fit's connected pieces, and of those that bear the targets."""
        pieces = da.from_delayed(dask.delayed(np.float64)(self._hits.pieces), (), float)
        bearing = da.from_delayed(dask.delayed(_pieces_at_targets)(self._hits), (), float)
        return {
            "pieces": xr.Variable((), pieces, {"long_name": "connected pieces of the fit"}),
            PIECES_AT_TARGETS: xr.Variable((), bearing),
        }

    def _column(self, values: Delayed) -> da.Array:
        return chunked(da.from_delayed(values, self._pairs.first.shape, float))


def nearest_sheets_apart(surface: Surface, result: xr.Dataset, pairs: Pairs) -> Delayed | Floats:
    """Count the windings between the sheets that are nearest to each pair's ends, however far."""
    if not len(pairs.second) or not result["pair_unscorable"].sum():
        return result["predicted_windings"].values if len(pairs.second) else pairs.reference
    # The nearest points lie on the fit. A target beyond max_distance has none, and finds no sheet.
    targets = result["reference_xyz"].values
    nearest = np.where(np.isnan(result["xyz"].values), targets, result["xyz"].values)
    hits = probe(surface, nearest, np.arange(len(nearest)), _ON_THE_FIT)
    return dask.delayed(_windings_apart)(
        hits, *(dask.delayed(x, traverse=False) for x in (pairs, targets))
    )


def _windings_apart(hits: Hits, pairs: Pairs, targets: Floats) -> Floats:
    second, apart = pairs.second, np.full(len(targets), np.nan)
    first = pairs.first[second]
    steps = targets[second] - targets[first]
    apart[second] = pair_windings(hits.nearest[first], hits.nearest[second], steps)
    return apart


def _pieces_at_targets(hits: Hits) -> np.float64:
    sheets = hits.nearest["sheet"]
    counts = np.unique(sheets[sheets >= 0], return_counts=True)[1].astype(float)
    return np.float64(counts.sum() ** 2 / (counts**2).sum() if len(counts) else hits.pieces)


def _variables(columns: Columns, long_names: dict[str, str]) -> dict[str, xr.Variable]:
    return {
        name: xr.Variable("target", columns[name], {"long_name": long_name})
        for name, long_name in long_names.items()
    }


def _count(hits: Hits, pairs: Pairs) -> dict[str, Floats]:
    layers = {name: values.astype(float) for name, values in count_layers(hits, pairs).items()}
    return {"predicted_windings": _windings_apart(hits, pairs, hits.probes.points), **layers}
