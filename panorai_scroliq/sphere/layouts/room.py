"""One room as a prism about the camera, and its figures against another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment

from ...core.errors import SampleError
from ...core.metrics import Floats, Indices
from ..geometry.bearings import lonlat_to_bearings
from ..geometry.grid import TIE_DEG, Grid, row_solid_angles
from .declaration import CAMERA_HEIGHT_M, LayoutOptions


def floor_of(lonlat: Floats) -> Floats:
    """Return where each floor corner lies, to the right and ahead."""
    lon, lat = np.radians(lonlat[:, 1].T)
    return np.c_[np.sin(lon), np.cos(lon)] / np.tan(-lat)[:, None]


@dataclass(frozen=True)
class Room:
    """A room's corners. The unit of length is the camera's height above the floor."""

    bearings: Floats
    """Over corner, ceiling and floor, and axis."""
    plan: Floats
    """Each floor corner, to the right and ahead."""
    ceiling: Floats
    """Each corner's height above the camera."""

    @classmethod
    def of(cls, lonlat: Floats, name: str) -> Self:
        """Take degrees over corner, ceiling and floor, and longitude and latitude."""
        lon, lat = np.radians(np.moveaxis(lonlat, -1, 0))
        if len(lon) < 3 or not (np.isfinite(lon) & (abs(lonlat[..., 1]) <= 90)).all():
            raise SampleError(
                f"The layout of {name} needs three or more corners, all on the sphere. Mend it."
            )
        if (lat[:, 1] >= 0).any() or (lat[:, 0] <= lat[:, 1]).any():
            raise SampleError(
                f"The layout of {name} has a floor corner above the horizon or its ceiling. Give "
                "each ceiling corner first, and check shape, which is (H, W)."
            )
        plan = floor_of(lonlat)
        if not shapely.Polygon(plan).is_valid:
            raise SampleError(
                f"The layout of {name} crosses itself. List its corners along the walls."
            )
        return cls(
            np.asarray(lonlat_to_bearings(*np.moveaxis(lonlat, -1, 0))),
            plan,
            np.hypot(*plan.T) * np.tan(lat[:, 0]),
        )

    def _slopes(self, grid: Grid) -> Floats:
        """Return tan(lat) of each wall's top, and -tan(lat) of its foot, over (2, column, wall).

        It is NaN in the columns that do not meet the wall.
        """
        lon, following = np.radians(grid.lon()), np.arange(1 - len(self.plan), 1)
        (x, z), (x2, z2) = self.plan.T, self.plan[following].T
        span = x * z2 - z * x2
        span[abs(span) < 1e-12] = np.nan  # a wall that is seen edge on
        # A column's direction is a times one end of the wall, plus b times the other.
        a, b = np.stack([np.sin(lon), np.cos(lon)], 1) @ (np.array([[z2, -x2], [-z, x]]) / span)
        a[np.minimum(a, b) < -1e-9] = np.nan
        return np.array([a * self.ceiling + b * self.ceiling[following], a + b])

    def boundaries(self, grid: Grid) -> Indices:
        """Return each column's first row of wall and of floor, or the horizon if it has no wall."""
        slopes = self._slopes(grid)
        slopes[np.isnan(slopes)] = 0
        nearest = slopes[:, np.arange(grid.width), slopes[1].argmax(axis=1)]
        lat = np.degrees(np.arctan(nearest)) * [[1], [-1]]
        return np.rint((90 - lat) / grid.lat_step - 0.5).clip(0, grid.height).astype(int)

    def ranges(self, grid: Grid) -> Iterator[Floats]:
        """Yield the range of the empty room, in bands of rows.

        As in HorizonNet, a column's wall reaches from the highest top to the lowest foot, and
        where a camera outside the room sees no wall, those angles are interpolated.
        """
        angles = np.arctan(np.fmax.reduce(self._slopes(grid), axis=-1))
        columns, seen = np.arange(grid.width), ~np.isnan(angles[1])
        if not seen.any():
            raise SampleError("A room lies between two columns of pixels. Check its corners.")
        filled = [np.interp(columns, columns[seen], a[seen], period=grid.width) for a in angles]
        top, foot = np.tan(filled).clip(1e-9)
        for lat in np.array_split(np.radians(grid.lat())[:, None], -(-grid.height // 32)):
            level = np.maximum(-np.sin(lat), np.sin(lat) * (foot / top))
            yield 1 / np.maximum(np.cos(lat) * foot, level)


def compare(prediction: Room, reference: Room, options: LayoutOptions) -> dict[str, Any]:
    """Return the statistics of one pair of rooms."""
    floors = [shapely.Polygon(room.plan) for room in (prediction, reference)]
    areas, overlap = shapely.area(floors), shapely.intersection(*floors).area
    heights = np.array([1 + room.ceiling.mean() for room in (prediction, reference)])
    shared = overlap * heights.min()
    p, r = prediction.bearings[:, None], reference.bearings[None]
    angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(p, r), axis=-1), (p * r).sum(axis=-1)))
    near = np.moveaxis(angles <= options.threshold_deg + TIE_DEG, -1, 0)
    sums = {
        "compared_count": 2 * len(reference.plan),
        "predicted_count": 2 * len(prediction.plan),
        "matched_count": sum(own[linear_sum_assignment(own, maximize=True)].sum() for own in near),
        "room_count": 1,
        "iou_2d_sum": overlap / (areas.sum() - overlap),
        "iou_3d_sum": shared / (areas @ heights - shared),
        "pixel_error_sum": _pixel_error(prediction, reference, options),
    }
    if (count := len(reference.plan)) == len(prediction.plan):
        own, both = np.arange(count), angles.sum(axis=-1)
        pairings = (both[(own[:, None] + way * own) % count, own].sum(axis=1) for way in (1, -1))
        sums |= {"paired_count": 2 * count, "paired_sum_deg": min(map(np.min, pairings))}
    return sums | (_range_errors(prediction, reference, options) if options.with_ranges else {})


def _range_errors(prediction: Room, reference: Room, options: LayoutOptions) -> dict[str, float]:
    grid, squares, near = Grid(*options.shape), 0.0, 0
    for bands in zip(prediction.ranges(grid), reference.ranges(grid), strict=True):
        # HorizonNet's float32 decides the pixels that lie on the threshold.
        p, r = ((CAMERA_HEIGHT_M * band).astype(np.float32) for band in bands)
        squares += np.square(p - r).sum(dtype=float)
        near += int(np.count_nonzero(np.maximum(p / r, r / p) < 1.25))
    pixels = grid.height * grid.width
    return {"rmse_sum": np.sqrt(squares / pixels), "delta1_sum": near / pixels}


def _pixel_error(prediction: Room, reference: Room, options: LayoutOptions) -> float:
    grid = Grid(*options.shape)
    weights = row_solid_angles(grid) if options.weighting == "solid_angle" else np.ones(grid.height)
    above = np.concatenate([[0], np.cumsum(weights)]) / weights.sum()
    edges = [
        [np.zeros(grid.width), *above[room.boundaries(grid)], np.ones(grid.width)]
        for room in (prediction, reference)
    ]
    alike = np.min(edges, axis=0)[1:] - np.max(edges, axis=0)[:-1]
    return max(1 - alike.clip(0).sum(axis=0).mean(), 0)
