"""Fits with the faults and the habits of real ones.

Hold out 40% with a tolerance of 2. `trimmed` goes with `--z-range 1030 1370`.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from scipy.spatial import cKDTree

from .gauntlet import write_tifxyz

CASES = {
    "exact": "passes",
    "trimmed": "passes",
    "overlapping": "passes",
    "confetti": "fails",
    "swapped": "does not pass",
}


def collections_file(collections):
    """Each collection is its points, and their wind_a or None."""
    return {
        "vc_pointcollections_json_version": "1",
        "collections": {
            str(n): {
                "name": f"c{n}",
                "points": {
                    str(i): {"p": list(map(float, p)), "wind_a": winds and winds[i]}
                    for i, p in enumerate(points)
                },
            }
            for n, (points, winds) in enumerate(collections)
        },
    }


@dataclass(frozen=True)
class Spiral:
    pitch: float = 20.0
    first: int = 5
    last: int = 12
    sense: int = 1
    seed: int = 0

    def xyz(self, turns, z):
        radius, angle = self.pitch * turns, self.sense * 2 * np.pi * turns
        return np.stack(
            np.broadcast_arrays(2000 + radius * np.cos(angle), 2000 + radius * np.sin(angle), z), -1
        )

    def collections(self, count=160):
        """Radial pairs in one slice, and short runs on one winding, off the tears of `swapped`."""
        rng, found = np.random.default_rng(self.seed), []
        while len(found) < count:
            start, z, radial = (
                rng.uniform(self.first + 0.1, self.last - 0.2),
                rng.uniform(1030, 1350),
                len(found) % 4,
            )
            turns = start + (np.arange(2.0) if radial else np.arange(4) * 0.02)
            if (abs(turns[:, None] % 1 - [0.3, 0.7]) > 0.04).all():
                found.append(
                    (
                        self.xyz(turns, z if radial else z + 5 * np.arange(4)),
                        (radial and [0, 1]) or None,
                    )
                )
        return found

    def winding(self, case, number):
        columns = int(2 * np.pi * self.pitch * (number + 0.5) / 10)
        share = np.arange(int(columns * (1.04 if case == "overlapping" else 1))) / columns
        turns, z = np.meshgrid(number + share, np.arange(1000, 1401, 20.0))
        gone = np.zeros(turns.shape, bool)
        if case == "trimmed":  # the fitter drops what lies outside its range of z
            z = z + 15 * np.sin(2 * np.pi * turns)
            gone = (z < 1030) | (z >= 1370)
        if case == "swapped" and number - self.first in (
            3,
            4,
        ):  # two windings trade sheets in a torn sector
            gone |= (abs(share[:, None] - [0.3, 0.7]) < 0.012).any(1)
            turns = turns + ((share > 0.3) & (share < 0.7)) * (
                1 if number - self.first == 3 else -1
            )
        grid = self.xyz(turns, z)
        if case == "confetti":  # surface only beside the annotations
            gone = (
                cKDTree(np.concatenate([points for points, _ in self.collections()])).query(grid)[0]
                > 24
            )
        return np.where(gone[..., None], -1, grid)

    def write(self, folder, case, name="w{:03d}"):
        for number in range(self.first, self.last + 1):
            write_tifxyz(folder / name.format(number), self.winding(case, number))


def pairs_on(fit, count=300, seed=0):
    """Pair vertices of a fitter's meshes with the same row and share of the next winding."""
    folders = {int(path.name[1:4]): path for path in Path(fit).glob("meshes/*/w[0-9]*")}
    grids = {
        n: np.stack([tifffile.imread(folders[n] / f"{a}.tif") for a in "xyz"], -1).astype(float)
        for n in range(8, 71)
    }
    rng, found = np.random.default_rng(seed), []
    while len(found) < count:
        number = rng.integers(8, 70)
        inner, outer = grids[number], grids[number + 1]
        row, column = rng.integers(3, len(inner) - 4), rng.integers(5, inner.shape[1] - 5)
        at, rest = divmod(column / inner.shape[1] * outer.shape[1], 1)
        near, far = (
            inner[row : row + 2, column : column + 2],
            outer[row : row + 2, int(at) : int(at) + 2],
        )
        ends = near[0, 0], (1 - rest) * far[0, 0] + rest * far[0, 1]
        if (
            min(near[..., 2].min(), far[..., 2].min()) > 0
            and 10 <= np.linalg.norm(ends[1] - ends[0]) <= 39
        ):
            found.append((ends, [0, 1]))
    return found
