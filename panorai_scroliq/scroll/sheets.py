"""Whether a fit puts annotated points on the right sheets."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ..core.attrs import plain_attrs
from ..core.options import Options
from ..core.table import Columns
from ..engine.blocks import chunked, column_of, per_block
from ..mesh.surface import Surface
from ..runs.run import as_result
from .counts import SheetCounts
from .declaration import SHEETS, UNDECIDED_PAIR, SurfaceOptions
from .pairs import find_pairs
from .spec.checks import TEXT
from .surfaces import surface_residuals

_OUTCOMES = {
    "exact": ("ok", ""),
    "one wrap off": ("ok", ""),
    "several wraps off": ("ok", ""),
    "unscorable": ("failed", "an end is beyond the tolerance"),
    "undecided": ("missing", UNDECIDED_PAIR),
}
_LABELS = {
    "outcome": ", ".join(_OUTCOMES),
    "status": "ok, failed for an unscorable pair, or missing for an undecided one",
    "reason": "why a pair is unscorable or undecided",
}


def _label_outcomes(block: Columns, index: int) -> Columns:
    off = block["wraps_off"]
    cases = [off == 0, off == 1, off > 1, block["pair_undecided"] == 0]  # as in _OUTCOMES
    codes = np.select(cases, range(len(cases)), len(cases))
    texts = np.array([(outcome, *labels) for outcome, labels in _OUTCOMES.items()], TEXT)
    return {name: column[codes] for name, column in zip(_LABELS, texts.T, strict=True)}


def sheet_pairs(
    surface: Surface, spec: xr.Dataset, *, metrics: Sequence[str] | None = None
) -> xr.Dataset:
    """Count the windings between consecutive targets of each collection, as a fit sees them.

    The reference of a pair is the difference of its ``wind_a``, or 0 in a collection that has
    none. Where a collection has some, its targets without one are left out, and a held-out patch
    pairs only grid neighbours. The prediction is ``round(u_b - u_a)``. ``u`` is the position in
    the spiral that the files state or, on one connected surface, the turns of the normal about the
    scroll's axis. The two targets are taken to be under half a turn apart.

    A pair is exact, one wrap off, several off, unscorable (an end is beyond the tolerance) or
    undecided (as on unconnected, unnumbered meshes). All stay in the denominator. This is sparse
    evidence of sheet identity, not proof.

    Parameters
    ----------
    surface : Surface
        From `read_surface`.
    spec : xarray.Dataset
        With each target's ``collection``, and perhaps ``order`` and ``wind_a``. The call reads
        those and the IDs, of at most 20 million targets.
    metrics : list of str, optional
        What `summarize` reports, if not every metric.

    Returns
    -------
    xarray.Dataset
        Over ``pair``: ``id``, ``first_id``, ``second_id``, ``collection``, ``outcome``,
        ``reference_windings``, ``predicted_windings``, ``wraps_off``, ``status`` and ``reason``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from panorai_scroliq.demo.spiral import Spiral
    >>> spiral = Spiral(windings=3)
    >>> spiral.write_fit(Path("fit"))
    >>> spec = ps.freeze_spec(
    ...     ["a", "b", "c"], spiral.xyz(np.array([0.9, 1.1, 2.1]), 300), collection=["line"] * 3,
    ...     volume_root="scan.zarr", tolerance_voxels=2, fit_ids=["patch-1"],
    ... )
    >>> surface = ps.read_surface("fit", volume_root="scan.zarr", level=0)
    >>> ps.sheet_pairs(surface, spec).outcome.values.tolist()
    ['exact', 'one wrap off']
    """
    options = Options(metrics=metrics)
    names = [metric.name for metric in SHEETS.metrics(options)]
    residuals = surface_residuals(surface, spec)
    pairs = find_pairs(spec)
    second, ids = pairs.second, residuals["id"].values
    variables = {
        name: xr.Variable("pair", chunked(variable.data[second]), variable.attrs)
        for name, variable in SheetCounts(surface, residuals, pairs).of_pairs().items()
    }
    off, first_id, second_id = variables["wraps_off"].data, ids[pairs.first[second]], ids[second]
    labels = per_block(
        _label_outcomes, {name: variables[name].data for name in ("wraps_off", "pair_undecided")}
    )
    scorable = variables["pair_unscorable"].data == 0
    described = {
        "id": (first_id + " -> " + second_id, "ID of the pair"),
        "first_id": (first_id, "ID of the pair's first target"),
        "second_id": (second_id, "ID of the pair's second target"),
        "scorable": (scorable, "whether both ends are within tolerance"),
        **{name: (column_of(labels, name, off, TEXT), text) for name, text in _LABELS.items()},
    }
    for name, (column, long_name) in described.items():
        variables[name] = xr.Variable("pair", chunked(column), {"long_name": long_name})
    coords = {"collection": ("pair", residuals["collection"].values[second])}
    attrs = {
        k: v for k, v in plain_attrs(residuals.attrs).items() if k not in SurfaceOptions.names()
    }
    attrs |= {"evaluator": SHEETS.name, "metrics": names}
    return as_result(xr.Dataset(variables, coords, attrs), SHEETS)
