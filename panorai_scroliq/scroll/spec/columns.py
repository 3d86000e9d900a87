"""From arrays to the Dataset of a spec or of predictions, and back."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from numpy.typing import NDArray

from ...core.arrays import AXES, in_xyz_order, safe_text
from ...core.errors import InputError, InputTypeError, some
from ...core.table import Columns
from ...engine.blocks import BLOCK, block_rows, chunked, column_of, is_lazy, per_block
from .checks import DTYPES, Names, as_column
from .headers import Attrs, Schema

DIMS = ("target", "axis")
_TAKES_NUMPY_TEXT = int(pa.__version__.partition(".")[0]) >= 26
_ATTRS = {
    "id": {"long_name": "ID of the target"},
    "xyz": {"long_name": "position in base-resolution voxels", "units": "voxels"},
    "status": {"long_name": "ok or failed"},
    "reason": {"long_name": "why a prediction failed"},
    "collection": {"long_name": "collection of the target, or empty"},
    "order": {"long_name": "place of the target in its collection, or -1"},
    "wind_a": {"long_name": "annotated winding number, or NaN"},
}


def arrow_text(texts: Any) -> pa.Array:
    """Pack text into one buffer, which can be hashed and sent without a Python object per row."""
    if not _TAKES_NUMPY_TEXT and getattr(texts, "dtype", np.dtype(object)).kind in "TU":
        texts = texts.astype(object)
    return pa.array(texts, pa.large_string())


def text_buffers(texts: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Return the offsets and the UTF-8 bytes of what ``arrow_text`` packed."""
    _, offsets, content = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1)
    return bounds, np.frombuffer(content, np.uint8, bounds[-1])


def _to_list_or_array(field: str, values: Any) -> Any:
    """Return a list, a NumPy array or a dask array of known length."""
    if field == "xyz":
        values = in_xyz_order(values)
    if isinstance(values, xr.DataArray | xr.Variable):
        values = values.transpose(DIMS[0], ..., DIMS[1], missing_dims="ignore").data
    if isinstance(values, list | tuple):
        return values
    if not hasattr(values, "__array__") or not getattr(values, "ndim", 1):
        raise InputTypeError(f"{field} must be a list or an array, not {values!r:.80}.")
    if isinstance(values, da.Array):
        return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values
    if isinstance(values, np.ma.MaskedArray):  # what lies under the mask is no value
        return values.tolist()
    if hasattr(values, "isna") and values.ndim == 1:  # pandas
        return values.astype(object).to_numpy(object, na_value=None)
    return np.asarray(values)


def _convert(field: str, rows: str, block: Columns, index: int) -> Columns:
    values = block[field]
    return {field: as_column(field, values, rows, block_rows(index, len(values)))}


def _require_one_order(given: Mapping[str, Any]) -> None:
    """Refuse columns whose own labels show that their rows are in different orders."""
    indexes = {}
    for field, values in given.items():
        values = in_xyz_order(values) if field == "xyz" else values
        if isinstance(values, xr.DataArray) and values.dims[0] in values.indexes:
            indexes[field] = values.indexes[values.dims[0]]
        elif isinstance(values, pd.Series | pd.DataFrame):
            indexes[field] = values.index
    if indexes and not hasattr(given["id"], "dask"):
        ids = pd.Index(np.asarray(given["id"], object))
        for (field, own), other in product(indexes.items(), [ids, *indexes.values()]):
            if len(own) == len(other) and not own.equals(other) and own.isin(other).all():
                raise InputError(
                    f"The rows of {field} are labelled in another order than the IDs or the other "
                    "columns. Put all in one order, as with .loc or .sel."
                )


def as_columns(given: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Convert the columns to their dtypes and check their shapes. If one is lazy, all become so."""
    _require_one_order(given)
    columns = {field: _to_list_or_array(field, values) for field, values in given.items()}
    size = len(columns["id"])
    schema.check_size(size)
    names: Any = range(size)
    for field, values in columns.items():
        wanted = (size, 3) if field == "xyz" else (size,)
        shape = getattr(values, "shape", (len(values), *wanted[1:]))
        if shape != wanted and (size or len(values)):
            raise InputError(
                f"In {schema.rows}, {field} has the shape {shape}. Give {wanted}: one row per ID."
            )
        if not size:
            columns[field] = np.empty(wanted, DTYPES[field])
        elif not isinstance(values, da.Array):
            columns[field] = as_column(field, values, schema.rows, names)
            names = columns["id"] if field == "id" else names
        elif values.dtype != DTYPES[field]:
            blocks = per_block(partial(_convert, field, schema.rows), {field: values})
            columns[field] = column_of(blocks, field, values, DTYPES[field])
    if is_lazy(columns):
        return {field: chunked(values) for field, values in columns.items()}
    return columns


def columns_of(dataset: Any, schema: Schema) -> dict[str, Any]:
    """Take the columns out of a Dataset."""
    if not isinstance(dataset, xr.Dataset):
        raise InputTypeError(
            f"The {schema.name} must be a Dataset, not a {type(dataset).__name__}. "
            f"Use ps.read_{schema.name} or {schema.builder}."
        )
    schema.header(dataset.attrs)  # first, since it can tell when the two inputs are swapped
    if absent := [field for field in schema.columns if field not in dataset.variables]:
        raise InputError(f"There is no {some(absent)} in the {schema.name}. Use {schema.builder}.")
    if "axis" in dataset.coords and (axes := dataset["axis"].values.tolist()) != list(AXES):
        raise InputError(f"The axis of the {schema.name} is {axes}. It must be {list(AXES)}.")
    fields = [f for f in (*schema.columns, *schema.optional_columns) if f in dataset.variables]
    for field in fields:
        wanted = DIMS if field == "xyz" else DIMS[:1]
        if set(dims := dataset[field].dims) != set(wanted):
            raise InputError(f"In the {schema.name}, {field} is over {dims}. It must be {wanted}.")
    return as_columns({field: dataset[field] for field in fields}, schema)


def labelled_columns(columns: Columns, attrs: Attrs, schema: Schema) -> xr.Dataset:
    """Label columns. The IDs are no index, which xarray would load whole."""
    variables = {
        field: xr.Variable(DIMS[: values.ndim], safe_text(values), _ATTRS[field])
        for field, values in columns.items()
    }
    coords = {field: variables.pop(field) for field in schema.optional_columns if field in columns}
    return xr.Dataset(variables, {**coords, "axis": list(AXES)}, dict(attrs))


def ids_for_messages(columns: Columns) -> dict[str, Any]:
    """Pick the IDs if it is cheap to read them only for the sake of messages."""
    ids = columns["id"]
    return {"id": ids} if len(ids) <= BLOCK or not isinstance(ids, da.Array) else {}


def row_names(block: Columns, index: int) -> Names:
    """Return what messages call the rows of a block: their IDs if it has them, or numbers."""
    return block["id"] if "id" in block else block_rows(index, BLOCK)
