"""Pose errors over many samples, and the area under their recall curve."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast, get_args

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ...core.errors import InputError, SampleError, some
from ...core.metrics import Floats, Sums, pool
from ...core.options import choice, takes
from ...runs.evaluator import SIDES
from ...runs.results import STATUS_DTYPE, OnError, ResultSchema
from ...runs.run import as_result, as_run
from ..geometry.arrays import for_kernel, real_array
from ..vectors.dataset import ItemBlock, require_on_both_sides, score_blocks, vector_side
from . import declaration, kernels
from .dataset import (
    CAMERA_AXES,
    DECLARE_CONVENTION,
    REPEATED_TIMES,
    convention_of,
    holds_pairs,
    require_equal_rows,
    require_one_world,
)
from .declaration import AUC_STATISTICS, EVALUATOR, INPUTS, PoseOptions
from .mixups import MixupCheck
from .sequences import SEQUENCE_VARIABLES, Sequences, as_pairs, in_whole_sequences
from .times import SPAN_VARIABLES, at_reference_times, over_reference_time, stretches

_SHARED = (
    "compared_count",
    "rotation_sum_deg",
    "direction_count",
    "direction_sum_deg",
    "pose_sum_deg",
)
"""The statistics of which each row gets a share, where one pair of poses stands in at several."""


@takes(PoseOptions)
def pose_metrics(
    prediction: xr.Dataset | xr.DataArray,
    reference: xr.Dataset | xr.DataArray,
    *,
    on_error: OnError = "raise",
    **chosen: Any,
) -> xr.Dataset:
    """Return each pose's rotation error and the error of its translation's direction.

    Parameters
    ----------
    prediction, reference
        Datasets from `poses`, `relative_poses` or `read_poses`. Samples pair by label. A predicted
        pose that is not valid is missing.
    translation_sign_invariant
        Whether a direction's error is the smaller of θ and 180° - θ.
    thresholds_deg
        The thresholds of ``auc_5`` and its like, which `summarize` gives. See `pose_auc`.
    compare_as
        Invert the poses that are stored in the other convention. Without it, poses of two
        conventions are refused.
    time_tolerance
        For labels that are times: pair the nearest, within this many seconds. Each reference pose
        that the prediction spans gets the error of the nearest pair, and ``coverage`` is the share
        of the reference's time that is spanned. The figures are pooled, so each pair counts once.
    pairs_step
        With ``time_tolerance``: compare the relative pose of each predicted frame and the Nth next.
    metrics
        The metrics to give, if not all. ``rotation_error_deg`` alone ignores translations.
    on_error
        With "record", a faulty prediction fails its sample, and the rest are scored.

    Returns
    -------
    xarray.Dataset
        Per sample, in degrees: ``rotation_error_deg`` (the angle of R̂ᵀR),
        ``translation_direction_error_deg`` (NaN where the reference's translation is zero) and
        ``pose_error_deg``, the larger of them; ``coverage`` and ``status``. Lazy if an input is.

    Examples
    --------
    >>> truth = ps.poses([np.eye(3)] * 2, translation=[[1, 0, 0]] * 2, samples=["a", "b"])
    >>> found = ps.poses([np.eye(3)], translation=[[2, 2, 0]], samples=["a"])
    >>> ps.pose_metrics(found, truth).pose_error_deg.values
    array([45., nan])
    """
    options = PoseOptions.from_dict(chosen)
    choice("on_error", on_error, get_args(OnError))
    schema = _result_schema(options)
    prediction, reference = as_pairs([prediction, reference], options)
    predicted = vector_side(INPUTS, prediction, "prediction")
    truth = vector_side(INPUTS, reference, "reference")
    if not (options.pairs_step or holds_pairs(truth)):
        require_one_world(predicted, "prediction")
        require_one_world(truth, "reference")
    conventions = convention_of(predicted, "prediction"), convention_of(truth, "reference")
    if options.pairs_step and all(conventions):  # relative poses all have one
        conventions = "world_to_camera", "world_to_camera"
    invert = _which_to_invert(*conventions, options)
    wanted = declaration.TRANSLATION_STATISTICS[0].name in (s.name for s in schema.statistics)
    way_out = "choose the metric rotation_error_deg alone"
    predicted, truth = require_on_both_sides("translation", wanted, predicted, truth, way_out)
    if options.script and "translation" not in truth:
        raise InputError(f"{options.script.paper} compares translations. Give them on both sides.")
    attrs = {
        f"{name}_{REPEATED_TIMES}": side.attrs[REPEATED_TIMES]
        for name, side in zip(SIDES, (predicted, truth), strict=True)
        if REPEATED_TIMES in side.attrs
    }
    check = None
    if options.strict:
        require_equal_rows(predicted, truth)
        check = MixupCheck(
            axes=CAMERA_AXES not in predicted.attrs | predicted.variables["rotation"].attrs,
            convention=options.compare_as or conventions[0],
            by_format=_is_trajectory(predicted) and conventions[0] == "camera_to_world",
            relative=holds_pairs(truth) or bool(options.pairs_step),
            sign_invariant=options.translation_sign_invariant,
        )
    predicted = at_reference_times(predicted, truth, options)
    if options.by_span:
        predicted, truth = over_reference_time(predicted, truth, options.pairs_step)
        attrs |= {"how": "pooled", "paired_by_time": int(predicted["paired"].sum())}
    elif _is_trajectory(truth) and "sample" in truth.indexes:
        times = pd.to_numeric(truth.indexes["sample"], errors="coerce")  # pairs keep their order
        truth = truth.assign_coords(stretch=stretches(np.asarray(times, float)))
    if check:
        predicted, truth = map(check.in_blocks, (predicted, truth))
    if options.script:
        predicted, truth = in_whole_sequences(predicted, truth)
        attrs |= {"weighting": "sequence"} if options.by_sequence else {}
    score = partial(_score, schema, options, invert, check, on_error)
    variables = {**declaration.VARIABLES, **SPAN_VARIABLES, **SEQUENCE_VARIABLES}
    result = score_blocks(score, predicted, truth, variables, schema)
    return as_result(result.assign_attrs(attrs), EVALUATOR) if attrs else result


def _is_trajectory(poses: xr.Dataset) -> bool:
    return (poses.attrs.get("reading") or {}).get("format") in ("tum", "euroc", "kitti")


def _result_schema(options: PoseOptions) -> ResultSchema:
    metrics = EVALUATOR.metrics(options)
    statistics = [*declaration.ROTATION_STATISTICS]
    coords = {}
    if {metric.name for metric in metrics} - {"coverage", "rotation_error_deg"}:
        statistics += declaration.TRANSLATION_STATISTICS
    if any(metric.of_set for metric in metrics):
        statistics += AUC_STATISTICS
        thresholds = list(options.thresholds_deg)
        coords["threshold"] = xr.Variable("threshold", thresholds, {"units": "degree"})
    if options.by_span:
        statistics = [replace(s, counts=False) if s.name in _SHARED else s for s in statistics]
        statistics += declaration.SPAN_STATISTICS
    if options.script:
        statistics = [replace(s, counts=False) for s in statistics]
        statistics += declaration.MEDIAN_STATISTICS
    return ResultSchema(EVALUATOR, options, metrics, statistics, coords)


def _which_to_invert(
    predicted: str | None, truth: str | None, options: PoseOptions
) -> tuple[bool, bool]:
    """Return whether to invert each side. Refuse conventions that may differ."""
    stated = (
        f"The prediction's poses are {predicted or 'of no declared convention'} and the "
        f"reference's are {truth or 'of no declared convention'}"
    )
    if (wanted := options.compare_as) is not None:
        if predicted is None or truth is None:
            raise InputError(
                f"{stated}, so they cannot be compared as {wanted}. {DECLARE_CONVENTION}"
            )
        return predicted != wanted, truth != wanted
    if predicted and truth and predicted != truth:
        raise InputError(
            f"{stated}. Choose one with compare_as (--compare-as), or compare relative poses."
        )
    if predicted != truth and options.strict:
        raise InputError(f"{stated}, so one may be the other's inverse. {DECLARE_CONVENTION}")
    return False, False


class _PoseSide:
    """One side of a block, flattened to one axis of poses."""

    def __init__(self, block: ItemBlock, name: str, invert: bool) -> None:
        self.block, self.name = block, name
        arrays: Mapping[str, Any] = getattr(block, name)
        self.rotation = for_kernel(arrays["rotation"]).reshape(-1, 3, 3)
        self.translation: Floats | None = None
        if "translation" in arrays:
            self.translation = for_kernel(arrays["translation"]).reshape(-1, 3)
        self.valid = arrays.get("valid", np.ones(block.present.shape, bool)).ravel()
        self.rotation, self.faults = kernels.validate_poses(self.rotation, self.translation)
        self.read_faults = arrays["fault"].ravel() if "fault" in arrays else None
        if invert:
            self.rotation, self.translation = kernels.invert_poses(self.rotation, self.translation)

    def faulty(self, zero_allowed: NDArray[np.bool_] | bool) -> NDArray[np.bool_]:
        """Tell which valid poses have a fault. A zero translation is none where it is allowed."""
        allowed = zero_allowed & (self.faults == kernels.ZERO_TRANSLATION)
        faulty = (self.faults != kernels.SOUND) & ~allowed
        return self.valid & (
            faulty if self.read_faults is None else faulty | (self.read_faults != "")
        )

    def reason(self, i: int | np.intp) -> str:
        """Say what is wrong with one pose."""
        if self.read_faults is not None and self.read_faults[i]:
            return str(self.read_faults[i])
        name = self.block.describe(self.name, np.unravel_index(i, self.block.present.shape))
        cause = kernels.CAUSES[self.faults[i]]
        return f"The pose of {name} {cause}. Mend it, or mark it with valid=False."


def _score(
    schema: ResultSchema,
    options: PoseOptions,
    invert: tuple[bool, bool],
    check: MixupCheck | None,
    on_error: OnError,
    block: ItemBlock,
) -> Sums:
    predicted, truth = (_PoseSide(block, *side) for side in zip(SIDES, invert, strict=True))
    if (faulty := truth.faulty(zero_allowed=True)).any():
        raise SampleError(truth.reason(faulty.argmax()))
    present = block.present.ravel() & predicted.valid
    still, sequences = np.zeros(len(present), bool), None
    if options.script:
        sequences = Sequences(block.reference["sequence_number"], [*block.labels].index("sample"))
    if options.script and (least := options.script.min_baseline) is not None:
        moves = truth.valid & (np.linalg.norm(cast(Floats, truth.translation), axis=1) > least)
        still = sequences.count(moves) == 0 if sequences and options.by_sequence else still
        truth.valid = moves | (truth.valid & still)
    # A trajectory starts at the origin, and a camera may only turn: then no direction is due.
    undirected = still | (truth.faults == kernels.ZERO_TRANSLATION)
    failed = present & truth.valid & predicted.faulty(undirected)
    if on_error == "raise" and failed.any():
        raise SampleError(predicted.reason(failed.argmax()))
    status = np.full(len(present), "ok", STATUS_DTYPE)
    status[~present], status[failed] = "missing", "failed"
    reason = np.empty(len(present), object)
    reason[:] = ""
    reason[failed] = [predicted.reason(i) for i in np.flatnonzero(failed)]

    compared, shape = present & truth.valid & ~failed, block.present.shape
    if check:
        paired = compared.reshape(shape) & block.prediction.get("paired", True)
        ours, theirs = ((side.rotation, side.translation) for side in (predicted, truth))
        check(ours, theirs, paired, block)
    measured = _measure(predicted, truth, compared & ~still, options)
    if sequences:
        for name in ("compared_count", "direction_count"):
            measured[name] = measured[name] | (compared & still)
        sequences.add_medians(measured)
        measured = sequences.weigh(measured) if options.by_sequence else measured
    if options.by_span:
        share = block.prediction["share"].ravel()
        measured |= {name: measured[name] * share for name in _SHARED}
        measured["spanned_seconds"] = block.prediction["spanned_seconds"].ravel() * compared
        measured["reference_seconds"] = block.reference["reference_seconds"].ravel() * truth.valid
    measured = {name: x.reshape(shape + x.shape[1:]) for name, x in measured.items()}
    columns = schema.complete(measured, status.reshape(shape), reason.reshape(shape))
    counts = {s.name: np.asarray(columns[s.name], np.int64) for s in schema.statistics if s.counts}
    return {**columns, **counts}


def _measure(
    predicted: _PoseSide, truth: _PoseSide, compared: NDArray[np.bool_], options: PoseOptions
) -> dict[str, Any]:
    rotation = kernels.rotation_errors(for_kernel(predicted.rotation), for_kernel(truth.rotation))
    direction = np.full(len(compared), np.nan)
    if predicted.translation is not None:
        vectors = for_kernel(predicted.translation), for_kernel(truth.translation)
        direction = kernels.direction_errors(*vectors, options.translation_sign_invariant)
    directed = compared & ~np.isnan(direction)
    pose = np.where(compared, np.fmax(rotation, direction), np.nan)
    is_binned = options.script and options.script.histogram
    below = kernels.in_whole_degrees if is_binned else kernels.below_thresholds
    return {
        "reference_count": truth.valid,
        "compared_count": compared,
        "rotation_sum_deg": np.where(compared, rotation, 0.0),
        "direction_count": directed,
        "direction_sum_deg": np.where(directed, direction, 0.0),
        "pose_sum_deg": np.where(compared, pose, 0.0),
        **below(pose, options.thresholds_deg),
    }


def pose_auc(errors_deg: Any, thresholds_deg: Sequence[float] = (5, 10, 20)) -> xr.DataArray:
    """Return the area under the recall curve up to each threshold, from 0 to 1.

    The curve runs by trapezoids from (0, 0) through the sorted errors below the threshold, then
    flat. With k of n errors e below t, the area is (k t - sum(e) + max(e) / 2) / (n t).

    Parameters
    ----------
    errors_deg
        One or more results of `pose_metrics`, a DataArray over ``sample``, or errors in degrees.
        NaN and inf are missing or failed pairs, which stay in the count.
    thresholds_deg
        Angles above 0 and up to 180.

    Returns
    -------
    xarray.DataArray
        Over ``threshold`` and any dimension but ``sample``. It is NaN for no errors at all.

    Examples
    --------
    >>> ps.pose_auc([1, 3, np.inf], thresholds_deg=[5]).values
    array([0.5])
    """
    thresholds = declaration.check_thresholds(thresholds_deg)
    expected: Any = True
    if isinstance(errors_deg, list | tuple) and errors_deg and hasattr(errors_deg[0], "data_vars"):
        errors_deg = as_run(errors_deg, [EVALUATOR]).data
    if isinstance(errors_deg, xr.Dataset):
        if "pose_error_deg" not in errors_deg:
            raise InputError(
                f"errors_deg has no pose_error_deg, only {some(errors_deg.data_vars)}. "
                "Give a result of ps.pose_metrics with that metric, or select one variable."
            )
        expected = errors_deg.get("reference_count", 1) > 0
        if "sample" in errors_deg.indexes and not errors_deg.indexes["sample"].is_unique:
            raise InputError(
                "The result repeats a sample, which would count twice. Keep each once."
            )
        if "status" in errors_deg:
            errors_deg = as_run(errors_deg, [EVALUATOR]).data
            errors_deg = errors_deg["pose_error_deg"].where(errors_deg["status"] == "ok")
        else:
            errors_deg = errors_deg["pose_error_deg"]
    if not (isinstance(errors_deg, xr.DataArray) and "sample" in errors_deg.dims):
        errors_deg = xr.DataArray(real_array("errors_deg", errors_deg, (None,)), dims="sample")
    real_array("errors_deg", errors_deg)
    expected = xr.ones_like(errors_deg, bool) & expected
    areas = xr.apply_ufunc(
        _auc_areas,
        *(x.chunk(sample=-1) if x.chunks else x for x in (errors_deg, expected)),
        kwargs={"thresholds": thresholds},
        input_core_dims=[["sample"]] * 2,
        output_core_dims=[["threshold"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"threshold": len(thresholds)}},
        keep_attrs=False,
    )
    areas = areas.assign_coords(threshold=("threshold", list(thresholds), {"units": "degree"}))
    return areas.rename("auc").assign_attrs(long_name="area under the recall curve of pose errors")


def _auc_areas(errors: Any, expected: Any, thresholds: Sequence[float]) -> NDArray[np.float64]:
    if (negative := errors < 0).any():
        raise InputError(f"errors_deg holds {errors[negative][0]}. Give angles of 0 or more.")
    errors = np.where(expected, errors, np.nan).astype(float)
    areas = []
    for threshold in thresholds:  # one at a time, since a curve may ask for hundreds
        sums = pool(AUC_STATISTICS, kernels.below_thresholds(errors, [threshold]), axis=-2)
        areas.append(declaration.auc(sums | {"reference_count": expected.sum(-1)}, threshold, 0))
    return np.stack(areas, axis=-1)
