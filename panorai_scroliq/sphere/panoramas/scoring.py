"""Scoring labelled panoramas, the same way for every evaluator.

1. `validate_sides` checks the two inputs and their grids.
2. `measure_samples` pairs the samples by label, cuts them into tiles, and runs the evaluator's
   plan (see `Measure`) on each. A sample ends as an `Outcome`: its statistics and its status.
3. The outcomes are put in one Dataset, with the metrics that follow from the statistics.

Input that is ambiguous is refused until it is declared: a grid in step 1, and values in step 2.

If an input is lazy, so is the result, and no pixel is read here.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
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
from ...engine.elements import (
    collect,
    drop_tile_axes,
    elementwise,
    elementwise_with,
    fill_unreadable,
)
from ...engine.layers import as_stored
from ...engine.sweeps import Operand, fused, sweep
from ...runs.evaluator import Evaluator
from ...runs.results import OnError, Outcome, ResultSchema
from ...runs.run import as_result
from ..geometry.grid import Grid
from .cutting import (
    REFERENCE_PREFIX,
    Piece,
    Place,
    cut_into_pieces,
    find_tiling,
    list_places,
    make_tile,
    stored_piece,
)
from .dataset import NOT_2_TO_1, refuse_grid
from .declaration import FOR_METRICS, STAND_IN, Doubt, PanoramaOptions, Panoramas, Scoring
from .glimpses import Glimpse
from .measure import Measure
from .own.plan import OwnPlan
from .scenes import scene_numbers, with_scenes
from .sides import PIXEL_DIMS, Side
from .split import SplitSamples
from .tiles import Step, StepResult, Tile, WholeSample, sample_error

SetUp = tuple[Measure[Any], Side, Side]


def validate_sides(
    evaluator: Evaluator, prediction: Any, reference: Any, options: PanoramaOptions
) -> tuple[Side, Side]:
    """Validate both inputs, resize the reference if asked to, and compare the grids."""
    inputs = cast(Panoramas, evaluator.inputs)
    predicted = Side.from_input(prediction, "prediction", inputs)
    truth = Side.from_input(reference, "reference", inputs)
    if options.joined_by:
        truth = replace(truth, dataset=with_scenes(truth.dataset, options.joined_by))
    if options.strict:
        _require_latitudes(predicted, truth, options)
    if options.resize_reference and options.resize_reference != truth.grid.shape:
        # A prediction of the reference's original size is taken at the same pixels.
        if options.resize == "nearest" and predicted.grid.shape == truth.grid.shape:
            predicted = predicted.subsample(*options.resize_reference)
        truth = truth.subsample(*options.resize_reference)
    predicted = predicted.pad_to(truth.grid, options.resize)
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


def _require_latitudes(prediction: Side, reference: Side, options: PanoramaOptions) -> None:
    """Refuse a grid whose latitudes are only assumed. A prediction may take its reference's."""
    predicted, true = prediction.declared.doubtful_grid, reference.declared.doubtful_grid
    matched_by_latitude = options.resize and not predicted
    if true != NOT_2_TO_1 or options.needs_latitudes or matched_by_latitude:
        refuse_grid(true, "reference", reference.grid)
    if predicted != NOT_2_TO_1:
        refuse_grid(predicted, "prediction", prediction.grid)


def try_reference(evaluator: Evaluator, reference: Any, options: Any) -> xr.Dataset:
    """Score a prediction that covers nothing, so that only the reference can be refused."""
    truth = Side.from_input(reference, "reference", cast(Panoramas, evaluator.inputs))
    _require_latitudes(truth, truth, options)
    outline = truth.outline()
    truth = truth.subsample(*options.resize_reference) if options.resize_reference else truth
    nothing = truth.dataset.assign(valid=False)
    idle = [option.name for option in fields(options) if FOR_METRICS in option.metadata]
    keywords = {name: value for name, value in options.keywords().items() if name not in idle}
    keywords |= {"metrics": ["coverage"], "resize": None}
    tried = evaluator.score(nothing, reference, on_error="record", **keywords)[["status"]]
    tried.attrs = {"reference_grid": outline}
    return tried


def require_same_units(prediction: Side, reference: Side) -> None:
    """Raise if both sides declare units, and those differ."""
    if prediction.units and reference.units and prediction.units != reference.units:
        raise InputError(
            f"The prediction is in {prediction.units!r} and the reference in {reference.units!r}. "
            "Nothing is converted unasked: scale one of them, and declare the same units."
        )


def score_with(
    measure_type: type[Measure[Any]],
    prediction: Any,
    reference: Any,
    on_error: OnError,
    options: Mapping[str, Any],
) -> xr.Dataset:
    """Validate the options and the inputs, and score with a measure that needs nothing more."""
    chosen: Any = measure_type.evaluator.options.from_dict(options)
    predicted, truth = validate_sides(measure_type.evaluator, prediction, reference, chosen)
    return score(measure_type(chosen, truth.grid), predicted, truth, on_error)


def measure_samples(
    measure: Measure[Any], prediction: Side, reference: Side, on_error: OnError
) -> xr.Dataset:
    """Pair the samples by label, and return a Dataset of each one's statistics and metrics."""
    pairing = pair(prediction.dataset, reference.dataset, PIXEL_DIMS)
    schema = schema_of(measure, reference)
    return schema.from_outcomes(
        run_plan(measure, prediction, reference, pairing, on_error), pairing
    )


def schema_of(measure: Measure[Any], reference: Side) -> ResultSchema:
    """Describe the variables of a measure's result."""
    OwnPlan(measure)  # which refuses a metric without its function, before anything is read
    return ResultSchema(
        measure.evaluator,
        measure.options,
        measure.evaluator.metrics(measure.options),
        (*measure.statistics(), *measure.options.added()[1]),
        measure.coords() | _band_coords(measure.options.lat_bins),
        reference.units,
    )


def sample_steps(
    measure: Measure[Any], prediction: Side, reference: Side, on_error: OnError, lazy: bool
) -> tuple[Any, Any, Any, Callable[..., Outcome]]:
    """Return what makes a tile, a glimpse and an outcome, and all three for a whole sample."""
    inputs = cast(Panoramas, measure.evaluator.inputs)
    to_tile = partial(make_tile, measure, prediction.grid.shape != measure.grid.shape)
    doubts = measure.options.strict and reference.dataset.attrs.get(STAND_IN) != "arbitrary"
    doubt = inputs.doubt() if inputs.doubt and doubts else None
    scoring = Scoring(measure.options, prediction.declared, reference.declared)
    to_glimpse = partial(Glimpse.of_tile, measure.grid) if doubt else None
    steps = to_tile, to_glimpse, partial(_make_outcome, on_error, doubt, scoring)
    return *steps, partial(_run_on_one_tile, measure, *steps, 0 if lazy else thread_count())


def thread_count() -> int:
    """Return how many threads may score input that is in memory: as many as dask would use."""
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def run_plan(
    measure: Measure[Any],
    prediction: Side,
    reference: Side,
    pairing: Pairing,
    on_error: OnError,
    then: Step | None = None,
) -> Any:
    """Return an array with the `Outcome` of each sample, which is lazy if an input is.

    With ``then``, return the lazy tiles of ``then(tile, outcome, *fit)`` instead, and their tiling.
    """
    choice("on_error", on_error, ("raise", "record"))
    if measure.options.max_abs_lat is not None and not measure.kept_rows().any():
        raise InputError(f"No row of {measure.grid} is within max_abs_lat. Widen it.")
    channels = cast(Panoramas, measure.evaluator.inputs).own_dims
    further, prefix = measure.further_planes(), REFERENCE_PREFIX
    of_reference = [name.removeprefix(prefix) for name in further if name.startswith(prefix)]
    predicted = prediction.arrays(pairing, channels, further)
    truth = reference.arrays(pairing, channels, of_reference)
    arrays = *predicted.values(), *truth.values()
    joined_by = measure.options.joined_by
    in_memory = not any(isinstance(array, da.Array) for array in arrays)
    lazy = bool(then or joined_by) or not in_memory

    resize = prediction.grid.shape != measure.grid.shape
    if resize:  # the prediction stays whole, and each tile resamples its share of it
        tiling = find_tiling(measure.grid, truth.values())
        predicted_tiling = find_tiling(prediction.grid)
    else:
        tiling = predicted_tiling = find_tiling(measure.grid, arrays)
    to_tile, to_glimpse, to_outcome, run = sample_steps(
        measure, prediction, reference, on_error, lazy
    )
    if lazy and not (then or joined_by) and all(len(sizes) == 1 for sizes in tiling):
        factors: Any = None, None
        if measure.scales and not resize:
            stored = as_stored(predicted["value"]), as_stored(truth["value"])
            (predicted["value"], truth["value"]), factors = zip(*stored, strict=True)
        sides = Operand(predicted, True, on_error == "record"), Operand(truth)
        return sweep(partial(_score_sample, run, measure.grid, factors), pairing, *sides)

    predicted_pieces = cut_into_pieces(predicted, len(channels), predicted_tiling if lazy else None)
    true_pieces = cut_into_pieces(truth, len(channels), tiling if lazy else None)
    if lazy and on_error == "record":
        predicted_pieces = fill_unreadable(predicted_pieces)
    pieces, places = (pairing.reorder(predicted_pieces), true_pieces), list_places(pairing, tiling)
    if not lazy:
        return drop_tile_axes(elementwise_with(run, pieces, places))
    tiles = elementwise_with(to_tile, pieces, places)
    tiles = fused(tiles) if joined_by else tiles  # since each pass copies their tasks
    scenes = scene_numbers(reference.dataset, joined_by, pairing) if joined_by else None
    sample: Any = SplitSamples.from_tiles(tiles, tiling[0], scenes)
    sample, scored, fit = measure.stages(sample) if then else (sample, measure.score(sample), ())
    found = [scored]
    if to_glimpse:
        glimpses = collect(elementwise(to_glimpse, tiles, name="glimpse"), 2)
        found.append(elementwise(Glimpse.joined, glimpses, name="merge"))
    outcomes = elementwise_with(to_outcome, found, places[..., :1, :1])
    if not then:
        return drop_tile_axes(outcomes.compute(scheduler="synchronous") if in_memory else outcomes)
    return sample.then(then, elementwise(StepResult, outcomes), *fit).tiles(), tiling


def _score_sample(
    run: Callable[..., Outcome], grid: Grid, factors: Any, name: str, predicted: Any, truth: Piece
) -> Outcome:
    """Score one sample of a sweep."""
    place = Place(name, predicted is not None, slice(0, grid.height), slice(0, grid.width))
    predicted = stored_piece(predicted, factors[0]) if isinstance(predicted, dict) else predicted
    return run(predicted, stored_piece(truth, factors[1]), place)


def score(
    measure: Measure[Any], prediction: Side, reference: Side, on_error: OnError
) -> xr.Dataset:
    """Return the result that users get."""
    return as_result(measure_samples(measure, prediction, reference, on_error), measure.evaluator)


def _run_on_one_tile(
    measure: Measure[Any],
    to_tile: Callable[..., Tile],
    to_glimpse: Callable[[Tile], Glimpse] | None,
    to_outcome: Callable[..., Outcome],
    threads: int,
    predicted: Piece | SampleError,
    truth: Piece,
    place: Place,
) -> Outcome:
    tile = to_tile(predicted, truth, place)
    result = measure.score(WholeSample(tile, threads))
    return to_outcome(result, to_glimpse(tile), place) if to_glimpse else to_outcome(result, place)


def _make_outcome(
    on_error: OnError, doubt: Doubt | None, scoring: Scoring, result: StepResult, *seen: Any
) -> Outcome:
    """Give a sample's statistics their status. ``seen`` is any `Glimpse`, and the `Place`."""
    place: Place = seen[-1]
    if doubt:
        with np.errstate(all="ignore"):  # values may be anything
            ambiguity = doubt(seen[0], result.value, scoring)
        if ambiguity:  # no fault of this sample alone, so on_error does not apply
            raise InputError(f"In {place.name}: {ambiguity}" if place.name else ambiguity)
    if not place.has_prediction:
        return Outcome(result.value, "missing")
    if result.fault and on_error == "raise":
        raise sample_error(place.name, result.fault)
    return Outcome(result.value, "failed", result.fault) if result.fault else Outcome(result.value)


def _band_coords(edges: Any) -> dict[str, Any]:
    """Return the coordinates of the latitude bands with these edges, if there are any."""
    if edges is None:
        return {}
    north, south = np.array(edges[:-1]), np.array(edges[1:])
    degrees = {"units": "degrees_north"}
    return {
        BIN_DIM: xr.Variable(BIN_DIM, (north + south) / 2, degrees | {"long_name": "latitude"}),
        "lat_bin_north": xr.Variable(BIN_DIM, north, degrees),
        "lat_bin_south": xr.Variable(BIN_DIM, south, degrees),
    }
