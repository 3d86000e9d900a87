"""One set of features against another."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...core.document import ItemResult
from ..geometry.arrays import both_or_neither, mask_array, real_array
from .declaration import METRICS, FeatureOptions
from .kernels import FeatureSet, match, valid_features


@dataclass(frozen=True, kw_only=True)
class FeatureEvaluation(ItemResult):
    """What `evaluate_features` gives. An error that has no pair to rest on is ``None``."""

    metric_names: ClassVar = tuple(metric.name for metric in METRICS if not metric.coverage)

    precision: float
    recall: float
    repeatability: float
    median_angular_error_deg: float | None
    maximum_angular_error_deg: float | None
    median_scale_error_levels: float | None
    maximum_scale_error_levels: float | None
    predicted_count: int
    reference_count: int
    matched_count: int
    threshold_deg: float
    matched_indices: tuple[tuple[int, int], ...] = field(repr=False)


def _feature_set(
    names: tuple[str, str, str],
    bearings: ArrayLike,
    valid: ArrayLike | None,
    scales: ArrayLike | None,
) -> FeatureSet:
    vectors = np.asarray(real_array(names[0], bearings, (None, 3)))
    return valid_features(
        names[0],
        vectors,
        None if valid is None else np.asarray(mask_array(names[1], valid, (len(vectors),))),
        None if scales is None else real_array(names[2], scales, (len(vectors),)),
    )


def evaluate_features(
    predicted_bearings: ArrayLike,
    reference_bearings: ArrayLike,
    *,
    threshold_deg: float,
    prediction_validity: ArrayLike | None = None,
    reference_validity: ArrayLike | None = None,
    predicted_scales: ArrayLike | None = None,
    reference_scales: ArrayLike | None = None,
) -> FeatureEvaluation:
    """Match two sets of directions one to one: the most pairs, then the least total angle.

    Parameters
    ----------
    predicted_bearings, reference_bearings
        (N, 3) and (M, 3) vectors of any length. A valid one is finite and not zero.
    threshold_deg
        The largest great-circle angle of a pair, from 0 to 180.
    prediction_validity, reference_validity
        Boolean masks. What they mark False has no effect.
    predicted_scales, reference_scales
        Positive sizes, for both sets or neither. A pair's error is
        ``|log2(predicted / reference)|``.

    Returns
    -------
    FeatureEvaluation
        precision = matched / predicted, recall = matched / reference, repeatability = matched / the
        smaller count, and the pairs in ``matched_indices``, in the caller's numbering.

    Examples
    --------
    >>> found = ps.lonlat_to_bearings([179.9, 40], 0)
    >>> result = evaluate_features(found, ps.lonlat_to_bearings([-179.8], 0), threshold_deg=0.5)
    >>> result.precision, result.recall, result.matched_indices
    (0.5, 1.0, ((0, 0),))
    """
    options = FeatureOptions(threshold_deg=threshold_deg)
    both_or_neither(predicted_scales=predicted_scales, reference_scales=reference_scales)
    prediction = _feature_set(
        ("predicted_bearings", "prediction_validity", "predicted_scales"),
        *(predicted_bearings, prediction_validity, predicted_scales),
    )
    reference = _feature_set(
        ("reference_bearings", "reference_validity", "reference_scales"),
        *(reference_bearings, reference_validity, reference_scales),
    )
    values, pairs = match(prediction, reference, options.threshold_deg)
    values |= {metric.name: metric.formula(values) for metric in METRICS if metric.formula}
    values["matched_indices"] = tuple(zip(*pairs[pairs[:, 0].argsort()].T.tolist(), strict=True))
    return FeatureEvaluation.from_values(values | options.to_dict())
