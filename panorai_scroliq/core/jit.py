"""How kernels are compiled and cached."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _hash_file(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _hash_sources(function: Callable[..., Any]) -> bytes:
    """Hash this file, those of a kernel and of all that it calls, and the constants they use."""
    digest, functions = hashlib.sha256(_hash_file(__file__)), [function]
    for one in functions:  # which grows as helpers are found
        digest.update(_hash_file(one.__code__.co_filename) + pickle.dumps(one.__defaults__))
        names = sorted(_names_in(one.__code__))
        values: list[Any] = [one.__globals__.get(name) for name in names]
        for value in values:  # which grows too, by what is spelled `module.name`
            if is_jitted(value):
                if value.py_func not in functions:
                    functions.append(value.py_func)
            elif isinstance(value, ModuleType):
                members = (vars(value).get(name) for name in names)
                values += [member for member in members if not isinstance(member, ModuleType)]
            elif not callable(value):
                digest.update(pickle.dumps(value))
    return digest.digest()


class _CheckedFiles:
    """numba's cache files, in which each entry says what it was compiled from.

    numba checks only a kernel's own file, though its helpers are compiled into it. The hash is in
    the entry because the index is written first, and points at an old entry if the disk fills up.
    """

    def __init__(self, files: IndexDataCacheFile, function: Callable[..., Any]) -> None:
        self._files, self._function, self.flush = files, function, files.flush

    def save(self, key: object, compiled: object) -> None:
        # The key is wrapped, so that plain numba, as in release 0.1.0, never finds this entry.
        self._files.save((key,), ((key, _hash_sources(self._function)), compiled))

    def load(self, key: object) -> object:
        origin, compiled = self._files.load((key,)) or (None, None)
        return compiled if origin == (key, _hash_sources(self._function)) else None


class _KernelCache(FunctionCache):
    """A cache whose failures cost a compilation, and nothing more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file, function)
        # Now, because an upgrade may replace the files before the kernel's first call.
        _hash_file(__file__)
        _hash_file(function.__code__.co_filename)

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(signature, compiled)


def _compile(function: Function, **flags: Any) -> Function:
    # Serial, because dask supplies the threads and numba's own can abort the process inside them.
    compiled = numba.njit(nogil=True, error_model="numpy", **flags)(function)
    with suppress(RuntimeError, OSError):  # there is no writable place, or no source file
        compiled._cache = _KernelCache(function)
    return compiled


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


HAS_WIDE_VECTORS = "+avx2" in get_host_cpu_features()
"""Whether this processor's vectors have 256 bits or more."""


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
