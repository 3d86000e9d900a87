"""Matching two sets of boundary pixels within an angle of great circle."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..geometry.grid import TIE_DEG, Grid
from ..panoramas.tiles import RowWindow
from .kernels import Bits, matched_counts


@dataclass(frozen=True)
class Matching:
    """A tolerance on a grid."""

    grid: Grid
    tolerance_deg: float

    @property
    def halo(self) -> int:
        """How many rows are within reach on each side."""
        return min(int((self.tolerance_deg + TIE_DEG) / self.grid.lat_step), self.grid.height - 1)

    def counts(self, window: RowWindow, of_prediction: Bits, of_reference: Bits) -> Any:
        """Return the lines of ``BOUNDARY_AREAS`` for a window's own rows."""
        period = float(self.grid.width if self.grid.wraps else 360 / self.grid.lon_step)
        geometry = window.own.start, period * self._reaches(window.rows), period
        predicted = matched_counts(of_prediction, of_reference, *geometry)
        true = matched_counts(of_reference, of_prediction, *geometry)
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
