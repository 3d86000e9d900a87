"""The equirectangular grid: its cells, and their exact solid angles."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.options import integer, number, sequence

ROUNDING_DEG = 4e-5
"""Coordinates this close are equal: it is a few float32 steps at 180°."""
TIE_DEG = 1e-9
"""An angle this close to a tolerance or a threshold is within it."""


def validate_lat_range(given: Any) -> tuple[float, float]:
    """Check the north and the south edge of a band, in degrees."""
    north, south = (number("lat_range", x, -90, 90) for x in sequence("lat_range", given, 2))
    if north <= south:
        raise InputError(f"lat_range is ({north:g}, {south:g}). Give the north edge first.")
    return north, south


@dataclass(frozen=True)
class Grid:
    """Rows of equal height from north to south, columns of equal width from west to east."""

    height: int
    width: int
    north: float = 90.0
    south: float = -90.0
    west: float = -180.0
    east: float = 180.0

    @classmethod
    def band(cls, shape: Any, lat_range: Any = (90, -90)) -> "Grid":
        """Check a shape and the outer edges of its rows."""
        height, width = (integer("A side of the grid", n, 1) for n in sequence("shape", shape, 2))
        return cls(height, width, *validate_lat_range(lat_range))

    def __str__(self) -> str:
        return (
            f"{self.width}x{self.height} pixels over latitudes {self.north:g} to {self.south:g} "
            f"and longitudes {self.west:g} to {self.east:g}"
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.height, self.width

    @property
    def lat_step(self) -> float:
        """The height of a row, in degrees."""
        return (self.north - self.south) / self.height

    @property
    def lon_step(self) -> float:
        """The width of a column, in degrees."""
        return (self.east - self.west) / self.width

    @property
    def wraps(self) -> bool:
        """Whether the last column touches the first."""
        return abs(self.east - self.west - 360) <= ROUNDING_DEG

    @property
    def may_be_band(self) -> bool:
        """Whether the shape is not 2:1, rounding aside. The pixels of one row weigh alike."""
        return abs(self.width - 2 * self.height) > self.width / 500 and self.height > 1

    def lat(self, offset: float = 0.5) -> NDArray[np.float64]:
        """Return each row's latitude: its centre, or its north (0) or south (1) edge."""
        return self.north - (np.arange(self.height) + offset) * self.lat_step

    def lon(self, offset: float = 0.5) -> NDArray[np.float64]:
        """Return each column's longitude: its centre, or its west (0) or east (1) edge."""
        return self.west + (np.arange(self.width) + offset) * self.lon_step

    def covers_same_area(self, other: "Grid") -> bool:
        """Compare the outer edges, up to rounding."""
        edges = ("north", "south", "west", "east")
        return all(abs(getattr(self, e) - getattr(other, e)) <= ROUNDING_DEG for e in edges)


@lru_cache(maxsize=16)
def row_solid_angles(grid: Grid) -> NDArray[np.float64]:
    """Return the solid angle of one pixel of each row, in steradians."""
    # Equal to sin(north) - sin(south), which cancels near the poles.
    height = 2 * np.cos(np.radians(grid.lat())) * np.sin(np.radians(grid.lat_step) / 2)
    weights = np.radians(grid.lon_step) * height
    weights.flags.writeable = False
    return weights


def solid_angle_weights(shape: tuple[int, int]) -> NDArray[np.float64]:
    """Return the solid angle of every pixel of a whole panorama.

    A pixel covers ``2π / W * (sin north - sin south)`` steradians.

    Parameters
    ----------
    shape
        The numbers of rows and columns, ``(H, W)``.

    Returns
    -------
    numpy.ndarray
        An H x W array that sums to 4π.

    Examples
    --------
    >>> float((ps.evaluation.solid_angle_weights((4, 8)).sum() / np.pi).round(12))
    4.0
    """
    grid = Grid.band(shape)
    return np.repeat(row_solid_angles(grid)[:, None], grid.width, axis=1)
