"""Ray-cast rooms, and what two imperfect models make of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from ..sphere.geometry.bearings import lonlat_to_bearings
from ..sphere.geometry.grid import Grid
from ..sphere.panoramas.dataset import erp

WALL, FLOOR, CEILING, FURNITURE, WINDOW = range(5)
MODELS = ("planar", "spherical")
"""The first is sharp at the horizon and poor at the poles. The second is fair everywhere."""


@dataclass(frozen=True)
class Rooms:
    """Furnished rooms, two to a building. Each method gives labelled datasets by evaluator."""

    count: int = 12
    height: int = 256

    def reference(self) -> dict[str, xr.Dataset]:
        """Return the true ``range``, ``class`` and ``region`` (the furniture).

        A window returns no range, and the tripod hides the floor below the camera.
        """
        distance, label = self._cast()
        support = np.broadcast_to(self._grid.lat()[:, None] > -80, self._grid.shape)
        datasets = self._datasets(label, distance, support=support)
        datasets["range"]["valid"] = datasets["class"].value != WINDOW
        buildings = ("sample", [f"house{index // 2}" for index in range(self.count)])
        return {kind: data.assign_coords(building=buildings) for kind, data in datasets.items()}

    def prediction(self, model: str) -> dict[str, xr.Dataset]:
        """Return the same as one of `MODELS` sees it, with a confidence for the range."""
        distance, label = self._cast()
        rng = np.random.default_rng(MODELS.index(model))
        polar = np.abs(self._grid.lat()[:, None] / 90)
        spread, blur = (0.012 + 0.2 * polar**3, 1.0) if model == "planar" else (0.05, 2.0)
        blur *= self.height / 256

        def noise() -> NDArray[Any]:
            field = _smooth(rng.standard_normal(distance.shape, np.float32), self.height / 32)
            return field / field.std()

        smoothed = _smooth(distance, blur)
        estimate = smoothed * np.exp(spread * noise())
        doubt = (spread + np.abs(smoothed / distance - 1)) * np.exp(0.3 * noise())
        sample, row, column = np.ix_(*map(np.arange, label.shape))
        drifted = label[sample, row, (column + (2 * blur * noise()).astype(int)) % label.shape[2]]
        datasets = self._datasets(drifted, estimate)
        datasets["range"]["confidence"] = (datasets["range"].value.dims, 1 / (1 + doubt))
        return datasets

    @property
    def _grid(self) -> Grid:
        return Grid(self.height, 2 * self.height)

    def _datasets(self, label: Any, distance: Any, **masks: Any) -> dict[str, xr.Dataset]:
        samples = [f"room{index:02}" for index in range(self.count)]
        return {
            "range": erp(distance.astype(np.float32), units="m", samples=samples, **masks),
            "class": erp(label, samples=samples, **masks),
            "region": erp(label == FURNITURE, samples=samples, **masks),
        }

    def _cast(self) -> tuple[NDArray[Any], NDArray[Any]]:
        lon, lat = np.meshgrid(self._grid.lon(), self._grid.lat())
        rays = lonlat_to_bearings(lon, lat).astype(np.float32)
        rays = np.ascontiguousarray(np.moveaxis(rays, -1, 0))
        distance, label = zip(*(_room(rays, seed) for seed in range(self.count)), strict=True)
        return np.stack(distance), np.stack(label)


def _smooth(stack: NDArray[Any], sigma: float) -> NDArray[Any]:
    return gaussian_filter(stack, sigma, axes=(1, 2), mode=("nearest", "wrap"))


def _room(rays: NDArray[Any], seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the range and the class that each ray meets, from a camera 1.5 m above the floor."""
    rng = np.random.default_rng(seed)
    (west, back), (east, front) = -rng.uniform(2.5, 5, 2), rng.uniform(2.5, 5, 2)
    _, distance = _box(rays, [west, -1.5, back], [east, 1.3, front])
    x, y, z = rays * distance
    window = (z > front - 1e-3) & (np.abs(x) < 1.2) & (np.abs(y - 0.1) < 0.6)
    label = np.select([y < -1.499, y > 1.299, window], [FLOOR, CEILING, WINDOW], WALL)
    for angle in rng.uniform(0, 2 * np.pi, 4):
        centre, half = 1.9 * np.array([np.sin(angle), 0, np.cos(angle)]), rng.uniform(0.3, 0.6, 3)
        low, high = centre - half, centre + half
        low[1], high[1] = -1.5, rng.uniform(-0.9, 0.3)
        enters, leaves = _box(rays, low, high)
        hit = (enters > 0) & (enters < leaves) & (enters < distance)
        distance, label = np.where(hit, enters, distance), np.where(hit, FURNITURE, label)
    return distance, label.astype(np.uint8)


def _box(rays: NDArray[Any], low: Any, high: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distances at which rays from the origin enter and leave a box."""
    first, second = (np.array(corner, np.float32)[:, None, None] / rays for corner in (low, high))
    return np.minimum(first, second).max(axis=0), np.maximum(first, second).min(axis=0)
