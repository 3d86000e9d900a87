"""Reducing any number of targets to a few bins, block by block."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError
from ...core.table import Columns
from ...engine.blocks import computed, per_block, total
from ...report.runs import require_variables

Floats = NDArray[np.float64]

_STEPS = 10 ** (np.arange(-300, 601) / 100)
"""The upper edges of the bins of residuals, in tolerances. The tolerance itself is one."""
Z_BANDS = 40
SECTION_CELLS = 160


def residual_edges(result: xr.Dataset) -> Floats:
    """Return the largest residual of each bin. One more bin holds what has no finite residual."""
    return result.attrs["tolerance_voxels"] * _STEPS


def _bins(edges: Floats, errors: Floats) -> NDArray[np.intp]:
    return np.where(np.isnan(errors), len(edges), np.searchsorted(edges[:-1], errors))


def _columns(result: xr.Dataset, *names: str) -> Columns:
    require_variables(result, *names)
    return {name: result[name].transpose("target", ...).data for name in names}


@dataclass(frozen=True)
class Histograms:
    """The number of targets in each bin of residuals."""

    fit: Floats
    control: Floats | None
    """Of the control's first draw."""
    control_rate: float
    """Of all its draws."""

    @classmethod
    def of(cls, result: xr.Dataset) -> "Histograms":
        """Read the residuals once."""
        controlled = "control_error_voxels" in result
        names = ("control_error_voxels", "control_within_tolerance") if controlled else ()
        count = partial(_histograms, residual_edges(result))
        fit, control, within = total(count, _columns(result, "error_voxels", *names))
        return cls(fit, control if controlled else None, within[0] / fit.sum())


def _histograms(edges: Floats, block: Columns, index: int) -> Floats:
    lines = np.zeros((3, len(edges) + 1))
    for line, name in enumerate(("error_voxels", "control_error_voxels")):
        if name in block:
            lines[line] = np.bincount(_bins(edges, block[name]), minlength=len(edges) + 1)
    lines[2, 0] = np.sum(block.get("control_within_tolerance", 0))
    return lines


def _inside(z_range: tuple[float, float], block: Columns) -> Any:
    z = block["reference_xyz"][:, 2]
    return (z >= z_range[0]) & (z <= z_range[1])


def _corners(z_range: tuple[float, float], block: Columns, index: int) -> Floats:
    axes = block["reference_xyz"].T.compress(_inside(z_range, block), axis=1)
    return np.array([axes.min(axis=1, initial=np.inf), axes.max(axis=1, initial=-np.inf)])


def bounds(result: xr.Dataset, z_range: tuple[float, float] = (-np.inf, np.inf)) -> Floats:
    """Return the low and the high corner of a box around the targets, at least a voxel thick."""
    corners = np.array(
        computed(per_block(partial(_corners, z_range), _columns(result, "reference_xyz")))
    )
    low, high = corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)
    if not (low <= high).all():
        raise InputError(f"No target has a z from {z_range[0]:g} to {z_range[1]:g}. Widen z_range.")
    padding = np.maximum(1 - (high - low), 0) / 2
    return np.array([low - padding, high + padding])


def _cells(values: Floats, low: float, size: float, count: int) -> NDArray[np.intp]:
    return np.minimum(((values - low) * (count / size)).astype(np.intp), count - 1)


def along_z(result: xr.Dataset, bands: int) -> tuple[Floats, Floats]:
    """Return the edges of bands of z, and each band's histogram of residuals."""
    low, high = bounds(result)[:, 2]
    count = partial(_along_z, residual_edges(result), low, high - low, bands)
    return np.linspace(low, high, bands + 1), total(
        count, _columns(result, "reference_xyz", "error_voxels")
    )


def _along_z(edges: Floats, low: float, size: float, bands: int, block: Columns, index: int) -> Any:
    band, width = _cells(block["reference_xyz"][:, 2], low, size, bands), len(edges) + 1
    codes = band * width + _bins(edges, block["error_voxels"])
    return np.bincount(codes, minlength=bands * width).reshape(bands, width)


@dataclass(frozen=True)
class Section:
    """The square cells of the xy plane that hold targets."""

    x: Floats
    y: Floats
    """The mean position of each cell's targets."""
    targets: Floats
    predicted: Floats
    error_sum: Floats
    box: Floats

    @classmethod
    def of(cls, result: xr.Dataset, z_range: tuple[float, float]) -> "Section":
        """Read the positions twice, and the residuals once."""
        box = bounds(result, z_range)
        sums = total(
            partial(_section, z_range, box), _columns(result, "reference_xyz", "error_voxels")
        )
        targets, x, y, predicted, error_sum = sums[:, sums[0] > 0]
        return cls(x / targets, y / targets, targets, predicted, error_sum, box)


def _section(z_range: tuple[float, float], box: Floats, block: Columns, index: int) -> Floats:
    kept = _inside(z_range, block)
    x, y, errors = (v[kept] for v in (*block["reference_xyz"].T[:2], block["error_voxels"]))
    size, count = (box[1] - box[0])[:2].max(), SECTION_CELLS
    codes = _cells(y, box[0, 1], size, count) * count + _cells(x, box[0, 0], size, count)
    predicted = ~np.isnan(errors)
    summed = (None, x, y, predicted, np.where(predicted, errors, 0))
    return np.array([np.bincount(codes, weights, count**2) for weights in summed], float)
