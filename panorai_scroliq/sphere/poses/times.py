"""Taking a trajectory's poses at the times of frames that it does not have exactly."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError, some
from ...core.metrics import Floats

_NANOSECONDS_FROM = 1e16
"""No time in seconds is this large, and every date since May 1970 in nanoseconds is."""
_ROUNDING = 5e-7  # of a date in seconds, as a float


def _seconds(labels: Sequence[str], origin: str) -> Floats:
    times = np.asarray(pd.to_numeric(np.array(labels, object), errors="coerce"), float)
    if len(odd := np.flatnonzero(~np.isfinite(times))):
        raise InputError(
            f"{origin} has the label {labels[odd[0]]!r:.60}, which is no time. "
            "Leave time_tolerance (--time-tolerance) out."
        )
    return np.where(times > _NANOSECONDS_FROM, times / 1e9, times)


def at_times(
    poses: xr.Dataset, frames: Sequence[str], tolerance: float, source: str, missing_ok: bool
) -> xr.Dataset:
    """Give each frame the nearest pose, the earlier of two.

    With ``missing_ok``, a pose serves only the frame that is nearest to it, so that a sparse
    prediction does not pass for a dense one.
    """
    own = _seconds(poses["sample"].values.tolist(), source)
    wanted, order = _seconds(frames, "The list of frames"), np.argsort(own, kind="stable")
    sorted_times = own[order]
    nearest = order[np.searchsorted(sorted_times[:-1] + np.diff(sorted_times) / 2, wanted)]
    gaps = abs(own[nearest] - wanted)
    near = gaps <= tolerance + _ROUNDING
    if not (near.any() if missing_ok else near.all()):
        raise InputError(
            f"{source} has no pose within {tolerance:g} s of {some(np.array(frames)[~near])} "
            f"({(~near).sum():,} in all): the nearest is {gaps[~near].min():.3g} s off. "
            "Raise the tolerance, or list only frames that it covers."
        )
    if missing_ok:
        by_gap = np.argsort(gaps, kind="stable")
        near[by_gap] &= ~pd.Index(nearest[by_gap]).duplicated()
    return poses.isel(sample=nearest[near]).assign_coords(sample=np.array(frames)[near])
