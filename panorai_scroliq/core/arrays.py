"""Accepting users' arrays without losing what ``np.asarray`` would: masks, devices and labels."""

from typing import Any

import numpy as np

from .errors import InputError

AXES = ("x", "y", "z")
_STRINGS_ARE_BUGGY = np.lib.NumpyVersion(np.__version__) < "2.3.2"
_NARROW_FLOATS = ("bfloat16", "float8")


def require_unmasked(data: Any, name: str) -> None:
    """Refuse a masked array that hides something, also inside lists or in dask's chunks."""
    if isinstance(data, list | tuple):
        if data and not np.isscalar(data[0]):
            for item in data:
                require_unmasked(item, name)
    elif np.ma.is_masked(data) or (
        hasattr(data, "numblocks") and "numpy.MaskedArray" in repr(data)
    ):
        raise InputError(
            f"{name} is a masked array, and validity is never inferred. Pass its .data, and "
            "~its .mask as the validity."
        )


def on_host(data: Any) -> Any:
    """Copy a tensor of any framework to the CPU, in a dtype that NumPy has."""
    if isinstance(data, list | tuple):
        return list(map(on_host, data)) if data and hasattr(data[0], "device") else data
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        narrow = any(name in str(data.dtype) for name in _NARROW_FLOATS)
        return (data.float() if narrow else data).numpy()
    if hasattr(data, "__cuda_array_interface__") and hasattr(data, "get"):
        data = data.get()
    kind = getattr(getattr(data, "dtype", None), "type", None)  # as of JAX
    narrow = any(name in getattr(kind, "__name__", "") for name in _NARROW_FLOATS)
    return data.astype(np.float32) if narrow else data


def in_xyz_order(data: Any) -> Any:
    """Put the labels x, y and z of a DataArray, DataFrame or Series last, and in that order."""
    if hasattr(data, "dims"):
        for dim, index in getattr(data, "indexes", {}).items():
            if order := _xyz_positions(index):
                return data.isel({dim: order}).transpose(..., dim)
    elif hasattr(data, "iloc"):
        if data.ndim == 2 and (order := _xyz_positions(data.columns)):
            return data.iloc[:, order]
        if order := _xyz_positions(data.index):
            return data.iloc[order].T
    return on_host(data)


def _xyz_positions(labels: Any) -> list[int] | None:
    """Find x, y and z in any letter case, also as in ``tx`` or ``x_voxels``."""
    if len(labels) != 3:
        return None
    names = [str(label).strip().lower() for label in labels]
    for letters in ([name[-1:] for name in names], [name[:1] for name in names]):
        if sorted(letters) == list(AXES):
            return [letters.index(axis) for axis in AXES]
    return None


def safe_text(array: Any) -> Any:
    """Convert NumPy strings to objects before NumPy 2.3.2, which can crash on copying them."""
    return array.astype(object) if _STRINGS_ARE_BUGGY and array.dtype.kind == "T" else array
