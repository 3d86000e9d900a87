"""Checking the panoramas that a plot is given, and measuring them."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, some
from ..sphere.engine import score
from ..sphere.options import PanoramaOptions
from ..sphere.sides import Side
from ..sphere.tiles import Measure

Panoramas = xr.Dataset | xr.DataArray


def whole_sphere(options: PanoramaOptions) -> Any:
    """Drop the options that choose among results, and change no pixel."""
    return replace(options, metrics=None, lat_bins=None)


def one_sample(prediction: Any, reference: Any, sample: Any) -> tuple[Any, Any]:
    """Select a sample by its label, on each side that has several."""
    if sample is None:
        return prediction, reference
    if np.size(sample) != 1:
        raise InputError(f"A map shows one sample, and sample is {sample!r:.80}. Give one label.")
    sample = np.ravel(sample)[0]
    return _selected(prediction, "prediction", sample), _selected(reference, "reference", sample)


def _selected(data: Any, side: str, sample: Any) -> Any:
    if not isinstance(data, Panoramas):
        return data  # the evaluator says what it needs
    if "sample" not in data.dims:
        data = data.expand_dims("sample")
    labels = data.get_index("sample")
    if not len(rows := np.flatnonzero(labels == sample)):
        raise InputError(f"The {side} has no sample {some([sample])}. It has {some(labels)}.")
    return data.isel(sample=rows)


def measured_alone(measure: Measure[Any], ours: Side, theirs: Side) -> xr.Dataset:
    """Compute the statistics of the one panorama that a map has room for."""
    for side in (theirs, ours):
        for dim, size in side.dataset.sizes.items():
            if size > 1 and dim not in ("lat", "lon"):
                label = side.dataset.get_index(dim).tolist()[0]
                choose = f"sample={label!r}" if dim == "sample" else f".sel({dim}={label!r})"
                raise InputError(
                    f"A map shows one panorama, and there are {size} along {dim!r}. "
                    f"Choose one, as with {choose}."
                )
    result = score(measure, ours, theirs, "raise")
    return result.squeeze(result["status"].dims).compute()
