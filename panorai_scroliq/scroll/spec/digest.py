"""The content digest of a spec or of predictions, and the checks that run in its pass.

Each column is hashed in blocks of ``BLOCK`` rows. Text is the UTF-8 length of every value as
little-endian int64, then all the UTF-8 bytes. Numbers are little-endian int64 or float64, row by
row, with every NaN as 0x7FF8000000000000. The digest is the hash of the canonical JSON of the
header, the number of rows, the hashes of the blocks, and the hash of the JSON that it came from.

The attr ``xyz_sha256`` keeps the hashes of the blocks of coordinates. So an evaluation confirms
the digest without reading a coordinate, and each block later by the task that needs it.
"""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from numpy.typing import NDArray

from ...core.canonical import json_sha256
from ...core.errors import InputError
from ...core.options import hex_digest
from ...core.table import Columns
from ...engine.blocks import BLOCK, block_sizes, column_of, computed, is_lazy, per_block
from .checks import TEXT, check_held_out, check_labels, check_unique, check_xyz
from .columns import (
    arrow_text,
    columns_of,
    ids_for_messages,
    labelled_columns,
    row_names,
    text_buffers,
)
from .headers import SPEC, Attrs, Schema, schema_of


@dataclass(frozen=True)
class VerifiedPoints:
    """A spec or predictions that passed every check, or will before a coordinate is used."""

    attrs: dict[str, Any]
    columns: Columns
    id_sha256: list[str]
    """Equal for two datasets exactly when they have the same IDs in the same order."""


def _sha256(values: NDArray[Any] | pa.Array) -> str:
    if isinstance(values, pa.Array):
        offsets, content = text_buffers(values)
        digest = hashlib.sha256(np.diff(offsets).astype("<i8", copy=False).data)
        digest.update(content.data)
        return digest.hexdigest()
    if values.dtype.kind == "f" and (absent := np.isnan(values)).any():
        values = np.where(absent, np.nan, values)
    little_endian = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return hashlib.sha256(little_endian.data).hexdigest()


def _check_and_hash_block(
    rows: str, fit_ids: pa.Array, repeats: str, block: Columns, index: int
) -> Columns:
    """Check a block and hash its columns. Repeats are sought "here", "across" blocks, or not."""
    check_labels(block, rows, index * BLOCK)
    if "xyz" in block:
        check_xyz(block, rows, block["id"])
    arrays = {
        name: arrow_text(values) if values.dtype == TEXT else values
        for name, values in block.items()
    }
    ids = arrays["id"]
    if len(fit_ids) and (leaked := ids.filter(pc.is_in(ids, fit_ids)).to_pylist()):
        check_held_out(leaked, fit_ids.to_pylist())
    result: dict[str, Any] = {name: _sha256(values) for name, values in arrays.items()}
    if repeats == "here":
        check_unique(ids.to_pylist(), rows)
    elif repeats == "across":
        from .ids import hash_ids

        result["hashes"] = hash_ids(ids)
    return result


def _hash_blocks(
    columns: Columns, header: Attrs, schema: Schema, unique: bool = True
) -> dict[str, list[str]]:
    """Read and check the columns once. With ``unique``, that includes repeated IDs."""
    repeats = ""
    if unique:
        repeats = "here" if len(columns["id"]) <= BLOCK else "across"
    fit_ids = arrow_text(header.get("fit_ids", []))
    results = per_block(partial(_check_and_hash_block, schema.rows, fit_ids, repeats), columns)
    if repeats == "across":
        from .ids import finish_unique

        results = finish_unique(results, columns["id"], schema.rows)
    else:
        results = computed(results)
    return {name: [result[name] for result in results] for name in columns}


def _content_digest(header: Attrs, size: int, blocks: Columns, source: str | None) -> str:
    lengths = {k: float(header[k]) for k in ("tolerance_voxels", "max_distance") if k in header}
    return json_sha256(
        {"blocks": blocks, "header": {**header, **lengths}, "json_sha256": source, "rows": size}
    )


def _check_and_hash(
    columns: Columns, header: Attrs, schema: Schema, source: str | None
) -> VerifiedPoints:
    blocks = _hash_blocks(columns, header, schema)
    digest = _content_digest(header, len(columns["id"]), blocks, source)
    seal = {
        schema.identity: source or digest,
        "content_sha256": digest,
        "xyz_sha256": blocks["xyz"],
    }
    return VerifiedPoints({**header, **seal}, columns, blocks["id"])


def seal(columns: Columns, header: Attrs, schema: Schema, source: str | None = None) -> xr.Dataset:
    """Check every row, and label the columns with their digest.

    ``source`` is the hash of the JSON document that they were read from, if any.
    """
    return labelled_columns(
        columns, _check_and_hash(columns, schema.header(header), schema, source).attrs, schema
    )


def _changed_error(schema: Schema, what: str) -> InputError:
    return InputError(
        f"The content_sha256 of the {schema.name} no longer holds: {what} changed after it was "
        f"computed. Use the original, or make what you mean with {schema.builder}."
    )


def _verify_xyz_block(schema: Schema, expected: list[str], block: Columns, index: int) -> Columns:
    check_xyz(block, schema.rows, row_names(block, index))
    if _sha256(block["xyz"]) != expected[index]:
        first = index * BLOCK
        raise _changed_error(schema, f"the xyz of rows {first} to {first + len(block['xyz']) - 1}")
    return block


def verify_lazily(
    dataset: xr.Dataset, schema: Schema = SPEC, *, unique: bool = True
) -> VerifiedPoints:
    """Recompute the digest and run every check. Lazy coordinates stay unread until they are used.

    Without ``unique``, the search for repeated IDs is left to the caller.
    """
    columns = columns_of(dataset, schema)
    attrs, header, size = dataset.attrs, schema.header(dataset.attrs), len(columns["id"])
    if "content_sha256" not in attrs:  # from another writer: it is known by what it holds now
        return _check_and_hash(columns, header, schema, None)
    digest = hex_digest("content_sha256", attrs["content_sha256"])
    identity = hex_digest(schema.identity, attrs.get(schema.identity))
    expected = attrs.get("xyz_sha256")
    if not isinstance(expected, list) or len(expected) != len(block_sizes(size)):
        raise _changed_error(schema, "the number of rows or the attr xyz_sha256")
    expected = [hex_digest("xyz_sha256", value) for value in expected]

    labels = {name: values for name, values in columns.items() if name != "xyz"}
    blocks = _hash_blocks(labels, header, schema, unique)
    source = None if identity == digest else identity
    if _content_digest(header, size, {**blocks, "xyz": expected}, source) != digest:
        raise _changed_error(schema, "the header, the rows or their order")

    needed = {name: columns[name] for name in ("xyz", "status") if name in columns}
    confirmed = per_block(
        partial(_verify_xyz_block, schema, expected), needed | ids_for_messages(columns)
    )
    if is_lazy(columns):
        columns |= {name: column_of(confirmed, name, like) for name, like in needed.items()}
    seal = {schema.identity: identity, "content_sha256": digest, "xyz_sha256": expected}
    return VerifiedPoints(header | seal, columns, blocks["id"])


def verify(dataset: xr.Dataset) -> None:
    """Read a whole spec or whole predictions, and refuse them unless their digest holds."""
    xyz = verify_lazily(dataset, schema_of(dataset.attrs)).columns["xyz"]
    computed(per_block(lambda *_: None, {"xyz": xyz}))
