"""The types and shapes of the arrays that hold bearings and poses. Values are checked later."""

from typing import Any

import numpy as np

from ..core.errors import InputError
from .arrays import as_array, require_dtype


def _array(name: str, data: Any) -> Any:
    return as_array(data.data if hasattr(data, "dims") else data, name)


def _shaped(name: str, array: Any, shape: tuple[int | None, ...] | None) -> Any:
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
    array = _array(name, data)
    require_dtype(array, name, "numbers")
    return _shaped(name, array, shape)


def mask_array(name: str, data: Any, shape: tuple[int | None, ...] | None = None) -> Any:
    """Check a boolean array."""
    array = _array(name, data)
    array = array if array.size else array.astype(bool)  # NumPy takes [] for floats
    require_dtype(array, name, "mask")
    return _shaped(name, array, shape)


def rotation_array(name: str, data: Any, shape: tuple[int | None, ...] | None = None) -> Any:
    """Check an array of matrices, for which a scipy ``Rotation`` can stand."""
    return real_array(name, data.as_matrix() if hasattr(data, "as_matrix") else data, shape)


def for_kernel(array: Any, dtype: Any = np.float64) -> Any:
    """Give the one kind of array that kernels are compiled for."""
    return np.require(array, dtype, ("C", "A", "W", "E"))


def both_or_neither(**given: Any) -> None:
    """Refuse an argument that came without its partner."""
    if len({value is None for value in given.values()}) > 1:
        raise InputError(f"Only one of {' and '.join(given)} was given. Give both or neither.")
