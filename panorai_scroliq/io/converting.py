"""From one form of an input or a result to another."""

import warnings
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import xarray as xr

from ..core.errors import InputError, InputWarning
from ..registry import panorama_kinds
from ..scroll.spec.digest import verify
from .paths.files import is_url, require_new
from .pictures.panoramas import open_panoramas
from .scroll.specs import read_predictions, read_spec, write_predictions, write_spec
from .store.datasets import open_store, write_store
from .store.folder import is_store
from .tables.export import export


def convert(
    source: str, destination: str, kind: str | None, reading: Mapping[str, Any], samples: str | None
) -> xr.Dataset:
    """Write a source to a new destination, whose name says its form, and return what it held."""
    if not source or not destination:  # as from a shell variable that is not set
        raise InputError("A path is empty. Give a source and a destination.")
    if not is_url(destination):  # a URL is checked by write_store, which can report an outage
        require_new(destination)
    stored = is_store(source)
    if not stored and not source.lower().endswith(".json"):
        dataset = open_panoramas(source, kind or panorama_kinds()[0], reading, samples=samples)
    elif kind or samples or any(value is not None for value in reading.values()):
        raise InputError(
            f"{source} is {'a store' if stored else 'JSON'}, and the flags for reading "
            "panorama files do not apply to it. Leave them out."
        )
    else:
        dataset = open_store(source) if stored else _points(source)
    _write(dataset, destination)
    return dataset


def _points(source: str) -> xr.Dataset:

    try:
        return read_spec(source)
    except InputError as as_spec:
        try:
            return read_predictions(source)
        except InputError as as_predictions:
            if str(as_spec) == str(as_predictions):
                raise
            raise InputError(f"As a spec, {as_spec} As predictions, {as_predictions}") from None


def _write(dataset: xr.Dataset, destination: str) -> None:
    suffix = PurePosixPath(destination).suffix.lower()

    frozen = "content_sha256" in dataset.attrs
    if suffix not in (".csv", ".json"):
        write_store(dataset, destination)
    elif frozen and suffix == ".json" and "used_fit_ids" in dataset.attrs:
        write_predictions(dataset, destination)
    elif frozen and suffix == ".json":
        if (sha256 := write_spec(dataset, destination)) != dataset.attrs["spec_sha256"]:
            message = f"The JSON has another hash, {sha256}. Predictions for it must name that."
            warnings.warn(message, InputWarning, stacklevel=2)
    else:
        if frozen:
            verify(dataset)
        export(dataset, destination)
