"""Refusing poses that would fit far better under axes or a convention that nobody declared."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.metrics import Bools, Floats
from ..geometry.arrays import for_kernel
from ..vectors.dataset import ItemBlock
from .dataset import DECLARE_CONVENTION
from .kernels import FLIP, direction_errors, invert_poses, rotation_errors

Poses = tuple[Floats, Floats | None]
"""Rotations, and perhaps translations."""

_LEAST_BLOCK, _MOST_TRIED = 100, 400
_FAR_BETTER, _NOISE_DEG = 3, 0.01
_LEAST_GAIN = np.log(3000)
"""Of all the factors together, which a few poses of a poor model do not reach by chance."""


@dataclass(frozen=True)
class MixupCheck:
    """Tries what is not declared on some poses of each block."""

    axes: bool
    """Whether the prediction's axes are in doubt."""
    convention: str | None
    relative: bool
    sign_invariant: bool

    def in_blocks(self, poses: xr.Dataset) -> xr.Dataset:
        """Join chunks that hold too few poses to show anything."""
        chunks = (v.chunksizes.get("sample") for v in poses.data_vars.values() if v.chunks)
        small = any(own and len(own) > 1 and own[0] < _LEAST_BLOCK for own in chunks)
        return poses.chunk(sample=_LEAST_BLOCK) if small else poses

    def __call__(self, predicted: Poses, truth: Poses, compared: Bools, block: ItemBlock) -> None:
        """Take flat poses, and which of them are ``compared`` in the block's shape."""
        if "sample" not in block.labels or (self.convention and not self.axes):
            return
        # Each model has a row of its own.
        rows: Any = np.arange(compared.size).reshape(compared.shape)
        rows = np.moveaxis(rows, list(block.labels).index("sample"), -1)
        rows = rows.reshape(-1, rows.shape[-1])
        tried = np.flatnonzero(compared.ravel()[rows].any(axis=0))
        rows = rows[:, tried[:: len(tried) // _MOST_TRIED + 1]]
        compared = compared.ravel()[rows]
        ours, theirs = (
            (turn[rows.ravel()], None if shift is None else shift[rows.ravel()])
            for turn, shift in (predicted, truth)
        )
        given, best = self._errors(ours, theirs), (0.0, "")
        for other, cause in self._others(*ours):
            errors = self._errors(other, theirs)
            gains, losses = (
                np.where(compared, _gains(*both).reshape(rows.shape), 0)
                for both in ((errors, given), (given, errors))
            )
            better, worse, gain = (
                (gains > 0).sum(axis=1),
                (losses > 0).sum(axis=1),
                gains.sum(axis=1),
            )
            shown = (better >= 2 + compared.sum(axis=1) / 4) & (better > 10 * worse)
            best = max(best, (gain[shown & (gain > _LEAST_GAIN)].sum(), cause))
        if best[0]:
            raise InputError(f"The predicted poses would fit far better {best[1]}")

    @np.errstate(all="ignore")  # invalid poses may hold anything
    def _others(self, rotation: Floats, shift: Floats | None) -> list[tuple[Poses, str]]:
        """List what else the poses may mean, each with the end of its refusal."""
        others: list[tuple[Poses, str]] = []
        if self.axes:
            turned = FLIP[:, None] * rotation, None if shift is None else FLIP * shift
            if not self.relative and self.convention != "world_to_camera":
                others.append(((rotation * FLIP, shift), _other_axes("opengl")))
            if not self.relative and self.convention != "camera_to_world":
                others.append((turned, _other_axes("opengl")))
            both = _other_axes("opengl" if self.relative else "opengl_world")
            others.append(((turned[0] * FLIP, turned[1]), both))
        if not self.convention:
            others.append((invert_poses(rotation, shift), f"if inverted. {DECLARE_CONVENTION}"))
        return others

    def _errors(self, predicted: Poses, truth: Poses) -> Floats:
        """Return the rotation errors, and the pose errors."""
        rotation = direction = rotation_errors(for_kernel(predicted[0]), for_kernel(truth[0]))
        if predicted[1] is not None:
            vectors = for_kernel(predicted[1]), for_kernel(truth[1])
            direction = direction_errors(*vectors, self.sign_invariant)
        return np.stack([rotation, np.fmax(rotation, direction)]) + _NOISE_DEG


def _gains(errors: Floats, others: Floats) -> Floats:
    """Return the logarithm of the factor by which each pose is far better, or else 0.

    It is if its rotation is, or if its direction is and its rotation is about as good.
    """
    rotation, pose = others / errors
    factor = np.where(rotation > 0.5, np.fmax(rotation, pose / 2), 1)
    return np.log(np.where(factor > _FAR_BETTER, factor, 1))


def _other_axes(name: str) -> str:
    return (
        "with y and z negated, as between the camera axes of OpenGL and of OpenCV. Declare "
        f"axes='{name}' where the side that has OpenGL's is read (--prediction-axes {name}, "
        f"--reference-axes {name}). If the prediction has OpenCV's, say axes='opencv' "
        "(--prediction-axes opencv)."
    )
