"""Digests of what was scored: one for each sample, and one for each side of a result."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.core import flatten

from ..core.canonical import json_sha256
from ..core.errors import SampleError
from ..core.faults import tolerant
from ..core.pairing import as_dataset, pair
from ..core.rereading import reread
from ..sphere.features.dataset import VARIABLES as FEATURE_VARIABLES
from ..sphere.poses.dataset import VARIABLES as POSE_VARIABLES
from ..sphere.poses.dataset import convention_of
from ..sphere.sides import Side, known_true
from ..sphere.vector_blocks import checked
from . import hashing
from .evaluators import evaluator_of

DIGESTS = ("prediction_digest", "reference_digest")
_HOLDS = {"range": "numbers", "region": "mask", "class": "labels", "image": "numbers"}
_VECTORS = {"feature": (FEATURE_VARIABLES, "ps.features"), "pose": (POSE_VARIABLES, "ps.poses")}


def sample_digests(evaluator: str, data: Any, side: str, *, tolerate: bool = False) -> xr.DataArray:
    """Give the SHA-256 of each sample's content, lazily if the input is lazy.

    With ``tolerate``, a sample whose reading raises ``SampleError`` is "unreadable".
    """
    if evaluator in _VECTORS:
        variables, builder = _VECTORS[evaluator]
        main = next(iter(variables))
        dataset = checked(as_dataset(data, side, main, builder), variables, side)
        digests = _of_vectors(dataset, variables, side, tolerate)
    else:
        panoramas = Side.of(data, side, _HOLDS[evaluator], ("channel",) * (evaluator == "image"))
        dataset, digests = panoramas.dataset, _of_panoramas(panoramas, tolerate)
    labels = {
        name: coord.variable
        for name, coord in dataset.coords.items()
        if name in (*digests.dims, "sample")
    }
    return xr.DataArray(digests, labels)


def _of_panoramas(side: Side, tolerate: bool) -> xr.Variable:
    dataset, grid = side.dataset, side.grid
    items = [dim for dim in dataset.dims if dim not in ("lat", "lon", "channel")]
    plane = {"lat": grid.height, "lon": grid.width}
    arrays = {}
    for name in map(str, dataset.data_vars):
        variable = dataset[name].variable
        if name in ("valid", "support") and known_true(variable.data):
            continue
        own = ["channel"] * ("channel" in variable.dims)
        if own and name in ("valid", "support"):
            variable, own = variable.all("channel"), []
        variable = variable.set_dims({**variable.sizes, **plane})
        arrays[name] = variable.set_dims([*items, *plane, *own]).data
    edges = (grid.north, grid.south, grid.west, grid.east)
    header = {
        "shape": [*grid.shape, dataset.sizes.get("channel", 1)],
        "edges": [round(edge * 1000) for edge in edges],
        "dtypes": {n: arrays[n].dtype.name for n in ("value", "confidence") if n in arrays},
        "units": side.units,
    }
    axes = tuple(range(len(items) + 2))
    tiled = any(a.numblocks[axes[-1]] > 1 for a in arrays.values() if isinstance(a, da.Array))
    if tiled:  # a tile that is shared with the scoring would wait in memory for its neighbours
        arrays = {name: reread(a) if isinstance(a, da.Array) else a for name, a in arrays.items()}
    step, parts = hashing.SEGMENT if tiled else grid.width, []
    for start in range(0, grid.width, step):  # a task hashes whole rows, or one segment of them
        columns = (*[slice(None)] * axes[-1], slice(start, start + step))
        cut = {name: array[columns] for name, array in arrays.items()}
        parts.append(_over_blocks(hashing.segment_hashes, cut, axes[-1], hashing.segments(step)))
    hashes = np.concatenate(parts, axis=-1)
    finish = partial(hashing.panorama_digests, hashing.header_bytes(header))
    if not isinstance(hashes, da.Array):
        return xr.Variable(items, finish(hashes))
    hashes = _filled_where_unreadable(hashes, None) if tolerate else hashes
    meta = np.empty((0,) * len(items), object)
    digests = da.blockwise(finish, axes[:-2], hashes, axes, concatenate=True, meta=meta)
    return xr.Variable(items, digests)


def _of_vectors(
    dataset: xr.Dataset, variables: Mapping[str, Sequence[str]], side: str, tolerate: bool
) -> xr.Variable:
    own = {dim for dims in variables.values() for dim in dims}
    items = [dim for dim in dataset.dims if dim not in own]
    arrays = {
        name: dataset[name].variable.set_dims([*items, *dims]).data
        for name, dims in variables.items()
        if name in dataset
    }
    numbers = [name for name in arrays if name not in ("valid", "fault")]
    convention = convention_of(dataset) if "rotation" in dataset else None
    header = hashing.header_bytes({"numbers": numbers, "convention": convention})
    hash_block = partial(hashing.vector_digests, header, numbers)
    digests = _over_blocks(hash_block, arrays, len(items))
    if tolerate and isinstance(digests, da.Array):
        digests = _filled_where_unreadable(digests, hashing.UNREADABLE)
    if side == "prediction" and "rotation" in arrays and "valid" in arrays:
        digests = np.where(arrays["valid"], digests, "")  # such a pose is missing
    return xr.Variable(items, digests)


def _over_blocks(
    function: Callable[[hashing.Arrays, int], Any],
    arrays: Mapping[str, Any],
    ndim: int,
    new_axis: int | None = None,
) -> Any:
    """Apply a function to blocks along the first axes, with all further axes whole."""
    if not any(isinstance(array, da.Array) for array in arrays.values()):
        return function(arrays, ndim)
    axes, indexed = tuple(range(ndim)), []
    for array in arrays.values():
        array = array if isinstance(array, da.Array) else da.from_array(array, -1, name=False)
        array = array.rechunk(dict.fromkeys(range(ndim, array.ndim), -1))
        indexed += [array, (*axes, *range(ndim + 1, array.ndim + 1))]
    new_axes = {} if new_axis is None else {ndim: new_axis}
    return da.blockwise(
        partial(_by_name, function, list(arrays), ndim),
        (*axes, *new_axes),
        *indexed,
        new_axes=new_axes,
        meta=np.empty((0,) * (ndim + len(new_axes)), object),
        token="hash",
    )


def _by_name(function: Any, names: Sequence[str], ndim: int, *blocks: Any) -> Any:
    # Each comes alone in nested lists, which dask's concatenate=True would copy it out of.
    arrays = (np.asarray(next(flatten([block]))) for block in blocks)
    return function(dict(zip(names, arrays, strict=True)), ndim)


def _filled_where_unreadable(array: da.Array, fill: str | None) -> da.Array:
    shapes = da.zeros(array.shape, chunks=array.chunks, dtype=bool)
    return da.map_blocks(partial(_or_filled, fill), tolerant(array), shapes, meta=array._meta)


def _or_filled(fill: str | None, block: Any, like: Any) -> Any:
    return np.full(like.shape, fill, object) if isinstance(block, SampleError) else block


def with_digests(result: xr.Dataset, ours: xr.DataArray, theirs: xr.DataArray) -> xr.Dataset:
    """Add the digests of the prediction and of the reference, in the result's order."""
    pairing = pair(ours.to_dataset(name="digest"), theirs.to_dataset(name="digest"), ())
    predicted = pairing.reorder(pairing.arrange(ours.variable))
    if not (present := pairing.present()).all():
        predicted = np.where(present, predicted, "")
    digests = xr.Variable(pairing.dims, predicted), theirs.variable
    status = result["status"]
    for name, variable in zip(DIGESTS, digests, strict=True):
        variable = variable.transpose(*status.dims, missing_dims="ignore")
        if status.chunks and variable.chunks:
            variable = variable.chunk({dim: status.chunksizes[dim] for dim in variable.dims})
        variable.attrs = {"long_name": f"SHA-256 of the {name.removesuffix('_digest')}'s content"}
        result = result.assign({name: variable})
    return result


def with_sample_dim(data: Any) -> Any:
    """Give a single item the dimension ``sample``."""
    return data if "sample" in data.dims else data.expand_dims("sample")


def text_labels(data: Any, dim: Hashable = "sample") -> list[str]:
    """List the labels along a dimension as text, or the positions if there are none."""
    return list(map(str, with_sample_dim(data).get_index(dim).tolist()))


def set_digest(digests: xr.DataArray) -> str:
    """Hash the digests of samples with their labels, whatever their order."""
    digests = with_sample_dim(digests)
    dims = sorted(digests.dims, key=str)
    labels = np.meshgrid(*(np.array(text_labels(digests, d), object) for d in dims), indexing="ij")
    columns = (column.ravel().tolist() for column in (*labels, digests.transpose(*dims).values))
    return json_sha256(sorted(zip(*columns, strict=True)))


def input_digests(result: xr.Dataset) -> tuple[str | None, str | None]:
    """Give the SHA-256 of a result's prediction and of its reference, without scoring.

    Lazy digests are computed, which reads the inputs. A per-sample result that did not come from
    ``evaluate`` has none, and gives ``(None, None)``.
    """
    if evaluator_of(result).dim != "sample":
        return result.attrs.get("prediction_sha256"), result.attrs.get("spec_sha256")
    found = result[[name for name in DIGESTS if name in result]].compute()
    ours, theirs = (set_digest(found[name]) if name in found else None for name in DIGESTS)
    return ours, theirs
