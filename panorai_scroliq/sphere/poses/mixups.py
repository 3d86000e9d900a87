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
_AGAINST_FORMAT = (
    "if inverted. If they are world_to_camera, unlike what their format says, declare that "
    "convention and compare_as (--prediction-convention world_to_camera --compare-as "
    "camera_to_world). If they are as it says, declare axes='opencv' (--prediction-axes opencv)."
)


@dataclass(frozen=True)
class MixupCheck:
    """Tries what is not declared on some poses of each block."""

    axes: bool
    """Whether the prediction's axes are in doubt."""
    convention: str | None
    by_format: bool
    """Whether only the format of the prediction's file says which convention it has."""
    relative: bool
    sign_invariant: bool

    def in_blocks(self, poses: xr.Dataset) -> xr.Dataset:
        """Join chunks that hold too few poses to show anything."""
        chunks = (v.chunksizes.get("sample") for v in poses.variables.values() if v.chunks)
        small = any(own and len(own) > 1 and own[0] < _LEAST_BLOCK for own in chunks)
        return poses.chunk(sample=_LEAST_BLOCK) if small else poses

    def __call__(self, predicted: Poses, truth: Poses, compared: Bools, block: ItemBlock) -> None:
        """Take flat poses, and which of them are ``compared`` in the block's shape."""
        if "sample" not in block.labels or (self.convention and not self.axes):
            return
        rows: Any = np.arange(compared.size).reshape(compared.shape)
        rows = rows.swapaxes(list(block.labels).index("sample"), -1)
        rows = rows.reshape(-1, rows.shape[-1])  # a row for each model
        tried = np.flatnonzero(compared.ravel()[rows].any(axis=0))
        rows = rows[:, tried[:: len(tried) // _MOST_TRIED + 1]]
        compared, at = compared.ravel()[rows], rows.ravel()
        ours, theirs = ((r[at], None if t is None else t[at]) for r, t in (predicted, truth))
        others, causes = zip(*self._others(*ours), strict=True)
        errors = self._errors([ours, *others], theirs).reshape(2, 1 + len(others), *rows.shape)
        factors = errors[:, :1] / errors[:, 1:]
        better = _far_better(factors) & compared
        shown = better.sum(axis=-1) >= 2 + compared.sum(axis=-1) / 4
        if not shown.any():
            return
        shown &= better.sum(axis=-1) > 10 * (_far_better(1 / factors) & compared).sum(axis=-1)
        gains = np.log(_factor(factors), where=better, out=np.zeros(better.shape)).sum(axis=-1)
        gains = (gains * shown).max(axis=-1)
        if gains.max() > _LEAST_GAIN:
            raise InputError(f"The predicted poses would fit far better {causes[gains.argmax()]}")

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
        elif self.by_format and not self.relative:
            others.append((invert_poses(rotation, shift), _AGAINST_FORMAT))
        return others

    def _errors(self, candidates: list[Poses], truth: Poses) -> Floats:
        """Return the rotation errors and the pose errors, of one candidate after another."""

        def parts(part: int) -> tuple[Floats, Floats]:
            sides: Any = candidates, [truth] * len(candidates)
            ours, theirs = (np.concatenate([one[part] for one in side]) for side in sides)
            return for_kernel(ours), for_kernel(theirs)

        rotation = pose = rotation_errors(*parts(0))
        if truth[1] is not None:
            pose = np.fmax(rotation, direction_errors(*parts(1), self.sign_invariant))
        return np.array([rotation, pose]) + _NOISE_DEG


def _factor(factors: Floats) -> Floats:
    """Combine how many times better rotations and whole poses are. Chance helps a pose more."""
    return np.fmax(factors[0], factors[1] / 2)


def _far_better(factors: Floats) -> Bools:
    """Tell where the rotation is far better, or the pose is and its rotation is about as good."""
    return (_factor(factors) > _FAR_BETTER) & (factors[0] > 0.5)


def _other_axes(name: str) -> str:
    return (
        "with y and z negated, as between the camera axes of OpenGL and of OpenCV. Declare "
        f"axes='{name}' where the side that has OpenGL's is read (--prediction-axes {name}, "
        f"--reference-axes {name}). If the prediction has OpenCV's, say axes='opencv' "
        "(--prediction-axes opencv)."
    )
