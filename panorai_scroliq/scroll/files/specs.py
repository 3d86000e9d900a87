"""Specs and predictions as Datasets, from version 1 JSON or from stores."""

import os
from collections.abc import Mapping
from typing import Any

import dask
import xarray as xr

from ...core.canonical import freeze, thaw
from ...core.errors import InputError, some
from ...io.paths.files import Location, StorageOptions, display_path, require_new
from ...io.paths.splits import Samples
from ...runs.sources import Reference, Source
from ..pairs import NoPairsError, find_pairs
from ..spec.columns import columns_of
from ..spec.digest import seal, verify_lazily
from ..spec.headers import PREDICTIONS, SPEC, Schema, schema_of
from .version_1 import PointsFile, is_json, prefix_errors, read_document, write_document

SPEC_FILE = "spec.json"


def read_version_1(
    path: Location, schema: Schema | None = None, storage_options: StorageOptions = None
) -> xr.Dataset:
    """Read a version 1 JSON file. Without a schema, it may hold a spec or predictions."""
    document = read_document(path, schema, storage_options)
    schema = schema_of(document.header)
    return seal(document.columns, document.header, schema, document.header[schema.identity])


def _read(path: Location, schema: Schema, storage_options: StorageOptions) -> xr.Dataset:
    if is_json(path, storage_options):
        return read_version_1(path, schema, storage_options)
    from ...io.store.datasets import open_dataset

    dataset = open_dataset(path, storage_options)
    with prefix_errors(path):
        columns = columns_of(dataset, schema)
        return (
            dataset if "content_sha256" in dataset.attrs else seal(columns, dataset.attrs, schema)
        )


def read_spec(path: Location, *, storage_options: StorageOptions = None) -> xr.Dataset:
    """Read frozen targets from version 1 JSON or, lazily, from a store.

    Parameters
    ----------
    path, storage_options
        A file or a store, local or at a URL, and what fsspec needs for that.

    Returns
    -------
    xarray.Dataset
        As `freeze_spec` gives it: ``id`` and ``xyz`` (in base-resolution voxels), with the header
        in attrs. A spec that came from JSON has that JSON's hash as its ``spec_sha256``.

    Examples
    --------
    >>> import json, pathlib
    >>> _ = pathlib.Path("spec.json").write_text(json.dumps({
    ...     "schema_version": 1, "volume_root": "scan.zarr", "coordinate_system": "base_voxel_xyz",
    ...     "tolerance_voxels": 5, "fit_ids": ["patch-1"],
    ...     "targets": [{"id": "a", "xyz": [10, 20, 30]}],
    ... }))
    >>> ps.read_spec("spec.json").xyz.values
    array([[10., 20., 30.]])
    """
    for below in SPEC_FILE, f"fold-1/{SPEC_FILE}":
        if os.path.isfile(inside := f"{path}/{below}"):  # noqa: PTH113
            raise InputError(f"{path} is a folder, and no spec. Name one, such as {inside}.")
    return _read(path, SPEC, storage_options)


def read_predictions(path: Location, *, storage_options: StorageOptions = None) -> xr.Dataset:
    """Read predicted points from version 1 JSON or, lazily, from a store.

    Parameters
    ----------
    path, storage_options
        A file or a store, local or at a URL, and what fsspec needs for that.

    Returns
    -------
    xarray.Dataset
        As `make_predictions` gives it: ``id``, ``status``, ``xyz`` (in base-resolution voxels, NaN
        for a failure) and ``reason``, with the header in attrs.

    Examples
    --------
    >>> import json, pathlib
    >>> _ = pathlib.Path("predictions.json").write_text(json.dumps({
    ...     "schema_version": 1, "volume_root": "scan.zarr", "coordinate_system": "base_voxel_xyz",
    ...     "spec_sha256": "ab" * 32, "checkpoint_sha256": "0f" * 32, "used_fit_ids": ["patch-1"],
    ...     "predictions": [{"id": "a", "status": "failed", "reason": "off the mesh"}],
    ... }))
    >>> ps.read_predictions("predictions.json").reason.values.tolist()
    ['off the mesh']
    """
    return _read(path, PREDICTIONS, storage_options)


def write_points(
    dataset: xr.Dataset,
    path: Location,
    *,
    further: Mapping[str, Any] | None = None,
    storage_options: StorageOptions = None,
) -> str:
    """Write a spec or predictions as a new version 1 JSON file, and return its hash.

    ``further`` keys, such as ``checkpoint_kind``, join the header. Predictions for a spec's file
    bind to its hash: make them from ``read_spec(path)``.
    """
    require_new(path, storage_options)
    checked = verify_lazily(dataset, schema := schema_of(dataset.attrs))
    header = schema.header(checked.attrs)
    notes = thaw(freeze(further or {}, "further"))
    if taken := [key for key in notes if key in header or key == schema.rows]:
        raise InputError(f"{some(taken)} is a field of the {schema.name}. Choose another key.")
    schema.header(header | notes)
    (columns,) = dask.compute(dict(checked.columns))
    return write_document(PointsFile(header | notes, columns), path, schema, storage_options)


def read_nearest_surface_spec(path: str) -> xr.Dataset:
    """Read a spec, and refuse one that did not declare this way of matching before the fit."""
    spec = read_spec(path)
    if spec.attrs.get("correspondence") != "nearest_surface":
        raise InputError(
            f'{display_path(path)} does not declare "correspondence": "nearest_surface", which is '
            "easier to meet than point correspondence. Freeze the spec with `scroll targets`, or "
            "explore with `scroll control`."
        )
    return spec


class SpecSource(Source):
    """A spec, or the points that were predicted for it."""

    def as_reference(
        self, samples: Samples | None, pinned: Mapping[str, Any], beside: Source | None = None
    ) -> xr.Dataset:
        """Read the spec."""
        return read_spec(self.path)

    def as_prediction(self, reference: Reference) -> xr.Dataset:
        """Read the predictions."""
        return read_predictions(self.path)

    def implied_options(self, reference: xr.Dataset) -> dict[str, Any]:
        """Rate the sheet pairs of a surface, if the spec has any."""
        if "sheets" not in self.evaluator.options.names():
            return {}
        try:
            find_pairs(reference)
        except NoPairsError:
            return {}
        return {"sheets": True}
