"""Panoramas in a store of another program, read with what can be declared about files."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError, SampleError, some
from ...core.pairing import DECLARED
from ...sphere.panoramas.dataset import erp
from .meaning import Array, Meaning
from .panoramas import meaning_of
from .picture import Picture


def read_stored(store: xr.Dataset, kind: str, declared: Mapping[str, Any], name: str) -> xr.Dataset:
    """Return the store with its values scaled, and its invalid values in ``valid``."""
    meaning = meaning_of(kind, declared)
    reading, names = meaning.reading, [n for n in store.data_vars if n not in ("valid", "support")]
    if idle := [flag for flag in ("pattern", "colors") if declared.get(flag) is not None]:
        raise InputError(
            f"{name} is a store, and {some(idle)} applies to files alone. Leave it out."
        )
    key = reading.key or (names[0] if len(names) == 1 else "value")
    if key not in names:
        raise InputError(f"{name} has no variable {key!r}, only {some(names)}. Name one with key.")
    stored, pixel = store[key], [["channel"] * ("channel" in store[key].dims)]
    lazily: Any = {"dask": "parallelized", "dask_gufunc_kwargs": {"allow_rechunk": True}}
    dtype = meaning.values(np.empty(0, stored.dtype)).dtype
    value = xr.apply_ufunc(partial(_values, meaning, name), stored, output_dtypes=[dtype], **lazily)
    valid = store.get("valid")
    if reading.invalid_values:
        usable = partial(_validity, meaning, len(pixel[0]))
        known = xr.apply_ufunc(
            usable, stored, input_core_dims=pixel, output_dtypes=[bool], **lazily
        )
        valid = known if valid is None else known & valid
    given = {"lat_range": reading.lat_range} if reading.lat_range else {}
    scaled = reading.factor not in (None, 1)
    units = reading.units or (
        None if scaled else stored.attrs.get("units", store.attrs.get("units"))
    )
    value = value.drop_attrs(deep=False).drop_vars(f"{DECLARED}units", errors="ignore")
    planes = {plane: store.get(plane) for plane in ("support", "confidence")}
    dataset = erp(value, valid=valid, units=units, **planes, **given)  # type: ignore[arg-type]
    return dataset.assign_attrs(reading=reading.to_dict())


def _values(meaning: Meaning, name: str, block: Array) -> Array:
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            return meaning.values(meaning.stored(Picture(block.reshape(-1, 1, 1)))).reshape(
                block.shape
            )
    except SampleError as fault:
        raise InputError(f"{name} {fault}") from None


def _validity(meaning: Meaning, own_axes: int, block: Array) -> Array:
    pixels = block.shape[: block.ndim - own_axes]
    return meaning.validity(block.reshape(-1, 1, *block.shape[len(pixels) :])).reshape(pixels)
