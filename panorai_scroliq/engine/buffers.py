"""Arrays whose memory is used again for the next sample.

The system hands out fresh memory a page at a time, which takes longer than scoring its pixels.
"""

import math
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LEAST_BYTES = 2**17
"""The allocator reuses smaller blocks by itself."""
_MOST_SPARE = 16
_SPARE: ContextVar[deque[NDArray[np.uint8]] | None] = ContextVar("spare", default=None)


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
    spare, size = _SPARE.get(), math.prod(shape) * np.dtype(dtype).itemsize
    if spare is None or size < _LEAST_BYTES:
        return np.empty(shape, dtype)
    for _ in range(len(spare)):  # the latest first, which is still in the cache
        if len(memory := spare.pop()) == size:
            break
        spare.appendleft(memory)
    else:
        memory = np.empty(size, np.uint8)
    array = np.frombuffer(memory.data, dtype)  # every view refers to this, and not to the memory
    weakref.finalize(array, spare.append, memory)
    return array.reshape(shape)
