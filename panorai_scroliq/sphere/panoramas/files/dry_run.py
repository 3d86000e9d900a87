"""Checking a prediction without its reference, by scoring it against a constant in that place."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import dask.array as da
import xarray as xr

from ....core.errors import InputError
from ....engine.batches import compute_together
from ....io.ambiguity import as_declared
from ....runs.evaluator import PINNED, Fault
from ....runs.sources import Reference, Source
from ....runs.terms import Terms
from ...geometry.coordinates import grid_coords
from ...geometry.grid import Grid
from ..declaration import STAND_IN, Panoramas
from ..sides import Side

_ANY_GRID = {"shape": (512, 1024), "edges": (90, -90, -180, 180), "units": None}


def dry_run(terms: Terms, source: Source, labels: Sequence[str]) -> list[Fault]:
    """List what scoring would refuse of a prediction, and its missing and failed samples."""
    pinned, source = terms.pins.reference_grid, source.under(terms.options)
    theirs = {metric.name for metric in terms.options.added()[0]}  # an entrant may lack their code
    built_in = [name for name in terms.options.metrics or () if name not in theirs]
    options = replace(cast(Any, terms.options), metrics=built_in)
    try:
        with as_declared(source.rules == 1):
            truth = _stand_in(terms, labels, pinned or _ANY_GRID)
            prediction = source.as_prediction(Reference(source, truth, True, options.to_dict()))
        own = Side.from_input(prediction, "prediction", _inputs(terms)).outline()
    except InputError as refusal:
        return [Fault("refused", "", str(refusal))]
    # A refusal hides the faults after it, so the next attempt gives way to the prediction.
    as_it_is = replace(options, resize_reference=None)
    attempts = [(pinned or own, options), ({**own, "units": (pinned or own)["units"]}, as_it_is)]
    faults = []
    for grid, chosen in [*attempts, (own, as_it_is)]:
        try:
            sides = prediction, _stand_in(terms, labels, grid)
            result = terms.evaluator.score(*sides, on_error="record", **chosen.keywords())
            (found,) = compute_together([result[["status", "reason"]]])
        except InputError as refusal:
            faults.append(Fault("refused", "", str(refusal)))
            continue
        rows = zip(*(found[name].values.tolist() for name in Fault._fields), strict=True)
        faults += [Fault(*row) for row in rows if row[0] != "ok"]
        break
    else:
        given = set(prediction["sample"].values.tolist())
        faults += [Fault("missing", label, "") for label in labels if label not in given]
    return list(dict.fromkeys(faults))


def _inputs(terms: Terms) -> Panoramas:
    return cast(Panoramas, terms.evaluator.inputs)


def _stand_in(terms: Terms, labels: Sequence[str], grid: Mapping[str, Any]) -> xr.Dataset:
    """Make a lazy reference of an outline, of which every pixel counts."""
    shape, inputs = grid["shape"], _inputs(terms)
    dtype = {"numbers": "f8", "labels": "i8", "mask": "?"}[inputs.holds]
    value = da.full(
        (len(labels), *shape), inputs.ordinary(terms.options), dtype=dtype, chunks=(1, *shape)
    )
    dims = ("sample", "lat", "lon", "channel")[: value.ndim]
    # Only against the pinned grid, so that later attempts do not repeat the refusal.
    is_typical = grid is terms.pins.reference_grid and grid["units"] == "m"
    constant = "typical" if is_typical else "arbitrary"
    attrs = {PINNED: True, STAND_IN: constant, "reading": terms.pins.reference_reading or {}}
    attrs |= {"units": grid["units"]} if grid["units"] else {}
    coords = grid_coords(Grid(*shape[:2], *grid["edges"]))
    if scene := terms.options.joined_by:  # which bears on no fault
        coords = coords.assign({scene: ("sample", list(labels))})
    return xr.Dataset({"value": (dims, value)}, coords, attrs).assign_coords(sample=list(labels))
