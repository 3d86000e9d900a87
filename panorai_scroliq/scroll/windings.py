"""Counting a fit's windings and layers at the targets: what no residual shows.

Where the geometry cannot decide, a count is NaN or a flag says so. Nothing is guessed.
"""

from collections.abc import Collection
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..core.metrics import Bools, Floats, Indices
from ..engine.blocks import chunked
from ..mesh.places import PLACE, Found, probe
from ..mesh.surface import Numbering, Surface
from .pairs import Pairs

MARGIN = 0.35
"""Normals only roughly tell how far round a place is. A count further from whole is undecided."""
SEAM_SLACK = {Numbering.NUMBER: 0.02, Numbering.GEOMETRY: 0.2, Numbering.POSITION: 0.02}
"""Within so many turns of the seam, a point may be annotated with either winding."""
# A segment that grazes the layers, or a chord of a bend, can cross even the true sheet twice.
_GRAZING_COSINE, _BENT_COSINE = 0.3, 0.8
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
    "stated_winding": "the fit's position in the spiral, within the tolerance of the target",
    "seam_slack": "",
}


class Counts:
    """One lazy search of a fit around every target, and along every pair across sheets."""

    def __init__(self, surface: Surface, residuals: xr.Dataset, pairs: Pairs) -> None:
        self._residuals, self._pairs = residuals, pairs
        ends = np.where(abs(pairs.reference) > 0.5, pairs.first, np.arange(len(pairs.first)))
        tolerance = residuals.attrs["tolerance_voxels"]
        found = probe(surface, residuals["reference_xyz"].data, ends, tolerance)
        self._columns = dask.delayed(_count)(found, dask.delayed(pairs, traverse=False))

    def _column(self, name: str) -> da.Array:
        return chunked(da.from_delayed(self._columns[name], self._pairs.first.shape, float))

    def of_pairs(self) -> dict[str, xr.Variable]:
        """Return the variables of the sheet pairs, each NaN where no pair ends."""
        within, reference = self._residuals["within_tolerance"].data, chunked(self._pairs.reference)
        # As one chunk, since dask would take each row's partner chunk by chunk.
        partner = da.map_blocks(np.take, within.rechunk(-1), self._first, meta=np.empty(0, bool))
        paired, scorable = ~np.isnan(reference), within & chunked(partner)
        predicted = np.where(scorable, self._column("predicted_windings"), np.nan)
        off = np.floor(abs(predicted - reference) + 0.5)  # wind_a need not be whole
        outcomes = [off == 0, off == 1, off > 1, ~scorable, scorable & np.isnan(off)]
        columns = [reference, predicted, off, *(np.where(paired, o, np.nan) for o in outcomes)]
        return {
            name: xr.Variable("target", column, {"long_name": long_name})
            for (name, long_name), column in zip(_PAIR_NAMES.items(), columns, strict=True)
        }

    @property
    def _first(self) -> da.Array:
        return da.from_array(self._pairs.first, -1, name=False)

    def of_layers(self) -> dict[str, xr.Variable]:
        """Return the variables of the layers, and of any absolute windings."""
        variables = {
            name: xr.Variable("target", self._column(name), {"long_name": long_name})
            for name, long_name in _LAYER_NAMES.items()
        }
        stated, slack = (variables.pop(name).data for name in ("stated_winding", "seam_slack"))
        absolute = self._residuals.attrs.get("absolute_collections")
        if absolute and "wind_a" in self._residuals.coords:
            annotated = np.floor(_annotated(self._residuals, absolute))
            at_seam = abs(stated - annotated - 0.5) <= 0.5 + slack
            offset = np.where(at_seam, 0, np.floor(stated) - annotated)
            variables |= {
                name: xr.Variable("target", column, {"long_name": long_name})
                for name, column, long_name in (
                    ("absolute_winding", annotated, "annotated winding of the scroll"),
                    ("winding_offset", offset, "the fit's stated winding less absolute_winding"),
                )
            }
        return variables


def _annotated(residuals: xr.Dataset, absolute: Collection[str]) -> da.Array:
    names, wind_a = (chunked(residuals[name].data) for name in ("collection", "wind_a"))
    among = names.map_blocks(lambda block: pd.Index(block, object).isin(absolute), dtype=bool)
    return da.where(among, wind_a, np.nan)


def _apart(a: NDArray[Any], b: NDArray[Any], outward: Any) -> tuple[Floats, Bools]:
    """Return how many windings the places b lie outside a, and where that comes from normals.

    ``outward`` is 1 or -1 as the turns of a's sheet grow or fall outward.
    """
    least = np.minimum(a["numbering"], b["numbering"])
    stated, turned = b["winding"] - a["winding"], outward * (b["turns"] - a["turns"])
    turned[a["sheet"] != b["sheet"]] = np.nan
    # A patch may lie anywhere in its winding, so only the other end's place can be near a seam.
    at_seam = [(end["numbering"] > 1) & ((end["winding"] + 0.05) % 1 < 0.1) for end in (a, b)]
    numbers = np.floor(b["winding"]) - np.floor(a["winding"])
    numbers[np.logical_or(*at_seam)] = np.nan
    positioned, connected = least > Numbering.NUMBER, ~np.isnan(turned)
    # Bridged patches of different numbers make no turn to count, and are taken at their word.
    patches = (a["numbering"] == Numbering.NUMBER) & (b["numbering"] == Numbering.NUMBER)
    positioned |= patches & connected & (a["mesh"] != b["mesh"]) & (numbers != 0)
    counts = np.select([positioned, connected], [stated, turned], numbers)
    return counts, (least == Numbering.GEOMETRY) | (~positioned & connected)


def _handedness(a: NDArray[Any], b: NDArray[Any], steps: Floats) -> Floats:
    """Tell, for each pair's sheet, whether a further turn mostly leads outward. A tie gives 0."""
    turns = np.nan_to_num(np.rint(b["turns"] - a["turns"])) * (a["sheet"] == b["sheet"])
    across = np.einsum("ij,ij->i", steps, a["normal"] + b["normal"])
    votes = np.sign(turns * np.nan_to_num(across))  # an unmatched end has no normal
    sheets = np.unique(a["sheet"], return_inverse=True)[1]
    return np.sign(np.bincount(sheets, votes))[sheets]


def _count(found: Found, pairs: Pairs) -> dict[str, Floats]:
    size, places, second = len(pairs.first), found.places, pairs.second
    nearest = np.zeros(size, PLACE)
    nearest["turns"] = nearest["winding"] = nearest["normal"] = np.nan
    firsts = places[np.diff(places["point"], prepend=-1) > 0]
    nearest[firsts["point"]] = firsts
    a, b = nearest[pairs.first[second]], nearest[second]
    steps = found.probes.points[second] - found.probes.points[pairs.first[second]]
    outward = _handedness(a, b, steps)
    unsigned = (outward == 0) & (abs(b["turns"] - a["turns"]) < MARGIN)  # along the sheet
    counts, rough = _apart(a, b, np.where(outward == 0, np.where(unsigned, 1, np.nan), outward))
    counts[rough & (abs(counts - np.rint(counts)) > MARGIN)] = np.nan
    predicted = np.full(size, np.nan)
    predicted[second] = np.rint(counts) + 0.0

    extra, oblique = _crossed(found, pairs)
    bend = abs(np.einsum("ij,ij->i", a["normal"], b["normal"]))
    oblique[second] |= bend < _BENT_COSINE
    for end in a, b:
        cosine = abs(np.einsum("ij,ij->i", end["normal"], steps))
        oblique[second] |= cosine < _GRAZING_COSINE * np.linalg.norm(steps, axis=1)
    doubled, overlapping, unclear = _stacked(found, size)
    undecided = (oblique & (abs(extra) > 0)) | (unclear & ~doubled)
    slack = np.array([SEAM_SLACK.get(kind, 0) for kind in Numbering])[nearest["numbering"]]
    columns = np.where(oblique & (abs(extra) > 0), np.nan, extra), undecided, doubled, overlapping
    named = zip(_LAYER_NAMES, (*columns, nearest["winding"], slack), strict=True)
    return {"predicted_windings": predicted} | {name: v.astype(float) for name, v in named}


def _crossed(found: Found, pairs: Pairs) -> tuple[Floats, Bools]:
    """Count the layers between the ends of each pair across sheets, less those that are due."""
    size, tolerance = len(pairs.first), found.probes.radius
    lengths, hits = np.linalg.norm(found.probes.steps, axis=1), found.crossings
    inside = np.minimum(hits["distance"], lengths[hits["point"]] - hits["distance"]) > tolerance
    hits = hits[inside]
    new = np.diff(hits["point"], prepend=-1) > 0
    new |= np.diff(hits["distance"], prepend=0) > tolerance
    windings = np.rint(abs(pairs.reference))
    extra = np.where(windings > 0, np.bincount(hits["point"], new, size) - windings + 1, np.nan)
    return extra, _any_at(hits["point"], hits["cosine"] < _GRAZING_COSINE, size)


def _stacked(found: Found, size: int) -> tuple[Bools, Bools, Bools]:
    """Tell which targets lie on two layers, on separate patches, or where neither is clear."""
    places, (doubled, overlapping) = found.places, np.zeros((2, size), bool)
    lost = np.isnan(places["turns"]) & (places["numbering"] <= Numbering.NUMBER)
    unclear, rows, step = _any_at(places["point"], lost, size), np.arange(len(places)), 0
    while len(rows := rows[rows + (step := step + 1) < len(places)]):
        rows = rows[places["point"][rows] == places["point"][rows + step]]
        a, b = places[rows], places[rows + step]
        counts, rough = _apart(a, b, 1)
        layers = abs(counts) > np.where(rough, 1 - MARGIN, 0.5)
        connected = a["sheet"] == b["sheet"]
        layers |= connected & (abs(b["turns"] - a["turns"]) > 1 - MARGIN)  # whatever is stated
        doubled |= _any_at(a["point"], layers, size)
        torn = (a["mesh"] == b["mesh"]) & ~connected & np.isnan(counts)
        unclear |= _any_at(a["point"], torn | ~layers & (abs(counts) > 0.5), size)
        separate = (a["mesh"] != b["mesh"]) & ~found.are_joined(a["mesh"], b["mesh"])
        overlapping |= _any_at(a["point"], separate & ~layers, size)
    return doubled, overlapping, unclear


def _any_at(rows: Indices, flags: Bools, size: int) -> Bools:
    return np.bincount(rows[flags], minlength=size) > 0
