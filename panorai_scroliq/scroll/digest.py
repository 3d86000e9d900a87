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

from ..core.canonical import json_sha256
from ..core.errors import InputError
from .blocks import BLOCK, block_sizes, column_of, computed, is_lazy, names_of, naming, per_block
from .checks import TEXT, Columns, check_held_out, check_labels, check_unique, check_xyz
from .columns import arrow_text, columns_of, labelled, text_buffers
from .headers import PREDICTIONS, SPEC, Header, Kind, sha256


@dataclass(frozen=True)
class Verified:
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


def _inspect(rows: str, fit_ids: pa.Array, repeats: str, block: Columns, index: int) -> Columns:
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


def _block_hashes(
    columns: Columns, header: Header, kind: Kind, unique: bool = True
) -> dict[str, list[str]]:
    """Read and check the columns once. With ``unique``, that includes repeated IDs."""
    repeats = "" if not unique else "here" if len(columns["id"]) <= BLOCK else "across"
    fit_ids = arrow_text(header.get("fit_ids", []))
    results = per_block(partial(_inspect, kind.rows, fit_ids, repeats), columns)
    if repeats == "across":
        from .ids import finish_unique  # one block needs no numba

        results = finish_unique(results, columns["id"], kind.rows)
    else:
        results = computed(results)
    return {name: [result[name] for result in results] for name in columns}


def _digest(header: Header, size: int, blocks: Columns, source: str | None) -> str:
    lengths = {k: float(header[k]) for k in ("tolerance_voxels", "max_distance") if k in header}
    return json_sha256(
        {"blocks": blocks, "header": {**header, **lengths}, "json_sha256": source, "rows": size}
    )


def _sealed(columns: Columns, header: Header, kind: Kind, source: str | None) -> Verified:
    blocks = _block_hashes(columns, header, kind)
    digest = _digest(header, len(columns["id"]), blocks, source)
    seal = {kind.identity: source or digest, "content_sha256": digest, "xyz_sha256": blocks["xyz"]}
    return Verified({**header, **seal}, columns, blocks["id"])


def seal(columns: Columns, header: Header, kind: Kind, source: str | None = None) -> xr.Dataset:
    """Check every row, and label the columns with their digest.

    ``source`` is the hash of the JSON document that they were read from, if any.
    """
    return labelled(columns, _sealed(columns, kind.header(header), kind, source).attrs, kind)


def _changed(kind: Kind, what: str) -> InputError:
    return InputError(
        f"The content_sha256 of the {kind.name} no longer holds: {what} changed after it was "
        f"computed. Use the original, or make what you mean with {kind.builder}."
    )


def _confirm(kind: Kind, expected: list[str], block: Columns, index: int) -> Columns:
    check_xyz(block, kind.rows, names_of(block, index))
    if _sha256(block["xyz"]) != expected[index]:
        first = index * BLOCK
        raise _changed(kind, f"the xyz of rows {first} to {first + len(block['xyz']) - 1}")
    return block


def verified(dataset: xr.Dataset, kind: Kind = SPEC, *, unique: bool = True) -> Verified:
    """Recompute the digest and run every check. Lazy coordinates stay unread until they are used.

    Without ``unique``, the search for repeated IDs is left to the caller.
    """
    columns = columns_of(dataset, kind)
    attrs, header, size = dataset.attrs, kind.header(dataset.attrs), len(columns["id"])
    if "content_sha256" not in attrs:  # from another writer: it is known by what it holds now
        return _sealed(columns, header, kind, None)
    digest = sha256("content_sha256", attrs["content_sha256"])
    identity = sha256(kind.identity, attrs.get(kind.identity))
    expected = attrs.get("xyz_sha256")
    if not isinstance(expected, list) or len(expected) != len(block_sizes(size)):
        raise _changed(kind, "the number of rows or the attr xyz_sha256")
    expected = [sha256("xyz_sha256", value) for value in expected]

    labels = {name: values for name, values in columns.items() if name != "xyz"}
    blocks = _block_hashes(labels, header, kind, unique)
    source = None if identity == digest else identity
    if _digest(header, size, {**blocks, "xyz": expected}, source) != digest:
        raise _changed(kind, "the header, the rows or their order")

    needed = {name: columns[name] for name in ("xyz", "status") if name in columns}
    confirmed = per_block(partial(_confirm, kind, expected), needed | naming(columns))
    if is_lazy(columns):
        columns |= {name: column_of(confirmed, name, like) for name, like in needed.items()}
    seal = {kind.identity: identity, "content_sha256": digest, "xyz_sha256": expected}
    return Verified(header | seal, columns, blocks["id"])


def _nothing(block: Columns, index: int) -> None:
    return None


def verify(dataset: xr.Dataset) -> None:
    """Read a whole spec or whole predictions, and refuse them unless their digest holds."""
    kind = PREDICTIONS if "used_fit_ids" in dataset.attrs else SPEC
    computed(per_block(_nothing, {"xyz": verified(dataset, kind).columns["xyz"]}))
