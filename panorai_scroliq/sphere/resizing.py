"""Declared resampling between two grids over the same area."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .grid import Grid
from .tiles import Mask


def corner_nearest(source: int, target: int) -> NDArray[np.intp]:
    """Give the source index of each target index as OpenCV does: ``floor(i * source / target)``."""
    return np.arange(target) * source // target


def resample(
    planes: list[Any], valid: Mask, method: str, target: Grid, rows: slice, columns: slice
) -> tuple[list[Any], Mask]:
    """Fill a rectangle of the target grid from whole planes, matching pixel centres.

    A pixel is valid where the nearest source pixel is. A blend takes valid neighbours only.
    """
    height, width = planes[0].shape[-2:]
    down, across = _centres(height, target.height)[rows], _centres(width, target.width)[columns]
    nearest = (..., down.astype(np.intp)[:, None], across.astype(np.intp))
    nearest_valid = None if valid is None else valid[nearest]
    if method == "nearest":
        return [plane[nearest] for plane in planes], nearest_valid

    totals, weight = [np.float64(0)] * len(planes), np.float64(0)
    for row, row_share in _neighbours(down, height, wraps=False):
        for column, column_share in _neighbours(across, width, target.wraps):
            corner = (..., row[:, None], column)
            share = np.outer(row_share, column_share) * (True if valid is None else valid[corner])
            weight = weight + share
            # A valid infinity turns into NaN here, and is reported when it is scored.
            with np.errstate(invalid="ignore"):
                totals = [
                    total + share * np.where(share > 0, plane[corner], 0)
                    for total, plane in zip(totals, planes, strict=True)
                ]
    return [total / np.where(weight > 0, weight, 1) for total in totals], nearest_valid


def _centres(source: int, target: int) -> NDArray[np.float64]:
    """Give the target's pixel centres, in source pixels from the edge."""
    return (2 * np.arange(target) + 1) * source / (2 * target)


def _neighbours(centres: NDArray[np.float64], size: int, wraps: bool) -> list[tuple[Any, Any]]:
    before, share = np.divmod(centres - 0.5, 1)
    pairs = ((before.astype(np.intp), 1 - share), (before.astype(np.intp) + 1, share))
    return [(index % size if wraps else index.clip(0, size - 1), part) for index, part in pairs]
