"""The pairs of unit vectors that lie within an angle of each other, as a sparse matrix.

Both sets are sorted into cubic cells as wide as the threshold's chord. Partners then lie in nine
runs of the other set, which only move forward. Unlike a KD-tree's, this count can stop at a limit.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...core.errors import InputError
from ...core.jit import kernel
from ...core.metrics import Floats, Indices
from ..geometry.angles import angle_between
from ..geometry.grid import TIE_DEG

MAX_CANDIDATES = 50_000_000
# Evenly spread features take about four tests for each candidate.
MAX_TESTS = 20 * MAX_CANDIDATES
_SMALLEST_CELL = 2.0**-19  # so that the number of a cell fits in 63 bits


class SearchGrid:
    """Cubic cells around the unit sphere, as wide as one threshold's chord."""

    def __init__(self, threshold_deg: float) -> None:
        self.threshold_deg = threshold_deg
        # A little too far, since chords round. The angle decides.
        self.reach = 2 * math.sin(math.radians(threshold_deg) / 2) + 1e-9
        self.width = max(self.reach, _SMALLEST_CELL)
        self.side = int(2 / self.width) + 4

    def keys(self, points: Floats) -> Indices:
        """Return each point's cell."""
        x, y, z = ((points + 1) / self.width + 1).astype(np.int64).T
        return (x * self.side + y) * self.side + z

    def order(self, points: Floats, *tiebreaks: NDArray[Any]) -> NDArray[np.intp]:
        """Sort points by cell, in a way that does not depend on the order in which they came."""
        keys, x = self.keys(points), points[:, 0]
        order = np.argsort(x)
        order = order[np.argsort(keys[order], kind="stable")]
        # Sorting all by every value would take three times as long, and few share an x.
        tied = np.zeros(len(keys), bool)
        tied[1:] = np.diff(x[order]) == 0
        tied[:-1] |= tied[1:]
        ties = order[tied]
        by = (ties, *(values[ties] for values in tiebreaks), *points[ties].T[::-1], keys[ties])
        order[tied] = ties[np.lexsort(by)]
        return order

    def candidates(self, rows: Floats, columns: Floats) -> csr_array:
        """Return the angle of each near pair of sorted points, and inf if just out of reach."""
        starts = np.zeros(len(rows) + 1, np.int32)
        points = rows, self.keys(rows), columns, self.keys(columns), self.side, self.reach**2
        found = np.empty(4 * len(rows), np.int32)
        count = _scan(*points, starts, found, MAX_CANDIDATES, MAX_TESTS)
        if count < 0:
            raise InputError(
                f"Matching {len(rows):,} features with {len(columns):,} at threshold_deg="
                f"{self.threshold_deg:g} is past the limit of {MAX_CANDIDATES:,} candidate pairs "
                f"(or {MAX_TESTS:,} near misses). Lower the threshold, or keep fewer features."
            )
        if count > len(found):
            found = np.empty(count, np.int32)
            _scan(*points, starts, found, MAX_CANDIDATES, MAX_TESTS)
        angles = _angles(rows, columns, starts, found, self.threshold_deg + TIE_DEG)
        return csr_array((angles, found[:count], starts), shape=(len(rows), len(columns)))


@kernel
def _scan(
    rows: Floats,
    row_keys: Indices,
    columns: Floats,
    column_keys: Indices,
    side: int,
    reach_squared: float,
    starts: NDArray[np.int32],
    found: NDArray[np.int32],
    max_count: int,
    max_tests: int,
) -> int:
    """Count the near pairs, or give -1 past a limit. ``found`` takes as many as it has room for."""
    runs = np.zeros(9, np.int64)
    count = tests = 0
    for i in range(len(rows)):
        x, y, z = rows[i, 0], rows[i, 1], rows[i, 2]
        for run in range(9):
            middle = row_keys[i] + ((run // 3 - 1) * side + run % 3 - 1) * side
            j = runs[run]
            while j < len(columns) and column_keys[j] < middle - 1:
                j += 1
            runs[run] = j
            while j < len(columns) and column_keys[j] <= middle + 1:
                dx, dy, dz = columns[j, 0] - x, columns[j, 1] - y, columns[j, 2] - z
                if dx * dx + dy * dy + dz * dz <= reach_squared:
                    if count < len(found):
                        found[count] = j
                    count += 1
                j += 1
            tests += j - runs[run]
        if count > max_count or tests - count > max_tests:
            return -1
        starts[i + 1] = count
    return count


@kernel
def _angles(
    rows: Floats,
    columns: Floats,
    starts: NDArray[np.int32],
    found: NDArray[np.int32],
    within_deg: float,
) -> Floats:
    angles = np.empty(starts[-1])
    for i in range(len(rows)):
        for pair in range(starts[i], starts[i + 1]):
            j = found[pair]
            angle = angle_between(
                (rows[i, 0], rows[i, 1], rows[i, 2]), (columns[j, 0], columns[j, 1], columns[j, 2])
            )
            angles[pair] = angle if angle <= within_deg else np.inf
    return angles
