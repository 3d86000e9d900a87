"""Boundaries on bit planes: 64 columns to a word, the westmost in the lowest bit.

The distance between two pixels depends on their rows and on the difference of their columns. So
for two rows a tolerance is a reach in columns, and one word of boundary pixels is tested against a
whole other row in a few operations, however many boundary pixels either holds.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...core.jit import kernel, leading_zeros, trailing_zeros
from ...core.metrics import Floats
from .grid import TIE_DEG, Grid

_NONE, _ONE, _ALL, _LAST = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1), np.uint64(63)
Bits = NDArray[np.uint64]


def pack(mask: NDArray[Any]) -> Bits:
    """Turn a mask into words, padded with zeros."""
    octets = np.packbits(np.ascontiguousarray(mask), axis=-1, bitorder="little")
    if spare := -octets.shape[-1] % 8:
        octets = np.pad(octets, [(0, 0), (0, spare)])
    return octets.view("<u8")


def unpack(words: Bits, width: int) -> NDArray[np.uint8]:
    """Turn words back into a mask."""
    return np.unpackbits(words.view(np.uint8), axis=-1, count=width, bitorder="little")


@kernel
def count_bits(word: np.uint64) -> int:
    """Count a word's set bits. The compiler knows this loop as one instruction."""
    count = 0
    while word:
        word &= word - _ONE
        count += 1
    return count


@kernel
def boundary(region: Bits, comparable: Bits, width: int, wraps: bool) -> Bits:
    """Mark the comparable pixels that have a comparable 4-neighbour of the other value."""
    height, words = region.shape
    edges = np.empty_like(region)
    last_bit = np.uint64((width - 1) % 64)
    eastward = np.zeros(words + 1, np.uint64)  # where the next pixel differs, after a word of none
    for row in range(height):
        inside, ok, found = region[row], comparable[row], edges[row]
        for word in range(words - 1):
            east = inside[word] >> _ONE | inside[word + 1] << _LAST
            east_ok = ok[word] >> _ONE | ok[word + 1] << _LAST
            eastward[word + 1] = (inside[word] ^ east) & ok[word] & east_ok
        eastward[words] = (inside[-1] ^ inside[-1] >> _ONE) & ok[-1] & ok[-1] >> _ONE
        above, below = max(row - 1, 0), min(row + 1, height - 1)
        for word in range(words):
            northward = (inside[word] ^ region[above, word]) & comparable[above, word]
            southward = (inside[word] ^ region[below, word]) & comparable[below, word]
            westward = eastward[word + 1] << _ONE | eastward[word] >> _LAST
            found[word] = (northward | southward) & ok[word] | eastward[word + 1] | westward
        if wraps:
            seam = (inside[0] ^ inside[-1] >> last_bit) & ok[0] & ok[-1] >> last_bit & _ONE
            found[0] |= seam
            found[-1] |= seam << last_bit
    return edges


@kernel
def _flanks(edges: Bits, row: int, period: float, flanks: Floats) -> None:
    """Note, for a row with some bit set, the nearest such columns west and east of each word."""
    words = edges.shape[1]
    first, last = np.inf, -np.inf
    for word in range(words):
        flanks[word, 0] = last
        if edges[row, word]:
            last = 64.0 * word + 63 - leading_zeros(edges[row, word])
    for word in range(words - 1, -1, -1):
        flanks[word, 1] = first
        if edges[row, word]:
            first = 64.0 * word + trailing_zeros(edges[row, word])
    flanks[: int(first) // 64 + 1, 0] = last - period
    flanks[int(last) // 64 :, 1] = first + period


@kernel
def _within_reach(bits: np.uint64, west: float, east: float, reach: float) -> Any:
    """Mark the columns of a word that its own bits or its flanks, counted from its start, reach."""
    if west + reach >= 63 or east - reach <= 0 or (bits and reach >= 63):
        return _ALL
    spread = 0
    while bits and spread < int(reach):
        step = min(spread + 1, int(reach) - spread)
        bits |= bits << np.uint64(step) | bits >> np.uint64(step)
        spread += step
    if west + reach >= 0:
        bits |= _ALL >> np.uint64(63 - int(west + reach))
    if east - reach <= 63:
        bits |= _ALL << np.uint64(np.ceil(east - reach))
    return bits


@kernel
def _matched_counts(edges: Bits, others: Bits, first: int, reaches: Floats, period: float) -> Any:
    """Count, by row from ``first`` on, the boundary pixels and those near the other boundary.

    ``reaches`` has a line for each such row: the reach, in columns, into the rows around it from
    north to south. ``period`` is the number of columns in 360°.
    """
    height, words = edges.shape
    counts, halo = np.zeros((2, len(reaches))), reaches.shape[1] // 2
    occupied = np.zeros(height, np.bool_)
    for row in range(height):
        merged = _NONE
        for word in range(words):
            merged |= others[row, word]
        occupied[row] = merged != _NONE
    # Only the rows within reach are needed at any time, so their flanks are kept in a ring.
    ring = 1
    while ring < min(2 * halo + 1, height):
        ring *= 2
    flanks, held = np.empty((ring, words, 2)), np.full(ring, -1)
    open_words, open_bits = np.empty(words, np.intp), np.empty(words, np.uint64)
    for row in range(first, first + len(reaches)):
        waiting = total = 0
        for word in range(words):
            if edges[row, word]:
                open_words[waiting], open_bits[waiting] = word, edges[row, word]
                waiting += 1
                total += count_bits(edges[row, word])
        for turn in range(1, 2 * halo + 2):  # the nearest rows first
            if not waiting:
                break
            other = row + (turn // 2 if turn % 2 else -(turn // 2))
            if not (0 <= other < height and occupied[other]):
                continue
            slot = other & (ring - 1)
            if held[slot] != other:
                _flanks(others, other, period, flanks[slot])
                held[slot] = other
            reach = reaches[row - first, halo + other - row]
            still = 0
            for position in range(waiting):
                word = open_words[position]
                west, east = flanks[slot, word, 0] - 64 * word, flanks[slot, word, 1] - 64 * word
                bits = open_bits[position] & ~_within_reach(others[other, word], west, east, reach)
                open_words[still], open_bits[still] = word, bits
                still += bits != _NONE
            waiting = still
        counts[0, row - first] = counts[1, row - first] = total
        for position in range(waiting):
            counts[1, row - first] -= count_bits(open_bits[position])
    return counts


@dataclass(frozen=True)
class BoundaryMatcher:
    """Matches the boundary pixels of two masks within a great-circle distance."""

    grid: Grid
    tolerance_deg: float

    @property
    def halo(self) -> int:
        """How many rows to the north, and to the south, can hold a match."""
        return min(int((self.tolerance_deg + TIE_DEG) / self.grid.lat_step), self.grid.height - 1)

    def counts(self, of_prediction: Bits, of_reference: Bits, top: int, rows: slice) -> Floats:
        """Count by row each side's boundary pixels, and then those of each that have a match.

        The bit planes begin at row ``top`` of the panorama, and ``rows`` are the ones to count.
        """
        period = float(self.grid.width if self.grid.wraps else 360 / self.grid.lon_step)
        geometry = rows.start - top, period * self._reaches(rows), period
        predicted = _matched_counts(of_prediction, of_reference, *geometry)
        true = _matched_counts(of_reference, of_prediction, *geometry)
        return np.vstack([predicted[0], true[0], predicted[1], true[1]])

    def _reaches(self, rows: slice) -> Any:
        """Return, as a share of 360°, the Δλ that each row reaches in each of the rows around it.

        At a distance t, for latitudes with the difference d and the sum s, ``tan²(Δλ/2)`` is
        ``sin((t+d)/2) sin((t-d)/2)`` over ``cos((s+t)/2) cos((s-t)/2)``. Where the latter is not
        positive, the reach passes over a pole and takes in the whole row. This is the haversine
        formula, in a form that is accurate at every angle.
        """
        grid, halo = self.grid, self.halo
        t = np.radians(min(self.tolerance_deg + TIE_DEG, 180))
        d = np.radians(np.arange(-halo, halo + 1) * grid.lat_step)
        row_sums = np.arange(2 * rows.start - halo, 2 * rows.stop + halo - 1)
        s = np.radians(2 * grid.north - (row_sums + 1) * grid.lat_step)
        apart = np.sqrt(np.maximum(np.sin((t + d) / 2) * np.sin((t - d) / 2), 0))
        over_pole = np.abs(s) + t >= np.pi
        opposite = np.sqrt(np.where(over_pole, 0, np.cos((s + t) / 2) * np.cos((s - t) / 2)))
        return np.arctan2(apart, sliding_window_view(opposite, len(d))[::2]) / np.pi
