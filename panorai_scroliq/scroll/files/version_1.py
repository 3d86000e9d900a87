"""Version 1 JSON of specs and predictions, as plain arrays. It imports nothing heavy."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import msgspec

from ...core.canonical import json_sha256
from ...core.errors import InputError, InputTypeError
from ...core.table import Columns
from ...io.paths import files
from ...io.paths.files import Location, StorageOptions, display_path
from ..spec.checks import ABSENT, as_column, check_rows, describe
from ..spec.headers import PREDICTIONS, SPEC, Schema

MAX_JSON_BYTES = 2**30
"""About ten million targets, which take some 10 GB of memory to parse."""


@dataclass(frozen=True)
class PointsFile:
    """What a JSON file holds."""

    header: dict[str, Any]
    """Once read, with the file's hash, as ``spec_sha256`` or ``prediction_sha256``."""
    columns: Columns


def is_json(location: Location, storage_options: StorageOptions = None) -> bool:
    """Tell a file from a store, which is a folder."""
    return not files.is_folder(location, storage_options)


def _check_size(location: Location, size: int) -> None:
    if size > MAX_JSON_BYTES:
        raise InputError(
            f"{display_path(location)}: {size:,} bytes of JSON are over the limit of "
            f"{MAX_JSON_BYTES:,}. Use a store: ps.freeze_spec or ps.make_predictions, then "
            "ps.write_store."
        )


def _load(location: Location, storage_options: StorageOptions) -> Any:
    _check_size(location, files.file_size(location, storage_options))
    return files.read_json(location, storage_options)


@contextmanager
def prefix_errors(location: Location) -> Iterator[None]:
    """Put a file's name before whatever is refused in it."""
    try:
        yield
    except (InputError, InputTypeError) as error:
        raise InputError(f"{display_path(location)}: {error}") from None


def _hash(document: Any) -> str:
    try:
        return json_sha256(document)
    except RecursionError:
        raise InputError("It is nested too deeply to be hashed. Flatten it.") from None
    except ValueError:
        raise InputError("It holds NaN or an infinity, which JSON cannot. Use null.") from None


def hash_of(location: Location) -> str:
    """Hash any JSON document."""
    document = _load(location, None)
    with prefix_errors(location):
        return _hash(document)


def _read_columns(entries: Any, schema: Schema) -> Columns:
    if not isinstance(entries, list):
        raise InputError(f"{schema.rows} must be a list, not {entries!r:.80}.")
    schema.check_size(len(entries))
    if not set(map(type, entries)) <= {dict}:
        row = next(row for row, entry in enumerate(entries) if not isinstance(entry, dict))
        raise InputError(
            f"{describe(schema.rows, row)} must be an object, not {entries[row]!r:.80}."
        )
    columns: dict[str, Any] = {}
    keys = set(chain.from_iterable(entries)) if schema.optional_columns else set()
    for field in (*schema.columns, *(name for name in schema.optional_columns if name in keys)):
        if field == "reason":  # beside another status it is a further key, of any type
            values = [e.get(field) if e["status"] == "failed" else None for e in entries]
        else:
            values = list(map(dict.get, entries, repeat(field)))
        if field in schema.columns or values.count(None) < len(values):
            names = columns.get("id", range(len(entries)))
            columns[field] = as_column(field, values, schema.rows, names)
    return columns


def read_document(
    location: Location, schema: Schema | None, storage_options: StorageOptions = None
) -> PointsFile:
    """Read, check and hash a spec or predictions. Without a schema, the file's list tells which."""
    document = _load(location, storage_options)
    with prefix_errors(location):
        if not isinstance(document, dict):
            what = schema.name if schema else "file"
            raise InputError(f"The {what} must be a JSON object, not {document!r:.80}.")
        schema = schema or (PREDICTIONS if PREDICTIONS.rows in document else SPEC)
        header = schema.header(document)
        columns = _read_columns(document.get(schema.rows), schema)
        check_rows(columns, schema.rows, header.get("fit_ids", ()))
        return PointsFile(header | {schema.identity: _hash(document)}, columns)


def encode(document: Any) -> bytes:
    """Write indented JSON in ASCII, which every reader decodes alike."""
    content = msgspec.json.format(msgspec.json.encode(document), indent=2)
    if not content.isascii():
        escaped = re.sub(r"[^\0-\x7f]+", lambda run: json.dumps(run[0])[1:-1], content.decode())
        content = escaped.encode()
    return content + b"\n"


def _is_absent(field: str, value: Any) -> bool:
    value = value[0] if field == "xyz" else value
    return value != value or (field in ABSENT and value == ABSENT[field])


def write_document(
    document: PointsFile, location: Location, schema: Schema, storage_options: StorageOptions = None
) -> str:
    """Write a new version 1 file, and return its hash."""
    columns = document.columns
    entries = [
        {k: v for k, v in zip(columns, row, strict=True) if not _is_absent(k, v)}
        for row in zip(*(column.tolist() for column in columns.values()), strict=True)
    ]
    whole = {**document.header, schema.rows: entries}
    digest, content = _hash(whole), encode(whole)
    _check_size(location, len(content))
    files.write_new(location, content, storage_options)
    return digest
