"""The checks that pixel arrays get before any pixel is read."""

from typing import Any

import numpy as np

from ..core.errors import InputError, InputTypeError
from .tiles import Tile

_KINDS = {
    "mask": (
        "b",
        "boolean. Make it with a comparison, such as mask > 0 (.where and outer joins make floats)",
    ),
    "numbers": ("fiu", "real numbers. Convert it with .astype(float)"),
    "labels": ("iu", "integer labels. Convert it with .astype(int)"),
}


def as_array(data: Any, name: str) -> Any:
    """Take anything array-like as NumPy, without a copy. A dask array stays lazy."""
    if hasattr(data, "__dask_graph__") and not hasattr(data, "dims"):
        return data
    if np.ma.isMaskedArray(data) and np.ma.is_masked(data):
        raise InputError(
            f"{name} is a masked array, and validity is never inferred. Pass its .data, and "
            "~its .mask as the validity."
        )
    try:
        return np.asarray(data)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array ({error}).") from None


def require_dtype(array: Any, name: str, holds: str) -> None:
    """Refuse an array that does not hold a ``mask``, ``numbers`` or ``labels``."""
    kinds, wanted = _KINDS[holds]
    if array.dtype.kind not in kinds:
        raise InputTypeError(f"{name} has the dtype {array.dtype}, and must be {wanted}.")


def _one_panorama(data: Any, name: str, holds: str, shape: tuple[int, ...] | None = None) -> Any:
    array = np.asarray(as_array(data, name))
    if array.ndim != 2 or not array.size:
        raise InputError(
            f"{name} has the shape {array.shape}, and must be one H x W panorama. "
            "Score batches with the labelled functions."
        )
    if shape and array.shape != shape:
        raise InputError(
            f"{name} has the shape {array.shape} and the reference {shape}. "
            "Nothing is resampled unasked: give both on one grid."
        )
    require_dtype(array, name, holds)
    return array


def item_tile(prediction: Any, reference: Any, holds: str, **planes: Any) -> Tile:
    """Check the arguments of a one-item function: the two values, masks and the confidence."""
    reference = _one_panorama(reference, "reference", holds)
    checked = {
        name.replace("validity", "valid"): _one_panorama(
            plane, name, "numbers" if name == "confidence" else "mask", reference.shape
        )
        for name, plane in planes.items()
        if plane is not None
    }
    return Tile(
        _one_panorama(prediction, "prediction", holds, reference.shape), reference, **checked
    )
