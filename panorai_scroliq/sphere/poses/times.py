"""Pairing two trajectories by their times, and how much of one's time the other spans."""

import posixpath
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError, some
from ...core.metrics import Bools, Floats, Indices
from ..vectors.dataset import vector_side
from ..vectors.files import picture_label, time_label
from .dataset import holds_pairs, named_like, relative_at
from .declaration import INPUTS, PoseOptions

GAP_STEPS = 10
"""A step is a gap if it is longer than this many of a trajectory's median steps."""
LONGEST_STEP = 0.25
"""A prediction's step is also a gap if it is longer than this share of the reference's time."""
STRETCHES = 20
"""Into how many parts a comparison cuts the reference, since neighbouring frames err alike."""
SPAN_VARIABLES = dict.fromkeys(("paired", "share", "spanned_seconds", "reference_seconds"), ())
_NANOSECONDS_FROM = 1e16
"""No time in seconds is this large, and every date since May 1970 in nanoseconds is."""
_ROUNDING = 5e-7  # of a date in seconds, as a float


def time_of(entry: str) -> str:
    """Return the time that a line begins with, as in TUM's ``rgb.txt``, or that names a picture."""
    return time_label(posixpath.basename(picture_label(entry.partition(" ")[0])))


def _seconds(labels: Sequence[Any], origin: str) -> Floats:
    times = np.asarray(pd.to_numeric(np.array(labels, object), errors="coerce"), float)
    if np.isnan(times).any():
        times = pd.to_numeric([time_of(str(label)) for label in labels], errors="coerce")
    if len(odd := np.flatnonzero(~np.isfinite(times))):
        raise InputError(
            f"{origin} has the label {labels[odd[0]]!r:.60}, which is no time. "
            "Leave time_tolerance (--time-tolerance) out."
        )
    return np.where(times > _NANOSECONDS_FROM, times / 1e9, times)


def at_times(
    poses: xr.Dataset, frames: Sequence[Any], tolerance: float, source: str, missing_ok: bool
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


def at_reference_times(prediction: Any, reference: Any, options: PoseOptions) -> Any:
    """Label each predicted pose as the reference pose of its time, and drop any without one."""
    if options.time_tolerance is None:
        labelled = all(hasattr(side, "indexes") for side in (prediction, reference))
        return (
            named_like(prediction, reference.indexes.get("sample", ())) if labelled else prediction
        )
    predicted = vector_side(INPUTS, prediction, "prediction")
    truth = vector_side(INPUTS, reference, "reference")
    if options.listed_frames and holds_pairs(truth):  # which were paired as they were read
        return predicted
    own, frames = (side.indexes.get("sample") for side in (predicted, truth))
    if own is None or frames is None or not (own.is_unique and frames.is_unique and len(own)):
        raise InputError("time_tolerance needs each pose's own time. Give the times as samples.")
    if own.isin(frames).all():
        return predicted
    return at_times(predicted, frames.tolist(), options.time_tolerance, "The prediction", True)


def over_reference_time(
    predicted: xr.Dataset, truth: xr.Dataset, pairs_step: int | None
) -> tuple[xr.Dataset, xr.Dataset]:
    """Let the nearest pair of poses stand in at each reference pose that the prediction spans.

    So every model has the same rows, whatever its frames. A pair has an equal ``share`` in each of
    its rows, and counts once when they are pooled.
    """
    labels, count = truth["sample"].values, truth.sizes["sample"]
    times = _seconds(labels.tolist(), "The reference")
    in_time = np.argsort(times, kind="stable")
    own = predicted.indexes["sample"].get_indexer(truth.indexes["sample"])
    valid = truth.variables.get("valid", xr.Variable((), True))
    if valid.dims == ("sample",) and not valid.chunks:
        in_time = in_time[valid.values[in_time]]
    matched = np.flatnonzero(own[in_time] >= 0)
    if len(matched) <= (pairs_step or 0):
        raise InputError(
            f"Just {len(matched):,} predicted poses have a valid reference pose at their time. "
            "Raise time_tolerance (--time-tolerance), or lower any pairs_step (--pairs-step)."
        )
    nearest, reached, seconds = np.zeros(count, int), np.zeros(count, bool), np.zeros((2, count))
    nearest[in_time], reached[in_time], seconds[:, in_time] = _span(times[in_time], matched)
    rows = in_time[matched]
    sides = [predicted.isel(sample=own[rows]), truth.isel(sample=rows)]
    if pairs_step:
        pairs = np.add.outer(np.arange(len(rows) - pairs_step), [0, pairs_step])
        sides = [relative_at(side, pairs, pairs[:, 0]) for side in sides]
        rows, nearest = rows[:-pairs_step], nearest.clip(max=len(pairs) - 1)

    coords = {name: c.variable for name, c in truth.coords.items() if "sample" in c.dims}
    coords["stretch"] = stretches(times)
    predicted, truth = (
        side.drop_vars([n for n, c in side.coords.items() if "sample" in c.dims])
        .isel(sample=nearest)
        .assign_coords(coords)
        for side in sides
    )
    predicted = predicted.assign(
        valid=xr.Variable("sample", reached) & predicted.variables.get("valid", True),
        paired=("sample", np.isin(np.arange(count), rows)),
        share=("sample", 1 / np.bincount(nearest, reached).clip(1)[nearest]),
        spanned_seconds=("sample", seconds[1]),
    )
    valid = valid & truth.variables.get("valid", True)
    return predicted, truth.assign(valid=valid, reference_seconds=("sample", seconds[0]))


def stretches(times: Floats) -> xr.Variable:
    """Number the part of a trajectory that each pose lies in."""
    return xr.Variable("sample", times.argsort(stable=True).argsort() * STRETCHES // len(times))


def _span(times: Floats, matched: Indices) -> tuple[Indices, Bools, Floats]:
    """Measure a prediction that has poses at some of the reference's sorted times.

    Return, for each time, which of those poses is nearest, whether the prediction reaches it, and
    the seconds that it stands for: all of them, and those that are spanned.
    """
    steps, own = np.diff(times), times[matched]
    gaps_of_reference, usual_of_reference = _gaps(steps)
    steps[gaps_of_reference] = 0  # where the reference itself has no poses, none is due
    # A few poses far apart have no gap by their own median, and yet show nothing of the way.
    longest = max(steps.sum() * LONGEST_STEP, GAP_STEPS * (usual_of_reference + _ROUNDING))
    gaps, usual = _gaps(np.diff(own))
    gaps, usual = gaps | (np.diff(own) > longest), usual if usual <= longest else 0
    within = np.r_[False, ~gaps, False][np.searchsorted(matched, np.arange(len(steps)), "right")]
    halves = np.pad([steps, steps * within], [(0, 0), (1, 1)]) / 2
    nearest = np.searchsorted(own[:-1] + np.diff(own) / 2, times)
    # No frame was lost at an end that is less than a step away.
    reached = np.r_[within, False] | (abs(times - own[nearest]) < usual - _ROUNDING)
    reached[matched] = True
    return nearest, reached, halves[:, 1:] + halves[:, :-1]


def _gaps(steps: Floats) -> tuple[Bools, float]:
    """Tell which steps are gaps, and return the median step."""
    usual = float(np.median(steps)) if len(steps) else 0.0
    return steps > GAP_STEPS * (usual + _ROUNDING), usual
