"""From one form of an input or a result to another. CSV and JSON are written block by block."""

import itertools
import math
import warnings
from collections.abc import Hashable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import xarray as xr
from numpy.typing import NDArray
from pyarrow import csv

from ..core.attrs import plain_attrs
from ..core.errors import InputError, InputWarning
from ..core.table import Columns, csv_cell, json_ready
from ..io.paths.files import Location, display_path, is_url, new_file
from ..io.store.arrays import TEXT_KINDS
from ..io.store.datasets import require_no_store
from ..io.store.folder import is_store
from ..registry import panorama_evaluator, panorama_kinds
from ..runs.labels import SCORED_AS
from ..scroll.files.specs import read_version_1, write_points
from ..scroll.spec.digest import verify
from ..sphere.panoramas.files.opening import Selection, open_panoramas
from .stores import open_store, write_store


def convert(
    source: str,
    destination: str,
    kind: str | None,
    reading: Mapping[str, Any],
    samples: str | None,
    split: str | None,
) -> xr.Dataset:
    """Write a source to a new destination, whose name says its form, and return what it held."""
    if not source or not destination:  # as from a shell variable that is not set
        raise InputError("A path is empty. Give a source and a destination.")
    require_no_store(destination)
    stored = is_store(source)
    if not stored and not source.lower().endswith(".json"):
        dataset = open_panoramas(
            source,
            panorama_evaluator(kind or panorama_kinds()[0]),
            reading,
            Selection(samples, split),
        )
    elif kind or samples or split or any(value is not None for value in reading.values()):
        raise InputError(
            f"{display_path(source)} is {'a store' if stored else 'JSON'}, and the flags for "
            "reading panorama files do not apply to it. Leave them out."
        )
    else:
        dataset = open_store(source) if stored else read_version_1(source)
    _write(dataset, destination)
    return dataset


def _write(dataset: xr.Dataset, destination: str) -> None:
    suffix = PurePosixPath(destination).suffix.lower()

    frozen = "content_sha256" in dataset.attrs
    if suffix not in (".csv", ".json"):
        write_store(dataset, destination)
    elif frozen and suffix == ".json":
        sha256 = write_points(dataset, destination)
        if "fit_ids" in dataset.attrs and sha256 != dataset.attrs["spec_sha256"]:
            message = f"The JSON has another hash, {sha256}. Predictions for it must name that."
            warnings.warn(message, InputWarning, stacklevel=2)
    else:
        if frozen:
            verify(dataset)
        export(dataset, destination)


ROWS_AT_ONCE = 2**14


def export(dataset: xr.Dataset, path: Location) -> int:
    """Write a new local file, as JSON if its name says so and else as CSV, and count its rows.

    A variable with further dimensions gets a column for each label, as in ``offset[x]``.
    """
    if is_url(path):
        raise InputError(
            f"{display_path(path)} is a URL, and CSV and JSON go to a local file. Give a path."
        )
    dims, dataset = _row_dims(dataset), dataset.drop_vars(SCORED_AS, errors="ignore")
    with new_file(path) as draft, draft.open("wb") as file:
        if str(path).lower().endswith(".json"):
            _write_json(file, _blocks(dataset, dims), plain_attrs(dataset.attrs))
        else:
            _write_csv(file, _blocks(dataset, dims))
    return math.prod(dataset.sizes[dim] for dim in dims)


def _row_dims(dataset: xr.Dataset) -> tuple[Hashable, ...]:
    for name in ("status", "id"):
        if name in dataset:
            return dataset[name].dims
    raise InputError(
        "The store holds no result, spec or predictions, so it has no rows to write. "
        "Score it first, or convert it to another store."
    )


def _blocks(dataset: xr.Dataset, dims: tuple[Hashable, ...]) -> Iterator[Columns]:
    """Read one chunk of the last row dimension at a time, and hand it on in short pieces."""
    along = [n for n, v in dataset.variables.items() if set(v.dims) & set(dims) or not dims]
    first = [name for name in (*dims, "id", "status", "reason") if name in along]
    names = list(dict.fromkeys([*first, *along]))
    for selection in _selections(dataset, dims):
        part = dataset[names].isel(selection).compute()
        columns = {
            column: values
            for name in names
            for column, values in _variable_columns(part, name, dims)
        }
        for start in range(0, max(1, len(next(iter(columns.values())))), ROWS_AT_ONCE):
            yield {name: values[start : start + ROWS_AT_ONCE] for name, values in columns.items()}


def _selections(dataset: xr.Dataset, dims: tuple[Hashable, ...]) -> Iterator[dict[Any, slice]]:
    cuts = []
    for dim in dims:
        chunks = dataset["status" if "status" in dataset else "id"].chunksizes
        lengths = chunks.get(dim, [dataset.sizes[dim]])
        ends = np.cumsum([0, *lengths]) if dim == dims[-1] else range(dataset.sizes[dim] + 1)
        cuts.append([slice(start, stop) for start, stop in itertools.pairwise(ends)])
    return (dict(zip(dims, cut, strict=True)) for cut in itertools.product(*cuts))


def _variable_columns(
    part: xr.Dataset, name: Hashable, dims: tuple[Hashable, ...]
) -> Iterator[tuple[str, NDArray[Any]]]:
    variable = part.variables[name]
    own = [dim for dim in variable.dims if dim not in dims]
    values = variable.set_dims({dim: part.sizes[dim] for dim in (*own, *dims)}).values
    if values.dtype.kind in "Mmc":
        values = values.astype(str)
    for index in np.ndindex(values.shape[: len(own)]):
        yield _column_name(part, name, own, index), values[(*index, ...)].ravel()


def _column_name(part: xr.Dataset, name: Hashable, own: list[Any], index: tuple[int, ...]) -> str:
    labels = (
        part.indexes[dim][i] if dim in part.indexes else i
        for dim, i in zip(own, index, strict=True)
    )
    return f"{name}[{','.join(map(str, labels))}]" if own else str(name)


def _write_csv(file: BinaryIO, blocks: Iterator[Columns]) -> None:
    for number, block in enumerate(blocks):
        columns = {
            csv_cell(name): pa.array(
                list(map(csv_cell, values.tolist())) if values.dtype.kind in TEXT_KINDS else values,
                from_pandas=True,  # NaN is an empty cell
            )
            for name, values in block.items()
        }
        csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=not number))


def _write_json(file: BinaryIO, blocks: Iterator[Columns], attrs: dict[Any, Any]) -> None:
    encode = msgspec.json.Encoder().encode  # it writes null for what is not finite
    file.write(b'{"attrs":' + encode(json_ready(attrs)) + b',\n"rows":[')
    separator = b"\n"
    for block in blocks:
        for row in zip(*(values.tolist() for values in block.values()), strict=True):
            file.write(separator + encode(dict(zip(block, row, strict=True))))
            separator = b",\n"
    file.write(b"\n]}\n")
