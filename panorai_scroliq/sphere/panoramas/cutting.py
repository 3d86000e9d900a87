"""Cutting both sides of every sample into tiles.

Each side is first cut into *pieces*: a piece is a dict of that side's arrays over one rectangle of
one sample. `make_tile` then joins the two sides' pieces into a `Tile`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from ...core.errors import SampleError
from ...core.pairing import Pairing
from ...engine.elements import map_blocks
from ..geometry.grid import Grid
from .measure import Measure
from .resizing import resample
from .sides import MASKS, is_constant_true
from .tiles import Mask, Tile, intersect, scaled

REFERENCE_PREFIX = "reference_"
"""How the names of the reference's planes begin in `Tile.further`."""
Tiling = tuple[tuple[int, ...], ...]
"""The heights of the tiles from north to south, and their widths from west to east."""
Piece = Mapping[str, Any]
_FACTOR = "factor"


@dataclass(frozen=True, slots=True)
class Place:
    """The sample that a tile belongs to, and the tile's rectangle in it."""

    name: str
    has_prediction: bool
    rows: slice
    columns: slice


def find_tiling(grid: Grid, arrays: Iterable[Any] = ()) -> Tiling:
    """Cut the rows and the columns of a grid wherever a chunk of one of the arrays ends."""
    chunks = [array.chunks for array in arrays if isinstance(array, da.Array)]
    tiling = []
    for axis, size in zip((-2, -1), grid.shape, strict=True):
        edges = sorted({0, size}.union(*(accumulate(sizes[axis]) for sizes in chunks)))
        tiling.append(tuple(stop - start for start, stop in pairwise(edges)))
    return tuple(tiling)


def list_places(pairing: Pairing, tiling: Tiling) -> NDArray[np.object_]:
    """Return the `Place` of every tile, over the result's dimensions, rows and columns."""
    rows, columns = ([slice(*s) for s in pairwise([0, *accumulate(sizes)])] for sizes in tiling)
    present = pairing.present()
    places = np.empty((*present.shape, len(rows), len(columns)), object)
    for index in np.ndindex(present.shape):
        name, found = pairing.describe(index), bool(present[index])
        places[index] = [[Place(name, found, down, across) for across in columns] for down in rows]
    return places


def cut_into_pieces(arrays: Mapping[str, Any], channel_axes: int, tiling: Tiling | None) -> Any:
    """Return one side's pieces, as an array of objects with the axes of `list_places`.

    With a tiling it is a dask array. Without, the arrays are in memory, and are not cut.
    """
    split = partial(_split_by_sample, channel_axes)
    if tiling is None:
        return split(arrays)
    ndim = arrays["value"].ndim - channel_axes
    axes, indexed = tuple(range(ndim)), {}
    for key, array in arrays.items():
        channels = tuple(range(ndim, ndim + channel_axes)) if key == "value" else ()
        if isinstance(array, da.Array):
            array = array.rechunk({-2: tiling[0], -1: tiling[1]})
        else:
            chunks = (1,) * (ndim - 2) + (-1,) * len(channels) + tiling
            array = da.from_array(array, chunks, name=False)
        indexed[key] = array, axes[:-2] + channels + axes[-2:]
    ones = {ndim - 2: 1, ndim - 1: 1}
    return map_blocks(split, indexed, axes, adjust_chunks=ones, concatenate=True, token="cut")


def _split_by_sample(channel_axes: int, blocks: Mapping[str, NDArray[Any]]) -> NDArray[np.object_]:
    """Turn blocks that hold several samples into one piece for each sample."""
    inner = dict.fromkeys(blocks, 2) | {"value": 2 + channel_axes}  # the axes within a sample
    shape = np.broadcast_shapes(*(block.shape[: -inner[name]] for name, block in blocks.items()))
    arrays = {
        name: np.broadcast_to(block, shape + block.shape[-inner[name] :])
        for name, block in without_true_masks(blocks).items()
    }
    pieces = np.empty((*shape, 1, 1), object)
    for index in np.ndindex(shape):
        pieces[(*index, 0, 0)] = {name: array[index] for name, array in arrays.items()}
    return pieces


def without_true_masks(piece: Piece) -> Piece:
    """Leave out the masks that are a broadcast True, so that no kernel reads them."""
    return {name: a for name, a in piece.items() if name not in MASKS or not is_constant_true(a)}


def stored_piece(piece: Piece, factor: float | None) -> Piece:
    """Prepare a piece whose value is as `as_stored` gave it, with that factor."""
    piece = without_true_masks(piece)
    if factor is None:
        return piece
    value = piece["value"]
    if value.dtype == np.uint16 and factor != 1:  # the kernels are compiled for few types
        return {**piece, _FACTOR: factor}
    is_ready = value.dtype in (np.float32, np.float64) and factor == 1
    return piece if is_ready else {**piece, "value": scaled(value, factor)}


def make_tile(
    measure: Measure[Any], resize: bool, predicted: Piece | SampleError, truth: Piece, place: Place
) -> Tile:
    """Join the pieces of both sides. With ``resize``, the prediction's is its whole panorama."""
    reference, support, true_factor = truth["value"], truth.get("support"), truth.get(_FACTOR, 1)
    shape = reference.shape[-2:]
    if measure.options.max_abs_lat is not None:
        support = intersect(support, np.broadcast_to(measure.kept_rows()[place.rows, None], shape))
    valid: Mask
    if isinstance(predicted, SampleError) or not place.has_prediction:
        # The plan still runs, on no comparable pixel, so that the reference's area is counted.
        planes, valid = {"value": reference, _FACTOR: true_factor}, np.zeros(shape, bool)
        fault = str(predicted) if place.has_prediction else ""
    else:
        planes = {name: plane for name, plane in predicted.items() if name not in MASKS}
        valid, fault = intersect(predicted.get("valid"), predicted.get("support")), ""
        if resize:
            target = measure.grid, place.rows, place.columns
            planes, valid = resample(planes, valid, measure.options.resize, *target)
    further = truth.keys() - {"value", _FACTOR, *MASKS}
    planes |= {REFERENCE_PREFIX + name: truth[name] for name in further}
    return Tile(
        planes.pop("value"),
        reference,
        prediction_valid=valid,
        reference_valid=truth.get("valid"),
        support=support,
        factors=(float(planes.pop(_FACTOR, 1)), float(true_factor)),
        further=planes,
        top=place.rows.start,
        left=place.columns.start,
        name=place.name,
        fault=fault,
    )
