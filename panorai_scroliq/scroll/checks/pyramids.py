"""OME-Zarr pyramids: their levels, and where a level's voxels lie in the scan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import zarr

from ...core.errors import InputError
from ...core.metrics import Floats
from ...mesh.files.stamps import MAX_LEVEL

_VOXEL_UNITS = {"pixel", "pixels", "px", "voxel", "voxels"}


@dataclass(frozen=True)
class Pyramid:
    """A group's first multiscale. Without one, its arrays 0, 1, 2 and so on are the levels."""

    group: zarr.Group
    name: str
    multiscale: Mapping[str, Any]
    levels: Mapping[int, Mapping[str, Any]]
    """Each dataset by the number that is its path, or else by its place in the list."""

    @classmethod
    def of(cls, group: zarr.Group, name: str) -> Self:
        """Read the attributes of OME-Zarr 0.4 or 0.5."""
        attrs: Any = group.attrs.asdict()
        try:
            multiscale = attrs.get("ome", attrs)["multiscales"][0]
            levels = {
                int(one["path"]) if one["path"].isdecimal() else place: one
                for place, one in enumerate(multiscale["datasets"])
            }
        except (LookupError, TypeError, AttributeError):
            multiscale, levels = {}, {n: {"path": str(n)} for n in range(MAX_LEVEL + 1)}
        return cls(group, name, multiscale, dict(sorted(levels.items())))

    def array(self, level: int) -> Any:
        """Open a level, or return None if it is not there."""
        return self.group.get(self.levels[level]["path"]) if level in self.levels else None

    def finest(self) -> int:
        """Return the first level that is there. A copy may hold only the coarse ones."""
        return next((level for level in self.levels if self.array(level) is not None), 0)

    def axes(self) -> list[Mapping[str, Any]]:
        """Return each axis's name and any unit."""
        listed = self.multiscale.get("axes") or ()
        return [axis if isinstance(axis, dict) else {"name": axis} for axis in listed]

    def placement(
        self, level: int, zyx: Sequence[int], first_factor: Sequence[float] | None
    ) -> tuple[Floats, Floats]:
        """Return a level's voxel size and its first voxel's centre, in base voxels as z, y, x.

        ``zyx`` are the places of those axes in the arrays, counted from the end.
        """
        first, finest, array = min(self.levels), self.finest(), self.array(level)
        first_scale, _ = self._transform(first, zyx)
        fine_scale, fine_translation = self._transform(finest, zyx)
        scale, translation = self._transform(level, zyx)
        fine_shape = self.array(finest).shape
        ratios = [
            _ratio(fine_shape[axis], array.shape[axis], array.chunks[axis], stated)
            for axis, stated in zip(zyx, (scale / fine_scale).tolist(), strict=True)
        ]
        if None in ratios:
            raise InputError(
                f"{self.name} has the shape {fine_shape} at level {finest} and {array.shape} at "
                f"level {level}, which fits neither its scales nor one whole factor for each axis. "
                f"Use level {finest} (--volume-level), or mend the scales."
            )
        true_scale = fine_scale * np.array(ratios)
        # A translation that only centres the coarse voxel is as stale as its scale.
        centring = (scale != fine_scale) & np.isclose(
            translation - fine_translation, (scale - fine_scale) / 2, atol=0
        )
        translation = translation + centring * (true_scale - scale) / 2
        if first_factor is None:
            counts = self._counts_base_voxels(first_scale, zyx)
            first_factor = first_scale.tolist() if counts else [2.0**first]
        base_voxel = first_scale / first_factor
        # Rounded, so that physical units give the very figures that whole factors give.
        return (true_scale / base_voxel).round(10), (translation / base_voxel).round(10) + 0.0

    def _counts_base_voxels(self, first_scale: Floats, zyx: Sequence[int]) -> bool:
        """Tell a first level's factor from a physical size, whose unit is optional, and from 1."""
        axes = self.axes()
        units = {str(axes[axis].get("unit") or "").lower() for axis in zyx} if axes else {""}
        whole = units == {""} and (first_scale % 1 == 0).all()
        return bool((whole or units <= _VOXEL_UNITS) and (first_scale != 1).any())

    def _transform(self, level: int, zyx: Sequence[int]) -> tuple[Floats, Floats]:
        """Compose a level's transformations, and then the multiscale's, as stated."""
        own = self.levels[level].get("coordinateTransformations") or []
        scale, translation = np.full(3, 1.0 if own else 2.0**level), np.zeros(3)
        for step in [*own, *(self.multiscale.get("coordinateTransformations") or [])]:
            if (kind := step.get("type")) == "identity":
                continue
            values = np.array(step.get(kind) if kind in ("scale", "translation") else None, float)
            if (
                values.ndim != 1
                or len(values) < -min(zyx)
                or not np.isfinite(values := values[list(zyx)]).all()
                or (kind == "scale" and values.min() <= 0)
            ):
                raise InputError(
                    f"{self.name} has the transformation {step!r:.120}. Only a positive scale and "
                    "a translation can be applied, each with a number for every axis. Mend it, or "
                    "resample the volume onto the scan's grid."
                )
            if kind == "scale":
                scale, translation = scale * values, translation * values
            else:
                translation = translation + values
        return scale, translation


def _ratio(fine: int, coarse: int, chunk: int, stated: float) -> float | None:
    """Return the factor between two lengths of an axis, which may be rounded either way.

    Some stores state stale scales. Then it is the one whole factor, or else the one power of 2,
    that fits, unless the level is only padded to whole chunks.
    """
    if abs(fine / stated - coarse) < 1:
        return stated
    whole = range(fine // (coarse + 1) + 1, -(-fine // (coarse - 1)) if coarse > 1 else 2 * fine)
    powers = [2**n for n in range(fine.bit_length() + 1) if 2**n in whole]
    for factors in whole, powers:
        if len(factors) == 1:
            return factors[0]
    padded = coarse == math.ceil(fine / stated / chunk) * chunk
    return stated if padded and not whole else None
