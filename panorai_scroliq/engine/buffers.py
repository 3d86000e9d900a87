"""Arrays whose memory is used again for the next sample.

The system hands out fresh memory a page at a time, which takes longer than scoring its pixels.
"""

import math
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LEAST_BYTES = 2**17
"""The allocator reuses smaller blocks by itself."""
_MOST_SPARE = 16
_SPARE: ContextVar[deque[NDArray[np.uint8]]] = ContextVar("spare")
_BETWEEN_CALLS: deque[NDArray[np.uint8]] = deque(maxlen=6)
"""The spare memory outside of `Buffers`, for a loop over panoramas in memory. Threads share it."""
_MOST_BYTES_BETWEEN_CALLS = 2**24


class Buffers:
    """The spare memory of one computation, by thread. It is freed with that."""

    def __init__(self) -> None:
        self._by_thread: dict[int, deque[NDArray[np.uint8]]] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Let `empty` take its memory from here."""
        token = _SPARE.set(self._by_thread.setdefault(get_ident(), deque(maxlen=_MOST_SPARE)))
        try:
            yield
        finally:
            _SPARE.reset(token)


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Do as ``np.empty``. The memory becomes spare once neither the array nor a view is left."""
    spare, size = _SPARE.get(_BETWEEN_CALLS), math.prod(shape) * np.dtype(dtype).itemsize
    if size < _LEAST_BYTES or (spare is _BETWEEN_CALLS and size > _MOST_BYTES_BETWEEN_CALLS):
        return np.empty(shape, dtype)
    memory = _take(spare, size)
    array = np.frombuffer(memory.data, dtype)  # every view refers to this, and not to the memory
    weakref.finalize(array, spare.append, memory)
    return array.reshape(shape)


def copied(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Do as ``array.astype(dtype, order="C")``, in memory from `empty`."""
    copy = empty(array.shape, dtype)
    copy[...] = array
    return copy


def _take(spare: deque[NDArray[np.uint8]], size: int) -> NDArray[np.uint8]:
    with suppress(IndexError):  # another thread took the last
        for _ in range(len(spare)):  # the latest first, which is still in the cache
            if len(memory := spare.pop()) == size:
                return memory
            spare.appendleft(memory)
    return np.empty(size, np.uint8)
