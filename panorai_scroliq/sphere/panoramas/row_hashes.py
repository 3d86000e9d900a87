"""The SHA-256 of each row of a panorama.

Its digest hashes the rows apart, so that each lane of a vector can take one. No library does that.
With AVX-512 it is 2.7 times as fast as ``hashlib``, which also takes the GIL for every row.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.jit import HAS_WIDE_VECTORS, kernel, pixel_step, prefer_wide_vectors
from ...engine.buffers import empty

_LANES = 64
"""How many rows are hashed side by side."""
_LEAST_BYTES = 2**17
_word = np.uint32  # numba widens every result

# FIPS 180-4 takes its constants from the fractions of the roots of the first primes.
_PRIMES = np.array([n for n in range(2, 312) if all(n % k for k in range(2, n))])
_INITIAL, _ADDENDS = (
    (x % 1 * 2**32).astype(_word) for x in (np.sqrt(_PRIMES[:8]), np.cbrt(_PRIMES))
)

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint32]


def room_for_rows(count: int, length: int) -> Bytes:
    """Return rows to be filled with ``length`` bytes each, which SHA-256's padding follows."""
    padding = b"\x80" + bytes((55 - length) % 64) + (8 * length).to_bytes(8)
    rows = empty((count, length + len(padding)), np.uint8)
    rows[:, length:] = np.frombuffer(padding, np.uint8)
    return rows


def hash_rows(rows: Bytes, length: int) -> bytes:
    """Return the hashes of the rows from `room_for_rows`, one after another."""
    if HAS_WIDE_VECTORS and 2 * len(rows) > _LANES and rows.size >= _LEAST_BYTES:
        return _hash_in_lanes(rows.view(np.uint64)).astype(">u4").tobytes()
    return b"".join([hashlib.sha256(row).digest() for row in rows[:, :length]])


@kernel
def _hash_in_lanes(rows: NDArray[np.uint64]) -> Words:
    hashes = np.empty((len(rows), 8), _word)
    for top in range(0, len(rows), _LANES):
        lanes = _hash_side_by_side(rows[top : top + _LANES])
        for i in range(min(_LANES, len(rows) - top)):
            for word in range(8):
                hashes[top + i, word] = lanes[word * _LANES + i]
    return hashes


@pixel_step
def _rotate(x: Any, bits: int) -> Any:
    return _word(x >> _word(bits) | x << _word(32 - bits))


@pixel_step
def _big_endian(x: Any) -> Any:
    return _word(_rotate(x, 8) & _word(0xFF00FF00) | _rotate(x, 24) & _word(0x00FF00FF))


@kernel
def _hash_side_by_side(rows: NDArray[np.uint64]) -> Words:
    """Return the hashes over (word, lane), flattened. Each inner loop is over the lanes."""
    prefer_wide_vectors()
    n = _LANES
    hashes, block, w = np.empty(8 * n, _word), np.zeros(8 * n, np.uint64), np.empty(64 * n, _word)
    for i in range(8 * n):
        hashes[i] = _INITIAL[i // n]
    s = hashes.copy()
    for start in range(0, rows.shape[1], 8):
        for i in range(len(rows)):
            row = rows[i, start:]
            for t in range(8):
                block[t * n + i] = row[t]
        for t in range(8):
            for i in range(n):
                w[2 * t * n + i] = _big_endian(_word(block[t * n + i]))
                w[2 * t * n + n + i] = _big_endian(_word(block[t * n + i] >> _word(32)))
        for i in range(48 * n):
            x, y = w[i + n], w[i + 14 * n]
            x = _word(_rotate(x, 7) ^ _rotate(x, 18) ^ x >> _word(3))
            y = _word(_rotate(y, 17) ^ _rotate(y, 19) ^ y >> _word(10))
            w[i + 16 * n] = _word(w[i] + w[i + 9 * n] + x + y)
        for group in range(16):  # of four rounds, between which the state stays in registers
            for i in range(n):
                a, b, c, d = s[i], s[i + n], s[i + 2 * n], s[i + 3 * n]
                e, f, g, h = s[i + 4 * n], s[i + 5 * n], s[i + 6 * n], s[i + 7 * n]
                for step in range(4):
                    t = 4 * group + step
                    x = _word(_rotate(e, 6) ^ _rotate(e, 11) ^ _rotate(e, 25))
                    x = _word(x + h + _word(g ^ e & (f ^ g)) + _ADDENDS[t] + w[t * n + i])
                    y = _word(_rotate(a, 2) ^ _rotate(a, 13) ^ _rotate(a, 22))
                    y = _word(y + _word(a & b | c & (a | b)))
                    a, b, c, d, e, f, g, h = _word(x + y), a, b, c, _word(d + x), e, f, g
                s[i], s[i + n], s[i + 2 * n], s[i + 3 * n] = a, b, c, d
                s[i + 4 * n], s[i + 5 * n], s[i + 6 * n], s[i + 7 * n] = e, f, g, h
        for i in range(8 * n):
            s[i] = hashes[i] = _word(hashes[i] + s[i])
    return hashes
