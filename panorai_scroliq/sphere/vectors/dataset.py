"""Datasets of bearings and poses: labelling them, and scoring and hashing whole samples."""

import hashlib
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.arrays import AXES, in_xyz_order
from ...core.canonical import UNREADABLE, header_bytes
from ...core.errors import InputError, SampleError, some
from ...core.metrics import Sums
from ...core.options import sample_labels
from ...core.pairing import as_dataset, describe_item, over_items, pair
from ...engine.elements import fill_unreadable, map_blocks
from ...runs.evaluator import SIDES
from ...runs.results import Outcome, ResultSchema
from ...runs.run import as_result
from ..geometry.arrays import mask_array, real_array
from .declaration import Variables, Vectors

Index = tuple[int | np.intp, ...]

_SIZES = {"axis": 3, "row": 3, "column": 3}


def vector_dataset(variables: Variables, given: Mapping[str, Any], samples: Any) -> xr.Dataset:
    """Build a dataset from arrays over (sample, ...), or from DataArrays with any dimensions."""
    main, core = next(iter(variables.items()))
    first = _label_main(main, given[main], core, samples)
    _validate_vectors(first.to_dataset(name=main), variables, "input")
    arrays = {main: first}
    for name, data in given.items():
        if name == main or data is None:
            continue
        dims = [dim for dim in first.dims if dim not in core] + list(variables[name])
        if isinstance(data, xr.DataArray) and (ordered := in_xyz_order(data)) is not data:
            data = ordered.drop_vars(ordered.dims[-1]).rename({ordered.dims[-1]: "axis"})
        if not (isinstance(data, xr.DataArray) and set(data.dims) <= set(dims)):
            shape = tuple(first.sizes.get(dim, 3) for dim in dims)
            if isinstance(data, xr.DataArray) and data.indexes:
                raise InputError(f"{name} has the dimensions {data.dims}. Rename them to {dims}.")
            data = _as_array(name, data)
            if samples is not None and shape == (1, *data.shape):
                data = data[None]
            data = xr.DataArray(_as_array(name, data, shape), dims=dims)
        arrays[name] = data
    try:
        aligned = xr.align(*arrays.values(), join="exact", copy=False)
    except ValueError as error:
        raise InputError(f"{some(arrays)} do not fit together ({error}). Align them.") from None
    dataset = xr.Dataset(dict(zip(arrays, aligned, strict=True)))
    if "valid" not in dataset:
        dims = [dim for dim in first.dims if dim not in _SIZES]
        like = first.data[(..., *[0] * (first.ndim - len(dims)))]
        dataset["valid"] = dims, np.ones_like(like, bool)
    if samples is not None:
        dataset = dataset.assign_coords(
            sample=np.asarray(sample_labels(samples, dataset.sizes.get("sample", 0)))
        )
    return _validate_vectors(dataset, variables, "input")


def _as_array(name: str, data: Any, shape: tuple[int, ...] | None = None) -> Any:
    return (mask_array if name == "valid" else real_array)(name, data, shape)


def _label_main(name: str, data: Any, core: tuple[str, ...], samples: Any) -> xr.DataArray:
    """Give the main variable its dimensions, with the ``core`` ones last."""
    if isinstance(data, xr.DataArray) and data.ndim == 2 and in_xyz_order(data) is not data:
        data = data if set(core) <= set(data.dims) else in_xyz_order(data).data
    if isinstance(data, xr.DataArray) and set(core) <= set(data.dims):
        return data.transpose(..., *core)
    array = real_array(name, data)
    if array.ndim == len(core) and samples is not None:
        array = array[None]
    if array.ndim not in (len(core), len(core) + 1):
        raise InputError(
            f"{name} has the shape {array.shape}. Give an array over (sample, {', '.join(core)}), "
            "or a DataArray with those dimensions and any others."
        )
    if isinstance(data, xr.DataArray) and (data.coords or "sample" in data.dims):
        raise InputError(
            f"{name} has the dimensions {data.dims}. Rename them to include {some(core)}."
        )
    return xr.DataArray(array, dims=("sample", *core)[-array.ndim :])


def vector_side(inputs: Vectors, data: Any, side: str) -> xr.Dataset:
    """Validate the prediction or the reference, which may be a DataArray of the main variable."""
    dataset = as_dataset(data, side, next(iter(inputs.variables)), inputs.builder)
    return _validate_vectors(dataset, inputs.variables, side)


def _validate_vectors(dataset: xr.Dataset, variables: Variables, side: str) -> xr.Dataset:
    """Return the known variables, after checking their types and dimensions."""
    dataset = dataset[[name for name in variables if name in dataset]]
    every_core = {dim for core in variables.values() for dim in core}
    for name, array in dataset.data_vars.items():
        core = variables[str(name)]
        sizes = {dim: array.sizes[dim] for dim in every_core if dim in array.dims}
        if sizes != {dim: _SIZES.get(dim, array.sizes.get(dim, "N")) for dim in core}:
            wanted = "".join(f", {dim}: {_SIZES.get(dim, 'N')}" for dim in core)
            raise InputError(
                f"The {side}'s {name} has the dimensions {dict(array.sizes)}. "
                f"It needs (sample{wanted})."
            )
        if name != "fault":
            _as_array(str(name), array.variable)
    if "fault" in dataset and dataset["fault"].dtype == object:
        dataset["fault"] = dataset["fault"].fillna("")  # xarray.concat pads it with NaN
    for dim in dataset.indexes.keys() & _SIZES.keys():
        labels = [str(label).lower() for label in dataset.indexes[dim]]
        if sorted(labels) in (list(AXES), list("012"), list("123")) and labels != sorted(labels):
            dataset = dataset.isel({dim: np.argsort(labels)})
    return dataset


@dataclass(frozen=True)
class ItemBlock:
    """Paired items as NumPy arrays, all over the same leading axes."""

    prediction: Mapping[str, NDArray[Any]]
    reference: Mapping[str, NDArray[Any]]
    present: NDArray[np.bool_]
    labels: Mapping[Hashable, NDArray[Any]]
    model: str | None = None

    def describe(self, side: str, index: Index) -> str:
        """Name one item for a message, as in ``the prediction (sample 'a')``."""
        along = zip(self.labels.items(), index, strict=True)
        model = self.model if side == "prediction" else None
        where = describe_item(model, ((dim, labels[i]) for (dim, labels), i in along))
        return f"the {side} ({where})" if where else f"the {side}"

    def item(self, side: str, index: Index) -> dict[str, Any]:
        """Return one item's arrays by name, or raise the fault that its reader recorded."""
        arrays = {name: array[index] for name, array in getattr(self, side).items()}
        if arrays.get("fault"):
            raise SampleError(arrays["fault"])
        return arrays


def score_items(
    score: Callable[[ItemBlock, Index], Outcome], schema: ResultSchema, block: ItemBlock
) -> Sums:
    """Score a block one item at a time."""
    outcomes = np.empty(block.present.shape, object)
    for index in np.ndindex(outcomes.shape):
        outcomes[index] = score(block, index)
    return schema.tabulate(outcomes)


def score_blocks(
    score: Callable[[ItemBlock], Sums],
    prediction: xr.Dataset,
    reference: xr.Dataset,
    variables: Variables,
    schema: ResultSchema,
) -> xr.Dataset:
    """Pair two checked datasets, and label the columns that ``score`` gives for each block."""
    pairing = pair(prediction, reference, {dim for core in variables.values() for dim in core})
    leading = tuple(f"item {i}" for i in range(len(pairing.dims)))
    arrays: dict[Any, Any] = {"present": (pairing.present(), leading)}
    for (dim, size), index in zip(pairing.sizes.items(), leading, strict=True):
        labels = pairing.coords[dim].values if dim in pairing.coords else np.arange(size)
        arrays["labels", dim] = labels, (index,)
    for side, dataset in zip(SIDES, (prediction, reference), strict=True):
        for name in map(str, dataset.data_vars):
            data = pairing.arrange(dataset[name].variable, *variables[name])
            own = tuple(f"{side} {dim}" for dim in variables[name])
            arrays[side, name] = (
                data if side == "reference" else pairing.reorder(data),
                leading + own,
            )
    run, name = partial(_score_block, score, pairing.model), schema.evaluator.name
    columns = map_blocks(run, arrays, leading, concatenate=True, token=name)
    return as_result(schema.dataset(columns, pairing), schema.evaluator)


def _score_block(
    score: Callable[[ItemBlock], Sums], model: str | None, blocks: dict[Any, Any]
) -> Sums:
    present = np.asarray(blocks.pop("present"))
    parts: dict[str, Any] = {name: {} for name in (*SIDES, "labels")}
    for (part, name), block in blocks.items():
        array, shape = np.asarray(block), present.shape + np.shape(block)[present.ndim :]
        fits = part == "labels" or array.shape == shape
        parts[part][name] = array if fits else np.broadcast_to(array, shape)
    return score(ItemBlock(present=present, model=model, **parts))


def require_on_both_sides(
    name: str, wanted: bool, prediction: xr.Dataset, reference: xr.Dataset, way_out: str
) -> tuple[xr.Dataset, xr.Dataset]:
    """Drop an optional variable unless it is ``wanted``. Then both sides have it, or neither."""
    if not wanted:
        prediction, reference = (
            x.drop_vars(name, errors="ignore") for x in (prediction, reference)
        )
    if (name in prediction) != (name in reference):
        raise InputError(
            f"Only the {'prediction' if name in prediction else 'reference'} has a {name}. "
            f"Give it for both or for neither, or {way_out}."
        )
    return prediction, reference


def sample_digests(
    inputs: Vectors, data: Any, side: str, tolerate: bool, _: Any = None
) -> xr.DataArray:
    """Return the SHA-256 of each sample. Its bytes, in docs/byte-formats.md, never change."""
    dataset, variables = vector_side(inputs, data, side), inputs.variables
    own = {dim for dims in variables.values() for dim in dims}
    items = [dim for dim in dataset.dims if dim not in own]
    arrays = {
        name: (dataset[name].variable.set_dims([*items, *dims]).data, (*items, *dims))
        for name, dims in variables.items()
        if name in dataset
    }
    numbers = [name for name in arrays if name not in ("valid", "fault")]
    convention = inputs.convention and inputs.convention()(dataset)
    header = header_bytes({"numbers": numbers, "convention": convention})
    per_item = math.prod(dataset.sizes[dim] for dim in variables["valid"])
    hash_block = partial(_hash_items, header, numbers, len(items), per_item)
    digests = map_blocks(hash_block, arrays, tuple(items), token="hash")
    if tolerate and isinstance(digests, da.Array):
        digests = fill_unreadable(digests, UNREADABLE)
    if side == "prediction" and "valid" in arrays and not variables["valid"]:
        digests = np.where(arrays["valid"][0], digests, "")  # such a sample is missing
    return over_items(digests, items, dataset)


def _hash_items(
    header: bytes, numbers: Sequence[str], ndim: int, per_item: int, blocks: Mapping[str, Any]
) -> NDArray[np.object_]:
    """Hash the items along the first ``ndim`` axes: their valid numbers, as float64."""
    arrays = {name: np.asarray(block) for name, block in blocks.items()}
    shape = np.broadcast_shapes(*(array.shape[:ndim] for array in arrays.values()))
    count = math.prod(shape)
    flat = {
        name: np.broadcast_to(array, shape + array.shape[ndim:]).reshape(count, *array.shape[ndim:])
        for name, array in arrays.items()
    }
    valid = flat.get("valid", np.ones((count, per_item), bool)).ravel()
    kept = [flat[name].reshape(len(valid), -1 if len(valid) else 1)[valid] for name in numbers]
    table = np.concatenate(kept, axis=1, dtype="<f8")
    content = table.tobytes()
    ends = (np.cumsum(valid.reshape(count, per_item).sum(1)) * 8 * table.shape[1]).tolist()
    digests = np.empty(count, object)
    digests[:] = [
        hashlib.sha256(header + content[start:end]).hexdigest()
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    if "fault" in flat:
        digests[flat["fault"] != ""] = UNREADABLE
    return digests.reshape(shape)
