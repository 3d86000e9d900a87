"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic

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
    return _compile(function, fastmath=False)  # or it would inherit its caller's


def pixel_step(function: Function) -> Function:
    """Compile, strictly, a function of single numbers that becomes part of its caller's loop."""
    return _compile(function, fastmath=False, forceinline=True)


def summing_kernel(function: Function) -> Function:
    """Compile a function whose sums may be reordered, so that its loops vectorise.

    Full ``fastmath`` would delete the checks for NaN.
    """
    return _compile(function, fastmath={"reassoc", "contract"})


def _wide_vectors(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own add() knows only the attributes that have no value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.types.none(), generate


prefer_wide_vectors: Any = intrinsic(_wide_vectors)
"""Let the calling kernel use 512-bit vectors, which LLVM avoids on Intel's processors."""


def _counting_zeros(instruction: str) -> Any:
    def typed(typing_context: Any, word: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            undefined_at_zero = context.get_constant(numba.types.boolean, False)
            return getattr(builder, instruction)(*arguments, undefined_at_zero)

        return word(word), generate

    return intrinsic(typed)


leading_zeros, trailing_zeros = _counting_zeros("ctlz"), _counting_zeros("cttz")
"""In a kernel: the number of zero bits above, and below, the set bits of a word."""
