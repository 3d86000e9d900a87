"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **flags: Any) -> Function:
    # Serial, because dask supplies the threads and numba's own can abort the process inside them.
    flags.update(nogil=True, error_model="numpy")
    try:
        return cast(Function, numba.njit(cache=True, **flags)(function))
    except RuntimeError:  # there is no writable place for the cache
        return cast(Function, numba.njit(**flags)(function))


def kernel(function: Function) -> Function:
    """Compile a function with strict IEEE arithmetic."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered, so that its loops vectorise.

    Full ``fastmath`` would delete the checks for NaN.
    """
    return _compile(function, fastmath={"reassoc", "contract"})
