"""Validating the dtypes and shapes of users' arrays, without reading a value."""

from typing import Any

import numpy as np

from ...core.arrays import in_xyz_order, on_host, require_unmasked
from ...core.errors import InputError, InputTypeError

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
    require_unmasked(data, name)
    if hasattr(data, "__dask_graph__") and not hasattr(data, "dims"):
        return data
    try:
        return np.asarray(on_host(data))
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array ({error}).") from None


def require_dtype(array: Any, name: str, holds: str) -> None:
    """Refuse an array that does not hold a ``mask``, ``numbers`` or ``labels``."""
    kinds, wanted = _KINDS[holds]
    if array.dtype.kind not in kinds:
        raise InputTypeError(f"{name} has the dtype {array.dtype}, and must be {wanted}.")


def _xyz_array(name: str, data: Any) -> Any:
    data = in_xyz_order(data)
    return as_array(data.data if hasattr(data, "dims") else data, name)


def _require_shape(name: str, array: Any, shape: tuple[int | None, ...] | None) -> Any:
    if shape is None:
        return array
    if array.shape == (0,) and shape[:1] in ((None,), (0,)):  # [] is an empty set of anything
        return array.reshape(0, *shape[1:])
    fits = len(shape) == array.ndim and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    if not fits:
        wanted = str(shape).replace("None", "N")
        raise InputError(f"{name} has the shape {array.shape}. It must be {wanted}.")
    return array


def real_array(name: str, data: Any, shape: tuple[int | None, ...] | None = None) -> Any:
    """Check an array of real numbers. In ``shape``, None is any length."""
    array = _xyz_array(name, data)
    require_dtype(array, name, "numbers")
    return _require_shape(name, array, shape)


def mask_array(name: str, data: Any, shape: tuple[int | None, ...] | None = None) -> Any:
    """Check a boolean array."""
    array = _xyz_array(name, data)
    array = array if array.size else array.astype(bool)  # NumPy takes [] for floats
    require_dtype(array, name, "mask")
    return _require_shape(name, array, shape)


def rotation_array(name: str, data: Any, shape: tuple[int | None, ...] | None = None) -> Any:
    """Check an array of matrices, for which a scipy ``Rotation`` can stand."""
    return real_array(name, data.as_matrix() if hasattr(data, "as_matrix") else data, shape)


def for_kernel(array: Any, dtype: Any = np.float64) -> Any:
    """Return a contiguous, aligned, writable array, so that a kernel is compiled once."""
    return np.require(array, dtype, ("C", "A", "W", "E"))


def both_or_neither(**given: Any) -> None:
    """Refuse an argument that came without its partner."""
    if len({value is None for value in given.values()}) > 1:
        raise InputError(f"Only one of {' and '.join(given)} was given. Give both or neither.")
