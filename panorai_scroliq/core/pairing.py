"""Pairing predictions with the reference by label.

xarray's own alignment is not used: it joins on the intersection, and by position where there is
no index, so a sample could drop out or meet the wrong partner unseen.
"""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any
from unicodedata import normalize

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .errors import InputError, InputTypeError, some

DECLARED = "declared_"
"""The prefix of scalar coordinates that repeat an attr, such as the units.

``concat`` keeps only its first input's attrs, but every coordinate, so these reveal mixed units.
"""
MODEL = "one_of_several"
"""The attr that names a prediction's model in messages, where several are scored at once."""


@dataclass(frozen=True)
class Pairing:
    """The dimensions that remain in a result, and where each prediction lies along them."""

    sizes: dict[Hashable, int]
    coords: dict[Hashable, xr.Variable]
    positions: dict[Hashable, NDArray[np.intp]]
    """By dimension, the prediction's position for each reference label, or -1 if it has none.

    A dimension is left out if both sides have the same labels in the same order.
    """
    model: str | None = None
    """The prediction's attr ``MODEL``."""

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The remaining dimensions, in the order of the result."""
        return tuple(self.sizes)

    def arrange(self, variable: xr.Variable, *core_dims: Hashable) -> Any:
        """Return a variable's data over ``dims + core_dims``, with length 1 where it has none."""
        dims = (*self.dims, *core_dims)
        return (variable if variable.dims == dims else variable.set_dims(dims)).data

    def reorder(self, prediction: Any) -> Any:
        """Put arranged prediction data in the reference's order. Missing ones hold anything."""
        for dim, positions in self.positions.items():
            axis = self.dims.index(dim)
            if not prediction.shape[axis]:
                prediction = _blank(prediction, axis)
            elif prediction.shape[axis] > 1:
                prediction = prediction[(slice(None),) * axis + (np.maximum(positions, 0),)]
        return prediction

    def present(self) -> NDArray[np.bool_]:
        """Mark the items that have a prediction, in an array over ``dims``."""
        present = np.ones(tuple(self.sizes.values()), bool)
        for dim, positions in self.positions.items():
            present[(slice(None),) * self.dims.index(dim) + (positions < 0,)] = False
        return present

    def describe(self, index: tuple[int, ...]) -> str:
        """Name one item for a message, as in ``sample 'a', model 'b'``."""
        labels = (
            self._labels[dim][i] if dim in self.coords else i
            for dim, i in zip(self.dims, index, strict=True)
        )
        return describe_item(self.model, zip(self.dims, labels, strict=True))

    @cached_property
    def _labels(self) -> dict[Hashable, Any]:
        """The labels as arrays. They are cached, since pandas converts text on each read."""
        return {dim: self.coords[dim].values for dim in self.dims if dim in self.coords}


def describe_item(model: str | None, labels: Iterable[tuple[Hashable, Any]]) -> str:
    """Name an item by its label along each dimension."""
    named = [("model", model), *labels] if model else labels
    return ", ".join(f"{dim} {str(label)!r}" for dim, label in named)


@contextmanager
def naming_model(prediction: Any) -> Iterator[None]:
    """Add to an error which of several models was being scored."""
    try:
        yield
    except InputError as error:
        model = getattr(prediction, "attrs", {}).get(MODEL)
        if model and repr(model) not in str(error):
            error.add_note(f"The model is {model!r}.")
        raise


def _blank(empty: Any, axis: int) -> Any:
    """Return one item of zeros, to stand for every missing one where there is no prediction."""
    shape = (*empty.shape[:axis], 1, *empty.shape[axis + 1 :])
    if not isinstance(empty, da.Array):
        return np.zeros(shape, empty.dtype)
    chunks = (*empty.chunks[:axis], (1,), *empty.chunks[axis + 1 :])
    return da.zeros(shape, dtype=empty.dtype, chunks=chunks)


def as_dataset(data: Any, side: str, variable: str, builder: str) -> xr.Dataset:
    """Accept a Dataset that has ``variable``, or a bare DataArray in its place."""
    if isinstance(data, xr.DataArray):
        return data.to_dataset(name=variable, promote_attrs=True)
    if not isinstance(data, xr.Dataset):
        raise InputTypeError(
            f"The {side} is a {type(data).__name__}, not an xarray Dataset or DataArray. "
            f"Label it with {builder}."
        )
    if variable not in data:
        raise InputError(
            f"The {side} has no variable {variable!r}, only {some(data.data_vars)}. "
            f"Rename one, or build it with {builder}."
        )
    return data


def declared_coords(attrs: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Return the scalar coordinates that repeat some attrs, unless they are unset."""
    return {DECLARED + name: attrs[name] for name in names if attrs.get(name)}


def with_declared_coords(dataset: xr.Dataset, *names: str) -> xr.Dataset:
    """Repeat some attrs as scalar coordinates, unless they are unset or repeated already."""
    new = declared_coords(dataset.attrs, *(n for n in names if DECLARED + n not in dataset.coords))
    return dataset.assign_coords(new) if new else dataset


def read_declared(dataset: xr.Dataset, variable: str, name: str, side: str) -> str | None:
    """Return the units or the convention of an input, and refuse one that states several."""
    stated = [dataset.attrs.get(name), dataset.variables[variable].attrs.get(name)]
    if len(found := dict.fromkeys(filter(None, stated))) > 1:
        raise InputError(
            f"The {side} has the {name} {stated[0]!r}, and its {variable} has {stated[1]!r}. Set "
            f"both .attrs[{name!r}] and .{variable}.attrs[{name!r}] to what it holds."
        )
    coord = dataset.variables.get(DECLARED + name)
    if coord is not None and coord.ndim:  # a scalar one may be older than a conversion
        found |= dict.fromkeys(x for x in coord.values.ravel().tolist() if x and isinstance(x, str))
    if len(found) > 1:
        raise InputError(
            f"The {side} was joined from parts with the {name} {some(found)}. Convert them before "
            f"you join them. If you have, drop the coordinate {DECLARED + name!r}."
        )
    return next(iter(found), None)


def pair(prediction: xr.Dataset, reference: xr.Dataset, core_dims: Collection[str]) -> Pairing:
    """Match every dimension but ``core_dims`` by label, with the reference as the denominator."""
    predicted = {dim: n for dim, n in prediction.sizes.items() if dim not in core_dims}
    expected = {dim: n for dim, n in reference.sizes.items() if dim not in core_dims}
    for side, dataset, sizes in (
        ("prediction", prediction, predicted),
        ("reference", reference, expected),
    ):
        for dim in sizes:
            _check_unique(side, dataset, dim)
    if empty := [dim for dim, size in (predicted | expected).items() if size == 0]:
        raise InputError(f"There is nothing to score: {some(empty)} is empty. Select some.")
    if unmatched := [dim for dim in expected if dim not in predicted]:
        # Scoring one prediction against every reference would look like a complete run.
        raise InputError(
            f"The reference has the dimension {some(unmatched)} and the prediction has not "
            f"(it has {list(prediction.dims)}). Rename the prediction's, add it with "
            ".expand_dims, or select one reference."
        )
    _check_single_labels(prediction, reference)

    positions = {}
    for dim, size in expected.items():
        found = _positions(prediction, reference, dim)
        if predicted[dim] != size or (found != np.arange(size)).any():
            positions[dim] = found
    sizes = {dim: n for dim, n in predicted.items() if dim not in expected} | expected
    coords = {
        name: coord
        for dataset, dims in ((prediction, sizes.keys() - positions), (reference, expected.keys()))
        for name, coord in dataset.coords.variables.items()
        if set(coord.dims) <= dims and name not in core_dims and (coord.ndim or name not in sizes)
        if not str(name).startswith(DECLARED)
    }
    return Pairing(sizes, coords, positions, prediction.attrs.get(MODEL))


def _check_unique(side: str, dataset: xr.Dataset, dim: Hashable) -> None:
    if dim in dataset.coords and not (index := dataset[dim].to_index()).is_unique:
        raise InputError(
            f"The {side} repeats the {dim} {some(index[index.duplicated()].unique())}. "
            "Give each its own label."
        )


def _check_single_labels(prediction: xr.Dataset, reference: xr.Dataset) -> None:
    """Keep two items that were each selected with ``.sel`` or ``.isel`` from being mixed up."""
    given, wanted = prediction.variables.get("sample"), reference.variables.get("sample")
    if given is None or wanted is None or wanted.ndim:
        return
    labels = spelled_as(given.values.ravel(), wanted.values.ravel())
    if others := [label for label in labels if label != wanted.values]:
        raise InputError(
            f"The prediction is of sample {some(others)} and the reference of "
            f"{wanted.values.item()!r}. Select the same one, or use .drop_vars('sample')."
        )


def _positions(prediction: xr.Dataset, reference: xr.Dataset, dim: Hashable) -> NDArray[np.intp]:
    """Return the prediction's position for each reference label along a dimension, or -1."""
    if dim not in prediction.coords or dim not in reference.coords:
        unlabelled = dim not in prediction.coords and dim not in reference.coords
        if unlabelled and prediction.sizes[dim] == reference.sizes[dim]:
            return np.arange(reference.sizes[dim])
        raise InputError(
            f"The prediction and the reference cannot be paired along {dim!r}, because "
            f"labels are absent. Label both, with samples= or .assign_coords({dim}=...)."
        )
    given, wanted = prediction[dim].to_index(), reference[dim].to_index()
    if given.equals(wanted):
        return np.arange(len(wanted))
    if not given.isin(wanted).all():
        given = pd.Index(spelled_as(given, wanted))
    if len(unknown := given.difference(wanted, sort=False)):
        way_out = "Labels must be equal, in type too: rename them, or select the samples to score."
        raise unknown_labels(unknown, wanted, dim, way_out)
    return given.get_indexer(wanted)


def over_items(values: Any, dims: Sequence[Hashable], dataset: xr.Dataset) -> xr.DataArray:
    """Return one value for each item of a dataset as a DataArray, with the items' labels."""
    labels = {n: coord.variable for n, coord in dataset.coords.items() if n in (*dims, "sample")}
    return xr.DataArray(xr.Variable(dims, values), labels)


def spelled_as(labels: Iterable[Any], wanted: Iterable[Any]) -> list[Any]:
    """Spell labels as the wanted ones are, where just their accents are composed otherwise.

    macOS decomposes the names of files (NFD), and most other text is composed (NFC).
    """
    labels = list(labels)
    if not (accented := {x for x in labels if isinstance(x, str) and not x.isascii()}):
        return labels
    wanted = {label for label in wanted if isinstance(label, str)}
    free = {normalize("NFC", label): label for label in wanted - accented}
    others = {label: free.pop(normalize("NFC", label), label) for label in accented - wanted}
    return [others.get(label, label) for label in labels]


def natural_key(label: Any) -> list[Decimal | str]:
    """Return a key that sorts times, and names with numbers, by their value."""
    parts = re.split(r"(\d+(?:\.\d+)?)", str(label))
    return [Decimal(part) if i % 2 else part for i, part in enumerate(parts)]


def number_groups(values: Any) -> tuple[NDArray[np.intp], Any]:
    """Return each value's group, and the groups' labels in order, with "4" before "10+"."""
    codes, labels = pd.factorize(values, sort=True, use_na_sentinel=False)
    if pd.api.types.infer_dtype(labels) != "string":
        return codes, labels
    order = np.array(sorted(range(len(labels)), key=lambda i: natural_key(labels[i])))
    return np.argsort(order)[codes], labels[order]


def case_hint(given: Iterable[Any], wanted: Iterable[Any]) -> str:
    """Return a hint if labels that do not pair differ only in letter case, or else ""."""
    folded = {str(label).casefold(): str(label) for label in wanted}
    for label in map(str, given):
        if folded.get(label.casefold(), label) != label:
            return (
                f"{label!r} and {folded[label.casefold()]!r} differ in letter case. Rename one, or "
                "pair a prediction regardless of case (--ignore-case)."
            )
    return ""


def unknown_labels(
    unknown: Collection[Any], wanted: Iterable[Any], dim: Hashable, way_out: str
) -> InputError:
    """Return the error for predictions that have no reference."""
    return InputError(
        f"The prediction has {len(unknown)} {dim} label(s) that the reference lacks: "
        f"{some(unknown)}. The reference has {some(wanted)}. "
        f"{case_hint(unknown, wanted) or way_out}"
    )
