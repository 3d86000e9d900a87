"""Which samples are scored together, as under ``align_by``. The reference alone says so."""

import posixpath
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError, some
from ...core.pairing import Pairing, as_dataset
from ...runs.run import row_labels, with_rows
from ..geometry.coordinates import GRID_COORDS

FOLDER = "folder"


def with_scenes(reference: xr.Dataset, name: str) -> xr.Dataset:
    """Check a coordinate of samples. One that is absent is their folder, if nothing else can be."""
    if name in reference.variables and {"lat", "lon"}.isdisjoint(reference[name].dims):
        scenes = reference.variables[name].compute()
        if scenes.isnull().any() or "" in scenes.values.ravel().tolist():
            raise InputError(f"Some samples of the reference have no {name}. Give each one.")
        return reference.assign_coords({name: scenes})
    coords = reference.drop_vars(["sample", *GRID_COORDS], errors="ignore").coords
    known = [key for key, coord in coords.items() if coord.dims == ("sample",)]
    folders = [posixpath.dirname(label) for label in row_labels(reference)]
    # The outermost folders that differ must tell the same samples apart as the innermost.
    levels = (set(level) for level in zip(*(f.split("/") for f in folders), strict=False))
    outermost = next((level for level in levels if len(level) > 1), {""})
    is_clear = not known and all(folders) and len(outermost) == len(set(folders))
    if name == FOLDER or (is_clear and name not in reference.variables):
        folders = [folder or "." for folder in folders]
        by_sample = ("sample", folders) if "sample" in reference.dims else folders[0]
        return reference.assign_coords({name: by_sample})
    raise InputError(
        f"align_by={name!r} is no coordinate of the reference's samples"
        + (f", which have {some(known, 20)}. " if known else ". ")
        + f"With {FOLDER!r}, the samples of each innermost folder go together, or all if there is "
        f"none. Or add it, with .assign_coords({name}=('sample', values)), or as a group "
        f"(?P<{name}>...) of --reference-pattern and --prediction-pattern."
    )


def scene_numbers(reference: xr.Dataset, name: str, pairing: Pairing) -> Any:
    """Give each item the number of its scene. Models, and other further dimensions, stay apart."""
    scenes = reference.variables[name]
    shared = {"sample", *scenes.dims} if "sample" in reference.dims else set(reference.dims)
    numbers = scenes.copy(data=pd.factorize(scenes.values.ravel())[0].reshape(scenes.shape))
    for dim, size in pairing.sizes.items():
        if dim not in shared:
            numbers = numbers * size + xr.Variable(dim, np.arange(size))
    return np.broadcast_to(pairing.arrange(numbers), tuple(pairing.sizes.values()))


def whole_scenes(prediction: Any, reference: Any, name: str, labels: Sequence[str]) -> list[Any]:
    """Select, on each side, the samples that share a scene with some."""
    truth = with_scenes(with_rows(as_dataset(reference, "reference", "value", "ps.erp")), name)
    if truth[name].dims == ("sample",):
        scenes = truth[name].to_index()
        truth = truth.isel(sample=scenes.isin(scenes[np.isin(row_labels(truth), labels)]))
    prediction = with_rows(as_dataset(prediction, "prediction", "value", "ps.erp"))
    return [prediction.isel(sample=np.isin(row_labels(prediction), row_labels(truth))), truth]
