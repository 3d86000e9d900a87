"""Scoring labelled panoramas with any `Measure`: pairing, tiling, faults and the result."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.system import CPU_COUNT

from ..core.errors import InputError, SampleError
from ..core.options import choice
from ..core.outcome import OnError, Outcome
from ..core.pairing import Pairing, pair
from ..core.results import BIN_DIM, Layout
from .chunked import SplitSamples, keeping_faults, per_sample, with_known
from .coordinates import GRID_COORDS, grid_coords
from .grid import TIE_DEG, Grid
from .options import PanoramaOptions
from .resizing import corner_nearest, resample
from .sides import Side, cut
from .tiles import Measure, Part, Tile, WholeSample, both, sample_error


@dataclass(frozen=True, slots=True)
class _Place:
    """Which sample a tile is of, and where in it."""

    name: str
    present: bool
    rows: slice
    columns: slice


def checked_sides(
    kind: type[Measure[Any]], prediction: Any, reference: Any, options: PanoramaOptions
) -> tuple[Side, Side]:
    """Check both inputs, resize the reference if that is asked for, and compare the grids."""
    ours = Side.of(prediction, "prediction", kind.holds, kind.own_dims)
    theirs = Side.of(reference, "reference", kind.holds, kind.own_dims)
    if options.resize_reference and options.resize_reference != theirs.grid.shape:
        height, width = options.resize_reference
        grid = replace(theirs.grid, height=height, width=width)
        picked = theirs.dataset.drop_vars(GRID_COORDS, errors="ignore").isel(
            lat=corner_nearest(theirs.grid.height, height),
            lon=corner_nearest(theirs.grid.width, width),
        )
        theirs = Side(picked.assign_coords(grid_coords(grid)), grid, theirs.units)
    same_area = ours.grid.covers_same_area(theirs.grid)
    if not same_area or (ours.grid.shape != theirs.grid.shape and not options.resize):
        way_out = (
            "Declare resize (--resize) for the prediction, or resize_reference to its size"
            if same_area
            else "Give both the same lat_range, or slice them alike"
        )
        raise InputError(
            f"The prediction has {ours.grid}, and the reference {theirs.grid}. "
            f"Nothing is resampled unasked. {way_out}."
        )
    return ours, theirs


def require_same_units(prediction: Side, reference: Side) -> None:
    """Refuse two declared units that differ."""
    if prediction.units and reference.units and prediction.units != reference.units:
        raise InputError(
            f"The prediction is in {prediction.units!r} and the reference in {reference.units!r}. "
            "Nothing is converted unasked: scale one of them, and declare the same units."
        )


def score(
    measure: Measure[Any],
    prediction: Side,
    reference: Side,
    on_error: OnError,
    *,
    with_confidence: bool = False,
) -> xr.Dataset:
    """Pair the samples, and lay the measure's plan over each."""
    choice("on_error", on_error, ("raise", "record"))
    options, own = measure.options, measure.own_dims
    if options.max_abs_lat is not None and not _kept_rows(measure).any():
        raise InputError(f"No row of {measure.grid} is within max_abs_lat. Widen it.")
    pairing = pair(prediction.dataset, reference.dataset, ("lat", "lon", "channel", *GRID_COORDS))
    ours = prediction.arrays(pairing, own, with_confidence)
    theirs = reference.arrays(pairing, own, with_confidence=False)

    # A prediction that is resampled stays whole, and each tile takes its share of it.
    resized = prediction.grid.shape != measure.grid.shape
    tiling = our_tiling = None
    if any(isinstance(array, da.Array) for array in (*ours.values(), *theirs.values())):
        tiling = _tiling(measure.grid, [*theirs.values(), *(() if resized else ours.values())])
        our_tiling = _tiling(prediction.grid, []) if resized else tiling
    our_pieces, their_pieces = cut(ours, len(own), our_tiling), cut(theirs, len(own), tiling)
    if tiling and on_error == "record":
        our_pieces = keeping_faults(our_pieces)
    places = _places(pairing, tiling or _tiling(measure.grid, []))
    make = partial(_tile, measure, resized)
    pieces, finish = (pairing.reorder(our_pieces), their_pieces), partial(_outcome, on_error)
    if tiling and places.shape[-2:] != (1, 1):
        parts = measure.plan(SplitSamples.of(with_known(make, pieces, places), tiling[0]))
        outcomes = with_known(finish, [parts], places[..., :1, :1])
    else:
        threads = 0 if tiling else dask.config.get("num_workers", None) or CPU_COUNT
        outcomes = with_known(partial(_score_whole, measure, make, finish, threads), pieces, places)

    layout = Layout(
        measure.evaluator,
        options,
        measure.evaluator.metrics(options),
        measure.statistics(),
        measure.coords() | _band_coords(options.lat_bins),
        reference.units,
    )
    return layout.from_outcomes(per_sample(outcomes), pairing)


def _tiling(grid: Grid, arrays: list[Any]) -> tuple[tuple[int, ...], ...]:
    """Cut rows and columns wherever one of the arrays is cut."""
    tiling = []
    for axis, size in zip((-2, -1), grid.shape, strict=True):
        ends = [np.cumsum(a.chunks[axis]) for a in arrays if isinstance(a, da.Array)]
        tiling.append(tuple(np.diff(np.unique(np.concatenate([[0, size], *ends]))).tolist()))
    return tuple(tiling)


def _places(pairing: Pairing, tiling: tuple[tuple[int, ...], ...]) -> Any:
    rows, columns = (
        [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True)]
        for sizes in tiling
    )
    present = pairing.present()
    places = np.empty((*present.shape, len(rows), len(columns)), object)
    for index in np.ndindex(present.shape):
        name, found = pairing.describe(index), bool(present[index])
        places[index] = [[_Place(name, found, down, across) for across in columns] for down in rows]
    return places


def _kept_rows(measure: Measure[Any]) -> Any:
    return np.abs(measure.grid.lat()) <= measure.options.max_abs_lat + TIE_DEG


def _tile(measure: Measure[Any], resized: bool, ours: Any, theirs: Any, place: _Place) -> Tile:
    reference, support = theirs["value"], theirs.get("support")
    shape = reference.shape[-2:]
    if measure.options.max_abs_lat is not None:
        support = both(support, np.broadcast_to(_kept_rows(measure)[place.rows, None], shape))
    fault = str(ours) if isinstance(ours, SampleError) and place.present else ""
    if fault or not place.present:
        planes, valid = [reference], np.zeros(shape, bool)
    else:
        planes = [ours[name] for name in ("value", "confidence") if name in ours]
        valid = both(ours.get("valid"), ours.get("support"))  # type: ignore[assignment]
        if resized:
            where = (measure.grid, place.rows, place.columns)
            planes, valid = resample(planes, valid, measure.options.resize, *where)  # type: ignore[assignment]
    return Tile(
        planes[0],
        reference,
        prediction_valid=valid,
        reference_valid=theirs.get("valid"),
        support=support,
        confidence=planes[1] if len(planes) > 1 else None,
        top=place.rows.start,
        left=place.columns.start,
        name=place.name,
        fault=fault,
    )


def _score_whole(
    measure: Measure[Any],
    make: Any,
    finish: Any,
    threads: int,
    ours: Any,
    theirs: Any,
    place: _Place,
) -> Outcome:
    return finish(measure.plan(WholeSample(make(ours, theirs, place), threads)), place)


def _outcome(on_error: OnError, part: Part, place: _Place) -> Outcome:
    if not place.present:
        return Outcome(part.value, "missing")
    if part.fault and on_error == "raise":
        raise sample_error(place.name, part.fault)
    return Outcome(part.value, "failed" if part.fault else "ok", part.fault)


def _band_coords(edges: Any) -> dict[str, Any]:
    if edges is None:
        return {}
    north, south = np.array(edges[:-1]), np.array(edges[1:])
    degrees = {"units": "degrees_north"}
    return {
        BIN_DIM: xr.Variable(BIN_DIM, (north + south) / 2, degrees | {"long_name": "latitude"}),
        "lat_bin_north": xr.Variable(BIN_DIM, north, degrees),
        "lat_bin_south": xr.Variable(BIN_DIM, south, degrees),
    }
