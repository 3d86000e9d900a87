"""Scoring labelled panoramas with any `Measure`: pairing, tiling, faults and the result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.system import CPU_COUNT

from ...core.errors import InputError, SampleError
from ...core.metrics import BIN_DIM
from ...core.options import choice
from ...core.pairing import Pairing, pair
from ...engine.elements import keeping_faults, per_sample, with_known
from ...runs.evaluator import Evaluator
from ...runs.finishing import finished
from ...runs.results import OnError, Outcome, ResultSchema
from ..geometry.coordinates import GRID_COORDS, grid_coords
from ..geometry.grid import TIE_DEG, Grid
from .declaration import Declarations, PanoramaOptions, Panoramas
from .measure import Measure
from .resizing import corner_nearest, resample, resample_dataset
from .sides import MASKS, Side, cut
from .split import SplitSamples
from .tiles import Mask, StepResult, Tile, WholeSample, intersect, sample_error

_REFERENCE = "reference_"


@dataclass(frozen=True, slots=True)
class _Place:
    """Which sample a tile is of, and where in it."""

    name: str
    present: bool
    rows: slice
    columns: slice


def validate_sides(
    evaluator: Evaluator, prediction: Any, reference: Any, options: PanoramaOptions
) -> tuple[Side, Side]:
    """Check both inputs, resize the reference if that is asked for, and compare the grids."""
    inputs = cast(Panoramas, evaluator.inputs)
    predicted = Side.of(prediction, "prediction", inputs)
    truth = Side.of(reference, "reference", inputs)
    if options.resize_reference and options.resize_reference != truth.grid.shape:
        # A prediction of the same first size is taken at the same pixels.
        if options.resize == "nearest" and predicted.grid.shape == truth.grid.shape:
            predicted = _picked(predicted, *options.resize_reference)
        truth = _picked(truth, *options.resize_reference)
    predicted = _padded(predicted, truth.grid, options.resize)
    same_area = predicted.grid.covers_same_area(truth.grid)
    if not same_area or (predicted.grid.shape != truth.grid.shape and not options.resize):
        way_out = (
            "Declare resize (--resize) for the prediction, or resize_reference to its size"
            if same_area
            else "Give both the same lat_range, or slice them alike. A predicted band must end on "
            "the edges of the reference's rows, and have their size or be resized"
        )
        raise InputError(
            f"The prediction has {predicted.grid}, and the reference {truth.grid}. "
            f"Nothing is resampled unasked. {way_out}."
        )
    return predicted, truth


def _padded(band: Side, whole: Grid, resize: str | None) -> Side:
    """Extend a prediction that covers only some of the reference's rows. The rest is invalid."""
    step = (whole.north - whole.south) / whole.height
    top, bottom = (
        round((whole.north - edge) / step) for edge in (band.grid.north, band.grid.south)
    )
    if not (0 <= top < bottom <= whole.height and bottom - top < whole.height):
        return band
    north, south = whole.north - top * step, whole.north - bottom * step
    rows = replace(whole, height=bottom - top, north=north, south=south)
    if not band.grid.covers_same_area(rows) or (band.grid.shape != rows.shape and not resize):
        return band
    dataset = (
        band.dataset
        if band.grid.shape == rows.shape
        else resample_dataset(band.dataset, str(resize), rows.shape)
    )
    dataset = dataset.drop_vars(GRID_COORDS, errors="ignore")
    valid = dataset.get("valid", True) & xr.DataArray(
        np.ones(rows.shape, bool), dims=("lat", "lon")
    )
    margins = {"lat": (top, whole.height - bottom)}
    padded = dataset.assign(valid=valid).map(
        lambda plane: plane.pad(margins, constant_values=0) if "lat" in plane.dims else plane,
        keep_attrs=True,
    )
    padded = (
        padded.chunk(lat=-1)
        if len(band.dataset["value"].chunksizes.get("lat", ())) == 1
        else padded
    )
    return replace(band, dataset=padded.assign_coords(grid_coords(whole)), grid=whole)


def _picked(side: Side, height: int, width: int) -> Side:
    grid = replace(side.grid, height=height, width=width)
    picked = side.dataset.drop_vars(GRID_COORDS, errors="ignore").isel(
        lat=corner_nearest(side.grid.height, height), lon=corner_nearest(side.grid.width, width)
    )
    return replace(side, dataset=picked.assign_coords(grid_coords(grid)), grid=grid)


def require_same_units(prediction: Side, reference: Side) -> None:
    """Refuse two declared units that differ."""
    if prediction.units and reference.units and prediction.units != reference.units:
        raise InputError(
            f"The prediction is in {prediction.units!r} and the reference in {reference.units!r}. "
            "Nothing is converted unasked: scale one of them, and declare the same units."
        )


def score_with(
    kind: type[Measure[Any]],
    prediction: Any,
    reference: Any,
    on_error: OnError,
    options: Mapping[str, Any],
) -> xr.Dataset:
    """Check the options and the inputs, and score with a measure that needs nothing more."""
    chosen: Any = kind.evaluator.options.from_dict(options)
    predicted, truth = validate_sides(kind.evaluator, prediction, reference, chosen)
    return score(kind(chosen, truth.grid), predicted, truth, on_error)


def measure_samples(
    measure: Measure[Any], prediction: Side, reference: Side, on_error: OnError, *notices: str
) -> xr.Dataset:
    """Pair the samples, and lay the measure's plan over each."""
    choice("on_error", on_error, ("raise", "record"))
    options, own = measure.options, cast(Panoramas, measure.evaluator.inputs).own_dims
    if options.max_abs_lat is not None and not _kept_rows(measure).any():
        raise InputError(f"No row of {measure.grid} is within max_abs_lat. Widen it.")
    pairing = pair(prediction.dataset, reference.dataset, ("lat", "lon", "channel", *GRID_COORDS))
    further = measure.further_planes()
    of_reference = [n.removeprefix(_REFERENCE) for n in further if n.startswith(_REFERENCE)]
    predicted = prediction.arrays(pairing, own, further)
    truth = reference.arrays(pairing, own, of_reference)

    # A prediction that is resampled stays whole, and each tile takes its share of it.
    resized = prediction.grid.shape != measure.grid.shape
    tiling = predicted_tiling = None
    if any(isinstance(array, da.Array) for array in (*predicted.values(), *truth.values())):
        tiling = _tiling(measure.grid, [*truth.values(), *(() if resized else predicted.values())])
        predicted_tiling = _whole(prediction.grid) if resized else tiling
    predicted_pieces = cut(predicted, len(own), predicted_tiling)
    true_pieces = cut(truth, len(own), tiling)
    if tiling and on_error == "record":
        predicted_pieces = keeping_faults(predicted_pieces)
    places = _places(pairing, tiling or _whole(measure.grid))
    make = partial(_tile, measure, resized)
    pieces = pairing.reorder(predicted_pieces), true_pieces
    declarations = Declarations(options, prediction.declared, reference.declared)
    finish = partial(_outcome, on_error, measure.evaluator, declarations)
    if tiling and places.shape[-2:] != (1, 1):
        parts = measure.plan(SplitSamples.of(with_known(make, pieces, places), tiling[0]))
        outcomes = with_known(finish, [parts], places[..., :1, :1])
    else:
        threads = 0 if tiling else dask.config.get("num_workers", None) or CPU_COUNT
        outcomes = with_known(partial(_score_whole, measure, make, finish, threads), pieces, places)

    layout = ResultSchema(
        measure.evaluator,
        options,
        measure.evaluator.metrics(options),
        measure.statistics(),
        measure.coords() | _band_coords(options.lat_bins),
        reference.units,
        [*dict.fromkeys([*prediction.notices, *reference.notices, *notices])],
    )
    return layout.from_outcomes(per_sample(outcomes), pairing)


def score(
    measure: Measure[Any], prediction: Side, reference: Side, on_error: OnError, *notices: str
) -> xr.Dataset:
    """Return the result that users get, with any further notices on the whole inputs."""
    return finished(
        measure_samples(measure, prediction, reference, on_error, *notices), measure.evaluator
    )


def _whole(grid: Grid) -> tuple[tuple[int, ...], ...]:
    return (grid.height,), (grid.width,)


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


def _tile(measure: Measure[Any], resized: bool, predicted: Any, truth: Any, place: _Place) -> Tile:
    reference, support = truth["value"], truth.get("support")
    shape = reference.shape[-2:]
    if measure.options.max_abs_lat is not None:
        support = intersect(support, np.broadcast_to(_kept_rows(measure)[place.rows, None], shape))
    fault = str(predicted) if isinstance(predicted, SampleError) and place.present else ""
    valid: Mask
    if fault or not place.present:
        planes, valid = {"value": reference}, np.zeros(shape, bool)
    else:
        planes = {name: plane for name, plane in predicted.items() if name not in MASKS}
        valid = intersect(predicted.get("valid"), predicted.get("support"))
        if resized:
            where = (measure.grid, place.rows, place.columns)
            planes, valid = resample(planes, valid, measure.options.resize, *where)
    planes |= {_REFERENCE + n: plane for n, plane in truth.items() if n not in ("value", *MASKS)}
    return Tile(
        planes.pop("value"),
        reference,
        prediction_valid=valid,
        reference_valid=truth.get("valid"),
        support=support,
        further=planes,
        top=place.rows.start,
        left=place.columns.start,
        name=place.name,
        fault=fault,
    )


def _score_whole(
    measure: Measure[Any],
    make: Callable[..., Tile],
    finish: Callable[..., Outcome],
    threads: int,
    predicted: Any,
    truth: Any,
    place: _Place,
) -> Outcome:
    return finish(measure.plan(WholeSample(make(predicted, truth, place), threads)), place)


def _outcome(
    on_error: OnError,
    evaluator: Evaluator,
    declarations: Declarations,
    part: StepResult,
    place: _Place,
) -> Outcome:
    if not place.present:
        return Outcome(part.value, "missing")
    if part.fault and on_error == "raise":
        raise sample_error(place.name, part.fault)
    if part.fault:
        return Outcome(part.value, "failed", part.fault)
    found = ((one, one.test(part.value, declarations)) for one in evaluator.notices if one.test)
    return Outcome(part.value, notices=[n.text(**shown) for n, shown in found if shown is not None])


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
