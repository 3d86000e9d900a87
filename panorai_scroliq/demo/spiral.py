"""A small spiral scroll: a fitter's folder of windings, and point collections."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from ..core.metrics import Floats
from ..scroll.files.points import VERSION_KEY

VOLUME_ROOT = "demo-scroll.zarr"

Misfit = Callable[[Floats, Floats], Any]
"""How far outward a fit lies from the sheet, in voxels, at a position in turns and a height."""


@dataclass(frozen=True)
class Spiral:
    """A sheet wound about the z axis, a little oval and a little bent. Lengths are in voxels."""

    windings: int = 12
    rows: int = 30
    columns: int = 160
    gap: float = 13.0
    core_radius: float = 90.0
    bottom: float = 100.0
    height: float = 600.0

    def xyz(self, turns: Any, z: Any, outward: Any = 0.0) -> Floats:
        """Return the point at a position along the sheet and a height, or ``outward`` of it."""
        angle = 2 * np.pi * turns
        radius = self.core_radius + self.gap * turns + outward + 8 * np.cos(2 * angle + z / 200)
        centre = 2 * (self.core_radius + self.gap * self.windings)
        x, y = centre + radius * np.cos(angle), centre + radius * np.sin(angle)
        return np.stack(np.broadcast_arrays(x + 15 * np.sin(z / 150), y, z), axis=-1)

    def write_fit(self, folder: Path, misfit: Misfit | None = None, inward: bool = False) -> None:
        """Write one tifxyz folder per winding, with its columns running outward or inward."""
        z = self.bottom + np.linspace(0, self.height, self.rows)[:, None]
        for winding in range(self.windings):
            turns = winding + np.arange(self.columns)[None] / self.columns
            grid = self.xyz(turns, z, misfit(turns, z) if misfit else 0.0)
            around = 2 * np.pi * (self.core_radius + self.gap * (winding + 0.5))
            meta: dict[str, Any] = {"scale": [self.columns / around, (self.rows - 1) / self.height]}
            meta |= {"grid_orientation": {"z_direction_is_top_to_bottom": True}} if inward else {}
            write_tifxyz(folder / f"w{winding:03d}", grid[:, :: -1 if inward else 1], **meta)

    def collections(self, count: int = 60, noise: float = 0.3, seed: int = 0) -> dict[str, Any]:
        """Annotate the sheet. Odd collections cross five windings, and even ones follow one."""
        rng = np.random.default_rng(seed)
        collections = {}
        for number in range(count):
            across = number % 2 == 1
            steps = np.arange(5.0) if across else np.linspace(0, 0.6, 16)
            turns = rng.uniform(0.1, self.windings - steps[-1] - 0.1) + steps
            z = self.bottom + self.height * (
                rng.uniform(0.1, 0.9) + rng.uniform(-0.02, 0.02, len(steps))
            )
            points = self.xyz(turns, z, rng.normal(0, noise, len(steps))).round(2).tolist()
            collections[str(number)] = {
                "name": f"{'across' if across else 'along'}_{number}",
                "points": {
                    str(i): {"p": xyz, "wind_a": i if across else None}
                    for i, xyz in enumerate(points)
                },
            }
        return {VERSION_KEY: "1", "collections": collections}


def write_tifxyz(folder: Path, xyz: NDArray[Any], **meta: Any) -> None:
    """Write a grid over (row, column, axis) as VC3D does: float32, with LZW."""
    folder.mkdir(parents=True, exist_ok=True)
    for i, axis in enumerate("xyz"):
        tifffile.imwrite(folder / f"{axis}.tif", xyz[..., i].astype(np.float32), compression="lzw")
    (folder / "meta.json").write_text(json.dumps({"format": "tifxyz", "scale": [1, 1], **meta}))


def write_scroll(folder: Path) -> None:
    """Write ``fit/`` and ``annotations.json``, replacing those of an earlier call.

    The fit ripples about the sheet. In the upper half of the scroll it also slips inward by a
    whole winding, which small residuals hide and sheet pairs show.
    """
    spiral = Spiral()

    def misfit(turns: Floats, z: Floats) -> Floats:
        slip = np.clip((turns - 6.3) / 0.2, 0, 1) * np.clip((z - 380) / 40, 0, 1)
        return 0.8 * np.sin(17 * turns + z / 45) - spiral.gap * slip

    spiral.write_fit(folder / "fit", misfit)
    (folder / "annotations.json").write_text(json.dumps(spiral.collections(count=200)))
