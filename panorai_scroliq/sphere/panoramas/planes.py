"""The planes that a measure compares, as labelled arrays."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import dask
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, some
from ...core.options import sequence
from ...core.pairing import as_dataset, pair
from ...engine.elements import meta
from ...runs.evaluator import PINNED, Evaluator
from ...runs.results import OnError, Outcome
from ...runs.terms import Terms
from ..geometry.coordinates import grid_coords
from .declaration import Panoramas
from .measure import Measure
from .scoring import SetUp, run_plan
from .sides import PIXEL_DIMS, Side
from .tiles import Tile

_NAMES = ("prediction", "reference", "supported", "comparable")


def frozen_terms(protocol: Any, options: Mapping[str, Any], among: Collection[Evaluator]) -> Terms:
    """Read a protocol or a signature, and refuse options beside it other than its own metrics."""
    metrics = sequence("metrics", options.get("metrics") or ())
    if any(map(callable, metrics)):
        options = {name: value for name, value in options.items() if name != "metrics"}
    if options:
        raise InputError(
            f"A protocol fixes every option, so {some(options)} cannot be given beside it. "
            "Leave it out, or freeze another protocol."
        )
    if isinstance(protocol, str):  # any part of its samples will do, so no hash can be checked
        return Terms.of_signature(protocol, among, metrics)
    return Terms.of_protocol(protocol, among, metrics=metrics)


def settled(terms: Terms, reference: Any) -> xr.Dataset:
    """Check how a reference was read. One whose content is pinned is not doubted again."""
    terms.pins.require_reading(reference)
    reference = as_dataset(reference, "reference", "value", "ps.erp")
    is_pinned = terms.pins.reference_digest or "reference" in terms.hashes
    return reference.assign_attrs({PINNED: True}) if is_pinned else reference


def set_up(evaluator: Evaluator, prediction: Any, reference: Any, options: Any) -> SetUp:
    """Return the measure and the checked sides, as the evaluator's function makes them."""
    if (own := cast(Panoramas, evaluator.inputs).set_up) is None:
        raise InputError(f"The {evaluator.name} evaluator declares no set_up. Add one.")
    return own()(prediction, reference, options)


def scored_planes(
    measure: Measure[Any], prediction: Side, reference: Side, on_error: OnError
) -> xr.Dataset:
    """Return what ``ps.as_scored`` documents."""
    pairing, grid = pair(prediction.dataset, reference.dataset, PIXEL_DIMS), measure.grid
    finish = partial(_finished, measure)
    tiles, tiling = run_plan(measure, prediction, reference, pairing, on_error, finish)
    # One pixel shows the type and the channels of what is compared.
    channels = reference.dataset.sizes.get("channel")
    pixel = np.zeros((channels, 1, 1) if channels else (1, 1), reference.declared.dtype)
    like = measure.as_scored(Tile(pixel, pixel)).reference
    planes = {}
    for name in _NAMES:
        own, dtype = (like.shape[:-2], like.dtype) if name in _NAMES[:2] else ((), bool)
        data = tiles.map_blocks(
            partial(_block, name, own),
            chunks=(*tiles.chunks[:-2], *tiling, *((size,) for size in own)),
            new_axis=[tiles.ndim] * len(own),
            meta=meta(tiles.ndim + len(own), dtype),
        )
        attrs = {"units": reference.units} if reference.units and dtype is not bool else {}
        planes[name] = xr.Variable(
            (*pairing.dims, "lat", "lon", *["channel"] * len(own)), data, attrs
        )
    weight = "lat", measure.weights(slice(0, grid.height))
    coords = {**pairing.coords, "supported": planes.pop("supported"), "weight": weight}
    if "channel" in reference.dataset.indexes and like.shape == pixel.shape:
        coords["channel"] = reference.dataset.variables["channel"]
    found = xr.Dataset(planes, coords).assign_coords(grid_coords(grid))
    is_lazy = any(dask.is_dask_collection(side.dataset) for side in (prediction, reference))
    return found if is_lazy else found.compute(scheduler="synchronous")


def _finished(measure: Measure[Any], tile: Tile, outcome: Outcome, *fit: Any) -> Tile:
    """Return a tile as it is scored. A missing or failed sample has no prediction."""
    tile = measure.as_scored(tile, *fit)
    if outcome.status == "ok":
        return tile
    blank = np.full_like(tile.reference, np.nan if tile.reference.dtype.kind == "f" else 0)
    return replace(tile, prediction=blank, prediction_valid=np.zeros(blank.shape[-2:], bool))


def _block(name: str, channels: tuple[int, ...], tiles: NDArray[Any]) -> NDArray[Any]:
    """Stack one plane of the tiles of several samples, with any channels last."""
    found = []
    for tile in tiles.flat:
        plane = (tile.prediction, tile.reference, *tile.masks())[_NAMES.index(name)]
        found.append(np.moveaxis(plane, 0, -1) if channels else plane.reshape(plane.shape[-2:]))
    return np.stack(found).reshape(tiles.shape[:-2] + found[0].shape)
